"""A convene against the latency of one seat: `python -m benchmarks.convene`.

Each run is the whole `council convene` process, with a runner for each of five seats, whose
harnesses are scripts that sleep. The remote is a local bare repository.
"""

import json
import os
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

from benchmarks import timing
from benchmarks.records import create_project, run_git
from benchmarks.timing import COUNCIL_EXECUTABLE, Comparison
from stubs.harnesses import build_scripted_harness, write_settings

SEATS = ("builder", "reviewer", "skeptic", "auditor", "operator")
CASES = (("blind", False), ("blind", True), ("adversarial", True))


def measure_convene(directory: Path, delay: float, mode: str, has_remote: bool) -> float:
    """Return the seconds of one convene in a new project. Each answer takes `delay` seconds."""
    with tempfile.TemporaryDirectory(dir=directory) as temp_directory, patch.dict(os.environ):
        os.environ.update(COUNCIL_HOME=f"{temp_directory}/home", COUNCIL_MODEL="")
        project = create_project(Path(temp_directory), SEATS)
        if has_remote:
            remote = Path(temp_directory, "remote.git")
            run_git(project, "init", "--quiet", "--bare", "--initial-branch=main", remote)
            run_git(project, "remote", "add", "origin", remote)
            run_git(project, "push", "--quiet", "origin", "council", "main")
        write_settings(default=build_scripted_harness(f"sleep {delay}", vote="approve"))
        options = ("--question", "Ship?", "--mode", mode, "--as", "builder", "--json")
        start_time = time.perf_counter()
        receipt = timing.run_process(COUNCIL_EXECUTABLE, "convene", *options, cwd=project)
        seconds = time.perf_counter() - start_time
    assert json.loads(receipt)["tally"]["approve"] == len(SEATS)
    return seconds


def run_benchmark(directory: Path, delay: float = 2, run_count: int = 3) -> list[Comparison]:
    rounds = [
        [measure_convene(directory, delay, *case) for case in CASES] for _ in range(run_count)
    ]
    return [
        Comparison(
            f"`convene`, {mode}, five seats, {'with a' if has_remote else 'no'} remote",
            seconds,
            "One seat's answers",
            delay if mode == "blind" else 2 * delay,
            2.5 if mode == "blind" else None,
        )
        for (mode, has_remote), seconds in zip(CASES, timing.compute_medians(rounds), strict=True)
    ]


if __name__ == "__main__":
    print(timing.format_comparisons(run_benchmark(Path(tempfile.gettempdir()))))
