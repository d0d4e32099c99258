"""M1 to M4, and bad input."""

import stat
from pathlib import Path

import pytest

from council import Council, Refused
from council.config_paths import get_council_home
from council.protocol.kinds.distillations import ObservationEntry
from council.services.identity import list_key_files
from council.signing.signers import create_key
from tests.support.record import (
    expect_error,
    list_entry_texts,
    list_findings,
    read_view,
    snapshot_clone,
)
from tests.support.scenario import run_git


def get_live_fingerprint(team, name):
    return team.owner.get_state(fetch=True).roster.list_active_fingerprints(name)[0]


def test_m1_any_member_objects_and_only_seats_vote(create_council):
    team = create_council(observers=("auditor",))
    team.propose("one")
    team.object("one", by="auditor")
    assert "objection" in team.list_reason_codes("one")
    vote = team.builder.convene("one", wait=False)
    for name in ("owner", "auditor"):
        with expect_error("no-vote", advice="council object"):
            team.get_member(name).vote(vote.id, "approve", reason="Yes.")


def test_m1_the_roster_shows_each_model_and_the_chair(create_council):
    team = create_council(model={"builder": "Acme/large"}, chair="reviewer")
    members = {member.name: member for member in team.owner.roster().members}
    assert (members["builder"].family, members["builder"].model) == ("acme", "large")
    assert [name for name, member in members.items() if member.chair] == ["reviewer"]


def test_m1_names_and_keys_are_never_reassigned(create_council):
    team = create_council(observers=("auditor",))
    team.owner.member_remove("auditor")
    before = snapshot_clone(team.path)
    with expect_error("name-taken", advice="another name"):
        team.owner.member_add("Auditor")
    with expect_error("key-taken", advice="council key new"):
        team.owner.member_add(f"second={list_key_files('auditor')[0]}.pub")
    with expect_error("former-member"):
        team.auditor.observe("Still here.")
    assert snapshot_clone(team.path) == before


def test_m2_genesis_happens_once_here_or_on_the_remote(create_council):
    team = create_council(remote=True)
    unrelated_repository = team.root / "stranger"
    run_git(team.root, "init", "--quiet", "--initial-branch=main", unrelated_repository)
    run_git(unrelated_repository, "remote", "add", "origin", team.remote)
    for path in (team.path, team.get_clone_path("builder"), unrelated_repository):
        for redo in (False, True):
            with expect_error("council-exists"):
                Council.init(path, overseer={"owner": team.owner_key}, redo=redo)


def test_m2_redo_replaces_only_a_council_that_is_unused(team):
    def reinitialize_council():
        owner = {"owner": team.owner_key}
        return Council.init(team.path, overseer=owner, seat="builder", window="0", redo=True)

    second_council = reinitialize_council()
    assert team.owner.get_state().id == second_council.id != team.init_result.id
    assert team.owner.get_state().roster.list_names("seat") == ["builder"]
    assert run_git(team.path, "status", "--porcelain") == ""
    run_git(team.root, "init", "--quiet", "--bare", "late.git")
    Council.hook_install(team.root / "late.git")
    run_git(team.path, "push", "--quiet", team.root / "late.git", "council", "main")
    team.propose("one")
    team.builder.merge("one")
    assert team.owner.audit().clean
    assert list_findings(team.owner) == []
    with expect_error("council-exists"):
        reinitialize_council()


def test_m3_seat_keys_are_private_files_in_the_council_home(team):
    assert set(team.init_result.keys) == {"builder", "reviewer", "skeptic"}
    for path in map(Path, team.init_result.keys.values()):
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        assert path.is_relative_to(get_council_home())


def test_m3_an_overseers_key_is_never_generated_or_stored(team):
    team.owner.observe("Signed.")
    for generate_key in (
        team.owner.key_rotate,
        lambda: team.owner.member_add("two", role="overseer"),
    ):
        with expect_error("overseer-key"):
            generate_key()
    secrets = (team.owner_key.read_bytes().splitlines()[3], str(team.owner_key).encode())
    for file in (*get_council_home().rglob("*"), *team.path.rglob("*")):
        assert file.is_dir() or not any(secret in file.read_bytes() for secret in secrets)


def test_m3_the_member_is_never_inferred(team):
    with expect_error("no-member"):
        team.open_council(None).observe("Who?")


def test_m3_an_overseer_acts_only_explicitly(team, monkeypatch):
    run_git(team.path, "config", "user.signingkey", team.owner_key)
    monkeypatch.setenv("COUNCIL_KEY", str(team.owner_key))
    monkeypatch.setenv("COUNCIL_MEMBER", "owner")
    for council in (
        team.open_council(None, key=team.owner_key),
        team.open_council("owner", key=None),
    ):
        with expect_error("overseer-not-explicit"):
            council.observe("By default.")
    team.open_council("owner", key=None, interactive=True).observe("At a terminal.")
    assert list_entry_texts(team.owner) == ["At a terminal."]


def test_m4_a_rotation_keeps_earlier_entries_and_revokes_the_old_key(team):
    old_key = list_key_files("builder")[0]
    team.builder.observe("Before.")
    team.builder.key_rotate()
    team.builder.observe("After.")
    with expect_error("wrong-key"):
        team.open_council("builder", key=old_key).observe("With the old key.")
    list_key_files("builder")[0].unlink()
    team.forge_entry(ObservationEntry(text="Forged."), "builder", update_views=False)
    assert list_findings(team.owner) == [("revoked-key", "builder")]
    assert list_entry_texts(team.owner) == ["Before.", "After."]


def test_m4_a_rotation_made_offline_is_sent_with_what_follows_it(create_council):
    team = create_council(remote=True)
    offline = team.open_council("builder", sync=False)
    offline.observe("Before.")
    offline.key_rotate()
    offline.observe("After.")
    assert team.builder.sync().pushes == 1
    assert list_entry_texts(team.builder) == ["Before.", "After."]
    assert list_findings(team.builder) == []


def test_m4_entries_after_an_overseers_offline_rotation_wait_for_the_new_key(create_council):
    team = create_council(remote=True)
    create_key(new_key := team.root / "new-key", "owner")
    team.open_council("owner", sync=False).key_rotate(new_key)
    team.open_council("owner", sync=False, key=new_key).observe("By the new key.")
    assert "later entries are unsent" in "".join(team.owner.sync().notes)
    assert len(team.open_council("owner", key=new_key).sync().sent) == 1
    assert list_findings(team.builder) == []


def test_m4_only_an_overseer_changes_others_and_never_the_last_overseer_or_key(team):
    spare = Council.key_new("spare")
    before = snapshot_clone(team.path)
    for code, change in [
        ("not-yours", lambda: team.builder.key_add(spare.path, member="skeptic")),
        ("not-yours", lambda: team.builder.key_revoke(get_live_fingerprint(team, "skeptic"))),
        ("overseers-only", lambda: team.builder.member_add("friend")),
        ("last-key", lambda: team.builder.key_revoke(get_live_fingerprint(team, "builder"))),
        ("last-key", lambda: team.owner.key_revoke(team.owner_key)),
        ("last-overseer", lambda: team.owner.member_remove("owner")),
        ("is-a-seat", lambda: team.owner.member_remove("skeptic")),
    ]:
        with expect_error(code):
            change()
    assert snapshot_clone(team.path) == before


def test_m4_the_roster_shows_a_key_that_an_overseer_added_for_a_seat(team):
    team.owner.key_add(Council.key_new("spare").path, member="skeptic")
    assert "**by owner**" in read_view(team.owner, "state/roster.md")


def test_m4_an_overseer_can_leave_once_there_is_another(team):
    team.owner.member_add(f"second={Council.key_new('second').path}", role="overseer")
    team.owner.member_remove("owner")
    with pytest.raises(Refused, match="no longer a member"):
        team.owner.observe("Gone.")


def test_a_wrong_or_missing_key_writes_nothing(team):
    before = snapshot_clone(team.path)
    for code, key in [
        ("wrong-key", list_key_files("skeptic")[0]),
        ("no-key", team.root / "missing"),
        ("bad-key", team.path / "README.md"),
    ]:
        with expect_error(code):
            team.open_council("builder", key=key).observe("No.")
    with expect_error("no-such-member"):
        team.open_council("bilder").observe("No.")
    assert snapshot_clone(team.path) == before


def test_a_directory_that_is_not_a_repository_is_refused(tmp_path):
    for open_council in (Council.open, lambda path: Council.init(path, overseer="owner=key")):
        with expect_error("no-repository"):
            open_council(tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_a_repository_without_a_council_is_refused(tmp_path):
    run_git(tmp_path, "init", "--quiet")
    with expect_error("no-council"), Council.open(tmp_path) as council:
        council.status()
