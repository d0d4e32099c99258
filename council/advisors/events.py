"""The events of a consult, from `ConsultStart` to `Briefing`. Transcripts store their fields."""

from typing import Literal

from msgspec import Struct

type DissentType = Literal["factual", "value", "uncertainty"]
type Confidence = Literal["low", "medium", "high"]
type BriefingStatus = Literal["complete", "too-few-voices", "no-synthesis"]


class _ConsultEventBase(Struct, frozen=True, kw_only=True, tag_field="type"):
    seconds: float = 0  # Since the consult began.
    tokens: int = 0  # Used so far, by all roles.
    replay: bool = False


class ConsultStart(_ConsultEventBase, frozen=True, kw_only=True, tag="start"):
    """The first event: the question, and the panel's configuration."""

    question: str
    context: str
    panel: str
    advisors: tuple[str, ...]
    models: tuple[str, ...]  # As configured. Later events name the model that answered.
    rounds: int
    blind: bool
    max_tokens: int
    max_seconds: int


class Baseline(_ConsultEventBase, frozen=True, kw_only=True, tag="baseline"):
    """The quick single-pass answer. No advisor sees it, and neither does the synthesizer."""

    model: str
    text: str


class Turn(_ConsultEventBase, frozen=True, kw_only=True, tag="turn"):
    """One advisor's answer in one round."""

    advisor: str
    round: int
    model: str
    text: str


class RoleFailure(_ConsultEventBase, frozen=True, kw_only=True, tag="failure"):
    """A role returned no answer, or was skipped to stay under a cap."""

    role: str
    round: int | None  # None for the baseline and the synthesizer.
    cause: Literal["timed-out", "unreadable-answer", "harness-failed", "over-cap"]
    message: str
    next: str = ""  # Refers to the member's private settings, so it is never recorded (R11).


class AdvisorDissent(Struct, frozen=True):
    advisor: str
    type: DissentType
    point: str
    # True if the synthesis omitted it, so that `point` is quoted from the advisor's last turn.
    omitted_by_synthesis: bool = False


class AdvisorStance(Struct, frozen=True):
    """An advisor's final position, quoted from its last turn."""

    advisor: str
    round: int
    text: str


class RecordingProblem(Struct, frozen=True):
    """The error that prevented recording the transcript."""

    code: str
    message: str
    next: str


class Briefing(_ConsultEventBase, frozen=True, kw_only=True, tag="briefing"):
    """The result. Unless `status` is `complete`, the synthesizer's fields are None.

    `too-few-voices` means that fewer than two advisors spoke. `ask_human` is always true if the
    briefing is incomplete, or if the question's words match a class in `human_only`, which needs an
    overseer. `unanimous` may indicate a shared blind spot. If the synthesizer omits an advisor's
    dissent, `warnings` names the advisor, and a typed dissent is restored with
    `omitted_by_synthesis`. `warnings` also names advisors with identical stances. `id` is the
    transcript's entry, and `record_error` says why there is none.
    """

    status: BriefingStatus
    question: str
    recommendation: str | None = None
    reasoning: str | None = None
    dissent: tuple[AdvisorDissent, ...] = ()
    biggest_risk: str | None = None
    confidence: Confidence | None = None
    ask_human: bool
    question_for_human: str | None = None
    next_action: str | None = None
    stances: tuple[AdvisorStance, ...] = ()
    unanimous: bool = False
    human_only: tuple[str, ...] = ()  # The P5 classes that the question falls in.
    warnings: tuple[str, ...] = ()  # Written by Council, never by a model.
    failures: tuple[RoleFailure, ...] = ()
    baseline: str | None = None
    panel: str
    models: tuple[str, ...] = ()
    tokens_estimated: bool = False  # Some harness reported no count.
    max_tokens: int
    max_seconds: int
    id: str | None = None  # The entry that holds the transcript.
    kind: str | None = None
    commit: str | None = None
    synced: bool = False
    record_error: RecordingProblem | None = None


type ConsultEvent = ConsultStart | Baseline | Turn | RoleFailure | Briefing
