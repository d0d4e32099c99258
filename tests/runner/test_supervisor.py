"""`attend --all`, and the exit status of `attend --once`."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import psutil
import pytest

from council.errors import BadInput
from stubs.harnesses import write_settings
from tests.support.cli_runner import CouncilShell
from tests.support.polling import wait_until
from tests.support.pull_requests import FAILURE_MARKER, write_marker_harnesses


def find_runner(seat):
    children = psutil.Process().children()
    running = (child for child in children if child.status() != psutil.STATUS_ZOMBIE)
    return next((child for child in running if f"--as={seat}" in child.cmdline()), None)


def test_once_exits_with_1_only_if_a_task_failed(team):
    shell = CouncilShell(team)
    write_marker_harnesses()
    team.propose("fine")
    shell.run_command("reviewer", "attend --once")
    team.propose("broken", {"broken.txt": FAILURE_MARKER})
    (task,) = shell.get_json("reviewer", "attend --once", expected_status=1)["tasks"]
    assert task["failed"]


def test_all_once_reruns_a_seat_that_must_answer_another(team):
    write_marker_harnesses(["builder", "reviewer", "nobody"])
    team.propose("cache")
    team.object("cache", by="reviewer")
    result = CouncilShell(team).run_command(None, "attend --all --once")
    assert "nobody: Not started: it is not a seat." in result.stderr
    assert "builder: engage" in result.stderr
    assert "reviewer: reconsider" in result.stderr


def test_all_once_fails_if_one_seat_cannot_run_and_still_runs_the_others(team, private_home):
    write_marker_harnesses(["reviewer", "skeptic"])
    team.propose("cache")
    next(private_home.rglob("keys/skeptic")).write_text("Not a key.\n")
    tasks = CouncilShell(team).get_json(None, "attend --all --once", expected_status=1)["tasks"]
    outcomes = {(task["code"], task["subject"], task["failed"]) for task in tasks}
    assert outcomes == {("review", "cache", False), ("runner", "skeptic", True)}


def test_all_restarts_a_killed_runner_and_stops_it_when_cancelled(team):
    write_marker_harnesses(["reviewer"])
    cancel, lines = Event(), []

    def run_supervisor():
        with type(team.reviewer).open(team.path) as council:
            council.attend(all=True, cancel=cancel, log=lambda _, line: lines.append(line))

    with ThreadPoolExecutor() as executor:
        supervisor = executor.submit(run_supervisor)
        try:
            wait_until(lambda: find_runner("reviewer")).kill()
            wait_until(lambda: lines)
            team.propose("cache")
            wait_until(lambda: any("ratified" in line for line in lines))
        finally:
            cancel.set()
        supervisor.result()
    assert lines[0] == "The runner was killed by signal 9. It restarts in 1 s."
    assert find_runner("reviewer") is None


def test_all_needs_a_configured_seat(team):
    write_settings()
    with pytest.raises(BadInput, match="No seat has both"):
        team.reviewer.attend(all=True)
