"""Send a member's entries: replay them on the newest head, sign them, and push once (R10)."""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import cast

from council.errors import CouncilError, Refused, Unfinished
from council.git.repository import format_git_error
from council.git.transport import OWN_BRANCH_ADVICE, is_branch_forbidden
from council.protocol import entry_codec, replay
from council.protocol.kinds.proposals import BaseRevisionEntry
from council.protocol.model import Proposal
from council.protocol.preconditions import (
    check_preconditions,
    list_slugs,
    make_slug_reassigned_error,
)
from council.protocol.record_paths import RECORD_BRANCH, shorten_id
from council.protocol.state import State
from council.record import commit_writer, revision_push
from council.record.orphaned_entries import OrphanedEntries, OrphanedEntry
from council.record.outbox import Outbox, PendingEntry
from council.record.store import Record
from council.record.verdict_trailer import NO_VERDICT_TRAILER, is_verdict_neutral
from council.record.verification import ReplayedBranch
from council.signing.signers import Signer

RETRY_TIMEOUT_SECONDS = 300
"""How long a sync retries while other writers keep pushing first."""


@dataclass
class Draft:
    """An entry that the rules no longer allow. Its text is kept at `path`."""

    id: str
    error: CouncilError
    path: Path


@dataclass
class PushResult:
    """The ids of the entries that were sent, the new drafts, and notes for the user."""

    ids: list[str] = field(default_factory=list)
    drafts: list[Draft] = field(default_factory=list)
    pushes: int = 0
    notes: list[str] = field(default_factory=list)
    url: str | None = None


@dataclass
class EntrySender:
    """Sends one member's entries, once. `get_signer` returns the key that is live in a state.

    `own_entries` were built by this process, so they need no outbox signature. Without
    `includes_outbox`, only they are sent.
    """

    record: Record
    outbox: Outbox
    get_signer: Callable[[State], Signer]
    clock: Callable[[], datetime]
    own_entries: Sequence[PendingEntry] = ()
    includes_outbox: bool = True
    _orphans: OrphanedEntries | None = None
    _result: PushResult = field(default_factory=PushResult)
    _reassigned_slugs: set[str] = field(default_factory=set)
    _refspecs: dict[str, str] = field(default_factory=dict)

    def send_entries(
        self,
        optional: Sequence[PendingEntry] = (),
        push: bool = True,
        resend_orphans: bool = False,
    ) -> PushResult:
        """Append the outbox and `own_entries` to the record, which the caller has just fetched.

        `optional` entries go first, and are dropped if they are refused. With `resend_orphans`, the
        member's orphaned entries go next (R7). Raise `Unfinished` if the push fails, and `Refused`
        if the record was rewritten.
        """
        record, is_online = self.record, push and bool(self.record.repo.remote_url)
        self._orphans = OrphanedEntries(record, self.outbox.member) if resend_orphans else None
        with self.outbox.acquire_lock() if is_online else nullcontext():
            # Listed once, so that a revision that is saved later cannot skip the pre-push hook.
            pending = self._list_pending()
            if is_online and any(map(_is_revision, pending)):
                self._push_branches(pending)
            if record.is_local:
                with record.acquire_lock():
                    base = record.get_trusted_branch()
                    replayed, pending_entries = self._build_commits(base, pending, optional)
                    if replayed.head != base.head:
                        record.register_write(replayed, is_pushed=False)
                self._mark_sent(pending_entries)
                pending, optional = [], ()
            if is_online:
                self._push_with_retries(pending, optional)
        if self._orphans:
            self._result.notes += self._orphans.mark_done()
        return self._result

    def _list_pending(self) -> list[PendingEntry]:
        orphans = self._orphans.entries if self._orphans else []
        return [
            *orphans,
            *(self.outbox.read_entries() if self.includes_outbox else ()),
            *(pending_entry for pending_entry in self.own_entries if not pending_entry.name),
        ]

    def _push_branches(self, pending: Sequence[PendingEntry]) -> None:
        """Push each revision's branch. A revision that the hook refuses becomes a draft (R11)."""
        repo, state = self.record.repo, self.record.get_trusted_branch().state.create_fork()
        # With no hook to refuse a revision, no entry depends on an earlier one's push.
        is_batched = sum(
            map(_is_revision, pending)
        ) > 1 and not revision_push.may_have_pre_push_hook(repo)
        deferred: list[tuple[PendingEntry, Proposal]] = []
        for pending_entry, _, judgement in self._iter_allowed(state, pending):
            if (
                isinstance(entry := judgement.entry, BaseRevisionEntry)
                and entry.head
                and repo.has_object(entry.head)
            ):
                trial_state = state.create_fork()
                replay.append_entry(trial_state, judgement)
                proposal = trial_state.proposals[entry.proposal]
                if is_batched:
                    deferred.append((pending_entry, proposal))
                elif not self._push_branch(pending_entry, proposal, state.governed_branches):
                    continue
            replay.append_entry(state, judgement)
        proposals = [proposal for _, proposal in deferred]
        # An entry of this batch may have changed which branches are governed.
        governed = {*self.record.state.governed_branches, *state.governed_branches}
        pushed_ids = revision_push.push_new_branches(repo, proposals, governed)
        for pending_entry, proposal in deferred:
            if pending_entry.id in pushed_ids:
                self._refspecs[pending_entry.id] = revision_push.get_refspec(
                    proposal.latest_revision
                )
            else:
                self._push_branch(pending_entry, proposal, governed)

    def _push_branch(
        self, pending_entry: PendingEntry, proposal: Proposal, governed: Collection[str]
    ) -> bool:
        """Push the branch of `proposal`. Return false if `pending_entry` became a draft."""
        try:
            if note := revision_push.push_revision_branch(self.record.repo, proposal, governed):
                self._result.notes.append(note)
        except Refused as error:
            self._keep_as_draft(pending_entry, error)
            return False
        self._refspecs[pending_entry.id] = revision_push.get_refspec(proposal.latest_revision)
        return True

    def _push_with_retries(
        self, pending: Sequence[PendingEntry], optional: Sequence[PendingEntry]
    ) -> None:
        record, result, start_time, failure_count = self.record, self._result, time.monotonic(), 0
        if record.backoff.wait_for_turn():
            record.fetch_and_verify()
        initial_refspecs = []
        if not record.repo.get_tracking_tip(RECORD_BRANCH):
            state = record.get_trusted_branch().state
            initial_refspecs = list(
                revision_push.iter_allowed_refspecs(record.repo, state, result.notes)
            )
        while True:
            attempt_start, base = time.monotonic(), record.get_trusted_branch()
            previous_tip = record.repo.get_tracking_tip(RECORD_BRANCH)
            replayed, pending_entries = self._build_commits(base, pending, optional)
            error = None
            if replayed.head != previous_tip:
                result.pushes += 1
                refspecs = initial_refspecs + [
                    self._refspecs[pending_entry.id]
                    for pending_entry in pending_entries
                    if pending_entry.id in self._refspecs
                ]
                # A host that refuses the revisions' refs may refuse the whole push with them.
                error = push_record(record, replayed, refspecs if failure_count < 2 else [])
            if not error:
                record.backoff.record_success(record.state)
                return self._mark_sent(pending_entries)
            elapsed = time.monotonic() - start_time
            record.backoff.wait_after_failure(
                record.state, time.monotonic() - attempt_start, elapsed
            )
            # This also detects a push that succeeded but whose response was lost.
            record.fetch_and_verify()
            failure_count = (
                failure_count + 1
                if record.repo.get_tracking_tip(RECORD_BRANCH) == previous_tip
                else 0
            )
            if failure_count > 2 or elapsed > RETRY_TIMEOUT_SECONDS:
                raise error

    def _build_commits(
        self,
        base: ReplayedBranch,
        pending: Sequence[PendingEntry],
        optional: Sequence[PendingEntry],
    ) -> tuple[ReplayedBranch, list[PendingEntry]]:
        """Commit the allowed entries on a fork of `base`. Return it, and the entries in it."""
        replayed, view_fixes = base.fork_branch(), None
        is_neutral = base.head == self.record.repo.get_tracking_tip(RECORD_BRANCH)
        for pending_entry, signer, judgement in self._iter_allowed(
            replayed.state, [*optional, *pending], optional
        ):
            view_fixes = self.record.compute_view_fixes(base) if view_fixes is None else {}
            now = self.clock()
            is_neutral = is_neutral and is_verdict_neutral(
                replayed.state, judgement, now, pending_entry in optional
            )
            trailer = NO_VERDICT_TRAILER if is_neutral else ""
            commit_writer.append_entry(
                self.record.trees, replayed, pending_entry, signer, view_fixes, now, trailer
            )
        return replayed, [
            pending_entry
            for pending_entry in (*optional, *pending)
            if pending_entry.id in replayed.state.log
        ]

    def _iter_allowed(
        self,
        state: State,
        pending_entries: Sequence[PendingEntry],
        optional: Sequence[PendingEntry] = (),
    ) -> Iterator[tuple[PendingEntry, Signer, replay.EntryEvaluation]]:
        """Yield each entry that `state` allows, which the caller applies. Draft the others."""
        initial_count = state.get_series_length("log")
        for pending_entry in pending_entries:
            if pending_entry.id in state.log or any(
                draft.id == pending_entry.id for draft in self._result.drafts
            ):
                continue
            try:
                signer = self.get_signer(state)
            except CouncilError as error:
                if state.get_series_length("log") == initial_count or not all(
                    own.signature for own in self.own_entries
                ):
                    raise
                # A rotation in this push retired the given key. The rotation must still be sent.
                note = (
                    f"{shorten_id(pending_entry.id)} and later entries are unsent. {error.message}"
                )
                if note not in self._result.notes:
                    self._result.notes.append(note)
                return
            try:
                self._check_is_own(state, pending_entry, signer)
                judgement = commit_writer.judge_pending_entry(
                    state, pending_entry, signer.fingerprint
                )
                check_preconditions(state, judgement.entry, pending_entry.seen_ids)
                if slugs := self._reassigned_slugs.intersection(list_slugs(state, judgement.entry)):
                    raise make_slug_reassigned_error(state, min(slugs))
            except CouncilError as error:
                # The entry that it refers to may be orphaned too, until its author syncs.
                is_deferred = isinstance(pending_entry, OrphanedEntry) and error.code.startswith(
                    "no-such-"
                )
                if not (is_deferred or pending_entry in optional):
                    self._keep_as_draft(pending_entry, error)
                continue
            yield pending_entry, signer, judgement

    def _keep_as_draft(self, pending_entry: PendingEntry, error: CouncilError) -> None:
        self._result.drafts.append(
            Draft(pending_entry.id, error, self.outbox.keep_as_draft(pending_entry))
        )
        # Entries with no `seen_ids` are bound to a proposal only by their order.
        if error.code == "slug-taken" and pending_entry.seen_ids is None:
            self._reassigned_slugs.add(
                cast(BaseRevisionEntry, entry_codec.decode_entry(pending_entry.file)).proposal
            )

    def _check_is_own(self, state: State, pending_entry: PendingEntry, signer: Signer) -> None:
        """Reject an entry that another user put in the outbox or on a rewritten record."""
        if isinstance(pending_entry, OrphanedEntry):
            is_own = pending_entry.signed_by == signer.fingerprint
        else:
            is_built_here = not pending_entry.name or any(
                own.file == pending_entry.file for own in self.own_entries
            )
            is_own = is_built_here or self._is_own_key(state, pending_entry.verify_signature(state))
        if not is_own:
            message = f"It is not signed by the key that {self.outbox.member} uses here."
            raise replay.InauthenticEntryError(
                "wrong-key", message, "If the entry is yours, run its command again."
            )

    def _is_own_key(self, state: State, fingerprint: str | None) -> bool:
        key, member = state.roster.keys.get(fingerprint or ""), self.outbox.member
        if not key or key.member != member:
            return False
        return not key.revoked or (
            key.revoked.fingerprint == fingerprint and key.disowned_after is None
        )

    def _mark_sent(self, pending_entries: Sequence[PendingEntry]) -> None:
        for pending_entry in pending_entries:
            self.outbox.remove_entry(pending_entry)
            self._result.ids.append(pending_entry.id)


def push_record(
    record: Record, replayed: ReplayedBranch, refspecs: Sequence[str] = ()
) -> Unfinished | None:
    """Push `replayed` as the record, with `refspecs`. Return the error, or None on success.

    The user's `pre-push` hook does not run, so that a failing build cannot delay an objection. The
    caller passes only `refspecs` whose commits the hook has allowed.
    """
    all_refspecs = [f"{replayed.head}:refs/heads/{RECORD_BRANCH}", *refspecs]
    with record.acquire_transfer_lock():
        result = record.repo.push_refspecs(all_refspecs, "--no-verify", "--recurse-submodules=no")
        # A host may refuse the revisions' refs, which only help readers (P2).
        if all_refspecs[0] in revision_push.list_accepted_refspecs(result):
            record.register_write(replayed, is_pushed=True)
            return None
    message = f"The remote did not accept the record: {format_git_error(result)}"
    if is_branch_forbidden(result):
        return Unfinished("push-failed", message, OWN_BRANCH_ADVICE)
    return Unfinished("push-failed", message, "Fix the git error, then run `council sync`.")


def _is_revision(pending_entry: PendingEntry) -> bool:
    return pending_entry.file.startswith((b'---\nkind: "proposal"', b'---\nkind: "revision"'))
