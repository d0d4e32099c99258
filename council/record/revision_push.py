"""Publish a revision's commits only if the user's own `pre-push` hook lets them (R11)."""

import os
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import batched

from council.errors import Refused, Unfinished
from council.git.repository import Repo, format_git_error
from council.git.transport import TransferResult
from council.protocol.model import Proposal, Revision
from council.protocol.state import State
from council.record.store import REVISION_REF_PREFIX

HOOK_REFUSED = "pre-push-refused"
MAX_BRANCHES_PER_PUSH = 500
"""Keeps the arguments of `git push` far below the system's limit."""


def may_have_pre_push_hook(repo: Repo) -> bool:
    """Return false only if git has no `pre-push` hook here, as a file or in its configuration."""
    path = repo.run_git("rev-parse", "--git-path", "hooks/pre-push").removesuffix(b"\n")
    is_configured = repo.try_git("config", "--get-regexp", r"^hook\.").returncode != 1
    return is_configured or (repo.root / os.fsdecode(path)).exists(follow_symlinks=False)


def push_new_branches(
    repo: Repo, proposals: Sequence[Proposal], governed: Collection[str]
) -> set[str]:
    """Push the branches of first revisions together, and return the ids of those accepted.

    `push_revision_branch` must handle the rest. Call this only if there is no `pre-push` hook:
    many hooks read only the first ref of a push.
    """
    branch_counts = Counter(proposal.latest_revision.branch for proposal in proposals)
    revisions = [
        revision
        for proposal in proposals
        if len(proposal.revisions) == 1 and not proposal.adoption
        if (revision := proposal.latest_revision).branch not in governed
        if revision.branch and branch_counts[revision.branch] == 1
    ]
    pushed_ids = set()
    for batch in batched(revisions, MAX_BRANCHES_PER_PUSH, strict=False):
        refspecs = [f"{revision.head}:refs/heads/{revision.branch}" for revision in batch]
        accepted_refspecs = list_accepted_refspecs(repo.push_refspecs(refspecs))
        for refspec, revision in zip(refspecs, batch, strict=True):
            if refspec in accepted_refspecs:
                repo.set_ref(repo.get_tracking_ref(revision.branch), revision.head)
                pushed_ids.add(revision.header.id)
    return pushed_ids


def list_accepted_refspecs(result: TransferResult) -> set[str]:
    """Return the refspecs that a push fast-forwarded, created or found up to date."""
    rows = (row.split(b"\t") for row in result.stdout.splitlines())
    return {os.fsdecode(row[1]) for row in rows if len(row) > 1 and row[0] in (b" ", b"*", b"=")}


def push_revision_branch(repo: Repo, proposal: Proposal, governed: Collection[str]) -> str:
    """Push the latest revision to its branch. Return a note if the remote kept another commit.

    Raise `Refused` if the hook refuses the commits, and `Unfinished` if the remote is unreachable.
    """
    *earlier_revisions, revision = proposal.revisions
    if proposal.adoption:  # The forge has the commits already, and the branch is its author's.
        return ""
    if revision.branch in governed:  # Such as `dev`, proposed to `main`. Only a landing moves it.
        _push_revision(repo, revision, "--dry-run", "--force")
        return ""
    tracking_tip = repo.get_tracking_tip(revision.branch)
    is_own_tip = any(previous.head == tracking_tip for previous in earlier_revisions)
    lease_options = [f"--force-with-lease={revision.branch}:{tracking_tip}"] if is_own_tip else []
    result = _push_revision(repo, revision, *lease_options)
    if not result.returncode:
        repo.set_ref(repo.get_tracking_ref(revision.branch), revision.head)
        return ""
    if b"[rejected]" in result.stdout:  # Git does not show the hook a ref that it has rejected.
        _push_revision(repo, revision, "--dry-run", "--force")
    return f"Push `{revision.branch}` yourself. Git reported: {format_git_error(result)}"


def iter_allowed_refspecs(repo: Repo, state: State, notes: list[str]) -> Iterator[str]:
    """Yield a refspec for each revision of a never-pushed record that the hook allows."""
    proposals = (state.proposals[slug] for slug in state.iter_newest("proposals"))
    for proposal in proposals:
        for revision in () if proposal.withdrawal else proposal.revisions:
            if not (revision.head and repo.has_object(revision.head)):
                continue
            try:
                _push_revision(repo, revision, "--dry-run", "--force")
            except Refused as error:
                notes.append(f"The commits of `{proposal.slug}` were not pushed. {error.message}")
            else:
                yield get_refspec(revision)


def get_refspec(revision: Revision) -> str:
    """Return the refspec that publishes the head of `revision` under its entry's id."""
    return f"{revision.head}:{REVISION_REF_PREFIX}{revision.header.id}"


def _push_revision(repo: Repo, revision: Revision, *options: str) -> TransferResult:
    ref = f"refs/heads/{revision.branch}"
    source = (
        ref if repo.get_ref(ref) == revision.head else revision.head
    )  # A hook may match the name.
    result = repo.push_refspecs([f"{source}:{ref}"], *options)
    if result.is_refused_by_hook:
        raise Refused(
            HOOK_REFUSED,
            f"Your pre-push hook refused `{revision.branch}`: {format_git_error(result)}",
            f"Fix what the hook reports on `{revision.branch}`, then run the command again.",
        )
    if result.returncode and b"rejected]" not in result.stdout:
        message = f"`git push` of `{revision.branch}` failed: {format_git_error(result)}"
        raise Unfinished("push-failed", message, "Fix the git error, then run `council sync`.")
    return result
