"""Syntax highlighting for the lines of a diff, within limits of size and processor time."""

import atexit
import json
import os
import re
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache
from posixpath import basename

from markupsafe import Markup

from council.text import replace_control_characters

MAX_SOURCE_BYTES = 100_000
MAX_TOTAL_BYTES = 400_000
MAX_TOTAL_SECONDS = 2.0
MAX_LINE_LENGTH = 1_000
"""Some lexers take quadratic time on a long line, so a file that has one is not highlighted."""
_LINE_SEPARATOR = re.compile("[\x0b-\r\x1c-\x1e\x85\u2028\u2029]")


def decode_source(content: bytes) -> str:
    """Return `content` as text in which only a line feed can start a line."""
    text = replace_control_characters(content.decode(errors="replace").replace("\r\n", "\n"))
    return _LINE_SEPARATOR.sub("\ufffd", text)


class Highlighter:
    """Highlights the files of one diff, until `MAX_TOTAL_BYTES` or `MAX_TOTAL_SECONDS` is spent."""

    def __init__(self) -> None:
        self._remaining_bytes, self._remaining_seconds = MAX_TOTAL_BYTES, MAX_TOTAL_SECONDS

    def highlight_lines(self, path: str, content: bytes) -> list[Markup]:
        """Return the HTML of each line of the file `path`, or [] if it cannot be highlighted.

        The whole file is lexed, because a hunk may start inside a string or a comment.
        """
        name = basename(path)
        if (
            not 0 < len(content) <= min(MAX_SOURCE_BYTES, self._remaining_bytes)
            or self._remaining_seconds <= 0
            or (name.endswith(".txt") and name != "CMakeLists.txt")
        ):
            return []
        text = decode_source(content)
        if max(map(len, text.split("\n"))) > MAX_LINE_LENGTH:
            return []
        lines, seconds = _get_worker(os.getpid()).lex_text(name, text, self._remaining_seconds)
        self._remaining_seconds -= seconds
        self._remaining_bytes -= len(content) if lines else 0
        return [Markup(line) for line in lines]


class _LexerWorker:
    """A `lexer_worker` process, started on demand. A thread's regular expression has no timeout."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._process: subprocess.Popen[bytes] | None = None
        atexit.register(self.close)

    def lex_text(self, file_name: str, text: str, timeout: float) -> tuple[list[str], float]:
        """Return (HTML lines, seconds used), or ([], `timeout`) if the process ends first."""
        with self._lock:
            try:
                process = self._process = self._process or subprocess.Popen(
                    # Without -P, Python would import a `council` package from the untrusted clone.
                    [sys.executable, "-P", "-m", "council.web.lexer_worker"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                )
                assert process.stdin and process.stdout
                process.stdin.write(json.dumps([file_name, text, timeout]).encode() + b"\n")
                process.stdin.flush()
                lines, seconds = json.loads(process.stdout.readline())
            except BaseException as error:  # After an interrupt, the next reply would be stale.
                self.close()
                if not isinstance(error, OSError | ValueError):
                    raise
                return [], timeout
            return lines, seconds

    def close(self) -> None:
        with self._lock:
            process, self._process = self._process, None
            if process:
                with suppress(BrokenPipeError), process:
                    process.kill()


@cache
def _get_worker(process_id: int) -> _LexerWorker:
    """Return the worker of `process_id`, so that a fork never uses its parent's pipes."""
    return _LexerWorker()
