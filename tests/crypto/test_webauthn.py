"""A passkey's signature, verified from its bytes and compared with stock git (H4)."""

import pytest

from council.crypto import sshsig
from council.crypto.binary_reader import decode_base64
from council.crypto.signatures import find_signer
from tests.support.passkeys import (
    HAS_CREDENTIAL_DATA,
    HAS_EXTENSIONS,
    PRESENT,
    VERIFIED,
    SoftwarePasskey,
)
from tests.support.stock_tools import PAYLOAD, is_accepted_by_git

HOST = "council.example.com"
ORIGIN = f"https://{HOST}"
FLAGS = PRESENT | VERIFIED


def is_accepted(passkey, signature, payload=PAYLOAD):
    signer = find_signer(payload, signature, {passkey.fingerprint: passkey.public})
    return signer == passkey.fingerprint


@pytest.mark.parametrize(
    ("host", "fields"),
    [
        ("localhost", {"origin": "http://localhost:8042"}),
        (HOST, {"origin": ORIGIN}),
        (HOST, {"origin": f"{ORIGIN}:8443", "flags": FLAGS | 0x18}),
        (HOST, {"origin": ORIGIN, "flags": FLAGS | HAS_EXTENSIONS, "extensions": b"\xa0"}),
    ],
    ids=["localhost", "https", "synced", "extensions"],
)
def test_h4_council_and_stock_git_accept_a_verified_assertion(tmp_path, host, fields):
    passkey = SoftwarePasskey(host)
    signature = passkey.sign_payload(PAYLOAD, **fields)
    assert is_accepted(passkey, signature)
    assert is_accepted_by_git(tmp_path, signature, passkey.public)
    assert not is_accepted(passkey, signature, PAYLOAD + b" ")


@pytest.mark.parametrize(
    "fields",
    [
        {"flags": PRESENT},
        {"flags": VERIFIED},
        {"flags": FLAGS | HAS_CREDENTIAL_DATA},
        {"flags": FLAGS | HAS_EXTENSIONS},
        {"extensions": b"\xa0"},
        {"origin": f"http://{HOST}"},
        {"origin": "https://example.com"},
        {"origin": f"https://pages.{HOST}"},
        {"origin": f"{ORIGIN}.example"},
        {"origin": "http://localhost"},
        {"relying_party": "example.com"},
        {"is_cross_origin": True},
        {"type": "webauthn.create"},
        {"challenge": b"council sign-in\n" + bytes(32)},
        {"is_webauthn": False},
    ],
    ids=str,
)
def test_h4_an_assertion_that_violates_a_rule_is_not_a_signature(fields):
    passkey = SoftwarePasskey(HOST)
    assert not is_accepted(passkey, passkey.sign_payload(PAYLOAD, **{"origin": ORIGIN} | fields))


def test_h4_a_key_that_is_not_a_passkey_signs_only_as_a_security_key():
    key = SoftwarePasskey()
    assert find_signer(PAYLOAD, key.sign_payload(PAYLOAD), {}) is None
    assert find_signer(PAYLOAD, key.sign_payload(PAYLOAD, is_webauthn=False), {}) == key.fingerprint


def test_h4_no_byte_of_a_signature_can_be_changed_removed_or_appended():
    passkey = SoftwarePasskey()
    body = decode_base64(b"".join(passkey.sign_payload(PAYLOAD).splitlines()[1:-1]))
    variants = [body + b"\0", *(body[:index] for index in range(len(body)))]
    variants += (body[:i] + bytes([body[i] ^ 1]) + body[i + 1 :] for i in range(len(body)))
    assert is_accepted(passkey, sshsig.encode_armor(body))
    assert not any(is_accepted(passkey, sshsig.encode_armor(variant)) for variant in variants)
