"""The Actions jobs billed to a private repository in a simulated week, against release 0.1.0.

Three seats with tokens make 50 proposals: 35 that both reviewers ratify, 10 that also get an
objection, an answer and a withdrawal, and 5 that land when their window ends. They also write 10
observations. Each write is its own push, ten minutes after the last. A job counts as one minute.
"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click

from benchmarks.workflow_model import Event, count_jobs
from council.record.verdict_trailer import NO_VERDICT_TRAILER
from stubs.requirements import ROOT, run_git

BASELINE_COMMIT = "487e9ea"
WORKFLOW_PATHS = [f".github/workflows/council-{name}.yml" for name in ("signal", "gate", "pages")]
WEEK_HOURS = 7 * 24
STEP_SECONDS, STORY_SECONDS = 600, 3 * 3600

RATIFIED_STORY = ("propose", "first-ratify", "ratify", "merge")
OBJECTED_STORY = ("propose", "first-ratify", "object", "engage", "withdraw", "ratify", "merge")
SILENT_STORY = ("propose", "first-ratify", "dispatch", "merge")
STORIES = [*[RATIFIED_STORY] * 7, *[(*OBJECTED_STORY, "observe")] * 2, SILENT_STORY] * 5
NEUTRAL_STEPS = ("first-ratify", "observe", "merge")
"""The steps whose push to the record has the trailer. A merge pushes its `landed` note."""


def read_workflows(commit: str | None = None) -> list[str]:
    """Return the text of the default workflows at `commit`, or in the work tree."""
    return [
        run_git(ROOT, "show", f"{commit}:{path}") if commit else Path(ROOT, path).read_text()
        for path in WORKFLOW_PATHS
    ]


def iter_week_events(is_baseline: bool) -> Iterator[Event]:
    """Yield the events of `STORIES`. The baseline's client dispatches, and writes no trailer."""
    for story_index, story in enumerate(STORIES):
        for step_index, step in enumerate(story):
            time = story_index * STORY_SECONDS + step_index * STEP_SECONDS
            yield from _iter_step_events(step, time, is_baseline)


def count_week_jobs(is_baseline: bool, is_idle: bool) -> Counter[str]:
    """Return how often each job runs in a week."""
    workflows = read_workflows(BASELINE_COMMIT if is_baseline else None)
    return count_jobs(workflows, [] if is_idle else iter_week_events(is_baseline), WEEK_HOURS)


def _iter_step_events(step: str, time: float, is_baseline: bool) -> Iterator[Event]:
    if step == "dispatch" or (is_baseline and step != "observe"):
        yield Event(time + 4, "repository_dispatch", {"action": "council"})
    if step == "merge":
        yield Event(time, "push", {"head_commit": {"message": "Merge"}})
        yield Event(time, "pull_request", {"action": "closed", "pull_request": {"merged": True}})
    if step != "dispatch":
        trailer = NO_VERDICT_TRAILER if step in NEUTRAL_STEPS and not is_baseline else ""
        yield Event(time + 2, "push", {"head_commit": {"message": trailer}}, "council")
    if step == "propose":
        yield Event(time + 3, "pull_request", {"action": "opened"}, "topic")


@click.command(help=__doc__)
def main() -> None:
    for label, is_idle in ((f"{len(STORIES)} proposals", False), ("No activity", True)):
        baseline, current = (count_week_jobs(flag, is_idle) for flag in (True, False))
        click.echo(
            f"{label}: {current.total()} jobs {dict(current)}, against {baseline.total()} "
            f"{dict(baseline)}: {current.total() / baseline.total():.2f}"
        )


if __name__ == "__main__":
    main()
