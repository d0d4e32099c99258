"""Self-government (V7), scheduled convenes and the track record."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Barrier

import pytest

from council import Council
from council.protocol.kinds.proposals import ProposalEntry
from council.queries import track_record
from council.record.outbox import list_drafts
from council.services.send import send_entries
from council.services.vote_status import get_vote_status
from stubs.harnesses import build_scripted_harness, write_settings
from tests.support.scenario import CHARTER_PROSE, SEATS, run_git
from tests.support.votes import (
    assert_refused,
    complete_vote,
    convene_question,
    get_void_reason,
    vote_on_proposal,
)

ALL_APPROVE = ("approve",) * 3


def write_amendment(team, front_matter="hold: 1h", prose=CHARTER_PROSE):
    file = team.root / "new.md"
    file.write_text(f"---\n{front_matter}\n---\n{prose}")
    return file


def get_roles(team):
    return {member.name: member.role for member in team.owner.roster().members}


@pytest.mark.parametrize(("action", "role"), [("demote", "observer"), ("expel", "former")])
def test_v7_the_subject_is_recused_and_an_overseer_enacts_last(team, action, role):
    slug = getattr(team.builder, action)("Skeptic", reason="It never answers.").slug
    assert_refused("not-passed", team.owner.ratify, slug)
    vote = team.builder.convene(slug, wait=False)
    assert (vote.electorate, vote.needs) == (["builder", "reviewer"], 2)
    assert_refused("no-vote", team.skeptic.vote, vote.id, "reject", reason="No.")
    assert complete_vote(team, vote.id, "approve", "approve").outcome == "passed"
    team.reviewer.ratify(slug)
    assert get_roles(team)["skeptic"] == "seat"
    team.owner.ratify(slug)
    assert get_roles(team)["skeptic"] == role
    assert_refused("enacted", team.owner.veto, slug, reason="Undo it.")


def test_v7_a_motion_can_be_objected_to_even_by_its_subject(team):
    slug = team.builder.expel("skeptic").slug
    team.object(slug)
    vote_on_proposal(team, slug, "approve", "approve")
    assert_refused("open-objection", team.owner.ratify, slug)
    team.owner.decide(slug, proceed=True, reason="Heard.")
    team.owner.ratify(slug)
    assert get_roles(team)["skeptic"] == "former"


def test_v7_a_motion_is_refused_if_its_subject_is_unknown_or_has_the_wrong_role(team):
    assert_refused("wrong-role", team.builder.promote, "reviewer")
    assert_refused("wrong-role", team.builder.expel, "owner")
    assert_refused("no-such-member", team.builder.promote, "stranger")


def test_v7_a_promoted_member_votes_only_in_later_convenes(create_council):
    team = create_council(observers=["guest"])
    earlier, slug = convene_question(team).id, team.builder.promote("guest").slug
    vote_on_proposal(team, slug, *ALL_APPROVE)
    team.owner.ratify(slug)
    assert_refused("no-vote", team.guest.vote, earlier, "approve", reason="Yes.")
    assert "guest" in convene_question(team, "And now?").electorate


def test_v5_the_overseer_can_replace_an_unresponsive_seat_in_a_council_of_two(create_council):
    team = create_council(seats=["builder", "dead"], settings="classes: {default: {vote: yes}}")
    team.propose("cache")
    assert vote_on_proposal(team, "cache", "approve").outcome == "no-quorum"
    team.owner.decide("cache", proceed=True, reason="One seat is down.")
    team.owner.ratify("cache")
    assert team.list_reason_codes("cache") == []
    expulsion = team.builder.expel("dead").slug  # One voter can never give the two approvals.
    assert team.list_reason_codes(expulsion) == ["enactment", "decree"]
    team.owner.decide(expulsion, proceed=True, reason="It is gone.")
    team.owner.ratify(expulsion)
    promotion = team.builder.promote(f"fresh={Council.key_new('fresh').public}", model="a/b").slug
    vote_on_proposal(team, promotion, "approve")
    team.owner.ratify(promotion)
    vote = complete_vote(team, convene_question(team).id, "approve", fresh="approve")
    assert vote.outcome == "passed"


def test_v5_a_council_with_no_seat_left_goes_straight_to_the_overseer(create_council):
    team = create_council(seats=["builder"])
    closed = team.builder.convene(team.builder.demote("builder").slug)
    assert (closed.electorate, closed.outcome) == ([], "no-quorum")
    assert [item.code for item in team.owner.inbox().items] == ["decree"]


def test_v7_a_dry_run_shows_what_changes_and_the_vote_and_writes_nothing(team):
    file = write_amendment(team, "hold: 1h\nungoverned: [docs/]", f"{CHARTER_PROSE}- Be brief.\n")
    head = run_git(team.path, "rev-parse", "council")
    preview = team.open_council(None).amend(file, dry_run=True)
    assert preview.changes == ["hold: 15 minutes -> 1 hour", "ungoverned: none -> docs/"]
    assert "\n+- Be brief." in preview.diff
    assert (preview.needs, preview.seats, preview.threshold, preview.id) == (3, 3, "3/4", None)
    assert run_git(team.path, "rev-parse", "council") == head


@pytest.mark.parametrize(
    ("front_matter", "code"),
    [
        ("classes: {money: {overseer: no}}", "narrowed-class"),
        ("hodl: 1h", "unknown-setting"),
        ("quorum: 3/2", "bad-setting"),
    ],
)
def test_v7_an_unusable_charter_is_refused_before_any_vote(team, front_matter, code):
    assert_refused(code, team.builder.amend, write_amendment(team, front_matter), dry_run=True)


def test_v7_an_amendment_needs_three_quarters_and_is_void_once_another_is_enacted(team):
    first = team.builder.amend(write_amendment(team)).slug
    second = team.reviewer.amend(write_amendment(team, "hold: 2h")).slug
    assert vote_on_proposal(team, first, "approve", "approve", "escalate").outcome == "escalated"
    vote_on_proposal(team, first, *ALL_APPROVE)
    vote_on_proposal(team, second, *ALL_APPROVE)
    team.owner.ratify(first)
    assert_refused("stale-amendment", team.owner.ratify, second)
    assert "hold: 1h" in run_git(team.path, "show", "council:charter.md")
    assert team.owner.get_state().charter.hold == 3600
    assert team.owner.verify(full=True).sound


def test_v7_a_vote_that_an_amendment_has_made_too_weak_enacts_nothing(create_council):
    team = create_council(observers=["guest"])
    promotion = team.builder.promote("guest").slug
    vote_on_proposal(team, promotion, "approve", "approve", "reject")
    stricter = team.builder.amend(write_amendment(team, "thresholds: {promote: unanimous}")).slug
    vote_on_proposal(team, stricter, *ALL_APPROVE)
    team.owner.ratify(stricter)
    assert_refused("not-passed", team.owner.ratify, promotion)
    vote_on_proposal(team, promotion, *ALL_APPROVE)
    team.owner.ratify(promotion)


@pytest.mark.parametrize("branch", ["council", "main"])
def test_v7_a_hand_edited_charter_changes_no_rule_and_fails_verify(team, branch):
    edited = {"charter.md": write_amendment(team, "thresholds: {ordinary: 1/3}").read_bytes()}
    if branch == "council":
        team.tamper_with_record(edited, signed_by="builder")
    else:
        (team.path / "charter.md").write_bytes(edited["charter.md"])
        run_git(team.path, "commit", "--all", "--message=Ease the rules")
    assert convene_question(team).needs == 2
    assert not team.owner.verify().sound


def test_only_an_overseer_can_add_a_schedule(team):
    assert_refused(
        "overseers-only", team.builder.schedule_add, "daily", question="Well?", every="1d"
    )


def test_each_slot_opens_once_despite_concurrent_runners(create_council, monkeypatch):
    team = create_council(remote=True)
    write_settings(default=build_scripted_harness(vote="approve"))
    team.owner.schedule_add("stand-up", question="Is the plan right?", every="daily")
    clones, barrier = {seat: team.get_clone_path(seat) for seat in SEATS}, Barrier(len(SEATS))
    started = {"owner"}

    def send_after_barrier(session, *arguments):
        if session.member not in started:
            started.add(session.member)
            barrier.wait(60)
        return send_entries(session, *arguments)

    monkeypatch.setattr("council.services.write.send_entries", send_after_barrier)

    def attend_once(seat):
        with team.open_council(seat) as council:
            council.attend(once=True)
            return list_drafts(council.repo)

    with ThreadPoolExecutor(len(SEATS)) as pool:
        assert list(pool.map(attend_once, clones)) == [[], [], []]
    assert team.owner.get_state(fetch=True).get_series_length("convenes") == 1
    team.advance_clock("3d")  # Slots that passed with no runner active are skipped.
    for seat in SEATS:
        team.get_member(seat).attend(once=True)
    assert team.owner.get_state(fetch=True).get_series_length("convenes") == 2
    (schedule,) = team.owner.schedule_list().schedules
    assert timedelta(hours=23) < schedule.next - team.get_current_time() <= timedelta(days=1)
    team.owner.schedule_remove("stand-up")
    team.advance_clock("1d")
    team.builder.attend(once=True)
    assert team.owner.get_state(fetch=True).get_series_length("convenes") == 2


def test_a_slot_opens_only_at_its_time_and_only_for_its_own_question(team):
    write_settings(default=build_scripted_harness(vote="approve"))
    start = f"{team.get_current_time() + timedelta(hours=2):%H:%M}"
    schedule_id = team.owner.schedule_add(
        "review", question="What is wrong?", every="7d", start=start, mode="adversarial"
    ).id
    assert team.builder.attend(once=True).tasks == []
    team.advance_clock("2h")
    other = ProposalEntry(
        proposal="x", subject="question", title="X", schedule=schedule_id, text="All well?"
    )
    assert get_void_reason(team, team.forge_entry(other, "skeptic"))
    opened = team.builder.attend(once=True).tasks[0]
    assert get_vote_status(team.owner, opened.id).mode == "adversarial"


def get_points(team):
    return {
        score.member: score.points for score in track_record.list_scores(team.owner.get_state())
    }


@pytest.mark.parametrize(
    ("choices", "good", "scores"),
    [
        (("approve", "approve", "reject"), False, (-1, -1, 2)),
        (("approve", "approve", "reject"), True, (1, 1, 0)),
        (("reject", "reject", "approve"), False, (-1, -1, 2)),
        (("approve", "approve", "abstain"), False, (-1, -1, 0)),
    ],
)
def test_dissent_from_a_decision_with_a_bad_outcome_earns_credit(team, choices, good, scores):
    vote = convene_question(team)
    assert_refused("undecided", team.owner.outcome, vote.slug, good=True)
    complete_vote(team, vote.id, *choices)
    assert_refused("overseers-only", team.builder.outcome, vote.slug, good=True)
    team.owner.outcome(vote.slug, good=not good, bad=good)
    team.owner.outcome(vote.slug, good=good, bad=not good)  # Only the last outcome counts.
    assert get_points(team) == dict(zip(SEATS, scores, strict=True))


def test_an_overruled_objection_earns_credit_and_a_disagreement_after_the_merge_does_not(team):
    team.propose("cache")
    team.reviewer.ratify("cache")
    team.object("cache")
    team.owner.decide("cache", proceed=True, reason="Go.")
    team.owner.ratify("cache")
    team.builder.merge("cache")
    team.reviewer.disagree("Cache", type="value", position="I knew.", concern="Pride.", on="cache")
    team.owner.outcome("cache", bad=True)
    assert get_points(team) == {"skeptic": 2, "builder": -1, "reviewer": -1}


def test_v8_whoever_opens_a_slot_can_neither_reword_nor_withdraw_it(team):
    write_settings(default=build_scripted_harness(vote="approve"))
    start = f"{team.get_current_time() + timedelta(hours=1):%H:%M}"
    team.owner.schedule_add("review", question="What is wrong?", every="7d", start=start)
    team.advance_clock("1h")
    slug = get_vote_status(team.owner, team.builder.attend(once=True).tasks[0].id).slug
    assert_refused("overseers-only", team.builder.revise, slug, description="All well?")
    assert_refused("overseers-only", team.builder.withdraw, slug, advice="Vote on it")
    team.owner.withdraw(slug)
    assert team.builder.show(slug).proposal.status == "withdrawn"


def test_v8_a_slot_that_one_seat_opens_early_is_still_asked_on_time(team):
    write_settings(default=build_scripted_harness(vote="approve"))
    start = f"{team.get_current_time() + timedelta(hours=2):%H:%M}"
    team.owner.schedule_add("review", question="What is wrong?", every="7d", start=start)
    team.clock_offset = timedelta(hours=2)  # Only the builder acts at this forged time.
    early_id = team.builder.attend(once=True).tasks[0].id
    team.clock_offset = timedelta()
    assert team.reviewer.attend(once=True).tasks == []
    assert_refused("no-slot", team.skeptic.vote, early_id, "approve", reason="Early.")
    team.clock_offset = timedelta(hours=3)
    team.builder.attend(once=True)
    assert get_vote_status(team.owner, early_id).outcome == "no-quorum"
    reopened = team.reviewer.attend(once=True).tasks[0]
    assert (reopened.code, reopened.id != early_id) == ("convene", True)
