"""P4 to P7 and V7: ratifications, the window and adoption."""

from datetime import timedelta

import pytest

from council.protocol import adoption
from tests.support.gate_record import ADOPTION, EDITED, GateRecord

OVERSEERS = ("owner", "deputy")


def test_p5_only_an_overseers_current_ratification_meets_an_overseer_class(record):
    record.propose_change("first", classes=["money"])
    record.add_ratifications("first", "reviewer", "tester")
    record.add_ratifications("first", "owner", stance="stand-aside")
    assert record.list_codes("first") == ["overseer"]
    record.add_ratifications("first", "owner")
    assert record.list_codes("first") == []
    record.disown_key("owner", author="deputy")
    assert record.list_codes("first") == ["overseer"]


def test_m4_a_disowned_revision_needs_an_overseers_ratification(record):
    record.propose_change("first")
    record.disown_key("builder")
    assert record.list_codes("first") == ["disowned"]
    record.add_ratifications("first", "owner")
    assert record.list_codes("first") == []


def test_p4_a_class_counts_seats_and_overseers_but_not_observers(record):
    record.propose_change("first", classes=["backed"])
    record.add_ratifications("first", "guest", "reviewer")
    reason = record.get_reason("first")
    assert (reason.message[:17], reason.who) == ("It has 1 of the 2", ("tester",))
    record.add_ratifications("first", "owner")
    assert record.list_codes("first") == []


def test_p4_unobtainable_ratifications_go_to_an_overseer_and_then_to_a_decree(record):
    record.propose_change("first", classes=["backed"])
    record.add_ratifications("first", "reviewer", "tester", stance="stand-aside")
    assert record.get_reason("first").next == "council ratify first --as owner"
    record.add_ratifications("first", "owner")
    revision_id = record.state.proposals["first"].latest_revision.header.id[:10]
    assert record.get_reason("first").next.startswith(f"council decide {revision_id} --proceed")
    record.add_decree("first")
    assert record.list_codes("first") == []
    record.disown_key("owner", author="deputy")
    assert record.list_codes("first") == ["ratifications"]


def test_p4_a_retracted_ratification_makes_the_seat_silent_again(record):
    record.propose_change("first")
    record.add_ratifications("first", "reviewer", "tester")
    record.add_ratifications("first", "tester", stance="retract")
    assert record.get_verdict("first").silent == ["tester"]


@pytest.mark.parametrize(
    ("is_opposed", "next_step"), [(False, "council ratify join --as owner"), (True, "")]
)
def test_v7_enactment_is_advised_once_a_motion_has_passed_unopposed(record, is_opposed, next_step):
    record.propose_motion("join")
    reason = record.get_verdict("join").reasons[0]
    assert (reason.message[:19], reason.next, reason.who) == ("Once it has passed,", "", ())
    record.complete_vote("join", "approve", "approve", "approve")
    if is_opposed:
        record.add_objection("join")
    reason = record.get_verdict("join").reasons[-1]
    assert (reason.message[:14], reason.next, reason.who) == (
        "It has passed,",
        next_step,
        OVERSEERS,
    )


def test_v7_an_enacted_motion_is_clear(record):
    record.propose_motion("join")
    record.complete_vote("join", "approve", "approve", "approve")
    record.add_ratifications("join", "owner")
    assert record.get_verdict("join").clear


def test_p6_the_longest_window_ends_at_its_last_second(record):
    record.propose_change("first", classes=["slow"])
    end = record.now + timedelta(days=7)
    reason = record.get_reason("first", now=end - timedelta(seconds=1))
    assert (reason.until, reason.who) == (end, ("reviewer", "tester"))
    assert reason.message == (
        "The review window is open until 2026-03-09 09:14 UTC. "
        "A ratification from reviewer and tester or from owner or deputy ends it sooner."
    )
    assert record.list_codes("first", now=end) == []


@pytest.mark.parametrize(
    ("ratifiers", "expected"),
    [(["reviewer"], ["window"]), (["reviewer", "tester"], []), (["owner"], [])],
)
def test_p6_every_other_seat_or_an_overseer_ends_the_window(record, ratifiers, expected):
    record.propose_change("first", classes=["slow"])
    record.add_ratifications("first", *ratifiers)
    assert record.list_codes("first") == expected


@pytest.mark.parametrize("pull_request", [None, ADOPTION])
def test_p6_only_an_overseer_ends_the_window_of_a_sole_seat(pull_request):
    record = GateRecord(seats=["builder"])
    record.propose_change("first", classes=["slow"], adoption=pull_request)
    reason = record.get_verdict("first").reasons[-1]
    assert reason.message.endswith("A ratification from owner or deputy ends it sooner.")
    assert reason.who == ()


def test_g6_an_unknown_start_keeps_a_window_open_unless_it_is_zero(record):
    record.propose_change("first", classes=["slow"])
    record.propose_change("second", {"other.py": "b"})
    assert "not known yet" in record.get_reason("first", get_seen_time=lambda _: None).message
    assert record.list_codes("second", get_seen_time=lambda _: None) == []


@pytest.mark.parametrize(
    ("ratifiers", "expected"),
    [
        ([], ["ratifications"]),
        (["guest"], ["ratifications"]),
        (["builder"], []),
        (["guest", "owner"], []),
    ],
)
def test_p7_an_adoption_needs_a_seats_or_an_overseers_ratification(record, ratifiers, expected):
    record.propose_change("first", adoption=ADOPTION)
    record.add_ratifications("first", *ratifiers)
    assert record.list_codes("first") == expected


def test_p7_a_class_counts_neither_the_adopter_nor_the_revisions_signer(record):
    record.propose_change("first", adoption=ADOPTION, classes=["backed"])
    record.revise_proposal("first", author="reviewer")
    assert record.list_codes("first") == ["ratifications"]
    record.add_ratifications("first", "builder", "reviewer", "tester")
    assert record.get_reason("first").message.startswith("It has 1 of the 2")


def test_p7_a_decree_replaces_the_ratification_of_an_adoption(record):
    record.propose_change("first", adoption=ADOPTION, classes=["voted"])
    record.complete_vote("first", "escalate", "escalate", "escalate")
    record.add_decree("first")
    assert record.list_codes("first") == []


def test_p7_an_adoption_asks_the_seats_that_have_not_dissented_from_its_revision(record):
    record.propose_change("first", adoption=ADOPTION)
    record.add_disagreement(author="builder", on="first")
    record.revise_proposal("first")
    record.add_disagreement(author="tester", on="first")
    assert record.get_reason("first").who == ("builder", "reviewer")
    record.add_objection("first")
    assert record.get_verdict("first").reasons[-1].who == ("builder",)


@pytest.mark.parametrize(("is_opposed", "expected"), [(False, OVERSEERS), (True, ())])
def test_p7_an_unopposed_adoption_goes_to_the_overseers_last(record, is_opposed, expected):
    record.propose_change("first", adoption=ADOPTION)
    record.add_ratifications("first", *record.seats, stance="stand-aside")
    if is_opposed:
        record.add_objection("first")
    assert record.get_verdict("first").reasons[-1].who == expected


def test_p7_a_pull_request_can_be_adopted_again_once_its_proposal_is_closed(record):
    record.propose_change("first", adoption=ADOPTION)
    assert adoption.find_active_adoption(record.state, ADOPTION.number).slug == "first"
    record.withdraw_proposal("first")
    assert adoption.find_active_adoption(record.state, ADOPTION.number) is None
    record.propose_change("second", EDITED, adoption=ADOPTION)
    assert adoption.find_adoption(record.state, ADOPTION.number).slug == "second"
