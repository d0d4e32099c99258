"""The variables of each template, taken from the read model. No template receives `State`."""

from collections.abc import Iterable
from typing import Any

import msgspec

from council.advisors import transcript as consults
from council.crypto.public_keys import get_relying_party
from council.errors import BadInput
from council.protocol.model import Proposal
from council.protocol.state import State
from council.queries import inbox, roster, votes
from council.queries.disagreements import get_dispute
from council.queries.entries import EventView, build_event_view, get_entry_fields
from council.queries.landings import list_landing_reasons
from council.views import labels
from council.web.snapshot import Snapshot

type Variables = dict[str, Any]

MAX_LISTED = 8
_STATUS_LABELS = labels.PROPOSAL_STATUSES | {
    "untrusted": "Record not sound",
    "bypassed": "Landed, gate not cleared",
    "disputed": "Landed, objection open",
}
_HIDDEN_FIELDS = ("changes", "members", "files")


def build_record_summary(state: State) -> Variables:
    """Return the facts about the whole record that any page may show."""
    return {
        "id": state.id,
        "entry_count": state.get_series_length("log"),
        "branch": state.genesis.branch,
        "member_names": list(state.roster.members),
        "seat_count": len(state.roster.list_names("seat")),
        "overseer_count": len(state.roster.list_names("overseer")),
        "has_breach": bool(state.breaches),
        "stale_after": state.charter.stale_after,
    }


def list_events(state: State, entry_ids: Iterable[str]) -> list[EventView]:
    return [build_event_view(state, entry_id) for entry_id in entry_ids]


def build_index_context(snapshot: Snapshot) -> Variables:
    state = snapshot.state
    slugs = snapshot.list_open("open-proposals", inbox.MAX_OPEN_ITEMS)
    rows = {slug: summarize_proposal(snapshot, state.proposals[slug]) for slug in slugs}
    finding_ids = state.list_index_keys("open-findings")
    findings = (state.findings[finding_id] for finding_id in finding_ids[:MAX_LISTED])
    return {
        "waiting": _list_waiting_matters(snapshot),
        "blocked": [row for row in rows.values() if row["display_status"] == "blocked"],
        "in_review": [row for row in rows.values() if row["display_status"] != "blocked"],
        "contested_landings": _list_contested_landings(snapshot),
        "uncounted": len(state.get_index("open-proposals")) - len(snapshot.landed) - len(rows),
        "decisions": list_events(state, state.iter_newest("decisions", MAX_LISTED)),
        "decision_count": state.get_series_length("decisions"),
        "latest": list_events(state, state.iter_newest("log", 6)),
        "findings": [(finding.header, finding.commit) for finding in findings],
        "finding_count": len(finding_ids),
        "key_changes": roster.list_imposed_key_changes(state),
    }


def _list_waiting_matters(snapshot: Snapshot) -> list[Variables]:
    """Return an overseer's inbox, grouped by proposal or entry."""
    state = snapshot.state
    groups: dict[str, list[inbox.InboxItemView]] = {}
    overseer = state.roster.list_names("overseer")[0]
    for item in inbox.list_items(state, overseer, snapshot.now(), snapshot.landed):
        groups.setdefault(item.slug or item.subject, []).append(item)
    return [
        {
            "subject": subject,
            "has_page": subject in state.proposals or subject in state.log,
            "tasks": items,
            "conditions": subject in state.log and build_event_view(state, subject).conditions,
        }
        for subject, items in groups.items()
    ]


def _list_contested_landings(snapshot: Snapshot) -> list[Variables]:
    """Return the landed changes that have an open objection, or an unaudited reason against."""
    state = snapshot.state
    objected = (state.objections[key].proposal for key in state.list_index_keys("open-objections"))
    noted = [slug for slug in objected if slug and state.proposals[slug].latest_revision.landed]
    slugs = dict.fromkeys([*sorted(snapshot.landed), *noted])
    rows = (summarize_proposal(snapshot, state.proposals[slug]) for slug in slugs)
    return [row for row in rows if row["landing_reasons"]]


def list_rows(snapshot: Snapshot, name: str, keys: list[str]) -> list[Any]:
    """Return the row of the list page `name` for each slug or entry id in `keys`."""
    state = snapshot.state
    match name:
        case "proposals":
            return [summarize_proposal(snapshot, state.proposals[slug]) for slug in keys]
        case "disagreements":
            return [get_dispute(state, dispute_id) for dispute_id in keys]
        case "conversations":
            return [_summarize_conversation(state, entry_id) for entry_id in keys]
        case _:
            return list_events(state, keys)


def build_roster_context(snapshot: Snapshot) -> Variables:
    keys = snapshot.state.roster.keys
    return {
        "members": roster.list_members(snapshot.state),
        "key_changes": {
            fingerprint: roster.list_key_changes(fingerprint, key)
            for fingerprint, key in keys.items()
        },
        "passkey_hosts": {
            fingerprint: get_relying_party(key.public)
            for fingerprint, key in keys.items()
            if key.credential
        },
    }


def build_entry_context(snapshot: Snapshot, entry_id: str) -> Variables:
    state, fields = snapshot.state, []
    for name, value in get_entry_fields(state.log[entry_id]).items():
        if name not in _HIDDEN_FIELDS:
            text = _format_field(value)
            is_slug = name in ("proposal", "on", "by") and text in state.proposals
            fields.append((name.replace("_", " "), text, is_slug or text in state.log))
    return {
        "event": build_event_view(state, entry_id),
        "fields": fields,
        "replies": list_events(state, list(state.get_index(f"thread/{entry_id}"))[1:]),
    }


def build_dispute_context(snapshot: Snapshot, entry_id: str) -> Variables:
    disagreement = snapshot.state.disagreements.get(entry_id)
    position_ids = (
        [position.header.id for position in disagreement.positions] if disagreement else []
    )
    return {
        "dispute": get_dispute(snapshot.state, entry_id),
        "history": list_events(snapshot.state, position_ids),
    }


def build_vote_context(snapshot: Snapshot, entry_id: str) -> Variables:
    state = snapshot.state
    convene = state.convenes[entry_id]
    proposal, seat_count = state.proposals[convene.proposal], len(convene.electorate)
    return {
        "vote": votes.build_vote_summary(state, convene),
        "proposal": {"slug": proposal.slug, "title": proposal.title, "subject": proposal.subject},
        "question": state.log[convene.revision].header.text,
        "voters": votes.list_voters(state, convene),
        "rebuttals": votes.list_rebuttals(convene),
        "threshold": convene.threshold,
        "required_count": convene.threshold.get_required_count(seat_count),
        "quorum_count": convene.quorum.get_required_count(seat_count),
        "receipt": convene.receipt,
        "deadline": convene.deadline,
        "early_endings": [(cut.end.author, cut.phase) for cut in convene.truncated_phases],
    }


def build_conversation_context(snapshot: Snapshot, entry_id: str) -> Variables:
    log_entry = snapshot.state.log[entry_id]
    text = snapshot.read_transcript(log_entry)
    try:
        events = consults.parse_events(text) if log_entry.header.kind == "consultation" else []
    except BadInput:
        events = []
    return {
        "entry": build_event_view(snapshot.state, entry_id),
        "transcript": text,
        "events": events,
    }


def summarize_proposal(snapshot: Snapshot, proposal: Proposal) -> Variables:
    """Return the row of `proposal`. It is never clear on an unsound record."""
    state, view = snapshot.state, snapshot.get_status(proposal)
    is_unnoted = proposal.slug in snapshot.landed
    landing_reasons = list_landing_reasons(state, proposal, snapshot.now(), is_unnoted)
    display_status = view.display_status
    if display_status == "clear" and snapshot.faults:
        display_status = "untrusted"
    elif display_status == "landed" and landing_reasons:
        is_bypassed = is_unnoted or any(reason.code == "finding" for reason in landing_reasons)
        display_status = "bypassed" if is_bypassed else "disputed"
    return {
        "slug": proposal.slug,
        "title": proposal.title,
        "subject": proposal.subject,
        "header": proposal.revisions[0].header,
        "adoption": proposal.adoption,
        "status": view.status,
        "display_status": display_status,
        "status_label": _STATUS_LABELS[display_status],
        "reasons": view.reasons,
        "landing_reasons": landing_reasons,
        "dispute_count": len({*proposal.objections, *proposal.disagreements}),
    }


def _summarize_conversation(state: State, entry_id: str) -> Variables:
    header, convene = state.log[entry_id].header, state.convenes.get(entry_id)
    return {
        "header": header,
        "title": state.proposals[convene.proposal].title if convene else header.text,
        "vote": convene and votes.build_vote_summary(state, convene),
    }


def _format_field(value: object) -> str:
    if isinstance(value, list) and all(isinstance(element, str) for element in value):
        return "\n".join(value)
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
