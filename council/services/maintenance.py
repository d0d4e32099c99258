"""`sync`, `verify`, `repair` and `workflows` (R6 to R10)."""

from collections.abc import Iterator
from contextlib import closing

from msgspec import Struct

from council.errors import BadInput, Refused, Unfinished, Unsynced
from council.protocol.entry_codec import compute_digest
from council.protocol.kinds.genesis import WorkflowsEntry
from council.protocol.kinds.maintenance import RepairEntry
from council.protocol.record_paths import RECORD_BRANCH, WORKFLOWS_DIRECTORY, shorten_id
from council.record import commit_writer, repair, verification
from council.record.orphaned_entries import list_unsent_entries
from council.record.outbox import Outbox
from council.record.revision_push import iter_allowed_refspecs
from council.record.store import Record
from council.record.sync import PushResult, push_record
from council.services import scaffold
from council.services.advisory import refresh_advisory
from council.services.live_status import list_record_faults
from council.services.send import send_entries
from council.services.session import Session
from council.services.transaction import Transaction, WriteResult
from council.services.unproposed import refresh_snapshot
from council.services.write import run_transaction
from council.views import pages

MAX_REPORTED_VIEWS = 20
MAX_REPAIRED_COMMITS = 10_000


class SyncResult(Struct):
    """`sent` has the ids that reached the record. `drafts` has the paths of refused entries."""

    synced: bool
    head: str
    received: int
    sent: list[str]
    drafts: list[str]
    pushes: int
    notes: list[str]


class RecordProblem(Struct):
    """A fault in the record. `member` is the actual signer of `commit`, if any (R5)."""

    code: str
    message: str
    next: str
    commit: str | None = None
    member: str | None = None


class VerifyResult(Struct):
    """`sound` is true if there are no `findings`. `entries` counts the entries verified."""

    sound: bool
    entries: int
    head: str | None
    findings: list[RecordProblem]
    council: str = ""
    notes: list[str] = []

    def __bool__(self) -> bool:
        return self.sound


def sync_record(session: Session, *, adopt: str | None = None) -> SyncResult:
    """Fetch and verify the record, then send the acting member's unsent entries.

    `adopt` names a successor council, or a head, to trust instead of the one verified here. Return
    a `SyncResult`. Raise `Refused` if the record cannot be trusted, or `BadInput` if `adopt` does
    not match the remote. If the network fails, raise `Unsynced` if entries remain unsent, or else
    `Unfinished`.
    """
    session = session.with_sync()
    previous_count = session.count_entries() if session.record.offered_head else 0
    try:
        session.get_state(fetch=True)
        if adopt:
            _adopt_record(session, adopt.lower())
        received = max(
            0, session.record.get_trusted_branch().state.get_series_length("log") - previous_count
        )
        push_result = _send_all(session)
    except Unfinished as error:
        if session.identity.claimed_member and (
            unsent := Outbox(session.repo, session.member).read_entries()
        ):
            ids = tuple(pending_entry.id for pending_entry in unsent)
            raise Unsynced(error.code, error.message, error.next, ids) from None
        raise
    notes = [
        f"{shorten_id(draft.id)} was not sent, and is kept in {draft.path}. {draft.error.message}"
        for draft in push_result.drafts
    ]
    notes += [
        f"{name} has unsent entries: `council sync --as {name}`."
        for name in list_unsent_entries(session.record)
    ]
    notes += refresh_snapshot(session)
    refresh_advisory(session)
    drafts = [str(draft.path) for draft in push_result.drafts]
    head = session.record.replayed.head or ""
    # With no member nothing can be sent, so unsent entries make `synced` false.
    has_unsent = not session.identity.claimed_member and list_unsent_entries(session.record)
    return SyncResult(
        not (session.record.is_local or has_unsent),
        head,
        received,
        push_result.ids,
        drafts,
        push_result.pushes,
        notes + push_result.notes,
    )


def verify_record(session: Session, *, full: bool = False) -> VerifyResult:
    """Check every signature, rule and view. `full` replays from genesis, without the cache.

    Return a `VerifyResult`, which is true if the record is sound. Faults in the record are returned
    as findings. Raise `Unfinished` if the fetch fails.
    """
    with closing(Record(session.repo, not full, session.progress)) as record:
        try:
            if session.sync_enabled:
                record.fetch_and_verify()
            record.refresh_branch()
        except Refused as error:
            return VerifyResult(
                False, 0, None, [RecordProblem(error.code, error.message, error.next)]
            )
        return build_verify_result(record)


def build_verify_result(record: Record) -> VerifyResult:
    """Return the verification result for `record`, which must have just been refreshed."""
    notes: list[str] = []
    findings = [*_iter_problems(record), *_iter_altered_views(record, notes)]
    state, head = record.state, record.replayed.head
    return VerifyResult(
        not findings, state.get_series_length("log"), head, findings, state.id, notes
    )


def repair_record(session: Session, *, reason: str, abandon: bool = False) -> WriteResult:
    """As an overseer, acknowledge the breaches or restore a rewritten record. No history is lost.

    Any member can restore a record that was only truncated. `abandon` gives up a published head
    that no clone has, or an objection or veto that only the rewritten record contains.

    Return a `WriteResult`. Raise `Refused` if there is nothing to repair or the acting member may
    not repair it, or `Unfinished` if the push fails.
    """
    session.get_state(fetch=True)
    plan = repair.plan_repair(session.record, abandon)
    if plan is None:

        def add_entries(transaction: Transaction) -> None:
            if not (
                transaction.state.breaches
                or session.record.compute_view_fixes(session.record.replayed)
            ):
                raise Refused("nothing-to-repair", "The record is sound.", "See `council verify`.")
            transaction.add_entry(
                RepairEntry(
                    commits=list(transaction.state.breaches)[:MAX_REPAIRED_COMMITS], text=reason
                )
            )

        return run_transaction(session, add_entries, fetch=False).get_result()
    replayed, state = plan.replayed.fork_branch(), plan.replayed.state
    result = WriteResult("", "repair", replayed.head, False, notes=["The record is restored."])
    if plan.abandons or (
        session.identity.claimed_member
        and state.is_overseer(session.identity.get_member_name(state))
    ):
        signer = session.identity.get_signer(state)
        transaction = Transaction(
            state.create_fork(), session.identity.get_member_name(state), signer, session.now()
        )
        breach_commits = list(state.breaches)[:MAX_REPAIRED_COMMITS]
        transaction.add_entry(
            RepairEntry(commits=breach_commits, abandons=plan.abandons, text=reason)
        )
        fixes = commit_writer.compute_view_fixes(session.record.trees, replayed)
        log_entry = commit_writer.append_entry(
            session.record.trees, replayed, transaction.pending_entries[0], signer, fixes
        )
        result.id, result.commit = log_entry.header.id, log_entry.commit
        repair.check_repair(session.record, plan, log_entry.commit)
    if authors := sorted({header.author for header in plan.orphaned_headers}):
        result.notes.append(
            f"Entries of {', '.join(authors)} are orphaned until their author writes or syncs."
        )
    if session.record.is_local:
        session.record.register_write(replayed, is_pushed=False)
    elif refusal := push_record(session.record, replayed):
        raise Unfinished(
            refusal.code, refusal.message, "Fix that error and rerun `council repair`."
        )
    result.synced = not session.record.is_local
    return result


def renew_workflows(session: Session) -> WriteResult:
    """As an overseer, copy the signal workflow from the default branch to the record (R1).

    Return a `WriteResult`. Raise `Refused` if the acting member is not an overseer.
    """

    def add_entries(transaction: Transaction) -> None:
        tree = session.repo.get_tree_id(session.repo.get_tip(transaction.state.genesis.branch))
        signal = session.record.trees.read_file(
            tree, WORKFLOWS_DIRECTORY + scaffold.SIGNAL_WORKFLOW
        )
        digests = {scaffold.SIGNAL_WORKFLOW: compute_digest(signal)} if signal else {}
        transaction.add_entry(WorkflowsEntry(workflows=digests), *filter(None, [signal]))

    return run_transaction(session, add_entries).get_result()


def _send_all(session: Session) -> PushResult:
    if session.identity.claimed_member:
        return send_entries(session, is_explicit=True)
    replayed = session.record.replayed
    if session.repo.remote_url and replayed.head != session.repo.get_tracking_tip(RECORD_BRANCH):
        push_result = PushResult(pushes=1)
        refspecs = list(iter_allowed_refspecs(session.repo, replayed.state, push_result.notes))
        if refusal := push_record(session.record, replayed, refspecs):
            raise refusal
        return push_result
    return PushResult()


def _adopt_record(session: Session, prefix: str) -> None:
    head = session.record.offered_head
    council_id = verification.replay_all(session.record.trees, head).state.id if head else ""
    is_new = council_id != session.record.state.id
    if not head or len(prefix) < 10 or not (council_id if is_new else head).startswith(prefix):
        message = f"The remote's record is not `{prefix}`."
        raise BadInput("wrong-council", message, "Get the id or the head from your overseer.")
    session.record.adopt_head(head)


def _iter_problems(record: Record) -> Iterator[RecordProblem]:
    for fault in list_record_faults(record):
        yield RecordProblem(fault.code, fault.message, fault.next, fault.commit, fault.member)


def _iter_altered_views(record: Record, notes: list[str]) -> Iterator[RecordProblem]:
    """Yield a problem for each view that differs from what the entries generate (R8).

    Skip the check if a breach follows the last entry: it is already reported, and the views cannot
    reflect it.
    """
    replayed, state = record.replayed, record.state
    last_entry = state.log[next(state.iter_newest("log"))]
    layout = pages.read_layout(record.trees.read_file(replayed.tree, "README.md") or b"")
    if layout not in (None, pages.LAYOUT):
        notes.append(f"The views are in another release's layout, {layout}, and were not checked.")
    elif last_entry.commit == replayed.head:
        altered_paths = sorted(record.compute_view_fixes(replayed))
        for path in altered_paths[:MAX_REPORTED_VIEWS]:
            # Each write restores every view, so the head's signer is responsible for all.
            member = last_entry.header.author
            message = f"{member} signed the view `{path}`, which is not what the entries say."
            advice = "Any member's next write restores it."
            yield RecordProblem("altered-view", message, advice, last_entry.commit, member)
        if not altered_paths:
            record.save_view_checkpoint()
