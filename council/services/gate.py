"""`gate`: fetch what a verdict needs, and ask the evaluator."""

from contextlib import suppress

from council.enforcement.evaluator import Evaluator
from council.errors import BadInput, CouncilError, Refused
from council.protocol.entry_codec import decode_entry
from council.protocol.verdict import Verdict, get_signed_date
from council.queries.proposals import annotate_verdict
from council.record.orphaned_entries import list_unsent_entries
from council.record.store import REVISION_REF_PREFIX
from council.services.forge_access import list_forge_warnings
from council.services.lookup import resolve_proposal
from council.services.session import Session, admit_unsent


def check_gate(
    session: Session, slug: str | None = None, *, head: str | None = None, target: str | None = None
) -> Verdict:
    """Return whether the proposal `slug`, or the commit `head`, may land.

    The verdict is advisory, because it trusts signed dates. Raise `BadInput` unless exactly one of
    `slug` and `head` is given.
    """
    if bool(slug) == bool(head):
        message = "The gate judges either a proposal or a commit."
        raise BadInput("one-of", message, "Give a slug, or --head REV.")
    verdict = check_proposal(session, slug) if slug else _check_head(session, head or "", target)
    verdict.advisory = True
    annotate_verdict(session.record.state, verdict)
    if verdict.clear and verdict.proposal and verdict.target:
        verdict.next = f"council merge {verdict.proposal}"
    if session.repo.remote_url and not session.sync_enabled:
        verdict.warnings.append("The record was not fetched, so an objection may be missing.")
    if verdict.clear and verdict.target and (refusal := find_unsent_block(session, verdict)):
        verdict.warnings.append(f"{refusal.message} Do not merge before `{refusal.next}`.")
        verdict.next = refusal.next
    elif unsent := list_unsent_entries(session.record):
        verdict.warnings.append(f"Unsent entries of {', '.join(unsent)} do not count yet.")
    verdict.warnings += list_forge_warnings(session)
    return verdict


def find_unsent_block(session: Session, verdict: Verdict) -> Refused | None:
    """Return the refusal to merge if an unsent entry in this clone would close the gate (G7)."""
    slug = verdict.proposal or ""
    for member, pending_entries in list_unsent_entries(session.record).items():
        causes, replayed = [], session.record.replayed.fork_branch()
        for pending_entry in pending_entries:
            with suppress(CouncilError):
                entry = decode_entry(pending_entry.file)
                # Even unsigned: an overseer's veto is signed only when it is sent.
                if entry.is_blocking and getattr(entry, "proposal", None) == slug:
                    causes.append(f"It is an unsent {entry.kind}.")
                admit_unsent(replayed.state, pending_entry)
        evaluator = Evaluator(session.record.trees, replayed, get_signed_date, session.now())
        reasons = evaluator.evaluate_head(verdict.head, verdict.target, requested_slug=slug).reasons
        if causes := causes or [reason.message for reason in reasons]:
            message = f"An entry of {member} in this clone blocks the merge. {causes[0]}"
            return Refused("unsent-block", message, f"council sync --as {member}")
    return None


def create_evaluator(session: Session) -> Evaluator:
    replayed, rewritten = session.record.refresh_branch(), session.record.rewrite_error
    faults = [rewritten] if rewritten else []
    trees, now = session.record.trees, session.now()
    return Evaluator(trees, replayed, get_signed_date, now, faults=faults, use_cache=True)


def check_proposal(session: Session, slug: str) -> Verdict:
    """Fetch what `slug` needs and return its verdict. Raise `Refused` if it is unsent."""
    cached = session.get_state().proposals.get(slug)
    branches = [cached.latest_revision.branch] if cached and cached.latest_revision.branch else []
    if session.sync_enabled:
        session.record.fetch_and_verify(branches)
    state = session.get_state()
    if slug not in state.proposals and slug in session.get_state_with_unsent().proposals:
        message = f"`{slug}` is not on the record yet."
        raise Refused("unsent", message, "Its proposer runs `council sync`.")
    proposal = resolve_proposal(state, slug)
    revision = proposal.latest_revision
    if session.sync_enabled and session.repo.remote_url and revision.changes:
        revisions = [
            revision,
            *(state.proposals[dependency].latest_revision for dependency in proposal.after),
        ]
        missing_refs = [
            REVISION_REF_PREFIX + r.header.id
            for r in revisions
            if not session.repo.has_object(r.head)
        ]
        session.repo.fetch_refs({revision.branch} - {"", *branches}, missing_refs)
    return create_evaluator(session).evaluate_proposal(proposal.slug)


def fetch_revisions(session: Session, open_only: bool = False) -> None:
    """Fetch revision refs: replay needs blobs that a rebase or squash leaves unreachable (P2)."""
    if session.sync_enabled and session.repo.remote_url:
        state = session.get_state()
        latest = (
            state.proposals[slug].latest_revision for slug in state.get_index("open-proposals")
        )
        missing_refs = [
            REVISION_REF_PREFIX + r.header.id
            for r in latest
            if r.head and not session.repo.has_object(r.head)
        ]
        session.repo.fetch_refs(refs=missing_refs if open_only else [REVISION_REF_PREFIX])


def refuse_unless_clear(verdict: Verdict) -> None:
    """Raise `Refused` with every reason, unless `verdict` is clear."""
    if not verdict.clear:
        details = "".join(f"\n- {reason.message}" for reason in verdict.reasons)
        raise Refused("blocked", f"The gate is closed.{details}", verdict.reasons[0].next)


def _check_head(session: Session, head: str, target: str | None) -> Verdict:
    state = session.get_state(fetch=True)
    commit, target = session.repo.resolve_commit(head), target or state.genesis.branch
    if not commit:
        raise BadInput("no-commit", f"There is no commit `{head}` here.", "Fetch it first.")
    state.check_governed(target)
    session.complete_clone(commit)
    fetch_revisions(session, open_only=True)
    return create_evaluator(session).evaluate_head(commit, target)
