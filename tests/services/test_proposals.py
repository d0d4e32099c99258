"""Proposals, revisions, classes and ratifications (P1 to P6)."""

import pytest

from council import BadInput, Refused
from council.protocol.kinds.distillations import ObservationEntry
from council.protocol.kinds.proposals import (
    LandedEntry,
    RatificationEntry,
    RevisionEntry,
    WithdrawalEntry,
)
from tests.support.scenario import get_reason_codes, run_git

CLASSES = """
classes:
  schema: {paths: ["*.sql"], window: 72h, ratifications: 1}
  api: {words: [public api], window: 48h, ratifications: 2}
  release: {targets: [release], overseer: yes}
  money: {paths: [/billing/]}
governed: [release]
"""


def test_p1_a_slug_names_one_proposal(team):
    team.propose("cache")
    with pytest.raises(Refused, match="council revise cache"):
        team.builder.propose("Cache", title="Again", branch="cache")


def test_p1_an_invalid_slug_is_bad_input(team):
    team.commit_files("cache", {"cache.txt": "A cache.\n"})
    for slug in ("a/b", "deadbeef12", "-x"):
        with pytest.raises(BadInput, match="slug"):
            team.builder.propose(slug, title="Invalid", branch="cache")


def test_p1_only_the_proposer_revises_and_an_overseer_too_may_withdraw(team):
    first = team.propose("cache")
    team.commit_files("cache", {"more.txt": "More.\n"})
    with pytest.raises(Refused, match="Only builder"):
        team.owner.revise("cache")
    for entry in (
        WithdrawalEntry(proposal="cache"),
        RevisionEntry(proposal="cache", replaces=first.id),
    ):
        assert "Only builder" in team.owner.show(team.forge_entry(entry, by="skeptic")).entry.void
    team.builder.revise("cache")
    team.owner.withdraw("cache")
    assert team.list_reason_codes("cache") == ["closed"]


def test_p1_after_blocks_until_the_dependency_is_really_merged(team):
    first = team.propose("first")
    team.propose("second", after="first")
    team.advance_clock("25h")
    team.forge_entry(
        LandedEntry(proposal="first", revision=first.id, commit="1" * 40), by="builder"
    )
    assert team.list_reason_codes("second") == ["after"]
    team.builder.revise("first")
    team.owner.ratify("first", revision=team.builder.gate("first").revision)
    team.builder.merge("first", squash=True)
    assert team.list_reason_codes("second") == []


def test_p1_a_landed_proposal_cannot_be_revised(team):
    team.propose("first")
    team.owner.ratify("first")
    team.builder.merge("first", squash=True)
    team.commit_files("first", {"more.txt": "More.\n"})
    with pytest.raises(Refused, match="has landed"):
        team.builder.revise("first")


def test_p1_a_markdown_file_is_a_proposal_in_one_command(team):
    proposal_path = team.path / "proposals" / "Add Cache.md"
    proposal_path.write_bytes(b"\xef\xbb\xbf\r\n# Add a cache\r\n\r\nIt is slow.\r\n")
    result = team.builder.propose(proposal_path)
    assert (result.slug, team.builder.show(result.slug).proposal.title) == (
        "add-cache",
        "Add a cache",
    )
    assert run_git(team.path, "status", "--short", "--branch") == "## main"
    assert "reviewer and skeptic" in result.notes[0]
    proposal_path.write_text("# Add a cache\n\nIt is very slow.\n")
    team.owner.ratify("add-cache", revision=team.builder.revise(proposal_path).id)
    team.builder.merge("add-cache")
    assert "very slow" in (team.path / "proposals" / "add-cache.md").read_text()


def test_p2_a_revision_names_its_blobs_and_keeps_its_head(create_council):
    team = create_council(remote=True)
    result = team.propose("cache", {"README.md": None, "cache.py": "x = 1\n"})
    shown = team.reviewer.show("cache")
    old, new = run_git(team.remote, "rev-parse", "main:README.md", "cache:cache.py").split()
    assert [(change.path, change.old, change.new) for change in shown.proposal.changes] == [
        ("README.md", f"100644:{old}", ""),
        ("cache.py", "", f"100644:{new}"),
    ]
    run_git(team.remote, "branch", "-D", "cache")
    assert "+x = 1" in team.skeptic.show("cache").diff
    run_git(team.remote, "update-ref", "-d", f"refs/council/revisions/{result.id}")
    run_git(team.remote, "gc", "--quiet", "--prune=now")
    team.advance_clock("25h")
    assert not team.owner.gate("cache").clear


def test_p3_a_ratification_and_the_window_are_bound_to_one_revision(team):
    first = team.propose("cache")
    team.owner.ratify("cache")
    team.advance_clock("25h")
    team.commit_files("cache", {"more.txt": "More.\n"})
    second = team.builder.revise("cache")
    assert team.list_reason_codes("cache") == ["window"]
    with pytest.raises(BadInput, match=f"--revision {second.id[:10]}"):
        team.owner.ratify("cache")
    with pytest.raises(Refused, match="not the latest"):
        team.owner.ratify("cache", revision=first.id)
    team.forge_entry(
        RatificationEntry(proposal="cache", revision=first.id, stance="ratify"), by="owner"
    )
    assert team.list_reason_codes("cache") == ["window"]
    team.open_council("owner", confirm=lambda question: second.id[:10] in question).ratify("cache")
    assert team.list_reason_codes("cache") == []


def test_p3_proceed_too_needs_the_revision(team):
    team.propose("cache")
    team.object("cache")
    team.commit_files("cache", {"more.txt": "More.\n"})
    team.builder.revise("cache")
    with pytest.raises(BadInput, match="--revision"):
        team.owner.decide("cache", proceed=True, reason="Go.")


def test_p4_the_strictest_of_each_requirement_wins(create_council):
    team = create_council(settings=CLASSES)
    team.propose("both", {"db/a.sql": "A.\n"}, title="Change the Public-API")
    team.propose("neither", title="Republic apiary")
    assert team.builder.gate("both").classes == ["default", "schema", "api"]
    assert team.builder.gate("neither").classes == ["default"]
    team.reviewer.ratify("both")
    team.advance_clock("71h")
    assert team.list_reason_codes("both") == ["ratifications", "window"]
    team.advance_clock("2h")
    assert team.list_reason_codes("both") == ["ratifications"]
    team.skeptic.ratify("both")
    assert team.list_reason_codes("both") == []


def test_p4_a_class_by_target_branch(create_council):
    team = create_council(settings=CLASSES)
    run_git(team.path, "branch", "release")
    team.propose("ship", target="release")
    team.advance_clock("25h")
    assert team.list_reason_codes("ship") == ["overseer"]


def test_p4_observers_and_standing_aside_are_no_ratifications_but_a_decree_suffices(create_council):
    team = create_council(settings=CLASSES, observers=["clerk"])
    revision_id = team.propose("api", class_="api").id
    team.clerk.ratify("api")
    team.reviewer.ratify("api", stand_aside=True)
    team.skeptic.ratify("api", stand_aside=True)
    team.owner.ratify("api")
    (reason,) = team.builder.gate("api").reasons
    assert (reason.code, reason.who) == ("ratifications", ("owner",))
    assert reason.next.startswith(f"council decide {revision_id[:10]} --proceed")
    team.owner.decide("api", proceed=True, reason="The seats have no view.")
    assert team.list_reason_codes("api") == []


def test_p4_anyone_adds_a_class_and_only_they_or_an_overseer_drop_it(team):
    team.propose("cache")
    team.advance_clock("25h")
    with pytest.raises(BadInput, match="no class"):
        team.skeptic.classify("cache", class_="costly", reason="It costs.")
    team.skeptic.classify("cache", class_="Money", reason="It costs.")
    team.builder.classify("cache", class_="money", reason="So that I may drop it.")
    team.builder.classify("cache", class_="money", reason="Gone.", drop=True)
    with pytest.raises(Refused, match="Only skeptic"):
        team.builder.classify("cache", class_="money", reason="Gone.", drop=True)
    assert team.list_reason_codes("cache") == ["overseer"]
    team.skeptic.classify("cache", class_="money", reason="It is free.", drop=True)
    assert team.list_reason_codes("cache") == []


def test_p4_filing_the_same_change_again_keeps_its_classes(team):
    team.propose("cache", title="Buy a cache")
    team.builder.withdraw("cache")
    team.builder.propose("again", title="A cache", branch="cache")
    team.advance_clock("25h")
    assert (
        team.list_reason_codes("again")
        == get_reason_codes(team.builder.gate(head="cache"))
        == ["overseer"]
    )


@pytest.mark.parametrize(
    ("title", "path"),
    [
        ("Pay the vendor", "a"),
        ("Rotate the PASSWORD", "a"),
        ("Ｄelete old rows", "a"),
        ("Announce the release", "a"),
        ("A change", ".github/workflows/ci.yml"),
        ("A change", ".GitHub/CODEOWNERS"),
        ("A change", "deploy/new\nline/.env"),
        ("A change", "billing/rates"),
    ],
)
def test_p5_built_in_classes_always_need_an_overseer(create_council, title, path):
    team = create_council(settings=CLASSES)
    team.propose("risky", {path: "Text.\n"}, title=title)
    team.reviewer.ratify("risky")
    team.skeptic.ratify("risky")
    team.owner.ratify("risky", stand_aside=True)
    team.advance_clock("25h")
    assert team.list_reason_codes("risky") == ["overseer"]
    assert [item.code for item in team.owner.inbox().items] == ["ratify"]
    team.owner.ratify("risky")
    assert team.list_reason_codes("risky") == []


def test_p5_a_charter_cannot_narrow_a_built_in_class(create_council):
    with pytest.raises(BadInput, match="always needs an overseer"):
        create_council(settings="classes: {money: {overseer: no}}")
    with pytest.raises(BadInput, match="no `!`"):
        create_council(settings='classes: {workflows: {paths: ["!.github/ci.yml"]}}')


def test_p5_a_charters_words_extend_a_built_in_class(create_council):
    team = create_council(settings="classes: {money: {words: [budget]}}")
    team.propose("risky", title="Pay the vendor")
    assert "overseer" in team.list_reason_codes("risky")


def test_p6_by_default_silence_passes_after_a_day(team):
    team.propose("cache")
    team.advance_clock("23h59m")
    verdict = team.builder.gate("cache")
    assert (get_reason_codes(verdict), verdict.silent) == (["window"], ["reviewer", "skeptic"])
    assert run_git(team.path, "show", "council:state/proposals/cache.md").count("silent") == 2
    assert team.skeptic.inbox().items[0].due == verdict.reasons[0].until
    team.advance_clock("1m")
    assert team.list_reason_codes("cache") == []


def test_p6_the_window_ends_when_every_other_seat_has_responded(team):
    team.propose("cache")
    with pytest.raises(Refused, match="its own"):
        team.builder.ratify("cache")
    team.reviewer.ratify("cache")
    assert team.list_reason_codes("cache") == ["window"]
    team.skeptic.ratify("cache", stand_aside=True)
    assert team.list_reason_codes("cache") == []
    team.reviewer.ratify("cache", retract=True)
    assert team.list_reason_codes("cache") == ["window"]
    stances = team.owner.show("cache").proposal.stances
    assert stances == {"builder": "proposer", "reviewer": "retracted", "skeptic": "stand-aside"}


def test_p6_a_lone_seat_waits(create_council):
    team = create_council(seats=["builder"])
    team.propose("cache")
    assert team.list_reason_codes("cache") == ["window"]


def test_v5_a_decree_for_ratifications_is_no_vote(create_council):
    team = create_council(
        settings="classes:\n  big:\n    ratifications: 3\n  voted:\n    vote: ordinary"
    )
    team.propose("cache", class_="big")
    team.owner.decide("cache", proceed=True, reason="The seats are away.")
    team.skeptic.classify("cache", class_="voted", reason="This needs a vote.")
    team.advance_clock("25h")
    assert "vote" in team.list_reason_codes("cache")


def propose_file(team, name, title):
    path = team.path / f"{name}.md"
    path.write_text(f"# {title}\n", "utf-8")
    return team.builder.propose(path).slug


@pytest.mark.parametrize(
    "names", [("監査の削除", "料金の変更"), ("計画-2", "設計-2"), ("はし", "ハシ")]
)
def test_p1_files_with_japanese_names_get_distinct_slugs(team, names):
    slugs = [propose_file(team, name, name) for name in names]
    (team.path / f"{names[1]}.md").write_text("# 新しい版\n", "utf-8")
    assert team.builder.revise(team.path / f"{names[1]}.md").slug == slugs[1]
    assert [team.builder.show(slug).proposal.revisions for slug in slugs] == [1, 2]


@pytest.mark.parametrize(
    ("name", "slug"), [("Größe", "grosse"), ("Gro\u0308ße", "grosse"), ("Łódź plan", "lodz-plan")]
)
def test_p1_a_latin_file_name_is_transliterated(team, name, slug):
    assert propose_file(team, name, "A plan") == slug


def test_p1_a_second_file_with_a_taken_slug_is_refused_with_the_first_title(team):
    propose_file(team, "plan", "The first plan")
    with pytest.raises(Refused, match=r"The first plan.*\nNext: If this is another proposal"):
        propose_file(team, "plan", "Another plan")


@pytest.mark.parametrize(
    ("text", "code"), [("Half a character: \ud83d", "not-utf8"), (None, "bad-value")]
)
def test_text_that_cannot_be_recorded_is_bad_input(team, text, code):
    with pytest.raises(BadInput) as raised:
        team.builder.observe(text)
    assert raised.value.code == code


def test_a_bug_in_an_entry_kind_is_not_reported_as_bad_input(team, monkeypatch):
    monkeypatch.setattr(ObservationEntry, "validate_fields", lambda entry: entry.missing_field)
    with pytest.raises(AttributeError, match="missing_field"):
        team.builder.observe("Valid text.")
