"""Decide how each file of a revision is shown to a seat: whole, summarized or unread (S4)."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import batched, takewhile
from typing import Literal

from msgspec import Struct

from council.git import patches
from council.git.generated_files import GeneratedFiles
from council.git.patches import FilePair, NotTextError, format_path
from council.git.trees import Trees
from council.protocol.model import Change
from council.review import lock_files
from council.review.escapes import escape_source
from council.review.generated_summary import summarize_generated_file
from council.review.prompts import DIFF_PREFIX

type Coverage = Literal["whole", "summarized", "unread"]

MAX_MEDIA_BYTES = 20_000_000

_MAX_SHOWN_GENERATED_LENGTH = 4_000  # A shorter diff of a generated file is shown whole.
_LARGE_FILE_BYTES = 100_000
_NAMES_PER_LINE = 10
_MAX_POINTER_BYTES = 1024
_LOCK_FILE_NOTE = (
    "A lock file. Council lists every change of package, version or source, changed checksums and "
    "new unusual fields. It leaves out new versions' checksums, version ranges, removed fields and "
    "metadata, and has not checked the packages."
)
_GENERATED_FILE_NOTE = "Marked as generated on the target branch, and summarized by Council."
_LFS_POINTER = re.compile(
    r"version https://(?:git-lfs|hawser)\.github\.com/spec/v1\s.*\bsize (\d{1,15})\b.*", re.S
)
_PROSE_OR_DATA = re.compile(r"\.(?:md|rst|txt|adoc|csv|tsv|jsonl?|ndjson|svg|po|snap|map|lock)$")
# By file name extension: a description, and the pattern of the file's first bytes.
_MEDIA_TYPES = {
    "png": ("a PNG image", rb"\x89PNG\r\n\x1a\n"),
    "jpg": ("a JPEG image", rb"\xff\xd8\xff"),
    "jpeg": ("a JPEG image", rb"\xff\xd8\xff"),
    "gif": ("a GIF image", rb"GIF8[79]a"),
    "webp": ("a WebP image", rb"RIFF....WEBP"),
    "avif": ("an AVIF image", rb"....ftypavi[fs]"),
    "bmp": ("a BMP image", rb"BM"),
    "ico": ("an icon", rb"\0\0\x01\0|\x89PNG"),
    "woff": ("a WOFF font", rb"wOFF"),
    "woff2": ("a WOFF2 font", rb"wOF2"),
    "ttf": ("a TrueType font", rb"\0\x01\0\0|true"),
    "otf": ("an OpenType font", rb"OTTO|\0\x01\0\0"),
}


class FileView(Struct, frozen=True):
    """What a seat is shown of `paths`: one file, both sides of a rename, or a moved directory."""

    paths: list[str]
    coverage: Coverage
    text: str


class ChangeReader:
    """Renders `changes` from their blobs.

    `target_tree` supplies `.gitattributes`, so a proposal cannot mark its own files as generated.
    """

    def __init__(self, trees: Trees, changes: Sequence[Change], target_tree: str | None) -> None:
        self._repo, self._generated_files = trees.repo, GeneratedFiles(trees, target_tree)
        self._pairs = patches.pair_renames(trees.repo, changes)
        self.paths = [change.path for change in changes]

    def iter_views(self, context_line_count: int = 3) -> Iterator[FileView]:
        """Yield a view of each file, source first. Only one file is in memory at a time."""
        moves = [pair for pair in self._pairs if pair.old == pair.new]
        yield from _iter_move_views(moves)
        for pair in sorted((p for p in self._pairs if p.old != p.new), key=self._rank_pair):
            try:
                coverage, body = self._render_body(pair, context_line_count)
            except NotTextError as error:
                coverage, body = self._describe_opaque_file(pair, error)
            text = escape_source(patches.format_header(pair) + body)
            yield FileView(pair.paths, coverage, text)

    def _rank_pair(self, pair: FilePair) -> tuple[bool, bool, bool]:
        size = patches.get_blob_size(self._repo, pair.new or pair.old) or 0
        is_generated = self._generated_files.is_generated(pair.path)
        is_source = not (is_generated or _PROSE_OR_DATA.search(pair.path))
        return not is_source, size > _LARGE_FILE_BYTES and not is_generated, not pair.new

    def _render_body(self, pair: FilePair, context_line_count: int) -> tuple[Coverage, str]:
        if pair.has_same_content:
            return "whole", ""
        is_regular = pair.new.startswith("100644")
        is_lock_file = is_regular and all(map(lock_files.is_lock_file, pair.paths))
        limit = lock_files.MAX_LOCK_FILE_BYTES if is_lock_file else patches.MAX_TEXT_BYTES
        new, note = patches.read_text(self._repo, pair.new, limit), ""
        if _match_lfs_pointer(new):
            if media_type := _get_media_type(pair):
                kind = f"a Git LFS pointer, named as {media_type[0]}"
                return self._list_file(pair, "summarized", kind)
            return self._list_file(pair, "unread", "a Git LFS pointer")
        try:
            old = patches.read_text(self._repo, pair.old, limit)
        except NotTextError as error:
            if not pair.new:
                raise
            old, note = "", f"It replaces {error}\n"
        if is_lock_file and (summary := lock_files.summarize_lock_file(pair.path, old, new)):
            return "summarized", note + _format_summary(pair, _LOCK_FILE_NOTE, summary)
        hunks = patches.format_hunks(old, new, context_line_count)
        is_long = len(hunks) > _MAX_SHOWN_GENERATED_LENGTH
        if is_long and all(map(self._generated_files.is_marked, pair.paths)):
            summary = summarize_generated_file(old, new, hunks)
            return "summarized", note + _format_summary(pair, _GENERATED_FILE_NOTE, summary)
        if "\\x" in hunks and (
            self._has_invalid_bytes(pair.old, old) or self._has_invalid_bytes(pair.new, new)
        ):
            note += "Each byte that is not valid UTF-8 is shown as \\xNN\n"
        return "whole", note + hunks

    def _describe_opaque_file(self, pair: FilePair, error: NotTextError) -> tuple[Coverage, str]:
        if not pair.new:  # No content arrives, and the path says what is lost.
            return self._list_file(pair, "summarized", str(error))
        size, media_type = patches.get_blob_size(self._repo, pair.new), _get_media_type(pair)
        if media_type and size and size <= MAX_MEDIA_BYTES:
            if re.match(media_type[1], self._repo.read_object(pair.new[-40:]), re.S):
                return self._list_file(pair, "summarized", media_type[0])
            return self._list_file(pair, "unread", f"{error}, which is not {media_type[0]}")
        return self._list_file(pair, "unread", str(error))

    def _list_file(self, pair: FilePair, coverage: Coverage, kind: str) -> tuple[Coverage, str]:
        """Return `coverage`, and a line with `kind`, what happens to the file, and its sizes."""
        sizes = " to ".join(map(self._describe_size, filter(None, (pair.old, pair.new))))
        action = "deleted," if not pair.new else "modified, from" if pair.old else "added,"
        prefix = "Not shown" if coverage == "unread" else "Listed only"
        return coverage, f"{prefix}: {kind} ({action} {sizes})\n"

    def _describe_size(self, version: str) -> str:
        if version.startswith(patches.SUBMODULE_MODE):
            return f"commit {version[-40:]}"
        with suppress(NotTextError):
            text = patches.read_text(self._repo, version, _MAX_POINTER_BYTES)
            if pointer := _match_lfs_pointer(text):
                return f"{int(pointer[1]):,} bytes in LFS"
        size = patches.get_blob_size(self._repo, version)
        return "an unknown size" if size is None else f"{size:,} bytes"

    def _has_invalid_bytes(self, version: str, text: str) -> bool:
        """Return whether `text`, which `version` decodes as, has escapes for bytes."""
        # An escape is longer than its byte. Text from UTF-16 may be longer too, but has none.
        size = patches.get_blob_size(self._repo, version) or 0
        return "\\x" in text and len(text.encode()) > size


def _match_lfs_pointer(text: str) -> re.Match[str] | None:
    return _LFS_POINTER.fullmatch(text.lstrip()) if len(text) <= _MAX_POINTER_BYTES else None


def _get_media_type(pair: FilePair) -> tuple[str, bytes] | None:
    """Return the image or font type that the name of a file implies, unless it is executable."""
    extension = pair.path.rpartition(".")[2].lower()
    return _MEDIA_TYPES.get(extension) if pair.new.startswith("100644") else None


def _iter_move_views(moves: list[FilePair]) -> Iterator[FileView]:
    """Yield one view for each group of identical files that moved between two directories."""
    groups = defaultdict[tuple[str, str], list[FilePair]](list)
    for pair in moves:
        names = zip(*(reversed(path.split("/")) for path in pair.paths), strict=False)
        common_names = takewhile(lambda sides: sides[0] == sides[1], names)
        suffix_length = len("/".join(name for name, _ in common_names))
        old_prefix, new_prefix = (path[: len(path) - suffix_length] for path in pair.paths)
        groups[old_prefix, new_prefix].append(pair)
    for (old_prefix, new_prefix), pairs in groups.items():
        if len(pairs) == 1:
            text = patches.format_header(pairs[0])
        else:
            paths = (format_path(pair.path.removeprefix(new_prefix)) for pair in pairs)
            rows = batched(paths, _NAMES_PER_LINE, strict=False)
            text = (
                f"diff a/{format_path(old_prefix)} b/{format_path(new_prefix)}\n"
                f"renamed {len(pairs):,} files, each with the same content:\n"
                + _indent_lines("\n".join(map(", ".join, rows)))
            )
        yield FileView(
            [path for pair in pairs for path in pair.paths], "whole", escape_source(text)
        )


def _format_summary(pair: FilePair, introduction: str, summary: str) -> str:
    request = f"{DIFF_PREFIX}{format_path(pair.path)}"
    return f"{introduction} For the diff, read {request}\n{_indent_lines(summary)}"


def _indent_lines(text: str) -> str:
    """Indent each line, so that none can pass for the header of another file."""
    return "".join(f"  {line}\n" for line in text.split("\n"))
