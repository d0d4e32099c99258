"""The client for Gitea and Forgejo, which share an API."""

import itertools
import time
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from council.errors import BadInput
from council.forge import branch_protections
from council.forge.client import (
    DRAFT_TITLE_PREFIX,
    GATE_WORKFLOW_FILE,
    SETUP_COMMAND,
    STATUS_CONTEXT,
    BranchProtection,
    Feedback,
    FeedbackKind,
    ForgeClient,
    MergeMethod,
    PullRequest,
    PullRequestListing,
    PushEvent,
    RawComment,
    RawPullRequest,
    RawStatus,
    RawUser,
    SetupRequest,
    TokenPrivileges,
    get_login,
)
from council.forge.http import ForgeError

CLOSED_PULL_REQUEST_LIMIT = 20  # Includes merged pull requests.
_KINDS_BY_REVIEW_STATE: dict[str, FeedbackKind] = {
    "APPROVED": "approval",
    "REQUEST_CHANGES": "changes-requested",
    "COMMENT": "comment",
}


class _RawReview(Struct):
    state: str
    submitted_at: datetime
    body: str = ""
    user: RawUser | None = None


class _FeedEvent(Struct):
    id: int
    op_type: str
    ref_name: str
    created: datetime
    content: str
    act_user: RawUser | None = None


class _HeadCommit(Struct, rename="pascal"):
    sha1: str


class _PushContent(Struct, rename="pascal"):
    head_commit: _HeadCommit | None = None


class _RawBranch(Struct):
    protected: bool
    enable_status_check: bool
    status_check_contexts: list[str] | None
    user_can_push: bool


class Gitea(ForgeClient):
    name = "Gitea"
    topics_field = "topics"

    @cached_property
    def login(self) -> str:
        return self.http.get_json(f"{self.config.api_url}/user", RawUser).login

    def list_pull_requests(self) -> PullRequestListing:
        open_pulls = list(self._iter_open_raw_pulls())
        closed_pulls = self.http.get_json(
            "/pulls",
            list[RawPullRequest],
            state="closed",
            sort="recentupdate",
            limit=CLOSED_PULL_REQUEST_LIMIT,
        )
        return PullRequestListing(
            [self._load_details(raw_pull) for raw_pull in open_pulls],
            [self._load_details(raw_pull) for raw_pull in closed_pulls if raw_pull.head.sha],
        )

    def iter_open_pull_requests(self) -> Iterator[PullRequest]:
        return (raw_pull.to_pull_request() for raw_pull in self._iter_open_raw_pulls())

    def list_feedback(self, number: int) -> list[Feedback]:
        """A review counts even if it is dismissed, since the API does not say who dismissed it."""
        reviews = self.http.iter_numbered_pages(f"/pulls/{number}/reviews", _RawReview)
        return [raw.to_feedback() for raw in self._iter_raw_comments(number)] + [
            Feedback(get_login(review.user), review.submitted_at, kind, review.body)
            for review in reviews
            if (kind := _KINDS_BY_REVIEW_STATE.get(review.state))
        ]

    def set_draft(self, number: int, is_draft: bool) -> None:
        """A draft is a pull request whose title has a work-in-progress prefix."""
        path = f"/pulls/{number}"
        title = self.http.get_json(path, RawPullRequest).title.removeprefix(DRAFT_TITLE_PREFIX)
        body = {"title": DRAFT_TITLE_PREFIX + title if is_draft else title}
        response = self.http.send_request("PATCH", path, body)
        if is_draft and not self.http.decode_response(response, RawPullRequest).draft:
            raise ForgeError(
                "forge-refused",
                "The server does not treat the title prefix `WIP:` as a draft.",
                "Add `WIP:` to WORK_IN_PROGRESS_PREFIXES in its configuration.",
            )

    def iter_pushes(self, branch: str) -> Iterator[PushEvent]:
        events = self.http.iter_numbered_pages("/activities/feeds", _FeedEvent)
        # The feed is sorted by whole seconds, so sort by id within each second.
        for _, same_second_events in itertools.groupby(events, lambda event: event.created):
            for event in sorted(same_second_events, key=lambda event: -event.id):
                is_branch_push = (event.op_type, event.ref_name) == (
                    "commit_repo",
                    f"refs/heads/{branch}",
                )
                if is_branch_push and (head := _parse_pushed_head(event)):
                    yield PushEvent(
                        head, event.created, event.act_user.login if event.act_user else ""
                    )

    def find_pull_request(self, branch: str, target: str) -> PullRequest | None:
        for raw_pull in self.http.iter_numbered_pages(
            "/pulls", RawPullRequest, state="open", base_branch=target
        ):
            pull = raw_pull.to_pull_request()
            if branch and (pull.branch, pull.target) == (branch, target):
                return pull
        return None

    def find_merged_pull_request(self, commit: str) -> PullRequest | None:
        raw_pull = self.http.find_json(f"/commits/{commit}/pull", RawPullRequest)
        return raw_pull.to_pull_request() if raw_pull else None

    def merge_pull_request(self, pull: PullRequest, method: MergeMethod) -> str | None:
        path, body = f"/pulls/{pull.number}/merge", {"Do": method, "head_commit_id": pull.head}
        deadline = time.monotonic() + self.http.timeout
        while True:
            try:
                self.http.send_write("POST", path, body, lambda: self.get_merge_commit(pull))
                return self.get_merge_commit(pull) or ""
            except ForgeError as error:
                # Gitea returns this error while its conflict check is running.
                if "try again later" not in error.message or time.monotonic() > deadline:
                    raise
            time.sleep(0.5)

    def dispatch_workflow(self, default_branch: str) -> None:
        path = f"/actions/workflows/{GATE_WORKFLOW_FILE}/dispatches"
        self.http.send_write("POST", path, {"ref": default_branch})

    def get_branch_protection(self, branch: str) -> BranchProtection:
        """Read the branch endpoint, because only an administrator may read the rule."""
        raw_branch = self.http.find_json(f"/branches/{quote(branch)}", _RawBranch)
        if raw_branch is None or not raw_branch.protected:
            return BranchProtection()
        requires_status = raw_branch.enable_status_check and STATUS_CONTEXT in (
            raw_branch.status_check_contexts or []
        )
        allows_force_push = (branch_protections.find_rule(self.http, branch) or {}).get(
            "enable_force_push"
        )
        return BranchProtection(
            append_only=not allows_force_push,
            gated=requires_status and not raw_branch.user_can_push,
        )

    def plan_setup(
        self,
        record_branch: str,
        governed: Sequence[str],
        app_id: int | None,
        is_advisory: bool = False,
    ) -> list[SetupRequest]:
        if app_id:
            raise BadInput(
                "no-apps", "Gitea and Forgejo cannot pin a status to an app.", "Leave out --app."
            )
        return branch_protections.plan_setup(self.http, record_branch, governed, is_advisory)

    def plan_removal(self) -> list[SetupRequest]:
        return branch_protections.plan_removal(self.http)

    def plan_seats_setup(self, default_branch: str) -> list[SetupRequest]:
        raise BadInput(
            "no-environments",
            "Gitea and Forgejo give secrets to the workflows of every branch, so any writer could "
            "read the seats' keys.",
            "Leave out --seats, and run `council attend --all` as a service. See docs/seats.md.",
        )

    def iter_misconfigurations(self, governed: Sequence[str]) -> Iterator[tuple[str, str]]:
        for branch in governed:
            rule = branch_protections.find_rule(self.http, branch) or {}
            if rule.get(branch_protections.UNPROTECTED_FILES_FIELD):
                message = f"Any writer can push changes to the unprotected files of {branch}."
                yield message, SETUP_COMMAND
            if rule.get("block_admin_merge_override") is False:
                yield (
                    f"Administrators can merge into {branch} without passing the gate.",
                    SETUP_COMMAND,
                )

    def get_token_privileges(self) -> TokenPrivileges:
        is_admin = self.http.get_json("", dict[str, Any]).get("permissions", {}).get("admin")
        return TokenPrivileges(["change the branch protection"] if is_admin else [], True)

    def _iter_raw_statuses(self, commit: str) -> Iterable[RawStatus]:
        return self.http.iter_numbered_pages(
            f"/commits/{commit}/statuses", RawStatus, sort="leastindex"
        )

    def _iter_raw_comments(self, number: int) -> Iterable[RawComment]:
        return self.http.get_json(f"/issues/{number}/comments", list[RawComment])  # Not paginated.

    def _iter_open_raw_pulls(self) -> Iterator[RawPullRequest]:
        # Oldest first, so that a pull request opened concurrently does not shift the pages.
        raw_pulls = self.http.iter_numbered_pages(
            "/pulls", RawPullRequest, state="open", sort="oldest"
        )
        # A pull request whose head commit is missing cannot be merged.
        return (raw_pull for raw_pull in raw_pulls if raw_pull.head.sha)

    def _load_details(self, raw_pull: RawPullRequest) -> PullRequest:
        feedback = [] if raw_pull.merged_at else self.list_feedback(raw_pull.number)
        return replace(
            raw_pull.to_pull_request(),
            status=self.get_status(raw_pull.head.sha),
            comment=self._find_own_comment(feedback),
            feedback=feedback,
        )


def _parse_pushed_head(event: _FeedEvent) -> str:
    """Return the head after a push, or "" for a branch creation, whose event has no content."""
    try:
        head = msgspec.json.decode(event.content, type=_PushContent).head_commit
    except msgspec.DecodeError:
        return ""
    return head.sha1 if head else ""
