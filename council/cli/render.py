"""Format entries, proposals and disputes for a terminal."""

import shutil
import sys
from datetime import UTC, datetime

import click

from council.cli.context import format_id
from council.cli.output import (
    is_terminal,
    join_parts,
    print_indented_lines,
    print_line,
    print_next_step,
    print_paragraph,
    print_quote,
    print_table,
    style_text,
)
from council.text import truncate_text
lazy from council.protocol.verdict import Reason
lazy from council.queries.disagreements import DisputeView
lazy from council.queries.entries import EntryView
lazy from council.queries.proposals import ProposalView
lazy from council.views.labels import STANCES

UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))
WORD_STYLES = {
    **dict.fromkeys(
        ("landed", "passed", "enacted", "ratify", "approve", "resolved-by-evidence", "clear"),
        "good",
    ),
    **dict.fromkeys(
        ("vetoed", "upheld", "rejected", "reject", "objects", "blocking-objection"), "bad"
    ),
    **dict.fromkeys(
        ("objection", "veto", "object", "confirm", "uphold", "breach", "blocked"), "bad"
    ),
    **dict.fromkeys(("waiting", "standing", "disagreement", "escalation", "finding"), "warn"),
    **dict.fromkeys(("silent", "stale", "superseded", "withdrawn", "former"), "dim"),
}


def style_word(word: str) -> str:
    return style_text(word, WORD_STYLES.get(word, "bold"))


def format_duration(seconds: float, parts: int = 2) -> str:
    """Return `seconds` in at most `parts` of its largest units, such as `1d 4h`."""
    remainder, components = int(seconds), list[str]()
    for name, size in UNITS:
        amount, remainder = divmod(remainder, size)
        if amount or components:
            components.append(f"{amount}{name}" if amount else "")
    return " ".join(filter(None, components[:parts])) or "0s"


def format_time(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def format_relative_time(time: datetime) -> str:
    seconds = (time - datetime.now(UTC)).total_seconds()
    return (
        f"in {format_duration(seconds)}" if seconds > 0 else f"{format_duration(-seconds, 1)} ago"
    )


def print_heading(title: str) -> None:
    print_line()
    print_line(style_text(title, "bold"))


def print_age(fetched: datetime | None) -> None:
    """Print the time since the last fetch on stderr, so that piped output is unaffected."""
    if fetched:
        print_line(
            style_text(
                f"Fetched {format_relative_time(fetched)}. `council sync` updates it.", "dim"
            ),
            err=True,
        )


def print_reasons(reasons: list[Reason], indent: int = 2) -> None:
    for reason in reasons:
        print_paragraph(reason.message, " " * indent, style_text("- ", "bad"))
        print_next_step(reason.next, indent + 2, who=reason.who)


def format_flags(entry: EntryView) -> str:
    marks = {"void": entry.void, "disowned": entry.disowned, "unsent": entry.unsent}
    return join_parts(
        *(style_text(f" [{name}]", "warn") for name, is_set in marks.items() if is_set)
    )


def print_entries(entries: list[EntryView]) -> None:
    """Print one line for each entry, truncated to the terminal's width."""
    rows: list[list[object]] = [
        [
            format_id(entry.id),
            style_text(format_time(entry.at).removesuffix(" UTC"), "dim"),
            style_text(entry.author, "member"),
            join_parts(
                style_text(entry.kind, WORD_STYLES.get(entry.kind, "bold")), format_flags(entry)
            ),
        ]
        for entry in entries
    ]
    used_width = sum(
        max(len(click.unstyle(str(c))) + 2 for c in cells) for cells in zip(*rows, strict=True)
    )
    summary_width = (
        max(shutil.get_terminal_size().columns - used_width, 24) if is_terminal() else sys.maxsize
    )
    for row, entry in zip(rows, entries, strict=True):
        summary = ": ".join(filter(None, [entry.proposal, entry.summary]))
        row.append(
            summary
            if len(summary) <= summary_width
            else truncate_text(summary, summary_width - 3, "...")
        )
    print_table(rows)


def print_entry(entry: EntryView) -> None:
    """Print every field of `entry`, and its text."""
    print_line(
        style_word(entry.kind),
        format_flags(entry),
        " by ",
        style_text(entry.author, "member"),
        "  ",
        format_time(entry.at),
    )
    rows: list[list[object]] = [["id", style_text(entry.id, "id")], ["key", entry.key]]
    rows += [["commit", entry.commit], ["file", entry.path]] if entry.commit else []
    rows += [["void", entry.void]] if entry.void else []
    for name, value in entry.facts.items():
        values = value if isinstance(value, list) else [value]
        rows += [["" if n else name, _format_field(element)] for n, element in enumerate(values)]
    print_table([[style_text(name, "dim"), value] for name, value in rows], indent=2)
    print_quote(entry.text)


def _format_field(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name}: {_format_field(element)}" for name, element in value.items())
    if isinstance(value, list | tuple):
        return " ".join(map(_format_field, value))
    return str(value)


def print_dispute(dispute: DisputeView) -> None:
    print_line(format_id(dispute.id), "  ", style_text(dispute.title, "bold"))
    subject = dispute.on[:10] if len(dispute.on) == 64 else dispute.on
    about = f", on {subject}" if subject else ""
    category = dispute.standing or dispute.type
    print_line(
        "  ", style_word(dispute.disposition), f" ({category}){about}, {format_time(dispute.at)}"
    )
    if dispute.line:
        print_paragraph(f'"{dispute.line}"', "  ", style_text("Charter: ", "dim"))
    for statement in [*dispute.positions, *dispute.notes]:
        action = (
            ""
            if statement.action in ("", dispute.type)
            else join_parts("  ", style_word(statement.action))
        )
        print_line("  ", style_text(statement.member, "member"), action)
        print_quote(statement.text, 4)
        print_quote(statement.concern and f"Concern: {statement.concern}", 4)
        print_quote(statement.would_update and f"Would update on: {statement.would_update}", 4)
        print_quote("" if statement.estimate is None else f"Estimate: {statement.estimate:.0%}", 4)


def print_headline(proposal: ProposalView) -> None:
    print_line(
        style_text(proposal.slug, "bold"),
        "  ",
        style_word(proposal.display_status),
        "  ",
        proposal.title,
    )


def print_gate_status(proposal: ProposalView) -> None:
    print_reasons(proposal.reasons)
    if proposal.next:
        print_line("  ", style_text("Nothing on the record holds it back.", "good"))
        print_next_step(proposal.next, 2)


def print_proposal(proposal: ProposalView) -> None:
    print_headline(proposal)
    stances = (
        join_parts(
            style_text(name, "member"),
            " ",
            style_text(STANCES[stance], WORD_STYLES.get(stance, "bold")),
        )
        for name, stance in proposal.stances.items()
    )
    rows: list[list[object]] = [
        ["subject", proposal.subject],
        ["revision", join_parts(format_id(proposal.revision), f" (number {proposal.revisions})")],
        ["branch", proposal.branch and f"{proposal.branch} into {proposal.target}"],
        ["classes", ", ".join(proposal.classes)],
        ["vote", proposal.tally],
    ]
    rows += [["" if n else "members", stance] for n, stance in enumerate(stances)]
    print_table([[style_text(name, "dim"), value] for name, value in rows if value], indent=2)
    if proposal.text.strip() != proposal.title:
        print_quote(proposal.text)
    if proposal.reasons or proposal.status == "open":
        print_heading("The gate")
        print_gate_status(proposal)


def print_thread(thread: list[EntryView]) -> None:
    for entry in thread:
        stance = [entry.facts.get(n) for n in ("stance", "action", "choice", "outcome", "name")]
        stance.append(entry.facts.get("ratify") and "ratify")
        details = "".join(f" ({detail})" for detail in stance if detail)
        who = style_text(entry.author, "member")
        at = style_text(format_time(entry.at), "dim")
        print_line(
            "  ",
            format_id(entry.id),
            "  ",
            at,
            "  ",
            who,
            " ",
            style_word(entry.kind),
            details,
            format_flags(entry),
        )
        if line := entry.facts.get("line"):
            print_quote(f'Charter: "{line}"', 4)
        if entry.kind not in ("proposal", "revision"):
            print_quote(entry.text, 4)
        if decree := entry.facts.get("decree"):
            print_quote(f"By decree: {decree}", 4)
        if concern := entry.facts.get("concern"):
            print_quote(f"Concern: {concern}", 4)


def print_diff(diff: str) -> None:
    styles = {"+": "added", "-": "removed", "@": "command", " ": ""}
    lines = (line.expandtabs(4) for line in diff.removesuffix("\n").split("\n"))
    print_indented_lines(lines, lambda line: styles.get(line[:1], "bold"))
