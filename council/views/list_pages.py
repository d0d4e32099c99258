"""The register of disagreements (D4), and the list of proposals."""

from collections.abc import Iterable

from council.queries.disagreements import DisputeDetailView, NoteView, PositionView, get_dispute
from council.queries.proposals import get_signed_status
from council.views import labels, paths
from council.views.escaping import escape_inline
from council.views.markdown_builder import (
    MarkdownBuilder,
    format_bullets,
    format_overflow,
    format_table,
)
from council.views.paths import PAGE_SIZE

MAX_LINES = 20
"""The maximum number of positions, and of notes, shown for one dispute."""


def render_register(builder: MarkdownBuilder) -> None:
    state = builder.state
    blocking = state.list_index_keys("open-objections", 2 * PAGE_SIZE)
    builder.add_blocks(
        "# Disagreements",
        "Each position is in its author's own words, and links to the entry that they signed. "
        "Open objections come first, then the newest.",
        format_overflow(
            len(state.get_index("open-objections")),
            2 * PAGE_SIZE,
            "open objections on the older pages",
        ),
    )
    if not state.get_series_length("disputes"):
        builder.add_blocks("Nobody has disagreed yet.")
    for dispute_id in dict.fromkeys([*blocking, *state.iter_newest("disputes", PAGE_SIZE)]):
        render_dispute(builder, get_dispute(state, dispute_id))
    _add_older_link(
        builder, "disputes", paths.count_older_pages(state.get_series_length("disputes"))
    )


def render_older_disputes(builder: MarkdownBuilder, page: int) -> None:
    _add_older_heading(builder, "Disagreements", page, paths.REGISTER)
    for dispute_id in _list_page_keys(builder, "disputes", page):
        render_dispute(builder, get_dispute(builder.state, dispute_id))
    _add_older_link(builder, "disputes", page)


def render_proposal_list(builder: MarkdownBuilder) -> None:
    state = builder.state
    builder.add_blocks(
        "# Proposals",
        "" if state.get_series_length("proposals") else "Nothing has been proposed yet.",
    )
    open_index = state.get_index("open-proposals")
    open_slugs = state.list_index_keys("open-proposals", PAGE_SIZE)
    builder.add_section(
        "Open",
        _format_proposal_table(builder, open_slugs),
        format_overflow(len(open_index), PAGE_SIZE, "on the older pages"),
        "These pages have no clock: `council status` says whether one that is not blocked is still "
        "waiting, or clear."
        if open_slugs
        else "",
    )
    closed = (slug for slug in state.iter_newest("proposals", PAGE_SIZE) if slug not in open_index)
    builder.add_section("Closed", _format_proposal_table(builder, closed))
    _add_older_link(
        builder, "proposals", paths.count_older_pages(state.get_series_length("proposals"))
    )


def render_older_proposals(builder: MarkdownBuilder, page: int) -> None:
    _add_older_heading(builder, "Proposals", page, paths.PROPOSALS)
    builder.add_blocks(_format_proposal_table(builder, _list_page_keys(builder, "proposals", page)))
    _add_older_link(builder, "proposals", page)


def render_dispute(builder: MarkdownBuilder, dispute: DisputeDetailView, level: str = "##") -> None:
    header, target = dispute.header, dispute.target
    context = f"Raised by {escape_inline(header.author)} in {builder.link_entry(header)}"
    context += f", on {builder.link_subject(dispute.on)}." if dispute.on else "."
    positions = [_format_position(builder, position) for position in dispute.positions[:MAX_LINES]]
    if target:
        text = builder.format_inline(dispute.target_text, 1_000)
        positions.append(
            f"{escape_inline(target.author)}: {text} ({builder.link_entry(target, target.kind)})"
        )
    notes = [_format_note(builder, note) for note in dispute.notes[-MAX_LINES:]]
    status_suffix = (
        f" ({labels.OBJECTION_STATUSES[dispute.objection_status]})"
        if dispute.objection_status
        else ""
    )
    show_command = f"`council show {header.id[:10]}`"
    builder.add_blocks(
        f"{level} {labels.format_date(header.at)} — {builder.format_inline(dispute.title)}",
        f"**Type:** {dispute.type}",
        f"**Context:** {context}",
        f"**Positions:**\n{format_bullets(positions)}",
        format_overflow(len(dispute.positions), MAX_LINES, show_command),
        f"**Disposition:** {dispute.disposition}{status_suffix}",
        f"**Notes:**\n{format_bullets(notes)}" if notes else "**Notes:** None.",
        format_overflow(len(dispute.notes), MAX_LINES, show_command),
    )


def _format_position(builder: MarkdownBuilder, position: PositionView) -> str:
    header = position.header
    concern = "the charter says “{}”" if position.is_citation else "{}"
    lines = [
        f"{escape_inline(header.author)}: {builder.format_inline(header.text)} "
        f"({builder.link_entry(header, 'signed')})",
        f"*Concern:* {concern.format(builder.format_inline(position.concern))}",
    ]
    if position.would_update:
        lines.append(f"*Would update on:* {builder.format_inline(position.would_update)}")
    if position.estimate is not None:
        lines.append(f"*Estimate:* {position.estimate * 100:.4g}%")
    return "\n  - ".join(lines)


def _format_note(builder: MarkdownBuilder, note: NoteView) -> str:
    header = note.header
    line = f"{labels.format_date(header.at)}, {escape_inline(header.author)} "
    line += builder.link_entry(header, escape_inline(note.label))
    if note.superseded_by:
        line += f" by {builder.link_subject(note.superseded_by)}"
    return f"{line}: {builder.format_inline(header.text)}" if header.text.strip() else line


def _format_proposal_table(builder: MarkdownBuilder, slugs: Iterable[str]) -> str:
    rows = (
        (
            builder.link_proposal(proposal),
            builder.format_inline(proposal.title),
            escape_inline(proposal.proposer),
            labels.format_date(proposal.revisions[0].header.at),
            labels.PROPOSAL_STATUSES[get_signed_status(builder.state, proposal).display_status],
        )
        for proposal in map(builder.state.proposals.__getitem__, slugs)
    )
    return format_table(("Proposal", "Title", "By", "Date", "Status"), rows)


def _list_page_keys(builder: MarkdownBuilder, series: str, page: int) -> list[str]:
    return [
        builder.state.get_series_key(series, n)
        for n in reversed(range(page * PAGE_SIZE, (page + 1) * PAGE_SIZE))
    ]


def _add_older_heading(builder: MarkdownBuilder, title: str, page: int, latest_path: str) -> None:
    builder.add_blocks(f"# {title} {page * PAGE_SIZE + 1:,} to {(page + 1) * PAGE_SIZE:,}")
    builder.add_blocks(f"See also {builder.link_page('the latest', latest_path)}.")


def _add_older_link(builder: MarkdownBuilder, series: str, page_count: int) -> None:
    if page_count:
        label = f"{(page_count - 1) * PAGE_SIZE + 1:,} to {page_count * PAGE_SIZE:,}"
        builder.add_blocks(
            "---",
            f"Older: {builder.link_page(label, paths.get_older_path(series, page_count - 1))}",
        )
