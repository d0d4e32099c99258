"""The runner's tasks outside votes: review a proposal, answer a distillation, handle objections."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from council.errors import BadInput, CouncilError, Refused
from council.git.patches import SUBMODULE_MODE
from council.llm.harness import HarnessError
from council.protocol import reviews, status
from council.protocol.entry import Entry
from council.protocol.kinds.distillations import AcceptanceEntry, ObservationEntry
from council.protocol.kinds.objections import EngagementEntry, ReconsiderationEntry
from council.protocol.kinds.proposals import check_latest_revision
from council.protocol.kinds.reviews import ReviewEntry
from council.protocol.model import LogEntry, Proposal, Revision
from council.protocol.record_paths import shorten_id
from council.protocol.state import State
from council.queries import inbox
from council.queries.entries import describe_action
from council.review import prompt_context, prompts
from council.review.dissent import append_edit_note
from council.review.prompts import PromptSection
from council.review.reading import Reader, Reading, build_interdiff_section
from council.runner import review_entries, review_memory
from council.runner.review_entries import add_review_entries, build_review_entry, format_reason
from council.runner.running_seats import open_seat_lock
from council.runner.seat_tasks import SeatTasks, build_failure_result
from council.runner.tasks import OBSOLETE_CODES, Task, TaskResult
from council.services.reading import fetch_revision, list_inbox_items
from council.services.transaction import Transaction
from council.services.write import run_transaction, write_entry

MAX_RECORDED_FAILURES = 5
"""For one seat and revision, so that a broken harness cannot fill the record."""

_FORMAT_1_WARNING = (
    "In format 1 this does not hold the gate. An overseer can run `council upgrade`."
)


class ReviewTasks(SeatTasks):
    """The source of a seat's `answer`, `engage`, `review` and `reconsider` tasks."""

    def iter_pending_tasks(self, state: State) -> Iterator[Task]:
        """Yield the seat's pending tasks in `state`."""
        for item in list_inbox_items(self.session, state):
            if item.code == "answer":
                yield _create_task("answer", item.subject, "", self._answer_distillation)
            elif item.code == "engage":
                yield _create_task("engage", item.subject, "", self._engage_objection)
            elif item.code == "review":
                proposal = state.proposals[item.subject]
                if not review_memory.has_reviewed(state, proposal, self.member):
                    stage = proposal.latest_revision.header.id
                    yield _create_task("review", item.subject, stage, self._review_proposal)
        for objection_id in state.list_index_keys("open-objections", inbox.MAX_OPEN_ITEMS):
            objection = state.objections[objection_id]
            if stage := review_memory.get_reconsideration_stage(state, objection, self.member):
                yield _create_task("reconsider", objection_id, stage, self._reconsider_objection)

    def _review_proposal(self, slug: str) -> TaskResult:
        with open_seat_lock(self.session.repo, self.member, "reviewing"):
            return self._review_latest_revision(slug)

    def _review_latest_revision(self, slug: str) -> TaskResult:
        state = self.state
        proposal, charter = state.proposals[slug], state.charter.text
        revision = proposal.latest_revision
        if not self._fetch_content(revision):
            return self._record_fetch_failure("review", slug, proposal)
        sections = [
            prompt_context.build_classes_section(state, proposal),
            *self._build_history_sections(proposal),
            *prompt_context.build_precedent_sections(state, proposal),
        ]
        find_defect = partial(review_entries.find_citation_defect, charter)
        reading = self.read_proposal(prompts.REVIEW, proposal, sections, find_defect=find_defect)
        if reading.failure and not reading.list_dissent():
            review = build_review_entry(slug, revision, reading, None)
            return self._record_failed_review("review", slug, review, reading.failure)
        add_entries = partial(add_review_entries, slug=slug, revision=revision, reading=reading)
        try:
            result = self._write_result("review", slug, add_entries)
        except (BadInput, Refused) as error:
            if error.code in OBSOLETE_CODES:
                raise
            return self._record_refused_answer(slug, revision, reading, error)
        return self._mark_unfinished(result, reading)

    def _record_refused_answer(
        self,
        slug: str,
        revision: Revision,
        reading: Reading[prompts.ReviewAnswer],
        error: CouncilError,
    ) -> TaskResult:
        """Hold the revision after the record refused an answer, which must not leave silence."""
        message = "The record refused the model's answer."
        failure = HarnessError("unreadable-answer", message, error.next, error.message)
        if self.state.has_format(2) and reading.get_answer().verdict == "object":
            for review in review_entries.iter_substitute_reviews(slug, revision, reading):
                with suppress(BadInput, Refused):
                    return build_failure_result("review", slug, failure, self._write_review(review))
        # The model's name is part of the answer, and may be what was refused.
        failed_reading = replace(reading, failure=failure, model="")
        review = build_review_entry(slug, revision, failed_reading, None)
        return self._record_failed_review("review", slug, review, failure)

    def _write_review(self, review: ReviewEntry) -> str | None:
        return write_entry(self.session, lambda _: review).id

    def _mark_unfinished[S: Struct](self, result: TaskResult, reading: Reading[S]) -> TaskResult:
        """Return `result`, marked as failed if the review left the gate to an overseer."""
        state = self.state
        kind = state.log[result.id or ""].header.kind
        if reading.failure:
            failed = build_failure_result(result.code, result.subject, reading.failure, result.id)
            return replace(failed, summary=f"{result.summary}, and then {failed.summary}")
        if kind not in ("review", "observation"):  # The verdict has taken effect.
            return result
        lines = [f"Unread: {path!r}" for path in sorted(reading.unread)[:5]]
        if not state.has_format(2):
            result.summary = "could not read all of it"
            lines.append(_FORMAT_1_WARNING)
        return replace(result, failed=True, detail="\n".join(lines))

    def _build_history_sections(self, proposal: Proposal) -> list[PromptSection]:
        """Return the thread and the interdiff, or nothing for the seat's first review (S6)."""
        state = self.state
        if not review_memory.find_last_read_revision(state, proposal, self.member):
            return []
        thread = prompt_context.build_thread_sections(state, proposal, self.member)
        return [*thread, *self._build_interdiff_sections(proposal)]

    def _build_interdiff_sections(self, proposal: Proposal) -> list[PromptSection]:
        """Return what changed since the last revision that the seat read, if that is an old one."""
        latest = proposal.latest_revision
        earlier = review_memory.find_last_read_revision(self.state, proposal, self.member)
        if not (earlier and earlier.changes) or earlier.header.id == latest.header.id:
            return []
        fetch_revision(self.session, earlier)
        trees, target_tree = self.session.record.trees, self.get_target_tree(latest)
        return [build_interdiff_section(trees, earlier, latest, target_tree)]

    def _answer_distillation(self, distillation_id: str) -> TaskResult:
        distillation = self.state.distillations[distillation_id]
        reader = Reader(self.build_seat_model(), prompts.INTENT, cancel=self.cancel)
        reading = reader.read_sections([prompt_context.build_distillation_section(distillation)])
        if reading.failure:
            return self._record_failure("answer", distillation_id, distillation_id, reading.failure)
        answer = reading.get_answer()
        reason = format_reason(answer.reason, reading)
        entry: Entry = AcceptanceEntry(on=distillation_id, text=reason)
        if answer.verdict == "disagree":
            title = distillation.header.text
            entry = review_entries.build_disagreement(distillation_id, title, answer, reason)
        elif not reading.is_complete:
            message = "The charter and the distillation exceed the model's context."
            failure = HarnessError("harness-failed", message, "Raise the harness's `context`.")
            return self._record_failure("answer", distillation_id, distillation_id, failure)
        return self._write_result(
            "answer", distillation_id, lambda transaction: transaction.add_entry(entry)
        )

    def _engage_objection(self, objection_id: str) -> TaskResult:
        objection = self.state.objections[objection_id]
        proposal = self.state.proposals[objection.proposal]
        sections = prompt_context.build_objection_sections(objection)
        reading = self.read_proposal(prompts.ENGAGEMENT, proposal, sections, max_part_count=1)
        if reading.failure:
            return self._record_failure("engage", objection_id, objection_id, reading.failure)
        response = append_edit_note(reading.get_answer().response, reading.edits)
        entry = EngagementEntry(on=objection_id, text=response)
        return self._write_result(
            "engage", objection_id, lambda transaction: transaction.add_entry(entry)
        )

    def _reconsider_objection(self, objection_id: str) -> TaskResult:
        state = self.state
        objection = state.objections[objection_id]
        proposal = state.proposals[objection.proposal]
        slug, revision = proposal.slug, proposal.latest_revision
        if not self._fetch_content(revision):
            return self._record_fetch_failure("reconsider", objection_id, proposal)
        is_engaged = status.get_objection_status(state, objection) != "raised"
        proceeds = is_engaged and status.can_proceed_on_confirmation(state, objection)
        template = prompts.RECONSIDERATION_THAT_PROCEEDS if proceeds else prompts.RECONSIDERATION
        sections = prompt_context.build_objection_sections(objection)
        sections += self._build_interdiff_sections(proposal)
        reading = self.read_proposal(template, proposal, sections)
        if reading.failure:  # The objection stands meanwhile, so no dissent is lost.
            review = build_review_entry(slug, revision, reading, None)
            return self._record_failed_review("reconsider", objection_id, review, reading.failure)
        answer = reading.get_answer()
        # A seat that saw only part of the material cannot declare its objection resolved.
        action = (
            answer.verdict if reading.is_complete and answer.verdict != "inspect" else "confirm"
        )
        reason = format_reason(answer.reason, reading)
        review = replace(
            build_review_entry(slug, revision, reading, action), objection=objection_id
        )

        def add_entries(transaction: Transaction) -> LogEntry:
            check_latest_revision(transaction.state.proposals[slug], revision.header.id)
            has_reviews = transaction.state.has_format(2)
            if action == "confirm" and not is_engaged:
                text = f"{review_memory.format_stands_note(objection, revision)}\n\n{reason}"
                note = ObservationEntry(on=objection_id, text=text)
                return transaction.add_entry(replace(review, text=text) if has_reviews else note)
            if has_reviews:
                transaction.add_entry(review)
            revision_id = revision.header.id if reading.is_complete else None
            return transaction.add_entry(
                ReconsiderationEntry(
                    on=objection_id, action=action, revision=revision_id, text=reason
                )
            )

        return self._write_result("reconsider", objection_id, add_entries)

    def _fetch_content(self, revision: Revision) -> bool:
        """Return whether `revision` is in this clone, after a fetch if one is needed."""
        if not revision.changes:
            return True
        fetch_revision(self.session, revision)
        repo = self.session.repo
        return repo.has_object(revision.head) or all(
            repo.has_object(version[-40:])
            for change in revision.changes
            for version in (change.old, change.new)
            if version and not version.startswith(SUBMODULE_MODE)
        )

    def _write_result(
        self, code: str, subject: str, add_entries: Callable[[Transaction], LogEntry]
    ) -> TaskResult:
        """Record what `add_entries` adds, and return the result for the entry that it returns."""
        added: list[LogEntry] = []
        run_transaction(self.session, lambda transaction: added.append(add_entries(transaction)))
        return TaskResult(code, subject, describe_action(added[-1]), added[-1].header.id)

    def _record_fetch_failure(self, code: str, subject: str, proposal: Proposal) -> TaskResult:
        advice = f"Check the remote, or have {proposal.proposer} push the branch again."
        failure = HarnessError("harness-failed", "The change could not be fetched.", advice)
        review = ReviewEntry(
            proposal=proposal.slug,
            revision=proposal.latest_revision.header.id,
            failure="not-fetched",
            text=failure.message,
        )
        result = self._record_failed_review(code, subject, review, failure)
        return replace(result, summary=f"{review.failure}: {failure.message}")

    def _record_failed_review(
        self, code: str, subject: str, review: ReviewEntry, failure: HarnessError
    ) -> TaskResult:
        """Record `review`, unless it only repeats the seat's last failure and cost no tokens."""
        state, is_review = self.state, code == "review"
        if not state.has_format(2):
            if not is_review:
                return self._record_failure(code, subject, subject, failure)
            message = f"{failure.message} {_FORMAT_1_WARNING}"
            warning = HarnessError(failure.cause, message, failure.next, failure.diagnostic)
            return self._record_failure(code, subject, review.revision, warning)
        revisions = state.proposals[review.proposal].revisions
        revision = next(
            candidate for candidate in revisions if candidate.header.id == review.revision
        )
        failures = [
            earlier.failure for earlier in reviews.list_reviews(state, revision, self.member)
        ]
        is_new = failures[-1:] != [review.failure] or review.input_tokens or review.output_tokens
        entry_id = None
        if is_new and len([*filter(None, failures)]) < MAX_RECORDED_FAILURES:
            # A failure names its cause. No path counts as read, so none is listed.
            review = replace(
                review, summarized=[], unread=[], objection=None if is_review else subject
            )
            entry_id = self._write_review(review)
        return build_failure_result(code, subject, failure, entry_id)

    def _record_failure(
        self, code: str, subject: str, about_id: str, failure: HarnessError
    ) -> TaskResult:
        """Record the cause of `failure` once, as an observation, which never counts as consent."""
        action = "engage with" if code == "engage" else code
        prefix = f"I could not {action} {shorten_id(about_id)} ({failure.cause})."
        state, entry_id = self.state, None
        thread = subject if subject in state.proposals else state.log[subject].thread
        if not review_memory.has_observation(state, thread, self.member, prefix):
            note = ObservationEntry(on=subject, text=f"{prefix} {failure.message}")
            entry_id = write_entry(self.session, lambda _: note).id
        return build_failure_result(code, subject, failure, entry_id)


def _create_task(code: str, subject: str, stage: str, execute: Callable[[str], TaskResult]) -> Task:
    return Task(code, subject, stage, partial(execute, subject))
