"""Merge two branches that change different files, without reading the files that neither does."""

from collections.abc import Sequence

import pygit2
from pygit2.enums import FileMode

from council.git.trees import Trees
from council.protocol.guards import iter_path_prefixes
from council.protocol.model import Change


def merge_disjoint_changes(
    trees: Trees, tip: str, base: str, commits: Sequence[str], changes: Sequence[Change]
) -> str | None:
    """Return the tree of `tip` with `changes` applied, or None if a full merge must decide.

    `base` is a merge base of `tip` and a head, `commits` are those of the head that `tip` lacks,
    and `changes` lead from `base` to that head.
    """
    repo, tree = trees.repo, trees.repo.get_tree_id(tip)
    directories = {
        directory
        for change in changes
        for directory in iter_path_prefixes(change.path.rpartition("/")[0])
    }
    shared_parents = {parent for commit in commits for parent in repo.get_parents(commit)}
    shared_parents.difference_update(commits)
    is_disjoint = (
        all(trees.get_version(tree, change.path) == change.old for change in changes)
        and all(trees.get_version(tree, path)[:6] in ("", "40000:") for path in directories)
        # Otherwise there are several merge bases, which a full merge combines.
        and all(repo.is_descendant(base, parent) for parent in shared_parents)
    )
    if not (is_disjoint and _is_valid_in_index(trees, changes)):
        return None
    return trees.update_tree(tree, {change.path: change.new for change in changes})


def _is_valid_in_index(trees: Trees, changes: Sequence[Change]) -> bool:
    """Return whether libgit2 accepts each new path, mode and blob unaltered, as in its merge."""
    index = pygit2.Index()
    new_files = [(change.path, "", change.new) for change in changes if change.new]
    try:
        for path, _, version in new_files:
            mode, blob_id = FileMode(int(version[:-41], 8)), pygit2.Oid(hex=version[-40:])
            index.add(pygit2.IndexEntry(path, blob_id, mode))
        tree = str(index.write_tree(trees.repo.git))
    except pygit2.GitError, KeyError, ValueError, OSError:
        return False
    return set(trees.iter_differences(None, tree)) == set(new_files)
