"""Breaches, closed proposals, objections, distillations and dependencies (G1, G4, I2, P1)."""

from council.protocol import status
from council.protocol.gate.context import GateContext, Reasons
from council.protocol.gate.formatting import format_revision_option
from council.protocol.model import Objection, Proposal
from council.protocol.record_paths import shorten_id
from council.protocol.verdict import Reason


def check_breaches(context: GateContext) -> Reasons:
    """Block everything while the record has an unrepaired breach."""
    if breaches := list(context.state.breaches.values()):
        total_note = f" There are {len(breaches)} in all." if len(breaches) > 1 else ""
        message = f"The record has a breach at {shorten_id(breaches[0].commit)}: "
        next_step = "council repair --reason TEXT"
        yield Reason(
            "breach", message + breaches[0].message + total_note, next_step, context.overseers
        )


def check_closed(context: GateContext, proposal: Proposal) -> Reasons:
    """Block a proposal that was vetoed, has landed or is otherwise closed."""
    slug, proposal_status = proposal.slug, status.get_proposal_status(context.state, proposal)
    propose_command = "council propose NEW-SLUG --title TEXT"
    if proposal_status == "vetoed":
        assert proposal.veto
        message = f"{proposal.veto.author} vetoed `{slug}`, which is final."
        yield Reason("veto", message, f"council show {slug}", entry=proposal.veto.id)
    elif slug in context.landings:
        commit = shorten_id(context.landings[slug])
        yield Reason(
            "landed",
            f"`{slug}` landed at {commit}, and a revision lands once.",
            propose_command,
        )
    elif proposal_status == "landed":
        message = f"A note says that `{slug}` has landed, so its review has stopped."
        yield Reason("closed", message, f"council revise {slug}", (proposal.proposer,))
    elif proposal_status == "rejected":
        message = f"This revision of `{slug}` was rejected."
        option = "" if proposal.latest_revision.changes else " --description TEXT"
        next_step = f"council revise {slug}{option}"
        yield Reason("closed", message, next_step, (proposal.proposer,))
    elif proposal_status in ("upheld", "withdrawn"):
        cause = (
            "an objection to it was upheld" if proposal_status == "upheld" else "it was withdrawn"
        )
        yield Reason("closed", f"`{slug}` is closed: {cause}.", propose_command)


def check_objections(context: GateContext, proposal: Proposal) -> Reasons:
    """Block a proposal once for each open objection."""
    for objection in status.list_open_objections(context.state, proposal):
        yield _build_objection_reason(context, objection, proposal)


def _build_objection_reason(
    context: GateContext, objection: Objection, proposal: Proposal
) -> Reason:
    objection_id, objector = objection.header.id, objection.header.author
    objection_status = status.get_objection_status(context.state, objection)
    short_id = shorten_id(objection_id)
    actors: tuple[str, ...]
    if objection_status == "confirmed" or context.state.roster.get_role(objector) == "former":
        awaited_action, actors = "an overseer's decision", context.overseers
        option = format_revision_option(proposal)
        next_step = f"council decide {short_id} --proceed{option} --reason TEXT"
    elif objection_status == "engaged" or objector == proposal.proposer:
        awaited_action, actors = f"{objector} to reconsider", (objector,)
        next_step = f"council reconsider {short_id} --withdraw --reason TEXT"
    else:
        awaited_action, actors = "an answer", (proposal.proposer,)
        next_step = f"council engage {short_id} --response TEXT"
    message = f"{objector} objects ({short_id}), and the objection waits for {awaited_action}."
    return Reason("objection", message, next_step, actors, entry=objection_id)


def check_distillations(context: GateContext, distillation_ids: list[str]) -> Reasons:
    """Block on each of the distillations that is unanswered or contested (I2)."""
    for distillation_id in distillation_ids:
        distillation = context.state.distillations[distillation_id]
        if pending_members := status.list_pending_addressees(context.state, distillation):
            short_id, names = shorten_id(distillation_id), ", ".join(pending_members)
            message = f"The distillation {short_id} has no answer from {names}."
            yield Reason(
                "unanswered",
                message,
                f"council accept {short_id}",
                (*pending_members,),
                entry=distillation_id,
            )
        for disagreement_id in status.list_unsettled_disagreements(context.state, distillation):
            short_id = shorten_id(disagreement_id)
            message = f"The disagreement {short_id} with its distillation is undecided."
            next_step = f"council decide {short_id} --reason TEXT"
            yield Reason("contested", message, next_step, context.overseers, entry=disagreement_id)


def check_dependencies(context: GateContext, proposal: Proposal) -> Reasons:
    """Block until each proposal in `proposal.after` has landed (P1)."""
    for slug in proposal.after:
        if slug not in context.landings:
            proposal_status = status.get_proposal_status(
                context.state, context.state.proposals[slug]
            )
            is_abandoned = proposal_status in ("vetoed", "upheld", "withdrawn")
            explanation = (
                ", and it never will. Propose this again without it" if is_abandoned else ""
            )
            next_step = (
                f"council withdraw {proposal.slug}" if is_abandoned else f"council gate {slug}"
            )
            yield Reason("after", f"`{slug}` must land first{explanation}.", next_step)
