"""Make control and invisible characters visible to a model, in a form that source cannot have."""

import re

MARKER_PREFIX = "⟦U+"
MARKER_LEGEND = (
    f"{MARKER_PREFIX}XXXX⟧ is Council's marker for the one character with that code point, which "
    "is really in the text."
)

# These control a terminal, reorder or hide code, or end a line for some parsers only.
_HIDDEN_CHARACTER = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2060-\u2069\ud800-\udfff\ufeff"
    r"\U000e0000-\U000e007f]"
)


def escape_hidden_characters(text: str) -> str:
    """Return `text` with a marker for each hidden character. A second call changes nothing.

    Removing them is unsafe in a diff: code after a carriage return would look like a comment.
    """
    lines = text.replace("\r\n", "\n")
    return _HIDDEN_CHARACTER.sub(lambda match: _format_marker(match[0]), lines)


def escape_source(text: str) -> str:
    """Escape `text` as `escape_hidden_characters` does, and also each imitation of a marker."""
    escaped_prefix = _format_marker(MARKER_PREFIX[0]) + MARKER_PREFIX[1:]
    return escape_hidden_characters(text.replace(MARKER_PREFIX, escaped_prefix))


def _format_marker(character: str) -> str:
    return f"{MARKER_PREFIX}{ord(character):04X}⟧"
