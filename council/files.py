"""Atomic file writes."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BufferedWriter
from pathlib import Path

from council.errors import Unfinished


def replace_file(
    path: Path, content: bytes, *, mode: int | None = None, follow_symlinks: bool = True
) -> None:
    """Create or replace `path`, so that it has either its old bytes or all of `content`.

    An existing file keeps its mode and, where permitted, its owner and group. A read-only file is
    replaced only if `mode` is given. With `follow_symlinks`, a link stays and its target is
    replaced. Missing parent directories are created.

    Raises:
        Unfinished: The write failed. `path` is unchanged, and no temporary file remains.
    """
    target = Path(os.path.realpath(path)) if follow_symlinks else path
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        _write_and_rename(target, content, mode)
    except OSError as error:
        raise build_write_error(path, error) from None
    # The file is already replaced, and some file systems cannot sync a directory.
    with suppress(OSError):
        sync_directory(target.parent)


@contextmanager
def open_atomically(path: Path, mode: int, replace: bool = True) -> Iterator[BufferedWriter]:
    """Yield a temporary file that is synced and moved to `path` if the block succeeds.

    The umask applies to `mode`. Raise `FileExistsError` if `path` exists and `replace` is false,
    or another `OSError` if the write fails. No temporary file remains.
    """
    temporary = path.with_name(f".council-{os.urandom(8).hex()}.tmp")
    descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        (os.replace if replace else os.link)(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def sync_directory(directory: Path) -> None:
    """Make the renames in `directory` durable. Raise `OSError` if it cannot be synced."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def build_write_error(path: Path, error: OSError) -> Unfinished:
    """Return the error for a failed write that left `path` unchanged."""
    message = f"{path} cannot be written, and is unchanged: {error.strerror or error}."
    advice = "Check its permissions, those of its directory and the free disk space, then retry."
    return Unfinished("unwritable", message, advice)


def _write_and_rename(target: Path, content: bytes, mode: int | None) -> None:
    original = target.stat() if target.exists() else None
    if original and mode is None:
        if not os.access(target, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        mode = stat.S_IMODE(original.st_mode)
    # The umask decides a new file's mode. Any other stays private until its mode is set.
    with open_atomically(target, 0o666 if mode is None else 0o600) as file:
        file.write(content)
        file.flush()  # A write after `fchmod` would clear the setuid and setgid bits.
        if original:
            for owner, group in ((-1, original.st_gid), (original.st_uid, -1)):
                with suppress(OSError):
                    os.fchown(file.fileno(), owner, group)
        if mode is not None:
            os.fchmod(file.fileno(), mode)
