"""Merge the proposals that asked to be merged once clear (P8)."""

from datetime import datetime

from council.errors import Refused
from council.protocol.model import Proposal
from council.protocol.state import State
from council.queries.proposals import iter_open_proposals, list_record_reasons
from council.services.merge import MergeResult, check_merge, merge_verdict
from council.services.session import Session

# The proposal, its pull request or its status changed during the attempt, or is not ready yet.
_NOT_READY_CODES = (
    *("blocked", "unsent-block", "unsent", "closed"),
    *("moved", "status-pending", "draft"),
)


def list_merge_candidates(state: State, now: datetime) -> list[Proposal]:
    """Return the auto-merge proposals that the record alone does not block, oldest first.

    Only git knows whether a dependency has landed, so an `after` reason excludes none.
    """
    candidates = (
        proposal
        for proposal in iter_open_proposals(state)
        if proposal.latest_revision.auto_merge
        and all(reason.code == "after" for reason in list_record_reasons(state, proposal, now))
    )
    return sorted(candidates, key=lambda proposal: proposal.number)


def merge_if_clear(session: Session, slug: str) -> MergeResult | None:
    """Merge `slug` if it is clear and still asks for that. Return None if it is not ready.

    This never waits for the forge's status. Raise `CouncilError` if the host refuses or fails.
    """
    try:
        verdict = check_merge(session, slug)
        if not session.get_state().proposals[slug].latest_revision.auto_merge:
            return None
        return merge_verdict(session, verdict, ["merge", "squash", "rebase"], is_unattended=True)
    except Refused as refusal:
        if refusal.code in _NOT_READY_CODES:
            return None
        # Another runner may have merged it first.
        if not _is_still_clear(session, slug):
            return None
        raise


def _is_still_clear(session: Session, slug: str) -> bool:
    try:
        check_merge(session, slug)
    except Refused:
        return False
    return True
