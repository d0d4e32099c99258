"""Measurements of the work that could grow with the record, the outbox or a change."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.command_workload import SAMPLE_TEXT, commit_random_file
from benchmarks.interfaces import CliInterface, PythonInterface
from benchmarks.measurements import Workspace
from benchmarks.records import CachedRecord, run_git
from benchmarks.timing import (
    COUNCIL_EXECUTABLE,
    Comparison,
    Operation,
    compute_medians,
    measure_medians,
    measure_seconds,
    run_process,
)
from council.git.repository import Repo

OFFLINE_PROPOSAL_COUNT = 200
DIFF_FILE_COUNT, DIFF_FILE_LINES = 17, 10_000
"""With lines of 50 bytes, the diff is 8.5 MB."""


def measure_whole_audit(workspace: Workspace) -> Comparison:
    """Compare `audit` with `verify --full`."""
    run_command = partial(run_process, COUNCIL_EXECUTABLE, cwd=workspace.standalone)
    audit_seconds, verify_seconds = measure_medians(
        partial(run_command, "audit"), partial(run_command, "verify", "--full"), run_count=1
    )
    label = f"`audit`, {workspace.size_label} entries"
    return Comparison(label, audit_seconds, "`verify --full`", verify_seconds, 1.5)


def measure_landings(small: Workspace, large: Workspace, run_count: int) -> Iterator[Comparison]:
    """Yield a comparison of `large` with `small` for each step of `_measure_landing_round`."""
    rounds = [list(map(_measure_landing_round, (small, large))) for _ in range(run_count + 1)][1:]
    for label, max_ratio in (
        ("A synced write, with the hook", 1.15),
        ("`gate` after the target has moved", 1.15),
        ("`merge` after the target has moved", 1.15),
        ("`sync` that audits one landing", 1.2),
        ("`publish` of one round's entries", None),
    ):
        small_seconds, large_seconds = compute_medians(
            [seconds[label] for seconds in pair] for pair in rounds
        )
        yield Comparison(
            f"{label}, {large.size_label} entries",
            large_seconds,
            f"at {small.size_label}",
            small_seconds,
            max_ratio,
        )


def _measure_landing_round(workspace: Workspace) -> dict[str, float]:
    """Land two proposals and publish, through the hook. Return the seconds of each step."""
    path, slugs = workspace.clone, [f"change-{os.urandom(4).hex()}" for _ in range(2)]
    run_command = partial(CliInterface(workspace.record, path).run_command, "builder")

    def measure_command(*arguments: str) -> float:
        return measure_seconds(partial(run_command, *arguments))

    with PythonInterface(workspace.record, path) as interface:
        for slug in slugs:
            commit_random_file(Repo(path), slug)
            interface.run_command("builder", "propose", slug, title="Simplify it", branch=slug)
            interface.run_command("owner", "ratify", slug)
    run_git(path, "push", "--quiet", "origin", f"{slugs[0]}:main")
    return {
        "`sync` that audits one landing": measure_command("sync"),
        "A synced write, with the hook": measure_command("observe", SAMPLE_TEXT),
        "`gate` after the target has moved": measure_command("gate", slugs[1]),
        "`merge` after the target has moved": measure_command("merge", slugs[1]),
        "`publish` of one round's entries": measure_command("publish"),
    }


def measure_offline_sync(record: CachedRecord, directory: Path) -> Iterator[Comparison]:
    """Compare a `sync` of many proposals with one of a quarter as many, and with a push for each.

    Council pushes each branch alone if the clone has a `pre-push` hook.
    """
    count = OFFLINE_PROPOSAL_COUNT
    seconds, quarter_seconds, unbatched_seconds = (
        measure_seconds(_build_sync_operation(record, directory / name, size, has_hook))
        for name, size, has_hook in (
            ("all", count, False),
            ("quarter", count // 4, False),
            ("unbatched", count, True),
        )
    )
    label = f"`sync` of {count} offline proposals"
    yield Comparison(label, seconds, f"of {count // 4}", quarter_seconds, 4.4)
    yield Comparison(label, seconds, "with a push for each", unbatched_seconds, 1 / 5)


def _build_sync_operation(
    record: CachedRecord, directory: Path, proposal_count: int, has_pre_push_hook: bool
) -> Operation:
    directory.mkdir()
    path = Workspace(record, directory).clone
    if has_pre_push_hook:
        (path / ".git" / "hooks" / "pre-push").write_text("#!/bin/sh\n")
        (path / ".git" / "hooks" / "pre-push").chmod(0o755)
    with PythonInterface(record, path, sync=False) as interface:
        for slug in (f"offline-{index}" for index in range(proposal_count)):
            commit_random_file(Repo(path), slug)
            interface.run_command("builder", "propose", slug, title="Simplify it", branch=slug)
    return partial(CliInterface(record, path).run_command, "builder", "sync")


def measure_large_diff(record: CachedRecord, directory: Path) -> Comparison:
    """Compare `show` of a large change with `git diff` plus Council's start-up."""
    path, slug = record.create_working_copy(directory / "project"), "large-change"
    run_git(path, "switch", "--quiet", "--create", slug)
    for file_index in range(DIFF_FILE_COUNT):
        lines = (
            f"value_{index:05} = compute_value({os.urandom(10).hex()})\n"
            for index in range(DIFF_FILE_LINES)
        )
        (path / f"module_{file_index}.py").write_text("".join(lines))
    run_git(path, "add", "--all")
    run_git(path, "commit", "--quiet", "--message=Add modules")
    with PythonInterface(record, path) as interface:
        interface.run_command("builder", "propose", slug, title="Add modules", branch=slug)
    show_seconds, git_seconds, startup_seconds = measure_medians(
        partial(run_process, COUNCIL_EXECUTABLE, "show", slug, cwd=path),
        partial(run_process, "git", "diff", "main", slug, cwd=path),
        partial(run_process, COUNCIL_EXECUTABLE, "roster", cwd=path),
        run_count=3,
    )
    baseline_seconds = 2 * git_seconds + startup_seconds
    label = "Twice `git diff`, plus `roster`"
    return Comparison("`show` of an 8.5 MB diff", show_seconds, label, baseline_seconds, 1)
