"""A proposal that consists of one markdown file: its title, and its path on the branch (P1)."""

import os
import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from council.git.repository import Repo
from council.git.trees import Trees, decode_path
from council.protocol import front_matter
from council.services.inputs import File, make_slug, read_file

DEFAULT_DIRECTORY = "proposals"
_SUFFIXES = (".md", ".markdown")
_CODE_OR_COMMENT = re.compile(r"^(```|~~~).*?(?:^\1|\Z)|(?<!`)<!--.*?(?:-->|\Z)", re.M | re.S)
_HEADING = re.compile(
    r"^ {0,3}(?:#{1,6}[^\S\n]++(.++)|(\w.*+)\n {0,3}(?:=++|-{2,}+)[ \t]*+$)", re.M
)


class ProposalFile:
    """A markdown file that a member names in place of a slug."""

    def __init__(self, path: Path) -> None:
        self.path, self.text = path.parent.resolve() / path.name, read_file(path)
        fields, self.body = front_matter.read_document(self.text, str(path))
        titles = [str(value) for key, value in fields.items() if key.lower() == "title" and value]
        self.title = " ".join((titles[0] if titles else _find_title(self.body)).split())[:300]
        self.slug = make_slug(path.stem, "") or make_slug(self.title, "proposal")
        self.destination = f"{DEFAULT_DIRECTORY}/{self.slug}.md"
        """Its path on the proposal's branch. `choose_destination` may change it."""

    @classmethod
    def from_argument(cls, slug: File) -> ProposalFile | None:
        """Return the file if `slug` is a markdown path, or None. Raise `BadInput` if unreadable."""
        return cls(Path(slug)) if os.fspath(slug).lower().endswith(_SUFFIXES) else None

    def get_project_path(self, repo: Repo) -> str:
        """Return the file's path in the work tree, or "" if it is outside."""
        root = repo.root.resolve()
        is_inside = self.path.is_relative_to(root) and not repo.git.is_bare
        return decode_path(os.fsencode(self.path.relative_to(root))) if is_inside else ""

    def choose_destination(self, trees: Trees, previous_paths: Iterable[str]) -> None:
        """Set `destination`. `previous_paths` are those that the previous revision changed.

        The file keeps its path if it is tracked, or is in a tracked directory and not ignored.
        """
        repo, path = trees.repo, self.get_project_path(trees.repo)
        previous = [name for name in previous_paths if name == path or self._has_same_slug(name)]
        tree = repo.get_tree_id(repo.resolve_commit("HEAD"))
        directory = path.partition("/")[0]
        if previous:
            self.destination = path if path in previous else previous[0]
        elif path and (
            trees.get_version(tree, path)
            or (
                str(PurePosixPath(path).parent) != DEFAULT_DIRECTORY
                and trees.get_version(tree, directory).startswith("40000:")
                and repo.run_git(
                    "ls-files", "--cached", "--others", "--exclude-standard", "--", str(self.path)
                )
            )
        ):
            self.destination = path

    def write_blob(self, trees: Trees) -> str:
        """Write the file and return its `MODE:ID`. At its own path, it is what `git add` stores."""
        path = self.get_project_path(trees.repo)
        if self.destination != path or path.startswith(f"{DEFAULT_DIRECTORY}/"):
            return trees.write_blob(self.text.encode())
        return (
            "100644:"
            + trees.repo.run_git("hash-object", "-w", "--", str(self.path)).decode().strip()
        )

    def remove_if_untracked(self, trees: Trees) -> bool:
        """Delete the file, unless HEAD has it or it is outside the clone. Return whether it was.

        Git would refuse to check out or pull its branch over an untracked copy.
        """
        repo, path = trees.repo, self.get_project_path(trees.repo)
        if not path or trees.get_version(repo.get_tree_id(repo.resolve_commit("HEAD")), path):
            return False
        repo.try_git("rm", "--cached", "--force", "--quiet", "--", str(self.path))
        self.path.unlink(missing_ok=True)
        return True

    def _has_same_slug(self, path: str) -> bool:
        return (
            path.lower().endswith(_SUFFIXES)
            and make_slug(PurePosixPath(path).stem, "") == self.slug
        )


def _find_title(markdown: str) -> str:
    """Return the first heading of `markdown`, or else its first line, outside code and comments."""
    prose = _CODE_OR_COMMENT.sub("", markdown)
    if heading := _HEADING.search(prose):
        return re.sub(r"(?<=\s)#++\s*+$", "", heading[1] or heading[2])
    return (prose.strip() or markdown.strip()).partition("\n")[0]
