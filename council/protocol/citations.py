"""Split a charter into citable lines, and find the line that an objection cites (O1)."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from math import sqrt
from typing import Any
lazy import difflib

from msgspec import Struct
lazy import mistune

from council.errors import BadInput
from council.protocol.classes import normalize_words
from council.protocol.front_matter import split_front_matter

_DISAGREE_ADVICE = "If no line is broken, use `council disagree` instead."
_MIN_SIMILARITY = 0.35
_MIN_SPELLING_RATIO = 0.7
_HTML_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.S)
_HTML_TAG = re.compile(r"</?[A-Za-z][^<>]*+>")
_LINK_EDGE = "\0"
_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        "a an and any are as at be by can charter do does dont for from in is it its line may must "
        "never no not of on only or our rule should that the this to we what when with you",
    )
)


class CharterLine(Struct):
    """A heading, paragraph or list item. `id` is the shortest `--line` value that selects it."""

    id: str
    text: str
    heading: bool = False


def list_charter_lines(charter: str) -> list[CharterLine]:
    """Return the citable lines of `charter`, in document order.

    HTML comments and tags are left out, unless a sealed charter has nothing else to cite.
    """
    return _list_lines(charter, include_markup=False) or _list_lines(charter, include_markup=True)


def has_visible_text(charter: str) -> bool:
    """Return whether `charter` has a line outside its HTML comments and tags."""
    return bool(_list_lines(charter, include_markup=False))


def _list_lines(charter: str, include_markup: bool) -> list[CharterLine]:
    parse = mistune.create_markdown(renderer=None, plugins=["table"])
    tokens = parse(split_front_matter(charter, "The charter")[1])
    charter_lines: list[CharterLine] = []
    section, number, used_sections = "top", 0, set[str]()
    for is_heading, text in _iter_blocks(tokens, include_markup):
        if not _normalize_text(text).strip():
            continue
        if is_heading:
            section, number = "-".join(_normalize_text(text).split())[:60], 0
            if section in used_sections:
                section += f"-{len(charter_lines)}"
            used_sections.add(section)
        else:
            number += 1
        charter_lines.append(
            CharterLine(f"{section}.{number}" if number else section, text, is_heading)
        )
    return charter_lines


def find_cited_line(charter: str, query: str) -> CharterLine:
    """Return the line whose id or heading is `query`, or the only line that contains `query`.

    Raise `BadInput` if no line matches, or several do.
    """
    charter_lines, normalized_query = list_charter_lines(charter), _normalize_text(query)
    for matches in (
        [line for line in charter_lines if line.id == query.strip().lower()],
        [
            line
            for line in charter_lines
            if line.heading and _normalize_text(line.text) == normalized_query
        ],
        [line for line in charter_lines if _normalize_text(line.text) == normalized_query],
        [
            line
            for line in charter_lines
            if normalized_query.strip() and normalized_query in _normalize_text(line.text)
        ],
        [line for line in charter_lines if _contains_unspaced(line.text, normalized_query)],
    ):
        if len(matches) == 1:
            return matches[0]
        if matches:
            ids = ", ".join(line.id for line in matches[:5])
            message = f"`{query}` is in {len(matches)} lines of the charter."
            raise BadInput("ambiguous-line", message, f"Quote more of it, or give one of: {ids}.")
    lines_by_text = {_normalize_text(line.text): line for line in charter_lines}
    close_matches = difflib.get_close_matches(normalized_query[:500], lines_by_text, 1, 0.6)
    hint = f'Did you mean "{lines_by_text[close_matches[0]].text}"? ' if close_matches else ""
    raise BadInput(
        "unknown-line",
        f"The sealed charter has no heading or line `{query}`.",
        f"{hint}See `council charter --lines`. {_DISAGREE_ADVICE}",
    )


def find_nearest_line(charter: str, query: str) -> CharterLine | None:
    """Return the line that an inexact citation most likely means, or None if none fits (S3)."""
    charter_lines, normalized_query = list_charter_lines(charter), _normalize_text(query[:2000])
    if not (query_stems := _get_stems(normalized_query)):
        return None

    def compute_similarity(line: CharterLine) -> float:
        text = _normalize_text(line.text)
        shared_count = len(query_stems & (stems := _get_stems(text)))
        if shared_count and normalized_query in text:
            return 1
        # A quoted line outranks the heading that is named with it.
        if text in normalized_query or _contains_unspaced(normalized_query, text):
            return _MIN_SIMILARITY if line.heading else 1 + len(text) / len(normalized_query)
        overlap = shared_count / sqrt(len(query_stems) * len(stems)) if shared_count > 1 else 0
        ratio = difflib.SequenceMatcher(None, normalized_query[:500], text[:500]).ratio()
        return max(overlap, ratio if ratio >= _MIN_SPELLING_RATIO else 0)

    similarities = list(map(compute_similarity, charter_lines))
    best = max(similarities, default=0)
    return charter_lines[similarities.index(best)] if best >= _MIN_SIMILARITY else None


def _get_stems(normalized_text: str) -> set[str]:
    """Return the first letters of each significant word, so that inflected forms are equal."""
    words = (word for word in normalized_text.split() if word not in _STOP_WORDS)
    return {*_split_stems(word) for word in words}


def _split_stems(word: str) -> list[str]:
    """Return the stem of `word` or, in a script with no spaces, each pair of its characters."""
    if _has_caseless_letter(word) and len(word) > 1:
        pairs = list(map("".join, pairwise(word)))
        # Japanese writes its particles and endings in hiragana.
        return [pair for pair in pairs if not re.search("[ぁ-ゖ]", pair)] or pairs
    return [re.sub(r"(?<=...)(?:ing|ed|es|e|s)$", "", word)[:6]]


def _has_caseless_letter(text: str) -> bool:
    """Return whether `text` uses a script that joins words or particles, such as Japanese."""
    return not text.isascii() and any(unicodedata.category(letter) == "Lo" for letter in text)


def _contains_unspaced(text: str, normalized_part: str) -> bool:
    """Return whether `normalized_part`, in a caseless script, is in `text` apart from spaces."""
    part = normalized_part.replace(" ", "")
    return _has_caseless_letter(part) and part in _normalize_text(text).replace(" ", "")


def contains_line(charter: str, line: str) -> bool:
    """Return whether the words of `line` are a subsequence of the words of `charter`.

    Replay checks only this, so a new release of the markdown parser cannot void an objection.
    """
    remaining = iter(_split_words(charter))
    return bool(cited_words := _split_words(line)) and all(
        word in remaining for word in cited_words
    )


def _normalize_text(text: str) -> str:
    return normalize_words(re.sub(r"[*`~'’‘]", "", text))


@lru_cache(maxsize=256)
def _split_words(text: str) -> list[str]:
    return _normalize_text(text).split()


def _iter_blocks(tokens: Any, include_markup: bool) -> Iterator[tuple[bool, str]]:
    for token in tokens:
        if token["type"] in ("heading", "paragraph", "block_text", "table_row", "table_head"):
            # `contains_line` sees a link's brackets as the end of a word, so the line must too.
            text = re.sub(
                rf"(?<=[\w*`~'’‘]){_LINK_EDGE}+(?=[*`~'’‘]*+\w)", " ", _extract_text(token)
            )
            yield token["type"] == "heading", " ".join(text.replace(_LINK_EDGE, "").split())
        elif token["type"] == "block_html" and not include_markup:
            text = _HTML_TAG.sub(" ", _HTML_COMMENT.sub(" ", token["raw"]))
            yield from ((False, " ".join(line.split())) for line in text.splitlines())
        elif token["type"] in ("block_code", "block_html"):
            yield from ((False, line.strip()) for line in token["raw"].splitlines())
        else:
            yield from _iter_blocks(token.get("children", ()), include_markup)


def _extract_text(token: Any) -> str:
    if token["type"] in ("softbreak", "linebreak", "inline_html"):
        return " "
    inner = token.get("raw") or "".join(map(_extract_text, token.get("children", ())))
    if token["type"] in ("link", "image"):
        return f"{_LINK_EDGE}{inner}{_LINK_EDGE}"
    return f"{inner} " if token["type"] == "table_cell" else inner
