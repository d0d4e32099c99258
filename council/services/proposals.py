"""`propose`, `revise`, `withdraw`, `classify`, `link` and `ratify` (P1 to P8)."""

import os
import shlex

from council.errors import BadInput, Refused
from council.git import worktree
from council.protocol.charter import normalize_class_name
from council.protocol.charter_input import normalize_charter
from council.protocol.kinds.proposals import (
    AutoMergeEntry,
    ClassificationEntry,
    LinkEntry,
    ProposalEntry,
    RatificationEntry,
    RevisionEntry,
    WithdrawalEntry,
)
from council.protocol.model import Proposal
from council.protocol.record_paths import RECORD_BRANCH
from council.protocol.state import State
from council.services.inputs import File, Strings, check_slug, make_slug, to_list
from council.services.lookup import resolve_entry_id, resolve_proposal
from council.services.proposal_files import ProposalFile
from council.services.revisions import add_revision, parse_branch
from council.services.session import Session
from council.services.transaction import Transaction, WriteResult, choose_revision
from council.services.write import add_gate_notes, run_transaction, write_entry
lazy from council.services import adoption
lazy from council.services.baselines import add_baseline


def create_proposal(
    session: Session,
    slug: File = "",
    *,
    title: str | None = None,
    description: str = "",
    branch: str | None = None,
    target: str | None = None,
    class_: Strings = (),
    implements: str | None = None,
    after: Strings = (),
    ratify: bool = False,
    auto_merge: bool = False,
    pr: int | None = None,
) -> WriteResult:
    """Propose `branch` (default: the current one) as `slug`, or the markdown file at `slug`.

    With `ratify`, an overseer ratifies it in the same entry (H2). With `auto_merge`, a runner or
    the gate's workflow merges it once clear (P8). `pr` adopts the pull request with that number in
    place of a branch, and makes `slug` and `title` optional (P7).
    Return a `WriteResult`, whose `notes` say what blocks the proposal. Raise `BadInput` if the slug
    or a branch is invalid or nothing changes, or `Refused` if the slug is taken or the change
    touches a path that the record owns.
    """
    classes = [normalize_class_name(value) for value in to_list(class_)]

    def resolve_links(state: State) -> tuple[str | None, list[str]]:
        return (
            resolve_entry_id(state, implements) if implements else None,
            [resolve_proposal(state, reference).slug for reference in to_list(after)],
        )

    if pr is not None:
        _refuse_branch_options(branch, target)
        adopted_slug = check_slug(os.fspath(slug)) if slug else ""
        pull = adoption.load_pull_request(session, pr)

        def add_adoption(transaction: Transaction) -> None:
            distillation_id, dependencies = resolve_links(transaction.state)
            adoption.add_adoption(
                session,
                transaction,
                pull,
                slug=adopted_slug,
                title=(title or "").strip(),
                description=description,
                classes=classes,
                implements=distillation_id,
                after=dependencies,
                ratify=ratify,
                auto_merge=auto_merge,
            )

        return _finish_revision(session, run_transaction(session, add_adoption), None)
    if not slug:
        advice = "Give a slug, a markdown file, or --pr NUMBER."
        raise BadInput("usage", "There is nothing to propose.", advice)
    proposal_file = ProposalFile.from_argument(slug)
    name = proposal_file.slug if proposal_file else check_slug(os.fspath(slug))
    branch, is_remote_branch = parse_branch(session.repo, branch)
    target = parse_branch(session.repo, target)[0]
    source_branch = branch or (
        f"proposal/{name}" if proposal_file else _choose_branch(session, slug, target)
    )

    def add_entries(transaction: Transaction) -> None:
        state = transaction.state
        distillation_id, dependencies = resolve_links(state)
        entry = ProposalEntry(
            proposal=name,
            subject="change",
            title=(title or (proposal_file.title if proposal_file else "")).strip(),
            text=description or (proposal_file.body if proposal_file else ""),
            target=target or state.genesis.branch,
            branch=source_branch,
            classes=classes,
            implements=distillation_id,
            after=dependencies,
            ratify=ratify,
            auto_merge=auto_merge,
        )
        if proposal_file and name in state.proposals:
            raise Refused(
                "slug-taken",
                f'There is already a proposal `{name}`: "{state.proposals[name].title}".',
                "If this is another proposal, rename the file. If it replaces that one, run "
                f"`council revise {shlex.quote(os.fspath(slug))}`.",
            )
        if proposal_file and session.repo.get_local_tip(source_branch):
            message = f"There is a branch `{source_branch}` already."
            raise BadInput("branch-exists", message, "Choose another with --branch.")
        add_revision(
            session, transaction, entry, proposal_file, None, is_remote_branch=is_remote_branch
        )

    return _finish_revision(
        session, run_transaction(session, add_entries, branches=[source_branch]), proposal_file
    )


def propose_files(session: Session, slug: str, title: str, files: dict[str, str]) -> WriteResult:
    """Commit `files`, as {path: blob}, on top of the default branch, and propose that as `slug`."""
    target, branch = session.get_state().genesis.branch, f"proposal/{slug}"
    tip = session.repo.get_tip(target)
    tree = worktree.build_tree_with_files(session.record.trees, tip, files)
    head = worktree.write_project_commit(
        session.repo, tree, [tip] if tip else [], title, session.member, session.now()
    )
    session.repo.set_ref(f"refs/heads/{branch}", head)
    return create_proposal(session, slug, title=title, branch=branch)


def revise_proposal(
    session: Session,
    slug: File,
    *,
    branch: str | None = None,
    target: str | None = None,
    description: str | None = None,
    auto_merge: bool | None = None,
) -> WriteResult:
    """Record the branch's current head as the latest revision. Earlier ratifications lapse.

    For a proposal made from a markdown file, pass the file again. For a question or an amendment,
    `description` is the new text. An adopted proposal takes its pull request's head. `auto_merge`
    is kept if None. If only that changes, there is no new revision and no ratification lapses.

    Return a `WriteResult`. Raise `Refused` if the acting member may not revise the proposal or it
    has landed, or `BadInput` if `slug` or a branch is invalid.
    """
    proposal_file = ProposalFile.from_argument(slug)
    name = proposal_file.slug if proposal_file else os.fspath(slug)
    branch, is_remote_branch = parse_branch(session.repo, branch)
    target = parse_branch(session.repo, target)[0]

    def add_content(transaction: Transaction, proposal: Proposal) -> None:
        latest = proposal.latest_revision
        if proposal.adoption:
            _refuse_branch_options(branch or proposal_file, target)
            pull = adoption.load_pull_request(session, proposal.adoption.number)
            adoption.add_pushed_revision(
                session, transaction, proposal, pull, description or "", auto_merge
            )
            return
        text = description or (proposal_file.body if proposal_file else latest.header.text)
        entry = RevisionEntry(proposal=proposal.slug, replaces=latest.header.id, text=text)
        entry.auto_merge = latest.auto_merge if auto_merge is None else auto_merge
        if proposal.subject == "change":
            entry.target, entry.branch = target or latest.target, branch or latest.branch
            add_revision(
                session,
                transaction,
                entry,
                proposal_file,
                latest.head,
                is_remote_branch=is_remote_branch,
            )
        else:
            if latest.amends:
                entry.amends = transaction.state.genesis.charter
                entry.text = normalize_charter(proposal_file.text if proposal_file else text)
            transaction.add_entry(entry)

    def add_entries(transaction: Transaction) -> None:
        proposal = resolve_proposal(transaction.state, name)
        latest = proposal.latest_revision
        try:
            add_content(transaction, proposal)
        except Refused as refusal:
            if refusal.code != "unchanged" or auto_merge in (None, latest.auto_merge):
                raise
            transaction.add_entry(
                AutoMergeEntry(
                    proposal=proposal.slug, revision=latest.header.id, enabled=bool(auto_merge)
                )
            )

    existing = session.get_state_with_unsent().proposals.get(name.strip().lower())
    branches = [value for value in (branch, existing and existing.latest_revision.branch) if value]
    return _finish_revision(
        session, run_transaction(session, add_entries, branches=branches), proposal_file
    )


def withdraw_proposal(session: Session, slug: str, *, reason: str = "") -> WriteResult:
    """Close a proposal. Its objections stay open and continue to guard its paths (O5).

    Return a `WriteResult`. Raise `BadInput` if `slug` is unknown, or `Refused` unless the acting
    member is the proposer or an overseer.
    """
    return write_entry(
        session,
        lambda state: WithdrawalEntry(proposal=resolve_proposal(state, slug).slug, text=reason),
    )


def classify_proposal(
    session: Session, slug: str, *, class_: str, reason: str, drop: bool = False
) -> WriteResult:
    """Add the charter's class `class_` to a proposal or, with `drop`, remove it (P4).

    Return a `WriteResult`. Raise `BadInput` if the proposal or the class is unknown, or `Refused`
    if the acting member may not drop the class.
    """
    name = normalize_class_name(class_)
    return write_entry(
        session,
        lambda state: ClassificationEntry(
            proposal=resolve_proposal(state, slug).slug, name=name, drop=drop, text=reason
        ),
    )


def link_distillation(
    session: Session, slug: str, *, implements: str, drop: bool = False
) -> WriteResult:
    """Record that a proposal implements a distillation, so that it waits for the answers (I2).

    `drop` removes the link. Return a `WriteResult`. Raise `BadInput` if `slug` or `implements`
    matches nothing, or `Refused` if the rules forbid the change.
    """
    return write_entry(
        session,
        lambda state: LinkEntry(
            proposal=resolve_proposal(state, slug).slug,
            implements=resolve_entry_id(state, implements),
            drop=drop,
        ),
    )


def ratify_proposal(
    session: Session,
    slug: str,
    *,
    revision: str | None = None,
    stand_aside: bool = False,
    retract: bool = False,
    reason: str = "",
    model: str = "",
) -> WriteResult:
    """Ratify one revision, stand aside, or retract either.

    An overseer's ratification enacts a motion. Return a `WriteResult`. Raise `BadInput` if there
    are several revisions and `revision` is missing (P3), or `Refused` if it is not the latest or a
    seat ratifies its own proposal.
    """
    if stand_aside and retract:
        raise BadInput("one-of", "Stand aside or retract, not both.", "Choose one.")

    def add_entries(transaction: Transaction) -> None:
        proposal = resolve_proposal(transaction.state, slug)
        latest = proposal.latest_revision.header.id
        entry = RatificationEntry(
            proposal=proposal.slug,
            revision=latest if retract else choose_revision(transaction, proposal, revision),
            stance="retract" if retract else "stand-aside" if stand_aside else "ratify",
            text=reason,
            model=model,
        )
        previous_charter = transaction.state.charter
        transaction.add_entry(entry)
        if proposal.subject == "charter":
            add_baseline(session, transaction, previous_charter)

    return add_gate_notes(session, run_transaction(session, add_entries).get_result())


def _refuse_branch_options(source: object, target: str | None) -> None:
    if source or target:
        message = "An adopted pull request has its own branch and target."
        raise BadInput("one-of", message, "Leave out --branch, --target and any file.")


def _choose_branch(session: Session, slug: File, target: str | None) -> str:
    """Return the branch that `slug` names, if there is one, or else the current one (R11)."""
    repo, argument = session.repo, os.fspath(slug).strip()
    target = target or session.get_state().genesis.branch
    names = [name for name in (argument, argument.lower()) if name not in (target, RECORD_BRANCH)]
    if local := next(filter(repo.get_local_tip, names), None):
        return local
    remote = next(filter(repo.get_tracking_tip, names), None)
    if repo.current_branch in ("", target):
        return remote or repo.current_branch

    def matches_slug(branch: str) -> bool:
        """Return whether the slug is `branch`, such as `feature/login`, or its last component."""
        return argument.lower() in (
            make_slug(branch, ""),
            make_slug(branch.rpartition("/")[2], ""),
        )

    if remote or not matches_slug(repo.current_branch):
        candidates = (
            name for name in repo.git.branches.local if name not in (target, RECORD_BRANCH)
        )
        if other := remote or next(filter(matches_slug, candidates), None):
            raise BadInput(
                "which-branch",
                f"`{argument}` resembles the branch `{other}`, but `{repo.current_branch}` is "
                "checked out.",
                f"Add --branch {shlex.quote(other)} or --branch "
                f"{shlex.quote(repo.current_branch)}.",
            )
    return repo.current_branch


def _finish_revision(
    session: Session, transaction: Transaction, proposal_file: ProposalFile | None
) -> WriteResult:
    result = transaction.get_result()
    if transaction.state.proposals[result.slug or ""].latest_revision.auto_merge:
        result.notes.append("Once it is clear, a runner or the gate's workflow merges it.")
    if proposal_file and result.branch:
        result.notes.append(_move_file(session, proposal_file, result.branch))
    return add_gate_notes(session, result)


def _move_file(session: Session, proposal_file: ProposalFile, branch: str) -> str:
    """Remove the file from the work tree if it is untracked, and return a note on where it is."""
    note = f"`{proposal_file.path.name}` is now `{proposal_file.destination}` on `{branch}`"
    if proposal_file.remove_if_untracked(session.record.trees):
        command = f"git switch {shlex.quote(branch)}"
        return f"{note}, and was removed from this work tree. To edit it, run `{command}`."
    return f"{note}. Your copy is unchanged."
