"""Backoff for concurrent pushes to one remote, where one push succeeds and the others retry."""

import random
import time

from council.protocol.state import State

BUSY_SECONDS = 60
"""Seconds after a lost race for which the remote counts as busy."""


class PushBackoff:
    """A writer waits about one attempt per competitor, less its time waited, so none starves."""

    def __init__(self) -> None:
        self._attempt_seconds = self._busy_until = self._not_before = 0.0

    def wait_after_failure(self, state: State, push_seconds: float, waited_seconds: float) -> None:
        """Sleep after a rejected push that took `push_seconds`."""
        self._attempt_seconds = 2 * push_seconds  # An attempt also needs a fetch.
        self._busy_until = time.monotonic() + BUSY_SECONDS
        time.sleep(self._compute_delay(state, waited_seconds))

    def record_success(self, state: State) -> None:
        """Delay the next push at a busy remote: with nothing to fetch, it would always win."""
        if time.monotonic() < self._busy_until:
            self._not_before = time.monotonic() + self._compute_delay(state, 0)

    def wait_for_turn(self) -> float:
        """Sleep for any delay that `record_success` set, and return the seconds slept."""
        delay = max(0, self._not_before - time.monotonic())
        time.sleep(delay)
        return delay

    def _compute_delay(self, state: State, waited_seconds: float) -> float:
        recent_headers = (state.log[entry_id].header for entry_id in state.iter_newest("log", 32))
        recent_authors = {
            header.author
            for header in recent_headers
            if abs(time.time() - header.at.timestamp()) < BUSY_SECONDS
        }
        queue_seconds = min(BUSY_SECONDS / 2, (len(recent_authors) - 1) * self._attempt_seconds)
        return random.uniform(
            0, max(min(self._attempt_seconds, BUSY_SECONDS / 2), queue_seconds - waited_seconds)
        )
