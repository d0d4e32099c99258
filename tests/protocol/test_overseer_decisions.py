"""O4, H2 and H5: an overseer's decision takes one entry, and stays the overseer's."""

import pytest

from council.signing.signers import create_key
from tests.support.cli_runner import CouncilShell
from tests.support.record import expect_error, list_findings
from tests.support.scenario import run_git


@pytest.fixture
def team(create_council):
    team = create_council(settings="window: 0")
    yield team
    assert list_findings(team.owner, full=True) == []


def count_entries(team):
    return team.owner.get_state().get_series_length("log")


def write_amendment(team, old="window: 0", new="window: 2h"):
    path = team.root / "amended.md"
    path.write_text(team.owner.charter().text.replace(old, new))
    return path


def test_o4_one_dismissal_ends_every_objection_for_every_revision(team):
    team.propose("cache")
    for seat in ("skeptic", "skeptic", "reviewer"):
        team.object("cache", by=seat)
    before = count_entries(team)
    team.owner.decide("cache", dismiss=True, reason="These are noise.")
    assert count_entries(team) == before + 1
    team.commit_files("cache", {"cache.txt": "More.\n"})
    team.builder.revise("cache")
    team.propose("refiled", {"cache.txt": "cache\n"})
    assert team.list_reason_codes("cache") == team.list_reason_codes("refiled") == []
    assert team.builder.show("cache").proposal.stances["skeptic"] == "overruled"
    page = run_git(team.path, "show", "council:state/proposals/cache.md")
    assert "It cannot be undone." in page
    assert "dismissed by an overseer" in page


def test_o4_disowning_a_key_voids_its_objections_classes_and_guards(team):
    last_trusted = team.propose("cache")
    team.object("cache")
    team.skeptic.classify("cache", class_="money", reason="It might cost.")
    team.owner.key_revoke(team.load_member_signer("skeptic").fingerprint, since=last_trusted.id)
    team.propose("refiled", {"cache.txt": "Other.\n"})
    assert team.list_reason_codes("cache") == team.list_reason_codes("refiled") == []
    assert team.builder.show("cache").proposal.stances["skeptic"] == "disowned"


def test_o4_an_objection_returns_if_a_stolen_overseer_key_voided_it(team):
    create_key(stolen_key := team.root / "stolen-key", "owner")
    last_trusted = team.owner.key_add(stolen_key)
    team.propose("cache")
    team.object("cache")
    thief = team.open_council("owner", key=stolen_key)
    thief.key_revoke(team.load_member_signer("skeptic").fingerprint, since=last_trusted.id)
    assert team.list_reason_codes("cache") == []
    team.owner.key_revoke(stolen_key, since=last_trusted.id)
    assert team.list_reason_codes("cache") == ["objection"]


def test_o4_an_objection_from_before_the_disowned_period_stands(team):
    team.propose("cache")
    objection = team.object("cache")
    team.owner.key_revoke(team.load_member_signer("skeptic").fingerprint, since=objection.id)
    assert team.list_reason_codes("cache") == ["objection"]


@pytest.mark.parametrize("action", ["proceed", "dismiss"])
def test_h2_a_ruling_can_ratify(team, action):
    team.propose("purge", class_="destructive")
    team.object("purge")
    before = count_entries(team)
    team.owner.decide("purge", ratify=True, reason="There is a backup.", **{action: True})
    assert (count_entries(team), team.list_reason_codes("purge")) == (before + 1, [])
    team.builder.merge("purge")
    assert team.builder.audit().clean


def test_h2_a_ruling_cannot_ratify_what_it_closes_or_enact_a_motion(team):
    team.propose("cache")
    with expect_error("nothing-to-decide", advice="council ratify"):
        team.owner.decide("cache", proceed=True, ratify=True, reason="Go.")
    team.object("cache")
    with expect_error("one-of", advice="--proceed"):
        team.owner.decide("cache", uphold=True, ratify=True, reason="No.")
    objection = team.object(team.builder.demote("skeptic").slug)
    with expect_error("wrong-subject", advice="--ratify"):
        team.owner.decide(objection.id, proceed=True, ratify=True, reason="Go.")


def test_h2_only_an_overseer_proposes_and_ratifies_at_once(team):
    before = count_entries(team)
    with expect_error("own-proposal", advice="--ratify"):
        team.propose("hotfix", class_="destructive", ratify=True)
    team.propose("hotfix", by="owner", class_="destructive", ratify=True)
    assert (count_entries(team), team.list_reason_codes("hotfix")) == (before + 1, [])
    team.commit_files("hotfix", {"hotfix.txt": "More.\n"})
    team.owner.revise("hotfix")
    assert team.list_reason_codes("hotfix") == ["overseer"]


def test_h5_a_decree_amends_at_once_and_can_be_objected_to(team):
    before = count_entries(team)
    result = team.owner.amend(write_amendment(team), decree=True, reason="Reviews need time.")
    assert (count_entries(team), result.changes) == (before + 1, ["window: 0 seconds -> 2 hours"])
    assert team.builder.get_state().charter.window == 7200
    assert team.builder.show(result.slug).proposal.status == "enacted"
    page = run_git(team.path, "show", f"council:state/proposals/{result.slug}.md")
    assert "Reviews need time." in page
    team.object(result.id)
    assert [item.code for item in team.owner.inbox().items] == ["decide"]
    team.builder.publish()
    team.owner.site(team.root / "site")
    site_page = (team.root / f"site/proposals/{result.slug}.html").read_text()
    assert "by decree" in site_page
    assert "Reviews need time." in site_page
    assert team.builder.audit().clean


def test_h5_a_decree_needs_an_overseer_and_a_reason_and_cannot_narrow_p5(team):
    with expect_error("overseers-only", advice="--decree"):
        team.builder.amend(write_amendment(team), decree=True, reason="Mine.")
    with expect_error("no-reason", advice="--reason"):
        team.owner.amend(write_amendment(team), decree=True)
    narrowed = write_amendment(team, new="classes:\n  money:\n    overseer: no")
    with expect_error("narrowed-class"):
        team.owner.amend(narrowed, decree=True, reason="Spend freely.")


def test_o4_a_dismissal_includes_an_objection_that_a_revision_would_reopen(team):
    team.propose("cache")
    team.owner.decide(team.object("cache").id, proceed=True, reason="This once.")
    team.owner.decide("cache", dismiss=True, reason="For good.")
    team.commit_files("cache", {"cache.txt": "More.\n"})
    team.builder.revise("cache")
    assert team.list_reason_codes("cache") == []


def test_h5_the_cli_shows_a_decree_and_its_reason(team):
    shell = CouncilShell(team)
    command = f"amend --file {write_amendment(team)} --decree --reason Necessary"
    assert "Decreed" in shell.get_stdout("owner", command)
    for command in ("log", "show amend-the-charter"):
        assert "By decree: Necessary" in shell.get_stdout(None, command)
