"""Tool calls as background jobs, which continue after a timeout and can be awaited again."""

import secrets
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future

import anyio
from msgspec import Struct

from council.errors import BadInput, Unfinished

MAX_RUNNING_JOBS = 16
MAX_FINISHED_JOBS = 100
_MAX_POLL_INTERVAL_SECONDS = 0.01


class PendingResult(Struct, frozen=True):
    """The call is still running, and has no result yet."""

    pending: str
    progress: str
    next: str


class Job:
    """One tool call, with its progress messages, its cancellation event and its result."""

    def __init__(self, request: object) -> None:
        self.id = secrets.token_hex(4)
        self.request = request
        self.cancel_event = threading.Event()
        self.steps: list[str] = []
        self.future: Future[object] = Future()

    def report_progress(self, step: str) -> None:
        """Append `step` to the progress messages, unless it repeats the last one."""
        if self.steps[-1:] != [step]:
            self.steps.append(step)

    def run_function(self, function: Callable[[Job], object]) -> None:
        """Call `function` with this job, and store its result or exception in `future`."""
        try:
            self.future.set_result(function(self))
        except Exception as error:
            self.future.set_exception(error)


class JobManager:
    """The server's jobs. Not thread-safe: use it only from the server's event loop."""

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self.jobs: dict[str, Job] = {}

    def start_job(self, request: object, function: Callable[[Job], object]) -> Job:
        """Return the running job for an equal `request`, or else a new one that runs `function`.

        Raise `Unfinished` if `MAX_RUNNING_JOBS` jobs are already running.
        """
        running = [job for job in self.jobs.values() if not job.future.done()]
        for job in running:
            if job.request == request and not job.cancel_event.is_set():
                return job
        if len(running) >= MAX_RUNNING_JOBS:
            message = f"{MAX_RUNNING_JOBS} calls are running already."
            raise Unfinished("busy", message, "Call `wait` until one has finished.")
        for finished_job in [job for job in self.jobs.values() if job not in running][
            :-MAX_FINISHED_JOBS
        ]:
            del self.jobs[finished_job.id]
        job = Job(request)
        self.jobs[job.id] = job
        # Not a daemon: a write that has begun must finish, even if the client disconnects.
        threading.Thread(target=job.run_function, args=(function,)).start()
        return job

    def get_job(self, job_id: str) -> Job:
        """Return the job `job_id`. Raise `BadInput` if it is unknown or was evicted."""
        if job_id not in self.jobs:
            advice = "Call `inbox` or `search` to see whether it was recorded, then call it again."
            raise BadInput("unknown-job", f"This server has no call `{job_id[:40]}`.", advice)
        return self.jobs[job_id]

    async def wait_for_result(
        self, job: Job, send_progress: Callable[[int, str], Awaitable[None]]
    ) -> object:
        """Return the result of `job`, or `PendingResult` after `timeout` seconds.

        Raise the job's exception if it failed. Cancelling this coroutine cancels the job.
        """
        deadline = time.monotonic() + self.timeout
        reported_count, poll_interval = 0, _MAX_POLL_INTERVAL_SECONDS / 20
        try:
            while True:
                is_done = job.future.done()
                for step in job.steps[reported_count:]:
                    reported_count += 1
                    await send_progress(reported_count, step)
                if is_done:
                    return job.future.result()
                if time.monotonic() >= deadline:
                    advice = (
                        f'Call `wait` with {{"job": "{job.id}"}}. Do not act before it answers.'
                    )
                    return PendingResult(job.id, job.steps[-1] if job.steps else "Working", advice)
                await anyio.sleep(poll_interval)
                poll_interval = min(
                    poll_interval * 1.1, _MAX_POLL_INTERVAL_SECONDS
                )  # Most calls take a few milliseconds.
        except anyio.get_cancelled_exc_class():
            job.cancel_event.set()
            raise

    def cancel_all(self) -> None:
        """Set the cancellation event of every job."""
        for job in self.jobs.values():
            job.cancel_event.set()
