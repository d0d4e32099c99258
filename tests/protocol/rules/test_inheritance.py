"""P4: inherited classes and links, and classes that the record does not show."""

import pytest

from council.protocol import attachments
from council.protocol.classes import ContentMatch
from tests.support.gate_record import EDITED, MOVED, ORIGINAL, UNRELATED, GateRecord


@pytest.mark.parametrize(("format_version", "expected"), [(1, []), (2, ["overseer"])])
def test_p4_a_declared_class_is_inherited_from_format_2(format_version, expected):
    record = GateRecord(format_version)
    record.propose_change("first", classes=["money"])
    assert record.list_refiled_codes(EDITED) == expected


def test_r12_a_class_declared_in_format_1_is_inherited_after_the_upgrade():
    record = GateRecord(1)
    record.propose_change("first", classes=["money"])
    record.upgrade_format()
    assert record.list_refiled_codes(EDITED) == ["overseer"]


def test_p4_a_duplicates_class_applies_in_format_1():
    record = GateRecord(1)
    record.propose_change("first", classes=["money"])
    record.propose_change("twin")
    assert record.list_codes("first", "twin") == ["overseer"]


def test_p4_the_reason_names_the_first_proposal_that_declared_the_class(record):
    record.propose_change("unrelated", classes=["slow"])
    record.propose_change("first", classes=["slow", "money"])
    record.propose_change("second", classes=["money"])
    message = record.get_verdict("second").reasons[0].message
    assert message.endswith("ratification. It was declared on `first`, which this overlaps.")
    assert "`second`" in record.get_verdict("first").reasons[0].message


def test_p4_a_verdict_can_leave_out_what_is_inherited(record):
    record.propose_change("first", classes=["money"])
    record.propose_change("second", EDITED)
    assert record.list_codes("second", inherits=False) == []


def test_p4_a_class_is_inherited_through_an_earlier_commit(record):
    record.propose_change("first", classes=["money"])
    record.propose_change("second", UNRELATED)
    assert record.list_codes("second", files=EDITED) == ["overseer"]


def test_p4_a_class_is_not_inherited_through_a_shared_path(record):
    record.propose_change("first", ORIGINAL | {"CHANGELOG.md": "a"}, classes=["money"])
    assert record.list_refiled_codes({"CHANGELOG.md": "b"}) == []


@pytest.mark.parametrize("is_dropped", [True, False])
def test_p4_a_dropped_or_void_class_is_detached(record, is_dropped):
    record.propose_change("first")
    record.declare_class("first", "money")
    if is_dropped:
        record.declare_class("first", "money", drop=True)
    else:
        record.disown_key("reviewer")
    end_position = record.state.get_series_length("log") - 1
    assert record.list_codes("first") == []
    assert [
        list(attachments.find_attached_keys(record.state, ["path/app.py"], since))
        for since in (None, end_position, end_position + 1)
    ] == [[], ["first"], []]


@pytest.mark.parametrize(
    ("name", "satisfy"),
    [
        ("money", lambda record: record.add_ratifications("first", "owner")),
        ("backed", lambda record: record.add_ratifications("first", "reviewer", "tester")),
        ("backed", lambda record: record.add_decree("first")),
        ("voted", lambda record: record.complete_vote("first", "approve", "approve", "reject")),
    ],
)
@pytest.mark.parametrize("is_satisfied", [True, False])
@pytest.mark.parametrize("has_landed", [True, False])
def test_p4_only_an_allowed_landing_detaches_a_class(
    record, name, satisfy, is_satisfied, has_landed
):
    record.propose_change("first", classes=[name])
    record.revise_proposal("first")
    if is_satisfied:
        satisfy(record)
    if has_landed:
        record.note_landing("first")
    assert (record.list_refiled_codes(EDITED) == []) == (is_satisfied and has_landed)
    assert record.list_refiled_codes(MOVED) != []


def test_p4_a_landed_note_after_a_weaker_vote_does_not_detach_a_stricter_class(record):
    record.propose_change("first", {"voted/a": "one"})
    record.complete_vote("first", "approve", "approve", "reject")
    record.declare_class("first", "unanimous", "tester")
    record.note_landing("first")
    assert record.list_refiled_codes(MOVED) == ["vote"]


@pytest.mark.parametrize("code", ["unanswered", "contested"])
def test_p4_a_blocking_link_is_inherited_until_an_overseer_ratifies(record, code):
    distillation_id = record.add_distillation()
    if code == "contested":
        record.add_disagreement(author="tester", on=distillation_id)
    record.propose_change("first", implements=distillation_id)
    record.note_landing("first")
    record.propose_change("second", EDITED)
    reason = record.get_reason("second")
    assert (reason.code, "overlaps `first`" in reason.message) == (code, True)
    record.add_ratifications("second", "owner")
    assert record.list_codes("second") == []


def test_p4_a_link_that_is_also_inherited_is_reported_once(record):
    distillation_id = record.add_distillation()
    for slug in ("first", "second"):
        record.propose_change(slug, implements=distillation_id)
    assert record.list_codes("second") == ["unanswered"]


def test_p4_an_allowed_landing_detaches_a_link_from_all_content(record):
    distillation_id = record.add_distillation()
    record.write_entry("tester", "acceptance", on=distillation_id)
    record.propose_change("first", implements=distillation_id)
    record.revise_proposal("first")
    record.note_landing("first")
    record.add_disagreement(on=distillation_id)
    assert record.list_refiled_codes(ORIGINAL) == []


def test_p4_an_inherited_vote_passes_once_its_class_is_declared(record):
    record.propose_change("first", classes=["money", "voted"])
    record.propose_change("second", EDITED)
    record.add_ratifications("second", "owner")
    assert record.get_reason("second").next == "council classify second --class voted --reason TEXT"
    record.declare_class("second", "voted", "builder")
    record.complete_vote("second", "approve", "approve", "approve")
    assert record.list_codes("second") == []


def test_p4_inherited_ratifications_are_decreed_once_their_class_is_declared(record):
    record.propose_change("first", classes=["backed"])
    record.propose_change("second", EDITED)
    record.add_ratifications("second", "reviewer", "tester", stance="stand-aside")
    record.add_ratifications("second", "owner")
    assert record.get_reason("second").next.startswith("council classify second --class backed")
    record.declare_class("second", "backed", "owner")
    record.add_decree("second")
    assert record.list_codes("second") == []


@pytest.mark.parametrize(
    ("match", "text"),
    [(ContentMatch("app.py"), "The lines of"), (ContentMatch("app.py", True), "over a size limit")],
)
def test_p4_an_unrecorded_content_class_is_reported_until_it_is_met(record, match, text):
    options = {"match_content": lambda _: {"money": match, "secrets": match}}
    record.propose_change("first", content_classes=["money"])
    _, reason = record.get_verdict("first", **options).reasons
    assert (reason.code, text in reason.message) == ("unclassified", True)
    assert reason.next == "council classify first --class secrets --reason TEXT"
    record.add_ratifications("first", "owner")
    assert record.list_codes("first", **options) == []
