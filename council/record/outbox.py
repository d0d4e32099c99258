"""A member's unsent entries: one signed file each, durable before it is acknowledged (R10)."""

import os
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import msgspec
from msgspec import Struct, msgpack

from council.config_paths import write_private_file
from council.crypto.signatures import find_signer
from council.errors import CouncilError
from council.git.repository import Repo, build_not_saved_error
from council.protocol.entry_codec import compute_digest
from council.protocol.state import State
from council.record.locks import acquire_lock
from council.record.verification import get_certificates
from council.signing.signers import Signer

# Domain separation: no commit has this prefix, so an outbox signature is valid for nothing else.
_SIGNATURE_PREFIX = b"council outbox\n"


class PendingEntry(Struct):
    """An entry's file, with the contents of the files that it names by digest.

    `seen_ids` bind it to the state that its author read: see `council.protocol.preconditions`.
    Outbox files store the field names.
    """

    file: bytes
    attachments: list[bytes] = []
    signature: bytes = b""
    name: str = ""
    seen_ids: list[str] | None = None

    @property
    def id(self) -> str:
        return compute_digest(self.file)

    @property
    def payload(self) -> bytes:
        """The bytes that `signature` covers. An entry's file holds no NUL byte."""
        binding = b"" if self.seen_ids is None else b"\0" + " ".join(self.seen_ids).encode()
        return _SIGNATURE_PREFIX + self.file + binding

    def verify_signature(self, state: State) -> str | None:
        """Return the fingerprint of the key that made `signature`, or None if it is invalid."""
        return find_signer(self.payload, self.signature, get_certificates(state))


class Outbox:
    """The directory of `member`'s pending entries in a clone."""

    def __init__(self, repo: Repo, member: str) -> None:
        self.member = member
        self._directory = repo.private_directory / "outbox" / member
        self._draft_directory = repo.private_directory / "drafts"

    def list_names(self) -> list[str]:
        """Return the file names of the pending entries, oldest first."""
        file_names = os.listdir(self._directory) if self._directory.is_dir() else []  # noqa: PTH208
        return sorted(name for name in file_names if name[:20].isdigit() and "." not in name)

    def read_entries(self, names: list[str] | None = None) -> list[PendingEntry]:
        """Return the entries in the files `names`, or in all. A corrupt file reads as unsigned."""
        pending_entries = []
        for name in self.list_names() if names is None else names:
            try:
                content = (self._directory / name).read_bytes()
                pending_entry = msgpack.decode(content, type=PendingEntry)
            except FileNotFoundError:  # Another process has just sent it.
                continue
            except msgspec.DecodeError, UnicodeError, RecursionError:
                pending_entry = PendingEntry(content)
            pending_entry.name = name
            pending_entries.append(pending_entry)
        return pending_entries

    def add_entries(self, pending_entries: Sequence[PendingEntry], signer: Signer | None) -> None:
        """Save all of `pending_entries`, or none on failure. Sync never sends an unsigned one."""
        try:
            for pending_entry in pending_entries:
                self.add_entry(pending_entry, signer)
        except CouncilError:
            for pending_entry in pending_entries:
                self.remove_entry(pending_entry)
            raise

    def add_entry(self, pending_entry: PendingEntry, signer: Signer | None) -> None:
        """Save `pending_entry` last or, if it has a name, over that file.

        Raise `Unfinished` if signing or writing fails.
        """
        pending_entry.signature = signer.sign_payload(pending_entry.payload) if signer else b""
        last_timestamp = max((int(name[:20]) for name in self.list_names()[-1:]), default=0)
        name = (
            pending_entry.name
            or f"{max(time.time_ns(), last_timestamp + 1):020}-{pending_entry.id[:16]}"
        )
        _save_file(self._directory / name, msgpack.encode(pending_entry))
        pending_entry.name = name

    def acquire_lock(self) -> AbstractContextManager[None]:
        """Return the lock that a process holds to send or replace this member's entries."""
        return acquire_lock(self._draft_directory.parent / f"sync-{self.member}.lock")

    def remove_entry(self, pending_entry: PendingEntry) -> None:
        if pending_entry.name:
            (self._directory / pending_entry.name).unlink(missing_ok=True)

    def get_draft_path(self, pending_entry: PendingEntry) -> Path:
        return self._draft_directory / f"{pending_entry.id[:16]}.md"

    def keep_as_draft(self, pending_entry: PendingEntry) -> Path:
        """Move `pending_entry` from the outbox to a draft file, and return that file's path."""
        path = self.get_draft_path(pending_entry)
        _save_file(path, b"\n".join([pending_entry.file, *pending_entry.attachments]))
        self.remove_entry(pending_entry)
        return path


def list_members_with_unsent(repo: Repo) -> list[str]:
    """Return the members whose outbox in `repo` is not empty."""
    directories = sorted((repo.private_directory / "outbox").glob("*"))
    return [
        directory.name for directory in directories if Outbox(repo, directory.name).list_names()
    ]


def list_drafts(repo: Repo) -> list[Path]:
    """Return the paths of the drafts in `repo`."""
    return sorted((repo.private_directory / "drafts").glob("*.md"))


def _save_file(path: Path, content: bytes) -> None:
    try:
        write_private_file(path, content, replace=True)
    except OSError as error:
        raise build_not_saved_error(error) from None
