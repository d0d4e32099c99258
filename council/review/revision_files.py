"""The files of a revision, read from git objects: what a seat may read and search (S5)."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice

from council.errors import CouncilError
from council.git import patches
from council.git.diff import READ_ERRORS
from council.git.patches import FilePair, NotTextError, format_path
from council.git.trees import Trees
from council.protocol.builtin_classes import MEDIA_SUFFIXES
from council.protocol.model import Revision
from council.review import lock_files
from council.review.prompts import DIFF_PREFIX

MAX_SEARCHED_FILES = 50_000
MAX_SEARCHED_FILE_BYTES = 500_000
MAX_SEARCHED_BYTES = 32_000_000
MAX_READ_LINES = 300
MAX_MATCHES = 40
MAX_LISTED_PATHS = 20
MAX_LINE_LENGTH = 300
MAX_COMMIT_MESSAGES = 20


class RevisionFiles:
    """The revision's base with its signed changes applied. No branch or work tree is read (P2).

    An unchanged file for which `is_council_file` is true can be read, and is not searched.
    """

    def __init__(
        self, trees: Trees, revision: Revision, is_council_file: Callable[[str], bool]
    ) -> None:
        self._is_council_file = is_council_file
        self._trees, self._repo, self._revision = trees, trees.repo, revision
        self._changed_versions = {change.path: change.new for change in revision.changes}
        has_base = self._repo.is_commit(revision.base)
        self._base_tree = self._repo.get_tree_id(revision.base) if has_base else None

    @cached_property
    def versions(self) -> dict[str, str]:
        """The `MODE:BLOB` by path of the changed files and of `MAX_SEARCHED_FILES` others."""
        versions = {}
        with suppress(CouncilError):  # A tree is missing or malformed, so the rest is not listed.
            differences = self._trees.iter_differences(None, self._base_tree)
            for path, _, version in islice(differences, MAX_SEARCHED_FILES):
                versions[path] = version
        versions |= self._changed_versions
        return {path: versions[path] for path in sorted(versions) if versions[path]}

    @cached_property
    def texts(self) -> dict[str, str]:
        """The searchable files by path. If not all fit, those nearest to the change are kept."""
        changed_roots = {
            path.rpartition("/")[0].partition("/")[0] for path in self._changed_versions
        }
        texts, remaining_bytes = {}, MAX_SEARCHED_BYTES
        for path in sorted(self._paths, key=lambda p: p.partition("/")[0] not in changed_roots):
            if remaining_bytes > 0 and not lock_files.is_lock_file(path):
                with suppress(NotTextError, *READ_ERRORS):  # A search names what it skipped.
                    text = patches.read_text(
                        self._repo, self.versions[path], MAX_SEARCHED_FILE_BYTES
                    )
                    texts[path], remaining_bytes = text, remaining_bytes - len(text)
        return texts

    @cached_property
    def _paths(self) -> list[str]:
        """The project's paths. Council's own are noise, and may quote other seats' views (S6)."""
        return [
            path
            for path in self.versions
            if path in self._changed_versions or not self._is_council_file(path)
        ]

    @cached_property
    def _pairs_by_path(self) -> dict[str, FilePair]:
        pairs = patches.pair_renames(self._repo, self._revision.changes)
        return {path: pair for pair in pairs for path in pair.paths}

    def read_file(self, request: str) -> str:
        """Return numbered lines of `PATH` or `PATH:LINE`, or the names in a directory.

        After `DIFF_PREFIX`, return lines of the diff of a changed file.
        """
        path, _, start = request.rpartition(":")
        start = start.partition("-")[0]
        if request in self.versions or not (path and start.isdecimal() and len(start) < 10):
            path, start = request, "1"
        is_diff = path.startswith(DIFF_PREFIX) and path not in self.versions
        path = path.removeprefix(DIFF_PREFIX).strip() if is_diff else path
        read_lines = self._read_diff if is_diff else self._read_content
        try:
            return read_lines(path.removeprefix("./").strip("/"), max(int(start), 1))
        except NotTextError as error:
            return f"Not shown: {error}"

    def search_text(self, query: str) -> str:
        """Return the lines and paths that contain `query`, as literal text in any letter case."""
        query = query.lower()
        matches = list(islice(self._iter_matching_lines(query), MAX_MATCHES + 1))
        if len(matches) > MAX_MATCHES:
            matches[-1] = "There are more matches. Search for something longer."
        lines = matches or ["No match in any searched file."]
        if matching_paths := [path for path in self._paths if query in path.lower()]:
            lines.append(f"Files whose path matches: {_format_paths(matching_paths)}")
        if skipped_paths := [path for path in self._paths if path not in self.texts]:
            skipped_paths.sort(key=lambda path: path.lower().endswith(MEDIA_SUFFIXES))
            lines.append(
                f"Not searched, as binary, lock, large or damaged: {_format_paths(skipped_paths)}"
            )
        if council_file_count := len(self.versions) - len(self._paths):
            lines.append(f"Not searched: {council_file_count:,} of Council's own files.")
        return "\n".join(lines)

    def list_commit_messages(self) -> list[str]:
        """Return the messages of the revision's newest commits, oldest first."""
        if not (self._base_tree and self._repo.is_commit(self._revision.head)):
            return []
        walker = self._repo.git.walk(self._revision.head)
        walker.hide(self._revision.base)
        commits = islice(walker, MAX_COMMIT_MESSAGES)
        return [commit.raw_message[:1000].decode(errors="replace").strip() for commit in commits][
            ::-1
        ]

    def _read_content(self, path: str, first: int) -> str:
        version = self._changed_versions.get(path)
        if version is None:
            version = self._trees.get_version(self._base_tree, path)
        if not version or version.startswith("40000:"):
            return self._list_directory(path)
        return _format_page(patches.read_text(self._repo, version), first, "")

    def _read_diff(self, path: str, first: int) -> str:
        if not (pair := self._pairs_by_path.get(path)):
            return "This revision does not change such a file."
        old, new = (
            patches.read_text(self._repo, version, lock_files.MAX_LOCK_FILE_BYTES)
            for version in (pair.old, pair.new)
        )
        diff = patches.format_header(pair) + patches.format_hunks(old, new)
        return _format_page(diff, first, " in the diff")

    def _iter_matching_lines(self, query: str) -> Iterator[str]:
        for path, text in self.texts.items():
            if query in text.lower():
                for number, line in enumerate(text.split("\n"), 1):
                    if (offset := line.lower().find(query)) >= 0:
                        excerpt = line[max(offset - MAX_LINE_LENGTH // 2, 0) :][:MAX_LINE_LENGTH]
                        yield f"{format_path(path)}:{number}: {excerpt}"

    def _list_directory(self, path: str) -> str:
        prefix = f"{path}/" if path not in ("", ".") else ""
        names = dict.fromkeys(
            format_path("".join(file_path.removeprefix(prefix).partition("/")[:2]))
            for file_path in self.versions
            if file_path.startswith(prefix)
        )
        return "\n".join(islice(names, MAX_READ_LINES)) or "This revision has no such file."


def _format_page(text: str, first: int, suffix: str) -> str:
    """Return up to `MAX_READ_LINES` numbered lines of `text`, from line `first`."""
    lines = text.removesuffix("\n").split("\n")
    if first > len(lines):
        return f"The last line{suffix} is {len(lines)}."
    last = min(first + MAX_READ_LINES - 1, len(lines))
    heading = f"Lines {first} to {last} of {len(lines)}{suffix}:"
    return f"{heading}\n{format_lines(lines, first - 1, last)}"


def _format_paths(paths: list[str]) -> str:
    omitted_count = len(paths) - MAX_LISTED_PATHS
    suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
    return ", ".join(map(format_path, paths[:MAX_LISTED_PATHS])) + suffix


def format_lines(lines: list[str], start: int, end: int) -> str:
    """Return `lines[start:end]`, each after its line number and cut to `MAX_LINE_LENGTH`."""
    return "\n".join(
        f"{number} {line[:MAX_LINE_LENGTH]}{' [cut]' if len(line) > MAX_LINE_LENGTH else ''}"
        for number, line in enumerate(lines[start:end], start + 1)
    )
