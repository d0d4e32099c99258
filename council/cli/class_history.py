"""The `--history` option of `init` and `amend`, and its output."""

import click

from council.cli.context import format_id
from council.cli.output import print_line, print_table, style_text
from council.cli.render import print_heading
lazy from council.services.class_history import ClassHistory

MAX_LISTED_COMMITS = 10

history_option = click.option(
    "--history",
    type=int,
    metavar="N",
    help="With --dry-run, match the last N commits against the classes: 500.",
)


def print_class_history(history: ClassHistory) -> None:
    """Print the latest commits that each class matches, and the suggested paths."""
    print_line(
        f"{history.overseer_count:,} of the last {history.commit_count:,} commits would have "
        "needed an overseer."
    )
    for name, count in history.class_counts.items():
        if not count:
            continue
        print_heading(f"{name}: {count:,}")
        matches = [match for match in history.commits if name in match.classes]
        for match in matches[:MAX_LISTED_COMMITS]:
            evidence = style_text(f"  ({match.evidence[name]})", "dim")
            print_line("  ", format_id(match.commit), f"  {match.subject}", evidence)
        if count > MAX_LISTED_COMMITS:
            print_line(f"  and {count - MAX_LISTED_COMMITS:,} more, which --json lists")
    if history.suggestions:
        print_heading("Paths that a class could name")
        rows: list[list[object]] = [
            [item.class_name, item.path, f"commits: {item.commit_count:,}", item.reason]
            for item in history.suggestions
        ]
        print_table(rows, indent=2)
