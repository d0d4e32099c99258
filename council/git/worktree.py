"""Commits on the project's own branches, made without the user's index, hooks or staged work."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path

from council.errors import BadInput, Refused, Unfinished
from council.git import commits
from council.git.repository import Repo, format_git_error
from council.git.trees import Trees, encode_path


def write_project_commit(
    repo: Repo, tree: str, parents: Sequence[str], message: str, member: str, timestamp: datetime
) -> str:
    """Write a commit as git's user, or else as `member`, and return its id.

    Git signs it if `commit.gpgsign` is set. Raise `Unfinished` if that fails.
    """
    variables = {}
    for role in ("AUTHOR", "COMMITTER"):
        variables[f"GIT_{role}_DATE"] = f"@{int(timestamp.timestamp())} +0000"
        if repo.try_git("-c", "user.useConfigOnly=true", "var", f"GIT_{role}_IDENT").returncode:
            variables[f"GIT_{role}_NAME"] = member
            variables[f"GIT_{role}_EMAIL"] = commits.format_email(member)
    is_signed = (
        repo.run_git("config", "--type=bool", "--default=false", "commit.gpgsign") == b"true\n"
    )
    options = [*(f"-p{parent}" for parent in parents), *(["--gpg-sign"] if is_signed else [])]
    # With this encoding, git converts a Latin-1 name to UTF-8.
    result = repo.try_git(
        *("-c", "i18n.commitEncoding=UTF-8", "commit-tree", *options, tree),
        stdin=f"{message}\n".encode(errors="replace"),
        variables=variables,
    )
    if result.returncode:
        advice = (
            "`commit.gpgsign` is set: make `user.signingkey` usable, as for `git commit`."
            if is_signed
            else "Fix the git error above, then retry."
        )
        raise Unfinished(
            "git-commit-tree", f"`git commit-tree` failed: {format_git_error(result)}", advice
        )
    return result.stdout.decode().strip()


def build_tree_with_files(trees: Trees, parent: str | None, files: Mapping[str, str]) -> str:
    """Return the tree of the commit `parent`, with `files` set to their `MODE:ID`.

    Raise `BadInput` if that would replace a file with a directory.
    """
    tree = trees.repo.get_tree_id(parent)
    directories = {path[:index] for path in files for index, char in enumerate(path) if char == "/"}
    for directory in directories:
        if trees.get_version(tree, directory)[:6] not in ("", "40000:"):
            message = f"`{directory}` is a file or a link, and Council needs a directory there."
            raise BadInput("not-a-folder", message, "Rename it, commit, and try again.")
    return trees.update_tree(tree, files)


def list_uncommitted_paths(repo: Repo, paths: Iterable[str]) -> list[str]:
    """Return the uncommitted or ignored paths that writing `paths` would overwrite."""
    flags = ("--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignored=matching")
    paths = list(paths)
    roots = sorted({path.partition("/")[0] for path in paths})
    status_rows = repo.run_git("--no-optional-locks", "status", *flags, "--", *roots).split(b"\0")
    dirty_paths = [row[3:].decode(errors="replace") for row in status_rows if row]

    def conflicts_with(path: str, dirty_path: str) -> bool:
        if dirty_path.endswith("/") and path.startswith(dirty_path):
            return (repo.root / path).exists()
        # Git would replace a file with a directory, or a directory with a file.
        return f"{path}/".startswith(f"{dirty_path}/") or dirty_path.startswith(f"{path}/")

    return [
        path if dirty_path.endswith("/") else dirty_path
        for path in paths
        for dirty_path in dirty_paths
        if conflicts_with(path, dirty_path)
    ]


def check_out(
    repo: Repo, old: str | None, new: str, files: Mapping[str, str], keep: Collection[str] = ()
) -> None:
    """Move HEAD from `old` to `new`, and update only `files` in the index and the work tree.

    The work tree's copies of the paths in `keep` are left as they are.
    """
    rows = (
        b"%s %s\t%s\0"
        % (version[:6].encode() or b"0", version[7:].encode() or b"0" * 40, encode_path(path))
        for path, version in files.items()
    )
    repo.run_git("update-index", "-z", "--index-info", stdin=b"".join(rows))
    files = {path: version for path, version in files.items() if path not in keep}
    for path in (path for path, version in files.items() if not version):
        (repo.root / path).unlink(missing_ok=True)
    checkout_paths = b"".join(
        encode_path(path) + b"\0" for path, version in files.items() if version
    )
    repo.run_git("checkout-index", "--force", "--index", "-z", "--stdin", stdin=checkout_paths)
    repo.run_git("update-ref", "-m", "council init", "HEAD", new, old or "")


def resume_check_out(trees: Trees, old: str | None, new: str) -> None:
    """Finish an interrupted `check_out`, without replacing a file that was edited since."""
    repo = trees.repo
    changes = list(trees.iter_differences(repo.get_tree_id(old), repo.get_tree_id(new)))
    edited_paths = [
        path
        for path, *versions in changes
        if (file := repo.root / path).is_file()
        and file.stat().st_size
        and str(repo.git.hashfile(str(file))) not in (version[-40:] for version in versions)
    ]
    check_out(repo, old, new, {path: version for path, _, version in changes}, keep=edited_paths)


def land_commit(repo: Repo, branch: str, new: str) -> None:
    """Fast-forward a governed `branch` to `new`, on the remote if there is one.

    Raise `Refused` if the remote rejects the push, and `Unfinished` for any other failure.
    """
    if not repo.remote_url and (work_tree := _find_work_tree(repo, branch)):
        advice = f"Commit or stash the changes in {work_tree.root}."
        work_tree.run_git("merge", "--quiet", "--ff-only", new, advice=advice)
    elif not repo.remote_url:
        repo.run_git("fetch", "--quiet", ".", f"{new}:refs/heads/{branch}")
    elif error_output := push_branch(repo, branch, new):
        error_type = Refused if "[remote rejected]" in error_output else Unfinished
        raise error_type(
            "push-refused",
            f"The remote did not accept `{branch}`:\n{error_output}",
            "Fix the git error above, then retry.",
        )


def _find_work_tree(repo: Repo, branch: str) -> Repo | None:
    """Return the work tree of this clone that has `branch` checked out, if any."""
    if repo.current_branch == branch and not repo.git.is_bare:
        return repo
    output = repo.run_git(
        "for-each-ref", "--format=%(worktreepath)", f"refs/heads/{branch}"
    ).strip()
    # Without its `.git`, the path would open an enclosing repository.
    path = Path(os.fsdecode(output))
    return Repo(path) if output and (path / ".git").exists() else None


def push_branch(repo: Repo, branch: str, commit: str, expected_tip: str | None = None) -> str:
    """Push `commit` to `branch`, and return git's error output, or "" on success.

    The push is forced only if the remote branch is at `expected_tip`.
    """
    lease_options = [f"--force-with-lease={branch}:{expected_tip}"] if expected_tip else []
    result = repo.push_refspecs([f"{commit}:refs/heads/{branch}"], *lease_options)
    if result.returncode:
        return format_git_error(result)
    repo.set_ref(repo.get_tracking_ref(branch), commit)
    return ""
