"""Benchmark Council against its baselines, and print the tables of docs/performance.md."""

import compileall
import os
import platform
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

import click
import platformdirs

import council
from benchmarks import (
    baselines,
    command_workload,
    consult,
    convene,
    forge,
    growth,
    measurements,
    site,
)
from benchmarks.interfaces import CliInterface, McpInterface, PythonInterface
from benchmarks.measurements import Workspace
from benchmarks.records import ensure_record
from benchmarks.timing import COLUMN_HEADERS, format_table, run_process

PULL_COUNT = 200
type Table = tuple[Sequence[str], Iterable[Sequence[str]]]


class BenchmarkSuite:
    """Each `measure_*` method returns one table, and builds only the records that it needs."""

    def __init__(
        self, directory: Path, temp_directory: Path, sizes: Sequence[int], run_count: int
    ) -> None:
        self._directory, self._temp_directory = directory, temp_directory
        self._small_size, self._medium_size, self._large_size = sizes
        self._run_count = run_count

    @cached_property
    def _workspaces(self) -> list[Workspace]:
        """The workspaces of the small and the large record."""
        return [
            Workspace(ensure_record(self._directory, size), self._create_directory(name))
            for name, size in (("small", self._small_size), ("large", self._large_size))
        ]

    def _create_directory(self, name: str) -> Path:
        path = self._temp_directory / name
        path.mkdir()
        return path

    def measure_verification(self) -> Table:
        return COLUMN_HEADERS, measurements.measure_verification(
            ensure_record(self._directory, self._medium_size, pull_count=PULL_COUNT),
            ensure_record(self._directory, self._medium_size, openpgp=True),
            ensure_record(self._directory, self._large_size),
            self._create_directory("verify"),
        )

    def measure_daily_commands(self) -> Table:
        small, large = self._workspaces
        return COLUMN_HEADERS, [
            *measurements.measure_startup(self._run_count),
            *measurements.measure_daily_commands(small, large, self._run_count),
            *measurements.measure_writes(large, self._create_directory("commits"), self._run_count),
        ]

    def measure_servers(self) -> Table:
        small, large = self._workspaces
        return COLUMN_HEADERS, [
            *measurements.measure_hook(large, self._create_directory("hook"), self._run_count),
            *measurements.measure_web_server(small, large, self._run_count),
        ]

    def measure_forge(self) -> Table:
        arguments = (self._directory, self._medium_size, PULL_COUNT)
        rows = [*forge.run_benchmark(*arguments), *site.run_benchmark(*arguments)]
        return COLUMN_HEADERS, [row.format_cells() for row in rows]

    def measure_agents(self) -> Table:
        directory = self._temp_directory
        rows = [*convene.run_benchmark(directory), *consult.run_benchmark(directory)]
        return COLUMN_HEADERS, [row.format_cells() for row in rows]

    def measure_interfaces(self) -> Table:
        local = [(workspace.record, workspace.standalone) for workspace in self._workspaces]
        cloned = [(workspace.record, workspace.clone) for workspace in self._workspaces]
        with ExitStack() as stack:
            columns = {
                header: [stack.enter_context(interface_class(*pair)) for pair in repositories]
                for header, interface_class, repositories in (
                    ("Command line", CliInterface, local),
                    ("Python", PythonInterface, local),
                    ("MCP", McpInterface, local),
                    ("Command line, with a remote and the hook", CliInterface, cloned),
                )
            }
            rows = list(command_workload.measure_commands(columns, run_count=3))
        sizes = " / ".join(workspace.size_label for workspace in self._workspaces)
        return (f"Entries: {sizes}", *columns), rows

    def measure_growth(self) -> Table:
        small, large = self._workspaces
        rows = [
            growth.measure_whole_audit(large),
            *growth.measure_landings(small, large, self._run_count),
            *growth.measure_offline_sync(small.record, self._create_directory("offline")),
            growth.measure_large_diff(small.record, self._create_directory("diff")),
        ]
        return COLUMN_HEADERS, [row.format_cells() for row in rows]

    def measure_full_scans(self) -> Table:
        headers = ("Work", *(f"{workspace.size_label} entries" for workspace in self._workspaces))
        return headers, measurements.measure_full_scans(*self._workspaces)


PARTS = {
    "verify": BenchmarkSuite.measure_verification,
    "daily": BenchmarkSuite.measure_daily_commands,
    "serving": BenchmarkSuite.measure_servers,
    "forge": BenchmarkSuite.measure_forge,
    "agents": BenchmarkSuite.measure_agents,
    "commands": BenchmarkSuite.measure_interfaces,
    "full-scans": BenchmarkSuite.measure_full_scans,
    "growth": BenchmarkSuite.measure_growth,
}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option(
    "--directory",
    type=click.Path(file_okay=False, path_type=Path),
    default=platformdirs.user_cache_path("council-benchmarks"),
    help="Where the records are cached between runs.",
)
@click.option(
    "--sizes",
    nargs=3,
    default=(100, 10_000, 100_000),
    show_default=True,
    help="Entry counts of the small, medium and large records.",
)
@click.option(
    "--runs", "run_count", default=15, show_default=True, help="Runs of each fast operation."
)
@click.option("--quick", is_flag=True, help="Have git check 200 signatures, and scale its time.")
def main(parts: list[str], directory: Path, sizes: list[int], run_count: int, quick: bool) -> None:
    _prepare_environment(quick)
    directory = directory.absolute()
    directory.mkdir(parents=True, exist_ok=True)
    versions = f"Python {platform.python_version()}, {run_process('git', '--version').strip()}"
    click.echo(f"{os.cpu_count()} cores, {platform.system()} {platform.machine()}, {versions}")
    # On the same file system as the records, so that their copies can be hard links.
    with tempfile.TemporaryDirectory(dir=directory) as temp_directory:
        suite = BenchmarkSuite(directory, Path(temp_directory), sizes, run_count)
        for name in parts or PARTS:
            click.echo(f"\n## {name}\n\n{format_table(*PARTS[name](suite))}")


def _prepare_environment(quick: bool) -> None:
    """Compile Council to bytecode, as an installer does, and ignore this user's settings."""
    compileall.compile_dir(Path(council.__file__).parent, quiet=1)
    for name in [name for name in os.environ if name.startswith(("COUNCIL_", "GIT_", "GITHUB_"))]:
        del os.environ[name]
    os.environ.update(GIT_CONFIG_GLOBAL=os.devnull, GIT_CONFIG_NOSYSTEM="1")
    if quick:
        os.environ[baselines.MAX_COMMITS_VARIABLE] = "200"


if __name__ == "__main__":
    main()
