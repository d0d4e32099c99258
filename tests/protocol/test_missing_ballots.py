"""V2 and V5: what a vote decides when a seat is not heard."""

import pytest

from tests.support.record import list_findings
from tests.support.votes import complete_vote, vote_on_proposal


@pytest.fixture
def team(create_council):
    return create_council(settings="hold: 0\nclasses:\n  default:\n    vote: yes")


@pytest.mark.parametrize(
    ("ballots", "expected"),
    [
        ({"reviewer": "reject", "skeptic": "reject"}, "rejected"),
        ({"reviewer": "approve", "skeptic": "reject"}, "open"),
    ],
)
def test_v5_a_short_rejection_binds_only_if_no_missing_ballot_matters(team, ballots, expected):
    team.propose("first")
    assert vote_on_proposal(team, "first", **ballots).outcome == "rejected"
    assert team.builder.show("first").proposal.status == expected


def test_v2_a_seat_cannot_shorten_the_charters_deadline(team):
    vote = team.builder.convene(question="Ship?", deadline="1s", wait=False, dispatch=False)
    for seat in ("builder", "reviewer"):
        team.get_member(seat).vote(vote.id, "approve", reason="Yes.")
    team.advance_clock("2s")
    for seat in ("builder", "reviewer"):
        team.get_member(seat).reveal(vote.id)
    team.builder.close(vote.id)
    team.advance_clock("1h")
    assert team.list_reason_codes(vote.slug) == ["short-vote"]


@pytest.mark.parametrize("command", ["expel", "demote"])
def test_v2_a_vote_does_not_wait_for_a_seat_that_left(team, command):
    vote = team.builder.convene(question="Ship?", wait=False, dispatch=False)
    for seat in ("builder", "reviewer"):
        team.get_member(seat).vote(vote.id, "approve", reason="Yes.")
    slug = getattr(team.builder, command)("skeptic").slug
    motion_vote = team.builder.convene(slug, wait=False, dispatch=False)
    complete_vote(team, motion_vote.id, "approve", "approve")
    team.owner.ratify(slug)
    assert list_findings(team.owner, full=True) == []
    for seat in ("builder", "reviewer"):
        team.get_member(seat).reveal(vote.id)
    assert team.builder.close(vote.id).outcome == "passed"
    assert team.list_reason_codes(vote.slug) == []
