"""R3: OpenPGP keys and signatures agree with GnuPG and git, and need no clock."""

import pytest

from council import BadInput, Unfinished
from council.crypto.openpgp_packets import (
    SIGNATURE,
    decode_armor,
    encode_armor,
    encode_packet,
    iter_packets,
)
from council.crypto.public_keys import canonicalize_key, compute_fingerprint, is_openpgp
from council.crypto.signatures import find_signer
from council.signing.signers import create_key, load_signer, read_public_key, signs_unattended
from tests.support.record import expect_error
from tests.support.stock_tools import (
    PAYLOAD,
    build_clock_options,
    create_gpg_key,
    export_gpg_keys,
    is_accepted_by_git,
    list_gpg_fingerprints,
    run_gpg,
    sign_with_gpg,
)

pytestmark = pytest.mark.usefixtures("gnupg_home")
BLOCK = b"PUBLIC KEY BLOCK"


def export_certificates(*names):
    return {name: canonicalize_key(export_gpg_keys(name)) for name in names}


def create_key_with_subkey(name="builder"):
    primary = create_gpg_key(name, usage="cert")
    run_gpg("--quick-add-key", primary, "ed25519", "sign")
    return primary


def encode_certificate(parts):
    return encode_armor(BLOCK, b"".join(encode_packet(*part) for part in parts)).decode()


@pytest.mark.parametrize("kind", ["ed25519", "rsa2048", "nistp256", "nistp384", "nistp521"])
def test_each_kind_of_key_works_in_both_directions(tmp_path, kind):
    name = create_gpg_key(kind=kind)
    signer = load_signer(name)
    assert signer.fingerprint == name and is_openpgp(signer.public) and not signer.is_in_process
    assert is_accepted_by_git(tmp_path, signer.sign_payload(PAYLOAD))
    signature, certificates = (
        sign_with_gpg(name),
        export_certificates(create_gpg_key("other"), name),
    )
    assert find_signer(PAYLOAD, signature, certificates) == name
    assert find_signer(PAYLOAD + b" ", signature, certificates) is None
    del certificates[name]
    assert find_signer(PAYLOAD, signature, certificates) is None


def test_a_new_key_works_with_gpg(tmp_path):
    public = create_key(tmp_path / "key", "builder", openpgp=True)
    signer = load_signer(str(tmp_path / "key"))
    run_gpg("--import", stdin=public.encode())
    assert signer.is_in_process and list_gpg_fingerprints("builder")[0] == signer.fingerprint
    assert is_accepted_by_git(tmp_path, signer.sign_payload(PAYLOAD))
    run_gpg("--import", tmp_path / "key")
    signature = sign_with_gpg("builder")
    assert find_signer(PAYLOAD, signature, {signer.fingerprint: public}) == signer.fingerprint


def test_a_private_key_is_not_accepted_as_a_public_key(tmp_path):
    create_key(tmp_path / "key", "builder", openpgp=True)
    with expect_error("private-key", advice="gpg --export"):
        canonicalize_key((tmp_path / "key").read_text())


def test_a_key_is_found_by_every_identifier(tmp_path):
    name = create_key_with_subkey("builder <builder@example.com>")
    subkey = list_gpg_fingerprints(name)[1]
    (tmp_path / "key.gpg").write_bytes(run_gpg("--export", name))
    names = [name.lower(), f"0x{name[-16:]}", f"{subkey}!", "builder@example.com"]
    for spec in [*names, str(tmp_path / "key.gpg"), export_gpg_keys(name)]:
        assert (
            find_signer(PAYLOAD, load_signer(spec).sign_payload(PAYLOAD), export_certificates(name))
            == name
        )


def test_an_unknown_fingerprint_is_rejected():
    with pytest.raises(BadInput, match="names no keys"):
        load_signer("F" * 40)


def test_a_key_without_its_secret_is_readable_but_cannot_sign():
    name = create_key_with_subkey()
    run_gpg("--yes", "--delete-secret-keys", name)
    assert compute_fingerprint(read_public_key(name)) == name
    with pytest.raises(BadInput, match="no secret key"):
        load_signer(name)


def test_gpg_conf_cannot_invalidate_a_signature(gnupg_home):
    name = create_gpg_key()
    settings = "armor\ntextmode\ncomment Ünï\ndefault-sig-expire 1d\ndigest-algo SHA1\n"
    (gnupg_home / "gpg.conf").write_text(settings)
    assert (
        find_signer(PAYLOAD, load_signer(name).sign_payload(PAYLOAD), export_certificates(name))
        == name
    )


def test_a_passphrase_is_never_asked_for_without_a_terminal():
    name = create_gpg_key(passphrase="a passphrase")
    assert signs_unattended(create_gpg_key("other")) and not signs_unattended(name)
    with pytest.raises(Unfinished, match="terminal"):
        load_signer(name).sign_payload(PAYLOAD)


def test_dates_change_no_verdict():
    name = create_gpg_key(expiry="1y", clock_options=build_clock_options("20200101"))
    recorded_certificates, before_expiry = (
        export_certificates(name),
        sign_with_gpg(name, *build_clock_options("20200601")),
    )
    run_gpg(*build_clock_options("20200701"), "--quick-set-expire", name, "never")
    for signature in (
        before_expiry,
        sign_with_gpg(name),
        sign_with_gpg(name, *build_clock_options("20900101")),
    ):
        assert find_signer(PAYLOAD, signature, recorded_certificates) == name
        assert find_signer(PAYLOAD, signature, export_certificates(name)) == name


@pytest.mark.parametrize(
    "options",
    [
        ["--default-sig-expire=1y"],
        ["--textmode"],
        ["--digest-algo=SHA1"],
        ["--sig-notation=!must@example.com=understand"],
        ["--local-user=other"],
        [*build_clock_options("20100101"), "--ignore-time-conflict"],
    ],
)
def test_a_signature_that_git_could_refuse_is_refused(options):
    name, other = create_gpg_key(kind="rsa2048"), create_gpg_key("other")
    assert (
        find_signer(PAYLOAD, sign_with_gpg(name, *options), export_certificates(name, other))
        is None
    )


def test_no_changed_signature_is_accepted_that_git_refuses(tmp_path):
    name = create_gpg_key()
    signature, certificates = sign_with_gpg(name), export_certificates(name)
    raw = decode_armor(b"SIGNATURE", signature)
    for offset in range(len(raw)):
        for bit in range(8):
            changed = encode_armor(
                b"SIGNATURE", raw[:offset] + bytes([raw[offset] ^ 1 << bit]) + raw[offset + 1 :]
            )
            if find_signer(PAYLOAD, changed, certificates):
                assert is_accepted_by_git(tmp_path, changed), (offset, bit)


def test_a_signature_with_an_incorrect_checksum_is_rejected():
    name = create_gpg_key()
    signature, certificates = sign_with_gpg(name), export_certificates(name)
    body, _, end = signature.rpartition(b"\n=")
    assert find_signer(PAYLOAD, body + b"\n=AAAA" + end[4:], certificates) is None


def test_another_members_subkey_cannot_be_claimed():
    victim, attacker = create_key_with_subkey(), create_gpg_key("thief")
    own_packets, victim_packets = (
        list(iter_packets(run_gpg("--export", name))) for name in (attacker, victim)
    )
    claim = encode_certificate(own_packets + victim_packets[-2:])
    with pytest.raises(BadInput):
        compute_fingerprint(claim)
    certificates = {attacker: canonicalize_key(claim)} | export_certificates(victim)
    assert find_signer(PAYLOAD, sign_with_gpg(victim), certificates) == victim


@pytest.mark.parametrize("packet_count", [0, 2])
def test_a_signature_must_be_exactly_one_packet(packet_count):
    name = create_gpg_key()
    data = decode_armor(b"SIGNATURE", sign_with_gpg(name)) * packet_count
    assert find_signer(PAYLOAD, encode_armor(b"SIGNATURE", data), export_certificates(name)) is None


def test_a_subkey_must_sign_its_own_binding():
    *rest, (_, binding) = iter_packets(run_gpg("--export", create_key_with_subkey()))
    # GnuPG puts the subkey's signature last among the unhashed subpackets.
    unhashed = 6 + int.from_bytes(binding[4:6])
    last = unhashed + 1 + int.from_bytes(binding[unhashed : unhashed + 2])
    corrupted_binding = binding[:last] + bytes([binding[last] ^ 1]) + binding[last + 1 :]
    assert canonicalize_key(encode_certificate([*rest, (SIGNATURE, binding)]))
    with pytest.raises(BadInput, match="none of its keys can sign"):
        canonicalize_key(encode_certificate([*rest, (SIGNATURE, corrupted_binding)]))


def test_a_subkey_revoked_before_it_was_recorded_cannot_sign():
    name = create_key_with_subkey()
    signature = sign_with_gpg(name)
    run_gpg("--quick-add-key", name, "ed25519", "sign")
    assert find_signer(PAYLOAD, signature, export_certificates(name)) == name
    run_gpg("--command-fd=0", "--edit-key", name, stdin=b"key 1\nrevkey\ny\n0\n\ny\nsave\n")
    assert find_signer(PAYLOAD, signature, export_certificates(name)) is None
    assert find_signer(PAYLOAD, sign_with_gpg(name), export_certificates(name)) == name


def test_canonical_form_omits_third_party_certifications():
    name, other = create_gpg_key(), create_gpg_key("other")
    before = export_certificates(name)
    run_gpg("--local-user", other, "--quick-sign-key", name)
    assert export_certificates(name) == before


def test_an_invalid_certificate_is_rejected_with_its_cause(gnupg_home):
    name, other, revoked = create_gpg_key(), create_gpg_key("other"), create_gpg_key("revoked")
    revocation = (gnupg_home / "openpgp-revocs.d" / f"{revoked}.rev").read_text()
    run_gpg("--import", stdin=revocation.replace(":-----BEGIN", "-----BEGIN").encode())
    for text, cause in {
        export_gpg_keys(name, other): "not one public key",
        export_gpg_keys(name) + export_gpg_keys(other): "2 public keys",
        export_gpg_keys(revoked): "revoked",
        export_gpg_keys(create_gpg_key("weak", kind="rsa1024")): "1024 bits",
        export_gpg_keys(create_gpg_key("certifier", usage="cert")): "none of its keys can sign",
        encode_armor(BLOCK, run_gpg("--export-secret-keys", name)).decode(): "not one public key",
    }.items():
        with pytest.raises(BadInput, match=cause):
            canonicalize_key(text)
