"""An overseer's unsigned hold (H3) and Council's drafts (G7), against the GitHub stub."""

import pytest

from council.errors import Refused
from council.forge.client import Feedback, PullRequest
from council.forge.holds import APPROVAL_REPLY_MARKER, build_approval_reply
from council.services.auto_merge import merge_if_clear
from stubs.github_state import ACTIONS_LOGIN
from tests.support.pull_requests import open_fork_pull_request
from tests.support.reviews import OBJECT, run_seat

HANDLE = "the-human"


@pytest.fixture
def team(create_github_council):
    """A council whose clear proposal `add-cache` has the pull request `team.pull`."""
    team = create_github_council()
    team.owner.member_describe("owner", handle=HANDLE.title())
    team.propose("add-cache", auto_merge=True)
    team.pull = team.github.pulls[1]
    return team


def list_replies(pull):
    return [item["body"] for item in pull.comments if APPROVAL_REPLY_MARKER in item["body"]]


def test_h3_the_latest_word_of_the_overseers_handle_decides(team):
    github, pull = team.github, team.pull
    steps = [
        (lambda: github.add_review(pull, "CHANGES_REQUESTED", "stranger"), "success"),
        (lambda: github.add_comment(pull, "> /council hold\n/council holder", HANDLE), "success"),
        (lambda: github.add_review(pull, "CHANGES_REQUESTED", HANDLE), "failure"),
        (lambda: github.add_comment(pull, "/council lift", "builder"), "failure"),
        (lambda: github.add_review(pull, "COMMENTED", HANDLE, "Not yet."), "failure"),
        (lambda: github.add_review(pull, "APPROVED", HANDLE), "success"),
        (lambda: github.add_comment(pull, "Wait.\r\n/Council hold please", HANDLE), "failure"),
        (lambda: github.add_comment(pull, "/council lift", HANDLE), "success"),
        (lambda: github.add_review(pull, "COMMENTED", HANDLE, "/council hold"), "failure"),
    ]
    states = []
    for run_step, _ in steps:
        github.advance_clock(seconds=2)
        run_step()
        states += team.check_states()
    assert states == [expected_state for _, expected_state in steps]


@pytest.mark.parametrize(("login", "state"), [("builder", "failure"), (HANDLE, "success")])
def test_h3_only_its_author_dismisses_a_request_for_changes(team, login, state):
    review = team.github.add_review(team.pull, "CHANGES_REQUESTED", HANDLE)
    team.github.dismiss_review(team.pull, review, login)
    assert team.check_states() == [state]


def test_h3_another_account_cannot_edit_or_delete_a_hold_away(team):
    comment = team.github.add_comment(team.pull, "/council hold", HANDLE)
    comment.update(body="/council lift", editor="builder")
    assert team.check_states() == ["failure"]
    team.github.delete_comment(team.pull, comment, "builder")
    assert team.check_states() == ["failure"]


def test_h3_a_hold_after_a_page_of_comments_counts(team):
    for _ in range(100):
        team.github.add_comment(team.pull, "Noise.", "stranger")
    team.github.add_comment(team.pull, "/council hold", HANDLE)
    assert team.check_states() == ["failure"]


def test_h3_a_hold_follows_the_change_into_a_new_pull_request(team):
    team.github.add_review(team.pull, "CHANGES_REQUESTED", HANDLE)
    team.pull.state = "closed"
    team.github.open_pull_request("", head=team.pull.head)
    assert team.check_states() == ["failure"]


def test_h3_only_an_overseers_later_ratification_lifts_a_hold(team):
    team.owner.ratify("add-cache")
    team.github.advance_clock(seconds=2)
    team.github.add_review(team.pull, "CHANGES_REQUESTED", HANDLE)
    team.github.advance_clock(seconds=2)
    team.reviewer.ratify("add-cache")
    assert team.check_states() == ["failure"]
    assert "`council ratify add-cache --as owner`" in team.pull.comments[0]["body"]
    team.owner.now = team.github.get_time
    team.owner.ratify("add-cache")
    assert team.check_states() == ["success"]


def test_h3_merge_and_auto_merge_refuse_a_hold_behind_a_stale_success(team):
    assert team.check_states() == ["success"]
    team.github.add_comment(team.pull, "/council hold", HANDLE)
    with pytest.raises(Refused, match="owner requested changes"):
        team.builder.merge("add-cache")
    assert merge_if_clear(team.builder, "add-cache") is None
    assert team.pull.merge_commit is None


def test_h3_a_hold_from_before_an_adoption_stands(team):
    pull = open_fork_pull_request(team)
    team.github.add_review(pull, "CHANGES_REQUESTED", HANDLE)
    team.reviewer.propose(pr=pull.number, auto_merge=True)
    team.skeptic.ratify("pr-2")
    with team.use_token("gate"), team.open_council(None) as workflow:
        assert workflow.github_check(auto_merge=True).merged == ["add-cache"]
    assert team.github.get_status_state(pull.head) == "failure"


def test_h3_an_approval_counts_for_nothing_and_gets_one_reply(create_github_council):
    team = create_github_council("window: 1d")
    team.owner.member_describe("owner", handle=HANDLE)
    team.propose("add-cache")
    pull = team.github.pulls[1]
    for login in ("stranger", HANDLE):
        team.github.add_review(pull, "APPROVED", login)
    team.github.advance_clock(seconds=2)
    assert team.check_states() == team.check_states() == ["pending"]
    (reply,) = list_replies(pull)
    assert f"@{HANDLE}" in reply
    assert "`council ratify add-cache --as owner`" in reply


@pytest.mark.parametrize("command", ["object", "veto"])
def test_g7_an_objection_or_veto_makes_a_draft_that_the_check_keeps(team, command):
    if command == "veto":
        team.owner.veto("add-cache", reason="No.")
    else:
        team.object("add-cache")
    assert team.pull.is_draft
    team.run_check()
    assert team.pull.is_draft


def test_g7_an_uncited_objection_makes_a_draft_until_an_overseer_ratifies(team):
    run_seat(team, "reviewer", OBJECT | {"line": "zzzz qqqq"})
    assert team.pull.is_draft
    assert (team.check_states(), team.pull.is_draft) == (["failure"], True)
    team.owner.ratify("add-cache")
    assert (team.check_states(), team.pull.is_draft) == (["success"], False)


@pytest.mark.parametrize("lifter", ["check", "merge"])
def test_g7_councils_draft_is_lifted_once_the_objection_ends(team, lifter):
    team.run_check()
    team.pull.body = body = "A description."
    objection = team.object("add-cache")
    team.skeptic.reconsider(objection.id, withdraw=True, reason="I misread it.")
    assert team.run_check() if lifter == "check" else team.builder.merge("add-cache").commit
    assert (team.pull.is_draft, team.pull.body) == (False, body)


def test_g7_the_authors_own_draft_is_neither_lifted_nor_merged(team):
    team.pull.is_draft = True
    team.skeptic.reconsider(team.object("add-cache").id, withdraw=True, reason="I misread it.")
    assert (team.check_states(), team.pull.is_draft) == (["success"], True)
    with pytest.raises(Refused, match="a draft that Council did not set"):
        team.builder.merge("add-cache")
    assert merge_if_clear(team.builder, "add-cache") is None


def test_g7_an_objection_during_the_lift_restores_the_draft(team):
    team.skeptic.reconsider(team.object("add-cache").id, withdraw=True, reason="I misread it.")

    def object_before_lift(call):
        if call.login == ACTIONS_LOGIN and "ReadyForReview" in str(call.body):
            with team.use_token(""):
                team.object("add-cache", by="reviewer")

    team.github.before_request = object_before_lift
    team.run_check()
    assert team.pull.is_draft


def test_g7_an_objection_stands_with_a_note_if_the_draft_fails(team):
    team.github.inject_fault("graphql", 403)
    result = team.object("add-cache")
    assert result.synced
    assert "was not made a draft" in result.notes[-1]


@pytest.mark.parametrize("is_advisory", [False, True])
def test_h3_merge_refuses_a_hold_on_the_closed_pull_request_of_the_change(team, is_advisory):
    team.set_up_forge(advisory=is_advisory)
    assert team.check_states() == ["success"]
    team.github.add_review(team.pull, "CHANGES_REQUESTED", HANDLE)
    team.pull.state = "closed"
    with pytest.raises(Refused, match="owner requested changes"):
        team.builder.merge("add-cache")
    assert merge_if_clear(team.builder, "add-cache") is None
    team.github.advance_clock(seconds=2)
    team.github.add_comment(team.github.pulls[2], "/council lift", HANDLE)
    assert team.builder.merge("add-cache").commit


def test_h3_a_reply_answers_an_approval_of_the_same_second(create_council):
    team = create_council()
    team.owner.member_describe("owner", handle=HANDLE)
    team.propose("cache")
    state, verdict, now = team.owner.get_state(), team.owner.gate("cache"), team.get_current_time()
    pull = PullRequest(
        1, verdict.head, "main", "cache", feedback=[Feedback(HANDLE, now, "approval")]
    )
    reply = build_approval_reply(state, verdict, pull, ACTIONS_LOGIN)
    assert "is not a ratification" in reply
    pull.feedback.insert(0, Feedback(ACTIONS_LOGIN, now, "comment", reply))
    assert build_approval_reply(state, verdict, pull, ACTIONS_LOGIN) == ""
