"""Disagreements and objections, in the single shape of the register (D4)."""

from datetime import datetime

from msgspec import Struct

from council.protocol import status
from council.protocol.kinds.disagreements import SETTLEMENT_LABELS
from council.protocol.kinds.objections import STEP_LABELS
from council.protocol.model import Disagreement, EntryHeader, Objection, Proposal, Settlement
from council.protocol.state import State
from council.queries.entries import find_revision_id

_DISPOSITIONS: dict[str, status.Disposition] = {
    "withdrawn": "superseded",
    "proceed": "decided",
    "upheld": "decided",
    "dismissed": "decided",
    "disowned": "superseded",
}


class PositionView(Struct, gc=False):
    """`is_citation` means that `concern` is the charter line which an objection cites."""

    header: EntryHeader
    type: str
    concern: str
    would_update: str = ""
    estimate: float | None = None
    is_citation: bool = False


class NoteView(Struct, gc=False):
    """An event in a dispute. `superseded_by` is a slug or an entry id.

    `revision` is the id of the revision that it concerns, if the proposal has several.
    """

    header: EntryHeader
    action: str
    label: str
    superseded_by: str = ""
    revision: str = ""


class DisputeDetailView(Struct, gc=False):
    """A disagreement or an objection. Only an objection has a `line` and an `objection_status`.

    `on` is a slug or an entry id. `target` is the disputed entry, unless its author has since
    stated a position, and `target_text` summarizes it. `revision` is as in `NoteView`.
    """

    header: EntryHeader
    number: int
    title: str
    type: str
    on: str
    target: EntryHeader | None
    positions: list[PositionView]
    disposition: status.Disposition
    notes: list[NoteView]
    target_text: str = ""
    line: str = ""
    objection_status: str = ""
    revision: str = ""

    @property
    def members(self) -> list[str]:
        """Each member who stated a position, was disputed, or answered, concurred or decided."""
        headers = [*(position.header for position in self.positions), self.target]
        headers += [note.header for note in self.notes]
        return list(dict.fromkeys(header.author for header in headers if header))


class StatementView(Struct):
    """A member's position or a later event, in a command's result."""

    id: str
    member: str
    text: str
    action: str = ""
    concern: str = ""
    would_update: str = ""
    estimate: float | None = None


class DisputeView(Struct):
    """A dispute in a command's result. Only an objection has a `line` and a `standing`."""

    id: str
    title: str
    type: str
    disposition: str
    at: datetime
    on: str
    positions: list[StatementView]
    notes: list[StatementView]
    weight: float
    line: str | None = None
    standing: str | None = None


def get_dispute(state: State, dispute_id: str) -> DisputeDetailView:
    """Return the objection or disagreement `dispute_id`. Raise `Refused` if there is none."""
    objection = state.objections.get(dispute_id)
    objection_status = status.get_objection_status(state, objection) if objection else ""
    if objection and objection_status != "downgraded":
        dispute = _build_objection(state, objection, objection_status)
    else:
        dispute = _build_disagreement(state, state.disagreements[dispute_id])
    if objection:
        dispute.line, dispute.objection_status = objection.line, objection_status
        dispute.notes += [
            NoteView(s.header, s.action, STEP_LABELS[s.action]) for s in objection.steps
        ]
        dispute.positions[0].is_citation = dispute.positions[0].header.id == dispute_id
    if dispute.target:
        proposal = state.proposals.get(dispute.on)
        dispute.target_text = proposal.title if proposal else dispute.target.text
    for entry_id in {dispute_id, *(position.header.id for position in dispute.positions)}:
        concurrences = state.concurrences.get(entry_id) or ()
        dispute.notes += [NoteView(header, "concur", "concurred") for header in concurrences]
    dispute.notes.sort(key=lambda note: note.header.position)
    dispute.revision = find_revision_id(state, dispute.header)
    for note in dispute.notes:
        note.revision = find_revision_id(state, note.header)
    return dispute


def get_last_event(state: State, disagreement: Disagreement) -> EntryHeader:
    """Return the latest position or settlement, or the downgrade that created `disagreement`."""
    objection = state.objections.get(disagreement.header.id)
    steps = [step.header for step in objection.steps] if objection else []
    return max([status.get_last_activity(disagreement), *steps], key=lambda header: header.position)


def build_dispute_view(state: State, dispute_id: str) -> DisputeView:
    """Return `get_dispute` in the flat shape that commands return."""
    dispute = get_dispute(state, dispute_id)
    header, title = dispute.header, dispute.title
    if dispute.objection_status in ("", "downgraded"):
        positions = [
            StatementView(
                p.header.id,
                p.header.author,
                p.header.text,
                p.type,
                p.concern,
                p.would_update,
                p.estimate,
            )
            for p in dispute.positions
        ]
        if target := dispute.target:
            positions.insert(0, StatementView(target.id, target.author, dispute.target_text))
    else:
        title = dispute.target_text if dispute.on in state.proposals else "A decision"
        positions = [StatementView(header.id, header.author, header.text, "object")]
    return DisputeView(
        header.id,
        title,
        dispute.type,
        dispute.disposition,
        header.at,
        dispute.on,
        positions,
        [
            StatementView(n.header.id, n.header.author, n.header.text, n.action)
            for n in dispute.notes
        ],
        status.compute_weight(state, header),
        dispute.line or None,
        dispute.objection_status or None,
    )


def list_prominent_objections(state: State, proposal: Proposal) -> list[str]:
    """Return the ids of the open objections, then of the decided ones, which stay visible (O4)."""
    statuses = {
        objection_id: status.get_objection_status(state, state.objections[objection_id])
        for objection_id in proposal.objections
    }
    return [
        objection_id
        for group in (status.OPEN_OBJECTION_STATUSES, ("proceed", "upheld", "dismissed"))
        for objection_id, objection_status in statuses.items()
        if objection_status in group
    ]


def _build_objection(
    state: State, objection: Objection, objection_status: str
) -> DisputeDetailView:
    header = objection.header
    if objection.proposal:
        proposal = state.proposals[objection.proposal]
        revisions = (revision.header for revision in reversed(proposal.revisions))
        target = next(revision for revision in revisions if revision.position < header.position)
        title = f"Objection to {proposal.title}"
    else:
        target = state.decisions[objection.decision].header
        title = f"Objection to a decision by {target.author}"
    return DisputeDetailView(
        header,
        objection.number,
        title,
        "value",
        objection.proposal or objection.decision,
        target,
        [PositionView(header, "value", objection.line)],
        _DISPOSITIONS.get(objection_status, "blocking-objection"),
        [],
    )


def _build_disagreement(state: State, disagreement: Disagreement) -> DisputeDetailView:
    positions, target = status.get_latest_positions(disagreement), disagreement.disputed_entry
    decisions = (state.decisions[decision_id].header for decision_id in disagreement.decisions)
    notes = [NoteView(header, "decision", "decided") for header in decisions]
    notes += [
        NoteView(s.header, s.how, _describe_settlement(s), s.by) for s in disagreement.settlements
    ]
    return DisputeDetailView(
        disagreement.header,
        disagreement.number,
        disagreement.title,
        status.get_disagreement_type(disagreement),
        disagreement.on,
        target if target and target.author not in positions else None,
        [
            PositionView(p.header, p.type, p.concern, p.would_update, p.estimate)
            for p in positions.values()
        ],
        status.get_disposition(state, disagreement),
        notes,
    )


def _describe_settlement(settlement: Settlement) -> str:
    if settlement.how != "evidence" or not settlement.retired_members:
        return SETTLEMENT_LABELS[settlement.how]
    if settlement.retired_members == [settlement.header.author]:
        return "conceded to the evidence"
    return f"found {', '.join(settlement.retired_members)} wrong on the evidence"
