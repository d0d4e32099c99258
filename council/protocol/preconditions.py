"""Bind an unsent entry to what its author saw (R10). Sync checks this, and replay does not."""

from collections.abc import Collection, Iterator
from datetime import timedelta

from council.errors import Refused
from council.protocol.entry import Entry
from council.protocol.model import EntryHeader
from council.protocol.record_paths import shorten_id
from council.protocol.replay import decode_log_entry
from council.protocol.state import State

MAX_CLOCK_SKEW = timedelta(seconds=60)


def list_seen_ids(state: State, entry: Entry) -> list[str]:
    """Return the ids in `state` that decide what `entry` means, for `check_preconditions`."""
    proposal_headers = (
        state.proposals[slug].revisions[0].header for slug in list_slugs(state, entry)
    )
    return [header.id for header in (*proposal_headers, *_iter_superseding(state, entry))]


def check_preconditions(state: State, entry: Entry, seen_ids: Collection[str] | None) -> None:
    """Raise `Refused` if `entry` would mean something else in `state` than when it was written.

    `seen_ids` is None for an entry that was stored without them. Its date alone then orders it.
    """
    assert entry.at
    for slug in list_slugs(state, entry) if seen_ids is not None else ():
        if state.proposals[slug].revisions[0].header.id not in (seen_ids or ()):
            raise make_slug_reassigned_error(state, slug)
    earliest = entry.at + (timedelta(seconds=1) if seen_ids is None else -MAX_CLOCK_SKEW)
    for later_header in _iter_superseding(state, entry):
        if later_header.at >= earliest and later_header.id not in (seen_ids or ()):
            short_id = shorten_id(later_header.id)
            raise Refused(
                "superseded",
                f"{entry.author} has signed the {later_header.kind} {short_id} in another clone, "
                f"which supersedes this {entry.kind}.",
                f"Read `council show {short_id}`, and write it again if it still holds.",
            )


def make_slug_reassigned_error(state: State, slug: str) -> Refused:
    """Return the error for an entry whose `slug` now names a different proposal."""
    return Refused(
        "slug-reassigned",
        f"`{slug}` now names a proposal by {state.proposals[slug].proposer}, and not the one that "
        "this entry was written about.",
        f"Read `council show {slug}`, and write the entry again if it applies.",
    )


def list_slugs(state: State, entry: Entry) -> list[str]:
    """Return the slugs of the proposals in `state` that `entry` names."""
    values = [getattr(entry, field, None) for field in ("proposal", "on", "by")]
    return [
        value
        for value in (*values, *getattr(entry, "after", ()))
        if value and value in state.proposals
    ]


def _iter_superseding(state: State, entry: Entry) -> Iterator[EntryHeader]:
    """Yield the author's effective entries that would replace `entry` if they came after it."""
    if type(entry).is_superseded_by is Entry.is_superseded_by:
        return
    for log_entry in state.get_thread(entry.get_thread_id(state)):
        is_own = log_entry.header.author == entry.author and state.is_effective(log_entry.header)
        if (
            is_own
            and not log_entry.void_reason
            and entry.is_superseded_by(decode_log_entry(log_entry))
        ):
            yield log_entry.header
