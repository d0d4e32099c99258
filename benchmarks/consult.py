"""The overhead of a consult over its models' latency: `python -m benchmarks.consult`.

Each run is the whole `council consult` process, with its signed transcript, against a stub
endpoint. The models' latency is that of the nine calls that must be sequential.
"""

import json
import os
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

from benchmarks import timing
from benchmarks.records import SEATS, create_project
from benchmarks.timing import COUNCIL_EXECUTABLE, Comparison
from stubs.advisor_answers import QUESTION, build_answer_step, get_role
from stubs.model_endpoint import RecordedRequest, StubModelServer

SEQUENTIAL_CALL_COUNT = 9  # Four advisors twice, and the synthesizer.


def measure_consult(project: Path, delay: float, baseline_delay: float, *options: str) -> float:
    """Return the seconds of one consult.

    The baseline model answers after `baseline_delay` seconds, and every other after `delay`.
    """

    def answer_request(request: RecordedRequest) -> object:
        time.sleep(baseline_delay if get_role(request) == "Baseline" else delay)
        return build_answer_step()(request)

    command = [COUNCIL_EXECUTABLE, "consult", QUESTION, "--as", "builder", "--json", *options]
    with StubModelServer(answer_request) as server:
        start_time = time.perf_counter()
        briefing = json.loads(timing.run_process(*command, cwd=project, **server.get_environment()))
        seconds = time.perf_counter() - start_time
    assert briefing["id"] and briefing["baseline"] and not briefing["failures"]
    return seconds


def run_benchmark(directory: Path, delay: float = 2, run_count: int = 3) -> list[Comparison]:
    cases = [(delay,), (0,), (delay, "--blind")]
    with tempfile.TemporaryDirectory(dir=directory) as temp_directory, patch.dict(os.environ):
        os.environ.update(COUNCIL_HOME=f"{temp_directory}/home", OPENAI_API_KEY="")
        project = create_project(Path(temp_directory), SEATS[:3])
        rounds = [
            [measure_consult(project, delay, *case) for case in cases] for _ in range(run_count)
        ]
    default, instant_baseline, blind = timing.compute_medians(rounds)
    label = f"`consult` at {delay:g} s a call"
    return [
        Comparison(label, default, "The models' own time", SEQUENTIAL_CALL_COUNT * delay, 1.1),
        Comparison(
            label, default, "The same, with a baseline that takes no time", instant_baseline
        ),
        Comparison(f"{label}, with a blind first round", blind, "Sequential", default, 1),
    ]


if __name__ == "__main__":
    print(timing.format_comparisons(run_benchmark(Path(tempfile.gettempdir()))))
