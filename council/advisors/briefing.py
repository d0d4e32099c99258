"""Build the briefing from the turns and the synthesis, restoring any omitted dissent."""

import re
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal, cast

from msgspec import Meta, Struct, defstruct
from msgspec.structs import replace

from council.advisors.events import (
    AdvisorDissent,
    AdvisorStance,
    Baseline,
    Briefing,
    Confidence,
    ConsultEvent,
    ConsultStart,
    DissentType,
    RoleFailure,
    Turn,
)

MIN_RESPONDING_ADVISORS = 2
_MIN_DUPLICATE_WORDS = 8  # Independent advisors can write the same short stance.

type _Text = Annotated[str, Meta(min_length=1, max_length=1200)]
# Small models put the labels after a full stop, with no line break.
_LABEL = r"(?:^|(?<=[.!?] ))[ \t*_#-]{{0,8}}{}[*_ ]{{0,4}}:[*_ \t]*"
_STANCE = re.compile(_LABEL.format("stance"), re.I | re.M)
_DISSENT = re.compile(_LABEL.format("dissent") + r"\s*(.+)", re.I | re.M)
_TYPE = re.compile(r"\b(factual|value|uncertainty)\b", re.I)
_NO_DISSENT = re.compile(
    r"\W*(none|no dissent|nobody(?! \w)|n/a)\b(?! of\b|\W*(except|but|other than)\b)", re.I
)


class Synthesis(Struct, frozen=True):
    """The synthesizer's answer. A model writes fields in order, so doubts precede conclusions."""

    dissent: list[Any]
    biggest_risk: _Text
    reasoning: _Text
    recommendation: _Text
    confidence: Confidence
    ask_human: bool
    question_for_human: Annotated[
        str, Meta(max_length=1200, description="The one question to ask the human, or empty")
    ]
    next_action: _Text


def build_synthesis_type(advisor_names: Iterable[str]) -> type[Synthesis]:
    """Return a `Synthesis` subclass whose dissent can name only one of `advisor_names`."""
    advisor_type: Any = cast(Any, Literal)[tuple(advisor_names)]
    point_type: Any = defstruct(
        "Point", [("advisor", advisor_type), ("point", _Text), ("type", DissentType)]
    )
    fields = [("dissent", Annotated[list[point_type], Meta(max_length=8)])]
    return cast(type[Synthesis], defstruct("Synthesis", fields, bases=(Synthesis,), frozen=True))


def list_last_turns(events: Iterable[ConsultEvent]) -> list[Turn]:
    """Return each advisor's last turn."""
    return list({event.advisor: event for event in events if isinstance(event, Turn)}.values())


def build_briefing(
    start_event: ConsultStart,
    events: Sequence[ConsultEvent],
    synthesis: Synthesis | None,
    human_only: tuple[str, ...],
) -> Briefing:
    """Return the briefing for `events`. Without a `synthesis`, it has no recommendation."""
    final_turns = list_last_turns(events)
    listed = (
        [
            AdvisorDissent(dissent.advisor, dissent.type, dissent.point)
            for dissent in synthesis.dissent
        ]
        if synthesis
        else []
    )
    declared = {turn.advisor: point for turn in final_turns if (point := _extract_dissent(turn))}
    omitted = {
        name: point
        for name, point in declared.items()
        if all(dissent.advisor != name for dissent in listed)
    }
    restored = [
        AdvisorDissent(name, cast(DissentType, type_match[1].lower()), point, synthesis is not None)
        for name, point in omitted.items()
        if (type_match := _TYPE.search(point))
    ]
    briefing = Briefing(
        status="no-synthesis" if len(final_turns) >= MIN_RESPONDING_ADVISORS else "too-few-voices",
        question=start_event.question,
        dissent=(*listed, *restored),
        ask_human=True,
        question_for_human=start_event.question,
        stances=tuple(map(_extract_stance, final_turns)),
        unanimous=synthesis is not None and not listed and not declared,
        human_only=human_only,
        failures=tuple(event for event in events if isinstance(event, RoleFailure)),
        baseline=next((event.text for event in events if isinstance(event, Baseline)), None),
        panel=start_event.panel,
        max_tokens=start_event.max_tokens,
        max_seconds=start_event.max_seconds,
    )
    if synthesis:
        briefing = _apply_synthesis(briefing, synthesis)
    return replace(briefing, warnings=tuple(_iter_warnings(briefing, start_event, list(omitted))))


def _apply_synthesis(briefing: Briefing, synthesis: Synthesis) -> Briefing:
    ask_human = synthesis.ask_human or bool(briefing.human_only)  # P5
    question = (synthesis.ask_human and synthesis.question_for_human) or briefing.question
    return replace(
        briefing,
        status="complete",
        recommendation=synthesis.recommendation,
        reasoning=synthesis.reasoning,
        biggest_risk=synthesis.biggest_risk,
        confidence=synthesis.confidence,
        ask_human=ask_human,
        question_for_human=question if ask_human else None,
        next_action=synthesis.next_action,
    )


def _extract_stance(turn: Turn) -> AdvisorStance:
    """Return the text after the turn's last `Stance:` label, or all of it if there is none."""
    stance_texts = [turn.text[match.end() :].strip() for match in _STANCE.finditer(turn.text)]
    return AdvisorStance(turn.advisor, turn.round, (stance_texts and stance_texts[-1]) or turn.text)


def _extract_dissent(turn: Turn) -> str:
    points = _DISSENT.findall(turn.text)
    return "" if not points or _NO_DISSENT.match(points[-1]) else str(points[-1]).strip()


def _find_duplicate_stances(stances: Sequence[AdvisorStance]) -> list[str]:
    """Return the advisors with identical stances.

    A weak model copies the previous turn, which would look like agreement.
    """
    word_lists = [_DISSENT.sub("", stance.text).casefold().split() for stance in stances]
    return [
        stance.advisor
        for stance, words in zip(stances, word_lists, strict=True)
        if len(words) >= _MIN_DUPLICATE_WORDS and word_lists.count(words) > 1
    ]


def _iter_warnings(
    briefing: Briefing, start_event: ConsultStart, omitted: list[str]
) -> Iterable[str]:
    responders = {stance.advisor for stance in briefing.stances}
    if briefing.status == "too-few-voices":
        advisor_count = len(start_event.advisors)
        yield f"Only {len(responders)} of {advisor_count} advisors spoke: too few to advise."
    elif absent := [name for name in start_event.advisors if name not in responders]:
        yield f"Not heard at all: {', '.join(absent)}."
    if briefing.status == "no-synthesis":
        yield "There is no valid synthesis, so there is no recommendation."
    if briefing.status == "complete" and omitted:
        yield f"The synthesis left out the dissent of: {', '.join(omitted)}. Read their stances."
    if briefing.unanimous:
        yield "No dissent was reported. A panel that agrees on everything may share a blind spot."
    if duplicates := _find_duplicate_stances(briefing.stances):
        names = ", ".join(duplicates)
        yield f"These gave the same stance word for word, so count them once: {names}."
    if briefing.human_only:
        classes = ", ".join(briefing.human_only)
        yield f"Only a human may clear this ({classes}), whatever the advice."
