"""Commands for the gate, and for what goes through it."""

from typing import Any

import click

from council.cli.context import CommandContext, define_command, format_id, print_notes
from council.cli.output import print_line, print_next_step, print_paragraph, style_text
from council.cli.render import WORD_STYLES, print_reasons
from council.cli.text_input import text_option
from council.views.labels import format_count
lazy from council.protocol.verdict import Verdict
lazy from council.services.audit import AuditResult
lazy from council.services.merge import MergeResult
lazy from council.views.labels import PROPOSAL_STATUSES, group_stances


@define_command("council gate drop-audit-table", "council gate --head HEAD --target main --json")
@click.argument("slug", required=False)
@click.option("--head", metavar="REV", help="Check this commit instead of a proposal.")
@click.option("--target", metavar="BRANCH", help="With --head: the branch that it would land on.")
def gate(context: CommandContext, slug: str | None, **options: Any) -> None:
    """Check whether a proposal may merge, and print each reason with the command that clears it.

    Exits 0 for Clear, which includes a passed question and an enacted amendment, and 1 for Blocked
    or Waiting. In a clone the verdict is advisory, because it trusts the signers' dates. The hook
    and the forge check use their own clocks. It warns if nothing confirms that the forge protects
    the record.
    """
    if bool(slug) == ("head" in options):
        raise click.UsageError("Give either a SLUG or --head REV.")
    verdict = context.open_council().gate(slug, **options)
    context.print_result(verdict, print_verdict, ok=verdict.clear)


def print_verdict(verdict: Verdict) -> None:
    status_label = style_text(
        PROPOSAL_STATUSES[verdict.display_status], WORD_STYLES[verdict.display_status]
    )
    into = f" into {verdict.target}" if verdict.target else ""
    print_line(status_label, "  ", style_text(verdict.proposal or verdict.head[:10], "bold"), into)
    print_reasons(verdict.reasons)
    if verdict.tally:
        print_line(f"  Tally: {verdict.tally}")
    for label, names in group_stances(verdict.stances).items():
        print_line(f"  {label}: ", ", ".join(names))
    print_next_step(verdict.next, 2)
    for warning in verdict.warnings:
        print_paragraph(warning, style_text("warning: ", "warn"))
    if verdict.advisory:
        print_line(style_text("Advisory: a clone trusts the signers' own dates.", "dim"))


@define_command("council merge drop-audit-table", "council merge add-cache --squash")
@click.argument("slug")
@click.option("--squash", is_flag=True, help="Land it as one commit.")
@click.option("--rebase", is_flag=True, help="Land its commits on top of the target (forge only).")
def merge(context: CommandContext, slug: str, **options: Any) -> None:
    """Check the gate again, and merge exactly the head that was checked.

    On a forge, this waits up to 5 minutes for the status, checks the record again with the forge's
    timestamps, and merges or queues the pull request. It refuses if the pull request was retargeted
    meanwhile. With no forge, it merges into the target and pushes. It refuses while an unsent entry
    in this clone would block the proposal.
    """
    merged = context.open_council().merge(slug, **options)
    headline = f"Merged {merged.slug} from branch {merged.branch}, signed by {merged.author}"
    context.print_result(merged, lambda _: print_merged(merged, headline))


@define_command("council publish")
def publish(context: CommandContext) -> None:
    """Copy the record's pages to the default branch, and record its head there.

    Fresh clones compare the record with that head to detect truncation. On a forge, this lands
    through a pull request from the branch council-publish.
    """
    context.print_result(
        context.open_council().publish(), lambda merged: print_merged(merged, "Published")
    )


def print_merged(merged: MergeResult, headline: str) -> None:
    if merged.commit:
        print_line(
            style_text(headline, "good"), f"  {merged.target} is at ", format_id(merged.commit)
        )
    else:
        print_line(
            style_text("Not landed yet", "warn"),
            "  ",
            format_id(merged.head),
            f" into {merged.target}",
        )
    print_notes([*filter(None, [merged.url]), *merged.notes])


@define_command("council audit", "council audit --target main --json")
@click.option("--target", metavar="BRANCH", help="One governed branch. By default, all.")
@click.option("--days", type=click.IntRange(1, 36500), help="On a forge, only this many days.")
def audit(context: CommandContext, target: str | None, days: int | None) -> None:
    """List everything that landed on a governed branch without passing the gate.

    Exits 1 while a finding is unacknowledged. With a forge token, it orders entries and landings by
    the forge's timestamps, where an entry in the same second as a merge counts as earlier. That
    takes one request for each 100 pushes, so use `--days` on a long history. For a push that the
    forge no longer lists, it uses the record alone.
    """
    result = context.open_council().audit(target=target, days=days)
    context.print_result(result, print_audit, ok=result.clean)


def print_audit(result: AuditResult) -> None:
    status_label = style_text("Clean", "good") if result.clean else style_text("Not clean", "bad")
    print_line(
        status_label,
        f"  {format_count(result.landings, 'landing')}, "
        f"{format_count(len(result.findings), 'finding')}",
    )
    for finding in result.findings:
        code = style_text(finding.code, "dim" if finding.acknowledged else "bad")
        suffix = " (acknowledged)" if finding.acknowledged else ""
        print_line("  ", format_id(finding.commit), f" on {finding.target}  ", code, suffix)
        print_paragraph(finding.message, "    ")
        if not finding.acknowledged:
            print_next_step(finding.next, 4)
    if not result.witnessed:
        print_line(
            style_text(
                "No forge vouched for the times, so the signers' own dates were used.", "dim"
            )
        )


@define_command('council acknowledge 40be1f --reason "My own hotfix during the outage" --as owner')
@click.argument("finding_id", metavar="ID|COMMIT")
@text_option("--reason", "Your assessment of the finding.")
def acknowledge(context: CommandContext, finding_id: str, reason: str) -> None:
    """As an overseer, acknowledge an audit finding. The finding stays on the record."""
    context.print_write_result(
        context.open_council().acknowledge(finding_id, reason=reason), "Acknowledged"
    )
