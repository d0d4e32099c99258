"""The commands that read the record."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime

from council.errors import BadInput, Unfinished
from council.git import diff as changes
from council.protocol import citations
from council.protocol.entry_codec import KINDS
from council.protocol.model import LogEntry, Revision
from council.protocol.state import State
from council.protocol.verdict import Reason
from council.queries.disagreements import build_dispute_view
from council.queries.entries import build_entry_view
from council.queries.inbox import InboxItemView
from council.queries.proposals import build_proposal_view
from council.queries.results import (
    CharterResult,
    DisagreementsResult,
    InboxResult,
    LogResult,
    RosterResult,
    ShowResult,
    StatusResult,
)
from council.queries.roster import list_classes, list_members, list_rules
from council.record.orphaned_entries import list_unsent_entries
from council.record.outbox import Outbox, list_drafts
from council.record.store import REVISION_REF_PREFIX
from council.services.advisory import is_advisory
from council.services.identity import resolve_member_name
from council.services.inbox import list_member_items
from council.services.inputs import Strings, to_list
from council.services.live_status import RecordFault, StatusResolver, list_record_faults
from council.services.lookup import resolve_entry_id
from council.services.session import Session
from council.services.unproposed import list_adoption_items, list_unproposed_pull_requests
lazy from council.queries import search
lazy from council.queries.statistics import InsightsResult, compute_insights

MAX_LISTED = 50
MAX_CLEAR_CHECKS = 3
"""The number of clear proposals that `status` checks against git. Each costs a trial merge."""


def get_insights(session: Session) -> InsightsResult:
    """Return statistics on the record's dissent. Each has `cases`, its sample size."""
    return compute_insights(session.get_state(), session.now())


def get_status(session: Session) -> StatusResult:
    """Return what is open, and any reason not to trust the record. This does not fetch."""
    state = session.get_state_with_unsent()
    resolver = StatusResolver(session.record, state, session.now, MAX_CLEAR_CHECKS)
    index_names = ("proposals", "objections", "convenes", "findings")
    counts = {name: len(state.get_index(f"open-{name}")) for name in index_names}
    candidates = [
        state.proposals[slug] for slug in state.list_index_keys("open-proposals", MAX_LISTED)
    ]
    views = [
        build_proposal_view(state, proposal, resolver.get_status(proposal))
        for proposal in candidates
    ]
    open_views = [view for view in views if view.status == "open"]
    counts["proposals"] -= len(views) - len(open_views)
    return StatusResult(
        state.id,
        session.record.replayed.head or "",
        session.record.state.get_series_length("log"),
        state.genesis.branch,
        session.identity.claimed_member or None,
        [_format_fault(fault) for fault in resolver.faults[:MAX_LISTED]],
        open_views,
        [
            build_dispute_view(state, objection_id)
            for objection_id in state.list_index_keys("open-objections", MAX_LISTED)
        ],
        counts,
        {
            name: len(pending_entries)
            for name, pending_entries in list_unsent_entries(session.record).items()
        },
        [str(path) for path in list_drafts(session.repo)],
        session.record.last_fetch_time,
        list_unproposed_pull_requests(session, state),
        is_advisory(session.repo),
    )


def list_entries(
    session: Session,
    *,
    kind: Strings | None = None,
    by: str | None = None,
    since: str | date | None = None,
    limit: int | None = 50,
) -> LogResult:
    """Return entries, newest first. `since` is an entry or a date. A `limit` of 0 means all.

    Raise `BadInput` for an unknown `kind`, an invalid `since` or a negative `limit`.
    """
    state = session.get_state_with_unsent()
    kinds = [tag for name in to_list(kind) for tag in _parse_kinds(name)]
    author = resolve_member_name(state, by) if by else ""
    start = _parse_date(since) if since else None
    after = _find_position(state, str(since)) if since and not start else -1
    if (limit or 0) < 0:
        raise BadInput("bad-limit", "The limit cannot be negative.", "Give 0 for all.")
    unsent = state.iter_newest(
        "log", state.get_series_length("log") - session.record.state.get_series_length("log")
    )
    ids = [
        header.id
        for header in (state.log[unsent_id].header for unsent_id in unsent)
        if header.kind in (kinds or KINDS)
        and author in ("", header.author)
        and header.position > after
        and header.at >= (start or header.at)
    ]
    ids += session.record.get_query_cache().find_entry_ids(kinds, author, after, start, limit or -1)
    views = [build_entry_view(state, state.log[listed_id]) for listed_id in ids[: limit or None]]
    return LogResult(views, session.record.last_fetch_time)


def show_subject(session: Session, subject: str, *, diff: bool = True) -> ShowResult:
    """Return the entry or proposal `subject` with its thread. Raise `BadInput` if none matches."""
    state = session.get_state_with_unsent()
    log_entry = state.log[resolve_entry_id(state, subject)]
    subject_id, proposal = log_entry.header.id, state.proposals.get(log_entry.thread)
    thread = (
        state.get_thread(log_entry.thread) if not log_entry.thread.startswith("#") else [log_entry]
    )
    revision = (
        next((r for r in proposal.revisions if r.header.id == subject_id), None)
        if proposal
        else None
    )
    is_dispute = subject_id in state.disagreements or subject_id in state.objections
    view = None
    if proposal:
        resolver = StatusResolver(session.record, state, session.now)
        view = build_proposal_view(
            state, proposal, resolver.get_status(proposal, always_check=True)
        )
    return ShowResult(
        build_entry_view(state, log_entry),
        [build_entry_view(state, reply) for reply in thread],
        view,
        build_dispute_view(state, subject_id) if is_dispute else None,
        get_diff(session, revision) if diff and revision and revision.changes else None,
        read_transcript(session, log_entry),
        session.record.last_fetch_time,
    )


def get_diff(session: Session, revision: Revision) -> str:
    """Return the diff of `revision`. A path with unavailable content has a `Not shown:` line."""
    fetch_revision(session, revision)
    return changes.format_patch(session.record.trees, revision.changes)


def fetch_revision(session: Session, revision: Revision) -> None:
    """Fetch the head of `revision` if this clone lacks it. It may still be missing afterwards."""
    if (
        session.sync_enabled
        and session.repo.remote_url
        and not session.repo.has_object(revision.head)
    ):
        with suppress(Unfinished):
            session.repo.fetch_refs(
                [revision.branch or revision.target], [REVISION_REF_PREFIX + revision.header.id]
            )


def read_transcript(session: Session, log_entry: LogEntry) -> str | None:
    """Return the transcript attached to `log_entry`, or None."""
    content = None
    if log_entry.transcript_path and log_entry.commit:
        content = session.record.trees.read_file(
            session.record.replayed.tree, log_entry.transcript_path
        )
    elif log_entry.transcript_path:
        pending_entries = Outbox(session.repo, log_entry.header.author).read_entries()
        content = next(
            (p.attachments[0] for p in pending_entries if p.id == log_entry.header.id), None
        )
    return None if content is None else content.decode(errors="replace")


def search_entries(session: Session, words: Strings, *more: str, limit: int = 20) -> LogResult:
    """Return the newest entries whose text or transcript contains all words and quoted phrases.

    Raise `BadInput` if the query is empty or over 1,000 characters, or `limit` is below 1.
    """
    words = " ".join([*to_list(words), *more])
    if not words.strip() or len(words) > 1000 or limit < 1:
        raise BadInput("bad-search", "Search for 1 to 1,000 characters.", "Give a few words.")
    session.get_state()

    def get_indexed_text(log_entry: LogEntry) -> str:
        parts = search.get_search_text(log_entry, read_transcript(session, log_entry) or "")
        return search.normalize_search_text(" ".join(parts))

    terms = " ".join(search.list_search_terms(words))
    matches = session.record.search(terms, limit, get_indexed_text)
    return LogResult(
        [build_entry_view(session.record.state, e) for e in matches], session.record.last_fetch_time
    )


def list_disagreements(session: Session, *, limit: int = 50) -> DisagreementsResult:
    """Return every open objection, then the latest disputes. A `limit` of 0 means all."""
    state = session.get_state_with_unsent()
    ids = dict.fromkeys(
        [*state.list_index_keys("open-objections"), *state.iter_newest("disputes", limit or None)]
    )
    views = [build_dispute_view(state, listed_id) for listed_id in ids]
    return DisagreementsResult(
        views, state.get_series_length("disputes"), session.record.last_fetch_time
    )


def get_roster(session: Session) -> RosterResult:
    """Return the members and their keys, and what each class and vote needs of the seats."""
    state = session.get_state()
    return RosterResult(
        list_members(state), list_classes(state), list_rules(state), session.record.last_fetch_time
    )


def get_charter(session: Session, *, lines: bool = True) -> CharterResult:
    """Return the sealed charter. Each of its `lines` has an id that an objection can cite."""
    state = session.get_state()
    text = state.charter.text
    matches = citations.list_charter_lines(text) if lines else []
    return CharterResult(state.genesis.charter, text, matches, session.record.last_fetch_time)


def read_inbox(session: Session) -> InboxResult:
    """Return the acting member's pending work, each item with the command that completes it."""
    offline = session.try_fetch()
    notes = [f"This may be out of date. {offline.message}"] if offline else []
    problems = map(_format_fault, list_record_faults(session.record)[:1])
    notes += [f"{problem.message} Next: {problem.next}" for problem in problems]
    if unsent := Outbox(session.repo, session.member).list_names():
        notes.append(f"You have {len(unsent)} unsent: run `council sync --as {session.member}`.")
    state = session.get_state_with_unsent([session.member])
    items = list_inbox_items(session, state) + list_adoption_items(session, state)
    return InboxResult(session.member, items, notes, session.record.last_fetch_time)


def list_inbox_items(session: Session, state: State) -> list[InboxItemView]:
    return list_member_items(session.record, state, session.member, session.now())


def find_landed_slugs(session: Session, state: State, slugs: list[str]) -> set[str]:
    """Return the `slugs` that are on their target, whether or not an entry notes it (G2)."""
    return StatusResolver(session.record, state, session.now).find_landed(slugs) if slugs else set()


def _format_fault(fault: RecordFault) -> Reason:
    if fault.is_breach:
        message = f"A breach closes the gate: {fault.message}"
        return Reason("breach", message, fault.next)
    return Reason(fault.code, fault.message, fault.next)


def _parse_kinds(name: str) -> list[str]:
    """Return the kind tags for `name`, which is a tag or the command that writes one."""
    word = name.strip().lower()
    matches = [word] if word in KINDS else [n for n, kind in KINDS.items() if kind.command == word]
    if not matches:
        advice = f"Use one of: {', '.join(sorted(KINDS))}."
        raise BadInput("unknown-kind", f"There is no kind of entry `{name}`.", advice)
    return matches


def _find_position(state: State, since: str) -> int:
    try:
        return state.log[resolve_entry_id(state, since)].header.position
    except BadInput as error:
        raise BadInput(error.code, error.message, "Give an id, or a date as 2027-01-31.") from None


def _parse_date(since: str | date) -> datetime | None:
    if not re.match(r"\d{4}-\d\d-\d\d", str(since)):
        return None
    try:
        time = datetime.fromisoformat(str(since))
    except ValueError:
        raise BadInput("bad-date", f"`{since}` is not a date.", "Write it as 2027-01-31.") from None
    return time if time.tzinfo else time.replace(tzinfo=UTC)
