"""R3: SSH keys and signatures agree with OpenSSH and git, in both directions."""

import base64
import binascii
import hashlib
import stat
import subprocess

import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, utils
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from council import BadInput, Unfinished
from council.crypto import ssh, sshsig
from council.crypto.public_keys import canonicalize_key, compute_fingerprint, is_openpgp
from council.crypto.signatures import find_signer
from council.crypto.ssh import encode_strings
from council.signing.signers import create_key, load_signer, read_public_key, signs_unattended
from tests.support.stock_tools import (
    PAYLOAD,
    SSH_KEY_TYPES,
    create_ssh_key,
    is_accepted_by_git,
    run_command,
    sign_with_ssh_keygen,
)


def get_openssh_fingerprint(key):
    return run_command("ssh-keygen", "-lf", key).stdout.decode().split()[1]


def format_key_line(kind, *parts):
    return f"{kind.decode()} {base64.b64encode(encode_strings(kind, *parts)).decode()}"


def encode_mpint(number):
    return number.to_bytes(number.bit_length() // 8 + 1)


@pytest.mark.parametrize("kind", [*SSH_KEY_TYPES, "ecdsa -m PEM"])
def test_each_kind_of_key_works_in_both_directions(tmp_path, kind):
    key = create_ssh_key(tmp_path / "key", kind)
    signer = load_signer(str(key))
    assert (
        signer.fingerprint
        == get_openssh_fingerprint(key)
        == compute_fingerprint(read_public_key(f"{key}.pub"))
    )
    assert signer.is_in_process == (kind == "ed25519") and not is_openpgp(signer.public)
    assert is_accepted_by_git(tmp_path, signer.sign_payload(PAYLOAD), signer.public)
    for options in ((), ("-O", "hashalg=sha256")):
        assert find_signer(PAYLOAD, sign_with_ssh_keygen(key, *options), {}) == signer.fingerprint
    assert find_signer(PAYLOAD + b" ", sign_with_ssh_keygen(key), {}) is None
    assert find_signer(PAYLOAD, sign_with_ssh_keygen(key, namespace="file"), {}) is None


def test_a_new_key_is_private_and_signs_as_ssh_keygen_does(tmp_path):
    key = tmp_path / "keys" / "builder.v2"
    public = create_key(key, "builder")
    assert stat.S_IMODE(key.stat().st_mode) == 0o600
    assert read_public_key(f"{key}.pub") == public
    assert load_signer(f"{key}.pub").sign_payload(PAYLOAD) == sign_with_ssh_keygen(key)


def test_creating_a_key_does_not_overwrite_an_existing_one(tmp_path):
    key = tmp_path / "key"
    public = create_key(key, "builder")
    with pytest.raises(BadInput, match="already a key"):
        create_key(key, "builder")
    assert read_public_key(str(key)) == public


@pytest.mark.parametrize("kind", [b"ssh-ed25519", b"ecdsa-sha2-nistp256"])
def test_a_security_key_is_verified_as_git_verifies_it(tmp_path, kind):
    """A software key that follows PROTOCOL.u2f simulates the hardware."""
    name, flags_and_counter = b"sk-" + kind + b"@openssh.com", b"\x01\0\0\0\x07"
    if kind == b"ssh-ed25519":
        key = ed25519.Ed25519PrivateKey.generate()
        parts, sign_data = [key.public_key().public_bytes_raw()], key.sign
    else:
        key = ec.generate_private_key(ec.SECP256R1())
        point = key.public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)
        parts = [b"nistp256", point]

        def sign_data(data):
            numbers = utils.decode_dss_signature(key.sign(data, ec.ECDSA(hashes.SHA256())))
            return encode_strings(*map(encode_mpint, numbers))

    def create_signature(claimed_flags):
        def sign_message(message):
            data = (
                hashlib.sha256(b"ssh:").digest()
                + flags_and_counter
                + hashlib.sha256(message).digest()
            )
            return encode_strings(name, sign_data(data)) + claimed_flags

        return sshsig.create_signature(PAYLOAD, encode_strings(name, *parts, b"ssh:"), sign_message)

    public = canonicalize_key(format_key_line(name, *parts, b"ssh:"))
    assert is_accepted_by_git(tmp_path, create_signature(flags_and_counter), public)
    assert find_signer(PAYLOAD, create_signature(flags_and_counter), {}) == compute_fingerprint(
        public
    )
    assert find_signer(PAYLOAD, create_signature(b"\x05\0\0\0\x07"), {}) is None


@pytest.mark.parametrize("kind", SSH_KEY_TYPES[:3])
def test_no_byte_of_a_signature_can_change(tmp_path, kind):
    armored = sign_with_ssh_keygen(create_ssh_key(tmp_path / "key", kind))
    first, *middle, last = armored.splitlines(keepends=True)
    raw = base64.b64decode(b"".join(middle))
    assert find_signer(PAYLOAD, first + binascii.b2a_base64(raw, wrapcol=64) + last, {})
    changed = [
        raw[:offset] + bytes([raw[offset] ^ 1]) + raw[offset + 1 :] for offset in range(len(raw))
    ]
    for body in [*changed, raw[:-1], raw + b"\0"]:
        assert find_signer(PAYLOAD, sshsig.encode_armor(body), {}) is None
    assert find_signer(PAYLOAD, armored * 2, {}) is None


def test_a_key_in_the_agent_is_found_by_every_name(tmp_path, ssh_agent):
    key = create_ssh_key(tmp_path / "key")
    public, name = read_public_key(str(key)), get_openssh_fingerprint(key)
    with pytest.raises(BadInput, match="ssh-add"):
        load_signer(name)
    run_command("ssh-add", key)
    create_ssh_key(tmp_path / "other").replace(key)
    for spec in (name, f"{key}.pub", f"key::{public}", f"{public} a comment"):
        signer = load_signer(spec)
        assert not signer.is_in_process and read_public_key(spec) == public
        assert find_signer(PAYLOAD, signer.sign_payload(PAYLOAD), {}) == name
    assert signs_unattended(name)


def test_a_key_that_needs_confirming_does_not_sign_unattended(tmp_path, ssh_agent):
    key = create_ssh_key(tmp_path / "key")
    assert signs_unattended(str(key))
    run_command("ssh-add", "-c", key)
    assert not signs_unattended(get_openssh_fingerprint(key))


def test_a_passphrase_is_never_asked_for_without_a_terminal(tmp_path, monkeypatch):
    key = create_ssh_key(tmp_path / "key", "ed25519 -a 1", passphrase="a passphrase")
    (askpass := tmp_path / "askpass").write_text("#!/bin/sh\necho a passphrase\n")
    askpass.chmod(0o700)
    monkeypatch.setenv("SSH_ASKPASS", str(askpass))
    monkeypatch.setenv("SSH_ASKPASS_REQUIRE", "force")
    signer = load_signer(str(key))
    assert signer.fingerprint == get_openssh_fingerprint(key) and not signs_unattended(str(key))
    with pytest.raises(Unfinished, match="ssh-add"):
        signer.sign_payload(PAYLOAD)


FILE_VARIANTS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "blank lines": lambda text: f"\n\n{text}\n\n",
    "no last newline": str.rstrip,
    "trailing spaces": lambda text: text.replace("\n", "  \n"),
    "indented": lambda text: "  " + text.replace("\n", "\n  "),
}


@pytest.mark.parametrize("variant", FILE_VARIANTS)
@pytest.mark.parametrize("openpgp", [False, True])
def test_key_files_read_the_same_however_they_are_saved(tmp_path, variant, openpgp):
    public = create_key(tmp_path / "key", "builder", openpgp)
    for path in (tmp_path / "key", tmp_path / "key.pub"):
        path.write_bytes(FILE_VARIANTS[variant](path.read_text()).encode())
        assert read_public_key(str(path)) == public
    signer = load_signer(str(tmp_path / "key.pub"))
    certificates = {signer.fingerprint: public}
    assert find_signer(PAYLOAD, signer.sign_payload(PAYLOAD), certificates) == compute_fingerprint(
        public
    )


def test_a_public_key_is_found_in_the_files_that_hold_them(tmp_path):
    key = create_ssh_key(tmp_path / "key")
    public = read_public_key(str(key))
    for text in (
        f'from="10.0.0.1",command="echo ssh-rsa" {public} builder@example.com',
        f'# signers\nbuilder@example.com namespaces="git" {public}\n{public}\n',
        public.replace(" ", "\t"),
        run_command("ssh-keygen", "-e", "-f", f"{key}.pub").stdout.decode(),
    ):
        assert canonicalize_key(text) == public


def test_an_invalid_public_key_is_rejected_with_its_cause(tmp_path):
    key, other = create_ssh_key(tmp_path / "key"), create_ssh_key(tmp_path / "other")
    run_command("ssh-keygen", "-s", other, "-I", "builder", f"{key}.pub")
    public = read_public_key(str(key))
    for text, cause in {
        key.read_text(): "private key",
        f"{public}\n{read_public_key(str(other))}": "2 public keys",
        (tmp_path / "key-cert.pub").read_text(): "SSH certificate",
        format_key_line(b"ssh-rsa", encode_mpint(65537), encode_mpint(2**1023 + 1)): "1024 bits",
        format_key_line(b"ssh-rsa", encode_mpint(1), encode_mpint(2**2047 + 1)): "not a valid RSA",
        format_key_line(b"ssh-dss", b"p"): "not an Ed25519, ECDSA or RSA",
        format_key_line(b"ssh-ed25519", b"\x01" + bytes(31)): "not a valid Ed25519",
        public.replace("ssh-ed25519", "ssh-rsa"): "labelled ssh-rsa",
        public[:-8]: "expected 32 bytes at offset 19, found 26",
        format_key_line(
            b"ecdsa-sha2-nistp256", b"nistp256", b"\x04" + bytes(64)
        ): "not on the curve",
        "---- BEGIN SSH2 PUBLIC KEY ----\nAAAA\u00e9\n": "base64 is invalid",
        "": "not an SSH or OpenPGP",
        "ssh-" * 500_000: "over 200,000",
    }.items():
        with pytest.raises(BadInput, match=cause):
            canonicalize_key(text)


def test_a_key_has_exactly_one_encoding(tmp_path):
    key = create_ssh_key(tmp_path / "key", "ecdsa")
    public = read_public_key(str(key))
    point = base64.b64decode(public.split()[1])[-65:]
    modulus = encode_mpint(2**2047 + 1)
    assert compute_fingerprint(format_key_line(b"ssh-rsa", encode_mpint(65537), modulus))
    for encoding in (
        f"{public} comment",
        f"{public}\n",
        public[:-2] + chr(ord(public[-2]) + 1) + "=",
        format_key_line(
            b"ecdsa-sha2-nistp256", b"nistp256", bytes([2 + point[-1] % 2]) + point[1:33]
        ),
        format_key_line(b"ecdsa-sha2-nistp256", b"nistp256", point, b""),
        format_key_line(b"ssh-rsa", b"\0" + encode_mpint(65537), modulus),
        format_key_line(b"ssh-rsa", encode_mpint(65537), modulus[1:]),
        format_key_line(b"rsa-sha2-512", encode_mpint(65537), modulus),
    ):
        with pytest.raises(BadInput):
            compute_fingerprint(encoding)


def test_a_value_error_from_a_bug_is_not_reported_as_invalid_input(tmp_path, monkeypatch):
    key = create_ssh_key(tmp_path / "key")
    public, signature = read_public_key(str(key)), sign_with_ssh_keygen(key)

    def raise_bug(blob):
        raise ValueError("bug")

    monkeypatch.setattr(ssh, "read_key", raise_bug)
    for parse_key in (canonicalize_key, compute_fingerprint):
        with pytest.raises(ValueError, match="bug"):
            parse_key(public)
    with pytest.raises(ValueError, match="bug"):
        find_signer(PAYLOAD, signature, {})


def test_the_error_for_an_invalid_key_file_names_the_file(tmp_path):
    key = create_ssh_key(tmp_path / "key")
    (tmp_path / "truncated").write_text(key.read_text()[:250])
    (tmp_path / "latin1").write_text(f"{read_public_key(str(key))} Jörg", encoding="latin-1")
    for name, cause in {
        "missing": "no key file",
        "truncated": "cannot be used",
        "latin1": "UTF-8",
    }.items():
        with pytest.raises(BadInput, match=cause) as raised:
            load_signer(str(tmp_path / name))
        assert name in raised.value.message


def test_a_key_whose_line_endings_ssh_keygen_refuses_gets_that_advice(tmp_path):
    key = tmp_path / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ecdsa", "-N", "", "-f", key], check=True)
    key.write_bytes(key.read_bytes().replace(b"\n", b"\r\n"))
    with pytest.raises(Unfinished, match="a bare LF"):
        load_signer(str(key)).sign_payload(PAYLOAD)
