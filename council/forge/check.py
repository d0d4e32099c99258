"""`github check`: evaluate pull requests against an uncached record, by the forge's clock."""

from council.enforcement.evaluator import Evaluator
from council.errors import Refused
from council.forge import comment, holds
from council.forge.client import ForgeClient, PullRequest, PullRequestListing
from council.forge.http import ForgeError
from council.forge.server_timestamps import ForgeWitness
from council.forge.status_updater import GateCheckResult, StatusReport, StatusUpdater
from council.git.repository import Repo
from council.protocol import adoption
from council.protocol.record_paths import RECORD_BRANCH
from council.protocol.verdict import Verdict
from council.record.store import REVISION_REF_PREFIX, Record
from council.record.verification import ProgressCallback

MERGE_QUEUE_BRANCH_PREFIX = "gh-readonly-queue"
STALE_QUEUE_REPORT = StatusReport(
    "pending", "Waiting: the queue's commit does not stand on its target."
)


def run_gate_check(
    forge: ForgeClient, repo: Repo, progress: ProgressCallback | None = None, only_head: str = ""
) -> GateCheckResult:
    """Update the status and comment of each open pull request, and return a summary.

    With `only_head`, update only those with that head. Raise `ForgeError` if the forge fails, or
    `Refused` if it has no record branch.
    """
    record = Record(repo, use_cache=False, progress=progress)
    try:
        result = StatusUpdater(
            forge, _RecordEvaluator(forge, record), only_head
        ).update_pull_requests()
    finally:
        record.close()
    result.warnings = list_record_warnings(forge)
    result.requests = forge.http.request_count
    return result


def list_outdated_statuses(
    forge: ForgeClient, record: Record
) -> list[tuple[PullRequest, StatusReport]]:
    """Return each open pull request whose posted status is not its verdict, with that verdict."""
    return StatusUpdater(forge, _RecordEvaluator(forge, record)).list_outdated_pulls()


def list_record_warnings(forge: ForgeClient) -> list[str]:
    """Return a warning unless the record branch is known to be append-only (R7).

    Warnings do not affect any verdict.
    """
    try:
        if forge.get_branch_protection(RECORD_BRANCH).append_only:
            return []
        advice = "Run `council github setup`."
    except ForgeError as error:
        advice = error.message
    return [f"Nothing confirms that `{RECORD_BRANCH}` refuses force-pushes and deletion. {advice}"]


class _RecordEvaluator:
    """The `PullRequestEvaluator` that runs the gate, caching reports until a tip changes."""

    _evaluator: Evaluator
    _witness: ForgeWitness

    def __init__(self, forge: ForgeClient, record: Record) -> None:
        self._forge, self._record, self._repo = forge, record, record.repo
        self._fetched_tips: object = None
        self._reports: dict[tuple[str, str, str | None, int], StatusReport] = {}
        self._replies: dict[int, str] = {}
        self._pulls_with_feedback: list[PullRequest] = []

    def fetch_changes(self, listing: PullRequestListing) -> None:
        record, repo = self._record, self._repo
        record.fetch_and_verify()
        if record.is_local:
            message = f"The forge has no `{RECORD_BRANCH}` branch."
            raise Refused("not-pushed", message, f"git push origin {RECORD_BRANCH}")
        tips = [record.offered_head, *map(repo.get_tip, record.state.governed_branches)]
        if tips != self._fetched_tips:
            self._fetch_commits(listing)
            self._witness = ForgeWitness(self._forge, record)
            self._evaluator = self._witness.create_evaluator()
            self._pulls_with_feedback = [
                pull for pull in (*listing.closed, *listing.open) if pull.feedback
            ]
            self._fetched_tips, self._reports = tips, {}

    def evaluate_pull_request(self, pull: PullRequest) -> StatusReport | None:
        if pull.target not in self._evaluator.state.governed_branches:
            return None
        return self._evaluate_commit(pull.head, pull, None)

    def evaluate_queue_entry(self, pull: PullRequest, is_first: bool) -> StatusReport | None:
        if not pull.queue_entry or pull.target not in self._evaluator.state.governed_branches:
            return None
        head, base, tip = (
            pull.queue_entry.head,
            pull.queue_entry.base,
            self._repo.get_tip(pull.target),
        )
        if is_first and not (tip and self._repo.is_descendant(tip, base)):
            return STALE_QUEUE_REPORT
        return self._evaluate_commit(head, pull, base)

    def build_reply(self, pull: PullRequest) -> str:
        return self._replies.get(pull.number, "")

    def is_on_all_governed_branches(self, commit: str) -> bool:
        tips = map(self._repo.get_tip, self._evaluator.state.governed_branches)
        return all(tip and self._repo.is_descendant(tip, commit) for tip in tips)

    def _evaluate_commit(self, head: str, pull: PullRequest, tip: str | None) -> StatusReport:
        if (key := (head, pull.target, tip, pull.number)) not in self._reports:
            try:
                state, verdict = self._evaluator.state, self._compute_verdict(head, pull, tip)
                self._reports[key] = comment.format_verdict(
                    state, verdict, self._forge.config, pull.number
                )
                if head == pull.head:
                    self._replies[pull.number] = holds.build_approval_reply(
                        state, verdict, pull, self._forge.login
                    )
            except ForgeError:
                raise
            except Exception as error:
                # Anyone can open a pull request, so a failure must not affect the others (G7).
                self._reports[key] = comment.format_failure(head, error)
        return self._reports[key]

    def _compute_verdict(self, head: str, pull: PullRequest, tip: str | None) -> Verdict:
        state, verdict = (
            self._evaluator.state,
            self._evaluator.evaluate_head(head, pull.target, tip),
        )
        if not (verdict.clear or verdict.proposal) and (
            adopted := adoption.find_active_adoption(state, pull.number)
        ):  # A force-push leaves nothing but the number to match it by.
            verdict = self._evaluator.evaluate_head(head, pull.target, tip, adopted.slug)
        proposal = state.proposals.get(verdict.proposal or "")
        feedback = holds.list_related_feedback(pull, proposal, self._pulls_with_feedback)
        feedback += pull.feedback
        return holds.apply_holds(state, verdict, feedback, self._witness.find_entry_time)

    def _fetch_commits(self, listing: PullRequestListing) -> None:
        """Fetch missing objects. Nothing from a pull request is checked out or executed (G7)."""
        state, is_missing = self._record.state, self._is_missing
        pulls = [pull for pull in listing.open if pull.target in state.governed_branches]
        refs = [f"refs/pull/{pull.number}/head" for pull in pulls if is_missing(pull.head)]
        proposals = [state.proposals[slug] for slug in state.get_index("open-proposals")]
        proposals += [state.proposals[slug] for proposal in proposals for slug in proposal.after]
        refs += {
            REVISION_REF_PREFIX + proposal.latest_revision.header.id
            for proposal in proposals
            if is_missing(proposal.latest_revision.head)
        }
        needs_queue_commits = any(
            pull.queue_entry and is_missing(pull.queue_entry.head) for pull in pulls
        )
        self._repo.fetch_refs([MERGE_QUEUE_BRANCH_PREFIX] if needs_queue_commits else [], refs)
        # A partial clone can have a commit without its trees and blobs.
        queue_heads = [pull.queue_entry.head for pull in pulls if pull.queue_entry]
        self._record.complete_clone([*(pull.head for pull in pulls), *queue_heads])

    def _is_missing(self, commit: str) -> bool:
        return bool(commit) and not self._repo.has_object(commit)
