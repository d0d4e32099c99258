"""P4: a declared class, and a link to a distillation, follow a change."""

import pytest

from council.protocol.kinds.proposals import ClassificationEntry, LandedEntry
from tests.support.record import list_findings

CONTENT, REFILED = {"app.py": "charge()\n"}, {"app.py": "charge()\n\n"}
SETTINGS = "window: 0\nhold: 0\nclasses:\n  voted: {vote: yes}\n  backed: {ratifications: 1}"


@pytest.fixture
def team(create_council):
    team = create_council(settings=SETTINGS)
    yield team
    assert list_findings(team.owner, full=True) == []


def propose_classified(team, name="money", files=CONTENT):
    result = team.propose("first", files)
    team.skeptic.classify("first", class_=name, reason="It belongs there.")
    return result


def propose_contested(team):
    intent = team.owner.distill(to=["builder"], objective="Bill each month.")
    team.builder.accept(intent.id)
    dispute = team.skeptic.disagree(
        "Monthly billing", on=intent.id, type="value", position="Yearly.", concern="Churn."
    )
    return team.propose("first", CONTENT, implements=intent.id), dispute


def note_false_landing(team, revision):
    team.forge_entry(
        LandedEntry(proposal="first", revision=revision.id, commit="1" * 40), "builder"
    )


def test_p4_a_declared_class_follows_a_refiled_change(team):
    propose_classified(team)
    team.builder.withdraw("first")
    team.propose("again", REFILED)
    team.propose("unrelated")
    verdict = team.builder.gate("again")
    assert "money" in verdict.classes
    assert ["declared on `first`" in reason.message for reason in verdict.reasons] == [True]
    assert team.list_reason_codes("unrelated") == []


def test_p4_dropping_the_class_frees_the_refiled_change(team):
    propose_classified(team)
    team.builder.withdraw("first")
    team.propose("again", REFILED)
    team.skeptic.classify("first", class_="money", drop=True, reason="I was wrong.")
    assert team.list_reason_codes("again") == []


def test_p4_a_class_leaves_the_paths_after_30_days_and_stays_on_the_content(team):
    propose_classified(team)
    team.builder.withdraw("first")
    team.advance_clock("31d")
    team.propose("edited", REFILED)
    team.propose("moved", {"other.py": CONTENT["app.py"]})
    assert (team.list_reason_codes("edited"), team.list_reason_codes("moved")) == ([], ["overseer"])


def test_p4_a_class_leaves_shared_paths_alone(team):
    propose_classified(team, files=CONTENT | {"CHANGELOG.md": "One.\n"})
    team.propose("other", {"other.py": "x = 1\n", "CHANGELOG.md": "Two.\n"})
    assert team.list_reason_codes("other") == []


def test_p4_once_it_has_landed_only_its_earlier_content_keeps_the_class(team):
    propose_classified(team)
    team.commit_files("first", {"app.py": "free()\n"})
    team.owner.ratify("first", revision=team.builder.revise("first").id)
    team.builder.merge("first")
    team.propose("next", {"app.py": "freer()\n"})
    team.propose("again", CONTENT)
    assert (team.list_reason_codes("next"), team.list_reason_codes("again")) == ([], ["overseer"])


@pytest.mark.parametrize(
    ("name", "expected"), [("money", "overseer"), ("voted", "vote"), ("backed", "ratifications")]
)
def test_p4_a_false_landed_note_does_not_detach_a_class(team, name, expected):
    note_false_landing(team, propose_classified(team, name))
    team.propose("again", REFILED)
    assert team.list_reason_codes("again") == [expected]


@pytest.mark.parametrize("remedy", ["decision", "ratification"])
def test_p4_a_contested_link_follows_a_refiled_change(team, remedy):
    revision, dispute = propose_contested(team)
    note_false_landing(team, revision)
    team.propose("again", REFILED)
    assert team.list_reason_codes("again") == ["contested"]
    if remedy == "decision":
        team.owner.decide(dispute.id, reason="Monthly.")
    else:
        team.owner.ratify("again")
    team.builder.merge("again")
    assert team.builder.audit().clean


def test_p4_a_link_does_not_outlast_an_allowed_landing(team):
    intent = team.owner.distill(to=["builder"], objective="Bill each month.")
    team.builder.accept(intent.id)
    team.propose("first", CONTENT, implements=intent.id)
    team.builder.merge("first")
    team.skeptic.disagree("Late", on=intent.id, type="value", position="Yearly.", concern="Churn.")
    team.propose("next", REFILED)
    assert team.list_reason_codes("next") == []


def test_g8_the_audit_applies_a_class_that_was_dropped_after_the_landing(team):
    propose_classified(team)
    team.builder.withdraw("first")
    revision = team.propose("again", REFILED)
    team.set_branch("main", head := team.builder.repo.get_tip("again"))
    team.forge_entry(LandedEntry(proposal="again", revision=revision.id, commit=head), "builder")
    drop = ClassificationEntry(proposal="first", name="money", drop=True, text="Too late.")
    team.forge_entry(drop, "skeptic")
    assert [finding.reasons for finding in team.open_council(None).audit().findings] == [
        ["overseer"]
    ]
