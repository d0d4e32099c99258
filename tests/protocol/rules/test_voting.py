"""V2 to V6: required and advisory votes, and the hold."""

import pytest

from council.protocol import status, tally
from tests.support.gate_record import GateRecord

APPROVED, REJECTED = ("approve",) * 3, ("reject",) * 3
SHORT_PASS = ("approve", "approve", None)


def propose_voted(record, *choices):
    record.propose_change("first", classes=["voted"])
    return record.complete_vote("first", *choices) if choices else None


def test_v1_each_phase_names_its_command_and_the_awaited_seats(record):
    def get_step(**options):
        reason = record.get_reason("first", **options)
        return reason.next.split()[1], reason.who

    propose_voted(record)
    assert get_step() == ("convene", ("builder",))
    convene_id = record.open_vote("first", "approve", reveal=False)
    assert get_step() == ("vote", ("reviewer", "tester"))
    assert get_step(now=record.state.convenes[convene_id].deadline) == ("close", ())
    record.write_entry("tester", "absence", on=convene_id, phase="sealing", cause="timed-out")
    record.seal_ballots(convene_id, {"reviewer": "approve"})
    assert get_step() == ("reveal", ("builder", "reviewer"))


def test_v6_a_pass_is_held_until_the_hold_ends_or_an_overseer_ratifies_after_it():
    record = GateRecord(hold="1h")
    propose_voted(record)
    record.add_ratifications("first", "owner")
    record.complete_vote("first", *APPROVED)
    reason = record.get_reason("first")
    assert (reason.code, reason.next) == ("hold", "council ratify first --as owner")
    assert record.list_codes("first", now=reason.until) == []
    record.add_ratifications("first", "owner")
    assert record.list_codes("first") == []


@pytest.mark.parametrize(
    ("choices", "explanation"),
    [
        (("escalate",) * 3, "escalated"),
        (("approve", "reject", "escalate"), "escalated"),
        (("approve", None, None), "no-quorum, with ballots missing"),
        (("approve", "reject", None), "rejected, with ballots missing"),
    ],
)
def test_v5_a_vote_without_a_verdict_awaits_a_decree(record, choices, explanation):
    convene_id = propose_voted(record, *choices)
    reason = record.get_reason("first")
    assert reason.message == f"The vote ended as {explanation}, so an overseer decides."
    assert reason.entry == convene_id
    record.add_decree("first")
    assert record.list_codes("first") == []


def test_v5_a_decree_can_reject(record):
    propose_voted(record, "escalate", "escalate", "escalate")
    record.add_decree("first", proceed=False)
    assert record.list_codes("first") == ["closed"]
    assert not status.has_passed(record.state, record.get_revision("first"))


def test_v5_a_decree_on_ratifications_does_not_replace_a_later_vote(record):
    record.propose_change("first", classes=["backed"])
    record.add_decree("first")
    record.declare_class("first", "voted")
    assert record.list_codes("first") == ["vote"]
    record.complete_vote("first", *REJECTED)
    assert record.list_codes("first") == ["closed"]


def test_v5_a_decree_on_a_vote_overrides_an_earlier_one_on_ratifications(record):
    record.propose_change("first", classes=["backed"])
    record.add_decree("first")
    record.declare_class("first", "voted")
    record.complete_vote("first", "escalate", "escalate", "escalate")
    record.add_decree("first", proceed=False)
    assert record.list_codes("first") == ["closed"]


def test_v5_a_decree_overrides_a_vote_that_closes_after_it(record):
    propose_voted(record, "escalate", "escalate", "escalate")
    convene_id = record.open_vote("first", *REJECTED)
    record.add_decree("first")
    record.close_vote(convene_id)
    assert record.list_codes("first") == []
    assert status.has_passed(record.state, record.get_revision("first"))


def test_v5_a_vote_that_needs_every_seat_can_reject(record):
    record.propose_change("first", classes=["unanimous"])
    record.complete_vote("first", "approve", "approve", "reject")
    assert record.list_codes("first") == ["closed"]


def test_v2_an_overseers_earlier_ratification_accepts_a_truncated_phase():
    record = GateRecord(vote_deadline="1h")
    propose_voted(record)
    record.add_ratifications("first", "owner")
    record.complete_vote("first", *SHORT_PASS)
    assert record.list_codes("first") == []


def test_v5_a_decree_on_ratifications_can_reject(record):
    record.propose_change("first", classes=["backed"])
    record.add_decree("first", proceed=False)
    assert record.list_codes("first") == ["closed"]


def test_v4_too_few_seats_can_neither_pass_nor_reject():
    record = GateRecord(seats=["builder", "reviewer"])
    record.propose_motion("leave", "demote", "reviewer")
    reason = record.get_verdict("leave").reasons[-1]
    assert (reason.message, reason.entry) == (
        "There are too few seats, so an overseer decides.",
        "",
    )
    record.complete_vote("leave", "reject")
    assert record.list_codes("leave") == ["enactment", "decree"]


def test_v5_enough_approvals_without_quorum_do_not_pass():
    record = GateRecord(quorum="1/1")
    propose_voted(record, "approve", "approve", "abstain")
    assert record.list_codes("first") == ["decree"]


def test_p4_a_stricter_class_needs_another_vote(record):
    propose_voted(record, "approve", "approve", "reject")
    assert record.list_codes("first") == []
    record.declare_class("first", "unanimous")
    assert record.list_codes("first") == ["vote"]
    record.complete_vote("first", *APPROVED)
    assert record.list_codes("first") == []


def test_v5_an_advisory_pass_does_not_meet_a_later_class(record):
    record.propose_change("first")
    record.complete_vote("first", *APPROVED)
    record.declare_class("first", "voted")
    assert record.list_codes("first") == ["vote"]


def test_v5_a_vote_without_quorum_does_not_replace_a_pass(record):
    propose_voted(record, *SHORT_PASS)
    record.complete_vote("first")
    assert record.list_codes("first") == []


@pytest.mark.parametrize(("format_version", "expected"), [(1, []), (2, ["vote"])])
def test_v5_a_short_pass_waits_for_the_sealed_ballots_of_a_second_vote(format_version, expected):
    record = GateRecord(format_version)
    propose_voted(record, *SHORT_PASS)
    record.open_vote("first", *REJECTED)
    assert record.list_codes("first") == expected


def test_v2_ending_a_second_vote_early_does_not_restore_a_short_pass(record):
    propose_voted(record, *SHORT_PASS)
    record.close_vote(record.open_vote("first", *REJECTED, reveal=False))
    assert record.list_codes("first") == ["short-vote"]


@pytest.mark.parametrize(
    ("format_version", "deadline", "expected"),
    [(2, "21m", []), (2, "22m", ["short-vote"]), (1, "22m", [])],
)
def test_v2_a_phase_lasts_the_charters_deadline_from_format_2(format_version, deadline, expected):
    record = GateRecord(format_version, vote_deadline=deadline)
    propose_voted(record, *SHORT_PASS)  # Its sealing phase lasts 21 minutes.
    assert record.list_codes("first") == expected


@pytest.mark.parametrize("unseen_kind", ["convene", "phase"])
def test_v2_a_truncated_phase_with_an_unknown_time_blocks(record, unseen_kind):
    propose_voted(record, *SHORT_PASS)
    reason = record.get_reason(
        "first", get_seen_time=lambda header: None if header.kind == unseen_kind else header.at
    )
    assert (reason.code, reason.who) == ("short-vote", ("builder", "owner", "deputy"))


@pytest.mark.parametrize("slugs", [["first"], ["first", "twin"]])
def test_v5_sealed_advisory_ballots_block_every_duplicate_until_an_overseer_ratifies(record, slugs):
    for slug in slugs:
        record.propose_change(slug)
    convene_id = record.open_vote("first", reveal=False)
    assert record.list_codes(*slugs) == []
    record.seal_ballots(convene_id, {"reviewer": "reject"})
    assert record.get_reason(*slugs).entry == convene_id
    record.add_ratifications(slugs[-1], "owner")
    assert record.list_codes(*slugs) == []


@pytest.mark.parametrize("remedy", ["vote", "ratification"])
@pytest.mark.parametrize("slugs", [["first"], ["first", "twin"]])
def test_v2_a_truncated_advisory_vote_blocks_every_duplicate(record, slugs, remedy):
    for slug in slugs:
        record.propose_change(slug)
    record.close_vote(record.open_vote("first", *REJECTED, reveal=False))
    assert record.list_codes(*slugs) == ["short-vote"]
    if remedy == "vote":
        record.complete_vote(slugs[-1], *APPROVED)
    else:
        record.add_ratifications(slugs[-1], "owner")
    assert record.list_codes(*slugs) == []


def test_v5_a_duplicates_vote_does_not_replace_an_open_one(record):
    for slug in ("first", "twin"):
        record.propose_change(slug)
    convene_id = record.open_vote("first", *REJECTED, reveal=False)
    record.complete_vote("twin", "escalate", "escalate", "escalate")
    assert record.get_reason("first", "twin").entry == convene_id


def test_r12_an_advisory_vote_from_format_1_blocks_nothing():
    record = GateRecord(1)
    record.propose_change("first")
    record.open_vote("first", *REJECTED)
    record.upgrade_format()
    assert record.list_codes("first") == []


@pytest.mark.parametrize(
    ("format_version", "choices", "expected"),
    [
        (1, ("reject", "reject", "approve"), True),
        (1, ("reject", "reject", None), False),
        (2, ("reject", "reject", None), True),
        (2, ("reject", "approve", None), False),
        (2, ("reject", "reject", "escalate", None), False),
        (2, ("reject", "approve", "approve", None), False),
    ],
)
def test_v5_a_rejection_binds_if_no_missing_ballot_matters(format_version, choices, expected):
    record = GateRecord(format_version, ["builder", "reviewer", "tester", "writer"][: len(choices)])
    convene = record.state.convenes[propose_voted(record, *choices)]
    count = tally.count_ballots(record.state, convene)
    assert (count.outcome, count.is_rejection) == ("rejected", expected)


def test_v3_each_missing_ballot_has_its_own_cause(record):
    propose_voted(record)
    convene_id = record.open_vote("first", "approve", reveal=False)
    record.write_entry("reviewer", "absence", on=convene_id, phase="sealing", cause="timed-out")
    count = tally.count_ballots(record.state, record.state.convenes[convene_id])
    assert count.missing == {
        "builder": "not-revealed",
        "reviewer": "timed-out",
        "tester": "no-ballot",
    }


def test_m4_a_disowned_rebuttal_voids_both_ballots_of_its_seat(record):
    propose_voted(record)
    ballots = dict.fromkeys(record.seats, "approve")
    convene = record.state.convenes[record.hold_vote("first", second=ballots, **ballots)]
    record.disown_key("tester", since=convene.first_ballots["tester"].header.id)
    assert tally.count_ballots(record.state, convene).missing == {"tester": "disowned"}
    assert tally.count_ballots(record.state, convene, include_disowned=True).tally.approve == 3
