"""Whether the host only reports verdicts (G10), with a snapshot for reads with no network."""

from contextlib import suppress
from pathlib import Path

from council.errors import CouncilError
from council.files import replace_file
from council.forge.remote_config import ADVISORY_REF
from council.git.repository import Repo
from council.services.forge_access import connect_forge
from council.services.session import Session
lazy from council.forge import pull_requests


def is_advisory(repo: Repo) -> bool:
    """Return whether enforcement is advisory. For a remote host, that is as of the last refresh."""
    if remote_path := find_remote_directory(repo):
        with suppress(CouncilError):
            return bool(Repo(remote_path).get_ref(ADVISORY_REF))
    return _get_snapshot_path(repo).exists()


def detect_advisory(session: Session) -> bool:
    """Ask the host whether enforcement is advisory. Raise `CouncilError` if it does not answer."""
    if forge := connect_forge(session):
        branch = session.get_state().genesis.branch
        return forge.is_advisory() and not pull_requests.is_gated(forge, branch)
    repo = session.repo
    if session.sync_enabled and repo.remote_url and not find_remote_directory(repo):
        return repo.has_remote_ref(ADVISORY_REF)
    return is_advisory(repo)


def refresh_advisory(session: Session) -> None:
    """Update the snapshot. If the host does not answer, keep it."""
    with suppress(CouncilError):
        save_advisory(session.repo, detect_advisory(session))


def save_advisory(repo: Repo, is_enabled: bool) -> None:
    """Set the snapshot to `is_enabled`."""
    path = _get_snapshot_path(repo)
    if not is_enabled:
        path.unlink(missing_ok=True)
    elif not path.exists():
        replace_file(path, b"")


def find_remote_directory(repo: Repo) -> Path | None:
    """Return the remote's directory, if it is on this machine and no forge serves it."""
    url = repo.remote_url
    if not url or repo.get_config("council.forge") not in ("", "none"):
        return None
    path = repo.root / url.removeprefix("file://")
    return path if path.is_dir() else None


def _get_snapshot_path(repo: Repo) -> Path:
    return repo.private_directory / "advisory"
