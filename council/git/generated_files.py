"""Decide whether a file is generated, from its name or from the target's `.gitattributes` (S4)."""

import re
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from council.git.patches import NotTextError, read_text
from council.git.trees import Trees

_GENERATED_NAMES = (
    *("*.lock", "*.lockfile", "*-lock.json", "*-lock.yaml"),
    *("go.sum", "npm-shrinkwrap.json", "pylock.toml"),
    *("*.min.js", "*.min.css", "*.js.map", "*.css.map"),
)


class GeneratedFiles:
    """`target_tree` supplies the attributes, so a proposal cannot mark its own files."""

    def __init__(self, trees: Trees, target_tree: str | None) -> None:
        self._trees, self._target_tree = trees, target_tree
        self._rules_by_directory: dict[str, list[tuple[str, bool]]] = {}

    def is_generated(self, path: str) -> bool:
        """Return whether `path` is marked, or has the name of a lock file or a minified file.

        The proposer chooses the name, so use this to order or fold files, and never to omit one.
        """
        name = path.rpartition("/")[2]
        has_known_name = any(fnmatchcase(name, pattern) for pattern in _GENERATED_NAMES)
        return has_known_name or self.is_marked(path)

    def is_marked(self, path: str) -> bool:
        """Return whether the target sets `linguist-generated` on `path`. The last rule wins."""
        is_marked, names = False, path.split("/")
        for depth in range(len(names)):
            for pattern, is_set in self._list_rules("".join(f"{name}/" for name in names[:depth])):
                if (
                    PurePosixPath(*names[depth:]).full_match(pattern.removeprefix("/"))
                    if "/" in pattern
                    else fnmatchcase(names[-1], pattern)
                ):
                    is_marked = is_set
        return is_marked

    def _list_rules(self, directory: str) -> list[tuple[str, bool]]:
        # libgit2's attribute lookup also reads the index or work tree, which may hold the proposal.
        if directory not in self._rules_by_directory:
            rules = self._rules_by_directory[directory] = []
            version = self._trees.get_version(self._target_tree, f"{directory}.gitattributes")
            with suppress(NotTextError):
                for line in read_text(self._trees.repo, version).split("\n"):
                    pattern, *attributes = line.split() or ["#"]
                    rules += [
                        (pattern, attribute in ("linguist-generated", "linguist-generated=true"))
                        for attribute in attributes
                        if re.fullmatch(r"[-!]?linguist-generated(?:=.*)?", attribute)
                        and not (pattern.startswith("#") or pattern.endswith("/"))
                    ]
        return self._rules_by_directory[directory]
