"""The last mirror that this clone found exact, so that a publish renders only what is new (G3)."""

import zlib
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct, msgpack

from council.files import open_atomically
from council.git.repository import Repo
from council.record.cache import compute_code_checksum


class MirrorCheckpoint(Struct, frozen=True):
    """`tree` holds the exact mirror of the record at `head`.

    `volatile_paths` may need to change even if no later entry affects them.
    """

    head: str
    tree: str
    volatile_paths: list[str]


def load_checkpoint(repo: Repo) -> MirrorCheckpoint | None:
    """Return the saved checkpoint, or None if it is absent, damaged or from another release."""
    with suppress(OSError, msgspec.DecodeError):
        content = _get_path(repo).read_bytes()
        if content[:4] == _compute_checksum(content[4:]):
            return msgpack.decode(content[4:], type=MirrorCheckpoint)
    return None


def save_checkpoint(repo: Repo, checkpoint: MirrorCheckpoint) -> None:
    """Replace the saved checkpoint. A failure costs only speed, so it is ignored."""
    content = msgpack.encode(checkpoint)
    with suppress(OSError), open_atomically(_get_path(repo), 0o666) as file:
        file.write(_compute_checksum(content) + content)


def _get_path(repo: Repo) -> Path:
    return repo.private_directory / "mirror-checkpoint"


def _compute_checksum(content: bytes) -> bytes:
    return zlib.crc32(content, compute_code_checksum()).to_bytes(4)
