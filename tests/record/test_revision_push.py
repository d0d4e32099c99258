"""Council publishes only the commits that the user named and the user's hook allows (R11)."""

import pytest

from council.git.repository import Repo
from tests.support.call_counter import record_calls
from tests.support.record import expect_error, snapshot_clone
from tests.support.scenario import run_git

REFUSE_BRANCH = "! grep -q refs/heads/feat || { echo Found a key. >&2; exit 1; }"
SCAN_CONTENT = """while read name commit rest; do
    ! git grep -q PRIVATE "$commit" -- '*.txt' || exit 1
done"""


@pytest.fixture
def team(create_council):
    return create_council(remote=True, settings="window: 0")


def is_on_remote(team, commit):
    return run_git(team.remote, "cat-file", "-e", commit, check=False).returncode == 0


@pytest.mark.parametrize("script", [REFUSE_BRANCH, SCAN_CONTENT], ids=["by name", "by content"])
def test_r11_a_branch_that_the_hook_refuses_is_neither_pushed_nor_proposed(team, script):
    team.install_pre_push_hook("builder", script)
    commit = team.commit_files("feat", {"key.txt": "PRIVATE\n"})
    before = run_git(team.remote, "for-each-ref")
    with expect_error("pre-push-refused", advice="Fix what the hook reports"):
        team.builder.propose("feat", title="A change")
    assert team.builder.sync().sent == []
    assert run_git(team.remote, "for-each-ref") == before
    assert not is_on_remote(team, commit)
    assert team.builder.status().drafts == []


def test_r11_a_revision_that_the_hook_refuses_leaves_the_proposal_as_it_was(team):
    team.install_pre_push_hook("builder", SCAN_CONTENT)
    team.propose("feat")
    commit = team.commit_files("feat", {"key.txt": "PRIVATE\n"})
    with expect_error("pre-push-refused", advice="Fix what the hook reports"):
        team.builder.revise("feat")
    assert team.builder.show("feat").proposal.revisions == 1
    assert not is_on_remote(team, commit)


def test_r11_a_markdown_file_that_the_hook_refuses_can_be_proposed_again(team):
    path = team.get_clone_path("builder") / "plan.md"
    path.write_text("# A plan\n")
    hook = team.install_pre_push_hook("builder", "exit 1")
    with expect_error("pre-push-refused", advice="Fix what the hook reports"):
        team.builder.propose(path)
    hook.unlink()
    assert team.builder.propose(path).synced


def test_r11_sync_keeps_an_offline_proposal_that_the_hook_refuses_as_a_draft(team):
    team.install_pre_push_hook("builder", REFUSE_BRANCH)
    commit = team.commit_files("feat", {"key.txt": "PRIVATE\n"})
    offline = team.open_council("builder", sync=False)
    offline.propose("feat", title="A change")
    observation = offline.observe("This still goes.")
    result = team.builder.sync()
    assert (result.sent, len(result.drafts)) == ([observation.id], 1)
    assert "Found a key." in result.notes[0]
    assert not is_on_remote(team, commit)


def test_r11_the_hook_is_asked_about_a_branch_that_git_rejects_as_diverged(team):
    run_git(team.get_clone_path("builder"), "switch", "--quiet", "--create", "feat")
    run_git(team.get_clone_path("builder"), "commit", "--quiet", "--allow-empty", "--message=First")
    run_git(team.get_clone_path("builder"), "push", "--quiet", "origin", "feat")
    run_git(team.get_clone_path("builder"), "switch", "--quiet", "main")
    commit = team.commit_files(
        "feat", {"key.txt": "PRIVATE\n"}, start_point=team.builder.repo.get_tip("main")
    )
    team.install_pre_push_hook("builder", SCAN_CONTENT)
    with expect_error("pre-push-refused", advice="Fix what the hook reports"):
        team.builder.propose("feat", title="A change")
    assert not is_on_remote(team, commit)


@pytest.mark.parametrize("member", ["reviewer", None])
def test_r11_the_first_push_of_a_local_record_asks_the_hook_too(create_council, member):
    team = create_council()
    team.propose("feat", {"key.txt": "PRIVATE\n"})
    team.propose("fine")
    run_git(team.root, "init", "--quiet", "--bare", "late.git")
    run_git(team.path, "remote", "add", "origin", team.root / "late.git")
    team.install_pre_push_hook("builder", SCAN_CONTENT)
    assert "`feat` were not pushed" in team.open_council(member).sync().notes[0]
    pushed = run_git(
        team.root / "late.git", "for-each-ref", "--format=%(objectname)", "refs/council"
    )
    assert pushed == run_git(team.path, "rev-parse", "fine")


def test_r11_the_hook_cannot_block_an_objection(team):
    team.propose("feat")
    team.install_pre_push_hook("skeptic", "exit 1")
    assert team.object("feat").synced


def test_r11_no_tag_follows_a_proposal(team):
    path = team.get_clone_path("builder")
    run_git(path, "config", "push.followTags", "true")
    run_git(
        path, "tag", "--annotate", "--message=Private", "v9", team.commit_files("feat", {"a": "a"})
    )
    team.builder.propose("feat", title="A change")
    assert run_git(team.remote, "tag") == ""


@pytest.mark.parametrize("name", ["feat", "Feat"])
def test_r11_a_slug_that_names_a_branch_proposes_it_and_not_the_current_one(team, name):
    team.commit_files(name, {"feat.txt": "feat\n"})
    private = team.commit_files("private-wip", {"private.txt": "private\n"})
    run_git(team.get_clone_path("builder"), "switch", "--quiet", "private-wip")
    written = team.builder.propose(name, title="A change")
    merged = team.builder.merge("feat")
    assert (written.branch, written.author) == (merged.branch, merged.author) == (name, "builder")
    assert not is_on_remote(team, private)


def test_r11_a_slug_that_names_only_a_remote_branch_is_ambiguous(team):
    team.set_branch("feat", team.commit_files("feat", {"a": "a"}, by="reviewer"), by="reviewer")
    team.commit_files("private-wip", {"private.txt": "private\n"})
    run_git(team.get_clone_path("builder"), "fetch", "--quiet")
    run_git(team.get_clone_path("builder"), "switch", "--quiet", "private-wip")
    with expect_error("which-branch") as raised:
        team.builder.propose("feat", title="A change")
    assert raised.value.next == "Add --branch feat or --branch private-wip."


@pytest.mark.parametrize("has_own_commit", [False, True])
def test_r11_revise_refuses_commits_that_another_member_pushed(team, has_own_commit):
    team.propose("feat")
    run_git(team.get_clone_path("reviewer"), "fetch", "--quiet")
    foreign_commit = team.commit_files("feat", {"planted.txt": "planted\n"}, by="reviewer")
    team.set_branch("feat", foreign_commit, by="reviewer")
    if has_own_commit:
        team.commit_files("feat", {"own.txt": "own\n"})
    before = snapshot_clone(team.get_clone_path("builder"))
    with expect_error("unseen-commits") as raised:
        team.builder.revise("feat")
    assert f"- {foreign_commit[:10]} reviewer: Work" in raised.value.message
    assert snapshot_clone(team.get_clone_path("builder")) == before
    for command in raised.value.next.split("`")[1].split(" && "):
        run_git(team.get_clone_path("builder"), *command.split()[1:])
    team.builder.revise("feat")
    assert "+planted" in team.builder.show("feat").diff


@pytest.mark.parametrize("slug", ["feature-login", "login"])
def test_r11_a_slug_that_resembles_another_branch_is_ambiguous(team, slug):
    team.commit_files("feature/login", {"login.txt": "login\n"})
    team.commit_files("private-wip", {"private.txt": "private\n"})
    run_git(team.get_clone_path("builder"), "switch", "--quiet", "private-wip")
    with expect_error("which-branch") as raised:
        team.builder.propose(slug, title="A change")
    assert raised.value.next == "Add --branch feature/login or --branch private-wip."
    run_git(team.get_clone_path("builder"), "switch", "--quiet", "feature/login")
    assert team.builder.propose(slug, title="A change").branch == "feature/login"


def propose_offline(team, slugs):
    """Save a proposal for each of `slugs` in the outbox, and return their heads."""
    heads = [team.commit_files(slug, {f"{slug}.txt": f"{slug}\n"}) for slug in slugs]
    offline = team.open_council("builder", sync=False)
    for slug in slugs:
        offline.propose(slug, title="A change", branch=slug)
    return heads


def test_r10_sync_pushes_the_branches_of_offline_proposals_together(team, monkeypatch):
    slugs = ["one", "two", "three", "four"]
    heads = propose_offline(team, slugs)
    calls = record_calls(monkeypatch, Repo, "push_refspecs")
    sent_ids = team.builder.sync().sent
    assert len(calls) == 2
    assert run_git(team.remote, "rev-parse", *slugs).split() == heads
    revision_refs = [f"refs/council/revisions/{entry_id}" for entry_id in sent_ids]
    assert run_git(team.remote, "rev-parse", *revision_refs).split() == heads


@pytest.mark.parametrize("has_hooks_path", [False, True])
def test_r11_a_hook_that_reads_only_its_first_ref_sees_every_offline_proposal(team, has_hooks_path):
    script = "read name commit rest; ! git grep -q secret \"$commit\" -- '*.txt'"
    hook = team.install_pre_push_hook("builder", script)
    if has_hooks_path:
        directory = hook.parent.rename(team.get_clone_path("builder") / "own-hooks")
        run_git(directory.parent, "config", "core.hooksPath", directory.name)
    heads = propose_offline(team, ["one", "secret", "two"])
    team.builder.sync()
    assert [is_on_remote(team, head) for head in heads] == [True, False, True]


def test_r10_a_diverged_branch_among_offline_proposals_gets_its_own_note(team):
    heads = propose_offline(team, ["one", "taken"])
    team.set_branch("taken", team.commit_files("other", {"b.txt": "B.\n"}, "skeptic"), "skeptic")
    result = team.builder.sync()
    assert len(result.sent) == 2
    assert [note.partition(" yourself")[0] for note in result.notes] == ["Push `taken`"]
    assert run_git(team.remote, "rev-parse", "one") == heads[0]


def test_r10_an_offline_proposal_and_its_revision_leave_the_branch_at_the_revision(team):
    propose_offline(team, ["one", "two"])
    head = team.commit_files("one", {"one.txt": "Revised.\n"})
    team.open_council("builder", sync=False).revise("one")
    assert len(team.builder.sync().sent) == 3
    assert run_git(team.remote, "rev-parse", "one") == head
