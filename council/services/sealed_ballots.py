"""A seat's sealed ballots, stored under COUNCIL_HOME until they can be revealed (V2)."""

import os
from pathlib import Path

import msgspec
from msgspec import Struct

from council.config_paths import get_council_home, write_private_file
from council.errors import Unfinished
from council.protocol.model import Choice
from council.protocol.tally import compute_ballot_digest


class StoredBallot(Struct, frozen=True):
    """The plaintext of a sealed ballot. The fields are the keys of its JSON file."""

    choice: Choice
    reason: str
    model: str = ""
    salt: str = msgspec.field(default_factory=lambda: os.urandom(16).hex())

    def compute_digest(self, council_id: str, convene_id: str, seat: str) -> str:
        """Return the digest that the seal entry commits to."""
        return compute_ballot_digest(
            council_id, convene_id, seat, self.choice, self.reason, self.salt
        )


def save_ballot(ballot: StoredBallot, digest: str) -> None:
    """Store `ballot`. Raise `Unfinished` if the file cannot be written.

    The file is named by `digest`, so a retry never overwrites the ballot that was sealed.
    """
    try:
        write_private_file(_get_ballot_path(digest), msgspec.json.encode(ballot), replace=True)
    except OSError as error:
        message = (
            f"The ballot cannot be saved in {_get_ballot_path(digest).parent}: {error.strerror}."
        )
        raise Unfinished(
            "ballot-not-kept", message, "Set COUNCIL_HOME to a writable directory."
        ) from None


def load_ballot(digest: str) -> StoredBallot | None:
    """Return the ballot stored under `digest`, or None if it is missing or unreadable."""
    try:
        return msgspec.json.decode(_get_ballot_path(digest).read_bytes(), type=StoredBallot)
    except OSError, msgspec.DecodeError:
        return None


def _get_ballot_path(digest: str) -> Path:
    return get_council_home() / "ballots" / f"{digest}.json"
