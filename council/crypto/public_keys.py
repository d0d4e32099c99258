"""The canonical form in which the record stores a public key, and its fingerprint (R3)."""

import binascii
import re

from council.crypto import ssh
from council.crypto.binary_reader import decode_base64
from council.crypto.errors import CryptoParseError, NoSigningKeyError
from council.errors import BadInput
lazy from council.crypto.openpgp import (
    Certificate,
    merge_certificates,
    read_certificate,
)

MAX_KEY_LENGTH = 200_000
NO_SIGNING_KEY = "no-signing-key"
SIGNING_KEY_ADVICE = (
    "If the signing key has expired, extend it with `gpg --quick-set-expire`. If its secret key is "
    "absent, import it. Otherwise add a signing subkey, and record it with `council key add "
    "CERTIFICATE --member NAME`, signed by another key of that member or by an overseer. An only "
    "overseer with no other key must run `council init --succeeds`."
)

_OPENPGP_HEADER = "-----BEGIN PGP PUBLIC KEY BLOCK-----"
_PRIVATE_KEY = re.compile(r"BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY|PuTTY-User-Key-File")
_BLOCK = re.compile(r"^-+ ?BEGIN (?:PGP|SSH2) PUBLIC KEY.*\n", re.M)
_SSH_LINE = re.compile(r"(?<![\w.@-])((?:ssh|ecdsa|sk)-[\w.@-]+)\s+(AAAA[A-Za-z0-9+/]*=*)")
_ONE_KEY_ADVICE = (
    "Give one public key: an SSH `.pub` file, or the output of `gpg --export --armor ID`."
)


def is_openpgp(public: str) -> bool:
    """Return whether the canonical key `public` is an OpenPGP certificate."""
    return public.startswith(_OPENPGP_HEADER)


def canonicalize_key(text: str) -> str:
    """Return the canonical form of the public key in `text`, as it was pasted or saved.

    Raise `BadInput` unless `text` contains exactly one valid public key, and no private key.
    """
    if _PRIVATE_KEY.search(text):
        raise BadInput(
            "private-key", "This is a private key, which must stay secret.", _ONE_KEY_ADVICE
        )
    try:
        _check_size(text)
        lines = (line.strip() for line in text.lstrip("\ufeff").splitlines())
        keys = _extract_keys("".join(f"{line}\n" for line in lines if not line.startswith("#")))
    except CryptoParseError as error:
        raise _make_bad_key_error(error) from None
    if len(keys) > 1:
        raise BadInput("several-keys", f"This holds {len(keys)} public keys.", _ONE_KEY_ADVICE)
    if not keys:
        raise BadInput("bad-key", "This is not an SSH or OpenPGP public key.", _ONE_KEY_ADVICE)
    return keys.pop()


def compute_fingerprint(public: str) -> str:
    """Return the fingerprint of `public`, as ssh-keygen or gpg prints it.

    Raise `BadInput` if `public` is not a valid key in canonical form.
    """
    try:
        _check_size(public)
        if is_openpgp(public):
            return read_certificate(public).fingerprint
        key = read_ssh_key(public)
        if key.public != public:
            raise CryptoParseError("it is not in canonical form")
    except CryptoParseError as error:
        raise _make_bad_key_error(error) from None
    return key.fingerprint


def read_ssh_key(public: str) -> ssh.SshKey:
    """Return the SSH key `public`, parsed. Raise `CryptoParseError` if it is invalid."""
    return ssh.read_key(decode_base64(public.partition(" ")[2].encode(errors="replace")))


def get_relying_party(public: str) -> str:
    """Return the host for which the canonical key `public` could be a passkey, or ""."""
    return "" if is_openpgp(public) else read_ssh_key(public).relying_party


def merge_update(recorded: str, update: str) -> str | None:
    """Return the merge of two canonical certificates of one key, or None if nothing changes.

    Raise `BadInput` if the merged certificate is invalid.
    """
    certificates = read_certificate(recorded), read_certificate(update)
    try:
        merged = merge_certificates(*certificates)
        if merged is None:
            return None
        _check_size(merged.public)
    except CryptoParseError as error:
        raise _make_bad_key_error(error) from None
    return merged.public


def get_signing_key_ids(public: str) -> list[bytes]:
    """Return the ids of the signing keys in a canonical certificate. An SSH key has none."""
    if not is_openpgp(public):
        return []
    return list(read_certificate(public).signing_keys)


def _extract_keys(text: str) -> set[str]:
    # Validating a key is slow, and the first few suffice to reject a long list.
    unarmored_text, *blocks = _BLOCK.split(text)[:9]
    unarmored_text += "".join(block.partition("\n-")[2] for block in blocks)
    lines = _SSH_LINE.findall(unarmored_text)[:9]
    return {_parse_ssh_line(*line) for line in lines} | {_parse_block(block) for block in blocks}


def _parse_ssh_line(key_type: str, encoded: str) -> str:
    if "-cert-" in key_type:
        raise BadInput(
            "ssh-certificate",
            "This is an SSH certificate, and a member is identified by a plain key.",
            "Give the plain public key: the `.pub` file without `-cert` in its name.",
        )
    key = ssh.read_key(decode_base64(encoded.encode()))
    if key.type.decode() != key_type:
        raise CryptoParseError(f"it is labelled {key_type}, but it is {key.type.decode()}")
    return key.public


def _parse_block(block: str) -> str:
    """Parse OpenPGP armor, or the format in which PuTTY saves an SSH key (RFC 4716)."""
    lines = block.partition("\n-")[0].replace("\\\n", "").split("\n")
    encoded = "".join(line for line in lines if ":" not in line and not line.startswith("="))
    try:
        data = binascii.a2b_base64(encoded)  # Lenient, because people paste these blocks.
    except ValueError as error:  # `binascii.Error`, or a character outside ASCII.
        raise CryptoParseError("its base64 is invalid") from error
    if data.startswith(b"\0"):
        return ssh.read_key(data).public
    return Certificate(data).public


def _check_size(text: str) -> None:
    if len(text) > MAX_KEY_LENGTH:
        raise CryptoParseError(f"it is over {MAX_KEY_LENGTH:,} characters")


def _make_bad_key_error(error: CryptoParseError) -> BadInput:
    message = f"This public key cannot be used: {error}."
    if isinstance(error, NoSigningKeyError):
        return BadInput(NO_SIGNING_KEY, message, SIGNING_KEY_ADVICE)

    return BadInput(
        "bad-key",
        message,
        "Copy the whole key again, or make a new one with `ssh-keygen -t ed25519`.",
    )
