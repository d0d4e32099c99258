"""The public-key algorithms that SSH and OpenPGP share.

Each constructor raises `CryptoParseError` for a weak or malformed key (R3).
"""

from collections.abc import Callable
from typing import Protocol

lazy from cryptography.exceptions import InvalidSignature
lazy from cryptography.hazmat.primitives import hashes
lazy from cryptography.hazmat.primitives.asymmetric import ec, rsa, utils
lazy from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
lazy from nacl import bindings, exceptions

from council.crypto.errors import CryptoParseError

RSA_BITS = range(2048, 16385)


class Verifier(Protocol):
    def is_valid_signature(self, message: bytes, hash_name: str, *components: bytes) -> bool:
        """Return whether the big-endian `components` are this key's signature of `message`."""


class Ed25519:
    def __init__(self, point: bytes) -> None:
        # Anyone can sign for a point of small order, and some points have two encodings.
        if len(point) != 32 or not bindings.crypto_core_ed25519_is_valid_point(point):
            raise CryptoParseError("it is not a valid Ed25519 point of prime order")
        self._point = point
        self._verify = bindings.crypto_sign_open
        self._verification_error = exceptions.BadSignatureError

    def is_valid_signature(self, message: bytes, hash_name: str, *components: bytes) -> bool:
        signature = b"".join(components)
        try:
            self._verify(signature + message, self._point)
        except self._verification_error:
            return False
        return len(signature) == 64


class Rsa:
    def __init__(self, modulus: bytes, exponent: bytes) -> None:
        n, e = int.from_bytes(modulus), int.from_bytes(exponent)
        if n.bit_length() not in RSA_BITS:
            raise CryptoParseError(f"it has {n.bit_length()} bits, and RSA needs 2048 to 16384")
        if n % 2 == 0 or e % 2 == 0 or not 3 <= e < 2**64:
            raise CryptoParseError(
                "it is not a valid RSA key, with an odd modulus and an odd exponent from 3 to 2^64"
            )
        public_numbers = rsa.RSAPublicNumbers(e, n)
        try:
            self._key = public_numbers.public_key()
        except ValueError as error:
            raise CryptoParseError("it is not a valid RSA key") from error

    def is_valid_signature(self, message: bytes, hash_name: str, *components: bytes) -> bool:
        (component,) = components
        signature = component.rjust((self._key.key_size + 7) // 8, b"\0")
        algorithm = getattr(hashes, hash_name.upper())()
        return _is_verified(lambda: self._key.verify(signature, message, PKCS1v15(), algorithm))


class Ecdsa:
    def __init__(self, curve: str, point: bytes) -> None:
        # A compressed point would be a second encoding of the same key.
        if not point.startswith(b"\x04"):
            raise CryptoParseError("its ECDSA point is not in uncompressed form")
        elliptic_curve = getattr(ec, curve)()
        try:
            self._key = ec.EllipticCurvePublicKey.from_encoded_point(elliptic_curve, point)
        except ValueError as error:
            raise CryptoParseError(f"its ECDSA point is not on the curve {curve}") from error

    def is_valid_signature(self, message: bytes, hash_name: str, *components: bytes) -> bool:
        r, s = map(int.from_bytes, components)
        algorithm = getattr(hashes, hash_name.upper())()
        if algorithm.digest_size * 8 < min(self._key.key_size, 512):
            return False
        signature = utils.encode_dss_signature(r, s)
        return _is_verified(lambda: self._key.verify(signature, message, ec.ECDSA(algorithm)))


def _is_verified(verify: Callable[[], None]) -> bool:
    try:
        verify()
    except InvalidSignature:
        return False
    return True
