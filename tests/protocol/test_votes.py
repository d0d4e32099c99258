"""V1 to V6, each through real git and real keys."""

from datetime import timedelta

import pytest

from council.config_paths import get_council_home
from council.errors import BadInput
from council.protocol.kinds import votes
from council.protocol.kinds.objections import VetoEntry
from council.protocol.model import Share
from council.protocol.tally import Tally, compute_ballot_digest
from council.record.outbox import list_drafts
from council.services.send import send_entries
from council.services.vote_status import get_vote_status
from tests.support.scenario import SEATS, run_git
from tests.support.votes import (
    assert_refused,
    complete_vote,
    convene_question,
    get_void_reason,
    vote_on_proposal,
)

VOTE_SETTINGS = (
    "window: 0\nclasses:\n  schema: {paths: ['*.sql'], vote: yes}\n  core: {vote: unanimous}"
)
ALL_APPROVE = ("approve",) * 3


@pytest.fixture
def schema_team(create_council):
    """A council with a change, `schema`, that needs a vote."""
    team = create_council(settings=VOTE_SETTINGS)
    team.propose("schema", {"a.sql": "one\n"})
    return team


def test_v1_the_charter_fixes_the_terms(schema_team):
    revision = schema_team.owner.get_state().proposals["schema"].latest_revision.header.id
    lenient_terms = votes.Terms(["builder"], Share(1, 2), Share(1, 2), True)
    forged_entry = votes.ConveneEntry(
        proposal="schema", revision=revision, mode="blind", terms=lenient_terms, seconds=9
    )
    assert get_void_reason(schema_team, schema_team.forge_entry(forged_entry, "builder"))
    vote = schema_team.builder.convene("schema", wait=False)
    assert (vote.electorate, vote.needs, vote.binding) == (list(SEATS), 2, True)


def test_v1_only_one_vote_is_open_at_a_time(schema_team):
    schema_team.builder.convene("schema", wait=False)
    assert_refused(
        "vote-open", schema_team.reviewer.convene, "schema", wait=False, advice="council close"
    )


def test_v1_overseers_and_observers_have_no_vote(create_council):
    team = create_council(observers=["guest"])
    convene_id = convene_question(team).id
    for name in ("owner", "guest"):
        vote = team.get_member(name).vote
        assert_refused(
            "no-vote", vote, convene_id, "approve", reason="Yes.", advice="council object"
        )


def test_v1_a_seat_votes_only_once(team):
    convene_id = convene_question(team).id
    team.builder.vote(convene_id, "approve", reason="Yes.")
    assert_refused("not-awaited", team.builder.vote, convene_id, "reject", reason="No.")


def test_v1_a_vote_is_bound_to_its_revision(schema_team):
    vote_on_proposal(schema_team, "schema", *ALL_APPROVE)
    schema_team.advance_clock("15m")
    assert schema_team.list_reason_codes("schema") == []
    for text in ("two\n", "three\n"):
        schema_team.commit_files("schema", {"a.sql": text})
        schema_team.builder.revise("schema")
        assert schema_team.list_reason_codes("schema") == ["vote"]
        if text == "two\n":
            convene_id = schema_team.builder.convene("schema", wait=False).id
    assert_refused("moot", schema_team.reviewer.vote, convene_id, "approve", reason="Yes.")


def test_v2_nothing_is_revealed_or_closed_until_all_are_sealed_or_time_is_up(team):
    convene_id = convene_question(team).id
    team.builder.vote(convene_id, "approve", reason="A telling phrase.")
    assert_refused("too-early", team.builder.reveal, convene_id)
    assert_refused("too-early", team.builder.close, convene_id)
    assert "telling" not in run_git(team.path, "log", "--patch", "council")
    team.advance_clock("15m")
    team.builder.reveal(convene_id)
    assert "telling" in run_git(team.path, "log", "--patch", "council")
    assert_refused(
        "wrong-phase", team.reviewer.vote, convene_id, "approve", reason="Now that I have seen it."
    )


def test_v2_a_rebuttal_is_recorded_apart_and_a_silent_seat_keeps_its_first_vote(team):
    convene_id = convene_question(team, mode="adversarial").id
    for seat, choice in zip(SEATS, ("approve", "approve", "reject"), strict=True):
        team.get_member(seat).vote(convene_id, choice, reason="At first sight.")
    for seat in SEATS:
        team.get_member(seat).reveal(convene_id)
    team.reviewer.vote(convene_id, "reject", reason="The skeptic is right.")
    team.advance_clock("15m")
    closed = team.skeptic.close(convene_id)
    assert (closed.outcome, closed.tally, closed.short) == ("rejected", Tally(1, 2, 0, 0), False)
    reviewer_ballots = [
        (ballot.round, ballot.choice) for ballot in closed.ballots if ballot.seat == "reviewer"
    ]
    assert reviewer_ballots == [(1, "approve"), (2, "reject")]
    transcript = run_git(team.path, "show", f"council:{closed.transcript}")
    assert closed.transcript.startswith("conversations/")
    assert transcript.index("At first sight") < transcript.rindex("The skeptic is right")


def test_v2_a_seat_that_reveals_something_else_or_never_reveals_is_not_counted(team):
    convene_id = convene_question(team).id
    for seat in SEATS:
        team.get_member(seat).vote(
            convene_id, "reject" if seat == "reviewer" else "approve", reason="So."
        )
    team.builder.reveal(convene_id)
    forged_ballot = votes.BallotEntry(on=convene_id, choice="approve", salt="0" * 32, text="So.")
    assert "not the ballot" in get_void_reason(team, team.forge_entry(forged_ballot, "reviewer"))
    team.advance_clock("15m")
    closed = team.builder.close(convene_id)
    assert closed.outcome == "no-quorum"
    assert closed.missing == {"reviewer": "not-revealed", "skeptic": "not-revealed"}


@pytest.mark.parametrize("source", ["another convene", "another seat"])
def test_v2_a_replayed_ballot_is_not_counted(team, source):
    other_convene_id, convene_id = (
        convene_question(team, "Tea?").id,
        convene_question(team, "Coffee?").id,
    )
    origin = (
        (other_convene_id, "reviewer") if source == "another convene" else (convene_id, "builder")
    )
    digest = compute_ballot_digest(team.owner.get_state().id, *origin, "approve", "So.", "0" * 32)
    team.forge_entry(votes.SealEntry(on=convene_id, digest=digest), "reviewer")
    team.owner.close(convene_id)
    replayed_ballot = votes.BallotEntry(on=convene_id, choice="approve", salt="0" * 32, text="So.")
    assert "not the ballot" in get_void_reason(team, team.forge_entry(replayed_ballot, "reviewer"))
    assert team.owner.close(convene_id).tally.approve == 0


def test_v2_a_rejection_that_a_missing_ballot_could_change_bars_no_new_vote(schema_team):
    closed = vote_on_proposal(schema_team, "schema", reviewer="approve", skeptic="reject")
    assert (closed.outcome, closed.short) == ("rejected", True)
    assert schema_team.list_reason_codes("schema") == ["decree"]
    assert vote_on_proposal(schema_team, "schema", *ALL_APPROVE).outcome == "passed"


def test_v2_a_forward_dated_close_is_rejected_by_the_hook(create_council):
    team = create_council(hook=True, settings=f"hold: 0\n{VOTE_SETTINGS}")
    team.propose("schema", {"a.sql": "one\n"})
    assert (
        vote_on_proposal(team, "schema", "approve", "approve").outcome == "passed"
    )  # 16 minutes ahead.
    assert team.list_reason_codes("schema") == []  # A local verdict trusts the dates.
    push = run_git(team.get_clone_path("builder"), "push", "origin", "schema:main", check=False)
    assert push.returncode
    assert "ended early" in push.stderr
    team.owner.ratify("schema")
    run_git(team.get_clone_path("builder"), "push", "origin", "schema:main")


def test_v2_an_overseer_ends_a_phase_early_and_sealed_ballots_are_still_counted(schema_team):
    convene_id = schema_team.builder.convene("schema", wait=False).id
    for seat in SEATS[:2]:
        schema_team.get_member(seat).vote(convene_id, "approve", reason="Yes.")
    assert schema_team.owner.close(convene_id).awaited == list(SEATS[:2])
    for seat in SEATS[:2]:
        schema_team.get_member(seat).reveal(convene_id)
    assert schema_team.list_reason_codes("schema") == ["short-vote", "hold"]
    schema_team.owner.ratify("schema")
    assert schema_team.list_reason_codes("schema") == []


@pytest.mark.parametrize("reason", ["", "x" * 100_001, "Use ghp_" + "a" * 36])
def test_v3_a_ballot_that_could_never_be_revealed_is_not_sealed(team, reason):
    convene_id = convene_question(team).id
    with pytest.raises(BadInput):
        team.builder.vote(convene_id, "approve", reason=reason)
    assert get_vote_status(team.builder, convene_id).awaited == list(SEATS)


def test_v3_only_its_owner_can_read_a_sealed_ballot_file(team):
    team.builder.vote(convene_question(team).id, "approve", reason="Yes.")
    (ballot_file,) = (get_council_home() / "ballots").iterdir()
    assert ballot_file.stat().st_mode & 0o077 == 0


def test_v3_a_reason_with_irregular_whitespace_can_be_revealed(team):
    convene_id = convene_question(team).id
    team.builder.vote(convene_id, "Approve", reason=" One.\r\r\n\r\n---\r\nTwo. \r\n")
    team.advance_clock("15m")
    assert team.builder.reveal(convene_id).kind == "ballot"


def test_v3_a_seat_revoked_mid_vote_is_missing_and_the_vote_still_ends(team):
    convene_id = convene_question(team).id
    for seat in SEATS:
        team.get_member(seat).vote(convene_id, "approve", reason="Yes.")
    team.owner.key_revoke(team.load_member_signer("skeptic").fingerprint)
    assert_refused("no-key", team.skeptic.reveal, convene_id)
    team.builder.reveal(convene_id)
    team.reviewer.reveal(convene_id)
    team.advance_clock("15m")
    closed = team.builder.close(convene_id)
    assert (closed.outcome, closed.missing) == ("passed", {"skeptic": "not-revealed"})


def test_v3_a_disowned_ballot_stops_counting_and_the_receipt_stays(schema_team):
    closed = vote_on_proposal(schema_team, "schema", "approve", "approve", "escalate")
    schema_team.owner.key_revoke(
        schema_team.load_member_signer("reviewer").fingerprint, since=closed.id
    )
    schema_team.advance_clock("15m")
    assert schema_team.list_reason_codes("schema") == ["decree"]
    assert schema_team.owner.close(closed.id).tally == closed.tally


def test_v4_a_share_is_of_the_electorate_and_a_later_class_raises_it(schema_team):
    assert vote_on_proposal(schema_team, "schema", "approve", "escalate").outcome == "escalated"
    assert (
        vote_on_proposal(schema_team, "schema", "approve", "approve", "abstain").outcome == "passed"
    )
    schema_team.skeptic.classify("schema", class_="core", reason="Everything reads it.")
    schema_team.advance_clock("15m")
    assert schema_team.list_reason_codes("schema") == ["vote"]
    assert vote_on_proposal(schema_team, "schema", *ALL_APPROVE).needs == 3


def test_v5_a_rejected_revision_gets_no_second_verdict(schema_team):
    assert (
        vote_on_proposal(schema_team, "schema", "approve", "reject", "reject").outcome == "rejected"
    )
    assert_refused("closed", schema_team.builder.convene, "schema", wait=False)
    assert_refused("closed", schema_team.owner.decide, "schema", proceed=True, reason="Anyway.")


def test_v5_a_passed_revision_gets_no_second_vote(team):
    passed = complete_vote(team, convene_question(team).id, *ALL_APPROVE)
    assert_refused("voted", team.skeptic.convene, passed.slug, wait=False, advice="council gate")


def test_v5_a_rejected_question_cannot_pass_on_being_asked_again(team):
    complete_vote(team, convene_question(team, "Ship on Friday?").id, "reject", "reject", "reject")
    second_vote = complete_vote(team, convene_question(team, "ship on friday").id, *ALL_APPROVE)
    team.advance_clock("15m")
    assert team.list_reason_codes(second_vote.slug) == ["guard"]


def test_v5_an_escalation_briefs_the_overseer_whose_decree_stands_in(schema_team):
    assert_refused(
        "nothing-to-decide", schema_team.owner.decide, "schema", proceed=True, reason="Go."
    )
    vote_on_proposal(schema_team, "schema", "approve", "escalate")
    (brief,) = schema_team.owner.inbox().items
    assert brief.code == "decree"
    assert "1 approve, 0 reject, 1 escalate, 1 abstain" in brief.summary
    assert {"escalate: reviewer says escalate.", "missing: no-ballot"} < {
        view.text for view in brief.views
    }
    assert_refused(
        "overseers-only", schema_team.builder.decide, "schema", proceed=True, reason="Go."
    )
    assert schema_team.owner.decide("schema", proceed=True, reason="Go.").kind == "decree"
    assert schema_team.list_reason_codes("schema") == []


def test_v5_a_vote_that_no_class_asks_for_is_advice_and_does_not_close_it(schema_team):
    schema_team.propose("docs")
    closed = vote_on_proposal(schema_team, "docs", "reject", "reject", "reject")
    assert (closed.outcome, closed.binding) == ("rejected", False)
    assert "silence is not enough" in " ".join(closed.notes)
    assert schema_team.builder.show("docs").proposal.status == "open"


def test_v5_a_vote_that_only_an_earlier_commit_requires_can_be_convened_after_classifying(
    schema_team,
):
    schema_team.commit_files("detour", {"b.sql": "gone again\n"})
    schema_team.propose("detour", {"b.sql": None, "b.txt": "stays\n"})
    (reason,) = schema_team.builder.gate("detour").reasons
    assert reason.next.startswith("council classify detour")
    schema_team.builder.classify("detour", class_="schema", reason="It touched one.")
    vote_on_proposal(schema_team, "detour", *ALL_APPROVE)
    schema_team.advance_clock("15m")
    assert schema_team.list_reason_codes("detour") == []


def test_v6_replay_recomputes_the_receipt(team):
    convene_id = convene_question(team).id
    team.forge_entry(votes.PhaseEntry(on=convene_id, phase="sealing"), "builder")
    forged_receipt = votes.ReceiptEntry(on=convene_id, outcome="passed", tally=Tally(3, 0, 0, 0))
    assert "does not match" in get_void_reason(team, team.forge_entry(forged_receipt, "builder"))
    assert team.reviewer.close(convene_id).outcome == "no-quorum"


def test_v6_a_pass_is_held_and_only_an_overseers_veto_stops_it(schema_team):
    closed = vote_on_proposal(schema_team, "schema", *ALL_APPROVE)
    assert schema_team.list_reason_codes("schema") == ["hold"]
    assert_refused("overseers-only", schema_team.skeptic.veto, "schema", reason="No.")
    assert get_void_reason(
        schema_team, schema_team.forge_entry(VetoEntry(proposal="schema", text="No."), "skeptic")
    )
    schema_team.advance_clock("15m")
    assert schema_team.list_reason_codes("schema") == []
    schema_team.owner.veto("schema", reason="Not this quarter.")
    assert schema_team.list_reason_codes("schema") == ["veto"]
    assert schema_team.builder.close(closed.id).receipt == closed.receipt


@pytest.mark.parametrize(("delay", "unwinds"), [("47h", True), ("49h", False)])
def test_v6_a_veto_soon_after_landing_asks_for_it_to_be_unwound(schema_team, delay, unwinds):
    vote_on_proposal(schema_team, "schema", *ALL_APPROVE)
    schema_team.advance_clock("15m")
    schema_team.builder.merge("schema")
    schema_team.advance_clock(delay)
    if unwinds:
        schema_team.owner.veto("schema", reason="It broke the export.")
    else:
        assert_refused("too-late", schema_team.owner.veto, "schema", reason="It broke the export.")
    expected = ["unwind"] if unwinds else []
    assert [item.code for item in schema_team.builder.inbox().items] == expected


def test_two_members_who_close_at_once_leave_one_receipt_and_no_draft(create_council, monkeypatch):
    team = create_council(remote=True)
    convene_id = convene_question(team).id
    team.advance_clock("15m")
    slow_member = team.reviewer

    def send_after_rival(session, *arguments):
        if session is slow_member:
            team.builder.close(convene_id)
        return send_entries(session, *arguments)

    monkeypatch.setattr("council.services.write.send_entries", send_after_rival)
    assert slow_member.close(convene_id).outcome == "no-quorum"
    assert len(slow_member.log(kind="receipt").entries) == 1
    assert list_drafts(slow_member.repo) == []


def test_v1_a_convene_dated_years_ahead_does_not_block_a_proposal(schema_team):
    schema_team.advance_clock("3000d")
    convene_id = schema_team.skeptic.convene("schema", wait=False).id
    schema_team.clock_offset = timedelta()
    assert_refused("too-early", schema_team.builder.close, convene_id)
    assert schema_team.owner.close(convene_id).outcome == "no-quorum"
    assert vote_on_proposal(schema_team, "schema", *ALL_APPROVE).outcome == "passed"
