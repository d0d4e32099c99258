"""Passkeys on the record (H4)."""

import pytest

from council.protocol.kinds.distillations import ObservationEntry
from council.protocol.kinds.members import KeyEntry
from council.services.members import add_passkey
from council.services.write import write_entry
from council.signing.signers import create_key
from tests.support.passkeys import PRESENT, SoftwarePasskey
from tests.support.record import expect_error, list_entry_texts, list_findings


@pytest.fixture
def format_1_team(create_council, monkeypatch):
    monkeypatch.setattr("council.services.init.FORMAT_VERSION", 1)
    return create_council()


def test_h4_replay_accepts_an_entry_that_a_passkey_signed(team):
    SoftwarePasskey().add_to_roster(team).write_entry(team, ObservationEntry(text="From a phone."))
    assert list_findings(team.builder, full=True) == []
    assert list_entry_texts(team.builder) == ["From a phone."]


@pytest.mark.parametrize("fields", [{"flags": PRESENT}, {"is_webauthn": False}], ids=str)
def test_h4_a_passkeys_signature_without_user_verification_is_a_breach(team, fields):
    SoftwarePasskey().add_to_roster(team).write_entry(team, ObservationEntry(text="No."), **fields)
    for is_full in (False, True):
        assert list_findings(team.builder, is_full) == [("unsigned", None)]


@pytest.mark.parametrize("author", ["owner", "builder"])
def test_h4_a_seat_cannot_hold_a_passkey(team, author):
    passkey = SoftwarePasskey()
    entry = KeyEntry(member="builder", add=passkey.public, credential=passkey.credential)
    entry_id = team.forge_entry(entry, author)
    assert "Only an overseer may hold a passkey" in team.owner.get_state().log[entry_id].void_reason


def test_h4_a_seats_ordinary_key_cannot_sign_through_a_browser(team):
    key = SoftwarePasskey()
    team.builder.key_add(key.public)
    key.write_entry(team, ObservationEntry(text="No."), by="builder")
    assert list_findings(team.owner, full=True) == [("unsigned", None)]


def test_h4_a_passkey_must_name_a_host(team):
    with expect_error("bad-key"):
        SoftwarePasskey("ssh:").add_to_roster(team)
    with expect_error("bad-key"):
        add_passkey(team.owner, "owner", create_key(team.root / "other", "other"), "AAAA")


def test_h4_a_passkey_cannot_replace_a_key_in_one_entry(team):
    passkey, revoked = SoftwarePasskey(), team.load_member_signer("owner").fingerprint
    entry = KeyEntry(member="owner", add=passkey.public, credential="AAAA", revoke=revoked)
    with expect_error("malformed"):
        write_entry(team.owner, lambda _: entry)


def test_h4_an_overseer_keeps_a_key_that_can_manage_keys(team):
    passkey = SoftwarePasskey().add_to_roster(team)
    with expect_error("last-key") as raised:
        team.owner.key_revoke(team.owner_key)
    assert "only passkeys" in raised.value.message
    team.owner.key_revoke(passkey.fingerprint)


def test_h4_format_1_refuses_a_passkey_until_the_upgrade(format_1_team):
    with expect_error("older-format", advice="council upgrade"):
        format_1_team.owner.key_add(passkey=True)
    with expect_error("older-format"):
        SoftwarePasskey().add_to_roster(format_1_team)


def test_h4_format_1_replays_a_key_of_a_passkeys_shape_as_before(format_1_team):
    team, key = format_1_team, SoftwarePasskey()
    team.owner.key_add(key.public)
    key.write_entry(team, ObservationEntry(text="Plain."), is_webauthn=False)
    assert list_findings(team.builder, full=True) == []
    key.write_entry(team, ObservationEntry(text="WebAuthn."))
    assert list_findings(team.builder, full=True) == [("unsigned", None)]
