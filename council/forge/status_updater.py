"""Update every open pull request: non-success statuses first, then successes, then comments."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Protocol

from msgspec import Struct, field

from council.errors import CouncilError
from council.forge.client import (
    COMMENT_MARKER,
    CommitStatus,
    ForgeClient,
    PullRequest,
    PullRequestListing,
)
from council.forge.http import ForgeError
from council.protocol.record_paths import shorten_id

# Worst last. A commit has one status, even if it is the head of several pull requests.
STATES_BY_SEVERITY = ("success", "pending", "error", "failure")
MAX_SUCCESSES_PER_FETCH = 20
MAX_STATUSES = 990  # GitHub allows 1,000 per commit, and a success must remain revocable.


class StatusReport(Struct, frozen=True):
    """A verdict as a commit status and a comment.

    With `is_update_only`, an existing comment is updated but none is created.
    """

    state: str
    description: str
    url: str = ""
    comment: str = ""
    is_update_only: bool = False


CHECK_FAILED_REPORT = StatusReport(
    "error", "The check could not finish. See the Council gate workflow."
)
UNUSED_HEAD_REPORT = StatusReport(
    "pending", "No open pull request has this head. It is checked afresh when one does."
)
STATUS_LIMIT_REPORT = StatusReport(
    "failure", "This commit has no room for more statuses. Push a new commit."
)
_UNGOVERNED_TEXT = "The council does not govern this target."
UNGOVERNED_REPORT = StatusReport(
    "pending",
    _UNGOVERNED_TEXT,
    comment=f"{COMMENT_MARKER} -->\n{_UNGOVERNED_TEXT}",
    is_update_only=True,
)
MAX_CLEANUP_FAILURES = 3


class PullRequestEvaluator(Protocol):
    """Computes the reports that `StatusUpdater` posts."""

    def fetch_changes(self, listing: PullRequestListing) -> None:
        """Fetch the record, the target branches and the commits in `listing`."""

    def evaluate_pull_request(self, pull: PullRequest) -> StatusReport | None:
        """Return the report for `pull`, or None if its target is not governed."""

    def evaluate_queue_entry(self, pull: PullRequest, is_first: bool) -> StatusReport | None:
        """Return the report for what the queue entry of `pull` adds to its base.

        Return None if `pull` is not queued or its target is not governed.
        """

    def build_reply(self, pull: PullRequest) -> str:
        """Return a new comment that `pull` needs besides the gate's own, or ""."""

    def is_on_all_governed_branches(self, commit: str) -> bool:
        """Return whether every governed branch contains `commit`, so it cannot land again."""


class CheckedPullRequest(Struct, frozen=True):
    number: int
    head: str
    target: str
    state: str
    description: str


class GateCheckResult(Struct):
    """The result of `github check`.

    `statuses`, `comments` and `requests` are counts. `problems` describes failed writes that affect
    only one pull request or commit. `merged` has the slugs that were auto-merged or queued (P8).
    """

    pulls: list[CheckedPullRequest] = field(default_factory=list)
    statuses: int = 0
    comments: int = 0
    requests: int = 0
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    merged: list[str] = field(default_factory=list)


class StatusUpdater:
    """One pass over the pull requests of a repository."""

    def __init__(
        self, forge: ForgeClient, evaluator: PullRequestEvaluator, only_head: str = ""
    ) -> None:
        """With `only_head`, update only the pull requests whose head is that commit."""
        self.forge, self.evaluator, self.only_head = forge, evaluator, only_head
        self.result = GateCheckResult()
        self._successful_commits: set[str] = set()
        self._is_listed = False
        self._initial_statuses: dict[str, CommitStatus | None] = {}
        self._posted_reports: dict[str, StatusReport] = {}
        self._status_limit_reports: dict[str, StatusReport] = {}

    def update_pull_requests(self) -> GateCheckResult:
        """Post the statuses and comments, and return a summary.

        If the statuses cannot be completed, replace every success with an error and re-raise (G7).
        """
        try:
            listing = self._load_pull_requests()
            reports = self._post_statuses(listing)
        except BaseException:
            with suppress(CouncilError):
                self._revoke_successes()
            raise
        for pull in listing.open:
            posted_report = reports.get(pull.head, UNGOVERNED_REPORT)
            checked = CheckedPullRequest(
                pull.number, pull.head, pull.target, posted_report.state, posted_report.description
            )
            self.result.pulls.append(checked)
        self._lift_drafts(listing, reports)
        self._post_comments(listing, reports)
        return self.result

    def list_outdated_pulls(self) -> list[tuple[PullRequest, StatusReport]]:
        """Return each open pull request whose status is not its verdict, and post nothing."""
        listing = self._load_pull_requests()
        self.evaluator.fetch_changes(listing)
        reports = self._build_reports(listing)
        return [
            (pull, report)
            for pull in listing.open
            if (report := reports.get(pull.head))
            and report.state != (pull.status and pull.status.state)
        ]

    def _lift_drafts(self, listing: PullRequestListing, reports: dict[str, StatusReport]) -> None:
        """Undo each draft that Council set, once nothing blocks its pull request (G7)."""
        for pull in listing.open:
            if not pull.has_draft_marker or _is_blocked(reports.get(pull.head)):
                continue
            try:
                self.forge.set_draft(pull.number, False)
                # The author of an objection since the last fetch saw a draft, and left it alone.
                self.evaluator.fetch_changes(listing)
                if _is_blocked(self.evaluator.evaluate_pull_request(pull)):
                    self.forge.set_draft(pull.number, True)
            except ForgeError as error:
                self.result.problems.append(f"Could not mark {pull.url} as ready. {error.message}")

    def _load_pull_requests(self) -> PullRequestListing:
        listing = self.forge.list_pull_requests()
        if self.only_head:
            listing = PullRequestListing(
                [pull for pull in listing.open if pull.head == self.only_head], []
            )
        for pull in (*listing.closed, *listing.open):
            self._initial_statuses[pull.head] = pull.status
            if pull.queue_entry:
                self._initial_statuses[pull.queue_entry.head] = pull.queue_entry.status
        commented_heads = {_parse_commented_head(pull) for pull in listing.open}
        for head in commented_heads - {"", *self._initial_statuses}:
            self._initial_statuses[head] = self.forge.get_status(head)
        self._successful_commits = {
            commit
            for commit, status in self._initial_statuses.items()
            if status and status.is_success
        }
        self._is_listed = True
        return listing

    def _post_statuses(self, listing: PullRequestListing) -> dict[str, StatusReport]:
        """Post outdated statuses, and return the report for each commit.

        Verifying and posting take time, so the record is fetched again before each batch of
        successes.
        """
        success_quota = 0
        while True:
            self.evaluator.fetch_changes(listing)
            reports = self._build_reports(listing)
            outdated = [
                commit for commit in reports if not self._is_current(commit, reports[commit])
            ]
            successes = [commit for commit in outdated if reports[commit].state == "success"]
            non_successes = sorted(
                set(outdated) - set(successes),
                key=lambda commit: commit not in self._successful_commits,
            )
            for commit in non_successes:
                self._post_status(commit, reports[commit])
            for commit in successes[:success_quota]:
                if (
                    self._initial_statuses[commit]
                    and len(self.forge.list_statuses(commit)) >= MAX_STATUSES
                ):
                    reports[commit] = self._status_limit_reports[commit] = STATUS_LIMIT_REPORT
                if not self._is_current(commit, reports[commit]):
                    self._post_status(commit, reports[commit])
            if len(successes) <= success_quota:
                return reports
            success_quota = MAX_SUCCESSES_PER_FETCH

    def _build_reports(self, listing: PullRequestListing) -> dict[str, StatusReport]:
        worst: dict[str, StatusReport] = {}
        for commit, report in self._iter_reports(listing):
            worst[commit] = _select_worse(worst.get(commit, report), report)
        # Revoke unused successes. Otherwise a pull request would inherit one when it is reopened,
        # retargeted, reset to an earlier head, or created from a head that was merged.
        self._successful_commits = {
            commit
            for commit in self._successful_commits
            if commit in worst or not self.evaluator.is_on_all_governed_branches(commit)
        }
        default_reports = dict.fromkeys(self._successful_commits, UNUSED_HEAD_REPORT)
        default_reports |= {pull.head: UNGOVERNED_REPORT for pull in listing.open if pull.status}
        return default_reports | worst | self._status_limit_reports

    def _iter_reports(self, listing: PullRequestListing) -> Iterator[tuple[str, StatusReport]]:
        queue = {pull.queue_entry.head: pull for pull in listing.open if pull.queue_entry}
        for pull in listing.open:
            if report := self.evaluator.evaluate_pull_request(pull):
                yield pull.head, report
        for head in queue:
            # A queue can merge several entries on the last one's status, so it must cover them all.
            remaining, commit = dict(queue), head
            while (queued_pull := remaining.pop(commit, None)) and queued_pull.queue_entry:
                commit = queued_pull.queue_entry.base
                is_first = commit not in remaining
                if report := self.evaluator.evaluate_queue_entry(queued_pull, is_first):
                    yield head, report

    def _is_current(self, commit: str, report: StatusReport) -> bool:
        if commit in self._posted_reports:
            return self._posted_reports[commit] == report
        return self.forge.is_status_current(
            self._initial_statuses[commit], report.state, report.description
        )

    def _post_status(self, commit: str, report: StatusReport) -> None:
        was_successful = commit in self._successful_commits
        if report.state == "success":
            # Track it before posting: the write can succeed although its response is lost.
            self._successful_commits.add(commit)

        try:
            self.forge.post_status(commit, report.state, report.description, report.url)
        except ForgeError as error:
            # HTTP 422: this commit is missing or at its status limit. Continue with the others.
            if error.http_status != 422:
                raise
            warning = f"{shorten_id(commit)} still has a success status, so do not merge it. "
            self.result.problems.append(
                warning + error.message if was_successful else error.message
            )
        else:
            self.result.statuses += 1
        if report.state != "success":
            self._successful_commits.discard(commit)
        self._posted_reports[commit] = report

    def _post_comments(self, listing: PullRequestListing, reports: dict[str, StatusReport]) -> None:
        """Post the comments. The statuses are correct by now, so a failure here revokes none."""
        for pull in listing.open:
            report = self.evaluator.evaluate_pull_request(pull) or UNGOVERNED_REPORT
            body, posted_report = report.comment, reports.get(pull.head, report)
            if posted_report == STATUS_LIMIT_REPORT:
                body += f"\n\n{STATUS_LIMIT_REPORT.description}"
            elif report != UNGOVERNED_REPORT and posted_report.state != report.state:
                body += "\n\nAnother open pull request has this head, and holds its status back."
            elif report.is_update_only and not pull.comment:
                continue
            try:
                self.result.comments += self.forge.upsert_comment(pull, body)
                if reply := self.evaluator.build_reply(pull):
                    self.forge.post_reply(pull.number, reply)
                    self.result.comments += 1
            except ForgeError as error:
                self.result.problems.append(f"Could not comment on {pull.url}. {error.message}")
                if error.code != "forge-refused":
                    return

    def _revoke_successes(self) -> None:
        if not self._is_listed:
            heads = {
                pull.head
                for pull in self.forge.iter_open_pull_requests()
                if self.only_head in ("", pull.head)
            }
            self._successful_commits = {
                head
                for head in heads
                if (status := self.forge.get_status(head)) and status.is_success
            }
        failure_count = 0
        for commit in sorted(self._successful_commits):
            try:
                self.forge.post_status(
                    commit, CHECK_FAILED_REPORT.state, CHECK_FAILED_REPORT.description
                )
            except ForgeError as error:
                failure_count += error.code != "forge-refused"
                if failure_count == MAX_CLEANUP_FAILURES:
                    # The forge is down. The workflow's last step also revokes successes.
                    raise


def _parse_commented_head(pull: PullRequest) -> str:
    """Return the head that the gate comment names, or "".

    It is the only state that one run passes to the next.
    """
    match = re.match(
        rf"{COMMENT_MARKER} ([0-9a-f]{{40}})", pull.comment.body if pull.comment else ""
    )
    return match[1] if match else ""


def _is_blocked(report: StatusReport | None) -> bool:
    return report is not None and report.state in ("failure", "error")


def _select_worse(first: StatusReport, second: StatusReport) -> StatusReport:
    return max(first, second, key=lambda report: STATES_BY_SEVERITY.index(report.state))
