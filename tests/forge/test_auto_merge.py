"""Proposals that ask to be merged once clear (P8)."""

import pytest

from council.errors import Refused
from tests.support.cli_runner import CouncilShell
from tests.support.pull_requests import write_marker_harnesses


def run_merging_check(team):
    with team.use_token("gate"), team.open_council(None) as workflow:
        return workflow.github_check(auto_merge=True)


def list_merged_slugs(seat):
    return [task.subject for task in seat.attend(once=True).tasks if task.code == "merge"]


def test_p8_a_runner_merges_when_the_window_ends_only_what_asked_for_it(create_council):
    team = create_council(settings="window: 1h")
    write_marker_harnesses()
    team.propose("asked", auto_merge=True)
    team.propose("plain")
    assert list_merged_slugs(team.reviewer) == []
    team.advance_clock("2h")
    assert list_merged_slugs(team.reviewer) == ["asked"]
    assert (team.list_reason_codes("asked"), team.list_reason_codes("plain")) == (["landed"], [])


def test_p8_a_revision_keeps_the_setting_and_changing_it_keeps_ratifications(create_council):
    team = create_council()
    shell = CouncilShell(team)

    def get_latest_revision():
        return team.builder.get_state().proposals["cache"].latest_revision

    team.propose("cache", auto_merge=True)
    team.commit_files("cache", {"cache.txt": "2\n"})
    revision_id = shell.get_json("builder", "revise cache")["id"]
    assert get_latest_revision().auto_merge
    team.owner.ratify("cache", revision=revision_id)
    with pytest.raises(Refused, match="Only builder may revise"):
        team.reviewer.revise("cache", auto_merge=False)
    assert shell.get_json("builder", "revise cache --no-auto-merge")["kind"] == "auto-merge"
    assert not get_latest_revision().auto_merge
    assert team.list_reason_codes("cache") == []


def test_p8_the_workflow_merges_in_dependency_order_and_skips_what_is_blocked(
    create_github_council,
):
    team = create_github_council()
    team.propose("first", auto_merge=True)
    team.propose("second", auto_merge=True, after="first")
    team.propose("rival", {"first.txt": "Other text.\n"}, auto_merge=True)
    team.propose("objected", auto_merge=True)
    team.object("objected")
    assert team.run_check().merged == []
    result = run_merging_check(team)
    assert (result.merged, result.problems) == (["first", "second"], [])
    assert [pull.state for pull in result.pulls] == ["failure", "failure"]
    assert team.reviewer.audit().clean


def test_p8_a_refused_merge_is_reported_and_revokes_no_status(create_github_council):
    team = create_github_council()
    team.propose("cache", auto_merge=True)
    team.github.inject_fault("PUT .*/merge", 405, times=3)
    result = run_merging_check(team)
    assert (result.merged, [pull.state for pull in result.pulls]) == ([], ["success"])
    assert "Could not merge `cache`" in result.problems[0]


def test_p8_a_runner_does_not_reopen_a_closed_pull_request(create_github_council):
    team = create_github_council()
    write_marker_harnesses()
    team.propose("cache", auto_merge=True)
    team.github.pulls[1].state = "closed"
    (task,) = team.builder.attend(once=True).tasks
    assert (task.code, task.failed, list(team.github.pulls)) == ("merge", True, [1])


def test_p8_a_runner_notes_what_the_workflow_merged(create_github_council):
    team = create_github_council()
    write_marker_harnesses()
    team.propose("cache", auto_merge=True)
    run_merging_check(team)
    assert team.builder.attend(once=True).tasks == []
    assert team.builder.get_state().proposals["cache"].latest_revision.landed
