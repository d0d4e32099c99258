"""D2 to D5, O4 and M4: the statuses that are derived from effective entries."""

from datetime import timedelta

import pytest

from council.protocol import status
from tests.support.gate_record import GateRecord


def get_disposition(record, disagreement_id):
    return status.get_disposition(record.state, record.state.disagreements[disagreement_id])


def get_parties(record, disagreement_id):
    return status.get_parties(record.state, record.state.disagreements[disagreement_id])


def concede_position(record, author, disagreement_id):
    return record.write_entry(
        author, "settlement", "See the log.", on=disagreement_id, how="evidence"
    )


def open_disagreement(record, *other_parties):
    disagreement_id = record.add_disagreement("factual")
    for author in other_parties:
        record.add_position(author, disagreement_id, "factual")
    return disagreement_id


def test_o4_proceed_covers_one_revision(record):
    record.propose_change("first")
    record.advance_objection(record.add_objection("first"), "proceed")
    assert record.list_codes("first") == []
    record.revise_proposal("first")
    assert record.list_codes("first") == ["objection"]


@pytest.mark.parametrize(
    ("cited", "current", "expected"),
    [
        ("proceed", "proceed", []),
        ("overseer", "proceed", ["objection"]),
        ("proceed", "overseer", ["objection"]),
    ],
)
def test_o4_a_confirmation_proceeds_for_one_revision_if_both_charters_say_so(
    cited, current, expected
):
    record = GateRecord(confirmed_objection=cited)
    record.propose_change("first")
    objection_id = record.add_objection("first")
    record.propose_amendment("amend", "owner", "Needed.", "- More.\n", confirmed_objection=current)
    record.advance_objection(objection_id, "engage", "confirm")
    assert record.list_codes("first") == expected
    record.revise_proposal("first")
    assert record.list_codes("first") == ["objection"]


def test_o4_disowning_voids_only_the_objections_after_its_position(record):
    record.propose_change("first")
    earlier_id, _ = record.add_objection("first"), record.add_objection("first")
    record.disown_key("reviewer", since=earlier_id)
    assert record.get_reason("first").entry == earlier_id


def test_o4_a_disowned_revocation_voids_no_objection(record):
    record.propose_change("first")
    record.add_objection("first")
    record.disown_key("reviewer", author="deputy")
    record.disown_key("deputy")
    assert record.list_codes("first") == ["objection"]


def test_o4_one_upheld_objection_closes_a_proposal(record):
    record.propose_change("first")
    record.advance_objection(record.add_objection("first"), "withdraw")
    record.advance_objection(record.add_objection("first"), "uphold")
    assert record.list_codes("first") == ["closed"]


@pytest.mark.parametrize(
    ("actions", "expected"),
    [
        (["engage", "confirm"], "blocking-objection"),
        (["proceed"], "decided"),
        (["uphold"], "standing"),
    ],
)
def test_d3_an_objection_to_a_decision_sets_the_disposition(record, actions, expected):
    disagreement_id = open_disagreement(record, "tester")
    decision_id = record.write_entry("owner", "decision", "Go ahead.", on=disagreement_id)
    record.advance_objection(record.add_objection(decision=decision_id), *actions)
    assert get_disposition(record, disagreement_id) == expected


def test_d3_the_latest_effective_decision_counts(record):
    disagreement_id = open_disagreement(record, "tester")
    for author in ("owner", "deputy"):
        decision_id = record.write_entry(author, "decision", "Go ahead.", on=disagreement_id)
    record.add_objection(decision=decision_id)
    assert get_disposition(record, disagreement_id) == "blocking-objection"
    record.disown_key("deputy")
    assert get_disposition(record, disagreement_id) == "decided"


def test_d2_a_disagreement_is_resolved_by_its_last_effective_concession(record):
    disagreement_id = open_disagreement(record, "tester", "builder")
    since = concede_position(record, "builder", disagreement_id)
    assert get_disposition(record, disagreement_id) == "standing"
    concede_position(record, "tester", disagreement_id)
    assert get_disposition(record, disagreement_id) == "resolved-by-evidence"
    record.disown_key("tester", since=since)
    assert get_disposition(record, disagreement_id) == "standing"
    assert get_parties(record, disagreement_id) == {"reviewer", "tester"}


def test_d3_a_new_position_restores_a_party_that_conceded(record):
    disagreement_id = open_disagreement(record, "tester", "builder")
    concede_position(record, "builder", disagreement_id)
    record.add_position("builder", disagreement_id, "factual")
    assert get_parties(record, disagreement_id) == set(record.seats)


def test_d2_mixed_types_count_as_value(record):
    disagreement_id = open_disagreement(record)
    record.add_position("tester", disagreement_id, "uncertainty")
    assert status.get_disagreement_type(record.state.disagreements[disagreement_id]) == "value"


def test_i3_the_author_of_the_disputed_entry_is_a_party(record):
    record.propose_change("first")
    assert get_parties(record, record.add_disagreement(on="first")) == {"builder", "reviewer"}


def test_d3_a_disagreement_can_be_superseded(record):
    record.propose_change("first")
    disagreement_id = open_disagreement(record)
    record.write_entry("reviewer", "settlement", on=disagreement_id, how="superseded", by="first")
    assert get_disposition(record, disagreement_id) == "superseded"


def test_d3_a_stale_label_lasts_until_the_next_position(record):
    disagreement_id = open_disagreement(record, "tester", "builder")
    settlement_id = concede_position(record, "builder", disagreement_id)
    assert status.get_last_activity(record.state.disagreements[disagreement_id]).id == settlement_id
    record.now += timedelta(days=30)
    record.write_entry("tester", "settlement", on=disagreement_id, how="stale")
    assert get_disposition(record, disagreement_id) == "stale"
    position_id = record.add_position("tester", disagreement_id)
    assert get_disposition(record, disagreement_id) == "standing"
    assert status.get_last_activity(record.state.disagreements[disagreement_id]).id == position_id


@pytest.mark.parametrize(
    ("family", "other_family", "expected"),
    [("a", "b", 2.5), ("a", "a", 2), ("", "b", 2), ("a", "", 2)],
)
def test_d5_only_another_known_family_adds_more_weight(record, family, other_family, expected):
    for member, member_family in (("reviewer", family), ("tester", other_family)):
        record.write_entry(member, "description", member=member, family=member_family)
    header = record.get_header(record.add_disagreement())
    assert status.compute_weight(record.state, header) == 1
    record.write_entry("tester", "concurrence", on=header.id)
    assert status.compute_weight(record.state, header) == expected


def test_v7_a_vote_closes_a_question_and_a_ratification_closes_a_motion(record):
    def list_statuses():
        proposals = (record.state.proposals[slug] for slug in ("ask", "join"))
        return [status.get_proposal_status(record.state, proposal) for proposal in proposals]

    record.propose_question("ask")
    record.propose_motion("join")
    assert list_statuses() == ["open", "open"]
    for slug in ("ask", "join"):
        record.complete_vote(slug, "approve", "approve", "approve")
    assert list_statuses() == ["passed", "open"]
    record.add_ratifications("join", "owner")
    assert list_statuses() == ["passed", "enacted"]
