"""A seat's account of how much of a revision its model read (S1)."""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from council.errors import BadInput, Refused
from council.protocol.entry import EntryId, Label
from council.protocol.kinds.proposals import MAX_PATHS, BaseProposalEntry
from council.protocol.model import EntryHeader, Review, Revision
from council.protocol.state import State

type ReviewVerdict = Literal[
    "ratify", "stand-aside", "disagree", "object", "uncited", "withdraw", "downgrade", "confirm"
]
type ReviewFailure = Literal["timed-out", "unreadable-answer", "harness-failed", "not-fetched"]
type AnswerEdit = Literal["matched", "shortened", "redacted"]
type Paths = Annotated[list[str], Meta(max_length=MAX_PATHS)]
type Count = Annotated[int, Meta(ge=0, le=10**12)]

MAX_COUNT = 10**12


class ReviewEntry(BaseProposalEntry, kw_only=True, tag="review"):
    """One reading of `revision`. Each path that is not `summarized` or `unread` was read whole,
    unless the entry has no `verdict`.

    The verdict takes effect through its own entry, except `uncited`: an objection that fits no
    charter line, whose words are this entry's body (S3). `objection` is set if the seat read the
    revision in order to reconsider that objection. `edits` lists what Council did to the answer.
    """

    revision: EntryId
    objection: EntryId | None = None
    verdict: ReviewVerdict | None = None
    failure: ReviewFailure | None = None
    model: Label = ""
    summarized: Paths = []
    unread: Paths = []
    edits: Annotated[list[AnswerEdit], Meta(max_length=3)] = []
    calls: Count = 0
    input_tokens: Count = 0
    output_tokens: Count = 0

    command: ClassVar = "attend"
    notifies_overseers: ClassVar = True

    def get_required_format(self) -> int:
        return 2

    def describe_action(self) -> str:
        if self.verdict == "uncited":
            return "objected, citing no line of the charter"
        if self.failure:
            return f"could not finish a review ({self.failure})"
        if self.unread:
            return f"reviewed it, with {len(self.unread):,} of its files unread"
        return "reviewed it"

    def validate_fields(self) -> None:
        if not (self.verdict or self.failure):
            raise BadInput("malformed", "A review needs a `verdict` or a `failure`.")
        if self.verdict == "uncited" and not self.text.strip():
            raise BadInput("empty", "An uncited objection needs its reason as the body.")
        if len({*self.summarized, *self.unread}) < len(self.summarized) + len(self.unread):
            raise BadInput("malformed", "A review lists each path at most once.")

    def check_rules(self, state: State) -> None:
        if state.roster.get_role(self.author) != "seat":
            message = f"Only a seat records a review, and {self.author} is not one."
            raise Refused("not-a-seat", message, "Use `council observe` instead.")
        revision = self._find_revision(state.proposals[self.proposal].revisions)
        changed_paths = (change.path for change in revision.changes)
        if unknown_paths := {*self.summarized, *self.unread}.difference(changed_paths):
            raise Refused("unknown-path", f"That revision does not change `{min(unknown_paths)}`.")
        if self.objection and self.objection not in state.proposals[self.proposal].objections:
            raise Refused("wrong-subject", f"That is not an objection to `{self.proposal}`.")

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        review = Review(
            header,
            verdict=self.verdict or "",
            failure=self.failure or "",
            objection=self.objection or "",
            model=self.model,
            unread_count=len(self.unread),
            first_unread_path=next(iter(self.unread), ""),
            calls=self.calls,
            input_tokens=self.input_tokens,
            output_tokens=self.output_tokens,
        )
        revisions = state.proposals.edit_row(self.proposal).revisions
        self._find_revision(revisions).reviews.append(review)
        state.append_to_series(f"reviews/{header.author}", header.id)

    def _find_revision(self, revisions: list[Revision]) -> Revision:
        """Return the reviewed revision. It need not be the latest, so a slow review is kept."""
        for revision in reversed(revisions):
            if revision.header.id == self.revision:
                return revision
        raise Refused("wrong-subject", f"That is not a revision of `{self.proposal}`.")


KINDS = (ReviewEntry,)
