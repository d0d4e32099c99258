"""Replay: evaluate each entry against the preceding state, then apply it (R4, R5)."""

from bisect import bisect_left
from collections.abc import Iterable
from functools import cached_property, lru_cache
from operator import attrgetter

from msgspec import Struct

from council.errors import CouncilError, Refused
from council.protocol import entry_codec
from council.protocol.entry import COUNCIL_THREAD, Entry, TranscriptEntry
from council.protocol.kinds.genesis import GenesisEntry, build_older_format_error
from council.protocol.model import EntryHeader, LogEntry
from council.protocol.record_paths import get_entry_path, get_page_path, shorten_id
from council.protocol.state import State

_get_position = attrgetter("header.position")


class InauthenticEntryError(Refused):
    """The entry fails authentication for its author or council. On the record, it is a breach."""


class EntryEvaluation(Struct, gc=False):
    """The result of evaluating an authentic entry. `refusal` is set if it would be void.

    `file_digests` has the digest, by path, of each other file that its commit may change.
    """

    entry: Entry
    content: bytes
    id: str
    fingerprint: str
    path: str
    thread: str
    refusal: CouncilError | None
    transcript_path: str
    file_digests: dict[str, str]


def evaluate_entry(state: State, entry: Entry, content: bytes, fingerprint: str) -> EntryEvaluation:
    """Return the evaluation of `entry`, signed by the key `fingerprint`. Do not modify `state`.

    Raise `InauthenticEntryError` if the entry fails authentication or is an invalid genesis, and
    `Refused` if it needs a newer format. On the record, each is a breach.
    """
    entry_id = entry_codec.compute_digest(content)
    _authenticate_entry(state, entry, entry_id, fingerprint)
    if state.id and not state.has_format(required_format := entry.get_required_format()):
        raise build_older_format_error(f"This form of `{entry.command}`", required_format)
    thread, refusal, file_digests = entry_id, None, {}
    try:
        thread = entry.get_thread_id(state) or entry_id
        if entry.overseers_only and not state.is_overseer(entry.author):
            raise Refused(
                "overseers-only",
                f"Only an overseer may `{entry.command}`, and {entry.author} is not one.",
                f"Ask {' or '.join(state.roster.list_names('overseer'))}.",
            )
        entry.check_rules(state)
        file_digests = entry.get_sealed_files(state)
    except CouncilError as error:
        if not state.id:
            raise InauthenticEntryError(error.code, error.message, error.next) from None
        refusal = error
    transcript = ""
    if isinstance(entry, TranscriptEntry) and entry.digest:
        name = f"{entry.transcript}-{shorten_id(entry_id)}"
        transcript = get_page_path("conversations", state.get_series_length("transcripts"), name)
        file_digests[transcript] = entry.digest
    path = get_entry_path(state.get_series_length("log"), entry_id, entry.kind)
    return EntryEvaluation(
        entry, content, entry_id, fingerprint, path, thread, refusal, transcript, file_digests
    )


def append_entry(
    state: State, evaluation: EntryEvaluation, commit: str = "", commit_time: int = 0
) -> LogEntry:
    """Append an evaluated entry to the log, apply it unless it is void, and return its row.

    `commit_time` is the date of its commit, in seconds since the epoch.
    """
    entry, entry_id = evaluation.entry, evaluation.id
    member = state.roster.members.get(entry.author)
    assert entry.at
    header = EntryHeader(
        entry_id,
        state.append_to_series("log", entry_id),
        entry.kind,
        member.name if member else entry.author,  # Shares one string per author.
        member.family if member else "",
        member.model if member else "",
        entry.at,
        evaluation.fingerprint,
        entry.text,
        max(0, commit_time - int(entry.at.timestamp())) if state.has_format(2) else 0,
    )
    void_reason = evaluation.refusal.message if evaluation.refusal else ""
    log_entry = LogEntry(
        header,
        commit,
        evaluation.thread,
        void_reason,
        evaluation.transcript_path,
        evaluation.content.decode(),
    )
    if evaluation.transcript_path:
        state.append_to_series("transcripts", entry_id)
    _store_and_apply(state, log_entry, entry)
    return log_entry


def decode_log_entry(log_entry: LogEntry) -> Entry:
    """Return the entry that `log_entry` stores."""
    return entry_codec.decode_entry(log_entry.content.encode())


def copy_log_entry(state: State, log_entry: LogEntry) -> None:
    """Append `log_entry`, which a verified state with the same earlier entries has next."""
    state.append_to_series("log", log_entry.header.id)
    if log_entry.transcript_path:
        state.append_to_series("transcripts", log_entry.header.id)
    _store_and_apply(state, log_entry, decode_log_entry(log_entry))


class PrefixReplayer:
    """Rebuilds past states of `state`, each restricted to a few threads.

    Every past state includes the council's own thread and the motions. Their entries up to the
    start of the other threads are replayed once, and shared.
    """

    def __init__(self, state: State) -> None:
        self._state = state
        self._get_shared_state = lru_cache(maxsize=32)(self._replay_shared_entries)

    def replay_prefix(self, entry_count: int, threads: Iterable[str]) -> State:
        """Return the state after the first `entry_count` entries, restricted to `threads`.

        The cost is proportional to the size of those threads, and not of the record.
        """
        log_entries = self._list_entries(set(threads) - self._shared_threads)
        del log_entries[bisect_left(log_entries, entry_count, key=_get_position) :]
        first_position = log_entries[0].header.position if log_entries else entry_count
        start, stop = (
            bisect_left(self._shared_entries, position, key=_get_position)
            for position in (first_position, entry_count)
        )
        log_entries += self._shared_entries[start:stop]
        past_state = self._get_shared_state(start).create_fork()
        return _apply_entries(past_state, sorted(log_entries, key=_get_position))

    @cached_property
    def _shared_threads(self) -> set[str]:
        return {COUNCIL_THREAD, *self._state.get_index("motions")}

    @cached_property
    def _shared_entries(self) -> list[LogEntry]:
        return self._list_entries(self._shared_threads)

    def _list_entries(self, threads: Iterable[str]) -> list[LogEntry]:
        log_entries = (entry for name in threads for entry in self._state.get_thread(name))
        return sorted(log_entries, key=_get_position)

    def _replay_shared_entries(self, count: int) -> State:
        return _apply_entries(State(), self._shared_entries[:count])


def _apply_entries(state: State, log_entries: Iterable[LogEntry]) -> State:
    for log_entry in log_entries:
        _store_and_apply(state, log_entry, decode_log_entry(log_entry))
    return state


def _store_and_apply(state: State, log_entry: LogEntry, entry: Entry) -> None:
    header = log_entry.header
    state.log.put_row(header.id, log_entry)
    state.update_index(f"thread/{log_entry.thread}", header.id, header.position)
    if not log_entry.void_reason:
        entry.apply_effect(state, header)


def _authenticate_entry(state: State, entry: Entry, entry_id: str, fingerprint: str) -> None:
    if isinstance(entry, GenesisEntry) != (not state.id):
        raise InauthenticEntryError(
            "genesis", "A record starts with its genesis, and has only one."
        )
    if entry.council != state.id:
        raise InauthenticEntryError("other-council", "The entry belongs to another council.")
    if entry_id in state.log:
        raise InauthenticEntryError(
            "repeated", f"The entry {shorten_id(entry_id)} is on the record already."
        )
    if isinstance(entry, GenesisEntry):
        if fingerprint not in entry.list_author_fingerprints():
            raise InauthenticEntryError(
                "wrong-key", "Genesis is not signed by the overseer that it names."
            )
        return
    roster_key = state.roster.keys.get(fingerprint)
    if roster_key is None or roster_key.member != entry.author:
        holder = f"{roster_key.member}'s" if roster_key else "not on the roster"
        raise InauthenticEntryError(
            "wrong-key",
            f"The entry is in the name of {entry.author}, but the key {fingerprint} is {holder}.",
            f"Sign with a key that `council roster` lists for {entry.author}: pass --key.",
        )
    if roster_key.revoked:
        raise InauthenticEntryError(
            "revoked-key",
            f"The key {fingerprint} of {entry.author} "
            f"was revoked by entry {shorten_id(roster_key.revoked.id)}.",
            "Use another key, or ask an overseer to `council key add` one.",
        )
