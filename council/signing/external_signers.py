"""Signing through ssh-keygen and gpg, for keys that need an agent, a passphrase or a touch."""

import os
import re
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
lazy import logging

lazy import gnupg

from council.crypto import public_keys
from council.crypto.openpgp_packets import encode_armor
from council.crypto.signatures import find_signer
from council.errors import BadInput, Unfinished
from council.protocol.front_matter import decode_text
from council.signing.subkeys import OpenPgpSigner

# Applies without a terminal: long enough to touch a key, and shorter than an MCP client's timeout.
SIGNING_TIMEOUT_SECONDS = 30

# Override the gpg.conf settings that would produce a signature that replay rejects.
_SIGNATURE_OPTIONS = [
    "--no-armor",
    "--no-textmode",
    "--default-sig-expire=0",
    "--digest-algo=SHA512",
]
# Values of the validity field in `gpg --with-colons` that prevent signing.
_UNUSABLE_CAUSES = {"e": "has expired", "r": "is revoked", "i": "is invalid", "d": "is disabled"}


class ExternalSigner(ABC):
    """A signer that runs another program, which may prompt the user."""

    is_in_process = False

    def __init__(self, public: str) -> None:
        self.public = public
        self.fingerprint = public_keys.compute_fingerprint(public)

    def sign_payload(self, payload: bytes) -> bytes:
        """Return a verified signature of `payload`. Raise `Unfinished` if signing fails."""
        return self._sign_and_verify(payload, None if os.isatty(0) else SIGNING_TIMEOUT_SECONDS)

    def sign_unattended(self, payload: bytes, timeout: float) -> bytes:
        """Like `sign_payload`, but never prompt, and fail after `timeout` seconds."""
        return self._sign_and_verify(payload, timeout)

    def _sign_and_verify(self, payload: bytes, timeout: float | None) -> bytes:
        signature = self._create_signature(payload, timeout).replace(b"\r\n", b"\n")
        certificates = {self.fingerprint: self.public} if isinstance(self, OpenPgpSigner) else {}
        if find_signer(payload, signature, certificates) != self.fingerprint:
            raise Unfinished(
                "not-signed",
                f"The returned signature is not a single valid signature by {self.fingerprint}.",
                "Check that the key pair matches, and that gpg.conf sets no `local-user`.",
            )
        return signature

    @abstractmethod
    def _create_signature(self, payload: bytes, timeout: float | None) -> bytes:
        """Return the program's signature. Prompts are allowed only if `timeout` is None."""


class SshKeygenSigner(ExternalSigner):
    """`program` is git's `gpg.ssh.program`, which replaces ssh-keygen and takes its arguments."""

    def __init__(self, public: str, private_path: Path | None = None, program: str = "") -> None:
        super().__init__(public)
        self._private_path, self._program = private_path, program

    def _create_signature(self, payload: bytes, timeout: float | None) -> bytes:
        with tempfile.TemporaryDirectory(prefix="council-") as directory:
            message, public = Path(directory, "commit"), Path(directory, "key.pub")
            message.write_bytes(payload)
            public.write_text(self.public)
            # Given either the private or the public key, ssh-keygen tries the agent first.
            key = str(self._private_path or public)
            program = os.path.expanduser(self._program) or "ssh-keygen"  # noqa: PTH111
            result = _run_program(
                [program, "-Y", "sign", "-n", "git", "-f", key, str(message)], timeout
            )
            if result.returncode == 0 and (signature := message.with_suffix(".sig")).is_file():
                return signature.read_bytes()
        raise Unfinished(
            "not-signed",
            f"{program} could not sign with {self._private_path or self.fingerprint}: "
            + _get_last_error_line(result.stderr),
            "Unlock the key in that program, or correct git's `gpg.ssh.program`."
            if self._program
            else self._explain_key_failure(),
        )

    def _explain_key_failure(self) -> str:
        content = self._private_path.read_bytes() if self._private_path else b""
        if content and not re.fullmatch(rb"(?:[ -~]*[!-~]\n|\n)+", content):
            return "Save the key as ssh-keygen needs it: in ASCII, with a bare LF after every line."
        return "If the key needs a passphrase, use a terminal or load it with `ssh-add`."


class GnuPGSigner(ExternalSigner, OpenPgpSigner):
    """`subkey`, in GnuPG's form `ID!`, is preferred if it is recorded and usable."""

    def __init__(self, public: str, subkey: str | None = None) -> None:
        super().__init__(public)
        self._preferred_id = (subkey or "").removesuffix("!").replace(" ", "").upper()[-16:]
        self._preferred_id = self._preferred_id.removeprefix("0X")
        if not _open_gnupg().list_keys(secret=True, keys=self.fingerprint):
            raise BadInput(
                "no-key",
                f"GnuPG has no secret key for {self.fingerprint}.",
                "Choose one from `gpg --list-secret-keys`.",
            )

    def _select_key_id(self, key_ids: Sequence[bytes]) -> bytes:
        listings: dict[str, dict[str, str]] = {}
        for primary in _open_gnupg().list_keys(secret=True, keys=self.fingerprint):
            listings |= {primary["keyid"]: primary, **primary.get("subkey_info", {})}
        causes = {
            key_id: _get_unusable_cause(listings.get(key_id.hex().upper())) for key_id in key_ids
        }
        usable_ids = [key_id for key_id, cause in causes.items() if not cause]
        if not usable_ids:
            raise self._build_unusable_error(causes)
        return next(
            (key_id for key_id in usable_ids if key_id.hex().upper().endswith(self._preferred_id)),
            usable_ids[0],
        )

    def _create_signature(self, payload: bytes, timeout: float | None) -> bytes:
        # Without `!`, gpg substitutes the newest signing subkey.
        name = f"{self._get_key_id().hex().upper()}!"
        prompt_options = (
            ["--ttyname", os.ttyname(0)] if timeout is None else ["--pinentry-mode", "error"]
        )
        options = _SIGNATURE_OPTIONS + prompt_options
        # Binary, so that no comment from gpg.conf goes on the record.
        result = _open_gnupg().sign(
            payload, keyid=name, detach=True, binary=True, extra_args=options
        )
        if not result.data or result.returncode:
            raise Unfinished(
                "not-signed",
                f"gpg could not sign with {name}: {_get_last_error_line(result.stderr)}",
                "If the key needs a passphrase, use a terminal. If it has expired, extend it.",
            )
        return encode_armor(b"SIGNATURE", result.data)


def _get_unusable_cause(listing: dict[str, str] | None) -> str:
    """Return why the key in a row of `gpg --list-secret-keys` cannot sign, or "" if it can."""
    if listing and listing["trust"] in _UNUSABLE_CAUSES:
        return _UNUSABLE_CAUSES[listing["trust"]]
    if not listing or listing.get("token") == "#":
        return "has no secret key in GnuPG"
    return "" if "s" in listing["cap"] else "lacks the signing flag"


def get_agent_key(fingerprint: str) -> str:
    """Return the public key in ssh-agent with `fingerprint`. Raise `BadInput` if it is absent."""
    for line in _run_program(["ssh-add", "-L"], SIGNING_TIMEOUT_SECONDS).stdout.splitlines():
        with suppress(BadInput):
            if (
                public_keys.compute_fingerprint(public := public_keys.canonicalize_key(line))
                == fingerprint
            ):
                return public
    raise BadInput(
        "no-key",
        f"ssh-agent does not hold the private key of {fingerprint}.",
        "Load it with `ssh-add`, or give the path of the private key.",
    )


def read_pem_public_key(path: Path) -> str:
    """Return the public key of the PEM private key at `path`. Raise `BadInput` if unreadable."""
    if (public_path := path.with_name(f"{path.name}.pub")).is_file():
        return public_keys.canonicalize_key(decode_text(public_path.read_bytes(), str(public_path)))
    result = _run_program(["ssh-keygen", "-y", "-P", "", "-f", str(path)], SIGNING_TIMEOUT_SECONDS)
    if result.returncode:
        message = f"ssh-keygen could not read {path}: {_get_last_error_line(result.stderr)}"
        raise BadInput("bad-key", message, f"Put its public key at {public_path}.")
    return public_keys.canonicalize_key(result.stdout)


def export_gnupg_key(name: str) -> str:
    """Return the GnuPG certificate for a fingerprint, key id or email address.

    Raise `BadInput` unless `name` matches exactly one.
    """
    gpg = _open_gnupg()
    fingerprints = gpg.list_keys(keys=name.removesuffix("!")).fingerprints
    if len(fingerprints) != 1:
        raise BadInput(
            "no-key",
            f"`{name}` is not a file, and names {len(fingerprints) or 'no'} keys in GnuPG.",
            "Give the path of a key file, or a whole fingerprint from `gpg --list-keys`.",
        )
    return public_keys.canonicalize_key(gpg.export_keys(fingerprints, minimal=True))


def _open_gnupg() -> Any:
    # The library logs each failure, which would repeat the error on stderr.
    logging.getLogger("gnupg").setLevel(logging.CRITICAL)
    try:
        return gnupg.GPG()
    except OSError:
        raise _build_missing_program_error("gpg", "GnuPG") from None
    except ValueError as error:  # python-gnupg's error for a nonzero exit status of gpg.
        message = f"gpg failed to start: {error}"
        raise Unfinished("not-signed", message, "Check gpg.conf with `gpg --list-keys`.") from error


def _run_program(command: list[str], timeout: float | None) -> subprocess.CompletedProcess[str]:
    is_unattended = timeout is not None
    try:
        return subprocess.run(
            command,
            stdin=subprocess.DEVNULL if is_unattended else None,
            stdout=subprocess.PIPE,
            # At a terminal, this is where ssh-keygen asks for a touch.
            stderr=subprocess.PIPE if is_unattended else None,
            text=True,
            errors="replace",
            env=os.environ | {"SSH_ASKPASS_REQUIRE": "never"} if is_unattended else None,
            start_new_session=is_unattended,  # So that it cannot open /dev/tty.
            timeout=timeout,
        )
    except OSError as error:
        if command[0] in ("ssh-keygen", "ssh-add"):
            raise _build_missing_program_error(command[0], "OpenSSH") from None
        message = f"Could not run `{command[0]}`: {error.strerror}."
        raise Unfinished("no-program", message, "Correct git's `gpg.ssh.program`.") from None
    except subprocess.TimeoutExpired:
        raise Unfinished(
            "not-signed",
            f"{command[0]} timed out after {timeout} seconds.",
            "If the key needs a touch or a confirmation, use a terminal.",
        ) from None


def _build_missing_program_error(program: str, package: str) -> Unfinished:
    return Unfinished("no-program", f"This key needs `{program}`.", f"Install {package}.")


def _get_last_error_line(stderr: str | None) -> str:
    lines = [line for line in (stderr or "").splitlines() if line and "[GNUPG:]" not in line]
    return lines[-1].rstrip(".") + "." if lines else "it gave no reason."
