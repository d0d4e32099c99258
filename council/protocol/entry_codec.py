"""Encode and decode entry files (R2): one line of front matter for each field, then the body.

Each value is written as JSON, which is also YAML. A file is well formed only if re-encoding it
gives the same bytes, so a duplicate key, an alias or `no` cannot be parsed in two ways.
"""

import hashlib
import re
from datetime import UTC, datetime
from functools import cache
from itertools import accumulate
from typing import Any

import msgspec

from council.errors import BadInput
from council.protocol.entry import Entry
from council.protocol.kinds import (
    disagreements,
    distillations,
    genesis,
    maintenance,
    members,
    objections,
    proposals,
    reviews,
    schedules,
    votes,
)

MAX_ENTRY_BYTES = 4_000_000
KINDS: dict[str, type[Entry]] = {
    str(kind.__struct_config__.tag): kind
    for module in (
        genesis,
        members,
        distillations,
        disagreements,
        objections,
        proposals,
        reviews,
        votes,
        schedules,
        maintenance,
    )
    for kind in module.KINDS
}

_MAX_VALID_DEPTH = 32  # Above the nesting of any kind's fields.
_MIN_TIME, _MAX_TIME = datetime(1970, 1, 1, tzinfo=UTC), datetime(9000, 1, 1, tzinfo=UTC)
# JSON allows these raw, and YAML does not or reads them as line breaks.
_NOT_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_encode_json = msgspec.json.Encoder().encode


def compute_digest(content: bytes) -> str:
    """Return the hexadecimal SHA-256 of `content`. An entry's id is the digest of its file."""
    return hashlib.sha256(content).hexdigest()


def encode_entry(entry: Entry) -> bytes:
    """Return the canonical file content of `entry`."""
    fields = msgspec.to_builtins(entry)
    body = fields.pop("text", "")
    front_matter = b"".join(
        [b"%s: %s\n" % (key.encode(), _encode_json(value)) for key, value in fields.items()]
    )
    if not front_matter.isascii() or b"\x7f" in front_matter:
        front_matter = _NOT_YAML.sub(
            lambda match: f"\\u{ord(match[0]):04x}", front_matter.decode()
        ).encode()
    return b"---\n%s---\n%s" % (front_matter, b"\n%s\n" % body.encode() if body else b"")


def decode_entry(content: bytes) -> Entry:
    """Return the entry that `content` encodes. Raise `BadInput` if it is malformed."""
    if len(content) > MAX_ENTRY_BYTES:
        raise BadInput("too-large", f"The entry is over {MAX_ENTRY_BYTES:,} bytes.", "Split it up.")
    front_matter, _, body = content[4:].partition(b"\n---\n")
    pairs = [b'"%s":%s' % line.partition(b": ")[::2] for line in front_matter.split(b"\n")]
    kind = KINDS.get(_decode_utf8(front_matter[7:40].partition(b'"')[0]))
    if kind is None:
        raise BadInput("malformed", "The entry is of no known kind.")
    entry = _decode_fields(kind, b"{%s}" % b",".join(pairs))
    entry.text = _decode_utf8(body[1:-1])
    if encode_entry(entry) != content or not (entry.nonce and _is_canonical_time(entry.at)):
        raise BadInput("malformed", "The entry is not in canonical form.")
    validate_entry(entry)
    return entry


def validate_entry(entry: Entry) -> None:
    """Raise `BadInput` if the body is missing or too long, or a field is invalid."""
    if entry.required_text_name and not entry.text.strip():
        raise BadInput(
            "empty", f"The {entry.required_text_name} is empty.", "Say it in a sentence."
        )
    if len(entry.text) > entry.max_text_length:
        message = (
            f"The {entry.required_text_name or 'text'} is over "
            f"{entry.max_text_length:,} characters."
        )
        raise BadInput("too-large", message, "Shorten it, and link to the rest.")
    entry.validate_fields()


def _decode_utf8(content: bytes) -> str:
    try:
        return content.decode()
    except UnicodeDecodeError as error:
        raise _build_malformed_error(error) from None


def _decode_fields(kind: type[Entry], document: bytes) -> Entry:
    decoder = _get_decoder(kind)
    try:
        entry: Entry = decoder.decode(document)
    except (ValueError, msgspec.DecodeError) as error:  # This call runs no code of Council's.
        raise _build_malformed_error(error) from None
    except RecursionError as error:
        if _measure_depth(document) <= _MAX_VALID_DEPTH:
            raise  # The caller exhausted the stack, which says nothing about the entry.
        raise _build_malformed_error(error) from None
    return entry


def _measure_depth(document: bytes) -> int:
    """Return the deepest nesting of arrays and objects in the JSON `document`."""
    structure = re.sub(rb'(?s)"(?:[^"\\]|\\.)*+"?|[^\[\]{}"]++', b"", document)
    return max(accumulate(1 if byte in b"[{" else -1 for byte in structure), default=0)


def _build_malformed_error(error: Exception) -> BadInput:
    return BadInput("malformed", f"The entry is malformed: {str(error)[:300]}.")


def _is_canonical_time(timestamp: datetime | None) -> bool:
    """Return whether `timestamp` is in UTC, in whole seconds and within the supported range."""
    return (
        timestamp is not None
        and not (timestamp.utcoffset() or timestamp.microsecond)
        and _MIN_TIME <= timestamp < _MAX_TIME
    )


@cache
def _get_decoder(kind: type[Entry]) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind)
