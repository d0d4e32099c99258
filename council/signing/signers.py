"""Load a member's key from `--key` or git's `user.signingkey`, or create one (M3)."""

import re
from pathlib import Path
from typing import Protocol

from council.config_paths import write_private_file
from council.crypto import public_keys
from council.errors import BadInput, CouncilError, Unfinished
from council.protocol.front_matter import MAX_FILE_BYTES, decode_text
from council.protocol.model import Roster
from council.signing import key_files
from council.signing.subkeys import OpenPgpSigner
lazy from council.crypto.openpgp_packets import encode_armor
lazy from council.signing import external_signers

_LITERAL_KEY = re.compile(r"^key::|\sAAAA|BEGIN [A-Z0-9 ]+ KEY")
_GNUPG_NAME = re.compile(r"(0x)?[0-9A-Fa-f ]{8,50}!?|[^/\\]+@[^/\\]+(?<!\.pub)")


class Signer(Protocol):
    public: str
    fingerprint: str
    is_in_process: bool
    """Whether it signs in process, and so can never prompt."""

    def sign_payload(self, payload: bytes) -> bytes:
        """Return an armoured signature of `payload`, as git stores it in a commit."""


def load_signer(spec: str, ssh_program: str = "") -> Signer:
    """Return the signer for a key file, a public key, or a fingerprint in ssh-agent or GnuPG.

    `ssh_program` is git's `gpg.ssh.program`. It signs for each SSH key that cannot sign in process,
    and needs only the public key. Raise `BadInput` if `spec` names no usable private key.
    """
    path = _resolve_file(spec)
    text = _read_key_file(path) if path else ""
    if path and (signer := _load_private_key(path, text, ssh_program)):
        return signer
    public = read_public_key(spec)
    if (
        path
        and path.suffix == ".pub"
        and (private_path := _resolve_file(str(path.with_suffix(""))))
    ):
        signer = _load_private_key(private_path, _read_key_file(private_path), ssh_program)
        if signer and signer.fingerprint == public_keys.compute_fingerprint(public):
            return signer
    if public_keys.is_openpgp(public):
        return external_signers.GnuPGSigner(
            public, spec if not path and spec.endswith("!") else None
        )
    if ssh_program:
        return external_signers.SshKeygenSigner(public, program=ssh_program)
    return external_signers.SshKeygenSigner(
        external_signers.get_agent_key(public_keys.compute_fingerprint(public))
    )


def bind_signer(signer: Signer, roster: Roster) -> Signer:
    """Return `signer` restricted to a signing key that `roster` records for its fingerprint."""
    return signer.bind_to_roster(roster) if isinstance(signer, OpenPgpSigner) else signer


def read_public_key(spec: str) -> str:
    """Return the canonical public key for any `spec` that `load_signer` accepts.

    Raise `BadInput` if `spec` names no valid key.
    """
    if path := _resolve_file(spec):
        text = _read_key_file(path)
        if signer := _load_private_key(path, text):
            return signer.public
        try:
            return public_keys.canonicalize_key(text)
        except BadInput as error:
            raise BadInput(error.code, f"{path}: {error.message}", error.next) from None
    if _LITERAL_KEY.search(spec):
        return public_keys.canonicalize_key(spec.removeprefix("key::"))
    if spec.startswith("SHA256:"):
        return external_signers.get_agent_key(spec)
    if _GNUPG_NAME.fullmatch(spec):
        return external_signers.export_gnupg_key(spec)
    raise BadInput(
        "no-key",
        # A long value may be a secret that was pasted by mistake, so it is not printed.
        f"There is no key file `{spec}`." if len(spec) < 300 else "That is not a key or a file.",
        "Give the path of a key file, a SHA256: fingerprint from `ssh-add -l`, or a fingerprint "
        "from `gpg --list-secret-keys`.",
    )


def create_key(path: Path, name: str, openpgp: bool = False) -> str:
    """Write a new private key to `path` and its public key to `path.pub`, and return the latter.

    Raise `BadInput` if `path` exists, and `Unfinished` if the write fails.
    """
    private, public = (
        key_files.generate_openpgp_key(name) if openpgp else key_files.generate_ssh_key()
    )
    public_text = public if openpgp else f"{public} {name}\n"
    try:
        write_private_file(path, private)
        path.with_name(f"{path.name}.pub").write_bytes(public_text.encode())
    except OSError as error:
        if isinstance(error, FileExistsError) and path.exists():
            message = f"There is already a key at {path}."
            raise BadInput("key-exists", message, "Use it, or move it away first.") from None
        message = f"Could not write {path}: {error.strerror}."
        raise Unfinished(
            "key-not-saved", message, "Set COUNCIL_HOME to a writable directory."
        ) from None
    return public


def signs_unattended(spec: str, ssh_program: str = "") -> bool:
    """Return whether any process of this user could sign with the key now, without a prompt."""
    try:
        signer = load_signer(spec, ssh_program)
        payload = b"Does this key need its owner?\n"
        if isinstance(signer, external_signers.ExternalSigner):
            signer.sign_unattended(payload, timeout=3)
        else:
            signer.sign_payload(payload)
    except CouncilError:
        return False
    return True


def _resolve_file(spec: str) -> Path | None:
    try:
        path = Path(spec).expanduser()
        return path.absolute() if path.is_file() else None
    except OSError, RuntimeError:  # Too long to be a path, or `~user` names no user.
        return None


def _read_key_file(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        message = f"Could not read {path}: {error.strerror}."
        raise BadInput("no-key", message, "Check the file's owner and mode.") from None
    if content[:1] in (b"\x98", b"\x99", b"\xc6"):  # From `gpg --export` without `--armor`.
        content = encode_armor(b"PUBLIC KEY BLOCK", content)
    return decode_text(content, str(path)).replace("\u00a0", " ")  # As pasted from a web page.


def _load_private_key(path: Path, text: str, ssh_program: str = "") -> Signer | None:
    """Return the signer for the file at `path`, or None if `text` is not a private key."""
    if not re.search(r"^[ \t]*-----BEGIN [A-Z ]{0,30}PRIVATE KEY", text, re.M):
        return None
    try:
        if "PGP PRIVATE KEY" in text:
            return key_files.OpenPgpFileSigner(path, text)
        public, seed = key_files.read_openssh(text) if "OPENSSH PRIVATE" in text else (None, None)
    except ValueError as error:
        message = f"The private key in {path} cannot be used: {error}."
        raise BadInput("bad-key", message, "Restore the file, or use another key.") from None
    if seed:
        return key_files.Ed25519FileSigner(seed)
    return external_signers.SshKeygenSigner(
        public or external_signers.read_pem_public_key(path), path, ssh_program
    )
