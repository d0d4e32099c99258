"""Each member's stance on a proposal (P6)."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from council.protocol import reviews, status
from council.protocol.model import Choice, EntryHeader, Proposal
from council.protocol.state import State

type StanceCode = (
    Choice
    | Literal["silent", "proposer", "ratify", "stand-aside", "retracted", "sealed", "disowned"]
    | Literal["objects", "overruled", "objection-upheld", "objection-withdrawn", "vetoed"]
    | Literal["disagreed", "stated-position"]
    | Literal["ratification-voided", "stand-aside-voided", "ballot-voided"]
)
type _Statement = tuple[EntryHeader, StanceCode]

_ENDED_OBJECTIONS: dict[str, StanceCode] = {
    "proceed": "overruled",
    "dismissed": "overruled",
    "disowned": "disowned",
    "withdrawn": "objection-withdrawn",
}
_PAST_STANCES: dict[str, StanceCode] = {
    "ratify": "ratification-voided",
    "stand-aside": "stand-aside-voided",
    "retract": "retracted",
}


class StanceView(Struct, gc=False):
    """`header` is that of the entry which shows the stance, or None for a silent seat."""

    member: str
    model: str
    stance: StanceCode
    header: EntryHeader | None


def list_stances(state: State, proposal: Proposal) -> list[StanceView]:
    """Return a row for each seat, and for each other member who wrote about `proposal`.

    A closed proposal lists the seats that it closed with.
    """
    members = proposal.seats_at_close if proposal.closed_by else state.roster.members.values()
    rows = {
        m.name: StanceView(m.name, m.model, "silent", None) for m in members if m.role == "seat"
    }
    history = sorted(
        _iter_history(state, proposal),
        key=lambda pair: (pair[1] not in ("disowned", "stated-position"), pair[0].position),
    )
    for header, stance in (*history, *_iter_effective(state, proposal)):
        rows[header.author] = StanceView(header.author, header.model, stance, header)
    return list(rows.values())


def get_stances(state: State, proposal: Proposal) -> dict[str, str]:
    """Return the stance of each member in `list_stances`, by name."""
    return {row.member: row.stance for row in list_stances(state, proposal)}


def is_uncited_objection(state: State, review_id: str) -> bool:
    """Return whether the review `review_id` objects without a line of the charter (S3)."""
    return any(
        review.header.id == review_id and review.verdict == "uncited"
        for revision in state.proposals[state.log[review_id].thread].revisions
        for review in revision.reviews
    )


def _iter_history(state: State, proposal: Proposal) -> Iterator[_Statement]:
    """Yield the statements that have no effect on the gate. A member's latest one is shown."""
    for disagreement_id in proposal.disagreements:
        first, *replies = state.disagreements[disagreement_id].positions
        yield first.header, "disagreed"
        yield from ((reply.header, "stated-position") for reply in replies)
    for objection in (state.objections[objection_id] for objection_id in proposal.objections):
        if code := _ENDED_OBJECTIONS.get(status.get_objection_status(state, objection)):
            yield objection.header, code
    for revision in proposal.revisions:
        is_latest = revision is proposal.latest_revision
        for review in (review for review in revision.reviews if review.verdict == "uncited"):
            yield review.header, "overruled" if state.is_effective(review.header) else "disowned"
        for stance in revision.stances:
            if not state.is_effective(stance.header):
                yield stance.header, "disowned"
            elif not is_latest or stance.stance == "retract":
                yield stance.header, _PAST_STANCES[stance.stance]
        for convene in (state.convenes[convene_id] for convene_id in revision.convenes):
            ballots = (*convene.first_ballots.values(), *convene.second_ballots.values())
            seals = [seal.header for seal in convene.seals.values()]
            for header in (*seals, *(ballot.header for ballot in ballots)):
                if not state.is_effective(header):
                    yield header, "disowned"
                elif not is_latest:
                    yield header, "ballot-voided"


def _iter_effective(state: State, proposal: Proposal) -> Iterator[_Statement]:
    """Yield the statements that are in effect, in ascending order of precedence."""
    revision = proposal.latest_revision
    if not proposal.adoption:  # An adopter reviews like any other seat.
        yield revision.header, "proposer"
    for convene in (state.convenes[convene_id] for convene_id in revision.convenes):
        for seat, seal in convene.seals.items():
            ballots = [
                ballot
                for ballot in (convene.first_ballots.get(seat), convene.second_ballots.get(seat))
                if ballot
            ]
            if ballots and all(state.is_effective(ballot.header) for ballot in ballots):
                yield ballots[-1].header, ballots[-1].choice
            elif not ballots and state.is_effective(seal.header):
                yield seal.header, "sealed"
    for stance in status.get_stances(state, revision).values():
        yield stance.header, "ratify" if stance.stance == "ratify" else "stand-aside"
    for objection in (state.objections[objection_id] for objection_id in proposal.objections):
        if status.get_objection_status(state, objection) == "upheld":
            yield objection.header, "objection-upheld"
    for reason in reviews.check_reviews(state, proposal, [], ""):
        if is_uncited_objection(state, reason.entry):
            yield state.log[reason.entry].header, "objects"
    yield from (
        (objection.header, "objects") for objection in status.list_open_objections(state, proposal)
    )
    if proposal.veto and state.is_effective(proposal.veto):
        yield proposal.veto, "vetoed"
