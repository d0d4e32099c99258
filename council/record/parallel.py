"""Run read-only jobs in forked worker processes."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any
lazy import multiprocessing
lazy import threading
lazy from concurrent.futures import ProcessPoolExecutor

MAX_WORKERS = 4
_worker_function: Callable[[Any], Any]
"""Set in each worker. It is inherited through the fork, so it need not be picklable."""


def map_in_workers[Job, Result](
    function: Callable[[Job], Result], jobs: Iterable[Job], is_parallel: bool
) -> Iterator[Result]:
    """Yield `function(job)` for each of `jobs`, in order, from workers if `is_parallel`.

    `jobs` is consumed lazily, at most two jobs per worker ahead of the result being yielded.
    """
    worker_count = min(os.process_cpu_count() or 1, MAX_WORKERS) if sys.platform == "linux" else 1
    # Forking is safe only with one thread, and spawning would cost more than it saves.
    if not is_parallel or worker_count < 2 or _count_threads() > 1:
        yield from map(function, jobs)
        return
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(worker_count, context, _initialize_worker, (function,)) as pool:
        yield from pool.map(_run_job, jobs, buffersize=2 * worker_count)


def _initialize_worker(function: Callable[[Any], Any]) -> None:
    global _worker_function
    _worker_function = function
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """Exit when the parent does. A forked worker holds its queue open, so it never reads EOF."""
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def _run_job(job: object) -> Any:
    return _worker_function(job)


def _count_threads() -> int:
    """Return the number of this process's threads, including those that `threading` cannot see."""
    return sum(1 for _ in Path("/proc/self/task").iterdir())
