"""Build a markdown page: its links, its tables and its size limit (R8)."""

from collections.abc import Callable, Iterable, Sequence

from council.protocol.model import EntryHeader, Proposal
from council.protocol.record_paths import get_entry_path, shorten_id
from council.protocol.state import State
from council.queries.entries import build_event_view
from council.text import render_to_fit
from council.views import escaping, labels, paths

MAX_VIEW_BYTES = 400_000
_MAX_CONTENT_BYTES = MAX_VIEW_BYTES - 2_000  # Leaves room for the truncation and mirror notices.
_TEXT_LIMITS = (escaping.MAX_TEXT_LENGTH, 1_000, 250, 60)


class MarkdownBuilder:
    """`record_prefix` is the path from this tree's root to the record's, in the mirror (G3)."""

    def __init__(self, state: State, path: str, text_limit: int, record_prefix: str = "") -> None:
        self.state, self.text_limit = state, text_limit
        self.root_prefix = "../" * path.count("/")
        self.record_prefix = self.root_prefix + record_prefix
        self.blocks: list[str] = []

    def add_blocks(self, *blocks: str) -> None:
        self.blocks += filter(None, blocks)

    def add_section(self, title: str, *blocks: str) -> None:
        """Add a heading and `blocks`, unless every block is empty."""
        if any(blocks):
            self.add_blocks(f"## {title}", *blocks)

    def format_inline(self, text: str, limit: int = escaping.MAX_TEXT_LENGTH) -> str:
        return escaping.escape_inline(text, min(limit, self.text_limit))

    def format_excerpt(self, text: str) -> str:
        """Return the start of `text`, for a list that links to the full entry."""
        limit = min(160, self.text_limit)
        return escaping.escape_inline(text[:limit]) + ("…" if len(text) > limit else "")

    def format_quote(self, text: str, limit_factor: int = 1) -> str:
        return (
            escaping.format_blockquote(text, self.text_limit * limit_factor) if text.strip() else ""
        )

    def link_page(self, label: str, path: str) -> str:
        return f"[{label}]({self.root_prefix}{path})"

    def link_entry(self, header: EntryHeader, label: str = "") -> str:
        """Return a link to the entry's signed file, marked if the entry is disowned."""
        path = get_entry_path(header.position, header.id, header.kind)
        link = f"[{label or shorten_id(header.id)}]({self.record_prefix}{path})"
        return link if self.state.is_effective(header) else f"{link} **(disowned)**"

    def link_proposal(self, proposal: Proposal) -> str:
        return self.link_page(f"`{proposal.slug}`", paths.get_proposal_path(proposal))

    def link_subject(self, subject_id: str) -> str:
        """Return a link to the proposal or entry with the slug or id `subject_id`."""
        if proposal := self.state.proposals.get(subject_id):
            return f"the proposal {self.link_proposal(proposal)}"
        header = self.state.log[subject_id].header
        return f"{escaping.escape_inline(header.author)}'s {self.link_entry(header, header.kind)}"

    def format_event(self, entry_id: str, with_proposal: bool = False) -> str:
        """Return an entry as a list item. `with_proposal` adds a link to its proposal."""
        event = build_event_view(self.state, entry_id)
        header = event.header
        action = self.link_entry(header, escaping.escape_inline(event.action))
        line = (
            f"{labels.format_time(header.at)} · "
            f"**{escaping.escape_inline(header.author)}** {action}"
        )
        if with_proposal and (proposal := self.state.proposals.get(event.about)):
            line += f" · {self.link_proposal(proposal)}"
        if event.transcript_path:
            line += f" · {self.link_page('transcript', event.transcript_path)}"
        text = event.void_reason or event.text
        return f"{line}: {self.format_excerpt(text)}" if text.strip() else line


def format_bullets(items: Iterable[str]) -> str:
    return "\n".join([f"- {item}" for item in items])


def format_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [f"| {' | '.join(map(str, row))} |" for row in rows]
    if not lines:
        return ""
    return "\n".join([f"| {' | '.join(headings)} |", "|---" * len(headings) + "|", *lines])


def format_overflow(total: int, shown_count: int, location: str) -> str:
    return f"And {total - shown_count:,} more: {location}." if total > shown_count else ""


def render_markdown(
    state: State,
    path: str,
    render_content: Callable[[MarkdownBuilder], None],
    record_prefix: str = "",
) -> bytes:
    """Return the page at `path`, with members' texts truncated to fit in `MAX_VIEW_BYTES`."""

    def render_with_limit(text_limit: int) -> str:
        builder = MarkdownBuilder(state, path, text_limit, record_prefix)
        render_content(builder)
        return "\n\n".join(builder.blocks) + "\n"

    content = render_to_fit(render_with_limit, _TEXT_LIMITS, _MAX_CONTENT_BYTES)
    if len(content) <= _MAX_CONTENT_BYTES:
        return content
    notice = b"\n\n*This page is cut here, for its size. `council log` has every entry.*\n"
    return content[:_MAX_CONTENT_BYTES].rpartition(b"\n")[0] + notice
