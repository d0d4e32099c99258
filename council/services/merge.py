"""`merge` and `publish`, through a forge or with git alone."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from msgspec import Struct

from council.enforcement import publish
from council.errors import BadInput, CouncilError, Refused
from council.forge.remote_config import PUBLISH_BRANCH
from council.git import diff as git
from council.git import worktree
from council.protocol.record_paths import shorten_id
from council.protocol.verdict import Verdict
from council.record.store import read_published_anchor
from council.services.forge_access import (
    connect_forge,
    find_forge_config,
    report_waiting,
    require_forge_config,
)
from council.services.gate import (
    check_proposal,
    create_evaluator,
    find_unsent_block,
    refuse_unless_clear,
)
from council.services.gate_triggers import request_overdue_check
from council.services.inputs import require_one_option
from council.services.send import send_entries
from council.services.session import Session
lazy from council.forge import check, holds, pull_requests
lazy from council.forge.client import Feedback, ForgeClient, MergeMethod, PullRequest
lazy from council.forge.server_timestamps import ForgeWitness
lazy from council.services.adoption import load_pull_request


class MergeResult(Struct):
    """`commit` is the target's new tip, or None if nothing has landed yet."""

    target: str
    commit: str | None
    head: str
    slug: str | None = None
    url: str | None = None
    notes: list[str] = []
    branch: str | None = None
    author: str | None = None


def merge_proposal(
    session: Session, slug: str, *, squash: bool = False, rebase: bool = False
) -> MergeResult:
    """Evaluate the gate again, and merge exactly the head that it evaluated.

    Return a `MergeResult`. Raise `Refused` if the gate is not clear, an unsent entry would block
    it, or the host rejects the merge. Raise `BadInput` if the session is offline, the proposal
    changes no branch, or both `squash` and `rebase` are set.
    """
    session.require_network("merge")
    if squash and rebase:
        require_one_option(squash=squash, rebase=rebase)
    method: MergeMethod = "squash" if squash else "rebase" if rebase else "merge"
    return merge_verdict(session, check_merge(session, slug), [method])


def check_merge(session: Session, slug: str) -> Verdict:
    """Fetch, and return the clear verdict on the head that would merge. Raise as `merge` does."""
    verdict = check_proposal(session, slug)
    proposal = session.get_state().proposals[verdict.proposal or ""]
    is_landed = any(reason.code == "landed" for reason in verdict.reasons)
    if proposal.adoption and not (proposal.closed_by or is_landed) and connect_forge(session):
        # Its author may have rebased it, or pushed something that nobody has reviewed.
        head = load_pull_request(session, proposal.adoption.number).head
        verdict = create_evaluator(session).evaluate_head(
            head, verdict.target, requested_slug=proposal.slug
        )
    if not verdict.target:
        message = f"`{verdict.proposal}` changes no branch, so there is nothing to merge."
        raise BadInput("not-a-change", message, f"See `council gate {verdict.proposal}`.")
    refuse_unless_clear(verdict)
    _refuse_if_unsent_blocks(session, verdict)
    return verdict


def merge_verdict(
    session: Session, verdict: Verdict, methods: Sequence[MergeMethod], is_unattended: bool = False
) -> MergeResult:
    """Merge the head of the clear `verdict`, by the first of `methods` that the host allows.

    If `is_unattended`, raise `Refused` rather than wait for the status or open a pull request.
    """
    revision = session.get_state().proposals[verdict.proposal or ""].latest_revision
    if forge := connect_forge(session, needs_token=True):
        result = _merge_on_forge(session, forge, verdict, methods, is_unattended)
    else:
        result = _push_without_token(session, lambda: _merge_with_git(session, verdict, methods[0]))
    result.branch, result.author = revision.branch or None, revision.header.author
    with suppress(CouncilError):  # Anyone may merge, and any member's next sync notes it.
        if (
            result.commit
            and session.identity.get_signer(session.get_state(fetch=True)).is_in_process
        ):
            send_entries(session)
    return result


def publish_record(session: Session) -> MergeResult:
    """Mirror the record onto the default branch, which anchors its head there (G3).

    Return a `MergeResult`. Raise `BadInput` if the session is offline, or `Refused` if the gate or
    the host rejects the commit.
    """
    return _publish_mirror(session, is_workflow=False)


def publish_from_workflow(session: Session) -> MergeResult:
    """Publish the record from the gate workflow, and run the check on its pull request.

    A pull request that a workflow opens triggers no check. Return a `MergeResult`. Raise `BadInput`
    if there is no known forge or no token, and otherwise as `publish` does.
    """
    require_forge_config(session, "github publish")
    return _publish_mirror(session, is_workflow=True)


def _refuse_if_unsent_blocks(session: Session, verdict: Verdict) -> None:
    if refusal := find_unsent_block(session, verdict):
        raise refusal


def _merge_on_forge(
    session: Session,
    forge: ForgeClient,
    verdict: Verdict,
    methods: Sequence[MergeMethod],
    is_unattended: bool,
) -> MergeResult:
    _recheck_on_forge(session, forge, verdict)
    state = session.get_state()
    proposal = state.proposals[verdict.proposal or ""]
    pull_request = pull_requests.find_proposal_pull_request(forge, proposal, [verdict.head])
    if not pull_request and (proposal.adoption or is_unattended):  # Somebody may have closed it.
        message = f"`{proposal.slug}` has no open pull request."
        advice = f"Open or reopen it, or run `council withdraw {proposal.slug}`."
        raise Refused("no-pull-request", message, advice)
    pull_request = pull_request or pull_requests.open_proposal_pull_request(forge, proposal)
    if pull_request.target != verdict.target:
        message = f"{pull_request.url} no longer targets `{verdict.target}`."
        raise Refused("moved", message, f"council revise {proposal.slug}")
    pull_request = pull_requests.wait_for_head(forge, pull_request, verdict.head)
    related_feedback = _list_related_feedback(session, forge, verdict, pull_request)
    _require_not_held(session, forge, verdict, pull_request, related_feedback)
    if is_unattended:
        request_check = partial(request_overdue_check, session, forge, proposal)
        pull_requests.require_success_status(forge, pull_request, request_check)
    else:
        pull_requests.wait_for_success_status(
            forge, pull_request, state.genesis.branch, partial(report_waiting, session)
        )
    # An objection is pushed before its draft is set, so read the draft before the record.
    pull_request = pull_requests.require_unchanged_target(forge, pull_request)
    session.record.fetch_and_verify()
    _recheck_on_forge(session, forge, verdict)
    _refuse_if_unsent_blocks(session, verdict)
    _require_not_held(session, forge, verdict, pull_request, related_feedback)
    if pull_request.has_draft_marker:
        forge.set_draft(pull_request.number, False)
    return _merge_pull_request(session, forge, pull_request, verdict, methods)


def _recheck_on_forge(session: Session, forge: ForgeClient, verdict: Verdict) -> None:
    """Evaluate with the forge's timestamps, which are valid even on an unprotected branch (G6)."""
    evaluator = ForgeWitness(forge, session.record).create_evaluator()
    refuse_unless_clear(
        evaluator.evaluate_head(verdict.head, verdict.target, requested_slug=verdict.proposal or "")
    )


def _list_related_feedback(
    session: Session, forge: ForgeClient, verdict: Verdict, pull_request: PullRequest
) -> list[Feedback]:
    """Return the feedback on the other pull requests that carried the change of `verdict`."""
    listing = forge.list_pull_requests()
    proposal = session.get_state().proposals.get(verdict.proposal or "")
    return holds.list_related_feedback(pull_request, proposal, [*listing.closed, *listing.open])


def _require_not_held(
    session: Session,
    forge: ForgeClient,
    verdict: Verdict,
    pull_request: PullRequest,
    related_feedback: Sequence[Feedback],
) -> None:
    """Raise `Refused` if an overseer holds `pull_request` (H3), or it is someone else's draft."""
    feedback = [*related_feedback, *forge.list_feedback(pull_request.number)]
    get_seen_time = ForgeWitness(forge, session.record).find_entry_time
    refuse_unless_clear(holds.apply_holds(session.get_state(), verdict, feedback, get_seen_time))
    if pull_request.is_draft and not pull_request.has_draft_marker:
        message = f"{pull_request.url} is a draft that Council did not set."
        raise Refused("draft", message, "Mark it as ready for review, and try again.")


def _merge_with_git(session: Session, verdict: Verdict, method: str) -> MergeResult:
    if method == "rebase":
        raise BadInput("no-forge", "Only a forge merges by rebase.", "Omit --rebase.")
    tip = session.repo.get_tip(verdict.target)
    tree = git.merge_into_tree(session.record.trees, tip, verdict.head)
    assert tip and tree
    parents = [tip] if method == "squash" else [tip, verdict.head]
    message = f"Merge the proposal {verdict.proposal}\n\nRevision: {verdict.revision}"
    commit = worktree.write_project_commit(
        session.repo, tree, parents, message, "council", session.now()
    )
    worktree.land_commit(session.repo, verdict.target, commit)
    notes = _list_pull_notes(session, verdict.target)
    return MergeResult(verdict.target, commit, verdict.head, verdict.proposal, notes=notes)


def _publish_mirror(session: Session, is_workflow: bool) -> MergeResult:
    session.require_network("publish")
    session.get_state(fetch=True)
    replayed, trees = session.record.get_trusted_branch(), session.record.trees
    state, target = replayed.state, replayed.state.genesis.branch
    tip = session.repo.get_tip(target)
    changes = publish.compute_pending_changes(
        trees, replayed, session.repo.get_tree_id(tip), write_blobs=True, use_cache=True
    )
    if not changes:
        return MergeResult(target, tip, tip or "", notes=["It is up to date already."])
    if not read_published_anchor(trees, tip):
        changes |= {
            path: blob
            for path, blob in state.genesis.files.items()
            if session.repo.has_object(blob[-40:])
        }
    message = f"Publish the record at {shorten_id(replayed.head or '')}"
    tree = worktree.build_tree_with_files(trees, tip, changes)
    head = worktree.write_project_commit(
        session.repo, tree, [tip] if tip else [], message, "council", session.now()
    )
    verdict = create_evaluator(session).evaluate_head(head, target)
    refuse_unless_clear(verdict)
    return _publish_verdict(session, verdict, is_workflow)


def _publish_verdict(session: Session, verdict: Verdict, is_workflow: bool) -> MergeResult:
    if not (forge := connect_forge(session, needs_token=True)):
        return _push_without_token(session, lambda: _publish_with_git(session, verdict))
    session.repo.fetch_refs([PUBLISH_BRANCH])
    expected_tip = session.repo.get_tracking_tip(PUBLISH_BRANCH)
    if refusal := worktree.push_branch(session.repo, PUBLISH_BRANCH, verdict.head, expected_tip):
        message = f"The forge rejected the push of `{PUBLISH_BRANCH}`:\n{refusal}"
        raise Refused("push-refused", message, "Check that you may push, and try again.")
    body = "A dated copy of the council's record. The gate passes it only if it is exact."
    pull_request = forge.open_pull_request(
        PUBLISH_BRANCH, verdict.target, "Publish the record", body
    )
    pull_request = pull_requests.wait_for_head(forge, pull_request, verdict.head)
    if is_workflow:
        check.run_gate_check(forge, session.repo, session.progress, only_head=pull_request.head)
    pull_requests.wait_for_success_status(
        forge, pull_request, verdict.target, partial(report_waiting, session)
    )
    related_feedback = _list_related_feedback(session, forge, verdict, pull_request)
    _require_not_held(session, forge, verdict, pull_request, related_feedback)
    return _merge_pull_request(session, forge, pull_request, verdict, ["squash", "merge", "rebase"])


def _publish_with_git(session: Session, verdict: Verdict) -> MergeResult:
    worktree.land_commit(session.repo, verdict.target, verdict.head)
    notes = _list_pull_notes(session, verdict.target)
    return MergeResult(verdict.target, verdict.head, verdict.head, notes=notes)


def _merge_pull_request(
    session: Session,
    forge: ForgeClient,
    pull_request: PullRequest,
    verdict: Verdict,
    methods: Sequence[MergeMethod],
) -> MergeResult:
    commit = pull_requests.merge_pull_request(
        forge, pull_requests.require_unchanged_target(forge, pull_request), methods
    )
    notes = ["It has joined the merge queue."] if commit is None else []
    return MergeResult(
        verdict.target, commit, verdict.head, verdict.proposal, pull_request.url, notes
    )


def _push_without_token(session: Session, push: Callable[[], MergeResult]) -> MergeResult:
    """Call `push`. If it fails on a known forge, advise setting a token."""
    try:
        return push()
    except CouncilError as error:
        if error.code in ("push-refused", "no-forge") and find_forge_config(session):
            error.next = "Set COUNCIL_TOKEN, so that it goes through a pull request."
        raise


def _list_pull_notes(session: Session, target: str) -> list[str]:
    """Return a reminder to pull, since landing on the remote does not move the local branch."""
    is_behind = session.repo.remote_url and session.repo.current_branch == target
    return [f"`git pull` brings your own `{target}` up to date."] if is_behind else []
