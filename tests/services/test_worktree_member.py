"""M3: each work tree of a repository has its own member."""

import subprocess

import pytest

from tests.support.record import expect_error
from tests.support.scenario import run_git


def add_worktree(repository, path):
    run_git(repository, "worktree", "add", "--quiet", "--detach", path, "main")
    return path


def get_author(team, path):
    council = team.open_council(None, path)
    result = council.observe("A note.")
    return council.get_state().log[result.id].header.author


def follow_advice(team, path, member):
    with expect_error("no-member") as raised:
        get_author(team, path)
    command = raised.value.next.split("`")[1].replace("NAME", member)
    subprocess.run(["sh", "-c", command], cwd=path, check=True)
    return raised.value.message


def test_a_clone_without_linked_worktrees_uses_its_config(team):
    run_git(team.path, "config", "council.member", "builder")
    assert get_author(team, team.path) == "builder"


def test_a_shared_member_is_ignored_in_every_worktree(team):
    linked = add_worktree(team.path, team.root / "linked")
    run_git(team.path, "config", "council.member", "builder")
    run_git(linked, "config", "council.member", "reviewer")
    assert team.open_council(None, linked).roster().members
    with expect_error("no-member"):
        get_author(team, linked)
    assert "all work trees" in follow_advice(team, team.path, "builder")
    follow_advice(team, linked, "reviewer")
    assert [get_author(team, path) for path in (team.path, linked)] == ["builder", "reviewer"]


def test_a_global_member_applies_only_without_linked_worktrees(team, private_home):
    (private_home / ".gitconfig").write_text("[council]\nmember = builder\n")
    assert get_author(team, team.path) == "builder"
    linked = add_worktree(team.path, team.root / "linked")
    follow_advice(team, linked, "reviewer")
    assert get_author(team, linked) == "reviewer"


def test_the_environment_overrides_the_worktree(team, monkeypatch):
    linked = add_worktree(team.path, team.root / "linked")
    follow_advice(team, linked, "reviewer")
    monkeypatch.setenv("COUNCIL_MEMBER", "skeptic")
    assert [get_author(team, path) for path in (team.path, linked)] == ["skeptic", "skeptic"]


@pytest.mark.parametrize("from_main", [True, False])
def test_a_member_copied_by_worktree_add_is_ignored(team, from_main):
    linked = add_worktree(team.path, team.root / "linked")
    source = team.path if from_main else linked
    follow_advice(team, source, "builder")
    copy = add_worktree(source, team.root / "copy")
    assert "copies the setting" in follow_advice(team, copy, "skeptic")
    assert [get_author(team, path) for path in (source, copy)] == ["builder", "skeptic"]


def test_the_advice_works_in_a_worktree_of_a_bare_repository(team):
    bare = team.root / "bare clone.git"
    run_git(team.root, "clone", "--quiet", "--bare", team.path, bare)
    run_git(bare, "remote", "remove", "origin")
    linked = add_worktree(bare, team.root / "linked")
    follow_advice(team, linked, "reviewer")
    assert get_author(team, linked) == "reviewer"
    assert run_git(linked, "rev-parse", "--is-inside-work-tree") == "true"
    assert run_git(bare, "rev-parse", "--is-bare-repository") == "true"
