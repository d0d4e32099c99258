"""`attend`: process a seat's inbox, once or until cancelled."""

from collections.abc import Callable
from contextlib import nullcontext
from datetime import timedelta
from threading import Event

from msgspec import Struct

from council.errors import BadInput, Refused
from council.runner.tasks import TaskResult
from council.services.identity import list_key_files
from council.services.inputs import parse_duration_seconds
from council.services.lookup import resolve_convene
from council.services.session import Session
lazy from council.llm.settings import load_settings
lazy from council.runner.loop import Runner
lazy from council.runner.running_seats import open_seat_lock
lazy from council.runner.supervisor import Supervisor
lazy from council.services.runner_process import is_configured_seat


class AttendResult(Struct):
    """The acting member or, with `all`, the seats, and the results of the most recent tasks.

    `head` is the record's head when one seat last looked for tasks.
    """

    member: str
    tasks: list[TaskResult]
    head: str = ""

    @property
    def has_failure(self) -> bool:
        return any(result.failed for result in self.tasks)


def attend_inbox(
    session: Session,
    *,
    all: bool = False,  # noqa: A002
    once: bool = False,
    stay: bool = False,
    only: str | None = None,
    every: str | timedelta | None = None,
    report: Callable[[TaskResult], None] = lambda _: None,
    log: Callable[[str, str], None] = lambda *_: None,
    cancel: Event | None = None,
) -> AttendResult:
    """Run the acting seat's pending tasks with its own harness and key, and return their results.

    With `once`, return when no task is pending or, with `stay`, when the seat's votes have closed.
    `only` restricts the run to one vote. `every` is the interval between fetches.

    `all` runs each seat that is configured on this machine in its own process, and restarts one
    that exits. `log` then receives each line of output with its seat's name, in place of `report`.

    Raise `Refused` if the member is an overseer, and `BadInput` if it has no harness.
    """
    fetch_interval = (
        None if every is None else parse_duration_seconds(every, "The time between fetches", 1)
    )
    if all:
        options = ["--once"] if once else []
        options += ["--stay"] if stay else []
        options += [f"--only={only}"] if only else []
        options += [f"--every={fetch_interval:.0f}s"] if fetch_interval else []
        options += [] if session.sync_enabled else ["--offline"]
        seats = _list_local_seats(session, once, log)
        results = Supervisor(session, seats, options, once, log).run_seats(cancel or Event())
        return AttendResult(", ".join(seats), results)
    if session.get_state().is_overseer(session.member):
        message = f"{session.member} is an overseer, and no model ever answers for one."
        raise Refused("overseer", message, "See what waits for you with `council inbox`.")
    harness = load_settings().get_seat_harness(session.member.lower())
    # A dispatched runner shares the clone that has just opened its vote.
    fetch_error = None if only and only in session.get_state().convenes else session.try_fetch()
    if fetch_error and once:
        raise fetch_error
    session.identity.get_signer(session.get_state())
    convene_id = resolve_convene(session.get_state(), only).header.id if only else ""
    runner = Runner(session, harness, convene_id, report, cancel or Event(), fetch_interval)
    # A runner for one vote reviews nothing, so no merge should wait for it.
    with nullcontext() if only else open_seat_lock(session.repo, session.member):
        results = runner.run_loop(once, stay)
    return AttendResult(session.member, results, runner.vote_tasks.head or "")


def _list_local_seats(session: Session, once: bool, log: Callable[[str, str], None]) -> list[str]:
    """Return the seats with a harness and a key here. Raise `BadInput` if there is none."""
    settings = load_settings()
    if (fetch_error := session.try_fetch()) and once:
        raise fetch_error
    names = session.get_state().roster.list_names("seat")
    seats = [name for name in names if is_configured_seat(settings, name) and list_key_files(name)]
    for name in sorted(settings.seats.keys() - {seat.lower() for seat in seats}):
        is_seat = name in map(str.lower, names)
        cause = "its key is not under COUNCIL_HOME" if is_seat else "it is not a seat"
        log(name, f"Not started: {cause}.")
    if not seats:
        raise BadInput(
            "no-harness",
            "No seat has both a harness and a key on this machine.",
            f"Write `seats: {{NAME: claude}}` in {settings.path}, and put each seat's key in "
            f"{settings.path.parent / 'keys'}.",
        )
    return seats
