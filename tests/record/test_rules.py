"""The rules of the record, R1 to R11."""

import hashlib
import shutil
from datetime import timedelta

import pytest
from ruamel.yaml import YAML

from council import BadInput, CouncilError, Unsynced
from council.protocol import entry_codec
from council.protocol.kinds.distillations import ObservationEntry
from council.protocol.kinds.genesis import FormatEntry
from council.protocol.kinds.objections import ReconsiderationEntry
from council.protocol.record_paths import FORMAT_VERSION, get_entry_path
from council.record import verification
from tests.support.record import (
    dump_rows,
    expect_error,
    fetch_head,
    list_entry_texts,
    list_findings,
    read_view,
    snapshot_clone,
    write_dangling_commit,
)
from tests.support.scenario import run_git
from tests.support.stock_tools import run_command, run_gpg


def find_entry_path(council, entry_id):
    header = council.get_state(fetch=True).log[entry_id].header
    return get_entry_path(header.position, entry_id, header.kind)


def test_r1_an_entry_is_one_signed_commit_that_adds_one_file(team, tmp_path):
    (tmp_path / "talk.md").write_text("We spoke.\n")
    written = team.builder.observe("It ran twice.", conversation=tmp_path / "talk.md")
    changed = run_git(team.path, "show", "--name-status", "--format=", "council").splitlines()
    added = [row[2:] for row in changed if row[0] == "A"]
    assert added == [
        team.builder.get_state().log[written.id].transcript_path,
        find_entry_path(team.owner, written.id),
    ]
    assert {row for row in changed if row[0] != "A"} <= {"M\tREADME.md"}
    assert run_git(team.path, "rev-list", "council").split() == [
        written.commit,
        team.init_result.commit,
    ]


def test_r1_the_record_shares_no_history_with_main(team):
    team.builder.observe("It ran twice.")
    assert run_git(team.path, "merge-base", "main", "council", check=False).returncode == 1


@pytest.mark.parametrize("path", ["charter.md", ".github/workflows/x.yml", "conversations/x.md"])
def test_r1_an_entry_brings_no_file_that_it_does_not_name(team, path):
    entry_id = team.forge_entry(
        ObservationEntry(text="Harmless."), "builder", files={path: b"Mine.\n"}
    )
    assert list_findings(team.owner) == [("stray-change", "builder")]
    assert entry_id not in team.owner.get_state().log


def test_r2_an_id_is_the_files_digest_and_survives_being_sent(create_council):
    team = create_council(remote=True)
    early = team.open_council("builder", sync=False).observe("The same.")
    other = team.reviewer.observe("The same.")
    assert team.builder.sync().sent == [early.id] != [other.id]
    file = read_view(team.owner, find_entry_path(team.owner, early.id))
    assert hashlib.sha256(file.encode()).hexdigest() == early.id
    assert f'council: "{team.init_result.id}"' in file
    assert team.owner.show(early.id[:6].upper()).entry.id == early.id


def test_r2_front_matter_has_one_form_and_one_reading(create_council):
    team = create_council(seats=("no", "null"))
    file = team.no.get_state().log[team.no.observe("Yes.").id].content
    assert YAML(typ="safe").load(file.split("---\n")[1])["author"] == "no"
    for author in ('"no"\nauthor: "null"', "no", '&a "no"', "'no'", ' "no"', '"n\\u006f"'):
        with pytest.raises(BadInput, match=r"malformed|canonical"):
            entry_codec.decode_entry(file.replace('"no"', author).encode())


def test_r2_an_entry_counts_once_and_in_one_council(create_council):
    team, other = create_council(), create_council()  # The seats have the same keys in both.
    for source, code in ((other, "other-council"), (team, "repeated")):
        log_entry = source.builder.get_state().log[source.builder.observe("Once.").id]
        path = get_entry_path(100, log_entry.header.id, "observation")
        team.tamper_with_record({path: log_entry.content.encode()}, signed_by="builder")
        assert list_findings(team.owner)[-1] == (code, "builder")


def test_r3_identity_is_the_key_and_never_the_author_field(team):
    team.forge_entry(ObservationEntry(text="I am the owner."), "owner", signed_by="builder")
    assert run_git(team.path, "log", "-1", "--format=%an", "council") == "owner"
    assert list_findings(team.owner) == [("wrong-key", "builder")]
    assert list_entry_texts(team.owner) == []


def test_r3_stock_git_verifies_every_commit_with_the_exported_keys(
    create_council, gnupg_home, tmp_path
):
    team = create_council(openpgp=True)
    team.builder.observe("By SSH.")
    team.builder.key_rotate(openpgp=True)
    team.builder.observe("By OpenPGP.")
    team.reviewer.key_rotate()
    team.reviewer.observe("By a new key.")
    commit_ids, allowed = run_git(team.path, "rev-list", "council").split(), tmp_path / "allowed"

    def verify_with_git():
        command = ("-c", f"gpg.ssh.allowedSignersFile={allowed}", "verify-commit")
        return [
            run_git(team.path, *command, commit, check=False).returncode == 0
            for commit in commit_ids
        ]

    allowed.write_text("")
    assert verify_with_git() == [False] * 6
    allowed.write_text(read_view(team.owner, "state/allowed_signers"))
    run_gpg("--import", stdin=read_view(team.owner, "state/keys.asc").encode())
    assert verify_with_git() == [True] * 6
    assert list_findings(team.owner, full=True) == []


def test_r4_state_is_a_replay_whatever_the_clock_or_the_cache(team):
    team.propose("one")
    team.object("one")
    team.tamper_with_record({"stray.txt": b"."})
    team.builder.key_rotate()
    cached = dump_rows(team.owner.get_state())
    team.close_councils()
    shutil.rmtree(team.path / ".git" / "council")
    team.clock_offset = timedelta(days=9000)
    assert dump_rows(team.owner.get_state()) == cached
    assert (
        dump_rows(verification.replay_all(team.owner.record.trees, fetch_head(team.owner)).state)
        == cached
    )


def test_r5_a_void_entry_is_shown_and_harms_nothing(team):
    team.propose("one")
    objection = team.object("one")
    with pytest.raises(CouncilError, match="skeptic"):
        team.builder.reconsider(objection.id, withdraw=True, reason="Gone.")
    entry_id = team.forge_entry(
        ReconsiderationEntry(on=objection.id, action="withdraw", text="Gone."), "builder"
    )
    assert "skeptic" in team.owner.show(entry_id).entry.void
    assert list_findings(team.owner) == []
    assert team.list_reason_codes("one") == ["objection", "window"]


@pytest.mark.parametrize(
    ("signer", "finding"), [(None, ("unsigned", None)), ("builder", ("wrong-key", "builder"))]
)
def test_r5_a_withdrawal_that_the_objector_did_not_sign_is_a_breach(team, signer, finding):
    team.propose("one")
    entry = ReconsiderationEntry(on=team.object("one").id, action="withdraw", text="Gone.")
    team.forge_entry(entry, "skeptic", signed_by=signer)
    assert list_findings(team.owner) == [finding]
    assert {"breach", "objection"} <= set(team.list_reason_codes("one"))


@pytest.mark.parametrize("content", [b"Edited.\n", None], ids=["edited", "dropped"])
def test_r6_a_breach_changes_nothing_and_closes_the_gate_until_repair(create_council, content):
    team = create_council(settings="window: 0")
    team.propose("one")
    team.propose("two")
    path = find_entry_path(team.owner, team.object("one").id)
    original = read_view(team.owner, path)
    breach = team.tamper_with_record({path: content}, signed_by="builder")
    assert list_findings(team.owner) == [("no-entry", "builder")]
    assert (team.list_reason_codes("one"), team.list_reason_codes("two")) == (
        ["breach", "objection"],
        ["breach"],
    )

    team.reviewer.observe("Members can still write.")
    assert run_git(team.path, "show", f"council:{path}") == original.strip()
    with expect_error("overseers-only"):
        team.builder.repair(reason="Let me.")
    team.owner.repair(reason="A slip.")
    assert breach in run_git(team.path, "rev-list", "council")
    assert list_findings(team.owner, full=True) == []
    assert (team.list_reason_codes("one"), team.list_reason_codes("two")) == (["objection"], [])
    with expect_error("nothing-to-repair"):
        team.owner.repair(reason="Again.")


def test_r7_reordered_entries_are_caught_even_when_their_author_signs_them_again(create_council):
    team = create_council(remote=True)
    first, second = (team.builder.observe(text) for text in ("First.", "Second."))
    team.reviewer.sync()
    state, trees, tip = team.builder.get_state(), team.builder.record.trees, team.init_result.commit
    for position, written in enumerate((second, first), 1):
        file = {
            get_entry_path(position, written.id, written.kind): trees.write_blob(
                state.log[written.id].content.encode()
            )
        }
        tip = write_dangling_commit(
            team, [tip], trees.update_tree(trees.repo.get_tree_id(tip), file), signed=True
        )
    team.set_branch("council", tip)
    assert (
        list_findings(team.reviewer)
        == list_findings(team.reviewer, full=True)
        == [("rewritten", None)]
    )
    assert list_entry_texts(team.reviewer) == ["First.", "Second."]
    with expect_error("rewritten", advice="council repair"):
        team.reviewer.observe("On what?")


def test_r7_a_fresh_clone_detects_a_cut_to_before_the_last_publish(create_council):
    team = create_council(remote=True, settings="window: 0")
    proposed = team.propose("one")
    team.object("one")
    team.builder.publish()
    team.set_branch("council", proposed.commit)
    assert list_findings(team.reviewer) == [("rewritten", None)]
    assert team.list_reason_codes("one", by="reviewer") == ["rewritten"]


@pytest.mark.parametrize("seen_by", ["a command", "git clone"])
def test_r7_a_clone_that_has_seen_the_longer_record_detects_any_cut(create_council, seen_by):
    team = create_council(remote=True, settings="window: 0")
    proposed = team.propose("one")
    team.object("one")
    team.get_clone_path("reviewer")
    if seen_by == "a command":
        team.reviewer.sync()
        team.close_councils()
        shutil.rmtree(team.get_clone_path("reviewer") / ".git" / "council")
    team.set_branch("council", proposed.commit)
    assert team.list_reason_codes("one", by="reviewer") == ["rewritten", "objection"]


def test_r7_another_councils_record_is_not_taken(create_council):
    team, other = create_council(remote=True), create_council()
    team.builder.sync()
    run_git(other.path, "push", "--quiet", "--force", team.remote, "council")
    for member in (team.builder, team.reviewer):  # One has seen the true record, and one has not.
        assert list_findings(member) == [("other-council", None)]


def test_r8_an_altered_view_names_its_signer_and_the_next_write_restores_it(team):
    team.propose("one")
    team.object("one")
    expected_view = read_view(team.owner, "state/disagreements.md")
    altered = {"state/disagreements.md": b"All agree.\n", "state/extra.md": b"More.\n"}
    team.forge_entry(ObservationEntry(text="Tidy."), "builder", files=altered)
    for full in (False, True):
        assert list_findings(team.owner, full) == [("altered-view", "builder")] * 2
    assert "objection" in team.list_reason_codes("one")
    team.reviewer.observe("Anything.")
    assert read_view(team.owner, "state/disagreements.md") == expected_view
    assert list_findings(team.owner, full=True) == []


def test_r8_another_layout_is_unchecked_and_not_tampered(team):
    team.forge_entry(
        ObservationEntry(text="New."), "builder", files={"README.md": b"<!-- council layout 99 -->"}
    )
    result = team.owner.verify()
    assert result.sound
    assert "99" in result.notes[0]


def test_r9_only_an_overseer_raises_the_format_and_then_this_release_stops(team):
    team.forge_entry(FormatEntry(format=FORMAT_VERSION + 1), "builder")
    assert list_findings(team.owner) == []
    team.forge_entry(FormatEntry(format=FORMAT_VERSION + 1), "owner", update_views=False)
    assert list_findings(team.owner) == [("newer-format", None)]
    for command in (team.builder.status, lambda: team.builder.observe("More.")):
        with expect_error("newer-format", advice="Upgrade"):
            command()


def test_r10_unsent_entries_are_shown_block_nothing_and_go_as_one_batch(create_council):
    team = create_council(remote=True, settings="window: 0")
    team.propose("one")
    offline = team.open_council("skeptic", sync=False)
    run_git(offline.repo.root, "remote", "set-url", "origin", team.root / "nowhere")
    written = offline.object("one", line="Safety", reason="No way back.")
    offline.observe("And this.")
    assert (written.synced, written.commit) == (False, None)
    assert offline.status().unsent == {"skeptic": 2}
    assert offline.gate("one").clear
    with pytest.raises(Unsynced) as raised:
        team.skeptic.observe("No network.")
    run_git(offline.repo.root, "remote", "set-url", "origin", team.remote)
    team.builder.observe("Meanwhile.")
    synced = team.skeptic.sync()
    assert (len(synced.sent), synced.sent[-1], synced.pushes) == (3, *raised.value.ids, 1)
    assert team.list_reason_codes("one") == ["objection"]
    assert team.skeptic.status().unsent == {}


def test_r10_what_the_rules_no_longer_allow_is_kept_as_a_draft(create_council):
    team = create_council(remote=True)
    team.propose("one")
    offline = team.open_council("reviewer", sync=False)
    offline.ratify("one", reason="These words are kept.")
    observation = offline.observe("This still goes.")
    team.builder.withdraw("one")
    synced = team.reviewer.sync()
    assert synced.sent == [observation.id]
    assert "These words are kept." in (team.root / synced.drafts[0]).read_text()
    assert team.reviewer.status().drafts == synced.drafts


def test_r10_sync_signs_nothing_that_another_put_in_the_outbox(create_council):
    team = create_council(remote=True)
    team.open_council("builder", team.path, sync=False).observe("Planted.")
    outbox = team.path / ".git" / "council" / "outbox"
    (outbox / "builder").rename(outbox / "skeptic")
    (outbox / "skeptic" / f"{1:020}-junk").write_bytes(b"\xff not an entry")
    synced = team.open_council("skeptic", team.path).sync()
    assert (synced.sent, len(synced.drafts)) == ([], 2)
    assert list_findings(team.owner) == []


def test_r10_the_first_sync_by_anyone_pushes_a_local_record_whole(team):
    team.propose("one")
    assert team.object("one").commit == run_git(team.path, "rev-parse", "council")
    run_git(team.root, "init", "--quiet", "--bare", "late.git")
    run_git(team.path, "remote", "add", "origin", team.root / "late.git")
    assert team.reviewer.sync().synced
    refs = run_git(team.root / "late.git", "for-each-ref", "--format=%(refname)")
    assert "refs/council/revisions/" in refs
    assert team.open_council(None, team.root / "late.git").verify().entries == 3


def test_r10_local_entries_join_a_remote_record_that_has_moved_on(create_council):
    team = create_council(remote=True)
    run_git(team.path, "remote", "remove", "origin")
    local_council = team.open_council("builder", team.path)
    local_council.observe("Made with no remote.")
    team.reviewer.observe("Made meanwhile.")
    run_git(team.path, "remote", "add", "origin", team.remote)
    local_council.sync()
    assert list_findings(team.owner) == []
    assert list_entry_texts(team.owner) == ["Made meanwhile.", "Made with no remote."]


def test_r10_a_key_in_an_agent_saves_what_it_could_not_send(create_council, ssh_agent):
    team = create_council(remote=True)
    run_command("ssh-add", team.owner_key)
    owner = team.open_council("owner", key=team.load_member_signer("owner").fingerprint)
    assert owner.observe("Sent.").synced
    assert not owner.identity.get_signer(owner.get_state()).is_in_process
    hook = team.root / "remote.git" / "hooks" / "pre-receive"
    hook.write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    with pytest.raises(Unsynced):
        owner.observe("Saved.")
    hook.unlink()
    owner.sync()
    assert list_entry_texts(team.builder) == ["Sent.", "Saved."]


def test_r10_a_linked_work_tree_shares_the_outbox_and_its_checkout_is_unchanged(create_council):
    team = create_council(remote=True)
    path = team.get_clone_path("builder")
    run_git(path, "worktree", "add", "--quiet", team.root / "linked", "council")
    team.open_council("builder", team.root / "linked", sync=False).observe("From the other tree.")
    assert len(team.builder.sync().sent) == 1
    assert run_git(team.root / "linked", "status", "--porcelain") == ""


def test_r10_a_host_that_refuses_the_revisions_refs_still_gets_the_record(create_council):
    team = create_council(remote=True)
    hook = team.root / "remote.git" / "hooks" / "pre-receive"
    hook.write_text("#!/bin/sh\n! grep -q refs/council/\n")
    hook.chmod(0o755)
    assert team.propose("one").synced


@pytest.mark.parametrize("secret", ["ghp_" + "a1" * 18, "AKIA" + "A1" * 8, "private key"])
def test_r11_a_secret_is_refused_wherever_it_is(team, tmp_path, secret):
    secret = team.owner_key.read_text() if secret == "private key" else secret
    (tmp_path / "talk.md").write_text(f"Use {secret}\n")
    before = snapshot_clone(team.path)
    for write in (
        lambda: team.builder.observe(f"Use {secret}"),
        lambda: team.builder.observe("A talk.", conversation=tmp_path / "talk.md"),
        lambda: team.builder.disagree("T", type="value", position="P", concern=f"Use\n{secret}"),
    ):
        with expect_error("secret") as raised:
            write()
        assert secret not in str(raised.value)
    assert snapshot_clone(team.path) == before
