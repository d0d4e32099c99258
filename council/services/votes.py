"""`vote`, `reveal`, `close` and `outcome` (V2 to V6)."""

from collections.abc import Callable
from typing import cast, get_args

from msgspec.structs import replace

from council.errors import BadInput, Refused
from council.protocol import tally
from council.protocol.kinds import schedules
from council.protocol.kinds.votes import (
    BallotEntry,
    PhaseEntry,
    RebuttalEntry,
    ReceiptEntry,
    SealEntry,
)
from council.protocol.model import Choice, Convene, LogEntry
from council.protocol.record_paths import shorten_id
from council.queries import track_record
from council.record.outbox import list_drafts
from council.services import sealed_ballots
from council.services.lookup import resolve_convene, resolve_proposal
from council.services.session import Session
from council.services.transaction import Transaction, WriteResult, build_pending_entry
from council.services.vote_status import (
    VoteResult,
    describe_awaited,
    get_obsolete_reason,
    get_vote_status,
)
from council.services.write import run_transaction


def cast_vote(
    session: Session,
    id: str,  # noqa: A002
    choice: str,
    *,
    reason: str,
    model: str = "",
) -> WriteResult:
    """Seal a ballot in the vote `id` or, in a rebuttal round, cast an open one.

    `model` names the model that answered. Return a `WriteResult`. Raise `BadInput` if `id` or
    `choice` is invalid, or `Refused` if the vote is moot or the acting member may not vote now.
    """
    ballot = sealed_ballots.StoredBallot(_parse_choice(choice), reason, model)

    def add_entries(transaction: Transaction) -> None:
        convene = resolve_convene(transaction.state, id)
        if moot := get_obsolete_reason(transaction.state, convene):
            raise Refused("moot", moot, f"See `council show {convene.proposal}`.")
        cast_ballot(transaction, convene, ballot)
        add_receipt_if_tallying(transaction, convene.header.id)

    transaction = run_transaction(session, add_entries)
    return _get_ballot_result(session, transaction, transaction.log_entries[0])


def reveal_vote(session: Session, id: str) -> WriteResult:  # noqa: A002
    """Reveal the acting member's ballot, once all are sealed or the sealing deadline has passed.

    Return a `WriteResult`. Raise `Refused` if it is too early, the member sealed no ballot, or the
    ballot is not under this COUNCIL_HOME.
    """

    def add_entries(transaction: Transaction) -> None:
        convene = resolve_convene(transaction.state, id)
        if convene.phase == "sealing" and transaction.member in convene.seals:
            if transaction.now < convene.deadline:
                raise Refused(
                    "too-early", "Not every ballot is sealed yet.", describe_awaited(convene)
                )
            end_phase(transaction, convene)
        reveal_ballot(transaction, transaction.state.convenes[convene.header.id])
        add_receipt_if_tallying(transaction, convene.header.id)

    transaction = run_transaction(session, add_entries)
    reveal = next(
        log_entry for log_entry in transaction.log_entries if log_entry.header.kind == "ballot"
    )
    return _get_ballot_result(session, transaction, reveal)


def close_vote(session: Session, id: str) -> VoteResult:  # noqa: A002
    """End the current phase if it is due, and write the receipt once no phase is left.

    Return the vote's status; a closed vote is left unchanged. Raise `BadInput` if `id` names no
    vote, or `Refused` before the deadline unless the acting member is an overseer.
    """
    session.try_fetch()
    convene = resolve_convene(session.get_state_with_unsent(), id)
    convene_id, notes = convene.header.id, []
    if not convene.receipt:
        notes = advance_vote(session, convene_id, convene.phase)
    vote_status = get_vote_status(session, convene_id)
    vote_status.notes += notes
    return vote_status


def judge_outcome(
    session: Session, slug: str, *, good: bool = False, bad: bool = False, reason: str = ""
) -> WriteResult:
    """As an overseer, record whether the council's decision on a proposal proved good or bad.

    Return a `WriteResult`, whose `notes` give each member's points. Raise `BadInput` unless exactly
    one of `good` and `bad` is set, or `Refused` if the acting member is not an overseer or there is
    no decision to judge.
    """
    if good == bad:
        raise BadInput("one-of", "Exactly one of --good, --bad is needed.", "Choose one.")

    def add_entries(transaction: Transaction) -> None:
        name = resolve_proposal(transaction.state, slug).slug
        transaction.add_entry(schedules.OutcomeEntry(proposal=name, good=good, text=reason))
        for member, mark in track_record.categorize_members(
            transaction.state, transaction.state.proposals[name]
        ).items():
            side = "backed" if mark.startswith("backed") else "dissented from"
            transaction.notes.append(
                f"{member} {side} the decision: {track_record.POINTS[mark]:+}."
            )

    return run_transaction(session, add_entries).get_result()


def advance_vote(session: Session, convene_id: str, phase: str) -> list[str]:
    """End `phase`, unless another member already has, and return the notes.

    Raise `Refused` before the deadline, unless the acting member is an overseer.
    """

    def add_entries(transaction: Transaction) -> None:
        convene = transaction.state.convenes[convene_id]
        if convene.phase == phase != "tallying":
            if transaction.now < convene.deadline and not transaction.state.is_overseer(
                transaction.member
            ):
                message = "The deadline has not passed, and only an overseer closes early."
                raise Refused("too-early", message, describe_awaited(convene))
            end_phase(transaction, convene)
        add_receipt_if_tallying(transaction, convene_id)

    transaction = run_racing_transaction(session, add_entries)
    _close_if_tallying(session, convene_id)
    return transaction.notes if transaction else []


def run_racing_transaction(
    session: Session, add_entries: Callable[[Transaction], None]
) -> Transaction | None:
    """Run and return a transaction that other members may be running concurrently.

    If another member's is recorded first, delete the drafts and return None.
    """
    entry_ids: list[str] = []

    def add_entries_and_save_ids(transaction: Transaction) -> None:
        add_entries(transaction)
        entry_ids[:] = [pending_entry.id for pending_entry in transaction.pending_entries]

    try:
        return run_transaction(session, add_entries_and_save_ids)
    except Refused:
        superseded = [
            path
            for path in list_drafts(session.repo)
            if any(entry_id.startswith(path.stem) for entry_id in entry_ids)
        ]
        if not superseded:
            raise
        for path in superseded:
            path.unlink(missing_ok=True)
        return None


def cast_ballot(
    transaction: Transaction, convene: Convene, ballot: sealed_ballots.StoredBallot
) -> None:
    """Add a seal for `ballot` and store its plaintext or, in a rebuttal round, add it openly."""
    convene_id, state = convene.header.id, transaction.state
    ballot = replace(ballot, reason="\n".join(ballot.reason.splitlines()).strip())
    if convene.phase == "rebuttal":
        transaction.add_entry(
            RebuttalEntry(
                on=convene_id, choice=ballot.choice, text=ballot.reason, model=ballot.model
            )
        )
        return
    # A ballot that the record would refuse must not be sealed, as it could never be revealed.
    build_pending_entry(
        _build_reveal_entry(convene_id, ballot), state.id, transaction.member, transaction.now
    )
    digest = ballot.compute_digest(state.id, convene_id, transaction.member)
    transaction.add_entry(SealEntry(on=convene_id, digest=digest))
    sealed_ballots.save_ballot(ballot, digest)


def reveal_ballot(transaction: Transaction, convene: Convene) -> None:
    """Add the member's reveal. Raise `Refused` if it has no seal or no stored ballot."""
    sealed = convene.seals.get(transaction.member)
    if not sealed:
        message = f"{transaction.member} sealed no ballot in that vote."
        raise Refused("no-ballot", message, f"See `council show {shorten_id(convene.header.id)}`.")
    if not (ballot := sealed_ballots.load_ballot(sealed.digest)):
        message = f"The ballot that {transaction.member} sealed is not under this COUNCIL_HOME."
        raise Refused("ballot-lost", message, "Reveal it from the machine on which you voted.")
    transaction.add_entry(_build_reveal_entry(convene.header.id, ballot))


def end_phase(transaction: Transaction, convene: Convene) -> None:
    """Add the entry that ends the current phase of `convene`."""
    assert convene.phase != "tallying" and convene.phase != "closed"
    transaction.add_entry(PhaseEntry(on=convene.header.id, phase=convene.phase))


def add_receipt_if_tallying(transaction: Transaction, convene_id: str) -> None:
    """Add the receipt if the convene is in the `tallying` phase."""
    if (convene := transaction.state.convenes[convene_id]).phase == "tallying":
        result = tally.count_ballots(transaction.state, convene)
        transaction.add_entry(
            ReceiptEntry(on=convene_id, outcome=result.outcome, tally=result.tally)
        )


def _close_if_tallying(session: Session, convene_id: str) -> None:
    """Write a missing receipt: two seats that answer concurrently each leave it to the other."""
    if session.get_state_with_unsent([session.member]).convenes[convene_id].phase == "tallying":
        run_racing_transaction(
            session, lambda transaction: add_receipt_if_tallying(transaction, convene_id)
        )


def _get_ballot_result(
    session: Session, transaction: Transaction, log_entry: LogEntry
) -> WriteResult:
    result, convene_id = (
        transaction.get_result(log_entry),
        resolve_convene(transaction.state, log_entry.header.id).header.id,
    )
    _close_if_tallying(session, convene_id)
    vote_status = get_vote_status(session, convene_id)
    closing_notes = (
        [f"The vote is closed: {vote_status.outcome}, with {vote_status.tally}."]
        if vote_status.outcome
        else []
    )
    result.notes = [*closing_notes, *vote_status.notes, *result.notes]
    return result


def _build_reveal_entry(convene_id: str, ballot: sealed_ballots.StoredBallot) -> BallotEntry:
    return BallotEntry(
        on=convene_id,
        choice=ballot.choice,
        salt=ballot.salt,
        model=ballot.model,
        text=ballot.reason,
    )


def _parse_choice(text: str) -> Choice:
    if (choice := text.strip().lower()) not in get_args(Choice):
        advice = f"Use one of: {', '.join(get_args(Choice))}."
        raise BadInput("bad-choice", f"`{text}` is not a vote.", advice)
    return cast(Choice, choice)
