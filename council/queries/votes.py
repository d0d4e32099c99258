"""A vote as every output shows it (V2 to V6)."""

from typing import Literal

from msgspec import Struct

from council.protocol import status, tally
from council.protocol.model import Ballot, Convene, EntryHeader, Proposal
from council.protocol.state import State


class BallotView(Struct, gc=False):
    header: EntryHeader
    choice: str
    model: str


class VoterView(Struct, gc=False):
    """A seat in the blind round. `cause` says why it is "missing"."""

    seat: str
    status: Literal["revealed", "sealed", "awaited", "missing"]
    ballot: BallotView | None = None
    seal: EntryHeader | None = None
    cause: str = ""


class VoteSummaryView(Struct, gc=False):
    """`outcome` and `rounds` are empty until there is a receipt.

    A receipt is never altered (V6), so they count ballots that were disowned later.
    """

    header: EntryHeader
    mode: str
    phase: str
    is_binding: bool
    is_superseded: bool
    seat_count: int
    outcome: str = ""
    is_short: bool = False
    rounds: list[tuple[str, tally.Tally]] = []


def build_vote_summary(state: State, convene: Convene) -> VoteSummaryView:
    is_superseded = state.proposals[convene.proposal].latest_revision.header.id != convene.revision
    seat_count = len(convene.electorate)
    summary = VoteSummaryView(
        convene.header, convene.mode, convene.phase, convene.binding, is_superseded, seat_count
    )
    if convene.receipt:
        result = tally.count_ballots(state, convene, include_disowned=True)
        summary.outcome, summary.is_short = result.outcome, result.is_short
        summary.rounds = [("Blind round", result.tally)]
        if convene.mode != "blind":
            choices: list[str] = [ballot.choice for ballot in convene.first_ballots.values()]
            approve, reject, escalate = map(choices.count, ("approve", "reject", "escalate"))
            blind = tally.Tally(approve, reject, escalate, seat_count - approve - reject - escalate)
            summary.rounds = [("Blind round", blind), ("After rebuttal", result.tally)]
    return summary


def list_voters(state: State, convene: Convene) -> list[VoterView]:
    """Return the status of each seat of the electorate in the blind round."""
    causes = tally.count_ballots(state, convene, include_disowned=True).missing
    awaited = tally.list_awaited_seats(convene) if convene.phase in ("sealing", "revealing") else []

    def build_voter(seat: str) -> VoterView:
        if ballot := convene.first_ballots.get(seat):
            return VoterView(seat, "revealed", _build_ballot_view(ballot))
        if (seal := convene.seals.get(seat)) and (convene.phase == "sealing" or seat in awaited):
            return VoterView(seat, "sealed", seal=seal.header)
        if seat in awaited:
            return VoterView(seat, "awaited")
        return VoterView(seat, "missing", cause=causes[seat])

    return [build_voter(seat) for seat in convene.electorate]


def list_rebuttals(convene: Convene) -> list[BallotView]:
    return [_build_ballot_view(ballot) for ballot in convene.second_ballots.values()]


def list_convenes(state: State, proposal: Proposal) -> list[Convene]:
    """Return the votes on every revision of `proposal`, oldest first."""
    return [
        state.convenes[convene_id]
        for revision in proposal.revisions
        for convene_id in revision.convenes
    ]


def get_deciding_result(state: State, proposal: Proposal) -> tally.VoteCount | None:
    """Return the result of the binding vote on the latest revision, if one has closed."""
    vote = status.find_binding_vote(state, proposal.latest_revision)
    return vote[1] if vote else None


def list_dissenting_ballots(result: tally.VoteCount) -> list[BallotView]:
    ballots = result.ballots.values()
    return [_build_ballot_view(ballot) for ballot in ballots if ballot.choice != "approve"]


def _build_ballot_view(ballot: Ballot) -> BallotView:
    return BallotView(ballot.header, ballot.choice, ballot.model or ballot.header.model)
