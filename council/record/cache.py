"""The replayed state in SQLite, so that a command reads only the rows that it needs (R4).

Each reader holds a snapshot. The file can be deleted at any time. A corrupt or unwritable file is
deleted, and its reader continues with a copy that is replayed into memory.
"""

import re
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

from msgspec import msgpack

from council.errors import Unfinished
from council.protocol.state import RowSource, State
from council.record.verification import ReplayedBranch

_SCHEMA = """
CREATE TABLE IF NOT EXISTS rows (name TEXT PRIMARY KEY, sum INT, value BLOB);
CREATE TABLE IF NOT EXISTS log (position INTEGER PRIMARY KEY, id, kind, author, at);
CREATE INDEX IF NOT EXISTS by_kind ON log (kind);
CREATE INDEX IF NOT EXISTS by_author ON log (author);
CREATE INDEX IF NOT EXISTS by_date ON log (at);
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5 (text, content='', tokenize='porter unicode61');
"""
_REPLAY_PACKAGES = ("crypto", "protocol", "queries", "views", "git", "record")
# SQLite's message quotes a damaged schema, which need not be UTF-8.
_CORRUPTION_ERRORS = (sqlite3.Error, UnicodeDecodeError)


class Cache(RowSource):
    """A state cache at `path`, or in memory for None. `replay` replays the record to a head."""

    def __init__(self, path: Path | None, replay: Callable[[str], ReplayedBranch]) -> None:
        self.path, self._replay_to = path, replay
        self._head: str | None = None
        try:
            self._connection = self._open_connection()
        except (*_CORRUPTION_ERRORS, OSError):
            self._delete_files()
            try:
                self._connection = self._open_connection()
            except sqlite3.Error, OSError:  # A full or read-only disk costs only speed.
                self.path = None
                self._connection = self._open_connection()

    def close(self) -> None:
        self._connection.close()

    def load_branch(self) -> ReplayedBranch:
        """Start a new snapshot and return its branch. This invalidates states returned earlier."""
        self._connection.rollback()
        self._head = None
        self._run_query("BEGIN")
        checksum, head, tree = self.get_note("line") or (None, None, None)
        if checksum != compute_code_checksum():
            return ReplayedBranch()
        self._head = head
        return ReplayedBranch(State(self), head, tree)

    def save_branch(self, replayed: ReplayedBranch, replace: bool) -> None:
        """Store the rows that changed in `replayed`. With `replace`, delete all others first."""
        state, path = replayed.state, self.path
        headers = (state.log[entry_id].header for entry_id in state.log.changed_keys)
        with self._begin_write():
            if replace:
                for name in ("rows", "log"):
                    self._connection.execute(f"DELETE FROM {name}")
                self._connection.execute("INSERT INTO words (words) VALUES ('delete-all')")
            for table in state.tables.values():
                self._put_rows(
                    (f"{table.name}:{key}", table.rows[key]) for key in sorted(table.changed_keys)
                )
            self._connection.executemany(
                "INSERT OR REPLACE INTO log VALUES (?, ?, ?, ?, ?)",
                sorted(
                    (header.position, header.id, header.kind, header.author, header.at.timestamp())
                    for header in headers
                ),
            )
            self._put_rows([("note:line", (compute_code_checksum(), replayed.head, replayed.tree))])
        if self.path != path:
            self.save_branch(replayed, replace)
        self._head = replayed.head

    def get_note(self, name: str) -> Any:
        """Return the value that `set_note` stored under `name`, or None."""
        data = self.load_row("note", name)
        return data and msgpack.decode(data)

    def set_note(self, name: str, value: object) -> None:
        with self._begin_write():
            self._put_rows([(f"note:{name}", value)])

    def load_row(self, table: str, key: str) -> bytes | None:
        """Return the encoded row `key` of `table`, or None."""
        for checksum, value in self._run_query(
            "SELECT sum, value FROM rows WHERE name = ?", f"{table}:{key}"
        ):
            if not isinstance(value, bytes) or zlib.crc32(value) != checksum:
                self._recover_in_memory("a row fails its checksum")
                return self.load_row(table, key)
            return value
        return None

    def list_keys(self, table: str, prefix: str) -> list[str]:
        start = f"{table}:{prefix}"
        sql = "SELECT name FROM rows WHERE name >= ? AND name < ?"
        return [
            name[len(table) + 1 :] for (name,) in self._run_query(sql, start, start + "\U0010ffff")
        ]

    def find_entry_ids(
        self, kinds: Sequence[str], author: str, after: int, since: datetime | None, limit: int
    ) -> list[str]:
        """Return the ids of the newest `limit` entries that match every filter that is set."""
        conditions: dict[str, Sequence[object]] = {
            "position > ?": [after],
            f"kind IN ({','.join('?' * len(kinds))})": kinds,
            "author = ?": [author] if author else [],
            "at >= ?": [since.timestamp()] if since else [],
        }
        where = " AND ".join(condition for condition, values in conditions.items() if values)
        values = [value for values in conditions.values() for value in values]
        sql = f"SELECT id FROM log WHERE {where} ORDER BY position DESC LIMIT ?"
        return [entry_id for (entry_id,) in self._run_query(sql, *values, limit)]

    def index_texts(self, texts: Iterable[tuple[int, str]], count: int) -> None:
        """Add `(position, text)` pairs to the full-text index, which then has `count` entries."""
        with self._begin_write():
            self._connection.executemany("INSERT INTO words (rowid, text) VALUES (?, ?)", texts)
            self._put_rows([("note:indexed", count)])

    def search_text(self, words: str, limit: int) -> list[int]:
        """Return the positions of the newest entries with all of `words`. None is an operator."""
        query = " ".join(f'"{word}"' for word in re.findall(r"[^\s\"\0]+", words))
        sql = "SELECT rowid FROM words WHERE words MATCH ? ORDER BY rowid DESC LIMIT ?"
        return [position for (position,) in self._run_query(sql, query, limit)] if query else []

    def _open_connection(self) -> sqlite3.Connection:
        if self.path:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(
            self.path or ":memory:", timeout=60, isolation_level=None, check_same_thread=False
        )
        with ExitStack() as on_error:
            on_error.callback(connection.close)
            connection.execute("PRAGMA synchronous=NORMAL")
            if not connection.execute(
                "SELECT 1 FROM sqlite_schema WHERE name = 'words'"
            ).fetchone():
                connection.executescript(
                    f"PRAGMA journal_mode=WAL; BEGIN IMMEDIATE; {_SCHEMA} COMMIT;"
                )
            on_error.pop_all()
        return connection

    def _put_rows(self, rows: Iterable[tuple[str, object]]) -> None:
        encoded = ((name, msgpack.encode(row)) for name, row in rows)
        checksummed = ((name, zlib.crc32(value), value) for name, value in encoded)
        self._connection.executemany("INSERT OR REPLACE INTO rows VALUES (?, ?, ?)", checksummed)

    @contextmanager
    def _begin_write(self) -> Iterator[None]:
        """Run a write transaction. The caller took its snapshot under the record's lock."""
        try:
            self._connection.rollback()
            self._connection.execute("BEGIN IMMEDIATE")
            yield
            self._connection.execute("COMMIT")
            self._connection.execute("BEGIN")
            self.get_note("line")
        except _CORRUPTION_ERRORS as error:
            self._recover_in_memory(str(error))

    def _run_query(self, sql: str, *values: object) -> list[Any]:
        try:
            return self._connection.execute(sql, values).fetchall()
        except _CORRUPTION_ERRORS as error:
            self._recover_in_memory(str(error))
            return self._run_query(sql, *values)

    def _recover_in_memory(self, reason: str) -> None:
        """Replace the corrupt file with an equal copy in memory, so loaded states stay valid."""
        if not self.path:
            message = f"The in-memory cache failed: {reason}."
            raise Unfinished("bad-cache", message, "Free some memory, and try again.")
        self._connection.close()
        self._delete_files()
        self.path = None
        self._connection = self._open_connection()
        if self._head:
            self.save_branch(self._replay_to(self._head), replace=True)

    def _delete_files(self) -> None:
        for suffix in ("", "-wal", "-shm") if self.path else ():
            with suppress(OSError):
                Path(f"{self.path}{suffix}").unlink()


@cache
def compute_code_checksum() -> int:
    """Return a checksum of the replay code, since other code may judge entries differently."""
    package = Path(__file__).parent.parent
    files = (file for name in _REPLAY_PACKAGES for file in (package / name).rglob("*.py"))
    return zlib.crc32(b"".join(file.read_bytes() for file in sorted(files)))
