"""The gate's boundary conditions, on a frozen clock that only the tests advance."""

from datetime import timedelta

import pytest

from council import Refused
from council.protocol import gate, guards, tally
from council.protocol.kinds.votes import AbsenceEntry, PhaseEntry
from council.protocol.verdict import MergeCandidate, get_signed_date
from council.services.write import write_entry
from council.signing.signers import create_key
from tests.support.scenario import get_reason_codes, run_git
from tests.support.votes import complete_vote, convene_question, vote_on_proposal

SETTINGS = """
classes:
  voted: {paths: [core], vote: ordinary}
  backed: {ratifications: 2}
"""


@pytest.fixture
def team(create_council):
    team = create_council(settings=SETTINGS + "window: 0")
    start = team.get_current_time().replace(microsecond=0)
    team.get_current_time = lambda: start + team.clock_offset
    return team


def get_verdict(team, slug, get_seen_time=get_signed_date):
    return gate.compute_verdict(
        team.owner.get_state(),
        MergeCandidate(proposals=[slug]),
        {},
        get_seen_time,
        team.get_current_time(),
    )


def pass_truncated_vote(team, delay):
    """Pass a vote with two of three seats, ending the sealing phase after `delay`."""
    team.propose("core", {"core": "Core.\n"})
    convene_id = team.builder.convene("core", wait=False).id
    for seat in (team.builder, team.reviewer):
        seat.vote(convene_id, "approve", reason="Yes.")
    team.advance_clock(delay)
    phase_entry_id = team.forge_entry(PhaseEntry(on=convene_id, phase="sealing"), by="builder")
    for seat in (team.builder, team.reviewer):
        seat.reveal(convene_id)
    assert team.builder.close(convene_id).outcome == "passed"
    team.advance_clock("15m")
    return convene_id, phase_entry_id


@pytest.mark.parametrize(("delay", "expected"), [("899s", ["short-vote"]), ("900s", [])])
def test_v2_a_phase_may_be_cut_from_its_deadline_on(team, delay, expected):
    pass_truncated_vote(team, delay)
    assert team.list_reason_codes("core") == expected


def test_v2_a_cut_that_the_host_cannot_date_is_not_accepted(team):
    for unseen_id in pass_truncated_vote(team, "1h"):

        def get_seen_time(header, unseen_id=unseen_id):
            return None if header.id == unseen_id else header.at

        assert get_reason_codes(get_verdict(team, "core", get_seen_time)) == ["short-vote"]


def test_v2_an_overseers_ratification_accepts_a_cut_but_only_a_later_one_ends_the_hold(team):
    team.propose("core", {"core": "Core.\n"})
    team.owner.ratify("core")
    convene_id = team.builder.convene("core", wait=False).id
    for seat in (team.builder, team.reviewer):
        seat.vote(convene_id, "approve", reason="Yes.")
    team.forge_entry(PhaseEntry(on=convene_id, phase="sealing"), by="builder")
    for seat in (team.builder, team.reviewer):
        seat.reveal(convene_id)
    team.builder.close(convene_id)
    assert team.list_reason_codes("core") == ["hold"]
    team.owner.ratify("core")
    assert team.list_reason_codes("core") == []


def test_v5_enough_approvals_without_quorum_are_no_pass(create_council):
    team = create_council(settings=SETTINGS + "window: 0\nquorum: 1/1\nhold: 0")
    team.propose("core", {"core": "Core.\n"})
    assert vote_on_proposal(team, "core", "approve", "approve", "abstain").outcome == "no-quorum"
    (reason,) = team.builder.gate("core").reasons
    assert (reason.code, reason.who) == ("decree", ("owner",))
    assert reason.message.startswith("The vote ended as no-quorum, so")
    assert team.owner.show(reason.entry).entry.kind == "convene"


def test_v5_the_reason_says_that_there_are_too_few_seats(create_council):
    team = create_council(settings=SETTINGS, seats=["builder", "reviewer"])
    slug = team.builder.demote("reviewer", reason="Idle.").slug
    enactment, decree = team.builder.gate(slug).reasons
    assert (enactment.code, enactment.who) == ("enactment", ())
    assert enactment.message.startswith("Once it has passed")
    assert (decree.message, decree.entry) == (
        "There are too few seats, so an overseer decides.",
        "",
    )


def test_v7_a_decreed_motion_awaits_an_overseers_ratification(create_council):
    team = create_council(settings=SETTINGS, seats=["builder", "reviewer"])
    slug = team.builder.demote("reviewer", reason="Idle.").slug
    team.owner.decide(slug, proceed=True, reason="Agreed.")
    assert [(reason.code, reason.who) for reason in team.builder.gate(slug).reasons] == [
        ("enactment", ("owner",))
    ]
    assert team.builder.gate(slug).reasons[0].message.startswith("It has passed")
    team.owner.ratify(slug)
    assert team.list_reason_codes(slug) == []


def test_v5_the_reason_says_that_ballots_are_missing(team):
    team.propose("core", {"core": "Core.\n"})
    team.owner.close(team.builder.convene("core", wait=False).id)
    assert "with ballots missing" in team.builder.gate("core").reasons[0].message


def test_v1_the_next_step_is_to_convene_and_then_to_close(team):
    team.propose("core", {"core": "Core.\n"})
    assert team.builder.gate("core").reasons[0].next == "council convene core"
    convene_id = team.builder.convene("core", wait=False).id
    assert team.builder.gate("core").reasons[0].next.startswith(f"council vote {convene_id[:10]} ")
    assert [item.code for item in team.reviewer.inbox().items] == ["vote", "review"]
    for seat in (team.builder, team.reviewer, team.skeptic):
        seat.vote(convene_id, "approve", reason="Yes.")
    assert team.builder.gate("core").reasons[0].next == f"council reveal {convene_id[:10]}"
    team.advance_clock("15m")
    assert team.builder.gate("core").reasons[0].next == f"council close {convene_id[:10]}"


def test_g6_a_window_ends_on_the_second_and_never_if_its_start_is_unknown(team):
    team.propose("core", {"core": "Core.\n"})
    vote_on_proposal(team, "core", "approve", "approve", "approve")
    team.advance_clock("899s")
    (reason,) = get_verdict(team, "core").reasons
    assert reason.until == team.get_current_time() + timedelta(seconds=1)
    assert f"{reason.until:%H:%M} UTC" in reason.message
    team.advance_clock("1s")
    assert get_verdict(team, "core").clear
    assert "not known yet" in get_verdict(team, "core", lambda _: None).reasons[0].message


def test_p6_a_zero_window_needs_no_timestamp(team):
    team.propose("cache")
    assert get_verdict(team, "cache", lambda _: None).clear


@pytest.mark.parametrize(
    ("backers", "expected"), [([], ("reviewer", "skeptic")), (["reviewer"], ("skeptic",))]
)
def test_p4_missing_ratifications_are_asked_of_the_silent_seats(team, backers, expected):
    team.propose("cache", class_="backed")
    for name in backers:
        team.get_member(name).ratify("cache")
    assert team.builder.gate("cache").reasons[0].who == expected


def test_p4_with_too_few_seats_left_an_overseer_is_asked_to_ratify(team):
    team.propose("cache", class_="backed")
    team.skeptic.ratify("cache", stand_aside=True)
    (reason,) = team.builder.gate("cache").reasons
    assert (reason.who, reason.next) == (("owner",), "council ratify cache --as owner")


def test_o5_an_overseers_own_proposal_is_guarded_like_any_other(team):
    team.propose("tidy")
    team.object("tidy")
    team.propose("again", {"tidy.txt": "Other.\n"}, by="owner")
    (reason,) = team.builder.gate("again").reasons
    assert reason.who == ("skeptic", "owner")
    assert "in `tidy.txt`" in reason.message


def test_o5_a_revision_signed_with_the_objectors_stolen_key_does_not_satisfy_its_guard(team):
    team.propose("tidy")
    objection = team.object("tidy")
    team.propose("again", {"moved.txt": "tidy\n"}, by="skeptic")
    team.owner.key_revoke(team.load_member_signer("skeptic").fingerprint, since=objection.id)
    guard, disowned = team.builder.gate("again").reasons
    assert (guard.code, disowned.code) == ("guard", "disowned")
    assert "in the same content" in guard.message


def test_o5_a_ratification_from_before_the_objection_answers_a_shared_path(team):
    team.propose("other", {"tidy.txt": "Other.\n"})
    team.owner.ratify("other")
    team.propose("tidy")
    team.object("tidy")
    assert team.list_reason_codes("other") == []


def test_o5_a_rejection_guards_until_a_later_revision_passes(team):
    team.propose("core", {"core": "One.\n", "side": "One.\n"})
    vote_on_proposal(team, "core", "reject", "reject", "reject")
    assert "council revise core" in team.builder.gate("core").reasons[0].next
    team.propose("side", {"side": "Two.\n"})
    team.commit_files("core", {"core": "Two.\n"})
    team.builder.revise("core")
    assert (team.list_reason_codes("core"), team.list_reason_codes("side")) == (["vote"], ["guard"])
    vote_on_proposal(team, "core", "approve", "approve", "approve")
    assert team.list_reason_codes("side") == []


def test_o5_a_question_guards_its_own_words_and_no_others(team):
    complete_vote(team, convene_question(team).id, "reject", "reject", "reject")
    assert team.list_reason_codes(convene_question(team, "do we SHIP on friday").slug) == [
        "guard",
        "vote",
    ]
    assert team.list_reason_codes(convene_question(team, "Do we ship on Monday?").slug) == ["vote"]


def test_o3_a_proposer_who_objects_to_its_own_is_the_one_to_reconsider(team):
    team.propose("cache")
    team.object("cache", by="builder")
    assert team.builder.gate("cache").reasons[0].next.startswith("council reconsider")


def test_p1_the_reason_says_when_the_wait_can_never_end(team):
    team.propose("first")
    team.propose("second", after="first")
    assert team.builder.gate("second").reasons[0].next == "council gate first"
    team.builder.withdraw("first")
    assert "was withdrawn" in team.builder.gate("first").reasons[0].message
    assert team.builder.gate("second").reasons[0].next == "council withdraw second"


@pytest.fixture
def upheld_team(create_council):
    """An objection to `tidy`, which changes an ungoverned path, has been upheld."""
    team = create_council(settings="ungoverned: [docs/]")
    team.propose("tidy", {"docs/a.md": "A.\n"})
    team.object("tidy")
    team.owner.decide("tidy", uphold=True, reason="No.")
    return team


def test_g4_the_reason_says_that_an_objection_was_upheld(upheld_team):
    assert "was upheld" in upheld_team.builder.gate("tidy").reasons[0].message


def test_o5_only_an_overseer_can_satisfy_the_guard_of_a_veto(team):
    team.propose("vetoed")
    team.owner.veto("vetoed", reason="No.")
    team.propose("again", {"vetoed.txt": "Other.\n"})
    assert team.builder.gate("again").reasons[0].who == ("owner",)


def test_g5_the_reason_names_the_path_that_needs_a_proposal(upheld_team):
    team = upheld_team
    for files, expected in [
        ({"docs/a.md": "B.\n"}, "`docs/a.md`, and is guarded"),
        ({"docs/b.md": "C.\n", "src.py": "x = 1\n"}, "`src.py`, and has no proposal"),
        ({}, "nothing, and has no proposal"),
    ]:
        head = team.commit_files("loose", files, start_point=team.builder.repo.get_tip("main"))
        assert expected in team.builder.gate(head=head).reasons[0].message


def test_g4_the_reason_counts_the_breaches_if_there_are_several(team):
    team.propose("again")
    for has_several in (False, True):
        team.tamper_with_record({"note.md": b"From the web editor."})
        assert (" in all." in team.builder.gate("again").reasons[0].message) == has_several


def test_v3_an_absence_applies_only_to_its_seat_and_round(create_council):
    team = create_council(seats=["builder", "reviewer", "skeptic", "tester"])
    convene_id = convene_question(team, mode="adversarial").id

    def record_absence(seat, phase, cause):
        write_entry(
            team.get_member(seat), lambda _: AbsenceEntry(on=convene_id, phase=phase, cause=cause)
        )

    def get_convene():
        return team.owner.get_state().convenes[convene_id]

    record_absence("skeptic", "sealing", "timed-out")
    assert tally.list_awaited_seats(get_convene()) == ["builder", "reviewer", "tester"]
    for seat in (team.builder, team.reviewer):
        seat.vote(convene_id, "approve", reason="Yes.")
    team.forge_entry(PhaseEntry(on=convene_id, phase="sealing"), by="builder")
    for seat in (team.builder, team.reviewer):
        seat.reveal(convene_id)
    record_absence("reviewer", "rebuttal", "harness-failed")
    assert tally.list_awaited_seats(get_convene()) == ["builder"]
    result = tally.count_ballots(team.owner.get_state(), get_convene())
    assert result.missing == {"skeptic": "timed-out", "tester": "no-ballot"}
    assert list(result.ballots) == ["builder", "reviewer"]


def test_v6_the_receipt_can_still_be_counted_as_it_was_before_a_key_was_disowned(team):
    convene_id = convene_question(team).id
    complete_vote(team, convene_id, "approve", "approve", "reject")
    team.owner.key_revoke(team.load_member_signer("builder").fingerprint, since=convene_id)
    state = team.owner.get_state()
    counts = [
        tally.count_ballots(state, state.convenes[convene_id], include_disowned)
        for include_disowned in (True, False)
    ]
    assert [result.outcome for result in counts] == ["passed", "rejected"]


def test_o5_a_withdrawn_objection_guards_no_revision(team):
    team.propose("tidy", {"tidy.txt": "One.\n"})
    team.commit_files("tidy", {"tidy.txt": "Two.\n"})
    team.builder.revise("tidy")
    team.skeptic.reconsider(team.object("tidy").id, withdraw=True, reason="Met.")
    team.propose("again", {"tidy.txt": "One.\n"})
    assert team.list_reason_codes("again") == []


def test_o5_proceed_on_the_only_revision_leaves_nothing_to_release(team):
    team.propose("tidy")
    team.owner.decide(team.object("tidy").id, proceed=True, reason="Go.")
    with pytest.raises(Refused, match="has no active guard"):
        team.skeptic.release("tidy", reason="Free.")


def test_o5_a_new_empty_file_is_guarded_only_by_its_path(team):
    team.propose("other", {"empty": "", "other": "Other.\n"})
    team.owner.ratify("other")
    team.propose("tidy", {"empty": ""})
    team.object("tidy")
    assert team.list_reason_codes("other") == []


def test_m4_a_veto_by_a_stolen_key_stops_nothing(team):
    team.propose("tidy")
    spare_key = team.root / "spare-key"
    create_key(spare_key, "owner")
    last_trusted = team.owner.key_add(spare_key)
    team.owner.veto("tidy", reason="By the thief.")
    team.open_council("owner", key=spare_key).key_revoke(team.owner_key, since=last_trusted.id)
    team.propose("again", {"tidy.txt": "Other.\n"})
    assert team.list_reason_codes("tidy") == team.list_reason_codes("again") == []


def test_g8_a_guard_that_has_ended_is_still_found_for_the_time_before(team):
    team.propose("tidy")
    team.skeptic.reconsider(team.object("tidy").id, withdraw=True, reason="Met.")
    state = team.owner.get_state()
    end_position = state.get_series_length("log") - 1
    slugs = [
        guards.find_guarding_slugs(state, ["path/tidy.txt"], position)
        for position in (None, end_position, end_position + 1)
    ]
    assert slugs == [set(), {"tidy"}, set()]


def test_p4_a_class_outranks_ungoverned(create_council):
    team = create_council(
        settings="ungoverned: [docs/]\nclasses:\n  adr:\n    paths: [docs/adr/]\n    vote: yes"
    )
    for branch, expected in {"docs/adr/1.md": ["no-proposal"], "docs/guide.md": []}.items():
        head = team.commit_files(branch, {branch: "Text.\n"})
        assert [reason.code for reason in team.builder.gate(head=head).reasons] == expected


@pytest.mark.parametrize("mode", ["160000", "120000"])
def test_p4_a_directory_pattern_matches_a_submodule_or_a_symlink(create_council, mode):
    team = create_council(settings="classes:\n  vendor:\n    paths: [vendor/lib/]")
    target = run_git(team.path, "rev-parse", "main" if mode == "160000" else "main:README.md")
    run_git(team.path, "switch", "--create", "link")
    run_git(team.path, "update-index", "--add", "--cacheinfo", f"{mode},{target},vendor/lib")
    run_git(team.path, "commit", "--message=Link")
    team.builder.propose("link", title="A link")
    assert team.builder.gate("link").classes == ["default", "vendor"]


def test_g6_a_window_runs_from_when_the_entry_was_sent(create_council):
    team = create_council(remote=True, settings="window: 24h")
    team.commit_files("quiet", {"quiet.txt": "Unseen.\n"})
    team.open_council("builder", sync=False).propose("quiet", title="A change", branch="quiet")
    team.advance_clock("25h")
    team.builder.sync()
    assert (
        team.list_reason_codes("quiet") == team.list_reason_codes("quiet", "skeptic") == ["window"]
    )
    assert team.skeptic.verify(full=True).sound
    team.advance_clock("24h")
    assert team.list_reason_codes("quiet") == []
