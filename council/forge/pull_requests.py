"""A member's operations on a pull request: open it, wait for its status, and merge it."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from msgspec.structs import replace

from council.errors import Refused, Unfinished
from council.forge.client import STATUS_CONTEXT, ForgeClient, MergeMethod, PullRequest
from council.forge.http import ForgeError
from council.protocol.model import Proposal
from council.protocol.record_paths import RECORD_BRANCH, shorten_id
from council.views import paths
from council.views.escaping import format_blockquote

STATUS_TIMEOUT_SECONDS = 300.0
"""Seconds to wait for the gate workflow, which must find a runner and install Council."""
HEAD_TIMEOUT_SECONDS = 15.0


def poll_until[T](predicate: Callable[[], T | None], timeout: float) -> T | None:
    """Return the first true result of `predicate`, or its last result after `timeout` seconds."""
    deadline, interval = time.monotonic() + timeout, 0.2
    while not (result := predicate()) and time.monotonic() < deadline:
        time.sleep(interval)
        interval = min(interval * 2, 5)
    return result


def trigger_gate_workflow(forge: ForgeClient, default_branch: str) -> None:
    """Trigger the gate workflow, ignoring errors: pushes and a daily schedule also trigger it."""
    with suppress(ForgeError):
        forge.dispatch_workflow(default_branch)


def open_proposal_pull_request(forge: ForgeClient, proposal: Proposal) -> PullRequest:
    """Return the proposal's pull request, created or retargeted to match the latest revision.

    A fork's pull request with the revision's head is reused, so that it gets no duplicate.
    """
    latest = proposal.latest_revision
    for target in {revision.target for revision in proposal.revisions} - {latest.target}:
        if pull := forge.find_pull_request(latest.branch, target):
            forge.retarget_pull_request(pull, latest.target)
    if pull := find_proposal_pull_request(forge, proposal, [latest.head]):
        return pull
    page_url = forge.config.get_file_url(RECORD_BRANCH, paths.get_proposal_path(proposal))
    blocks = [f"The proposal [`{proposal.slug}`]({page_url}), on the council's record."]
    blocks += [format_blockquote(latest.header.text)] if latest.header.text.strip() else []
    return forge.open_pull_request(
        latest.branch, latest.target, proposal.title, "\n\n".join(blocks)
    )


def find_proposal_pull_request(
    forge: ForgeClient, proposal: Proposal, heads: Sequence[str]
) -> PullRequest | None:
    """Return the open pull request that the proposal adopted or that has its branch, or None.

    Fall back to a fork's pull request whose head is in `heads`.
    """
    if proposal.adoption:
        return forge.get_open_pull_request(proposal.adoption.number)
    branch, target = proposal.latest_revision.branch, proposal.latest_revision.target
    if branch and (pull := forge.find_pull_request(branch, target)):
        return pull
    pulls = forge.iter_open_pull_requests()
    return next((pull for pull in pulls if pull.head in heads and pull.target == target), None)


def convert_to_draft(forge: ForgeClient, proposal: Proposal) -> PullRequest | None:
    """Make the proposal's pull request a draft, so that a stale success cannot merge it (G7).

    Return it, or None if there is none or it is a draft already.
    """
    heads = [revision.head for revision in proposal.revisions]
    pull = find_proposal_pull_request(forge, proposal, heads)
    if not pull or pull.is_draft:
        return None
    forge.set_draft(pull.number, True)
    return pull


def wait_for_head(forge: ForgeClient, pull: PullRequest, head: str) -> PullRequest:
    """Return `pull` once its head is `head`, since a forge processes pushes asynchronously.

    Raise `Refused` after `HEAD_TIMEOUT_SECONDS`.
    """

    def find_updated_pull() -> PullRequest | None:
        current = forge.get_open_pull_request(pull.number)
        return current if current and current.head == head else None

    if pull.head == head:
        return pull
    if updated_pull := poll_until(find_updated_pull, HEAD_TIMEOUT_SECONDS):
        return updated_pull
    message = f"{pull.url} is not at {shorten_id(head)}, the head that the gate checked."
    raise Refused("moved", message, "Push the branch, or fetch it, and try again.")


def wait_for_success_status(
    forge: ForgeClient, pull: PullRequest, default_branch: str, on_poll: Callable[[], None]
) -> None:
    """Wait until the gate status is a success, if the target requires one.

    Call `on_poll` before each poll. Raise `Unfinished` after `STATUS_TIMEOUT_SECONDS`.
    """

    def is_successful() -> bool:
        return bool((status := forge.get_status(pull.head)) and status.is_success)

    def poll_status() -> bool:
        on_poll()
        return is_successful()

    if is_successful() or not is_gated(forge, pull.target):
        return
    trigger_gate_workflow(forge, default_branch)
    if not poll_until(poll_status, STATUS_TIMEOUT_SECONDS):
        status = forge.get_status(pull.head)
        detail = (
            f"says: {forge.http.sanitize_text(status.description)}"
            if status
            else "was never posted."
        )
        raise Unfinished(
            "not-green",
            f"The record allows {pull.url}, but {STATUS_CONTEXT} {detail}",
            "Look at the Council gate workflow, or run `council doctor`. Then try again.",
        )


def require_success_status(
    forge: ForgeClient, pull: PullRequest, on_outdated: Callable[[], None]
) -> None:
    """If `pull` lacks a required success status, call `on_outdated` and raise `Refused`."""
    status = forge.get_status(pull.head)
    if not (status and status.is_success) and is_gated(forge, pull.target):
        on_outdated()
        message = f"{STATUS_CONTEXT} on {pull.url} is not a success yet."
        raise Refused("status-pending", message, "Wait for the Council gate workflow.")


def wait_for_failure_status(
    forge: ForgeClient, pull: PullRequest, on_poll: Callable[[], None]
) -> bool:
    """Return True once the status is a failure or an error, or False if `pull` closes first.

    Call `on_poll` before each poll. Raise `Unfinished` after `STATUS_TIMEOUT_SECONDS`.
    """

    def poll_outcome() -> str | None:
        on_poll()
        if not (current := forge.get_open_pull_request(pull.number)):
            return "closed"
        status = forge.get_status(current.head)
        return "failed" if status and status.state in ("failure", "error") else None

    if outcome := poll_until(poll_outcome, STATUS_TIMEOUT_SECONDS):
        return outcome == "failed"
    message = (
        f"{STATUS_CONTEXT} on {pull.url} is not red after {STATUS_TIMEOUT_SECONDS:.0f} seconds."
    )
    raise Unfinished("not-red", message, "council doctor")


def require_unchanged_target(forge: ForgeClient, pull: PullRequest) -> PullRequest:
    """Return `pull` with its current draft state. Raise `Refused` if it was closed or retargeted.

    The merge API checks the head, but not the target.
    """
    if (current := forge.get_open_pull_request(pull.number)) and current.target == pull.target:
        return replace(pull, is_draft=current.is_draft, has_draft_marker=current.has_draft_marker)
    message = f"{pull.url} is no longer open against `{pull.target}`, which the gate checked."
    raise Refused("moved", message, "Look at the pull request, and try again.")


def merge_pull_request(
    forge: ForgeClient, pull: PullRequest, methods: Sequence[MergeMethod]
) -> str | None:
    """Merge with the first of `methods` that the repository allows.

    Return the target's new head, or None if `pull` was queued. Raise `Refused` if the forge rejects
    the merge.
    """
    try:
        return forge.merge_pull_request(pull, methods[0])
    except ForgeError as error:
        if error.http_status == 405 and methods[1:]:
            return merge_pull_request(forge, pull, methods[1:])
        if error.http_status not in (405, 409):
            raise
        advice = f"See {pull.url}. It may need another check, a review, --squash or --rebase."
        raise Refused("merge-refused", error.message, advice) from None


def is_gated(forge: ForgeClient, branch: str) -> bool:
    try:
        return forge.get_branch_protection(branch).gated
    except ForgeError as error:
        if error.http_status not in (403, 404):  # These mean that the billing plan has no rulesets.
            raise
    return False
