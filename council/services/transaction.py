"""Entries that are written together, each checked against the state after the previous one."""

import os
from collections.abc import Callable, Sequence
from datetime import datetime

import msgspec
from msgspec import Struct

from council.errors import BadInput
from council.protocol import entry_codec, replay
from council.protocol.entry import Entry
from council.protocol.front_matter import MAX_FILE_BYTES
from council.protocol.model import LogEntry, Proposal
from council.protocol.preconditions import list_seen_ids
from council.protocol.record_paths import shorten_id
from council.protocol.secrets import refuse_secrets
from council.protocol.state import State
from council.record import commit_writer
from council.record.outbox import PendingEntry
from council.services.lookup import resolve_entry_id
from council.signing.signers import Signer


class WriteResult(Struct):
    """The result of a write. `commit` is None while the entry is in the outbox.

    `notes` describe the next steps. `author` is the member who signed. `branch` is set for a
    revision of a change.
    """

    id: str
    kind: str
    commit: str | None
    synced: bool
    slug: str | None = None
    notes: list[str] = []
    url: str | None = None
    author: str | None = None
    branch: str | None = None


class Transaction:
    """The entries of one write, not yet saved.

    `state` includes the member's unsent entries and those added here. `refs` are the git refs to
    set when the entries are saved. Two transactions with the same `now` and `nonce` give the same
    ids to the same entries.
    """

    def __init__(
        self,
        state: State,
        member: str,
        signer: Signer,
        now: datetime,
        nonce: int | None = None,
        confirm: Callable[[str], bool] | None = None,
    ) -> None:
        self.confirm = confirm
        self.state, self.member, self.signer, self.now = state, member, signer, now
        self.fingerprint = signer.fingerprint
        self.nonce = int.from_bytes(os.urandom(8)) if nonce is None else nonce
        self.pending_entries: list[PendingEntry] = []
        self.log_entries: list[LogEntry] = []
        self.refs: dict[str, str] = {}
        self.notes: list[str] = []
        self.synced = False
        self.url: str | None = None

    def add_entry(self, entry: Entry, *attachments: bytes) -> LogEntry:
        """Check `entry`, apply it to `state` and return its log entry.

        Raise `BadInput` if it is malformed, or `Refused` if a rule forbids it.
        """
        nonce = f"{self.nonce ^ len(self.pending_entries):016x}"
        pending_entry = build_pending_entry(
            entry, self.state.id, self.member, self.now, attachments, nonce
        )
        checked_entry = commit_writer.judge_pending_entry(
            self.state, pending_entry, self.fingerprint
        )
        pending_entry.seen_ids = list_seen_ids(self.state, entry)
        self.pending_entries.append(pending_entry)
        self.log_entries.append(log_entry := replay.append_entry(self.state, checked_entry))
        return log_entry

    def get_result(self, log_entry: LogEntry | None = None) -> WriteResult:
        """Return the result for `log_entry` (default: the last). Call this after sending.

        A baseline only accompanies the entry before it, so it is never the default.
        """
        log_entry = log_entry or next(
            added for added in reversed(self.log_entries) if added.header.kind != "baseline"
        )
        header, proposal = log_entry.header, self.state.proposals.get(log_entry.thread)
        is_revision = proposal and proposal.latest_revision.header.id == header.id
        return WriteResult(
            header.id,
            header.kind,
            log_entry.commit or None,
            self.synced,
            proposal.slug if proposal else None,
            self.notes,
            self.url,
            header.author,
            (proposal.latest_revision.branch or None) if proposal and is_revision else None,
        )


def build_pending_entry(
    entry: Entry,
    council_id: str,
    author: str,
    now: datetime,
    attachments: Sequence[bytes] = (),
    nonce: str = "",
) -> PendingEntry:
    """Fill in the header fields of `entry`, validate it and return it encoded but unsigned.

    Raise `BadInput` if a field is invalid, or if the entry or an attachment contains a secret.
    """
    entry.council, entry.author, entry.nonce = council_id, author, nonce or os.urandom(8).hex()
    entry.at = now.replace(microsecond=0)
    try:
        msgspec.convert(msgspec.to_builtins(entry), type(entry))
    except msgspec.ValidationError as error:
        raise _convert_validation_error(error) from None
    if entry.max_text_length != MAX_FILE_BYTES:  # A charter is stored byte for byte.
        entry.text = entry.text.replace("\r\n", "\n").strip()
    entry_codec.validate_entry(entry)
    try:
        encoded = entry_codec.encode_entry(entry)
    except UnicodeEncodeError as error:
        message = (
            f"The {entry.kind} contains {error.object[error.start]!a}, which is not valid UTF-8."
        )
        raise BadInput("not-utf8", message, "Convert the text to UTF-8.") from None
    if b"\0" in encoded:
        raise BadInput("not-utf8", "The text contains NUL bytes.", "Remove them.")
    for content in (encoded, *attachments):
        refuse_secrets(content)
    return PendingEntry(encoded, list(attachments))


def choose_revision(transaction: Transaction, proposal: Proposal, revision: str | None) -> str:
    """Return the id of the revision that the member has read (P3).

    Raise `BadInput` if `proposal` has several revisions, `revision` is not given and the member
    does not confirm the latest.
    """
    latest_id, revision_count = proposal.latest_revision.header.id, len(proposal.revisions)
    if revision:
        return resolve_entry_id(transaction.state, revision) if revision != proposal.slug else ""
    question = (
        f"`{proposal.slug}` is at revision {revision_count}, {shorten_id(latest_id)}. Have "
        "you read it?"
    )
    if revision_count > 1 and not (transaction.confirm and transaction.confirm(question)):
        raise BadInput(
            "which-revision",
            f"`{proposal.slug}` has {revision_count} revisions, so say which one you have read.",
            f"Read `council show {proposal.slug}`, then add --revision {shorten_id(latest_id)}.",
        )
    return latest_id


def _convert_validation_error(error: msgspec.ValidationError) -> BadInput:
    problem, _, field_path = str(error).partition(" - at `$.")
    field = field_path.rstrip("`") or "entry"
    if "matching regex" in problem:
        problem = "It contains a line break or another forbidden character"
    return BadInput("bad-value", f"Invalid `{field}`. {problem}.", f"Correct `{field}`.")
