"""Section O, and the veto."""

import pytest

from council import BadInput, Refused
from council.protocol.kinds.objections import (
    ObjectionEntry,
    ReconsiderationEntry,
    ReleaseEntry,
    RulingEntry,
    VetoEntry,
)
from council.protocol.kinds.proposals import LandedEntry
from council.signing.signers import create_key
from tests.support.scenario import CHARTER_LINE, get_reason_codes, run_git
from tests.support.votes import vote_on_proposal

FILES = {"db/drop.sql": "update audit set kept = 0 where id = 1;\n", "docs/db.md": "Gone.\n"}


@pytest.fixture
def objection_id(team):
    team.propose("tidy", FILES)
    return team.object("tidy").id


def resubmit_files(team, files, slug="again", **options):
    """Propose `files` as `slug`, wait out the window, and return the gate's reason codes."""
    team.propose(slug, files, **options)
    team.advance_clock("25h")
    return team.list_reason_codes(slug)


@pytest.mark.parametrize(
    ("citation", "expected_line"),
    [
        ("safety", "Safety"),
        ("## Honesty", "Honesty"),
        ("safety.2", CHARTER_LINE),
        ("prefer a  *CHANGE* that", CHARTER_LINE),
        ("“a tested way–back”", "Do not destroy data without a tested way back."),
    ],
)
def test_o1_an_objection_cites_a_heading_or_a_quotation(team, citation, expected_line):
    team.propose("tidy")
    objection = team.skeptic.object("tidy", line=citation, reason="No.")
    assert team.owner.show(objection.id).dispute.line == expected_line


@pytest.mark.parametrize(
    ("citation", "advice"), [("", "disagree"), ("Move fast", "disagree"), ("a", "Quote more")]
)
def test_o1_a_citation_must_match_exactly_one_line(team, citation, advice):
    team.propose("tidy")
    with pytest.raises(BadInput, match=advice):
        team.skeptic.object("tidy", line=citation, reason="No.")


def test_o1_a_forged_objection_that_cites_no_charter_line_is_void(team):
    team.propose("tidy")
    forged_entry = ObjectionEntry(
        proposal="tidy", charter=team.init_result.id, line="Jazz only.", text="No."
    )
    assert team.owner.show(team.forge_entry(forged_entry, by="skeptic")).entry.void


@pytest.mark.parametrize(("verdict", "expected"), [("proceed", "decided"), ("uphold", "standing")])
def test_o1_an_objection_to_a_decision_goes_back_to_the_overseers(team, verdict, expected):
    distillation_id = team.reviewer.distill(to="skeptic", objective="Tidy up.").id
    fields = {"type": "value", "position": "No.", "concern": "Risk."}
    disagreement_id = team.skeptic.disagree("Why?", on=distillation_id, **fields).id
    team.propose("tidy", implements=distillation_id)
    team.owner.ratify("tidy")
    objection = team.object(team.owner.decide(disagreement_id, reason="Do it.").id)
    assert team.list_reason_codes("tidy") == ["contested"]
    assert team.owner.inbox().items[0].subject == objection.id
    team.owner.decide(objection.id, reason="I have heard you.", **{verdict: True})
    assert team.owner.show(disagreement_id).dispute.disposition == expected
    assert team.builder.gate("tidy").clear == (verdict == "proceed")


def test_o2_every_other_seat_and_the_overseer_cannot_override_it_by_ratifying(team, objection_id):
    for member in (team.reviewer, team.skeptic, team.owner):
        member.ratify("tidy")
    team.advance_clock("400d")
    assert team.list_reason_codes("tidy") == ["objection"]


def test_o2_a_force_push_or_a_revision_does_not_clear_it(create_council):
    team = create_council(remote=True)
    team.propose("tidy", FILES)
    team.object("tidy")
    head = team.commit_files(
        "tidy", {"other.txt": "Harmless.\n"}, start_point=team.builder.repo.get_tip("main")
    )
    team.set_branch("tidy", head)
    assert "objection" in get_reason_codes(team.builder.gate(head=head)) + team.list_reason_codes(
        "tidy"
    )
    team.builder.revise("tidy")
    team.advance_clock("25h")
    assert (
        team.list_reason_codes("tidy")
        == get_reason_codes(team.builder.gate(head=head))
        == ["objection"]
    )


def test_o2_it_passes_to_the_overseers_when_its_objector_leaves(create_council):
    team = create_council(observers=["auditor"])
    team.propose("tidy")
    objection = team.object("tidy", by="auditor")
    team.owner.member_remove("auditor")
    team.advance_clock("25h")
    (reason,) = team.builder.gate("tidy").reasons
    assert (reason.code, reason.who) == ("objection", ("owner",))
    assert team.owner.inbox().items[0].subject == objection.id


def test_o2_nobody_else_can_end_it(team, objection_id):
    revision = team.builder.gate("tidy").revision
    for entry in (
        ReconsiderationEntry(on=objection_id, action="withdraw", text="Gone."),
        RulingEntry(on=objection_id, action="proceed", revision=revision, text="Go."),
        ReleaseEntry(proposal="tidy", guard=objection_id, text="Free."),
    ):
        assert team.owner.show(team.forge_entry(entry, by="builder")).entry.void
    assert resubmit_files(team, FILES) == ["guard"]
    assert team.list_reason_codes("tidy") == ["objection"]
    assert team.owner.verify(full=True).sound


@pytest.mark.parametrize(
    ("action", "expected"), [("withdraw", "superseded"), ("downgrade", "standing")]
)
def test_o3_the_objector_may_end_it_at_any_time(team, objection_id, action, expected):
    team.skeptic.reconsider(objection_id, reason="Fine.", **{action: True})
    assert resubmit_files(team, {"db/drop.sql": "Other.\n"}) == team.list_reason_codes("tidy") == []
    assert team.owner.show(objection_id).dispute.disposition == expected


def test_o3_confirming_needs_an_answer_from_another_member(team, objection_id):
    with pytest.raises(Refused, match="your own"):
        team.skeptic.engage(objection_id, response="I agree with me.")
    with pytest.raises(Refused, match="Nobody has engaged"):
        team.skeptic.reconsider(objection_id, confirm=True, reason="Still.")
    assert team.builder.gate("tidy").reasons[0].who == ("builder",)
    team.builder.engage(objection_id, response="There is a backup.")
    assert team.builder.gate("tidy").reasons[0].who == ("skeptic",)
    assert [item.code for item in team.skeptic.inbox().items] == ["reconsider"]
    team.skeptic.reconsider(objection_id, confirm=True, reason="Still.")
    assert team.builder.gate("tidy").reasons[0].who == ("owner",)


def test_o4_the_overseer_sees_the_change_and_both_views(team, objection_id):
    team.builder.engage(objection_id, response="There is a backup.")
    team.skeptic.reconsider(objection_id, confirm=True, reason="Untested.")
    (item,) = team.owner.inbox().items
    assert item.paths == list(FILES)
    assert [view.member for view in item.views] == ["skeptic", "builder", "skeptic"]
    assert item.due


def test_o4_proceed_covers_one_revision_and_the_dissent_stays(team, objection_id):
    team.owner.decide(objection_id, proceed=True, reason="Go.")
    team.advance_clock("25h")
    assert team.list_reason_codes("tidy") == []
    assert "It cannot be undone." in run_git(team.path, "show", "council:state/proposals/tidy.md")
    team.commit_files("tidy", {"db/drop.sql": "update audit set kept = 0 where id = 2;\n"})
    team.builder.revise("tidy")
    team.advance_clock("25h")
    assert team.list_reason_codes("tidy") == ["objection"]


def test_o4_proceed_does_not_release_the_guard_on_earlier_revisions(team, objection_id):
    team.commit_files("tidy", {"db/drop.sql": "select 1;\n"})
    second_revision = team.builder.revise("tidy")
    team.owner.decide(objection_id, proceed=True, reason="Go.", revision=second_revision.id)
    assert resubmit_files(team, {"db/drop.sql": FILES["db/drop.sql"]}) == ["guard"]
    assert resubmit_files(team, {"db/drop.sql": "select 2;\n"}, "other") == []


def test_o4_uphold_closes_the_proposal(team, objection_id):
    team.owner.decide("tidy", uphold=True, reason="No.")
    assert team.list_reason_codes("tidy") == ["closed"]
    team.commit_files("tidy", {"more.txt": "More.\n"})
    with pytest.raises(Refused, match="upheld"):
        team.builder.revise("tidy")


def test_o4_a_charter_may_let_a_confirmed_objection_proceed(create_council):
    team = create_council(settings="confirmed_objection: proceed\nwindow: 0")
    team.propose("tidy")
    objection = team.object("tidy").id
    team.builder.engage(objection, response="There is a backup.")
    assert team.list_reason_codes("tidy") == ["objection"]
    team.skeptic.reconsider(objection, confirm=True, reason="Noted.")
    assert team.list_reason_codes("tidy") == []
    team.commit_files("tidy", {"more.txt": "More.\n"})
    team.builder.revise("tidy")
    assert team.list_reason_codes("tidy") == ["objection"]


@pytest.mark.parametrize(
    "files",
    [FILES, {"db/drop.sql": "Other.\n"}, {"DB/Drop.sql": "Other.\n"}, {"x": FILES["db/drop.sql"]}],
    ids=["same", "same path", "other case", "same blob"],
)
def test_o5_the_guard_blocks_a_resubmission(team, objection_id, files):
    team.builder.withdraw("tidy")
    assert resubmit_files(team, files) == ["guard"]
    assert get_reason_codes(team.builder.gate(head="again")) == ["guard"]
    team.reviewer.ratify("again")
    assert team.list_reason_codes("again") == ["guard"]
    team.skeptic.ratify("again", stand_aside=True)
    assert team.list_reason_codes("again") == ["guard"]
    team.skeptic.ratify("again")
    assert team.list_reason_codes("again") == []


def test_o5_every_revision_is_guarded_and_an_empty_file_is_not(team):
    team.propose("tidy", {"first.txt": "One.\n", "empty.txt": ""})
    team.commit_files(
        "tidy", {"second.txt": "Two.\n"}, start_point=team.builder.repo.get_tip("main")
    )
    team.builder.revise("tidy")
    team.object("tidy")
    assert resubmit_files(team, {"first.txt": "Other.\n"}) == ["guard"]
    assert resubmit_files(team, {"pkg/__init__.py": ""}, "unrelated") == []
    team.owner.ratify("again")
    assert team.list_reason_codes("again") == []


def test_o5_a_duplicate_ratified_before_the_objection_is_blocked_too(team):
    team.propose("tidy", FILES)
    team.builder.propose("twin", title="A change", branch="tidy")
    team.owner.ratify("twin")
    team.object("tidy")
    assert not team.builder.gate(head="tidy").clear
    assert team.list_reason_codes("twin") == ["guard"]


def test_o5_the_objector_may_narrow_release_or_offer_its_own(team):
    team.propose("tidy", FILES)
    with pytest.raises(Refused, match="No revision"):
        team.object("tidy", path="src")
    objection = team.object("tidy", path="db/")
    assert resubmit_files(team, {"docs/db.md": "Other.\n"}, "docs") == []
    assert resubmit_files(team, {"db/drop.sql": "Mine.\n"}, "mine", by="skeptic") == []
    assert resubmit_files(team, {"db/drop.sql": "Other.\n"}) == ["guard"]
    team.skeptic.release(objection.id, reason="It is in others' way.")
    assert (team.list_reason_codes("again"), team.list_reason_codes("tidy")) == ([], ["objection"])


def test_o5_the_paths_of_a_closed_proposal_are_released_after_30_days(team, objection_id):
    team.advance_clock("60d")
    assert resubmit_files(team, {"db/drop.sql": "Other.\n"}) == ["guard"]
    team.owner.decide(objection_id, uphold=True, reason="No.")
    team.advance_clock("29d")
    assert team.list_reason_codes("again") == ["guard"]
    team.advance_clock("2d")
    assert team.list_reason_codes("again") == []
    assert resubmit_files(team, FILES, "same") == ["guard"]


def test_o5_a_late_objection_to_a_closed_proposal_gets_its_own_30_days(team):
    team.propose("tidy", FILES)
    team.builder.withdraw("tidy")
    team.advance_clock("60d")
    team.object("tidy")
    assert resubmit_files(team, {"db/drop.sql": "Other.\n"}) == ["guard"]


def test_o5_a_false_landed_note_clears_neither_objection_nor_guard(team, objection_id):
    revision = team.builder.gate("tidy").revision
    team.forge_entry(LandedEntry(proposal="tidy", revision=revision, commit="1" * 40), by="builder")
    assert team.list_reason_codes("tidy") == ["closed", "objection"]
    assert resubmit_files(team, FILES) == ["guard"]


def test_v6_a_veto_is_final_an_overseers_alone_and_guards(team):
    team.propose("tidy", FILES)
    team.owner.ratify("tidy")
    team.forge_entry(VetoEntry(proposal="tidy", text="No."), by="skeptic")
    assert team.list_reason_codes("tidy") == []
    team.owner.veto("tidy", reason="No.")
    assert (
        team.list_reason_codes("tidy")
        == get_reason_codes(team.builder.gate(head="tidy"))
        == ["veto"]
    )
    assert resubmit_files(team, FILES) == ["guard"]
    with pytest.raises(Refused, match="Only an overseer"):
        team.builder.release("tidy", reason="Please.")


def test_v6_just_after_landing_a_veto_asks_for_the_change_to_be_unwound(team):
    for slug in ("old", "new"):
        team.advance_clock("49h")
        team.propose(slug)
        team.owner.ratify(slug)
        team.builder.merge(slug)
    with pytest.raises(Refused, match="too long ago"):
        team.owner.veto("old", reason="No.")
    veto = team.owner.veto("new", reason="No.")
    assert [item.code for item in team.builder.inbox().items] == ["unwind"]
    assert team.builder.audit().clean
    team.owner.release(veto.id, reason="It is unwound.")
    assert team.builder.inbox().items == []


def test_m4_what_a_stolen_key_withdrew_or_ratified_stops_counting(team, objection_id):
    team.propose("other")
    team.reviewer.ratify("other")
    team.skeptic.reconsider(objection_id, withdraw=True, reason="By the thief.")
    team.skeptic.ratify("other")
    assert team.list_reason_codes("other") == []
    team.owner.key_revoke(team.load_member_signer("skeptic").fingerprint, since=objection_id)
    assert (team.list_reason_codes("tidy"), team.list_reason_codes("other")) == (
        ["objection", "window"],
        ["window"],
    )
    assert resubmit_files(team, FILES) == ["guard"]


def test_o5_a_veto_blocks_a_duplicate_that_only_deletes(create_council):
    team = create_council(files={"README.md": "A.\n", "audit.log": "Evidence.\n"})
    team.propose("tidy", {"audit.log": None})
    team.builder.propose("tidy-again", title="A change", branch="tidy")
    team.owner.ratify("tidy-again")
    team.owner.veto("tidy", reason="Keep the log.")
    assert not team.builder.gate(head="tidy").clear


def test_o5_a_rejected_blob_does_not_pass_on_silence_by_revising(create_council):
    team = create_council(
        settings="classes:\n  schema:\n    paths: [migrations/]\n    vote: ordinary"
    )
    team.propose("schema", {"migrations/1.sql": "ALTER 1;\n", "app.py": "migrate()\n"})
    assert vote_on_proposal(team, "schema", "reject", "reject", "reject").outcome == "rejected"
    same_content = {"db/1.sql": "ALTER 1;\n", "app.py": "migrate()\n"}
    team.commit_files("schema", same_content, start_point=run_git(team.path, "rev-parse", "main"))
    team.builder.revise("schema")
    team.advance_clock("25h")
    assert team.list_reason_codes("schema") == ["guard"]


def test_m4_a_disowned_revision_does_not_pass_on_silence(team):
    last_trusted = team.builder.observe("My last word.")
    team.propose("thiefs")
    team.owner.key_revoke(team.load_member_signer("builder").fingerprint, since=last_trusted.id)
    team.advance_clock("25h")
    assert team.list_reason_codes("thiefs", by="reviewer") == ["disowned"]
    team.owner.ratify("thiefs")
    assert team.list_reason_codes("thiefs", by="reviewer") == []


def test_m4_disowning_a_former_overseers_key_leaves_an_overseer(team):
    last_trusted = team.builder.observe("Before the handover.")
    create_key(team.root / "heir-key", "heir", False)
    team.owner.member_add(f"heir={team.root / 'heir-key.pub'}", role="overseer")
    successor = team.open_council("heir", team.path, key=team.root / "heir-key")
    successor.member_remove("owner")
    with pytest.raises(Refused, match="every overseer's key"):
        successor.key_revoke(team.load_member_signer("owner").fingerprint, since=last_trusted.id)
    roster = successor.get_state().roster
    assert any(map(roster.list_active_fingerprints, roster.list_names("overseer")))


def test_m4_decide_clears_an_objection_whose_downgrade_was_disowned(team):
    team.propose("cache")
    team.owner.ratify("cache")
    objection = team.object("cache")
    team.skeptic.reconsider(objection.id, downgrade=True, reason="Says the thief.")
    team.owner.key_revoke(team.load_member_signer("skeptic").fingerprint, since=objection.id)
    team.owner.decide(objection.id, proceed=True, reason="Go on.")
    assert team.list_reason_codes("cache") == []


def test_o1_an_invented_charter_line_is_void(team):
    team.propose("cache")
    charter = team.skeptic.get_state().genesis.charter
    entry_id = team.forge_entry(
        ObjectionEntry(proposal="cache", charter=charter, line="Do not cache.", text="No."),
        "skeptic",
    )
    assert team.owner.get_state().log[entry_id].void_reason
