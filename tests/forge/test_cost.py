"""What starts a billed job, and how many requests an audit makes."""

import pytest

from benchmarks import billed_jobs
from benchmarks.workflow_model import Event, count_jobs
from council.record.verdict_trailer import NO_VERDICT_TRAILER
from council.services.auto_merge import merge_if_clear
from tests.support.reviews import OBJECT, run_seat
from tests.support.scenario import run_git

UNCITED_OBJECTION = OBJECT | {"line": "zzzz qqqq"}


def has_trailer(team):
    return NO_VERDICT_TRAILER in run_git(team.github.bare, "log", "-1", "--format=%B", "council")


def build_comment_event(body, is_pull_request=True):
    payload = {"action": "created", "issue": {"pull_request": is_pull_request}}
    return Event(0, "issue_comment", payload | {"comment": {"body": body}})


def test_a_week_costs_the_number_of_jobs_in_the_manual():
    totals = [billed_jobs.count_week_jobs(False, is_idle).total() for is_idle in (False, True)]
    assert totals == [294, 14]


def test_the_variable_restores_the_hourly_check():
    variables = {"COUNCIL_HOURLY": "true"}
    assert count_jobs(billed_jobs.read_workflows(), [], 24, variables)["check"] == 25


@pytest.mark.parametrize(
    ("event", "expected_jobs"),
    [
        (Event(0, "push", {"head_commit": {"message": "Objection"}}, "council"), ["check"]),
        (Event(0, "push", {"head_commit": {"message": NO_VERDICT_TRAILER}}, "council"), []),
        (Event(0, "push", {"head_commit": {"message": NO_VERDICT_TRAILER}}), ["check", "audit"]),
        (Event(0, "push", {}, "v1.0", "tag"), ["audit"]),
        (Event(0, "pull_request", {"action": "closed"}), ["check"]),
        (Event(0, "pull_request", {"action": "edited", "changes": {"body": True}}), []),
        (
            Event(0, "pull_request", {"action": "edited", "changes": {"base": 1, "body": 1}}),
            ["check"],
        ),
        (Event(0, "pull_request_review", {"action": "submitted"}), ["check"]),
        (Event(0, "merge_group"), ["check"]),
        (Event(0, "workflow_dispatch"), ["check"]),
        (Event(0, "schedule", {"schedule": "23 * * * *", "repository": {"private": 0}}), ["check"]),
        (build_comment_event("/council hold"), ["check"]),
        (build_comment_event("/council hold", is_pull_request=False), []),
        (build_comment_event("Looks fine."), []),
        (build_comment_event("<!-- council/gate --> /council lift"), []),
    ],
)
def test_an_event_starts_only_the_jobs_that_it_needs(event, expected_jobs):
    assert list(count_jobs(billed_jobs.read_workflows(), [event])) == expected_jobs


def test_the_client_writes_the_trailers_that_the_simulation_assumes(create_github_council):
    team, results = create_github_council("window: 1d"), {}
    actions = {
        "propose": lambda: team.propose("add-cache"),
        "first-ratify": lambda: team.reviewer.ratify("add-cache"),
        "object": lambda: team.object("add-cache"),
        "engage": lambda: team.builder.engage(results["object"].id, response="It has a flag."),
        "withdraw": lambda: team.skeptic.reconsider(
            results["object"].id, withdraw=True, reason="Ok."
        ),
        "ratify": lambda: team.skeptic.ratify("add-cache"),
        "merge": lambda: (team.run_check(), team.builder.merge("add-cache")),
        "observe": lambda: team.builder.observe("A note."),
    }
    for step in (*billed_jobs.OBJECTED_STORY, "observe"):
        results[step] = actions[step]()
        assert has_trailer(team) == (step in billed_jobs.NEUTRAL_STEPS), step
    assert team.github.dispatches == []


def test_an_observation_does_not_hide_an_objection_in_the_same_push(create_github_council):
    team = create_github_council()
    team.propose("add-cache")
    with team.open_council("skeptic") as skeptic:
        skeptic.sync()
        skeptic.sync_enabled = False
        skeptic.object("add-cache", line="Safety", reason="No way back.")
        skeptic.observe("A note.")
        assert len(skeptic.sync().sent) == 2
    assert not has_trailer(team)


def test_a_write_from_a_workflow_dispatches_the_gate(create_github_council, monkeypatch):
    team = create_github_council()
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    team.propose("add-cache")
    team.builder.observe("A note.")
    assert team.github.dispatches == ["council"]


def test_p8_a_runner_dispatches_the_gate_once_when_a_window_ends(create_github_council):
    team = create_github_council("window: 1h")
    team.propose("add-cache", auto_merge=True)
    assert team.check_states() == ["pending"]
    team.github.advance_clock(hours=2)
    team.reviewer.now = team.github.get_time
    assert [merge_if_clear(team.reviewer, "add-cache") for _ in range(2)] == [None, None]
    assert team.github.dispatches == ["council"]


def test_g8_an_audit_of_recent_days_reads_only_recent_pushes(create_github_council):
    team = create_github_council()
    github = team.github
    github.activity["refs/heads/council"] *= 300
    team.builder.observe("A note.")
    github.advance_clock(seconds=5)
    team.set_branch("main", team.commit_files("old", {"old.txt": "x"}))
    github.advance_clock(days=40)
    recent_commit = team.commit_files(
        "recent", {"recent.txt": "x"}, start_point=github.get_tip("main")
    )
    team.set_branch("main", recent_commit)
    github.calls.clear()
    assert [finding.commit for finding in team.reviewer.audit(days=1).findings] == [recent_commit]
    assert not any("after" in call.query for call in github.calls)
    assert len(team.reviewer.audit(days=100).findings) == 2


@pytest.mark.parametrize("answer", [None, UNCITED_OBJECTION], ids=["failed", "uncited"])
def test_s2_a_review_that_blocks_an_identical_proposal_starts_a_check(
    create_github_council, answer
):
    team, files = create_github_council(), {"cache.txt": "A cache.\n"}
    team.propose("first", files)

    def replace_proposal(_):
        if "second" not in team.builder.get_state().proposals:
            team.builder.withdraw("first", reason="It is filed again.")
            team.propose("second", files)
        return answer

    run_seat(team, "reviewer", replace_proposal)
    assert team.list_reason_codes("second") == ["unreviewed"]
    messages = run_git(team.github.bare, "log", "--format=%B", "--grep=^Review ", "council")
    assert messages.startswith("Review ")
    assert NO_VERDICT_TRAILER not in messages
