"""The gate as a pre-receive hook, on a real bare repository."""

from datetime import timedelta
from pathlib import Path

import pytest

from council import BadInput, Council, Refused
from council.forge import hook
from council.git.repository import Repo
from council.protocol.kinds.distillations import ObservationEntry
from tests.support.record import expect_error
from tests.support.scenario import run_git


@pytest.fixture
def team(create_council):
    return create_council(hook=True)


def get_push_error(team, *refspecs):
    """Push `refspecs`, and return git's stderr if the push is rejected, or "" if it succeeds."""
    result = run_git(team.get_clone_path("builder"), "push", "origin", *refspecs, check=False)
    return result.stderr if result.returncode else ""


def test_a_push_is_rejected_until_the_objection_is_withdrawn(team):
    team.propose("cache")
    team.owner.ratify("cache")
    objection = team.object("cache")
    error_text = get_push_error(team, "cache:main")
    assert "skeptic objects" in error_text
    assert f"council engage {objection.id[:10]}" in error_text
    team.skeptic.reconsider(objection.id, withdraw=True, reason="Met.")
    assert get_push_error(team, "cache:main") == ""
    team.reviewer.sync()
    assert team.reviewer.show("cache").proposal.status == "landed"
    assert team.reviewer.audit().clean


def test_g6_a_backdated_proposal_does_not_skip_the_window(team):
    team.clock_offset = -timedelta(days=2)
    team.propose("cache")
    team.clock_offset = timedelta()
    assert team.list_reason_codes("cache") == []
    with pytest.raises(Refused, match="review window is open"):
        team.builder.merge("cache")

    update = hook.RefUpdate(
        *run_git(team.remote, "rev-parse", "main", "cache").split(), "refs/heads/main"
    )
    for hours, rejection_count in ((23, 1), (25, 0)):
        later = team.get_current_time() + timedelta(hours=hours)
        assert len(hook.list_rejections(Repo(team.remote), [update], later)) == rejection_count


def test_g6_a_failed_push_starts_no_window(team):
    team.commit_files("cache", {"a": "A.\n"})
    old = run_git(team.remote, "rev-parse", "council")
    proposal = team.builder.propose("cache", title="A", branch="cache")
    run_git(team.remote, "update-ref", "refs/heads/council", old)
    later, repo = team.get_current_time() + timedelta(hours=25), Repo(team.remote)
    record_update = hook.RefUpdate(old, proposal.commit, "refs/heads/council")
    merge = hook.RefUpdate(
        *run_git(team.remote, "rev-parse", "main", "cache").split(), "refs/heads/main"
    )
    assert [
        reason.code for _, reason in hook.list_rejections(repo, [record_update, merge], later)
    ] == ["window"]


def test_r7_the_record_and_governed_branches_are_append_only(team):
    team.builder.observe("One.")
    clone = team.get_clone_path("builder")
    merge = run_git(
        clone, "commit-tree", "origin/council^{tree}", "-porigin/council", "-pmain", "-mM"
    )
    assert "only grows" in get_push_error(team, "--force", "origin/council~:refs/heads/council")
    assert "only grows" in get_push_error(team, ":council")
    assert "not a sound entry" in get_push_error(team, f"{merge}:refs/heads/council")
    assert "cannot be force-pushed" in get_push_error(team, "--force", "main~:main")


def test_control_characters_in_a_rejection_are_escaped(team):
    team.commit_files("loose", {"\x1b[2J": "A.\n"})
    assert r"`\x1b[2J`, and has no proposal" in get_push_error(team, "loose:main")


def test_reserved_refs_are_rejected_and_other_branches_are_accepted(team):
    team.commit_files("loose", {"a": "A.\n"})
    assert "collides with `main`" in get_push_error(team, "loose:refs/heads/Main")
    assert "local to each clone" in get_push_error(team, "loose:refs/council/verified")
    assert get_push_error(team, "loose") == ""


def test_an_entry_signed_by_another_member_is_rejected(team):
    with pytest.raises(AssertionError, match="in the name of builder"):
        team.forge_entry(ObservationEntry(text="I agree."), by="builder", signed_by="skeptic")


def test_g3_only_exactly_what_init_wrote_is_the_first_publish(create_council):
    team = create_council()
    remote = team.root / "remote.git"
    run_git(team.root, "init", "--quiet", "--bare", remote)
    Council.hook_install(remote)
    team.commit_files("more", {"extra.py": "x = 1\n"})
    assert run_git(team.path, "push", remote, "council", "more:main", check=False).returncode
    run_git(team.path, "push", remote, "council", "main")


def test_a_governed_branch_starts_only_from_the_default_one(create_council):
    team = create_council(hook=True, settings="governed: [dev]")
    team.commit_files("loose", {"a": "A.\n"})
    assert "no proposal" in get_push_error(team, "loose:refs/heads/dev")
    assert get_push_error(team, "main:refs/heads/dev") == ""
    assert "no proposal" in get_push_error(team, "loose:dev")


def test_an_existing_hook_still_runs_after_install(create_council):
    team = create_council(remote=True)
    existing_hook = Path(team.remote) / "hooks" / "pre-receive"
    existing_hook.write_text("#!/bin/sh\n! grep -q forbidden\n")
    existing_hook.chmod(0o755)
    for _ in range(2):
        Council.hook_install(team.remote)
    team.commit_files("loose", {"a": "A.\n"})
    assert "declined" in get_push_error(team, "loose:refs/heads/forbidden")
    assert "no proposal" in get_push_error(team, "loose:main")
    assert get_push_error(team, "loose") == ""


def test_install_rejects_a_non_bare_repository(create_council):
    team = create_council()
    with expect_error("not-bare", advice="repository that members push to") as raised:
        Council.hook_install(team.path)
    assert isinstance(raised.value, BadInput)
    assert "not a bare" in raised.value.message
