"""Private key files that sign in process. A file that cannot be read raises ValueError."""

import binascii
from collections.abc import Sequence
from pathlib import Path

lazy from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
lazy from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
lazy from nacl.bindings import crypto_sign, crypto_sign_seed_keypair
lazy from pysequoia import Profile, PySigner, SignatureMode, Tsk, sign

from council.crypto import public_keys, ssh, sshsig
from council.crypto.binary_reader import BinaryReader
from council.errors import Unfinished
from council.signing.subkeys import OpenPgpSigner
lazy from council.crypto import openpgp, openpgp_packets

_MAGIC = b"openssh-key-v1\0"
_SECRET_TAGS = (5, 7)  # Secret-key and secret-subkey packets (RFC 4880, 4.3).


class Ed25519FileSigner:
    """Signs with an unencrypted OpenSSH Ed25519 key."""

    is_in_process = True

    def __init__(self, seed: bytes) -> None:
        point, self._secret = crypto_sign_seed_keypair(seed)
        self._blob = ssh.encode_strings(ssh.ED25519, point)
        key = ssh.read_key(self._blob)
        self.public, self.fingerprint = key.public, key.fingerprint

    def sign_payload(self, payload: bytes) -> bytes:
        def sign_message(message: bytes) -> bytes:
            return ssh.encode_strings(ssh.ED25519, crypto_sign(message, self._secret)[:64])

        return sshsig.create_signature(payload, self._blob, sign_message)


class OpenPgpFileSigner(OpenPgpSigner):
    """Signs with an OpenPGP secret key that has no passphrase."""

    is_in_process = True

    def __init__(self, path: Path, text: str) -> None:
        try:
            self._secret = Tsk.from_bytes(text.encode())
        except RuntimeError:
            raise ValueError("it is not one OpenPGP key") from None
        self._path = path
        self.public = public_keys.canonicalize_key(str(self._secret.extract_certificate()))
        self._file_public = self.public  # `bind_to_roster` replaces `public`.
        self.fingerprint = public_keys.compute_fingerprint(self.public)

    def sign_payload(self, payload: bytes) -> bytes:
        signer = self._load_key(self._get_key_id())
        if signer is None:
            message = f"The signing key in {self._path} has expired."
            raise Unfinished("not-signed", message, public_keys.SIGNING_KEY_ADVICE)
        return sign(signer, payload, mode=SignatureMode.DETACHED)

    def _select_key_id(self, key_ids: Sequence[bytes]) -> bytes:
        if key_id := next(filter(self._load_key, key_ids), None):
            return key_id
        cause = f"has a passphrase, has expired, is revoked or is absent in {self._path}"
        advice = f"For a passphrase, run `gpg --import` and pass `--key {self.fingerprint}`."
        raise self._build_unusable_error(dict.fromkeys(key_ids, cause), advice)

    def _load_key(self, key_id: bytes) -> PySigner | None:
        """Return the signer for `key_id`, or None if the file has no usable secret key for it.

        pysequoia cannot select a subkey, so it is given a copy with only that secret key.
        """
        key = openpgp.read_certificate(self._file_public).signing_keys.get(key_id)
        if key is None:
            return None
        body = key.hash_input[3:]
        secret_packets = (
            openpgp_packets.encode_packet(tag, secret)
            for tag, secret in openpgp_packets.iter_packets(bytes(self._secret))
            if tag in _SECRET_TAGS and secret.startswith(body)
        )
        if not (secret_packet := next(secret_packets, None)):
            return None
        encoded = b"".join(
            secret_packet if public == body else openpgp_packets.encode_packet(tag, public)
            for tag, public in openpgp_packets.iter_packets(
                bytes(self._secret.extract_certificate())
            )
        )
        secret_key = Tsk.from_bytes(encoded)
        try:
            return secret_key.signer()
        except RuntimeError:  # pysequoia's error for an encrypted, expired or revoked key.
            return None


def read_openssh(text: str) -> tuple[str, bytes | None]:
    """Return an OpenSSH private key's public key, and its seed if it is unencrypted Ed25519.

    cryptography reads this format too (PROTOCOL.key), but importing it would slow every write.
    """
    encoded = "".join(line for line in text.split("\n") if "-----" not in line)
    reader = BinaryReader(binascii.a2b_base64(encoded))
    if reader.read_bytes(len(_MAGIC)) != _MAGIC:
        raise ValueError("it lacks the `openssh-key-v1` header")
    cipher, _kdf, _kdf_options = reader.read_string(), reader.read_string(), reader.read_string()
    _count, key = reader.read_int(4), ssh.read_key(reader.read_string())
    if cipher != b"none" or key.type != ssh.ED25519:
        return key.public, None
    secret = BinaryReader(reader.read_string(), offset=8)
    _type, _point, seed = secret.read_string(), secret.read_string(), secret.read_string()[:32]
    if len(seed) != 32 or Ed25519FileSigner(seed).public != key.public:
        raise ValueError("its private key does not match its public key")
    return key.public, seed


def generate_ssh_key() -> tuple[bytes, str]:
    """Return the content of a new Ed25519 private key file, and its public key."""
    key = Ed25519PrivateKey.generate()
    private = key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption())
    return private, Ed25519FileSigner(key.private_bytes_raw()).public


def generate_openpgp_key(name: str) -> tuple[bytes, str]:
    """Return a new OpenPGP secret key and its certificate.

    The key never expires: an entry retires it (R3).
    """
    key = Tsk.generate(name, profile=Profile.RFC4880)
    return str(key).encode(), public_keys.canonicalize_key(str(key.extract_certificate()))
