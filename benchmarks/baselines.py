"""Baselines: the closest equivalent operations in stock git and bare Python."""

import os
import sys
import tempfile
from functools import cache, partial
from itertools import count
from pathlib import Path

from benchmarks.records import CachedRecord, count_entries, run_git
from benchmarks.timing import Operation, measure_seconds, run_process

GIT_LOG_LABEL = "`git log --format=%G?`"
MAX_COMMITS_VARIABLE = "BENCHMARK_MAX_COMMITS"
"""An environment variable that limits the commits that git checks. Its time is then scaled up."""


def build_import_operation(modules: str) -> Operation:
    """Return an operation that imports `modules` in a new interpreter."""
    return partial(run_process, sys.executable, "-c", f"import {modules}")


@cache
def measure_git_verification(record: CachedRecord) -> float:
    """Return the seconds that git takes to check every signature, given the exported keys."""
    project = record.project
    total_count = count_entries(project)
    checked_count = min(total_count, int(os.environ.get(MAX_COMMITS_VARIABLE, total_count)))
    with tempfile.TemporaryDirectory() as gnupg_home:
        signers, certificates = Path(gnupg_home, "signers"), Path(gnupg_home, "keys.asc")
        signers.write_text(run_git(project, "show", "council:state/allowed_signers") + "\n")
        if run_git(project, "ls-tree", "council", "state/keys.asc"):
            certificates.write_text(run_git(project, "show", "council:state/keys.asc") + "\n")
            run_process("gpg", "--no-autostart", "--import", certificates, GNUPGHOME=gnupg_home)

        def check_signatures() -> None:
            git = ("git", "-c", f"gpg.ssh.allowedSignersFile={signers}")
            log = ("log", "--format=%G?", f"--max-count={checked_count}", "council")
            statuses = run_process(*git, *log, cwd=project, GNUPGHOME=gnupg_home).split()
            assert len(statuses) == checked_count and set(statuses) <= {"G", "U"}, set(statuses)

        return measure_seconds(check_signatures) * total_count / checked_count


def build_commit_operation(record: CachedRecord, directory: Path) -> Operation:
    """Return an operation that runs `git add` and `git commit -S` on one new file.

    It uses a new repository in `directory`, with git's defaults.
    """
    run_git(directory.parent, "init", "--quiet", directory)
    run_git(directory, "config", "gpg.format", "ssh")
    run_git(directory, "config", "user.signingkey", record.owner_key)
    run_git(directory, "config", "gc.auto", "0")
    counter = count()

    def commit_file() -> None:
        file = directory / f"{next(counter)}.md"
        file.write_text(f"The note {file.name}.\n")
        run_git(directory, "add", file.name)
        run_git(directory, "commit", "--quiet", "-S", "--message=Note")

    return commit_file
