"""R3, M4: signing with recorded OpenPGP subkeys, and updating a recorded certificate."""

import pytest

from council import CouncilError
from council.crypto.public_keys import get_signing_key_ids
from council.protocol.kinds.members import DescriptionEntry, KeyEntry
from council.record import commit_parser, commit_writer, verification
from council.services.identity import list_key_files
from council.services.transaction import build_pending_entry
from council.services.write import write_entry
from council.signing.signers import create_key, load_signer, read_public_key
from tests.support.record import (
    dump_rows,
    expect_error,
    fetch_head,
    list_findings,
    open_isolated_council,
    read_view,
)
from tests.support.scenario import run_git
from tests.support.stock_tools import (
    build_clock_options,
    create_gpg_key,
    export_gpg_keys,
    list_gpg_fingerprints,
    run_command,
    run_gpg,
)

pytestmark = pytest.mark.usefixtures("gnupg_home")


class Overseer:
    """The overseer `deputy`, with a GnuPG key that has one signing subkey."""

    def __init__(self, team, source):
        self.team, self.source = team, source
        self.fingerprint = create_gpg_key(
            "deputy", usage="cert", clock_options=build_clock_options("20200101")
        )
        self.first_subkey = self.add_subkey(*build_clock_options("20200102"))
        team.owner.member_add(f"deputy={self.fingerprint}", role="overseer")

    def add_subkey(self, *options):
        run_gpg(*options, "--quick-add-key", self.fingerprint, "ed25519", "sign")
        return list_gpg_fingerprints(self.fingerprint)[-1]

    def revoke_first_subkey(self):
        commands = b"key 1\nrevkey\ny\n0\n\ny\nsave\n"
        run_gpg("--command-fd=0", "--edit-key", self.fingerprint, stdin=commands)

    def expire_first_subkey(self):
        run_gpg(
            *build_clock_options("20200201"),
            "--quick-set-expire",
            self.fingerprint,
            "1d",
            self.first_subkey,
        )

    def delete_first_subkey(self):
        run_gpg("--yes", "--delete-secret-keys", f"{self.first_subkey}!")

    def get_key_spec(self):
        if self.source == "gnupg":
            return self.fingerprint
        path = self.team.root / "deputy.asc"
        path.write_bytes(run_gpg("--armor", "--export-secret-keys", self.fingerprint))
        return str(path)

    def open_council(self, **options):
        return self.team.open_council("deputy", key=self.get_key_spec(), **options)

    def get_signing_subkey(self, commit):
        return run_git(self.team.get_clone_path("deputy"), "log", "-1", "--format=%GF", commit)


@pytest.fixture(params=["gnupg", "file"])
def overseer(request, create_council):
    return Overseer(create_council(remote=True, seats=["builder"]), request.param)


@pytest.fixture
def local_overseer(create_council):
    return Overseer(create_council(seats=["builder"]), "gnupg")


def test_an_unrecorded_subkey_is_not_used(overseer):
    overseer.add_subkey()
    written = overseer.open_council().observe("After the new subkey.")
    assert overseer.get_signing_subkey(written.commit) == overseer.first_subkey
    assert list_findings(overseer.team.builder, full=True) == []


def test_sync_accepts_the_outbox_signature(overseer):
    overseer.add_subkey()
    written = overseer.open_council(sync=False).observe("Offline.")
    synced = overseer.open_council().sync()
    assert (synced.sent, synced.drafts) == ([written.id], [])


def test_repair_and_rotation_work_with_an_unrecorded_subkey(overseer, tmp_path):
    overseer.add_subkey()
    overseer.team.tamper_with_record({"stray.txt": b"Unsigned."})
    overseer.open_council().repair(reason="An unsigned commit.")
    overseer.open_council().key_rotate(create_key(tmp_path / "next", "deputy"))
    assert list_findings(overseer.team.builder, full=True) == []
    assert overseer.team.builder.get_state().roster.keys[overseer.fingerprint].revoked


@pytest.mark.parametrize("action", ["revoke", "expire", "delete"])
def test_an_unusable_recorded_subkey_is_an_error_until_the_update(overseer, action):
    new_subkey = overseer.add_subkey()
    getattr(overseer, f"{action}_first_subkey")()
    before = fetch_head(overseer.team.builder)
    with expect_error("no-signing-key", advice="council key add") as raised:
        overseer.open_council().observe("Rejected.")
    assert overseer.first_subkey[-16:] in raised.value.message
    assert fetch_head(overseer.team.builder) == before

    overseer.team.owner.key_add(overseer.fingerprint, member="deputy")
    assert (
        overseer.get_signing_subkey(overseer.open_council().observe("Accepted.").commit)
        == new_subkey
    )
    assert list_findings(overseer.team.builder, full=True) == []


def test_an_expired_only_subkey_works_again_once_extended(overseer):
    overseer.expire_first_subkey()
    with pytest.raises(CouncilError, match="quick-set-expire"):
        overseer.open_council().observe("Rejected.")
    run_gpg("--quick-set-expire", overseer.fingerprint, "1y", overseer.first_subkey)
    written = overseer.open_council().observe("Accepted.")
    assert overseer.get_signing_subkey(written.commit) == overseer.first_subkey


def test_an_update_records_the_revocation_of_an_expired_subkey(local_overseer):
    overseer, owner = local_overseer, local_overseer.team.owner
    new_subkey = overseer.add_subkey()
    overseer.expire_first_subkey()
    overseer.revoke_first_subkey()
    owner.key_add(overseer.fingerprint, member="deputy")
    public = owner.get_state().roster.keys[overseer.fingerprint].public
    assert get_signing_key_ids(public) == [bytes.fromhex(new_subkey[-16:])]


@pytest.mark.parametrize("source", ["gnupg", "file"])
def test_a_signing_primary_key_is_used_after_a_subkey_is_added(team, source):
    fingerprint = key = create_gpg_key("deputy", clock_options=build_clock_options("20200101"))
    team.owner.member_add(f"deputy={fingerprint}", role="overseer")
    run_gpg("--quick-add-key", fingerprint, "ed25519", "sign")
    if source == "file":
        key = team.root / "deputy.asc"
        key.write_bytes(run_gpg("--armor", "--export-secret-keys", fingerprint))
    written = team.open_council("deputy", key=key).observe("By the primary key.")
    assert run_git(team.path, "log", "-1", "--format=%GF", written.commit) == fingerprint


def test_an_update_keeps_the_earliest_subkey_and_the_adding_entry(overseer):
    added = overseer.team.owner.get_state().roster.keys[overseer.fingerprint].added
    overseer.add_subkey()
    overseer.open_council().key_add(overseer.fingerprint)
    written = overseer.open_council().observe("After the update.")
    assert overseer.get_signing_subkey(written.commit) == overseer.first_subkey
    assert (
        overseer.team.owner.get_state(fetch=True).roster.keys[overseer.fingerprint].added == added
    )


def test_a_named_subkey_is_used_once_recorded(local_overseer):
    overseer = local_overseer
    new_subkey = overseer.add_subkey()
    council = overseer.team.open_council("deputy", key=f"{new_subkey}!")
    update = council.key_add(overseer.fingerprint)
    assert overseer.get_signing_subkey(update.commit) == overseer.first_subkey
    assert overseer.get_signing_subkey(council.observe("Named.").commit) == new_subkey


def test_append_rejects_a_signature_that_replay_would_reject(local_overseer):
    overseer, team = local_overseer, local_overseer.team
    unbound_signer = load_signer(f"{overseer.add_subkey()}!")
    replayed = team.owner.record.refresh_branch().fork_branch()
    before = replayed.head
    pending_entry = build_pending_entry(
        DescriptionEntry(member="deputy", handle="d"),
        replayed.state.id,
        "deputy",
        team.get_current_time(),
    )
    with expect_error("not-signed", advice="council key add"):
        commit_writer.append_entry(
            team.owner.record.trees, replayed, pending_entry, unbound_signer, {}
        )
    assert replayed.head == before


def test_an_update_is_refused_unless_it_changes_the_members_live_key(local_overseer):
    overseer, owner = local_overseer, local_overseer.team.owner
    with expect_error("key-taken"):
        overseer.open_council().key_add(overseer.fingerprint)
    overseer.add_subkey()
    with expect_error("key-taken"):
        owner.key_add(overseer.fingerprint, member="builder")
    with pytest.raises(CouncilError, match="council key add"):
        overseer.open_council().key_rotate(overseer.fingerprint)
    owner.key_add(create_key(overseer.team.root / "spare", "deputy"), member="deputy")
    owner.key_revoke(overseer.fingerprint)
    with expect_error("key-taken"):
        owner.key_add(overseer.fingerprint, member="deputy")


def test_an_update_cannot_restore_a_revoked_subkey(local_overseer):
    overseer, owner = local_overseer, local_overseer.team.owner
    backup = run_gpg("--export-secret-keys", overseer.fingerprint)
    overseer.add_subkey()
    overseer.revoke_first_subkey()
    owner.key_add(overseer.fingerprint, member="deputy")
    run_gpg("--yes", "--delete-secret-and-public-keys", overseer.fingerprint)
    run_gpg("--import", stdin=backup)
    with expect_error("key-taken"):
        owner.key_add(overseer.fingerprint, member="deputy")

    run_gpg("--quick-set-expire", overseer.fingerprint, "5y", overseer.first_subkey)
    third_subkey = overseer.add_subkey()
    owner.key_add(overseer.fingerprint, member="deputy")
    assert (
        overseer.get_signing_subkey(overseer.open_council().observe("Third.").commit)
        == third_subkey
    )


@pytest.mark.parametrize("action", ["revoke", "expire"])
def test_stock_git_verifies_commits_before_and_after_an_update(local_overseer, action):
    overseer, team = local_overseer, local_overseer.team
    earlier = overseer.open_council().observe("Before.")
    overseer.add_subkey()
    getattr(overseer, f"{action}_first_subkey")()
    team.owner.key_add(export_gpg_keys(overseer.fingerprint), member="deputy")
    later = overseer.open_council().observe("After.")
    certificate = read_view(team.owner, "state/keys.asc").encode()
    run_gpg("--yes", "--delete-secret-and-public-keys", overseer.fingerprint)
    run_gpg("--import", stdin=certificate)
    for written in (earlier, later):
        verified = run_command("git", "-C", team.path, "verify-commit", written.commit, check=False)
        assert verified.returncode == 0, verified.stderr


@pytest.mark.parametrize(
    ("chunk_size", "parallel_from"), [(1, 1000), (3, 1000), (250, 1000), (2, 1)]
)
def test_replay_is_independent_of_chunking(local_overseer, monkeypatch, chunk_size, parallel_from):
    overseer, team = local_overseer, local_overseer.team
    overseer.source = "file"
    old_signer = load_signer(overseer.get_key_spec())
    overseer.open_council().observe("By the first subkey.")
    base = team.owner.record.refresh_branch().head
    overseer.add_subkey()
    overseer.revoke_first_subkey()
    team.owner.key_add(overseer.fingerprint, member="deputy")
    overseer.open_council().observe("By the second subkey.")
    monkeypatch.setattr(team, "load_member_signer", lambda _: old_signer)
    entry = DescriptionEntry(member="deputy", handle="thief")
    forged_id = team.forge_entry(entry, by="deputy", signed_by="deputy")
    expected = team.owner.record.refresh_branch()
    assert forged_id not in expected.state.log
    assert [breach.code for breach in expected.state.breaches.values()] == ["unsigned"]

    monkeypatch.setattr(commit_parser, "CHUNK_SIZE", chunk_size)
    monkeypatch.setattr(commit_parser, "MIN_PARALLEL_COMMITS", parallel_from)
    trees = team.owner.record.trees
    resumed = verification.replay_all(trees, base)
    verification.extend_branch(
        trees, resumed, verification.list_commits_since(trees, expected.head, base)
    )
    assert dump_rows(resumed.state) == dump_rows(expected.state)
    assert dump_rows(verification.replay_all(trees, expected.head).state) == dump_rows(
        expected.state
    )


def test_a_revoked_subkey_cannot_abandon_its_revocation(create_council):
    team = create_council(remote=True, seats=["builder"])
    overseer = Overseer(team, "file")
    stolen_key_council = open_isolated_council(
        team, "deputy", fetch_head(team.owner), key=overseer.get_key_spec()
    )
    overseer.add_subkey()
    overseer.revoke_first_subkey()
    update = team.owner.key_add(overseer.fingerprint, member="deputy")
    stolen_key_council.observe("By the stolen subkey.")
    ours, theirs = stolen_key_council.get_state().roster, team.owner.get_state().roster
    assert verification.find_revocation(ours, overseer.fingerprint, theirs).id == update.id
    assert verification.find_revocation(theirs, overseer.fingerprint, theirs) is None


def test_disowning_the_key_that_signed_an_update_keeps_the_updated_key(local_overseer, tmp_path):
    overseer, team = local_overseer, local_overseer.team
    since = overseer.open_council().key_add(create_key(tmp_path / "stolen", "deputy")).id
    overseer.add_subkey()
    entry = KeyEntry(member="deputy", add=read_public_key(overseer.fingerprint))
    write_entry(team.open_council("deputy", key=tmp_path / "stolen"), lambda _: entry)
    team.owner.key_revoke(tmp_path / "stolen", since=since)
    assert team.owner.get_state().roster.list_active_fingerprints("deputy") == [
        overseer.fingerprint
    ]


def test_a_damaged_key_file_is_named(team):
    path = list_key_files("builder")[0]
    lines = path.read_text().splitlines()
    path.write_text("\n".join([*lines[:2], lines[-1]]))
    with expect_error("bad-key", advice="Restore the file") as raised:
        team.builder.observe("Unsigned.")
    assert str(path) in raised.value.message
