"""Blocking objections and the veto (O1 to O5, V6)."""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from council.errors import BadInput, Refused
from council.protocol import citations, guards, indexes, status
from council.protocol.entry import (
    Entry,
    EntryId,
    Note,
    Slug,
    check_owner_or_overseer,
    find_thread_id,
)
from council.protocol.kinds.proposals import BaseProposalEntry, check_latest_revision
from council.protocol.model import Disagreement, EntryHeader, Objection, Position, Stance, Step
from council.protocol.record_paths import shorten_id
from council.protocol.state import State

type RulingAction = Literal["proceed", "uphold", "dismiss"]

MAX_JOINT_OBJECTIONS = 1000
STEP_LABELS = {
    "engage": "answered the objection",
    "confirm": "confirmed the objection",
    "withdraw": "withdrew the objection",
    "downgrade": "downgraded the objection",
    "proceed": "decided to proceed over the objection",
    "uphold": "upheld the objection",
    "dismiss": "dismissed the objection",
}


class ObjectionEntry(Entry, kw_only=True, tag="objection"):
    """A blocking objection to a proposal or a decision (O1).

    `line` quotes the charter. `paths` narrows the guard, but never the objection itself.
    """

    proposal: Slug | None = None
    decision: EntryId | None = None
    charter: EntryId
    line: Note
    paths: Annotated[list[str], Meta(max_length=1000)] = []

    command: ClassVar = "object"
    required_text_name: ClassVar = "reason"
    label: ClassVar = "objected"
    is_blocking: ClassVar = True

    def validate_fields(self) -> None:
        if bool(self.proposal) == bool(self.decision):
            raise BadInput("malformed", "An objection must name one proposal or one decision.")

    def get_thread_id(self, state: State) -> str:
        return find_thread_id(state, self.proposal or self.decision or "")

    def check_rules(self, state: State) -> None:
        # Any sealed charter may be cited, so that an amendment cannot void an unsynced objection.
        if not citations.contains_line(state.charters[self.charter].text, self.line):
            message = "An objection cites a line of the charter, and this one does not."
            raise Refused("unknown-line", message, "Use `council disagree` instead.")
        if not self.proposal:
            state.decisions[self.decision or ""]  # Raises if there is no such decision.
        revisions = state.proposals[self.proposal].revisions if self.proposal else []
        changed_paths = (
            change.path for revision in revisions for change in revision.changes if self.paths
        )
        if unknown_paths := set(self.paths).difference(
            *map(guards.iter_path_prefixes, changed_paths)
        ):
            message = f"No revision of it changes `{min(unknown_paths)}`."
            raise Refused("unknown-path", message, "Leave --path out to guard every path.")

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        objection = Objection(
            header,
            state.append_to_series("disputes", header.id),
            self.proposal or "",
            self.decision or "",
            self.charter,
            self.line,
            self.paths,
        )
        table = state.proposals if self.proposal else state.decisions
        table.edit_row(objection.proposal or objection.decision).objections.append(header.id)
        _reindex_objection(state, state.objections.put_row(header.id, objection), header)


class BaseObjectionEntry(Entry, kw_only=True):
    """Base class of the entries that add a step to the objection `on`."""

    on: EntryId

    required_text_name: ClassVar = "reason"

    def get_thread_id(self, state: State) -> str:
        return find_thread_id(state, self.on)


class EngagementEntry(BaseObjectionEntry, kw_only=True, tag="engagement"):
    """Another member's response to an objection (O3)."""

    command: ClassVar = "engage"
    required_text_name: ClassVar = "response"
    label: ClassVar = "answered the objection"

    def check_rules(self, state: State) -> None:
        if _require_open(state, self.on).header.author == self.author:
            message = "That objection is your own, and another member must engage with it."
            raise Refused(
                "own-objection", message, f"Use `council observe --on {shorten_id(self.on)}`."
            )

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        _append_step(state, self.on, Step(header, "engage"))


class ReconsiderationEntry(BaseObjectionEntry, kw_only=True, tag="reconsideration"):
    """The objector's reconsideration (O3). `revision` is the revision that it reviewed."""

    action: Literal["withdraw", "downgrade", "confirm"]
    revision: EntryId | None = None

    command: ClassVar = "reconsider"
    notifies_overseers: ClassVar = True

    def describe_action(self) -> str:
        return STEP_LABELS[self.action]

    def is_superseded_by(self, later: Entry) -> bool:
        return isinstance(later, ReconsiderationEntry) and later.on == self.on

    def check_rules(self, state: State) -> None:
        objection = _require_open(state, self.on, "proceed")
        if objection.header.author != self.author:
            raise Refused(
                "not-yours",
                f"Only {objection.header.author} may reconsider that objection.",
                f"Answer it with `council engage {shorten_id(self.on)} --response TEXT`.",
            )
        if self.action == "confirm" and status.get_objection_status(state, objection) == "raised":
            message = "Nobody has engaged with this objection, so it cannot be confirmed yet."
            raise Refused("not-engaged", message, "It already blocks. Wait for an answer.")

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        confirmation_proceeds = status.can_proceed_on_confirmation(state, state.objections[self.on])
        covered_revision = (
            self.revision if confirmation_proceeds and self.action == "confirm" else ""
        )
        objection = _append_step(state, self.on, Step(header, self.action, covered_revision or ""))
        if self.action == "downgrade":
            _convert_to_disagreement(state, objection)


class RulingEntry(BaseObjectionEntry, kw_only=True, tag="ruling"):
    """An overseer's decision on the objection `on`, and on those in `also` (O4).

    With `ratify`, it is also the overseer's ratification of `revision` (H2).
    """

    action: RulingAction
    revision: EntryId | None = None
    also: Annotated[list[EntryId], Meta(max_length=MAX_JOINT_OBJECTIONS)] = []
    ratify: bool = False

    command: ClassVar = "decide"
    overseers_only: ClassVar = True

    def get_required_format(self) -> int:
        return 2 if self.action == "dismiss" or self.also or self.ratify else 1

    def describe_action(self) -> str:
        return STEP_LABELS[self.action] + (", and ratified" if self.ratify else "")

    def is_superseded_by(self, later: Entry) -> bool:
        if isinstance(later, RulingEntry):
            return not {later.on, *later.also}.isdisjoint([self.on, *self.also])
        return self.ratify and later.kind in ("ratification", "objection")

    def validate_fields(self) -> None:
        if self.ratify and self.action == "uphold":
            message = "An upheld objection closes the proposal, so it cannot be ratified too."
            raise BadInput("one-of", message, "Use --ratify with --proceed or --dismiss.")
        if len({self.on, *self.also}) <= len(self.also):
            raise BadInput("malformed", "A ruling names each objection once.")

    def check_rules(self, state: State) -> None:
        extra_statuses: list[status.ObjectionStatus] = (
            [] if self.action == "proceed" else ["proceed"]
        )
        slug = _require_open(state, self.on, *extra_statuses).proposal
        for objection_id in self.also:
            if not slug or _require_open(state, objection_id, *extra_statuses).proposal != slug:
                raise Refused("wrong-subject", "A ruling covers objections to one proposal.")
        if self.ratify:
            _check_ratifiable(state, slug)
        if slug and (self.action == "proceed" or self.ratify):
            check_latest_revision(state.proposals[slug], self.revision)

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        state.append_to_series("decisions", header.id)
        slug = state.objections[self.on].proposal
        if self.ratify:
            state.proposals.edit_row(slug).latest_revision.stances.append(Stance(header, "ratify"))
        step = Step(header, self.action, (slug and self.revision) or "")
        for objection_id in (self.on, *self.also):
            _append_step(state, objection_id, step)


class ReleaseEntry(BaseProposalEntry, kw_only=True, tag="release"):
    """Ends a guard. The objection, veto or rejection that created it remains."""

    guard: EntryId

    command: ClassVar = "release"
    required_text_name: ClassVar = "reason"
    label: ClassVar = "released a guard"

    def check_rules(self, state: State) -> None:
        active_guards = guards.list_guards(state, state.proposals[self.proposal])
        guard = next((guard for guard in active_guards if guard.blocker.id == self.guard), None)
        if not guard:
            raise Refused("no-guard", f"The entry {shorten_id(self.guard)} has no active guard.")
        if not guard.objector and not state.is_overseer(self.author):
            message = "Only an overseer may release that guard."
            raise Refused("overseers-only", message, "Ask an overseer.")
        check_owner_or_overseer(state, self.author, guard.objector, "release that guard")

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        with self._edit_proposal(state, header) as proposal:
            proposal.releases[self.guard] = header


class VetoEntry(BaseProposalEntry, kw_only=True, tag="veto"):
    """An overseer's veto of a proposal (V6)."""

    command: ClassVar = "veto"
    required_text_name: ClassVar = "reason"
    overseers_only: ClassVar = True
    label: ClassVar = "vetoed"
    is_blocking: ClassVar = True

    def check_rules(self, state: State) -> None:
        proposal_status = status.get_proposal_status(state, state.proposals[self.proposal])
        if proposal_status == "vetoed":
            raise Refused("repeated", f"`{self.proposal}` is vetoed already.")
        if proposal_status == "enacted":
            message = f"`{self.proposal}` is enacted, and only a new motion undoes that."
            raise Refused("enacted", message, "Use `council amend`, `promote` or `demote`.")

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        state.append_to_series("decisions", header.id)
        with self._edit_proposal(state, header) as proposal:
            proposal.veto = header


def _require_open(
    state: State, objection_id: str, *extra_statuses: status.ObjectionStatus
) -> Objection:
    """Return the objection. Raise `Refused` unless it is open or in `extra_statuses`."""
    objection = state.objections[objection_id]
    objection_status = status.get_objection_status(state, objection)
    if objection_status not in (*status.OPEN_OBJECTION_STATUSES, *extra_statuses):
        message = f"That objection is no longer open: its status is `{objection_status}`."
        raise Refused("not-open", message, f"See `council show {shorten_id(objection_id)}`.")
    return objection


def _check_ratifiable(state: State, slug: str) -> None:
    """Raise `Refused` unless `slug` is an open change or a question. A motion is enacted apart."""
    proposal = state.proposals.get(slug)
    if not (
        proposal
        and proposal.subject in ("change", "question")
        and status.get_proposal_status(state, proposal) in ("open", "passed")
    ):
        message = "A ruling can ratify only an open change or a question."
        raise Refused("wrong-subject", message, "Leave out --ratify.")


def _append_step(state: State, objection_id: str, step: Step) -> Objection:
    objection = state.objections.edit_row(objection_id)
    objection.steps.append(step)
    _reindex_objection(state, objection, step.header)
    return objection


def _reindex_objection(state: State, objection: Objection, cause: EntryHeader) -> None:
    if objection.proposal:
        indexes.index_proposal(state, state.proposals.edit_row(objection.proposal), cause)
    else:
        indexes.index_objection(state, objection)


def _convert_to_disagreement(state: State, objection: Objection) -> None:
    """Create the disagreement that replaces a downgraded `objection`, under the same id."""
    header, subject = objection.header, objection.proposal or objection.decision
    if objection.proposal:
        proposal = state.proposals.edit_row(subject)
        proposal.disagreements.append(header.id)
        title, view = proposal.title, proposal.latest_revision.header
    else:
        title, view = f"The decision {shorten_id(subject)}", state.decisions[subject].header
    positions = [Position(header, "value", objection.line)]
    state.disagreements.put_row(
        header.id, Disagreement(header, objection.number, title, subject, view, positions)
    )


KINDS = (
    ObjectionEntry,
    EngagementEntry,
    ReconsiderationEntry,
    RulingEntry,
    ReleaseEntry,
    VetoEntry,
)
