"""Apply the guards that a change overlaps (O5)."""

from collections.abc import Iterator

from council.protocol import classes, guards, status
from council.protocol.gate.context import GateContext, Reasons
from council.protocol.gate.formatting import format_ratify_command
from council.protocol.model import Proposal
from council.protocol.record_paths import shorten_id
from council.protocol.verdict import Reason

_VOTE_KINDS = ("receipt", "ballot", "rebuttal")


def check_guards(
    context: GateContext, proposal: Proposal, requirements: classes.Requirements
) -> Reasons:
    """Block on each overlapping guard that lacks the required ratification (O5)."""
    ratified = status.get_ratifications(context.state, proposal.latest_revision)
    # An objector who offers an alternative has agreed to it.
    header = proposal.latest_revision.header
    is_offer = header.author not in context.overseers and not proposal.adoption
    if context.state.is_effective(header) and is_offer:
        ratified[header.author] = header
    own_keys = guards.get_guard_keys(proposal, [proposal.latest_revision])
    for guard, shared_keys in iter_overlapping_guards(
        context, context.candidate.guard_keys | own_keys
    ):
        if guard.proposal.slug == proposal.slug:
            # An open objection blocks by itself. A rejected proposal may have another vote.
            is_objection = guard.blocker.kind == "objection"
            if (not guard.is_residual) if is_objection else requirements.vote:
                continue
            # A revision's own history usually holds the content that it replaced.
            if guard.is_residual and not (shared_keys := shared_keys & own_keys):
                continue
        # If the same content was blocked, only a later ratification satisfies the guard.
        is_same_content = any(map(guards.is_content_key, shared_keys))
        signers = {
            name
            for name, ratification in ratified.items()
            if not is_same_content or ratification.position > guard.blocker.position
        }
        if not guards.is_satisfied(context.state, guard, signers):
            awaited_seats = [name for name in guard.dissenters if name not in signers]
            yield _build_guard_reason(context, proposal, guard, shared_keys, awaited_seats)


def _build_guard_reason(
    context: GateContext,
    proposal: Proposal,
    guard: guards.Guard,
    shared_keys: set[str],
    seats: list[str],
) -> Reason:
    own_paths = (change.path for change in proposal.latest_revision.changes)
    paths = guards.list_guarded_paths(shared_keys, context.candidate.paths.union(own_paths))
    subject, blocker_id = f"`{paths[0]}`" if paths else "the same content", guard.blocker.id
    cause = (
        f"The seats voted against it ({shorten_id(blocker_id)}), so silence is not enough."
        if guard.proposal.slug == proposal.slug and guard.blocker.kind in _VOTE_KINDS
        else f"This overlaps `{guard.proposal.slug}` in {subject}, which the "
        f"{guard.blocker.kind} {shorten_id(blocker_id)} guards."
    )
    ratifiers = filter(None, [" and ".join(seats), *context.overseers])
    return Reason(
        "guard",
        f"{cause} It needs {' or '.join(ratifiers)} to ratify it.",
        format_ratify_command(proposal),
        (*seats, *context.overseers),
        entry=blocker_id,
    )


def iter_overlapping_guards(
    context: GateContext, guard_keys: set[str]
) -> Iterator[tuple[guards.Guard, set[str]]]:
    """Yield each guard that has unexpired keys among `guard_keys`, with those keys."""
    for slug in sorted(guards.find_guarding_slugs(context.state, guard_keys)):
        for guard in guards.list_guards(context.state, context.state.proposals[slug]):
            if shared_keys := get_active_overlap(context, guard, guard_keys):
                yield guard, shared_keys


def get_active_overlap(context: GateContext, guard: guards.Guard, guard_keys: set[str]) -> set[str]:
    """Return the `guard_keys` that `guard` stops now. A closed proposal's paths expire."""
    shared_keys = guards.find_overlap(context.state, guard, guard_keys)
    if closed_by := guard.proposal.closed_by:
        start = max(closed_by, guard.blocker, key=lambda header: header.position)
        if context.has_elapsed(start, guards.PATH_GUARD_DAYS * 86400):
            return {key for key in shared_keys if guards.is_permanent_key(context.state, key)}
    return shared_keys
