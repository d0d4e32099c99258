"""Line diffs of a revision's signed blobs, with renames detected and bounded memory."""

from collections.abc import Iterator, Sequence
from itertools import islice

import pygit2
from markupsafe import Markup, escape
from msgspec import Struct

from council.git.generated_files import GeneratedFiles
from council.git.patches import pair_renames
from council.git.repository import Repo
from council.git.trees import Trees
from council.protocol.model import Change
from council.text import truncate_text
from council.views.labels import describe_change
from council.web import highlighting

_MISSING_CONTENT = "its content is not in this clone"
MAX_FILES = 100
MAX_FILE_BYTES = 1_000_000
MAX_SOURCE_LINES = 50_000
"""The limit on a file's own lines, since pygit2 creates an object for each line of a hunk."""
MAX_FILE_LINES = 2_000
MAX_TOTAL_LINES = 10_000
MAX_TOTAL_CHARACTERS = 1_000_000
MAX_LINE_LENGTH = 2_000
_LINE_KINDS = {"+": "added", "-": "removed", " ": "context"}
_SPECIAL_MODES = {"100755": "executable", "120000": "symbolic link", "160000": "submodule"}


class DiffLine(Struct, gc=False):
    """`kind` is added, removed, context or hunk. A line number is 0 on the side that lacks it."""

    kind: str
    html: Markup
    old_number: int = 0
    new_number: int = 0
    is_truncated: bool = False


class FileDiff(Struct):
    """One file. `old_path` is set for a rename. `note` says why it has no lines."""

    path: str
    status: str
    old_path: str = ""
    mode: str = ""
    note: str = ""
    is_generated: bool = False
    has_truncated_line: bool = False
    added_count: int = 0
    removed_count: int = 0
    line_count: int = 0
    """The length of the whole diff, of which `lines` may be a prefix."""
    lines: list[DiffLine] = []


class Diff(Struct):
    """The first `MAX_FILES` of `file_count` files, with the generated ones last."""

    files: list[FileDiff]
    file_count: int

    @property
    def has_missing_content(self) -> bool:
        return any(_MISSING_CONTENT in file.note for file in self.files)

    def is_partial(self, file_limit: int, line_limit: int) -> bool:
        """Return whether a page with these limits, the second for each file, omits any content."""
        return self.file_count > len(self.files[:file_limit]) or any(
            file.note or file.has_truncated_line or file.line_count > len(file.lines[:line_limit])
            for file in self.files
        )


class _UnavailableContentError(Exception):
    """A blob cannot be shown. The argument says why."""


def build_diff(repo: Repo, target: str, changes: Sequence[Change]) -> Diff:
    """Return the diff of `changes`, which are proposed for the branch `target`."""
    pairs = pair_renames(repo, changes)
    generated_files = GeneratedFiles(Trees(repo), repo.get_tree_id(repo.get_tip(target)))
    generated = {pair.path for pair in pairs[:MAX_FILES] if generated_files.is_generated(pair.path)}
    builder, files = _LineBuilder(), []
    for pair in sorted(pairs[:MAX_FILES], key=lambda pair: pair.path in generated):
        is_rename = pair.old_path != pair.path
        file = FileDiff(
            pair.path,
            "renamed" if is_rename else describe_change(Change(pair.path, pair.old, pair.new)),
            old_path=pair.old_path if is_rename else "",
            mode=_describe_mode(pair.old[:6], pair.new[:6]),
            is_generated=pair.path in generated,
        )
        try:
            if not pair.has_same_content:
                old, new = _read_content(repo, pair.old), _read_content(repo, pair.new)
                builder.add_lines(file, old, new)
        except _UnavailableContentError as error:
            file.note = f"Not shown: {error}."
        files.append(file)
    return Diff(files, len(pairs))


def build_text_diff(path: str, old: str, new: str) -> Diff:
    """Return the diff between two versions of a text that an entry holds."""
    if old == new:
        return Diff([], 0)
    file = FileDiff(path, "changed")
    contents = ((text.removesuffix("\n") + "\n").encode() if text else b"" for text in (old, new))
    _LineBuilder().add_lines(file, *contents)
    return Diff([file], 1)


class _LineBuilder:
    """Fills in files' lines until the budgets of one diff are spent."""

    def __init__(self) -> None:
        self._line_budget, self._character_budget = MAX_TOTAL_LINES, MAX_TOTAL_CHARACTERS
        self._highlighter = highlighting.Highlighter()

    def add_lines(self, file: FileDiff, old: bytes, new: bytes) -> None:
        patch = pygit2.Patch.create_from(old, new, flag=pygit2.enums.DiffOption.FORCE_TEXT)
        context_count, file.added_count, file.removed_count = patch.line_stats
        hunks = patch.hunks
        file.line_count = len(hunks) + context_count + file.added_count + file.removed_count
        old_html, new_html = (
            [] if file.is_generated else self._highlighter.highlight_lines(file.path, content)
            for content in (old, new)
        )
        lines = _iter_lines(hunks, old_html, new_html)
        for line in islice(lines, min(MAX_FILE_LINES, self._line_budget)):
            if self._character_budget <= 0:
                break
            file.lines.append(line)
            file.has_truncated_line |= line.is_truncated
            self._line_budget -= 1
            self._character_budget -= len(line.html)


def _iter_lines(
    hunks: Sequence[pygit2.DiffHunk], old_html: list[Markup], new_html: list[Markup]
) -> Iterator[DiffLine]:
    for hunk in hunks:
        header = f"@@ -{hunk.old_start},{hunk.old_lines} +{hunk.new_start},{hunk.new_lines} @@"
        yield DiffLine("hunk", escape(header))
        for line in hunk.lines:
            if line.origin not in _LINE_KINDS:
                yield DiffLine("hunk", Markup("No newline at end of file"))
                continue
            old_number, new_number = max(line.old_lineno, 0), max(line.new_lineno, 0)
            html_lines, number = (new_html, new_number) if new_number else (old_html, old_number)
            if html_lines:
                html, is_truncated = html_lines[number - 1], False
            else:
                text = highlighting.decode_source(line.raw_content).removesuffix("\n")
                suffix = f"… and {len(text) - MAX_LINE_LENGTH:,} more characters"
                html = escape(truncate_text(text, MAX_LINE_LENGTH, suffix))
                is_truncated = len(text) > MAX_LINE_LENGTH
            yield DiffLine(_LINE_KINDS[line.origin], html, old_number, new_number, is_truncated)


def _describe_mode(old: str, new: str) -> str:
    if old and new and old != new:
        return " → ".join(_SPECIAL_MODES.get(mode, "regular file") for mode in (old, new))
    return _SPECIAL_MODES.get(new or old, "")


def _read_content(repo: Repo, version: str) -> bytes:
    """Return the text of the `MODE:ID` `version`. Its size is checked before it is loaded."""
    blob_id = version[-40:]
    if not version:
        return b""
    if version.startswith("160000:"):
        return f"Subproject commit {blob_id}\n".encode()
    if not repo.has_object(blob_id):
        raise _UnavailableContentError(_MISSING_CONTENT)
    if repo.odb.read_header(blob_id)[1] > MAX_FILE_BYTES:
        raise _UnavailableContentError(f"the file is over {MAX_FILE_BYTES:,} bytes")
    blob = repo.git[blob_id]
    if not isinstance(blob, pygit2.Blob) or blob.is_binary:
        raise _UnavailableContentError("a binary file")
    if (content := blob.data).count(b"\n") > MAX_SOURCE_LINES:
        raise _UnavailableContentError(f"the file has over {MAX_SOURCE_LINES:,} lines")
    return content
