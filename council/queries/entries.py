"""Log entries as every output shows them."""

from bisect import bisect_right
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct

from council.protocol.entry import COUNCIL_THREAD
from council.protocol.entry_codec import KINDS
from council.protocol.model import EntryHeader, LogEntry
from council.protocol.record_paths import get_entry_path
from council.protocol.replay import decode_log_entry
from council.protocol.state import State

_COMMON_FIELDS = ("kind", "council", "author", "at", "nonce", "text")
_SUMMARY_FIELDS = ("member", "stance", "action", "choice", "outcome", "name")


class EntryView(Struct):
    """An entry in a command's result.

    `facts` holds its kind-specific fields. `summary` is one line of its author's text.
    """

    id: str
    kind: str
    author: str
    at: datetime
    summary: str
    text: str
    facts: dict[str, Any]
    key: str
    commit: str | None
    path: str
    proposal: str | None
    transcript: str | None
    void: str | None
    disowned: bool
    unsent: bool


class EventView(Struct, gc=False):
    """An entry in a timeline. `about` is the slug or id of its thread, unless it starts that.

    `conditions` are those of the distillation that an escalation reports on. `text` is the
    entry's body or, if that is a whole charter, the reason of its decree or "".
    """

    header: EntryHeader
    action: str
    about: str
    void_reason: str
    transcript_path: str
    commit: str
    has_own_page: bool
    text: str
    is_decree: bool
    conditions: list[str] = []


def build_entry_view(state: State, log_entry: LogEntry) -> EntryView:
    header, fields = log_entry.header, get_entry_fields(log_entry)
    is_charter = header.kind == "genesis" or fields.get("amends")
    text = fields.get("title") or ("" if is_charter else header.text)
    if decree := fields.get("decree"):
        text = f"By decree: {decree}"
    parts = (*map(fields.get, _SUMMARY_FIELDS), fields.get("ratify") and "ratify", text)
    summary = ": ".join(str(part) for part in parts if part)
    return EntryView(
        id=header.id,
        kind=header.kind,
        author=header.author,
        at=header.at,
        summary=" ".join(summary[:400].split())[:200],
        text=header.text,
        facts=fields,
        key=header.fingerprint,
        commit=log_entry.commit or None,
        path=get_entry_path(header.position, header.id, header.kind),
        proposal=log_entry.thread if log_entry.thread in state.proposals else None,
        transcript=log_entry.transcript_path or None,
        void=log_entry.void_reason or None,
        disowned=not state.is_effective(header),
        unsent=not log_entry.commit,
    )


def build_event_view(state: State, entry_id: str) -> EventView:
    log_entry = state.log[entry_id]
    kind = "" if log_entry.void_reason else log_entry.header.kind
    is_downgraded = kind == "objection" and entry_id in state.disagreements
    decree = state.decisions.get(entry_id) if kind == "proposal" else None
    is_charter = kind == "genesis" or (
        kind in ("proposal", "revision") and state.proposals[log_entry.thread].subject == "charter"
    )
    return EventView(
        log_entry.header,
        describe_action(log_entry),
        "" if log_entry.thread in (COUNCIL_THREAD, entry_id) else log_entry.thread,
        log_entry.void_reason,
        log_entry.transcript_path,
        log_entry.commit,
        bool(log_entry.transcript_path) or is_downgraded or kind in ("disagreement", "convene"),
        decree.header.text if decree else "" if is_charter else log_entry.header.text,
        bool(decree),
        state.distillations[log_entry.thread].escalate_if if kind == "escalation" else [],
    )


def find_revision_number(state: State, header: EntryHeader) -> int:
    """Return the number, from 1, of the revision that was the latest when `header` was recorded.

    Return 0 if the entry is not about a proposal, or its proposal has a single revision.
    """
    proposal = state.proposals.get(state.log[header.id].thread)
    if not proposal or len(proposal.revisions) == 1:
        return 0
    return bisect_right(proposal.revisions, header.position, key=lambda r: r.header.position)


def find_revision_id(state: State, header: EntryHeader) -> str:
    """Return the id of the revision that `find_revision_number` gives, or ""."""
    if not (number := find_revision_number(state, header)):
        return ""
    return state.proposals[state.log[header.id].thread].revisions[number - 1].header.id


def get_entry_fields(log_entry: LogEntry) -> dict[str, Any]:
    """Return the kind-specific fields of the entry, as JSON values."""
    fields = msgspec.to_builtins(decode_log_entry(log_entry))
    return {name: value for name, value in fields.items() if name not in _COMMON_FIELDS}


def describe_action(log_entry: LogEntry) -> str:
    """Return what the author did. It may name a member or a class, and has no other user text."""
    if log_entry.void_reason:
        return f"wrote a void {log_entry.header.kind}"
    return KINDS[log_entry.header.kind].label or decode_log_entry(log_entry).describe_action()


def get_subject_title(state: State, subject: str) -> str:
    """Return the title of the proposal or entry with the slug or id `subject`."""
    if titled := state.proposals.get(subject) or state.disagreements.get(subject):
        return titled.title
    header = state.log[subject].header
    return f"{header.author}’s {header.kind}"
