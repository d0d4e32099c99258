"""Summarize the diff of a generated file: its counts, new hosts and a sample of lines (S4)."""

import re
from collections import Counter

from council.text import truncate_text

MAX_SAMPLE_LINES = 12
_MAX_LINE_LENGTH = 160
_HOST = re.compile(r"\b[a-z][a-z0-9+]{1,20}://[\w.:@-]+", re.I)
_WORD = re.compile(r"\w+")


def summarize_generated_file(old: str, new: str, hunks: str) -> str:
    """Return the summary of `hunks`, which turn `old` into `new`.

    A generator repeats a few patterns of punctuation. The sample has one line of each, the rarest
    first, so a line that was edited by hand is likely to be in it.
    """
    counts, examples = Counter[str](), dict[str, str]()
    for match in re.finditer(r"^[+-].*", hunks, re.M):
        pattern = _WORD.sub("w", match[0][: _MAX_LINE_LENGTH * 2])
        counts[pattern] += 1
        examples.setdefault(pattern, truncate_text(match[0], _MAX_LINE_LENGTH, " [cut]"))
    sample = sorted(counts, key=lambda pattern: (counts[pattern], pattern[0]))[:MAX_SAMPLE_LINES]
    added_count, removed_count = hunks.count("\n+"), hunks.count("\n-")
    new_hosts = sorted(set(_HOST.findall(new)) - set(_HOST.findall(old)))
    return "\n".join(
        [
            f"{added_count:,} lines added and {removed_count:,} removed",
            *([f"new host: {host}" for host in new_hosts] or ["no new host"]),
            f"one line for each of the {len(sample)} rarest patterns of changed lines, "
            f"out of {len(counts):,}, after how often the pattern occurs:",
            *(f"{counts[pattern]:,}: {examples[pattern]}" for pattern in sample),
        ]
    )
