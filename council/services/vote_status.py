"""The status of a vote, as `convene` and `close` return it."""

from datetime import datetime

from msgspec import Struct

from council.protocol import status, tally
from council.protocol.kinds.votes import ReceiptEntry
from council.protocol.model import Choice, Convene, Mode, Outcome, Phase
from council.protocol.record_paths import shorten_id
from council.protocol.replay import decode_log_entry
from council.protocol.state import State
from council.protocol.tally import Tally
from council.queries.proposals import list_record_reasons
from council.services.lookup import resolve_convene
from council.services.session import Session
from council.views import paths


class CastBallotView(Struct):
    seat: str
    round: int
    choice: Choice
    reason: str
    model: str


class VoteResult(Struct):
    """A vote. `id` is the convene's. `outcome`, `tally` and `receipt` are None until it closes.

    `missing` gives the cause for each seat with no first ballot. `needs` is the number of approvals
    required. `runner_errors` gives, by seat, the error of each runner that `convene` saw fail.
    """

    id: str
    kind: str
    commit: str | None
    synced: bool
    slug: str
    title: str
    mode: Mode
    binding: bool
    electorate: list[str]
    threshold: str
    needs: int
    phase: Phase
    awaited: list[str]
    deadline: datetime | None
    ballots: list[CastBallotView]
    missing: dict[str, str]
    outcome: Outcome | None
    tally: Tally | None
    short: bool
    receipt: str | None
    transcript: str
    notes: list[str]
    runner_errors: dict[str, str] = {}


def get_obsolete_reason(state: State, convene: Convene) -> str:
    """Return why further ballots would have no effect, or "" if they would have one."""
    proposal = state.proposals[convene.proposal]
    if proposal.latest_revision.header.id != convene.revision:
        return f"`{proposal.slug}` has been revised since this vote opened."
    if (proposal_status := status.get_proposal_status(state, proposal)) not in ("open", "passed"):
        return f"`{proposal.slug}` is closed: it stands as `{proposal_status}`."
    return ""


def _build_vote_result(state: State, vote_id: str, now: datetime, has_remote: bool) -> VoteResult:
    """Return the status of a vote. Only a record with a remote counts as synced."""
    convene = state.convenes[vote_id]
    receipt, missing = convene.receipt, tally.count_ballots(state, convene).missing
    # The receipt is never altered (V6), even if a ballot in it has been disowned since.
    receipt_entry = decode_log_entry(state.log[receipt.id]) if receipt else None
    outcome, final_tally = (
        (receipt_entry.outcome, receipt_entry.tally)
        if isinstance(receipt_entry, ReceiptEntry)
        else (None, None)
    )
    commit = state.log[receipt.id if receipt else vote_id].commit or None
    return VoteResult(
        id=vote_id,
        kind="convene",
        commit=commit,
        synced=has_remote and bool(commit),
        slug=convene.proposal,
        title=state.proposals[convene.proposal].title,
        mode=convene.mode,
        binding=convene.binding,
        electorate=convene.electorate,
        threshold=str(convene.threshold),
        needs=convene.threshold.get_required_count(len(convene.electorate)),
        phase=convene.phase,
        awaited=tally.list_awaited_seats(convene),
        deadline=None if receipt else convene.deadline,
        ballots=[
            CastBallotView(seat, round_number, ballot.choice, ballot.header.text, ballot.model)
            for round_number, ballots in enumerate(
                (convene.first_ballots, convene.second_ballots), 1
            )
            for seat, ballot in ballots.items()
        ],
        missing=missing if receipt else {},
        outcome=outcome,
        tally=final_tally,
        short=bool(receipt and missing),
        receipt=receipt.id if receipt else None,
        transcript=paths.get_convene_path(convene),
        notes=_list_next_steps(state, convene, now),
    )


def _list_next_steps(state: State, convene: Convene, now: datetime) -> list[str]:
    if obsolete_reason := get_obsolete_reason(state, convene):
        return [obsolete_reason]
    if not convene.receipt:
        return [describe_awaited(convene)]
    reasons = list_record_reasons(state, state.proposals[convene.proposal], now)
    notes = []
    if not convene.binding:
        notes = ["No class of this change asks for a vote, so the vote is advice."]
        reasons = [reason for reason in reasons if reason.code == "guard"]
    prefixes = {"hold": "An overseer can end that sooner"}
    return notes + [
        f"{r.message} {prefixes.get(r.code, 'Next')}: `{r.next}`." if r.next else r.message
        for r in reasons
    ]


def describe_awaited(convene: Convene) -> str:
    """Return a sentence that says which seats `convene` waits for, and until when."""
    vote_id, seats = shorten_id(convene.header.id), ", ".join(tally.list_awaited_seats(convene))
    until = f"until {convene.deadline:%Y-%m-%d %H:%M:%S} UTC"
    vote_command = f"council vote {vote_id} CHOICE --reason TEXT"
    return {
        "sealing": f"It waits {until} for {seats} to vote: `{vote_command}`.",
        "revealing": f"It waits {until} for {seats} to `council reveal {vote_id}`.",
        "rebuttal": f"It waits {until} for {seats} to rebut: `{vote_command}`.",
    }.get(convene.phase, f"Every phase is over, so run `council close {vote_id}`.")


def get_vote_status(session: Session, vote_id: str) -> VoteResult:
    """Return the status of the vote `vote_id` in this clone, including unsent entries."""
    state = session.get_state_with_unsent()
    vote_id = resolve_convene(state, vote_id).header.id
    return _build_vote_result(state, vote_id, session.now(), not session.record.is_local)


def is_own_entry_since(session: Session, entry_id: str, entry_count: int) -> bool:
    """Return whether the acting member added `entry_id` after the log had `entry_count` entries."""
    log_entry = session.get_state().log.get(entry_id)
    if not log_entry or log_entry.header.position < entry_count:
        return False
    return log_entry.header.author.lower() == session.identity.claimed_member.lower()
