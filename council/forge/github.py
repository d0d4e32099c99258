"""The client for GitHub and GitHub Enterprise. One GraphQL query reads 50 pull requests."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any

import msgspec
from msgspec import Struct, field

from council.forge import environments, rulesets
from council.forge.client import (
    DRAFT_BODY_MARKER,
    GATE_WORKFLOW_FILE,
    STATUS_CONTEXT,
    BranchProtection,
    CommitStatus,
    Feedback,
    ForgeClient,
    MergeMethod,
    MergeQueueEntry,
    PullRequest,
    PullRequestListing,
    PushEvent,
    RawComment,
    RawPullRequest,
    RawStatus,
    RawUser,
    SetupRequest,
    TokenPrivileges,
    WorkflowRun,
    remove_draft_marker,
)
from council.forge.github_timeline import (
    TIMELINE_FRAGMENTS,
    TIMELINE_TYPES,
    ActorNode,
    TimelineNode,
    iter_feedback,
)
from council.forge.http import MAX_PAGES, ForgeError, build_page_limit_error

API_VERSION = "2026-03-10"
ENTERPRISE_API_VERSION = "2022-11-28"  # Enterprise Server before 3.21 has no other.
PULL_REQUESTS_QUERY = (
    """
query($owner: String!, $name: String!, $context: String!, $after: String, $start: Boolean!) {
  viewer { login }
  repository(owner: $owner, name: $name) {
    open: pullRequests(states: OPEN, first: 50, after: $after) {
      pageInfo { hasNextPage endCursor }
      nodes {
        ...pull
        ...feedback
        body isDraft
        mergeQueueEntry { baseCommit { oid } headCommit { ...commit } }
      }
    }
    closed: pullRequests(states: CLOSED, first: 20, orderBy: {field: UPDATED_AT, direction: DESC})
      @include(if: $start) { nodes { ...pull ...feedback } }
    merged: pullRequests(states: MERGED, first: 20, orderBy: {field: UPDATED_AT, direction: DESC})
      @include(if: $start) { nodes { ...pull } }
  }
}
fragment pull on PullRequest {
  number url baseRefName headRefName headRefOid isCrossRepository
  commits(last: 1) { nodes { commit { ...commit } } }
}
fragment commit on Commit {
  oid
  status { context(name: $context) { state description createdAt creator { ...actor } } }
}
fragment feedback on PullRequest { timelineItems(first: 100, itemTypes: TYPES) { ...timeline } }
""".replace("TYPES", TIMELINE_TYPES)
    + TIMELINE_FRAGMENTS
)
TIMELINE_QUERY = (
    """
query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) {
      timelineItems(first: 100, after: $after, itemTypes: TYPES) { ...timeline }
    }
  }
}
""".replace("TYPES", TIMELINE_TYPES)
    + TIMELINE_FRAGMENTS
)
MERGE_STATE_QUERY = """
query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) { id isMergeQueueEnabled isInMergeQueue mergeCommit { oid } }
  }
}
"""
DRAFT_MUTATION = """
mutation($id: ID!) { convertPullRequestToDraft(input: {pullRequestId: $id}) { clientMutationId } }
"""
READY_MUTATION = """
mutation($id: ID!) {
  markPullRequestReadyForReview(input: {pullRequestId: $id}) { clientMutationId }
}
"""
ENQUEUE_MUTATION = """
mutation($id: ID!, $head: GitObjectID!) {
  enqueuePullRequest(input: {pullRequestId: $id, expectedHeadOid: $head}) { clientMutationId }
}
"""
EXCESS_PERMISSIONS_BY_SCOPE = {
    "repo": "post the gate's status",
    "public_repo": "post the gate's status",
    "repo:status": "post the gate's status",
    "workflow": "edit workflows",
}


class _PageInfo(Struct, rename="camel"):
    has_next_page: bool = False
    end_cursor: str | None = None


class _Connection[T](Struct):
    nodes: list[T] = field(default_factory=list)
    page_info: _PageInfo = field(name="pageInfo", default_factory=_PageInfo)


class _StatusContextNode(Struct, rename="camel"):
    state: str
    description: str | None
    created_at: datetime
    creator: ActorNode | None


class _CommitNode(Struct):
    oid: str
    status: dict[str, _StatusContextNode | None] | None = None

    @property
    def gate_status(self) -> CommitStatus | None:
        if not (node := (self.status or {}).get("context")):
            return None
        creator = node.creator.account if node.creator else ""
        return CommitStatus(node.state.lower(), node.description or "", creator, node.created_at)


class _QueueEntryNode(Struct, rename="camel"):
    base_commit: _CommitNode | None
    head_commit: _CommitNode | None


class _PullRequestNode(Struct, rename="camel"):
    number: int
    url: str
    base_ref_name: str
    head_ref_name: str
    head_ref_oid: str
    is_cross_repository: bool
    commits: _Connection[dict[str, _CommitNode]]
    timeline_items: _Connection[TimelineNode] = field(default_factory=_Connection)
    body: str = ""
    is_draft: bool = False
    merge_queue_entry: _QueueEntryNode | None = None


class _RepositoryNode(Struct):
    open: _Connection[_PullRequestNode]
    closed: _Connection[_PullRequestNode] = field(default_factory=_Connection)
    merged: _Connection[_PullRequestNode] = field(default_factory=_Connection)


class _PullRequestsData(Struct):
    viewer: RawUser
    repository: _RepositoryNode


class _MergeStateNode(Struct, rename="camel"):
    id: str
    is_merge_queue_enabled: bool
    is_in_merge_queue: bool
    merge_commit: _CommitNode | None


class _WorkflowRuns(Struct):
    workflow_runs: list[WorkflowRun]


class _GraphQLResponse(Struct):
    data: Any = None
    errors: list[dict[str, Any]] = field(default_factory=list)


class _ActivityEvent(Struct):
    after: str
    timestamp: datetime
    actor: RawUser | None


def select_api_version(api_url: str) -> str:
    """Return the newest REST API version that every server at such an `api_url` has."""
    return ENTERPRISE_API_VERSION if api_url.endswith("/api/v3") else API_VERSION


class GitHub(ForgeClient):
    name = "GitHub"
    topics_field = "names"

    @cached_property
    def login(self) -> str:
        # The REST endpoint /user rejects app tokens, which include the workflow's token.
        return self._execute_graphql("query { viewer { login } }", dict[str, RawUser])[
            "viewer"
        ].login

    def list_pull_requests(self) -> PullRequestListing:
        listing, after = PullRequestListing([], []), None
        for _ in range(MAX_PAGES):
            page = self._execute_graphql(
                PULL_REQUESTS_QUERY,
                _PullRequestsData,
                **self._repository_variables,
                context=STATUS_CONTEXT,
                after=after,
                start=after is None,
            )
            self.login = page.viewer.login
            listing.open.extend(map(self._convert_pull_request, page.repository.open.nodes))
            for connection in (page.repository.closed, page.repository.merged):
                listing.closed.extend(map(self._convert_pull_request, connection.nodes))
            if not page.repository.open.page_info.has_next_page:
                return listing
            after = page.repository.open.page_info.end_cursor
        raise build_page_limit_error("pull requests")

    def iter_open_pull_requests(self) -> Iterator[PullRequest]:
        return (
            raw_pull.to_pull_request()
            for raw_pull in self.http.iter_linked_pages("/pulls", RawPullRequest, state="open")
        )

    def list_feedback(self, number: int) -> list[Feedback]:
        return self._read_timeline(number, self._load_timeline_page(number, None))

    def set_draft(self, number: int, is_draft: bool) -> None:
        path = f"/pulls/{number}"
        raw_pull = self.http.get_json(path, RawPullRequest)
        body = remove_draft_marker(raw_pull.body or "")
        # The marker is added first and removed last, so that no draft of Council's lacks it.
        if is_draft:
            self.http.send_request("PATCH", path, {"body": body + DRAFT_BODY_MARKER})
        if raw_pull.draft != is_draft:
            mutation = DRAFT_MUTATION if is_draft else READY_MUTATION
            self._execute_graphql(mutation, dict[str, Any], id=raw_pull.node_id)
        if not is_draft:
            self.http.send_request("PATCH", path, {"body": body})

    def get_merge_commit(self, pull: PullRequest) -> str | None:
        # From API version 2026-03-10, REST has no `merge_commit_sha`.
        commit = self._get_merge_state(pull.number).merge_commit
        return commit.oid if commit else None

    def iter_pushes(self, branch: str) -> Iterator[PushEvent]:
        for event in self.http.iter_linked_pages(
            "/activity", _ActivityEvent, ref=f"refs/heads/{branch}"
        ):
            yield PushEvent(event.after, event.timestamp, event.actor.login if event.actor else "")

    def find_pull_request(self, branch: str, target: str) -> PullRequest | None:
        head = f"{self._repository_variables['owner']}:{branch}"
        pulls = self.http.iter_linked_pages(
            "/pulls", RawPullRequest, state="open", head=head, base=target
        )
        return next((raw_pull.to_pull_request() for raw_pull in pulls), None)

    def find_merged_pull_request(self, commit: str) -> PullRequest | None:
        pulls = self.http.iter_linked_pages(f"/commits/{commit}/pulls", RawPullRequest)
        return next((raw_pull.to_pull_request() for raw_pull in pulls if raw_pull.merged_at), None)

    def merge_pull_request(self, pull: PullRequest, method: MergeMethod) -> str | None:
        queue = self._get_merge_state(pull.number)
        if queue.is_merge_queue_enabled:
            if not queue.is_in_merge_queue:
                self._execute_graphql(ENQUEUE_MUTATION, dict[str, Any], id=queue.id, head=pull.head)
            return None
        body = {"sha": pull.head, "merge_method": method}
        self.http.send_write(
            "PUT", f"/pulls/{pull.number}/merge", body, lambda: self.get_merge_commit(pull)
        )
        return self.get_merge_commit(pull) or ""

    def dispatch_workflow(self, default_branch: str) -> None:
        self.http.send_write("POST", "/dispatches", {"event_type": "council"})

    def get_branch_protection(self, branch: str) -> BranchProtection:
        return rulesets.get_branch_protection(self.http, branch)

    def plan_setup(
        self,
        record_branch: str,
        governed: Sequence[str],
        app_id: int | None,
        is_advisory: bool = False,
    ) -> list[SetupRequest]:
        return list(
            rulesets.iter_setup_requests(self.http, record_branch, governed, app_id, is_advisory)
        )

    def plan_removal(self) -> list[SetupRequest]:
        return list(rulesets.iter_removal_requests(self.http))

    def find_last_run(self) -> WorkflowRun | None:
        path = f"/actions/workflows/{GATE_WORKFLOW_FILE}/runs"
        try:
            runs = self.http.get_json(path, _WorkflowRuns, per_page=100).workflow_runs
        except ForgeError as error:
            if error.http_status not in (403, 404):  # The token may not read Actions.
                raise
            return None
        return next((r for r in runs if r.conclusion not in (None, "skipped", "cancelled")), None)

    def plan_seats_setup(self, default_branch: str) -> list[SetupRequest]:
        return list(environments.plan_seats_settings(self.http, default_branch))

    def iter_misconfigurations(self, governed: Sequence[str]) -> Iterator[tuple[str, str]]:
        return rulesets.iter_misconfigurations(self.http, governed)

    def get_token_privileges(self) -> TokenPrivileges:
        response = self.http.send_request("GET", "")
        scopes = response.headers.get("x-oauth-scopes")
        if scopes is None:  # GitHub lists no scopes for a fine-grained or app token.
            is_admin = rulesets.can_actions_open_pull_requests(self.http) is not None
            return TokenPrivileges(
                ["reach the repository's administration"] if is_admin else [], False
            )
        excess = {
            EXCESS_PERMISSIONS_BY_SCOPE[scope]
            for scope in scopes.replace(",", " ").split()
            if scope in EXCESS_PERMISSIONS_BY_SCOPE
        }
        if (
            self.http.decode_response(response, dict[str, Any]).get("permissions", {}).get("admin")
            and excess
        ):
            excess.add("change the rulesets")
        return TokenPrivileges(sorted(excess), True)

    def _build_headers(self) -> dict[str, str]:
        return {
            "Accept": "application/vnd.github+json",
            "X-GitHub-Api-Version": select_api_version(self.config.api_url),
        }

    def _get_merge_state(self, number: int) -> _MergeStateNode:
        response_type = dict[str, dict[str, _MergeStateNode]]
        return self._execute_graphql(
            MERGE_STATE_QUERY, response_type, **self._repository_variables, number=number
        )["repository"]["pullRequest"]

    def _load_timeline_page(self, number: int, after: str | None) -> _Connection[TimelineNode]:
        response_type = dict[str, dict[str, dict[str, _Connection[TimelineNode]]]]
        return self._execute_graphql(
            TIMELINE_QUERY, response_type, **self._repository_variables, number=number, after=after
        )["repository"]["pullRequest"]["timelineItems"]

    def _read_timeline(self, number: int, page: _Connection[TimelineNode]) -> list[Feedback]:
        """Return the feedback in `page` and in every page after it."""
        feedback: list[Feedback] = []
        for _ in range(MAX_PAGES):
            feedback += iter_feedback(page.nodes)
            if not page.page_info.has_next_page:
                return feedback
            page = self._load_timeline_page(number, page.page_info.end_cursor)
        raise build_page_limit_error("comments and reviews")

    def _iter_raw_statuses(self, commit: str) -> Iterable[RawStatus]:
        return self.http.iter_linked_pages(f"/commits/{commit}/statuses", RawStatus)

    def _iter_raw_comments(self, number: int) -> Iterable[RawComment]:
        return self.http.iter_linked_pages(f"/issues/{number}/comments", RawComment)

    @property
    def _repository_variables(self) -> dict[str, str]:
        return dict(zip(("owner", "name"), self.config.repository.split("/"), strict=True))

    def _convert_pull_request(self, node: _PullRequestNode) -> PullRequest:
        head = node.head_ref_oid
        # The last commit listed is not always the head, as in a very long pull request.
        head_nodes = [item["commit"] for item in node.commits.nodes if item["commit"].oid == head]
        status = head_nodes[0].gate_status if head_nodes else self.get_status(head)
        feedback = self._read_timeline(node.number, node.timeline_items)
        queue_entry, entry = None, node.merge_queue_entry
        if entry and entry.head_commit and entry.base_commit:
            queue_entry = MergeQueueEntry(
                entry.head_commit.oid, entry.base_commit.oid, entry.head_commit.gate_status
            )
        return PullRequest(
            node.number,
            head,
            node.base_ref_name,
            node.url,
            status,
            self._find_own_comment(feedback),
            queue_entry,
            branch="" if node.is_cross_repository else node.head_ref_name,
            is_draft=node.is_draft,
            has_draft_marker=DRAFT_BODY_MARKER.strip() in node.body,
            feedback=feedback,
        )

    def _execute_graphql[T](self, query: str, response_type: type[T], **variables: object) -> T:
        url = self.config.api_url.removesuffix("/v3") + "/graphql"
        body = {"query": query, "variables": variables}
        response = self.http.send_request("POST", url, body, is_idempotent="mutation(" not in query)
        result = self.http.decode_response(response, _GraphQLResponse)
        # A partial response could omit a pull request whose status must change to failure (G7).
        if result.errors:
            message = self.http.sanitize_text(
                " ".join(str(e.get("message")) for e in result.errors)
            )
            raise ForgeError(
                "forge-refused", f"GitHub refused a query: {message}", "council doctor"
            )
        try:
            return msgspec.convert(result.data, response_type, strict=False)
        except msgspec.ValidationError as error:
            message = f"GitHub's response does not match its GraphQL schema: {error}"
            raise ForgeError("forge-reply", message, "Try again later.") from None
