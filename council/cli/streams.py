"""Standard streams that may be closed or unwritable, without interrupting the command."""

import errno
import io
import os
import select
import sys
from collections.abc import Buffer
from typing import TextIO, override


class Invocation:
    """The root context's object. It decides the exit status if stdout cannot be written."""

    has_side_effects = False


class _GuardedOutput(io.FileIO):
    """Stores the first write error in `error`, and discards all output from then on."""

    error: OSError | None = None

    @override
    def write(self, data: Buffer, /) -> int:
        while self.error is None:
            try:
                return os.write(self.fileno(), data)
            except BlockingIOError:  # The parent process set O_NONBLOCK.
                select.select([], [self], [])
            except OSError as error:
                self.error = error
        return memoryview(data).nbytes


def guard_streams() -> None:
    """Occupy closed descriptors 0 to 2, and stop writes to stdout and stderr from raising.

    Call this before opening any file, which would otherwise get a closed descriptor's number.
    """
    # As in coreutils, the wrong access mode makes stdin and stdout still fail with EBADF.
    for descriptor, mode in enumerate((os.O_WRONLY, os.O_RDONLY, os.O_WRONLY)):
        if _is_closed(descriptor):
            os.set_inheritable(os.open(os.devnull, mode), True)  # The lowest free number.
    if sys.stdin is None:
        sys.stdin = io.TextIOWrapper(io.BufferedReader(io.FileIO(0, closefd=False)), "utf-8")
    sys.stdout, sys.stderr = _wrap_output(1, sys.stdout), _wrap_output(2, sys.stderr)


def get_stdout_error() -> OSError | None:
    """Flush stdout, and return the error that caused output to be lost, if any."""
    if not sys.stdout.closed:
        sys.stdout.flush()
    raw = getattr(getattr(sys.stdout, "buffer", None), "raw", None)
    return raw.error if isinstance(raw, _GuardedOutput) else None


def _is_closed(descriptor: int) -> bool:
    try:
        os.fstat(descriptor)
    except OSError as error:
        if error.errno != errno.EBADF:
            raise
        return True
    return False


def _wrap_output(descriptor: int, original: TextIO | None) -> TextIO:
    encoding = "utf-8"
    if original is not None:
        encoding = original.encoding
        original.flush()
        if original not in (sys.__stdout__, sys.__stderr__):  # The caller has redirected it.
            return original
    buffer = io.BufferedWriter(_GuardedOutput(descriptor, "w", closefd=False))
    return io.TextIOWrapper(buffer, encoding, line_buffering=True)
