"""Render a consult as markdown that ends with its events as NDJSON, and parse them for replay."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from council.advisors.events import (
    Baseline,
    Briefing,
    ConsultEvent,
    ConsultStart,
    RoleFailure,
    Turn,
)
from council.errors import BadInput
from council.protocol.secrets import redact_secrets
from council.views.escaping import escape_inline, format_blockquote

_OPENING, _CLOSING = "\n```ndjson\n", "\n```\n"


def render_transcript(events: Sequence[ConsultEvent]) -> str:
    """Return the transcript of a finished consult, with all model text quoted or escaped (R8)."""
    blocks = [block for event in events for block in _iter_blocks(event)]
    # Each line starts with a brace, so none can close the code block.
    lines = "\n".join(json.dumps(msgspec.to_builtins(_strip_advice(event))) for event in events)
    blocks += ["## Events", "`council consult --replay` plays these."]
    # Markdown escapes can make harmless text match a secret pattern, and the record would then
    # refuse the transcript.
    return redact_secrets("\n\n".join(blocks)) + "\n" + _OPENING + lines + _CLOSING


def _iter_blocks(event: ConsultEvent) -> Iterator[str]:
    """Yield the markdown paragraphs for `event`."""
    match event:
        case ConsultStart():
            yield f"# Consult of the {escape_inline(event.panel)} panel"
            yield "This is advice from models. It is no member's position, and it approves nothing."
            yield from ("## Question", _quote_in_full(event.question))
            if event.context:
                yield from ("## Context", _quote_in_full(event.context))
            yield "## Discussion"
        case Baseline() | Turn():
            yield from (
                f"### {escape_inline(format_event_heading(event))}",
                _quote_in_full(event.text),
            )
        case RoleFailure():
            yield from (
                f"### {escape_inline(format_event_heading(event))}",
                escape_inline(event.message),
            )
        case Briefing():
            yield "## Briefing"
            yield from (f"**Note:** {escape_inline(warning)}" for warning in event.warnings)
            for label, text in iter_briefing_sections(event):
                yield from (f"**{escape_inline(label)}**", _quote_in_full(text))
            yield escape_inline(format_usage(event))


def _quote_in_full(text: str) -> str:
    return format_blockquote(text, len(text))


def format_event_heading(event: Baseline | Turn | RoleFailure) -> str:
    """Return the heading for `event`: its role and round, and its model or cause of failure."""
    match event:
        case Baseline():
            return f"Baseline, a single pass for contrast ({event.model})"
        case Turn():
            return f"{event.advisor}, round {event.round} ({event.model})"
        case RoleFailure():
            round_suffix = f", round {event.round}" if event.round else ""
            return f"{event.role}{round_suffix}: no answer ({event.cause})"


def iter_briefing_sections(briefing: Briefing) -> Iterator[tuple[str, str]]:
    """Return the (label, text) pairs of the non-empty parts of `briefing`, in reading order."""
    parts = [
        ("Ask the human first", briefing.question_for_human),
        ("Recommendation", briefing.recommendation),
        ("Reasoning", briefing.reasoning),
        *((f"Dissent: {item.advisor} ({item.type})", item.point) for item in briefing.dissent),
        ("Biggest risk", briefing.biggest_risk),
        ("Confidence", briefing.confidence),
        ("Next action", briefing.next_action),
        *((f"Last stance: {stance.advisor}", stance.text) for stance in briefing.stances),
    ]
    return ((label, text) for label, text in parts if text)


def format_usage(briefing: Briefing) -> str:
    """Return a sentence that compares the tokens and time used with their caps."""
    qualifier = "about " if briefing.tokens_estimated else ""
    return (
        f"Used {qualifier}{briefing.tokens:,} of {briefing.max_tokens:,} tokens, "
        f"and {briefing.seconds:.1f} of {briefing.max_seconds:,} seconds."
    )


def load_example_events() -> list[ConsultEvent]:
    """Return the events of the built-in example, which a real model answered."""
    return _decode_events(Path(__file__).with_name("example.ndjson").read_text("utf-8"))


def parse_events(transcript: str) -> list[ConsultEvent]:
    """Return the events at the end of `transcript`. Raise `BadInput` if they are not valid."""
    return _decode_events(transcript.rpartition(_OPENING)[2].removesuffix(_CLOSING))


def _decode_events(lines: str) -> list[ConsultEvent]:
    try:
        events: list[ConsultEvent] = msgspec.json.Decoder(ConsultEvent).decode_lines(lines)
    except msgspec.DecodeError, RecursionError:
        events = []
    boundary_types = [type(event) for event in events if isinstance(event, ConsultStart | Briefing)]
    if (
        boundary_types != [ConsultStart, Briefing]
        or [type(events[0]), type(events[-1])] != boundary_types
    ):
        message = "The transcript holds no events that this release can replay."
        raise BadInput("not-replayable", message, "Read it with `council show`.")
    return events


def _strip_advice(event: ConsultEvent) -> ConsultEvent:
    """Return `event` without failure advice, which refers to private settings (R11)."""
    if isinstance(event, RoleFailure):
        return replace(event, next="")
    if isinstance(event, Briefing):
        return replace(
            event, failures=tuple(replace(failure, next="") for failure in event.failures)
        )
    return event
