"""Identify the key that signed a commit, in process, without a keyring or a clock (R3)."""

from collections.abc import Mapping

from council.crypto import sshsig
from council.crypto.errors import CryptoParseError
from council.crypto.public_keys import is_openpgp
lazy from council.crypto import openpgp, openpgp_packets

MAX_SIGNATURE_BYTES = 16_000


def find_signer(payload: bytes, signature: bytes, certificates: Mapping[str, str]) -> str | None:
    """Return the fingerprint of the key that made the armored `signature`, or None if invalid.

    An SSH signature includes its key. `certificates` maps fingerprints to the canonical keys that
    must be known in advance: OpenPGP certificates, and the SSH keys that are passkeys (H4).
    """
    if len(signature) > MAX_SIGNATURE_BYTES:
        return None
    try:
        if signature.startswith(sshsig.BEGIN):
            return sshsig.find_signer(payload, signature, passkeys=certificates)
        return _find_openpgp_signer(payload, signature, certificates)
    except CryptoParseError:
        return None


def _find_openpgp_signer(
    payload: bytes, armored: bytes, certificates: Mapping[str, str]
) -> str | None:
    parsed_packets = list(
        openpgp_packets.iter_packets(openpgp_packets.decode_armor(b"SIGNATURE", armored))
    )
    if len(parsed_packets) != 1:
        return None
    tag, body = parsed_packets[0]
    signature = openpgp.OpenPgpSignature(body)
    if tag != openpgp_packets.SIGNATURE or signature.type != openpgp.DOCUMENT:
        return None
    for public in filter(is_openpgp, certificates.values()):
        try:
            certificate = openpgp.read_certificate(public)
        except CryptoParseError:
            continue
        key = certificate.signing_keys.get(signature.issuer)
        if key and key.has_signed(signature, payload):
            return certificate.fingerprint
    return None
