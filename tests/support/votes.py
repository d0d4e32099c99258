"""Helpers that run votes manually."""

from council.errors import BadInput, Refused
from council.services.vote_status import get_vote_status
from tests.support.record import expect_error
from tests.support.scenario import SEATS


def convene_question(team, question="Do we ship on Friday?", by="builder", **options):
    """Convene a vote on `question` without waiting for it or dispatching any seat."""
    return team.get_member(by).convene(question=question, wait=False, dispatch=False, **options)


def complete_vote(team, convene_id, *choices, **by_seat):
    """Seal and reveal each ballot, and return the closed vote. `choices` follow `SEATS`."""
    choice_by_seat = dict(zip(SEATS, choices, strict=False)) | by_seat
    for seat, choice in choice_by_seat.items():
        team.get_member(seat).vote(convene_id, choice, reason=f"{seat} says {choice}.")
    if (
        team.owner.get_state(fetch=True)
        and get_vote_status(team.owner, convene_id).phase == "sealing"
    ):
        team.advance_clock("16m")
    for seat in choice_by_seat:
        team.get_member(seat).reveal(convene_id)
    return team.owner.close(convene_id)


def vote_on_proposal(team, slug, *choices, **by_seat):
    """Convene a vote on the proposal `slug`, cast the ballots, and return the closed vote."""
    return complete_vote(
        team, team.builder.convene(slug, wait=False, dispatch=False).id, *choices, **by_seat
    )


def assert_refused(code, function, *arguments, advice=None, **options):
    """Assert that the call raises `Refused` or `BadInput` with `code`.

    If `advice` is given, assert that the error's next step contains it.
    """
    with expect_error(code, advice=advice) as raised:
        function(*arguments, **options)
    assert isinstance(raised.value, Refused | BadInput)


def get_void_reason(team, entry_id):
    """Return why the entry is void, or an empty string if it took effect."""
    return team.owner.get_state(fetch=True).log[entry_id].void_reason
