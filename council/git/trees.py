"""Read, compare and write git trees. A comparison visits only the subtrees that differ."""

import hashlib
import re
from collections.abc import Callable, Iterator, Mapping

from pygit2.enums import ObjectType

from council.git.repository import Repo
from council.git.tree_parser import EMPTY_TREE, BadTreeError, ParsedTree, Row, Rows, sort_rows

FILE_MODE, DIRECTORY_MODE = b"100644", b"40000"
MAX_DEPTH = 200
MAX_VISITS = 500_000
_FORBIDDEN_NAMES = (b".", b"..", b".git")

type Difference = tuple[str, str, str]
"""A path with its old and new version. A version is `MODE:ID`, or "" for an absent file."""


def decode_path(raw: bytes) -> str:
    """Return `raw` as text. Bytes that are not UTF-8 are escaped, so the mapping is injective."""
    return raw.replace(b"\\", b"\\\\").decode(errors="backslashreplace")


def encode_path(path: str) -> bytes:
    """Return the bytes that `decode_path` decoded as `path`."""
    if "\\" not in path:
        return path.encode()
    escape = rb"\\(?:\\|x([0-9a-f]{2}))"
    return re.sub(escape, lambda match: bytes([int(match[1] or b"5c", 16)]), path.encode())


def hash_blob(content: bytes) -> str:
    """Return the `MODE:ID` of a regular file with `content`, without writing it."""
    return "100644:" + hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()


class Trees:
    """Reads and writes the trees of `repo`, and caches recently parsed ones."""

    def __init__(self, repo: Repo) -> None:
        self.repo = repo
        self._parsed_trees: dict[str, ParsedTree] = {}

    def get_rows(self, tree: str | None) -> Rows:
        """Return the rows of `tree` by name. Raise `BadTreeError` if it is malformed."""
        return self._get_parsed_tree(tree).rows_by_name

    def get_version(self, tree: str | None, path: str) -> str:
        """Return the `MODE:ID` at `path` in `tree`, or "" if there is none."""
        version = f"40000:{tree}" if tree else ""
        for name in encode_path(path).split(b"/"):
            version = (
                _get_row_version(self.get_rows(version[6:]).get(name))
                if version.startswith("40000:")
                else ""
            )
        return version

    def read_file(self, tree: str | None, path: str) -> bytes | None:
        """Return the content of the regular file at `path` in `tree`, or None."""
        version = self.get_version(tree, path)
        return self.repo.read_object(version[-40:]) if version.startswith("100") else None

    def iter_differences(
        self, old: str | None, new: str | None, skip: Callable[[str], bool] | None = None
    ) -> Iterator[Difference]:
        """Yield each file that differs between two trees, except paths for which `skip` is true.

        Raise `BadTreeError` for a malformed or oversized tree. Only the record passes `skip`, and
        with it an empty or unsorted directory is an error too.
        """
        stack, visit_count = [("", old, new)], 0
        while stack:
            prefix, old, new = stack.pop()
            before = self._get_parsed_tree(old)
            after, changed_rows = before.parse_next(self._read_data(new))
            self._cache_tree(new, after)
            if skip and new and not (after.rows and after.is_ordered):
                raise BadTreeError("is empty, or out of order")
            # Sorted, so that every process reports the same error for a commit first (R4).
            for name in sorted({row[1] for row in changed_rows}):
                path, visit_count = prefix + decode_path(name), visit_count + 1
                if name.lower() in _FORBIDDEN_NAMES and name in after.rows_by_name:
                    raise BadTreeError(f"holds the name `{decode_path(name)}`")
                if visit_count > MAX_VISITS or path.count("/") > MAX_DEPTH:
                    raise BadTreeError(f"has over {MAX_VISITS:,} changes or {MAX_DEPTH} levels")
                if skip and skip(path):
                    continue
                old_version, old = _split_row(before.rows_by_name.get(name))
                new_version, new = _split_row(after.rows_by_name.get(name))
                if old != new:
                    stack.append((f"{path}/", old, new))
                if old_version != new_version:
                    yield path, old_version, new_version

    def update_tree(self, tree: str | None, changes: Mapping[str, str]) -> str:
        """Return `tree` with each path of `changes` set to its `MODE:ID`, or removed for ""."""
        encoded = {encode_path(path): version for path, version in changes.items()}
        return self._update_subtree(tree, encoded) or self._write_rows({})

    def write_blob(self, content: bytes | None) -> str:
        """Write `content` as a blob and return its `MODE:ID`, or "" for None."""
        return (
            "" if content is None else "100644:" + self.repo.write_object(ObjectType.BLOB, content)
        )

    def _update_subtree(self, tree: str | None, changes: Mapping[bytes, str]) -> str:
        before = self._get_parsed_tree(tree)
        rows = dict(before.rows_by_name)
        changes_by_directory: dict[bytes, dict[bytes, str]] = {}
        for path, version in changes.items():
            name, _, rest = path.partition(b"/")
            if rest:
                changes_by_directory.setdefault(name, {})[rest] = version
            elif version:
                rows[name] = (version[:-41].encode() + b" ", name, bytes.fromhex(version[-40:]))
            else:
                rows.pop(name, None)
        for name, nested_changes in changes_by_directory.items():
            version = _get_row_version(rows.get(name))
            is_directory = version.startswith("40000:")
            if subtree := self._update_subtree(
                version[6:] if is_directory else None, nested_changes
            ):
                rows[name] = (DIRECTORY_MODE + b" ", name, bytes.fromhex(subtree))
            elif is_directory:
                del rows[name]
        return self._write_rows(rows, before) if rows else ""

    def _write_rows(self, rows: Rows, before: ParsedTree = EMPTY_TREE) -> str:
        data = b"".join([b"%s%s\0%s" % row for row in sort_rows(rows.values())])
        tree = self.repo.write_object(ObjectType.TREE, data)
        self._cache_tree(tree, before.parse_next(data)[0])
        return tree

    def _read_data(self, tree: str | None) -> bytes:
        parsed = self._parsed_trees.get(tree) if tree else EMPTY_TREE
        return parsed.data if parsed else self.repo.read_object(tree or "")

    def _get_parsed_tree(self, tree: str | None) -> ParsedTree:
        if not (parsed := self._parsed_trees.get(tree) if tree else EMPTY_TREE):
            self._cache_tree(tree, parsed := EMPTY_TREE.parse_next(self._read_data(tree))[0])
        return parsed

    def _cache_tree(self, tree: str | None, parsed: ParsedTree) -> None:
        if len(self._parsed_trees) >= 128:
            self._parsed_trees.clear()
        if tree:
            self._parsed_trees[tree] = parsed


def _get_row_version(row: Row | None) -> str:
    version, subtree = _split_row(row)
    return f"40000:{subtree}" if subtree else version


def _split_row(row: Row | None) -> tuple[str, str | None]:
    """Return `(MODE:ID, None)` for a file's row, and `("", tree id)` for a directory's."""
    if not row:
        return "", None
    if row[0] in (b"40000 ", b"040000 "):  # Early git padded this mode, and wrote 100664 too.
        return "", row[2].hex()
    mode = row[0].strip().lstrip(b"0").replace(b"100664", FILE_MODE)
    return f"{mode.decode()}:{row[2].hex()}", None
