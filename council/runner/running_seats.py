"""Which seats have a runner in this clone, and whether one of them has a review to finish."""

import fcntl
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import BinaryIO, Literal

from council.errors import Unfinished
from council.git.repository import Repo
from council.protocol import reviews, status
from council.protocol.model import Proposal
from council.protocol.state import State
from council.queries import inbox
from council.runner.review_memory import has_reviewed

type Activity = Literal["running", "reviewing"]


def open_seat_lock(repo: Repo, seat: str, activity: Activity = "running") -> BinaryIO:
    """Return a file that signals the `activity` of `seat` until it is closed or this process ends.

    The lock is shared, so a supervisor and any number of runners can hold it together.
    """
    path = _get_lock_path(repo, seat, activity)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock_file = path.open("ab")
    except OSError as error:
        message = f"Could not open {path}: {error.strerror}."
        raise Unfinished("locked", message, "Check the directory's permissions.") from None
    with suppress(OSError):  # On a file system without locks, no other seat counts as running.
        fcntl.flock(lock_file, fcntl.LOCK_SH)
    return lock_file


def _is_locked(repo: Repo, seat: str, activity: Activity) -> bool:
    try:
        with _get_lock_path(repo, seat, activity).open("r+b") as lock_file:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def has_pending_review(
    repo: Repo, state: State, proposal: Proposal, member: str, now: datetime
) -> bool:
    """Return whether `member` or another running seat is about to review `proposal`.

    After downtime the window has ended, and a merge would land the change just before its review.
    An overseer's ratification waits for no seat.
    """
    revision = proposal.latest_revision

    def is_active(seat: str) -> bool:
        # The retry of a failed review may be hours away, so it counts only once it may have begun.
        if any(review.failure for review in reviews.list_reviews(state, revision, seat)):
            return _is_locked(repo, seat, "reviewing")
        return seat == member or _is_locked(repo, seat, "running")

    return not any(map(state.is_overseer, status.get_ratifications(state, revision))) and any(
        is_active(seat)
        and not has_reviewed(state, proposal, seat)
        and any(
            (item.code, item.subject) == ("review", proposal.slug)
            for item in inbox.list_items(state, seat, now)
        )
        for seat in status.list_silent_seats(state, proposal)
    )


def _get_lock_path(repo: Repo, seat: str, activity: Activity) -> Path:
    return repo.private_directory / "runners" / f"{seat}.{activity}"
