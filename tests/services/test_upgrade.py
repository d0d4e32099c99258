"""R12: a format-1 council works as it did, and upgrades."""

from pathlib import Path

import pytest

from council import Council, Unsynced
from council.protocol.kinds.genesis import FormatEntry
from council.protocol.kinds.objections import RulingEntry
from council.services import init, scaffold
from tests.support.hosted_scenario import INSTALL_SOURCE
from tests.support.record import expect_error, list_findings
from tests.support.scenario import run_git

NEW_SOURCE = "git+https://example.invalid/acme/council@" + "2" * 40
SETTINGS = "window: 0\nungoverned: [docs/]\nclasses:\n  adr:\n    paths: [docs/adr/]\n    vote: yes"


@pytest.fixture
def team(create_council, monkeypatch):
    """A council in format 1, on a remote with the hook."""
    monkeypatch.setattr(init, "FORMAT_VERSION", 1)
    return create_council(settings=SETTINGS, hook=True, install_from=INSTALL_SOURCE)


def refile_upheld_change(team, slug):
    team.propose(f"{slug}-upheld", {slug: f"{slug}\n"})
    team.owner.decide(team.object(f"{slug}-upheld").id, uphold=True, reason="No.")
    team.propose(slug, {slug: f"{slug}\n"})
    team.skeptic.ratify(slug)


def test_r12_earlier_landings_stay_clean_and_the_new_rules_apply_afterwards(team):
    for slug in ("landed", "unnoted", "pending"):
        refile_upheld_change(team, slug)
    team.builder.merge("landed")
    clone = team.get_clone_path("builder")
    run_git(clone, "pull", "--ff-only")
    run_git(clone, "merge", "--no-ff", "unnoted")
    run_git(clone, "push", "origin", "main")
    team.set_branch("main", team.commit_files("adr", {"docs/adr/1.md": "Decided.\n"}))
    team.advance_clock("2s")  # Commit dates have a resolution of one second.
    assert team.list_reason_codes("pending") == []

    team.owner.upgrade()

    assert team.reviewer.audit().clean
    assert list_findings(team.reviewer, full=True) == []
    assert team.list_reason_codes("pending") == ["guard"]
    commit = team.commit_files("next-adr", {"docs/adr/2.md": "Decided.\n"})
    pushed = run_git(clone, "push", "origin", f"{commit}:main", check=False)
    assert "has no proposal" in pushed.stderr


def test_r12_an_outdated_hook_is_named_and_the_upgrade_resumes(team):
    refusal = "council: council is refused: The record is in format 2, and this release reads 1"
    hook_path = Path(team.remote, "hooks/pre-receive")
    hook_path.write_text(f"#!/bin/sh\necho '{refusal}' >&2\nexit 1\n")
    with pytest.raises(Unsynced) as raised:
        team.owner.upgrade(install_from=NEW_SOURCE)
    assert "council hook install" in raised.value.next
    hook_path.unlink()
    Council.hook_install(team.remote)
    team.owner.upgrade(install_from=NEW_SOURCE)
    assert team.builder.get_state(fetch=True).genesis.format == 2


def test_r12_upgrade_proposes_the_workflows_for_a_new_source(team):
    assert "older-format" in [check.code for check in team.owner.doctor().checks]
    result = team.owner.upgrade(install_from=NEW_SOURCE)
    assert team.builder.get_state(fetch=True).genesis.format == 2
    assert team.list_reason_codes(result.slug) == ["overseer"]
    team.owner.ratify(result.slug)
    commit = team.owner.merge(result.slug).commit
    assert scaffold.read_install_source(team.owner.record.trees, commit) == NEW_SOURCE
    assert "older-format" not in [check.code for check in team.owner.doctor().checks]
    with expect_error("unchanged"):
        team.owner.upgrade()


def test_r12_only_an_overseer_upgrades(team):
    with expect_error("overseers-only"):
        team.builder.upgrade(install_from=NEW_SOURCE)
    assert team.builder.status().proposals == []


def test_r12_a_new_option_says_to_upgrade(team):
    team.propose("cache")
    team.object("cache")
    charter = team.root / "amended.md"
    charter.write_text(team.owner.charter().text.replace("window: 0", "shared_paths: [a]"))
    for command in (
        lambda: team.owner.decide("cache", dismiss=True, reason="Noise."),
        lambda: team.owner.decide("cache", proceed=True, ratify=True, reason="Go."),
        lambda: team.propose("hotfix", by="owner", ratify=True),
        lambda: team.owner.amend(charter, decree=True, reason="Now."),
        lambda: team.builder.amend(charter),
    ):
        with expect_error("older-format", advice="council upgrade"):
            command()


def test_r12_several_objections_are_still_decided_in_format_1(team):
    team.propose("cache")
    team.object("cache")
    team.object("cache", by="reviewer")
    team.owner.decide("cache", proceed=True, reason="Go.")
    assert team.list_reason_codes("cache") == []


def test_r12_a_format_2_field_in_a_format_1_record_is_a_breach(create_council, monkeypatch):
    monkeypatch.setattr(init, "FORMAT_VERSION", 1)
    team = create_council()
    team.propose("cache")
    ruling = RulingEntry(on=team.object("cache").id, action="dismiss", text="Noise.")
    team.forge_entry(ruling, "owner", update_views=False)
    assert list_findings(team.builder) == [("older-format", "owner")]


def test_r12_format_1_keeps_its_own_guards_until_the_upgrade(create_council, monkeypatch):
    monkeypatch.setattr(init, "FORMAT_VERSION", 1)
    team = create_council(settings="window: 0")
    team.propose("first", {"README.md": None, "uv.lock": "First.\n"})
    team.owner.veto("first", reason="No.")
    team.owner.veto(team.builder.demote("skeptic").slug, reason="No.")
    motion = team.builder.demote("skeptic").slug
    team.propose("lock", {"uv.lock": "Other.\n"})
    team.propose("deletion", {"README.md": None})
    assert team.list_reason_codes("lock") == ["guard"]
    assert "guard" not in team.list_reason_codes(motion)
    team.advance_clock("31d")
    assert team.list_reason_codes("deletion") == []
    team.owner.upgrade()
    assert team.list_reason_codes("deletion") == ["guard"]
    assert "guard" in team.list_reason_codes(motion)


def test_r12_an_interrupted_upgrade_proposes_the_workflows_when_it_is_run_again(team):
    team.forge_entry(FormatEntry(format=2), "owner", update_views=False)
    assert team.owner.upgrade(install_from=NEW_SOURCE).kind == "proposal"
    with expect_error("unchanged"):
        team.owner.upgrade(install_from=NEW_SOURCE)
