"""What seats' reviews mean for the gate: a failure is not silence (S2, S3)."""

from collections.abc import Iterator

from council.protocol import status
from council.protocol.model import Proposal, Review, Revision
from council.protocol.record_paths import shorten_id
from council.protocol.state import State
from council.protocol.verdict import Reason


def list_reviews(state: State, revision: Revision, seat: str = "") -> list[Review]:
    """Return the effective reviews of `revision`, oldest first, by `seat` if it is given."""
    return [
        review
        for review in revision.reviews
        if seat in ("", review.header.author) and state.is_effective(review.header)
    ]


def is_complete(review: Review) -> bool:
    """Return whether `review` reached a verdict with no file unread."""
    return not (review.failure or review.unread_count)


def list_readers(state: State, proposal: Proposal) -> list[str]:
    """Return the seats, except the proposer, that have read all of the latest revision.

    A ratification is its signer's statement of that. A reconsideration judges only one objection.
    """
    revision = proposal.latest_revision
    eligible = {*status.list_silent_seats(state, proposal), *status.get_stances(state, revision)}
    readers = {
        review.header.author
        for review in list_reviews(state, revision)
        if is_complete(review) and not review.objection
    }
    readers.update(status.get_ratifications(state, revision))
    return [seat for seat in state.roster.list_names("seat") if seat in readers & eligible]


def has_unfinished_review(proposal: Proposal) -> bool:
    """Return whether any review of `proposal` was incomplete or uncited, which a hold needs."""
    return proposal.subject == "change" and any(
        review.verdict == "uncited" or not is_complete(review)
        for revision in proposal.revisions
        for review in revision.reviews
    )


def check_reviews(
    state: State, proposal: Proposal, duplicates: list[Proposal], ratify_command: str
) -> Iterator[Reason]:
    """Yield `unreviewed` for each uncited objection, and for a revision that nobody could read.

    `duplicates` propose the same change, so filing it again escapes no hold. Format 1 has no
    reviews, so none of this applies to it.
    """
    twins = [twin for twin in duplicates if twin.slug != proposal.slug]
    if not (sources := list(filter(has_unfinished_review, [proposal, *twins]))):
        return
    proposers = {twin.excluded_reviewer for twin in duplicates}
    overseers = tuple(state.roster.list_names("overseer"))
    uncited = {
        review.header.id: review.header.author
        for source in sources
        for review in _list_uncited_objections(state, [*source.revisions, *proposal.revisions])
    }
    for entry_id, seat in uncited.items():
        message = (
            f"{seat} objects ({shorten_id(entry_id)}), citing no line of the charter. "
            f"It needs another review by {seat}, or an overseer's ratification."
        )
        yield Reason("unreviewed", message, ratify_command, overseers, entry=entry_id)
    incomplete = [
        review
        for source in sources
        if not _is_vouched_for(state, source, proposers)
        for review in source.latest_revision.reviews
        if not (is_complete(review) or status.is_voided(state, review.header))
    ]
    if incomplete and not _is_vouched_for(state, proposal, proposers):
        # The first one, so that the reason stays the same while other seats fail too.
        message = (
            f"No seat has read all of this revision: {_describe_shortfall(incomplete[0])}. "
            "It needs a complete review by a seat, or an overseer's ratification."
        )
        yield Reason(
            "unreviewed", message, ratify_command, overseers, entry=incomplete[0].header.id
        )


def _is_vouched_for(state: State, proposal: Proposal, proposers: set[str]) -> bool:
    """Return whether an overseer ratified it, or a seat other than `proposers` has read it all."""
    is_ratified = status.has_overseer_ratification(state, proposal.latest_revision)
    return is_ratified or not proposers.issuperset(list_readers(state, proposal))


def _list_uncited_objections(state: State, revisions: list[Revision]) -> list[Review]:
    """Return the uncited objections that stand. A new revision alone does not end one."""
    reviews = [review for revision in revisions for review in revision.reviews]
    uncited: dict[str, Review] = {}
    for review in sorted(reviews, key=lambda review: review.header.position):
        if review.verdict == "uncited":
            if not status.is_voided(state, review.header):
                uncited[review.header.author] = review
        elif state.is_effective(review.header) and (
            review.verdict == "object" or (is_complete(review) and not review.objection)
        ):
            uncited.pop(review.header.author, None)
    for revision in revisions if uncited else ():
        for name, stance in status.get_stances(state, revision).items():
            is_overseers = state.is_overseer(name) and stance.stance == "ratify"
            uncited = {
                seat: review
                for seat, review in uncited.items()
                if review.header.position > stance.header.position
                or not (is_overseers or name == seat)
            }
    return list(uncited.values())


def _describe_shortfall(review: Review) -> str:
    seat = review.header.author
    if review.failure:
        return f"the review by {seat} failed ({review.failure})"
    others = f" and {review.unread_count - 1:,} more" if review.unread_count > 1 else ""
    return f"{seat} could not read `{review.first_unread_path[:200]}`{others}"
