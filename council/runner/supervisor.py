"""`attend --all`: run one child process for each seat, and restart one that exits."""

import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from queue import Empty, SimpleQueue
from tempfile import TemporaryFile
from threading import Event, Thread

import msgspec
from msgspec import Struct

from council.runner.running_seats import open_seat_lock
from council.runner.tasks import TaskResult
from council.services.runner_process import start_runner
from council.services.session import Session

POLL_INTERVAL_SECONDS = 0.2
INITIAL_RESTART_DELAY_SECONDS = 1.0
MAX_RESTART_DELAY_SECONDS = 300.0
"""The delay doubles up to this. A process that ran for longer starts again at the initial one."""
STOP_TIMEOUT_SECONDS = 30.0
MAX_RUNS_PER_SEAT = 10
"""With `once`, how often a seat runs. Each run answers what other seats wrote after the last."""
_MAX_LINE_BYTES = 10_000

type LogCallback = Callable[[str, str], None]
"""Receives a seat's name and one line of its output."""


class _ErrorOutput(Struct):
    message: str
    next: str


class _RunnerOutput(Struct):
    """The JSON document that `attend` prints."""

    tasks: list[TaskResult] = []
    head: str = ""
    error: _ErrorOutput | None = None


class _SeatProcess:
    """One run of `attend`. Its stderr goes to `lines`, as (seat, line)."""

    def __init__(
        self, seat: str, clone: Path, options: Sequence[str], lines: SimpleQueue[tuple[str, str]]
    ) -> None:
        self._stdout = TemporaryFile()  # noqa: SIM115  (`collect_output` closes it)
        self.start_time = time.monotonic()
        try:
            self.process = start_runner(
                seat, clone, [*options, "--json"], self._stdout, subprocess.PIPE
            )
        except BaseException:
            self._stdout.close()
            raise
        self._reader = Thread(target=self._read_stderr, args=(seat, lines), daemon=True)
        self._reader.start()

    def collect_output(self) -> _RunnerOutput:
        """Return what the process printed, once it has exited."""
        self._reader.join(1)  # A descendant may keep the pipe open.
        with self._stdout as stdout:
            stdout.seek(0)
            try:
                return msgspec.json.decode(stdout.read(), type=_RunnerOutput)
            except msgspec.DecodeError:
                return _RunnerOutput()

    def _read_stderr(self, seat: str, lines: SimpleQueue[tuple[str, str]]) -> None:
        assert self.process.stderr
        with self.process.stderr as stderr:
            while line := stderr.readline(_MAX_LINE_BYTES):
                lines.put((seat, line.decode(errors="replace").rstrip()))


@dataclass
class _Seat:
    """`head` is the record's head as the last run saw it, or None before the first run ends."""

    name: str
    child: _SeatProcess | None = None
    head: str | None = None
    lock: ExitStack = field(default_factory=ExitStack)
    has_failed: bool = False
    run_count: int = 0
    restart_time: float = 0.0
    restart_delay: float = 0.0


class Supervisor:
    """Runs `attend` with `options` for each of `seats`. This process reads no seat's key."""

    def __init__(
        self,
        session: Session,
        seats: Sequence[str],
        options: Sequence[str],
        once: bool,
        log: LogCallback,
    ) -> None:
        self._session, self._options, self._once, self._log = session, options, once, log
        self._seats = [_Seat(name) for name in seats]
        self._lines: SimpleQueue[tuple[str, str]] = SimpleQueue()
        self._results: list[TaskResult] = []

    def run_seats(self, cancel: Event) -> list[TaskResult]:
        """Run until cancelled or, with `once`, until every seat has seen the last entry.

        With `once`, return the tasks' results, and a failed one for each process that failed.
        """
        try:
            while not cancel.is_set():
                for seat in self._seats:
                    if seat.child and seat.child.process.poll() is not None:
                        self._handle_exit(seat, seat.child)
                self._start_children()
                if self._once and not any(seat.child for seat in self._seats):
                    break
                cancel.wait(POLL_INTERVAL_SECONDS)
                self._forward_lines()
        finally:
            self._stop_children()
        return self._results

    def _start_children(self) -> None:
        repo = self._session.repo
        due_seats = [seat for seat in self._seats if not seat.child and self._is_due(seat)]
        # All locks come first, or the quickest runner could merge before the others have started.
        for seat in due_seats:
            seat.lock.enter_context(open_seat_lock(repo, seat.name))
        for seat in due_seats:
            seat.run_count += 1
            seat.child = _SeatProcess(seat.name, repo.root, self._options, self._lines)

    def _is_due(self, seat: _Seat) -> bool:
        if not self._once:
            return time.monotonic() >= seat.restart_time
        return (
            not seat.has_failed
            and seat.run_count < MAX_RUNS_PER_SEAT
            and seat.head != self._session.record.refresh_branch().head
        )

    def _handle_exit(self, seat: _Seat, child: _SeatProcess) -> None:
        output, status = child.collect_output(), child.process.returncode
        seat.child, seat.head, seat.has_failed = None, output.head, bool(status)
        seat.lock.close()
        self._forward_lines()
        cause = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        message = f"The runner {cause}." + (f" {output.error.message}" if output.error else "")
        advice = output.error.next if output.error else ""
        if self._once:
            self._results += output.tasks
            if not status or any(result.failed for result in output.tasks):
                return
            self._results.append(
                TaskResult("runner", seat.name, message, failed=True, detail=advice)
            )
        else:
            if time.monotonic() - child.start_time > MAX_RESTART_DELAY_SECONDS:
                seat.restart_delay = 0
            seat.restart_delay = min(
                2 * seat.restart_delay or INITIAL_RESTART_DELAY_SECONDS, MAX_RESTART_DELAY_SECONDS
            )
            seat.restart_time = time.monotonic() + seat.restart_delay
            message += f" It restarts in {seat.restart_delay:.0f} s."
        self._log(seat.name, f"{message} Next: {advice}" if advice else message)

    def _forward_lines(self) -> None:
        while True:
            try:
                seat, line = self._lines.get_nowait()
            except Empty:
                return
            if line:
                self._log(seat, line)

    def _stop_children(self) -> None:
        """Send SIGTERM, on which a runner ends its harness, and SIGKILL after the timeout."""
        children = [seat.child for seat in self._seats if seat.child]
        deadline = time.monotonic() + STOP_TIMEOUT_SECONDS
        for child in children:
            child.process.terminate()
        for child in children:
            try:
                child.process.wait(max(0, deadline - time.monotonic()))
            except subprocess.TimeoutExpired:
                child.process.kill()
                child.process.wait()
            output = child.collect_output()
            self._results += output.tasks if self._once else []
        for seat in self._seats:
            seat.lock.close()
        self._forward_lines()
