"""Commands for the human's intent, and for notes on the record."""

from typing import Any

import click

from council.cli.context import EXISTING_FILE, CommandContext, NameListOption, define_command
from council.cli.text_input import text_argument, text_option


@define_command(
    'council distill --to builder --objective "Cut the database bill by a third" \\\n'
    '    --constraint "No downtime" --escalate-if "Any data would be lost" --as reviewer',
    "council distill --to builder tester --file intent.md --as reviewer",
)
@click.option("--to", cls=NameListOption, metavar="NAME...", help="The members who must act on it.")
@click.option("--objective", metavar="TEXT", help="What the human wants, in one sentence.")
@click.option("--constraint", metavar="TEXT", multiple=True, help="A limit. At most 3.")
@click.option("--question", metavar="TEXT", multiple=True, help="What is still open. At most 2.")
@click.option(
    "--escalate-if", metavar="TEXT", multiple=True, help="When to go back to the human. At most 2."
)
@click.option(
    "--file", type=EXISTING_FILE, help="Read the distillation from a YAML or markdown file."
)
def distill(context: CommandContext, **options: Any) -> None:
    """Record your summary of the human's intent.

    Each addressee must accept it or disagree before a proposal that implements it can land. Text
    over a limit is refused, never truncated.
    """
    context.print_write_result(context.open_council().distill(**options), "Distilled")


@define_command("council accept 3fa9c2 --as builder")
@click.argument("entry_id", metavar="ID")
@text_option("--reason", "An optional comment.", required=False)
def accept(context: CommandContext, entry_id: str, **options: Any) -> None:
    """Accept a distillation that is addressed to you."""
    context.print_write_result(context.open_council().accept(entry_id, **options), "Accepted")


@define_command('council escalate 3fa9c2 --reason "The only saving left loses data" --as builder')
@click.argument("entry_id", metavar="ID")
@text_option("--reason", "Which condition was met, and how.")
def escalate(context: CommandContext, entry_id: str, reason: str) -> None:
    """Tell the overseers that one of a distillation's escalation conditions is met."""
    context.print_write_result(
        context.open_council().escalate(entry_id, reason=reason), "Escalated"
    )


@define_command(
    'council observe "The nightly export ran twice." --as builder',
    'council observe "How we chose the index" --conversation chat.md --as builder',
    "tail -n 20 export.log | council observe - --on 3fa9c2 --as builder",
)
@text_argument("text")
@click.option("--on", metavar="ID|SLUG", help="What the note is about.")
@click.option("--conversation", type=EXISTING_FILE, help="A transcript to keep with the note.")
def observe(context: CommandContext, text: str, **options: Any) -> None:
    """Record a note. It requires no answer and blocks nothing."""
    context.print_write_result(context.open_council().observe(text, **options), "Observed")


@define_command("council concur 7be041 --as reviewer")
@click.argument("entry_id", metavar="ID")
@text_option("--reason", "An optional comment.", required=False)
def concur(context: CommandContext, entry_id: str, **options: Any) -> None:
    """Record that you agree with a disagreement, an objection or an observation.

    This raises its rank in the inbox, more so if you are of another model family. It decides
    nothing.
    """
    context.print_write_result(context.open_council().concur(entry_id, **options), "Concurred")


@define_command('council waive 3fa9c2 tester --reason "That seat is down" --as owner')
@click.argument("entry_id", metavar="ID")
@click.argument("member")
@text_option("--reason", "Why the answer is not needed.")
def waive(context: CommandContext, entry_id: str, member: str, reason: str) -> None:
    """As an overseer, waive one addressee's answer to a distillation."""
    context.print_write_result(
        context.open_council().waive(entry_id, member, reason=reason),
        f"Waived the answer of {member}",
    )
