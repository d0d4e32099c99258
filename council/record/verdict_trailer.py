"""The commit trailer that lets the gate workflow skip a push that changes no verdict.

The workflow sees only the head of a push, so a commit has the trailer only if every earlier commit
of its push has it too. It is a hint: nothing that verifies the record reads it.
"""

from datetime import datetime

from council.protocol import replay, reviews, status
from council.protocol.kinds.proposals import BaseProposalEntry, LandedEntry
from council.protocol.state import State
lazy from council.queries.proposals import list_record_reasons

NO_VERDICT_TRAILER = "Council-Verdicts: unchanged"
_NEUTRAL_KINDS = ("observation", "consultation", "concurrence")
_SEAT_REVIEW_KINDS = ("ratification", "review")
"""Unless a review is unfinished, these are neutral if their proposal's reasons stay the same."""


def is_verdict_neutral(
    state: State, evaluation: replay.EntryEvaluation, now: datetime, is_audited: bool
) -> bool:
    """Return whether appending the entry leaves every verdict and overseer's notice as it is.

    `is_audited` means that this clone's audit produced the entry, so a landing that it notes is
    one that the gate has seen in git.
    """
    entry = evaluation.entry
    if isinstance(entry, LandedEntry):
        proposal = state.proposals[entry.proposal]
        return is_audited and not status.list_open_objections(state, proposal)
    if not (isinstance(entry, BaseProposalEntry) and entry.kind in _SEAT_REVIEW_KINDS):
        return entry.kind in _NEUTRAL_KINDS
    # An overseer's ratification can lift a hold on the forge, which the record does not show (H3).
    if state.is_overseer(entry.author):
        return False
    next_state = state.create_fork()
    replay.append_entry(next_state, evaluation)
    # An identical proposal shares the hold of an unfinished review, even once this one is closed.
    if reviews.has_unfinished_review(next_state.proposals[entry.proposal]):
        return False
    before, after = (
        [reason.code for reason in list_record_reasons(item, item.proposals[entry.proposal], now)]
        for item in (state, next_state)
    )
    # Git may show that a dependency has landed, so `after` alone does not keep the gate closed.
    return before == after and any(code != "after" for code in after)
