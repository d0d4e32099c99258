"""Answer an inbox item with commits that a browser signs (H4).

No lock is held, and nothing is saved, while the overseer is prompted. A commit names its parent,
so a signature is valid only on the head at which the item was found in the inbox.
"""

from datetime import datetime
from typing import NamedTuple, override

from council.errors import BadInput, Refused
from council.git.repository import Repo
from council.protocol.state import State
from council.queries.choices import ChoiceView
from council.queries.inbox_items import InboxItemView
from council.queries.passkeys import PasskeyView
from council.record.outbox import Outbox, PendingEntry
from council.record.sync import EntrySender
from council.services.after_send import run_after_send
from council.services.deferred_write import capture_transaction
from council.services.identity import Identity
from council.services.inbox import list_member_items
from council.services.session import Session
from council.services.transaction import WriteResult
from council.services.write import add_gate_notes
from council.signing.passkeys import Assertion, PasskeySigner, SignatureRequiredError
from council.signing.signers import Signer

MAX_PREPARATION_ATTEMPTS = 10
OPTIONAL_REASON_METHODS = ("ratify", "withdraw")
# The only effect of each is its first transaction. `merge` and `publish` push with no signature.
_SIGNABLE_METHODS = frozenset(
    {
        *("ratify", "veto", "decide", "withdraw", "release", "acknowledge", "repair"),
        *("convene", "close", "accept", "engage", "reconsider"),
    }
)


def is_signable(item: InboxItemView, choice: ChoiceView) -> bool:
    """Return whether a passkey can carry out `choice`. A rewritten record needs a terminal (R7)."""
    return choice.method in _SIGNABLE_METHODS and item.code != "repair"


class _PreparedWrite(NamedTuple):
    """A transaction that was built on `head`. It has no state, so it outlives its session."""

    head: str | None
    entries: list[PendingEntry]
    sent_at: datetime
    result: WriteResult


class _HeadMovedError(Exception):
    """The record's head is not the one on which the write was prepared."""


class _PasskeyIdentity(Identity):
    def __init__(self, repo: Repo, member: str, signer: PasskeySigner) -> None:
        super().__init__(repo, member, None, interactive=False)
        self._passkey_signer = signer

    @override
    def get_signer(self, state: State) -> Signer:
        return self._passkey_signer


class PasskeyDecision:
    """The choice `choice_name` on the item `item_id`, with `text` as its reason or response.

    Call `record_entries` until it returns, and `add_assertion` each time that it asks for one.
    """

    def __init__(self, passkey: PasskeyView, item_id: str, choice_name: str, text: str) -> None:
        self.passkey = passkey
        self._item_id, self._choice_name, self._text = item_id, choice_name, text.strip()
        self._signer = PasskeySigner(passkey.public, passkey.fingerprint)
        self._write: _PreparedWrite | None = None
        self._unsigned_payload = b""
        self.signature_count = 0
        """The number of signatures made on the current head. It is reset by a lost race."""

    @property
    def entry_count(self) -> int:
        """The number of signatures that the decision needs."""
        return len(self._write.entries) if self._write else 0

    def add_assertion(self, assertion: Assertion, origin: str) -> None:
        """Add the signature that was last asked for. Raise `Refused` if it is invalid."""
        self._signer.add_assertion(self._unsigned_payload, assertion, origin)
        self.signature_count += 1

    def record_entries(self, session: Session) -> WriteResult:
        """Commit and push the decision. `session` is a `Council`, and now acts as the overseer.

        Raise `SignatureRequiredError` for the next commit to sign, `Refused` (`item-changed`) if
        the item has left the inbox, and otherwise as the choice's method does.
        """
        session.require_network("serve")
        session.identity = _PasskeyIdentity(session.repo, self.passkey.member, self._signer)
        session.get_state(fetch=not self._write)
        for _ in range(MAX_PREPARATION_ATTEMPTS):
            head = session.record.get_trusted_branch().head
            choice = self._find_choice(session)
            if not self._write or head != self._write.head:
                self._write, self.signature_count = self._prepare_write(session, choice, head), 0
            try:
                return self._send_write(session, self._write)
            except SignatureRequiredError as request:
                self._unsigned_payload = request.payload
                raise
            except _HeadMovedError:
                continue
        message = f"The record moved during each of {MAX_PREPARATION_ATTEMPTS} attempts."
        raise Refused("record-busy", message, "Try again.")

    def _find_choice(self, session: Session) -> ChoiceView:
        items = list_member_items(
            session.record, session.record.state, self.passkey.member, session.now()
        )
        for item in (item for item in items if item.id == self._item_id):
            for choice in (choice for choice in item.choices if choice.name == self._choice_name):
                if not is_signable(item, choice):
                    raise _build_terminal_error(choice)
                return choice
        raise _build_changed_error()

    def _prepare_write(
        self, session: Session, choice: ChoiceView, head: str | None
    ) -> _PreparedWrite:
        values = dict.fromkeys(choice.inputs, self._text)
        if values and not self._text:
            message = f"“{choice.label}” needs a {choice.inputs[0]}."
            raise BadInput("no-reason", message, "Write one, and choose again.")
        if choice.method in OPTIONAL_REASON_METHODS:
            values["reason"] = self._text
        method = getattr(session, choice.method)
        try:
            transaction = capture_transaction(lambda: method(**choice.arguments, **values))
        except SignatureRequiredError:  # A repair that abandons a head has no transaction.
            raise _build_terminal_error(choice) from None
        if not (transaction and transaction.pending_entries):
            raise _build_changed_error()
        return _PreparedWrite(
            head, transaction.pending_entries, transaction.now, transaction.get_result()
        )

    def _send_write(self, session: Session, write: _PreparedWrite) -> WriteResult:
        def get_signer(_: State) -> Signer:
            if session.record.replayed.head != write.head:
                raise _HeadMovedError
            return self._signer

        push_result = EntrySender(
            session.record,
            Outbox(session.repo, self.passkey.member),
            get_signer,
            lambda: write.sent_at,  # A fixed date, so that each call builds the same commits.
            write.entries,
            includes_outbox=False,
        ).send_entries()
        if push_result.drafts:  # It depends on an entry in the overseer's outbox.
            raise push_result.drafts[0].error
        run_after_send(session, push_result, is_pushed=session.has_remote)
        result = write.result
        result.commit, result.synced = session.get_state().log[result.id].commit, session.has_remote
        result.notes += push_result.notes
        return result if result.kind == "veto" else add_gate_notes(session, result)


def _build_changed_error() -> Refused:
    message = "This item has changed or was decided, so nothing was recorded."
    return Refused("item-changed", message, "Reload its page to see what is new.")


def _build_terminal_error(choice: ChoiceView) -> Refused:
    return Refused("needs-terminal", f"“{choice.label}” needs a terminal.", choice.command)
