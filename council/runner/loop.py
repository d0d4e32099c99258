"""The `attend` loop: task selection, fetch scheduling, and backoff after a failure."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from threading import Event

from council.errors import BadInput, CouncilError, Refused, Unfinished, Unsynced
from council.llm.harness import CancelledError, Harness
from council.protocol.state import State
from council.record.outbox import Outbox
from council.runner.landing_tasks import TASK_CODES, LandingTasks
from council.runner.review_tasks import ReviewTasks
from council.runner.tasks import OBSOLETE_CODES, Task, TaskResult
from council.runner.vote_tasks import VoteTasks
from council.services.convene import VOTE_FETCH_INTERVAL_SECONDS, VOTE_POLL_INTERVAL_SECONDS
from council.services.notify import ATTEND_COOLDOWN, send_due_notices
from council.services.send import send_entries
from council.services.session import Session
from council.services.vote_status import get_obsolete_reason

FETCH_INTERVAL_SECONDS = 30.0
# The delay before a failed task is retried doubles each time, so a broken harness costs little.
INITIAL_BACKOFF_SECONDS = 300.0
MAX_BACKOFF_SECONDS = 6 * 3600.0
_MAX_CONSECUTIVE_ERRORS = 20
_MAX_RESULTS = 1000


class Runner:
    """Runs one seat's tasks, or only those of the vote `convene_id` if that is not empty."""

    def __init__(
        self,
        session: Session,
        harness: Harness,
        convene_id: str,
        report: Callable[[TaskResult], None],
        cancel: Event,
        fetch_interval: float | None = None,
    ) -> None:
        self.session = session
        self.convene_id = convene_id
        self.report = report
        self.cancel = cancel
        self.vote_tasks = VoteTasks(session, harness, cancel)
        self.review_tasks = ReviewTasks(session, harness, cancel)
        self.landing_tasks = LandingTasks(session, fetch_interval or FETCH_INTERVAL_SECONDS)
        self._fetch_interval = fetch_interval
        self.results: deque[TaskResult] = deque(maxlen=_MAX_RESULTS)
        # Maps the key of a failed task to (retry time, delay), in monotonic seconds.
        self._backoffs: dict[tuple[str, ...], tuple[float, float]] = {}
        self._last_fetch_time = time.monotonic()

    def run_loop(self, once: bool, stay: bool) -> list[TaskResult]:
        """Run tasks until cancelled or, with `once`, until none is pending. Return their results.

        With `once`, raise any `CouncilError`, except that `stay` retries transient ones.
        """
        error_count, fetch_interval = 0, self._fetch_interval
        while not self.cancel.is_set():
            try:
                self._run_due_tasks(once)
                in_vote = self._is_in_vote(self.session.get_state())
                if once and not (stay and in_vote):
                    break
                self._wait_for_change(
                    in_vote,
                    fetch_interval
                    or (VOTE_FETCH_INTERVAL_SECONDS if in_vote else FETCH_INTERVAL_SECONDS),
                )
                error_count = 0
            except CancelledError:
                break
            except CouncilError as error:
                error_count += 1
                is_transient = isinstance(error, Unfinished | Unsynced)
                if once and not (stay and is_transient and error_count < _MAX_CONSECUTIVE_ERRORS):
                    raise
                self._report_result(
                    TaskResult("sync", "", error.message, failed=True, detail=error.next)
                )
                self.cancel.wait(fetch_interval or FETCH_INTERVAL_SECONDS)
                self.session.try_fetch()
        return list(self.results)

    def _run_due_tasks(self, once: bool) -> None:
        """Run due tasks, selecting again after each so that a ballot never waits behind reviews."""
        session = self.session
        if session.sync_enabled and Outbox(session.repo, session.member).list_names():
            send_entries(session)
        self.landing_tasks.start_pass()
        while not self.cancel.is_set():
            # Check the signing key before paying for a model request.
            session.identity.get_signer(session.record.get_trusted_branch().state)
            task = next(
                (task for task in self._iter_pending_tasks() if self._is_due(task, once)), None
            )
            if not task:
                break
            self._run_task(task)
        if not self.convene_id:
            self._send_notices(once)

    def _iter_pending_tasks(self) -> Iterator[Task]:
        state = self.session.get_state_with_unsent([self.session.member])
        yield from self.vote_tasks.iter_pending_tasks(state, self.convene_id)
        if not self.convene_id:
            # A push becomes a revision first, so that no review is spent on an outdated one.
            yield from self.landing_tasks.iter_pending_tasks(state)
            yield from self.review_tasks.iter_pending_tasks(state)

    def _is_due(self, task: Task, once: bool) -> bool:
        backoff = self._backoffs.get(task.key)
        return not backoff or (not once and time.monotonic() >= backoff[0])

    def _run_task(self, task: Task) -> None:
        is_obsolete = False
        try:
            result = task.execute()
        except (Refused, BadInput) as error:  # The state changed, or the entry is invalid.
            is_obsolete = error.code in OBSOLETE_CODES
            result = TaskResult(task.code, task.subject, error.message, failed=not is_obsolete)
        if is_obsolete or (result and result.failed):
            # A retry of a landing task costs no model request, so its delay does not grow.
            backoff = None if task.code in TASK_CODES else self._backoffs.get(task.key)
            delay = min(2 * backoff[1], MAX_BACKOFF_SECONDS) if backoff else INITIAL_BACKOFF_SECONDS
            self._backoffs[task.key] = time.monotonic() + delay, delay
        if result:
            self._report_result(result)

    def _send_notices(self, once: bool) -> None:
        try:
            for subject in send_due_notices(self.session, None if once else ATTEND_COOLDOWN):
                self._report_result(TaskResult("notify", "", f"Told the overseers: {subject}"))
        except CouncilError as error:
            self._report_result(
                TaskResult("notify", "", error.message, failed=True, detail=error.next)
            )

    def _is_in_vote(self, state: State) -> bool:
        """Return whether a vote in which this seat has sealed a ballot is still open."""
        convene_ids = [self.convene_id] if self.convene_id else state.get_index("open-convenes")
        return any(
            self.session.member in convene.seals
            and not (convene.receipt or get_obsolete_reason(state, convene))
            for convene in (state.convenes[convene_id] for convene_id in convene_ids)
        )

    def _wait_for_change(self, in_vote: bool, fetch_interval: float) -> None:
        """Wait until the record's head changes, a vote's deadline passes or a fetch is due.

        Another process in this clone may move the head.
        """
        session, next_fetch_time = self.session, self._last_fetch_time + fetch_interval
        head = self.vote_tasks.head
        while session.record.refresh_branch().head == head and time.monotonic() < next_fetch_time:
            if self.cancel.wait(
                VOTE_POLL_INTERVAL_SECONDS if in_vote else 10 * VOTE_POLL_INTERVAL_SECONDS
            ):
                return
            if in_vote and self.vote_tasks.deadline and session.now() >= self.vote_tasks.deadline:
                return
        if time.monotonic() >= next_fetch_time:
            self._last_fetch_time = time.monotonic()
            session.get_state(fetch=True)

    def _report_result(self, result: TaskResult) -> None:
        self.results.append(result)
        self.report(result)
