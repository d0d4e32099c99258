"""Measurements of verification, daily commands, writes, the hook and the web server."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import httpx2

from benchmarks import baselines
from benchmarks.command_workload import SAMPLE_TEXT, commit_random_file
from benchmarks.interfaces import CliInterface, McpInterface, PythonInterface
from benchmarks.records import CLEAR_SLUG, SEARCH_TERM, SEATS, CachedRecord, count_entries, run_git
from benchmarks.timing import (
    COUNCIL_EXECUTABLE,
    Cells,
    Comparison,
    compute_medians,
    format_duration,
    format_target,
    measure_medians,
    measure_peak_memory,
    measure_seconds,
    run_process,
)
from council import Council
from council.git.repository import Repo

_DISAGREE_OPTIONS = {"type": "value", "position": SAMPLE_TEXT, "concern": SAMPLE_TEXT}


class Workspace:
    """Two working copies of one record, with warm caches.

    `standalone` has no remote. `clone` is a clone of `remote`, which has the hook.
    """

    def __init__(self, record: CachedRecord, directory: Path) -> None:
        self.record = record
        self.standalone = record.create_working_copy(directory / "standalone")
        self.remote = record.create_bare_copy(directory / "remote.git")
        self.clone = directory / "clone"
        self.size_label = f"{count_entries(self.standalone):,}"
        run_git(directory, "clone", "--quiet", self.remote, self.clone)
        for path in (self.standalone, self.remote, self.clone):
            run_git(path, "config", "gc.auto", "0")
        self.first_run_seconds = {
            "The first command in a clone": self.measure_command("status"),
            "The first `search`": self.measure_command("search", SEARCH_TERM),
            "The first `verify`": self.measure_command("verify"),
            "`hook install`": self.measure_command("hook", "install", self.remote),
        }
        with CliInterface(record, self.clone) as interface:
            for command in (("search", SEARCH_TERM), ("verify",), ("sync",)):
                interface.run_command("builder", *command)

    def measure_command(self, *arguments: object) -> float:
        """Return the seconds that `council` takes with `arguments` in `standalone`."""
        return measure_seconds(
            partial(run_process, COUNCIL_EXECUTABLE, *arguments, cwd=self.standalone)
        )


def measure_verification(
    ssh: CachedRecord, openpgp: CachedRecord, large: CachedRecord, directory: Path
) -> Iterator[Cells]:
    """Yield rows for the time and memory of `verify --full`, and for the records' packed size."""
    command = (COUNCIL_EXECUTABLE, "verify", "--full")
    paths = [
        record.create_working_copy(directory / f"verify-{index}")
        for index, record in enumerate((ssh, openpgp, large))
    ]
    sizes = list(map(count_entries, paths))
    operations = (partial(run_process, *command, cwd=path) for path in paths)
    seconds = measure_medians(*operations, run_count=3)
    labels = [f"`verify --full`, {size:,} entries" for size in sizes]
    cases = [(ssh, "SSH", 50), (openpgp, "OpenPGP", 20)]
    for index, (record, key_type, min_speedup) in enumerate(cases):
        yield Comparison(
            f"{labels[index]}, {key_type}",
            seconds[index],
            baselines.GIT_LOG_LABEL,
            baselines.measure_git_verification(record),
            1 / min_speedup,
        ).format_cells()
    max_ratio = 1.2 * sizes[2] / sizes[0]
    yield Comparison(
        labels[2], seconds[2], f"at {sizes[0]:,}", seconds[0], max_ratio
    ).format_cells()
    megabytes = measure_peak_memory(*command, cwd=paths[2]) / 1e6
    target = format_target("400 MB", megabytes < 400)
    yield ["Its peak memory, with workers", f"{megabytes:.0f} MB", "", "", target]
    for path, size in zip(paths[::2], sizes[::2], strict=True):
        total_bytes = int(run_git(path, "rev-list", "--objects", "--disk-usage", "council"))
        kilobytes = total_bytes / size / 1000
        label = f"The packed record, {size:,} entries"
        yield [label, f"{kilobytes:.2f} KB an entry", "", "", format_target("3 KB", kilobytes < 3)]


def measure_startup(run_count: int) -> Iterator[Cells]:
    """Yield rows for `--help` and shell completion."""
    variables = {
        "_COUNCIL_COMPLETE": "bash_complete",
        "COMP_WORDS": "council ga",
        "COMP_CWORD": "1",
    }
    import_seconds, *medians = measure_medians(
        baselines.build_import_operation("click"),
        partial(run_process, COUNCIL_EXECUTABLE, "--help"),
        partial(run_process, COUNCIL_EXECUTABLE, **variables),
        run_count=run_count,
    )
    for label, seconds in zip(("`--help`", "Shell completion"), medians, strict=True):
        yield Comparison(label, seconds, "`import click`", import_seconds, 2).format_cells()


def measure_daily_commands(small: Workspace, large: Workspace, run_count: int) -> Iterator[Cells]:
    """Yield a row for each command on `large`, against `small` and against bare imports."""
    # Advance main, so that the gate has to compute a merge.
    for workspace in (small, large):
        with PythonInterface(workspace.record, workspace.standalone) as interface:
            _land_proposal(interface)
    commands = {
        "`gate`": ("gate", CLEAR_SLUG),
        "`inbox`": ("inbox",),
        "`log`": ("log",),
        "`show`": ("show", CLEAR_SLUG),
        "`search`": ("search", SEARCH_TERM),
        "`observe`, no remote": ("observe", SAMPLE_TEXT),
        "`disagree`, no remote": ("disagree", "The reader"),
        "`observe --offline`": ("observe", SAMPLE_TEXT),
    }
    for label, arguments in commands.items():
        sync = "offline" not in label
        options = _DISAGREE_OPTIONS if "disagree" in label else {}
        interfaces = [
            CliInterface(workspace.record, workspace.standalone if sync else workspace.clone, sync)
            for workspace in (small, large)
        ]
        import_seconds, small_seconds, large_seconds = measure_medians(
            baselines.build_import_operation("pygit2, click"),
            *(partial(cli.run_command, "builder", *arguments, **options) for cli in interfaces),
            run_count=run_count,
        )
        size_ratio, import_ratio = large_seconds / small_seconds, large_seconds / import_seconds
        yield [
            f"{label}, {large.size_label} entries",
            format_duration(large_seconds),
            f"at {small.size_label}: {format_duration(small_seconds)}; "
            f"`import pygit2, click`: {format_duration(import_seconds)}",
            f"{size_ratio:.2f}×; {import_ratio:.2f}×",
            f"{format_target('1.5×', size_ratio <= 1.5)}; "
            f"{format_target('2.5×', import_ratio <= 2.5)}",
        ]


def measure_writes(workspace: Workspace, directory: Path, run_count: int) -> Iterator[Cells]:
    """Yield rows for one durable write through Python and MCP, against a signed git commit."""
    with ExitStack() as stack:
        interfaces = {
            f"A durable write, {name}, {mode}": stack.enter_context(
                interface_class(workspace.record, path, sync)
            )
            for name, interface_class in (("Python", PythonInterface), ("MCP", McpInterface))
            for mode, path, sync in (
                ("offline", workspace.clone, False),
                ("no remote", workspace.standalone, True),
            )
        }
        # Each interface acts as a different member, so that no two share an outbox.
        operations = (
            partial(interface.run_command, seat, "observe", SAMPLE_TEXT)
            for interface, seat in zip(interfaces.values(), SEATS[1:], strict=False)
        )
        git_seconds, *medians = measure_medians(
            baselines.build_commit_operation(workspace.record, directory),
            *operations,
            run_count=run_count,
        )
    for label, seconds in zip(interfaces, medians, strict=True):
        yield Comparison(
            label, seconds, "`git add`, `git commit -S`", git_seconds, 1
        ).format_cells()


def measure_hook(workspace: Workspace, directory: Path, run_count: int) -> Iterator[Cells]:
    """Yield rows for the same pushes to a remote with the hook and to one without."""
    plain_remote, source = directory / "plain.git", directory / "source.git"
    with PythonInterface(workspace.record, workspace.clone) as interface:
        interface.run_command("builder", "sync")
    run_git(directory, "clone", "--quiet", "--mirror", workspace.remote, plain_remote)
    run_git(directory, "clone", "--quiet", "--bare", workspace.remote, source)
    run_git(source, "config", "--remove-section", "remote.origin")

    def measure_push(refspec: str) -> list[float]:
        return [
            measure_seconds(partial(run_git, source, "push", "--quiet", remote, refspec))
            for remote in (workspace.remote, plain_remote)
        ]

    entry_rounds, merge_rounds = [], []
    with PythonInterface(workspace.record, source) as interface:
        for _ in range(run_count):
            _land_proposal(interface)
            # The last entry records the landing, so it cannot be pushed before main.
            commit = run_git(source, "rev-parse", "council~")
            entry_rounds.append(measure_push(f"{commit}:refs/heads/council"))
            merge_rounds.append(measure_push("main:refs/heads/main"))
    for payload, rounds in (("entries", entry_rounds), ("a merge", merge_rounds)):
        hook_seconds, plain_seconds = compute_medians(rounds)
        label = f"Pushing {payload} to the hook, {workspace.size_label} entries"
        yield Comparison(label, hook_seconds, "no hook", plain_seconds).format_cells()


def _land_proposal(interface: PythonInterface) -> None:
    slug = f"change-{os.urandom(4).hex()}"
    commit_random_file(Repo(interface.path), slug)
    interface.run_command("builder", "propose", slug, title="Simplify the reader", branch=slug)
    interface.run_command("owner", "ratify", slug)
    interface.run_command("builder", "merge", slug)


def measure_web_server(small: Workspace, large: Workspace, run_count: int) -> Iterator[Cells]:
    """Yield a row for each of five requests to `serve` on `large`, against `small`."""
    api_paths = ("api/status", "api/log", f"api/search?q={SEARCH_TERM}")
    with ExitStack() as stack:
        client = stack.enter_context(httpx2.Client(trust_env=False, timeout=600))
        councils = [
            stack.enter_context(Council.open(workspace.standalone)) for workspace in (small, large)
        ]
        base_urls = [stack.enter_context(council.serve(port=0)).url for council in councils]

        def fetch_url(url: str) -> None:
            client.get(url).raise_for_status()

        for path in ("", f"proposals/{CLEAR_SLUG}.html", *api_paths):
            operations = (partial(fetch_url, base_url + path) for base_url in base_urls)
            small_seconds, large_seconds = measure_medians(*operations, run_count=run_count)
            label = f"`serve`: `/{path}`, {large.size_label} entries"
            baseline_label = f"at {small.size_label}"
            yield Comparison(label, large_seconds, baseline_label, small_seconds).format_cells()


def measure_full_scans(small: Workspace, large: Workspace) -> Iterator[Cells]:
    """Yield a row for each operation that must read the whole record. Each is timed once."""
    for workspace in (small, large):
        for command in ("insights", "audit", "publish"):
            workspace.first_run_seconds[f"`{command}`"] = workspace.measure_command(command)
    for label, seconds in large.first_run_seconds.items():
        yield [label, format_duration(small.first_run_seconds[label]), format_duration(seconds)]
