"""What a publish must change on the default branch, and whether a change is one (G3)."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from council.errors import BadInput, Unfinished
from council.git.trees import Trees, hash_blob
from council.protocol import replay
from council.protocol.classes import fold_text
from council.protocol.front_matter import decode_text
from council.protocol.model import Change
from council.protocol.record_paths import ANCHOR_PATH, CHARTER_PATH
from council.protocol.state import State
from council.protocol.verdict import Reason
from council.record import verification
from council.record.commit_writer import list_affected_views
from council.record.store import is_abandoned
from council.record.verification import ReplayedBranch
from council.views import mirror
lazy from council.record.mirror_checkpoint import MirrorCheckpoint, load_checkpoint, save_checkpoint

PUBLISH_COMMAND = "council publish"
_TREE_PREFIX = "40000:"


def is_owned_path(state: State, path: str) -> bool:
    """Return whether only a publish may change `path`. Ignore case, as a checkout may."""
    return mirror.is_owned(state, fold_text(path))


def iter_owned_paths(trees: Trees, state: State, tree: str | None) -> Iterator[str]:
    """Yield each path in `tree` that only a publish may change."""
    return (path for path in _iter_mirror_paths(trees, None, tree) if is_owned_path(state, path))


def _iter_mirror_paths(trees: Trees, old_tree: str | None, new_tree: str | None) -> Iterator[str]:
    """Yield each top-level name, and each file that differs in a directory of the mirror."""
    for raw_name in trees.get_rows(old_tree) | trees.get_rows(new_tree):
        yield (name := raw_name.decode(errors="replace"))
        if fold_text(name) in ("state", "conversations"):
            old_subtree, new_subtree = (
                version.removeprefix(_TREE_PREFIX) if version.startswith(_TREE_PREFIX) else None
                for version in (trees.get_version(tree, name) for tree in (old_tree, new_tree))
            )
            differences = trees.iter_differences(old_subtree, new_subtree)
            yield from (f"{name}/{path}" for path, _, _ in differences)


def compute_pending_changes(
    trees: Trees,
    replayed: ReplayedBranch,
    tree: str | None,
    write_blobs: bool = False,
    use_cache: bool = False,
) -> dict[str, str]:
    """Return the `MODE:BLOB` that each path needs for `tree` to mirror `replayed`.

    An empty value removes the path. With `write_blobs`, also store the new blobs. With `use_cache`,
    render only what may have changed since the clone's saved checkpoint.
    """
    checkpoint = load_checkpoint(trees.repo) if use_cache else None
    return _compare_mirror(trees, replayed, tree, checkpoint, write_blobs)[0]


def _compare_mirror(
    trees: Trees,
    replayed: ReplayedBranch,
    tree: str | None,
    checkpoint: MirrorCheckpoint | None,
    write_blobs: bool = False,
) -> tuple[dict[str, str], list[str]]:
    """Return the pending changes, and the project's files that a later entry could make owned."""
    assert replayed.head
    selected_paths = _find_stale_paths(trees, replayed, tree, checkpoint) if checkpoint else None
    contents = mirror.render_mirror(replayed.state, replayed.head, selected_paths)
    expected, ownable_paths = dict[str, str](), list[str]()
    for path in selected_paths or _iter_mirror_paths(trees, None, tree):
        if path in contents or is_owned_path(replayed.state, path):
            expected[path] = ""
        elif mirror.is_ownable(fold_text(path)) and trees.get_version(tree, path):
            ownable_paths.append(path)
    for path, content in contents.items():
        expected[path] = (
            trees.get_version(replayed.tree, path) if content is None else hash_blob(content)
        )
    changes = {
        path: tree_entry
        for path, tree_entry in sorted(expected.items())
        if trees.get_version(tree, path) != tree_entry
    }
    for path in changes if write_blobs else ():
        trees.write_blob(contents.get(path))
    return changes, ownable_paths


def _find_stale_paths(
    trees: Trees, replayed: ReplayedBranch, tree: str | None, checkpoint: MirrorCheckpoint
) -> set[str] | None:
    """Return the paths that may be wrong in `tree`, or None if `checkpoint` does not apply."""
    if not (entry_count := verification.get_entry_count_at(trees, replayed, checkpoint.head)):
        return None
    with suppress(Unfinished):  # The checkpoint's tree may never have landed, and been pruned.
        stale_paths = set(_iter_mirror_paths(trees, checkpoint.tree, tree))
        state, added = replayed.state, list(replayed.state.iter_log_entries(entry_count))
        return stale_paths.union(
            checkpoint.volatile_paths,
            mirror.list_volatile_paths(state),
            list_affected_views(state, added),
            (log_entry.transcript_path for log_entry in added if log_entry.transcript_path),
        )
    return None


def detect_charter_drift(trees: Trees, state: State, tip: str) -> Reason | None:
    """Return a blocking reason if the charter at `tip` was never sealed, or else None."""
    content = trees.read_file(trees.repo.get_tree_id(tip), CHARTER_PATH)
    try:
        text = content and decode_text(content, CHARTER_PATH)
    except BadInput:
        text = None
    if any(state.charters[charter_id].text == text for charter_id in state.iter_newest("charters")):
        return None
    message = f"`{CHARTER_PATH}` on `{state.genesis.branch}` is not a text that the council sealed."
    return Reason("drift", message, PUBLISH_COMMAND)


class PublishValidator:
    """Validates publishes. Each replays and renders only what is new since the previous one.

    With `use_cache`, that includes the last one that another process validated in this clone.
    """

    renders_old_heads: bool
    """Whether to render the pages of a head older than the current one, and compare them."""

    def __init__(self, trees: Trees, replayed: ReplayedBranch, use_cache: bool = False) -> None:
        self.trees, self.replayed, self.renders_old_heads = trees, replayed, True
        self._past_branch, self._use_cache = ReplayedBranch(), use_cache
        self._checkpoint: MirrorCheckpoint | None = None

    def find_violation(
        self,
        old_tree: str | None,
        new_tree: str,
        changes: Sequence[Change],
        *,
        has_landed: bool = False,
    ) -> str:
        """Return why `changes` are not a valid publish, or an empty string if they are."""
        state, trees = self.replayed.state, self.trees
        old_anchor, new_anchor = (
            mirror.read_anchor(trees.read_file(tree, ANCHOR_PATH) or b"")
            for tree in (old_tree, new_tree)
        )
        is_first = not old_anchor or old_anchor[0] != state.id
        initial_files = state.genesis.files if is_first else {}
        for change in changes:
            if (
                not is_owned_path(state, change.path)
                and initial_files.get(change.path) != change.new
            ):
                return f"it also changes `{change.path}`"
        if not new_anchor or new_anchor[0] != state.id:
            return f"`{ANCHOR_PATH}` does not name this council"
        _, head = new_anchor
        entry_count = verification.get_entry_count_at(trees, self.replayed, head)
        if entry_count is None and not is_abandoned(trees.repo, state, head):
            return "the head that it names is not on the record"
        old_entry_count = old_anchor and verification.get_entry_count_at(
            trees, self.replayed, old_anchor[1]
        )
        if (entry_count or 0) < (old_entry_count or 0):
            return "it is older than the last one"
        if head != self.replayed.head and not (
            self.renders_old_heads and trees.repo.has_object(head)
        ):
            return "" if entry_count else "the head that it names was abandoned"
        replayed = self._replay_to(head)
        mismatches = self._list_mismatches(replayed, new_tree, self._use_cache and not has_landed)
        anchor, readme = (
            trees.read_file(new_tree, ANCHOR_PATH),
            trees.read_file(replayed.tree, "README.md"),
        )
        # The audit cannot render an earlier layout. The gate accepts only the current one (G7).
        if has_landed and mirror.is_earlier_layout(anchor or b"", readme or b""):
            mismatches = [path for path in mismatches if not mirror.is_rendered(path)]
        return f"`{min(mismatches)}` is not what the record says" if mismatches else ""

    def _list_mismatches(self, replayed: ReplayedBranch, tree: str, use_cache: bool) -> list[str]:
        """Return the paths at which `tree` does not mirror `replayed`. If none, checkpoint it."""
        assert replayed.head
        repo = self.trees.repo
        checkpoint = self._checkpoint or (load_checkpoint(repo) if use_cache else None)
        changes, ownable_paths = _compare_mirror(self.trees, replayed, tree, checkpoint)
        if not changes:
            volatile_paths = [*mirror.list_volatile_paths(replayed.state), *ownable_paths]
            self._checkpoint = MirrorCheckpoint(replayed.head, tree, volatile_paths)
            if use_cache:
                save_checkpoint(repo, self._checkpoint)
        return list(changes)

    def _replay_to(self, head: str) -> ReplayedBranch:
        """Return the record as of `head`, extending the previous replay where possible."""
        if head == self.replayed.head:
            return self.replayed
        new_commits = verification.list_commits_since(self.trees, head, self._past_branch.head)
        if new_commits is None:
            self._past_branch = ReplayedBranch()
            new_commits = verification.list_commits_since(self.trees, head, None) or []
        copied_count = self._copy_verified_entries(new_commits)
        verification.extend_branch(self.trees, self._past_branch, new_commits[copied_count:])
        return self._past_branch

    def _copy_verified_entries(self, commits: Sequence[str]) -> int:
        """Extend the past branch while `commits` are the record's next entries. Return how many."""
        past, count = self._past_branch, 0
        start = past.state.get_series_length("log")
        for commit, log_entry in zip(
            commits, self.replayed.state.iter_log_entries(start), strict=False
        ):
            if commit != log_entry.commit:  # A breach, or a branch that was abandoned.
                break
            replay.copy_log_entry(past.state, log_entry)
            past.head, count = commit, count + 1
        if count:
            past.tree = self.trees.repo.get_tree_id(past.head)
        return count
