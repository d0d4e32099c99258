"""Derived statuses after unusual sequences of entries."""

import pytest

from council import Refused
from council.protocol.kinds.objections import ReconsiderationEntry
from council.signing.signers import create_key
from tests.support.votes import complete_vote, convene_question, vote_on_proposal

SETTINGS = """
window: 0
hold: 0
classes:
  voted: {vote: ordinary}
  backed: {ratifications: 1}
"""
POSITION_FIELDS = {"type": "factual", "position": "It is cold.", "concern": "Cost."}


@pytest.fixture
def team(create_council):
    return create_council(settings=SETTINGS)


def run_with_stolen_key(team, action):
    """Call `action` as the owner, then disown the owner's key with a spare key."""
    spare_key = team.root / "spare-key"
    create_key(spare_key, "owner")
    last_trusted = team.owner.key_add(spare_key)
    action(team.owner)
    team.open_council("owner", key=spare_key).key_revoke(team.owner_key, since=last_trusted.id)


def get_disposition(team, disagreement_id):
    return team.builder.show(disagreement_id).dispute.disposition


def test_d2_the_author_of_the_thing_disagreed_with_may_concede(team):
    disagreement_id = team.skeptic.disagree(
        "Cache", on=team.builder.observe("It is warm.").id, **POSITION_FIELDS
    ).id
    team.builder.settle(disagreement_id, evidence="The log.")
    assert get_disposition(team, disagreement_id) == "resolved-by-evidence"


def test_d3_a_member_who_speaks_again_is_a_party_again(team):
    disagreement_id = team.skeptic.disagree("Cache", **POSITION_FIELDS).id
    for member in (team.builder, team.reviewer):
        member.position(disagreement_id, position="It is warm.", concern="Speed.")
    team.builder.settle(disagreement_id, evidence="The log.")
    team.builder.position(disagreement_id, position="The log was old.", concern="Speed.")
    team.reviewer.settle(disagreement_id, evidence="The log.")
    assert get_disposition(team, disagreement_id) == "standing"


def test_m4_a_disowned_concession_has_no_effect(team):
    disagreement_id = team.skeptic.disagree("Cache", **POSITION_FIELDS).id
    position = team.builder.position(disagreement_id, position="It is warm.", concern="Speed.")
    team.builder.settle(disagreement_id, evidence="By the thief.")
    team.owner.key_revoke(team.load_member_signer("builder").fingerprint, since=position.id)
    team.reviewer.position(disagreement_id, position="It is warm.", concern="Speed.")
    team.reviewer.settle(disagreement_id, evidence="The log.")
    assert get_disposition(team, disagreement_id) == "standing"


def test_m4_a_disowned_decision_or_decree_has_no_effect(team):
    disagreement_id = team.skeptic.disagree(
        "Cache", on=team.builder.observe("It is warm.").id, **POSITION_FIELDS
    ).id
    team.propose("cache", class_="backed")

    def write_decisions(owner):
        owner.decide(disagreement_id, reason="By the thief.")
        owner.decide("cache", proceed=True, reason="By the thief.")

    run_with_stolen_key(team, write_decisions)
    assert (get_disposition(team, disagreement_id), team.list_reason_codes("cache")) == (
        "standing",
        ["ratifications"],
    )


def test_d5_a_member_of_no_known_family_adds_no_extra_weight(create_council):
    team = create_council(model=["builder=a/one"])
    for author, other in ((team.builder, team.skeptic), (team.skeptic, team.builder)):
        disagreement_id = author.disagree("Cache", **POSITION_FIELDS).id
        other.concur(disagreement_id)
        assert team.owner.show(disagreement_id).dispute.weight == 2


def test_o3_a_further_answer_does_not_take_a_confirmed_objection_from_the_overseers(team):
    team.propose("cache")
    objection_id = team.object("cache").id
    team.builder.engage(objection_id, response="It can.")
    team.skeptic.reconsider(objection_id, confirm=True, reason="It cannot.")
    team.builder.engage(objection_id, response="It really can.")
    assert team.builder.gate("cache").reasons[0].who == ("owner",)


def test_o4_confirming_never_lets_through_what_the_charter_does_not(team):
    revision = team.propose("cache").id
    objection_id = team.object("cache").id
    team.builder.engage(objection_id, response="It can.")
    team.forge_entry(
        ReconsiderationEntry(on=objection_id, action="confirm", revision=revision, text="No."),
        by="skeptic",
    )
    assert team.list_reason_codes("cache") == ["objection"]


def test_o1_confirming_an_objection_to_a_decision_does_not_end_it(team):
    disagreement_id = team.skeptic.disagree(
        "Cache", on=team.builder.observe("It is warm.").id, **POSITION_FIELDS
    ).id
    objection = team.object(team.owner.decide(disagreement_id, reason="Warm.").id).id
    team.owner.engage(objection, response="I looked.")
    team.skeptic.reconsider(objection, confirm=True, reason="Look again.")
    assert get_disposition(team, disagreement_id) == "blocking-objection"


def test_p4_an_overseers_own_ratification_of_its_proposal_is_no_backing(team):
    team.propose("cache", by="owner", class_="backed")
    team.owner.ratify("cache")
    assert team.list_reason_codes("cache") == ["ratifications"]


def test_p4_a_questions_whole_text_gives_its_classes_and_a_changes_does_not(team):
    slug = convene_question(team, "We have weighed it at length. " * 20 + "Do we pay?").slug
    team.propose("cache", description="This will pay for itself.")
    assert [team.builder.gate(proposal).classes for proposal in (slug, "cache")] == [
        ["default", "money"],
        ["default"],
    ]


@pytest.mark.parametrize("class_", ["voted", "backed"])
def test_v5_a_decree_against_it_is_a_binding_rejection(team, class_):
    team.propose("cache", class_=class_)
    if class_ == "voted":
        vote_on_proposal(team, "cache", "escalate", "escalate", "reject")
    team.owner.decide("cache", uphold=True, reason="No.")
    team.propose("again", {"cache.txt": "Other.\n"})
    assert (team.list_reason_codes("cache"), team.list_reason_codes("again")) == (
        ["closed"],
        ["guard", "vote" if class_ == "voted" else "ratifications"],  # It inherits the class.
    )
    with pytest.raises(Refused, match="rejected"):
        team.builder.convene("cache", wait=False)


def test_v5_a_decree_for_ratifications_does_not_outweigh_a_later_rejection(team):
    team.propose("cache", class_="backed")
    team.owner.decide("cache", proceed=True, reason="The seats are away.")
    team.skeptic.classify("cache", class_="voted", reason="We are back.")
    vote_on_proposal(team, "cache", "reject", "reject", "reject")
    assert team.list_reason_codes("cache") == ["closed"]


def test_v5_a_decree_outweighs_a_vote_that_closes_after_it(team):
    team.propose("cache", class_="voted")
    team.owner.close(team.builder.convene("cache", wait=False).id)
    convene_id = team.builder.convene("cache", wait=False).id
    team.owner.decide("cache", proceed=True, reason="Go.")
    complete_vote(team, convene_id, "reject", "reject", "reject")
    assert team.list_reason_codes("cache") == []


def test_v2_a_later_vote_with_no_quorum_does_not_undo_a_short_pass(team):
    team.propose("cache", class_="voted")
    assert vote_on_proposal(team, "cache", "approve", "approve").outcome == "passed"
    convene_id = team.skeptic.convene("cache", wait=False).id
    assert team.list_reason_codes("cache") == []
    assert team.owner.close(convene_id).outcome == "no-quorum"
    assert team.list_reason_codes("cache") == []


def test_v5_an_open_vote_has_no_verdict_however_it_stands(team):
    team.propose("cache", class_="voted")
    convene_id = team.builder.convene("cache", wait=False).id
    for seat in (team.builder, team.reviewer, team.skeptic):
        seat.vote(convene_id, "approve", reason="Yes.")
    for seat in (team.builder, team.reviewer):
        seat.reveal(convene_id)
    assert team.list_reason_codes("cache") == ["vote"]
