"""The indexes of what is open, kept up to date so that no daily command reads the whole record.

These map a key to its position in the log: `open-proposals`, `open-objections`, `open-convenes`,
`unanswered` (distillations), `contested` (disagreements with them), `escalations`, `passed`
(questions), `unwind` (vetoed after landing), `open-findings`, `schedules` and `motions`.
`change/PATH` and `guard/KEY` map a slug to the position at which it ended, or to 0 while active.
`attached/KEY` has the slugs whose classes or links follow that key. `detached/KEY` has those that
did, with the position at which they ended, for the audit alone.
"""

from functools import lru_cache

from msgspec.structs import astuple

from council.protocol import attachments, guards, status
from council.protocol.model import (
    Disagreement,
    Distillation,
    EntryHeader,
    Member,
    Objection,
    Proposal,
)
from council.protocol.state import State

_MAX_PASSED_QUESTIONS = 100
_intern_member = lru_cache(maxsize=1024)(Member)  # Closed proposals share copies of the seats.


def index_proposal(state: State, proposal: Proposal, cause: EntryHeader) -> None:
    """Update the indexes and `closed_by` after a proposal, its objections or votes change."""
    slug, proposal_status = proposal.slug, status.get_proposal_status(state, proposal)
    if proposal_status == "open":
        proposal.closed_by, proposal.seats_at_close, proposal.charter_at_close = None, [], ""
    elif not proposal.closed_by:
        seats = (member for member in state.roster.members.values() if member.role == "seat")
        proposal.closed_by, proposal.seats_at_close = (
            cause,
            [_intern_member(*astuple(seat)) for seat in seats],
        )
        proposal.charter_at_close = state.genesis.charter
    position = proposal.latest_revision.header.position
    state.update_index("open-proposals", slug, position if proposal_status == "open" else None)
    if proposal_status == "vetoed" and proposal.latest_revision.landed:
        is_released = proposal.veto and proposal.veto.id in proposal.releases
        state.update_index("unwind", slug, None if is_released else position)
    if proposal.subject == "question":
        state.update_index("passed", slug, position if proposal_status == "passed" else None)
        for old_slug in state.list_index_keys("passed")[_MAX_PASSED_QUESTIONS:]:
            state.update_index("passed", old_slug, None)
    if cause in (proposal.latest_revision.header, proposal.closed_by) or cause.kind == "key":
        end_position = proposal.closed_by.position if proposal.closed_by else 0
        for change in proposal.latest_revision.changes:
            state.update_index(f"change/{change.path}", slug, end_position)
    for objection_id in proposal.objections:
        index_objection(state, state.objections[objection_id])
    if (
        proposal.objections
        or proposal.veto
        or any(revision.convenes or revision.decrees for revision in proposal.revisions)
    ):
        _index_guards(state, proposal, cause)
    if proposal.declarations or proposal.implements:
        index_attachments(state, proposal, cause)


def index_attachments(state: State, proposal: Proposal, cause: EntryHeader) -> None:
    """Update `attached/KEY` and `detached/KEY` for each guard key of `proposal` (P4)."""
    attached_keys, slug = attachments.get_attached_keys(state, proposal), proposal.slug
    for guard_key in guards.get_guard_keys(proposal, proposal.revisions):
        if guard_key in attached_keys:
            state.update_index(f"attached/{guard_key}", slug, proposal.number)
        elif slug in state.get_index(f"attached/{guard_key}"):
            state.update_index(f"attached/{guard_key}", slug, None)
            state.update_index(f"detached/{guard_key}", slug, cause.position)


def index_objection(state: State, objection: Objection) -> None:
    """Update `open-objections`, and `contested` if the objection is to a decision."""
    is_open = status.get_objection_status(state, objection) in status.OPEN_OBJECTION_STATUSES
    header = objection.header
    state.update_index("open-objections", header.id, header.position if is_open else None)
    subject_id = state.decisions[objection.decision].on if objection.decision else ""
    if disagreement := state.disagreements.get(subject_id):
        index_disagreement(state, disagreement)


def index_disagreement(state: State, disagreement: Disagreement) -> None:
    """Update `contested`, if `disagreement` is with a distillation."""
    if disagreement.on in state.distillations:
        header, is_open = disagreement.header, status.is_unsettled(state, disagreement)
        state.update_index("contested", header.id, header.position if is_open else None)


def index_distillation(state: State, distillation: Distillation) -> None:
    """Update `unanswered` for `distillation`."""
    header, is_open = distillation.header, status.list_pending_addressees(state, distillation)
    state.update_index("unanswered", header.id, header.position if is_open else None)


def update_all_indexes(state: State, cause: EntryHeader) -> None:
    """Update every index. Disowning a key can reopen anything that it closed (M4)."""
    for proposal in sorted(state.proposals.values(), key=lambda proposal: proposal.number):
        index_proposal(state, state.proposals.edit_row(proposal.slug), cause)
    for objection in state.objections.values():
        index_objection(state, objection)
    for disagreement in state.disagreements.values():
        index_disagreement(state, disagreement)
    for distillation in state.distillations.values():
        index_distillation(state, distillation)


def _index_guards(state: State, proposal: Proposal, cause: EntryHeader) -> None:
    guarded_keys = {
        guard_key for guard in guards.list_guards(state, proposal) for guard_key in guard.guard_keys
    }
    for guard_key in guards.get_guard_keys(proposal, proposal.revisions):
        if guard_key in guarded_keys:
            state.update_index(f"guard/{guard_key}", proposal.slug, 0)
        elif state.get_index(f"guard/{guard_key}").get(proposal.slug) == 0:
            state.update_index(f"guard/{guard_key}", proposal.slug, cause.position)
