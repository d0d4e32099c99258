"""Parsing a tree incrementally gives the same result as parsing it in full."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from council.git.tree_parser import EMPTY_TREE, BadTreeError, sort_rows

# Names and ids that contain a row prefix, and names that sort around a slash.
NAMES = [
    b"a",
    b"a.b",
    b"a0",
    b"m",
    b"x100644 m",
    b"100644 z",
    *(b"n%d" % number for number in range(20)),
]
IDS = [b"\0" * 20, b"\1" * 20, b"100644 a\0" + b"\0" * 11, b"\0" * 11 + b"100644 a\0"]
ROWS = st.tuples(*map(st.sampled_from, ([b"100644 ", b"40000 "], NAMES, IDS)))


def encode_rows(rows):
    return b"".join(b"%s%s\0%s" % row for row in rows)


def parse_in_full(data):
    try:
        return EMPTY_TREE.parse_next(data)[0]
    except BadTreeError:
        return None


@settings(max_examples=400, deadline=None)
@given(st.lists(ROWS, min_size=13, unique_by=lambda row: row[1]), st.data())
def test_an_incremental_parse_equals_a_full_parse(rows, source):
    rows = sort_rows(rows) if source.draw(st.integers(0, 5)) else rows
    before = parse_in_full(encode_rows(rows))
    index = source.draw(st.integers(0, len(rows)))
    suffix_rows = rows[index + source.draw(st.integers(0, 2)) :]
    changed = rows[:index] + source.draw(st.lists(ROWS, max_size=2)) + suffix_rows
    data = encode_rows(changed)
    if source.draw(st.booleans()):
        offset = source.draw(st.integers(0, len(data)))
        inserted = source.draw(st.sampled_from([b"", b"x", b"/", b"100644 x", b"100644 b\0"]))
        data = data[:offset] + inserted + data[offset + source.draw(st.integers(0, 30)) :]
    if expected := parse_in_full(data):
        assert before.parse_next(data) == (expected, set(rows) ^ set(expected.rows))
        assert encode_rows(expected.rows) == data
    else:
        with pytest.raises(BadTreeError):
            before.parse_next(data)


def test_a_file_and_a_directory_with_one_name_are_refused_however_far_apart():
    names = [b"a", *(b"a.%02d" % number for number in range(20))]
    rows = [(b"100644 ", name, IDS[0]) for name in names]
    with pytest.raises(BadTreeError):
        parse_in_full(encode_rows(rows)).parse_next(encode_rows([*rows, (b"40000 ", b"a", IDS[1])]))
