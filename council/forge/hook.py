"""The gate as a bare repository's pre-receive hook, with its own timestamps (G6) and cache."""

import os
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from typing import NamedTuple

from council import gc_settings
from council.enforcement.evaluator import Evaluator, describe_bug
from council.errors import BadInput, CouncilError
from council.git.repository import TAG_PREFIX, Repo
from council.protocol.classes import fold_text
from council.protocol.model import EntryHeader
from council.protocol.record_paths import RECORD_BRANCH, shorten_id
from council.protocol.state import State
from council.protocol.verdict import Reason
from council.record import verification
from council.record.store import REVISION_REF_PREFIX, Record, abandons_commit, find_anchor_error
from council.record.verification import ReplayedBranch
from council.text import sanitize_line
lazy from council.enforcement.tags import iter_tag_findings

BRANCH_REF_PREFIX = "refs/heads/"
ADVISORY_OPTION = "--advisory"
RECORD_REFUSED_STATUS = 3
"""An advisory hook's only refusal. Python exits with 1 or 2 if the hook itself is broken."""


class RefUpdate(NamedTuple):
    """One ref update of a push. `old` is None for a creation, and `new` for a deletion."""

    old: str | None
    new: str | None
    ref: str


def main() -> int:
    """Check the push described on stdin, and return the exit status. Any error rejects it (G7).

    With `ADVISORY_OPTION`, only damage to the record is refused, and the rest is reported (G10).
    """
    is_advisory = ADVISORY_OPTION in sys.argv[1:]
    try:
        rejections = _check_push(is_advisory)
    except CouncilError as error:
        rejections = [("The push", Reason(error.code, error.message, error.next))]
    except Exception as error:
        rejections = [("The push", describe_bug(error))]
    is_refused = _is_refused(rejections, is_advisory)
    for ref, reason in rejections:
        _print_line(f"{ref} {'is' if is_refused else 'would be'} refused: {reason.message}")
        if reason.next:
            _print_line(f"  Next: {reason.next}")
    if rejections and not is_refused:
        _print_line("Enforcement is advisory, so the push is accepted.")
    return (RECORD_REFUSED_STATUS if is_advisory else 1) if is_refused else 0


def _is_refused(rejections: list[tuple[str, Reason]], is_advisory: bool) -> bool:
    # On a case-insensitive file system, an alias of the record's branch would overwrite it.
    return any(
        not is_advisory
        or ref == RECORD_BRANCH
        or reason.code == "private-ref"
        or (reason.code == "alias" and fold_text(ref) == BRANCH_REF_PREFIX + RECORD_BRANCH)
        for ref, reason in rejections
    )


def _print_line(line: str) -> None:
    # Members choose the paths in `line`, and git relays it to the pushing user's terminal.
    sys.stderr.write(f"council: {sanitize_line(line)}\n")


def _check_push(is_advisory: bool) -> list[tuple[str, Reason]]:
    repo = Repo(os.environ.get("GIT_DIR", "."))
    if quarantine := os.environ.get("GIT_QUARANTINE_PATH"):
        repo.odb.add_disk_alternate(quarantine)
    lines = sys.stdin.buffer.read().decode(errors="replace").split("\n")
    rows = (line.split(" ", 2) for line in lines if line)
    updates = [
        RefUpdate(_parse_object_id(old), _parse_object_id(new), ref) for old, new, ref in rows
    ]
    return list_rejections(repo, updates, datetime.now(UTC), is_advisory)


def list_rejections(
    repo: Repo, updates: list[RefUpdate], now: datetime, is_advisory: bool = False
) -> list[tuple[str, Reason]]:
    """Return (ref, reason) for each rejection of `updates`.

    Unless they refuse the push, store `now` as the receive time of the new entries.
    """
    record, record_ref = Record(repo), BRANCH_REF_PREFIX + RECORD_BRANCH
    record_update = next((update for update in updates if update.ref == record_ref), None)
    with record.acquire_lock(), closing(record), closing(_ReceiveLog(repo, now)) as receive_log:
        try:
            replayed = (
                record.replay_trusted_head(head)
                if (head := repo.get_local_tip(RECORD_BRANCH))
                else ReplayedBranch()
            )
            receive_log.record_times(
                replayed, start_index=receive_log.count_timed_entries(replayed), replace=False
            )
            known_count = replayed.state.get_series_length("log")
            if record_update:
                replayed = _apply_record_update(record, replayed, record_update)
                receive_log.record_times(replayed, start_index=known_count, replace=True)
        except CouncilError as error:
            subject = RECORD_BRANCH if record_update or not is_advisory else "The push"
            return [(subject, Reason(error.code, error.message, error.next))]
        rejections = (
            list(_iter_ref_rejections(record, replayed, updates, receive_log, now))
            if replayed.head
            else []
        )
        if not _is_refused(rejections, is_advisory):
            receive_log.commit_times()
        return rejections


def _parse_object_id(object_id: str) -> str | None:
    return object_id if object_id.strip("0") else None


def _apply_record_update(
    record: Record, replayed: ReplayedBranch, update: RefUpdate
) -> ReplayedBranch:
    """Return the record after `update`.

    Raise `BadInput` if it rewrites or breaches it (R7). The cache is not updated, because the push
    can still be rejected.
    """
    new_commits = (
        verification.list_commits_since(record.trees, update.new, replayed.head)
        if update.new
        else None
    )
    if (
        new_commits is None
        and update.new
        and replayed.head
        and record.repo.is_descendant(update.new, replayed.head)
    ):
        extended = verification.replay_all(record.trees, update.new)
        is_repair = (
            extended.state.id == replayed.state.id
            and replayed.head in extended.state.get_index("abandoned")
        )
        if is_repair and abandons_commit(
            record.repo, extended.state, replayed.state, replayed.head
        ):
            return extended
    if new_commits is None:
        message = "The record only grows: it takes no force-push, deletion or merge."
        raise BadInput("rewritten", message, "Write to it with council commands.")
    extended = replayed.fork_branch()
    verification.extend_branch(record.trees, extended, new_commits)
    for commit in new_commits:
        if breach := extended.state.breaches.get(commit):
            message = f"{shorten_id(commit)} is not a sound entry. {breach.message}"
            raise BadInput("breach", message, "Write to the record with council commands.")
    default_tip = (
        None if replayed.head else record.repo.get_local_tip(extended.state.genesis.branch)
    )
    if error := default_tip and find_anchor_error(record.trees, extended, default_tip):
        raise error
    return extended


def _iter_ref_rejections(
    record: Record,
    replayed: ReplayedBranch,
    updates: list[RefUpdate],
    receive_log: _ReceiveLog,
    now: datetime,
) -> Iterator[tuple[str, Reason]]:
    repo, state = record.repo, replayed.state
    protected_branches = {
        fold_text(BRANCH_REF_PREFIX + branch): branch
        for branch in (RECORD_BRANCH, *state.governed_branches)
    }

    def get_entry_time(header: EntryHeader) -> datetime | None:
        return receive_log.get_receive_time(state.log[header.id].commit)

    yield from _iter_tag_rejections(repo, state, updates)
    for update in updates:
        branch = protected_branches.get(fold_text(update.ref))
        if update.ref.startswith("refs/council/") and not update.ref.startswith(
            REVISION_REF_PREFIX
        ):
            message = "That ref is local to each clone, and must not be pushed."
            yield update.ref, Reason("private-ref", message)
        if not branch or update.ref == BRANCH_REF_PREFIX + RECORD_BRANCH:
            continue
        tip, default_tip = repo.get_local_tip(branch), repo.get_local_tip(state.genesis.branch)
        if update.ref != BRANCH_REF_PREFIX + branch:
            yield update.ref, Reason("alias", f"It collides with `{branch}` on some file systems.")
        elif not update.new or (
            tip and not (update.old == tip and repo.is_descendant(update.new, tip))
        ):
            message = "A governed branch cannot be force-pushed or deleted."
            yield branch, Reason("rewritten", message, "Fetch, and propose a revert if necessary.")
        elif tip or not (default_tip and repo.is_descendant(default_tip, update.new)):
            evaluator = Evaluator(
                record.trees,
                replayed,
                get_entry_time,
                now,
                repo.get_local_tip,
                is_direct_push=True,
                use_cache=True,
            )
            base = tip or (
                default_tip and str(repo.git.merge_base(default_tip, update.new) or default_tip)
            )
            for reason in evaluator.evaluate_head(update.new, branch, base).reasons:
                yield branch, reason


def _iter_tag_rejections(
    repo: Repo, state: State, updates: list[RefUpdate]
) -> Iterator[tuple[str, Reason]]:
    """Reject each governed tag that would be outside the governed branches after this push (G9)."""
    tags = {
        update.ref.removeprefix(TAG_PREFIX): repo.peel_tags(update.new)
        for update in updates
        if update.new and update.ref.startswith(TAG_PREFIX)
    }
    new_tips = {update.ref: update.new for update in updates}
    tips = (
        new_tips.get(BRANCH_REF_PREFIX + branch) or repo.get_local_tip(branch)
        for branch in state.governed_branches
    )
    advice = "Tag it once it has landed, or leave this name out of the charter's `governed_tags`."
    for finding in iter_tag_findings(repo, state, tags, tips) if tags else ():
        yield finding.target, Reason(finding.code, finding.message, advice)


class _ReceiveLog:
    """When this repository first received each record commit.

    Unlike the cache, it cannot be rebuilt.
    """

    def __init__(self, repo: Repo, now: datetime) -> None:
        self._db = sqlite3.connect(repo.private_directory / "seen.sqlite", timeout=60)
        self._now = now.timestamp()
        self._db.execute("CREATE TABLE IF NOT EXISTS seen (id TEXT PRIMARY KEY, at REAL)")

    def get_receive_time(self, commit: str) -> datetime | None:
        row = self._db.execute("SELECT at FROM seen WHERE id = ?", [commit]).fetchone()
        return datetime.fromtimestamp(row[0], UTC) if row else None

    def count_timed_entries(self, replayed: ReplayedBranch) -> int:
        """Return how many entries have a time. An administrator may have added later ones."""
        count, state = replayed.state.get_series_length("log"), replayed.state
        while count and not self.get_receive_time(
            state.log[state.get_series_key("log", count - 1)].commit
        ):
            count -= 1
        return count

    def record_times(self, replayed: ReplayedBranch, start_index: int, replace: bool) -> None:
        """Store the current time for the entries from `start_index` on.

        Use `replace` for incoming commits, so that an earlier failed push does not start their
        windows. Those times are stored only by `commit_times`.
        """
        state = replayed.state
        log_entries = (
            state.log[state.get_series_key("log", index)]
            for index in range(start_index, state.get_series_length("log"))
        )
        self._db.executemany(
            f"INSERT OR {'REPLACE' if replace else 'IGNORE'} INTO seen VALUES (?, ?)",
            [(log_entry.commit, self._now) for log_entry in log_entries],
        )
        if not replace:
            self.commit_times()

    def commit_times(self) -> None:
        self._db.commit()

    def close(self) -> None:
        self._db.close()


if __name__ == "__main__":
    gc_settings.relax_gc()
    sys.exit(main())
