"""The variables of a proposal's page, and of the page of each of its revisions."""

from council.git.diff import list_changes_between
from council.protocol import status
from council.protocol.model import Proposal, Revision
from council.protocol.state import State
from council.queries import proposals, votes
from council.queries.disagreements import DisputeDetailView, get_dispute
from council.queries.entries import build_event_view
from council.queries.stances import list_stances
from council.views import labels
from council.web.diffs import Diff, build_text_diff
from council.web.page_context import Variables, list_events, summarize_proposal
from council.web.snapshot import Snapshot

# The page shows the text of these kinds in their own sections, or links to the vote that has it.
_KINDS_SHOWN_ELSEWHERE = ("proposal", "revision", "ballot", "rebuttal")


def build_proposal_context(snapshot: Snapshot, proposal: Proposal) -> Variables:
    state, revision = snapshot.state, proposal.latest_revision
    disputes = _list_disputes(state, proposal)
    needs, decree = proposals.get_requirements(state, proposal), status.find_decree(state, revision)
    rulings = {
        "Veto": proposals.get_effective_veto(state, proposal),
        "Decree": decree and decree.header,
    }
    thread = list_events(state, state.get_index(f"thread/{proposal.slug}"))
    shown_ids = {header.id for header in rulings.values() if header}
    for dispute in disputes:
        shown_ids.update(position.header.id for position in dispute.positions)
        shown_ids.update(note.header.id for note in dispute.notes)
    revisions = _summarize_revisions(proposal)
    return {
        "proposal": summarize_proposal(snapshot, proposal),
        "revision": revisions[-1],
        "revisions": revisions,
        "motion": proposal.motion and labels.describe_motion(proposal.motion),
        "has_noted_dissent": proposals.has_noted_dissent(state, proposal),
        "rulings": [
            (title, build_event_view(state, header.id))
            for title, header in rulings.items()
            if header
        ],
        "disputes": disputes,
        "comments": [
            event
            for event in thread
            if event.header.text
            and event.header.id not in shown_ids
            and event.header.kind not in _KINDS_SHOWN_ELSEWHERE
        ],
        "stances": list_stances(state, proposal),
        "votes": [
            votes.build_vote_summary(state, convene)
            for convene in votes.list_convenes(state, proposal)[::-1]
        ],
        "diff": build_revision_diff(snapshot, revision),
        "classes": needs.classes,
        "requirements": labels.describe_requirements(needs, proposal.subject),
        "intents": [state.log[entry_id].header for entry_id in proposal.implements],
        "after": proposal.after,
        "outcome": proposal.outcome
        and {"header": proposal.outcome.header, "is_good": proposal.outcome.is_good},
        "thread": thread,
    }


def build_revision_context(snapshot: Snapshot, entry_id: str) -> Variables:
    state = snapshot.state
    proposal = state.proposals[state.log[entry_id].thread]
    index = [revision.header.id for revision in proposal.revisions].index(entry_id)
    revision, revisions = proposal.revisions[index], _summarize_revisions(proposal)
    previous = proposal.revisions[index - 1] if index else None
    return {
        "proposal": {"slug": proposal.slug, "title": proposal.title},
        "revision": revisions[index],
        "revisions": revisions,
        "disputes": [
            dispute
            for dispute in _list_disputes(state, proposal)
            if dispute.revision == entry_id or any(n.revision == entry_id for n in dispute.notes)
        ],
        "diff": build_revision_diff(snapshot, revision),
        "interdiff": previous and build_interdiff(snapshot, previous, revision),
        "is_rebased": previous and previous.base != revision.base,
    }


def _list_disputes(state: State, proposal: Proposal) -> list[DisputeDetailView]:
    dispute_ids = {*proposal.objections, *proposal.disagreements}
    return sorted(
        (get_dispute(state, dispute_id) for dispute_id in dispute_ids),
        key=lambda d: (d.disposition != "blocking-objection", not d.line, -d.number),
    )


def _summarize_revisions(proposal: Proposal) -> list[Variables]:
    return [
        {
            "header": revision.header,
            "number": number,
            "target": revision.target,
            "base": revision.base,
            "head": revision.head,
            "path_count": len(revision.changes),
            "landed_commit": revision.commit,
            "has_text": not revision.amends and revision.header.text not in ("", proposal.title),
        }
        for number, revision in enumerate(proposal.revisions, 1)
    ]


def build_revision_diff(snapshot: Snapshot, revision: Revision) -> Diff:
    if revision.amends:
        amended_text = snapshot.state.charters[revision.amends].text
        return build_text_diff("charter.md", amended_text, revision.header.text)
    return snapshot.build_diff(revision.target, tuple(revision.changes))


def build_interdiff(snapshot: Snapshot, previous: Revision, revision: Revision) -> Diff:
    """Return what changed from `previous` to `revision`, in the text and in the files."""
    name = "charter.md" if revision.amends else "The description"
    text = build_text_diff(name, previous.header.text, revision.header.text)
    changes = list_changes_between(previous.changes, revision.changes)
    files = snapshot.build_diff(revision.target, tuple(changes))
    return Diff(text.files + files.files, text.file_count + files.file_count)
