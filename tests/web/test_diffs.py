"""The diffs of the site, from real blobs."""

import pytest

from council.git.diff import list_changes_between
from council.git.repository import Repo
from council.git.trees import Trees
from council.protocol.model import Change
from council.web import diffs, highlighting
from tests.support.scenario import run_git


@pytest.fixture
def build_files(tmp_path):
    """Return a function that diffs `path=(old content, new content)` pairs."""
    run_git(tmp_path, "init", "--quiet")
    trees = Trees(Repo(tmp_path))

    def diff_contents(contents):
        changes = [Change(path, *map(trees.write_blob, pair)) for path, pair in contents.items()]
        return diffs.build_diff(trees.repo, "main", changes).files

    return diff_contents


def test_a_moved_binary_file_is_a_rename_and_unrelated_files_are_not(build_files):
    moved = {"a.png": (b"\0a", None), "b.png": (None, b"\0a")}
    files = build_files(moved | {"c": (b"c\n", None), "d": (None, b"d\n")})
    assert [(file.old_path, file.path, file.status) for file in files] == [
        ("a.png", "b.png", "renamed"),
        ("", "c", "deleted"),
        ("", "d", "added"),
    ]


def test_a_hunk_inside_a_string_is_coloured_as_a_string(build_files):
    start = b'"""\n' + b"text\n" * 20
    (file,) = build_files({"a.py": (start + b'"""\n', start + b'if <b>\n"""\n')})
    (line,) = (line for line in file.lines if line.kind == "added")
    assert (line.new_number, line.html) == (22, '<span class="ts">if &lt;b&gt;</span>')


def test_a_timeout_leaves_the_rest_of_one_diff_without_colour(build_files, monkeypatch):
    contents = {"a.java": (None, b"int\n" * 24_000), "b.py": (None, b"pass\n")}
    with monkeypatch.context() as patch:
        patch.setattr(highlighting, "MAX_TOTAL_SECONDS", 0.001)
        assert [file.lines[1].html for file in build_files(contents)] == ["int", "pass"]
    (file,) = build_files({"b.py": contents["b.py"]})
    assert file.lines[1].html == '<span class="tk">pass</span>'


@pytest.mark.parametrize("path", ["a.py", "a.txt"])
def test_only_a_line_feed_starts_a_line(build_files, path):
    (file,) = build_files({path: (None, "a\rb\u2028c\r\nd\n".encode())})
    assert [line.html.striptags() for line in file.lines[1:]] == ["a\ufffdb\ufffdc", "d"]


def test_long_diffs_keep_their_totals_and_a_bounded_number_of_lines(build_files):
    files = build_files({f"{index}.txt": (None, b"x\n" * 3_000) for index in range(8)})
    assert {file.added_count for file in files} == {3_000}
    assert sum(len(file.lines) for file in files) == diffs.MAX_TOTAL_LINES


def test_a_file_with_too_many_lines_is_not_diffed(build_files):
    (file,) = build_files({"a.txt": (None, b"\n" * (diffs.MAX_SOURCE_LINES + 1))})
    assert (file.note, file.lines) == ("Not shown: the file has over 50,000 lines.", [])


def test_a_cut_line_says_so(build_files):
    (file,) = build_files({"a.js": (None, b"x" * (diffs.MAX_LINE_LENGTH + 7) + b"\n")})
    assert file.lines[1].html.endswith("… and 7 more characters")


def test_a_path_that_a_revision_drops_is_reverted_in_the_changes_between():
    earlier = [Change("a", "old", "new"), Change("b", "", "same")]
    later = [Change("b", "", "same"), Change("c", "", "added")]
    expected = [Change("a", "new", "old"), Change("c", "", "added")]
    assert list_changes_between(earlier, later) == expected
