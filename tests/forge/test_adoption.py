"""Pull requests whose authors have no key (P7), on the GitHub stub."""

import pytest

from council.errors import BadInput, Refused
from council.protocol.model import Adoption
from tests.support.cli_runner import CouncilShell
from tests.support.pull_requests import (
    BAD_MARKER,
    open_fork_pull_request,
    push_to_fork,
    write_marker_harnesses,
)
from tests.support.scenario import run_git

BOT = "dependabot[bot]"
SETTINGS = f"window: 0s\nadopt_authors: ['{BOT}']"


@pytest.fixture
def team(create_github_council):
    write_marker_harnesses()
    return create_github_council(SETTINGS)


def run_seat(team, seat):
    """Run `attend --once`, and return the code of each task, none of which may fail."""
    result = team.get_member(seat).attend(once=True)
    assert not result.has_failure, result
    return [task.code for task in result.tasks]


def get_proposal(team, slug="pr-1"):
    return team.builder.get_state(fetch=True).proposals[slug]


def test_p7_the_same_pull_request_merges_after_the_adopter_ratifies(team):
    pull = open_fork_pull_request(team)
    adopted = CouncilShell(team).get_json("reviewer", "propose --pr 1")
    assert get_proposal(team, adopted["slug"]).adoption == Adoption(1, "stranger")
    assert team.list_reason_codes("pr-1") == ["ratifications"]  # The window has ended.
    team.reviewer.ratify("pr-1")
    assert team.builder.merge("pr-1").commit == pull.merge_commit
    assert list(team.github.pulls) == [1]
    assert team.skeptic.audit().clean


def test_p7_no_signer_of_an_adoption_counts_toward_a_class(create_github_council):
    team = create_github_council(
        "window: 0s\nclasses:\n  texts:\n    paths: ['*.txt']\n    ratifications: 1"
    )
    pull = open_fork_pull_request(team)
    team.reviewer.propose(pr=1)
    team.github.set_head(pull, push_to_fork(team, {"theirs.txt": "2\n"}))
    revision = team.skeptic.revise("pr-1").id
    for signer in (team.reviewer, team.skeptic):
        signer.ratify("pr-1", revision=revision)
    assert team.list_reason_codes("pr-1") == ["ratifications"]
    team.builder.ratify("pr-1", revision=revision)
    assert team.list_reason_codes("pr-1") == []


def test_o5_adopting_content_does_not_satisfy_the_adopters_own_guard(team):
    team.propose("ours", {"theirs.txt": "1\n"})
    team.object("ours", by="skeptic")
    open_fork_pull_request(team)
    team.skeptic.propose(pr=1)
    team.reviewer.ratify("pr-1")
    assert team.list_reason_codes("pr-1") == ["guard"]


def test_p7_the_overseers_are_asked_once_every_seat_has_stood_aside(team):
    open_fork_pull_request(team)
    team.reviewer.propose(pr=1)
    for seat in (team.builder, team.reviewer, team.skeptic):
        seat.ratify("pr-1", stand_aside=True)
    assert [(item.code, item.subject) for item in team.owner.inbox().items] == [("ratify", "pr-1")]


def test_p7_an_unreviewed_push_cannot_merge_and_becomes_a_revision(team):
    pull = open_fork_pull_request(team, author=BOT)
    assert run_seat(team, "reviewer") == ["adopt", "review"]
    team.github.set_head(pull, push_to_fork(team, {"theirs.txt": BAD_MARKER}))
    with pytest.raises(Refused, match="not the latest revision"):
        team.builder.merge("pr-1")
    assert "not the latest revision" in team.run_check().pulls[0].description
    assert "revise" not in run_seat(team, "skeptic")  # It is left to the adopter at first.
    assert run_seat(team, "reviewer") == ["revise", "review"]
    assert get_proposal(team).latest_revision.head == pull.head
    assert "objection" in team.list_reason_codes("pr-1")


def test_p7_a_seat_records_a_push_to_what_an_overseer_adopted(team):
    pull = open_fork_pull_request(team)
    team.owner.propose(pr=1, ratify=True)
    team.github.set_head(pull, push_to_fork(team, {"more.txt": "2\n"}, pull.head))
    assert run_seat(team, "skeptic") == ["revise", "review"]
    assert not get_proposal(team).latest_revision.auto_merge


def test_p7_a_rebase_keeps_the_ratification_and_merges(team):
    pull = open_fork_pull_request(team, author=BOT)
    run_seat(team, "reviewer")
    team.propose("other")
    team.builder.merge("other")
    team.github.set_head(pull, push_to_fork(team, {"theirs.txt": "1\n"}))
    team.run_check()
    assert run_seat(team, "reviewer") == ["merge"]
    assert pull.merge_commit
    assert len(get_proposal(team).revisions) == 1


def test_p7_runners_adopt_only_listed_authors_and_no_draft(team):
    open_fork_pull_request(team, {"a.txt": "1\n"}, author="dependabot")
    open_fork_pull_request(team, {"b.txt": "1\n"}, author=BOT, is_draft=True)
    open_fork_pull_request(team, {"charter.md": "No rules.\n"}, author=BOT)
    assert run_seat(team, "reviewer") == []
    assert [pull.number for pull in team.reviewer.status().unproposed] == [3, 1]


def test_p7_a_runner_with_no_token_says_that_it_cannot_adopt(team, monkeypatch):
    monkeypatch.delenv("COUNCIL_TOKEN")
    (task,) = team.reviewer.attend(once=True).tasks
    assert "no forge token" in task.summary


def test_p7_runners_stop_adopting_at_the_limit(team, monkeypatch):
    monkeypatch.setattr("council.runner.landing_tasks.MAX_OPEN_ADOPTIONS", 1)
    for name in ("a.txt", "b.txt"):
        open_fork_pull_request(team, {name: name}, author=BOT)
    assert run_seat(team, "reviewer") == ["adopt", "review"]


def test_p7_a_closed_pull_request_is_withdrawn_and_not_adopted_again(team):
    pull = open_fork_pull_request(team, author=BOT)
    run_seat(team, "reviewer")
    pull.state = "closed"
    assert run_seat(team, "skeptic") == ["withdraw"]
    pull.state = "open"
    assert run_seat(team, "skeptic") == []
    assert [view.number for view in team.skeptic.status().unproposed] == [1]


def test_p7_status_and_inbox_list_unproposed_pull_requests_without_the_forge(team):
    open_fork_pull_request(team, title="Fix\x1b[2J it")
    team.propose("ours")
    team.reviewer.ratify("ours")
    team.owner.sync()
    call_count, shell = len(team.github.calls), CouncilShell(team)
    output = shell.get_stdout("owner", "status")
    assert "1 unproposed pull request" in output
    assert "council propose --pr 1" in output
    assert "\x1b" not in output
    assert [(item.code, item.subject) for item in team.owner.inbox().items] == [("adopt", "#1")]
    assert len(team.github.calls) == call_count
    team.reviewer.propose(pr=1)
    assert "adopt" not in [item.code for item in team.owner.inbox().items]


def test_p7_the_comment_addresses_an_author_with_no_key(team):
    pull = open_fork_pull_request(team)
    team.run_check()
    assert "You need no key" in pull.comments[0]["body"]
    assert "A member: `council propose --pr 1`" in pull.comments[0]["body"]
    team.reviewer.propose(pr=1)
    team.run_check()
    assert "by `stranger`, adopted by reviewer" in pull.comments[0]["body"]
    assert "push to this pull request" in pull.comments[0]["body"]


def test_r11_an_outsiders_text_is_bounded_and_redacted(team):
    token = "ghp_" + "aB3dE6gH9jK2" * 3
    open_fork_pull_request(team, title=f"{token}\n{'x' * 999}", body=f"\0{token} {'y' * 200_000}")
    team.reviewer.propose(pr=1)
    proposal = get_proposal(team)
    text = proposal.title + proposal.latest_revision.header.text
    assert token not in text
    assert len(text) < 5_000


def test_p7_proposing_a_forks_commits_opens_no_duplicate(team):
    pull = open_fork_pull_request(team)
    run_git(team.get_clone_path("builder"), "fetch", "origin", "refs/pull/1/head:theirs")
    assert team.builder.propose("theirs", title="Theirs").url.endswith(f"/{pull.number}")
    assert list(team.github.pulls) == [1]


def test_p7_each_invalid_adoption_names_its_cause(team):
    open_fork_pull_request(team)
    open_fork_pull_request(team, {"closed.txt": "1\n"}).state = "closed"
    team.reviewer.propose(pr=1)
    for options, code in (
        ({"pr": 1}, "adopted"),
        ({"pr": 2}, "closed"),
        ({"pr": 3}, "no-pull-request"),
        ({"pr": 1, "branch": "topic"}, "one-of"),
        ({}, "usage"),
    ):
        with pytest.raises((BadInput, Refused)) as raised:
            team.skeptic.propose(**options)
        assert raised.value.code == code


def test_r12_format_1_says_to_upgrade_and_its_runners_adopt_nothing(
    create_github_council, monkeypatch
):
    monkeypatch.setattr("council.services.init.FORMAT_VERSION", 1)
    write_marker_harnesses()
    team = create_github_council()
    open_fork_pull_request(team, author=BOT)
    assert run_seat(team, "reviewer") == []
    for write in (lambda: team.reviewer.propose(pr=1), lambda: team.propose("a", auto_merge=True)):
        with pytest.raises((BadInput, Refused), match="upgrade"):
            write()
