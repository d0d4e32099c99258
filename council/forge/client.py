"""The abstract forge client, its data types, and the operations that all forges share."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, ClassVar, Literal, Self

from msgspec import Struct, field

from council.forge.http import ForgeError, HttpClient
from council.forge.remote_config import ForgeConfig

STATUS_CONTEXT = "council/gate"
MARKER_PREFIX = "<!-- council/"
COMMENT_MARKER = f"{MARKER_PREFIX}gate"
# What marks a draft as Council's (G7). Only a writer or the author can edit a body or a title.
DRAFT_BODY_MARKER = f"\n\n{MARKER_PREFIX}draft -->"
DRAFT_TITLE_PREFIX = "WIP: [council] "
GATE_WORKFLOW_FILE = "council-gate.yml"
SETUP_COMMAND = "council github setup"
ADVISORY_TOPIC = "council-advisory"
"""The repository topic that marks G10. Any reader sees it, and a writer cannot set it."""
DELETED_USER_LOGIN = "ghost"
MAX_DESCRIPTION_LENGTH = 140
MAX_COMMENT_BYTES = 60_000  # GitHub's limit is 65,536 characters.
type MergeMethod = Literal["merge", "squash", "rebase"]
type FeedbackKind = Literal["comment", "approval", "changes-requested", "dismissal", "tampered"]


class CommitStatus(Struct, frozen=True):
    """One `council/gate` commit status. The server sets `creator` and `created_at`."""

    state: str
    description: str
    creator: str
    created_at: datetime

    @property
    def is_success(self) -> bool:
        return self.state == "success"


class PullRequestComment(Struct, frozen=True):
    id: int
    body: str


class Feedback(Struct, frozen=True):
    """A comment or a review on a pull request. `comment_id` is 0 unless it is a comment.

    `dismissal` is its author's withdrawal of a request for changes. `tampered` is a comment that
    another account edited or deleted.
    """

    author: str
    created_at: datetime
    kind: FeedbackKind
    body: str = ""
    is_edited: bool = False
    comment_id: int = 0


class MergeQueueEntry(Struct, frozen=True):
    """The commit that a merge queue would land for a pull request, on top of `base`."""

    head: str
    base: str
    status: CommitStatus | None


class PullRequest(Struct, frozen=True):
    """A pull request. `branch` is empty if the head is in a fork.

    Only `list_pull_requests` sets `status`, `comment`, `queue_entry` and `feedback`, and it may
    omit `author` and `title`. `has_draft_marker` means that Council made it a draft (G7).
    """

    number: int
    head: str
    target: str
    url: str
    status: CommitStatus | None = None
    comment: PullRequestComment | None = None
    queue_entry: MergeQueueEntry | None = None
    author: str = ""
    title: str = ""
    body: str = ""
    branch: str = ""
    is_draft: bool = False
    has_draft_marker: bool = False
    feedback: Sequence[Feedback] = ()


class PullRequestListing(Struct, frozen=True):
    """Open pull requests, and recently closed or merged ones, whose heads can be reused."""

    open: list[PullRequest]
    closed: list[PullRequest]


class PushEvent(Struct, frozen=True):
    """An update of a branch to `head`, by a push or a merge, with the server's timestamp."""

    head: str
    pushed_at: datetime
    actor: str


class BranchProtection(Struct, frozen=True):
    """What the host enforces on a branch."""

    append_only: bool = False
    linear: bool = False
    gated: bool = False
    app_id: int | None = None  # The only app whose status satisfies the rule.


class TokenPrivileges(Struct, frozen=True):
    """A token's permissions beyond what a member needs.

    `is_complete` is False if the forge does not list the token's permissions.
    """

    excess_permissions: list[str]
    is_complete: bool


class SetupRequest(Struct, frozen=True):
    """One HTTP request of `github setup`. An empty `method` means that none is needed.

    With `conflict_advice`, an HTTP 409 skips this request, and that advice is shown.
    """

    description: str
    method: str = ""
    path: str = ""
    body: dict[str, Any] = field(default_factory=dict)
    conflict_advice: str = ""


class WorkflowRun(Struct, frozen=True):
    """A run of the gate workflow. `conclusion` is None until it has completed."""

    created_at: datetime
    conclusion: str | None = None


class RawUser(Struct):
    login: str


class RawRepositoryId(Struct):
    id: int


class RawRef(Struct):
    ref: str
    sha: str
    repo: RawRepositoryId | None = None  # None if the fork was deleted.


class RawPullRequest(Struct):
    """A pull request, as both REST APIs return it."""

    number: int
    html_url: str
    head: RawRef
    base: RawRef
    state: str
    merged_at: datetime | None = None
    merge_commit_sha: str | None = None
    comments: int = 0
    user: RawUser | None = None
    title: str = ""
    body: str | None = None
    draft: bool = False
    node_id: str = ""

    def to_pull_request(self) -> PullRequest:
        return PullRequest(
            self.number,
            self.head.sha,
            self.base.ref,
            self.html_url,
            author=get_login(self.user) or DELETED_USER_LOGIN,
            title=self.title.removeprefix(DRAFT_TITLE_PREFIX),
            body=remove_draft_marker(self.body or ""),
            branch=self.head.ref if self.head.repo == self.base.repo else "",
            is_draft=self.draft,
            has_draft_marker=self.title.startswith(DRAFT_TITLE_PREFIX)
            or DRAFT_BODY_MARKER.strip() in (self.body or ""),
        )


class _RawRepository(Struct):
    default_branch: str


class RawComment(Struct):
    id: int
    created_at: datetime
    updated_at: datetime
    body: str = ""
    user: RawUser | None = None

    def to_feedback(self) -> Feedback:
        is_edited = self.updated_at != self.created_at
        return Feedback(
            get_login(self.user), self.created_at, "comment", self.body, is_edited, self.id
        )


class RawStatus(Struct):
    id: int
    context: str
    created_at: datetime
    description: str | None = None
    creator: RawUser | None = None
    state: str = ""
    status: str = ""  # Gitea's name for `state`


class ForgeClient(ABC):
    """A client for one repository on a forge. A failed request raises `ForgeError`."""

    name: ClassVar[str]
    topics_field: ClassVar[str]
    config: ForgeConfig

    def __init__(self, config: ForgeConfig, timeout: float = 60) -> None:
        self.config = config
        self.http = HttpClient(config, timeout, self._build_headers())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.http.close()

    @property
    @abstractmethod
    def login(self) -> str:
        """The login of the account that the token authenticates."""

    @abstractmethod
    def list_pull_requests(self) -> PullRequestListing:
        """Return open and recently closed pull requests, with their statuses and comments."""

    @abstractmethod
    def iter_open_pull_requests(self) -> Iterator[PullRequest]:
        """Yield open pull requests from the REST API, without statuses or comments."""

    @abstractmethod
    def list_feedback(self, number: int) -> list[Feedback]:
        """Return the comments and reviews of pull request `number`."""

    @abstractmethod
    def set_draft(self, number: int, is_draft: bool) -> None:
        """Make pull request `number` a draft with Council's marker, or undo both (G7)."""

    @abstractmethod
    def iter_pushes(self, branch: str) -> Iterator[PushEvent]:
        """Yield the pushes to `branch`, newest first (G6). Pages are requested lazily."""

    @abstractmethod
    def find_pull_request(self, branch: str, target: str) -> PullRequest | None:
        """Return the open pull request from this repository's `branch` to `target`, or None."""

    @abstractmethod
    def find_merged_pull_request(self, commit: str) -> PullRequest | None:
        """Return the merged pull request that introduced `commit`, or None."""

    @abstractmethod
    def merge_pull_request(self, pull: PullRequest, method: MergeMethod) -> str | None:
        """Merge exactly `pull.head`. Return the target's new head, or None if it was queued."""

    @abstractmethod
    def dispatch_workflow(self, default_branch: str) -> None:
        """Trigger a run of the gate workflow."""

    @abstractmethod
    def get_branch_protection(self, branch: str) -> BranchProtection:
        """Return the protection that the forge enforces on `branch`."""

    @abstractmethod
    def plan_setup(
        self,
        record_branch: str,
        governed: Sequence[str],
        app_id: int | None,
        is_advisory: bool = False,
    ) -> list[SetupRequest]:
        """Return the requests that protect the branches. `governed[0]` is the default branch.

        With `is_advisory`, only `record_branch` is protected (G10).
        """

    @abstractmethod
    def plan_removal(self) -> list[SetupRequest]:
        """Return the requests that undo every earlier set-up."""

    @abstractmethod
    def plan_seats_setup(self, default_branch: str) -> list[SetupRequest]:
        """Return the requests that keep the seats' secrets from all but `default_branch`.

        Raise `BadInput` if the forge cannot do that.
        """

    @abstractmethod
    def get_token_privileges(self) -> TokenPrivileges:
        """Return the token's permissions beyond what a member needs."""

    @abstractmethod
    def iter_misconfigurations(self, governed: Sequence[str]) -> Iterator[tuple[str, str]]:
        """Yield (message, fix) for each setting that weakens or disables the gate.

        Missing branch protection is reported by `get_branch_protection` instead.
        """

    @abstractmethod
    def _iter_raw_statuses(self, commit: str) -> Iterable[RawStatus]: ...

    @abstractmethod
    def _iter_raw_comments(self, number: int) -> Iterable[RawComment]: ...

    def _build_headers(self) -> dict[str, str]:
        return {}

    def find_last_run(self) -> WorkflowRun | None:
        """Return the last run of the gate workflow that ran a job, or None if that is unknown."""
        return None

    def is_advisory(self) -> bool:
        """Return whether an administrator chose advisory enforcement (G10)."""
        return ADVISORY_TOPIC in self._list_topics()

    def plan_advisory_topic(self, is_advisory: bool) -> list[SetupRequest]:
        """Return the request that adds or removes `ADVISORY_TOPIC`, if one applies."""
        topics = self._list_topics() if self.config.token else []
        description = f"{'Add' if is_advisory else 'Remove'} the topic {ADVISORY_TOPIC}"
        if (ADVISORY_TOPIC in topics) == is_advisory:
            return [SetupRequest(description)] if is_advisory else []
        body = {self.topics_field: sorted({*topics} ^ {ADVISORY_TOPIC})}
        return [SetupRequest(description, "PUT", "/topics", body)]

    def _list_topics(self) -> list[str]:
        return self.http.get_json("/topics", dict[str, list[str] | None])[self.topics_field] or []

    def get_server_time(self) -> datetime:
        """Return the current time by the server's clock."""
        return self.http.get_server_time()

    def get_default_branch(self) -> str:
        """Return the default branch, whose copy of the gate workflow runs."""
        return self.http.get_json("", _RawRepository).default_branch

    def list_statuses(self, commit: str) -> list[CommitStatus]:
        """Return every `council/gate` status of `commit`, newest first."""
        try:
            raw_statuses = sorted(self._iter_raw_statuses(commit), key=lambda raw: -raw.id)
        except ForgeError as error:
            if error.http_status not in (404, 422):  # These mean that the commit was pruned.
                raise
            raw_statuses = []
        return [
            CommitStatus(
                raw.state or raw.status,
                raw.description or "",
                get_login(raw.creator),
                raw.created_at,
            )
            for raw in raw_statuses
            if raw.context.lower() == STATUS_CONTEXT  # GitHub ignores a context's letter case.
        ]

    def get_status(self, commit: str) -> CommitStatus | None:
        """Return the latest `council/gate` status of `commit`, or None."""
        return next(iter(self.list_statuses(commit)), None)

    def is_status_current(self, status: CommitStatus | None, state: str, description: str) -> bool:
        """Return whether this account posted `status` with this `state` and `description`."""
        expected = (state, _normalize_description(description), self.login)
        return status is not None and (status.state, status.description, status.creator) == expected

    def post_status(self, commit: str, state: str, description: str, url: str = "") -> None:
        """Post a `council/gate` status on `commit`, linking to `url` if given."""
        body = {
            "context": STATUS_CONTEXT,
            "state": state,
            "description": _normalize_description(description),
        }
        self.http.send_write(
            "POST",
            f"/statuses/{commit}",
            body | ({"target_url": url} if url else {}),
            is_applied=lambda: self.is_status_current(self.get_status(commit), state, description),
        )

    def find_comment(self, number: int) -> PullRequestComment | None:
        """Return this account's gate comment on pull request `number`, or None."""
        return self._find_own_comment(raw.to_feedback() for raw in self._iter_raw_comments(number))

    def post_reply(self, number: int, body: str) -> None:
        """Add a comment to pull request `number`. If the response is lost, it is not resent."""
        self.http.send_write("POST", f"/issues/{number}/comments", {"body": body})

    def upsert_comment(self, pull: PullRequest, body: str) -> bool:
        """Create or update the gate comment, and return whether it changed.

        `body` must start with `COMMENT_MARKER`.
        """
        if pull.comment is None:
            path = f"/issues/{pull.number}/comments"
            self.http.send_write(
                "POST", path, {"body": body}, is_applied=lambda: self.find_comment(pull.number)
            )
        elif pull.comment.body.strip() != body.strip():
            self.http.send_request("PATCH", f"/issues/comments/{pull.comment.id}", {"body": body})
        else:
            return False
        return True

    def open_pull_request(self, branch: str, target: str, title: str, body: str) -> PullRequest:
        """Return the open pull request from `branch` to `target`, creating it if necessary."""
        if pull := self.find_pull_request(branch, target):
            return pull
        fields = {"head": branch, "base": target, "title": title[:255], "body": body}
        self.http.send_write(
            "POST", "/pulls", fields, is_applied=lambda: self.find_pull_request(branch, target)
        )
        if pull := self.find_pull_request(branch, target):
            return pull
        raise ForgeError(
            "forge-reply",
            f"The forge does not list the new pull request from `{branch}` to `{target}`.",
            f"Check the pull requests at {self.config.web_url}.",
        )

    def apply_setup_request(self, request: SetupRequest, is_applied: Callable[[], object]) -> None:
        """Send `request`. If the response is lost, resend it only if `is_applied()` is false."""
        self.http.send_write(request.method, request.path, request.body or None, is_applied)

    def get_open_pull_request(self, number: int) -> PullRequest | None:
        """Return pull request `number`, or None if it is not open."""
        raw_pull = self.http.get_json(f"/pulls/{number}", RawPullRequest)
        return raw_pull.to_pull_request() if raw_pull.state == "open" else None

    def retarget_pull_request(self, pull: PullRequest, target: str) -> None:
        """Change the base branch of `pull` to `target`."""
        self.http.send_request("PATCH", f"/pulls/{pull.number}", {"base": target})

    def get_merge_commit(self, pull: PullRequest) -> str | None:
        """Return the commit that merged `pull`, or None if it is not merged."""
        raw_pull = self.http.get_json(f"/pulls/{pull.number}", RawPullRequest)
        return raw_pull.merge_commit_sha if raw_pull.merged_at else None

    def is_merged(self, number: int) -> bool:
        """Return whether pull request `number` was merged."""
        return bool(self.http.get_json(f"/pulls/{number}", RawPullRequest).merged_at)

    def _find_own_comment(self, comments: Iterable[Feedback]) -> PullRequestComment | None:
        """Return the gate comment. Anyone can copy the marker, so the author must match too."""
        own_comments = (
            comment
            for comment in comments
            if comment.comment_id
            and comment.body.startswith(COMMENT_MARKER)
            and comment.author == self.login
        )
        return next(
            (PullRequestComment(comment.comment_id, comment.body) for comment in own_comments), None
        )


def remove_draft_marker(body: str) -> str:
    """Return `body` without `DRAFT_BODY_MARKER`, whose newlines an editor may have changed."""
    return body.replace(DRAFT_BODY_MARKER, "").replace(DRAFT_BODY_MARKER.strip(), "")


def get_login(user: RawUser | None) -> str:
    return user.login if user else ""


def _normalize_description(description: str) -> str:
    """Truncate `description` and remove four-byte characters, as GitHub requires."""
    text = " ".join(re.sub(r"[^\x20-\ud7ff\ue000-\uffff]", " ", description).split())
    return text if len(text) <= MAX_DESCRIPTION_LENGTH else text[: MAX_DESCRIPTION_LENGTH - 1] + "…"
