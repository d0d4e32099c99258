"""`github setup` and `doctor`, and the commands that print them."""

import json
import shutil
import subprocess

import pytest
from click.testing import CliRunner

from council import Council
from council.cli import main
from council.errors import BadInput, Refused
from council.services.identity import list_key_files
from council.signing.signers import create_key
from tests.support.scenario import run_git


def get_doctor_problems(council):
    """Return {code: state} for each check of `doctor` that is not ok."""
    health = council.doctor()
    problems = {check.code: check.state for check in health.checks if check.state != "ok"}
    assert all(check.next for check in health.checks if check.state != "ok")
    assert health.healthy == ("fail" not in problems.values())
    return problems


def run_cli(team, *arguments):
    return CliRunner().invoke(main, ["-C", str(team.get_clone_path("builder")), *arguments])


def test_setup_dry_run_prints_its_plan_and_writes_nothing(create_github_council):
    team = create_github_council(protect=False)
    for token in ("", "owner"):
        with team.use_token(token):
            assert "non_fast_forward" in run_cli(team, "github", "setup", "--dry-run").stdout
    assert team.github.writes == []


def test_setup_is_idempotent_even_if_a_response_is_lost(create_github_council):
    team = create_github_council(protect=False)
    team.github.inject_fault("POST .*/rulesets", 502, is_applied=True)
    assert {step.outcome for step in team.set_up_forge().steps} == {"done"}
    assert {step.outcome for step in team.set_up_forge().steps} == {"in place"}
    assert len(team.github.rulesets) == 2


def test_setup_refuses_a_workflow_without_an_install_source(create_github_council):
    team = create_github_council(protect=False, install_from=None)
    with pytest.raises(Refused, match="COUNCIL_SOURCE"):
        team.set_up_forge()
    assert get_doctor_problems(team.builder)["no-source"] == "fail"
    assert team.github.writes == []


def test_setup_refuses_until_the_first_commits_are_pushed(create_github_council):
    team = create_github_council(protect=False, install_from=None)
    run_git(team.github.bare, "update-ref", "refs/heads/main", "main^")
    with pytest.raises(Refused, match="git push origin council main"):
        team.set_up_forge()
    assert team.github.writes == []


def test_r11_a_source_with_a_password_is_refused_and_never_echoed(create_github_council):
    with pytest.raises(BadInput) as raised:
        create_github_council(
            install_from=f"git+https://me:s3cret@example.invalid/council@{'0' * 40}"
        )
    assert "s3cret" not in f"{raised.value.message} {raised.value.next}"


def test_setup_refuses_until_every_governed_branch_exists(create_github_council):
    team = create_github_council("governed: [dev]", protect=False)
    run_git(team.github.bare, "branch", "-D", "dev")
    with pytest.raises(Refused) as raised:
        team.set_up_forge()
    assert team.github.writes == []
    run_git(team.get_clone_path("owner"), *raised.value.next.split()[1:])
    assert {step.outcome for step in team.set_up_forge().steps} == {"done"}


def test_the_gate_must_run_from_the_councils_own_default_branch(create_github_council):
    team = create_github_council()
    team.github.settings["default"] = "dev"
    assert get_doctor_problems(team.builder)["other-default"] == "fail"
    with pytest.raises(Refused, match="`dev`"):
        team.set_up_forge()


def test_doctor_finds_a_bypass_of_the_records_ruleset(create_github_council):
    team = create_github_council()
    (ruleset,) = (
        ruleset for ruleset in team.github.rulesets.values() if ruleset["name"] == "council record"
    )
    ruleset["bypass_actors"] = [{"actor_id": 5, "actor_type": "RepositoryRole"}]
    assert get_doctor_problems(team.builder)["forge-setting"] == "fail"
    team.set_up_forge()
    assert "forge-setting" not in get_doctor_problems(team.builder)


def test_doctor_is_healthy_after_each_fix_is_applied(create_github_council, tmp_path):
    team = create_github_council(protect=False)
    team.github.scopes = "repo"
    team.github.advance_clock(minutes=10)
    with team.open_council("builder", sync=False) as offline:
        offline.observe("Not sent yet.")
    assert get_doctor_problems(team.builder) == {
        "unsent": "warn",
        "no-spare-key": "warn",
        "shared-home": "warn",
        "record-unprotected": "fail",
        "branch-unprotected": "fail",
        "no-handle": "warn",
        "clock-skew": "warn",
        "token-power": "fail",
    }
    assert run_cli(team, "doctor").exit_code == 1

    team.set_up_forge()
    team.github.scopes = ""
    team.github.advance_clock(minutes=-10)
    team.builder.sync()
    team.owner.member_describe("owner", handle="the-human")
    create_key(tmp_path / "spare", "owner")
    team.owner.key_add(tmp_path / "spare.pub")
    for seat in ("reviewer", "skeptic"):
        list_key_files(seat)[0].rename(tmp_path / seat)
    assert get_doctor_problems(team.builder) == {}
    assert json.loads(run_cli(team, "doctor", "--json").stdout)["healthy"]


def test_doctor_finds_an_overseers_key_that_signs_unattended(team, private_home):
    (private_home / ".ssh").mkdir()
    key = private_home / ".ssh/id_ed25519"
    shutil.copy(team.owner_key, key)
    shutil.copy(f"{team.owner_key}.pub", f"{key}.pub")
    assert get_doctor_problems(team.builder)["unattended-key"] == "fail"
    subprocess.run(["ssh-keygen", "-q", "-p", "-N", "a passphrase", "-f", key], check=True)
    assert "unattended-key" not in get_doctor_problems(team.builder)


def test_doctor_finds_a_world_readable_private_key(team):
    list_key_files("reviewer")[0].chmod(0o644)
    assert get_doctor_problems(team.builder)["exposed-key"] == "fail"


def test_doctor_reads_the_workflows(create_github_council):
    team = create_github_council(install_from="git+https://example.invalid/council@main")
    path = ".github/workflows/council-signal.yml"
    signal_workflow = (team.path / path).read_text()
    assert get_doctor_problems(team.builder)["unpinned-source"] == "warn"
    for text, code in ((signal_workflow + "# Edited.\n", "old-signal"), ("on: [", "no-signal")):
        team.set_branch("main", team.commit_files("edit", {path: text}))
        assert code in get_doctor_problems(team.builder)


def test_doctor_fails_until_the_hook_is_installed(create_council):
    team = create_council(remote=True)
    assert get_doctor_problems(team.builder)["no-hook"] == "fail"
    Council.hook_install(team.remote)
    assert get_doctor_problems(team.builder) == {"no-spare-key": "warn", "shared-home": "warn"}


def test_doctor_continues_when_the_remote_is_missing(create_council):
    team = create_council(remote=True)
    team.builder.sync()
    shutil.rmtree(team.remote)
    assert {"record", "no-spare-key"} <= set(get_doctor_problems(team.builder))


def test_doctor_compares_each_status_with_its_verdict(create_github_council):
    team = create_github_council()
    team.propose("add-cache")
    assert get_doctor_problems(team.builder)["stale-status"] == "warn"
    team.run_check()
    assert "stale-status" not in get_doctor_problems(team.builder)
    team.object("add-cache")
    write_count = len(team.github.writes)
    assert get_doctor_problems(team.builder)["stale-status"] == "fail"
    assert len(team.github.writes) == write_count


def test_doctor_names_the_last_run_that_was_not_skipped(create_github_council):
    team = create_github_council()
    team.github.workflow_runs += [
        {"conclusion": "skipped", "created_at": team.github.format_timestamp()},
        {"conclusion": "success", "created_at": "2020-02-03T04:05:00Z"},
    ]
    (check,) = (check for check in team.builder.doctor().checks if check.code == "last-run")
    assert (check.state, "2020-02-03 04:05 UTC" in check.message) == ("warn", True)


def test_check_exits_with_0_on_a_failing_verdict(create_github_council):
    team = create_github_council()
    team.propose("add-cache")
    team.object("add-cache")
    with team.use_token("gate"):
        result = run_cli(team, "github", "check")
        assert (result.exit_code, "Blocked: skeptic objects" in result.stdout) == (0, True)


def test_check_exits_with_3_on_a_forge_error(create_github_council):
    team = create_github_council()
    team.propose("add-cache")
    with team.use_token("gate"):
        team.github.inject_fault("graphql", 401)
        result = run_cli(team, "github", "check", "--json")
    assert (result.exit_code, json.loads(result.stdout)["error"]["code"]) == (3, "forge-refused")
