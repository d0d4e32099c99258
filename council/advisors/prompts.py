"""Build the prompt for each role of a panel."""

from collections.abc import Sequence

from council.advisors.events import ConsultStart, Turn
from council.advisors.panel import Role
from council.llm.structured_output import DATA_RULE, fence_data

_BASELINE = "Answer the question directly, in under 100 words."

_OPENING = (
    "You have not heard the others, so give only your own view. Invent no facts: say what is "
    "unknown. Write under 120 words of plain prose, then end with a line that starts with "
    '"Stance:" and says in one sentence what you advise.'
)
_CHALLENGE = (
    "Challenge at least one other advisor by name: say what they assumed or missed. Add something "
    "new. Change your mind if you were given a reason to, and never just to agree."
)
_CLOSING = (
    "Invent no facts: say what is unknown. Write under 120 words of plain prose, then end with two "
    'lines. The first starts with "Stance:" and says in one sentence what you advise. The second '
    'starts with "Dissent:" and says whom you disagree with and on what, after one of the words '
    "factual (evidence would settle it), value (priorities differ) or uncertainty (nobody knows "
    'yet). If you disagree with nobody, it is "Dissent: none".'
)
_SYNTHESIS = (
    "Write the briefing for the one who asked, who is about to act on it. Use only what the "
    "advisors said. Do not average their views or hide a disagreement: list each one that is still "
    "open under `dissent`, and invent none. Set `ask_human` if the choice rests on a fact or a "
    "preference that only the human can give, or would be hard to undo. Keep each field to one or "
    "two sentences."
)


def build_baseline_prompt(role: Role, start_event: ConsultStart) -> str:
    """Return the prompt for the single-pass answer, which includes no turns."""
    return _join_paragraphs(*_build_shared_parts(start_event, ()), role.prompt or _BASELINE)


def build_advisor_prompt(
    role: Role, start_event: ConsultStart, round_number: int, turns: Sequence[Turn]
) -> str:
    """Return an advisor's prompt for `round_number`, which includes `turns`."""
    others = ", ".join(name for name in start_event.advisors if name != role.name)
    return _join_paragraphs(
        "An agent has put a question to a panel of advisors before it acts.",
        *_build_shared_parts(start_event, turns),
        f"You are the {role.name}, in round {round_number} of {start_event.rounds}. "
        f"The others are {others}.",
        role.prompt,
        f"{_CHALLENGE} {_CLOSING}" if turns else _OPENING,
    )


def build_synthesis_prompt(role: Role, start_event: ConsultStart, turns: Sequence[Turn]) -> str:
    """Return the prompt that requests a synthesis of `turns`."""
    opening = "A panel of advisors has discussed an agent's question."
    return _join_paragraphs(
        opening, *_build_shared_parts(start_event, turns), role.prompt, _SYNTHESIS
    )


def _build_shared_parts(start_event: ConsultStart, turns: Sequence[Turn]) -> list[str]:
    """Return the parts that all roles share. They come first, to use a server's prompt cache."""
    return [
        DATA_RULE,
        fence_data("the question", start_event.question),
        fence_data("its context", start_event.context) if start_event.context else "",
        *(fence_data(f"{turn.advisor}, round {turn.round}", turn.text) for turn in turns),
    ]


def _join_paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))
