"""Set one value in a JSON settings file, preserving its comments and formatting."""

import json
import re
from typing import Any

_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\\n]|\\.)*")|//[^\n]*|/\*.*?(?:\*/|\Z)', re.S)
_SEPARATORS = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


class ParseError(ValueError):
    """The text is not JSON, even with its comments removed."""


def parse_document(text: str) -> Any:
    """Return the value of JSON `text` that may contain comments, or raise ParseError."""
    json_text = _blank_comments(text)
    try:
        return json.loads(json_text)
    except (ValueError, RecursionError) as error:  # An oversized integer is a plain ValueError.
        raise ParseError(str(error)) from None


def set_value(text: str, path: tuple[str, ...], value: object) -> str:
    """Return `text` with `value` at `path`. Each ancestor must be an object or absent."""
    json_text = _blank_comments(text)
    indent = match[1] if (match := re.search(r'^([ \t]+)"', json_text, re.M)) else "  "
    start = json_text.index("{")
    for depth, key in enumerate(path, 1):
        members = _find_member_spans(json_text, start)
        margin = "\n" + indent * depth
        if key not in members:
            for inner in reversed(path[depth:]):
                value = {inner: value}
            added = f"{margin}{json.dumps(key)}: {_format_value(value, indent, margin)}"
            # Inserting as the first member leaves existing lines and trailing comments unchanged.
            added += "," if members else margin.removesuffix(indent)
            return text[: start + 1] + added + text[start + 1 :]
        start, end = members[key]
    return text[:start] + _format_value(value, indent, margin) + text[end:]


def _format_value(value: object, indent: str, margin: str) -> str:
    return json.dumps(value, indent=indent, ensure_ascii=False).replace("\n", margin)


def _blank_comments(text: str) -> str:
    """Replace comments with spaces, so that offsets and line numbers match the original."""
    return _STRING_OR_COMMENT.sub(lambda match: match[1] or re.sub(".", " ", match[0]), text)


def _find_member_spans(json_text: str, object_offset: int) -> dict[str, tuple[int, int]]:
    """Return the (start, end) offsets of each value in the object at `object_offset`."""

    def skip_separators(offset: int) -> int:
        separators = _SEPARATORS.match(json_text, offset)
        return separators.end() if separators else offset

    members = {}
    offset = skip_separators(object_offset + 1)
    while json_text[offset] != "}":
        key, offset = _DECODER.raw_decode(json_text, offset)
        start = skip_separators(offset)
        _, end = _DECODER.raw_decode(json_text, start)
        members[key] = (start, end)
        offset = skip_separators(end)
    return members
