"""A proposal from distillation to merge, with no remote, with a remote, and with the hook."""

import pytest

from council import Refused
from tests.support.scenario import run_git


@pytest.mark.parametrize("options", [{}, {"remote": True}, {"hook": True}], ids=str)
def test_a_proposal_goes_from_intent_through_an_objection_to_the_target(create_council, options):
    team = create_council(**options)
    distillation = team.reviewer.distill(to="builder", objective="Make the export faster.")
    team.propose("faster", implements=distillation.id)
    assert team.list_reason_codes("faster") == ["unanswered", "window"]
    assert [item.code for item in team.builder.inbox().items] == ["answer"]
    team.builder.accept(distillation.id[:8])

    objection = team.object("faster")
    team.reviewer.ratify("faster")
    with pytest.raises(Refused, match="skeptic objects"):
        team.builder.merge("faster")
    team.builder.engage(objection.id, response="There is a backup.")
    team.skeptic.reconsider(objection.id, confirm=True, reason="It was never restored.")
    assert [item.code for item in team.owner.inbox().items] == ["decide"]
    team.owner.decide("faster", proceed=True, reason="I restored it today.")
    team.owner.ratify("faster")

    merged = team.builder.merge("faster")
    assert run_git(team.remote or team.path, "rev-parse", "main") == merged.commit
    assert team.builder.show("faster").proposal.status == "landed"
    assert "+faster" in team.builder.show("faster").diff
    assert team.list_reason_codes("faster") == ["landed"]
    team.reviewer.publish()
    audit = team.skeptic.audit()
    assert (audit.clean, audit.landings) == (True, 2)
    for full in (False, True):
        assert team.owner.verify(full=full).findings == []
    assert [entry.kind for entry in team.owner.search("restored").entries] == [
        "ruling",
        "reconsideration",
    ]
    assert team.owner.log(limit=1).entries[0].kind == "landed"
    assert team.owner.status().problems == []
    assert team.owner.disagreements().disagreements[0].disposition == "decided"
