"""What a seat has already read, as the record shows it (S1).

In format 2 this comes from the fields of its reviews. Format 1 has no reviews, so there it comes
from the first words of the seat's observations, which therefore must not change.
"""

from council.protocol import reviews, status
from council.protocol.model import EntryHeader, Objection, Proposal, Revision
from council.protocol.record_paths import shorten_id
from council.protocol.state import State

MAX_UNCITED_REVIEWS = 3


def has_reviewed(state: State, proposal: Proposal, seat: str) -> bool:
    """Return whether `seat` is finished with the latest revision.

    A repeated review could undo a ruling or a retraction, or prolong a dispute indefinitely.
    """
    revision = proposal.latest_revision
    position, objections = revision.header.position, _list_objections(state, proposal, seat)
    steps = (
        step
        for objection in objections
        for step in objection.steps
        if step.header.position > position
    )
    if (
        any(step.action in ("proceed", "dismiss", "confirm", "downgrade") for step in steps)
        or sum(objection.header.position > position for objection in objections) > 1
        or any(_is_signed_by(state, stance.header, seat) for stance in revision.stances)
    ):
        return True
    if not state.has_format(2):
        return has_observation(state, proposal.slug, seat, format_partial_review_note(revision))
    own_reviews = reviews.list_reviews(state, revision, seat)
    verdicts = [review.verdict for review in own_reviews if not review.objection]
    return verdicts.count("uncited") >= MAX_UNCITED_REVIEWS or any(
        verdict in ("ratify", "stand-aside", "disagree") for verdict in verdicts
    )


def find_last_read_revision(state: State, proposal: Proposal, seat: str) -> Revision | None:
    """Return the last revision on which `seat` gave a view, or None before its first review."""
    disputes = (state.log[entry_id] for entry_id in (*proposal.objections, *proposal.disagreements))
    positions = [dispute.header.position for dispute in disputes if dispute.header.author == seat]
    for revision in reversed(proposal.revisions):
        if any(review.verdict for review in reviews.list_reviews(state, revision, seat)) or any(
            _is_signed_by(state, stance.header, seat) for stance in revision.stances
        ):
            return revision
    # A view that was given by hand, or in format 1, names no revision.
    revisions = (r for r in reversed(proposal.revisions) if r.header.position < max(positions))
    return next(revisions) if positions else None


def get_reconsideration_stage(state: State, objection: Objection, seat: str) -> str:
    """Return the ids of the response or revision that `seat` has not considered, or ""."""
    if objection.header.author != seat or not objection.proposal:
        return ""
    proposal = state.proposals[objection.proposal]
    revision = proposal.latest_revision
    if status.get_objection_status(state, objection) == "engaged":
        return f"{objection.steps[-1].header.id} {revision.header.id}"
    own_headers = [step.header for step in objection.steps if step.header.author == seat]
    # An objection to an earlier revision is recorded late if the proposer revised meanwhile.
    if not _has_late_objection(state, proposal, seat):
        own_headers.append(objection.header)
    if proposal.closed_by or any(h.position > revision.header.position for h in own_headers):
        return ""
    is_considered = (
        any(
            review.objection == objection.header.id and review.verdict
            for review in reviews.list_reviews(state, revision, seat)
        )
        if state.has_format(2)
        else has_observation(state, proposal.slug, seat, format_stands_note(objection, revision))
    )
    return "" if is_considered else revision.header.id


def has_observation(state: State, thread: str, seat: str, prefix: str) -> bool:
    """Return whether `seat` has an observation in `thread` that starts with `prefix`."""
    notes = (log_entry.header for log_entry in state.get_thread(thread))
    return any(
        (note.kind, note.author) == ("observation", seat) and note.text.startswith(prefix)
        for note in notes
    )


def format_partial_review_note(revision: Revision) -> str:
    short_id = shorten_id(revision.header.id)
    return f"I was shown only part of revision {short_id}, so I do not ratify it."


def format_stands_note(objection: Objection, revision: Revision) -> str:
    against = f"revision {shorten_id(revision.header.id)}"
    return f"My objection {shorten_id(objection.header.id)} stands against {against}."


def _has_late_objection(state: State, proposal: Proposal, seat: str) -> bool:
    *earlier, latest = proposal.revisions
    return not reviews.list_reviews(state, latest, seat) and any(
        review.verdict == "object" and review.header.position > latest.header.position
        for revision in earlier
        for review in reviews.list_reviews(state, revision, seat)
    )


def _list_objections(state: State, proposal: Proposal, seat: str) -> list[Objection]:
    objections = (state.objections[objection_id] for objection_id in proposal.objections)
    return [objection for objection in objections if objection.header.author == seat]


def _is_signed_by(state: State, header: EntryHeader, seat: str) -> bool:
    return header.author == seat and state.is_effective(header)
