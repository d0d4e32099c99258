"""What a commit would change on a branch, and whether that is a given revision (G2)."""

from collections.abc import Iterator, Sequence

from pygit2 import GitError
from pygit2.enums import FileMode, SortMode

from council.errors import CouncilError, Refused
from council.git.trees import Trees
from council.protocol.model import Change
lazy from council.git import patches
lazy from council.git.disjoint_merge import merge_disjoint_changes

MAX_COMMITS = 10_000
MAX_PATCH_LENGTH = 8_000_000
READ_ERRORS = (CouncilError, GitError, OSError)
"""What reading a damaged object raises, through `Repo` or directly through libgit2."""


def list_changes(trees: Trees, old: str | None, new: str | None) -> list[Change]:
    """Return the changes from tree `old` to tree `new`, sorted by path."""
    return [Change(*difference) for difference in sorted(trees.iter_differences(old, new))]


def list_changes_between(earlier: Sequence[Change], later: Sequence[Change]) -> list[Change]:
    """Return the changes that turn the result of `earlier` into the result of `later`."""
    before = {c.path: c.old for c in later} | {c.path: c.new for c in earlier}
    after = {c.path: c.old for c in earlier} | {c.path: c.new for c in later}
    return [
        Change(path, old, after[path]) for path, old in sorted(before.items()) if old != after[path]
    ]


def merge_into_tree(trees: Trees, tip: str | None, head: str) -> str | None:
    """Return the tree that results from merging `head` into `tip`, or None on a conflict."""
    repo = trees.repo
    if tip is None or repo.is_descendant(head, tip):
        return repo.get_tree_id(head)
    if not (base := repo.git.merge_base(tip, head)):
        return None
    # Computed first: it limits the size of the head's tree, and libgit2's merge does not.
    head_changes = list_changes(trees, repo.get_tree_id(str(base)), repo.get_tree_id(head))
    commits = list_commits(trees, head, tip)
    if tree := merge_disjoint_changes(trees, tip, str(base), commits, head_changes):
        return tree
    index = repo.git.merge_commits(repo.get_commit(tip), repo.get_commit(head))
    if index.conflicts:
        return None
    tree = str(index.write_tree(repo.git))
    if list_changes(trees, repo.get_tree_id(tip), tree) == head_changes:
        return tree
    # Where both sides changed a file, libgit2's merge can differ from that of the host's git.
    # Git before 2.38 lacks `--write-tree`, and exits with a status above 1.
    result = repo.try_git("merge-tree", "--write-tree", tip, head)
    return {0: result.stdout[:40].decode(), 1: None}.get(result.returncode, tree)


def list_rebase_changes(trees: Trees, tip: str, head: str) -> list[Change] | None:
    """Return the changes of a merge by rebase, which drops merge commits.

    Return None on a conflict, or for a single commit, whose rebase equals its merge.
    """
    repo, base_tree, versions = trees.repo, trees.repo.get_tree_id(tip), dict[str, str]()
    if len(commits := list_commits(trees, head, tip)) < 2:
        return None
    for commit in reversed(commits):
        parent, *other_parents = repo.get_parents(commit) or [""]
        for change in (
            ()
            if other_parents
            else list_changes(trees, repo.get_tree_id(parent), repo.get_tree_id(commit))
        ):
            new = _apply_change(
                trees,
                change,
                versions.get(change.path, _get_file_version(trees, base_tree, change.path)),
            )
            if new is None:
                return None
            versions[change.path] = new
    changes = (
        Change(path, _get_file_version(trees, base_tree, path), versions[path])
        for path in sorted(versions)
    )
    return [change for change in changes if change.old != change.new]


def list_commits(
    trees: Trees, head: str, excluded: str | None, first_parent_only: bool = False
) -> list[str]:
    """Return the commits reachable from `head` and not from `excluded`, newest first."""
    walker = trees.repo.git.walk(head, SortMode.TOPOLOGICAL)
    if excluded:
        walker.hide(excluded)
    if first_parent_only:
        walker.simplify_first_parent()
    return [str(commit.id) for commit in walker]


def iter_arriving_changes(trees: Trees, tip: str | None, head: str) -> Iterator[Change]:
    """Yield the changes of each commit in `tip..head`.

    A merge commit changes the paths that differ from all of its parents. Raise `Refused` if there
    are more than `MAX_COMMITS` commits.
    """
    repo, commits = trees.repo, list_commits(trees, head, tip)
    if len(commits) > MAX_COMMITS:
        message = f"Over {MAX_COMMITS:,} commits would arrive."
        raise Refused("too-large", message, "Squash them, or land them in parts.")
    for commit in commits:
        tree, parents = repo.get_tree_id(commit), repo.get_parents(commit) or [""]
        first_tree, *other_trees = (repo.get_tree_id(parent) for parent in parents)
        for change in list_changes(trees, first_tree, tree):
            if all(
                _get_file_version(trees, other_tree, change.path) != change.new
                for other_tree in other_trees
            ):
                yield change


def apply_changes(trees: Trees, changes: Sequence[Change], tree: str | None) -> list[Change] | None:
    """Return `changes` as applied to `tree`, or None on a conflict or a missing blob."""
    result = []
    for change in changes:
        current = _get_file_version(trees, tree, change.path)
        if (new := _apply_change(trees, change, current)) is None:
            return None
        if new != current:
            result.append(Change(change.path, current, new))
    return result


def is_absorbed(trees: Trees, changes: Sequence[Change], tree: str | None) -> bool:
    """Return whether `tree` already contains all of `changes`."""
    return all(apply_changes(trees, [change], tree) == [] for change in changes)


def format_patch(trees: Trees, changes: Sequence[Change]) -> str:
    """Return `changes` as a diff, read from the blobs that they name and never from a branch.

    A file that is binary, missing or too large has a `Not shown:` line, as has each file after the
    first `MAX_PATCH_LENGTH` characters.
    """
    parts, length = [], 0
    for pair in patches.pair_renames(trees.repo, changes):
        if length > MAX_PATCH_LENGTH:
            body = f"Not shown: the diff is over {MAX_PATCH_LENGTH:,} characters\n"
        else:
            try:
                body = patches.format_hunks(*patches.read_texts(trees.repo, pair))
            except patches.NotTextError as error:
                body = f"Not shown: {error}\n"
        parts.append(patches.format_header(pair) + body)
        length += len(body)
    return "".join(parts)


def _get_file_version(trees: Trees, tree: str | None, path: str) -> str:
    version = trees.get_version(tree, path)
    return "" if version.startswith("40000:") else version


def _apply_change(trees: Trees, change: Change, current: str) -> str | None:
    """Return the `MODE:ID` after applying `change` to `current`, or None on a conflict."""
    if current in (change.old, change.new):
        return change.new
    versions = (change.old, current, change.new)
    if not all(
        version.startswith("100") and patches.get_blob_size(trees.repo, version) is not None
        for version in versions
    ):
        return None
    git = trees.repo.git
    # Merging trees of one file, unlike merging files, gives the result as bytes.
    base, ours, theirs = (
        git[trees.update_tree(None, {"file": version})].id for version in versions
    )
    index = git.merge_trees(base, ours, theirs)
    if index.conflicts:
        return None
    return f"{FileMode(index['file'].mode):o}:{index['file'].id}"
