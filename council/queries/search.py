"""The text that a search covers, and its normalization, for `council search` and the site."""

import re
import unicodedata
from collections.abc import Iterator

from council.protocol.model import LogEntry
from council.protocol.record_paths import shorten_id
from council.queries.entries import get_entry_fields

_UNINDEXED_FIELDS = frozenset({"members", "files", "digest", "salt", "charter"})
_IDENTIFIER_FIELDS = ("proposal", "subject", "branch", "target", "type", "action", "stance", "mode")
_FILE_VERSION = re.compile(r"[0-7]{6}:[0-9a-f]{40}")
_OBJECT_ID = re.compile(r"[0-9a-f]{40,64}")
_ACCENT = re.compile("[\u0300-\u036f]")
# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul, in which spaces do not delimit words.
_UNSPACED_CHARACTER = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3"
    "\U00020000-\U0003ffff]"
)
_TERM = re.compile(r'["“”]([^"“”]*)["“”]|([^\s"“”]+)')


def get_search_text(log_entry: LogEntry, transcript: str) -> tuple[str, str]:
    """Return the entry's readable text, with its fields and `transcript`, and its identifiers.

    A void ballot has no text, because seats that have yet to seal must not read it (V2).
    """
    header = log_entry.header
    identifiers = [header.id, shorten_id(header.id), header.author, header.kind]
    if log_entry.void_reason and header.kind == "ballot":
        return "", " ".join(identifiers)
    fields = get_entry_fields(log_entry)
    identifiers += _iter_strings([fields.pop(name, None) for name in _IDENTIFIER_FIELDS])
    texts = [fields.pop("title", ""), header.text]
    for value in _iter_strings([fields[name] for name in fields if name not in _UNINDEXED_FIELDS]):
        if _OBJECT_ID.fullmatch(value):
            identifiers.append(value)
        elif not _FILE_VERSION.fullmatch(value):
            texts.append(value)
    return " · ".join(filter(None, [*texts, transcript])), " ".join(identifiers)


def normalize_search_text(text: str) -> str:
    """Return `text` without accents, and with each character of an unspaced script as a token."""
    if text.isascii():
        return text
    unaccented = _ACCENT.sub("", unicodedata.normalize("NFKD", text))
    return _UNSPACED_CHARACTER.sub(r" \g<0> ", unicodedata.normalize("NFC", unaccented))


def list_search_terms(query: str) -> list[str]:
    """Return each word or quoted phrase of `query`, with hyphens between its adjacent tokens."""
    terms = (normalize_search_text(phrase or word) for phrase, word in _TERM.findall(query))
    return ["-".join(term.split()) for term in terms]


def _iter_strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for element in value.values() if isinstance(value, dict) else value:
            yield from _iter_strings(element)
