"""The location of a member's private files: keys, ballots and settings."""

import os
from pathlib import Path

lazy import platformdirs

from council.files import open_atomically, sync_directory


def get_council_home() -> Path:
    """Return `COUNCIL_HOME`, or else the platform's configuration directory for Council."""
    if configured := os.environ.get("COUNCIL_HOME"):
        return Path(configured).expanduser().absolute()
    return platformdirs.user_config_path("council")


def write_private_file(path: Path, content: bytes, replace: bool = False) -> None:
    """Atomically and durably write a file that only its owner can read.

    Raise `FileExistsError` if `path` exists, unless `replace` is true.
    """
    for directory in reversed(path.parents):
        directory.mkdir(mode=0o700, exist_ok=True)
    with open_atomically(path, 0o600, replace) as file:
        file.write(content)
    sync_directory(path.parent)
