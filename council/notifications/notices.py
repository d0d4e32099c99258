"""Format inbox items and the digest as notices. A line that quotes a member starts with `|`."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from council.notifications.escaping import escape_line
from council.protocol.state import State
from council.queries.choices import ChoiceView, format_command
from council.queries.digest import ChangeView, DigestView
from council.queries.inbox_items import InboxItemView
from council.queries.proposals import get_record_status
from council.queries.stances import get_stances
from council.views.labels import format_count, format_time, group_stances

MAX_LISTED = 10
_MAX_VIEWS = 6
_MAX_QUOTE_LENGTH = 500
_MAX_SUMMARY_LENGTH = 800
_MAX_TITLE_LENGTH = 100
_HEADLINES = {
    "ratify": "Ratify {}?",
    "unreviewed": "No seat has read all of {}",
    "uncited-objection": "A seat objects to {}, citing no charter line",
    "adopt": "A pull request has no proposal",
    "unread": "{} will land unread",
    "confirmed-objection": "An objection to {} is confirmed",
    "stalled-objection": "An objection to {} has stalled",
    "overtaken-objection": "{} took effect over an open objection",
    "appeal": "An objection to a decision",
    "rejected-amendment": "The seats rejected the amendment {}",
    "escalation": "A seat escalates",
    "contested": "A disagreement with a distillation",
    "finding": "A landing that the gate did not clear",
    "breach": "The record has a breach",
    "repair": "The record needs repair",
    "drift": "The charter was edited by hand",
    **{
        name: f"The vote on {{}}: {name}"
        for name in ("passed", "escalated", "no-quorum", "rejected")
    },
}

type LinkLookup = Callable[[InboxItemView], str]
"""Returns the URL at which an item can be decided, or ""."""


class Notice(Struct, frozen=True):
    """`entry` is the entry that caused it. `subject` is one line, with no member's prose."""

    event: str
    entry: str
    slug: str
    subject: str
    body: str
    link: str = ""

    @property
    def text(self) -> str:
        return f"{self.subject}\n\n{self.body}\n"


class NoticeFormatter:
    """Formats the notices of one state. Commands name `overseer`."""

    def __init__(self, state: State, now: datetime, overseer: str, find_link: LinkLookup) -> None:
        self._state, self._now = state, now
        self._overseer, self._find_link = overseer, find_link

    def format_item(self, item: InboxItemView) -> Notice:
        """Return the notice of one item: what is asked and why, both views, and each choice."""
        link = self._find_link(item)
        deadline = format_time(item.due) if item.due else "none"
        lines = [
            *_quote_text("", item.title),
            f"Why: {escape_line(item.summary, _MAX_SUMMARY_LENGTH)}",
            f"Deadline: {deadline}. If you do nothing: {item.default}",
            *([f"Open: {link}"] if link else []),
            "",
            *self._iter_context_lines(item),
            "",
            *self._iter_command_lines(item),
        ]
        body = "\n".join(lines).replace("\n\n\n", "\n\n")
        event = item.event or item.code
        return Notice(event, item.entry, item.slug, format_subject(item), body, link)

    def format_group(self, items: Sequence[InboxItemView]) -> Notice:
        """Return one notice for a burst of items."""
        subject = f"{format_count(len(items), 'new item')} for the overseers"
        return Notice("group", "", "", subject, "\n".join(self._iter_item_lines(items)))

    def format_digest(self, digest: DigestView) -> Notice:
        quiet = [
            f"- {escape_line(seat, 40)} has written nothing, and owes {format_count(n, 'review')}"
            for seat, n in digest.quiet_seats.items()
        ]
        failing = [
            f"- {escape_line(seat, 40)} failed: "
            + ", ".join(f"{escape_line(cause, 40)} ({count})" for cause, count in causes.items())
            for seat, causes in digest.failing_seats.items()
        ]
        sections = {
            "Waiting for you": list(self._iter_item_lines(digest.waiting)),
            "Will land unread": list(_iter_change_lines(digest.unread, "council status")),
            "Landed": list(_iter_change_lines(digest.landed, "council log --kind landed")),
            "Seats": quiet + failing,
        }
        subject = (
            f"Council digest: {len(digest.landed):,} landed, {len(digest.waiting):,} waiting, "
            f"{len(digest.unread):,} unread"
        )
        blocks = ("\n".join([title, *lines]) for title, lines in sections.items() if lines)
        return Notice("digest", "", "", subject, "\n\n".join(blocks) or "Nothing to report.")

    def _iter_context_lines(self, item: InboxItemView) -> Iterator[str]:
        yield from _quote_text("Description:", item.description)
        if item.paths:
            total = len(item.paths) + item.omitted_path_count
            shown = ", ".join(escape_line(path, _MAX_TITLE_LENGTH) for path in item.paths[:5])
            yield f"Changes {format_count(total, 'path')}:"
            yield f"  | {shown}" + (f" and {total - 5:,} more" if total > 5 else "")
        yield from _quote_text("Charter:", item.line)
        for view in item.views[:_MAX_VIEWS]:
            yield from _quote_text(f"{escape_line(view.member, 40)}:", view.text)
        if omitted_count := len(item.views[_MAX_VIEWS:]) + item.omitted_view_count:
            yield f"And {format_count(omitted_count, 'more statement')}."
        if proposal := self._state.proposals.get(item.slug):
            status_view = get_record_status(self._state, proposal, self._now)
            yield f"Status on the record: {status_view.display_status}"
            for label, names in group_stances(get_stances(self._state, proposal)).items():
                yield f"{label}: {escape_line(', '.join(names), _MAX_QUOTE_LENGTH)}"

    def _iter_command_lines(self, item: InboxItemView) -> Iterator[str]:
        if not item.choices or item.next != item.choices[0].command:
            yield f"Next: {escape_line(item.next, _MAX_QUOTE_LENGTH)}"
        for choice in item.choices:
            yield f"{choice.label}: {self._format_command(item, choice)}"

    def _format_command(self, item: InboxItemView, choice: ChoiceView) -> str:
        """Name a slug such as `example.com` by its revision, since a receiver would link it."""
        arguments = {
            name: item.revision if value == item.slug and "." in item.slug else value
            for name, value in choice.arguments.items()
        }
        return format_command(replace(choice, arguments=arguments), self._overseer)

    def _iter_item_lines(self, items: Sequence[InboxItemView]) -> Iterator[str]:
        for item in items[:MAX_LISTED]:
            yield f"- {format_subject(item)}" + (
                f" (due {format_time(item.due)})" if item.due else ""
            )
            yield from _quote_text("", item.title, _MAX_TITLE_LENGTH)
            if link := self._find_link(item):
                yield f"  {link}"
        if len(items) > MAX_LISTED:
            yield f"- And {len(items) - MAX_LISTED:,} more."
        if items:
            yield f"Decide: council inbox --interactive --as {self._overseer}"


def format_subject(item: InboxItemView) -> str:
    headline = _HEADLINES.get(item.event or item.code, f"{{}} waits for you: {item.code}")
    return headline.format(escape_line(item.slug, 60) or "The record")


def _iter_change_lines(changes: Sequence[ChangeView], command: str) -> Iterator[str]:
    for change in changes[:MAX_LISTED]:
        detail = f" (from {format_time(change.due)})" if change.due else ""
        detail = detail or ("" if change.is_read else " (no seat read it)")
        detail += " (gate not cleared, or objection open)" if change.is_contested else ""
        yield f"- {escape_line(change.slug, 60)}{detail}"
        yield from _quote_text("", change.title, _MAX_TITLE_LENGTH)
    if len(changes) > MAX_LISTED:
        yield f"- And {len(changes) - MAX_LISTED:,} more: {command}"


def _quote_text(label: str, text: str, limit: int = _MAX_QUOTE_LENGTH) -> list[str]:
    """Return `label` and `text` as lines, or nothing if `text` is empty."""
    line = escape_line(text, limit)
    return list(filter(None, [label, f"  | {line}"])) if line else []
