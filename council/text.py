"""Text handling that every output shares: control characters and size limits."""

import re
from collections.abc import Callable, Iterable

# Control characters, direction overrides and lone surrogates can hide or reorder adjacent text.
_CONTROLS = "\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff"
# Harmless in a document, but on a terminal these move the cursor or reorder the line.
_SEPARATORS_AND_MARKS = "\t\x0b-\r\x1c-\x1f\x85\u061c\u200e\u200f\u2028\u2029"
_UNSAFE_IN_DOCUMENT = f"[{_CONTROLS}]"
_UNSAFE_ON_TERMINAL = f"[{_CONTROLS}{_SEPARATORS_AND_MARKS}]"
# An Actions runner executes `::command` at the start of a line, and `##[command]` anywhere in it.
_RUNNER_COMMAND = re.compile(r"^(?:\s|\x1b\[[\d;]*m)*:(?=:)|##(?=\[)")


def replace_control_characters(text: str) -> str:
    """Return `text` with U+FFFD for each control character. Whitespace is preserved."""
    return text if text.isprintable() else re.sub(_UNSAFE_IN_DOCUMENT, "\ufffd", text)


def escape_control_characters(text: str) -> str:
    """Return `text` as one line, with a backslash escape for each control character."""
    if text.isprintable():
        return text
    line = re.sub(r"\r?\n|\t", " ", text)
    return re.sub(_UNSAFE_ON_TERMINAL, lambda match: ascii(match[0])[1:-1], line)


def escape_runner_commands(line: str) -> str:
    """Return `line` with a space inserted into each GitHub Actions workflow command."""
    return _RUNNER_COMMAND.sub(r"\g<0> ", line) if "::" in line or "##[" in line else line


def sanitize_line(text: str) -> str:
    """Return `text` as one line that neither a terminal nor an Actions runner interprets."""
    return escape_runner_commands(escape_control_characters(text))


def truncate_text(text: str, limit: int, suffix: str = "…") -> str:
    """Return the first `limit` characters of `text`, followed by `suffix` if it had more."""
    return text if len(text) <= limit else text[:limit] + suffix


def render_to_fit[T](render: Callable[[T], str], limits: Iterable[T], max_bytes: int) -> bytes:
    """Return `render(limit)` as UTF-8, for the first of `limits` that fits in `max_bytes`.

    If none fits, return the last result, which the caller may truncate.
    """
    content = b""
    for limit in limits:
        if len(content := render(limit).encode()) <= max_bytes:
            break
    return content
