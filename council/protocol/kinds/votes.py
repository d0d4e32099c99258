"""Convenes, ballots, receipts and decrees (V1 to V6). Replay uses their order, not their dates."""

from datetime import datetime
from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct

from council.errors import Refused
from council.protocol import classes, indexes, status, tally
from council.protocol.entry import Entry, EntryId, Label, Name, find_thread_id
from council.protocol.kinds.proposals import BaseProposalEntry, check_latest_revision
from council.protocol.model import (
    Absence,
    Ballot,
    BallotCommitment,
    Choice,
    Convene,
    Decree,
    EntryHeader,
    Mode,
    Outcome,
    Phase,
    Proposal,
    Share,
    TruncatedPhase,
)
from council.protocol.record_paths import shorten_id
from council.protocol.state import State
from council.protocol.tally import Tally, meets_threshold
from council.protocol.vote_phases import advance_completed_phases, start_next_phase


class Terms(Struct, frozen=True, forbid_unknown_fields=True):
    """The electorate and thresholds of a vote. One that is not `binding` is advisory (V5)."""

    electorate: list[Name]
    threshold: Share
    quorum: Share
    binding: bool


def compute_terms(state: State, proposal: Proposal) -> Terms:
    """Return the terms that the roster and charter set. The convener cannot choose them (V1)."""
    recused = proposal.motion.member if proposal.motion else ""
    threshold = classes.get_requirements(state, proposal).vote
    return Terms(
        [seat for seat in state.roster.list_names("seat") if seat != recused],
        threshold or state.charter.thresholds["ordinary"],
        state.charter.quorum,
        threshold is not None,
    )


class ConveneEntry(BaseProposalEntry, kw_only=True, tag="convene"):
    """Opens a vote on one revision. Each phase lasts at most `seconds`."""

    revision: EntryId
    mode: Mode
    terms: Terms
    seconds: Annotated[int, Meta(ge=0, le=366 * 86400)]

    command: ClassVar = "convene"
    label: ClassVar = "convened a vote"

    def check_rules(self, state: State) -> None:
        proposal = self._require_open(state, "passed")
        check_latest_revision(proposal, self.revision)
        if self.terms != compute_terms(state, proposal):
            raise Refused("wrong-terms", "The seats or the rule have changed.", "Convene again.")
        if convene := status.find_open_convene(state, proposal.latest_revision):
            advice = f"Vote in it, or end it: `council close {shorten_id(convene.header.id)}`."
            raise Refused("vote-open", f"A vote on `{self.proposal}` is open already.", advice)
        vote = status.find_binding_vote(state, proposal.latest_revision)
        has_final_pass = False
        if vote:
            convene, result = vote
            is_complete = not (result.is_short or convene.truncated_phases)
            has_final_pass = (
                result.outcome == "passed"
                and is_complete
                and meets_threshold(convene, result, self.terms.threshold)
            )
        if has_final_pass or status.find_decree(
            state, proposal.latest_revision, replaces_vote=True
        ):
            message = f"This revision of `{self.proposal}` has had its binding vote."
            raise Refused("voted", message, f"See `council gate {self.proposal}`.")

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        convene = Convene(
            header,
            state.append_to_series("convenes", header.id),
            self.proposal,
            self.revision,
            self.mode,
            self.terms.electorate,
            self.terms.threshold,
            self.terms.quorum,
            self.terms.binding,
            self.seconds,
            header,
        )
        advance_completed_phases(state.convenes.put_row(header.id, convene), header)
        state.proposals.edit_row(self.proposal).latest_revision.convenes.append(header.id)
        state.update_index("open-convenes", header.id, header.position)


class BaseVoteEntry(Entry, kw_only=True):
    """Base class of the entries within the convene `on`."""

    on: EntryId

    def get_thread_id(self, state: State) -> str:
        return find_thread_id(state, self.on)

    def _require_phase(self, state: State, *phases: Phase) -> Convene:
        """Return the convene. Raise `Refused` unless it is in one of `phases`."""
        convene = state.convenes[self.on]
        if convene.phase not in phases:
            message = (
                f"That vote is {_PHASE_LABELS[convene.phase]}, so it takes no {self.kind} now."
            )
            raise Refused("wrong-phase", message, f"See `council show {shorten_id(self.on)}`.")
        return convene

    def _require_awaited(self, state: State, *phases: Phase) -> Convene:
        """Return the convene. Raise `Refused` unless it awaits the author in one of `phases`."""
        convene = self._require_phase(state, *phases)
        if self.author not in convene.electorate or state.roster.get_role(self.author) != "seat":
            message = f"{self.author} has no vote in this convene."
            raise Refused("no-vote", message, "Any member may still `council object`.")
        if self.author not in tally.list_awaited_seats(convene):
            raise Refused("not-awaited", f"This phase needs nothing more from {self.author}.")
        return convene


class SealEntry(BaseVoteEntry, kw_only=True, tag="seal"):
    """A seat's commitment to its ballot, as a `digest` (V2)."""

    digest: EntryId

    command: ClassVar = "vote"
    max_text_length: ClassVar = 0
    label: ClassVar = "sealed a ballot"
    affects_verdict: ClassVar = False

    def check_rules(self, state: State) -> None:
        proposal = state.proposals[self._require_awaited(state, "sealing").proposal]
        assert self.at
        if is_premature(state, proposal, self.at):
            message = f"That question is not due until {proposal.scheduled_at:%Y-%m-%d %H:%M} UTC."
            raise Refused("no-slot", message, "Vote then. It was opened early.")

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        convene = state.convenes.edit_row(self.on)
        convene.seals[self.author] = BallotCommitment(header, self.digest)
        advance_completed_phases(convene, header)


class BallotEntry(BaseVoteEntry, kw_only=True, tag="ballot"):
    """Reveals the ballot that the author sealed (V2). The body is the reason."""

    choice: Choice
    salt: Annotated[str, Meta(pattern=r"\A[0-9a-f]{32,64}\Z")]
    model: Label = ""

    command: ClassVar = "reveal"
    required_text_name: ClassVar = "reason"

    def describe_action(self) -> str:
        return f"voted to {self.choice}"

    def check_rules(self, state: State) -> None:
        seal = self._require_awaited(state, "revealing").seals[self.author]
        ballot_fields = self.choice, self.text, self.salt
        if (
            tally.compute_ballot_digest(state.id, self.on, self.author, *ballot_fields)
            != seal.digest
        ):
            raise Refused("wrong-ballot", f"That is not the ballot that {self.author} sealed.")

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        convene = state.convenes.edit_row(self.on)
        convene.first_ballots[self.author] = Ballot(header, self.choice, self.model)
        advance_completed_phases(convene, header)
        indexes.index_proposal(state, state.proposals.edit_row(convene.proposal), header)


class RebuttalEntry(BaseVoteEntry, kw_only=True, tag="rebuttal"):
    """A second-round ballot. Only a seat that revealed may rebut, so none gains by waiting."""

    choice: Choice
    model: Label = ""

    command: ClassVar = "vote"
    required_text_name: ClassVar = "reason"

    def describe_action(self) -> str:
        return f"voted to {self.choice} in the rebuttal"

    def check_rules(self, state: State) -> None:
        self._require_awaited(state, "rebuttal")

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        convene = state.convenes.edit_row(self.on)
        convene.second_ballots[self.author] = Ballot(header, self.choice, self.model)
        advance_completed_phases(convene, header)
        indexes.index_proposal(state, state.proposals.edit_row(convene.proposal), header)


class AbsenceEntry(BaseVoteEntry, kw_only=True, tag="absence"):
    """A seat's own report that it could not vote in `phase` (V3)."""

    phase: Literal["sealing", "revealing", "rebuttal"]
    cause: Literal["timed-out", "unreadable-answer", "harness-failed"]

    command: ClassVar = "attend"
    label: ClassVar = "could not vote"

    def check_rules(self, state: State) -> None:
        self._require_awaited(state, self.phase)

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        convene = state.convenes.edit_row(self.on)
        convene.absences.append(Absence(header, self.cause))
        advance_completed_phases(convene, header)


class PhaseEntry(BaseVoteEntry, kw_only=True, tag="phase"):
    """Ends a phase while seats are still awaited. The gate checks its deadline (V2)."""

    phase: Literal["sealing", "revealing", "rebuttal"]

    command: ClassVar = "close"
    label: ClassVar = "ended a phase of the vote"

    def check_rules(self, state: State) -> None:
        self._require_phase(state, self.phase)

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        convene = state.convenes.edit_row(self.on)
        convene.truncated_phases.append(TruncatedPhase(convene.phase, convene.phase_start, header))
        start_next_phase(convene, header)
        advance_completed_phases(convene, header)


class ReceiptEntry(BaseVoteEntry, kw_only=True, tag="receipt"):
    """Closes a vote. Replay recomputes `outcome` and `tally` from the ballots (V6)."""

    outcome: Outcome
    tally: Tally

    command: ClassVar = "close"
    notifies_overseers: ClassVar = True

    def describe_action(self) -> str:
        return f"closed the vote as {self.outcome}"

    def check_rules(self, state: State) -> None:
        result = tally.count_ballots(state, self._require_phase(state, "tallying"))
        if (self.outcome, self.tally) != (result.outcome, result.tally):
            advice = f"Run `council close {shorten_id(self.on)}` again."
            raise Refused("wrong-tally", "The receipt does not match the ballots.", advice)

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        convene = state.convenes.edit_row(self.on)
        convene.phase, convene.receipt = "closed", header
        state.update_index("open-convenes", self.on, None)
        state.append_to_series("decisions", header.id)
        indexes.index_proposal(state, state.proposals.edit_row(convene.proposal), header)


class DecreeEntry(BaseProposalEntry, kw_only=True, tag="decree"):
    """An overseer's substitute for a vote with no verdict (V5), or for missing ratifications."""

    revision: EntryId
    proceed: bool

    command: ClassVar = "decide"
    required_text_name: ClassVar = "reason"
    overseers_only: ClassVar = True

    def describe_action(self) -> str:
        return "passed it by decree" if self.proceed else "rejected it by decree"

    def is_superseded_by(self, later: Entry) -> bool:
        return isinstance(later, DecreeEntry)

    def check_rules(self, state: State) -> None:
        proposal = self._require_open(state, "passed")
        check_latest_revision(proposal, self.revision)
        if not awaits_decree(state, proposal):
            raise Refused(
                "nothing-to-decide",
                f"`{self.proposal}` has no open objection, and no vote has been left to you.",
                f"Use `council ratify`, `convene` or `veto`: see `council gate {self.proposal}`.",
            )

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        state.append_to_series("decisions", header.id)
        with self._edit_proposal(state, header) as proposal:
            on_vote = _awaits_verdict(state, proposal)
            proposal.latest_revision.decrees.append(Decree(header, self.proceed, on_vote))


def is_premature(state: State, proposal: Proposal, now: datetime) -> bool:
    """Return whether `proposal` is a scheduled question that is not due at `now` (V8)."""
    return bool(state.has_format(2) and proposal.scheduled_at and now < proposal.scheduled_at)


def lacks_verdict(state: State, proposal: Proposal, threshold: Share) -> bool:
    """Return whether the required vote gave, or can give, no verdict at `threshold` (V5)."""
    electorate_size = len(compute_terms(state, proposal).electorate)
    vote = status.find_binding_vote(state, proposal.latest_revision)
    is_unreachable = threshold.get_required_count(electorate_size) > electorate_size
    if not vote:
        return is_unreachable
    convene, result = vote
    if result.outcome == "passed" and not meets_threshold(convene, result, threshold):
        return is_unreachable
    return result.outcome in ("no-quorum", "escalated") or (
        result.outcome == "rejected" and not result.is_rejection
    )


def awaits_decree(state: State, proposal: Proposal) -> bool:
    """Return whether an overseer may decide `proposal` by decree."""
    requirements, revision = classes.get_requirements(state, proposal), proposal.latest_revision
    if requirements.vote and not status.has_passed(state, revision):
        return _awaits_verdict(state, proposal)
    lacks_ratifications = len(status.list_backers(state, proposal)) < requirements.ratifications
    return _awaits_verdict(state, proposal) or (
        lacks_ratifications and not status.find_decree(state, revision)
    )


def _awaits_verdict(state: State, proposal: Proposal) -> bool:
    threshold = classes.get_requirements(state, proposal).vote
    is_decreed = status.find_decree(state, proposal.latest_revision, replaces_vote=True)
    return bool(threshold and not is_decreed and lacks_verdict(state, proposal, threshold))


_PHASE_LABELS = {
    "sealing": "still taking sealed ballots",
    "revealing": "revealing its ballots",
    "rebuttal": "in its rebuttal round",
    "tallying": "waiting to be closed",
    "closed": "closed",
}


KINDS = (
    ConveneEntry,
    SealEntry,
    BallotEntry,
    RebuttalEntry,
    AbsenceEntry,
    PhaseEntry,
    ReceiptEntry,
    DecreeEntry,
)
