"""A declared class, and a link to a distillation, follow a change into other proposals (P4).

They attach to the proposal's paths and content as a guard does, until the change has landed.
"""

from collections.abc import Iterable

from council.protocol import classes, guards, status
from council.protocol.model import Proposal
from council.protocol.state import State


def get_attached_keys(state: State, proposal: Proposal) -> set[str]:
    """Return the guard keys to which the classes and links of `proposal` are attached."""
    has_declarations = bool(classes.list_active_declarations(state, proposal))
    if not (state.has_format(2) and (has_declarations or proposal.implements)):
        return set()
    guard_keys = guards.get_guard_keys(proposal, proposal.revisions)
    if not (proposal.latest_revision.landed and _has_met_attachments(state, proposal)):
        return guard_keys
    earlier_content = guards.get_earlier_content(proposal, guard_keys, proposal.latest_revision)
    return earlier_content if has_declarations else set()


def find_attached_keys(
    state: State, guard_keys: Iterable[str], since: int | None = None
) -> dict[str, set[str]]:
    """Return, by slug, the `guard_keys` that a proposal's classes or links are attached to.

    With `since`, include attachments that ended at or after that log position.
    """
    keys_by_slug: dict[str, set[str]] = {}
    for guard_key in guard_keys:
        slugs = list(state.get_index(f"attached/{guard_key}"))
        if since is not None:
            ended = state.get_index(f"detached/{guard_key}").items()
            slugs += (slug for slug, position in ended if position >= since)
        for slug in slugs:
            keys_by_slug.setdefault(slug, set()).add(guard_key)
    return keys_by_slug


def _has_met_attachments(state: State, proposal: Proposal) -> bool:
    """Return whether the record allowed the landing. Any member can write a false `landed` note."""
    requirements, revision = classes.get_requirements(state, proposal), proposal.latest_revision
    # A replay of some threads may lack the distillation.
    distillations = filter(None, map(state.distillations.get, proposal.implements))
    return (
        (not requirements.overseer_classes or status.has_overseer_ratification(state, revision))
        and (not requirements.vote or status.has_passed(state, revision, requirements.vote))
        and (
            len(status.list_backers(state, proposal)) >= requirements.ratifications
            or status.find_decree(state, revision) is not None
        )
        and not any(
            status.list_pending_addressees(state, distillation)
            or status.list_unsettled_disagreements(state, distillation)
            for distillation in distillations
        )
    )
