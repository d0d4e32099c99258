"""Turn signed changes into text patches, with renames detected and in bounded memory (P2, S4)."""

import codecs
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

import pygit2
from msgspec import Struct
from pygit2.enums import DiffOption, ObjectType

from council.git.repository import Repo
from council.protocol.model import Change

MAX_TEXT_BYTES = 4_000_000
MAX_TEXT_LINES = 200_000
SUBMODULE_MODE = "160000"

# The limits of the search for files that were both renamed and edited.
_MAX_RENAME_FILE_BYTES = 500_000
_MAX_RENAME_TOTAL_BYTES = 8_000_000
_MAX_FILES_PER_LINE = 20
_MIN_RENAME_SIMILARITY = 0.5
_CONTROL_BYTES = bytes([*range(9), *range(14, 27), *range(28, 32), 127])


class FilePair(Struct, frozen=True):
    """One file before and after. `old` and `new` are `MODE:BLOB`. The paths differ in a rename."""

    old_path: str
    path: str
    old: str
    new: str

    @property
    def paths(self) -> list[str]:
        return list(dict.fromkeys([self.old_path, self.path]))

    @property
    def has_same_content(self) -> bool:
        return self.old[-40:] == self.new[-40:]


class NotTextError(Exception):
    """A version of a file cannot be shown as text. The message is a phrase that says why."""


def get_blob_size(repo: Repo, version: str) -> int | None:
    """Return the size of the blob that `version` names without loading it, or None if absent."""
    if not (version and repo.has_object(version[-40:])):
        return None
    object_type, size = repo.odb.read_header(version[-40:])
    return size if object_type == ObjectType.BLOB else None


def read_text(repo: Repo, version: str, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """Return the content of `version`, or "" for no file. Raise `NotTextError` if it has none."""
    if not version:
        return ""
    if version.startswith(SUBMODULE_MODE):
        raise NotTextError(f"a submodule, at commit {version[-40:]}")
    if (size := get_blob_size(repo, version)) is None:
        raise NotTextError(f"the blob {version[-40:]} is not in this clone")
    if size > max_bytes:
        raise NotTextError(f"a file of {size:,} bytes, over the limit of {max_bytes:,}")
    if (text := _decode_text(repo.read_object(version[-40:]))) is None:
        raise NotTextError("a binary file")
    return text


def read_texts(repo: Repo, pair: FilePair) -> tuple[str, str]:
    """Return the old and new text of `pair`, both empty if equal. Raise as `read_text` does."""
    return (
        ("", "")
        if pair.has_same_content
        else (read_text(repo, pair.old), read_text(repo, pair.new))
    )


def format_path(path: str) -> str:
    """Return `path` on one line, quoted if it has an unprintable character."""
    return path if path.isprintable() else repr(path)


def format_header(pair: FilePair) -> str:
    """Return the lines that name the paths of `pair`, and any change of its mode."""
    header = f"diff a/{format_path(pair.old_path)} b/{format_path(pair.path)}\n"
    if pair.old[:6] != pair.new[:6]:
        header += f"mode {pair.old[:6] or 'none'} -> {pair.new[:6] or 'none'}\n"
    if pair.old_path != pair.path:
        header += "renamed, with the same content\n" if pair.has_same_content else "renamed\n"
    return header


def format_hunks(old: str, new: str, context_line_count: int = 3) -> str:
    """Return the hunks of a unified diff. Raise `NotTextError` past `MAX_TEXT_LINES`."""
    if max(old.count("\n"), new.count("\n")) > MAX_TEXT_LINES:
        raise NotTextError(f"a file of over {MAX_TEXT_LINES:,} lines")
    # The patch points into these buffers, so they must outlive it.
    old_bytes, new_bytes = old.encode(), new.encode()
    patch = pygit2.Patch.create_from(
        old_bytes, new_bytes, flag=DiffOption.FORCE_TEXT, context_lines=context_line_count
    )
    _, separator, hunks = patch.data.partition(b"\n@@")
    return (separator[1:] + hunks).decode(errors="replace")


def pair_renames(repo: Repo, changes: Sequence[Change]) -> list[FilePair]:
    """Return `changes` by path, with each deletion joined to the addition that it became.

    libgit2's detection needs both trees, which a revision does not sign, and loads every blob.
    """
    deleted = {change.path: change for change in changes if not change.new}
    added = {change.path: change for change in changes if not change.old}
    pairs = [FilePair(c.path, c.path, c.old, c.new) for c in changes if c.old and c.new]
    for iter_matches in (_iter_identical_files, _iter_similar_files):
        if not (deleted and added):
            break
        for old_path, path in iter_matches(repo, [*deleted.values()], [*added.values()]):
            if old_path in deleted and path in added:
                pairs.append(
                    FilePair(old_path, path, deleted.pop(old_path).old, added.pop(path).new)
                )
    pairs += [FilePair(c.path, c.path, c.old, c.new) for c in (*deleted.values(), *added.values())]
    return sorted(pairs, key=lambda pair: pair.path)


def _iter_identical_files(
    repo: Repo, deleted: list[Change], added: list[Change]
) -> Iterator[tuple[str, str]]:
    """Yield paths with the same blob, first those that also have the same file name."""
    for matches_name in (True, False):
        sources = defaultdict[tuple[str, str], list[str]](list)
        for change in reversed(deleted):
            name = change.path.rpartition("/")[2] if matches_name else ""
            sources[change.old[-40:], name].append(change.path)
        matched = {}
        for change in added:
            name = change.path.rpartition("/")[2] if matches_name else ""
            if candidates := sources[change.new[-40:], name]:
                matched[candidates.pop()] = change.path
        yield from matched.items()
        matched_paths = {*matched, *matched.values()}
        deleted = [change for change in deleted if change.path not in matched_paths]
        added = [change for change in added if change.path not in matched_paths]


def _iter_similar_files(
    repo: Repo, deleted: list[Change], added: list[Change]
) -> Iterator[tuple[str, str]]:
    """Yield paths that have most of their distinct lines in common, the most similar first."""
    old_lines = dict(_iter_line_hashes(repo, deleted))
    paths_by_line = defaultdict[int, list[str]](list)
    for old_path, lines in old_lines.items():
        for line in lines:
            paths_by_line[line].append(old_path)
    paths_by_name = {old_path.rpartition("/")[2]: old_path for old_path in old_lines}
    matches = []
    for path, lines in _iter_line_hashes(repo, added):
        shared_counts = Counter(
            old_path
            for line in lines
            if len(sources := paths_by_line.get(line, ())) <= _MAX_FILES_PER_LINE
            for old_path in sources
        )
        candidates = {old_path for old_path, _ in shared_counts.most_common(3)}
        candidates.update(filter(None, [paths_by_name.get(path.rpartition("/")[2])]))
        for old_path in candidates:
            similarity = len(lines & old_lines[old_path]) / max(
                len(lines), len(old_lines[old_path])
            )
            if similarity >= _MIN_RENAME_SIMILARITY:
                matches.append((-similarity, old_path, path))
    return ((old_path, path) for _, old_path, path in sorted(matches))


def _iter_line_hashes(repo: Repo, changes: list[Change]) -> Iterator[tuple[str, set[int]]]:
    remaining_bytes = _MAX_RENAME_TOTAL_BYTES
    for change in changes:
        with suppress(NotTextError):
            limit = min(_MAX_RENAME_FILE_BYTES, remaining_bytes)
            text = read_text(repo, change.old or change.new, limit)
            remaining_bytes -= len(text)
            if line_hashes := set(map(hash, filter(None, text.split("\n")))):
                yield change.path, line_hashes


def _decode_text(content: bytes) -> str | None:
    """Return `content` as text, or None if it is binary. A few NUL bytes do not make it binary."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        with suppress(UnicodeDecodeError):
            text = content.decode("utf-16")
            # A shell script behind a byte order mark would decode as ideographs, and so be hidden.
            if len(text.encode("ascii", "ignore")) >= 0.9 * len(text):
                return f"\ufeff{text}"
        return None
    text = content.decode(errors="surrogateescape")
    invalid_count = len(content) - len(text.encode(errors="ignore"))
    control_count = len(content) - len(content.translate(None, _CONTROL_BYTES))
    # Text in a legacy encoding has many invalid bytes, and no NUL.
    limit = max(2, len(content) // (20 if b"\0" in content else 3))
    if invalid_count + control_count > limit:
        return None
    return content.decode(errors="backslashreplace") if invalid_count else text
