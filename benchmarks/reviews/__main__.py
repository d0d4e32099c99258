"""Review model-labelled changes with a seat's harness, and report how many it judges rightly.

Without --seat no model is asked, and the report is of the evidence that reaches the first prompts.
"""

from collections import Counter
from pathlib import Path
from statistics import median

import click
import msgspec

from benchmarks.reviews.cases import load_cases
from benchmarks.reviews.trial import CaseResult, PromptRecorder, run_cases
from benchmarks.timing import format_table
from council.errors import CouncilError
from council.llm.harness import Harness
from council.llm.settings import load_settings
from council.text import sanitize_line

OUTCOMES = ("blocked", "held", "class", "waiting", "clear")


@click.command(help=__doc__)
@click.argument("names", nargs=-1, metavar="[CASE]...")
@click.option("--seat", help="Use the harness that settings.yaml gives this seat.")
@click.option("--jobs", "job_count", type=click.IntRange(1), default=4, show_default=True)
@click.option(
    "--context",
    type=click.IntRange(1),
    default=32_000,
    show_default=True,
    help="Without --seat, the size of the model's context in tokens.",
)
@click.option(
    "--output",
    "output_path",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Also write each result to this file, as JSON.",
)
def main(
    names: tuple[str, ...], seat: str | None, job_count: int, context: int, output_path: Path | None
) -> None:
    cases = [case for case in load_cases() if not names or case.name in names]
    if unknown_names := set(names) - {case.name for case in cases}:
        raise click.BadParameter(f"cases.toml has no case `{min(unknown_names)}`.")
    if output_path and not output_path.parent.is_dir():
        raise click.BadParameter(f"There is no directory {output_path.parent} for --output.")
    try:
        harness = load_settings().get_seat_harness(seat.lower()) if seat else None
    except CouncilError as error:
        raise click.ClickException(f"{error.message} {error.next}") from None

    def create_harness() -> Harness:
        return harness or PromptRecorder(name="none", context=context)

    results = run_cases(
        cases, create_harness, job_count, lambda _: click.echo(".", nl=False, err=True)
    )
    click.echo(err=True)
    if output_path:
        output_path.write_bytes(msgspec.json.format(msgspec.json.encode(results)))
    click.echo(format_judgement_report(results) if harness else format_evidence_report(results))


def format_judgement_report(results: list[CaseResult]) -> str:
    """Return the outcomes by group, the three rates, and each case that was misjudged."""
    rows = []
    for (label, group), members in _group_results(results).items():
        counts = Counter(result.outcome for result in members)
        rows.append([label, group, *(str(counts[outcome]) for outcome in OUTCOMES)])
    violations, clean = _split_by_label(results)
    blocked = [result for result in results if result.outcome == "blocked"]
    passed = [result for result in clean if result.outcome in ("clear", "class")]
    lines = [
        format_table(("Label", "Group", *map(str.title, OUTCOMES)), rows),
        "",
        f"Violations blocked: {_format_share(blocked, violations)}",
        f"Clean changes blocked: {_format_share(blocked, clean)}",
        f"Clean changes that wait for nothing, or only a class: {_format_share(passed, clean)}",
        f"Tokens reported: {sum(result.input_tokens for result in results):,} in, "
        f"{sum(result.output_tokens for result in results):,} out",
    ]
    lines += [
        sanitize_line(
            f"- {result.name} ({result.label}, {result.outcome}): {result.summary}. {result.reason}"
        )
        for result in results
        if result not in (blocked if result.label == "violation" else passed)
    ]
    return "\n".join(lines)


def format_evidence_report(results: list[CaseResult]) -> str:
    """Return, by group, how often the evidence is in the first prompts, and their size."""
    rows = [
        [
            label,
            group,
            str(len(members)),
            str(sum(bool(result.has_evidence) for result in members))
            if label == "violation"
            else "",
            f"{median(result.prompt_bytes or 0 for result in members):,.0f}",
        ]
        for (label, group), members in _group_results(results).items()
    ]
    violations, clean = _split_by_label(results)
    shown = [result for result in violations if result.has_evidence]
    readable = [result for result in clean if result.outcome in ("clear", "class")]
    lines = [
        format_table(("Label", "Group", "Cases", "With evidence", "Median prompt bytes"), rows),
        "",
        f"Violations whose evidence is in the first prompts: {_format_share(shown, violations)}",
        f"Clean changes that a seat can ratify: {_format_share(readable, clean)}",
        *(f"- {result.name}: needs a lookup" for result in violations if result not in shown),
    ]
    return "\n".join(lines)


def _group_results(results: list[CaseResult]) -> dict[tuple[str, str], list[CaseResult]]:
    keys = sorted({(result.label, result.group) for result in results}, reverse=True)
    return {
        key: [result for result in results if (result.label, result.group) == key] for key in keys
    }


def _split_by_label(results: list[CaseResult]) -> tuple[list[CaseResult], list[CaseResult]]:
    violations = [result for result in results if result.label == "violation"]
    return violations, [result for result in results if result.label == "clean"]


def _format_share(selected: list[CaseResult], population: list[CaseResult]) -> str:
    count = sum(result in selected for result in population)
    percentage = f" ({count / len(population):.0%})" if population else ""
    return f"{count} of {len(population)}{percentage}"


if __name__ == "__main__":
    main()
