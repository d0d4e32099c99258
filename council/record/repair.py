"""Plan and check the repair of a rewritten record (R7). A repair only adds commits."""

from typing import NamedTuple

from council.errors import Refused
from council.protocol.entry_codec import KINDS
from council.protocol.model import EntryHeader
from council.protocol.record_paths import shorten_id
from council.record import verification
from council.record.store import Record, find_anchor_error, read_published_anchor
from council.record.verification import ReplayedBranch


class RepairPlan(NamedTuple):
    """The branch to continue from, the head that it abandons, and the entries that it orphans."""

    replayed: ReplayedBranch
    abandons: str | None
    orphaned_headers: list[EntryHeader]


def plan_repair(record: Record, abandon: bool) -> RepairPlan | None:
    """Return the plan of a repair, or None if the record was not rewritten.

    Raise `Refused` if it would orphan a blocking entry or a published head, unless `abandon`.
    """
    repo, trees, offered_head = record.repo, record.trees, record.offered_head
    offered_branch = (
        _try_replay(record, offered_head)
        if record.rewrite_error and offered_head
        else record.replayed
    )
    replayed, divergent_branches = (
        _select_merge_side(record, offered_branch) if offered_branch else (record.replayed, [])
    )
    error = find_anchor_error(trees, replayed)
    anchor = read_published_anchor(trees, repo.get_tip(replayed.state.genesis.branch))
    if error and anchor and (anchored := _try_replay(record, anchor[1])):
        replayed, error = anchored, None
    if replayed is not record.replayed or record.rewrite_error:
        contains_offered_head = not offered_head or repo.is_descendant(
            replayed.head or "", offered_head
        )
        abandons = None if contains_offered_head else offered_head
    elif divergent_branches:
        abandons = divergent_branches[0].head
    elif error and anchor and abandon:
        abandons = anchor[1]
    elif error:
        advice = "Repair in a clone that has the longer record. If none has, add --abandon."
        raise Refused(error.code, error.message, advice)
    else:
        return None
    other_branches = filter(None, [offered_branch, record.replayed, *divergent_branches])
    orphans_by_id = {
        header.id: header
        for other in other_branches
        for header in _list_missing_headers(other, replayed)
    }
    orphans = list(orphans_by_id.values())
    blocker = next((header for header in orphans if KINDS[header.kind].is_blocking), None)
    if blocker and not abandon:
        raise Refused(
            "would-unblock",
            f"This would leave behind the {blocker.kind} {shorten_id(blocker.id)} by "
            f"{blocker.author}.",
            f"Add --abandon, and merge nothing until {blocker.author} has run `council sync`.",
        )
    return RepairPlan(replayed, abandons, orphans)


def check_repair(record: Record, repair_plan: RepairPlan, commit: str) -> None:
    """Raise `Refused` if other clones would replay the unpushed repair `commit` as a breach."""
    replayed = repair_plan.replayed.fork_branch()
    verification.extend_branch(record.trees, replayed, [commit])
    if breach := replayed.state.breaches.get(commit):
        advice = "Sign with another overseer's key. If there is none, use `init --succeeds`."
        raise Refused(breach.code, breach.message, advice)


def _select_merge_side(
    record: Record, offered: ReplayedBranch
) -> tuple[ReplayedBranch, list[ReplayedBranch]]:
    """Return the branch to keep, and the merged branches that have entries of their own.

    `git pull` makes the true record the second parent, which replay ignores. Any member can pad a
    branch, so a side is preferred only if it has every entry of the other, whatever its length.
    """
    replayed, divergent_branches = record.replayed, []
    for parents in map(record.repo.get_parents, offered.state.breaches):
        for side in filter(None, (_try_replay(record, head) for head in parents[1:])):
            if not _list_missing_headers(side, replayed):
                continue
            is_offered = replayed is offered
            first_parent_branch = _try_replay(record, parents[0]) if is_offered else replayed
            if first_parent_branch and _list_missing_headers(first_parent_branch, side):
                divergent_branches.append(side)
            else:
                replayed = side
    return replayed, divergent_branches


def _list_missing_headers(replayed: ReplayedBranch, other: ReplayedBranch) -> list[EntryHeader]:
    """Return the headers of the effective entries of `replayed` that `other` lacks."""
    state = replayed.state
    missing_entries = (
        state.log[entry_id]
        for entry_id in state.iter_newest("log")
        if entry_id not in other.state.log
    )
    return [log_entry.header for log_entry in missing_entries if not log_entry.void_reason]


def _try_replay(record: Record, head: str) -> ReplayedBranch | None:
    try:
        replayed = (
            verification.replay_all(record.trees, head) if record.repo.has_object(head) else None
        )
    except Refused:
        return None
    return replayed if replayed and replayed.state.id == record.state.id else None
