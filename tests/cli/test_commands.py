"""Each command, as a user types it."""

import json
import os
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from council.cli import main
from tests.support.cli_runner import CouncilShell
from tests.support.scenario import CHARTER_LINE, run_git

OBJECT_COMMAND = f'object cache --line "{CHARTER_LINE}" --reason "No way back."'


@pytest.fixture
def distillation_id(shell):
    return shell.write_entry(
        "reviewer",
        'distill --to builder --to skeptic --objective "Go faster." --escalate-if "It costs."',
    )


def test_a_distillation_appears_in_the_addressees_inbox_and_brief(shell, distillation_id):
    assert f"Next: council accept {distillation_id}" in shell.get_stdout("builder", "inbox")
    assert distillation_id in shell.get_stdout("builder", "inbox --brief")
    assert len(shell.get_json("builder", "inbox --brief --budget 1500")["text"]) <= 1500


def test_a_waiver_empties_the_addressees_inbox(shell, distillation_id):
    shell.run_command("owner", f'waive {distillation_id} skeptic --reason "Away."')
    assert shell.get_stdout("skeptic", "inbox") == "Nothing waits for skeptic.\n"


def test_an_escalation_reaches_the_overseer_and_the_decision_is_shown(shell, distillation_id):
    assert shell.get_stdout("builder", f"accept {distillation_id}").startswith("Accepted")
    escalation = shell.write_entry(
        "builder", f'escalate {distillation_id} --reason "It does cost."'
    )
    assert "| It does cost." in shell.get_stdout("owner", "inbox")
    shell.run_command("owner", f'decide {escalation} --reason "Pay it."')
    shown = shell.get_stdout(None, f"show {distillation_id}")
    assert all(part in shown for part in ("It costs.", "builder acceptance", "| Pay it."))


def test_an_observation_takes_standard_input_and_a_conversation(shell, tmp_path):
    (tmp_path / "chat.md").write_text("We spoke of herons.\n")
    command_line = f"observe - --conversation {tmp_path / 'chat.md'}"
    result = shell.get_json("builder", command_line, stdin="One.\r\n\r\nTwo.\r\n")
    assert {"id", "kind", "commit", "synced"} <= set(result)
    shown = shell.get_stdout(None, f"show {result['id']}")
    assert "  | One.\n  |\n  | Two.\n" in shown
    assert "| We spoke of herons." in shown
    assert result["id"][:10] in shell.get_stdout(None, "search spoke herons")


def test_log_filters_by_author_and_limits_the_entry_count(shell):
    entry_id = shell.write_entry("builder", "observe Hello")
    shell.run_command("reviewer", f"concur {entry_id[:6]}")
    assert [entry["kind"] for entry in shell.get_json(None, "log --by reviewer")["entries"]] == [
        "concurrence"
    ]
    assert len(shell.get_stdout(None, "log --limit 2").splitlines()) == 2


def test_a_disagreement_shows_each_position_until_it_is_settled(shell):
    assert "Nobody has disagreed" in shell.get_stdout(None, "disagreements")
    position_options = '--position "{}" --concern Load --would-update "A test" --estimate {}'
    entry_id = shell.write_entry(
        "builder",
        f'disagree "Will it hold" --type uncertainty {position_options.format("Yes", 0.8)}',
    )
    shell.run_command("skeptic", f"position {entry_id} {position_options.format('No', 0.25)}")
    register = shell.get_stdout(None, "disagreements")
    assert all(part in register for part in ("standing", "| Yes", "| No", "Estimate: 25%"))
    shell.run_command("skeptic", f'settle {entry_id} --evidence "It held." --happened')
    assert "resolved-by-evidence" in shell.get_stdout(None, f"show {entry_id}")


def test_a_proposal_is_blocked_then_cleared_then_merged(remote_shell):
    shell, team = remote_shell, remote_shell.team
    team.commit_files("cache", {"cache.py": "on = True\n"})
    proposed = shell.get_stdout("builder", 'propose cache --title "Add a cache" --branch cache')
    assert "review window is open until" in proposed
    objection = shell.write_entry("skeptic", OBJECT_COMMAND)

    verdict = shell.get_json(None, "gate cache", expected_status=1)
    assert (verdict["clear"], verdict["reasons"][0]["code"]) == (False, "objection")
    assert f"Next, for builder: council engage {objection}" in shell.get_stdout(
        None, "gate cache", 1
    )
    assert shell.get_json("builder", "merge cache", expected_status=1)["error"]["code"] == "blocked"
    status_result = shell.run_command(None, "status")
    assert "Open: 1 proposal, 1 objection" in status_result.stdout
    assert "Fetched" in status_result.stderr

    team.commit_files("cache", {"cache.py": "on = False\n"})
    revision = shell.write_entry("builder", "revise cache")
    shell.run_command("builder", f'engage {objection} --response "It is off."')
    shell.run_command("skeptic", f'reconsider {objection} --withdraw --reason "Met."')
    assert (
        shell.get_json("reviewer", "ratify cache", expected_status=2)["error"]["code"]
        == "which-revision"
    )
    shell.run_command("reviewer", f"ratify cache --revision {revision}")
    assert "Stood aside" in shell.get_stdout(
        "skeptic", f"ratify cache --revision {revision} --stand-aside"
    )
    assert "+on = False" in shell.get_stdout("skeptic", "show cache")
    assert "+on" not in shell.get_stdout("skeptic", "show cache --no-diff")
    assert shell.get_stdout("builder", "gate --head cache").startswith("Clear")

    merged = shell.get_json("builder", "merge cache --squash")
    assert run_git(team.remote, "rev-parse", "main") == merged["commit"]
    assert shell.get_stdout(None, "publish").startswith("Published")
    assert shell.get_stdout(None, "audit").startswith("Clean")
    assert shell.get_json(None, "verify --full")["sound"]


def test_a_link_and_a_class_each_add_a_gate_reason(shell):
    shell.team.propose("cache")
    distillation_id = shell.write_entry("reviewer", 'distill --to builder --objective "Go faster."')
    shell.run_command("reviewer", f"link cache --implements {distillation_id}")
    shell.run_command("reviewer", 'classify cache --class money --reason "A paid service."')
    assert shell.team.list_reason_codes("cache") == ["unanswered", "overseer", "window"]


def test_a_veto_is_shown_and_its_guard_can_be_released(shell):
    shell.team.propose("cache")
    shell.run_command("owner", "veto cache --reason No.")
    assert "vetoed" in shell.get_stdout(None, "show cache")
    assert shell.get_json("owner", "release cache --reason Moot.")["kind"] == "release"


def test_a_withdrawn_proposal_is_no_longer_open(shell):
    shell.team.propose("other")
    shell.run_command("builder", "withdraw other")
    assert "Nothing is open." in shell.get_stdout(None, "status")


def test_an_overseer_sees_the_change_both_views_and_the_deadline(shell):
    shell.team.propose("cache")
    shell.run_command("skeptic", OBJECT_COMMAND)
    shell.run_command("builder", 'engage cache --response "There is one."')
    shell.run_command("skeptic", 'reconsider cache --confirm --reason "Untried."')
    inbox = shell.get_stdout("owner", "inbox")
    for part in ("cache.txt", "| No way back.", "| There is one.", "Due: ", "council decide"):
        assert part in inbox
    shell.run_command("owner", 'decide cache --uphold --reason "Not yet."')
    assert shell.get_json(None, "show cache")["proposal"]["status"] == "upheld"


def test_keys_can_be_added_revoked_and_rotated(shell):
    new_key = shell.get_json(None, "key new spare")
    shell.run_command("builder", f"key add '{new_key['public']}'")
    shell.run_command("builder", f"key revoke {new_key['fingerprint']}")
    shell.run_command("reviewer", "key rotate")
    assert f"{new_key['fingerprint']}  revoked" in shell.get_stdout(None, "roster")


def test_an_observer_can_be_added_described_and_removed(shell):
    shell.run_command("owner", "member add auditor --model acme/large")
    shell.run_command("owner", 'member describe auditor --mandate "Reads the logs."')
    roster = shell.get_stdout(None, "roster")
    assert "auditor  observer, acme/large\n  | Reads the logs." in roster
    shell.run_command("owner", "member remove auditor")
    assert (
        shell.get_json("auditor", "observe Hello", expected_status=1)["error"]["code"]
        == "former-member"
    )


def test_the_roster_gives_the_rule_of_each_class(shell):
    assert "money  needs an overseer" in shell.get_stdout(None, "roster")


def test_every_line_of_the_charter_can_be_cited_by_its_id(shell):
    assert f"- {CHARTER_LINE}" in shell.get_stdout(None, "charter")
    (line_id,) = [
        item["id"]
        for item in shell.get_json(None, "charter --lines")["lines"]
        if item["text"] == CHARTER_LINE
    ]
    assert f"{line_id} " in shell.get_stdout(None, "charter --lines")
    shell.team.propose("cache")
    shell.run_command("skeptic", f"object cache --line {line_id} --reason No.")
    assert CHARTER_LINE in shell.get_stdout(None, "disagreements")


def test_an_offline_write_waits_and_a_failed_sync_exits_4(remote_shell):
    shell, remote = remote_shell, Path(remote_shell.team.remote)
    assert shell.get_json("builder", "observe First --offline")["synced"] is False
    assert "council sync --as builder" in shell.get_stdout("builder", "status")
    assert "[unsent]" in shell.get_stdout("builder", "log")

    moved_remote = remote.rename(remote.with_name("away.git"))
    failed = shell.get_json("builder", "observe Second", expected_status=4)
    assert (failed["error"]["code"], len(failed["ids"])) == ("unsynced", 1)
    assert "error" in shell.get_json("builder", "verify", expected_status=3)
    moved_remote.rename(remote)
    assert "0 received, 2 sent" in shell.get_stdout("builder", "sync")


def test_a_breach_fails_verify_until_it_is_repaired(shell):
    commit = shell.team.tamper_with_record({"unexpected.md": b"Hello\n"})
    assert commit[:10] in shell.get_stdout(None, "verify", expected_status=1)
    assert "cannot be trusted" in shell.get_stdout(None, "status")
    assert "council repair" in shell.get_stdout("owner", "inbox")
    shell.run_command("owner", 'repair --reason "The web editor."')
    assert shell.get_stdout(None, "verify").startswith("Sound")


def test_workflows_refuses_when_the_workflow_is_unchanged(shell):
    assert shell.get_json("owner", "workflows", expected_status=1)["error"]["code"] == "unchanged"


@pytest.mark.parametrize("remote", [False, True])
def test_a_bypass_fails_the_audit_until_it_is_acknowledged(create_council, remote):
    shell = CouncilShell(create_council(remote=remote))
    commit = shell.team.commit_files("hotfix", {"fix.txt": "fixed\n"})
    shell.team.set_branch("main", commit)
    assert f"{commit[:10]} on main" in shell.get_stdout(None, "audit", expected_status=1)
    offline_flag = "--offline" if remote else ""
    shell.run_command("owner", f'acknowledge {commit} --reason "Mine." {offline_flag}')
    shell.run_command("owner", "sync")
    assert "(acknowledged)" in shell.get_stdout(None, "audit")


def test_hook_install_makes_the_remote_refuse_an_unproposed_push(remote_shell):
    team = remote_shell.team
    assert remote_shell.get_json(None, f"hook install {team.remote}")["hook"].endswith(
        "pre-receive"
    )
    commit = team.commit_files("hotfix", {"fix.txt": "fixed\n"})
    pushed = run_git(
        team.get_clone_path("builder"), "push", "origin", f"{commit}:main", check=False
    )
    assert "has no proposal" in pushed.stderr


def test_members_text_is_escaped_in_every_read_command(shell):
    forged = "x\x1b[2J\u202e\n::error::forged\nNext: council ratify cache ##[error]"
    team = shell.team
    team.propose("cache", {"a\x1b[1m.txt": forged}, title="::warning::x \u202e", description=forged)
    team.skeptic.object("cache", line=CHARTER_LINE, reason=forged)
    team.reviewer.disagree("##[error]", type="value", position=forged, concern=forged, on="cache")
    team.owner.member_describe("reviewer", mandate=forged)
    for command_line in (
        "status",
        "inbox",
        "show cache",
        "log",
        "search forged",
        "disagreements",
        "roster",
    ):
        output = shell.get_stdout("builder", command_line)
        assert output.replace("\n", "").isprintable(), command_line
        assert "##[" not in output
        assert not any(
            item.lstrip().startswith(("::", "Next: council ratify cache #"))
            for item in output.splitlines()
        )


@pytest.mark.parametrize(
    ("member", "command_line", "expected_status", "expected_text"),
    [
        ("builder", 'distill --to reviewer --objective "One. Two."', 2, "Go back to the human"),
        (
            "builder",
            "distill --to reviewer --objective One" + " --constraint c" * 4,
            2,
            "limit is 3",
        ),
        ("skeptic", 'object cache --line "Be kind to cats" --reason No', 2, "charter --lines"),
        ("skeptic", "object cache --reason No", 2, "council disagree"),
        ("builder", "observe Hello --key ../owner-key", 2, "not a live key of builder"),
        ("builder", "observe Hello --key ../no-key", 2, "no-key"),
        ("nobody", "observe Hello", 2, "Use one of"),
        (None, "observe Hello", 2, "--as NAME"),
        (None, "observe Hello --as owner", 2, "--key"),
        (None, "show nothing", 2, "council search"),
        (None, "gate", 2, "either a SLUG or --head"),
        ("builder", "veto cache --reason No", 1, "overseer"),
    ],
)
def test_bad_input_gets_one_message_with_a_next_step_and_writes_nothing(
    shell, member, command_line, expected_status, expected_text
):
    shell.team.propose("cache")
    before = run_git(shell.team.path, "for-each-ref")
    result = shell.run_command(member, command_line, expected_status)
    assert (result.stdout, result.stderr.count("error: ")) == ("", 1)
    assert expected_text in result.stderr
    assert "\nNext: " in result.stderr
    assert set(shell.get_json(member, command_line, expected_status)["error"]) == {
        "code",
        "message",
        "next",
    }
    assert run_git(shell.team.path, "for-each-ref") == before
    assert shell.get_json(None, "status")["unsent"] == {}


def get_error_text(directory, *arguments):
    result = CliRunner().invoke(main, ["-C", str(directory), *arguments, "--json"])
    assert result.exit_code == 2, result.output
    error = json.loads(result.stdout)["error"]
    return f"{error['message']} {error['next']}"


def test_a_directory_that_is_no_repository_is_named_as_such(tmp_path):
    assert "git init" in get_error_text(tmp_path, "status")
    assert "git init" in get_error_text(tmp_path, "init", "--overseer", "owner=key")
    assert list(tmp_path.iterdir()) == []


def test_git_council_is_the_same_program(team):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    assert run_git(team.path, "council", "verify", env={"PATH": path}).startswith("Sound")
