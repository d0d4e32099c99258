"""The inputs of one evaluation of the gate, and its clock (G6)."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta

from msgspec import Struct

from council.protocol import status
from council.protocol.model import EntryHeader, Proposal
from council.protocol.state import State
from council.protocol.verdict import FirstSeenLookup, MergeCandidate, Reason

type Reasons = Iterator[Reason]


class GateContext(Struct, frozen=True):
    """The arguments of `compute_verdict`, which each `check_` function takes first."""

    state: State
    candidate: MergeCandidate
    landings: Mapping[str, str]
    get_seen_time: FirstSeenLookup
    now: datetime

    @property
    def overseers(self) -> tuple[str, ...]:
        return tuple(self.state.roster.list_names("overseer"))

    def has_overseer_ratification(self, proposal: Proposal, after: int = 0) -> bool:
        """Return whether an overseer ratified the latest revision, later than position `after`."""
        return status.has_overseer_ratification(self.state, proposal.latest_revision, after)

    def get_end_time(self, start: EntryHeader, seconds: int) -> datetime | None:
        """Return the time `seconds` after `start` was first seen, or None if that is unknown."""
        start_time = self.get_seen_time(start)
        return start_time and start_time + timedelta(seconds=seconds)

    def has_elapsed(self, start: EntryHeader, seconds: int) -> bool:
        """Return whether `seconds` are known to have passed since `start` was first seen."""
        end = self.get_end_time(start, seconds) if seconds else self.now
        return end is not None and self.now >= end
