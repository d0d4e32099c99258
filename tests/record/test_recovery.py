"""Each runbook of docs/security.md, and the ways in which a repair could be abused."""

import pytest

from council import Council
from council.protocol.kinds.maintenance import RepairEntry
from council.services.identity import list_key_files
from council.services.write import write_entry
from council.signing.signers import create_key
from tests.support.record import (
    expect_error,
    fetch_head,
    force_push_record,
    list_entry_texts,
    list_findings,
    open_isolated_council,
    read_view,
    write_dangling_commit,
)
from tests.support.scenario import run_git


@pytest.fixture
def team(create_council):
    """`one` is blocked by an objection, which came after `team.fork`. `two` is clear."""
    team = create_council(remote=True, settings="window: 0")
    team.propose("one")
    team.fork = team.propose("two").commit
    team.objection = team.object("one")
    return team


def open_fresh_clone(team, name=None):
    number = len(list(team.root.glob("clone-*")))
    return team.open_council(name, team.get_clone_path(f"fresh-{number}"))


def assert_recovered(team):
    for council in (open_fresh_clone(team), team.builder, team.skeptic):
        assert list_findings(council) == []
    assert (team.list_reason_codes("one"), team.list_reason_codes("two")) == (["objection"], [])


def push_merge_commit(team, first, second):
    run_git(team.get_clone_path("builder"), "fetch", "--quiet", "origin")
    team.set_branch("council", write_dangling_commit(team, [first, second]))


def build_padded_branch(team):
    """Return the head of a longer branch without the objection, in the builder's clone."""
    isolated_council = open_isolated_council(team, "builder", team.fork)
    last = [isolated_council.observe(f"Padding {number}.") for number in range(3)][-1]
    run_git(
        team.get_clone_path("builder"), "fetch", "--quiet", isolated_council.repo.root, "council"
    )
    return last.commit


def test_an_unsigned_commit_from_the_web_editor_is_repaired(team):
    team.tamper_with_record({"state/disagreements.md": b"A typo, fixed.\n"})
    assert team.list_reason_codes("two") == ["breach"]
    team.owner.repair(reason="An edit on the web.")
    assert "A typo" not in read_view(team.owner, "state/disagreements.md")
    assert_recovered(team)


@pytest.mark.parametrize("deleted", [False, True])
def test_any_member_pushes_back_a_record_that_was_cut_or_deleted(team, deleted):
    team.set_branch("council", "" if deleted else team.fork)
    with expect_error("rewritten", advice="council repair"):
        team.skeptic.sync()
    assert team.skeptic.repair(reason="It was cut.").synced
    assert_recovered(team)


def test_a_force_push_is_repaired_and_what_was_written_on_it_is_sent_again(team, tmp_path):
    team.owner.sync()
    team.set_branch("council", team.fork)
    late_council = open_fresh_clone(team, "reviewer")
    (tmp_path / "talk.md").write_text("We spoke.\n")
    orphaned = late_council.observe("On the wrong line.", conversation=tmp_path / "talk.md")
    assert team.list_reason_codes("two", by="skeptic") == ["rewritten"]
    with expect_error("overseers-only"):
        team.skeptic.repair(reason="Let me.")

    assert "reviewer" in team.owner.repair(reason="A force-push.").notes[-1]
    assert orphaned.commit in run_git(team.remote, "rev-list", "council")
    late_council.observe("Any later write.")
    assert team.reviewer.sync().sent == []
    assert list_entry_texts(team.reviewer) == ["On the wrong line.", "Any later write."]
    assert team.reviewer.show(orphaned.id).transcript == "We spoke.\n"
    assert_recovered(team)


def test_an_orphaned_objection_needs_abandon_and_waits_for_its_proposal(team):
    team.owner.sync()
    team.set_branch("council", team.fork)
    team.propose("three", by="reviewer")
    late_council = open_fresh_clone(team, "skeptic")
    late_council.object("three", line="Safety", reason="No way back.")
    with expect_error("would-unblock", advice="--abandon"):
        team.owner.repair(reason="A force-push.")
    team.owner.repair(reason="A force-push.", abandon=True)
    assert "waits" in late_council.sync().notes[0]
    team.reviewer.sync()
    team.skeptic.sync()  # Any clone of the objector's will do.
    assert team.list_reason_codes("three") == ["objection"]


def test_what_a_retired_key_signed_on_an_abandoned_branch_is_never_sent_again(team):
    isolated_council = open_isolated_council(
        team, "skeptic", fetch_head(team.owner), key=list_key_files("skeptic")[0]
    )
    team.skeptic.key_rotate()
    team.owner.sync()
    isolated_council.reconsider(team.objection.id, withdraw=True, reason="Forged.")
    force_push_record(team, isolated_council)
    team.owner.repair(reason="A force-push.")
    synced = team.skeptic.sync()
    assert (synced.sent, len(synced.drafts)) == ([], 1)
    assert_recovered(team)


@pytest.mark.parametrize("replacement", ["main", "newer format"])
def test_a_record_replaced_by_anything_at_all_is_repaired(team, replacement):
    trees = team.builder.record.trees
    team.owner.sync()
    claim = {"state/log/000/00/x.md": trees.write_blob(b'---\nkind: "genesis"\nformat: 9\n---\n')}
    commit = write_dangling_commit(team, [], trees.update_tree(None, claim))
    team.set_branch("council", commit if replacement != "main" else "origin/main")
    assert list_findings(team.owner) == [("rewritten", None)]
    team.owner.repair(reason="It was replaced.")
    assert_recovered(team)


def test_a_published_head_that_no_clone_has_can_be_abandoned(team):
    team.builder.publish()
    team.set_branch("council", team.fork)
    run_git(team.remote, "gc", "--quiet", "--prune=now")
    with expect_error("rewritten", advice="--abandon"):
        team.owner.repair(reason="It is lost.")
    team.owner.repair(reason="It is lost.", abandon=True)
    team.reviewer.publish()
    assert team.list_reason_codes("two", by="reviewer") == []
    team.skeptic.sync()  # This clone still has the abandoned entries.
    assert team.list_reason_codes("one", by="reviewer") == ["objection"]


@pytest.mark.parametrize("true_side", ["first", "second"])
@pytest.mark.parametrize("owner_has_seen", ["nothing", "all"])
def test_a_merge_commit_is_repaired(team, true_side, owner_has_seen):
    if owner_has_seen == "all":
        team.owner.sync()
    sides = [team.objection.commit, write_dangling_commit(team, [team.fork])]
    push_merge_commit(team, *(sides if true_side == "first" else reversed(sides)))
    assert not team.reviewer.gate("one").clear
    team.owner.repair(reason="A `git pull`.")
    assert list_findings(team.reviewer) == []
    assert_recovered(team)


def test_a_merge_with_a_longer_branch_loses_no_objection(team):
    push_merge_commit(team, team.objection.commit, build_padded_branch(team))
    team.owner.repair(reason="A merge.")
    assert_recovered(team)


def test_a_merge_that_hides_an_objection_is_repaired_where_it_was_seen(team):
    team.owner.sync()
    push_merge_commit(team, build_padded_branch(team), team.objection.commit)
    with expect_error("would-unblock", advice="--abandon"):
        open_fresh_clone(team, "owner").repair(reason="A merge.")
    team.owner.repair(reason="A merge.")
    assert_recovered(team)


def test_a_lost_seat_key_is_replaced_by_an_overseer(team):
    lost_fingerprint = team.load_member_signer("builder").fingerprint
    list_key_files("builder")[0].unlink()
    with expect_error("no-key"):
        team.open_council("builder").observe("No key.")
    team.owner.key_add(Council.key_new("builder").path + ".pub", member="builder")
    team.owner.key_revoke(lost_fingerprint, reason="Lost.")
    assert team.open_council("builder").withdraw("two").synced
    assert list_findings(team.owner) == []


def test_m4_a_stolen_key_is_disowned_with_the_keys_that_it_added(team):
    stolen_fingerprint = team.load_member_signer("skeptic").fingerprint
    team.skeptic.key_rotate()
    team.skeptic.reconsider(team.objection.id, withdraw=True, reason="By the thief.")
    assert team.list_reason_codes("one") == []
    team.owner.key_revoke(stolen_fingerprint, since=team.objection.id, reason="Stolen.")
    assert team.owner.get_state().roster.list_active_fingerprints("skeptic") == []
    assert "**disowned**" in read_view(team.owner, "state/roster.md")
    team.owner.key_add(Council.key_new("skeptic").path, member="skeptic")
    assert team.skeptic.observe("Back.").synced
    assert_recovered(team)


@pytest.mark.parametrize("through_a_new_key", [False, True])
def test_a_revoked_overseer_key_cannot_abandon_its_revocation(team, through_a_new_key):
    isolated_council = open_isolated_council(team, "owner", team.fork, sync=False)
    create_key(spare := team.root / "spare", "owner")
    team.owner.key_rotate(spare)
    true_head = fetch_head(team.skeptic)
    team.builder.publish()
    if through_a_new_key:
        create_key(added := team.root / "added", "owner")
        isolated_council.key_add(added)
        isolated_council = team.open_council(
            "owner", isolated_council.repo.root, key=added, sync=False
        )
    write_entry(isolated_council, lambda _: RepairEntry(abandons=true_head, text="Undo."))
    run_git(isolated_council.repo.root, "fetch", "--quiet", team.remote, true_head)
    tree = run_git(isolated_council.repo.root, "rev-parse", "council^{tree}")
    merged = run_git(
        isolated_council.repo.root, "commit-tree", "-p", "council", "-p", true_head, "-m", "M", tree
    )
    run_git(isolated_council.repo.root, "update-ref", "refs/heads/council", merged)
    write_entry(isolated_council, lambda _: RepairEntry(commits=[merged], text="Mend."))

    hook = Council.hook_install(team.remote)
    assert (
        "only grows"
        in run_git(isolated_council.repo.root, "push", team.remote, "council", check=False).stderr
    )
    hook.unlink()
    force_push_record(team, isolated_council)
    assert team.list_reason_codes("one", by="skeptic") == ["rewritten", "objection"]
    assert list_findings(open_fresh_clone(team)) == [("rewritten", None)]


def test_a_repair_by_a_key_that_the_other_branch_revoked_is_not_pushed(team):
    isolated_council = open_isolated_council(team, "owner", team.fork)
    team.owner.sync()
    isolated_council.key_rotate(Council.key_new("thief").path)
    force_push_record(team, isolated_council)
    with expect_error("revoked-key", advice="another overseer's key"):
        team.owner.repair(reason="A force-push.")
    assert run_git(team.remote, "rev-parse", "council") == fetch_head(isolated_council)


def test_what_a_repair_from_an_older_clone_missed_is_sent_again(team):
    team.owner.sync()
    team.object("two")
    team.set_branch("council", write_dangling_commit(team, [team.fork]))
    repaired = team.owner.repair(reason="A force-push.").commit
    with expect_error("rewritten"):
        team.skeptic.sync()
    team.skeptic.sync(adopt=repaired)
    assert team.list_reason_codes("two", by="reviewer") == ["objection"]


def test_a_lost_overseer_key_is_revoked_with_a_spare(team):
    create_key(spare := team.root / "spare", "owner")
    team.owner.key_add(f"{spare}.pub")
    lost_fingerprint = team.load_member_signer("owner").fingerprint
    team.open_council("owner", key=spare).key_revoke(lost_fingerprint, reason="Lost.")
    with expect_error("wrong-key"):
        team.owner.veto("two", reason="Found it.")
    assert_recovered(team)


def init_successor(team, key):
    path, seats = team.get_clone_path("owner"), ["builder", "reviewer", "skeptic"]
    team.owner.sync()
    run_git(path, "pull", "--quiet", "--ff-only")
    founded = Council.init(
        path, overseer={"owner": key}, seat=seats, succeeds=team.init_result.id[:10]
    )
    return founded, lambda: [run_git(path, *command.split()[1:]) for command in founded.next]


def test_m2_a_lost_overseer_key_takes_a_successor_and_an_administrator(team):
    hook, last = Council.hook_install(team.remote), fetch_head(team.builder)
    create_key(new := team.root / "new-key", "owner")
    founded, push = init_successor(team, new)
    with pytest.raises(AssertionError, match="only grows"):
        push()
    hook.unlink()
    push()
    Council.hook_install(team.remote)

    with expect_error("other-council", advice=f"--adopt {founded.id}"):
        team.builder.observe("Under whom?")
    with expect_error("wrong-council"):
        team.builder.sync(adopt="0" * 10)
    team.builder.sync(adopt=founded.id)
    predecessor = team.builder.get_state().genesis.succeeds
    assert (predecessor.council, predecessor.head, predecessor.objections) == (
        team.init_result.id,
        last,
        [team.objection.id],
    )
    team.propose("three")
    team.builder.merge("three")
    reader = open_fresh_clone(team)
    assert (list_findings(reader), reader.audit().clean) == ([], True)


def test_m2_a_successor_does_not_bring_a_revoked_key_back(team):
    stolen_fingerprint = team.load_member_signer("builder").fingerprint
    team.owner.key_revoke(stolen_fingerprint, reason="Stolen.")
    founded, _ = init_successor(team, team.owner_key)
    assert list(founded.keys) == ["builder"]
    assert stolen_fingerprint not in team.owner.get_state().roster.keys


def test_a_successor_removes_a_leaked_secret(team):
    team.builder.observe("The door code is swordfish.")
    founded, push = init_successor(team, team.owner_key)
    push()
    team.builder.sync(adopt=founded.id)
    team.builder.observe("A clean start.")
    assert "swordfish" not in run_git(team.remote, "log", "--all", "--patch")
    assert list_findings(open_fresh_clone(team)) == []
