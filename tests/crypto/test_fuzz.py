"""A corrupted key or signature is rejected cleanly, and never attributed to another member."""

import base64
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from council import BadInput
from council.crypto import openpgp_packets, sshsig
from council.crypto.public_keys import canonicalize_key, compute_fingerprint, is_openpgp
from council.crypto.signatures import find_signer
from council.signing.signers import create_key, load_signer
from tests.support.stock_tools import PAYLOAD, create_ssh_key

fuzz = settings(max_examples=150, deadline=None)
splices = st.lists(
    st.tuples(st.integers(0, 4000), st.integers(0, 6), st.binary(max_size=6)),
    min_size=1,
    max_size=3,
)


def apply_splices(data, edits):
    for offset, length, replacement in edits:
        offset %= len(data) + 1
        data = data[:offset] + replacement + data[offset + length :]
    return data


def corrupt_armored_content(armored, edits):
    """Return `armored` with `edits` applied to its binary content, inside valid armor."""
    first, *middle, _ = armored.splitlines(keepends=True)
    if b"PGP" in first:
        label = first.split(b"PGP ")[1].rstrip(b"-\n")
        return openpgp_packets.encode_armor(
            label, apply_splices(openpgp_packets.decode_armor(label, armored), edits)
        )
    return sshsig.encode_armor(apply_splices(base64.b64decode(b"".join(middle)), edits))


@pytest.fixture(scope="module", params=["openpgp", "ed25519", "ecdsa", "rsa -b 2048"])
def signer_and_signature(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("fuzz") / "key"
    if request.param == "openpgp":
        create_key(path, "builder", openpgp=True)
    else:
        create_ssh_key(path, request.param)
    signer = load_signer(str(path))
    return signer, signer.sign_payload(PAYLOAD)


@fuzz
@given(edits=splices)
def test_a_corrupted_signature_yields_its_signer_or_none(signer_and_signature, edits):
    signer, signature = signer_and_signature
    certificates = {signer.fingerprint: signer.public}
    for corrupted in (apply_splices(signature, edits), corrupt_armored_content(signature, edits)):
        assert find_signer(PAYLOAD, corrupted, certificates) in (None, signer.fingerprint)
        assert find_signer(PAYLOAD + b"\n", corrupted, certificates) is None


@fuzz
@given(edits=splices)
def test_a_corrupted_key_is_rejected_or_canonical(signer_and_signature, edits):
    public = signer_and_signature[0].public
    if is_openpgp(public):
        corrupted_content = corrupt_armored_content(public.encode(), edits)
    else:
        key_type, encoded = public.encode().split()
        corrupted_content = (
            key_type + b" " + base64.b64encode(apply_splices(base64.b64decode(encoded), edits))
        )
    for corrupted in (corrupted_content, apply_splices(public.encode(), edits)):
        text = corrupted.decode(errors="surrogateescape")
        with suppress(BadInput):
            assert compute_fingerprint(text) and canonicalize_key(text).strip() == text.strip()
        try:
            canonical_key = canonicalize_key(text)
        except BadInput:
            continue
        assert canonicalize_key(canonical_key) == canonical_key and compute_fingerprint(
            canonical_key
        )


@fuzz
@given(edits=splices)
@pytest.mark.parametrize("openpgp", [False, True])
def test_a_corrupted_private_key_is_rejected_or_loaded(tmp_path_factory, openpgp, edits):
    path = tmp_path_factory.getbasetemp() / f"fuzzed-{openpgp}"
    if not path.exists():
        create_key(path, "builder", openpgp)
    (corrupted := path.with_suffix(".changed")).write_bytes(apply_splices(path.read_bytes(), edits))
    with suppress(BadInput):
        assert compute_fingerprint(load_signer(str(corrupted)).public)
