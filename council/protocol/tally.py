"""Count the ballots of a convene (V3 to V5)."""

import hashlib

import msgspec
from msgspec import Struct

from council.protocol.model import Ballot, Choice, Convene, Outcome, Share
from council.protocol.state import State


class Tally(Struct, frozen=True, forbid_unknown_fields=True):
    """A missing vote counts as an abstention."""

    approve: int
    reject: int
    escalate: int
    abstain: int

    def __str__(self) -> str:
        return ", ".join(f"{getattr(self, choice)} {choice}" for choice in self.__struct_fields__)


class VoteCount(Struct, frozen=True):
    """The outcome and counted ballots. `missing` has the cause for each seat without a ballot.

    `is_rejection` is true if the outcome is "rejected" and no missing ballot could change it (V5).
    """

    outcome: Outcome
    tally: Tally
    ballots: dict[str, Ballot]
    missing: dict[str, str]
    is_rejection: bool

    @property
    def is_short(self) -> bool:
        """Whether a first-round ballot is missing."""
        return bool(self.missing)


def compute_ballot_digest(
    council: str, convene: str, member: str, choice: Choice, reason: str, salt: str
) -> str:
    """Return the digest that a seat seals (V2). It is bound to one convene, round and seat."""
    fields = ["council-ballot", council, convene, 1, member, choice, reason, salt]
    return hashlib.sha256(msgspec.json.encode(fields)).hexdigest()


def compute_outcome(tally: Tally, threshold: Share, quorum: Share) -> Outcome:
    """Return the outcome of `tally` under `threshold` and `quorum` (V4, V5)."""
    cast_count = tally.approve + tally.reject + tally.escalate
    electorate_size = cast_count + tally.abstain
    if cast_count < quorum.get_required_count(electorate_size):
        return "no-quorum"
    if tally.approve >= threshold.get_required_count(electorate_size):
        return "passed"
    if threshold.get_required_count(electorate_size) > electorate_size:
        return "escalated"  # No ballots could have passed it, so none can reject it either.
    return "rejected" if tally.reject > tally.escalate else "escalated"


def count_ballots(state: State, convene: Convene, include_disowned: bool = False) -> VoteCount:
    """Return the current count. `include_disowned` also counts ballots signed by a stolen key."""
    ballots, missing = {}, {}
    for seat in convene.electorate:
        seat_ballots = [
            ballot
            for ballot in (convene.first_ballots.get(seat), convene.second_ballots.get(seat))
            if ballot
        ]
        if not seat_ballots:
            missing[seat] = _get_missing_cause(convene, seat)
        elif include_disowned or all(state.is_effective(ballot.header) for ballot in seat_ballots):
            ballots[seat] = seat_ballots[-1]
        else:
            missing[seat] = "disowned"
    choices: list[str] = [ballot.choice for ballot in ballots.values()]
    approve, reject, escalate = map(choices.count, ("approve", "reject", "escalate"))
    tally = Tally(approve, reject, escalate, len(convene.electorate) - approve - reject - escalate)
    outcome = compute_outcome(tally, convene.threshold, convene.quorum)
    is_rejection = outcome == "rejected" and (
        not missing
        or (
            state.has_format(2, convene.header)
            and _rejects_regardless(convene, tally, len(missing))
        )
    )
    return VoteCount(outcome, tally, ballots, missing, is_rejection)


def _rejects_regardless(convene: Convene, tally: Tally, missing_count: int) -> bool:
    """Return whether it is rejected even if all the missing ballots approve, or all escalate."""
    abstain = tally.abstain - missing_count
    alternatives = (
        Tally(tally.approve + missing_count, tally.reject, tally.escalate, abstain),
        Tally(tally.approve, tally.reject, tally.escalate + missing_count, abstain),
    )
    return all(
        compute_outcome(alternative, convene.threshold, convene.quorum) == "rejected"
        for alternative in alternatives
    )


def meets_threshold(convene: Convene, result: VoteCount, threshold: Share) -> bool:
    """Return whether the approvals meet `threshold`, which a later class may have raised."""
    return result.tally.approve >= threshold.get_required_count(len(convene.electorate))


def list_awaited_seats(convene: Convene) -> list[str]:
    """Return the seats that the current phase still awaits."""
    absent = {absence.header.author for absence in convene.absences}.union(convene.departed_seats)
    expected, submitted = {
        "sealing": (convene.electorate, list(convene.seals)),
        "revealing": (list(convene.seals), list(convene.first_ballots)),
        "rebuttal": (list(convene.first_ballots), list(convene.second_ballots)),
    }.get(convene.phase, ([], []))
    return [seat for seat in expected if seat not in submitted and seat not in absent]


def _get_missing_cause(convene: Convene, seat: str) -> str:
    causes = (absence.cause for absence in convene.absences if absence.header.author == seat)
    return next(causes, "not-revealed" if seat in convene.seals else "no-ballot")
