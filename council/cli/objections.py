"""Commands for objections, and for the overseer's decisions."""

from typing import Any

import click

from council.cli.context import CommandContext, define_command
from council.cli.text_input import text_option

revision_option = click.option(
    "--revision", metavar="ID", help="The revision that you read, if there are several."
)


@define_command(
    'council object drop-audit-table --line "Do not destroy data" \\\n'
    '    --reason "There is no backup of this table" --as reviewer',
    name="object",
)
@click.argument("subject", metavar="SLUG|ID")
@click.option(
    "--line",
    metavar="LINE",
    help="The violated charter line: a heading, a quotation, or an id from "
    "`council charter --lines`.  [required]",
)
@text_option("--reason", "How it violates that line.")
@click.option(
    "--path", metavar="PATH", multiple=True, help="Guard only this path against refiling."
)
@click.option("--wait", is_flag=True, default=None, help="Return once the forge's status is red.")
def object_(context: CommandContext, subject: str, **options: Any) -> None:
    """Block a proposal, or appeal a decision, citing a line of the charter.

    No vote, revision or timeout lifts an objection. Only you or an overseer can end it. `--wait`
    exits 1 after 5 minutes, or if the merge came first, and the objection still stands.
    """
    result = context.open_council().object(subject, **options)
    context.print_write_result(result, f"Objected to {result.slug or 'the decision'}")


@define_command('council engage 7be041 --response "The table is archived nightly" --as builder')
@click.argument("entry_id", metavar="ID|SLUG")
@text_option("--response", "Your answer to the objection.")
def engage(context: CommandContext, entry_id: str, response: str) -> None:
    """Answer an objection. Its author is then asked to reconsider."""
    context.print_write_result(
        context.open_council().engage(entry_id, response=response), "Engaged"
    )


@define_command(
    'council reconsider 7be041 --withdraw --reason "I restored the archive" --as reviewer',
    'council reconsider 7be041 --confirm --reason "Nobody has restored it" --as reviewer',
)
@click.argument("entry_id", metavar="ID|SLUG")
@click.option("--withdraw", is_flag=True, help="The objection is resolved.")
@click.option("--downgrade", is_flag=True, help="Keep it as a disagreement, which blocks nothing.")
@click.option("--confirm", is_flag=True, help="Maintain it after an answer. An overseer decides.")
@text_option("--reason", "Why.")
@revision_option
def reconsider(context: CommandContext, entry_id: str, **options: Any) -> None:
    """Withdraw, downgrade or confirm your own objection."""
    verb = (
        "Withdrew" if options["withdraw"] else "Confirmed" if options["confirm"] else "Downgraded"
    )
    context.print_write_result(
        context.open_council().reconsider(entry_id, **options), f"{verb} the objection"
    )


@define_command(
    'council decide 7be041 --proceed --reason "The archive is enough" --as owner',
    'council decide drop-audit-table --uphold --reason "Keep the table" --as owner',
    'council decide 91d0ce --reason "Recovery time comes first" --as owner',
)
@click.argument("subject", metavar="ID|SLUG")
@text_option("--reason", "The decision, and why.")
@click.option("--proceed", is_flag=True, help="Overrule it for this revision. The dissent stays.")
@click.option("--uphold", is_flag=True, help="Accept the objection, and close the proposal.")
@click.option("--dismiss", is_flag=True, help="End it for every revision. The dissent stays.")
@click.option("--ratify", is_flag=True, help="Ratify this revision too, with the same signature.")
@revision_option
def decide(context: CommandContext, subject: str, **options: Any) -> None:
    """As an overseer, decide an objection, a disagreement or an escalation.

    On a proposal, this decides every open objection. If there is none, it replaces a vote that gave
    no verdict: `--proceed` passes the proposal and `--uphold` rejects it.
    """
    context.print_write_result(context.open_council().decide(subject, **options), "Decided")


@define_command('council veto add-cache --reason "Not before the audit" --as owner')
@click.argument("slug")
@text_option("--reason", "Why.")
def veto(context: CommandContext, slug: str, reason: str) -> None:
    """As an overseer, stop a proposal permanently or, if it just landed, ask for a revert."""
    context.print_write_result(context.open_council().veto(slug, reason=reason), f"Vetoed {slug}")


@define_command('council release drop-audit-table --reason "The table is gone" --as owner')
@click.argument("subject", metavar="ID|SLUG")
@text_option("--reason", "Why the guard is no longer needed.")
def release(context: CommandContext, subject: str, reason: str) -> None:
    """Remove the guard that an objection, veto or rejection keeps against refiling."""
    context.print_write_result(context.open_council().release(subject, reason=reason), "Released")
