"""What enters an inbox, and when an item's id changes."""

from datetime import timedelta

import pytest

from council.protocol.verdict import Reason
from council.queries import overseer_inbox
from council.queries.inbox import list_items
from tests.support.record_builder import RecordBuilder


@pytest.fixture
def record():
    return RecordBuilder()


def list_owner_items(record, hours=0):
    return list_items(record.state, "owner", record.now + timedelta(hours=hours))


def test_h1_newer_proposals_never_displace_an_item(record):
    for index in range(250):
        record.add_proposal(f"pay-{index}", classes=["money"])
    assert len({item.id for item in list_owner_items(record)}) == 250


def test_an_id_outlasts_time_and_comments_but_not_a_revision(record):
    record.add_proposal("pay", classes=["money"])
    (first,) = list_owner_items(record)
    record.add_ratification("tester", "pay")
    assert [item.id for item in list_owner_items(record, hours=100)] == [first.id]
    record.add_revision("pay")
    (revised,) = list_owner_items(record)
    assert revised.id != first.id
    assert revised.choices[0].arguments["revision"] == record.get_revision_id("pay")


def test_an_id_changes_with_the_classes_that_need_an_overseer(record):
    record.add_proposal("pay", classes=["money"])
    (first,) = list_owner_items(record)
    record.write_comment("tester", "classification", "Keys.", proposal="pay", name="secrets")
    assert list_owner_items(record)[0].id != first.id


def test_h1_an_answered_objection_waits_one_window_for_its_author(record):
    record.add_proposal("cache")
    record.write_comment("builder", "engagement", "No.", on=record.add_objection("cache"))
    assert list_owner_items(record, hours=23) == []
    (item,) = list_owner_items(record, hours=24)
    assert item.event == "stalled-objection"
    assert [choice.name for choice in item.choices] == ["proceed", "uphold"]  # Format 1.


def test_h1_a_change_is_unread_from_half_its_window_until_a_seat_responds(record):
    record.add_proposal("cache")
    assert list_owner_items(record, hours=11) == []
    (item,) = list_owner_items(record, hours=12)
    assert (item.code, item.due) == ("unread", record.now + timedelta(hours=24))
    record.add_ratification("tester", "cache", "stand-aside")
    assert list_owner_items(record, hours=13) == []


def test_g6_a_postdated_change_is_unread_at_once(record):
    record.add_proposal("cache")
    assert [item.code for item in list_owner_items(record, hours=-48)] == ["unread"]


@pytest.mark.parametrize(
    ("code", "step", "expected_choices"),
    [
        ("unreviewed", "council attend", ["ratify", "veto"]),
        ("new-rule", "council ratify cache", ["ratify", "veto"]),
        ("new-rule", "Ask the vendor.", ["veto"]),
    ],
)
def test_h1_any_reason_that_names_an_overseer_is_an_item(record, code, step, expected_choices):
    record.add_proposal("cache")
    reasons = [Reason(code, "It is held.", step, ("owner",))]
    (item,) = overseer_inbox.iter_proposal_items(
        record.state, record.state.proposals["cache"], reasons, "owner", [], record.now
    )
    assert (item.code, item.summary) == (code, "It is held.")
    assert [choice.name for choice in item.choices] == expected_choices
