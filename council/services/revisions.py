"""Build a revision from a branch or a markdown file (P2, R11)."""

import shlex

from council.errors import BadInput, Refused
from council.git import worktree
from council.git.repository import Repo, check_branch_encoding, is_valid_ref_name
from council.protocol.kinds.proposals import BaseRevisionEntry, RevisionEntry
from council.protocol.record_paths import RECORD_BRANCH, shorten_id
from council.protocol.state import State
from council.record.store import REVISION_REF_PREFIX, read_published_anchor
from council.services.proposal_files import ProposalFile
from council.services.session import Session
from council.services.transaction import Transaction
lazy from council.enforcement.content import ContentMatcher
lazy from council.enforcement.evaluator import Evaluator, build_not_founded_reason
lazy from council.git import diff as git
lazy from council.protocol.verdict import get_signed_date

MAX_LISTED_COMMITS = 10


def parse_branch(repo: Repo, name: str | None) -> tuple[str, bool]:
    """Return the branch that `name` means, and whether it means the remote's copy of it.

    `name` may be `NAME`, `origin/NAME` or a full ref. A branch with that very name comes first.
    """
    check_branch_encoding(name := name or "")
    if repo.get_local_tip(name) or repo.get_tracking_tip(name):
        return name, False
    tracking_prefix = repo.get_tracking_ref("")
    for prefix in (tracking_prefix, tracking_prefix.removeprefix("refs/"), f"{repo.remote_name}/"):
        if name.startswith(prefix):
            return name.removeprefix(prefix), True
    return name.removeprefix("refs/heads/"), False


def add_revision(
    session: Session,
    transaction: Transaction,
    entry: BaseRevisionEntry,
    proposal_file: ProposalFile | None,
    previous_head: str | None,
    head: str = "",
    is_remote_branch: bool = False,
) -> None:
    """Set the base, head and changes of `entry` from git, and add it to `transaction`.

    `previous_head` is None for a first revision. `head` replaces the tip of `entry.branch`, and
    `is_remote_branch` selects the remote's tip of it. Raise `BadInput` if a branch is missing or
    nothing changes, or `Refused` if the proposal has landed or changes a path that the record owns.
    """
    repo, trees, state = session.repo, session.record.trees, transaction.state
    if not read_published_anchor(trees, repo.get_tip(state.genesis.branch)):
        reason = build_not_founded_reason(state, trees)
        raise Refused(reason.code, reason.message, reason.next)
    tip = repo.get_tip(entry.target)
    if not tip:
        raise BadInput("no-target", f"There is no branch `{entry.target}`.", "Push it first.")
    if not head:
        _check_source_branch(entry)
        head = (
            _commit_file(session, transaction, entry, proposal_file, tip, previous_head)
            if proposal_file
            else _get_branch_head(session, state, entry, is_remote_branch)
        )
    session.complete_clone(head, previous_head)
    base = str(repo.git.merge_base(tip, head) or tip)
    changes = git.list_changes(trees, repo.get_tree_id(base), repo.get_tree_id(head))
    if not changes:
        source = entry.branch or shorten_id(head)
        message = f"`{source}` changes nothing that `{entry.target}` does not have."
        raise BadInput("no-changes", message, "Commit your work, or name it with --branch.")
    if merged_tree := git.merge_into_tree(trees, tip, head):
        net_changes = git.list_changes(trees, repo.get_tree_id(tip), merged_tree)
        if net_changes and net_changes != git.apply_changes(trees, changes, repo.get_tree_id(tip)):
            base, changes = (
                tip,
                net_changes,
            )  # Renames or criss-cross merges: use the diff of the merge.
    evaluator = Evaluator(trees, session.record.replayed, get_signed_date, transaction.now)
    if previous_head and evaluator.find_landing_commit(
        state.proposals[entry.proposal].latest_revision, tip
    ):
        message = f"`{entry.proposal}` has landed, so there is nothing left to revise."
        raise Refused("landed", message, "Propose the next change under a new slug.")
    if owned_paths := evaluator.list_owned_paths(head, entry.target, changes):
        advice = "Remove it from the branch. To change the charter, use `council amend`."
        raise Refused("owned-path", f"`{owned_paths[0]}` belongs to the record.", advice)
    entry.base, entry.head, entry.changes = base, head, changes
    if state.has_format(2):
        all_changes = [*changes, *git.iter_arriving_changes(trees, tip, head)]
        matcher = ContentMatcher(trees, all_changes, repo.get_tree_id(tip))
        matches = matcher.match_classes(state.charter)
        entry.content_classes = sorted(matches)
        transaction.notes += [match.describe_match(name) for name, match in matches.items()]
    transaction.refs[REVISION_REF_PREFIX + transaction.add_entry(entry).header.id] = head
    if proposal_file:
        transaction.refs[f"refs/heads/{entry.branch}"] = head


def _check_source_branch(entry: BaseRevisionEntry) -> None:
    branch = entry.branch
    check_branch_encoding(branch)
    if branch in (entry.target, RECORD_BRANCH) or not is_valid_ref_name(f"refs/heads/{branch}"):
        raise BadInput(
            "no-branch",
            f"A proposal needs a branch of its own, apart from `{entry.target}`.",
            "Run `git switch -c NAME` and commit there, or name one with --branch.",
        )


def _get_branch_head(
    session: Session, state: State, entry: BaseRevisionEntry, is_remote_branch: bool
) -> str:
    repo, branch = session.repo, entry.branch
    local = None if is_remote_branch else repo.get_local_tip(branch)
    tracked = repo.get_tracking_tip(branch)
    # Proposing the remote's branch, or one that is only there, names all of its commits.
    if tracked and (local or isinstance(entry, RevisionEntry)) and not is_remote_branch:
        _refuse_unseen_commits(session, state, entry, tracked)
    if not (head := local or tracked):
        name = f"{repo.remote_name}/{branch}" if is_remote_branch else branch
        raise BadInput("no-branch", f"There is no branch `{name}`.", "Name one with --branch.")
    return head


def _commit_file(
    session: Session,
    transaction: Transaction,
    entry: BaseRevisionEntry,
    proposal_file: ProposalFile,
    tip: str,
    previous_head: str | None,
) -> str:
    """Commit `proposal_file` for the branch of `entry`, whose target is at `tip`."""
    repo, trees, branch = session.repo, session.record.trees, entry.branch
    if tracked := repo.get_tracking_tip(branch):
        _refuse_unseen_commits(session, transaction.state, entry, tracked)
    if repo.is_checked_out(branch):
        message = f"You are on `{branch}`, where the file is committed like any other."
        raise BadInput("checked-out", message, f"Commit, and give the slug: {proposal_file.slug}.")
    parent, checked_out = (
        repo.get_local_tip(branch) or tracked or previous_head,
        repo.resolve_commit("HEAD"),
    )
    session.complete_clone(parent, checked_out)
    previous = (
        transaction.state.proposals[entry.proposal].latest_revision.changes if previous_head else []
    )
    proposal_file.choose_destination(trees, (change.path for change in previous))
    path = proposal_file.destination
    if not parent:
        # Starting at `tip` would revert any change to the file that the member has not pulled.
        fork = str((checked_out and repo.git.merge_base(tip, checked_out)) or tip)
        versions = {trees.get_version(repo.get_tree_id(commit), path) for commit in (tip, fork)}
        is_stale = len(versions) > 1 and path == proposal_file.get_project_path(repo)
        parent = fork if is_stale else tip
    tree = worktree.build_tree_with_files(trees, parent, {path: proposal_file.write_blob(trees)})
    return worktree.write_project_commit(
        repo, tree, [parent], f"Propose {proposal_file.slug}", transaction.member, transaction.now
    )


def _refuse_unseen_commits(
    session: Session, state: State, entry: BaseRevisionEntry, tracked: str
) -> None:
    """Refuse if the remote's branch has commits that the member never had or signed (R11)."""
    repo, branch = session.repo, entry.branch
    known = [repo.get_local_tip(branch), repo.get_tip(entry.target), *repo.list_reflog(branch)]
    if proposal := state.proposals.get(entry.proposal):
        known += [revision.head for revision in proposal.revisions]
    if branch in state.governed_branches:  # Its commits have passed the gate.
        return
    walker = repo.git.walk(tracked)
    for commit in filter(repo.is_commit, filter(None, known)):
        walker.hide(commit)
    if not (unseen := list(walker)):
        return
    lines = [
        f"- {shorten_id(str(commit.id))} {commit.author.name}: "
        + commit.message.partition("\n")[0][:72]
        for commit in unseen[:MAX_LISTED_COMMITS]
    ]
    if len(unseen) > MAX_LISTED_COMMITS:
        lines.append(f"- and {len(unseen) - MAX_LISTED_COMMITS:,} more")
    remote, quoted = shlex.quote(repo.remote_name), shlex.quote(branch)
    raise Refused(
        "unseen-commits",
        f"`{repo.remote_name}/{branch}` has commits that your `{branch}` never had:\n"
        + "\n".join(lines),
        f"To take them, run `git switch {quoted} && git merge {remote}/{quoted}`. "
        f"To drop them, run `git push --force-with-lease {remote} {quoted}`. Then try again.",
    )
