"""The track record: each member's side on the decisions that an overseer has judged."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from council.protocol import status, tally
from council.protocol.model import EntryHeader, Proposal
from council.protocol.state import State

type ScoreCategory = Literal["backed-good", "backed-bad", "dissented-good", "dissented-bad"]

# Dissent never loses points, so that no seat gains by following the majority.
POINTS: dict[ScoreCategory, int] = {
    "backed-good": 1,
    "backed-bad": -1,
    "dissented-good": 0,
    "dissented-bad": 2,
}


class ScoreView(Struct):
    """How often a member backed, or dissented from, a decision that turned out good or bad."""

    member: str
    points: int = 0
    backed_good: int = 0
    backed_bad: int = 0
    dissented_good: int = 0
    dissented_bad: int = 0


def list_scores(state: State) -> list[ScoreView]:
    """Return the score of each seat and each other member who took a side, highest first."""
    by_member = {seat: ScoreView(seat) for seat in state.roster.list_names("seat")}
    for slug in state.get_index("outcomes"):
        for member, category in categorize_members(state, state.proposals[slug]).items():
            score, field = (
                by_member.setdefault(member, ScoreView(member)),
                category.replace("-", "_"),
            )
            score.points += POINTS[category]
            setattr(score, field, getattr(score, field) + 1)
    return sorted(by_member.values(), key=lambda score: (-score.points, score.member))


def categorize_members(state: State, proposal: Proposal) -> dict[str, ScoreCategory]:
    """Return each member's category, from their last statement before `proposal` closed."""
    outcome, closed = proposal.outcome, proposal.closed_by
    if not (outcome and closed and state.is_effective(outcome.header)):
        return {}
    if outcome.header.position < closed.position:  # It was judged, then revised and decided anew.
        return {}
    last_sides = {
        header.author: is_for
        for header, is_for in sorted(
            _iter_sides(state, proposal), key=lambda side: side[0].position
        )
        if header.position < closed.position and state.is_effective(header)
    }
    is_approved = was_approved(state, proposal)
    backed: ScoreCategory = "backed-good" if outcome.is_good else "backed-bad"
    dissented: ScoreCategory = "dissented-good" if outcome.is_good else "dissented-bad"
    return {
        member: backed if is_for == is_approved else dissented
        for member, is_for in last_sides.items()
        if not state.is_overseer(member)
    }


def was_approved(state: State, proposal: Proposal) -> bool:
    """Return whether the council approved `proposal`. A later veto does not change that."""
    proposal_status = status.get_proposal_status(state, proposal)
    if proposal_status == "vetoed":
        return bool(proposal.latest_revision.landed) or status.has_passed(
            state, proposal.latest_revision
        )
    return proposal_status in ("landed", "passed", "enacted")


def _iter_sides(state: State, proposal: Proposal) -> Iterator[tuple[EntryHeader, bool]]:
    """Yield each entry for (True) or against (False) the latest revision."""
    revision = proposal.latest_revision
    if proposal.subject != "question":  # To ask is to take no side.
        yield revision.header, True
    yield from ((header, True) for header in status.get_ratifications(state, revision).values())
    for convene in (state.convenes[entry_id] for entry_id in revision.convenes):
        for ballot in tally.count_ballots(state, convene).ballots.values():
            if ballot.choice in ("approve", "reject"):
                yield ballot.header, ballot.choice == "approve"
    closing_position = proposal.closed_by.position if proposal.closed_by else 0
    for objection in (state.objections[entry_id] for entry_id in proposal.objections):
        withdrawals = (step.header for step in objection.steps if step.action == "withdraw")
        if not any(header.position < closing_position for header in withdrawals):
            yield objection.header, False
    for disagreement in (state.disagreements[entry_id] for entry_id in proposal.disagreements):
        if disagreement.header.author in status.get_parties(state, disagreement):
            yield disagreement.header, False
