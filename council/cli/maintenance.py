"""Commands that sync, verify and repair the record, and install or remove the pre-receive hook."""

import click

from council.cli.context import CommandContext, CommandGroup, define_command, format_id, print_notes
from council.cli.output import print_line, print_next_step, print_paragraph, style_text
from council.cli.text_input import text_option
from council.views.labels import format_count
lazy from council.api import Council
lazy from council.services.maintenance import SyncResult, VerifyResult

hook = CommandGroup("hook", help="Enforce the gate in a bare repository.")


@define_command("council sync --as builder")
@click.option("--adopt", metavar="ID", help="Trust this successor council, or this head, from now.")
def sync(context: CommandContext, adopt: str | None) -> None:
    """Fetch and verify the record, then send your unsent entries.

    Exits 1 if the rules no longer allow one of them, which is then kept as a draft.
    """
    if context.offline:
        raise click.UsageError("`sync` cannot run with --offline.")
    council = context.open_council()
    result = council.sync(adopt=adopt)
    context.print_result(
        result, lambda _: _print_sync_result(result, council.has_remote), not result.drafts
    )


def _print_sync_result(result: SyncResult, has_remote: bool) -> None:
    if has_remote:
        headline = (
            style_text("Synced", "good") if result.synced else style_text("Fetched only", "warn")
        )
        counts = f"  {result.received:,} received, {len(result.sent):,} sent; the record is at "
        print_line(headline, counts, format_id(result.head))
    else:
        print_line("There is no remote, so this clone's `council` branch is the record.")
    print_notes(result.notes)


@define_command("council verify", "council verify --full --json")
@click.option("--full", is_flag=True, help="Start from genesis, and use no cache.")
def verify(context: CommandContext, full: bool) -> None:
    """Check every signature, rule and view of the record. Exits 1 unless it is sound."""
    result = context.open_council().verify(full=full)
    context.print_result(result, _print_verification, ok=result.sound)


def _print_verification(result: VerifyResult) -> None:
    headline = style_text("Sound", "good") if result.sound else style_text("Not sound", "bad")
    head = (", up to ", format_id(result.head)) if result.head else ()
    print_line(headline, "  ", format_count(result.entries, "entry", "entries"), *head)
    for finding in result.findings:
        signer = ("  signed by ", style_text(finding.member, "member")) if finding.member else ()
        print_line(
            "  ", style_text(finding.code, "bad"), "  ", format_id(finding.commit or ""), *signer
        )
        print_paragraph(finding.message, "    ")
        print_next_step(finding.next, 4)
    print_notes(result.notes)


@define_command('council repair --reason "A stray commit from the web editor" --as owner')
@text_option("--reason", "What happened.")
@click.option("--abandon", is_flag=True, help="Give up a published head that no clone has.")
def repair(context: CommandContext, reason: str, abandon: bool) -> None:
    """As an overseer, name the breaches, or lead a rewritten record back. No history is lost."""
    context.print_write_result(
        context.open_council().repair(reason=reason, abandon=abandon), "Repaired"
    )


@define_command("council workflows --as owner")
def workflows(context: CommandContext) -> None:
    """As an overseer, copy the signal workflow from the default branch to the record's own."""
    context.print_write_result(context.open_council().workflows(), "Renewed the workflow")


@define_command("council upgrade --as owner")
@click.option(
    "--install-from",
    metavar="SOURCE",
    help="The git URL or wheel URL that the workflows install. By default, this installation's.",
)
def upgrade(context: CommandContext, install_from: str | None) -> None:
    """As an overseer, raise the record to this release's format, and propose new workflows.

    Install this release for every member and on the git server first. On a hosted forge, the
    workflows must land before the format is raised, so run it again after merging them.
    """
    result = context.open_council().upgrade(install_from=install_from)
    context.print_write_result(result, f"Proposed {result.slug}" if result.slug else "Upgraded")


@define_command("council hook install /srv/git/project.git", name="install", group=hook)
@click.argument("bare_repo", type=click.Path(exists=True, file_okay=False))
@click.option("--advisory", is_flag=True, help="Report each verdict, and protect only the record.")
def hook_install(context: CommandContext, bare_repo: str, advisory: bool) -> None:
    """Make a bare repository refuse every push that the gate does not clear.

    A pre-receive hook that is there already is kept, and runs first.
    """
    path = Council.hook_install(bare_repo, advisory=advisory)
    headline = style_text("Installed as advisory" if advisory else "Installed", "good")
    context.print_result({"hook": str(path)}, lambda _: print_line(headline, "  ", path))


@define_command("council hook uninstall /srv/git/project.git", name="uninstall", group=hook)
@click.argument("bare_repo", type=click.Path(exists=True, file_okay=False))
def hook_uninstall(context: CommandContext, bare_repo: str) -> None:
    """Remove the hook, and restore the pre-receive hook that was there before. The record stays."""
    path = Council.hook_uninstall(bare_repo)
    parts = (style_text("Uninstalled", "good"), "  ", path) if path else ["It was not installed."]
    context.print_result({"hook": path and str(path)}, lambda _: print_line(*parts))
