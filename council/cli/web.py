"""Commands that show the record to readers: `insights`, `site` and `serve`."""

import os

import click

from council.cli.context import CommandContext, define_command, format_id
from council.cli.output import print_line, print_paragraph, print_table, style_text
from council.cli.streams import get_stdout_error
from council.views.labels import format_count
lazy from council.queries.statistics import InsightsResult
lazy from council.views.labels import format_duration
lazy from council.web.static_export import SiteResult


@define_command("council site _site")
@click.argument("directory", metavar="DIR", type=click.Path(file_okay=False))
def site(context: CommandContext, directory: str) -> None:
    """Write the record as a static web site.

    DIR is a new or empty directory, or an earlier build. The site works from a file or under any
    path. A record that fails verification still gets its site, which says so on every page.
    """

    def print_result(result: SiteResult) -> None:
        summary = style_text(f"Wrote {result.files:,} files", "good" if result.sound else "bad")
        print_line(summary, *(("  at ", format_id(result.head)) if result.head else ()))
        print_line(f"  Open {result.path}/index.html")
        if not result.sound:
            print_line(
                style_text("  The record fails verification, and every page says so.", "bad")
            )
            print_paragraph(result.problems[0], "  ")

    context.print_result(context.open_council().site(directory), print_result)


@define_command(
    "council serve",
    "council serve --port 0 --consult",
    "council serve --public-url https://council.example.com",
)
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8042, help="8042, or 0 for any free one."
)
@click.option(
    "--consult",
    is_flag=True,
    help="Also take questions for the advisors, from whoever has the token. It is printed, "
    "unless COUNCIL_SERVE_TOKEN gives one.",
)
@click.option(
    "--public-url",
    metavar="URL",
    help="The address of your HTTPS proxy to this port. Every page then needs a passkey sign-in.",
)
def serve(context: CommandContext, port: int, consult: bool, public_url: str | None) -> None:
    """Serve the site live, with a JSON API, on loopback.

    New entries appear without a reload. It holds no key, and writes only the decisions that an
    overseer signs with a passkey.
    """

    def print_result(details: dict[str, str | None]) -> None:
        print_line(
            style_text("Serving the record", "good"), " at ", style_text(details["url"], "command")
        )
        print_line("  Decide at ", style_text(details["decide_url"], "command"))
        if details["token"]:
            print_line(f"  The token for consults: {details['token']}")
        print_line(style_text("  Stop with Ctrl-C.", "dim"))

    with context.open_council().serve(port=port, consult=consult, public_url=public_url) as server:
        is_given = os.environ.get("COUNCIL_SERVE_TOKEN", "").strip() == server.token
        context.print_result(
            {
                "url": server.url,
                "decide_url": server.decide_url,
                "token": None if is_given else server.token,
            },
            print_result,
        )
        # If the URL and token were lost, exit. A closed pipe means that the reader has finished.
        if isinstance(get_stdout_error(), BrokenPipeError | None):
            server.wait()


@define_command("council insights", "council insights --json")
def insights(context: CommandContext) -> None:
    """Show what the dissent says about the council.

    Each figure gives the number of cases that it rests on. None of them decides anything.
    """

    def print_result(result: InsightsResult) -> None:
        print_line(f"From {result.entries:,} entries. A handful of cases is an anecdote.")
        _print_dissent(result)
        _print_member_statistics(result)
        _print_timing(result)

    context.print_result(context.open_council().insights(), print_result)


def _print_section(
    title: str, cases: int, header: str = "", rows: list[list[object]] | None = None
) -> None:
    print_line()
    print_line(style_text(title, "bold"), style_text(f"  {format_count(cases, 'case')}", "dim"))
    if rows and cases:
        print_table(rows, header.split(", "), indent=2)


def _print_dissent(result: InsightsResult) -> None:
    dissent, agreement, independence = result.dissent, result.agreement, result.independence
    rows: list[list[object]] = [
        [period.start, *counts, "#" * min(sum(counts), 30)]
        for period in dissent.periods
        if any(counts := (period.factual, period.value, period.uncertainty, period.objection))
    ]
    header = f"{dissent.unit}, factual, value, uncertainty, objection, "
    _print_section("Dissent over time", dissent.cases, header, rows)
    _print_section("Agreement between model families", agreement.cases)
    if agreement.cases:
        print_line(f"  {agreement.unanimous:,} of {agreement.cases:,} proposals were unanimous.")
    if agreement.warning:
        print_paragraph(agreement.warning, style_text("  warning: ", "warn"))
    _print_section("Objections across model families", independence.cases)
    if independence.cases:
        subject = f"{independence.across_families:,} of {independence.cases:,} opposed proposals"
        print_line(f"  {subject} were opposed by several families.")
    print_table(
        [
            [convergence.proposal, ", ".join(convergence.families)]
            for convergence in independence.latest
        ],
        indent=2,
    )


def _print_member_statistics(result: InsightsResult) -> None:
    rows: list[list[object]]
    rows = [[e.member, e.model, e.conceded, e.found_wrong, e.cases] for e in result.errors]
    header = "member, model, conceded, found wrong, cases"
    _print_section("Factual errors", sum(row.cases for row in result.errors), header, rows)
    rows = [
        [
            forecast.label,
            f"{forecast.estimated:.0%}",
            f"{forecast.happened:.0%}",
            f"{forecast.brier:.2f}",
            forecast.cases,
        ]
        for forecast in (*result.calibration.bands, *result.calibration.members)
    ]
    _print_section(
        "Calibration", result.calibration.cases, "estimates, said, happened, Brier, cases", rows
    )
    rows = [
        [s.member, s.backed_good, s.backed_bad, s.dissented_good, s.dissented_bad, s.points, cases]
        for s, cases in ((row.score, row.cases) for row in result.track)
    ]
    header = "member, backed good, backed bad, opposed good, opposed bad, points, cases"
    _print_section("Track record", sum(row.cases for row in result.track), header, rows)
    rows = [
        [row.member, row.model, row.cases, row.failed, row.calls]
        + [f"{count:,}" if row.metered else "-" for count in (row.input_tokens, row.output_tokens)]
        for row in result.usage
    ]
    header = "seat, model, reviews, failed, calls, tokens in, tokens out"
    _print_section("Usage", sum(row.cases for row in result.usage), header, rows)


def _print_timing(result: InsightsResult) -> None:
    rows: list[list[object]] = [
        [
            timing.subject,
            format_duration(timing.median or 0),
            format_duration(timing.ninetieth or 0),
            timing.cases,
        ]
        for timing in result.timing
        if timing.cases
    ]
    header = "matter, median, nine in ten within, cases"
    _print_section("Time to decision", sum(timing.cases for timing in result.timing), header, rows)
    stale = result.staleness
    _print_section("Going stale", stale.cases)
    if stale.cases:
        print_line(
            f"  {stale.going_stale:,} of {stale.cases:,} standing disagreements have gone quiet."
        )
    print_table(
        [
            [format_id(dispute.id), f"{dispute.days} days", dispute.title]
            for dispute in stale.quietest
        ],
        indent=2,
    )
