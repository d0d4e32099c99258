"""The comments and reviews of a GitHub pull request, from its GraphQL timeline (H3)."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from msgspec import Struct, field

from council.forge.client import Feedback, FeedbackKind

TIMELINE_TYPES = (
    "[ISSUE_COMMENT, PULL_REQUEST_REVIEW, REVIEW_DISMISSED_EVENT, COMMENT_DELETED_EVENT]"
)
TIMELINE_FRAGMENTS = """
fragment actor on Actor { __typename login }
fragment timeline on PullRequestTimelineItemsConnection {
  pageInfo { hasNextPage endCursor }
  nodes {
    __typename
    ... on IssueComment { fullDatabaseId body createdAt author { ...actor } editor { ...actor } }
    ... on PullRequestReview { state body submittedAt author { ...actor } editor { ...actor } }
    ... on ReviewDismissedEvent {
      createdAt previousReviewState actor { ...actor }
      review { __typename submittedAt author { ...actor } }
    }
    ... on CommentDeletedEvent { createdAt actor { ...actor } deletedCommentAuthor { ...actor } }
  }
}
"""
_KINDS_BY_REVIEW_STATE: dict[str, FeedbackKind] = {
    "APPROVED": "approval",
    "CHANGES_REQUESTED": "changes-requested",
}


class ActorNode(Struct):
    login: str
    kind: str = field(name="__typename")

    @property
    def account(self) -> str:
        """The REST login.

        GraphQL omits an app's "[bot]" suffix, and a user could register the bare name.
        """
        return self.login.removesuffix("[bot]") + "[bot]" if self.kind == "Bot" else self.login


class TimelineNode(Struct, rename="camel"):
    """The fields of all `TIMELINE_TYPES`. A review that is still pending has no `submitted_at`."""

    kind: str = field(name="__typename")
    full_database_id: int | None = None
    body: str = ""
    state: str = ""
    previous_review_state: str = ""
    created_at: datetime | None = None
    submitted_at: datetime | None = None
    author: ActorNode | None = None
    editor: ActorNode | None = None
    actor: ActorNode | None = None
    deleted_comment_author: ActorNode | None = None
    review: TimelineNode | None = None


def iter_feedback(nodes: Iterable[TimelineNode]) -> Iterator[Feedback]:
    """Yield the feedback in `nodes`.

    Any writer can dismiss a review, or edit or delete a comment, so those must not lift a hold.
    """
    for node in nodes:
        if not (created_at := node.submitted_at or node.created_at):
            continue
        if node.kind == "ReviewDismissedEvent":
            yield from _iter_dismissed_feedback(node, created_at)
        elif node.kind == "CommentDeletedEvent":
            if (author := node.deleted_comment_author) and author != node.actor:
                yield Feedback(author.account, created_at, "tampered")
        elif node.author:
            kind = _KINDS_BY_REVIEW_STATE.get(node.state, "comment")
            if kind == "comment" and node.editor not in (None, node.author):
                kind = "tampered"
            comment_id = node.full_database_id or 0
            yield Feedback(
                node.author.account, created_at, kind, node.body, bool(node.editor), comment_id
            )


def _iter_dismissed_feedback(node: TimelineNode, dismissed_at: datetime) -> Iterator[Feedback]:
    review, kind = node.review, _KINDS_BY_REVIEW_STATE.get(node.previous_review_state)
    if review and review.author and review.submitted_at and kind:
        yield Feedback(review.author.account, review.submitted_at, kind)
        if kind == "changes-requested" and node.actor == review.author:
            yield Feedback(review.author.account, dismissed_at, "dismissal")
