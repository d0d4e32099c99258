"""Find and open a repository, and explain why libgit2 cannot open one."""

import re
import shlex
from pathlib import Path

import pygit2

from council.errors import BadInput


def open_repository(path: Path) -> pygit2.Repository:
    """Return the repository at or above `path`. Raise `BadInput` if absent or unsupported."""
    try:
        git_directory = pygit2.discover_repository(path) if path.is_dir() else None
        repository = pygit2.Repository(git_directory) if git_directory else None
    except pygit2.GitError as error:
        problem, advice = _explain_open_error(str(error))
        message = f"The repository at {path} cannot be opened: {problem}."
        raise BadInput("unsupported-repository", message, advice) from None
    if repository is None:
        message = f"{path} is not in a git repository."
        raise BadInput("no-repository", message, "Change to your clone, or run `git init`.")
    return repository


def _explain_open_error(error_text: str) -> tuple[str, str]:
    """Return the cause and the next step for libgit2's `error_text`."""
    if "extensions.refstorage" in error_text:
        return (
            "it stores its refs in a reftable, which Council cannot read",
            "Run `git refs migrate --ref-format=files`, or clone with `--ref-format=files`.",
        )
    if "unknown object format" in error_text:
        return (
            "its objects have SHA-256 ids, and Council needs SHA-1",
            "Create a repository with `git init --object-format=sha1`, and copy the history into "
            "it with `git fast-export --all` and `git fast-import`.",
        )
    if match := re.search(r"repository path '(.*?)/?' is not owned", error_text, re.S):
        command = f"git config --global --add safe.directory {shlex.quote(match[1])}"
        return "another user owns it, so git does not trust it", f"If you do, run `{command}`."
    return error_text.rstrip("."), "Check it with `git status`, or clone it again."
