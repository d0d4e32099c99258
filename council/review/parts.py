"""Pack the views of a change's files into parts, each of which fits in one prompt (S4)."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from council.review.change_reader import FileView

_CONTINUATION_NOTE = "(continued from the previous part)\n"
_MAX_HEADER_BYTES = 200
_MAX_OVERFLOW_COUNT = 10  # After so many files that do not fit, no other is even diffed.


class Part(Struct):
    """The text of one prompt's diff. A file that was split is in the `paths` of several parts."""

    texts: list[str] = []
    paths: list[str] = []
    size: int = 0


class PackedChange(Struct):
    """`summarized` and `unread` are disjoint. Each other path is whole in `parts`."""

    parts: list[Part]
    summarized: set[str]
    unread: set[str]


def pack_views(
    views: Iterable[FileView], paths: Iterable[str], part_bytes: int, max_part_count: int
) -> PackedChange:
    """Return `views`, in order, in at most `max_part_count` parts.

    Each of `paths` is unread unless all of its view fits.
    """
    packed, overflow_count = PackedChange([Part()], set(), set(paths)), 0
    for view in views:
        if not _add_view(packed.parts, view, part_bytes, max_part_count):
            if (overflow_count := overflow_count + 1) == _MAX_OVERFLOW_COUNT:
                break
        elif view.coverage != "unread":
            packed.unread.difference_update(view.paths)
            packed.summarized.update(view.paths if view.coverage == "summarized" else ())
    return packed


def _add_view(parts: list[Part], view: FileView, part_bytes: int, max_part_count: int) -> bool:
    """Add as much of `view` to `parts` as fits, and return whether that is all of it."""
    for chunk in _iter_chunks(view.text, part_bytes):
        size, part = len(chunk.encode()), parts[-1]
        if part.size + size > part_bytes and part.texts:
            if len(parts) == max_part_count:
                return False
            parts.append(part := Part())
        part.texts.append(chunk)
        part.paths += view.paths
        part.size += size
    return True


def _iter_chunks(text: str, max_bytes: int) -> Iterator[str]:
    """Yield `text` in pieces of at most `max_bytes`, each of which starts with its first line."""
    content, offset = text.encode(), 0
    if len(content) <= max_bytes:
        yield text
        return
    header = content[:_MAX_HEADER_BYTES].decode(errors="ignore").partition("\n")[0]
    prefix, step = "", max(max_bytes - _MAX_HEADER_BYTES - 2 * len(_CONTINUATION_NOTE), 100)
    while offset < len(content):
        end = offset + step
        if end < len(content):
            end = content.rfind(b"\n", offset + step // 2, end) + 1 or end
            while content[end] & 0xC0 == 0x80:  # Inside a UTF-8 sequence.
                end -= 1
        chunk = content[offset:end].decode()
        is_whole_line = chunk.endswith("\n")
        yield prefix + chunk + ("" if is_whole_line else "\n")
        # The rest of a long line gets a marker, so that it cannot pass for a header.
        prefix = f"{header}\n{_CONTINUATION_NOTE}{'' if is_whole_line else '… '}"
        offset = end
