"""`github check` in a new clone, against stock git checking the same record's signatures.

The forge is the GitHub stub server, on loopback. Its response time is included.
"""

import shutil
import statistics
import tempfile
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import click

from benchmarks import baselines, timing
from benchmarks.records import CachedRecord, ensure_record, run_git
from benchmarks.timing import COUNCIL_EXECUTABLE, Comparison
from stubs.github_server import GitHubStubServer
from stubs.github_state import ACTIONS_LOGIN

MAX_RATIO = 1 / 20


def run_benchmark(
    directory: Path, size: int = 10_000, pull_count: int = 200, run_count: int = 3
) -> list[Comparison]:
    record = ensure_record(directory, size, pull_count=pull_count)
    with (
        tempfile.TemporaryDirectory(dir=directory.absolute()) as temp_directory,
        GitHubStubServer(record.create_bare_copy(Path(temp_directory, "widgets.git"))) as server,
    ):
        _replay_pushes(server, record)
        for index in range(pull_count):
            server.open_pull_request(f"open-{index}")
        clone = Path(temp_directory, "clone")
        _measure_check(server, clone)  # The first run posts every status and comment.
        states = [server.get_status_state(pull.head) for pull in server.pulls.values()]
        assert states.count("failure") == pull_count // 10
        seconds = statistics.median(_measure_check(server, clone) for _ in range(run_count))
        assert not server.writes
    label = f"`github check`, new clone, {size:,} entries, {pull_count} pull requests"
    label += f" ({len(server.calls)} requests)"
    git_seconds = baselines.measure_git_verification(record)
    return [Comparison(label, seconds, baselines.GIT_LOG_LABEL, git_seconds, MAX_RATIO)]


def _replay_pushes(server: GitHubStubServer, record: CachedRecord) -> None:
    """Record one push for each entry, at the entry's commit time."""
    log = run_git(record.project, "log", "--reverse", "--format=%H %ct", "council")
    for commit, timestamp in map(str.split, log.splitlines()):
        server.clock_offset = datetime.fromtimestamp(int(timestamp), UTC) - datetime.now(UTC)
        server.record_push("refs/heads/council", commit)
    server.clock_offset = timedelta()


def _measure_check(server: GitHubStubServer, clone: Path) -> float:
    """Recreate `clone`, and return the seconds that `github check` takes in it."""
    shutil.rmtree(clone, ignore_errors=True)
    setting = f"council.forge={server.api_url}"
    run_git(server.bare, "clone", "--quiet", "--config", setting, ".", clone)
    run_git(clone, "remote", "set-url", "origin", server.bare)
    server.calls.clear()
    command = (COUNCIL_EXECUTABLE, "github", "check")
    return timing.measure_seconds(
        partial(timing.run_process, *command, cwd=clone, COUNCIL_TOKEN=ACTIONS_LOGIN)
    )


@click.command(help=__doc__)
@click.argument("directory", type=click.Path(file_okay=False, path_type=Path))
def main(directory: Path) -> None:
    click.echo(timing.format_comparisons(run_benchmark(directory)))


if __name__ == "__main__":
    main()
