"""The status line of a consult that is running."""

from collections.abc import Sequence

from council.advisors.events import Briefing, ConsultEvent, ConsultStart, RoleFailure, Turn
from council.views.labels import format_count

_FAILURES = {
    "too-few-voices": "Failed: too few advisors answered.",
    "no-synthesis": "Incomplete: the advisors answered, and the synthesis failed.",
}


def describe_progress(events: Sequence[ConsultEvent]) -> str:
    """Return who is awaited after `events`, or the outcome if the last one is the briefing."""
    start, last = events[0], events[-1]
    if isinstance(last, Briefing):
        return _describe_outcome(last)
    assert isinstance(start, ConsultStart)
    failures = [event for event in events if isinstance(event, RoleFailure)]
    finished = {(event.advisor, event.round) for event in events if isinstance(event, Turn)}
    finished |= {(failure.role, failure.round or 0) for failure in failures}
    timed_out = {failure.role for failure in failures if failure.cause == "timed-out"}
    for number in range(1, start.rounds + 1):
        names = [n for n in start.advisors if (n, number) not in finished and n not in timed_out]
        if names:  # Only a blind first round asks the advisors at once.
            awaited = ", ".join(names if start.blind and number == 1 else names[:1])
            return f"Waiting for {awaited}, in round {number} of {start.rounds}."
    return "Waiting for the synthesis."


def _describe_outcome(briefing: Briefing) -> str:
    if briefing.status == "complete":
        failure_count = format_count(len(briefing.failures), "failed request")
        return f"Done, with {failure_count}." if briefing.failures else "Done."
    causes = [f"{failure.message} {failure.next}".strip() for failure in briefing.failures[-1:]]
    return " ".join([_FAILURES[briefing.status], *causes])
