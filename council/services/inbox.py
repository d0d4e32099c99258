"""The inbox with what git adds to the record: landings, conflicts and a record to repair (H1)."""

from datetime import datetime

from msgspec.structs import replace

from council.protocol.state import State
from council.queries import inbox
from council.queries.choices import ChoiceView
from council.queries.inbox_items import InboxItemView, add_commands
from council.queries.overseer_inbox import build_fault_item
from council.record.store import Record
from council.services.live_status import RecordFault, StatusResolver


def list_member_items(
    record: Record, state: State, member: str, now: datetime
) -> list[InboxItemView]:
    """Return every item of `member`, weightiest first. This neither fetches nor needs a key."""
    resolver = StatusResolver(record, state, lambda: now)
    landed = resolver.find_landed(state.get_index("open-proposals"))
    items = inbox.list_items(state, member, now, landed, resolver.find_conflict)
    if not state.is_overseer(member):
        return items
    faults = (fault for fault in resolver.faults if not fault.is_breach)
    return [add_commands(_build_repair_item(record, fault), member) for fault in faults] + items


def _build_repair_item(record: Record, fault: RecordFault) -> InboxItemView:
    # The subject is the last verified head, which stays the same while others write to the fork.
    subject = record.replayed.head or ""
    if fault.code == "drift":
        item = build_fault_item("drift", fault.message, "", record.state.genesis.charter)
        consequence = "The sealed charter replaces the edited file."
        choice = ChoiceView("publish", "p", "Publish", consequence, "publish", {})
        return replace(item, subject=fault.commit or subject, choices=[choice])
    return build_fault_item("repair", fault.message, subject, fault.code)
