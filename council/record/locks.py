"""Locks between the processes and threads that share a clone."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from council.errors import Unfinished

LOCK_TIMEOUT_SECONDS = 600


@contextmanager
def acquire_lock(path: Path) -> Iterator[None]:
    """Hold an exclusive lock on `path`. Raise `Unfinished` on a timeout or an I/O error.

    This uses SQLite's file lock, which is portable and is released when its process ends.
    """
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and path.stat().st_size:  # It is never written, so content is corruption.
            path.write_bytes(b"")
        connection = sqlite3.connect(path, timeout=LOCK_TIMEOUT_SECONDS, isolation_level=None)
        connection.execute("PRAGMA journal_mode=OFF")
        connection.execute("BEGIN EXCLUSIVE")
    except (OSError, sqlite3.Error) as error:
        message = f"Could not lock {path}: {error}."
        advice = "Wait for other council commands, or check the directory's permissions."
        raise Unfinished("locked", message, advice) from None
    with closing(connection):
        yield
