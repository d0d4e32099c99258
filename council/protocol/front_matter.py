"""Parse user-written files: markdown with optional YAML front matter."""

import codecs
import re
from datetime import timedelta
from typing import Any
lazy import difflib

lazy import durationpy
lazy import frontmatter
lazy from ruamel.yaml import YAML, events
lazy from ruamel.yaml.error import YAMLError

from council.errors import BadInput

MAX_FILE_BYTES = 1_000_000
MAX_FRONT_MATTER_LENGTH = 64_000
MAX_NESTING = 16
MAX_DURATION = timedelta(days=3650)
UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)

_OPENING = re.compile(r"\s*---[ \t]*\n")
_CLOSING = re.compile(r"^(?:---|\.\.\.)[ \t]*$\n?", re.M)
_KEY_PREFIX = re.compile(r"[ \t]*+[\"']?+[\w -]++[\"']?+[ \t]*+[:=]")


def decode_text(content: bytes, name: str, max_bytes: int = MAX_FILE_BYTES) -> str:
    """Return the text of a user's file, with LF line endings and no byte-order mark.

    `content` is UTF-8, or UTF-16 with a byte-order mark. Raise `BadInput` if it is neither, or is
    over `max_bytes`. `name` identifies the file in the message.
    """
    if len(content) > max_bytes:
        raise BadInput("too-large", f"{name} is over {max_bytes:,} bytes.", "Shorten or split it.")
    try:
        text = content.decode("utf-16" if content.startswith(UTF16_MARKS) else "utf-8-sig")
    except UnicodeDecodeError as error:
        line_number, byte = error.object.count(b"\n", 0, error.start) + 1, error.object[error.start]
        message = f"{name} is not UTF-8 text: line {line_number} has the byte 0x{byte:02X}."
        raise BadInput("not-utf8", message, "Save it as UTF-8.") from None
    if "\0" in text:
        raise BadInput(
            "not-utf8", f"{name} is not UTF-8 text: it has NUL bytes.", "Save it as UTF-8."
        )
    return text.replace("\r\n", "\n").replace("\r", "\n")


def split_front_matter(text: str, name: str) -> tuple[str, str]:
    """Return the source of the front matter, or "" if there is none, and the prose.

    Raise `BadInput` if the front matter is not closed.
    """
    opening = _OPENING.match(text)
    if not opening:
        return "", text
    closing = _CLOSING.search(text, opening.end())
    if not closing:
        if _KEY_PREFIX.match(text, opening.end()):
            raise BadInput(
                "bad-front-matter",
                f"{name} has front matter that is never closed.",
                "End it with a line of three dashes, which is not indented.",
            )
        return "", text
    return text[opening.end() : closing.start()], text[closing.end() :]


def read_document(text: str, name: str) -> tuple[dict[str, Any], str]:
    """Return the parsed front matter and the prose. Raise `BadInput` if the YAML is invalid."""

    class _StrictHandler(frontmatter.default_handlers.BaseHandler):
        """The library's own handler reads `no` as false and takes the last of two keys."""

        FM_BOUNDARY = _OPENING

        def split(self, text: str) -> tuple[str, str]:
            return split_front_matter(text, name)

        def load(self, fm: str, **_: object) -> dict[str, Any]:
            return read_yaml(fm, name, first_line=2)

    return frontmatter.parse(text, handler=_StrictHandler())


def read_yaml(source: str, name: str, first_line: int = 1) -> dict[str, Any]:
    """Return the YAML mapping in `source`. Every scalar is a string, including `no` and `010`.

    Raise `BadInput` if `source` is invalid, too large, too deeply nested or has an alias.
    """
    if not source.strip():
        return {}

    def make_error(problem: str, line: int = 0) -> BadInput:
        message = f"{name}, line {line + first_line}: {problem}."
        return BadInput(
            "bad-front-matter",
            message,
            "Correct the YAML there. Give each key once, and quote any value with `{`, `*`, `#` "
            "or `: `.",
        )

    source = source.replace("\u00a0", " ")  # Pasted text often has no-break spaces.
    if len(source) > MAX_FRONT_MATTER_LENGTH:
        raise make_error(f"the settings are over {MAX_FRONT_MATTER_LENGTH:,} characters")
    try:
        depth = 0
        for event in YAML(typ="base", pure=True).parse(source):
            depth += isinstance(event, events.CollectionStartEvent)
            depth -= isinstance(event, events.CollectionEndEvent)
            if isinstance(event, events.AliasEvent):
                raise make_error("quote a value that starts with *", event.start_mark.line)
            if isinstance(event, events.ScalarEvent):
                event.value.encode()  # Raises if an escape encodes a lone surrogate.
            if depth > MAX_NESTING:
                raise make_error(f"nested over {MAX_NESTING} deep", event.start_mark.line)
        mapping = YAML(typ="base", pure=True).load(source)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        if source.lstrip().startswith("```"):
            raise make_error("remove the code fence around the YAML") from None
        if "'\\t'" in problem:
            problem = "YAML is indented with spaces, and this line has a tab"
        raise make_error(problem, mark.line if mark else 0) from None
    except ValueError, OverflowError, TypeError, AssertionError:  # ruamel.yaml leaks these.
        raise make_error("it has an escape, a key or a directive that cannot be read") from None
    if mapping is None:
        return {}
    if not isinstance(mapping, dict) or not all(isinstance(key, str) for key in mapping):
        raise make_error("expected `name: value` lines")
    return mapping


def normalize_key(key: object) -> str:
    """Return `key` in lower case, with underscores for spaces and dashes."""
    return re.sub(r"[ -]", "_", str(key).strip().lower())


def normalize_keys(
    mapping: dict[str, Any], allowed_keys: tuple[str, ...], name: str
) -> dict[str, Any]:
    """Return `mapping` with its keys in lower case, with underscores for spaces and dashes.

    Raise `BadInput` if a key is repeated or not in `allowed_keys`.
    """
    normalized: dict[str, Any] = {}
    for key, value in mapping.items():
        normalized_key = normalize_key(key)
        if normalized_key not in allowed_keys:
            close_matches = difflib.get_close_matches(normalized_key, allowed_keys, 1)
            advice = (
                f"Did you mean `{close_matches[0]}`?"
                if close_matches
                else f"Use: {', '.join(allowed_keys)}."
            )
            raise BadInput("unknown-setting", f"{name} has no setting `{key}`.", advice)
        if normalized_key in normalized:
            raise BadInput(
                "repeated-setting", f"{name} sets `{normalized_key}` twice.", "Keep one."
            )
        normalized[normalized_key] = value
    return normalized


def read_duration(value: object, name: str) -> timedelta:
    """Return the duration that `value` gives, such as `15m` or `1d12h`, or raise `BadInput`."""
    text = str(value).lower().replace(" ", "")
    # durationpy alone would accept a negative duration and ignore text that it cannot parse.
    if re.fullmatch(r"0|(\d{1,9}(\.\d{1,9})?[smhdw]){1,5}", text):
        try:
            if (duration := durationpy.from_str(text)) <= MAX_DURATION:
                return timedelta(seconds=round(duration.total_seconds()))
        except ValueError, OverflowError:
            pass
    raise BadInput(
        "bad-duration",
        f"{name} is `{value}`, which is not a length of time up to ten years.",
        "Write a number and a unit, such as 90s, 15m, 24h or 30d.",
    )
