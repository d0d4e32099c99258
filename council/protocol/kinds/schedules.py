"""Scheduled convenes, and the outcomes of decided proposals."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, ClassVar

from msgspec import Meta

from council.errors import BadInput, Refused
from council.protocol import status
from council.protocol.entry import COUNCIL_THREAD, Entry, EntryId, Slug
from council.protocol.model import EntryHeader, Mode, OutcomeAssessment, Proposal, Schedule
from council.protocol.state import State


class ScheduleEntry(Entry, kw_only=True, tag="schedule"):
    """Schedules the question in the body. Slot n opens `n * every` seconds after `start`."""

    name: Slug
    start: Annotated[datetime, Meta(tz=True)]
    every: Annotated[int, Meta(ge=60, le=400 * 86400)]
    mode: Mode

    command: ClassVar = "schedule add"
    required_text_name: ClassVar = "question"
    max_text_length: ClassVar = 10_000
    overseers_only: ClassVar = True
    label: ClassVar = "scheduled a question"

    def validate_fields(self) -> None:
        if not 1970 < self.start.year < 9000:
            raise BadInput("bad-time", "The schedule starts outside the years 1971 to 8999.")

    def get_thread_id(self, state: State) -> str:
        return COUNCIL_THREAD

    def check_rules(self, state: State) -> None:
        names = (state.schedules[schedule_id].name for schedule_id in state.get_index("schedules"))
        if self.name in names:
            advice = f"Remove it first: `council schedule remove {self.name}`."
            raise Refused("name-taken", f"There is already a schedule `{self.name}`.", advice)

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        schedule = Schedule(header, self.name, self.start, self.every, self.mode)
        state.schedules.put_row(header.id, schedule)
        state.update_index("schedules", header.id, header.position)


class UnscheduleEntry(Entry, kw_only=True, tag="unschedule"):
    """Removes the schedule `on`."""

    on: EntryId

    command: ClassVar = "schedule remove"
    overseers_only: ClassVar = True
    label: ClassVar = "removed a schedule"

    def get_thread_id(self, state: State) -> str:
        return COUNCIL_THREAD

    def check_rules(self, state: State) -> None:
        if state.schedules[self.on].removed:
            raise Refused("repeated", "That schedule is removed already.")

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        state.schedules.edit_row(self.on).removed = header
        state.update_index("schedules", self.on, None)


class OutcomeEntry(Entry, kw_only=True, tag="outcome"):
    """An overseer's assessment of whether a closed proposal had a `good` outcome."""

    proposal: Slug
    good: bool

    command: ClassVar = "outcome"
    overseers_only: ClassVar = True
    label: ClassVar = "judged the outcome"

    def is_superseded_by(self, later: Entry) -> bool:
        return isinstance(later, OutcomeEntry)

    def get_thread_id(self, state: State) -> str:
        return state.proposals[self.proposal].slug

    def check_rules(self, state: State) -> None:
        if status.get_proposal_status(state, state.proposals[self.proposal]) == "open":
            message = f"`{self.proposal}` is still open, so it has no outcome yet."
            raise Refused("undecided", message, "Run `council sync` if it has landed.")

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        state.proposals.edit_row(self.proposal).outcome = OutcomeAssessment(header, self.good)
        state.update_index("outcomes", self.proposal, header.position)


def get_due_slot(schedule: Schedule, now: datetime) -> int:
    """Return the index of the latest slot due at `now`. It is negative before the first."""
    return (now - schedule.start) // timedelta(seconds=schedule.interval_seconds)


def get_slot_time(schedule: Schedule, slot: int) -> datetime:
    """Return the UTC time at which `slot` becomes due."""
    return (schedule.start + timedelta(seconds=slot * schedule.interval_seconds)).astimezone(UTC)


def format_slot_question(schedule: Schedule, slot: int) -> str:
    """Return the question with the slot's date, so a rejection guards no later slot (O5)."""
    timestamp = f"{get_slot_time(schedule, slot):%Y-%m-%d %H:%M} UTC"
    return f"{schedule.header.text}\n\n({schedule.name}, {timestamp})"


def is_slot_opened(state: State, schedule_id: str, slot: int, member: str = "") -> bool:
    """Return whether `slot` of the schedule is used, so that `member` may not open it.

    A date can be forged, so in format 2 a slot is used only if another member took part (V8).
    Each member opens it at most once.
    """
    proposals = [state.proposals[slug] for slug in state.get_index(f"slot/{schedule_id}/{slot}")]
    return any(
        not state.has_format(2) or proposal.proposer == member or _is_attended(state, proposal)
        for proposal in proposals
    )


def _is_attended(state: State, proposal: Proposal) -> bool:
    """Return whether the question's vote is open, or was not its opener's alone."""
    convenes = [state.convenes[convene_id] for convene_id in proposal.latest_revision.convenes]
    voters = {seat for convene in convenes for seat in convene.seals}
    voters.update(absence.header.author for convene in convenes for absence in convene.absences)
    has_open_vote = status.find_open_convene(state, proposal.latest_revision)
    return bool(has_open_vote or proposal.closed_by or voters - {proposal.proposer})


def check_slot(state: State, schedule_id: str, slot: int, entry: Entry, question: str) -> None:
    """Raise `Refused` unless `slot` is due, unopened, and `question` is its question.

    Comparing `question` stops a member from consuming the slot with a different one.
    """
    schedule = state.schedules[schedule_id]
    is_due = entry.at and 0 <= slot <= get_due_slot(schedule, entry.at)
    if schedule.removed or not is_due or question != format_slot_question(schedule, slot):
        raise Refused("no-slot", f"`{schedule.name}` has no such slot to open.")
    if is_slot_opened(state, schedule_id, slot, entry.author):
        raise Refused("repeated", f"That slot of `{schedule.name}` has been opened already.")


KINDS = (ScheduleEntry, UnscheduleEntry, OutcomeEntry)
