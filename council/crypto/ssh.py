"""SSH public keys and their raw signatures (RFC 4253, 5656, 8332, 8709; PROTOCOL.u2f)."""

import hashlib
from functools import lru_cache

from council.crypto import webauthn
from council.crypto.algorithms import Ecdsa, Ed25519, Rsa, Verifier
from council.crypto.binary_reader import BinaryReader, encode_base64
from council.crypto.errors import CryptoParseError

ED25519 = b"ssh-ed25519"
_RSA = b"ssh-rsa"
_RSA_DIGESTS = {b"rsa-sha2-256": "sha256", b"rsa-sha2-512": "sha512"}
_ED25519_TYPES = (ED25519, b"sk-ssh-ed25519@openssh.com")
_CURVES = {
    b"ecdsa-sha2-nistp256": (b"nistp256", "SECP256R1", "sha256"),
    b"ecdsa-sha2-nistp384": (b"nistp384", "SECP384R1", "sha384"),
    b"ecdsa-sha2-nistp521": (b"nistp521", "SECP521R1", "sha512"),
    webauthn.KEY_TYPE: (b"nistp256", "SECP256R1", "sha256"),
}


class SshKey:
    """A public key. Only the canonical encoding parses, so each key has one fingerprint.

    The constructor raises `CryptoParseError` if `blob` is invalid.
    """

    def __init__(self, blob: bytes) -> None:
        reader = BinaryReader(blob)
        self.blob, self.type = blob, reader.read_string()
        self._verifier = _read_verifier(self.type, reader)
        self._application = reader.read_string() if self.type.startswith(b"sk-") else None
        reader.check_at_end()
        if b"\0" in (self._application or b""):
            raise CryptoParseError("its application string contains a NUL byte")
        self.public = (self.type + b" " + encode_base64(blob)).decode()
        self.fingerprint = "SHA256:" + encode_base64(hashlib.sha256(blob).digest()).decode().rstrip(
            "="
        )

    def is_valid_signature(self, message: bytes, signature: bytes) -> bool:
        """Return whether this key signed `message`. Raise `CryptoParseError` if malformed."""
        reader = BinaryReader(signature)
        algorithm, value = reader.read_string(), reader.read_string()
        if self._application is not None:
            # A security key signs its flags and its counter too.
            application = hashlib.sha256(self._application).digest()
            message = application + reader.read_bytes(5) + hashlib.sha256(message).digest()
        reader.check_at_end()
        if self.type == _RSA:
            hash_name = _RSA_DIGESTS.get(algorithm)
            return hash_name is not None and self._verifier.is_valid_signature(
                message, hash_name, value
            )
        if algorithm != self.type:
            return False
        if algorithm in _ED25519_TYPES:
            return self._verifier.is_valid_signature(message, "sha512", value)
        return self._is_valid_ecdsa_signature(message, value)

    @property
    def relying_party(self) -> str:
        """The host for which this key could be a passkey, or "" if it cannot be one."""
        application = self._application if self.type == webauthn.KEY_TYPE else None
        return (
            application.decode() if application and webauthn.is_relying_party(application) else ""
        )

    def check_passkey_signature(self, challenge: bytes, signature: bytes) -> None:
        """Raise `CryptoParseError` unless `signature` is this key's assertion of `challenge`."""
        reader, relying_party = BinaryReader(signature), self.relying_party.encode()
        if reader.read_string() != webauthn.SIGNATURE_TYPE or not relying_party:
            raise CryptoParseError("it is not a WebAuthn signature")
        value, flags_and_counter = reader.read_string(), reader.read_bytes(5)
        origin, client_data, extensions = (reader.read_string() for _ in range(3))
        reader.check_at_end()
        if violation := webauthn.find_violation(
            relying_party, challenge, flags_and_counter[0], origin, client_data, extensions
        ):
            raise CryptoParseError(violation)
        data = webauthn.build_signed_data(relying_party, flags_and_counter, extensions, client_data)
        if not self._is_valid_ecdsa_signature(data, value):
            raise CryptoParseError(f"it is not signed by {self.fingerprint}")

    def _is_valid_ecdsa_signature(self, message: bytes, value: bytes) -> bool:
        reader = BinaryReader(value)
        r, s = _read_mpint(reader), _read_mpint(reader)
        return reader.is_at_end and self._verifier.is_valid_signature(
            message, _CURVES[self.type][2], r, s
        )


read_key = lru_cache(maxsize=1024)(SshKey)


def encode_strings(*parts: bytes) -> bytes:
    """Return `parts` as consecutive SSH strings, each after its four-byte length."""
    return b"".join([len(part).to_bytes(4) + part for part in parts])


def _read_verifier(key_type: bytes, reader: BinaryReader) -> Verifier:
    if key_type in _ED25519_TYPES:
        return Ed25519(reader.read_string())
    if key_type == _RSA:
        exponent = _read_mpint(reader)
        return Rsa(_read_mpint(reader), exponent)
    if key_type in _CURVES and reader.read_string() == _CURVES[key_type][0]:
        return Ecdsa(_CURVES[key_type][1], reader.read_string())
    raise CryptoParseError("it is not an Ed25519, ECDSA or RSA key")


def _read_mpint(reader: BinaryReader) -> bytes:
    value = reader.read_string()
    if len(value) != int.from_bytes(value).bit_length() // 8 + 1:
        raise CryptoParseError("it has an integer that is negative or zero-padded")
    return value
