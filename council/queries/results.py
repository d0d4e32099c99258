"""Results of the reading commands. `fetched` is the time of this clone's last fetch."""

from datetime import datetime

from msgspec import Struct

from council.protocol.charter import Class
from council.protocol.citations import CharterLine
from council.protocol.verdict import Reason
from council.queries.disagreements import DisputeView
from council.queries.entries import EntryView
from council.queries.inbox import InboxItemView
from council.queries.proposals import ProposalView
from council.queries.roster import MemberView, RuleView
from council.queries.unproposed import PullRequestView


class StatusResult(Struct):
    """`problems` say why the record cannot be trusted. `open` also counts unlisted items."""

    council: str
    head: str
    entries: int
    branch: str
    member: str | None
    problems: list[Reason]
    proposals: list[ProposalView]
    objections: list[DisputeView]
    open: dict[str, int]
    unsent: dict[str, int]
    drafts: list[str]
    fetched: datetime | None
    unproposed: list[PullRequestView] = []
    advisory: bool = False


class LogResult(Struct):
    entries: list[EntryView]
    fetched: datetime | None


class ShowResult(Struct):
    """`thread` has every entry on the same subject. `diff` is computed from the signed blobs."""

    entry: EntryView
    thread: list[EntryView]
    proposal: ProposalView | None
    dispute: DisputeView | None
    diff: str | None
    transcript: str | None
    fetched: datetime | None


class DisagreementsResult(Struct):
    """The open objections, then the latest disputes. `total` counts all disputes."""

    disagreements: list[DisputeView]
    total: int
    fetched: datetime | None


class RosterResult(Struct):
    members: list[MemberView]
    classes: list[Class]
    rules: list[RuleView]
    fetched: datetime | None


class CharterResult(Struct):
    id: str
    text: str
    lines: list[CharterLine]
    fetched: datetime | None


class InboxResult(Struct):
    """`left_out` counts the items past the limit that was asked for.

    An overseer's items have these codes. The `event` is in parentheses where it differs.

    - `ratify` (also `passed`): a class or a guard needs an overseer.
    - `unreviewed` (also `uncited-objection`): a review failed, left a file unread, or objects
      without a charter line.
    - `unread`: half the window is over, no seat has read the change, and it needs no approval.
    - `decide` (`confirmed-objection`): the objector maintains an objection.
    - `decide` (`stalled-objection`): the objector has left, or was answered one window ago (a day,
      if there is no window).
    - `decide` (`overtaken-objection`): the proposal took effect despite an objection.
    - `decide` (`appeal`, `contested`): a member objects to a decision, or disagrees with a
      distillation.
    - `escalation`: a distillation's `escalate_if` condition is met.
    - `hold` (`passed`), `enact` (also `passed`): a vote or a motion passed.
    - `decree` (also `escalated`, `no-quorum`, `rejected`): the seats gave no binding verdict.
    - `rejected-amendment`: the seats rejected an amendment.
    - `close`, `convene`: a vote is overdue, or was cut short.
    - `finding`, `unwind`: a landing was not cleared, or was vetoed.
    - `adopt`: a pull request has no proposal.
    - `breach`, `repair`, `drift`: the record has a breach or was truncated, or charter.md was
      edited.

    Any other gate reason that names an overseer is an item with that reason's code. Every member
    may also have `answer`, `engage`, `reconsider`, `merge` and `conflict`. A seat may have
    `review`, `ratify`, `convene`, `vote`, `reveal`, `rebut`, `close`, `unwind` and `decreed`. An
    item lists up to 20 paths.
    """

    member: str
    items: list[InboxItemView]
    notes: list[str]
    fetched: datetime | None
    left_out: int = 0
