"""`convene` with real runner processes, the commands, and the overseers' notices."""

import json
import os
import signal
import subprocess
import sys
from datetime import timedelta

import pytest
from click.testing import CliRunner

from council.cli import main
from council.config_paths import get_council_home
from council.services.identity import list_key_files
from council.services.vote_status import get_vote_status
from council.signing.signers import create_key
from stubs.harnesses import build_scripted_harness, build_shell_harness, write_settings
from tests.llm.test_cli_harnesses import wait_for_exit
from tests.support.polling import wait_until
from tests.support.scenario import SEATS
from tests.support.votes import complete_vote, convene_question


def run_cli(team, *arguments, exit_status=0):
    result = CliRunner().invoke(main, ["-C", str(team.get_clone_path("builder")), *arguments])
    assert result.exit_code == exit_status, result.output
    return result


@pytest.mark.parametrize("remote", [False, True])
def test_each_seat_votes_concurrently_in_its_own_process(
    create_council, tmp_path, monkeypatch, remote
):
    team, pid_directory = create_council(remote=remote), tmp_path / "runners"
    pid_directory.mkdir()
    # A harness answers only once all three are running. Its parent is the seat's runner.
    barrier = (
        f"touch {pid_directory}/$PPID; "
        f'until [ "$(ls {pid_directory} | wc -l)" -ge 3 ]; do sleep 0.05; done'
    )
    write_settings(default=build_scripted_harness(barrier, vote="approve") | {"timeout": "60s"})
    monkeypatch.setenv("COUNCIL_KEY", str(list_key_files("builder")[0]))
    (team.get_clone_path("builder") / "council.py").write_text(
        "raise SystemExit('The clone was run.')"
    )
    arguments = ["convene", "--question", "Ship?", "--mode", "adversarial", "--deadline", "90s"]
    result = run_cli(team, *arguments, "--json", "--as", "builder")
    closed = json.loads(result.stdout)
    assert (closed["outcome"], closed["tally"]["approve"]) == ("passed", 3)
    assert (len(closed["ballots"]), closed["synced"]) == (6, remote)
    assert all(f"{seat} sealed a ballot." in result.stderr for seat in SEATS)
    runners = [int(path.name) for path in pid_directory.iterdir()]
    assert len(runners) == 3
    assert os.getpid() not in runners
    assert wait_for_exit(runners)


def test_only_seats_with_a_harness_start_and_the_rest_are_awaited_until_the_deadline(team):
    write_settings(
        seats={
            "builder": build_scripted_harness(vote="approve"),
            "reviewer": build_shell_harness("echo broke >&2; exit 9"),
        }
    )
    lines = []

    def handle_line(line):
        lines.append(line)
        if {"builder sealed a ballot.", "reviewer could not vote."} < set(lines):
            team.clock_offset = timedelta(minutes=15)

    closed = team.builder.convene(question="Ship?", report=handle_line)
    assert lines[0] == "Started builder, reviewer."
    assert closed.outcome == "no-quorum"
    assert (closed.missing["reviewer"], closed.missing["skeptic"]) == (
        "harness-failed",
        "no-ballot",
    )
    assert any("broke" in note for note in closed.notes)
    assert any("broke" in line for line in lines)


def test_convene_returns_when_only_crashed_runners_are_awaited(team):
    write_settings(default=build_scripted_harness(vote="approve"))
    for seat in SEATS:
        list_key_files(seat)[0].rename(team.root / seat)
        create_key(get_council_home() / "keys" / seat, seat)  # Not on the roster.
    owner = ("--as", "owner", "--key", str(team.owner_key))
    result = run_cli(team, "convene", "--question", "Ship?", "--deadline", "40s", "--json", *owner)
    vote_status = json.loads(result.stdout)
    assert (vote_status["outcome"], vote_status["awaited"]) == (None, list(SEATS))
    for seat in SEATS:
        assert f"The runner of {seat} exited with status 2." in result.stderr
        assert f"No live key of {seat}" in vote_status["runner_errors"][seat]

    for seat in SEATS:
        (team.root / seat).replace(list_key_files(seat)[0])
    advice = next(note for note in vote_status["notes"] if "council attend" in note).split("`")[1]
    for seat in SEATS[1:]:
        team.get_member(seat).vote(vote_status["id"], "approve", reason="Yes.")
    with subprocess.Popen([sys.executable, "-P", "-m", *advice.split()], cwd=team.path) as runner:
        wait_until(lambda: get_vote_status(team.owner, vote_status["id"]).phase == "revealing")
        for seat in SEATS[1:]:
            team.get_member(seat).reveal(vote_status["id"])
    assert (runner.returncode, get_vote_status(team.owner, vote_status["id"]).outcome) == (
        0,
        "passed",
    )


@pytest.mark.parametrize(
    ("signal_name", "cause"),
    [("KILL", "was killed by signal 9"), ("TERM", "exited without voting")],
)
def test_convene_waits_for_other_seats_after_a_runner_stops(team, signal_name, cause):
    write_settings(seats={"reviewer": build_shell_harness(f"kill -{signal_name} $PPID; sleep 2")})
    expected = f"The runner of reviewer {cause}."

    def handle_line(line):
        if line == expected:
            for seat in ("builder", "skeptic"):
                team.get_member(seat).vote("ship", "approve", reason="Yes.")

    vote_status = team.owner.convene("ship", question="Ship?", deadline="40s", report=handle_line)
    assert (vote_status.outcome, vote_status.awaited) == (None, ["reviewer"])
    assert vote_status.runner_errors == {"reviewer": expected}


def test_convene_returns_when_no_runner_can_start(team):
    write_settings(default=build_scripted_harness(vote="approve"))
    (get_council_home() / "logs").write_text("Not a directory.")
    lines = []
    vote_status = team.owner.convene(question="Ship?", deadline="40s", report=lines.append)
    assert (vote_status.outcome, list(vote_status.runner_errors)) == (None, list(SEATS))
    assert "could not be started" in lines[0]


def test_a_vote_goes_on_without_its_convener(team):
    write_settings(default=build_scripted_harness(vote="reject"))
    convene_id = team.owner.convene(question="Ship?", wait=False).id
    wait_until(lambda: get_vote_status(team.owner, convene_id).outcome == "rejected")


def test_stopping_a_runner_ends_its_harness_and_records_nothing(team, tmp_path):
    convene_id, pid_file = convene_question(team).id, tmp_path / "pid"
    write_settings(
        default=build_shell_harness(
            f"echo $$ > {pid_file}.new; mv {pid_file}.new {pid_file}; sleep 60"
        )
    )
    command = [sys.executable, "-P", "-m", "council", "attend", "--as", "reviewer"]
    with subprocess.Popen(command, cwd=team.path, stdout=subprocess.DEVNULL) as runner:
        try:
            wait_until(pid_file.exists)
        finally:
            runner.send_signal(signal.SIGTERM)
    assert wait_for_exit([int(pid_file.read_text())])
    assert get_vote_status(team.owner, convene_id).awaited == list(SEATS)


def test_a_manual_vote_on_the_command_line_reaches_a_receipt_and_an_outcome(team):
    opened = run_cli(team, "convene", "ship", "--question", "Ship?", "--no-wait", "--as", "builder")
    assert "needs 2 of 3" in opened.stdout
    run_cli(team, "close", "ship", "--as", "builder", exit_status=1)
    for seat in SEATS:
        run_cli(team, "vote", "ship", "approve", "--reason", "Yes.\nPassed\x1b[2J", "--as", seat)
    for seat in SEATS:
        run_cli(team, "reveal", "ship", "--as", seat)
    receipt = run_cli(team, "close", "ship").stdout
    assert [line for line in receipt.splitlines() if line.startswith("Passed")] == [
        "Passed  3 approve, 0 reject, 0 escalate, 0 abstain"
    ]
    assert "\x1b" not in receipt
    owner = ("--as", "owner", "--key", str(team.owner_key))
    assert (
        "skeptic backed the decision: +1"
        in run_cli(team, "outcome", "ship", "--good", *owner).stdout
    )


def test_schedule_list_shows_a_schedule_added_on_the_command_line(team):
    owner = ("--as", "owner", "--key", str(team.owner_key))
    run_cli(team, "schedule", "add", "daily", "--question", "Well?", "--every", "1d", *owner)
    assert "every 24 hours" in run_cli(team, "schedule", "list").stdout


def test_demote_on_the_command_line_returns_the_slug_of_its_motion(team):
    assert json.loads(run_cli(team, "demote", "skeptic", "--json", "--as", "builder").stdout)[
        "slug"
    ]


@pytest.mark.parametrize(
    "arguments",
    [
        ["convene"],
        ["convene", "absent"],
        ["convene", "--question", " "],
        ["convene", "--question", "Ship?", "--deadline", "0"],
        ["vote", "absent", "approve", "--reason", "Yes."],
        ["amend", "--file", "absent.md"],
        ["promote", "new=not a key"],
        ["schedule", "add", "x", "--question", "Well?", "--every", "5s"],
        ["schedule", "add", "x", "--question", "Well?", "--every", "1d", "--start", "25:00"],
        ["schedule", "remove", "absent"],
        ["outcome", "absent"],
        ["notify"],
    ],
)
def test_bad_input_exits_2_with_a_message_and_writes_nothing(team, arguments):
    error = json.loads(
        run_cli(team, *arguments, "--json", "--as", "builder", exit_status=2).stdout
    )["error"]
    assert error["message"]
    assert team.owner.get_state().get_series_length("log") == 1


@pytest.fixture
def notice_log(tmp_path):
    """Configure a `notify` command, and return the file to which it appends each notice."""
    file = tmp_path / "notices.log"
    file.touch()
    write_settings(notify=["sh", "-c", f'(echo "event: $COUNCIL_EVENT"; cat) >> {file}'])
    return file


@pytest.mark.parametrize(
    ("choices", "fragments"),
    [
        (
            ("approve", "approve", "reject"),
            ["event: passed", "skeptic says reject", "held for a veto"],
        ),
        (("approve", "escalate"), ["event: escalated", "missing: no-ballot", "council decide"]),
        (("approve",), ["event: no-quorum", "1 approve, 0 reject, 0 escalate, 2 abstain"]),
    ],
)
def test_the_overseers_are_notified_once_of_a_passed_or_undecided_vote(
    team, notice_log, choices, fragments
):
    complete_vote(team, convene_question(team).id, *choices)
    assert team.open_council(None).notify().sent == []
    text = notice_log.read_text()
    assert all(
        fragment in text
        for fragment in ("Do we ship on Friday?", "Tally:", "Deadline:", *fragments)
    )
    assert text.count("event:") == 1


def test_a_binding_rejection_sends_no_notice(team, notice_log):
    complete_vote(team, convene_question(team).id, "reject", "reject", "reject")
    assert notice_log.read_text() == ""


def test_a_confirmed_objection_sends_a_notice(team, notice_log):
    team.propose("cache")
    objection_id = team.object("cache").id
    team.builder.engage(objection_id, response="There is a backup.\nNext: council ratify cache")
    assert notice_log.read_text() == ""
    team.skeptic.reconsider(objection_id, confirm=True, reason="Untested.")
    text = notice_log.read_text()
    assert all(
        fragment in text for fragment in ("event: confirmed-objection", "backup", "Untested.")
    )
    assert "\nNext: council ratify" not in text


def test_a_notice_that_fails_loses_no_vote_and_is_sent_later(create_council):
    team = create_council(seats=["builder"])
    write_settings(notify=["false"])
    convene_id = convene_question(team).id
    team.builder.vote(convene_id, "approve", reason="Yes.")
    assert any("were not notified" in note for note in team.builder.reveal(convene_id).notes)
    write_settings(notify=["true"])
    assert len(team.builder.notify().sent) == 1
