"""The runner's tasks in votes: open standing convenes, cast and reveal ballots, and close."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from datetime import datetime
from functools import partial

from council.llm.harness import HarnessError
from council.protocol import tally
from council.protocol.kinds import schedules
from council.protocol.kinds.votes import AbsenceEntry, is_premature
from council.protocol.model import Convene
from council.protocol.state import State
from council.queries import inbox
from council.queries.entries import describe_action
from council.record.locks import acquire_lock
from council.review import prompt_context, prompts
from council.review.dissent import append_edit_note
from council.runner.seat_tasks import SeatTasks, build_failure_result
from council.runner.tasks import Task, TaskResult
from council.services import sealed_ballots
from council.services.convene import build_question_entry, open_vote
from council.services.lookup import make_unique_slug
from council.services.reading import find_landed_slugs
from council.services.transaction import Transaction
from council.services.vote_status import get_obsolete_reason, get_vote_status
from council.services.votes import (
    add_receipt_if_tallying,
    advance_vote,
    cast_ballot,
    reveal_ballot,
    run_racing_transaction,
)
from council.services.write import run_transaction

_PARTIAL_APPROVAL_NOTE = "I was shown only part of this, so my approval counts as an abstention."


class VoteTasks(SeatTasks):
    """The source of a seat's `vote`, `rebut`, `reveal`, `close` and `convene` tasks.

    The pending tasks can change when the record moves from `head`, or at `deadline`.
    """

    head: str | None = None
    deadline: datetime | None = None

    def iter_pending_tasks(self, state: State, only_convene_id: str) -> Iterator[Task]:
        """Yield the seat's pending tasks, restricted to `only_convene_id` if it is not empty."""
        now, self.head = self.session.now(), self.session.record.replayed.head
        convene_ids = (
            [only_convene_id]
            if only_convene_id
            else state.list_index_keys("open-convenes", inbox.MAX_OPEN_ITEMS)
        )
        convenes = sorted(
            (state.convenes[convene_id] for convene_id in convene_ids),
            key=lambda convene: convene.deadline,
        )
        eligible = [
            convene
            for convene in convenes
            if self.member in convene.electorate and not convene.receipt
        ]
        active = [convene for convene in eligible if not get_obsolete_reason(state, convene)]
        self.deadline = min(
            (convene.deadline for convene in active if convene.deadline > now), default=None
        )
        awaited = [
            convene for convene in active if self.member in tally.list_awaited_seats(convene)
        ]
        for convene in (convene for convene in awaited if convene.phase == "revealing"):
            yield _create_task("reveal", convene, self._reveal_ballot)
        landed_slugs = find_landed_slugs(
            self.session, state, [convene.proposal for convene in awaited]
        )
        for convene in awaited:
            is_early = is_premature(state, state.proposals[convene.proposal], now)
            if convene.phase != "revealing" and not (is_early or convene.proposal in landed_slugs):
                yield _create_task(
                    "vote" if convene.phase == "sealing" else "rebut", convene, self._cast_ballot
                )
        # A withdrawal after the ballots are revealed does not prevent the receipt (O5).
        for convene in eligible:
            if convene.phase == "tallying" or (convene in active and now >= convene.deadline):
                yield _create_task("close", convene, self._close_phase)
        for schedule_id in state.get_index("schedules") if not only_convene_id else ():
            slot = schedules.get_due_slot(state.schedules[schedule_id], now)
            if slot >= 0 and not schedules.is_slot_opened(state, schedule_id, slot, self.member):
                name = state.schedules[schedule_id].name
                yield Task("convene", name, str(slot), partial(self._open_slot, schedule_id, slot))

    def _cast_ballot(self, code: str, convene: Convene) -> TaskResult:
        state, convene_id, phase = self.state, convene.header.id, convene.phase
        assert phase == "sealing" or phase == "rebuttal"
        proposal = state.proposals[convene.proposal]
        sections = [
            *prompt_context.build_dissent_sections(state, proposal),
            *prompt_context.build_first_round_sections(convene),
        ]
        template = prompts.BALLOT if phase == "sealing" else prompts.REBUTTAL
        reading = self.read_proposal(template, proposal, sections, self._get_timeout(convene))
        try:
            answer = reading.get_answer()
        except HarnessError as failure:
            absence = AbsenceEntry(
                on=convene_id, phase=phase, cause=failure.cause, text=failure.message
            )
            result = self._write_to_vote(
                code, convene, lambda transaction, _: transaction.add_entry(absence)
            )
            return build_failure_result(code, convene.proposal, failure, result.id)
        reason = append_edit_note(answer.reason, reading.edits)
        ballot = sealed_ballots.StoredBallot(answer.vote, reason, reading.model)
        if ballot.choice == "approve" and not reading.is_complete:
            ballot = sealed_ballots.StoredBallot(
                "abstain", f"{_PARTIAL_APPROVAL_NOTE}\n\n{reason}", reading.model
            )
        return self._write_to_vote(code, convene, partial(cast_ballot, ballot=ballot))

    def _get_timeout(self, convene: Convene) -> float:
        """Return a timeout that ends before the deadline, leaving time to record a failure."""
        remaining_seconds = (convene.deadline - self.session.now()).total_seconds()
        margin = min(10, convene.phase_seconds / 4)
        return remaining_seconds - margin if remaining_seconds > margin else convene.phase_seconds

    def _reveal_ballot(self, code: str, convene: Convene) -> TaskResult:
        if sealed_ballots.load_ballot(convene.seals[self.member].digest):
            return self._write_to_vote(code, convene, reveal_ballot)
        # It may have been sealed on another machine, which has until the deadline to reveal it.
        message = "The sealed ballot is not under this COUNCIL_HOME."
        detail = "Keep COUNCIL_HOME between runs, or run `council attend --once --stay`."
        return TaskResult(code, convene.proposal, message, failed=True, detail=detail)

    def _close_phase(self, code: str, convene: Convene) -> TaskResult | None:
        convene_id = convene.header.id
        with self._lock_clone():
            if self.state.convenes[convene_id].phase != convene.phase:
                return None
            advance_vote(self.session, convene_id, convene.phase)
        vote_status = get_vote_status(self.session, convene_id)
        summary = (
            f"closed as {vote_status.outcome}"
            if vote_status.outcome
            else f"{convene.phase} has ended"
        )
        return TaskResult(code, convene.proposal, summary, vote_status.receipt)

    def _open_slot(self, schedule_id: str, slot: int) -> TaskResult | None:
        def add_entries(transaction: Transaction) -> None:
            state, schedule = transaction.state, transaction.state.schedules[schedule_id]
            if schedules.is_slot_opened(state, schedule_id, slot, self.member):
                return
            slot_start = schedules.get_slot_time(schedule, slot)
            stamp = (
                f"{slot_start:%Y-%m-%d}"
                if schedule.interval_seconds >= 86400
                else f"{slot_start:%Y-%m-%d-%H%M}"
            )
            slug = make_unique_slug(state, f"{schedule.name[:32]} {stamp}", "")
            question = build_question_entry(slug, schedules.format_slot_question(schedule, slot))
            question.schedule, question.slot = schedule_id, slot
            transaction.add_entry(question)
            open_vote(transaction, slug, schedule.mode)

        with self._lock_clone():
            transaction = run_racing_transaction(self.session, add_entries)
        if not (transaction and transaction.log_entries):
            return None
        opened = transaction.log_entries[1]
        return TaskResult("convene", opened.thread, "opened a standing convene", opened.header.id)

    def _write_to_vote(
        self, code: str, convene: Convene, add_entry: Callable[[Transaction, Convene], object]
    ) -> TaskResult:
        convene_id = convene.header.id

        def add_entries(transaction: Transaction) -> None:
            add_entry(transaction, transaction.state.convenes[convene_id])
            add_receipt_if_tallying(transaction, convene_id)

        # If this clone is behind, the push is rejected and the entry is validated again.
        with self._lock_clone():
            transaction = run_transaction(self.session, add_entries, fetch=False)
        summary = ", and ".join(describe_action(log_entry) for log_entry in transaction.log_entries)
        return TaskResult(code, convene.proposal, summary, transaction.log_entries[0].header.id)

    def _lock_clone(self) -> AbstractContextManager[None]:
        """Return the lock that serializes a clone's runners. Racing to push is slower."""
        return acquire_lock(self.session.repo.private_directory / "attend.lock")


def _create_task(
    code: str, convene: Convene, execute: Callable[[str, Convene], TaskResult | None]
) -> Task:
    stage = f"{convene.header.id} {convene.phase}"
    return Task(code, convene.proposal, stage, partial(execute, code, convene))
