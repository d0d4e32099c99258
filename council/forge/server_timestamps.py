"""Evidence from a forge: when it received commits (G6), and how one passed the gate (G8)."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from functools import partial

from msgspec.structs import replace

from council.enforcement.audit import AuditFinding, Witness
from council.enforcement.evaluator import Evaluator
from council.forge.client import STATUS_CONTEXT, CommitStatus, ForgeClient, PushEvent
from council.forge.push_history import PushHistory
from council.git import diff as git
from council.protocol import baselines
from council.protocol.guards import PATH_GUARD_DAYS
from council.protocol.model import EntryHeader
from council.protocol.record_paths import RECORD_BRANCH
from council.record import verification
from council.record.store import Record, read_published_anchor

STATUS_LAG_SECONDS = (1, 5, 30)
"""Tolerated delays between a check's read of the record and its status post."""
GUARD_ONLY_KINDS = ("objection", "ruling", "veto", "withdrawal", "landed")


class ForgeWitness(Witness):
    """Server timestamps for the record and its targets. Valid for one fetch of the record."""

    def __init__(self, forge: ForgeClient, record: Record) -> None:
        self.forge, self._record = forge, record
        self._trees, self._repo, self._replayed = record.trees, record.repo, record.refresh_branch()
        self._record_history = PushHistory(
            lambda commit: verification.get_entry_count_at(self._trees, self._replayed, commit),
            forge.iter_pushes(RECORD_BRANCH),
        )
        self._target_histories: dict[str, tuple[dict[str, int], PushHistory]] = {}
        self.now = forge.get_server_time()
        self._horizon: datetime | None = None

    def create_evaluator(self) -> Evaluator:
        """Return a gate evaluator that uses the forge's clock instead of a member's."""
        faults = [self._record.rewrite_error] if self._record.rewrite_error else []
        get_seen_time = partial(self.find_entry_time, horizon=self.now)
        return Evaluator(self._trees, self._replayed, get_seen_time, self.now, faults=faults)

    def get_entry_time(self, header: EntryHeader) -> datetime:
        """Return when the forge received the entry, or the current time if no push lists it."""
        return self.find_entry_time(header, self._horizon) or self.now

    def find_entry_time(
        self, header: EntryHeader, horizon: datetime | None = None
    ) -> datetime | None:
        """Return when the forge received the entry, or None if no push lists it.

        With `horizon`, the result is only as exact as a verdict from that time on requires, so
        that older pushes are not read.
        """
        cutoff = None
        if horizon and header.kind in ("proposal", "revision"):
            classes = self._replayed.state.charter.classes.values()
            cutoff = horizon - timedelta(seconds=max(item.window for item in classes))
        elif horizon and header.kind in GUARD_ONLY_KINDS:
            cutoff = horizon - timedelta(days=PATH_GUARD_DAYS)
        push = self._record_history.find_first_push(header.position + 1, cutoff)
        return push.pushed_at if push else None

    def find_audit_starts(self, targets: Sequence[str], days: int) -> dict[str, str]:
        """Return the tip that each of `targets` had `days` days ago, if it was governed then.

        Afterwards, this witness serves only for the landings since those tips.
        """
        horizon = self.now - timedelta(days=days)
        starts = {name: tip for name in targets if (tip := self._find_governed_tip(name, horizon))}
        self._horizon = horizon if len(starts) == len(targets) else None
        return starts

    def _find_governed_tip(self, target: str, horizon: datetime) -> str | None:
        state, tip = self._replayed.state, self._repo.get_tip(target)
        heads = (push.head for push in self.forge.iter_pushes(target) if push.pushed_at < horizon)
        head = next(heads, None)
        if not (head and tip and self._repo.is_descendant(tip, head)):
            return None
        if baseline_tip := baselines.find_baseline_tip(state, target):
            is_governed = self._repo.is_descendant(head, baseline_tip)
        else:
            anchor = read_published_anchor(self._trees, head)
            is_governed = bool(anchor and anchor[0] == state.id)
        return head if is_governed else None

    def get_landing_time(self, target: str, commit: str) -> datetime | None:
        """Return when `commit` reached `target`, or None if unknown or before the record began."""
        push = self._find_landing_push(target, commit)
        if push and self._record_history.find_first_push(1, push.pushed_at):
            return push.pushed_at
        return None

    def explain_finding(
        self,
        target: str,
        commit: str,
        finding: AuditFinding,
        was_allowed_at: Callable[[datetime], bool],
    ) -> AuditFinding:
        """Return `finding` classified as `bypass`, `raced` or `forged-status`.

        Return it unchanged if the push that landed `commit` is unknown.
        """
        push = self._find_landing_push(target, commit)
        if push is None:
            return finding
        pull = self.forge.find_merged_pull_request(push.head)
        statuses = self.forge.list_statuses(pull.head if pull else push.head)
        statuses = [status for status in statuses if status.created_at <= push.pushed_at]
        action = f"{push.actor or 'Someone'} " + (f"merged {pull.url}" if pull else "pushed it")
        if not (statuses and statuses[0].is_success):
            state_text = f"was `{statuses[0].state}`" if statuses else "was absent"
            code, explanation = "bypass", f"{action} while {STATUS_CONTEXT} {state_text}."
        elif _was_status_accurate(statuses, was_allowed_at):
            code = "raced"
            explanation = (
                f"{action} after the record had changed, while {STATUS_CONTEXT} was green."
            )
        else:
            attribution = f"{statuses[0].creator} posted, and the record did not bear out"
            code = "forged-status"
            explanation = f"{action} on a green {STATUS_CONTEXT} that {attribution}."
        return replace(finding, code=code, message=f"{finding.message} {explanation}")

    def _find_landing_push(self, target: str, commit: str) -> PushEvent | None:
        if target not in self._target_histories:
            self._target_histories[target] = self._build_target_history(target)
        positions, history = self._target_histories[target]
        if commit not in positions or not (push := history.find_first_push(positions[commit])):
            return None
        return push if push.head == commit or history.has_push_before(positions[commit]) else None

    def _build_target_history(self, target: str) -> tuple[dict[str, int], PushHistory]:
        repo, base = self._repo, self._replayed.state.genesis.base
        since = base if base and repo.has_object(base) else None
        commits = git.list_commits(self._trees, repo.get_tip(target) or "", since)
        positions = {commit: position for position, commit in enumerate(reversed(commits), 1)}

        def get_position(commit: str) -> int | None:
            return positions.get(commit) or (
                0 if since and repo.is_descendant(since, commit) else None
            )

        return positions, PushHistory(get_position, self.forge.iter_pushes(target))


def _was_status_accurate(
    statuses: list[CommitStatus], was_allowed_at: Callable[[datetime], bool]
) -> bool:
    """Return whether the record allowed the merge when the latest status was posted.

    Lag is tolerated only if one account posted every status.
    """
    latest, *earlier = statuses
    lags = STATUS_LAG_SECONDS if all(status.creator == latest.creator for status in earlier) else ()
    return any(was_allowed_at(latest.created_at - timedelta(seconds=lag)) for lag in (0, *lags))
