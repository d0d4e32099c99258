"""Seats' reviews of an adopted pull request, whose adopter reviews too (P7, S2, S3)."""

import pytest

from tests.support.pull_requests import open_fork_pull_request
from tests.support.reviews import OBJECT, RATIFY, run_seat


@pytest.fixture
def team(create_github_council):
    team = create_github_council()
    open_fork_pull_request(team)
    team.reviewer.propose(pr=1)
    return team


def list_overseer_items(team):
    team.owner.sync()
    return [(item.code, item.slug) for item in team.owner.inbox().items]


def test_p7_the_adopter_is_not_told_that_it_wrote_the_change(team):
    _, (prompt,) = run_seat(team, "reviewer", RATIFY)
    assert "title, by a non-member whose pull request reviewer adopted" in prompt
    assert team.list_reason_codes("pr-1") == []


def test_s2_the_adopters_failed_review_reaches_the_overseers(team):
    run_seat(team, "reviewer", None)
    assert team.list_reason_codes("pr-1") == ["ratifications", "unreviewed"]
    assert list_overseer_items(team) == [("unreviewed", "pr-1")]


def test_s2_the_adopters_reading_lifts_the_hold_and_is_no_ratification(team):
    team.skeptic.sync()
    run_seat(team, "skeptic", None)
    run_seat(team, "reviewer", RATIFY | {"verdict": "stand-aside"})
    assert team.list_reason_codes("pr-1") == ["ratifications"]


def test_h1_the_adopters_objection_reaches_the_overseers_since_nobody_answers_it(team):
    run_seat(team, "reviewer", OBJECT)
    assert list_overseer_items(team) == [("decide", "pr-1")]
    team.owner.decide("pr-1", uphold=True, reason="It is unsafe.")
    assert list_overseer_items(team) == []
