"""Each advised next step runs as printed, and common spellings of arguments are accepted."""

import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from council.cli import main
from tests.support.scenario import run_git


def run_next_step(shell, member, step, expected_status=0):
    """Run an advised command in the member's clone, with nothing added."""
    program, *arguments = shlex.split(step)
    assert program == "council"
    result = CliRunner().invoke(main, ["-C", str(shell.team.get_clone_path(member)), *arguments])
    assert result.exit_code == expected_status, result.output


def extract_next_steps(text):
    return re.findall(r"Next[^:\n]*: (.*)", text)


def test_an_inbox_step_carries_the_identity_that_was_typed(shell):
    shell.team.propose("pay", title="Pay the invoice")
    for member in ("reviewer", "owner"):
        run_next_step(shell, member, *extract_next_steps(shell.get_stdout(member, "inbox")))
        assert shell.get_json(member, "inbox")["items"] == []


def test_another_members_step_names_nobody(shell):
    shell.team.propose("cache")
    assert extract_next_steps(shell.get_stdout("builder", "gate cache", 1)) == [
        "council ratify cache"
    ]


def test_the_advised_sync_sends_the_unsent_entry(remote_shell):
    shell, remote = remote_shell, Path(remote_shell.team.remote)
    shell.run_command("builder", "status")
    moved_remote = remote.rename(remote.with_name("away"))
    failed = shell.get_json("builder", "observe Hello", 4)
    moved_remote.rename(remote)

    with shell.team.open_council(None, shell.team.get_clone_path("builder")) as reader:
        assert not reader.sync().synced
    run_next_step(shell, "builder", failed["error"]["next"].split("`")[1])
    assert shell.get_json(None, "log --limit 1")["entries"][0]["id"] == failed["id"]


def test_an_open_vote_points_to_what_can_be_done_now(shell):
    team = shell.team
    vote = team.builder.convene(question="Ship?", no_wait=True)
    for seat in vote.electorate:
        (reason,) = team.builder.gate("ship").reasons
        assert seat in reason.who
        assert [item.code for item in team.get_member(seat).inbox().items] == ["vote"]
        shell.run_command(seat, reason.next.removeprefix("council ").replace("CHOICE", "approve"))
    assert team.builder.gate("ship").reasons[0].next == f"council reveal {vote.id[:10]}"
    team.advance_clock("1h")
    assert team.builder.gate("ship").reasons[0].next == f"council close {vote.id[:10]}"


def test_a_rejected_question_is_revised_with_new_words(shell):
    team = shell.team
    seats = team.builder.convene(question="Ship?", no_wait=True).electorate
    for seat in seats:
        team.get_member(seat).vote("ship", "reject", reason="No.")
    for seat in seats:
        team.get_member(seat).reveal("ship")
    run_next_step(
        shell, "builder", *extract_next_steps(shell.get_stdout("builder", "gate ship", 1))
    )


@pytest.mark.parametrize("merge_flag", ["", "--squash"])
def test_a_merge_by_a_reader_is_no_longer_open_and_can_be_unwound(remote_shell, merge_flag):
    shell, team = remote_shell, remote_shell.team
    team.propose("cache")
    assert team.owner.ratify("cache").notes == ["Nothing on the record holds it back."]
    assert "`git pull`" in shell.get_stdout(None, f"merge cache {merge_flag}")
    status = shell.get_json(None, "status")
    assert (status["proposals"], status["open"]["proposals"]) == ([], 0)
    assert shell.get_json(None, "show cache")["proposal"]["status"] == "landed"
    assert team.reviewer.inbox().items == []

    team.owner.veto("cache", reason="Not now.")
    (item,) = team.builder.inbox().items
    clone = team.get_clone_path("builder")
    run_git(clone, "pull", "--quiet")
    assert (clone / "cache.txt").exists()
    run_git(clone, *item.next.split()[1:], "--no-edit")
    assert not (clone / "cache.txt").exists()


def test_an_audit_finding_is_cleared_by_its_step(shell):
    run_git(shell.team.path, "mv", "README.md", "OTHER.md")
    run_git(shell.team.path, "commit", "--quiet", "--message=Bypass the gate")
    run_next_step(shell, "owner", *extract_next_steps(shell.get_stdout("owner", "audit", 1)))
    assert shell.get_json(None, "audit")["clean"]


def test_a_decision_says_what_the_proposal_still_waits_for(shell):
    shell.team.propose("cache")
    shell.team.object("cache")
    assert "review window is open" in shell.get_stdout(
        "owner", "decide cache --proceed --reason Fine"
    )


def test_a_motion_says_when_it_has_passed_and_when_it_is_enacted(shell):
    team = shell.team
    slug = team.builder.demote("skeptic").slug
    seats = team.builder.convene(slug, no_wait=True).electorate
    for seat in seats:
        team.get_member(seat).vote(slug, "approve", reason="Yes.")
    for seat in seats:
        team.get_member(seat).reveal(slug)
    assert "It has passed, and an overseer" in shell.get_stdout(None, f"gate {slug}", 1)
    assert team.owner.ratify(slug).notes == ["It is enacted."]


def test_on_the_target_a_slug_names_its_branch(shell):
    shell.team.commit_files("cache", {"cache.txt": "x\n"})
    shell.run_command("builder", "propose cache --title Cache")
    assert shell.get_json(None, "show cache")["proposal"]["branch"] == "cache"


@pytest.mark.parametrize("to", ["builder skeptic", "builder --to skeptic", "builder,skeptic"])
def test_a_list_of_members_may_be_written_in_any_way(shell, to):
    entry_id = shell.write_entry("reviewer", f'distill --to {to} --objective "Go faster."')
    assert shell.get_json(None, f"show {entry_id}")["entry"]["facts"]["to"] == [
        "builder",
        "skeptic",
    ]


@pytest.mark.parametrize(
    ("command_line", "status", "expected_text"),
    [
        ("--offline status", 2, "follows the command's name"),
        ("log --since yesterday", 2, "a date as"),
        ("convene", 2, "--question TEXT"),
        ("ratify cache --retract", 1, "Next: See where things stand"),
    ],
)
def test_a_refusal_gives_a_step_that_fits(shell, command_line, status, expected_text):
    shell.team.propose("cache")
    assert expected_text in shell.run_command("reviewer", command_line, status).stderr


def test_an_offline_clone_without_the_record_is_sent_to_sync(remote_shell):
    team = remote_shell.team
    run_git(team.root, "clone", "--quiet", "--single-branch", team.remote, "clone-reader")
    assert "`council sync`" in remote_shell.get_json(None, "log --offline", 2)["error"]["next"]
    remote_shell.run_command(None, "sync")
    remote_shell.run_command(None, "log --offline")
