"""`schedule`: standing convenes."""

from datetime import UTC, datetime, time, timedelta

from msgspec import Struct

from council.errors import BadInput
from council.protocol.kinds import schedules
from council.protocol.model import Mode
from council.services.inputs import check_slug, parse_duration_seconds, parse_mode
from council.services.session import Session
from council.services.transaction import Transaction, WriteResult
from council.services.write import run_transaction, write_entry
from council.views.labels import format_time

_PERIODS = {"hourly": "1h", "daily": "1d", "weekly": "7d"}


class ScheduleView(Struct):
    """A standing convene.

    `every` is in seconds. `next` is in the past while its slot is unopened.
    """

    id: str
    name: str
    question: str
    mode: Mode
    every: int
    next: datetime


class ScheduleListResult(Struct):
    """The active standing convenes."""

    schedules: list[ScheduleView]


def add_schedule(
    session: Session,
    name: str,
    *,
    question: str,
    every: str | timedelta,
    start: str | datetime | None = None,
    mode: str = "blind",
) -> WriteResult:
    """As an overseer, schedule a vote on `question` at the interval `every`.

    The first slot is at `start` (default: now). Return a `WriteResult`. Raise `BadInput` if `name`,
    `every`, `start` or `mode` is invalid, or `Refused` if the acting member is not an overseer.
    """
    period = _PERIODS.get(every.lower(), every) if isinstance(every, str) else every
    entry = schedules.ScheduleEntry(
        name=check_slug(name),
        start=_parse_start(start, session.now()),
        every=parse_duration_seconds(period, "The time between slots", 60),
        mode=parse_mode(mode),
        text=question,
    )
    result = write_entry(session, lambda _: entry)
    result.notes.append(f"A seat's `council attend` opens it from {format_time(entry.start)}.")
    return result


def list_schedules(session: Session) -> ScheduleListResult:
    """Return the active schedules, including unsent ones, each with the time of its next slot.

    Raise `CouncilError` if the record cannot be loaded.
    """
    state, views = session.get_state_with_unsent(), []
    for schedule_id in state.get_index("schedules"):
        schedule = state.schedules[schedule_id]
        slot = max(0, schedules.get_due_slot(schedule, session.now()))
        if schedules.is_slot_opened(state, schedule_id, slot):
            slot += 1
        due = schedules.get_slot_time(schedule, slot)
        views.append(
            ScheduleView(
                schedule_id,
                schedule.name,
                schedule.header.text,
                schedule.mode,
                schedule.interval_seconds,
                due,
            )
        )
    return ScheduleListResult(views)


def remove_schedule(session: Session, name: str) -> WriteResult:
    """As an overseer, remove the schedule `name`.

    Return a `WriteResult`. Raise `BadInput` if there is no such schedule, or `Refused` if the
    acting member is not an overseer.
    """

    def add_entries(transaction: Transaction) -> None:
        ids = {
            transaction.state.schedules[schedule_id].name: schedule_id
            for schedule_id in transaction.state.get_index("schedules")
        }
        if name.lower() not in ids:
            message = f"There is no schedule `{name}`."
            raise BadInput("no-such-schedule", message, "See `council schedule list`.")
        transaction.add_entry(schedules.UnscheduleEntry(on=ids[name.lower()]))

    return run_transaction(session, add_entries).get_result()


def _parse_start(value: str | datetime | None, now: datetime) -> datetime:
    """Return the start time in UTC, the default zone. A time of day means its next occurrence."""
    try:
        if isinstance(value, str) and ":" in value[:3]:
            start = datetime.combine(now.date(), time.fromisoformat(value.zfill(5)))
            start = start.replace(tzinfo=start.tzinfo or UTC)
            if start < now:
                start += timedelta(days=1)
        else:
            start = datetime.fromisoformat(value) if isinstance(value, str) else value or now
        return start.replace(tzinfo=start.tzinfo or UTC, microsecond=0).astimezone(UTC)
    except ValueError, OverflowError:
        advice = "Write it as 09:00 or 2027-01-31T09:00, in UTC or with an offset."
        raise BadInput("bad-time", f"`{value}` is not a time.", advice) from None
