"""A proposal as every output shows it: its status, the gate's reasons and members' stances."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Literal

from msgspec import Struct

from council.protocol import classes, duplicates, gate, guards, reviews, status
from council.protocol.model import Change, EntryHeader, Proposal
from council.protocol.state import State
from council.protocol.tally import Tally
from council.protocol.verdict import MergeCandidate, Reason, Verdict, get_signed_date
from council.queries.disagreements import DisputeView, build_dispute_view
from council.queries.stances import get_stances
from council.queries.votes import get_deciding_result

type GateStatus = Literal["blocked", "waiting", "clear"]

# Time or a member's assent clears these reasons. Every other reason means "blocked".
WAITING_CODES = frozenset(
    {
        "window",
        "hold",
        "overseer",
        "ratifications",
        "enactment",
        "vote",
        "decree",
        "after",
        "unanswered",
    }
)


class StatusView(Struct, gc=False):
    """`status` is the protocol's. `display_status` is a `GateStatus` while the gate applies.

    `next` is the command to run once no reason is left.
    """

    status: str
    display_status: str
    reasons: list[Reason]
    next: str = ""


class ProposalView(Struct):
    """A proposal in a command's result.

    `stances` includes silent seats. `tally` is that of the deciding vote on the latest revision.

    `status` is `open` until the proposal closes, and `display_status` then equals it. Before that,
    `display_status` is `clear` if no reason is left, `waiting` if it needs only a window, a hold, a
    vote, a decree, a ratification, an answer or another proposal, and otherwise `blocked`. `next`
    is the command to run once it is clear, and is `council merge` only if git was checked too.

    A member's stance is the highest of the first five items that applies, or else its latest
    statement:

    - `vetoed`.
    - `objects`, `objection-upheld`: has an open objection, even an uncited one, or an upheld one.
    - `ratify`, `stand-aside`: answered the latest revision.
    - `approve`, `reject`, `escalate`, `abstain`, `sealed`: its ballot on the latest revision.
    - `proposer`.
    - `disagreed`: opened a disagreement, or downgraded an objection.
    - `retracted`: retracted a ratification.
    - `overruled`, `objection-withdrawn`: how its objection ended. `overruled` covers a dismissal,
      and is displayed as "dissent noted".
    - `ratification-voided`, `stand-aside-voided`, `ballot-voided`: answered an earlier revision.
    - `stated-position`: only replied in a disagreement.
    - `disowned`: signed with a key that was later disowned.
    - `silent`: is a seat, and did none of these.
    """

    slug: str
    title: str
    subject: str
    proposer: str
    status: str
    revision: str
    revisions: int
    text: str
    target: str
    branch: str
    head: str
    changes: list[Change]
    classes: list[str]
    stances: dict[str, str]
    objections: list[DisputeView]
    reasons: list[Reason]
    display_status: str
    tally: Tally | None
    next: str


def get_gate_status(reasons: Sequence[Reason]) -> GateStatus:
    """Return whether `reasons` block a proposal, only delay it, or are empty."""
    if not reasons:
        return "clear"
    return "waiting" if all(reason.code in WAITING_CODES for reason in reasons) else "blocked"


def list_record_reasons(
    state: State, proposal: Proposal, now: datetime, inherits: bool = True
) -> list[Reason]:
    """Return the gate's reasons that follow from the record alone, without reading git."""
    commits = {slug: state.proposals[slug].latest_revision.commit for slug in proposal.after}
    landings = {slug: commit for slug, commit in commits.items() if commit}
    slugs = [proposal.slug, *(duplicates.list_identical_slugs(state, proposal) if inherits else ())]
    candidate = MergeCandidate(proposals=slugs, requested_slug=proposal.slug, inherits=inherits)
    return gate.compute_verdict(state, candidate, landings, get_signed_date, now).reasons


def build_status_view(
    state: State, proposal: Proposal, reasons: list[Reason], is_mergeable: bool = False
) -> StatusView:
    """Return the status of `proposal`, given the gate's `reasons`.

    `is_mergeable` means that git was checked too. Otherwise `next` never advises a merge.
    """
    proposal_status = status.get_proposal_status(state, proposal)
    if proposal_status == "passed" and reasons:  # The vote alone does not decide a question.
        return StatusView("passed", get_gate_status(reasons), reasons)
    if proposal_status != "open":
        return StatusView(proposal_status, proposal_status, [])
    command = "" if reasons else f"council {'merge' if is_mergeable else 'gate'} {proposal.slug}"
    return StatusView("open", get_gate_status(reasons), reasons, command)


def get_record_status(state: State, proposal: Proposal, now: datetime) -> StatusView:
    """Return the status of `proposal` at `now`, from the record alone."""
    is_active = status.get_proposal_status(state, proposal) in ("open", "passed")
    reasons = list_record_reasons(state, proposal, now) if is_active else []
    return build_status_view(state, proposal, reasons)


def get_signed_status(state: State, proposal: Proposal) -> StatusView:
    """Return the status for the signed views, which have no clock: "blocked", "open" or closed.

    `reasons` has the blocking reasons other than objections. Guards are evaluated at the date of
    the latest revision. A breach is omitted, because it is not an entry and so re-renders no page.
    So is what follows from another proposal's classes and links.
    `views.pages` tracks each input of this function.
    """
    proposal_status = status.get_proposal_status(state, proposal)
    if proposal_status == "passed" and status.list_open_objections(state, proposal):
        return StatusView("passed", "blocked", [])
    if proposal_status != "open":
        return StatusView(proposal_status, proposal_status, [])
    reasons = []
    if has_conditional_block(state, proposal):
        reasons = [
            reason
            for reason in list_record_reasons(
                state, proposal, proposal.latest_revision.header.sent_at, inherits=False
            )
            if reason.code not in WAITING_CODES and reason.code not in ("breach", "objection")
        ]
    is_blocked = reasons or status.list_open_objections(state, proposal)
    return StatusView("open", "blocked" if is_blocked else "open", reasons)


def has_conditional_block(state: State, proposal: Proposal) -> bool:
    """Return whether something other than an objection might block `proposal` on the record.

    This inexpensive test has no false negatives, so most proposals need no run of the gate.
    """
    revision = proposal.latest_revision
    guarding_slugs = guards.find_guarding_slugs(state, guards.get_guard_keys(proposal, [revision]))
    # Only an earlier revision or an advisory vote guards its own proposal.
    if len(proposal.revisions) == 1 and not revision.convenes:
        guarding_slugs.discard(proposal.slug)
    return bool(
        guarding_slugs
        or reviews.has_unfinished_review(proposal)
        or not state.is_effective(revision.header)
        or any(state.distillations[intent_id].disagreements for intent_id in proposal.implements)
        or any(state.convenes[convene_id].truncated_phases for convene_id in revision.convenes)
    )


def iter_open_proposals(state: State) -> Iterator[Proposal]:
    return (state.proposals[slug] for slug in state.get_index("open-proposals"))


def iter_overlapping_proposals(state: State, source: Proposal) -> Iterable[Proposal]:
    """Return the open proposals that a guard of `source` blocks, or could have blocked (O5)."""
    has_votes = any(revision.convenes or revision.decrees for revision in source.revisions)
    if not (source.objections or source.veto or has_votes):
        return ()
    keys = guards.get_guard_keys(source, source.revisions)
    return (
        proposal
        for proposal in iter_open_proposals(state)
        if not keys.isdisjoint(guards.get_guard_keys(proposal, [proposal.latest_revision]))
    )


def get_requirements(state: State, proposal: Proposal) -> classes.Requirements:
    """Return the classes of `proposal` and their requirements, under the charter it closed with."""
    return classes.get_requirements(
        state, proposal, charter=state.charters.get(proposal.charter_at_close)
    )


def get_effective_veto(state: State, proposal: Proposal) -> EntryHeader | None:
    return proposal.veto if state.is_effective(proposal.veto) else None


def has_noted_dissent(state: State, proposal: Proposal) -> bool:
    """Return whether `proposal` may proceed over an objection (O4)."""
    objections = (state.objections[objection_id] for objection_id in proposal.objections)
    return any(
        status.get_objection_status(state, objection) in ("proceed", "dismissed")
        for objection in objections
    )


def build_proposal_view(state: State, proposal: Proposal, status_view: StatusView) -> ProposalView:
    revision, vote = proposal.latest_revision, get_deciding_result(state, proposal)
    return ProposalView(
        slug=proposal.slug,
        title=proposal.title,
        subject=proposal.subject,
        proposer=proposal.proposer,
        status=status_view.status,
        revision=revision.header.id,
        revisions=len(proposal.revisions),
        text=revision.header.text,
        target=revision.target,
        branch=revision.branch,
        head=revision.head,
        changes=revision.changes,
        classes=get_requirements(state, proposal).classes,
        stances=get_stances(state, proposal),
        objections=[
            build_dispute_view(state, objection_id) for objection_id in proposal.objections
        ],
        reasons=status_view.reasons,
        display_status=status_view.display_status,
        tally=vote.tally if vote else None,
        next=status_view.next,
    )


def annotate_verdict(state: State, verdict: Verdict) -> None:
    """Set the display fields of `verdict`: its status, stances, silent seats and tally."""
    verdict.display_status = get_gate_status(verdict.reasons)
    if proposal := state.proposals.get(verdict.proposal or ""):
        if any(reason.code == "landed" for reason in verdict.reasons):
            verdict.display_status = "landed"
        elif verdict.reasons:
            view = build_status_view(state, proposal, verdict.reasons)
            verdict.display_status = view.display_status
        vote = get_deciding_result(state, proposal)
        verdict.tally = vote.tally if vote else None
        verdict.stances = get_stances(state, proposal)
        verdict.silent = [name for name, stance in verdict.stances.items() if stance == "silent"]
