"""Measure time and memory, and format the results as markdown tables."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

COUNCIL_EXECUTABLE = Path(sys.executable).with_name("council")
COLUMN_HEADERS = ("Work", "Council", "Baseline", "Ratio", "Target")
type Operation = Callable[[], object]
type Cells = list[str]


class Comparison(NamedTuple):
    """A time and its baseline. `max_ratio` is the target, as a multiple of `baseline_seconds`."""

    label: str
    seconds: float
    baseline_label: str
    baseline_seconds: float
    max_ratio: float | None = None

    def format_cells(self) -> Cells:
        """Return one cell for each of `COLUMN_HEADERS`."""
        ratio = self.seconds / self.baseline_seconds
        target = ""
        if self.max_ratio:
            target = format_target(format_ratio(self.max_ratio), ratio <= self.max_ratio)
        baseline = f"{self.baseline_label}: {format_duration(self.baseline_seconds)}"
        return [self.label, format_duration(self.seconds), baseline, format_ratio(ratio), target]


def format_table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (headers, *rows)]
    return "\n".join([lines[0], "|---" * len(headers) + "|", *lines[1:]])


def format_comparisons(comparisons: Iterable[Comparison]) -> str:
    return format_table(COLUMN_HEADERS, (comparison.format_cells() for comparison in comparisons))


def format_target(target: str, is_met: bool) -> str:
    return f"{target}: {'met' if is_met else '**missed**'}"


def format_ratio(ratio: float) -> str:
    return f"{1 / ratio:.0f}× faster" if ratio < 0.2 else f"{round(ratio, 2):g}×"


def format_duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1000:.{1 if seconds < 0.01 else 0}f} ms"


def measure_seconds(operation: Operation) -> float:
    """Return the wall-clock time of one call of `operation`."""
    start_time = time.perf_counter()
    operation()
    return time.perf_counter() - start_time


def measure_medians(*operations: Operation, run_count: int) -> list[float]:
    """Return the median seconds of each operation over `run_count` rounds, after one warm-up.

    The operations are interleaved, so that a load spike affects them all equally.
    """
    rounds = [list(map(measure_seconds, operations)) for _ in range(run_count + 1)]
    return compute_medians(rounds[1:])


def compute_medians(rounds: Iterable[Sequence[float]]) -> list[float]:
    """Return the median of each column of `rounds`."""
    return [statistics.median(samples) for samples in zip(*rounds, strict=True)]


def run_process(*command: object, cwd: Path | None = None, **environment: str) -> str:
    """Run `command` and return its stdout. Raise `RuntimeError` if its exit status is not 0."""
    process = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=os.environ | environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if process.returncode:
        output = process.stdout + process.stderr
        raise RuntimeError(f"{process.args} exited with status {process.returncode}:\n{output}")
    return process.stdout


def measure_peak_memory(*command: object, cwd: Path) -> int:
    """Return the peak bytes of `command` and its children, as summed PSS (or else USS)."""
    peak_bytes = 0
    with psutil.Popen(
        list(map(str, command)), cwd=cwd, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as parent:
        while parent.poll() is None:
            with suppress(psutil.Error):
                usages = [process.memory_full_info() for process in (parent, *parent.children())]
                total_bytes = sum(getattr(usage, "pss", usage.uss) for usage in usages)
                peak_bytes = max(peak_bytes, total_bytes)
            time.sleep(0.05)
    return peak_bytes
