"""Read `council.member` from git config, so that no two work trees share a member (M3)."""

import shlex
from pathlib import Path

import pygit2

from council.errors import BadInput
from council.git.repository import Repo

_SETTING = "council.member"
_EXTENSION = "extensions.worktreeConfig"


def get_configured_member(repo: Repo) -> str:
    """Return the member that git config assigns to the current work tree, or "".

    If the repository has linked work trees, only the work tree's own `config.worktree` counts.
    """
    if not _list_linked_git_directories(repo):
        return repo.get_config(_SETTING)
    member = _read_worktree_member(repo, Path(repo.git.path))
    return "" if member and _is_used_by_older_worktree(repo, member) else member


def build_no_member_error(repo: Repo) -> BadInput:
    """Return the error for an empty `get_configured_member`, with the command that sets it."""
    message = "Nothing says which member you are."
    if not _list_linked_git_directories(repo):
        advice = f"Pass --as NAME, set COUNCIL_MEMBER, or run `git config {_SETTING} NAME`."
        return BadInput("no-member", message, advice)
    if member := _read_worktree_member(repo, Path(repo.git.path)):
        message = (
            f"`{_SETTING}` is `{member}` both here and in an older work tree, so it is ignored "
            "here: `git worktree add` copies the setting."
        )
    elif member := repo.get_config(_SETTING):
        message = (
            f"`{_SETTING}` is `{member}` in a config file that all work trees of this repository "
            "share, so it is ignored."
        )
    command = " && ".join(map(shlex.join, _build_setup_commands(repo)))
    advice = f"Pass --as NAME, set COUNCIL_MEMBER, or run in this work tree: `{command}`."
    return BadInput("no-member", message, advice)


def _build_setup_commands(repo: Repo) -> list[list[str]]:
    shared = pygit2.Config(str(repo.common_directory / "config"))
    commands = []
    if not _is_enabled(shared, _EXTENSION):
        commands.append([_EXTENSION, "true"])
        # git-worktree(1): with the extension, these must move to the main work tree's file.
        moved = {"core.bare": "true"} if _is_enabled(shared, "core.bare") else {}
        if "core.worktree" in shared:
            moved["core.worktree"] = shared["core.worktree"] or ""
        for name, value in moved.items():
            commands.append(["--file", str(repo.common_directory / "config.worktree"), name, value])
            commands.append(["--local", "--unset-all", name])
    commands.append(["--worktree", _SETTING, "NAME"])
    # The shared value would apply again once the last linked work tree is removed.
    if _SETTING in shared:
        commands.append(["--local", "--unset-all", _SETTING])
    return [["git", "config", *arguments] for arguments in commands]


def _is_enabled(config: pygit2.Config, name: str) -> bool:
    return name in config and config.get_bool(name)


def _list_linked_git_directories(repo: Repo) -> list[Path]:
    return [file.parent for file in (repo.common_directory / "worktrees").glob("*/commondir")]


def _read_worktree_member(repo: Repo, git_directory: Path) -> str:
    path = git_directory / "config.worktree"
    if not (_is_enabled(repo.git.config, _EXTENSION) and path.is_file()):
        return ""
    config = pygit2.Config(str(path))
    return (config[_SETTING] or "").strip() if _SETTING in config else ""


def _is_used_by_older_worktree(repo: Repo, member: str) -> bool:
    """Return whether the main work tree, or a linked one that is not newer, has `member`."""
    current = Path(repo.git.path)
    if current.samefile(repo.common_directory):
        return False
    created = _get_creation_time(current)
    older = (
        directory
        for directory in _list_linked_git_directories(repo)
        if directory.name != current.name and _get_creation_time(directory) <= created
    )
    members = (
        _read_worktree_member(repo, directory) for directory in (repo.common_directory, *older)
    )
    return member.lower() in map(str.lower, members)


def _get_creation_time(git_directory: Path) -> int:
    """Return the mtime of `commondir`, which git writes only in `git worktree add`."""
    try:
        return (git_directory / "commondir").stat().st_mtime_ns
    except FileNotFoundError:  # The work tree was removed concurrently.
        return 0
