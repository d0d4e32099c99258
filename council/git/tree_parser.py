"""Parse git tree objects incrementally: only the rows that differ from a parsed tree are read."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from itertools import accumulate

from msgspec import Struct

from council.errors import Refused

type Row = tuple[bytes, bytes, bytes]
"""The mode with its space, the name, and the raw id."""
type Rows = dict[bytes, Row]

# Git would read a mode such as 40755 as a directory, so an unknown mode must be rejected.
_ROW_PATTERN = re.compile(rb"(100[0-7]{3} |0?40000 |1[26]0000 )([^\0/]+)\0(.{20})", re.S)
_MIN_INCREMENTAL_ROWS = 12


class BadTreeError(Refused):
    """A tree object is malformed or exceeds a limit."""

    def __init__(self, problem: str) -> None:
        super().__init__("bad-tree", f"A git tree {problem}.", "Make the commit again with git.")


class ParsedTree(Struct, frozen=True, gc=False):
    """A parsed tree object. `row_sizes` holds the length in `data` of each row."""

    data: bytes
    rows: list[Row]
    row_sizes: list[int]
    rows_by_name: Rows
    is_ordered: bool

    def parse_next(self, data: bytes) -> tuple[ParsedTree, set[Row]]:
        """Return the parsed tree `data`, and the rows that are in only one of the two trees.

        Raise `BadTreeError` if `data` is malformed or has a duplicate name.
        """
        rows, row_sizes = self.rows, self.row_sizes
        start, stop, changed_data = self._find_changed_range(data)
        added_rows = _ROW_PATTERN.findall(changed_data)
        added_sizes = [len(mode) + len(name) + 21 for mode, name, _ in added_rows]
        if sum(added_sizes) != len(changed_data):
            if len(changed_data) == len(data):
                raise BadTreeError("is damaged")
            parsed = EMPTY_TREE.parse_next(data)[0]  # The common suffix may start inside a row.
            return parsed, set(rows) ^ set(parsed.rows)
        removed_rows, rows_by_name = rows[start:stop], self.rows_by_name.copy()
        for row in removed_rows:
            del rows_by_name[row[1]]
        for row in added_rows:
            rows_by_name[row[1]] = row
        rows = rows[:start] + added_rows + rows[stop:]
        if len(rows_by_name) != len(rows):
            raise BadTreeError("holds one name twice")
        boundary_rows = rows[max(start - 1, 0) : start + len(added_rows) + 1]
        row_sizes = row_sizes[:start] + added_sizes + row_sizes[stop:]
        parsed = ParsedTree(
            data, rows, row_sizes, rows_by_name, boundary_rows == sort_rows(boundary_rows)
        )
        return parsed, set(removed_rows).symmetric_difference(added_rows)

    def _find_changed_range(self, data: bytes) -> tuple[int, int, bytes]:
        """Return the range of rows that `data` replaces, and the bytes that replace it."""
        old_data, row_count = self.data, len(self.rows)
        if row_count < _MIN_INCREMENTAL_ROWS or not self.is_ordered:
            return 0, row_count, data
        offsets = list(accumulate(self.row_sizes, initial=0))
        start = (
            bisect_left(offsets, True, key=lambda offset: not data.startswith(old_data[:offset]))
            - 1
        )
        remainder = data[offsets[start] :]
        stop = bisect_left(
            offsets, True, start, key=lambda offset: remainder.endswith(old_data[offset:])
        )
        return start, stop, remainder[: len(remainder) - len(old_data) + offsets[stop]]


EMPTY_TREE = ParsedTree(b"", [], [], {}, True)


def sort_rows(rows: Iterable[Row]) -> list[Row]:
    """Return `rows` in git's order, in which a directory's name ends with a slash."""
    return sorted(rows, key=lambda row: row[1] + b"/" if row[0] == b"40000 " else row[1])
