"""`audit` and `acknowledge` (G8)."""

from msgspec import Struct

from council.enforcement.audit import AuditFinding, Auditor
from council.protocol.kinds.maintenance import AcknowledgementEntry, FindingEntry
from council.protocol.record_paths import shorten_id
from council.services.forge_access import create_witness
from council.services.gate import create_evaluator, fetch_revisions
from council.services.landing_notes import list_landing_entries, list_tag_findings
from council.services.lookup import resolve_entry_id
from council.services.session import Session
from council.services.transaction import Transaction, WriteResult
from council.services.write import run_transaction


class AuditResult(Struct):
    """`clean` is true if every finding is acknowledged. `landings` counts the landings audited."""

    clean: bool
    findings: list[AuditFinding]
    landings: int
    witnessed: bool

    def __bool__(self) -> bool:
        return self.clean


def audit_landings(
    session: Session, *, target: str | None = None, days: int | None = None
) -> AuditResult:
    """Find everything that landed on a governed branch without passing the gate (G8, G9).

    `target` limits the audit to one branch. On a forge, `days` limits it to the landings of that
    many days, and the recorded findings. Return an `AuditResult`, which is true if it is clean.
    Raise `BadInput` if `target` is not governed, or `Refused` if the record cannot be trusted.
    """
    state = session.get_state(fetch=True)
    session.record.get_trusted_branch()
    targets = [state.check_governed(target)] if target else state.governed_branches
    witness = create_witness(session)
    fetch_revisions(session)
    evaluator = create_evaluator(session)
    starts = witness.find_audit_starts(targets, days) if witness and days else {}
    landings = [
        landing
        for name in targets
        for landing in Auditor(evaluator, name, witness).iter_landings(starts.get(name))
    ]
    findings = {
        (finding.target, finding.commit): finding
        for landing in landings
        if (finding := landing.finding)
    }
    for finding in () if target else list_tag_findings(session, state):
        findings[finding.target, finding.commit] = finding
    options = f"--reason TEXT --as {state.roster.list_names('overseer')[0]}"
    for finding in findings.values():
        finding.next = f"council acknowledge {shorten_id(finding.commit)} {options}"
    for finding_id in state.iter_newest("findings"):
        recorded = state.findings[finding_id]
        if recorded.target in targets or (not target and recorded.code == "ungoverned-tag"):
            restored = AuditFinding(
                recorded.code, recorded.target, recorded.commit, recorded.header.text
            )
            finding = findings.setdefault((recorded.target, recorded.commit), restored)
            finding.entry, finding.acknowledged = (
                finding_id,
                state.is_effective(recorded.acknowledged),
            )
            finding.next = f"council acknowledge {shorten_id(finding_id)} {options}"
    clean = all(finding.acknowledged for finding in findings.values())
    return AuditResult(clean, list(findings.values()), len(landings), witness is not None)


def acknowledge_finding(session: Session, id: str, *, reason: str) -> WriteResult:  # noqa: A002
    """As an overseer, acknowledge a finding. `id` is its entry id or its commit.

    Return a `WriteResult`. Raise `BadInput` if `id` matches nothing, or `Refused` if the acting
    member is not an overseer.
    """

    def add_entries(transaction: Transaction) -> None:
        commit = session.repo.resolve_commit(id)
        open_findings = (
            transaction.state.findings[finding_id]
            for finding_id in transaction.state.get_index("open-findings")
        )
        subject_id = next(
            (finding.header.id for finding in open_findings if finding.commit == commit), None
        )
        if commit and not subject_id:
            reports = (
                entry
                for entry in list_landing_entries(session, transaction.state, full_history=True)
                if isinstance(entry, FindingEntry)
            )
            subject_id = next(
                (
                    transaction.add_entry(entry).header.id
                    for entry in reports
                    if entry.commit == commit
                ),
                None,
            )
        transaction.add_entry(
            AcknowledgementEntry(
                on=subject_id or resolve_entry_id(transaction.state, id), text=reason
            )
        )

    return run_transaction(session, add_entries).get_result()
