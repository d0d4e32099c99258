"""`PushHistory` finds the push that introduced a commit (G6)."""

from datetime import UTC, datetime

import pytest

from council.forge.client import PushEvent
from council.forge.http import ForgeError
from council.forge.push_history import PushHistory

POSITIONS = {"a": 1, "b": 2, "c": 3, "d": 4, "e": 5}


def build_pushes(*heads):
    """Yield a push for each of `heads`, newest first. The nth head is pushed on day n."""
    days = reversed(list(enumerate(heads, 1)))
    return (PushEvent(head, datetime(2020, 1, day, tzinfo=UTC), "builder") for day, head in days)


def test_g6_a_commit_dates_from_the_push_that_brought_it():
    history = PushHistory(POSITIONS.get, build_pushes("a", "c", "d", "unfetched"))
    assert [history.find_first_push(position).pushed_at.day for position in (4, 3, 2, 1)] == [
        3,
        2,
        2,
        1,
    ]
    assert history.find_first_push(5) is None
    assert history.has_push_before(2)
    assert not history.has_push_before(1)


def test_g6_a_commit_that_was_removed_and_pushed_again_dates_from_the_later_push():
    assert (
        PushHistory(POSITIONS.get, build_pushes("c", "a", "c")).find_first_push(2).pushed_at.day
        == 3
    )


def test_g7_a_failed_listing_raises_on_every_lookup():
    def iter_then_fail():
        yield from build_pushes("b")
        raise ForgeError("forge-down", "Down.")

    history = PushHistory(POSITIONS.get, iter_then_fail())
    for _ in range(2):
        with pytest.raises(ForgeError):
            history.find_first_push(1)
