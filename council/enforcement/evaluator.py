"""Compute from git what would land, and pass it to the gate. Every verdict is produced here."""

import traceback
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime

import pygit2

from council.enforcement import publish
from council.enforcement.content import ContentMatcher
from council.enforcement.merge_filter import MergeFilter
from council.errors import CouncilError
from council.git import diff as git
from council.git.trees import Trees
from council.protocol import gate, guards
from council.protocol.duplicates import iter_proposals_changing
from council.protocol.model import Change, Revision
from council.protocol.record_paths import RECORD_BRANCH, shorten_id
from council.protocol.state import State
from council.protocol.verdict import FirstSeenLookup, MergeCandidate, Reason, Verdict
from council.record.store import find_anchor_error, read_published_anchor
from council.record.verification import ReplayedBranch

MAX_SUGGESTION_PATHS = 50
"""How many of a candidate's paths are searched for the proposal that it was meant to match."""


class Evaluator:
    """Evaluates the gate against one snapshot of the record and the branches.

    `get_tip` resolves a branch to its commit, and any of `faults` blocks every change.
    `is_direct_push` means that a head lands unchanged, and therefore never by rebase. With
    `use_cache`, a publish is checked from the clone's saved checkpoint.
    """

    publish_validator: publish.PublishValidator

    def __init__(
        self,
        trees: Trees,
        replayed: ReplayedBranch,
        get_entry_time: FirstSeenLookup,
        now: datetime,
        get_tip: Callable[[str], str | None] | None = None,
        faults: Sequence[CouncilError] = (),
        is_direct_push: bool = False,
        use_cache: bool = False,
    ) -> None:
        self.trees, self.repo, self.state = trees, trees.repo, replayed.state
        self.get_entry_time, self.now = get_entry_time, now
        self.get_tip = get_tip or trees.repo.get_tip
        self.publish_validator = publish.PublishValidator(trees, replayed, use_cache)
        self._default_tip = self.get_tip(self.state.genesis.branch)
        self._is_founded = bool(read_published_anchor(trees, self._default_tip))
        anchor_error = self._default_tip and find_anchor_error(trees, replayed, self._default_tip)
        errors = [error for error in (*faults, anchor_error) if error]
        self._faults = [_build_error_reason(error) for error in errors[:1]]
        self._is_direct_push = is_direct_push
        self._merge_filter = MergeFilter(trees.repo)
        self._histories: dict[tuple[str, str], list[str]] = {}

    def evaluate_head(
        self, head: str, target: str, tip: str | None = None, requested_slug: str = ""
    ) -> Verdict:
        """Return the verdict on landing `head` on `target`. An error becomes a blocking reason.

        `tip` overrides the tip of `target`, as in a merge queue. `requested_slug` selects the
        proposal to evaluate where several match.
        """
        tip = tip or self.get_tip(target)
        try:
            candidate = self._build_candidate(head, target, tip, requested_slug)
            verdict = self._compute_verdict(candidate, tip)
            lacks_proposal = any(reason.code == "no-proposal" for reason in verdict.reasons)
            if lacks_proposal and (intended_slug := self._find_intended_slug(candidate)):
                return self.evaluate_head(head, target, tip, intended_slug)
            return verdict
        except CouncilError as error:
            reason = _build_error_reason(error)
        except pygit2.GitError as error:
            reason = _build_git_error_reason(error)
        except Exception as error:  # G7
            reason = describe_bug(error)
        candidate = MergeCandidate(
            target, head, [requested_slug] if requested_slug else [], faults=[*self._faults, reason]
        )
        return gate.compute_verdict(self.state, candidate, {}, self.get_entry_time, self.now)

    def evaluate_proposal(self, slug: str) -> Verdict:
        """Return the verdict on the proposal's branch or, if it has none, its latest revision."""
        revision = self.state.proposals[slug].latest_revision
        if not revision.changes:
            return self._compute_verdict(
                MergeCandidate(proposals=[slug], faults=list(self._faults)), None
            )
        head = (revision.branch and self.get_tip(revision.branch)) or revision.head
        return self.evaluate_head(head, revision.target, requested_slug=slug)

    def find_landing_commit(self, revision: Revision, tip: str | None) -> str | None:
        """Return the first commit up to `tip` that contains all of `revision`, or None (G2)."""
        if not (tip and self.repo.is_descendant(tip, revision.base)):
            return None
        if (key := (tip, revision.base)) not in self._histories:
            self._histories[key] = git.list_commits(self.trees, *key, first_parent_only=True)[::-1]
        first_change = revision.changes[0]
        unabsorbed_entries = {first_change.old}
        for commit in self._histories[key]:
            tree = self.repo.get_tree_id(commit)
            if (
                tree_entry := self.trees.get_version(tree, first_change.path)
            ) in unabsorbed_entries:
                continue
            if not git.is_absorbed(self.trees, [first_change], tree):
                unabsorbed_entries.add(tree_entry)
            elif git.is_absorbed(self.trees, revision.changes, tree):
                return commit
        return None

    def find_landing_commits(
        self, state: State, slugs: Sequence[str], tip: str | None
    ) -> dict[str, str]:
        """Return the landing commit, by slug, of each of `slugs` and their `after` that landed."""
        commits = {}
        for proposal in (state.proposals[slug] for slug in slugs):
            for slug in (proposal.slug, *proposal.after):
                revision = state.proposals[slug].latest_revision
                is_same_target = revision.target == proposal.latest_revision.target
                target_tip = tip if is_same_target else self.get_tip(revision.target)
                if revision.changes and (commit := self.find_landing_commit(revision, target_tip)):
                    commits[slug] = commit
        return commits

    def matches_revision(
        self, revision: Revision, net_changes: list[Change], tip: str | None
    ) -> bool:
        """Return whether `net_changes` equal `revision`, as is or replayed on `tip` (G2)."""
        if not (net_changes and tip):
            return False
        if not {change.path for change in net_changes} <= {
            change.path for change in revision.changes
        }:
            return False
        tree = self.repo.get_tree_id(tip)
        replays = (
            git.apply_changes(self.trees, changes, tree)
            for changes in self._iter_change_variants(revision)
            if not self._merge_filter.is_ruled_out(changes, net_changes)
        )
        is_equal = net_changes == revision.changes or net_changes in replays
        return is_equal and self.repo.is_descendant(tip, revision.base)

    def _iter_change_variants(self, revision: Revision) -> Iterator[list[Change]]:
        """Yield the changes from the base, then from the `after` proposals it is stacked on."""
        yield revision.changes
        proposal = self.state.proposals[self.state.log[revision.header.id].thread]
        dependencies = [self.state.proposals[slug].latest_revision for slug in proposal.after]
        base_entries = {
            change.path: change.new
            for dependency in dependencies
            if self.repo.is_descendant(revision.head, dependency.head)
            for change in dependency.changes
        }
        if base_entries:
            rebased = (
                Change(change.path, base_entries.get(change.path, change.old), change.new)
                for change in revision.changes
            )
            yield [change for change in rebased if change.old != change.new]

    def describe_candidate(
        self, head: str, target: str, tip: str | None, net_changes: list[Change]
    ) -> MergeCandidate:
        """Return a candidate with the paths, guard keys and lines of every arriving commit."""
        all_changes = [*net_changes, *git.iter_arriving_changes(self.trees, tip, head)]
        paths = {change.path for change in all_changes}
        matcher = ContentMatcher(self.trees, all_changes, self.repo.get_tree_id(tip))
        return MergeCandidate(
            target,
            head,
            paths=paths,
            guard_keys=guards.get_change_guard_keys(all_changes),
            match_content=matcher.match_classes,
        )

    def list_owned_paths(self, head: str, target: str, net_changes: Sequence[Change]) -> list[str]:
        """Return the changed paths that only a publish may change.

        A branch other than the default one may copy them from the default branch.
        """
        changes = [
            change for change in net_changes if publish.is_owned_path(self.state, change.path)
        ]
        if changes and self._default_tip and target != self.state.genesis.branch:
            for commit in (self._default_tip, self.repo.git.merge_base(self._default_tip, head)):
                tree = self.repo.get_tree_id(str(commit or ""))
                changes = [
                    change
                    for change in changes
                    if self.trees.get_version(tree, change.path) != change.new
                ]
        return [change.path for change in changes]

    def _compute_verdict(self, candidate: MergeCandidate, tip: str | None) -> Verdict:
        landings = self.find_landing_commits(self.state, candidate.proposals, tip)
        if candidate.requested_slug in landings:
            candidate.faults = [
                fault for fault in candidate.faults if fault.code not in ("changed", "conflict")
            ]
        return gate.compute_verdict(self.state, candidate, landings, self.get_entry_time, self.now)

    def _build_candidate(
        self, head: str, target: str, tip: str | None, requested_slug: str
    ) -> MergeCandidate:
        state, repo = self.state, self.repo
        if requested_slug and not tip and not self._is_founded:  # Every other reason would mislead.
            faults = [*self._faults, build_not_founded_reason(state, self.trees)]
            return MergeCandidate(
                target, head, [requested_slug], faults=faults, requested_slug=requested_slug
            )
        is_default, base = target == state.genesis.branch, state.genesis.base
        is_first_publish = (
            is_default and not self._is_founded and base and repo.is_descendant(head, base)
        )
        if is_first_publish and (not tip or repo.is_descendant(base, tip)):
            tip = base  # Commits up to the base in the genesis entry need no proposal.
        old_tree, new_tree = repo.get_tree_id(tip), git.merge_into_tree(self.trees, tip, head)
        net_changes = git.list_changes(self.trees, old_tree, new_tree) if new_tree else []
        candidate = self.describe_candidate(head, target, tip, net_changes)
        candidate.faults, candidate.requested_slug = list(self._faults), requested_slug
        if not new_tree:
            source = f"origin/{target}" if repo.remote_url or repo.git.is_bare else target
            slug = requested_slug or "SLUG"
            advice = f"On its branch, `git merge {source}`. Then `council revise {slug}`."
            candidate.faults.append(Reason("conflict", f"It conflicts with `{target}`.", advice))
        elif (
            net_changes
            and tip
            and not self._is_direct_push
            and git.list_rebase_changes(self.trees, tip, head) not in (net_changes, None)
        ):
            message = "Its commits, rebased one by one, would land something other than a merge."
            candidate.faults.append(
                Reason("rebase", message, f"Squash it to one commit on `{target}`.")
            )
        elif owned_paths := self.list_owned_paths(head, target, net_changes):
            violation = self._find_publish_violation(candidate, old_tree, new_tree, net_changes)
            candidate.is_publish = not (violation or requested_slug)
            if violation:
                path = owned_paths[0]
                message = f"Only a publish may change `{path}`, and this is not one: {violation}."
                advice = "Revert that path. Use `council publish` or `council amend`."
                candidate.faults.append(Reason("owned-path", message, advice))
        if not candidate.is_publish:
            candidate.faults += self._list_setup_faults()
            candidate.proposals = self._list_matching_slugs(
                target, net_changes, tip, requested_slug
            )
        if requested_slug and requested_slug not in candidate.proposals:
            candidate.proposals.append(requested_slug)
            if new_tree:
                message = f"What would land is not the latest revision of `{requested_slug}`."
                responsible = (state.proposals[requested_slug].proposer,)
                candidate.faults.append(
                    Reason("changed", message, f"council revise {requested_slug}", responsible)
                )
        return candidate

    def _find_publish_violation(
        self,
        candidate: MergeCandidate,
        old_tree: str | None,
        new_tree: str,
        net_changes: list[Change],
    ) -> str:
        if candidate.target != self.state.genesis.branch:
            return "it is not for the default branch"
        transient_paths = candidate.paths - {change.path for change in net_changes}
        if unowned_paths := [
            path for path in transient_paths if not publish.is_owned_path(self.state, path)
        ]:
            return f"one of its commits changes `{min(unowned_paths)}`"
        return self.publish_validator.find_violation(old_tree, new_tree, net_changes)

    def _list_setup_faults(self) -> list[Reason]:
        if not (self._default_tip and self._is_founded):
            return [build_not_founded_reason(self.state, self.trees)]
        return list(
            filter(None, [publish.detect_charter_drift(self.trees, self.state, self._default_tip)])
        )

    def _list_matching_slugs(
        self, target: str, net_changes: list[Change], tip: str | None, requested_slug: str
    ) -> list[str]:
        """Return the proposals whose latest revision is exactly `net_changes`."""
        proposals = (
            iter_proposals_changing(self.state, target, net_changes[0].path) if net_changes else ()
        )
        revisions = {proposal.slug: proposal.latest_revision for proposal in proposals}
        if requested_slug and self.state.proposals[requested_slug].latest_revision.target == target:
            revisions[requested_slug] = self.state.proposals[requested_slug].latest_revision
        return [
            slug
            for slug, revision in revisions.items()
            if self.matches_revision(revision, net_changes, tip)
        ]

    def _find_intended_slug(self, candidate: MergeCandidate) -> str:
        """Return the open proposal that `candidate` derives from, to advise revising it."""
        for path in sorted(candidate.paths)[:MAX_SUGGESTION_PATHS]:
            for proposal in iter_proposals_changing(self.state, candidate.target, path):
                branch = proposal.latest_revision.branch
                if not proposal.closed_by and (
                    (branch and self.get_tip(branch) == candidate.head)
                    or any(
                        self.repo.is_descendant(candidate.head, revision.head)
                        for revision in proposal.revisions
                    )
                ):
                    return proposal.slug
        return ""


def build_not_founded_reason(state: State, trees: Trees) -> Reason:
    """Return the blocking reason for a default branch that lacks the council's first commit."""
    repo, branch = trees.repo, state.genesis.branch
    message = f"`{branch}` does not have the first commit of council {shorten_id(state.id)} yet."
    local_tip = repo.get_local_tip(branch)
    # Where `init` committed on another branch, a push is not enough: a publish must add its files.
    needs_publish = (
        local_tip and not repo.git.is_bare and not read_published_anchor(trees, local_tip)
    )
    advice = "council publish" if needs_publish else f"git push origin {RECORD_BRANCH} {branch}"
    return Reason("not-founded", message, advice)


def _build_error_reason(error: CouncilError) -> Reason:
    return Reason(error.code, error.message, error.next)


def describe_bug(error: Exception) -> Reason:
    """Return the blocking reason for an unexpected `error`, with the line that raised it.

    The reason may be published, so it omits the error's text, which can contain local paths.
    """
    locations = [
        f" at {module}:{line_number}"
        for frame, line_number in traceback.walk_tb(error.__traceback__)
        if (module := frame.f_globals.get("__name__", "")).startswith("council.")
    ]
    cause = type(error).__name__ + "".join(locations[-1:])
    message = f"Council itself failed ({cause}), so it could not judge this change."
    return Reason("undetermined", message, "Retry. If it fails again, report this as a bug.")


def _build_git_error_reason(error: Exception) -> Reason:
    message = f"Git could not compute what would land: {error}"
    return Reason("undetermined", message, "Fetch the branch and its target, and try again.")
