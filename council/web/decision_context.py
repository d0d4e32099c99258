"""The variables of an overseer's inbox page, and of the card of one item."""

from itertools import islice

from council.protocol.record_paths import shorten_id
from council.protocol.state import State
from council.queries.entries import build_event_view
from council.queries.inbox_items import InboxItemView
from council.services.passkey_decisions import OPTIONAL_REASON_METHODS, is_signable
from council.web.page_context import Variables, list_events, summarize_proposal
from council.web.proposal_context import build_interdiff, build_revision_diff
from council.web.snapshot import Snapshot

MAX_RECENT_EVENTS = 5


def build_decision_context(snapshot: Snapshot, member: str, item_id: str | None) -> Variables:
    """Return the inbox of `member` and, if `item_id` is given, its card.

    If that item has left the inbox, the card is that of the item which now has the same subject.
    """
    state, items = snapshot.state, snapshot.list_inbox_items(member)
    if not item_id:
        return {"member": member, "items": items}
    item = next((item for item in items if item.id == item_id), None)
    is_stale, entry_id = item is None, _find_subject_entry(state, item_id)
    thread_id = state.log[entry_id].thread if entry_id else ""
    if is_stale and entry_id:
        subjects = (thread_id, entry_id)
        item = next((item for item in items if (item.slug or item.subject) in subjects), None)
    proposal = state.proposals.get(item.slug if item else thread_id)
    recent_ids = list(state.get_index(f"thread/{thread_id}"))[-MAX_RECENT_EVENTS:]
    return {
        "member": member,
        "items": [other for other in items if other is not item],
        "is_stale": is_stale,
        "subject": proposal.slug if proposal else entry_id,
        "proposal": proposal and summarize_proposal(snapshot, proposal),
        "recent_events": list_events(state, recent_ids) if is_stale else [],
        "card": item and _build_card(snapshot, item, entry_id),
    }


def _find_subject_entry(state: State, item_id: str) -> str:
    """Return the id of the entry whose short id starts `item_id`, or "" if there is not one."""
    prefix = shorten_id(item_id)
    is_id = prefix != item_id and prefix.isascii() and prefix.isalnum()
    matches = list(islice(state.log.iter_keys(prefix), 2)) if is_id else []
    return matches[0] if len(matches) == 1 else ""


def _build_card(snapshot: Snapshot, item: InboxItemView, linked_entry_id: str) -> Variables:
    state = snapshot.state
    revisions = state.proposals[item.slug].revisions if item.slug else []
    latest = revisions[-1] if revisions else None
    linked = next((r for r in revisions[:-1] if r.header.id == linked_entry_id), None)
    diff = build_revision_diff(snapshot, latest) if latest else None
    buttons = [choice for choice in item.choices if is_signable(item, choice)]
    commands = {item.next: ""} | {choice.command: choice.consequence for choice in item.choices}
    for choice in buttons:
        del commands[choice.command]
    return {
        "item": item,
        "revision": latest and latest.header,
        "revision_number": len(revisions),
        "target": latest and latest.target,
        "diff": diff,
        "is_incomplete": bool(diff and diff.has_missing_content),
        "content_matches": snapshot.describe_content_matches(latest.header.id) if latest else [],
        "linked_revision_id": linked and linked.header.id,
        "interdiff": linked and latest and build_interdiff(snapshot, linked, latest),
        "conditions": item.subject in state.log
        and build_event_view(state, item.subject).conditions,
        "buttons": buttons,
        "optional_reason_methods": OPTIONAL_REASON_METHODS,
        "commands": commands,
    }
