"""A git repository: objects and refs through libgit2, and transfers through `git`."""

import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import pygit2
from pygit2.enums import ObjectType

from council.errors import BadInput, Unfinished
from council.git.credentials import TokenCredentials, add_credentials
from council.git.discovery import open_repository
from council.git.transport import TransferResult, run_transfer

DEFAULT_REMOTE = "origin"
GIT_TIMEOUT_SECONDS = 600
STALE_LOCK_SECONDS = 5
"""The age at which a ref's lock file is assumed to belong to a killed process."""
# Git sets these for hooks and aliases. They would redirect `git` to another repository.
_REPOSITORY_VARIABLES = re.compile(
    r"GIT_(DIR|WORK_TREE|INDEX_FILE|PREFIX|COMMON_DIR|NAMESPACE|OBJECT_DIRECTORY|QUARANTINE_PATH"
    r"|ALTERNATE_OBJECT_DIRECTORIES|(LITERAL|GLOB|NOGLOB|ICASE)_PATHSPECS)"
)
_PROGRESS_LINE = re.compile(
    r"(remote: )?((Enumerating|Counting|Compressing|Writing|Receiving|Unpacking) objects: "
    r"|Resolving deltas: |Delta compression |Total \d)"
)
# Without I/O counters, progress shows only in git's output, and only index-pack prints it.
_FETCH_CONFIG = () if sys.platform == "linux" else ("-c", "fetch.unpackLimit=1")

pygit2.settings.enable_fsync_gitdir(True)
# Verifying reads each object once. By default, libgit2 would keep hundreds of megabytes of them.
pygit2.settings.cache_max_size(2 << 20)
pygit2.settings.mwindow_size = 2 << 20
pygit2.settings.mwindow_mapped_limit = 16 << 20

TAG_PREFIX, REMOTE_TAG_PREFIX = "refs/tags/", "refs/council/tags/"


class Repo:
    """An open repository. Object ids are hex strings throughout."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        """Open the repository at or above `path`. Raise `BadInput` if absent or unsupported."""
        self.git = open_repository(Path(path).absolute())
        self.odb = self.git.odb
        git_directory = Path(self.git.path)
        commondir_file = (
            git_directory / "commondir"
        )  # A linked work tree shares the record with the main one.
        self.common_directory = (
            (git_directory / commondir_file.read_text().strip()).resolve()
            if commondir_file.exists()
            else git_directory
        )
        self.private_directory = self.common_directory / "council"
        self.root = Path(self.git.workdir or git_directory)
        self.find_credentials: Callable[[Repo], TokenCredentials | None] = lambda _: None
        self.after_fetch: Callable[[list[str]], None] | None = None
        """Called by `fetch_refs` in a partial clone, with the tips of the fetched refs."""
        self._has_grafts = bool(self.list_shallow_commits())
        if self.git.is_bare:  # A host's history is never fetched from elsewhere.
            self.require_full_history()

    def list_shallow_commits(self) -> list[str]:
        """Return the commits at which a shallow clone's history ends. It is empty for any other."""
        try:
            return (self.common_directory / "shallow").read_text("ascii").split()
        except FileNotFoundError:
            return []

    def require_full_history(self) -> None:
        """Raise `BadInput` in a shallow clone, where ancestry would be wrong (G7)."""
        if self.list_shallow_commits():
            self._has_grafts = True
            message = "This is a shallow clone, and Council needs the history that it lacks."
            advice = "Run `git fetch --unshallow`, from a remote that has all of it."
            raise BadInput("shallow-clone", message, advice)
        if self._has_grafts:  # libgit2 keeps the boundary that it has read.
            self.git, self._has_grafts = open_repository(self.root), False
            self.odb = self.git.odb

    @cached_property
    def promisor_remotes(self) -> list[str]:
        """The remotes that have a partial clone's missing objects. It is empty for any other."""
        config, names = self.git.config, filter(None, self.git.remotes.names())
        keys = {name: f"remote.{name}.promisor" for name in names}
        return [name for name, key in keys.items() if key in config and config.get_bool(key)]

    def get_config(self, name: str) -> str:
        """Return the git config value `name`, or "" if it is unset."""
        try:
            return self.git.config[name] or ""
        except KeyError:
            return ""
        except UnicodeDecodeError as error:  # Git allows any bytes.
            return os.fsdecode(error.object)

    @property
    def remote_name(self) -> str:
        """`council.remote`, or else the only remote, or else `origin`, which may not exist."""
        if configured := self.get_config("council.remote"):
            return configured
        if self.get_config(f"remote.{DEFAULT_REMOTE}.url"):
            return DEFAULT_REMOTE
        names = list(filter(None, self.git.remotes.names()))
        return names[0] if len(names) == 1 else DEFAULT_REMOTE

    @property
    def remote_url(self) -> str:
        """The URL of the remote that holds the record, or "" if the clone has no remote.

        Raises `BadInput` if the clone has remotes and none is named `remote_name`.
        """
        name = self.remote_name
        if (url := self.get_config(f"remote.{name}.url")) or self.git.is_bare:
            return url
        names = ", ".join(sorted(filter(None, self.git.remotes.names())))
        if names or self.get_config("council.remote"):
            raise BadInput(
                "which-remote",
                f"This clone has no remote `{name}` to hold the record. It has: {names or 'none'}.",
                "git config council.remote NAME",
            )
        return ""

    @property
    def current_branch(self) -> str:
        """The branch that is checked out, or "" if HEAD is detached."""
        target = self.git.references["HEAD"].target
        return target.removeprefix("refs/heads/") if isinstance(target, str) else ""

    def read_object(self, object_id: str) -> bytes:
        """Return an object's content. Raise `Unfinished` if it is missing or corrupt."""
        try:
            return self.odb.read(object_id)[1]
        except KeyError, pygit2.GitError, OSError:
            raise Unfinished(
                "missing-object",
                f"The git object {object_id} is missing from this clone, or damaged.",
                "Try again online. If this persists, run "
                f"`git fetch --refetch --no-filter {self.remote_name}`.",
            ) from None

    def has_object(self, object_id: str) -> bool:
        return object_id in self.odb

    def write_object(self, object_type: ObjectType, content: bytes) -> str:
        """Write an object and return its id. Raise `Unfinished` if the write fails."""
        return str(_write_with_retries(lambda: self.odb.write(object_type, content)))

    def get_commit(self, object_id: str) -> pygit2.Commit:
        """Return the commit object. Raise `Unfinished` if it is missing or corrupt."""
        self.read_object(object_id)
        return self.git[object_id].peel(pygit2.Commit)

    def get_tree_id(self, commit: str | None) -> str | None:
        """Return the id of the tree of `commit`, or None if `commit` is None."""
        return self.read_object(commit)[5:45].decode() if commit else None

    def get_parents(self, commit: str) -> list[str]:
        return [str(parent) for parent in self.get_commit(commit).parent_ids]

    def is_descendant(self, commit: str, ancestor: str) -> bool:
        """Return whether `ancestor` is `commit` or is in its history."""
        return commit == ancestor or (
            self.is_commit(ancestor)
            and self.is_commit(commit)
            and self.git.descendant_of(commit, ancestor)
        )

    def is_commit(self, object_id: str) -> bool:
        """Return whether `object_id` is a commit here. An entry can name any type of object."""
        return isinstance(self.git.get(object_id), pygit2.Commit)

    def resolve_commit(self, revision: str) -> str | None:
        """Return the commit id for the git revision expression `revision`, or None."""
        try:
            return str(self.git.revparse_single(revision).peel(pygit2.Commit).id)
        except KeyError, ValueError, pygit2.GitError:
            return None

    def get_ref(self, name: str) -> str | None:
        """Return the target of the ref `name`, or None if it is absent or invalid."""
        reference = is_valid_ref_name(name) and self.git.references.get(name)
        return str(reference.resolve().target) if reference else None

    def get_local_tip(self, branch: str) -> str | None:
        return self.get_ref(f"refs/heads/{branch}")

    def get_tracking_tip(self, branch: str) -> str | None:
        return self.get_ref(self.get_tracking_ref(branch))

    def get_tracking_ref(self, branch: str) -> str:
        return f"refs/remotes/{self.remote_name}/{branch}"

    def list_reflog(self, branch: str) -> list[str]:
        """Return the commits in the reflog of the local `branch`."""
        ref = self.git.references.get(f"refs/heads/{branch}")
        return [str(entry.oid_new) for entry in ref.log()] if ref else []

    def get_tip(self, branch: str) -> str | None:
        """Return the tip of `branch`: its tracking ref if there is a remote, else the local one."""
        return self.get_tracking_tip(branch) if self.remote_url else self.get_local_tip(branch)

    def set_ref(self, name: str, commit: str | None) -> None:
        """Point `name` at `commit`, or delete it for None. Raise `Unfinished` on failure.

        The caller must hold a lock, unless the ref only ever has one value.
        """
        if self.get_ref(name) == commit:
            return
        self._wait_for_ref_lock(name)
        if commit is None:
            _write_with_retries(lambda: self.git.references.delete(name))
        else:
            _write_with_retries(lambda: self.git.references.create(name, commit, force=True))

    def _wait_for_ref_lock(self, ref: str) -> None:
        lock = self.common_directory / f"{ref}.lock"
        with suppress(OSError):  # The lock file does not exist.
            while abs(time.time() - lock.stat().st_mtime) < STALE_LOCK_SECONDS:
                time.sleep(0.05)
            lock.unlink()

    def is_checked_out(self, branch: str) -> bool:
        local_branch = self.git.branches.local.get(branch) if self.get_local_tip(branch) else None
        return local_branch is not None and not self.git.is_bare and local_branch.is_checked_out()

    def try_git(
        self, *arguments: str, stdin: bytes = b"", variables: Mapping[str, str] | None = None
    ) -> subprocess.CompletedProcess[bytes]:
        """Run `git` and return its result, even on failure. Raise `Unfinished` on a timeout."""
        try:
            return subprocess.run(
                [_find_git(), "--literal-pathspecs", *arguments],
                cwd=self.root,
                env=_get_git_environment() | dict(variables or {}),
                input=stdin,
                capture_output=True,
                timeout=GIT_TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            message = f"`git {arguments[0]}` did not finish in {GIT_TIMEOUT_SECONDS} seconds."
            raise Unfinished("git-timeout", message, "Check the disk, and retry.") from None

    def push_refspecs(self, refspecs: Iterable[str], *options: str) -> TransferResult:
        """Push exactly `refspecs`, with no tags. The result's stdout is in porcelain format."""
        fixed_options = ("--porcelain", "--progress", "--no-follow-tags")
        return self._run_transfer(
            "push", *fixed_options, *options, "--", self.remote_name, *refspecs
        )

    def _run_transfer(self, *arguments: str, stdin: bytes = b"") -> TransferResult:
        # No --literal-pathspecs: the user's hook would inherit it, and its globs match nothing.
        credentials, is_push = self.find_credentials(self), arguments[0] == "push"
        environment = add_credentials(_get_git_environment(), credentials, is_push)
        return run_transfer([_find_git(), *arguments], self.root, environment, stdin)

    def has_remote_ref(self, name: str) -> bool:
        """Return whether the remote lists the ref `name`. Raise `Unfinished` if it fails."""
        result = self._run_transfer("ls-remote", "--", self.remote_name, name)
        if result.returncode:
            message = f"`git ls-remote` failed: {format_git_error(result)}"
            raise Unfinished("git-fetch", message, "Check the network and `git remote -v`.")
        return bool(result.stdout)

    def run_git(self, *arguments: str, stdin: bytes = b"", advice: str = "") -> bytes:
        """Run `git` and return its stdout. Raise `Unfinished`, with `advice`, if it fails."""
        result = self.try_git(*arguments, stdin=stdin)
        if result.returncode:
            message = f"`git {arguments[0]}` failed: {format_git_error(result)}"
            raise Unfinished(
                f"git-{arguments[0]}", message, advice or "Fix the git error above, then retry."
            )
        return result.stdout

    def fetch_refs(self, branches: Iterable[str] = (), refs: Iterable[str] = ()) -> None:
        """Fetch `branches` into their tracking refs, and `refs` under their own names.

        Raise `Unfinished` if the transfer fails.
        """
        # A pattern, unlike a name, may match nothing. `--prune` then deletes its tracking ref.
        names = [name for name in branches if is_valid_ref_name(f"refs/heads/{name}")]
        refspecs = [f"+refs/heads/{name}*:{self.get_tracking_ref(name)}*" for name in names]
        for name in names:
            self._wait_for_ref_lock(self.get_tracking_ref(name))
        refs = list(refs)
        for prune_option, selected_refspecs in (
            ("--prune", refspecs),
            ("--no-prune", [f"+{ref}*:{ref}*" for ref in refs]),
        ):
            if selected_refspecs:
                # In a partial clone, a filter would cost a second transfer for the same objects.
                self._fetch_with_retries([prune_option, "--no-filter"], selected_refspecs)
        if self.promisor_remotes and self.after_fetch:
            prefixes = [*map(self.get_tracking_ref, names), *refs]
            self.after_fetch([*(*self._resolve_refs(prefix) for prefix in prefixes)])

    def _resolve_refs(self, name: str) -> Iterable[str]:
        """Return the target of the ref `name`, or those of the refs below it if it ends in `/`."""
        return (
            self.list_tags(name).values() if name[-1] == "/" else filter(None, [self.get_ref(name)])
        )

    def fetch_tags(self) -> None:
        """Copy the remote's tags under `REMOTE_TAG_PREFIX`, leaving the user's own tags alone."""
        self._fetch_with_retries(["--prune"], [f"+{TAG_PREFIX}*:{REMOTE_TAG_PREFIX}*"])

    def list_tags(self, prefix: str) -> dict[str, str]:
        """Return the object that each ref under `prefix` finally points at, by its name there."""
        listing = self.run_git("for-each-ref", "--format=%(objectname) %(refname)", prefix)
        rows = (row.split(" ", 1) for row in os.fsdecode(listing).split("\n") if row)
        return {ref.removeprefix(prefix): self.peel_tags(object_id) for object_id, ref in rows}

    def peel_tags(self, object_id: str) -> str:
        """Return `object_id` or, if it is an annotated tag, the object that it finally names."""
        git_object = self.git[object_id]
        while isinstance(git_object, pygit2.Tag):
            git_object = git_object.get_object()
        return str(git_object.id)

    def run_fetch(
        self,
        remote: str,
        options: Sequence[str],
        refspecs: Iterable[str],
        config: Sequence[str] = (),
    ) -> TransferResult:
        """Run `git fetch` with no tags or submodules, and return its result even on failure."""
        fixed_options = (
            "--progress",
            "--no-tags",
            "--no-write-fetch-head",
            "--recurse-submodules=no",
        )
        arguments = ("fetch", *fixed_options, *options, "--stdin", "--", remote)
        stdin = "".join(f"{refspec}\n" for refspec in refspecs).encode()
        return self._run_transfer(*_FETCH_CONFIG, *config, *arguments, stdin=stdin)

    def _fetch_with_retries(
        self, options: Sequence[str], refspecs: Sequence[str], attempt_count: int = 4
    ) -> None:
        result = self.run_fetch(self.remote_name, options, refspecs)
        # A concurrent git process in this clone may have moved one of the refs.
        if result.returncode and b"refs/" in result.stderr and attempt_count > 1:
            self._fetch_with_retries(options, refspecs, attempt_count - 1)
        else:
            check_fetch_result(result)


def is_valid_ref_name(name: str) -> bool:
    """Return whether `name` is a valid ref name in UTF-8, as the record and libgit2 require."""
    try:
        return pygit2.reference_is_valid_name(name)
    except UnicodeEncodeError:
        return False


def check_branch_encoding(branch: str) -> None:
    """Raise `BadInput` if the name `branch` is not UTF-8, so that no entry can hold it."""
    if (escaped := branch.encode(errors="backslashreplace").decode()) != branch:
        message = f"The branch name `{escaped}` is not UTF-8, so it cannot be recorded."
        raise BadInput("not-utf8", message, "On that branch, run `git branch --move NEW-NAME`.")


def check_fetch_result(result: TransferResult) -> None:
    """Raise `Unfinished` if `result` is that of a failed `git fetch`."""
    if result.returncode:
        advice = "Check the network and `git remote -v`, or pass --offline."
        raise Unfinished("git-fetch", f"`git fetch` failed: {format_git_error(result)}", advice)


def _find_git() -> str:
    if not (program := shutil.which("git")):
        raise Unfinished("no-git", "There is no `git` on PATH.", "Install git.")
    return program


def _get_git_environment() -> dict[str, str]:
    environment = {
        name: value
        for name, value in os.environ.items()
        if not _REPOSITORY_VARIABLES.fullmatch(name)
    }
    if not os.isatty(0):
        environment.setdefault("GIT_TERMINAL_PROMPT", "0")
    return environment


def format_git_error(result: subprocess.CompletedProcess[bytes]) -> str:
    """Return git's output without progress lines, hints and credentials in URLs."""
    lines = (result.stderr + result.stdout).decode(errors="replace").splitlines()
    lines = [line for line in lines if not _PROGRESS_LINE.match(line)]
    error_lines = [line.rstrip() for line in lines if line.strip() and not line.startswith("hint:")]
    return re.sub(r"://[^/\s]*@", "://", "\n".join(error_lines[:30]))


def _write_with_retries(write: Callable[[], object]) -> object:
    """Call `write` with retries, since `git gc` can remove a directory that it just created."""
    for _ in range(5):
        with suppress(pygit2.GitError, OSError, KeyError):
            return write()
    try:
        return write()
    except (pygit2.GitError, OSError, KeyError) as error:
        raise build_not_saved_error(error) from None


def build_not_saved_error(error: Exception) -> Unfinished:
    """Return the error for a failed write to the repository."""
    message = f"Could not write to the repository: {error}"
    return Unfinished("not-saved", message, "Free some disk space, check permissions, and retry.")
