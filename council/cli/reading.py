"""Commands that read the record."""

from typing import Any

import click

from council.cli import render
from council.cli.context import CommandContext, define_command, format_id, set_side_effects
from council.cli.output import (
    join_parts,
    print_line,
    print_next_step,
    print_paragraph,
    print_quote,
    print_table,
    style_text,
)
from council.cli.render import print_age, print_heading, style_word
from council.views.labels import ADVISORY_NOTICE, format_count
lazy from council.cli.forge import print_unproposed
lazy from council.cli.inbox import decide_items, print_inbox
lazy from council.protocol.charter import Class
lazy from council.queries import results

DEFAULT_INBOX_LIMIT = 50


@define_command("council status")
def status(context: CommandContext) -> None:
    """Show what is open, and what each proposal waits for."""
    context.print_result(context.open_council().status(), print_status)


def print_status(status: results.StatusResult) -> None:
    acting = ("; you are ", style_text(status.member, "member")) if status.member else ()
    entries = format_count(status.entries, "entry", "entries")
    print_line("Council ", format_id(status.council), f" on {status.branch}, {entries}", *acting)
    open_counts = [format_count(n, name.removesuffix("s")) for name, n in status.open.items() if n]
    if status.unproposed:
        open_counts.append(format_count(len(status.unproposed), "unproposed pull request"))
    print_line(f"Open: {', '.join(open_counts)}" if open_counts else "Nothing is open.")
    if status.advisory:
        print_line(style_text(ADVISORY_NOTICE, "warn"))
    if status.problems:
        print_line()
        print_line(style_text("The record cannot be trusted", "bad"))
        render.print_reasons(status.problems)
    for proposal in status.proposals:
        print_line()
        render.print_headline(proposal)
        render.print_gate_status(proposal)
    listed_slugs = {proposal.slug for proposal in status.proposals}
    if omitted_count := status.open["proposals"] - len(listed_slugs):
        print_heading(
            f"{omitted_count:,} more are open: `council log --kind proposal --limit 0` lists them."
        )
    for objection in (
        objection for objection in status.objections if objection.on not in listed_slugs
    ):
        print_line()
        render.print_dispute(objection)
    print_unproposed(status.unproposed)
    if status.unsent or status.drafts:
        print_heading("In this clone only")
    for name, number in status.unsent.items():
        summary = (
            f" has {format_count(number, 'unsent entry', 'unsent entries')}, with no effect yet."
        )
        print_line("  ", style_text(name, "member"), summary)
        print_next_step(f"council sync --as {name}", 2)
    for draft in status.drafts:
        print_line("  Refused at sync, and kept: ", draft)
    print_age(status.fetched)


@define_command(
    "council inbox --as reviewer",
    "council inbox --interactive --as owner",
    "council inbox --brief --as builder",
)
@click.option("--interactive", is_flag=True, help="Read and decide each item, with one key.")
@click.option("--limit", metavar="N", type=int, help="At most N: 50 unless --json, and 0 for all.")
@click.option("--brief", is_flag=True, help="A short text for an agent that starts cold.")
@click.option("--budget", metavar="N", type=int, help="With --brief: at most N characters.")
def inbox(
    context: CommandContext, interactive: bool, limit: int | None, brief: bool, budget: int | None
) -> None:
    """List your pending tasks by priority, with the commands that complete each."""
    if sum([interactive, limit is not None, bool(brief or budget)]) > 1:
        raise click.UsageError("Give only one of --interactive, --limit and --brief.")
    if interactive:
        set_side_effects(True)
        decide_items(context)
    elif brief or budget:
        context.print_result(
            context.open_council().inbox(brief=True, budget=budget),
            lambda result: print_text(result.text),
        )
    else:
        default_limit = 0 if context.json else DEFAULT_INBOX_LIMIT
        result = context.open_council().inbox(limit=default_limit if limit is None else limit)
        context.print_result(result, print_inbox)


def print_text(text: str) -> None:
    for line in text.removesuffix("\n").split("\n"):
        print_line(line.expandtabs(4))


@define_command("council show drop-audit-table", "council show 7be041 --json")
@click.argument("subject", metavar="ID|SLUG")
@click.option("--diff/--no-diff", default=True, help="Whether to show a revision's changes.")
def show(context: CommandContext, subject: str, diff: bool) -> None:
    """Show a proposal or an entry, with everything that was said on the matter."""
    context.print_result(context.open_council().show(subject, diff=diff), print_subject)


def print_subject(result: results.ShowResult) -> None:
    printed_ids = {result.entry.id}
    if result.proposal and result.proposal.revision == result.entry.id:
        render.print_proposal(result.proposal)
        printed_ids = set()
    elif result.dispute:
        render.print_dispute(result.dispute)
        printed_ids |= {
            statement.id for statement in (*result.dispute.positions, *result.dispute.notes)
        }
    else:
        render.print_entry(result.entry)
    if result.transcript:
        print_heading(f"Transcript: {result.entry.transcript}")
        print_quote(result.transcript)
    if thread := [entry for entry in result.thread if entry.id not in printed_ids]:
        print_heading("On the same matter" if printed_ids else "History")
        render.print_thread(thread)
    if result.diff:
        print_heading("Changes")
        render.print_diff(result.diff)
    print_age(result.fetched)


@define_command(
    "council log --limit 10", "council log --kind objection --by reviewer --since 2027-01-31"
)
@click.option("--kind", metavar="KIND", multiple=True, help="Only this kind, such as objection.")
@click.option("--by", metavar="NAME", help="Only this member's.")
@click.option(
    "--since", metavar="ID|DATE", help="Only what came after this entry, or from this date."
)
@click.option("--limit", metavar="N", type=int, help="At most N: 50 by default, and 0 for all.")
def log(context: CommandContext, **options: Any) -> None:
    """List entries, newest first. Times are in UTC."""
    context.print_result(context.open_council().log(**options), print_log)


@define_command("council search audit table")
@click.argument("words", nargs=-1, required=True)
@click.option("--limit", metavar="N", type=int, help="At most N: 20 by default.")
def search(context: CommandContext, words: tuple[str, ...], **options: Any) -> None:
    """List the newest entries that hold all of the words, in themselves or their transcripts."""
    context.print_result(context.open_council().search(" ".join(words), **options), print_log)


def print_log(log: results.LogResult) -> None:
    render.print_entries(log.entries)
    if not log.entries:
        print_line("No entry matches.", err=True)
    print_age(log.fetched)


@define_command("council disagreements")
@click.option("--limit", metavar="N", type=int, help="At most N: 50 by default, and 0 for all.")
def disagreements(context: CommandContext, **options: Any) -> None:
    """Show every open objection, then the latest disagreements, in their authors' words."""
    context.print_result(context.open_council().disagreements(**options), print_register)


def print_register(register: results.DisagreementsResult) -> None:
    for dispute in register.disagreements:
        render.print_dispute(dispute)
        print_line()
    total = f"{len(register.disagreements):,} of {register.total:,} shown."
    print_line(
        style_text(total, "dim") if register.total else "Nobody has disagreed or objected yet."
    )
    print_age(register.fetched)


@define_command("council roster")
def roster(context: CommandContext) -> None:
    """Show the members and their keys, and what each class and vote asks of the present seats."""
    context.print_result(context.open_council().roster(), print_roster)


def print_roster(roster: results.RosterResult) -> None:
    for member in roster.members:
        model = f"{member.family}/{member.model}" if member.model else ""
        about = [
            member.role,
            "chair" if member.chair else "",
            model,
            member.handle and f"@{member.handle}",
        ]
        print_line(style_text(member.name, "member"), "  ", ", ".join(filter(None, about)))
        print_quote(member.mandate)
        for key in member.keys:
            key_status = "disowned" if key.disowned else "revoked" if key.revoked else ""
            print_line(
                "  ",
                style_text(key.fingerprint, "dim"),
                f"  added by {key.added_by}" if key.added_by != member.name else "",
                style_text(f"  {key_status}", "bad") if key_status else "",
            )
    rules = {
        rule.name: f"{rule.needs} of {rule.of} seats"
        + (", so an overseer decides" if rule.needs > rule.of else "")
        for rule in roster.rules
    }
    print_heading("Classes")
    for proposal_class in roster.classes:
        print_line(
            "  ",
            style_word(proposal_class.name),
            "  needs ",
            describe_requirements(proposal_class, rules.get(f"class {proposal_class.name}")),
        )
        for label, values in (
            ("paths", proposal_class.paths),
            ("content", proposal_class.content),
            ("except", proposal_class.except_paths),
            ("words", proposal_class.words),
            ("targets", proposal_class.targets),
        ):
            if values:
                print_paragraph(", ".join(values), "    ", style_text(f"{label}: ", "dim"))
    print_heading("Votes")
    print_table(
        [[rule.name, style_text(rule.share, "dim"), rules[rule.name]] for rule in roster.rules],
        indent=2,
    )
    print_age(roster.fetched)


def describe_requirements(proposal_class: Class, vote: str | None) -> str:
    needs = [
        proposal_class.window
        and f"a review window of {render.format_duration(proposal_class.window)}",
        proposal_class.ratifications and format_count(proposal_class.ratifications, "ratification"),
        proposal_class.overseer and "an overseer",
        vote and f"a vote of {vote}",
    ]
    return ", ".join(str(need) for need in needs if need) or "only that nobody objects"


@define_command("council charter", "council charter --lines")
@click.option(
    "--lines", is_flag=True, help="List each line with the id that `object --line` takes."
)
def charter(context: CommandContext, lines: bool) -> None:
    """Show the sealed charter, which is the one in force."""
    context.print_result(context.open_council().charter(lines=lines or context.json), print_charter)


def print_charter(charter: results.CharterResult) -> None:
    width = min(max((len(line.id) for line in charter.lines), default=0), 24)
    for number, line in enumerate(charter.lines):
        if line.heading and number:
            print_line()
        line_id = join_parts(style_text(f"{line.id:{width}}", "id"), "  ")
        if line.heading:
            print_line(line_id, style_text(line.text, "bold"))
        else:
            print_paragraph(line.text, line_id)
    if not charter.lines:
        print_text(charter.text)
    print_age(charter.fetched)
