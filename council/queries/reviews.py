"""Seats' reviews as every output shows them: coverage, recent failures and token usage (S1)."""

from datetime import datetime

from msgspec import Struct

from council.protocol import reviews
from council.protocol.model import Proposal, Review
from council.protocol.state import State

MAX_RECENT_REVIEWS = 20


class ReviewView(Struct):
    """`failure` is the cause, or empty. `verdict` is empty if the model gave none."""

    id: str
    proposal: str
    at: datetime
    verdict: str
    failure: str
    unread_count: int
    model: str


class SeatActivityView(Struct):
    """`recent_failures` are those among the seat's last `MAX_RECENT_REVIEWS`, newest first.

    The seat is failing now if `last_review.failure` is set.
    """

    seat: str
    last_review: ReviewView | None
    recent_failures: list[ReviewView]


class UsageView(Struct):
    """The totals of one seat's reviews with one model. `cases` is the number of reviews.

    Tokens are as the harness reported them, which it did for `metered` of the reviews.
    """

    member: str
    model: str
    cases: int = 0
    failed: int = 0
    calls: int = 0
    metered: int = 0
    input_tokens: int = 0
    output_tokens: int = 0


def is_read_by_seat(state: State, proposal: Proposal) -> bool:
    """Return whether a seat other than the proposer has read all of the latest revision."""
    return bool(reviews.list_readers(state, proposal))


def list_seat_activity(state: State) -> list[SeatActivityView]:
    """Return each seat's last review and recent failures. The cost is independent of the record."""
    rows = []
    for seat in state.roster.list_names("seat"):
        entry_ids = state.iter_newest(f"reviews/{seat}", MAX_RECENT_REVIEWS)
        views = [
            _build_review_view(state, entry_id)
            for entry_id in entry_ids
            if state.is_effective(state.log[entry_id].header)
        ]
        failures = [view for view in views if view.failure]
        rows.append(SeatActivityView(seat, next(iter(views), None), failures))
    return rows


def sum_usage(state: State, proposals: list[Proposal]) -> list[UsageView]:
    """Return the totals of the reviews of `proposals`, by seat and model."""
    rows: dict[tuple[str, str], UsageView] = {}
    for revision in (revision for proposal in proposals for revision in proposal.revisions):
        for review in reviews.list_reviews(state, revision):
            key = review.header.author, _get_model(review)
            row = rows.setdefault(key, UsageView(*key))
            row.cases += 1
            row.failed += bool(review.failure)
            row.calls += review.calls
            row.metered += bool(review.input_tokens or review.output_tokens)
            row.input_tokens += review.input_tokens
            row.output_tokens += review.output_tokens
    return [rows[key] for key in sorted(rows)]


def _get_model(review: Review) -> str:
    return review.model or review.header.model


def _build_review_view(state: State, entry_id: str) -> ReviewView:
    proposal = state.proposals[state.log[entry_id].thread]
    review = next(
        review
        for revision in reversed(proposal.revisions)
        for review in revision.reviews
        if review.header.id == entry_id
    )
    return ReviewView(
        entry_id,
        proposal.slug,
        review.header.at,
        review.verdict,
        review.failure,
        review.unread_count,
        _get_model(review),
    )
