"""Convert a browser's WebAuthn credentials and assertions to SSH keys and signatures (H4)."""

from dataclasses import dataclass, field

from msgspec import Struct
lazy from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature

from council.crypto import public_keys, ssh, sshsig, webauthn
from council.crypto.errors import CryptoParseError
from council.errors import Refused

_FLAGS_OFFSET, _EXTENSIONS_OFFSET = 32, 37


class Assertion(Struct, forbid_unknown_fields=True):
    """The response of `navigator.credentials.get`. `signature` is in DER."""

    authenticator_data: bytes
    client_data: bytes
    signature: bytes


class SignatureRequiredError(Exception):
    """The browser has not signed `payload` yet. `challenge` is the WebAuthn challenge for it."""

    def __init__(self, payload: bytes) -> None:
        super().__init__("A passkey must sign this commit.")
        self.payload, self.challenge = payload, sshsig.build_signed_data(payload)


@dataclass
class PasskeySigner:
    """A signer with no private key, which returns only the signatures that a browser has made."""

    public: str
    fingerprint: str
    is_in_process: bool = False
    _signatures: dict[bytes, bytes] = field(default_factory=dict)

    def sign_payload(self, payload: bytes) -> bytes:
        """Return the added signature of `payload`, or raise `SignatureRequiredError`."""
        if payload not in self._signatures:
            raise SignatureRequiredError(payload)
        return self._signatures[payload]

    def add_assertion(self, payload: bytes, assertion: Assertion, origin: str) -> None:
        """Store `assertion` as the signature of `payload`. Raise as `verify_assertion` does."""
        self._signatures[payload] = sshsig.create_signature(
            payload,
            public_keys.read_ssh_key(self.public).blob,
            lambda challenge: verify_assertion(self.public, challenge, assertion, origin),
        )


def encode_public_key(x: bytes, y: bytes, relying_party: str) -> str:
    """Return the canonical key for an ES256 credential at the point (`x`, `y`).

    Raise `CryptoParseError` if the point is not on the curve.
    """
    fields = webauthn.KEY_TYPE, b"nistp256", b"\x04" + x + y, relying_party.encode()
    return ssh.read_key(ssh.encode_strings(*fields)).public


def verify_assertion(public: str, challenge: bytes, assertion: Assertion, origin: str) -> bytes:
    """Return `assertion` as an SSH signature of `challenge` by the passkey `public`.

    Raise `Refused` unless replay would accept it and it was made at exactly `origin`.
    """
    key, data = public_keys.read_ssh_key(public), assertion.authenticator_data
    try:
        r, s = decode_dss_signature(assertion.signature)
    except ValueError:
        raise _build_assertion_error("its signature is not DER-encoded ECDSA") from None
    signature = (
        ssh.encode_strings(webauthn.SIGNATURE_TYPE, _encode_mpint(r) + _encode_mpint(s))
        + data[_FLAGS_OFFSET:_EXTENSIONS_OFFSET]
        + ssh.encode_strings(origin.encode(), assertion.client_data, data[_EXTENSIONS_OFFSET:])
    )
    try:
        key.check_passkey_signature(challenge, signature)
    except CryptoParseError as error:
        raise _build_assertion_error(str(error)) from None
    return signature


def _encode_mpint(value: int) -> bytes:
    return ssh.encode_strings(value.to_bytes(value.bit_length() // 8 + 1))


def _build_assertion_error(cause: str) -> Refused:
    message = f"The passkey's response was refused: {cause}."
    return Refused("bad-assertion", message, "Try again with an overseer's enrolled passkey.")
