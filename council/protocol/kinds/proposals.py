"""Proposals, their revisions and classes, and ratification (P1 to P8, V7)."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, ClassVar, Literal

from msgspec import Meta
from msgspec.structs import replace

from council.errors import BadInput, Refused
from council.protocol import adoption, indexes, status
from council.protocol.entry import (
    CommitId,
    Entry,
    EntryId,
    Label,
    Note,
    Slug,
    check_owner_or_overseer,
)
from council.protocol.front_matter import MAX_FILE_BYTES
from council.protocol.kinds import motions, schedules
from council.protocol.kinds.genesis import get_charter_digests
from council.protocol.model import (
    Adoption,
    Change,
    ClassDeclaration,
    Decision,
    Decree,
    EntryHeader,
    Motion,
    Proposal,
    ProposalSubject,
    Revision,
    Stance,
)
from council.protocol.record_paths import shorten_id
from council.protocol.state import State

MAX_PATHS = 20_000
MAX_PATH_LENGTH = 4_096
_MODE_AND_BLOB = re.compile(r"(?:(?:100644|100755|120000|160000):[0-9a-f]{40})?")
_LOGIN = re.compile(r"[A-Za-z0-9_.-]{1,100}(?:\[bot\])?")
_STANCE_LABELS = {"ratify": "ratified", "stand-aside": "stood aside", "retract": "retracted"}


class BaseProposalEntry(Entry, kw_only=True):
    """Base class of the entries about the proposal whose slug is `proposal`."""

    proposal: Slug

    def get_thread_id(self, state: State) -> str:
        return state.proposals[self.proposal].slug

    def _require_open(self, state: State, *extra_statuses: status.ProposalStatus) -> Proposal:
        """Return the proposal. Raise `Refused` unless it is open or in `extra_statuses`."""
        proposal = state.proposals[self.proposal]
        if (proposal_status := status.get_proposal_status(state, proposal)) not in (
            "open",
            *extra_statuses,
        ):
            message = f"`{self.proposal}` is closed: its status is `{proposal_status}`."
            raise Refused("closed", message, f"See `council show {self.proposal}`.")
        return proposal

    @contextmanager
    def _edit_proposal(self, state: State, header: EntryHeader) -> Iterator[Proposal]:
        """Yield the proposal for modification, then reindex it."""
        proposal = state.proposals.edit_row(self.proposal)
        yield proposal
        indexes.index_proposal(state, proposal, header)


class BaseRevisionEntry(BaseProposalEntry, kw_only=True):
    """Base class with one revision's fields (P2). `amends` is the charter to be replaced.

    With `auto_merge`, any runner or the gate's workflow merges the revision once it is clear (P8).
    `content_classes` match the added lines. They inform the record's readers, and the gate computes
    them again (P4).
    """

    target: Label = ""
    branch: Label = ""
    base: CommitId | None = None
    head: CommitId | None = None
    changes: list[Change] = []
    amends: EntryId | None = None
    auto_merge: bool = False
    content_classes: Annotated[list[Label], Meta(max_length=250)] = []

    max_text_length: ClassVar = MAX_FILE_BYTES

    def get_required_format(self) -> int:
        return 2 if self.auto_merge or self.content_classes else 1

    def validate_fields(self) -> None:
        if len(self.changes) > MAX_PATHS:
            message = f"A proposal changes at most {MAX_PATHS:,} paths."
            raise BadInput("too-large", message, "Split it, and order the parts with --after.")
        paths = [change.path for change in self.changes]
        if paths != sorted(set(paths)) or not all(map(_is_valid_change, self.changes)):
            raise BadInput(
                "malformed",
                "Expected one valid change per path, sorted by path, with paths of at most "
                f"{MAX_PATH_LENGTH:,} characters.",
            )

    def _check_content(self, state: State, subject: ProposalSubject) -> None:
        """Raise `Refused` unless the fields are valid for a proposal about `subject`."""
        git_fields = (self.target, self.base, self.head, self.changes)
        if (
            not (all(git_fields) if subject == "change" else not any(git_fields))
            or (subject == "charter") != bool(self.amends)
            or (subject == "question" and not self.text.strip())
        ):
            raise Refused("wrong-subject", f"The fields do not match a `{subject}` proposal.")
        if subject == "change":
            state.check_governed(self.target)
        elif self.auto_merge:
            raise _build_not_mergeable_error(self.proposal)
        if self.amends:
            motions.check_amendment(state, self.amends, self.text)

    def _build_revision(self, header: EntryHeader) -> Revision:
        base, head = self.base or "", self.head or ""
        revision = Revision(
            header,
            self.target,
            self.branch,
            base,
            head,
            self.changes,
            self.amends or "",
            self.content_classes,
        )
        revision.auto_merge = self.auto_merge
        return revision


class ProposalEntry(BaseRevisionEntry, kw_only=True, tag="proposal"):
    """Opens a proposal with its first revision.

    A scheduled question names its `schedule` and `slot`, and each slot opens once. With `ratify`,
    the entry is also its author's ratification, which only an overseer may give (H2). `decree` is
    an overseer's reason for enacting an amendment at once, with no vote (H5). `adoption` names the
    pull request that the change is taken from, in place of a `branch` (P7).
    """

    subject: ProposalSubject
    title: Label
    motion: Motion | None = None
    classes: Annotated[list[Label], Meta(max_length=50)] = []
    implements: EntryId | None = None
    after: Annotated[list[Slug], Meta(max_length=50)] = []
    schedule: EntryId | None = None
    slot: int = 0
    ratify: bool = False
    decree: Note = ""
    adoption: Adoption | None = None

    command: ClassVar = "propose"

    def get_required_format(self) -> int:
        return 2 if self.ratify or self.decree or self.adoption else super().get_required_format()

    def describe_action(self) -> str:
        if self.decree:
            return "amended the charter by decree"
        if self.adoption:
            return f"adopted {'and ratified ' if self.ratify else ''}a pull request"
        return "proposed and ratified" if self.ratify else "proposed"

    def validate_fields(self) -> None:
        super().validate_fields()
        if not self.title.strip():
            raise BadInput("empty", "The title is empty.", "Add --title TEXT.")
        if re.fullmatch("[0-9a-f]{8,}", self.proposal):  # Ambiguous with an entry id.
            raise BadInput("bad-slug", "That slug looks like an id.", "Include a word in the slug.")
        if (self.subject == "seat") != bool(self.motion):
            raise BadInput("malformed", "`motion` must be set if and only if `subject` is `seat`.")
        if self.ratify and self.subject != "change":
            raise BadInput("malformed", "Only a change is proposed and ratified at once.")
        if self.decree and self.subject != "charter":
            raise BadInput("malformed", "Only an amendment is enacted by decree.")
        if self.adoption and not (
            self.subject == "change"
            and not self.branch
            and 0 < self.adoption.number < 2**53
            and _LOGIN.fullmatch(self.adoption.author)
        ):
            message = "`adoption` needs a positive number, a login, and a change with no `branch`."
            raise BadInput("malformed", message)

    def get_sealed_files(self, state: State) -> dict[str, str]:
        return get_charter_digests(self.text) if self.decree else {}

    def get_thread_id(self, state: State) -> str:
        return self.proposal

    def check_rules(self, state: State) -> None:
        if self.decree and not state.is_overseer(self.author):
            message = f"Only an overseer may amend by decree, and {self.author} is not one."
            raise Refused("overseers-only", message, "Leave out --decree, and convene a vote.")
        if self.ratify and not state.is_overseer(self.author):
            message = "A proposer does not ratify its own proposal, unless it is an overseer."
            raise Refused("own-proposal", message, "Leave out --ratify.")
        if self.schedule:
            question = self.text if self.subject == "question" else ""
            schedules.check_slot(state, self.schedule, self.slot, self, question)
        if self.adoption and (other := adoption.find_active_adoption(state, self.adoption.number)):
            message = f"Pull request {self.adoption.number} is adopted already, as `{other.slug}`."
            raise Refused("adopted", message, f"council revise {other.slug}")
        if self.proposal in state.proposals:
            advice = f"Run `council revise {self.proposal}`, or choose another slug."
            raise Refused("slug-taken", f"There is already a proposal `{self.proposal}`.", advice)
        self._check_content(state, self.subject)
        for name in self.classes:
            _check_class(state, name)
        for slug in self.after:
            if state.proposals[slug].subject != "change" or self.subject != "change":
                raise Refused("not-a-change", "Only a change can wait for another to land.")
        if self.implements:
            state.distillations[self.implements]  # Raises if there is no such distillation.
        if self.motion:
            motions.check_motion(state, self.motion)

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        proposal = Proposal(
            self.proposal,
            state.append_to_series("proposals", self.proposal),
            self.subject,
            self.title,
            [self._build_revision(header)],
            self.after,
            [self.implements] if self.implements else [],
            self.motion,
            [ClassDeclaration(header, name) for name in self.classes],
            scheduled_at=schedules.get_slot_time(state.schedules[self.schedule], self.slot)
            if self.schedule
            else None,
            adoption=self.adoption,
        )
        if self.adoption:
            index_name = adoption.get_index_name(self.adoption.number)
            state.update_index(index_name, self.proposal, header.position)
        if self.ratify:
            proposal.latest_revision.stances.append(Stance(header, "ratify"))
        if self.decree:
            reason = replace(header, text=self.decree)
            proposal.latest_revision.decrees.append(Decree(reason, True, replaces_vote=True))
            state.decisions.put_row(header.id, Decision(reason, header.id))
            state.append_to_series("decisions", header.id)
            proposal.enacted = header
        indexes.index_proposal(state, state.proposals.put_row(self.proposal, proposal), header)
        if self.decree:
            motions.enact_proposal(state, proposal, header)
        if self.subject in ("charter", "seat"):
            state.update_index("motions", self.proposal, header.position)
        if self.schedule:
            state.update_index(f"slot/{self.schedule}/{self.slot}", self.proposal, header.position)


class RevisionEntry(BaseRevisionEntry, kw_only=True, tag="revision"):
    """A new revision, by the proposer or, if adopted, any seat. `replaces` is the latest."""

    replaces: EntryId

    command: ClassVar = "revise"
    label: ClassVar = "revised"

    def check_rules(self, state: State) -> None:
        proposal = self._require_open(state, "rejected", "landed")
        latest = proposal.latest_revision
        _check_may_revise(state, proposal, self.author)
        if proposal.adoption and self.branch:
            message = f"`{self.proposal}` follows its pull request, so it takes no `branch`."
            raise Refused("wrong-subject", message, "Push to the pull request instead.")
        _check_not_scheduled(state, proposal, self.author)
        check_latest_revision(proposal, self.replaces)
        self._check_content(state, proposal.subject)
        previous_content = (latest.changes, latest.target, latest.amends or None)
        is_same_text = self.text == latest.header.text or proposal.subject in ("change", "seat")
        is_pending = state.is_effective(latest.header) and not latest.landed
        if (
            is_same_text
            and previous_content == (self.changes, self.target, self.amends)
            and latest.content_classes == self.content_classes
            and is_pending
        ):
            message = "That is the same as the latest revision, whose ratifications still count."
            raise Refused("unchanged", message, f"Check it with `council gate {self.proposal}`.")

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        with self._edit_proposal(state, header) as proposal:
            for change in proposal.latest_revision.changes:
                state.update_index(f"change/{change.path}", self.proposal, header.position)
            for convene_id in proposal.latest_revision.convenes:
                state.update_index("open-convenes", convene_id, None)
            proposal.revisions.append(self._build_revision(header))


class AutoMergeEntry(BaseProposalEntry, kw_only=True, tag="auto-merge"):
    """Turns auto-merge on or off for the latest revision, which keeps its ratifications (P8)."""

    revision: EntryId
    enabled: bool

    command: ClassVar = "revise"

    def get_required_format(self) -> int:
        return 2

    def describe_action(self) -> str:
        return f"turned auto-merge {'on' if self.enabled else 'off'}"

    def is_superseded_by(self, later: Entry) -> bool:
        return isinstance(later, AutoMergeEntry)

    def check_rules(self, state: State) -> None:
        proposal = self._require_open(state)
        _check_may_revise(state, proposal, self.author)
        check_latest_revision(proposal, self.revision)
        if proposal.subject != "change":
            raise _build_not_mergeable_error(self.proposal)

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        state.proposals.edit_row(self.proposal).latest_revision.auto_merge = self.enabled


class WithdrawalEntry(BaseProposalEntry, kw_only=True, tag="withdrawal"):
    """Closes a proposal, at the request of its proposer, an overseer or, if adopted, any seat."""

    command: ClassVar = "withdraw"
    label: ClassVar = "withdrew the proposal"

    def is_superseded_by(self, later: Entry) -> bool:
        return isinstance(later, RevisionEntry)

    def check_rules(self, state: State) -> None:
        proposal = self._require_open(state, "rejected", "passed")
        if not (proposal.adoption and state.roster.get_role(self.author) == "seat"):
            check_owner_or_overseer(state, self.author, proposal.proposer, "withdraw it")
        _check_not_scheduled(state, proposal, self.author)

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        with self._edit_proposal(state, header) as proposal:
            proposal.withdrawal = header


class ClassificationEntry(BaseProposalEntry, kw_only=True, tag="classification"):
    """Adds the class `name` to a proposal or, with `drop`, removes a declared class."""

    name: Label
    drop: bool = False

    command: ClassVar = "classify"
    required_text_name: ClassVar = "reason"

    def describe_action(self) -> str:
        return f"{'dropped' if self.drop else 'added'} the class {self.name}"

    def is_superseded_by(self, later: Entry) -> bool:
        return isinstance(later, ClassificationEntry) and later.name == self.name

    def check_rules(self, state: State) -> None:
        proposal = (
            state.proposals[self.proposal] if self.drop else self._require_open(state, "passed")
        )
        declarations = self._list_declarations(state, proposal)
        if not self.drop:
            _check_class(state, self.name)
            if any(declaration.header.author == self.author for declaration in declarations):
                raise Refused("repeated", f"You have already declared `{self.name}`.")
        elif not declarations:
            message = f"Nobody declared `{self.name}`. The charter's own classes cannot be dropped."
            raise Refused("not-declared", message, f"See `council gate {self.proposal}`.")
        elif all(declaration.header.author != self.author for declaration in declarations):
            check_owner_or_overseer(
                state, self.author, declarations[0].header.author, "drop that class"
            )

    def _list_declarations(self, state: State, proposal: Proposal) -> list[ClassDeclaration]:
        return [
            declaration
            for declaration in proposal.declarations
            if declaration.name == self.name and not state.is_effective(declaration.dropped)
        ]

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        proposal = state.proposals.edit_row(self.proposal)
        if not self.drop:
            proposal.declarations.append(ClassDeclaration(header, self.name))
        for declaration in self._list_declarations(state, proposal) if self.drop else ():
            if declaration.header.author == self.author or state.is_overseer(self.author):
                declaration.dropped = header
        indexes.index_attachments(state, proposal, header)


class LinkEntry(BaseProposalEntry, kw_only=True, tag="link"):
    """Links a proposal to the distillation that it implements (I2). An overseer may `drop` it."""

    implements: EntryId
    drop: bool = False

    command: ClassVar = "link"
    label: ClassVar = "changed the linked intent"

    def is_superseded_by(self, later: Entry) -> bool:
        return isinstance(later, LinkEntry) and later.implements == self.implements

    def check_rules(self, state: State) -> None:
        state.distillations[self.implements]  # Raises if there is no such distillation.
        if (self.implements in self._require_open(state, "passed").implements) != self.drop:
            link_status = "not" if self.drop else "already"
            message = f"`{self.proposal}` is {link_status} linked to that distillation."
            raise Refused("unchanged", message)
        if self.drop and not state.is_overseer(self.author):
            raise Refused("overseers-only", "Only an overseer may drop a link.", "Ask an overseer.")

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        links = state.proposals.edit_row(self.proposal).implements
        if self.drop:
            links.remove(self.implements)
        else:
            links.append(self.implements)
        indexes.index_attachments(state, state.proposals[self.proposal], header)


class RatificationEntry(BaseProposalEntry, kw_only=True, tag="ratification"):
    """A member's stance on one revision. An overseer's ratification enacts a motion (V7)."""

    revision: EntryId
    stance: Literal["ratify", "stand-aside", "retract"]
    model: Label = ""

    command: ClassVar = "ratify"

    def describe_action(self) -> str:
        return _STANCE_LABELS[self.stance]

    def is_superseded_by(self, later: Entry) -> bool:
        return isinstance(later, RatificationEntry) or (
            self.stance != "retract" and later.kind == "objection"
        )

    def check_rules(self, state: State) -> None:
        proposal = self._require_open(state, "passed")
        check_latest_revision(proposal, self.revision)
        if self.author == proposal.excluded_reviewer and not state.is_overseer(self.author):
            message = "A proposer does not ratify its own proposal."
            raise Refused("own-proposal", message, f"See who can: `council gate {self.proposal}`.")
        if self.stance == "retract" and self.author not in status.get_stances(
            state, proposal.latest_revision
        ):
            raise Refused("nothing-to-retract", "You have not ratified this revision.")
        if self._is_enactment(state):
            motions.check_enactment(state, proposal)

    def _is_enactment(self, state: State) -> bool:
        is_motion = state.proposals[self.proposal].subject in ("charter", "seat")
        return is_motion and self.stance == "ratify" and state.is_overseer(self.author)

    def get_sealed_files(self, state: State) -> dict[str, str]:
        return (
            motions.get_sealed_digests(state.proposals[self.proposal])
            if self._is_enactment(state)
            else {}
        )

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        proposal = state.proposals.edit_row(self.proposal)
        proposal.latest_revision.stances.append(Stance(header, self.stance))
        if self._is_enactment(state):
            proposal.enacted = header
            indexes.index_proposal(state, proposal, header)
            motions.enact_proposal(state, proposal, header)


class LandedEntry(BaseProposalEntry, kw_only=True, tag="landed"):
    """Notes, for the views, that a revision landed at `commit`.

    The claim is unverified, so it can close a proposal but never clear one.
    """

    revision: EntryId
    commit: CommitId

    command: ClassVar = "merge"
    label: ClassVar = "noted the landing"

    def check_rules(self, state: State) -> None:
        proposal = state.proposals[self.proposal]
        check_latest_revision(proposal, self.revision)
        if proposal.subject != "change" or proposal.latest_revision.landed:
            raise Refused("repeated", f"`{self.proposal}` has nothing more to land.")

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        with self._edit_proposal(state, header) as proposal:
            proposal.latest_revision.landed, proposal.latest_revision.commit = header, self.commit


def check_latest_revision(proposal: Proposal, revision: str | None) -> None:
    """Raise `Refused` unless `revision` is the latest, so nobody signs an unseen one (P3)."""
    latest_id = proposal.latest_revision.header.id
    if revision != latest_id:
        raise Refused(
            "old-revision",
            f"That is not the latest revision of `{proposal.slug}`, which is "
            f"{shorten_id(latest_id)}.",
            f"Read it with `council show {proposal.slug}`, then try again.",
        )


def _check_may_revise(state: State, proposal: Proposal, author: str) -> None:
    """Raise `Refused` unless `author` is the proposer, or may follow its pull request (P7)."""
    may_follow = proposal.adoption and state.roster.get_role(author) in ("seat", "overseer")
    if author != proposal.proposer and not may_follow:
        message = f"Only {proposal.proposer} may revise `{proposal.slug}`."
        raise Refused("not-yours", message, "Propose your version under another slug.")


def _build_not_mergeable_error(slug: str) -> Refused:
    message = f"`{slug}` changes no branch, so there is nothing to merge."
    return Refused("not-a-change", message, "Leave out --auto-merge.")


def _check_not_scheduled(state: State, proposal: Proposal, author: str) -> None:
    """Raise `Refused` if a member who is no overseer would alter a scheduled question (V8)."""
    if proposal.scheduled_at and state.has_format(2) and not state.is_overseer(author):
        message = f"`{proposal.slug}` is an overseer's scheduled question, so it stays as asked."
        raise Refused("overseers-only", message, "Vote on it, or ask an overseer to withdraw it.")


def _is_valid_change(change: Change) -> bool:
    return (
        0 < len(change.path) <= MAX_PATH_LENGTH
        and change.old != change.new
        and all(map(_MODE_AND_BLOB.fullmatch, (change.old, change.new)))
    )


def _check_class(state: State, name: str) -> None:
    if name not in state.charter.classes:
        advice = f"Use one of: {', '.join(state.charter.classes)}."
        raise BadInput("unknown-class", f"The charter has no class `{name}`.", advice)


KINDS = (
    ProposalEntry,
    RevisionEntry,
    AutoMergeEntry,
    WithdrawalEntry,
    ClassificationEntry,
    LinkEntry,
    RatificationEntry,
    LandedEntry,
)
