"""Find the proposals that may propose the same change, whose holds and classes it shares (G2)."""

from collections.abc import Iterator
from heapq import nlargest

from council.protocol.model import Proposal
from council.protocol.state import State

MAX_CLOSED_PROPOSALS = 10
"""How many of the most recently closed proposals for a path are compared with a change."""


def iter_proposals_changing(state: State, target: str, path: str) -> Iterator[Proposal]:
    """Yield the open, then the most recently closed, proposals that change `path` on `target`."""
    end_positions = state.get_index(f"change/{path}")
    open_slugs = [slug for slug, position in end_positions.items() if not position]
    newest_slugs = nlargest(MAX_CLOSED_PROPOSALS, end_positions, key=end_positions.__getitem__)
    for slug in (*open_slugs, *filter(end_positions.__getitem__, newest_slugs)):
        if (proposal := state.proposals[slug]).latest_revision.target == target:
            yield proposal


def list_identical_slugs(state: State, proposal: Proposal) -> list[str]:
    """Return the other proposals whose latest revision has exactly the changes of `proposal`.

    Only git can match a change that was rebased over an edit of one of its own files.
    """
    revision = proposal.latest_revision
    if not revision.changes:
        return []
    return [
        other.slug
        for other in iter_proposals_changing(state, revision.target, revision.changes[0].path)
        if other.slug != proposal.slug and other.latest_revision.changes == revision.changes
    ]
