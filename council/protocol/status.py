"""Derive the status of proposals, objections and disagreements from effective entries (M4)."""

from typing import Literal

from council.protocol import tally
from council.protocol.model import (
    Convene,
    Decision,
    Decree,
    Disagreement,
    DisagreementType,
    Distillation,
    EntryHeader,
    Objection,
    Position,
    Proposal,
    Revision,
    Settlement,
    Share,
    Stance,
)
from council.protocol.state import State

type ObjectionStatus = Literal[
    "raised",
    "engaged",
    "confirmed",
    "withdrawn",
    "downgraded",
    "proceed",
    "upheld",
    "dismissed",
    "disowned",
]
type Disposition = Literal[
    "standing", "resolved-by-evidence", "blocking-objection", "decided", "superseded", "stale"
]
type ProposalStatus = Literal[
    "open", "vetoed", "enacted", "upheld", "withdrawn", "rejected", "landed", "passed"
]
OPEN_OBJECTION_STATUSES = ("raised", "engaged", "confirmed")
_FINAL_STATUS_BY_ACTION: dict[str, ObjectionStatus] = {
    "withdraw": "withdrawn",
    "downgrade": "downgraded",
    "uphold": "upheld",
    "dismiss": "dismissed",
}


def get_objection_status(state: State, objection: Objection) -> ObjectionStatus:
    """Return the objection's status. Only its steps, or disowning its key, change it (O2).

    A `proceed` applies to one revision (O4).
    """
    revision_id = (
        state.proposals[objection.proposal].latest_revision.header.id if objection.proposal else ""
    )
    objection_status: ObjectionStatus = "raised"
    proceeds = False
    for step in objection.steps:
        if not state.is_effective(step.header):
            continue
        if step.action in _FINAL_STATUS_BY_ACTION:
            return _FINAL_STATUS_BY_ACTION[step.action]
        if step.action == "confirm":
            objection_status = "confirmed"
            proceeds |= bool(step.revision) and step.revision == revision_id
        elif step.action == "proceed":
            proceeds |= step.revision == revision_id
        elif objection_status == "raised":
            objection_status = "engaged"
    if is_voided(state, objection.header):
        return "disowned"
    return "proceed" if proceeds else objection_status


def is_voided(state: State, header: EntryHeader) -> bool:
    """Return whether the objection or class `header` is void, since its key was disowned (O4).

    A revocation that was itself disowned voids nothing, so a stolen key cannot end an objection.
    """
    return any(
        header.position > disowning.after and state.is_effective(disowning.header)
        for disowning in state.roster.keys[header.fingerprint].disownings
    )


def can_proceed_on_confirmation(state: State, objection: Objection) -> bool:
    """Return whether a confirmed objection lets the proposal proceed (O4).

    The charter that the objection cites must allow it too, so no amendment weakens it (O2).
    """
    return state.charters[objection.charter].confirmed_proceeds and state.charter.confirmed_proceeds


def list_open_objections(state: State, subject: Proposal | Decision) -> list[Objection]:
    """Return the objections to `subject` that are raised, engaged or confirmed."""
    objections = (state.objections[objection_id] for objection_id in subject.objections)
    return [
        objection
        for objection in objections
        if get_objection_status(state, objection) in OPEN_OBJECTION_STATUSES
    ]


def is_upheld(state: State, subject: Proposal | Decision) -> bool:
    """Return whether an objection to `subject` was upheld."""
    return any(
        get_objection_status(state, state.objections[objection_id]) == "upheld"
        for objection_id in subject.objections
    )


def get_latest_positions(disagreement: Disagreement) -> dict[str, Position]:
    """Return each party's latest position, by name."""
    return {position.header.author: position for position in disagreement.positions}


def get_parties(state: State, disagreement: Disagreement) -> set[str]:
    """Return the members with a current position, including the disputed entry's author (I3)."""
    log_positions = {
        name: position.header.position
        for name, position in get_latest_positions(disagreement).items()
    }
    if disagreement.disputed_entry:
        log_positions.setdefault(disagreement.disputed_entry.author, 0)
    for settlement in disagreement.settlements:
        for name in settlement.retired_members if state.is_effective(settlement.header) else ():
            if log_positions.get(name, 0) < settlement.header.position:
                log_positions.pop(name, None)
    return set(log_positions)


def get_disagreement_type(disagreement: Disagreement) -> DisagreementType:
    """Return the type that all parties name, or "value" if they name different types (D2)."""
    types = {position.type for position in get_latest_positions(disagreement).values()}
    return types.pop() if len(types) == 1 else "value"


def find_effective_decision(state: State, disagreement: Disagreement) -> Decision | None:
    """Return the latest effective decision that no upheld objection overturned, or None."""
    decisions = (state.decisions[decision_id] for decision_id in reversed(disagreement.decisions))
    return next(
        (
            decision
            for decision in decisions
            if state.is_effective(decision.header) and not is_upheld(state, decision)
        ),
        None,
    )


def find_final_settlement(state: State, disagreement: Disagreement) -> Settlement | None:
    """Return the first effective settlement that ends `disagreement`, or None."""
    return next(
        (
            settlement
            for settlement in disagreement.settlements
            if settlement.is_final and state.is_effective(settlement.header)
        ),
        None,
    )


def get_disposition(state: State, disagreement: Disagreement) -> Disposition:
    """Return the status of `disagreement`. A decision takes precedence over a settlement."""
    if decision := find_effective_decision(state, disagreement):
        return "blocking-objection" if list_open_objections(state, decision) else "decided"
    if settlement := find_final_settlement(state, disagreement):
        return "resolved-by-evidence" if settlement.how == "evidence" else "superseded"
    last_position = disagreement.positions[-1].header.position
    is_stale = any(
        candidate.how == "stale" and candidate.header.position > last_position
        for candidate in disagreement.settlements
    )
    return "stale" if is_stale else "standing"


def get_last_activity(disagreement: Disagreement) -> EntryHeader:
    """Return the header of the latest position or settlement."""
    headers = [
        disagreement.positions[-1].header,
        *(settlement.header for settlement in disagreement.settlements),
    ]
    return max(headers, key=lambda header: header.position)


def is_unsettled(state: State, disagreement: Disagreement) -> bool:
    """Return whether `disagreement` is standing, stale or has an objection to its decision."""
    return get_disposition(state, disagreement) in ("standing", "stale", "blocking-objection")


def list_unsettled_disagreements(state: State, distillation: Distillation) -> list[str]:
    """Return the ids of the disagreements with `distillation` that are unsettled (I2)."""
    return [
        disagreement_id
        for disagreement_id in distillation.disagreements
        if is_unsettled(state, state.disagreements[disagreement_id])
    ]


def list_pending_addressees(state: State, distillation: Distillation) -> list[str]:
    """Return the addressees who are current members and have not answered (I2)."""
    current = (name for name in distillation.to if state.roster.get_role(name) != "former")
    return [name for name in current if not state.is_effective(distillation.answers.get(name))]


def compute_weight(state: State, header: EntryHeader) -> float:
    """Return 1 plus the concurrences, at 1.5 for another model family (D5). No rule reads it."""
    return 1 + sum(
        1.5 if header.family and other.family and other.family != header.family else 1
        for other in state.concurrences.get(header.id) or ()
    )


def get_stances(state: State, revision: Revision) -> dict[str, Stance]:
    """Return each member's unretracted ratification or stand-aside on `revision`, by name."""
    latest_stances = {
        stance.header.author: stance
        for stance in revision.stances
        if state.is_effective(stance.header)
    }
    return {name: stance for name, stance in latest_stances.items() if stance.stance != "retract"}


def get_ratifications(state: State, revision: Revision) -> dict[str, EntryHeader]:
    """Return the header of each current ratification of `revision`, by member name."""
    member_stances = get_stances(state, revision).items()
    return {name: stance.header for name, stance in member_stances if stance.stance == "ratify"}


def has_overseer_ratification(state: State, revision: Revision, after: int = 0) -> bool:
    """Return whether a current overseer ratified `revision`, later than log position `after`."""
    return any(
        state.is_overseer(name) and header.position > after
        for name, header in get_ratifications(state, revision).items()
    )


def list_backers(state: State, proposal: Proposal) -> list[str]:
    """Return the seats and overseers, except its signers, who ratified the latest revision."""
    names = (
        name
        for name in get_ratifications(state, proposal.latest_revision)
        if name not in (proposal.proposer, proposal.latest_revision.header.author)
    )
    return [name for name in names if state.roster.get_role(name) in ("seat", "overseer")]


def list_silent_seats(state: State, proposal: Proposal) -> list[str]:
    """Return the seats, except the proposer, that have no stance on the latest revision."""
    responded = {proposal.excluded_reviewer, *get_stances(state, proposal.latest_revision)}
    return [seat for seat in state.roster.list_names("seat") if seat not in responded]


def find_decree(state: State, revision: Revision, replaces_vote: bool = False) -> Decree | None:
    """Return the latest effective decree, or None. `replaces_vote` selects only those that do."""
    decrees = (
        candidate
        for candidate in reversed(revision.decrees)
        if state.is_effective(candidate.header)
    )
    return next(
        (candidate for candidate in decrees if candidate.replaces_vote or not replaces_vote), None
    )


def find_open_convene(state: State, revision: Revision) -> Convene | None:
    """Return the convene on `revision` that has no receipt yet, or None."""
    last = state.convenes[revision.convenes[-1]] if revision.convenes else None
    return last if last and not last.receipt else None


def find_binding_vote(state: State, revision: Revision) -> tuple[Convene, tally.VoteCount] | None:
    """Return the last closed binding vote that reached quorum, else the last closed, or None."""
    convenes = (state.convenes[convene_id] for convene_id in revision.convenes)
    closed = [
        (convene, tally.count_ballots(state, convene))
        for convene in convenes
        if convene.binding and convene.receipt
    ]
    quorate = [vote for vote in closed if vote[1].outcome != "no-quorum"]
    return (quorate or closed)[-1] if closed else None


def find_rejection(state: State, revision: Revision) -> EntryHeader | None:
    """Return the decree or the receipt of a vote that rejects `revision` (V2, V5).

    Return None if there is no binding rejection.
    """
    if (latest_decree := find_decree(state, revision)) and (
        latest_decree.replaces_vote or not latest_decree.proceed
    ):
        return None if latest_decree.proceed else latest_decree.header
    vote = find_binding_vote(state, revision)
    return vote[0].receipt if vote and vote[1].is_rejection else None


def has_passed(state: State, revision: Revision, threshold: Share | None = None) -> bool:
    """Return whether `revision` passed a binding vote, or a decree that replaces one.

    With `threshold`, which a later class may have raised, the vote must meet that too.
    """
    if latest_decree := find_decree(state, revision, replaces_vote=True):
        return latest_decree.proceed
    vote = find_binding_vote(state, revision)
    if not vote or vote[1].outcome != "passed":
        return False
    return not threshold or tally.meets_threshold(*vote, threshold)


def get_proposal_status(state: State, proposal: Proposal) -> ProposalStatus:
    """Return the status of `proposal`. If several apply, the first one tested wins."""
    if state.is_effective(proposal.veto):
        return "vetoed"
    if proposal.enacted:
        return "enacted"
    if is_upheld(state, proposal):
        return "upheld"
    if state.is_effective(proposal.withdrawal):
        return "withdrawn"
    if proposal.latest_revision.landed:
        return "landed"
    if find_rejection(state, proposal.latest_revision):
        return "rejected"
    if proposal.subject == "question" and has_passed(state, proposal.latest_revision):
        return "passed"
    return "open"
