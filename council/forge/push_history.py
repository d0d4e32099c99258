"""When the forge first received each commit of a branch (G6), from its push timestamps."""

from collections.abc import Callable, Iterator
from datetime import datetime

from council.forge.client import PushEvent


class PushHistory:
    """A branch's pushes, newest first, read lazily and cached."""

    def __init__(
        self, get_position: Callable[[str], int | None], pushes: Iterator[PushEvent]
    ) -> None:
        """`get_position` returns a commit's position on the branch, or None if it is not on it."""
        self._get_position, self._pushes = get_position, pushes
        self._cached_pushes: list[tuple[int, PushEvent]] = []
        self._error: Exception | None = None

    def find_first_push(self, position: int, cutoff: datetime | None = None) -> PushEvent | None:
        """Return the push since which the branch has included `position`, or None.

        With `cutoff`, stop at the first such push that is older than `cutoff`.
        """
        first_push = None
        for head_position, push in self._iter_known_pushes():
            if head_position < position:
                break
            first_push = push
            if cutoff and push.pushed_at < cutoff:
                break
        return first_push

    def has_push_before(self, position: int) -> bool:
        """Return whether the history has a push whose head is before `position`.

        If not, the push that introduced `position` may be missing from the history.
        """
        return any(head_position < position for head_position, _ in self._iter_known_pushes())

    def _iter_known_pushes(self) -> Iterator[tuple[int, PushEvent]]:
        """Yield (position, push), skipping pushes that were undone or are newer than the fetch."""
        yield from self._cached_pushes
        if self._error:  # A truncated list must not be mistaken for a complete one (G7).
            raise self._error
        try:
            for push in self._pushes:
                if (position := self._get_position(push.head)) is not None:
                    self._cached_pushes.append((position, push))
                    yield self._cached_pushes[-1]
        except Exception as error:
            self._error = error
            raise
