"""The parts of a status that need git: record faults, unnoted landings and merge conflicts."""

from collections.abc import Callable, Iterable
from datetime import datetime
from functools import cached_property

from msgspec import Struct

from council.git import diff
from council.protocol.model import Proposal, Revision
from council.protocol.state import State
from council.protocol.verdict import Reason, get_signed_date
from council.queries.proposals import (
    StatusView,
    build_status_view,
    get_record_status,
    list_record_reasons,
)
from council.record.store import Record, find_anchor_error, read_published_anchor
lazy from council.enforcement import publish
lazy from council.enforcement.evaluator import Evaluator

MAX_CONFLICT_CHECKS = 10
"""The number of trial merges for one inbox. Further changes are only compared with their target."""


class RecordFault(Struct):
    """A reason not to trust the record. `member` signed `commit`, if any member did (R5)."""

    code: str
    message: str
    next: str
    commit: str | None
    member: str | None = None
    is_breach: bool = False


def list_record_faults(record: Record) -> list[RecordFault]:
    """Return a rewritten or foreign record, each breach, and charter drift (R5, R7, G3)."""
    state, trees, faults = record.state, record.trees, []
    if error := record.rewrite_error or find_anchor_error(trees, record.replayed):
        faults.append(RecordFault(error.code, error.message, error.next, record.offered_head))
    advice = f"council repair --reason TEXT --as {state.roster.list_names('overseer')[0]}"
    faults += [
        RecordFault(breach.code, breach.message, advice, breach.commit, breach.signer or None, True)
        for breach in state.breaches.values()
    ]
    tip = None if error else record.repo.get_tip(state.genesis.branch)
    if (
        tip
        and read_published_anchor(trees, tip)
        and (drift := publish.detect_charter_drift(trees, state, tip))
    ):
        faults.append(RecordFault(drift.code, drift.message, drift.next, tip))
    return faults


class StatusResolver:
    """Combines the record's reasons with git's, without fetching. Valid until the next refresh.

    `state` may include unsent entries. The evaluator runs on each proposal that an inexpensive
    test finds changed or conflicting, and on at most `max_clear_checks` others that look clear.
    """

    def __init__(
        self,
        record: Record,
        state: State,
        clock: Callable[[], datetime],
        max_clear_checks: float = float("inf"),
    ) -> None:
        self._record, self._state, self._clock = record, state, clock
        self._remaining_checks = max_clear_checks
        self._remaining_conflict_checks = MAX_CONFLICT_CHECKS
        # `Repo.tip` reads the git configuration on each call, so resolve its prefix once.
        self._ref_prefix = (
            record.repo.get_tracking_ref("") if record.repo.remote_url else "refs/heads/"
        )
        self._tips = {branch: self._get_tip(branch) for branch in state.governed_branches}
        self._trees = {
            name: record.repo.get_tree_id(tip) for name, tip in self._tips.items() if tip
        }

    @cached_property
    def faults(self) -> list[RecordFault]:
        return list_record_faults(self._record)

    @cached_property
    def _evaluator(self) -> Evaluator:
        record = self._record
        faults = [record.rewrite_error] if record.rewrite_error else []
        return Evaluator(
            record.trees, record.replayed, get_signed_date, self._clock(), faults=faults
        )

    def find_landed(self, slugs: Iterable[str]) -> set[str]:
        """Return the `slugs` whose latest revision is on its target, noted or not (G2)."""
        return {
            slug for slug in slugs if self._is_landed(self._state.proposals[slug].latest_revision)
        }

    def get_status(self, proposal: Proposal, always_check: bool = False) -> StatusView:
        """Return the status of `proposal`. `always_check` runs the evaluator whenever it can."""
        state, revision, now = self._state, proposal.latest_revision, self._clock()
        view = get_record_status(state, proposal, now)
        if view.status not in ("open", "passed"):
            return view
        if self._is_landed(revision):
            return StatusView("landed", "landed", [])
        if self._can_check(proposal) and (
            always_check or self._has_diverged(revision) or self._claim_check(view)
        ):
            return self._evaluate_proposal(proposal, view.reasons, now)
        reasons = [
            Reason(fault.code, fault.message, fault.next)
            for fault in self.faults
            if not fault.is_breach and (fault.code != "drift" or revision.changes)
        ]
        return build_status_view(state, proposal, reasons + view.reasons)

    def find_conflict(self, proposal: Proposal) -> Reason | None:
        """Return why the change `proposal` no longer merges as it was signed, or None (P8)."""
        revision, slug = proposal.latest_revision, proposal.slug
        tree, trees = self._trees.get(revision.target), self._record.trees
        is_untouched = not self._has_branch_moved(revision) and all(
            trees.get_version(tree, change.path) == change.old for change in revision.changes
        )
        if is_untouched or not self._can_check(proposal):
            return None
        if self._remaining_conflict_checks <= 0:
            message = "Its branch, or one of its paths on the target, has changed. It may conflict."
            return Reason("conflict", message, f"council gate {slug}")
        self._remaining_conflict_checks -= 1
        reasons = self._evaluator.evaluate_proposal(slug).reasons
        return next((r for r in reasons if r.code in ("conflict", "changed", "rebase")), None)

    def _evaluate_proposal(
        self, proposal: Proposal, reasons: list[Reason], now: datetime
    ) -> StatusView:
        synced = self._record.state
        self._evaluator.now = now
        gate_reasons = self._evaluator.evaluate_proposal(proposal.slug).reasons
        if self._state.get_series_length("log") == synced.get_series_length("log"):
            return build_status_view(self._state, proposal, gate_reasons, is_mergeable=True)
        # The evaluator ignores unsent entries, so take only the reasons that git adds.
        on_record = list_record_reasons(synced, synced.proposals[proposal.slug], now)
        reasons = [
            reason for reason in gate_reasons if reason not in (*on_record, *reasons)
        ] + reasons
        return build_status_view(self._state, proposal, reasons)

    def _get_tip(self, branch: str) -> str | None:
        return self._record.repo.get_ref(self._ref_prefix + branch)

    def _can_check(self, proposal: Proposal) -> bool:
        """Return whether the latest revision is on the record, and its commits in this clone."""
        revision = proposal.latest_revision
        is_synced = revision.header.id in self._record.state.log
        return bool(is_synced and revision.changes and self._record.repo.has_object(revision.head))

    def _claim_check(self, view: StatusView) -> bool:
        """Consume one of `max_clear_checks`, if git could make the proposal clear or unclear."""
        if self._remaining_checks <= 0 or any(reason.code != "after" for reason in view.reasons):
            return False
        self._remaining_checks -= 1
        return True

    def _has_branch_moved(self, revision: Revision) -> bool:
        return bool(revision.branch) and self._get_tip(revision.branch) not in (None, revision.head)

    def _has_diverged(self, revision: Revision) -> bool:
        """Return whether the branch has moved, or the changes no longer apply to the target."""
        if self._has_branch_moved(revision):
            return True
        tree = self._trees.get(revision.target)
        return diff.apply_changes(self._record.trees, revision.changes, tree) is None

    def _is_landed(self, revision: Revision) -> bool:
        if not (revision.changes and (tree := self._trees.get(revision.target))):
            return False
        # Comparing the first path avoids the history walk for nearly every proposal.
        first = revision.changes[0]
        return self._record.trees.get_version(tree, first.path) == first.new and bool(
            self._evaluator.find_landing_commit(revision, self._tips[revision.target])
        )
