"""MCP's reading tools, truncated to a size that clients accept. Each truncation is reported."""

from collections.abc import Callable
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import asdict, replace

from council.api import Council
from council.errors import Unfinished
from council.protocol.record_paths import shorten_id
from council.queries.disagreements import DisputeView
from council.queries.entries import EntryView
from council.queries.results import DisagreementsResult, InboxResult, LogResult, ShowResult
from council.text import truncate_text

PAGE_LENGTH = 30_000
MAX_THREAD_ENTRIES = 20
MAX_INBOX_ITEMS = 30
MAX_PATHS = 100
_EXCERPT_LENGTH = 600


class Resource(Struct, frozen=True):
    description: str
    read: Callable[[Council], object]


class PageResult(ShowResult):
    """If `next_offset` is set, the diff or the transcript continues at that offset."""

    next_offset: int | None = None
    left_out: list[str] = []


def _list_open_disagreements(council: Council) -> DisagreementsResult:
    register = council.disagreements()
    open_dispositions = ("blocking-objection", "standing")
    matches = [
        dispute for dispute in register.disagreements if dispute.disposition in open_dispositions
    ]
    _truncate_disputes(matches)
    return replace(register, disagreements=matches)


RESOURCES = {
    "council://charter": Resource(
        "The sealed charter. Each of its lines has an id that an objection can cite.",
        lambda council: council.charter(),
    ),
    "council://disagreements": Resource(
        "Every open objection, then those of the latest 50 disagreements that still stand.",
        _list_open_disagreements,
    ),
    "council://roster": Resource(
        "The members with their roles and mandates, and what each class of proposal needs.",
        lambda council: council.roster(),
    ),
}


def read_page(council: Council, subject: str, offset: int) -> object:
    """Return the resource, proposal or entry `subject`, with its long text from `offset`."""
    _try_fetch(council)
    if subject in RESOURCES:
        return RESOURCES[subject].read(council)
    result, end = PageResult(**asdict(council.show(subject))), offset + PAGE_LENGTH
    if (length := len(result.diff or result.transcript or "")) > end:
        result.next_offset = end
        result.left_out.append(f"{length - end:,} more characters: read on from offset {end}.")
    result.diff = result.diff and result.diff[offset:end]
    result.transcript = result.transcript and result.transcript[offset:end]
    if (omitted_count := len(result.thread) - MAX_THREAD_ENTRIES) > 0:
        result.left_out.append(
            f"{omitted_count:,} earlier entries of the thread: `search` finds them."
        )
    result.thread = [_truncate_entry(entry) for entry in result.thread[-MAX_THREAD_ENTRIES:]]
    result.entry.facts.pop("changes", None)  # The proposal and the diff repeat them.
    _truncate_disputes(result.proposal.objections if result.proposal else [])
    if result.proposal and (omitted_count := len(result.proposal.changes) - MAX_PATHS) > 0:
        result.left_out.append(f"{omitted_count:,} more changed paths: the diff has them all.")
        result.proposal.changes = result.proposal.changes[:MAX_PATHS]
    return result


def read_inbox(council: Council) -> InboxResult:
    """Return the most urgent items of the inbox, with their quotations truncated."""
    result = council.inbox()
    if (omitted_count := len(result.items) - MAX_INBOX_ITEMS) > 0:
        result.notes.append(f"{omitted_count:,} less urgent items appear as you answer these.")
    result.items = result.items[:MAX_INBOX_ITEMS]
    for item in result.items:
        for view in item.views:
            view.text = _truncate_with_hint(view.text, item.subject)
    return result


def search_entries(council: Council, words: str, limit: int) -> LogResult:
    """Return at most `limit` entries that contain `words`, with their texts truncated."""
    _try_fetch(council)
    matches = council.search(words, limit=limit)
    return replace(matches, entries=[_truncate_entry(entry) for entry in matches.entries])


def _try_fetch(council: Council) -> None:
    """Fetch, since a server runs for days. After a failure, `fetched` shows the copy's age."""
    with suppress(Unfinished):
        council.try_fetch()


def _truncate_entry(entry: EntryView) -> EntryView:
    facts = {name: value for name, value in entry.facts.items() if name != "changes"}
    return replace(entry, facts=facts, text=_truncate_with_hint(entry.text, shorten_id(entry.id)))


def _truncate_disputes(disputes: list[DisputeView]) -> None:
    for dispute in disputes:
        for statement in (*dispute.positions, *dispute.notes):
            statement.text = _truncate_with_hint(statement.text, shorten_id(statement.id))


def _truncate_with_hint(text: str, subject: str) -> str:
    return truncate_text(text, _EXCERPT_LENGTH, f"… [read {subject} for the rest]")
