"""Disagreements: positions, and how they are settled (D1 to D3)."""

from datetime import timedelta
from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from council.errors import BadInput, Refused
from council.protocol import indexes, status
from council.protocol.entry import (
    Entry,
    EntryId,
    Label,
    Name,
    Note,
    SubjectId,
    find_thread_id,
    get_effective_header,
)
from council.protocol.kinds.distillations import record_answer
from council.protocol.model import Disagreement, DisagreementType, EntryHeader, Position, Settlement
from council.protocol.record_paths import shorten_id
from council.protocol.state import State

SETTLEMENT_LABELS = {
    "evidence": "settled it by evidence",
    "superseded": "found it superseded",
    "stale": "labelled it stale",
}


class BasePositionEntry(Entry, kw_only=True):
    """Base class of the entries that state a position. The body is the author's position."""

    type: DisagreementType
    concern: Note
    would_update: Note = ""
    estimate: Annotated[float, Meta(ge=0, le=1)] | None = None

    required_text_name: ClassVar = "position"

    def validate_fields(self) -> None:
        if not self.concern.strip():
            message = "A position needs the value or concern behind it."
            raise BadInput("no-concern", message, "Add --concern TEXT.")
        if self.type == "uncertainty" and not self.would_update.strip():
            message = "A position under uncertainty says what would most likely change it."
            raise BadInput("no-would-update", message, "Add --would-update TEXT.")

    def _add_position(self, state: State, disagreement: Disagreement, header: EntryHeader) -> None:
        position = Position(header, self.type, self.concern, self.would_update, self.estimate)
        disagreement.positions.append(position)
        indexes.index_disagreement(state, disagreement)


class DisagreementEntry(BasePositionEntry, kw_only=True, tag="disagreement"):
    """Opens a disagreement, optionally about the proposal or entry `on` (D1)."""

    title: Label
    on: SubjectId | None = None

    command: ClassVar = "disagree"
    label: ClassVar = "disagreed"

    def validate_fields(self) -> None:
        super().validate_fields()
        if not self.title.strip():
            raise BadInput("empty", "The title is empty.", "Give a one-line title.")

    def get_thread_id(self, state: State) -> str:
        return find_thread_id(state, self.on) if self.on else ""

    def check_rules(self, state: State) -> None:
        if self.on and self.on not in state.proposals:
            get_effective_header(state, self.on)

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        subject, view = self.on or "", None
        if subject in state.proposals:
            proposal = state.proposals.edit_row(subject)
            proposal.disagreements.append(header.id)
            view = proposal.latest_revision.header
        elif subject:
            view = state.log[subject].header
        number = state.append_to_series("disputes", header.id)
        disagreement = Disagreement(header, number, self.title, subject, view, [])
        self._add_position(state, state.disagreements.put_row(header.id, disagreement), header)
        if subject in state.distillations:
            state.distillations.edit_row(subject).disagreements.append(header.id)
            record_answer(state, subject, self.author, header)


class PositionEntry(BasePositionEntry, kw_only=True, tag="position"):
    """Adds the author's position to the disagreement `on`."""

    on: EntryId

    command: ClassVar = "position"
    label: ClassVar = "took a position"

    def is_superseded_by(self, later: Entry) -> bool:
        return isinstance(later, PositionEntry | SettlementEntry) and later.on == self.on

    def get_thread_id(self, state: State) -> str:
        return find_thread_id(state, self.on)

    def check_rules(self, state: State) -> None:
        _require_unsettled(state, self.on)

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        self._add_position(state, state.disagreements.edit_row(self.on), header)


class SettlementEntry(Entry, kw_only=True, tag="settlement"):
    """Settles the disagreement `on` (D2, D3). The body is the evidence.

    `wrong` lists the parties that an overseer finds wrong. `happened` scores the estimates.
    """

    on: EntryId
    how: Literal["evidence", "superseded", "stale"]
    by: SubjectId | None = None
    wrong: Annotated[list[Name], Meta(max_length=500)] = []
    happened: bool | None = None

    command: ClassVar = "settle"

    def describe_action(self) -> str:
        return SETTLEMENT_LABELS[self.how]

    def is_superseded_by(self, later: Entry) -> bool:
        return isinstance(later, PositionEntry | SettlementEntry) and later.on == self.on

    def validate_fields(self) -> None:
        lacks_evidence = self.how == "evidence" and not self.text.strip()
        if lacks_evidence or (self.how == "superseded") != bool(self.by):
            message = "A disagreement is settled by evidence, by what supersedes it, or as stale."
            raise BadInput("malformed", message, "Give --evidence, --superseded-by or --stale.")

    def get_thread_id(self, state: State) -> str:
        return find_thread_id(state, self.on)

    def check_rules(self, state: State) -> None:
        disagreement = _require_unsettled(state, self.on)
        if self.how == "stale":
            return self._check_stale(state, disagreement)
        if self.by and (self.by == self.on or not find_thread_id(state, self.by)):
            raise Refused("supersedes-itself", "A disagreement cannot supersede itself.")
        if self.how == "evidence" and status.get_disagreement_type(disagreement) == "value":
            raise Refused(
                "value-stands",
                "This is a disagreement about values, which evidence cannot settle.",
                f"Let both stand, or ask an overseer to `council decide {shorten_id(self.on)}`.",
            )
        parties = status.get_parties(state, disagreement)
        if not set(self.wrong) <= parties:
            message = f"--wrong must name a party. The parties are {', '.join(sorted(parties))}."
            raise Refused("not-a-party", message)
        if self.how == "superseded":
            parties &= set(status.get_latest_positions(disagreement))
        if not state.is_overseer(self.author) and (self.author not in parties or self.wrong):
            raise Refused(
                "not-yours",
                "A member retires only its own position.",
                f"Show your evidence with `council position {shorten_id(self.on)}`, so that "
                "whoever was "
                "wrong can concede.",
            )
        return None

    def _check_stale(self, state: State, disagreement: Disagreement) -> None:
        stale_time = status.get_last_activity(disagreement).at + timedelta(
            seconds=state.charter.stale_after
        )
        if status.get_disposition(state, disagreement) == "stale":
            raise Refused("repeated", "That disagreement is already labelled stale.")
        if self.at and self.at < stale_time:
            message = f"That disagreement is not stale until {stale_time:%Y-%m-%d}."
            raise Refused("not-stale", message, "Wait until then.")

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        disagreement = state.disagreements.edit_row(self.on)
        other_parties = status.get_parties(state, disagreement) - {self.author}
        if self.how == "stale":
            retired_members, settles_all = [], False
        elif state.is_overseer(self.author):
            retired_members, settles_all = self.wrong, True
        elif self.how == "superseded":
            retired_members, settles_all = (
                [self.author],
                not other_parties & set(status.get_latest_positions(disagreement)),
            )
        else:
            concedes_view = bool(
                disagreement.disputed_entry and disagreement.disputed_entry.author == self.author
            )
            retired_members, settles_all = [self.author], concedes_view or len(other_parties) < 2
        settlement = Settlement(
            header, self.how, retired_members, settles_all, self.by or "", self.happened
        )
        disagreement.settlements.append(settlement)
        indexes.index_disagreement(state, disagreement)


def _require_unsettled(state: State, entry_id: str) -> Disagreement:
    """Return the disagreement `entry_id`. Raise `Refused` if it is settled or an objection."""
    if entry_id in state.objections and entry_id not in state.disagreements:
        raise Refused(
            "is-an-objection",
            "That is an objection, which is never settled or labelled stale.",
            f"Use `council engage {shorten_id(entry_id)}`, or as the objector `council "
            "reconsider`.",
        )
    disagreement = state.disagreements[entry_id]
    if not status.is_unsettled(state, disagreement):
        message = f"That disagreement is {status.get_disposition(state, disagreement)}."
        advice = f"Open a new one: `council disagree --on {shorten_id(entry_id)}`."
        raise Refused("settled", message, advice)
    return disagreement


KINDS = (DisagreementEntry, PositionEntry, SettlementEntry)
