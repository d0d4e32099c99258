"""Find the proposals whose classes and links a change inherits (P4)."""

from msgspec.structs import replace

from council.protocol import attachments, guards
from council.protocol.gate.blockers import check_distillations
from council.protocol.gate.context import GateContext, Reasons
from council.protocol.gate.overlaps import get_active_overlap
from council.protocol.model import Proposal


def list_predecessors(context: GateContext, proposal: Proposal) -> list[Proposal]:
    """Return the other proposals whose classes and links follow into `proposal` (P4)."""
    if not context.candidate.inherits:
        return []
    own_keys = guards.get_guard_keys(proposal, [proposal.latest_revision])
    sources = list_attached_proposals(context, context.candidate.guard_keys | own_keys)
    return [source for source in sources if source.slug != proposal.slug]


def list_attached_proposals(context: GateContext, guard_keys: set[str]) -> list[Proposal]:
    """Return the proposals whose classes or links are attached to `guard_keys`, oldest first."""
    sources = (
        (context.state.proposals[slug], attached_keys)
        for slug, attached_keys in attachments.find_attached_keys(context.state, guard_keys).items()
    )
    return [
        source
        for source, attached_keys in sorted(sources, key=lambda pair: pair[0].number)
        if get_active_overlap(
            context, guards.Guard(source.latest_revision.header, source, attached_keys), guard_keys
        )
    ]


def check_inherited_links(
    context: GateContext, proposal: Proposal, predecessors: list[Proposal]
) -> Reasons:
    """Block on the distillations of `predecessors`, unless an overseer has ratified (P4)."""
    slug_by_link = {link: source.slug for source in predecessors for link in source.implements}
    for link, slug in () if context.has_overseer_ratification(proposal) else slug_by_link.items():
        for reason in () if link in proposal.implements else check_distillations(context, [link]):
            message = f"{reason.message} This overlaps `{slug}`, which implements it."
            yield replace(reason, message=message)
