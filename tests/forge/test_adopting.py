"""Advisory enforcement (G10), and removing Council from a hook or from the GitHub stub."""

import copy

import pytest

from council import Council
from council.errors import BadInput
from council.forge.http import ForgeError
from council.services.advisory import is_advisory
from council.views.labels import ADVISORY_NOTICE
from tests.support.scenario import run_git


def find_check(council, code):
    return next((check for check in council.doctor().checks if check.code == code), None)


def get_remote_tip(team, branch):
    return run_git(team.remote, "rev-parse", branch)


def test_g10_an_advisory_hook_reports_a_verdict_and_accepts_the_push(create_council):
    team = create_council(remote=True)
    Council.hook_install(team.remote, advisory=True)
    head = team.commit_files("direct", {"direct.txt": "x"})
    result = team.builder.repo.push_refspecs([f"{head}:refs/heads/main"])
    assert b"main would be refused: This changes `direct.txt`" in result.stderr
    assert get_remote_tip(team, "main") == head


def test_g10_an_advisory_hook_refuses_an_alias_of_the_record_branch(create_council):
    team = create_council(remote=True)
    Council.hook_install(team.remote, advisory=True)
    result = team.builder.repo.push_refspecs(["main:refs/heads/Council"])
    assert b"refs/heads/Council is refused" in result.stderr
    assert result.returncode


def test_g10_an_advisory_hook_still_protects_the_record(create_council):
    team = create_council(remote=True)
    Council.hook_install(team.remote, advisory=True)
    assert team.builder.observe("A note.").synced
    result = team.builder.repo.push_refspecs([":refs/heads/council"])
    assert b"council is refused" in result.stderr
    assert result.returncode


def test_g10_status_doctor_and_the_site_say_so_until_the_hook_enforces(create_council, tmp_path):
    team = create_council(remote=True)
    for advisory in (True, False):
        Council.hook_install(team.remote, advisory=advisory)
        team.builder.site(tmp_path / "site")
        assert team.builder.status().advisory == advisory
        assert bool(find_check(team.builder, "advisory")) == advisory
        assert (ADVISORY_NOTICE in (tmp_path / "site/index.html").read_text()) == advisory


@pytest.mark.parametrize("previous", ["none", "file", "symlink"])
def test_uninstall_restores_the_hooks_directory_and_keeps_the_record(create_council, previous):
    team = create_council(remote=True)
    hooks = team.root / team.remote / "hooks"
    hooks.mkdir(exist_ok=True)
    if previous != "none":
        script = hooks / ("pre-receive" if previous == "file" else "shared")
        script.write_text("#!/bin/sh\nexit 0\n")
        script.chmod(0o750)
    if previous == "symlink":
        (hooks / "pre-receive").symlink_to("shared")

    def describe_remote():
        files = {path: (path.lstat().st_mode, path.read_bytes()) for path in hooks.iterdir()}
        return files, run_git(team.remote, "for-each-ref", "refs/heads", "refs/council/advisory")

    before = describe_remote()
    Council.hook_install(team.remote)
    Council.hook_install(team.remote, advisory=True)
    assert Council.hook_uninstall(team.remote).name == "pre-receive"
    assert Council.hook_uninstall(team.remote) is None
    assert describe_remote() == before


def test_g10_advisory_setup_posts_verdicts_and_refuses_no_merge(create_github_council):
    team = create_github_council()
    team.propose("add-cache")
    team.object("add-cache")
    team.set_up_forge(advisory=True)
    team.object("add-cache", by="reviewer")
    assert team.check_states() == ["failure"]
    team.github.merge_pull_request(team.github.pulls[1], "builder")
    team.builder.sync()
    assert team.builder.status().advisory
    assert find_check(team.builder, "advisory").state == "warn"
    team.set_up_forge()
    team.builder.sync()
    assert not is_advisory(team.builder.repo)
    assert team.github.list_rules("main")


@pytest.mark.parametrize("could_open_pull_requests", [False, True])
def test_remove_restores_githubs_settings(create_github_council, could_open_pull_requests):
    team = create_github_council(protect=False)
    settings = team.github.settings
    settings["rights"] = {"can_approve_pull_request_reviews": could_open_pull_requests}
    settings["topics"] = ["widgets"]
    before = copy.deepcopy(settings)
    for options in ({}, {"app": 7}, {"advisory": True}):
        team.set_up_forge(**options)
    write_count = len(team.github.writes)
    assert {step.outcome for step in team.set_up_forge(remove=True, dry_run=True).steps} == {
        "planned"
    }
    assert len(team.github.writes) == write_count
    team.set_up_forge(remove=True)
    assert (settings, team.github.rulesets) == (before, {})
    assert team.set_up_forge(remove=True).steps == []


def test_remove_takes_no_other_mode(create_github_council):
    with pytest.raises(BadInput, match="--remove"):
        create_github_council(protect=False).set_up_forge(remove=True, advisory=True)


def test_g10_a_plan_without_rulesets_can_be_advisory(create_github_council):
    team = create_github_council(protect=False)
    team.github.inject_fault("/rules", 403, times=99)
    with pytest.raises(ForgeError) as raised:
        team.set_up_forge()
    assert "--advisory" in raised.value.next
    team.set_up_forge(advisory=True)
    assert find_check(team.builder, "advisory")


def test_setup_completes_where_the_organization_forbids_pull_requests(create_github_council):
    team = create_github_council(protect=False)
    team.github.settings["organization forbids pull requests"] = True
    result = team.set_up_forge()
    assert [step.outcome for step in result.steps] == ["done", "done", "done", "skipped"]
    with team.use_token("owner"):
        advice = find_check(team.owner, "forge-setting").next
    assert "Settings > Actions" in advice
    assert advice in result.notes[0]
