"""One write: build the entries, save them to the outbox, fetch, and send them (R10)."""

from collections.abc import Callable, Sequence
from functools import cache

from council.errors import CouncilError, Refused, Unfinished, Unsynced
from council.git.transport import OWN_BRANCH_ADVICE
from council.protocol.entry import Entry
from council.protocol.preconditions import make_slug_reassigned_error
from council.protocol.record_paths import shorten_id
from council.protocol.state import State
from council.record.outbox import Outbox
from council.record.revision_push import HOOK_REFUSED
from council.record.sync import PushResult
from council.services.deferred_write import defer_if_passkey
from council.services.send import send_entries
from council.services.session import Session
from council.services.transaction import Transaction, WriteResult
lazy from council.queries.proposals import list_record_reasons

_RETRYABLE_CODES = (
    *("push-failed", "git-fetch", "git-timeout", "not-saved", "locked", "bad-cache"),
    *("rewritten", "other-council", "newer-format"),
)


def run_transaction(
    session: Session,
    add_entries: Callable[[Transaction], object],
    fetch: bool = True,
    branches: Sequence[str] = (),
) -> Transaction:
    """Record and send the entries that `add_entries` adds, and return the transaction.

    The entries are saved before any network call (R10). If the fetch then moves the record, a
    governed branch or one of `branches`, `add_entries` runs again, so it must be repeatable. If it
    raises, nothing is recorded. Raise `Unsynced` if the entries are saved but sending fails.
    """
    return _TransactionRunner(session, add_entries).run_to_completion(fetch, branches)


def write_entry(session: Session, build_entry: Callable[[State], Entry]) -> WriteResult:
    """Record the one entry that `build_entry` returns. Raise as `run_transaction` does."""

    def add_entries(transaction: Transaction) -> None:
        transaction.add_entry(build_entry(transaction.state))

    return run_transaction(session, add_entries).get_result()


def add_gate_notes(session: Session, result: WriteResult) -> WriteResult:
    """Return `result` with the reasons that still block its proposal prepended to `notes`."""
    state = session.get_state_with_unsent([session.member])
    if proposal := state.proposals.get(result.slug or ""):
        blockers = [
            reason.message for reason in list_record_reasons(state, proposal, session.now())
        ]
        clear_note = (
            "It is enacted." if proposal.enacted else "Nothing on the record holds it back."
        )
        result.notes = [*(blockers or [clear_note]), *result.notes]
    return result


class _TransactionRunner:
    """Builds, saves and sends one transaction. Use an instance once."""

    def __init__(self, session: Session, add_entries: Callable[[Transaction], object]) -> None:
        self._session, self._add_entries = session, add_entries
        self._repo, self._record = session.repo, session.record
        self._is_online = session.sync_enabled and bool(self._repo.remote_url)
        # Cached, so that a second build does not prompt again.
        self._confirm = cache(session.confirm) if session.confirm else None
        self._replaced_refs: dict[str, str | None] = {}

    def run_to_completion(self, fetch: bool, branches: Sequence[str]) -> Transaction:
        """Return the transaction. Raise `Unsynced` if it is saved but sending fails."""
        if fetch and self._is_online:
            transaction = self._save_then_fetch(branches)
        else:
            transaction = self._save_entries(self._build_transaction())
        if transaction.pending_entries and (self._is_online or self._record.is_local):
            self._send_transaction(transaction)
        return transaction

    def _build_transaction(self, previous: Transaction | None = None) -> Transaction:
        session = self._session
        session.get_state()
        self._record.get_trusted_branch()
        excluded = [pending.name for pending in previous.pending_entries] if previous else []
        state = session.get_state_with_unsent([session.member], excluded).create_fork()
        signer = session.identity.get_signer(state)  # An unsent rotation revokes the old key.
        now, nonce = (previous.now, previous.nonce) if previous else (session.now(), None)
        transaction = Transaction(state, session.member, signer, now, nonce, self._confirm)
        self._add_entries(transaction)
        defer_if_passkey(transaction)
        return transaction

    def _save_entries(
        self, transaction: Transaction, previous: Transaction | None = None
    ) -> Transaction:
        """Save `transaction` in the outbox, replacing `previous`, unless it commits directly."""
        outbox = Outbox(self._repo, transaction.member)
        replaced = previous.pending_entries if previous else []
        for ref, commit in transaction.refs.items():
            self._replaced_refs[ref] = self._repo.get_ref(ref)
            self._repo.set_ref(ref, commit)
        for pending_entry, old_entry in zip(transaction.pending_entries, replaced, strict=False):
            pending_entry.name = old_entry.name
            if pending_entry.payload == old_entry.payload:
                pending_entry.signature = old_entry.signature
        if self._is_online or not self._record.is_local:
            # An overseer's key may prompt, so it signs here only if sending fails.
            is_prompting = (
                transaction.state.is_overseer(transaction.member)
                and not transaction.signer.is_in_process
            )
            signer = None if is_prompting and self._is_online else transaction.signer
            try:
                outbox.add_entries(
                    [pending for pending in transaction.pending_entries if not pending.signature],
                    signer,
                )
            except CouncilError:
                self._discard_transaction(transaction)
                raise
        for old_entry in replaced[len(transaction.pending_entries) :]:
            outbox.remove_entry(old_entry)
        return transaction

    def _save_then_fetch(self, branches: Sequence[str]) -> Transaction:
        try:
            transaction = self._build_transaction()
        except CouncilError as refusal:  # The cause may be a stale clone.
            try:
                self._record.fetch_and_verify(branches)
            except Unfinished as error:
                raise (error if refusal.code == "not-found" else refusal) from None
            return self._save_entries(self._build_transaction())
        self._save_entries(transaction)
        tips = self._get_tips(branches)
        try:
            self._record.fetch_and_verify(branches)
        except Unfinished as error:
            if not transaction.pending_entries:
                return transaction
            raise self._save_as_unsent(transaction, error) from None
        except Refused:
            self._discard_transaction(transaction)
            raise
        if self._get_tips(branches) == tips:
            return transaction
        return self._rebuild_transaction(transaction)

    def _get_tips(self, branches: Sequence[str]) -> list[str | None]:
        names = [*self._record.state.governed_branches, *branches]
        return [self._record.offered_head, *map(self._repo.get_tracking_tip, names)]

    def _rebuild_transaction(self, previous: Transaction) -> Transaction:
        """Replace `previous` with a transaction that is built on the fetched state."""
        outbox = Outbox(self._repo, previous.member)
        saved_names = {pending.name for pending in previous.pending_entries}
        with outbox.acquire_lock():
            if not saved_names.issubset(outbox.list_names()):
                return previous  # Another process of this member has sent it.
            try:
                self._restore_refs()
                transaction = self._build_transaction(previous)
                self._check_same_proposal(previous)
                return self._save_entries(transaction, previous)
            except CouncilError:
                self._discard_transaction(previous)
                raise

    def _check_same_proposal(self, previous: Transaction) -> None:
        """Raise if a slug of an unsent proposal now names another member's proposal."""
        state = self._record.state
        for log_entry in previous.log_entries:
            before = previous.state.proposals.get(log_entry.thread)
            after = state.proposals.get(log_entry.thread)
            if not (before and after) or log_entry.header.kind == "proposal":
                continue
            if before.revisions[0].header.id != after.revisions[0].header.id:
                raise make_slug_reassigned_error(state, log_entry.thread)

    def _send_transaction(self, transaction: Transaction) -> None:
        try:
            push_result = send_entries(
                self._session, transaction.pending_entries, self._session.sync_enabled
            )
        except CouncilError as error:
            unsent = [
                pending
                for pending in transaction.pending_entries
                if pending.id not in self._record.state.log
            ]
            is_retryable = self._is_online and error.code in _RETRYABLE_CODES
            # Once they are signed and saved, no error may say that nothing was recorded.
            if unsent and not (is_retryable or unsent[0].signature):
                self._discard_transaction(transaction)
                raise
            raise self._save_as_unsent(transaction, error) from None
        self._apply_push_result(transaction, push_result)

    def _save_as_unsent(self, transaction: Transaction, error: CouncilError) -> Unsynced:
        """Sign the outbox entries that are still unsigned, and return the error to raise."""
        unsigned = [
            pending
            for pending in transaction.pending_entries
            if pending.name and not pending.signature
        ]
        Outbox(self._repo, transaction.member).add_entries(unsigned, transaction.signer)
        ids = tuple(pending_entry.id for pending_entry in transaction.pending_entries)
        message = f"The entry {shorten_id(ids[-1])} is saved here, but not sent. {error.message}"
        advice = f"Run `council sync --as {transaction.member}`. Do not write it again."
        advice = error.next if error.next == OWN_BRANCH_ADVICE else advice
        return Unsynced("unsynced", message, advice, ids)

    def _apply_push_result(self, transaction: Transaction, push_result: PushResult) -> None:
        state = self._session.get_state()
        for draft in push_result.drafts:
            error, draft_note = draft.error, f"The text is kept in {draft.path}."
            if all(pending_entry.id != draft.id for pending_entry in transaction.pending_entries):
                transaction.notes.append(
                    f"An earlier entry was not sent: {error.message} {draft_note}"
                )
                continue
            self._restore_refs()
            if error.code == HOOK_REFUSED:
                draft.path.unlink(missing_ok=True)
                raise error
            raise Refused(error.code, f"{error.message} {draft_note}", error.next)
        for log_entry in transaction.log_entries:
            if log_entry.header.id not in state.log:  # Another process took it from the outbox.
                message = f"The entry {shorten_id(log_entry.header.id)} did not reach the record."
                advice = "See `council status` for unsent entries and drafts."
                raise Refused("not-sent", message, advice)
            log_entry.commit = state.log[log_entry.header.id].commit
        transaction.synced = self._is_online and not self._record.is_local
        transaction.notes += push_result.notes
        transaction.url = push_result.url

    def _discard_transaction(self, transaction: Transaction) -> None:
        for pending_entry in transaction.pending_entries:
            Outbox(self._repo, transaction.member).remove_entry(pending_entry)
        self._restore_refs()

    def _restore_refs(self) -> None:
        while self._replaced_refs:
            self._repo.set_ref(*self._replaced_refs.popitem())
