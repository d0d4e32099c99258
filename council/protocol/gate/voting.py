"""Required and advisory votes, their deadlines, and the hold (V2, V5, V6)."""

from datetime import timedelta

from council.protocol import classes, status, tally
from council.protocol.gate.classification import find_classify_command
from council.protocol.gate.context import GateContext, Reasons
from council.protocol.gate.formatting import (
    format_decree_command,
    format_ratify_command,
    format_time,
)
from council.protocol.kinds import votes
from council.protocol.model import Convene, Proposal
from council.protocol.record_paths import shorten_id
from council.protocol.verdict import Reason


def check_vote(
    context: GateContext, proposal: Proposal, requirements: classes.Requirements
) -> Reasons:
    """Block until a vote that meets its threshold, or a decree, passes it (V2, V5, V6)."""
    revision, threshold = proposal.latest_revision, requirements.vote
    assert threshold
    if status.find_decree(context.state, revision, replaces_vote=True):
        return
    vote = status.find_binding_vote(context.state, revision)
    if vote and status.has_passed(context.state, revision, threshold):
        yield from _check_hold(context, proposal, vote[0])
        yield from check_sealed_ballots(context, proposal, [], after=vote[0].header.position)
    elif convene := status.find_open_convene(context.state, revision):
        yield _build_open_vote_reason(context, convene)
    elif command := find_classify_command(context, proposal, requirements):
        # A convene knows only the revision, so its vote would be too weak to count here.
        message = (
            "An earlier commit or an overlapping proposal puts it in a class that needs a vote "
            f"of {threshold}."
        )
        yield Reason("vote", message, command, (proposal.proposer,))
    elif votes.lacks_verdict(context.state, proposal, threshold):
        explanation = f"The vote ended as {vote[1].outcome}" if vote else "There are too few seats"
        if vote and vote[1].is_short:
            explanation += ", with ballots missing"
        message = f"{explanation}, so an overseer decides."
        entry = vote[0].header.id if vote else ""
        yield Reason(
            "decree", message, format_decree_command(proposal), context.overseers, entry=entry
        )
    else:
        message = f"It needs a vote of {threshold}."
        next_step = f"council convene {proposal.slug}"
        yield Reason("vote", message, next_step, (proposal.proposer,))


def check_sealed_ballots(
    context: GateContext, proposal: Proposal, duplicates: list[Proposal], after: int = 0
) -> Reasons:
    """Block while sealed ballots are uncounted, so that no rejection comes too late (V5).

    This checks the last vote with ballots on the same change, if it began after position `after`.
    """
    convenes = [
        convene
        for source in (proposal, *duplicates)
        for convene in map(context.state.convenes.__getitem__, source.latest_revision.convenes)
        if convene.seals
        and convene.header.position > after
        and context.state.has_format(2, convene.header)
    ]
    if not convenes or context.has_overseer_ratification(proposal):
        return
    # A duplicate's vote replaces a closed vote, but not one that can still reject.
    convene = max(convenes, key=lambda convene: (not convene.receipt, convene.header.position))
    if convene.receipt:
        yield from _check_truncated_phases(context, proposal, convene)
    else:
        yield _build_open_vote_reason(context, convene)


def _build_open_vote_reason(context: GateContext, convene: Convene) -> Reason:
    convene_id = shorten_id(convene.header.id)
    actors = tuple(tally.list_awaited_seats(convene)) if context.now < convene.deadline else ()
    if not actors:
        next_step = f"council close {convene_id}"
    elif convene.phase == "revealing":
        next_step = f"council reveal {convene_id}"
    else:
        next_step = f"council vote {convene_id} CHOICE --reason TEXT"
    return Reason(
        "vote",
        f"The vote {convene_id} is still open.",
        next_step,
        actors,
        entry=convene.header.id,
    )


def _check_hold(context: GateContext, proposal: Proposal, convene: Convene) -> Reasons:
    """Block a passed vote during its hold, or if one of its phases ended too early."""
    assert convene.receipt
    if context.has_overseer_ratification(proposal, after=convene.receipt.position):
        return
    yield from _check_truncated_phases(context, proposal, convene)
    if not context.has_elapsed(convene.receipt, context.state.charter.hold):
        until = context.get_end_time(convene.receipt, context.state.charter.hold)
        message = f"It passed, and is held for a veto until {format_time(until)}."
        yield Reason(
            "hold",
            message,
            format_ratify_command(proposal),
            until=until,
            entry=convene.header.id,
        )


def _check_truncated_phases(context: GateContext, proposal: Proposal, convene: Convene) -> Reasons:
    """Block on each phase that ended before its deadline, unless an overseer ratified (V2)."""
    is_ratified = context.has_overseer_ratification(proposal)
    min_seconds = convene.phase_seconds
    if context.state.has_format(2, convene.header):  # A seat cannot choose a shorter deadline.
        min_seconds = max(min_seconds, context.state.charter.vote_deadline)
    for truncated in () if is_ratified else convene.truncated_phases:
        start, end = context.get_seen_time(truncated.start), context.get_seen_time(truncated.end)
        if not (start and end and end >= start + timedelta(seconds=min_seconds)):
            phase = truncated.phase
            message = f"The vote's {phase} was ended early, with seats still to be heard."
            next_step = f"council convene {proposal.slug}"
            actors = (proposal.proposer, *context.overseers)
            yield Reason("short-vote", message, next_step, actors, entry=truncated.end.id)
