"""Council's commits on the project's branches follow the user's git settings."""

import os

import pytest

from council import Council
from council.signing.signers import create_key
from tests.support.record import expect_error
from tests.support.scenario import run_git

LATIN_1_NAME = os.fsdecode("Jörg".encode("latin-1"))


@pytest.fixture
def signing_key(private_home):
    """An SSH key with which the user's git signs every commit."""
    key = private_home / "signing-key"
    (private_home / "allowed").write_text(f"* {create_key(key, 'user', False)}\n")
    (private_home / ".gitconfig").write_text(
        f"[user]\nname = User\nemail = user@example.invalid\nsigningkey = {key}\n"
        "[commit]\ngpgSign = yes\n[gpg]\nformat = ssh\n"
        f'[gpg "ssh"]\nallowedSignersFile = {private_home / "allowed"}\n'
    )
    return key


def test_commit_gpgsign_signs_init_a_proposed_file_merge_and_publish(create_council, signing_key):
    team = create_council(settings="window: 0")
    (team.path / "plan.md").write_text("# A plan\n")
    team.builder.merge(team.builder.propose(team.path / "plan.md").slug)
    team.builder.publish()
    assert run_git(team.path, "log", "--format=%G? %ce", "-4").split("\n") == (
        ["G user@example.invalid"] * 4
    )
    assert team.builder.audit().clean


def test_nothing_lands_if_the_commit_cannot_be_signed(create_council, signing_key):
    team = create_council(settings="window: 0")
    team.propose("cache")
    signing_key.unlink()
    with expect_error("git-commit-tree", advice="user.signingkey"):
        team.builder.merge("cache")
    assert not (team.path / "cache.txt").exists()


def test_without_a_git_user_the_commit_is_the_members(team):
    assert (
        run_git(team.path, "log", "-1", "--format=%an %ce %G?") == "owner owner@council.invalid N"
    )


def test_a_latin_1_user_name_is_committed_as_utf_8(create_council, private_home):
    config = "[user]\nname = Jörg\nemail = j@example.invalid\nsigningkey = /schlüssel\n"
    (private_home / ".gitconfig").write_bytes(config.encode("latin-1"))
    team = create_council(settings="window: 0")
    team.propose("cache")
    team.builder.merge("cache")
    assert run_git(team.path, "log", "-1", "--format=%an") == "Jörg"


def test_a_latin_1_branch_can_be_proposed_only_after_the_advised_rename(team):
    run_git(
        team.path, "switch", "--quiet", "--create", LATIN_1_NAME, team.commit_files("x", {"a": "A"})
    )
    for options in ({}, {"branch": LATIN_1_NAME}):
        with expect_error("not-utf8", advice="git branch --move"):
            team.builder.propose("cache", title="A change", **options)
    with expect_error("not-utf8"):
        Council.init(team.path, overseer={"owner": team.owner_key}, redo=True)
    run_git(team.path, "branch", "--move", "renamed")
    assert team.builder.propose("cache", title="A change").branch == "renamed"


def test_a_latin_1_branch_or_tag_does_not_stop_other_work(create_council):
    team = create_council(remote=True, settings="window: 0")
    path = team.get_clone_path("builder")
    run_git(path, "switch", "--quiet", "--create", f"main-{LATIN_1_NAME}")
    run_git(path, "tag", f"v{LATIN_1_NAME}")
    run_git(path, "push", "--quiet", "--tags", "origin", "HEAD")
    team.propose("cache")
    team.builder.merge("cache")
    assert team.builder.audit().clean
    assert team.builder.doctor().checks
    with expect_error("no-commit"):
        team.builder.gate(head=f"missing-{LATIN_1_NAME}")
