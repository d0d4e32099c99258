"""Selecting the OpenPGP primary key or subkey whose signatures replay accepts (R3)."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from typing import Self

from council.crypto import public_keys
from council.errors import Unfinished
from council.protocol.model import Roster


class OpenPgpSigner(ABC):
    """A signer with several keys. Until it is bound to a roster, any key in `public` may sign."""

    public: str
    fingerprint: str
    bound_key_id: bytes | None = None

    def bind_to_roster(self, roster: Roster) -> Self:
        """Return a copy that signs with the earliest usable key that `roster` records.

        Raises `Unfinished` if no recorded signing key is usable.
        """
        bound = copy(self)
        bound.public = roster.keys[self.fingerprint].public
        bound.bound_key_id = self._select_key_id(_get_recorded_key_ids(roster, self.fingerprint))
        return bound

    def _get_key_id(self) -> bytes:
        return self.bound_key_id or self._select_key_id(
            public_keys.get_signing_key_ids(self.public)
        )

    @abstractmethod
    def _select_key_id(self, key_ids: Sequence[bytes]) -> bytes:
        """Return the first usable id in `key_ids`, or raise `Unfinished`."""

    def _build_unusable_error(self, causes: dict[bytes, str], advice: str = "") -> Unfinished:
        details = "; ".join(f"{key_id.hex().upper()} {cause}" for key_id, cause in causes.items())
        return Unfinished(
            public_keys.NO_SIGNING_KEY,
            f"No recorded signing key of {self.fingerprint} is usable: "
            f"{details or 'each also belongs to an earlier certificate'}.",
            f"{advice} {public_keys.SIGNING_KEY_ADVICE}".strip(),
        )


def _get_recorded_key_ids(roster: Roster, fingerprint: str) -> list[bytes]:
    """Return the key ids that replay attributes to `fingerprint`, in the order of recording.

    Releases that do not apply certificate updates verify only the keys of the first version.
    """
    key = roster.keys[fingerprint]
    valid_ids = set(public_keys.get_signing_key_ids(key.public))
    for other_fingerprint, other in roster.keys.items():
        if other_fingerprint == fingerprint:
            break
        # A subkey in two certificates is attributed to the first.
        valid_ids.difference_update(public_keys.get_signing_key_ids(other.public))
    recorded_ids = (
        key_id for public in key.versions for key_id in public_keys.get_signing_key_ids(public)
    )
    return [key_id for key_id in dict.fromkeys(recorded_ids) if key_id in valid_ids]
