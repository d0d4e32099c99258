"""What a review records, and what it means for the gate (S1 to S3, S7)."""

import pytest

from council.errors import BadInput, Refused
from council.llm.harness import Usage
from council.protocol.kinds.reviews import ReviewEntry
from council.queries import reviews
from council.services.write import write_entry
from tests.support.reviews import BINARY, OBJECT, RATIFY, list_entries, run_seat
from tests.support.scenario import CHARTER_LINE, run_git

UNCITED = OBJECT | {"line": "Be kind to penguins"}
TOKEN = "ghp_" + "a1" * 18


@pytest.fixture
def team(create_council):
    """A council with one proposal, which would land on silence at once."""
    team = create_council(settings="window: 0s")
    team.propose("cache")
    return team


def test_s2_a_failed_review_blocks_and_asks_the_overseers(team):
    assert team.list_reason_codes("cache") == []
    (result,), _ = run_seat(team, "reviewer", None)
    (reason,) = team.builder.gate("cache").reasons
    assert result.failed
    assert (reason.code, reason.who, reason.next) == (
        "unreviewed",
        ("owner",),
        "council ratify cache --as owner",
    )
    with pytest.raises(Refused):
        team.builder.merge("cache")


@pytest.mark.parametrize(
    "lift_hold",
    [
        lambda team: run_seat(team, "reviewer", RATIFY),
        lambda team: run_seat(
            team, "skeptic", RATIFY | {"verdict": "disagree", "concern": "Cost."}
        ),
        lambda team: team.skeptic.ratify("cache"),
        lambda team: team.owner.ratify("cache"),
    ],
    ids=["retry", "other-seat", "by-hand", "overseer"],
)
def test_s2_a_complete_reading_or_a_ratification_lifts_the_hold(team, lift_hold):
    run_seat(team, "reviewer", None)
    lift_hold(team)
    assert team.list_reason_codes("cache") == []
    assert team.owner.verify(full=True).findings == []


def test_s2_the_proposers_own_review_does_not_lift_the_hold(team):
    run_seat(team, "reviewer", None)
    revision = team.builder.show("cache").proposal.revision
    entry = ReviewEntry(proposal="cache", revision=revision, verdict="ratify")
    write_entry(team.builder, lambda _: entry)
    assert team.list_reason_codes("cache") == ["unreviewed"]


def test_s2_a_disowned_review_does_not_lift_the_hold(team):
    (failed,), _ = run_seat(team, "reviewer", None)
    run_seat(team, "skeptic", RATIFY)
    fingerprint = team.load_member_signer("skeptic").fingerprint
    team.owner.key_revoke(fingerprint, since=failed.id, reason="Stolen.")
    assert team.list_reason_codes("cache") == ["unreviewed"]


@pytest.mark.parametrize("answer", [None, UNCITED])
def test_s2_filing_the_same_change_again_does_not_escape_the_hold(team, answer):
    run_seat(team, "reviewer", answer)
    team.builder.withdraw("cache")
    team.builder.propose("again", title="A change", branch="cache")
    assert team.list_reason_codes("again") == ["unreviewed"]
    run_seat(team, "reviewer", RATIFY)
    assert team.list_reason_codes("again") == []


@pytest.mark.parametrize("answer", [None, UNCITED])
def test_h1_a_hold_from_an_identical_proposal_is_in_the_inbox_and_the_digest(team, answer):
    run_seat(team, "reviewer", answer)
    team.builder.withdraw("cache")
    team.builder.propose("again", title="A change", branch="cache")
    assert [(item.code, item.subject) for item in team.owner.inbox().items] == [
        ("unreviewed", "again")
    ]
    assert "merge" not in [item.code for item in team.builder.inbox().items]
    assert "1 waiting, 0 unread" in team.owner.notify(digest=True).digest
    assert team.owner.verify(full=True).findings == []


def test_h1_another_change_to_the_same_path_inherits_no_hold(team):
    run_seat(team, "reviewer", None)
    team.builder.withdraw("cache")
    team.propose("other", {"cache.txt": "Other text.\n"})
    assert [item.code for item in team.owner.inbox().items] == ["unread"]


def test_s2_the_signed_page_shows_the_hold(team):
    run_seat(team, "reviewer", None)
    assert "an unfinished review" in run_git(team.path, "show", "council:state/proposals/cache.md")
    assert team.owner.verify(full=True).findings == []


@pytest.mark.parametrize("verdict", ["ratify", "stand-aside"])
def test_s2_an_unread_file_blocks_and_is_not_reviewed_again(team, verdict):
    team.commit_files("cache", {"tool": BINARY})
    team.builder.revise("cache")
    (result,), _ = run_seat(team, "reviewer", RATIFY | {"verdict": verdict})
    assert result.failed
    assert [entry.facts["unread"] for entry in list_entries(team, "review")] == [["tool"]]
    assert (list_entries(team, "ratification"), team.list_reason_codes("cache")) == (
        [],
        ["unreviewed"],
    )
    assert run_seat(team, "reviewer", RATIFY) == ([], [])


def test_s1_a_repeated_failure_is_recorded_once(team):
    for _ in range(2):
        assert run_seat(team, "reviewer", None)[0][0].failed
    assert [entry.facts["failure"] for entry in list_entries(team, "review")] == ["harness-failed"]


def test_s1_an_observation_is_not_the_runners_memory(team):
    short_id = team.builder.show("cache").proposal.revision[:10]
    note = f"I was shown only part of revision {short_id}, so I do not ratify it."
    team.reviewer.observe(note, on="cache")
    assert [result.summary for result in run_seat(team, "reviewer", RATIFY)[0]] == ["ratified"]


@pytest.mark.parametrize(
    ("member", "fields", "code"),
    [
        ("reviewer", {}, "malformed"),
        ("reviewer", {"verdict": "ratify", "unread": ["other"]}, "unknown-path"),
        ("reviewer", {"verdict": "ratify", "revision": "0" * 64}, "wrong-subject"),
        ("owner", {"verdict": "ratify"}, "not-a-seat"),
    ],
)
def test_s1_an_invalid_review_is_refused(team, member, fields, code):
    revision = team.builder.show("cache").proposal.revision
    entry = ReviewEntry(**{"proposal": "cache", "revision": revision} | fields)
    with pytest.raises((BadInput, Refused)) as raised:
        write_entry(team.get_member(member), lambda _: entry)
    assert raised.value.code == code


def test_s1_insights_sum_the_tokens_of_every_attempt(team):
    run_seat(team, "reviewer", {"verdict": "maybe"}, usage=Usage(100, 10))
    run_seat(team, "reviewer", RATIFY, usage=Usage(70, 7))
    rows = [
        (row.member, row.model, row.cases, row.failed, row.input_tokens, row.output_tokens)
        for row in team.owner.insights().usage
    ]
    assert rows == [("reviewer", "", 1, 1, 200, 20), ("reviewer", "scripted-1", 1, 0, 70, 7)]


def test_the_read_model_has_each_seats_last_review_and_recent_failures(team):
    run_seat(team, "reviewer", None)
    state = team.owner.get_state()
    assert not reviews.is_read_by_seat(state, state.proposals["cache"])
    run_seat(team, "reviewer", RATIFY)
    state = team.owner.get_state()
    assert reviews.is_read_by_seat(state, state.proposals["cache"])
    builder, reviewer, _ = reviews.list_seat_activity(state)
    assert (builder.last_review, reviewer.last_review.verdict) == (None, "ratify")
    assert [view.failure for view in reviewer.recent_failures] == ["harness-failed"]


@pytest.mark.parametrize(
    ("fields", "edit"),
    [
        ({"line": "Changes should be able to be undone"}, "matched"),
        ({"line": f"Safety: {CHARTER_LINE}"}, "matched"),
        ({"reason": "It is for good. " * 200 + "In sum, no."}, "shortened"),
        ({"reason": f"It leaks {TOKEN}."}, "redacted"),
    ],
)
def test_s3_an_imperfect_objection_is_recorded_and_says_what_was_done(team, fields, edit):
    run_seat(team, "skeptic", OBJECT | {"line": CHARTER_LINE} | fields)
    (objection,), (review,) = list_entries(team, "objection"), list_entries(team, "review")
    assert (objection.facts["line"], review.facts["edits"]) == (CHARTER_LINE, [edit])
    assert f"(Council {edit}" in objection.text
    assert TOKEN not in objection.text and len(objection.text) < 1600


@pytest.mark.parametrize(
    "fields",
    [
        {"verdict": "OBJECT"},
        {"severity": "high"},
        {"type": "", "concern": None},
        {"type": "safety", "paths": "cache.txt", "line": ["Safety"]},
        {"reason": ""},
    ],
)
def test_s3_an_objection_with_a_malformed_field_is_recorded(team, fields):
    run_seat(team, "skeptic", OBJECT | fields)
    assert team.list_reason_codes("cache") == ["objection"]


@pytest.mark.parametrize("second_answer", [UNCITED, RATIFY, None])
def test_s3_an_objection_that_fits_no_line_holds_with_its_words(team, second_answer):
    (result,), _ = run_seat(team, "skeptic", UNCITED, second_answer)
    run_seat(team, "reviewer", RATIFY)
    assert result.failed
    assert "It is for good." in team.owner.show(result.id).entry.text
    assert team.list_reason_codes("cache") == ["unreviewed"]


def test_s3_an_uncited_objection_outlasts_a_revision_until_the_seat_reviews_again(team):
    run_seat(team, "skeptic", UNCITED)
    team.commit_files("cache", {"cache.txt": "other\n"})
    team.builder.revise("cache")
    assert team.list_reason_codes("cache") == ["unreviewed"]
    _, (prompt,) = run_seat(team, "skeptic", RATIFY)
    assert "It is for good." in prompt
    assert team.list_reason_codes("cache") == []


def test_s3_only_a_later_ratification_by_an_overseer_ends_an_uncited_objection(team):
    team.owner.ratify("cache")
    run_seat(team, "skeptic", UNCITED)
    assert team.list_reason_codes("cache") == ["unreviewed"]
    team.owner.ratify("cache")
    assert team.list_reason_codes("cache") == []


def test_s3_a_seat_stops_after_three_uncited_objections(team):
    assert [len(run_seat(team, "skeptic", UNCITED)[0]) for _ in range(4)] == [1, 1, 1, 0]


def test_s3_a_disagreement_without_a_concern_is_recorded(team):
    run_seat(team, "skeptic", {"verdict": "disagree", "reason": "Too early."}, RATIFY)
    assert [entry.text for entry in list_entries(team, "disagreement")] == ["Too early."]


@pytest.mark.parametrize(("verdict", "prompt_count"), [("ratify", 1), ("disagree", 2)])
def test_s3_the_type_none_suits_every_verdict_but_disagree(team, verdict, prompt_count):
    answer = RATIFY | {"verdict": verdict, "type": "none", "concern": "Cost."}
    (result,), prompts = run_seat(team, "reviewer", answer)
    assert (result.failed, len(prompts)) == (False, prompt_count)
    assert list_entries(team, "review")[0].facts["verdict"] == verdict


def test_s3_a_long_rejection_that_quotes_a_secret_is_cast(create_council):
    team = create_council(seats=["builder"])
    convene_id = team.builder.convene(question="Ship?", wait=False, dispatch=False).id
    run_seat(team, "builder", {"vote": "reject", "reason": f"{TOKEN} leaks. " + "No. " * 1000})
    assert team.owner.close(convene_id).tally.reject == 1


def test_s3_an_objection_survives_a_revision_during_the_request_and_is_reconsidered(team):
    team.commit_files("cache", {"cache.txt": "fixed\n"})

    def revise_then_object(prompt):
        with team.open_council("builder") as builder:
            builder.revise("cache")
        return OBJECT

    results, prompts = run_seat(
        team, "skeptic", revise_then_object, RATIFY | {"verdict": "confirm"}
    )
    assert [result.code for result in results] == ["review", "reconsider"]
    assert "+fixed" in prompts[1]
    assert team.list_reason_codes("cache") == ["objection"]


def test_s7_a_review_declares_known_classes(team):
    run_seat(team, "reviewer", RATIFY | {"classes": ["Destructive", "no-such-class"]})
    assert team.list_reason_codes("cache") == ["overseer"]


@pytest.mark.parametrize(("paths", "expected"), [(["./a"], ["a"]), (["a", "unchanged"], None)])
def test_s7_an_objection_names_its_paths_only_if_all_are_changed(team, paths, expected):
    team.commit_files("cache", {"a": "a\n"})
    team.builder.revise("cache")
    run_seat(team, "skeptic", OBJECT | {"paths": paths})
    assert list_entries(team, "objection")[0].facts.get("paths") == expected


@pytest.fixture
def old_team(create_council, monkeypatch):
    monkeypatch.setattr("council.services.init.FORMAT_VERSION", 1)
    team = create_council(settings="window: 0s")
    team.propose("cache", {"cache.txt": "cache\n", "tool": BINARY})
    return team


@pytest.mark.parametrize("answer", [None, RATIFY], ids=["failed", "unread"])
def test_r12_in_format_1_an_unfinished_review_is_a_failed_task_and_an_observation(old_team, answer):
    (result,), _ = run_seat(old_team, "reviewer", answer)
    assert result.failed and "council upgrade" in result.summary + result.detail
    run_seat(old_team, "reviewer", answer)
    assert [entry.kind for entry in old_team.owner.log(by="reviewer").entries] == ["observation"]


def test_r12_in_format_1_an_uncited_objection_still_blocks(old_team):
    run_seat(old_team, "skeptic", UNCITED)
    assert old_team.list_reason_codes("cache") == ["objection"]
    assert "No charter line fits" in list_entries(old_team, "objection")[0].text
