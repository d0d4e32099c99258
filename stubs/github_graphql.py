"""The GitHub stub's state, as objects of GitHub's GraphQL schema."""

from stubs.github_state import build_actor_node


def build_root(github, login):
    """Return the root value for a query by `login`. Resolver keywords come from the schema."""

    def resolve_pull_requests(_, states, **page):
        step = -1 if page.pop("orderBy", None) else 1
        matching = [
            pull
            for pull in github.pulls.values()
            if ("MERGED" if pull.merge_commit else pull.state.upper()) in states
        ]
        return _build_connection(
            matching[::step], lambda pull: _build_pull_node(github, pull), **page
        )

    def resolve_enqueue(_, **arguments):
        pull = github.pulls[int(arguments["input"]["pullRequestId"])]
        assert arguments["input"]["expectedHeadOid"] == pull.head
        github.enqueue_pull_request(pull)
        return {}

    def set_draft(arguments, is_draft):
        github.pulls[int(arguments["input"]["pullRequestId"])].is_draft = is_draft
        return {}

    repository = {
        "pullRequests": resolve_pull_requests,
        "pullRequest": lambda _, number: _build_pull_node(github, github.pulls[number]),
    }
    return {
        "viewer": {"login": login},
        "repository": repository,
        "enqueuePullRequest": resolve_enqueue,
        "convertPullRequestToDraft": lambda _, **arguments: set_draft(arguments, True),
        "markPullRequestReadyForReview": lambda _, **arguments: set_draft(arguments, False),
    }


def _build_connection(items, build_node, first, after=None):
    assert 1 <= first <= 100
    start = int(after or 0)
    page_info = {"hasNextPage": start + first < len(items), "endCursor": str(start + first)}
    return {
        "nodes": [build_node(item) for item in items[start : start + first]],
        "pageInfo": page_info,
    }


def _build_pull_node(github, pull):
    base, head = pull.queue_entry or (None, None)
    return {
        "id": str(pull.number),
        "number": pull.number,
        "url": f"https://example.invalid/pull/{pull.number}",
        "baseRefName": pull.target,
        "headRefOid": pull.head,
        "commits": {"nodes": [{"commit": _build_commit_node(github, pull.head)}]},
        "headRefName": pull.branch or "fork",
        "isCrossRepository": not pull.branch,
        "body": pull.body or "",
        "isDraft": pull.is_draft,
        "mergeCommit": pull.merge_commit and {"oid": pull.merge_commit},
        "timelineItems": lambda _, **arguments: _build_timeline(pull, arguments),
        "isMergeQueueEnabled": github.has_merge_queue,
        "isInMergeQueue": bool(head),
        "mergeQueueEntry": head
        and {"baseCommit": {"oid": base}, "headCommit": _build_commit_node(github, head)},
    }


def _build_commit_node(github, oid):
    if not (status := github.get_status(oid)):
        return {"oid": oid}
    context = {"state": status["state"].upper(), "description": status["description"]}
    context |= {
        "createdAt": status["created_at"],
        "creator": build_actor_node(status["creator"]["login"]),
    }
    return {"oid": oid, "status": {"context": context}}


def _build_timeline(pull, arguments):
    assert len(arguments.pop("itemTypes")) == 4
    nodes = sorted(
        [*map(_build_comment_node, pull.comments), *pull.events],
        key=lambda node: node.get("submittedAt") or node["createdAt"],
    )
    return _build_connection(nodes, dict, **arguments)


def _build_comment_node(comment):
    return {
        "__typename": "IssueComment",
        "fullDatabaseId": str(comment["id"]),
        "body": comment["body"],
        "createdAt": comment["created_at"],
        "author": build_actor_node(comment["user"]["login"]),
        "editor": comment.get("editor") and build_actor_node(comment["editor"]),
    }
