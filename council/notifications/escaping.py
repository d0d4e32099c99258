"""Make members' text inert in a notice, whose receiver may render any kind of markup."""

import re
import unicodedata

from council.text import truncate_text

# Each replacement resembles its character, and has no meaning in Markdown, HTML or a chat service.
_MARKUP = str.maketrans("@<>[]`\\", "\uff20\u2039\u203a\u27e6\u27e7\u02cb\u29f5")
_PATTERNS = (
    (re.compile(r"(?<=\S)[.\u3002\uff0e\uff61](?=\w)"), "\u2024"),  # A bare host name or address.
    (re.compile(r"(?<=[a-zA-Z]):(?=\S)|:(?=//)"), "\u2236"),  # A scheme.
    (re.compile(r"&(?=#|\w+;)"), "\uff06"),  # An entity, which could spell any of the others.
    (re.compile(r"#(?=\w)"), "\uff03"),  # A channel or an issue.
)


def escape_line(text: str, limit: int) -> str:
    """Return at most `limit` characters of `text`, as one line with no mention, link or markup."""
    line = " ".join(truncate_text(text, limit, " …").split())
    line = "".join(c for c in line if unicodedata.category(c) not in ("Cc", "Cf", "Cs"))
    for pattern, replacement in _PATTERNS:
        line = pattern.sub(replacement, line)
    return line.translate(_MARKUP)
