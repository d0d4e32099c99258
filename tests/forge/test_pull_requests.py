"""Pull request operations of members and the scheduled workflow, against the GitHub stub."""

import pytest

from council.errors import BadInput, Refused, Unfinished
from council.forge import pull_requests
from stubs.github_state import ACTIONS_LOGIN
from tests.support.scenario import run_git


@pytest.fixture
def zero_timeouts(monkeypatch):
    monkeypatch.setattr(pull_requests, "STATUS_TIMEOUT_SECONDS", 0)
    monkeypatch.setattr(pull_requests, "HEAD_TIMEOUT_SECONDS", 0)


def test_propose_opens_one_pull_request_and_leaves_the_workflow_to_the_push(create_github_council):
    team = create_github_council()
    result = team.propose("add-cache", title="Add a cache", description="Fixes #1, @someone")
    (create_call,) = [call for call in team.github.writes if call.path.endswith("/pulls")]
    assert (create_call.body["title"], result.url[-7:]) == ("Add a cache", "/pull/1")
    assert create_call.body["body"].endswith("> Fixes `#1`, `@someone`")
    head = team.commit_files("add-cache", {"more.txt": "more"})
    assert team.builder.revise("add-cache").url == result.url
    assert [pull.head for pull in team.github.pulls.values()] == [head]
    assert team.github.dispatches == []


def test_an_offline_proposal_gets_its_pull_request_at_sync(create_github_council):
    team = create_github_council()
    team.commit_files("add-cache", {"cache.txt": "text"})
    team.github.calls.clear()
    with team.open_council("builder", sync=False) as builder:
        builder.propose("add-cache", title="Add a cache", branch="add-cache")
        assert team.github.calls == []
        assert "/pull/1" in builder.sync().notes[-1]


def test_a_revision_with_a_new_target_retargets_the_pull_request(create_github_council):
    team = create_github_council("window: 0s\ngoverned: [dev]")
    team.propose("add-cache")
    team.builder.revise("add-cache", target="dev")
    assert [(pull.target, pull.state) for pull in team.run_check().pulls] == [("dev", "success")]


def test_propose_without_a_token_returns_the_compare_url(create_github_council):
    team = create_github_council()
    team.github.calls.clear()
    with team.use_token(""):
        assert team.propose("first").notes[-1].endswith("/acme/widgets/compare/main...first")
    assert team.github.writes == []


def test_propose_succeeds_with_a_note_when_the_forge_is_down(create_github_council):
    team = create_github_council()
    team.github.inject_fault("", 503, times=99)
    result = team.propose("second")
    assert result.synced
    assert result.notes[-1].startswith("Open its pull request yourself.")


def test_object_wait_returns_once_the_status_is_a_failure(create_github_council):
    team = create_github_council()
    team.propose("add-cache")
    team.run_check()
    result = team.object("add-cache", wait=True)
    assert team.github.get_status_state(team.github.pulls[1].head) == "failure"
    assert result.url.endswith("/pull/1")


@pytest.mark.parametrize("merged", [False, True])
def test_object_wait_raises_if_the_status_never_becomes_a_failure(
    create_github_council, zero_timeouts, merged
):
    team = create_github_council()
    team.propose("add-cache")
    team.run_check()
    team.is_workflow_paused = True
    if merged:
        github = team.github
        github.before_request = lambda call: call.path.endswith("pulls/1") and merge_once()

        def merge_once():
            github.before_request = lambda call: None
            github.merge_pull_request(github.pulls[1], "builder")

    with pytest.raises(Refused, match="merged first" if merged else "not red") as raised:
        team.object("add-cache", wait=True)
    assert "is on the record" in raised.value.message
    assert "objection" in team.list_reason_codes("add-cache")


def test_object_wait_raises_if_the_pull_request_was_already_merged(create_github_council):
    team = create_github_council()
    team.propose("add-cache")
    team.run_check()
    team.github.merge_pull_request(team.github.pulls[1], "builder", squash=True)
    with pytest.raises(Refused, match="merged first"):
        team.object("add-cache", wait=True)


def test_object_wait_reports_a_closed_pull_request(create_github_council):
    team = create_github_council()
    team.propose("add-cache")
    team.run_check()

    def close_pull_request(call):
        if call.path.endswith("pulls/1"):
            team.github.pulls[1].state = "closed"

    team.github.before_request = close_pull_request
    assert "no open pull request" in team.object("add-cache", wait=True).notes[-1]


def test_merge_refuses_a_pull_request_that_was_retargeted_while_it_waited(
    create_github_council, monkeypatch
):
    team = create_github_council()
    team.set_branch("other", team.github.get_tip("main"))
    team.propose("add-cache")
    pull, run_check = team.github.pulls[1], team.run_check
    monkeypatch.setattr(team, "run_check", lambda: (run_check(), setattr(pull, "target", "other")))
    with pytest.raises(Refused, match="no longer"):
        team.builder.merge("add-cache")
    assert pull.merge_commit is None


def test_merge_rechecks_the_record_after_waiting_for_the_status(create_github_council, monkeypatch):
    team = create_github_council()
    team.propose("add-cache")
    run_check = team.run_check
    monkeypatch.setattr(team, "run_check", lambda: (run_check(), team.object("add-cache")))
    with pytest.raises(Refused, match="skeptic objects"):
        team.builder.merge("add-cache")
    assert team.github.get_status_state(team.github.pulls[1].head) == "success"
    assert team.github.pulls[1].merge_commit is None


def test_merge_refuses_a_head_that_changes_during_the_merge_request(create_github_council):
    team = create_github_council()
    team.propose("add-cache")
    extra_commit = team.commit_files(
        "other", {"extra.txt": "x"}, start_point=team.github.get_tip("add-cache")
    )
    team.set_branch("other", extra_commit)
    team.github.post_status(extra_commit, "success", ACTIONS_LOGIN)

    def push_extra_commit(call):
        if call.method == "PUT":
            run_git(team.github.bare, "update-ref", "refs/heads/add-cache", extra_commit)

    team.github.before_request = push_extra_commit
    with pytest.raises(Refused, match="Head branch was modified"):
        team.builder.merge("add-cache")
    assert team.github.pulls[1].merge_commit is None


def test_merge_raises_if_no_status_is_posted(create_github_council, zero_timeouts):
    team = create_github_council()
    team.propose("add-cache")
    team.is_workflow_paused = True
    with pytest.raises(Unfinished, match="was never posted"):
        team.builder.merge("add-cache")


def test_g3_a_member_and_the_schedule_publish_through_a_pull_request(create_github_council):
    team = create_github_council()
    team.propose("add-cache")
    team.builder.merge("add-cache", squash=True)
    assert team.reviewer.publish().commit == team.github.get_tip("main")

    team.reviewer.observe("Something new.")
    team.is_workflow_paused = True
    team.github.inject_fault(
        "PUT .*/merge", 405, body={"message": "Squash merges are not allowed."}
    )
    with team.use_token("gate"), team.open_council(None) as workflow:
        assert workflow.github_publish().commit == team.github.get_tip("main")
        assert workflow.github_publish().notes == ["It is up to date already."]
    assert team.github.get_tip("council") in run_git(
        team.github.bare, "show", "main:state/record.md"
    )
    assert [pull.comments for pull in team.github.pulls.values()][1:] == [[], []]
    audit = team.skeptic.audit()
    assert (audit.clean, audit.witnessed, audit.landings) == (True, True, 3)


def test_g8_server_timestamps_distinguish_a_late_objection_from_a_direct_push(
    create_github_council,
):
    team = create_github_council()
    team.propose("add-cache")
    team.run_check()
    team.github.merge_pull_request(team.github.pulls[1], "builder")
    team.github.advance_clock(minutes=1)
    team.object("add-cache")
    assert team.reviewer.audit().findings == []
    team.set_branch("main", team.commit_files("direct", {"direct.txt": "x"}))
    (finding,) = team.reviewer.audit().findings
    assert finding.code == "bypass"
    assert finding.message.endswith("builder pushed it while council/gate was absent.")


def test_recording_a_landing_reads_only_the_latest_pushes(create_github_council):
    team = create_github_council()
    first = team.github.get_tip("council")
    team.github.detect_pushes()
    team.github.activity["refs/heads/council"] *= 500
    team.github.advance_clock(
        seconds=5
    )  # Pushes in the same second as the merge would all be read.
    for number in range(3):
        team.builder.observe(f"Note {number}.")
    team.propose("add-cache")
    team.github.calls.clear()
    team.builder.merge("add-cache")
    assert team.github.activity["refs/heads/council"][-1]["after"] == first
    assert not any("after" in call.query for call in team.github.calls)
    assert team.builder.get_state().proposals["add-cache"].latest_revision.landed


def test_g8_the_audit_fails_when_the_forge_is_down(create_github_council):
    team = create_github_council()
    team.propose("add-cache")
    team.builder.merge("add-cache")
    team.github.inject_fault("activity", 502, times=99)
    with pytest.raises(Unfinished):
        team.reviewer.audit()
    assert team.reviewer.observe("A member can still write.").synced


def test_check_requires_a_forge(team):
    with pytest.raises(BadInput, match="not on a forge"):
        team.builder.github_check()


def test_check_requires_a_token(create_github_council):
    hosted_team = create_github_council()
    with hosted_team.use_token(""), pytest.raises(BadInput, match="COUNCIL_TOKEN"):
        hosted_team.builder.github_check()
