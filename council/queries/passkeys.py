"""The overseers' live passkeys (H4)."""

from msgspec import Struct

from council.crypto.public_keys import get_relying_party
from council.protocol.state import State


class PasskeyView(Struct, frozen=True):
    """`credential` is the WebAuthn credential id, in base64url."""

    member: str
    fingerprint: str
    public: str
    credential: str


def list_passkeys(state: State, relying_party: str) -> list[PasskeyView]:
    """Return the unrevoked passkeys for the host `relying_party`. Only overseers have any."""
    return [
        PasskeyView(key.member, fingerprint, key.public, key.credential)
        for fingerprint, key in state.roster.keys.items()
        if key.credential and not key.revoked and get_relying_party(key.public) == relying_party
    ]
