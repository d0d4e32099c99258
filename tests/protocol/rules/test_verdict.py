"""G1, G4, G5, I2 and P1: closed proposals, objections, distillations and unproposed changes."""

from datetime import timedelta

import pytest

from council.protocol.classes import ContentMatch
from council.protocol.model import Breach
from council.protocol.verdict import Reason
from tests.support.gate_record import EDITED, ORIGINAL, GateRecord

FAULT = Reason("conflict", "It conflicts.", "git merge main", ("owner",))
NOTE = {"notes/a.md": "A note."}


@pytest.mark.parametrize(("count", "suffix"), [(1, "Unsigned."), (2, " There are 2 in all.")])
def test_g1_a_breach_blocks_until_an_overseer_repairs_it(record, count, suffix):
    record.propose_change("first")
    for commit in ("1" * 40, "2" * 40)[:count]:
        record.state.edit_breaches()[commit] = Breach(commit, "unsigned", "Unsigned.")
    reason = record.get_reason("first")
    assert (reason.code, reason.next) == ("breach", "council repair --reason TEXT --as owner")
    assert reason.message.endswith(suffix)


@pytest.mark.parametrize("slugs", [(), ("first",)])
def test_g7_a_fault_is_the_only_reason_and_is_reported_unchanged(record, slugs):
    record.propose_change("first")
    assert record.get_verdict(*slugs, faults=[FAULT]).reasons == [FAULT]


def test_g3_a_publish_needs_no_proposal(record):
    assert record.get_verdict(files=ORIGINAL, is_publish=True).clear


def test_g2_the_duplicate_with_fewest_reasons_is_chosen_unless_another_is_requested(record):
    record.propose_change("first")
    record.propose_change("second", after=["first"])
    assert record.get_verdict("second", "first").proposal == "first"
    assert record.list_codes("second", "first", requested_slug="second") == ["after"]


def test_g2_an_open_duplicate_is_preferred_to_a_closed_one(record):
    record.propose_change("first")
    record.withdraw_proposal("first")
    record.propose_change("second", classes=["money", "backed"])
    assert record.get_verdict("first", "second").proposal == "second"


@pytest.mark.parametrize(
    ("close", "code", "text", "next_step"),
    [
        (GateRecord.veto_proposal, "veto", "owner vetoed", "council show first"),
        (GateRecord.withdraw_proposal, "closed", "was withdrawn", "council propose NEW-SLUG"),
        (GateRecord.note_landing, "closed", "A note says", "council revise first"),
        (
            lambda record, slug: record.advance_objection(record.add_objection(slug), "uphold"),
            "closed",
            "was upheld",
            "council propose NEW-SLUG",
        ),
    ],
)
def test_g4_a_closed_proposal_has_no_other_reason(record, close, code, text, next_step):
    record.propose_change("first", classes=["money"])
    close(record, "first")
    reason = record.get_reason("first")
    assert (reason.code, text in reason.message) == (code, True)
    assert reason.next.startswith(next_step)


def test_g2_a_revision_lands_once(record):
    record.propose_change("first", classes=["money"])
    assert record.list_codes("first", landings={"first": "c" * 40}) == ["landed"]


def test_v5_a_rejected_question_is_revised_by_its_description(record):
    record.propose_change("first", classes=["voted"])
    record.propose_question("ask")
    for slug, option in (("first", ""), ("ask", " --description TEXT")):
        record.complete_vote(slug, "reject", "reject", "reject")
        assert record.get_reason(slug).next == f"council revise {slug}{option}"


@pytest.mark.parametrize(
    ("objector", "actions", "command", "actors"),
    [
        ("reviewer", [], "engage", ("builder",)),
        ("builder", [], "reconsider", ("builder",)),
        ("reviewer", ["engage"], "reconsider", ("reviewer",)),
        ("reviewer", ["engage", "confirm"], "decide", ("owner", "deputy")),
        ("reviewer", ["engage", "confirm", "engage"], "decide", ("owner", "deputy")),
    ],
)
def test_o3_an_objection_names_who_acts_next(record, objector, actions, command, actors):
    record.propose_change("first")
    record.advance_objection(record.add_objection("first", objector), *actions)
    reason = record.get_reason("first")
    assert (reason.code, reason.next.split()[1], reason.who) == ("objection", command, actors)
    assert reason.next.endswith(" --as owner") == (command == "decide")


def test_o2_the_objection_of_a_removed_member_goes_to_the_overseers(record):
    record.propose_change("first")
    record.add_objection("first", "guest")
    record.write_entry("owner", "removal", member="guest")
    assert record.get_reason("first").who == ("owner", "deputy")


def test_p3_commands_name_the_revision_once_there_are_several(record):
    record.propose_change("first", classes=["money"])
    assert record.get_reason("first").next == "council ratify first --as owner"
    short_id = record.revise_proposal("first")[:10]
    assert (
        record.get_reason("first").next == f"council ratify first --revision {short_id} --as owner"
    )


def test_i2_a_distillation_blocks_until_it_is_answered_and_decided(record):
    distillation_id = record.add_distillation()
    record.propose_change("first", implements=distillation_id)
    reason = record.get_reason("first")
    assert (reason.code, reason.who) == ("unanswered", ("tester",))
    disagreement_id = record.add_disagreement(author="tester", on=distillation_id)
    assert record.list_codes("first") == ["contested"]
    record.write_entry("owner", "decision", "Monthly.", on=disagreement_id)
    assert record.list_codes("first") == []


def test_i2_a_removed_addressee_is_not_awaited(record):
    record.propose_change("first", implements=record.add_distillation(["guest"]))
    record.write_entry("owner", "removal", member="guest")
    assert record.list_codes("first") == []


def test_p1_a_proposal_waits_until_its_dependency_lands(record):
    record.propose_change("first")
    record.propose_change("second", EDITED, after=["first"])
    reason = record.get_reason("second")
    assert (reason.message, reason.next) == ("`first` must land first.", "council gate first")
    assert record.list_codes("second", landings={"first": "c" * 40}) == []


def test_p1_an_abandoned_dependency_advises_withdrawal(record):
    record.propose_change("first")
    record.propose_change("second", EDITED, after=["first"])
    record.withdraw_proposal("first")
    reason = record.get_reason("second")
    assert ("never will" in reason.message, reason.next) == (True, "council withdraw second")


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (NOTE, []),
        ({}, ["This changes nothing, and has no proposal."]),
        (NOTE | {"z.py": "z"}, ["This changes `z.py`, and has no proposal."]),
    ],
)
def test_g5_only_ungoverned_paths_land_without_a_proposal(files, expected):
    reasons = GateRecord(ungoverned=["notes/"]).get_verdict(files=files).reasons
    assert [reason.message for reason in reasons] == expected


@pytest.mark.parametrize(("format_version", "expected"), [(1, []), (2, ["no-proposal"])])
def test_g5_matching_lines_need_a_proposal_from_format_2(format_version, expected):
    record = GateRecord(format_version, ungoverned=["notes/"])
    matches = {"secrets": ContentMatch("notes/a.md")}
    assert record.list_codes(files=NOTE, match_content=lambda _: matches) == expected


def test_g5_a_guarded_ungoverned_path_needs_a_proposal():
    record = GateRecord(ungoverned=["notes/"])
    record.propose_change("first", NOTE)
    record.add_objection("first")
    message = record.get_reason(files={"notes/a.md": "Edited."}).message
    assert message == "This changes `notes/a.md`, and is guarded by a proposal that was stopped."


def test_g5_a_declared_class_follows_an_ungoverned_path_into_a_direct_push():
    record, edited = GateRecord(ungoverned=["notes/"]), {"notes/a.md": "Edited."}
    record.propose_change("first", NOTE)
    record.declare_class("first", "public")
    record.withdraw_proposal("first")
    assert "overlaps `first`" in record.get_reason(files=edited).message
    assert record.list_codes(files={"notes/b.md": "Another."}) == []
    assert record.list_codes(files=edited, now=record.now + timedelta(days=30)) == []


def test_g5_a_link_blocks_a_direct_push_only_while_its_distillation_blocks():
    record, edited = GateRecord(ungoverned=["notes/"]), {"notes/a.md": "Edited."}
    distillation_id = record.add_distillation()
    record.propose_change("first", NOTE, implements=distillation_id)
    assert record.list_codes(files=edited) == ["no-proposal"]
    record.write_entry("tester", "acceptance", on=distillation_id)
    assert record.list_codes(files=edited) == []
