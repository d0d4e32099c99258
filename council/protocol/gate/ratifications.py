"""The ratifications that a proposal needs, and the window that they end (P4 to P6, V7)."""

from council.protocol import classes, status
from council.protocol.gate.classification import find_classify_command
from council.protocol.gate.context import GateContext, Reasons
from council.protocol.gate.formatting import (
    format_decree_command,
    format_ratify_command,
    format_time,
)
from council.protocol.model import Proposal
from council.protocol.verdict import Reason


def check_ratifications(
    context: GateContext,
    proposal: Proposal,
    requirements: classes.Requirements,
    predecessors: list[Proposal],
) -> Reasons:
    """Block until the proposal has the ratifications that it requires (P4, P5, V7)."""
    if proposal.subject in ("charter", "seat"):
        yield _build_enactment_reason(context, proposal)
        return
    if not context.has_overseer_ratification(proposal):
        if not context.state.is_effective(proposal.latest_revision.header):
            message = "This revision was signed with a key that has been disowned."
            next_step = f"council revise {proposal.slug}"
            yield Reason("disowned", message, next_step, (proposal.proposer,))
        if class_names := requirements.overseer_classes:
            yield _build_overseer_reason(context, proposal, class_names, predecessors)
    yield from _check_backers(context, proposal, requirements)


def _build_enactment_reason(context: GateContext, proposal: Proposal) -> Reason:
    is_passed = status.has_passed(context.state, proposal.latest_revision)
    is_opposed = status.list_open_objections(context.state, proposal)
    prefix = "It has passed, and" if is_passed else "Once it has passed,"
    return Reason(
        "enactment",
        f"{prefix} an overseer's ratification enacts it.",
        format_ratify_command(proposal) if is_passed and not is_opposed else "",
        context.overseers if is_passed else (),
    )


def _build_overseer_reason(
    context: GateContext, proposal: Proposal, class_names: list[str], predecessors: list[Proposal]
) -> Reason:
    message = f"The class `{'`, `'.join(class_names)}` needs an overseer's ratification."
    for source in predecessors:
        declarations = classes.list_active_declarations(context.state, source)
        if any(declaration.name in class_names for declaration in declarations):
            message += f" It was declared on `{source.slug}`, which this overlaps."
            break
    return Reason("overseer", message, format_ratify_command(proposal), context.overseers)


def _check_backers(
    context: GateContext, proposal: Proposal, requirements: classes.Requirements
) -> Reasons:
    """Block until the count of ratifications is met, or a decree replaces it."""
    state, required_count = context.state, requirements.ratifications
    backer_count = len(status.list_backers(state, proposal))
    if backer_count >= required_count or status.find_decree(state, proposal.latest_revision):
        return
    message = f"It has {backer_count} of the {required_count} ratifications that it needs."
    next_step = format_ratify_command(proposal)
    actors = tuple(status.list_silent_seats(state, proposal))
    if backer_count + len(actors) < required_count:
        actors = context.overseers
        if context.has_overseer_ratification(proposal):
            classify_command = find_classify_command(context, proposal, requirements)
            next_step = classify_command or format_decree_command(proposal)
    yield Reason("ratifications", message, next_step, actors)


def check_window(context: GateContext, proposal: Proposal, seconds: int) -> Reasons:
    """Block while the review window is open, unless ratifications end it early (P6)."""
    other_seats = set(context.state.roster.list_names("seat")) - {proposal.proposer}
    # An adopter is among the silent seats, but cannot end the window alone.
    silent_seats = status.list_silent_seats(context.state, proposal) if other_seats else []
    if context.has_overseer_ratification(proposal) or (other_seats and not silent_seats):
        return
    if not context.has_elapsed(proposal.latest_revision.header, seconds):
        until = context.get_end_time(proposal.latest_revision.header, seconds)
        names = " and ".join(filter(None, [", ".join(silent_seats[:-1]), *silent_seats[-1:]]))
        seat_names = f"{names} or from " if silent_seats else ""
        yield Reason(
            "window",
            f"The review window is open until {format_time(until)}. "
            f"A ratification from {seat_names}{' or '.join(context.overseers)} ends it sooner.",
            format_ratify_command(proposal),
            tuple(silent_seats),
            until,
        )
