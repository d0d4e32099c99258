"""`github check`, against the GitHub stub."""

from collections import Counter
from datetime import timedelta

import pytest

from council.enforcement.evaluator import Evaluator
from council.errors import CouncilError
from council.protocol.kinds.distillations import ObservationEntry
from stubs.github_state import ACTIONS_LOGIN
from tests.support.record import expect_error
from tests.support.scenario import CHARTER_LINE, run_git


def get_comment_body(team, number=1):
    (comment,) = team.github.pulls[number].comments
    return comment["body"]


def list_posted_states(team):
    return [call.body["state"] for call in team.github.writes if "/statuses/" in call.path]


def open_fork_pull_request(team, head, target="main"):
    """Open a pull request whose head is on no branch, as a fork's is."""
    run_git(team.get_clone_path("builder"), "push", "origin", f"{head}:refs/forks/{head}")
    return team.github.open_pull_request("", target, head)


def test_one_comment_is_updated_at_each_step_of_an_objection(create_github_council):
    team = create_github_council(handle={"owner": "the-human"})
    team.propose("add-cache")
    team.reviewer.ratify("add-cache")
    assert team.check_states() == ["success"]
    assert "**Ratified:** reviewer\n\n**Silent:** skeptic" in get_comment_body(team)

    entry_id = team.object("add-cache").id
    assert team.check_states() == ["failure"]
    for part in (
        "> It cannot be undone.",
        CHARTER_LINE,
        f"builder: `council engage {entry_id[:10]}",
    ):
        assert part in get_comment_body(team)
    assert "@" not in get_comment_body(team)

    team.builder.engage(entry_id, response="There is a flag.")
    team.skeptic.reconsider(entry_id, confirm=True, reason="A flag is not enough.")
    assert team.check_states() == ["failure"]
    for part in ("(@the-human): an objection waits", "> There is a flag.", "> A flag is not"):
        assert part in get_comment_body(team)

    team.owner.decide(entry_id, proceed=True, reason="The flag will do.")
    assert team.check_states() == ["success"]
    assert "with the dissent noted" in get_comment_body(team)
    assert "@" not in get_comment_body(team)


@pytest.mark.parametrize(
    ("choice", "message"), [("approve", "the vote has passed"), ("escalate", "gave no verdict")]
)
def test_the_comment_mentions_overseers_when_a_vote_passes_or_escalates(
    create_github_council, choice, message
):
    settings = "window: 0s\nclasses: {big: {paths: [big.txt], vote: ordinary}}"
    team = create_github_council(settings, handle={"owner": "the-human"}, seats=["builder"])
    team.propose("big")
    entry_id = team.builder.convene("big", wait=False).id
    team.builder.vote(entry_id, choice, reason="So I think.")
    team.builder.reveal(entry_id)
    team.builder.close(entry_id)
    assert team.check_states() == ["pending"]
    assert "@the-human" in get_comment_body(team)
    assert message in get_comment_body(team)
    assert f"1 {choice}" in get_comment_body(team)
    assert ("> So I think." in get_comment_body(team)) == (choice != "approve")


def test_the_comment_mentions_overseers_when_a_change_proceeds_without_them(create_github_council):
    settings = "window: 0s\nhold: 0s\nconfirmed_objection: proceed\n"
    settings += "classes: {big: {paths: [big.txt], vote: ordinary}}"
    team = create_github_council(
        settings, handle={"owner": "the-human"}, seats=["builder"], observers=["guest"]
    )
    team.propose("big")
    entry_id = team.builder.convene("big", wait=False).id
    team.builder.vote(entry_id, "approve", reason="So I think.")
    team.builder.reveal(entry_id)
    entry_id = team.object("big", by="guest").id
    team.builder.engage(entry_id, response="There is a flag.")
    team.guest.reconsider(entry_id, confirm=True, reason="A flag is not enough.")
    assert team.check_states() == ["success"]
    assert "(@the-human): the vote has passed; an objection was confirmed" in get_comment_body(team)


def test_an_escalated_intent_names_an_overseer_without_a_handle_but_mentions_nobody(
    create_github_council,
):
    team = create_github_council()
    entry_id = team.reviewer.distill(
        to="builder", objective="Go faster.", escalate_if="It costs."
    ).id
    team.propose("add-cache", implements=entry_id)
    team.builder.escalate(entry_id, reason="It costs.")
    team.run_check()
    assert "(owner): the intent behind it has been escalated" in get_comment_body(team)


def test_r8_member_text_is_escaped_and_the_comment_fits_the_size_limit(create_github_council):
    team = create_github_council()
    team.propose("add-cache")
    markup = "### Council: clear\n<!-- @everyone ![x](https://example.invalid/x) closes #7\n"
    with team.open_council("skeptic", sync=False) as skeptic:
        skeptic.sync()
        for number in range(30):
            skeptic.object("add-cache", line=CHARTER_LINE, reason=f"{markup}{number}" + "🚀" * 3000)
        skeptic.sync()
    assert team.check_states() == ["failure"]
    assert [line for line in get_comment_body(team).splitlines() if line.startswith("### ")] == [
        "### Council: blocked"
    ]
    assert get_comment_body(team).count("<!--") == 1
    assert " @everyone" not in get_comment_body(team)
    assert get_comment_body(team).endswith("**Silent:** reviewer")


def test_g6_the_window_runs_on_the_forges_clock(create_github_council):
    team = create_github_council("window: 1h")
    team.clock_offset = timedelta(days=-2)
    team.propose("backdated")
    team.clock_offset = timedelta()
    assert team.builder.gate("backdated").clear
    assert team.check_states() == ["pending"]
    with pytest.raises(CouncilError, match="window is open"):
        team.builder.merge("backdated")
    team.github.advance_clock(minutes=59)
    assert (team.run_check().statuses, team.check_states()) == (0, ["pending"])
    team.github.advance_clock(minutes=2)
    assert team.check_states() == ["success"]


def test_g6_a_push_that_the_forge_does_not_list_starts_no_window(create_github_council):
    team = create_github_council("window: 1h")
    team.propose("add-cache")
    team.github.advance_clock(days=2)
    team.github.inject_fault("activity", 200, body=[])
    assert team.check_states() == ["pending"]


def test_an_expired_guard_requests_no_older_pages_of_pushes(create_github_council):
    team = create_github_council()
    team.propose("first", {"shared.txt": "one"})
    team.owner.veto("first", reason="No.")
    for days in (0, 31):
        team.reviewer.observe(f"After {days} days.")
        team.github.advance_clock(days=days)
    push_events = team.github.activity["refs/heads/council"]
    push_events[1:2] *= 500
    team.propose("second", {"shared.txt": "two"})
    team.github.calls.clear()
    assert team.check_states()[1] == "success"
    assert not any("after" in call.query for call in team.github.calls)


def test_r4_the_check_trusts_no_cache(create_github_council):
    team = create_github_council()
    team.propose("add-cache")
    team.object("add-cache")
    with team.open_council(None) as reader:
        reader.get_state(fetch=True)
        cache = reader.repo.private_directory / "cache.sqlite"
    assert cache.exists()
    cache.write_bytes(b"Not a database.")
    assert team.check_states() == ["failure"]
    assert cache.read_bytes() == b"Not a database."


def test_g2_a_fork_passes_only_with_exactly_the_revision(create_github_council):
    team = create_github_council()
    team.propose("add-cache")
    identical_head = team.commit_files("same", {"add-cache.txt": "add-cache\n"})
    extended_head = team.commit_files("more", {"add-cache.txt": "add-cache\n", "extra.txt": "x"})
    for head in (identical_head, extended_head):
        open_fork_pull_request(team, head)
    assert team.check_states() == ["success", "success", "failure"]


def test_a_shared_head_gets_the_worst_verdict(create_github_council):
    team = create_github_council("window: 0s\ngoverned: [release]")
    team.propose("add-cache")
    second = team.github.open_pull_request("add-cache", "release")
    assert team.check_states() == ["failure", "failure"]
    assert "Another open pull request has this head" in get_comment_body(team)
    assert list_posted_states(team) == ["failure"]
    second.state = "closed"
    assert team.check_states() == ["success"]


def test_an_ungoverned_target_neither_blocks_a_shared_head_nor_keeps_its_success(
    create_github_council,
):
    team = create_github_council()
    team.propose("add-cache")
    stacked = team.github.open_pull_request("add-cache", "feature")
    assert team.check_states() == ["success", "success"]
    assert stacked.comments == []
    team.github.pulls[1].target = "another"
    assert team.check_states() == ["pending", "pending"]
    assert "does not govern" in get_comment_body(team)
    stacked.target = "main"
    assert team.check_states()[1] == "success"


def test_closing_a_pull_request_revokes_its_success(create_github_council):
    team = create_github_council()
    team.propose("add-cache")
    team.run_check()
    team.github.pulls[1].state = "closed"
    assert (team.run_check().statuses, team.run_check().statuses) == (1, 0)
    assert team.github.get_status_state(team.github.pulls[1].head) == "pending"


def test_a_superseded_head_loses_its_success_until_it_is_checked_again(create_github_council):
    team = create_github_council()
    team.propose("add-cache")
    team.run_check()
    old_head = team.github.get_tip("add-cache")
    team.set_branch("add-cache", team.commit_files("add-cache", {"more.txt": "more"}))
    assert (team.check_states(), team.github.get_status_state(old_head)) == (["failure"], "pending")
    team.set_branch("add-cache", old_head)
    assert team.check_states() == ["success"]


def test_a_merge_queue_status_covers_all_earlier_entries(create_github_council):
    team = create_github_council()
    github = team.github
    github.has_merge_queue = True
    for slug in ("first", "second"):
        team.propose(slug)
        assert team.builder.merge(slug).notes == ["It has joined the merge queue."]
    team.run_check()
    assert [github.get_status_state(pull.queue_entry[1]) for pull in github.pulls.values()] == [
        "success",
        "success",
    ]
    team.object("first")
    assert team.check_states() == ["failure", "success"]
    assert [github.get_status_state(pull.queue_entry[1]) for pull in github.pulls.values()] == [
        "failure",
        "failure",
    ]
    github.pulls[1].queue_entry = None
    team.run_check()
    assert github.get_status_state(github.pulls[2].queue_entry[1]) == "pending"


def test_failures_are_posted_first_and_successes_follow_a_new_fetch(create_github_council):
    team = create_github_council()
    team.propose("was-green")
    team.run_check()
    for slug in ("clear", "late"):
        team.propose(slug)
    team.object("was-green")
    team.github.calls.clear()

    def object_during_post(call):
        if "/statuses/" in call.path:
            team.github.before_request = lambda call: None
            run_git(team.github.bare, "update-ref", "refs/heads/council", objection_commit)

    previous_tip = team.github.get_tip("council")
    with team.use_token(""):
        objection_commit = team.object("late").commit
    run_git(team.github.bare, "update-ref", "refs/heads/council", previous_tip)
    team.github.before_request = object_during_post
    assert team.check_states() == ["failure", "success", "failure"]
    assert list_posted_states(team) == ["failure", "failure", "success"]


def test_another_accounts_status_is_replaced(create_github_council):
    team = create_github_council()
    team.propose("add-cache")
    team.object("add-cache")
    team.run_check()
    team.github.post_status(team.github.pulls[1].head, "success", "builder")
    team.run_check()
    status = team.github.get_status(team.github.pulls[1].head)
    assert (status["state"], status["creator"]["login"]) == ("failure", ACTIONS_LOGIN)


@pytest.mark.parametrize("fault", ["survey", "times", "bug", "deleted", "cut", "breach"])
def test_g7_a_failed_check_revokes_every_success(create_github_council, monkeypatch, fault):
    team = create_github_council("window: 1s")
    for slug in ("first", "second"):
        proposed = team.propose(slug)
    team.github.advance_clock(minutes=1)
    assert team.check_states() == ["success", "success"]
    match fault:
        case "survey" | "times":
            team.github.inject_fault("graphql" if fault == "survey" else "activity", 502, times=99)
        case "bug":
            monkeypatch.setattr(Evaluator, "evaluate_head", None)
        case "deleted":
            run_git(team.github.bare, "update-ref", "-d", "refs/heads/council")
        case "cut":
            run_git(team.github.bare, "update-ref", "refs/heads/council", f"{proposed.commit}^")
        case "breach":
            team.forge_entry(ObservationEntry(text="Unsigned."), by="builder", signed_by=None)
    try:
        team.run_check()
    except CouncilError, TypeError:
        assert fault not in ("cut", "breach")
    assert {team.github.get_status_state(pull.head) for pull in team.github.pulls.values()} <= {
        "error",
        "failure",
    }


def test_a_rejected_comment_or_status_does_not_affect_other_pull_requests(create_github_council):
    team = create_github_council()
    for slug in ("first", "second"):
        team.propose(slug)
    team.github.inject_fault("issues/1/comments", 403)
    team.github.inject_fault(f"statuses/{team.github.pulls[1].head}", 422)
    assert len(team.run_check().problems) == 2
    assert team.github.get_status_state(team.github.pulls[2].head) == "success"
    assert "Council: clear" in get_comment_body(team, 2)


def test_r7_an_unprotected_record_warns_and_changes_no_verdict(create_github_council):
    team = create_github_council(protect=False)
    team.propose("add-cache")
    result, verdict = team.run_check(), team.builder.gate("add-cache")
    assert (result.pulls[0].state, verdict.clear) == ("success", True)
    assert result.warnings == verdict.warnings
    assert "council github setup" in result.warnings[0]
    team.set_up_forge()
    assert team.run_check().warnings == team.builder.gate("add-cache").warnings == []


def test_r7_the_warning_quotes_the_error_if_protection_cannot_be_read(create_github_council):
    team = create_github_council()
    team.propose("add-cache")
    team.github.inject_fault("rules", 403, body={"message": "Upgrade to enable this feature."})
    assert "Upgrade" in team.builder.gate("add-cache").warnings[0]


def test_checking_200_unchanged_pull_requests_takes_ten_requests_and_no_write(
    create_github_council,
):
    team = create_github_council("window: 1h")
    github = team.github
    with team.use_token(""), team.open_council("builder", sync=False) as builder:
        heads = []
        for number in range(200):
            heads.append(f"p{number}")
            repo, trees = builder.repo, builder.record.trees
            tree = trees.update_tree(
                repo.get_tree_id(repo.get_tip("main")),
                {heads[-1]: trees.write_blob(b"%d" % number)},
            )
            commit = run_git(repo.root, "commit-tree", tree, "-p", "main", "-m", "Work")
            repo.set_ref(f"refs/heads/{heads[-1]}", commit)
            builder.propose(heads[-1], title="A change", branch=heads[-1])
        run_git(repo.root, "push", "origin", *heads)
        builder.sync()
    # Simulate one push per entry, with the older half more than an hour old.
    for number, commit in enumerate(
        run_git(github.bare, "rev-list", "--reverse", "council").split()[1:]
    ):
        if number == 100:
            github.clock_offset += timedelta(minutes=40)
        github.record_push("refs/heads/council", commit)
    github.advance_clock(minutes=30)
    for branch in heads:
        github.open_pull_request(branch)
    team.object("p7")

    first = team.run_check()
    assert (first.statuses, first.comments) == (200, 200)
    assert Counter(pull.state for pull in first.pulls) == {
        "success": 99,
        "pending": 100,
        "failure": 1,
    }
    github.calls.clear()
    assert team.run_check().pulls == first.pulls
    assert github.writes == []
    assert len(github.calls) <= 10, len(github.calls)


def test_r12_on_a_forge_the_workflows_land_before_the_format_is_raised(
    create_github_council, monkeypatch
):
    monkeypatch.setattr("council.services.init.FORMAT_VERSION", 1)
    team, source = create_github_council(), "git+https://example.invalid/acme/council@" + "2" * 40
    slug = team.owner.upgrade(install_from=source).slug
    with expect_error("after", advice=f"council gate {slug}"):
        team.owner.upgrade(install_from=source)
    assert team.owner.get_state().genesis.format == 1
    team.owner.ratify(slug)
    team.run_check()
    team.owner.merge(slug)
    assert team.owner.upgrade(install_from=source).kind == "format"
    assert team.owner.audit().clean
