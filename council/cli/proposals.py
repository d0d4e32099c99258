"""Commands for proposals."""

from typing import Any

import click

from council.cli.context import CommandContext, define_command
from council.cli.text_input import text_option
lazy from council.services.transaction import WriteResult


@define_command(
    'council propose add-cache --title "Cache the price list" --as builder',
    "council propose plan.md --implements 3fa9c2 --as builder",
    "council propose --pr 12 --auto-merge --as reviewer",
)
@click.argument("slug", metavar="[SLUG|FILE.md]", default="")
@click.option("--title", metavar="TEXT", help="One line. A file gives its own.")
@text_option("--description", "What it does, and why.", required=False)
@click.option(
    "--branch",
    metavar="BRANCH",
    help="NAME or origin/NAME. By default the branch SLUG, or else this one.",
)
@click.option("--target", metavar="BRANCH", help="Where it lands. By default, the default branch.")
@click.option("--class", "class_", metavar="CLASS", multiple=True, help="A class to declare.")
@click.option("--implements", metavar="ID", help="The distillation that it implements.")
@click.option("--after", metavar="SLUG", multiple=True, help="A proposal that must land first.")
@click.option("--ratify", is_flag=True, help="As an overseer, ratify it with the same signature.")
@click.option("--auto-merge", is_flag=True, help="Have a runner or the gate merge it once clear.")
@click.option(
    "--pr", metavar="N", type=click.IntRange(min=1), help="Adopt this pull request, not a branch."
)
def propose(context: CommandContext, slug: str, **options: Any) -> None:
    """Propose a branch, push it and, with a forge token, open its pull request.

    The branch is `--branch`, or else the one named SLUG, or else the current one. `--branch
    origin/NAME` takes the remote's commits and none of yours. If your pre-push hook refuses the
    branch, nothing is pushed or recorded. With no token, this prints the URL for opening the pull
    request.

    A markdown file is committed on a new branch, and your current branch stays checked out. A file
    in a tracked directory keeps its path, and any other goes to proposals/. An untracked file is
    removed from your work tree, where it would block a later pull.

    With `--auto-merge`, a runner or the gate workflow merges the proposal once it is clear, by the
    first of merge, squash and rebase that the repository allows. Later revisions keep the setting.

    `--pr N` adopts a pull request whose author has no key, by default as the slug pr-N. It needs
    one ratification, which the adopter may give. For a class's ratifications, neither the adopter
    nor the signer of the latest revision counts. A runner records each push or new target as a
    revision, and withdraws the proposal if the pull request is closed. Only `--pr` adopts it again.
    """
    result = context.open_council().propose(slug, **options)
    context.print_write_result(result, _describe_revision("Proposed", result))


@define_command("council revise add-cache --as builder", "council revise plan.md --as builder")
@click.argument("slug", metavar="SLUG|FILE.md")
@text_option("--description", "A new description, or a question's new text.", required=False)
@click.option("--branch", metavar="BRANCH", help="Another branch to take it from.")
@click.option("--target", metavar="BRANCH", help="Another branch to land on.")
@click.option(
    "--auto-merge/--no-auto-merge",
    default=None,
    help="Merge it once clear. Default: unchanged.",
)
def revise(context: CommandContext, slug: str, **options: Any) -> None:
    """Record the branch's current head as the latest revision.

    Ratifications and the review window restart, and objections stay. A plain rebase needs no
    revision, and changing only auto-merge keeps the ratifications. Commits that someone else pushed
    to the branch are refused until you merge, drop or name them. An adopted proposal takes its pull
    request's head, and any seat or overseer may revise it.
    """
    result = context.open_council().revise(slug, **options)
    verb = "Changed auto-merge of" if result.kind == "auto-merge" else "Revised"
    context.print_write_result(result, _describe_revision(verb, result))


@define_command("council withdraw add-cache --as builder")
@click.argument("slug")
@text_option("--reason", "Why.", required=False)
def withdraw(context: CommandContext, slug: str, **options: Any) -> None:
    """Close your proposal. Objections to it stay open, and still guard its paths."""
    context.print_write_result(context.open_council().withdraw(slug, **options), f"Withdrew {slug}")


@define_command(
    'council classify add-cache --class money --reason "It adds a paid service" --as reviewer'
)
@click.argument("slug")
@click.option("--class", "class_", metavar="CLASS", required=True, help="See `council roster`.")
@text_option("--reason", "Why the class applies.")
@click.option("--drop", is_flag=True, help="Remove a class that you added.")
def classify(context: CommandContext, slug: str, **options: Any) -> None:
    """Add a class that the proposal's paths, lines and words did not match."""
    context.print_write_result(
        context.open_council().classify(slug, **options), f"Classified {slug}"
    )


@define_command("council link add-cache --implements 3fa9c2 --as reviewer")
@click.argument("slug")
@click.option("--implements", metavar="ID", required=True, help="The distillation.")
@click.option("--drop", is_flag=True, help="Remove the link.")
def link(context: CommandContext, slug: str, **options: Any) -> None:
    """Link a proposal to a distillation, so that it waits for the addressees' answers."""
    context.print_write_result(
        context.open_council().link(slug, **options),
        f"{'Unlinked' if options['drop'] else 'Linked'} {slug}",
    )


@define_command(
    "council ratify add-cache --as reviewer",
    "council ratify add-cache --revision 5c77ab --stand-aside --as tester",
)
@click.argument("slug")
@click.option("--revision", metavar="ID", help="The revision that you read, if there are several.")
@click.option("--stand-aside", is_flag=True, help="Neither approve it nor delay it.")
@click.option("--retract", is_flag=True, help="Retract your ratification or stand-aside.")
@text_option("--reason", "An optional comment.", required=False)
def ratify(context: CommandContext, slug: str, **options: Any) -> None:
    """Approve one revision of a proposal. Ratifications never lift an objection.

    An overseer's ratification ends the review window or the hold, and enacts a motion that has
    passed.
    """
    verb = "Stood aside on" if options["stand_aside"] else "Ratified"
    verb = "Retracted your stance on" if options["retract"] else verb
    context.print_write_result(context.open_council().ratify(slug, **options), f"{verb} {slug}")


def _describe_revision(verb: str, result: WriteResult) -> str:
    source = f" from branch {result.branch}" if result.branch else ""
    return f"{verb} {result.slug}{source}, signed by {result.author}"
