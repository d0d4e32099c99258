"""Escape members' text for markdown (R8), so that it forms no heading, HTML, link or mention."""

import re
from functools import lru_cache

from council.text import replace_control_characters, truncate_text

MAX_TEXT_LENGTH = 4_000
"""The default maximum number of characters shown of one text."""

_PLAIN = re.compile(r"[A-Za-z][A-Za-z0-9 ,.;'\"()?!%/=+-]*")
# A forge autolinks these after rendering the markdown, so a backslash does not prevent it.
_AUTOLINK = re.compile(r"@.|://|www\.|mailto:|xmpp:|#\d|\bGH-\d", re.I | re.A)
_TOKEN = re.compile(
    r"""(?P<code>`[^`|\\<>*\[\]\s][^`|\\<>*\[\]]*`)
      | (?P<word>[^\s`|\\<>*\[\]()"]+)
      | (?P<mark>[`|\\<>*\[\]])""",
    re.X,
)
# ASCII classes only: the output must not depend on Python's Unicode version.
_IN_WORD = re.compile(r"[~$]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)|\A\#", re.A)
_OPENS_BLOCK = re.compile(r"\A(\d+(?=[.)](?: |\Z))|(?=[-+=:]))", re.A)
_ENTITIES = {"<": "&lt;", ">": "&gt;"}


@lru_cache(maxsize=1024)  # Most calls repeat a name, a label or a title.
def escape_inline(text: str, limit: int = MAX_TEXT_LENGTH) -> str:
    """Return `text` as one escaped line. If it exceeds `limit`, truncate it and say so."""
    line = " ".join(text[:limit].split())
    return _escape_line(replace_control_characters(line)) + _format_clip_notice(text, limit)


def format_blockquote(text: str, limit: int = MAX_TEXT_LENGTH) -> str:
    """Return `text` as a block quotation with its line breaks. A blank line must follow it."""
    paragraphs: list[list[str]] = [[]]
    for line in text[:limit].expandtabs(4).splitlines():
        if line.strip():
            indent = min(len(line) - len(line.lstrip()), 24)
            paragraphs[-1].append("&nbsp;" * indent + escape_inline(line, len(line)))
        else:
            paragraphs.append([])
    body = "\n>\n> ".join("\\\n> ".join(lines) for lines in paragraphs if lines)
    return f"> {body}{_format_clip_notice(text, limit)}".rstrip()


def format_code(text: str, limit: int = 300) -> str:
    """Return a path, branch or command as a code span that is also safe in a table cell."""
    content = re.sub(r"[^\S ]", "\ufffd", replace_control_characters(truncate_text(text, limit)))
    if "|" in content or not content.strip():
        return escape_inline(
            content
        )  # No code span renders `|` correctly both inside and outside a table.
    if "`" not in content:
        return f"`{content}`"
    fence = "`" * (1 + max(map(len, re.findall("`+", content))))
    return f"{fence} {content} {fence}"


def _escape_line(line: str) -> str:
    if (
        _PLAIN.fullmatch(line)
        and "www." not in (lowercase := line.lower())
        and "gh-" not in lowercase
    ):
        return line
    return _OPENS_BLOCK.sub(r"\1\\", _TOKEN.sub(_escape_token, line))


def _escape_token(match: re.Match[str]) -> str:
    token = match[0]
    if match.lastgroup == "mark":
        return _ENTITIES.get(token) or f"\\{token}"
    if match.lastgroup == "code" or token.isalnum():
        return token
    if _AUTOLINK.search(token):
        word = token.rstrip(".,;!?")
        return f"`{word}`{token[len(word) :]}"
    return _IN_WORD.sub(r"\\\g<0>", token)


def _format_clip_notice(text: str, limit: int) -> str:
    return f"… *(clipped: {len(text) - limit:,} more characters)*" if len(text) > limit else ""
