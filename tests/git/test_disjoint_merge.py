"""A merge of branches that change different files equals a full merge, and reads no other file."""

import random
from datetime import UTC, datetime

import pygit2
import pytest

from council.git import commits, diff
from council.git.repository import Repo
from council.git.trees import Trees
from tests.support.call_counter import record_calls

PATHS = ["a", "a/b", "a/c", "d", "d/e/f", "d/e", "g/h", "g/i", "j", "k", "l"]


@pytest.fixture
def trees(tmp_path):
    pygit2.init_repository(tmp_path)
    return Trees(Repo(tmp_path))


def commit_files(trees, parents, files):
    """Commit `files` on the first of `parents`. None deletes a file."""
    tree = trees.repo.get_tree_id(parents[0] if parents else None)
    for path, content in files.items():
        tree = trees.update_tree(tree, {path: trees.write_blob(content)})
    author = commits.format_identity("builder")
    return commits.write_commit(trees.repo, tree, parents, author, datetime.now(UTC), "Work", None)


def merge_fully(trees, tip, head):
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(diff, "merge_disjoint_changes", lambda *_: None)
        return diff.merge_into_tree(trees, tip, head)


def test_g2_a_disjoint_merge_builds_no_index_of_the_whole_tree(trees, monkeypatch):
    base = commit_files(trees, [], {"state/page.md": b"Page.\n", "src/a": b"A.\n"})
    tip = commit_files(trees, [base], {"src/b": b"B.\n"})
    head = commit_files(trees, [base], {"src/a": None, "src/c": b"C.\n"})
    expected = merge_fully(trees, tip, head)
    calls = record_calls(monkeypatch, pygit2.Repository, "merge_commits")
    assert diff.merge_into_tree(trees, tip, head) == expected
    assert calls == []


def test_g2_random_edits_renames_and_type_changes_merge_as_in_a_full_merge(trees):
    generator = random.Random(1)
    contents = [None, None, *(b"Line of file %d.\n" % number * 20 for number in range(5))]

    def commit_randomly(parents, count):
        paths = generator.sample(PATHS, count)
        return commit_files(trees, parents, {path: generator.choice(contents) for path in paths})

    results = []
    for _ in range(150):
        base = commit_randomly([], 7)
        tip, head = commit_randomly([base], 3), commit_randomly([base], 2)
        results.append(diff.merge_into_tree(trees, tip, head))
        assert results[-1] == merge_fully(trees, tip, head)
    assert 20 < results.count(None) < 130


def test_g2_several_merge_bases_need_a_full_merge(trees, monkeypatch):
    root = commit_files(trees, [], {"a": b"A.\n"})
    left, right = (commit_files(trees, [root], {name: b"New.\n"}) for name in "bc")
    tip, head = commit_files(trees, [left, right], {}), commit_files(trees, [right, left], {})
    calls = record_calls(monkeypatch, pygit2.Repository, "merge_commits")
    diff.merge_into_tree(trees, tip, head)
    assert len(calls) == 1


@pytest.mark.parametrize("path", ["GIT~1/config", ".git./config", "a/.git /config"])
def test_g2_a_path_that_libgit2_rejects_is_still_rejected(trees, path):
    base = commit_files(trees, [], {"b": b"B.\n"})
    tip, head = (commit_files(trees, [base], {name: b"New.\n"}) for name in ("c", path))
    with pytest.raises(pygit2.GitError):
        diff.merge_into_tree(trees, tip, head)
