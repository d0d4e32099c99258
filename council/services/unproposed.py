"""Pull requests that no proposal covers (P7), from a snapshot, so that reading needs no network."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from council.errors import CouncilError
from council.files import replace_file
from council.forge.remote_config import PUBLISH_BRANCH
from council.protocol import adoption, status
from council.protocol.state import State
from council.queries.inbox_items import InboxItemView, compute_item_id
from council.queries.unproposed import PullRequestView
from council.services.session import Session
lazy from council.forge.client import PullRequest
lazy from council.services.adoption import format_title
lazy from council.services.forge_access import connect_forge

MAX_SNAPSHOT_SIZE = 1_000
"""How many pull requests the snapshot holds, newest first."""
MAX_INBOX_ITEMS = 10


class _SnapshotRow(Struct):
    """`branch` is empty if the head is in a fork."""

    view: PullRequestView
    head: str
    target: str
    branch: str


def list_unproposed_pull_requests(session: Session, state: State) -> list[PullRequestView]:
    """Return the unproposed pull requests in the last snapshot, newest first."""
    try:
        content = _get_snapshot_path(session).read_bytes()
        rows = msgspec.json.decode(content, type=list[_SnapshotRow])
    except OSError, msgspec.DecodeError:  # The next refresh replaces it.
        return []
    return [row.view for row in _iter_unproposed(state, rows)]


def list_adoption_items(session: Session, state: State) -> list[InboxItemView]:
    """Return the inbox items, all with the code `adopt`, for the unproposed pull requests."""
    views = list_unproposed_pull_requests(session, state) if state.has_format(2) else []
    items = [
        InboxItemView(
            id=compute_item_id("adopt", str(view.number)),
            code="adopt",
            subject=f"#{view.number}",
            summary=f"The pull request of {view.author} has no proposal. "
            f"Adopt or close it: {view.url}",
            default="It cannot merge.",
            choices=[],
            next=view.next,
            title=view.title,
            weight=0.5,
        )
        for view in views[:MAX_INBOX_ITEMS]
    ]
    if omitted_count := len(views) - len(items):
        items[-1].summary += f" {omitted_count:,} more have none: see `council status --json`."
    return items


def refresh_snapshot(session: Session) -> list[str]:
    """Replace the snapshot, if there is a forge and a token. Return a note if that fails."""
    try:
        if forge := connect_forge(session, needs_token=True):
            save_snapshot(session, list(forge.iter_open_pull_requests()))
    except CouncilError as error:
        return [f"The list of pull requests may be out of date. {error.message}"]
    return []


def save_snapshot(session: Session, open_pulls: Sequence[PullRequest]) -> set[int]:
    """Store those of `open_pulls` that are unproposed and not drafts, and return their numbers."""
    rows = [
        _SnapshotRow(
            PullRequestView(
                pull.number,
                format_title(pull),
                pull.author,
                pull.url,
                f"council propose --pr {pull.number}",
            ),
            pull.head,
            pull.target,
            pull.branch,
        )
        for pull in sorted(open_pulls, key=lambda pull: -pull.number)
        if not pull.is_draft and pull.branch != PUBLISH_BRANCH
    ]
    rows = list(_iter_unproposed(session.get_state_with_unsent(), rows))
    content, path = msgspec.json.encode(rows[:MAX_SNAPSHOT_SIZE]), _get_snapshot_path(session)
    if not path.is_file() or path.read_bytes() != content:
        replace_file(path, content)
    return {row.view.number for row in rows}


def _iter_unproposed(state: State, rows: Sequence[_SnapshotRow]) -> Iterator[_SnapshotRow]:
    slugs = state.get_index("open-proposals") if rows else ()
    revisions = [state.proposals[slug].latest_revision for slug in slugs]
    proposed = {
        (name, revision.target)
        for revision in revisions
        for name in filter(None, (revision.head, revision.branch))
    }
    for row in rows:
        adopted = adoption.find_adoption(state, row.view.number)
        if (
            row.target in state.governed_branches
            and proposed.isdisjoint([(row.head, row.target), (row.branch, row.target)])
            and not (adopted and status.get_proposal_status(state, adopted) != "withdrawn")
        ):
            yield row


def _get_snapshot_path(session: Session) -> Path:
    return session.repo.private_directory / "pull-requests.json"
