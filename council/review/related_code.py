"""Find the code outside a diff that defines or uses the names that the diff touches (S5).

The search is lexical, so it works for any language and runs nothing of the proposal.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import groupby, islice

from council.git.patches import format_path
from council.review.revision_files import format_lines

_MAX_NAMES = 200
_MAX_USES = 40  # A name with more uses is too common to explain a change.
_MAX_DEFINITIONS = 4
_MAX_OMISSIONS = 10
_GAP_MARKER = "[lines omitted]\n"
_MAX_BLOCK_LINES = 30
_WINDOW_LINES = 5
_MAX_LINE_LENGTH = 1000  # A longer line is minified or is data.

# The weight of a name, by its role in the diff.
_DEFINED, _ENCLOSING, _REPLACED, _MENTIONED = 4.0, 3.0, 2.0, 1.0

_NAME = re.compile(r"[^\W\d]\w{2,79}")
_KEYWORDS = r"def|class|function|func|fn|struct|enum|interface|trait|type|module|sub|table|view"
_BLOCK_START = re.compile(rf"\s*(?:\w+\s+){{0,3}}?(?:{_KEYWORDS})\s+(?:\([^()]*\)\s*)?(\w+)", re.I)
_METHOD_START = re.compile(
    r"\s*(?!(?:\} )?(?:if|else|for|while|switch|catch)\b)(?:[\w<>\[\]*&:]+\s+){0,5}"
    r"(\w+)\s*(?:= *(?:async *)?)?\([^;]*\)[^;()]*\{\s*$"
)
_ASSIGNMENT = re.compile(
    r"""(\s*)(?:(?:export|const|let|var|static|final)\s+)*["']?(\w+)["']?\s*[:=]"""
)
_HUNK_HEADER = re.compile(r"@@ -\S+ \+(\d+)(?:,(\d+))? @@(.*)")
_PROSE_PATH = re.compile(r"\.(?:md|rst|txt|adoc|csv|tsv|po|svg)$")

type _Block = tuple[str, int, int]
"""A path, with the start and end of a range of its lines, counted from 0."""


def find_related_code(texts: Mapping[str, str], diff: str, max_bytes: int) -> str:
    """Return the most relevant excerpts of `texts` that `diff` does not show, within `max_bytes`.

    First come the definitions and uses of the diff's names, then the definitions that those use.
    A first line, outside `max_bytes`, counts the omitted uses of the names that the diff changes.
    """
    weights, shown_lines = _parse_diff(diff)
    finder = _Finder(texts, shown_lines, max_bytes)
    excerpts = finder.select_blocks(weights, includes_uses=True, reserved_bytes=max_bytes // 4)
    indirect_weights = {
        name: 1 / rank
        for rank, excerpt in reversed(list(enumerate(excerpts, 1)))
        for name in _NAME.findall(excerpt)
        if name not in weights
    }
    finder.select_blocks(indirect_weights, includes_uses=False)
    finder.select_blocks(weights, includes_uses=True)
    omissions = [
        f"{name} ({count if count <= _MAX_USES else f'over {_MAX_USES}'})"
        for name in _rank_names(weights)
        if weights[name] >= _ENCLOSING and (count := finder.count_omitted_hits(name))
    ]
    note = f"Lines not shown also mention: {', '.join(omissions[:_MAX_OMISSIONS])}\n"
    return ((note if omissions else "") + finder.format_selection()).rstrip("\n")


def _rank_names(weights: Mapping[str, float]) -> list[str]:
    return sorted(weights, key=lambda name: (-weights[name], -len(name), name))[:_MAX_NAMES]


def _parse_diff(diff: str) -> tuple[dict[str, float], dict[str, set[int]]]:
    """Return the weight of each name that `diff` touches, and the lines that it shows by path."""
    weights, shown_lines = defaultdict[str, float](float), defaultdict[str, set[int]](set)
    counts = {"+": Counter[str](), "-": Counter[str]()}
    path = enclosing_name = ""

    def add_name(name: str, weight: float) -> None:
        if _NAME.fullmatch(name):
            weights[name] = max(weights[name], weight)

    for line in (line[:_MAX_LINE_LENGTH] for line in diff.split("\n")):
        if line.startswith("diff a/"):
            old_path, _, path = line.removeprefix("diff a/").partition(" b/")
            stem = re.sub(r"\.\w+$", "", old_path.rstrip("/").rpartition("/")[2])
            add_name(stem, _MENTIONED if old_path == path else _ENCLOSING)
        elif hunk := _HUNK_HEADER.match(line):
            start = int(hunk[1]) - 1
            shown_lines[path].update(range(start, start + int(hunk[2] or 1)))
            enclosing_name = _get_block_name(hunk[3]) or _get_assigned_name(hunk[3].strip())
        elif line[:1] in ("+", "-", " "):
            content = line[1:]
            if content[:1].isalpha() or _get_block_name(content):
                enclosing_name = _get_block_name(content) or _get_assigned_name(content)
            if line[0] != " " and not _PROSE_PATH.search(path):
                counts[line[0]].update(_NAME.findall(content))
                add_name(enclosing_name, _ENCLOSING)
                add_name(_get_block_name(content) or _get_assigned_name(content), _DEFINED)
    for name in counts["+"] + counts["-"]:
        add_name(name, _MENTIONED if counts["+"][name] == counts["-"][name] else _REPLACED)
    return weights, shown_lines


def _get_block_name(line: str) -> str:
    match = _BLOCK_START.match(line) or (line.rstrip().endswith("{") and _METHOD_START.match(line))
    return match[1] if match else ""


def _get_assigned_name(line: str) -> str:
    match = _ASSIGNMENT.match(line)
    return match[2] if match else ""


class _Finder:
    """Selects excerpts of `texts`. No line is selected twice, nor one in `shown_lines`."""

    def __init__(
        self, texts: Mapping[str, str], shown_lines: dict[str, set[int]], max_bytes: int
    ) -> None:
        self._texts, self._shown_lines, self._free_bytes = texts, shown_lines, max_bytes
        self._selected_lines: dict[str, set[int]] = {}
        self._lines_by_path: dict[str, list[str]] = {}
        self._hits_by_name: dict[str, list[tuple[str, int]]] = {}

    def select_blocks(
        self, weights: Mapping[str, float], includes_uses: bool, reserved_bytes: int = 0
    ) -> list[str]:
        """Select the blocks with the highest scores for `weights`, and return their excerpts.

        At least `reserved_bytes` stay free for later calls.
        """
        scores = defaultdict[_Block, float](float)
        for name in _rank_names(weights) if self._free_bytes > reserved_bytes else ():
            for block, score in self._score_blocks(name, includes_uses).items():
                scores[block] += score * weights[name]
        excerpts = []
        for path, start, end in sorted(scores, key=lambda block: (-scores[block], block)):
            shown = self._shown_lines[path]
            unseen = {index for index in range(start, end) if index not in shown}
            if not (excerpt := self._format_runs(path, unseen)):
                continue
            header = "" if path in self._selected_lines else _format_header(path)
            size = len((header + excerpt + _GAP_MARKER).encode())
            if size <= self._free_bytes - reserved_bytes:
                self._free_bytes -= size
                self._selected_lines.setdefault(path, set()).update(unseen)
                shown.update(unseen)
                excerpts.append(excerpt)
        return excerpts

    def format_selection(self) -> str:
        """Return the selected lines, by path and then in order."""
        return "".join(
            _format_header(path) + self._format_runs(path, indexes)
            for path, indexes in sorted(self._selected_lines.items())
        )

    def count_omitted_hits(self, name: str) -> int:
        """Return how many lines mention `name`, and are neither in the diff nor selected."""
        return sum(index not in self._shown_lines[path] for path, index in self._find_hits(name))

    def _format_runs(self, path: str, indexes: set[int]) -> str:
        """Return each run of consecutive `indexes` without its outer blank lines, gaps marked."""
        lines, runs = self._get_lines(path), []
        for _, pairs in groupby(enumerate(sorted(indexes)), key=lambda pair: pair[1] - pair[0]):
            if run := [index for _, index in pairs if lines[index].strip()]:
                runs.append(format_lines(lines, run[0], run[-1] + 1) + "\n")
        return _GAP_MARKER.join(runs)

    def _score_blocks(self, name: str, includes_uses: bool) -> dict[_Block, float]:
        """Score the blocks that mention `name`. Definitions and rare names score higher."""
        hits = self._find_hits(name)
        definitions = [hit for hit in hits if self._is_definition(name, *hit)]
        if len(definitions) > _MAX_DEFINITIONS:
            definitions = []
        scores = {}
        # A plain word is often a coincidence, unless the repository defines it.
        is_identifier = bool(definitions) or "_" in name or not name[1:].islower()
        for path, index in hits if includes_uses and len(hits) <= _MAX_USES else ():
            is_import = re.match(r"\s*(?:import|from|use|#include)\b", self._get_lines(path)[index])
            factor = 0.2 if is_import or _PROSE_PATH.search(path) else 1
            if index not in self._shown_lines[path] and (is_identifier or len(hits) <= 5):
                block = (path, index, index + 1) if is_import else self._find_block(path, index)
                scores[block] = factor * (1 if is_identifier else 0.2) / len(hits) ** 0.5
        for hit in definitions:
            scores[self._find_block(*hit)] = 1 / len(definitions)
        return scores

    def _find_hits(self, name: str) -> list[tuple[str, int]]:
        if name not in self._hits_by_name:
            self._hits_by_name[name] = list(islice(self._iter_hits(name), 10 * _MAX_USES))
        return self._hits_by_name[name]

    def _iter_hits(self, name: str) -> Iterator[tuple[str, int]]:
        # A pattern that starts with a literal is searched much faster than one that starts with \b.
        pattern = re.compile(rf"{re.escape(name)}\b(?<!\w{re.escape(name)}).*")
        for path, text in self._texts.items():
            index = offset = 0
            for match in pattern.finditer(text) if name in text else ():
                index, offset = index + text.count("\n", offset, match.start()), match.start()
                if len(self._get_lines(path)[index]) <= _MAX_LINE_LENGTH:
                    yield path, index

    def _get_lines(self, path: str) -> list[str]:
        if path not in self._lines_by_path:
            self._lines_by_path[path] = self._texts[path].removesuffix("\n").split("\n")
        return self._lines_by_path[path]

    def _is_definition(self, name: str, path: str, index: int) -> bool:
        line = self._get_lines(path)[index]
        is_global = not line[:1].isspace() and _get_assigned_name(line) == name
        return not _PROSE_PATH.search(path) and (is_global or _get_block_name(line) == name)

    def _find_block(self, path: str, index: int) -> _Block:
        """Return the function that contains line `index` if it is short, or else a window."""
        lines = self._get_lines(path)
        indent = _get_indent(lines[index]) + 1
        for start in range(index, max(index - _MAX_BLOCK_LINES, -1), -1):
            line = lines[start][:_MAX_LINE_LENGTH]
            if line.strip() and _get_indent(line) < indent:
                indent = _get_indent(line)
                if _get_block_name(line) or (not indent and line.rstrip()[-1] in "{[("):
                    end = _find_block_end(lines, start)
                    while start and lines[start - 1].lstrip().startswith(("@", "#", "//", "--")):
                        start -= 1
                    if end > index:
                        return path, max(start, index - _MAX_BLOCK_LINES), end
                    break
        return path, max(index - _WINDOW_LINES, 0), min(index + _WINDOW_LINES + 1, len(lines))


def _format_header(path: str) -> str:
    return f"in {format_path(path)}\n"


def _get_indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _find_block_end(lines: list[str], start: int) -> int:
    """Return the index after the last line that is indented under line `start`, or closes it."""
    end = start + 1
    for index in range(end, min(start + _MAX_BLOCK_LINES, len(lines))):
        if content := lines[index].strip():
            if _get_indent(lines[index]) <= _get_indent(lines[start]) and content[0] not in "{}])":
                break
            end = index + 1
    return end
