"""The input of every page: a verified state, with access to its diffs and transcripts."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, lru_cache, partial

from council.enforcement.content import ContentMatcher
from council.errors import Unfinished
from council.git.repository import Repo
from council.git.trees import Trees
from council.protocol.model import Change, LogEntry, Proposal
from council.protocol.record_paths import shorten_id
from council.protocol.state import State
from council.queries.inbox_items import InboxItemView
from council.queries.proposals import StatusView
from council.record.store import REVISION_REF_PREFIX, Record
from council.services.advisory import is_advisory
from council.services.inbox import list_member_items
from council.services.live_status import StatusResolver
from council.services.maintenance import RecordProblem, VerifyResult, build_verify_result
from council.web import diffs


@dataclass
class Snapshot:
    """`landed` has the slugs that are on their target, but that no entry notes as landed."""

    state: State
    name: str
    head: str
    verified_at: datetime
    verification: VerifyResult
    now: Callable[[], datetime]
    get_status: Callable[[Proposal], StatusView]
    build_diff: Callable[[str, tuple[Change, ...]], diffs.Diff]
    read_transcript: Callable[[LogEntry], str]
    list_inbox_items: Callable[[str], list[InboxItemView]]
    describe_content_matches: Callable[[str], list[str]]
    landed: frozenset[str] = frozenset()
    is_advisory: bool = False

    def list_open(self, index: str, limit: int | None = None) -> list[str]:
        return [key for key in self.state.list_index_keys(index, limit) if key not in self.landed]

    @cached_property
    def faults(self) -> list[str]:
        return [self._describe_problem(problem) for problem in self.verification.findings]

    def _describe_problem(self, problem: RecordProblem) -> str:
        if not problem.commit or problem.commit not in self.state.breaches:
            return problem.message
        signer = f", signed by {problem.member}" if problem.member else ""
        return f"At `{shorten_id(problem.commit)}`{signer}: {problem.message}"


def take_snapshot(record: Record, now: Callable[[], datetime]) -> Snapshot:
    """Refresh and verify `record`. The result is valid until the next refresh."""
    record.refresh_branch()
    verification, replayed = build_verify_result(record), record.replayed
    resolver = StatusResolver(record, replayed.state, now)
    return Snapshot(
        replayed.state,
        get_project_name(record.repo),
        replayed.head or "",
        now(),
        verification,
        now,
        resolver.get_status,
        lru_cache(maxsize=4)(partial(diffs.build_diff, record.repo)),
        partial(_read_transcript, record.trees, replayed.tree),
        lambda member: list_member_items(record, replayed.state, member, now()),
        lru_cache(maxsize=64)(partial(_describe_content_matches, record, replayed.state)),
        frozenset(resolver.find_landed(replayed.state.get_index("open-proposals"))),
        is_advisory(record.repo),
    )


def fetch_revisions(repo: Repo) -> bool:
    """Fetch every revision ref, for the diffs, and return whether that succeeded.

    A host may drop the refs (P2), and pages say so.
    """
    try:
        if repo.remote_url:
            repo.fetch_refs(refs=[REVISION_REF_PREFIX])
    except Unfinished:
        return False
    return True


def _describe_content_matches(record: Record, state: State, revision_id: str) -> list[str]:
    """Return a sentence with the first matching file for each content class of a revision (P4)."""
    revisions = state.proposals[state.log[revision_id].thread].revisions
    revision = next(revision for revision in revisions if revision.header.id == revision_id)
    if not revision.content_classes:
        return []
    target_tree = record.repo.get_tree_id(record.repo.get_tip(revision.target))
    try:
        matcher = ContentMatcher(record.trees, revision.changes, target_tree)
        matches = matcher.match_classes(state.charter)
    except Unfinished:  # A blob is missing, which the diff reports.
        return []
    return [match.describe_match(name) for name, match in matches.items()]


def _read_transcript(trees: Trees, tree: str | None, log_entry: LogEntry) -> str:
    content = (
        trees.read_file(tree, log_entry.transcript_path) if log_entry.transcript_path else None
    )
    return (content or b"").decode(errors="replace")


def get_project_name(repo: Repo) -> str:
    """Return the last part of the remote's URL, which has no password, or the directory name."""
    url = re.sub(r"[?#].*", "", repo.remote_url).rstrip("/\\")
    return re.split(r"[/\\:@]", url)[-1].removesuffix(".git") or repo.root.name
