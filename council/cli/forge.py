"""Commands for a hosted forge, and `doctor`."""

from typing import Any
lazy import json

import click

from council.cli.context import CommandContext, CommandGroup, define_command, format_id
from council.cli.output import print_line, print_next_step, print_paragraph, print_table, style_text
lazy from council.queries.unproposed import PullRequestView
lazy from council.services.doctor import DoctorResult
lazy from council.services.forge import ForgeSetupResult
lazy from council.services.merge import MergeResult

STATE_STYLES = {"success": "good", "ok": "good", "pending": "warn", "warn": "warn"}
MAX_LISTED_PULL_REQUESTS = 10

github = CommandGroup(
    "github", help="Enforce the gate on GitHub, GitHub Enterprise, Gitea or Forgejo."
)


@define_command(
    "council github setup --dry-run", "council github setup", name="setup", group=github
)
@click.option("--dry-run", is_flag=True, help="Print the requests, and make none that writes.")
@click.option(
    "--app",
    type=click.IntRange(min=1),
    metavar="ID",
    help="The one GitHub App to take statuses from.",
)
@click.option("--seats", is_flag=True, help="Also propose a workflow that runs the seats.")
@click.option("--advisory", is_flag=True, help="Post each verdict, and protect only the record.")
@click.option("--remove", is_flag=True, help="Restore the settings from before set-up.")
def github_setup(context: CommandContext, **options: Any) -> None:
    """Protect the record and the governed branches.

    It needs an administrator's token in COUNCIL_TOKEN, and is safe to run again.
    """
    context.print_result(context.open_council().github_setup(**options), _print_setup_result)


def _print_setup_result(result: ForgeSetupResult) -> None:
    print_line(style_text(f"{result.repository} on {result.forge}", "bold"))
    for step in result.steps:
        print_line(
            "  ",
            style_text(f"{step.outcome:9}", "good" if step.outcome == "done" else "dim"),
            step.what,
        )
        if step.outcome == "planned" and step.method:
            print_paragraph(
                f"{step.method} {step.path}\n{json.dumps(step.body, indent=2)}", " " * 11
            )
    for note in result.notes:
        print_paragraph(note)


@define_command("council github check", name="check", group=github)
@click.option("--auto-merge", is_flag=True, help="Then merge each clear proposal that asked.")
def github_check(context: CommandContext, auto_merge: bool) -> None:
    """Post the status and the comment on every open pull request.

    The gate workflow runs this. It verifies the whole record, trusts no cache, and exits with 0
    once the verdicts are posted, whatever they are.
    """
    result = context.open_council().github_check(auto_merge=auto_merge)

    def print_check_result(_: object) -> None:
        rows: list[list[object]] = [
            [
                f"#{pull.number}",
                format_id(pull.head),
                style_text(pull.state, STATE_STYLES.get(pull.state, "bad")),
                pull.description,
            ]
            for pull in result.pulls
        ]
        if rows:
            print_table(rows)
        print_line(
            f"Pull requests: {len(rows)}. Statuses posted: {result.statuses}. "
            f"Comments written: {result.comments}. Requests: {result.requests}."
        )
        for slug in result.merged:
            print_line(style_text(f"Merged or queued {slug}", "good"))
        for warning in (*result.problems, *result.warnings):
            print_paragraph(warning, style_text("warning: ", "warn"), err=True)

    context.print_result(result, print_check_result)


@define_command("council github publish", name="publish", group=github)
def github_publish(context: CommandContext) -> None:
    """Publish the record, and check its pull request too.

    The gate workflow runs this daily, with a token that may post the status. Members use
    `council publish`.
    """
    context.print_result(context.open_council().github_publish(), _print_publish_result)


def _print_publish_result(result: MergeResult) -> None:
    if result.commit and result.url:
        print_line(
            style_text(f"Published on {result.target}", "good"), "  ", format_id(result.commit)
        )
    for note in filter(None, [result.url, *result.notes]):
        print_paragraph(note)


def print_unproposed(pulls: list[PullRequestView]) -> None:
    """Print the newest pull requests that have no proposal, for `status`."""
    for pull in pulls[:MAX_LISTED_PULL_REQUESTS]:
        print_line()
        number = style_text(f"#{pull.number}", "id")
        print_line(number, "  ", style_text("no proposal", "warn"), f"  {pull.title}")
        print_line(f"  by {pull.author}: {pull.url}")
        print_next_step(pull.next, 2)
    if omitted := pulls[MAX_LISTED_PULL_REQUESTS:]:
        print_line()
        print_line(f"{len(omitted):,} more have no proposal: `council status --json` lists them.")


@define_command("council doctor", "council doctor --as builder")
def doctor(context: CommandContext) -> None:
    """Check the whole installation, and give the fix for each fault.

    It covers the record, unsent entries, keys, the host's protection, the workflows, the posted
    statuses, the credentials and the clock. Run it under the account that the agents use.
    It exits with 1 if a check fails.
    """
    health = context.open_council().doctor()
    context.print_result(health, _print_health, ok=health.healthy)


def _print_health(health: DoctorResult) -> None:
    for health_check in health.checks:
        print_paragraph(
            health_check.message,
            style_text(f"{health_check.state:6}", STATE_STYLES.get(health_check.state, "bad")),
        )
        print_next_step(health_check.next, indent=6)
