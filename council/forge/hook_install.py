"""Install and uninstall the pre-receive hook of a bare repository."""

import os
import shlex
import stat
import sys
from datetime import UTC, datetime
from pathlib import Path

from pygit2.enums import ObjectType

from council.errors import BadInput, CouncilError
from council.files import build_write_error, replace_file
from council.forge.hook import ADVISORY_OPTION, RECORD_REFUSED_STATUS, list_rejections
from council.forge.remote_config import ADVISORY_REF
from council.git.repository import Repo

_MARKER_LINE = "# Written by `council hook install`."
_PREVIOUS_HOOK_NAME = "pre-receive.before-council"
# The previous hook runs first, so the gate stores no receive time for a push that it rejects.
_SCRIPT_TEMPLATE = f"""#!/bin/sh
{_MARKER_LINE}
updates=$(cat)
earlier="$(dirname "$0")/{_PREVIOUS_HOOK_NAME}"
if [ -x "$earlier" ]; then
    printf '%s\\n' "$updates" | "$earlier" "$@" || exit
fi
printf '%s\\n' "$updates" | {{python}} -E -P -m council.forge.hook"""
_ADVISORY_SUFFIX = f" {ADVISORY_OPTION}\n[ $? -ne {RECORD_REFUSED_STATUS} ]\n"


def install_hook(path: str | os.PathLike[str], is_advisory: bool = False) -> Path:
    """Install or update the hook, preserving an existing one, and return its path.

    Raise `BadInput` if `path` is not a bare repository, or its hooks are shared or conflict.
    """
    repo = _open_bare_repository(path)
    hooks_directory = _get_hooks_directory(repo).resolve()
    if not hooks_directory.is_relative_to(repo.common_directory.resolve()):
        advice = "Run `git config core.hooksPath hooks` there, and copy in the hooks that it needs."
        raise BadInput(
            "shared-hooks",
            f"The hooks directory {hooks_directory} is outside the repository and may be shared.",
            advice,
        )
    hook_path = hooks_directory / "pre-receive"
    script = _SCRIPT_TEMPLATE.replace("{python}", shlex.quote(sys.executable))
    _write_script(hook_path, os.fsencode(script + (_ADVISORY_SUFFIX if is_advisory else "\n")))
    repo.set_ref(ADVISORY_REF, repo.write_object(ObjectType.BLOB, b"") if is_advisory else None)
    list_rejections(repo, [], datetime.now(UTC))
    return hook_path


def uninstall_hook(path: str | os.PathLike[str]) -> Path | None:
    """Remove the hook and restore the previous one. Return its path, or None if it is absent.

    Another program's hook is left alone. Raise `BadInput` if `path` is not a bare repository.
    """
    repo = _open_bare_repository(path)
    hook_path = _get_hooks_directory(repo).resolve() / "pre-receive"
    repo.set_ref(ADVISORY_REF, None)
    if _MARKER_LINE.encode() not in (_read_script(hook_path) or b""):
        return None
    previous_path = hook_path.with_name(_PREVIOUS_HOOK_NAME)
    try:
        if previous_path.exists(follow_symlinks=False):
            previous_path.replace(hook_path)
        else:
            hook_path.unlink()
    except OSError as error:
        raise build_write_error(hook_path, error) from None
    return hook_path


def _open_bare_repository(path: str | os.PathLike[str]) -> Repo:
    repo = Repo(path)
    if not repo.git.is_bare or not repo.common_directory.samefile(path):
        message = f"{path} is not a bare repository."
        raise BadInput("not-bare", message, "Give the repository that members push to.")
    return repo


def _get_hooks_directory(repo: Repo) -> Path:
    return repo.common_directory / Path(repo.get_config("core.hooksPath") or "hooks").expanduser()


def _write_script(hook_path: Path, script: bytes) -> None:
    """Replace `hook_path` with `script`.

    Another program's hook is copied first, so the repository is never without it.
    """
    current_script = _read_script(hook_path)
    if current_script is None or _MARKER_LINE.encode() in current_script:
        replace_file(hook_path, script, mode=0o755, follow_symlinks=current_script is not None)
        return
    previous_path = hook_path.with_name(_PREVIOUS_HOOK_NAME)
    previous_script = _read_script(previous_path)
    # An interrupted install leaves an identical copy.
    if previous_script not in (None, current_script):
        message = (
            f"There is both a {hook_path.name} and a {_PREVIOUS_HOOK_NAME} in {hook_path.parent}."
        )
        raise BadInput("two-hooks", message, f"Merge the two into {_PREVIOUS_HOOK_NAME}.")
    if not hook_path.is_symlink():
        mode = stat.S_IMODE(hook_path.stat().st_mode)
        replace_file(previous_path, current_script, mode=mode, follow_symlinks=False)
    elif previous_script is None:
        try:
            previous_path.symlink_to(hook_path.readlink())
        except OSError as error:
            raise build_write_error(previous_path, error) from None
    try:
        replace_file(hook_path, script, mode=0o755, follow_symlinks=False)
    except CouncilError:
        if previous_script is None:
            previous_path.unlink()
        raise


def _read_script(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        message = f"{path} cannot be read, so no hook was changed: {error.strerror}."
        raise BadInput("unreadable-file", message, "Check its permissions, then retry.") from None


def is_installed(path: Path) -> bool:
    """Return whether the repository at `path` has Council's hook, and it is executable."""
    repo = Repo(path)
    hook_path = _get_hooks_directory(repo) / "pre-receive"
    return os.access(hook_path, os.X_OK) and _MARKER_LINE.encode() in hook_path.read_bytes()
