"""OpenSSH signature files (PROTOCOL.sshsig) in git's namespace."""

import hashlib
from collections.abc import Callable, Container

from council.crypto import ssh
from council.crypto.binary_reader import BinaryReader, decode_base64, encode_base64

BEGIN = b"-----BEGIN SSH SIGNATURE-----\n"
_END = b"-----END SSH SIGNATURE-----"
_MAGIC = b"SSHSIG"
_VERSION_1 = _MAGIC + b"\0\0\0\1"
_SHA512 = ssh.encode_strings(b"git", b"", b"sha512")
# The namespace, the reserved field and the name of the digest, concatenated.
_CONTEXTS = {_SHA512: hashlib.sha512, ssh.encode_strings(b"git", b"", b"sha256"): hashlib.sha256}


def find_signer(payload: bytes, signature: bytes, passkeys: Container[str] = ()) -> str | None:
    """Return the fingerprint of the key that signed `payload`, or None if it does not verify.

    A key whose fingerprint is in `passkeys` signs only with WebAuthn, and no other key does. Raise
    `CryptoParseError` if `signature` or its key cannot be parsed, or if a passkey's is invalid.
    """
    body, end, rest = signature.removeprefix(BEGIN).partition(b"\n" + _END)
    if not end or rest not in (b"", b"\n"):
        return None
    reader = BinaryReader(decode_base64(body))
    if reader.read_bytes(len(_VERSION_1)) != _VERSION_1:
        return None
    key_blob, context, raw_signature = (
        reader.read_string(),
        reader.read_bytes(len(_SHA512)),
        reader.read_string(),
    )
    if not reader.is_at_end or context not in _CONTEXTS:
        return None
    key, signed_data = ssh.read_key(key_blob), build_signed_data(payload, context)
    if key.fingerprint in passkeys and key.relying_party:
        key.check_passkey_signature(signed_data, raw_signature)
        return key.fingerprint
    return key.fingerprint if key.is_valid_signature(signed_data, raw_signature) else None


def create_signature(
    payload: bytes, key_blob: bytes, sign_message: Callable[[bytes], bytes]
) -> bytes:
    """Return what `ssh-keygen -Y sign -n git` writes for the public key `key_blob`.

    `sign_message` returns the SSH-encoded signature of its argument.
    """
    raw_signature = sign_message(build_signed_data(payload))
    body = _VERSION_1 + ssh.encode_strings(key_blob) + _SHA512 + ssh.encode_strings(raw_signature)
    return encode_armor(body)


def encode_armor(body: bytes) -> bytes:
    """Return `body` in SSH signature armor, wrapped as `ssh-keygen` wraps it."""
    # `wrapcol=` rounds down to a multiple of 4, so it cannot produce 70 columns.
    text = encode_base64(body)
    lines = (text[start : start + 70] + b"\n" for start in range(0, len(text), 70))
    return BEGIN + b"".join(lines) + _END + b"\n"


def build_signed_data(payload: bytes, context: bytes = _SHA512) -> bytes:
    """Return the message that a key signs for `payload`. It is also a passkey's challenge."""
    return _MAGIC + context + ssh.encode_strings(_CONTEXTS[context](payload).digest())
