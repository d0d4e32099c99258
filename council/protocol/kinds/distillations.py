"""Distillations and their answers, observations, decisions and concurrence (I1 to I3, D5)."""

from typing import Annotated, ClassVar

from msgspec import Meta

from council.errors import BadInput, Refused
from council.protocol import indexes, sentences, status
from council.protocol.entry import (
    Entry,
    EntryId,
    Label,
    Name,
    SubjectId,
    TranscriptEntry,
    find_thread_id,
    get_current_member,
    get_effective_header,
)
from council.protocol.model import Decision, Distillation, EntryHeader
from council.protocol.record_paths import shorten_id
from council.protocol.state import State

MAX_SENTENCE_LENGTH = 400
_MAX_ITEM_COUNTS = {"constraints": 3, "open_questions": 2, "escalate_if": 2}


class DistillationEntry(Entry, kw_only=True, tag="distillation"):
    """States an intent for the members in `to` (I1). The body is the objective."""

    to: Annotated[list[Name], Meta(max_length=500)]
    constraints: list[str] = []
    open_questions: list[str] = []
    escalate_if: list[str] = []

    command: ClassVar = "distill"
    required_text_name: ClassVar = "objective"
    label: ClassVar = "distilled an intent"

    def get_required_format(self) -> int:
        return 1 if sentences.is_one_sentence_in_format_1(self.text) else 2

    def validate_fields(self) -> None:
        if not self.to:
            raise BadInput("no-addressee", "A distillation names who is to act.", "Add --to NAME.")
        rule = f"the objective must be one sentence of at most {MAX_SENTENCE_LENGTH} characters"
        if len(self.text) > MAX_SENTENCE_LENGTH:
            raise _build_limit_error(rule)
        if (index := sentences.find_sentence_end(self.text)) is not None:
            error = _build_limit_error(rule)
            excerpt = " ".join(self.text[max(0, index - 20) : index + 20].split())
            error.next = f'A second sentence starts in "{excerpt}". {error.next}'
            raise error
        for name, limit in _MAX_ITEM_COUNTS.items():
            items = getattr(self, name)
            if len(items) > limit:
                raise _build_limit_error(f"it has {len(items)} `{name}`, and the limit is {limit}")
            if not all(0 < len(item.strip()) <= MAX_SENTENCE_LENGTH for item in items):
                raise _build_limit_error(
                    f"each of `{name}` must have 1 to {MAX_SENTENCE_LENGTH} characters"
                )

    def check_rules(self, state: State) -> None:
        for name in self.to:
            get_current_member(state, name)

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        item_lists = self.constraints, self.open_questions, self.escalate_if
        distillation = Distillation(header, list(dict.fromkeys(self.to)), *item_lists)
        indexes.index_distillation(state, state.distillations.put_row(header.id, distillation))


class BaseReplyEntry(Entry, kw_only=True):
    """Base class of the entries that reply to the entry `on`."""

    on: EntryId

    def get_thread_id(self, state: State) -> str:
        return find_thread_id(state, self.on)

    def _require_addressee(self, state: State, name: str) -> Distillation:
        """Return the distillation `on`. Raise `Refused` if it is not addressed to `name`."""
        distillation = state.distillations[self.on]
        if name not in distillation.to:
            message = f"That distillation is addressed to {', '.join(distillation.to)}, not {name}."
            raise Refused("not-addressed", message, "Use `council observe` or `council disagree`.")
        return distillation


class AcceptanceEntry(BaseReplyEntry, kw_only=True, tag="acceptance"):
    """An addressee's acceptance of the distillation `on` (I2)."""

    command: ClassVar = "accept"
    label: ClassVar = "accepted the intent"

    def is_superseded_by(self, later: Entry) -> bool:
        return later.kind == "disagreement" and getattr(later, "on", None) == self.on

    def check_rules(self, state: State) -> None:
        answer = self._require_addressee(state, self.author).answers.get(self.author)
        if answer and answer.kind == self.kind and state.is_effective(answer):
            raise Refused("repeated", "You have already accepted that distillation.")

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        record_answer(state, self.on, self.author, header)


class WaiverEntry(BaseReplyEntry, kw_only=True, tag="waiver"):
    """An overseer's waiver of `member`'s answer to the distillation `on` (I2)."""

    member: Name

    command: ClassVar = "waive"
    required_text_name: ClassVar = "reason"
    overseers_only: ClassVar = True
    label: ClassVar = "waived an answer"

    def check_rules(self, state: State) -> None:
        if self.member not in status.list_pending_addressees(
            state, self._require_addressee(state, self.member)
        ):
            raise Refused("answered", f"{self.member} has no pending answer to that distillation.")

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        record_answer(state, self.on, self.member, header)


class EscalationEntry(BaseReplyEntry, kw_only=True, tag="escalation"):
    """An addressee's report that an `escalate_if` condition of the distillation `on` holds."""

    command: ClassVar = "escalate"
    required_text_name: ClassVar = "reason"
    label: ClassVar = "escalated"
    notifies_overseers: ClassVar = True

    def check_rules(self, state: State) -> None:
        if not self._require_addressee(state, self.author).escalate_if:
            advice = f"Use `council disagree --on {shorten_id(self.on)}`, which overseers also see."
            raise Refused("no-condition", "That distillation lists no `escalate_if`.", advice)

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        state.update_index("escalations", header.id, header.position)


class ObservationEntry(TranscriptEntry, kw_only=True, tag="observation"):
    """A note with no effect on any verdict, optionally about the proposal or entry `on`."""

    on: SubjectId | None = None

    command: ClassVar = "observe"
    required_text_name: ClassVar = "observation"
    label: ClassVar = "observed"
    affects_verdict: ClassVar = False

    def get_thread_id(self, state: State) -> str:
        return find_thread_id(state, self.on) if self.on else ""


class ConsultationEntry(TranscriptEntry, kw_only=True, tag="consultation"):
    """Advice from models, which is not a member's position. The body is the question."""

    panel: Label
    models: Annotated[list[Label], Meta(max_length=100)] = []
    ask_human: bool = False

    command: ClassVar = "consult"
    required_text_name: ClassVar = "question"
    label: ClassVar = "consulted the advisors"
    affects_verdict: ClassVar = False


class ConcurrenceEntry(BaseReplyEntry, kw_only=True, tag="concurrence"):
    """Records agreement with the disagreement, position, objection or observation `on` (D5)."""

    command: ClassVar = "concur"
    label: ClassVar = "concurred"
    affects_verdict: ClassVar = False

    def check_rules(self, state: State) -> None:
        subject = get_effective_header(state, self.on)
        if subject.kind not in ("disagreement", "position", "objection", "observation"):
            message = "One concurs with a disagreement, an objection or an observation."
            raise Refused("wrong-kind", message, "To back a proposal, use `council ratify`.")
        concurrences = state.concurrences.get(self.on) or ()
        if any(header.author == self.author for header in (subject, *concurrences)):
            raise Refused("repeated", "You have already written or concurred with that entry.")

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        state.concurrences.put_row(self.on, [*(state.concurrences.get(self.on) or ()), header])


class DecisionEntry(BaseReplyEntry, kw_only=True, tag="decision"):
    """An overseer's decision on the entry `on` (I3). Objections use `RulingEntry` instead."""

    command: ClassVar = "decide"
    required_text_name: ClassVar = "reason"
    overseers_only: ClassVar = True
    label: ClassVar = "decided"

    def is_superseded_by(self, later: Entry) -> bool:
        return isinstance(later, DecisionEntry) and later.on == self.on

    def check_rules(self, state: State) -> None:
        kind = get_effective_header(state, self.on).kind
        if disagreement := state.disagreements.get(self.on):
            view_authors = set(status.get_latest_positions(disagreement))
            if disagreement.disputed_entry:
                view_authors.add(disagreement.disputed_entry.author)
            if len(view_authors) < 2:
                raise Refused(
                    "one-view",
                    f"Only {view_authors.pop()}'s view is on the record, and a decision needs two.",
                    f"Have any other member run `council position {shorten_id(self.on)}`.",
                )
        elif kind not in ("escalation", "observation", "distillation", "consultation"):
            message = f"An entry of the kind `{kind}` cannot be decided."
            raise Refused("wrong-kind", message, "List the pending decisions with `council inbox`.")

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        state.decisions.put_row(header.id, Decision(header, self.on))
        state.append_to_series("decisions", header.id)
        state.update_index("escalations", self.on, None)
        if self.on in state.disagreements:
            disagreement = state.disagreements.edit_row(self.on)
            disagreement.decisions.append(header.id)
            indexes.index_disagreement(state, disagreement)


def record_answer(state: State, distillation_id: str, member: str, header: EntryHeader) -> None:
    """Store the entry `header` as `member`'s answer to a distillation, and reindex it."""
    distillation = state.distillations.edit_row(distillation_id)
    distillation.answers[member] = header
    indexes.index_distillation(state, distillation)


def _build_limit_error(detail: str) -> BadInput:
    return BadInput(
        "does-not-fit",
        f"This distillation does not fit: {detail}. Nothing was trimmed.",
        "Go back to the human and ask what matters most.",
    )


KINDS = (
    DistillationEntry,
    AcceptanceEntry,
    WaiverEntry,
    EscalationEntry,
    ObservationEntry,
    ConsultationEntry,
    ConcurrenceEntry,
    DecisionEntry,
)
