"""Decide whether a run of commits on a governed branch is a proposal's own work (G8)."""

from collections.abc import Sequence
from itertools import pairwise

from council.git import diff as git
from council.git.trees import Trees
from council.protocol.model import Change, Proposal


def is_run_of_proposal(trees: Trees, proposal: Proposal, tips: Sequence[str]) -> bool:
    """Return whether the commits `tips[1:]` bring only content of `proposal` onto `tips[0]`.

    The caller has matched their net change. A rebase changes commit ids, so this compares content:
    each file version on the way must be the first or the last one, one that the proposal's commits
    hold, or one of those commits' changes replayed on the previous tip.
    """
    if len(tips) <= 2:
        return True
    tree_ids = [trees.repo.get_tree_id(tip) for tip in tips]
    own_changes = _group_changes_by_path(trees, proposal)

    def is_own_change(change: Change, previous_tree: str | None) -> bool:
        candidates = own_changes.get(change.path, [])
        return (
            any(change.new == candidate.new for candidate in candidates)
            or change.new in (trees.get_version(tree_ids[index], change.path) for index in (0, -1))
            or any(
                git.apply_changes(trees, [candidate], previous_tree) == [change]
                for candidate in candidates
            )
        )

    return all(
        is_own_change(change, old_tree)
        for old_tree, new_tree in pairwise(tree_ids[:-1])
        for change in git.list_changes(trees, old_tree, new_tree)
    )


def _group_changes_by_path(trees: Trees, proposal: Proposal) -> dict[str, list[Change]]:
    """Return the changes of each revision of `proposal`, and of those commits that are present."""
    changes_by_path: dict[str, list[Change]] = {}
    for revision in proposal.revisions:
        changes = list(revision.changes)
        if revision.head and trees.repo.has_object(revision.head):
            changes += git.iter_arriving_changes(trees, revision.base, revision.head)
        for change in changes:
            changes_by_path.setdefault(change.path, []).append(change)
    return changes_by_path
