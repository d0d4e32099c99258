"""Version 4 OpenPGP certificates and signatures, verified without a clock (R3).

GnuPG and Sequoia compare a signature with the current date and the key's expiry, so the same commit
would be a breach on one day and an entry on another. Here the result depends only on the bytes.
Invalid input raises `CryptoParseError`.
"""

import hashlib
import math
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from council.crypto import openpgp_packets
from council.crypto.algorithms import Ecdsa, Ed25519, Rsa, Verifier
from council.crypto.binary_reader import BinaryReader
from council.crypto.errors import CryptoParseError, NoSigningKeyError

MAX_PACKETS = 256

_RSA, _ECDSA, _EDDSA = 1, 19, 22
_DIGESTS = {8: "sha256", 9: "sha384", 10: "sha512"}
_ED25519 = "2b06010401da470f01"
_CURVES = {"2a8648ce3d030107": "SECP256R1", "2b81040022": "SECP384R1", "2b81040023": "SECP521R1"}

# Types of signature (5.2.1).
DOCUMENT, _BINDING, _BACK_SIGNATURE = 0x00, 0x18, 0x19
_CERTIFICATIONS = range(0x10, 0x14)
_REVOCATIONS = (0x20, 0x28, 0x30)

# Types of subpacket (5.2.3.1).
_CREATED, _EXPIRES, _KEY_ID, _FLAGS, _EMBEDDED, _FINGERPRINT = 2, 3, 16, 27, 32, 33
_MAY_BE_CRITICAL = {_CREATED, 9, 11, _KEY_ID, 21, 22, 25, _FLAGS, 29, 30, _EMBEDDED, _FINGERPRINT}
_MAY_BE_UNHASHED = {_KEY_ID, _EMBEDDED, _FINGERPRINT}
_KEY_LIFETIME = 9
_CAN_SIGN = 0x02


class OpenPgpSignature:
    """A parsed signature packet. `subpackets` has the value of each subpacket by type."""

    def __init__(self, body: bytes) -> None:
        self.body = body
        reader = BinaryReader(body)
        version, self.type, self.algorithm, digest = reader.read_bytes(4)
        if version != 4 or digest not in _DIGESTS:
            raise CryptoParseError("it is not a version 4 signature over SHA-2")
        self.digest = _DIGESTS[digest]
        self.subpackets: dict[int, bytes] = {}
        self._read_subpackets(reader.read_string(2), is_hashed=True)
        self.trailer = body[: reader.offset] + b"\x04\xff" + reader.offset.to_bytes(4)
        self._read_subpackets(reader.read_string(2), is_hashed=False)
        self.prefix = reader.read_bytes(2)
        self.components = [
            openpgp_packets.read_mpi(reader) for _ in range(1 if self.algorithm == _RSA else 2)
        ]
        reader.check_at_end()
        self.created = self.subpackets.get(_CREATED, b"")
        self.issuer = self.subpackets.get(_KEY_ID) or self.subpackets.get(_FINGERPRINT, b"")[-8:]
        if len(self.created) != 4 or any(self.subpackets.get(_EXPIRES, b"")):
            raise CryptoParseError("it has no creation time, or has an expiration time")

    def _read_subpackets(self, area: bytes, is_hashed: bool) -> None:
        for raw_type, value in openpgp_packets.iter_subpackets(area):
            subpacket_type = raw_type & 0x7F
            if raw_type != subpacket_type and subpacket_type not in _MAY_BE_CRITICAL:
                raise CryptoParseError("it has a critical subpacket of an unknown type")
            if not is_hashed and subpacket_type not in _MAY_BE_UNHASHED:
                raise CryptoParseError("it has a subpacket outside the hashed area")
            if (
                self.subpackets.setdefault(subpacket_type, value) != value
                and subpacket_type in _MAY_BE_CRITICAL
            ):
                raise CryptoParseError("it has conflicting subpackets of one type")


class OpenPgpKey:
    """A primary key or a subkey, of an algorithm that can sign."""

    def __init__(self, body: bytes) -> None:
        reader = BinaryReader(body)
        if reader.read_int(1) != 4:
            raise CryptoParseError("it is not a version 4 key, the kind that every GnuPG reads")
        self.created, self.algorithm = reader.read_bytes(4), reader.read_int(1)
        self._verifier = _read_verifier(self.algorithm, reader)
        reader.check_at_end()
        self.hash_input = _encode_for_hashing(openpgp_packets.SUBKEY, body)
        self.fingerprint = hashlib.sha1(self.hash_input).digest()
        self.id = self.fingerprint[-8:]

    def has_signed(self, signature: OpenPgpSignature, message: bytes) -> bool:
        """Return whether `signature` is a valid signature of `message` by this key."""
        fingerprint_subpacket = b"\x04" + self.fingerprint
        if (
            signature.issuer != self.id
            or signature.subpackets.get(_FINGERPRINT, fingerprint_subpacket)
            != fingerprint_subpacket
            or signature.algorithm != self.algorithm
            or signature.created < self.created
        ):
            return False
        message += signature.trailer
        digest, components = hashlib.new(signature.digest, message).digest(), signature.components
        if self.algorithm == _EDDSA:
            message, components = digest, [component.rjust(32, b"\0") for component in components]
        return digest.startswith(signature.prefix) and self._verifier.is_valid_signature(
            message, signature.digest, *components
        )


class _Component(NamedTuple):
    """The packet of a key or a user id."""

    tag: int
    body: bytes


class Certificate:
    """A primary key and the signing keys that it has validly bound."""

    def __init__(self, data: bytes) -> None:
        (tag, body, signatures), *components = _parse_components(data)
        if tag != openpgp_packets.PRIMARY_KEY or any(
            component[0] == tag for component in components
        ):
            raise CryptoParseError("it is not one public key")
        self._primary = OpenPgpKey(body)
        self.fingerprint = self._primary.fingerprint.hex().upper()
        self.signing_keys: dict[bytes, OpenPgpKey] = {}
        self._canonical_packets: list[bytes] = []
        self.bindings: dict[_Component, OpenPgpSignature | None] = {}
        """The effective self-signature of each component, in packet order."""
        self.signing_subkeys: dict[_Component, OpenPgpSignature] = {}
        direct_signature = self._bind_component(tag, body, signatures)
        if direct_signature and direct_signature.type in _REVOCATIONS:
            raise CryptoParseError("it is revoked")
        user_id_bindings = [
            self._bind_component(*component)
            for component in components
            if component[0] == openpgp_packets.USER_ID
        ]
        certifications = [
            binding for binding in user_id_bindings if binding and binding.type in _CERTIFICATIONS
        ]
        if not certifications:
            raise CryptoParseError("it has no user id with a SHA-2 self-signature")
        newest = max(certifications, key=lambda binding: binding.created)
        self.primary_lifetime = _get_lifetime(newest)
        if _can_sign(
            direct_signature
            if direct_signature and _FLAGS in direct_signature.subpackets
            else newest
        ):
            self.signing_keys[self._primary.id] = self._primary
        self.primary_can_sign = bool(self.signing_keys)
        for component in components:
            if component[0] == openpgp_packets.SUBKEY:
                with suppress(CryptoParseError):
                    self._add_subkey(component[1], self._bind_component(*component))
        if not self.signing_keys:
            raise NoSigningKeyError("none of its keys can sign")

    @property
    def public(self) -> str:
        """The canonical form: armored, without user attributes or third-party certifications."""
        return openpgp_packets.encode_armor(
            b"PUBLIC KEY BLOCK", b"".join(self._canonical_packets)
        ).decode()

    def _bind_component(
        self, tag: int, body: bytes, candidates: list[bytes]
    ) -> OpenPgpSignature | None:
        """Record a component's self-signatures. Return its revocation, or its newest binding."""
        is_primary = tag == openpgp_packets.PRIMARY_KEY
        message = self._primary.hash_input + (b"" if is_primary else _encode_for_hashing(tag, body))
        self_signatures: dict[bytes, OpenPgpSignature] = {}
        for candidate in candidates:
            with suppress(CryptoParseError):
                if self._primary.has_signed(signature := OpenPgpSignature(candidate), message):
                    self_signatures[candidate] = signature
        effective = max(self_signatures.values(), key=_get_precedence, default=None)
        if self_signatures or is_primary:
            _set_binding(self.bindings, _Component(tag, body), effective)
            self._canonical_packets.append(openpgp_packets.encode_packet(tag, body))
            self._canonical_packets += [
                openpgp_packets.encode_packet(openpgp_packets.SIGNATURE, signature_body)
                for signature_body in self_signatures
            ]
        return effective

    def _add_subkey(self, body: bytes, binding: OpenPgpSignature | None) -> None:
        if binding and binding.type == _BINDING and _can_sign(binding):
            # Without the subkey's own signature, anyone could claim another member's subkey.
            key, back_signature = (
                OpenPgpKey(body),
                OpenPgpSignature(binding.subpackets.get(_EMBEDDED, b"")),
            )
            if back_signature.type == _BACK_SIGNATURE and key.has_signed(
                back_signature, self._primary.hash_input + key.hash_input
            ):
                self.signing_keys[key.id] = key
                self.signing_subkeys[_Component(openpgp_packets.SUBKEY, body)] = binding


@lru_cache(maxsize=1024)
def read_certificate(public: str) -> Certificate:
    """Return the certificate in `public`. Raise `CryptoParseError` unless it is canonical."""
    certificate = Certificate(
        openpgp_packets.decode_armor(b"PUBLIC KEY BLOCK", public.encode(errors="replace"))
    )
    if certificate.public.strip() != public.strip():
        raise CryptoParseError("it is not in canonical form")
    return certificate


def merge_certificates(recorded: Certificate, update: Certificate) -> Certificate | None:
    """Merge two certificates of one primary key. Return None if `update` changes nothing.

    Each component keeps its revocation, or else its newest binding. A component or a revocation
    that `update` omits is therefore retained.
    """
    bindings = dict(recorded.bindings)
    for component, signature in update.bindings.items():
        _set_binding(bindings, component, signature)
    return None if bindings == recorded.bindings else Certificate(_serialize_bindings(bindings))


def export_history(versions: Sequence[str]) -> str:
    """Return one certificate with every key that could sign in any of `versions`, oldest first.

    GnuPG applies a revocation or an expiry to earlier signatures too. Each key therefore gets
    the longest-lived binding under which it could sign, and no later revocation.
    """
    certificates = [read_certificate(public) for public in reversed(versions)]
    base = max(
        certificates,
        key=lambda certificate: (certificate.primary_can_sign, certificate.primary_lifetime),
    )
    subkeys: dict[_Component, OpenPgpSignature] = {}
    for certificate in certificates:
        for component, binding in certificate.signing_subkeys.items():
            subkeys[component] = max(subkeys.get(component, binding), binding, key=_get_lifetime)
    return openpgp_packets.encode_armor(
        b"PUBLIC KEY BLOCK", _serialize_bindings(base.bindings | subkeys)
    ).decode()


def _get_precedence(signature: OpenPgpSignature) -> tuple[bool, bytes]:
    return signature.type in _REVOCATIONS, signature.created


def _get_lifetime(binding: OpenPgpSignature) -> float:
    """Return the seconds from the creation of the key to its expiry, or infinity."""
    return int.from_bytes(binding.subpackets.get(_KEY_LIFETIME, b"")[:4]) or math.inf


def _set_binding(
    bindings: dict[_Component, OpenPgpSignature | None],
    component: _Component,
    signature: OpenPgpSignature | None,
) -> None:
    """Store `signature` for `component`, unless the stored one has at least its precedence."""
    candidates = filter(None, (bindings.get(component), signature))
    bindings[component] = max(candidates, key=_get_precedence, default=None)


def _serialize_bindings(bindings: dict[_Component, OpenPgpSignature | None]) -> bytes:
    """Encode `bindings` with the subkeys last (RFC 4880, 11.1)."""
    encoded = []
    for component in sorted(
        bindings, key=lambda candidate: candidate.tag == openpgp_packets.SUBKEY
    ):
        encoded.append(openpgp_packets.encode_packet(*component))
        if signature := bindings[component]:
            encoded.append(openpgp_packets.encode_packet(openpgp_packets.SIGNATURE, signature.body))
    return b"".join(encoded)


def _parse_components(data: bytes) -> list[tuple[int, bytes, list[bytes]]]:
    """Return the tag, body and following signatures of each key or user id packet."""
    components: list[tuple[int, bytes, list[bytes]]] = []
    for count, (tag, body) in enumerate(openpgp_packets.iter_packets(data)):
        if count == MAX_PACKETS:
            raise CryptoParseError(
                f"it has over {MAX_PACKETS} packets (export it with export-minimal)"
            )
        if tag == openpgp_packets.SIGNATURE and components:
            components[-1][2].append(body)
        else:
            components.append((tag, body, []))
    if not components:
        raise CryptoParseError("it is empty")
    return components


def _encode_for_hashing(tag: int, body: bytes) -> bytes:
    """Return a key or user id packet as a signature hashes it (RFC 4880, 5.2.4)."""
    if tag == openpgp_packets.USER_ID:
        return b"\xb4" + len(body).to_bytes(4) + body
    if len(body) > 0xFFFF:
        raise CryptoParseError("it has a key packet of over 65,535 bytes")
    return b"\x99" + len(body).to_bytes(2) + body


def _can_sign(binding: OpenPgpSignature) -> bool:
    return bool(int.from_bytes(binding.subpackets.get(_FLAGS, b"")[:1]) & _CAN_SIGN)


def _read_verifier(algorithm: int, reader: BinaryReader) -> Verifier:
    if algorithm == _RSA:
        return Rsa(openpgp_packets.read_mpi(reader), openpgp_packets.read_mpi(reader))
    if algorithm in (_ECDSA, _EDDSA):
        curve, point = reader.read_string(1).hex(), openpgp_packets.read_mpi(reader)
        if algorithm == _EDDSA and curve == _ED25519 and point.startswith(b"\x40"):
            return Ed25519(point[1:])
        if algorithm == _ECDSA and curve in _CURVES:
            return Ecdsa(_CURVES[curve], point)
    raise CryptoParseError("it is not an Ed25519, NIST ECDSA or RSA key")
