"""Building the site from a new clone: `python -m benchmarks.site DIRECTORY`."""

import json
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import baselines, timing
from benchmarks.records import ensure_record
from benchmarks.timing import COUNCIL_EXECUTABLE, Comparison

MAX_RATIO = 1 / 10


def run_benchmark(directory: Path, size: int = 10_000, pull_count: int = 200) -> list[Comparison]:
    """Time the whole command with no cache, so that it also checks every signature."""
    record = ensure_record(directory, size, pull_count=pull_count)
    with tempfile.TemporaryDirectory(dir=directory.absolute()) as temp_directory:
        clone = record.create_working_copy(Path(temp_directory, "clone"))
        command = (COUNCIL_EXECUTABLE, "site", Path(temp_directory, "site"), "--json")
        start_time = time.perf_counter()
        output = timing.run_process(*command, cwd=clone)
        seconds = time.perf_counter() - start_time
    result = json.loads(output)
    assert result["sound"] and result["largest"] <= 500_000, result
    summary = f"{result['files']:,} files, the largest {result['largest'] // 1000} KB"
    label = f"`site` for {size:,} entries, with no cache ({summary})"
    git_seconds = baselines.measure_git_verification(record)
    return [Comparison(label, seconds, baselines.GIT_LOG_LABEL, git_seconds, MAX_RATIO)]


if __name__ == "__main__":
    print(timing.format_comparisons(run_benchmark(Path(sys.argv[1]))))
