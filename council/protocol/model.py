"""The data that replay produces: members, distillations, disputes, proposals and votes."""

from datetime import datetime, timedelta
from typing import Literal

from msgspec import Struct

type Role = Literal["overseer", "seat", "observer", "former"]
type DisagreementType = Literal["factual", "value", "uncertainty"]
type ProposalSubject = Literal["change", "question", "charter", "seat"]
type Outcome = Literal["passed", "rejected", "escalated", "no-quorum"]
type Phase = Literal["sealing", "revealing", "rebuttal", "tallying", "closed"]
# Not `type` statements, because services list the values with `typing.get_args`.
Choice = Literal["approve", "reject", "escalate", "abstain"]
Mode = Literal["blind", "adversarial"]


class EntryHeader(Struct, frozen=True, gc=False):
    """An entry's identity, author, signing key and body. `at` is the author's own claim (G6).

    `delay_seconds` is how long after `at` its commit is dated.
    """

    id: str
    position: int
    kind: str
    author: str
    family: str
    model: str
    at: datetime
    fingerprint: str
    text: str
    delay_seconds: int = 0

    @property
    def sent_at(self) -> datetime:
        """When the author claims to have sent the entry, which is later if it waited offline."""
        return self.at + timedelta(seconds=self.delay_seconds) if self.delay_seconds else self.at


class LogEntry(Struct, gc=False):
    """An entry in the log. `void_reason` is empty unless a rule gave it no effect (R5)."""

    header: EntryHeader
    commit: str
    thread: str
    void_reason: str
    transcript_path: str
    content: str


class Breach(Struct, frozen=True):
    """A commit that is not a valid entry (R5). `signer` is the member who signed it, if any."""

    commit: str
    code: str
    message: str
    signer: str = ""


class KeyUpdate(Struct, frozen=True):
    """An entry that updated an OpenPGP certificate, and the `previous` certificate."""

    header: EntryHeader
    previous: str
    removes_signing_key: bool


class Disowning(Struct, frozen=True):
    """A revocation that disowns what a key signed after the log position `after`."""

    header: EntryHeader
    after: int


class Key(Struct):
    """`added` is the entry that first recorded the key. `public` includes all `updates`.

    `disowned_after` is the log position after which its entries are disowned (M4).
    `disownings` are the revocations that also void its objections and classes (O4).
    `credential` is the WebAuthn credential id of a passkey, and is empty for any other key (H4).
    """

    public: str
    member: str
    added: EntryHeader
    revoked: EntryHeader | None = None
    disowned_after: int | None = None
    disownings: list[Disowning] = []
    updates: list[KeyUpdate] = []
    credential: str = ""

    @property
    def versions(self) -> list[str]:
        """Every value that `public` has had, oldest first."""
        return [*(update.previous for update in self.updates), self.public]


class Member(Struct):
    """A current or former member of the council."""

    name: str
    role: Role
    chair: bool = False
    family: str = ""
    model: str = ""
    mandate: str = ""
    handle: str = ""
    """The member's login on the forge."""


class Roster(Struct):
    """All current and former members by name, and all keys by fingerprint."""

    members: dict[str, Member] = {}
    keys: dict[str, Key] = {}

    def list_names(self, role: Role) -> list[str]:
        """Return the names of the members that have `role`."""
        return [member.name for member in self.members.values() if member.role == role]

    def get_role(self, name: str) -> Role:
        """Return the role of the member `name`, or "former" if there is no such member."""
        return self.members[name].role if name in self.members else "former"

    def list_active_fingerprints(self, name: str) -> list[str]:
        """Return the fingerprints of the unrevoked keys of the member `name`."""
        return [
            fingerprint
            for fingerprint, key in self.keys.items()
            if key.member == name and not key.revoked
        ]


class Succession(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The predecessor council, the head of its record, and its open objections (M2)."""

    council: str
    head: str
    objections: list[str] = []


class GenesisValues(Struct):
    """The values that genesis sealed, with the overseers' later changes.

    `format_position` is the log position of the entry that set `format`.
    """

    id: str = ""
    format: int = 0
    format_position: int = 0
    branch: str = ""
    charter: str = ""
    base: str = ""
    files: dict[str, str] = {}
    workflows: dict[str, str] = {}
    succeeds: Succession | None = None


class Distillation(Struct):
    """`header.text` is the objective. An answer is an acceptance, a position or a waiver."""

    header: EntryHeader
    to: list[str]
    constraints: list[str]
    open_questions: list[str]
    escalate_if: list[str]
    answers: dict[str, EntryHeader] = {}
    disagreements: list[str] = []


class Position(Struct):
    """One member's position in a disagreement. `header.text` states it."""

    header: EntryHeader
    type: DisagreementType
    concern: str
    would_update: str = ""
    estimate: float | None = None


class Settlement(Struct):
    """`retired_members` are those whose positions it concedes or refutes.

    `is_final` is whether it settles the whole disagreement.
    """

    header: EntryHeader
    how: Literal["evidence", "superseded", "stale"]
    retired_members: list[str]
    is_final: bool
    by: str = ""
    happened: bool | None = None


class Disagreement(Struct):
    """`disputed_entry` is the entry disagreed with, which counts as its author's view (I3)."""

    header: EntryHeader
    number: int
    title: str
    on: str
    disputed_entry: EntryHeader | None
    positions: list[Position]
    settlements: list[Settlement] = []
    decisions: list[str] = []


class Decision(Struct):
    """An overseer's decision about the entry whose id is `on`."""

    header: EntryHeader
    on: str
    objections: list[str] = []


class Step(Struct):
    """One action on an objection. `revision` is the one that a `proceed` or `confirm` permits."""

    header: EntryHeader
    action: Literal["engage", "confirm", "withdraw", "downgrade", "proceed", "uphold", "dismiss"]
    revision: str = ""


class Objection(Struct):
    """An objection to a proposal or to a decision. `header.text` is its reason."""

    header: EntryHeader
    number: int
    proposal: str
    decision: str
    charter: str
    line: str
    paths: list[str]
    steps: list[Step] = []


class Change(Struct, frozen=True, array_like=True, gc=False, forbid_unknown_fields=True):
    """One path. `old` and `new` are `MODE:BLOB`, or empty where there is no file."""

    path: str
    old: str
    new: str


class Motion(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A proposed change to the role of `member`."""

    action: Literal["promote", "demote", "expel"]
    member: str
    key: str = ""
    family: str = ""
    model: str = ""


class Adoption(Struct, frozen=True, forbid_unknown_fields=True):
    """The pull request that a proposal adopted, and its author's login on the forge (P7)."""

    number: int
    author: str


class Stance(Struct):
    """A member's ratification, stand-aside or retraction on one revision."""

    header: EntryHeader
    stance: Literal["ratify", "stand-aside", "retract"]


class Decree(Struct):
    """An overseer's decision on one revision."""

    header: EntryHeader
    proceed: bool
    replaces_vote: bool
    """Whether it replaces a vote, and not only ratifications."""


class Review(Struct):
    """A seat's reading of one revision (S1). The entry has the full lists of paths."""

    header: EntryHeader
    verdict: str
    failure: str
    objection: str
    model: str
    unread_count: int
    first_unread_path: str
    calls: int
    input_tokens: int
    output_tokens: int


class Revision(Struct):
    """`header.text` is a change's description, a question, or the full amended charter."""

    header: EntryHeader
    target: str = ""
    branch: str = ""
    base: str = ""
    head: str = ""
    changes: list[Change] = []
    amends: str = ""
    content_classes: list[str] = []
    stances: list[Stance] = []
    convenes: list[str] = []
    decrees: list[Decree] = []
    landed: EntryHeader | None = None
    commit: str = ""
    auto_merge: bool = False
    reviews: list[Review] = []


class ClassDeclaration(Struct):
    """A class that a member added to a proposal, and the entry that dropped it, if any."""

    header: EntryHeader
    name: str
    dropped: EntryHeader | None = None


class OutcomeAssessment(Struct):
    """An overseer's assessment of a proposal's outcome."""

    header: EntryHeader
    is_good: bool


class Proposal(Struct):
    """A proposal and its revisions, oldest first.

    `closed_by` is the entry that last closed it. `seats_at_close` and `charter_at_close` are the
    seats and the charter's id at that position. `scheduled_at` is when a scheduled one is due.
    """

    slug: str
    number: int
    subject: ProposalSubject
    title: str
    revisions: list[Revision]
    after: list[str]
    implements: list[str]
    motion: Motion | None = None
    declarations: list[ClassDeclaration] = []
    objections: list[str] = []
    disagreements: list[str] = []
    releases: dict[str, EntryHeader] = {}
    withdrawal: EntryHeader | None = None
    veto: EntryHeader | None = None
    enacted: EntryHeader | None = None
    outcome: OutcomeAssessment | None = None
    closed_by: EntryHeader | None = None
    seats_at_close: list[Member] = []
    charter_at_close: str = ""
    scheduled_at: datetime | None = None
    adoption: Adoption | None = None

    @property
    def proposer(self) -> str:
        return self.revisions[0].header.author

    @property
    def excluded_reviewer(self) -> str:
        """The member who does not review it: the proposer, unless it only adopted it (P7)."""
        return "" if self.adoption else self.proposer

    @property
    def latest_revision(self) -> Revision:
        return self.revisions[-1]


class Share(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """An exact fraction of an electorate, which a count must reach or, with `over`, exceed."""

    part: int
    of: int
    over: bool = False
    least: int = 1

    def get_required_count(self, electorate_size: int) -> int:
        """Return the smallest count that meets this share of `electorate_size` seats."""
        quotient, remainder = divmod(self.part * electorate_size, self.of)
        return max(self.least, quotient + (self.over or remainder > 0))

    def __str__(self) -> str:
        suffix = f", and at least {self.least}" if self.least > 1 else ""
        prefix = "more than " if self.over else ""
        return f"{prefix}{self.part}/{self.of}{suffix}"


class Ballot(Struct):
    """A revealed ballot. `model` is the model that answered, if the harness reported it."""

    header: EntryHeader
    choice: Choice
    model: str = ""


class BallotCommitment(Struct):
    """The digest of a first-round ballot, recorded before the ballot is revealed (V2)."""

    header: EntryHeader
    digest: str


class Absence(Struct):
    """A seat's own statement of why its ballot is missing."""

    header: EntryHeader
    cause: str


class TruncatedPhase(Struct):
    """A phase that was ended while it still awaited seats."""

    phase: Phase
    start: EntryHeader
    end: EntryHeader


class Convene(Struct):
    """A vote on one revision. `phase_start` is the entry that started the current phase."""

    header: EntryHeader
    number: int
    proposal: str
    revision: str
    mode: Mode
    electorate: list[str]
    threshold: Share
    quorum: Share
    binding: bool
    phase_seconds: int
    phase_start: EntryHeader
    phase: Phase = "sealing"
    seals: dict[str, BallotCommitment] = {}
    first_ballots: dict[str, Ballot] = {}
    second_ballots: dict[str, Ballot] = {}
    absences: list[Absence] = []
    truncated_phases: list[TruncatedPhase] = []
    receipt: EntryHeader | None = None
    departed_seats: list[str] = []

    @property
    def deadline(self) -> datetime:
        """The earliest time at which the current phase may be ended, by the signed dates."""
        return self.phase_start.sent_at + timedelta(seconds=self.phase_seconds)


class Schedule(Struct):
    """A recurring convene. `header.text` is its question."""

    header: EntryHeader
    name: str
    start: datetime
    interval_seconds: int
    mode: Mode
    removed: EntryHeader | None = None


class Finding(Struct):
    """A landing that `audit` could not clear (G8)."""

    header: EntryHeader
    target: str
    commit: str
    code: str
    acknowledged: EntryHeader | None = None
