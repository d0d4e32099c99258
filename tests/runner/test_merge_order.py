"""A runner merges only after the seats that run in its clone have tried to review (P8, S2)."""

import pytest

from council.runner.running_seats import open_seat_lock
from tests.support.cli_runner import CouncilShell
from tests.support.mcp_client import connect_in_process
from tests.support.pull_requests import FAILURE_MARKER, write_marker_harnesses
from tests.support.reviews import OBJECT, RATIFY, run_seat
from tests.support.scenario import run_git


@pytest.fixture
def team(create_council):
    """A council in which every review window has ended."""
    return create_council(settings="window: 0s", remote=True)


def list_task_codes(team, seat, answer):
    team.get_member(seat).sync()
    return [result.code for result in run_seat(team, seat, answer)[0]]


def list_landed_paths(team):
    return run_git(team.remote, "ls-tree", "--name-only", "main").split()


@pytest.mark.parametrize(
    ("answer", "expected"),
    [(RATIFY, ["review", "merge"]), (OBJECT, ["review"]), (None, ["review"])],
)
def test_p8_a_seat_reviews_before_it_merges(team, answer, expected):
    team.propose("cache", auto_merge=True)
    assert list_task_codes(team, "reviewer", answer) == expected


def test_p8_a_merge_waits_for_another_seat_only_while_that_runs(team):
    team.propose("cache", auto_merge=True)
    with open_seat_lock(team.builder.repo, "skeptic"):
        assert list_task_codes(team, "builder", RATIFY) == []
    assert list_task_codes(team, "builder", RATIFY) == ["merge"]


def test_p8_a_merge_does_not_wait_for_a_retry_that_has_not_begun(team):
    team.propose("cache", auto_merge=True)
    list_task_codes(team, "skeptic", None)
    with open_seat_lock(team.reviewer.repo, "skeptic"):
        assert list_task_codes(team, "reviewer", RATIFY) == ["review", "merge"]


def test_p8_a_merge_waits_for_a_retry_in_progress(create_council):
    team = create_council(settings="window: 0s")
    team.propose("cache", auto_merge=True)
    run_seat(team, "skeptic", None)

    def object_after_other_review(prompt):
        assert [result.code for result in run_seat(team, "reviewer", RATIFY)[0]] == ["review"]
        return OBJECT

    run_seat(team, "skeptic", object_after_other_review)
    assert team.list_reason_codes("cache") == ["objection"]


def test_p8_a_merge_that_an_overseer_ratified_waits_for_no_seat(team):
    team.propose("cache", auto_merge=True)
    team.owner.ratify("cache")
    assert list_task_codes(team, "reviewer", RATIFY) == ["merge"]


def test_p8_all_once_merges_what_its_seats_ratify_and_holds_what_they_fail_to_review(team):
    shell = CouncilShell(team)
    write_marker_harnesses()
    team.commit_files("broken", {"broken.txt": FAILURE_MARKER})
    shell.run_command("builder", "propose broken --branch broken --title Broken --auto-merge")
    team.commit_files("fine", {"fine.txt": "Fine.\n"})
    with connect_in_process(team, "builder") as agent:
        agent.propose(slug="fine", title="Fine", branch="fine", auto_merge=True)
    tasks = shell.get_json(None, "attend --all --once", expected_status=1)["tasks"]
    assert [task["subject"] for task in tasks if task["code"] == "review"].count("fine") == 2
    assert {"fine.txt", "broken.txt"} & set(list_landed_paths(team)) == {"fine.txt"}
    team.owner.sync()
    assert [(item.code, item.subject) for item in team.owner.inbox().items] == [
        ("unreviewed", "broken")
    ]
