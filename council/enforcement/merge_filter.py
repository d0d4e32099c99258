"""Rule out a revision without merging it, where its merge cannot give a candidate's files (G2)."""

from collections.abc import Sequence
from functools import lru_cache

from council.git.repository import Repo
from council.protocol.model import Change
lazy from council.git.patches import get_blob_size

MAX_FILE_BYTES = 1_000_000
"""A larger file rules nothing out."""


class MergeFilter:
    """A clean three-way merge keeps each line that either side adds, so one line is a test."""

    def __init__(self, repo: Repo) -> None:
        self._repo = repo
        self._get_lines = lru_cache(maxsize=8)(self._read_lines)
        self._get_added_line_hash = lru_cache(maxsize=50_000)(self._compute_added_line_hash)

    def is_ruled_out(self, changes: Sequence[Change], net_changes: Sequence[Change]) -> bool:
        """Return true only if no tree exists on which `changes` would give `net_changes`."""
        results = {change.path: change.new for change in net_changes}
        for change in changes:
            if results.get(change.path, change.new) == change.new:
                continue
            line_hash = self._get_added_line_hash(change.old, change.new)
            lines = None if line_hash is None else self._get_lines(results[change.path])
            if lines is not None and line_hash not in lines:
                return True
        return False

    def _compute_added_line_hash(self, old: str, new: str) -> int | None:
        """Return the hash of the longest line that is in `new` and not in `old`, or None."""
        old_lines, new_lines = self._read_lines(old), self._read_lines(new)
        if old_lines is None or new_lines is None:
            return None
        return max(new_lines.keys() - old_lines.keys(), key=new_lines.__getitem__, default=None)

    def _read_lines(self, version: str) -> dict[int, int] | None:
        """Return each line's length by its hash, or None unless `version` is a small file here."""
        size = get_blob_size(self._repo, version) if version.startswith("100") else None
        if size is None or size > MAX_FILE_BYTES:
            return None
        lines = self._repo.read_object(version[-40:]).splitlines()
        return {hash(line): len(line) for line in lines}
