"""The audit (G8): check that the record allowed each landing at the time that it happened."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from itertools import takewhile
from typing import Protocol

from msgspec import Struct

from council.enforcement.commit_runs import is_run_of_proposal
from council.enforcement.evaluator import Evaluator
from council.errors import Refused
from council.git import diff as git
from council.protocol import attachments, baselines, classes, gate, guards, replay
from council.protocol.model import Change, EntryHeader, Proposal, Revision
from council.protocol.record_paths import shorten_id
from council.protocol.state import State
from council.protocol.verdict import FirstSeenLookup, MergeCandidate, Verdict, get_signed_date
from council.record.store import read_published_anchor

type RevisionMatch = tuple[Proposal, Revision]

MAX_RUN_LENGTH = 250
"""The maximum number of commits that are matched as one rebase or fast-forward."""
_ORDER_DEPENDENT_CODES = frozenset({"objection", "veto", "guard", "closed", "breach"})
"""Gate reasons whose cause may have been recorded only after the landing."""


class Witness(Protocol):
    """A source of host timestamps, which no member can backdate."""

    def get_entry_time(self, header: EntryHeader) -> datetime | None:
        """Return when the host first received the entry `header`, or None if unknown."""

    def get_landing_time(self, target: str, commit: str) -> datetime | None:
        """Return when `commit` first reached the branch `target`, or None if unknown."""

    def explain_finding(
        self,
        target: str,
        commit: str,
        finding: AuditFinding,
        was_allowed: Callable[[datetime], bool],
    ) -> AuditFinding:
        """Return `finding` with its cause on the host: a bypass, a forged status or a race.

        `was_allowed` returns whether the record would have allowed the landing at a given time.
        """


class AuditFinding(Struct):
    """A landing that the audit could not clear.

    `code` is `no-proposal`, `not-allowed`, `unknown-order`, or one that a witness assigns. `entry`
    is the id of its `FindingEntry`, if it is recorded. `reasons` are the gate's reason codes.
    """

    code: str
    target: str
    commit: str
    message: str
    next: str = "council sync"
    proposal: str | None = None
    reasons: list[str] = []
    entry: str | None = None
    acknowledged: bool = False


class Landing(Struct):
    """The commits after `before`, up to `commit`. `proposal` is set if they are a revision."""

    before: str
    commit: str
    proposal: str | None = None
    revision: str | None = None
    finding: AuditFinding | None = None


class Auditor:
    """Splits the history of the branch `target` into landings, and evaluates each."""

    def __init__(self, evaluator: Evaluator, target: str, witness: Witness | None = None) -> None:
        self.evaluator, self.target, self.witness = evaluator, target, witness
        self.trees, self.repo, self.state = evaluator.trees, evaluator.repo, evaluator.state
        self._prefix_replayer = replay.PrefixReplayer(self.state)

    def iter_landings(self, after: str | None = None) -> Iterator[Landing]:
        """Yield each landing since the commit `after`, or since the branch became governed."""
        tips = self._list_tips(after)
        index = 0
        while index + 1 < len(tips):
            landing, length = self._find_next_landing(
                tips[index], tips[index + 1 : index + 1 + MAX_RUN_LENGTH]
            )
            if landing.finding and self.witness:
                was_allowed = partial(self._was_allowed, landing)
                landing.finding = self.witness.explain_finding(
                    self.target, landing.commit, landing.finding, was_allowed
                )
            yield landing
            index += length

    def _was_allowed(self, landing: Landing, timestamp: datetime) -> bool:
        if not landing.proposal:
            return False
        before, net_changes = landing.before, self._diff_commits(landing.before, landing.commit)
        matches = self._find_matching_revisions(before, net_changes)
        result = self._evaluate_landing(before, landing.commit, net_changes, matches, timestamp)
        return not result.finding

    def _list_tips(self, after: str | None) -> list[str]:
        """Return the successive tips of the target from the start of the audit, oldest first."""
        commit, tips = self.evaluator.get_tip(self.target), []
        baseline_tip = baselines.find_baseline_tip(self.state, self.target)
        if baseline_tip and not self.repo.is_commit(baseline_tip):  # The branch was replaced.
            baseline_tip = None
        start_commit = after or baseline_tip or self._find_first_publish()
        if not (commit and start_commit):
            return []
        audited_commits = set(git.list_commits(self.trees, commit, start_commit))
        while True:
            tips.append(commit)
            parents = self.repo.get_parents(commit)
            if commit not in audited_commits or not parents:
                return tips[::-1]
            is_update = len(parents) > 1 and self._is_update_merge(commit, parents)
            commit = parents[-1] if is_update else parents[0]

    def _find_first_publish(self) -> str | None:
        first_publish, commit = None, self.evaluator.get_tip(self.state.genesis.branch)
        base = self.state.genesis.base
        while commit and commit != base:
            if (anchor := read_published_anchor(self.trees, commit)) and anchor[0] == self.state.id:
                first_publish = commit
            commit = next(iter(self.repo.get_parents(commit)), None)
        return first_publish

    def _is_update_merge(self, merge: str, parents: list[str]) -> bool:
        """Return whether the target's previous tip is the last parent of `merge`.

        That happens when a branch merges its target in, then lands by fast-forward.
        """
        net_changes = self._diff_commits(parents[-1], merge)
        first_parent_matches = self._find_matching_revisions(
            parents[0], self._diff_commits(parents[0], merge)
        )
        last_parent_matches = self._find_matching_revisions(parents[-1], net_changes)
        if first_parent_matches:
            return any(revision.head == parents[0] for _, revision in last_parent_matches)
        return bool(
            last_parent_matches
            or (net_changes and self._is_ungoverned(change.path for change in net_changes))
        )

    def _is_ungoverned(self, paths: Iterable[str]) -> bool:
        """Return whether any charter and format exempt `paths`. The gate checks which applied."""
        paths = list(paths)
        charters = (
            self.state.charters[charter_id] for charter_id in self.state.iter_newest("charters")
        )
        return any(
            all(classes.is_ungoverned(charter, path, format_version=1) for path in paths)
            for charter in charters
        )

    def _diff_commits(self, before: str, commit: str) -> list[Change]:
        return git.list_changes(
            self.trees, self.repo.get_tree_id(before), self.repo.get_tree_id(commit)
        )

    def _find_next_landing(self, before: str, next_commits: list[str]) -> tuple[Landing, int]:
        """Return the next landing and its length in commits, preferring an allowed revision.

        A prefix of that revision's commits may match an earlier revision or an ungoverned change.
        """
        message = (
            f"{shorten_id(next_commits[0])} landed on `{self.target}` with no proposal "
            "that matches it."
        )
        finding = AuditFinding("no-proposal", self.target, next_commits[0], message)
        best = None
        with suppress(Refused):  # Raised for a malformed tree, which no proposal can match.
            for length, commit in enumerate(self._iter_same_push(next_commits), 1):
                net_changes = self._diff_commits(before, commit)
                # Evaluate a revision once, so that a later commit cannot give it a later date.
                evaluated_id = best and best[0].revision
                matches = [
                    (proposal, revision)
                    for proposal, revision in self._find_matching_revisions(before, net_changes)
                    if revision.header.id != evaluated_id
                    and self._is_own_run(proposal, before, next_commits[:length])
                ]
                if matches:
                    landing = self._evaluate_landing(
                        before, commit, net_changes, matches, self._get_landing_time(commit)
                    )
                    if landing.finding:
                        best = best or (landing, length)
                    elif self._is_latest_revision(landing):
                        return landing, length
                    else:  # The run may go on to a later revision.
                        best = landing, length
                elif length == 1 and (
                    exempt_landing := self._find_exempt_landing(before, commit, net_changes)
                ):
                    best = exempt_landing, 1
                    if not any(
                        self.state.get_index(f"change/{change.path}") for change in net_changes
                    ):
                        break
        return best or (Landing(before, next_commits[0], finding=finding), 1)

    def _is_latest_revision(self, landing: Landing) -> bool:
        latest_revision = self.state.proposals[landing.proposal or ""].latest_revision
        return landing.revision == latest_revision.header.id

    def _is_own_run(self, proposal: Proposal, before: str, commits: list[str]) -> bool:
        """Return whether `commits` arrived in one push, or else hold only `proposal`'s work."""
        return all(map(self._get_landing_time, commits)) or is_run_of_proposal(
            self.trees, proposal, [before, *commits]
        )

    def _iter_same_push(self, next_commits: list[str]) -> Iterator[str]:
        """Yield the prefix of `next_commits` that the host received in a single push."""
        yield next_commits[0]
        timestamp = self._get_landing_time(next_commits[0])
        yield from takewhile(
            lambda commit: not timestamp or self._get_landing_time(commit) in (timestamp, None),
            next_commits[1:],
        )

    def _is_publish(self, commit: str, net_changes: list[Change]) -> bool:
        """Return whether `commit` changes an owned path on the default branch.

        Only a publish may do that. A change to another branch is never a publish.
        """
        is_default = self.target == self.state.genesis.branch
        return is_default and bool(
            self.evaluator.list_owned_paths(commit, self.target, net_changes)
        )

    def _find_exempt_landing(
        self, before: str, commit: str, net_changes: list[Change]
    ) -> Landing | None:
        """Return a landing if `commit` is a valid publish or ungoverned change, or else None."""
        if self._is_publish(commit, net_changes):
            trees = self.repo.get_tree_id(before), self.repo.get_tree_id(commit) or ""
            violation = self.evaluator.publish_validator.find_violation(
                *trees, net_changes, has_landed=True
            )
            return None if violation else Landing(before, commit)
        candidate = self.evaluator.describe_candidate(commit, self.target, before, net_changes)
        if not self._is_ungoverned(candidate.paths):
            return None
        if candidate.paths:
            timestamp = self._get_landing_time(commit)
            entry_count = self._count_entries_at(
                timestamp or self._get_commit_time(commit),
                self._get_entry_time if timestamp else get_signed_date,
            )
            verdict = self._compute_past_verdict(candidate, before, entry_count, timestamp)
            if any(reason.code != "breach" for reason in verdict.reasons):
                return None
        return Landing(before, commit)

    def _list_slugs_changing(self, net_changes: list[Change]) -> list[str]:
        """Return the proposals that change every path of `net_changes`, newest first."""
        indexes = (self.state.get_index(f"change/{change.path}") for change in net_changes)
        slugs = list(reversed(next(indexes, {})))
        while slugs and (index := next(indexes, None)) is not None:
            slugs = list(filter(index.__contains__, slugs))
        return slugs

    def _find_matching_revisions(
        self, before: str, net_changes: list[Change]
    ) -> list[RevisionMatch]:
        proposals = (self.state.proposals[slug] for slug in self._list_slugs_changing(net_changes))
        pairs = [
            (proposal, revision)
            for proposal in proposals
            for revision in reversed(proposal.revisions)
            if revision.target == self.target
        ]
        exact = [
            (proposal, revision) for proposal, revision in pairs if revision.changes == net_changes
        ]
        # Replaying is slow, so with an exact match, skip other revisions already noted as landed.
        inexact = [
            (proposal, revision)
            for proposal, revision in pairs
            if not (exact and revision.commit) and (proposal, revision) not in exact
        ]
        return [
            (proposal, revision)
            for proposal, revision in exact + inexact
            if self.evaluator.matches_revision(revision, net_changes, before)
        ]

    def _evaluate_landing(
        self,
        before: str,
        commit: str,
        net_changes: list[Change],
        matches: list[RevisionMatch],
        timestamp: datetime | None,
    ) -> Landing:
        """Return the landing of the first allowed match, or else a landing with a finding."""
        candidate = self.evaluator.describe_candidate(commit, self.target, before, net_changes)
        blocked_landings = []
        for proposal, revision in matches:
            landed_note = revision.landed if revision.commit == commit else None
            entry_count = (
                self._count_entries_at(timestamp, self._get_entry_time)
                if timestamp
                else self._get_max_entry_count(proposal, revision, landed_note)
            )
            if landed_note and timestamp and self._get_entry_time(landed_note) == timestamp:
                # Host timestamps have a resolution of one second, so the note breaks the tie.
                entry_count = min(entry_count, landed_note.position)
            candidate.requested_slug = proposal.slug
            verdict = self._compute_past_verdict(
                candidate, before, entry_count, timestamp, matches, revision
            )
            landing = Landing(before, commit, proposal.slug, revision.header.id)
            if verdict.clear and not self._is_publish(commit, net_changes):
                return landing
            blocked_landings.append((landing, verdict))
        landing, verdict = min(
            blocked_landings,
            key=lambda pair: any(reason.code == "landed" for reason in pair[1].reasons),
        )
        codes = [reason.code for reason in verdict.reasons]
        details = (
            " ".join(reason.message for reason in verdict.reasons) or "It changes an owned path."
        )
        if not timestamp and codes and set(codes) <= _ORDER_DEPENDENT_CODES:
            code = "unknown-order"
            circumstance = "and nothing trusted shows that it came before this"
        else:
            code, circumstance = "not-allowed", "when the gate was closed"
        message = (
            f"`{landing.proposal}` landed on `{self.target}` at {shorten_id(commit)}, "
            f"{circumstance}: {details}"
        )
        landing.finding = AuditFinding(
            code, self.target, commit, message, "council sync", landing.proposal, codes
        )
        return landing

    def _compute_past_verdict(
        self,
        candidate: MergeCandidate,
        before: str,
        entry_count: int,
        timestamp: datetime | None,
        matches: list[RevisionMatch] | None = None,
        revision: Revision | None = None,
    ) -> Verdict:
        """Return the gate's verdict as of when the record had `entry_count` entries."""
        past_state = self._replay_past_state(
            candidate, entry_count, [proposal for proposal, _ in matches or ()]
        )
        candidate.proposals = [
            proposal.slug
            for proposal, matched in matches or ()
            if proposal.slug in past_state.proposals
            and past_state.proposals[proposal.slug].latest_revision.header.id == matched.header.id
        ]
        if candidate.requested_slug not in candidate.proposals:
            candidate.proposals = []
        now = timestamp or self._get_commit_time(candidate.head)
        if revision and not timestamp:
            # A commit's date is only a lower bound: it can be pushed at any later time.
            now = max(now, self._get_last_possible_time(candidate.requested_slug, revision))
        landings = self.evaluator.find_landing_commits(past_state, candidate.proposals, before)
        return gate.compute_verdict(
            past_state,
            candidate,
            landings,
            self._get_entry_time if timestamp else get_signed_date,
            now,
        )

    def _get_last_possible_time(self, slug: str, revision: Revision) -> datetime:
        """Return the date of the note or the revision that ended `revision`, or else now."""
        later_headers = (
            other.header
            for other in self.state.proposals[slug].revisions
            if other.header.position > revision.header.position
        )
        end = revision.landed or next(later_headers, None)
        return end.at if end else self.evaluator.now

    def _replay_past_state(
        self, candidate: MergeCandidate, entry_count: int, proposals: list[Proposal]
    ) -> State:
        guard_keys = candidate.guard_keys.union(
            *(guards.get_guard_keys(proposal, proposal.revisions) for proposal in proposals)
        )
        threads = guards.find_guarding_slugs(self.state, guard_keys, since=entry_count)
        predecessor_slugs = attachments.find_attached_keys(self.state, guard_keys, entry_count)
        for proposal in (*proposals, *(self.state.proposals[slug] for slug in predecessor_slugs)):
            threads.update([proposal.slug, *proposal.after])
            entries = (
                replay.decode_log_entry(log_entry)
                for log_entry in self.state.get_thread(proposal.slug)
                if "\nimplements: " in log_entry.content
            )
            threads.update(filter(None, (getattr(entry, "implements", None) for entry in entries)))
        return self._prefix_replayer.replay_prefix(max(entry_count, 1), threads)

    def _get_max_entry_count(
        self, proposal: Proposal, revision: Revision, landed_note: EntryHeader | None
    ) -> int:
        """Return the largest entry count at which `revision` could have landed.

        This is the fallback when there is no trusted timestamp.
        """
        later_headers = [
            other.header
            for other in proposal.revisions
            if other.header.position > revision.header.position
        ]
        end_positions = [header.position for header in (landed_note, *later_headers) if header]
        return min(end_positions, default=self.state.get_series_length("log"))

    def _count_entries_at(self, timestamp: datetime, get_entry_time: FirstSeenLookup) -> int:
        """Return how many entries the record had at `timestamp`."""

        def get_time_at(position: int) -> datetime:
            header = self.state.log[self.state.get_series_key("log", position)].header
            return get_entry_time(header) or datetime.min.replace(tzinfo=UTC)

        # Search backwards, since each page of older timestamps costs a request to the host.
        entry_count, distance = self.state.get_series_length("log"), 1
        while distance < entry_count and get_time_at(entry_count - distance) > timestamp:
            distance *= 2
        return bisect_right(
            range(entry_count), timestamp, max(entry_count - distance, 0), key=get_time_at
        )

    def _get_entry_time(self, header: EntryHeader) -> datetime | None:
        return self.witness.get_entry_time(header) if self.witness else None

    def _get_landing_time(self, commit: str) -> datetime | None:
        return self.witness.get_landing_time(self.target, commit) if self.witness else None

    def _get_commit_time(self, commit: str) -> datetime:
        """Return the untrusted committer date, clamped between the epoch and now."""
        epoch_seconds = min(
            max(self.repo.get_commit(commit).commit_time, 0), self.evaluator.now.timestamp()
        )
        return datetime.fromtimestamp(epoch_seconds, UTC)
