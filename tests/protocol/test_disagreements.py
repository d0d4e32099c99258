"""Section D: disagreements, positions and settlements."""

import pytest

from council import BadInput, Refused
from tests.support.record import expect_error
from tests.support.scenario import run_git


def create_disagreement(team, first_type, second_type=None):
    fields = {"concern": "Cost.", "would_update": "A load test."}
    disagreement_id = team.skeptic.disagree(
        "The cache", type=first_type, position="It is cold.", **fields
    ).id
    team.builder.position(disagreement_id, position="It is warm.", type=second_type, **fields)
    return disagreement_id


def get_disposition(team, disagreement_id):
    return team.owner.show(disagreement_id).dispute.disposition


def test_d1_a_position_requires_a_concern(team):
    with expect_error("no-concern", advice="--concern"):
        team.skeptic.disagree("The cache", type="value", position="No.", concern=" ")


def test_d1_each_position_is_attributed_to_its_signer(team):
    positions = team.owner.show(create_disagreement(team, "value")).dispute.positions
    assert [(position.member, position.text) for position in positions] == [
        ("skeptic", "It is cold."),
        ("builder", "It is warm."),
    ]


def test_d2_a_fact_is_settled_by_whoever_was_wrong_or_by_an_overseer(team):
    first, second = create_disagreement(team, "factual"), create_disagreement(team, "factual")
    with pytest.raises(Refused, match="only its own"):
        team.reviewer.settle(first, evidence="The log.")
    with pytest.raises(Refused, match="only its own"):
        team.builder.settle(first, evidence="The log.", wrong="skeptic")
    team.skeptic.settle(first, evidence="The log.")
    team.owner.settle(second, evidence="The log.", wrong="builder")
    assert {get_disposition(team, first), get_disposition(team, second)} == {"resolved-by-evidence"}


@pytest.mark.parametrize("types", [("value", None), ("factual", "uncertainty")])
def test_d2_evidence_cannot_settle_values_or_mixed_types(team, types):
    disagreement_id = create_disagreement(team, *types)
    for member in (team.builder, team.owner):
        with pytest.raises(Refused, match="evidence cannot settle"):
            member.settle(disagreement_id, evidence="The log.")
    assert team.owner.show(disagreement_id).dispute.type == "value"


def test_d2_under_uncertainty_each_says_what_would_change_its_mind(team):
    fields = {"type": "uncertainty", "position": "It will hold.", "concern": "Load."}
    with pytest.raises(BadInput, match="would-update"):
        team.skeptic.disagree("Load", **fields)
    with pytest.raises(BadInput, match="estimate"):
        team.skeptic.disagree("Load", would_update="A test.", estimate=70, **fields)
    disagreement_id = team.skeptic.disagree(
        "Load", would_update="A test.", estimate=0.7, **fields
    ).id
    team.skeptic.settle(disagreement_id, evidence="It held.", happened=True)
    assert get_disposition(team, disagreement_id) == "resolved-by-evidence"


def test_d3_a_member_retires_only_its_own_position(team):
    disagreement_id, observation_id = (
        create_disagreement(team, "value"),
        team.builder.observe("A new plan.").id,
    )
    assert (
        "skeptic still stand"
        in team.builder.settle(disagreement_id, superseded_by=observation_id).notes[0]
    )
    assert get_disposition(team, disagreement_id) == "standing"
    team.skeptic.settle(disagreement_id, superseded_by=observation_id)
    assert get_disposition(team, disagreement_id) == "superseded"


def test_d3_stale_is_a_label_that_a_new_position_removes(team):
    disagreement_id = create_disagreement(team, "value")
    with pytest.raises(Refused, match="not stale until"):
        team.reviewer.settle(disagreement_id, stale=True)
    team.advance_clock("31d")
    team.reviewer.settle(disagreement_id, stale=True)
    assert get_disposition(team, disagreement_id) == "stale"
    team.skeptic.position(disagreement_id, position="Still cold.", concern="Cost.")
    assert get_disposition(team, disagreement_id) == "standing"


def test_d3_a_disagreement_blocks_nothing(team):
    team.propose("cache")
    team.reviewer.disagree("No", type="value", position="No.", concern="Taste.", on="cache")
    team.advance_clock("25h")
    assert team.list_reason_codes("cache") == []


def test_d3_an_objection_cannot_be_labelled_stale(team):
    team.propose("cache")
    objection = team.object("cache")
    team.advance_clock("31d")
    with pytest.raises(Refused, match="never settled"):
        team.owner.settle(objection.id, stale=True)


def test_d4_the_list_page_shows_each_in_its_authors_words_with_objections_first(team):
    team.propose("cache")
    team.object("cache")
    create_disagreement(team, "value")
    page = run_git(team.path, "show", "council:state/disagreements.md")
    assert f"## {team.get_current_time():%Y-%m-%d} — The cache" in page
    for field in ("Type", "Context", "Positions", "Disposition", "Notes"):
        assert page.count(f"**{field}:**") == 2
    assert page.index("blocking-objection") < page.index("- skeptic: It is cold.")


def test_d5_agreement_across_families_weighs_more_and_orders_the_inbox(create_council):
    team = create_council(
        model=["builder=a/one", "reviewer=b/two", "skeptic=a/three"], observers=["clerk"]
    )
    team.propose("cache", by="clerk")
    same_family, cross_family = team.object("cache"), team.object("cache")
    team.reviewer.concur(cross_family.id)
    team.builder.concur(same_family.id)
    with pytest.raises(Refused, match="already"):
        team.builder.concur(same_family.id)
    assert [
        team.owner.show(objection.id).dispute.weight for objection in (same_family, cross_family)
    ] == [2, 2.5]
    assert [item.subject for item in team.clerk.inbox().items] == [cross_family.id, same_family.id]
