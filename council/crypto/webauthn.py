"""The rules that a passkey's signature must meet (H4; PROTOCOL.u2f, "webauthn signatures").

They are OpenSSH's, plus user verification and an origin on the key's own relying party.
"""

import base64
import hashlib
import re

KEY_TYPE = b"sk-ecdsa-sha2-nistp256@openssh.com"
SIGNATURE_TYPE = b"webauthn-" + KEY_TYPE
LOCAL_RELYING_PARTY = "localhost"

_USER_PRESENT, _USER_VERIFIED, _HAS_CREDENTIAL_DATA, _HAS_EXTENSIONS = 0x01, 0x04, 0x40, 0x80
# A lower-case DNS name. Its last label starts with a letter, which excludes IPv4 addresses.
_RELYING_PARTY = re.compile(rb"(?=.{1,253}\Z)(?:[a-z0-9-]{1,63}\.)*[a-z][a-z0-9-]{0,62}")
_ORIGIN = re.compile(rb"(?:https://|http://(?=localhost(?::|\Z)))([a-z0-9.-]+)(?::[0-9]{1,5})?")


def is_relying_party(name: bytes) -> bool:
    """Return whether `name` is a valid relying-party id."""
    return bool(_RELYING_PARTY.fullmatch(name))


def encode_base64url(data: bytes) -> str:
    """Return `data` in unpadded base64url, WebAuthn's encoding of binary fields."""
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def find_violation(
    relying_party: bytes,
    challenge: bytes,
    flags: int,
    origin: bytes,
    client_data: bytes,
    extensions: bytes,
) -> str:
    """Return the rule that an assertion's fields violate, as a lower-case clause, or ""."""
    if not ((match := _ORIGIN.fullmatch(origin)) and match[1] == relying_party):
        return "its origin is not the passkey's relying party"
    # Browsers serialize these members first and in this order, so no JSON parser is needed.
    prefix = b'{"type":"webauthn.get","challenge":"%s","origin":"%s"' % (
        encode_base64url(challenge).encode(),
        origin,
    )
    if not client_data.startswith(prefix):
        return "its client data does not start with the expected type, challenge and origin"
    if b'"crossOrigin":true' in client_data:
        return "it was made in a cross-origin frame"
    if not (flags & _USER_PRESENT and flags & _USER_VERIFIED):
        return "the authenticator did not verify the user"
    if flags & _HAS_CREDENTIAL_DATA or bool(flags & _HAS_EXTENSIONS) != bool(extensions):
        return "its flags do not match its authenticator data"
    return ""


def build_signed_data(
    relying_party: bytes, flags_and_counter: bytes, extensions: bytes, client_data: bytes
) -> bytes:
    """Return what the authenticator signs: its own data, then the digest of `client_data`."""
    authenticator_data = hashlib.sha256(relying_party).digest() + flags_and_counter + extensions
    return authenticator_data + hashlib.sha256(client_data).digest()
