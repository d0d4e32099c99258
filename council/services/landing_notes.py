"""The `landed` notes and audit findings that a sync adds to the record (G2, G8)."""

from collections.abc import Sequence
from itertools import chain, islice

from council.enforcement.audit import AuditFinding, Auditor
from council.errors import CouncilError
from council.protocol.entry import Entry
from council.protocol.entry_codec import decode_entry
from council.protocol.kinds.maintenance import FindingEntry
from council.protocol.kinds.proposals import LandedEntry
from council.protocol.state import State
from council.record.outbox import PendingEntry
from council.services.forge_access import create_witness
from council.services.gate import create_evaluator, fetch_revisions
from council.services.session import Session
from council.services.transaction import build_pending_entry
lazy from council.enforcement.tags import iter_tag_findings
lazy from council.services.baselines import list_shared_tags

AUDITED_REF_PREFIX = "refs/council/audited/"


def collect_landing_notes(
    session: Session, new_entries: Sequence[PendingEntry]
) -> tuple[list[PendingEntry], dict[str, str | None]]:
    """Return entries for the landings and findings since the last audit, and the refs to update.

    A finding is omitted if the record, the outbox or `new_entries` already reports its commit.
    """
    state = session.get_state()
    tips = {
        AUDITED_REF_PREFIX + name: session.repo.get_tip(name) for name in state.governed_branches
    }
    if not (tips := {ref: tip for ref, tip in tips.items() if session.repo.get_ref(ref) != tip}):
        return [], {}
    unsent_state = session.get_state_with_unsent([session.member])
    reported = {
        unsent_state.findings[finding_id].commit
        for finding_id in unsent_state.iter_newest("findings", 200)
    }
    reported |= {
        entry.commit
        for pending_entry in new_entries
        if isinstance(entry := decode_entry(pending_entry.file), FindingEntry)
    }
    try:
        notes = [
            build_pending_entry(entry, state.id, session.member, session.now())
            for entry in list_landing_entries(session, state)
            if not (isinstance(entry, FindingEntry) and entry.commit in reported)
        ]
    except CouncilError:  # A failed audit must not block the member's own entries.
        return [], {}
    return notes, tips


def list_landing_entries(session: Session, state: State, full_history: bool = False) -> list[Entry]:
    """Audit the governed branches, and return an entry for each finding and landed proposal.

    Start after the last audited commit, unless `full_history` is set.
    """
    fetch_revisions(session, open_only=not full_history)
    evaluator, entries = create_evaluator(session), list[Entry]()
    evaluator.publish_validator.renders_old_heads = full_history
    for target in state.governed_branches:
        after = None if full_history else _find_audited_commit(session, state, target)
        for landing in Auditor(evaluator, target, create_witness(session)).iter_landings(after):
            commit, finding = landing.commit, landing.finding
            if finding:
                entries.append(_build_finding_entry(finding))
            if landing.proposal and landing.revision:
                entries.append(
                    LandedEntry(proposal=landing.proposal, revision=landing.revision, commit=commit)
                )
    if full_history:
        entries += map(_build_finding_entry, list_tag_findings(session, state))
    return entries


def _build_finding_entry(finding: AuditFinding) -> FindingEntry:
    return FindingEntry(
        target=finding.target, commit=finding.commit, code=finding.code, text=finding.message
    )


def list_tag_findings(session: Session, state: State) -> list[AuditFinding]:
    """Fetch the remote's tags, and return a finding for each that G9 does not allow."""
    if not (state.has_format(2) and state.charter.governed_tags):
        return []
    tags, tips = list_shared_tags(session), map(session.repo.get_tip, state.governed_branches)
    return list(iter_tag_findings(session.repo, state, tags, tips))


def _find_audited_commit(session: Session, state: State, target: str) -> str | None:
    """Return the commit to resume after. Whoever noted a landing audited its ancestors."""
    revisions = (state.proposals[slug].latest_revision for slug in state.iter_newest("proposals"))
    commits = islice(
        (
            revision.commit
            for revision in revisions
            if revision.target == target and revision.commit
        ),
        200,
    )
    tip = session.repo.get_tip(target)
    for commit in filter(None, chain([session.repo.get_ref(AUDITED_REF_PREFIX + target)], commits)):
        if tip and session.repo.is_descendant(tip, commit):
            return commit
    return None
