"""Run the gate's checks in order, and combine their reasons into a verdict."""

from collections.abc import Mapping
from datetime import datetime

from msgspec.structs import replace

from council.protocol import adoption, reviews, status
from council.protocol.gate import (
    blockers,
    classification,
    inheritance,
    overlaps,
    ratifications,
    voting,
)
from council.protocol.gate.context import GateContext
from council.protocol.gate.formatting import format_ratify_command
from council.protocol.gate.unproposed import check_unproposed
from council.protocol.model import Proposal
from council.protocol.state import State
from council.protocol.verdict import FirstSeenLookup, MergeCandidate, Reason, Verdict


def compute_verdict(
    state: State,
    candidate: MergeCandidate,
    landings: Mapping[str, str],
    get_seen_time: FirstSeenLookup,
    now: datetime,
) -> Verdict:
    """Return the verdict on `candidate` at the time `now`.

    `landings` maps a slug to the commit at which its latest revision is on its target branch.
    `get_seen_time` returns when the enforcement point first saw an entry (G6).
    """
    context = GateContext(state, candidate, landings, get_seen_time, now)
    common_reasons = [*blockers.check_breaches(context), *candidate.faults]
    matched = [state.proposals[slug] for slug in candidate.proposals]
    if matched:
        # The same change may be filed twice. Guards apply the blockers of each to the other.
        verdict = min(
            (
                _evaluate_proposal(context, proposal, matched)
                for proposal in matched
                if candidate.requested_slug in ("", proposal.slug)
            ),
            key=_rank_verdict,
        )
    else:
        verdict = Verdict(
            False, [] if candidate.is_publish or candidate.faults else [*check_unproposed(context)]
        )
    verdict.reasons = [
        _name_overseer(context, reason) for reason in common_reasons + verdict.reasons
    ]
    verdict.clear = not verdict.reasons
    verdict.target, verdict.head = candidate.target, candidate.head
    return verdict


def _evaluate_proposal(
    context: GateContext, proposal: Proposal, duplicates: list[Proposal]
) -> Verdict:
    """Return the verdict on `proposal`. `duplicates` propose the same change."""
    state, ratify_command = context.state, format_ratify_command(proposal)
    predecessors = inheritance.list_predecessors(context, proposal)
    content_matches = classification.match_content(context)
    requirements = classification.compute_requirements(
        context, proposal, duplicates, predecessors, content_matches
    )
    reasons = [
        *blockers.check_closed(context, proposal),
        *blockers.check_objections(context, proposal),
    ]
    if not (proposal.enacted or _has_code(reasons, "closed", "veto", "landed")):
        reasons += [
            *blockers.check_distillations(context, proposal.implements),
            *inheritance.check_inherited_links(context, proposal, predecessors),
            *blockers.check_dependencies(context, proposal),
            *overlaps.check_guards(context, proposal, requirements),
            *ratifications.check_ratifications(context, proposal, requirements, predecessors),
            *adoption.check_ratification(
                state, proposal, requirements.ratifications, ratify_command
            ),
            *reviews.check_reviews(state, proposal, duplicates, ratify_command),
            *(
                voting.check_vote(context, proposal, requirements)
                if requirements.vote
                else voting.check_sealed_ballots(context, proposal, duplicates)
            ),
            *ratifications.check_window(context, proposal, requirements.window),
        ]
        if _has_code(reasons, "overseer", "ratifications", "vote"):
            reasons += classification.check_unrecorded_content(context, proposal, content_matches)
    return Verdict(
        not reasons,
        reasons,
        proposal.slug,
        proposal.latest_revision.header.id,
        classes=requirements.classes,
        silent=status.list_silent_seats(state, proposal),
    )


def _rank_verdict(verdict: Verdict) -> tuple[bool, int]:
    """Return a sort key that prefers an open proposal, and then the fewest reasons."""
    return _has_code(verdict.reasons, "closed", "veto"), len(verdict.reasons)


def _has_code(reasons: list[Reason], *codes: str) -> bool:
    return any(reason.code in codes for reason in reasons)


def _name_overseer(context: GateContext, reason: Reason) -> Reason:
    """Add `--as` to a step that only an overseer may take, or an agent's key would sign it."""
    actors = context.overseers if reason.code == "hold" else reason.who
    if actors and set(actors) <= set(context.overseers) and reason.next.startswith("council "):
        return replace(reason, next=f"{reason.next} --as {actors[0]}")
    return reason
