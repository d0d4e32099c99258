"""The prompts for a seat, and the type of each answer. This module does not access the record."""

from collections.abc import Callable, Sequence
from functools import partial
from threading import Event
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from council.llm.harness import Harness, HarnessError, Usage
from council.llm.structured_output import DATA_RULE, InvalidAnswerError, fence_data, request_answer
from council.protocol.kinds.reviews import AnswerEdit
from council.review import dissent
from council.review.escapes import MARKER_LEGEND, MARKER_PREFIX, escape_hidden_characters

# The schema states each length, and Council shortens what exceeds it instead of refusing it (S3).
type Reason = Annotated[
    str, Meta(min_length=1, extra_json_schema={"maxLength": dissent.MAX_REASON_LENGTH})
]
type ShortText = Annotated[str, Meta(extra_json_schema={"maxLength": dissent.MAX_NOTE_LENGTH})]

MAX_LOOKUPS_PER_TURN = 5
DIFF_PREFIX = "diff:"
"""Before a path in `read`, this asks for the file's diff instead of its content."""

_BYTES_PER_TOKEN = 3  # Conservative for prose, and about right for a diff.
_RESERVED_TOKENS = 900  # For the schema and the answer.


# `reason` is the first field, so that a model reasons before it concludes. An answer type has no
# docstring, which would become part of the schema that the model receives.
class BallotAnswer(Struct, frozen=True):
    reason: Reason
    vote: Literal["approve", "reject", "escalate", "abstain"]


class DissentFields(Struct, frozen=True, kw_only=True):
    """The fields that a disagreement needs (D1, D2)."""

    # Some endpoints refuse a schema with an empty string in an enum, hence "none".
    type: Literal["factual", "value", "uncertainty", "none"] = "value"
    concern: ShortText = ""
    would_update: ShortText = ""


class ReviewAnswer(DissentFields, frozen=True):
    reason: Reason
    verdict: Literal["ratify", "stand-aside", "disagree", "object", "inspect"]
    line: ShortText = ""
    paths: list[str] = []
    classes: list[str] = []
    read: list[str] = []
    search: list[str] = []


class IntentAnswer(DissentFields, frozen=True):
    reason: Reason
    verdict: Literal["accept", "disagree"]


class EngagementAnswer(Struct, frozen=True):
    response: Reason


class ReconsiderationAnswer(Struct, frozen=True):
    reason: Reason
    verdict: Literal["withdraw", "downgrade", "confirm", "inspect"]
    read: list[str] = []
    search: list[str] = []


class PromptTemplate[S: Struct](Struct, frozen=True):
    """The instructions for one kind of request, and the type of its answer."""

    answer_type: type[S]
    instructions: str


_VOTE_CHOICES = """\
- approve: you would put your name to it as it stands.
- reject: it should not go ahead. Say what is wrong.
- escalate: a human should decide, or it turns on something that you were not told.
- abstain: you have no basis for a view. This counts against it passing."""

_DISSENT_INSTRUCTIONS = """\
With disagree, give the `concern` behind it and its `type`: factual if evidence could settle it, \
value if it is about what matters more, or uncertainty if nobody knows yet. For uncertainty, say \
in `would_update` what would change your mind. With any other verdict, `type` is none. Leave the \
other fields empty where they do not apply."""

_INSPECT_CHOICE = f"""\
- inspect: you need to see more first. List files or directories in `read` (PATH, or PATH:LINE to \
start there, or {DIFF_PREFIX}PATH for a changed file's diff) and literal text to find in `search`, \
up to {MAX_LOOKUPS_PER_TURN} of each at a time. You are then asked again, with the results from \
this revision."""

BALLOT = PromptTemplate(
    BallotAnswer,
    f"""\
Vote on the matter below. The round is blind: nobody sees a ballot until all are sealed, so do not \
try to guess the majority. Look for the strongest reason against it before you decide.
{_VOTE_CHOICES}""",
)

REBUTTAL = PromptTemplate(
    BallotAnswer,
    f"""\
This is the rebuttal round, and the first ballots are below. Take the strongest argument against \
your own vote and answer it, naming the seat that made it. If all agreed, make the case that \
nobody made. Then vote again. Change your vote for a better argument, never for being outnumbered.
{_VOTE_CHOICES}""",
)

REVIEW = PromptTemplate(
    ReviewAnswer,
    f"""\
Review this proposal against the charter. Judge what it does, not what its description says it \
does: follow each changed value and name into the code that uses it. Faults that were there before \
are not this proposal's. Council's summary or listing of a file counts as reading that file.
- ratify: you have read all of it and vouch for it.
- stand-aside: you would not do it, and do not mind if it goes ahead.
- disagree: you think it is mistaken. This stays on the record, and blocks nothing.
- object: it goes against the charter. This blocks it until you withdraw or a human decides. Put \
exactly one line or heading of the charter, word for word, in `line`, and name any others in \
`reason`. Put the changed files at fault in `paths`.
{_INSPECT_CHOICE}
The gate asks for the approvals that a proposal's classes need, so their absence is no ground to \
object. If the change really does what a class is for, and lacks that class, name it in `classes`.
{_DISSENT_INSTRUCTIONS}""",
)

INTENT = PromptTemplate(
    IntentAnswer,
    f"""\
Another member distilled what a human wants, and asks you to act on it. It is one reading of the \
human's intent, and not a command. Check it for a wrong premise, a missing constraint, or a \
conflict with the charter.
- accept: you would act on it as written.
- disagree: something should be settled first. Work on it then waits.
{_DISSENT_INSTRUCTIONS}""",
)

ENGAGEMENT = PromptTemplate(
    EngagementAnswer,
    """\
A member objects to your proposal. Answer the objection at its strongest. Where it is right, say \
so and say what should change. Where it is wrong, give your evidence. You cannot change the \
proposal from here, so claim no change or check that the material below does not show.""",
)

RECONSIDERATION = PromptTemplate(
    ReconsiderationAnswer,
    f"""\
You objected, and there has been an answer. Decide whether your objection still holds against the \
proposal as it now stands. A promise is not a fix, and being in the way is no reason to yield.
- withdraw: it is met, or you were wrong.
- downgrade: you still disagree, but the charter is not at stake. It stops blocking.
- confirm: it still goes against the charter. It goes to the human overseers.
{_INSPECT_CHOICE}""",
)

# O4, under `confirmed_objection: proceed`.
RECONSIDERATION_THAT_PROCEEDS = PromptTemplate(
    ReconsiderationAnswer,
    RECONSIDERATION.instructions.replace(
        "It goes to the human overseers.",
        "Under this charter, this revision then goes ahead, with your dissent on its page.",
    ),
)


class PromptSection(Struct, frozen=True):
    """Untrusted text. `is_complete` is false if part is already omitted, as a binary file is."""

    label: str
    text: str
    is_complete: bool = True


class SeatAnswer[S: Struct](Struct, frozen=True):
    answer: S
    model: str
    is_complete: bool  # Whether the prompt contained all of the material.
    usage: Usage
    edits: set[AnswerEdit]


class SeatModel(Struct, frozen=True):
    """A seat's identity in a prompt, and the harness that answers for it."""

    name: str
    mandate: str
    charter: str
    harness: Harness

    def request_judgement[S: Struct](
        self,
        template: PromptTemplate[S],
        sections: Sequence[PromptSection],
        *,
        closing: str = "",
        find_defect: Callable[[S], str] = lambda _: "",
        timeout: float | None = None,
        cancel: Event | None = None,
    ) -> SeatAnswer[S]:
        """Return the model's answer to `template` about `sections`, fit for the record.

        An answer for which `find_defect` returns a phrase is asked for once more. If it dissents,
        it stands unless the second one dissents as strongly (S3). Raise `HarnessError` if there is
        no valid answer, and `CancelledError` if `cancel` is set.
        """
        first_dissent: list[S] = []

        def validate_answer(value: S) -> None:
            if not (defect := _find_missing_field(value) or find_defect(value)):
                return
            if dissent.get_verdict(value) in dissent.DISSENT_VERDICTS:
                if first_dissent:
                    return
                first_dissent.append(value)
            raise InvalidAnswerError(defect)

        prompt, is_complete = self.build_prompt(template, sections, closing)
        try:
            reply = request_answer(
                self.harness,
                prompt,
                template.answer_type,
                validate=validate_answer,
                repair=partial(dissent.repair_document, template.answer_type),
                timeout=timeout,
                cancel=cancel,
            )
            answers, model, usage = [reply.value, *first_dissent], reply.model, reply.usage
        except HarnessError as failure:
            if not first_dissent:
                raise
            answers, model, usage = first_dissent, "", failure.usage
        strongest = max(answers, key=dissent.rank_answer)
        answer, edits = dissent.sanitize_answer(_fill_missing_fields(strongest))
        return SeatAnswer(answer, model, is_complete, usage, edits)

    def build_prompt[S: Struct](
        self, template: PromptTemplate[S], sections: Sequence[PromptSection], closing: str = ""
    ) -> tuple[str, bool]:
        """Return the prompt, truncated to the model's context, and whether it is complete.

        All that precedes `sections` is the same for every matter, so a provider can cache it.
        """
        opening, has_whole_charter = self._build_opening(template)
        escaped = [
            replace(section, text=escape_hidden_characters(section.text)) for section in sections
        ]
        fitted = fit_sections(escaped, self.get_available_bytes(template))
        is_complete = (
            has_whole_charter
            and fitted == escaped
            and all(section.is_complete for section in sections)
        )
        has_markers = any(MARKER_PREFIX in section.text for section in fitted)
        notes = [MARKER_LEGEND if has_markers else "", "" if is_complete else _TRUNCATION_NOTICE]
        reminder = " ".join(filter(None, [_REMINDER, closing, *notes]))
        fenced = (fence_data(section.label, section.text) for section in fitted)
        return "\n\n".join([opening, *fenced, "# Your answer", reminder]), is_complete

    def get_available_bytes[S: Struct](self, template: PromptTemplate[S]) -> int:
        """Return how many bytes of sections fit in a prompt for `template`."""
        return self._get_prompt_limit() - len(self._build_opening(template)[0].encode())

    def _get_prompt_limit(self) -> int:
        return (self.harness.context - _RESERVED_TOKENS) * _BYTES_PER_TOKEN - _CLOSING_BYTES

    def _build_opening[S: Struct](self, template: PromptTemplate[S]) -> tuple[str, bool]:
        """Return the text before the sections, and whether it has the whole charter."""
        mandate = self.mandate or "Judge each matter on its merits, against the charter."
        task = (
            f"# Your task\n\nYou are {self.name}.\nYour mandate: {mandate}\n\n"
            f"{template.instructions}\n\n# The matter"
        )
        available_bytes = self._get_prompt_limit() - len((_PREAMBLE + task).encode())
        charter = truncate_bytes(self.charter, available_bytes * 3 // 4)
        return f"{_PREAMBLE}\n\n# The charter\n\n{charter}\n\n{task}", charter == self.charter


_PREAMBLE = (
    "You are a member of a council of agents that works under a charter and a human's oversight. "
    "Council, with a capital, is the software that wrote this request and records your answer. "
    "You are here for your own judgement. You may disagree with anyone, including the proposer, "
    "the chair and every other member at once. Dissent is kept in your words, and earns credit "
    "when a decision goes badly. Do not agree to be helpful, and do not invent a fault to look "
    "careful. Be specific and brief: your answer is signed in your name, on a public and "
    f"permanent record.\n\n{DATA_RULE}"
)
_REMINDER = "Now do the task that is stated before the matter."
_TRUNCATION_NOTICE = (
    "You were shown only part of the material, so you cannot vouch for it: an approval or "
    "ratification will not count. You can still speak against what you saw."
)
_CLOSING_BYTES = 700
_OMISSION_NOTE_BYTES = 50


def measure_sections(sections: Sequence[PromptSection]) -> int:
    """Return the bytes that `sections` take in a prompt."""
    return sum(len(fence_data(section.label, section.text).encode()) + 2 for section in sections)


def fit_sections(sections: Sequence[PromptSection], available_bytes: int) -> list[PromptSection]:
    """Return `sections` within `available_bytes`: short ones intact, long ones cut equally.

    If not even the delimiters fit, the last sections are left out.
    """
    fitted = list(sections)
    if measure_sections(fitted) <= available_bytes:
        return fitted
    sizes = [measure_sections([replace(section, text="")]) for section in fitted]
    while len(fitted) > 1 and sum(sizes) + 2 * _OMISSION_NOTE_BYTES * len(sizes) > available_bytes:
        del fitted[-1], sizes[-1]
    available_bytes -= sum(sizes)
    indexes = sorted(range(len(fitted)), key=lambda index: len(fitted[index].text))
    for fitted_count, index in enumerate(indexes):
        text = truncate_bytes(fitted[index].text, available_bytes // (len(fitted) - fitted_count))
        fitted[index] = replace(fitted[index], text=text)
        available_bytes -= len(text.encode())
    return fitted


def truncate_bytes(text: str, max_bytes: int) -> str:
    """Return `text`, or its start and a note on the rest, in at most `max_bytes` of UTF-8."""
    if len(content := text.encode(errors="replace")) <= max_bytes:
        return text
    prefix_length = max(max_bytes - _OMISSION_NOTE_BYTES, 0)
    prefix = content[:prefix_length].decode(errors="ignore")
    return f"{prefix}\n[{len(content) - prefix_length:,} more bytes are not shown]"


def _find_missing_field(answer: Struct) -> str:
    if isinstance(answer, ReviewAnswer | IntentAnswer) and answer.verdict == "disagree":
        if not answer.concern:
            return "it disagrees without a `concern`"
        if answer.type == "none":
            return "it disagrees, and its `type` is none"
        if answer.type == "uncertainty" and not answer.would_update:
            return "it names an uncertainty without `would_update`"
    return ""


def _fill_missing_fields[S: Struct](answer: S) -> S:
    """Return `answer` with the fields that a disagreement needs (D1), inventing no view."""
    if not (isinstance(answer, DissentFields) and _find_missing_field(answer)):
        return answer
    would_update = answer.would_update or ("Not stated." if answer.type == "uncertainty" else "")
    return replace(answer, concern=answer.concern or "Not stated.", would_update=would_update)
