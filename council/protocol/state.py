"""The state of a council: tables that load rows on demand and track which have changed."""

from collections.abc import Collection, Iterable, Iterator
from functools import cache
from itertools import islice
from typing import Any, Protocol

from msgspec import msgpack

from council.errors import BadInput, Refused
from council.protocol import model
from council.protocol.charter import Charter
from council.protocol.model import Breach, EntryHeader, GenesisValues, LogEntry, Roster
from council.protocol.record_paths import shorten_id


class RowSource(Protocol):
    """The backing store from which a state loads rows: a cache, or another state."""

    def load_row(self, table: str, key: str) -> bytes | None:
        """Return the MessagePack encoding of a row, or None if there is no such row."""

    def list_keys(self, table: str, prefix: str) -> Iterable[str]:
        """Return the keys in `table` that start with `prefix`."""


@cache
def _get_decoder(row_type: Any) -> msgpack.Decoder[Any]:
    return msgpack.Decoder(row_type)


class Table[T]:
    """Rows by key. Modify a row only through `put_row` or `edit_row`, so the cache saves it."""

    def __init__(self, name: str, row_type: Any, source: RowSource | None) -> None:
        self.name, self._row_type, self._source = name, row_type, source
        self.rows: dict[str, T] = {}
        self._changed: set[str] = set()

    @property
    def changed_keys(self) -> Collection[str]:
        """The keys of modified rows. Without a source that is every key, so no set is kept."""
        return self._changed if self._source else self.rows.keys()

    def get(self, key: str) -> T | None:
        """Return the row for `key`, or None. Subscripting raises `Refused` instead."""
        row = self.rows.get(key)
        if row is None and self._source and (data := self._source.load_row(self.name, key)):
            row = self.rows[key] = _get_decoder(self._row_type).decode(data)
        return row

    def __getitem__(self, key: str) -> T:
        row = self.get(key)
        if row is None:
            raise Refused(
                f"no-such-{self.name}",
                f"There is no {self.name} `{key if len(key) != 64 else shorten_id(key)}` "
                "on the record.",
                "Find it with `council status` or `council search WORDS`.",
            )
        return row

    def __contains__(self, key: str) -> bool:
        return self.get(key) is not None

    def put_row(self, key: str, row: T) -> T:
        """Store `row`, mark it as changed and return it."""
        self.rows[key] = row
        if self._source:
            self._changed.add(key)
        return row

    def edit_row(self, key: str) -> T:
        """Return the row for `key`, marked as changed. Raise `Refused` if there is none."""
        return self.put_row(key, self[key])

    def iter_keys(self, prefix: str) -> Iterator[str]:
        """Yield each key that starts with `prefix`."""
        yield from [key for key in self.rows if key.startswith(prefix)]
        if self._source:
            loaded_keys = set(self.rows)
            yield from (
                key for key in self._source.list_keys(self.name, prefix) if key not in loaded_keys
            )

    def values(self) -> list[T]:
        """Return every row, unordered. This loads the table, so no daily command may call it."""
        return [self[key] for key in list(self.iter_keys(""))]


class State:
    """The result of replaying a record (R4).

    A *series* numbers its keys from 0 in order of insertion: `log` and `transcripts` (entry ids),
    `disputes` (objections and disagreements), `proposals` (slugs), `convenes`, `decisions`,
    `charters` and `findings`. An *index* is a small named mapping, such as the open objections.
    """

    def __init__(self, source: RowSource | None = None) -> None:
        self.tables: dict[str, Table[Any]] = {}
        self.is_fully_loaded = source is None

        def create_table(name: str, row_type: Any) -> Table[Any]:
            return self.tables.setdefault(name, Table(name, row_type, source))

        self.log: Table[LogEntry] = create_table("entry", LogEntry)
        self.charters: Table[Charter] = create_table("charter", Charter)
        self.distillations: Table[model.Distillation] = create_table(
            "distillation", model.Distillation
        )
        self.disagreements: Table[model.Disagreement] = create_table(
            "disagreement", model.Disagreement
        )
        self.decisions: Table[model.Decision] = create_table("decision", model.Decision)
        self.objections: Table[model.Objection] = create_table("objection", model.Objection)
        self.proposals: Table[model.Proposal] = create_table("proposal", model.Proposal)
        self.convenes: Table[model.Convene] = create_table("convene", model.Convene)
        self.schedules: Table[model.Schedule] = create_table("schedule", model.Schedule)
        self.findings: Table[model.Finding] = create_table("finding", model.Finding)
        self.concurrences: Table[list[EntryHeader]] = create_table("concurrence", list[EntryHeader])
        self._founding: Table[GenesisValues] = create_table("founding", GenesisValues)
        self._roster: Table[Roster] = create_table("roster", Roster)
        self._breaches: Table[dict[str, Breach]] = create_table("breaches", dict[str, Breach])
        self._counts: Table[int] = create_table("count", int)
        self._series: Table[str] = create_table("series", str)
        self._indexes: Table[dict[str, int]] = create_table("index", dict[str, int])
        self.genesis = self._founding.get("") or self._founding.put_row("", GenesisValues())
        self.roster = self._roster.get("") or self._roster.put_row("", Roster())
        self.breaches = self._breaches.get("") or self._breaches.rows.setdefault("", {})

    def create_fork(self) -> State:
        """Return a state that reads from this one, and whose changes do not affect it."""
        return State(self)

    def load_row(self, table: str, key: str) -> bytes | None:
        """Return the encoded row for a fork, or None. See `RowSource`."""
        row = self.tables[table].get(key)
        return None if row is None else msgpack.encode(row)

    def list_keys(self, table: str, prefix: str) -> Iterable[str]:
        """Return the keys in `table` that start with `prefix`. See `RowSource`."""
        return self.tables[table].iter_keys(prefix)

    @property
    def id(self) -> str:
        return self.genesis.id

    @property
    def charter(self) -> Charter:
        return self.charters[self.genesis.charter]

    @property
    def governed_branches(self) -> list[str]:
        """The governed branches, the default one first."""
        return list(dict.fromkeys([self.genesis.branch, *self.charter.governed]))

    def check_governed(self, branch: str) -> str:
        """Return `branch`. Raise `BadInput` if it is not governed."""
        if branch not in self.governed_branches:
            advice = f"Use --target with one of: {', '.join(self.governed_branches)}."
            raise BadInput("ungoverned-target", f"`{branch}` is not a governed branch.", advice)
        return branch

    def edit_genesis(self) -> GenesisValues:
        """Return the genesis values, marked as changed."""
        return self._founding.edit_row("")

    def edit_roster(self) -> Roster:
        """Return the roster, marked as changed."""
        return self._roster.edit_row("")

    def edit_breaches(self) -> dict[str, Breach]:
        """Return the unrepaired breaches by commit (R6), marked as changed."""
        return self._breaches.edit_row("")

    def has_format(self, version: int, header: EntryHeader | None = None) -> bool:
        """Return whether the record is in format `version` or later, or was at `header` (R12)."""
        is_older = header and header.position < self.genesis.format_position
        return (1 if is_older else self.genesis.format) >= version

    def is_overseer(self, name: str) -> bool:
        """Return whether `name` is a current overseer."""
        return self.roster.get_role(name) == "overseer"

    def is_effective(self, header: EntryHeader | None) -> bool:
        """Return whether `header` is not None and was not disowned with a stolen key (M4)."""
        if header is None:
            return False
        disowned_after = self.roster.keys[header.fingerprint].disowned_after
        return disowned_after is None or header.position <= disowned_after

    def get_series_length(self, series: str) -> int:
        """Return the length of `series`."""
        return self._counts.get(series) or 0

    def append_to_series(self, series: str, key: str) -> int:
        """Append `key` to `series`, and return its number."""
        number = self.get_series_length(series)
        self._counts.put_row(series, number + 1)
        self._series.put_row(f"{series}/{number}", key)
        return number

    def get_series_key(self, series: str, number: int) -> str:
        """Return the key with `number` in `series`. Raise `Refused` if there is none."""
        return self._series[f"{series}/{number}"]

    def iter_log_entries(self, start: int, stop: int | None = None) -> Iterator[LogEntry]:
        """Yield the entries from the position `start` up to `stop`, by default the log's end."""
        positions = range(start, self.get_series_length("log") if stop is None else stop)
        return (self.log[self.get_series_key("log", position)] for position in positions)

    def iter_newest(self, series: str, limit: int | None = None) -> Iterator[str]:
        """Yield up to `limit` keys of `series`, newest first."""
        numbers = reversed(range(self.get_series_length(series)))
        return (self.get_series_key(series, number) for number in islice(numbers, limit))

    def get_index(self, name: str) -> dict[str, int]:
        """Return the index `name`, which is empty if it does not exist."""
        return self._indexes.get(name) or {}

    def update_index(self, name: str, key: str, value: int | None) -> None:
        """Set `key` to `value` in the index `name`, or remove `key` if `value` is None."""
        index = self.get_index(name)
        if index.get(key) == value:
            return
        if value is None:
            del index[key]
        else:
            index[key] = value
        self._indexes.put_row(name, index)

    def list_index_keys(self, name: str, limit: int | None = None) -> list[str]:
        """Return up to `limit` keys of the index `name`, in descending order of value."""
        index = self.get_index(name)
        return sorted(index, key=index.__getitem__, reverse=True)[:limit]

    def get_thread(self, thread_id: str) -> list[LogEntry]:
        """Return a thread's entries, oldest first. `thread_id` is a slug or a root entry id."""
        return [self.log[entry_id] for entry_id in self.get_index(f"thread/{thread_id}")]
