"""The GitHub stub's state: one bare repository, and GitHub's metadata about it."""

import itertools
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import pygit2

from stubs.requirements import run_git

ACTIONS_LOGIN = "github-actions[bot]"
MERGE_QUEUE_REF_PREFIX = "refs/heads/gh-readonly-queue"


class HttpError(Exception):
    """An error response that an operation returns to the client."""

    def __init__(self, status_code, message):
        self.status_code, self.message = status_code, message


@dataclass
class PullRequest:
    number: int
    branch: str  # Empty if the head is in a fork.
    head: str
    target: str
    title: str = ""
    state: str = "open"
    merge_commit: str | None = None
    merged_at: str | None = None
    queue_entry: tuple | None = None  # (base, head) of its merge queue commit.
    comments: list = field(default_factory=list)
    events: list = field(default_factory=list)  # Timeline nodes other than comments.
    author: str = "builder"
    body: str | None = None
    is_draft: bool = False


def build_actor_node(login):
    """Return the GraphQL actor for the REST `login`."""
    name = login.removesuffix("[bot]")
    return {"login": name, "__typename": "User" if name == login else "Bot"}


class GitHubState:
    def __init__(self, bare):
        self.bare = bare
        self.repo = pygit2.Repository(bare)
        self.clock_offset = timedelta()
        self.ids = itertools.count(2**31)  # Comment ids exceed a signed 32-bit integer.
        self.pulls, self.rulesets, self.settings = {}, {}, {}
        self.statuses, self.activity = defaultdict(list), defaultdict(list)
        self.dispatches, self.workflow_runs = [], []
        self.has_merge_queue = False
        self.on_dispatch = lambda: None

    def get_time(self):
        return datetime.now(UTC) + self.clock_offset

    def format_timestamp(self):
        return self.get_time().strftime("%Y-%m-%dT%H:%M:%SZ")

    def advance_clock(self, **duration):
        """Move the server's clock by `timedelta(**duration)`, after timestamping pending pushes."""
        self.detect_pushes()
        self.clock_offset += timedelta(**duration)

    def get_tip(self, branch):
        return str(self.repo.references[f"refs/heads/{branch}"].target)

    def detect_pushes(self, login="builder", activity_type="push"):
        """Record the pushes since the last call, and update the heads of their pull requests."""
        tips = {
            ref.name: str(ref.target)
            for ref in self.repo.references.iterator(pygit2.enums.ReferenceFilter.BRANCHES)
        }
        for ref, tip in tips.items():
            if not self.activity[ref] or self.activity[ref][0]["after"] != tip:
                self.record_push(ref, tip, login, activity_type)
        for pull in self.pulls.values():
            tip = tips.get(f"refs/heads/{pull.branch}", pull.head)
            if pull.state == "open" and tip != pull.head:
                self.set_head(pull, tip)

    def record_push(self, ref, tip, login="builder", activity_type="push"):
        events = self.activity[ref]
        event = {"before": events[0]["after"] if events else "0" * 40, "after": tip, "ref": ref}
        event |= {
            "activity_type": activity_type,
            "timestamp": self.format_timestamp(),
            "actor": {"login": login},
        }
        events.insert(0, event)

    def open_pull_request(self, branch, target="main", head=None, title="", **fields):
        pull = PullRequest(len(self.pulls) + 1, branch, "", target, title, **fields)
        self.pulls[pull.number] = pull
        self.set_head(pull, head or self.get_tip(branch))
        return pull

    def set_head(self, pull, head):
        pull.head = head
        self.repo.references.create(f"refs/pull/{pull.number}/head", head, force=True)

    def post_status(
        self, commit, state, login, description="", context="council/gate", target_url=None
    ):
        if len(description) > 140 or max(description, default="") > "\uffff":
            raise HttpError(422, "The description is too long, or has a four-byte character.")
        status = {"id": next(self.ids), "state": state, "context": context}
        status |= {"description": description, "target_url": target_url}
        status |= {"created_at": self.format_timestamp(), "creator": {"login": login}}
        self.statuses[commit].insert(0, status)
        return status

    def get_status(self, commit):
        return next(
            (status for status in self.statuses[commit] if status["context"] == "council/gate"),
            None,
        )

    def get_status_state(self, commit):
        """Return the state of the latest `council/gate` status of `commit`, or None."""
        return (self.get_status(commit) or {}).get("state")

    def add_comment(self, pull, body, login):
        if len(body) > 65536:
            raise HttpError(422, "The body is too long.")
        times = dict.fromkeys(("created_at", "updated_at"), self.format_timestamp())
        pull.comments.append({"id": next(self.ids), "body": body, "user": {"login": login}} | times)
        return pull.comments[-1]

    def delete_comment(self, pull, comment, login):
        pull.comments.remove(comment)
        author = build_actor_node(comment["user"]["login"])
        self._add_event(pull, "CommentDeletedEvent", login, deletedCommentAuthor=author)

    def add_review(self, pull, state, login, body=""):
        review = {"__typename": "PullRequestReview", "state": state, "body": body}
        review |= {"author": build_actor_node(login), "submittedAt": self.format_timestamp()}
        pull.events.append(review)
        return review

    def dismiss_review(self, pull, review, login):
        fields = {"review": review, "previousReviewState": review["state"]}
        self._add_event(pull, "ReviewDismissedEvent", login, **fields)
        review["state"] = "DISMISSED"

    def _add_event(self, pull, type_name, login, **fields):
        event = {"__typename": type_name, "actor": build_actor_node(login)}
        pull.events.append(event | {"createdAt": self.format_timestamp()} | fields)

    def list_rules(self, branch):
        return [
            rule | {"ruleset_id": number}
            for number, ruleset in self.rulesets.items()
            if f"refs/heads/{branch}" in ruleset["conditions"]["ref_name"]["include"]
            and ruleset["enforcement"] == "active"
            for rule in ruleset["rules"]
        ]

    def create_merge_commit(self, base, head, squash=False):
        tree = run_git(self.bare, "merge-tree", "--write-tree", base, head)
        parents = ["-p", base] if squash else ["-p", base, "-p", head]
        return run_git(self.bare, "commit-tree", tree, *parents, "-m", "Merge")

    def enqueue_pull_request(self, pull):
        """Add `pull` to the merge queue, with a commit based on the previous entry's."""
        queued_heads = [other.queue_entry[1] for other in self.pulls.values() if other.queue_entry]
        base = queued_heads[-1] if queued_heads else self.get_tip(pull.target)
        pull.queue_entry = base, self.create_merge_commit(base, pull.head)
        self.repo.references.create(
            f"{MERGE_QUEUE_REF_PREFIX}/{pull.target}/pr-{pull.number}", pull.queue_entry[1]
        )

    def merge_pull_request(self, pull, login, squash=False, bypass=False):
        if pull.is_draft:
            raise HttpError(405, "Pull Request is still a draft")
        requires_status = any(
            rule["type"] == "required_status_checks" for rule in self.list_rules(pull.target)
        )
        if requires_status and not bypass and self.get_status_state(pull.head) != "success":
            raise HttpError(405, 'Required status check "council/gate" is failing.')
        pull.merge_commit = self.create_merge_commit(self.get_tip(pull.target), pull.head, squash)
        pull.state, pull.merged_at = "closed", self.format_timestamp()
        self.repo.references[f"refs/heads/{pull.target}"].set_target(pull.merge_commit)
        self.detect_pushes(login, "pr_merge")
