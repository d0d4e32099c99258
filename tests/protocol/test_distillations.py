"""Section I: distillations, their answers, decisions and observations."""

import pytest

from council import BadInput, Refused
from council.protocol.kinds.distillations import DecisionEntry, WaiverEntry
from tests.support.record import expect_error


@pytest.fixture
def distillation_id(team):
    """A distillation to the builder and the skeptic, and a ratified proposal that implements it."""
    distillation = team.reviewer.distill(
        to=["builder", "skeptic"], objective="Speed up the export.", escalate_if="It costs money."
    )
    team.propose("faster", implements=distillation.id)
    team.owner.ratify("faster")
    return distillation.id


def create_disagreement(council, on):
    fields = {"position": "It is fast.", "concern": "Wasted work."}
    return council.disagree("Is it slow?", type="factual", on=on, **fields).id


@pytest.mark.parametrize(
    "oversized_fields",
    [
        {"objective": "Speed it up. Then rewrite it."},
        {"objective": "Speed it up:\n- the export\n- the import"},
        {"objective": "Speed " * 100},
        {"constraint": ["a", "b", "c", "d"]},
        {"question": ["a", "b", "c"]},
        {"escalate_if": ["a", "b", "c"]},
    ],
)
def test_i1_a_distillation_over_a_limit_is_refused_and_not_truncated(team, oversized_fields):
    with expect_error("does-not-fit", advice="Go back to the human"):
        team.reviewer.distill(to="builder", **{"objective": "Speed it up."} | oversized_fields)
    assert team.reviewer.status().entries == 1


def test_i1_a_full_distillation_fits_and_abbreviations_end_no_sentence(team):
    distillation = team.reviewer.distill(
        to="Builder",
        objective="Move v2.1 to e.g. Postgres vs. MySQL for the U.S. Treasury.",
        constraint=["a", "b", "c"],
        question=["d", "e"],
        escalate_if=["f", "g"],
    )
    assert team.reviewer.show(distillation.id).entry.facts["to"] == ["builder"]


def test_i1_it_names_members_who_are_to_act(team):
    with pytest.raises(BadInput, match="who is to act"):
        team.reviewer.distill(objective="Speed it up.")
    with pytest.raises(BadInput, match="no member `nobody`"):
        team.reviewer.distill(to="nobody", objective="Speed it up.")


def test_i2_silence_is_not_consent(team, distillation_id):
    team.builder.accept(distillation_id)
    team.advance_clock("30d")
    (reason,) = team.builder.gate("faster").reasons
    assert (reason.code, reason.who) == ("unanswered", ("skeptic",))
    assert team.skeptic.inbox().items[0].next == f"council accept {distillation_id[:10]}"
    team.skeptic.accept(distillation_id)
    assert team.list_reason_codes("faster") == []


def test_i2_only_an_addressee_answers(team, distillation_id):
    with pytest.raises(Refused, match="addressed to"):
        team.reviewer.accept(distillation_id)


def test_i2_only_an_overseer_waives_an_answer(team, distillation_id):
    team.builder.accept(distillation_id)
    team.forge_entry(WaiverEntry(on=distillation_id, member="skeptic", text="Away."), by="builder")
    assert team.list_reason_codes("faster") == ["unanswered"]
    team.owner.waive(distillation_id, "skeptic", reason="Away.")
    assert team.list_reason_codes("faster") == []


def test_i2_a_member_who_has_left_is_not_waited_for(create_council):
    team = create_council(observers=["auditor"])
    distillation = team.reviewer.distill(to="auditor", objective="Speed up the export.")
    team.propose("faster", implements=distillation.id)
    team.owner.ratify("faster")
    team.owner.member_remove("auditor")
    assert team.list_reason_codes("faster") == []


@pytest.mark.parametrize("ending", ["decided", "conceded"])
def test_i2_a_disagreement_with_it_waits_to_be_decided_or_conceded(team, distillation_id, ending):
    team.builder.accept(distillation_id)
    disagreement_id = create_disagreement(team.skeptic, distillation_id)
    team.skeptic.accept(distillation_id)
    team.advance_clock("31d")
    team.builder.settle(disagreement_id, stale=True)
    assert team.list_reason_codes("faster") == ["contested"]
    (item,) = team.owner.inbox().items
    assert [view.text for view in item.views] == ["Speed up the export.", "It is fast."]
    if ending == "decided":
        team.owner.decide(disagreement_id, reason="It is slow for us.")
    else:
        team.skeptic.settle(disagreement_id, evidence="It took an hour.")
    assert team.list_reason_codes("faster") == []
    assert team.owner.inbox().items == []


def test_i2_the_distiller_cannot_supersede_the_dissent(team, distillation_id):
    team.builder.accept(distillation_id)
    disagreement_id = create_disagreement(team.skeptic, distillation_id)
    team.reviewer.position(disagreement_id, position="It is slow.", concern="Users wait.")
    team.reviewer.settle(disagreement_id, superseded_by=distillation_id)
    assert team.list_reason_codes("faster") == ["contested"]


def test_i2_any_member_links_a_proposal_and_only_an_overseer_unlinks(team, distillation_id):
    team.propose("quiet")
    team.owner.ratify("quiet")
    team.skeptic.link("quiet", implements=distillation_id)
    assert team.list_reason_codes("quiet") == ["unanswered"]
    with pytest.raises(Refused, match="Only an overseer"):
        team.builder.link("quiet", implements=distillation_id, drop=True)
    team.owner.link("quiet", implements=distillation_id, drop=True)
    assert team.list_reason_codes("quiet") == []


def test_i2_an_escalation_waits_in_the_overseers_inbox(team, distillation_id):
    escalation = team.builder.escalate(distillation_id, reason="It needs a paid plan.")
    (item,) = team.owner.inbox().items
    assert (item.code, item.views[0].text) == ("escalation", "It needs a paid plan.")
    team.owner.decide(escalation.id, reason="Go ahead.")
    assert team.owner.inbox().items == []


def test_i3_a_decision_needs_two_views(team):
    disagreement_id = create_disagreement(team.skeptic, None)
    with expect_error("one-view", advice="council position") as raised:
        team.owner.decide(disagreement_id, reason="No.")
    assert "needs two" in raised.value.message


def test_i3_only_an_overseer_decides(team):
    disagreement_id = create_disagreement(team.skeptic, None)
    team.builder.position(disagreement_id, position="It is slow.", concern="Users wait.")
    forged_id = team.forge_entry(
        DecisionEntry(on=disagreement_id, text="I am right."), by="builder"
    )
    assert "Only an overseer" in team.owner.show(forged_id).entry.void
    assert team.owner.show(disagreement_id).dispute.disposition == "standing"
    team.owner.decide(disagreement_id, reason="It is slow.")
    assert team.owner.show(disagreement_id).dispute.disposition == "decided"


def test_i3_an_observation_stores_its_transcript(team, tmp_path):
    (tmp_path / "Stand-up.md").write_bytes(b"\xef\xbb\xbfowner: ship it\r\n")
    result = team.owner.show(team.builder.observe("Said", conversation=tmp_path / "Stand-up.md").id)
    assert result.transcript == "owner: ship it\n"
    assert "-stand-up-" in result.entry.transcript
    assert team.owner.verify(full=True).sound


def test_i1_a_list_pasted_with_non_breaking_spaces_is_still_a_list(team, tmp_path):
    text = "objective: Speed it up.\nconstraints:\n-\u00a0No downtime.\n-\u00a0No cost.\n"
    (tmp_path / "intent.yaml").write_text(text, "utf-8")
    distillation = team.reviewer.distill(to="builder", file=tmp_path / "intent.yaml")
    assert team.reviewer.show(distillation.id).entry.facts["constraints"] == [
        "No downtime.",
        "No cost.",
    ]
