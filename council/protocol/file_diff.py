"""The lines that a change adds to a file and removes from it, as the classes read them (P4, P5).

Lines are counted and not aligned. Unlike a diff algorithm, that takes linear time on any input.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, cached_property

# A comment, an import or a log call that is the only statement of its line.
_IGNORED_LINE = (
    r"#(?:\s|$)|<!--|\{?/\*(?:(?!\*/).)*+(?:\*/\}?)?$"
    r"|(?:import|from [\w.]++ import|\} from|require(?= [\"'])) [^;]*+;?$|us(?:e|ing) [\w.:\\]++;$"
    r"|(?:console|log|logger|logging)\.\w++\([^;]*+;?$"
)
_INDENTED_SUFFIXES = (".py", ".yml", ".yaml")
_FORMATTING = str.maketrans("'", '"', " \t")


class FileDiff:
    """`lines` are the new version of `path`. A line is changed if each of `old_versions` differs.

    A file that does not exist has no lines.
    """

    def __init__(self, path: str, lines: list[str], old_versions: Sequence[list[str]]) -> None:
        self.path, self.lines, self.old_versions = path, lines, old_versions

    @cached_property
    def text(self) -> str:
        return "\n".join(self.lines)

    @cached_property
    def added_text(self) -> str:
        """The lines that occur more often than in each old version."""
        if not any(self.old_versions):
            return self.text
        added, counts = self.lines, self._counts
        for old_counts in self._old_counts:
            added = [line for line in added if counts[line] > old_counts.get(line, 0)]
        return "\n".join(added)

    @cached_property
    def removed_text(self) -> str:
        """The lines that occur less often than in each old version."""
        removed = self.old_versions[0]
        if not removed:
            return ""
        counts = self._counts
        for old_counts in self._old_counts:
            removed = [line for line in removed if old_counts.get(line, 0) > counts.get(line, 0)]
        return "\n".join(removed)

    @cached_property
    def changed_text(self) -> str:
        return f"{self.added_text}\n{self.removed_text}"

    @cached_property
    def code_diff(self) -> FileDiff:
        """The same diff in lower case, without indentation, comments, imports and log calls."""
        lines, *old_versions = (
            [line.strip().lower() for line in version] for version in self._code_versions
        )
        return FileDiff(self.path, lines, old_versions)

    @cached_property
    def is_cosmetic(self) -> bool:
        """Whether only formatting, comments, imports and log calls change. Order matters."""
        has_indented_blocks = self.path.endswith(_INDENTED_SUFFIXES)

        def normalize_code(lines: list[str]) -> str:
            if has_indented_blocks:
                lines = [f"\n{len(line) - len(line.lstrip())}:{line}" for line in lines]
            code = "".join(line.rstrip("; ") for line in lines).translate(_FORMATTING)
            return re.sub(r",(?=[)\]}])", "", code)

        new_code, *old_codes = map(normalize_code, self._code_versions)
        return new_code in old_codes

    @cached_property
    def _code_versions(self) -> list[list[str]]:
        return [list(self._iter_code_lines(lines)) for lines in (self.lines, *self.old_versions)]

    def _iter_code_lines(self, lines: list[str]) -> Iterator[str]:
        match_ignored = re.compile(_IGNORED_LINE).match
        # A continuation line can start with the operator `*`, or in Python with `//`.
        has_slash_comments, is_in_comment = not self.path.endswith(".py"), False
        for line in lines:
            code = line.strip()
            is_comment = (is_in_comment and code.startswith("*")) or (
                has_slash_comments and code.startswith("//")
            )
            is_in_comment = (
                (is_comment and is_in_comment) or code.startswith("/*")
            ) and "*/" not in code
            if code and not is_comment and not match_ignored(code):
                yield line

    @cached_property
    def _counts(self) -> Counter[str]:
        return Counter(self.lines)

    @cached_property
    def _old_counts(self) -> list[Counter[str]]:
        return [Counter(version) for version in self.old_versions]


def search_patterns(patterns: tuple[str, ...], text: str) -> bool:
    """Return whether one of the regular expressions `patterns` occurs in lower-cased `text`."""
    lowered = text.lower() + "\n"
    return any(
        prefix in lowered and any(re.search(expression, lowered) for expression in expressions)
        for prefix, expressions in _group_by_prefix(patterns).items()
    )


@cache
def _group_by_prefix(patterns: tuple[str, ...]) -> dict[str, list[str]]:
    """Group `patterns`, which have no top-level `|`, by the letters that a match starts with."""
    groups: dict[str, list[str]] = {}
    for pattern in patterns:
        prefix = re.match(r"[a-z_]+(?![?*{])", pattern)
        groups.setdefault(prefix[0] if prefix else "", []).append(pattern)
    return groups
