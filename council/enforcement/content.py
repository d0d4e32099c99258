"""Match the lines that changes add or remove against the charter's classes (P4, P5, G7).

A file that cannot be read within the limits matches every class that would have read it. It then
needs what those classes ask for, so it neither passes unread nor blocks for ever.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from council.git.trees import Trees
from council.protocol import builtin_content
from council.protocol.builtin_classes import MEDIA_SUFFIXES
from council.protocol.charter import Charter, Class
from council.protocol.classes import ContentMatch, is_excepted
from council.protocol.file_diff import FileDiff
from council.protocol.model import Change

MAX_FILE_BYTES = 16_000_000
MAX_READ_BYTES = 256_000_000
"""The total size of the file versions that are read for one candidate."""
MAX_SCANNED_LENGTH = 32_000_000
"""The total length of the changed lines. Each pattern with `*` counts the added lines again."""

_LFS_POINTER_PREFIX = b"version https://git-lfs.github.com/spec/"
_SUBMODULE_MODE = "160000"


class _UnreadableError(Exception):
    """A file is over a limit, is binary media, or is stored outside git."""


class ContentMatcher:
    """Finds the classes that `changes` match by content. `target_tree` is where they would land."""

    def __init__(self, trees: Trees, changes: Iterable[Change], target_tree: str | None) -> None:
        self._trees, self._target_tree = trees, target_tree
        # Deletions and media come last, so that they cannot exhaust the limits before the source.
        self._changes = sorted(
            {
                (change.path, change.old, change.new): change
                for change in changes
                if change.new[-40:] != change.old[-40:]
                and not (change.new or change.old).startswith(_SUBMODULE_MODE)
            }.values(),
            key=lambda change: (_is_media(change.path), not change.new, change.path),
        )
        self._moves = self._find_moves()
        self._matches_by_charter: dict[str, dict[str, ContentMatch]] = {}
        self._read_bytes = self._scanned_length = 0

    def match_classes(self, charter: Charter) -> dict[str, ContentMatch]:
        """Return the first match of each class, by name. Raise `Unfinished` for a missing blob."""
        if charter.text not in self._matches_by_charter:
            self._read_bytes = self._scanned_length = 0
            matches: dict[str, ContentMatch] = {}
            for change in self._changes:
                unmatched = [
                    candidate
                    for name, candidate in charter.classes.items()
                    if name not in matches
                    and (
                        (candidate.content and change.new)
                        or self._has_builtin_rule(candidate, change)
                    )
                    and not is_excepted(candidate, change.path)
                ]
                if unmatched:
                    matches |= self._match_change(change, unmatched)
            self._matches_by_charter[charter.text] = matches
        return self._matches_by_charter[charter.text]

    def _find_moves(self) -> dict[Change, tuple[str, str]]:
        """Return the old and new path for both the deletion and the addition of each moved file."""
        added_versions = {change.new for change in self._changes if not change.old}
        deletions = defaultdict[str, list[Change]](list)
        for change in self._changes:
            # A file that an earlier commit of the same candidate adds has not been reviewed.
            if (
                not change.new
                and change.old in added_versions
                and change.old == self._trees.get_version(self._target_tree, change.path)
            ):
                deletions[change.old].append(change)
        moves = {}
        for change in self._changes:
            if not change.old and deletions.get(change.new):
                source = deletions[change.new].pop()
                moves[source] = moves[change] = (source.path, change.path)
        return moves

    def _has_builtin_rule(self, candidate: Class, change: Change) -> bool:
        move = self._moves.get(change)
        return builtin_content.reads_path(candidate.name, change.path) and not (
            move
            and not any(is_excepted(candidate, path) for path in move)
            and builtin_content.is_neutral_move(candidate.name, *move)
        )

    def _match_change(self, change: Change, candidates: list[Class]) -> dict[str, ContentMatch]:
        path = change.path
        try:
            new_lines = self._read_lines(path, change.new) if change.new else []
            old_lines = self._read_baseline(path, change.old)
            matched = self._match_diff(change, FileDiff(path, new_lines, [old_lines]), candidates)
            # A commit that merges the target in repeats changes that have landed already.
            current = self._trees.get_version(self._target_tree, path) if matched else change.old
            if current != change.old and (current or (self._target_tree and not change.new)):
                old_versions = [old_lines, self._read_baseline(path, current)]
                matched = self._match_diff(change, FileDiff(path, new_lines, old_versions), matched)
        except _UnreadableError:
            unread = candidates if change.new and not _is_media(path) else []
            return {candidate.name: ContentMatch(path, is_unread=True) for candidate in unread}
        return {candidate.name: ContentMatch(path) for candidate in matched}

    def _match_diff(self, change: Change, diff: FileDiff, candidates: list[Class]) -> list[Class]:
        self._count_scan(len(diff.added_text) + len(diff.removed_text))
        has_patterns = any(candidate.content for candidate in candidates)
        folded_text = _fold_lines(diff.added_text) if has_patterns else ""
        return [
            candidate
            for candidate in candidates
            if any(self._has_pattern(folded_text, pattern) for pattern in candidate.content)
            or (
                self._has_builtin_rule(candidate, change)
                and builtin_content.has_builtin_content(candidate.name, diff)
            )
        ]

    def _has_pattern(self, folded_text: str, pattern: str) -> bool:
        """Return whether one line has the parts of `pattern` between its `*`, in order."""
        parts = _split_pattern(pattern)
        if not all(part in folded_text for part in parts):
            return False
        if len(parts) == 1:
            return True
        self._count_scan(len(folded_text))
        # Atomic groups take the first occurrence of each part, so nothing backtracks.
        expression = "^" + "".join(f"(?>.*?{re.escape(part)})" for part in parts)
        return bool(re.search(expression, folded_text, re.M))

    def _count_scan(self, length: int) -> None:
        if self._scanned_length + length > MAX_SCANNED_LENGTH:
            raise _UnreadableError
        self._scanned_length += length

    def _read_baseline(self, path: str, version: str) -> list[str]:
        """Return the lines of an earlier version. If it is unreadable, every line counts as new."""
        try:
            return self._read_lines(path, version) if version.startswith(("100", "120")) else []
        except _UnreadableError:
            return []

    def _read_lines(self, path: str, version: str) -> list[str]:
        repo, blob_id = self._trees.repo, version[-40:]
        size = repo.odb.read_header(blob_id)[1] if repo.has_object(blob_id) else 0
        if size > MAX_FILE_BYTES or self._read_bytes + size > MAX_READ_BYTES:
            raise _UnreadableError
        self._read_bytes += size
        content = repo.read_object(blob_id)
        if content.startswith(_LFS_POINTER_PREFIX) or (_is_media(path) and b"\0" in content):
            raise _UnreadableError
        # Without its NUL bytes, UTF-16 text is readable, and a file cannot pose as binary.
        return (
            content.replace(b"\0", b"").decode(errors="replace").replace("\r\n", "\n").split("\n")
        )


def _is_media(path: str) -> bool:
    return path.lower().endswith(MEDIA_SUFFIXES)


def _fold_lines(text: str) -> str:
    """Return `text` case-folded, with one space for each run of spaces and tabs."""
    return re.sub(r"  +", " ", text.casefold().replace("\t", " "))


@cache
def _split_pattern(pattern: str) -> list[str]:
    return [part for part in _fold_lines(pattern).split("*") if part]
