"""O5: stopped work stays stopped, and other work is left alone."""

import pytest

from council.protocol.kinds.proposals import LandedEntry
from tests.support.record import expect_error, list_findings
from tests.support.votes import vote_on_proposal

VOTED_SETTINGS = "hold: 0\nclasses:\n  schema:\n    words: [schema]\n    vote: yes"
CONTENT = {"app.py": "risky()\n"}


@pytest.fixture
def team(create_council):
    team = create_council(settings=f"window: 0\n{VOTED_SETTINGS}")
    yield team
    assert list_findings(team.owner, full=True) == []  # Every incremental view is still exact.


def revise_files(team, slug, files):
    team.commit_files(slug, files)
    return team.builder.revise(slug).id


def test_o5_only_an_overseer_clears_the_guard_of_an_upheld_objection(team):
    team.propose("risky", CONTENT)
    objection = team.object("risky")
    team.owner.decide(objection.id, uphold=True, reason="No.")
    team.propose("tidy", CONTENT, title="Tidy up")
    team.skeptic.ratify("tidy")
    (reason,) = team.builder.gate("tidy").reasons
    assert (reason.code, reason.who) == ("guard", ("owner",))
    with expect_error("overseers-only"):
        team.skeptic.release(objection.id, reason="I no longer mind.")
    team.owner.ratify("tidy")
    assert team.list_reason_codes("tidy") == []


def test_o5_upholding_cancels_the_objectors_earlier_release(team):
    team.propose("risky", CONTENT)
    objection = team.object("risky")
    team.skeptic.release(objection.id, reason="Others may go on.")
    team.propose("tidy", CONTENT)
    assert team.list_reason_codes("tidy") == []
    team.owner.decide(objection.id, uphold=True, reason="No.")
    assert team.list_reason_codes("tidy") == ["guard"]
    team.owner.release(objection.id, reason="It is safe now.")
    assert team.list_reason_codes("tidy") == []


def test_o5_rejected_content_stays_guarded_after_another_revision_passes(team):
    team.propose("first", CONTENT, title="Change the schema")
    vote_on_proposal(team, "first", "reject", "reject", "reject")
    revise_files(team, "first", {"app.py": "safe()\n"})
    vote_on_proposal(team, "first", "approve", "approve", "approve")
    team.builder.merge("first")
    team.propose("again", CONTENT)
    team.propose("unrelated", {"app.py": "safer()\n"})
    assert team.list_reason_codes("again") == ["guard"]
    assert team.list_reason_codes("unrelated") == []


@pytest.mark.parametrize("action", ["withdraw", "downgrade"])
def test_o5_content_stays_guarded_if_a_new_revision_ended_the_objection(team, action):
    team.propose("first", CONTENT)
    objection = team.object("first")
    revise_files(team, "first", {"app.py": "safe()\n"})
    team.skeptic.reconsider(objection.id, reason="That meets it.", **{action: True})
    team.propose("again", CONTENT)
    assert team.list_reason_codes("first") == []
    assert team.list_reason_codes("again") == ["guard"]
    reverted = revise_files(team, "first", CONTENT)
    assert team.list_reason_codes("first") == ["guard"]
    team.skeptic.ratify("first", revision=reverted)
    assert team.list_reason_codes("first") == []


def test_o5_an_objection_withdrawn_with_no_new_revision_guards_nothing(team):
    team.propose("first", CONTENT)
    revise_files(team, "first", {"app.py": "safe()\n"})
    team.skeptic.reconsider(team.object("first").id, withdraw=True, reason="I misread it.")
    team.propose("again", CONTENT)
    assert team.list_reason_codes("again") == []


def test_o5_a_guarded_deletion_outlasts_the_paths(create_council):
    team = create_council(settings="window: 0", files={"audit.log": "Kept.\n"})
    team.propose("first", {"audit.log": None})
    team.owner.veto("first", reason="No.")
    team.advance_clock("31d")
    team.propose("again", {"audit.log": None})
    team.propose("edit", {"audit.log": "Kept, and more.\n"})
    assert (team.list_reason_codes("again"), team.list_reason_codes("edit")) == (["guard"], [])


def test_o5_a_refiled_motion_shows_the_guard_until_an_overseer_enacts_it(team):
    team.owner.veto(team.builder.demote("skeptic").slug, reason="No.")
    slug = team.builder.demote("skeptic").slug
    assert "guard" in team.list_reason_codes(slug)
    assert "guard" not in team.list_reason_codes(team.builder.demote("reviewer").slug)
    vote_on_proposal(team, slug, "approve", "approve")
    team.owner.ratify(slug)
    assert team.list_reason_codes(slug) == []


@pytest.mark.parametrize("should_withdraw", [False, True])
def test_v5_a_rejection_guards_even_if_the_proposer_never_reveals(team, should_withdraw):
    team.propose("first", CONTENT, title="Change the schema")
    team.propose("earlier", {"app.py": "other()\n"})
    vote = team.builder.convene("first", wait=False, dispatch=False)
    for seat, choice in {"builder": "approve", "reviewer": "reject", "skeptic": "reject"}.items():
        team.get_member(seat).vote(vote.id, choice, reason="My view.")
    team.reviewer.reveal(vote.id)
    assert team.list_reason_codes("earlier") == []
    team.skeptic.reveal(vote.id)
    assert list_findings(team.owner, full=True) == []
    if should_withdraw:
        team.builder.withdraw("first")
    team.propose("tidy", {"app.py": "risky()\n\n"}, title="Tidy up")
    assert team.list_reason_codes("tidy") == ["guard"]


@pytest.mark.parametrize("remedy", ["overseer", "dissenters", "vote"])
def test_v5_after_an_advisory_rejection_silence_is_not_enough(team, remedy):
    team.propose("first", CONTENT)
    vote_on_proposal(team, "first", "approve", "reject", "reject")
    team.reviewer.ratify("first")
    (reason,) = team.builder.gate("first").reasons
    assert (reason.code, reason.who) == ("guard", ("skeptic", "owner"))
    if remedy == "vote":
        vote_on_proposal(team, "first", "approve", "approve", "reject")
    else:
        team.get_member("owner" if remedy == "overseer" else "skeptic").ratify("first")
    assert team.list_reason_codes("first") == []


def test_v5_neither_revising_nor_refiling_escapes_an_advisory_rejection(team):
    team.propose("first", CONTENT)
    vote_on_proposal(team, "first", "approve", "reject", "reject")
    revise_files(team, "first", {"app.py": "risky()\n\n"})
    assert team.list_reason_codes("first") == ["guard"]
    team.builder.withdraw("first")
    team.propose("again", CONTENT)
    assert team.list_reason_codes("again") == ["guard"]


@pytest.mark.parametrize("path", ["CHANGELOG.md", "web/package-lock.json", "uv.lock"])
def test_o5_a_guard_leaves_shared_paths_alone(team, path):
    team.propose("first", CONTENT | {path: "First.\n"})
    team.object("first")
    team.propose("other", {"other.py": "other()\n", path: "Other.\n"})
    team.propose("shared-only", {path: "Another.\n"})
    team.propose("same-content", {"other.py": "other()\n", path: "First.\n"})
    assert team.list_reason_codes("other") == team.list_reason_codes("shared-only") == []
    assert team.list_reason_codes("same-content") == ["guard"]


@pytest.mark.parametrize(("files", "paths"), [(CONTENT, ["uv.lock"]), ({}, [])])
def test_o5_a_shared_path_is_guarded_if_it_is_named_or_alone(team, files, paths):
    team.propose("first", files | {"uv.lock": "First.\n"})
    team.object("first", path=paths)
    team.propose("other", {"other.py": "other()\n", "uv.lock": "Other.\n"})
    assert team.list_reason_codes("other") == ["guard"]


@pytest.mark.parametrize(
    ("setting", "guarded"), [("[]", ["uv.lock", "VERSION"]), ("[VERSION]", ["uv.lock"])]
)
def test_o5_the_charter_replaces_the_shared_paths(create_council, setting, guarded):
    team = create_council(settings=f"window: 0\nshared_paths: {setting}")
    team.propose("first", CONTENT | {"uv.lock": "1\n", "VERSION": "1.0\n"})
    team.object("first")
    for slug, path in {"lock": "uv.lock", "version": "VERSION"}.items():
        team.propose(slug, {"other.py": "other()\n", path: "2\n"})
        assert team.list_reason_codes(slug) == (["guard"] if path in guarded else [])


def test_o5_a_lone_newline_is_not_guarded_content(team):
    team.propose("first", CONTENT | {"one/__init__.py": "\n"})
    team.object("first")
    team.propose("other", {"two/__init__.py": "\n"})
    assert team.list_reason_codes("other") == []


def seal_rejections(team, slug, **options):
    """Convene on `slug`, seal an approval by its proposer and two rejections, and return the id."""
    vote_id = team.builder.convene(slug, wait=False, dispatch=False, **options).id
    for seat, choice in {"reviewer": "reject", "skeptic": "reject", "builder": "approve"}.items():
        team.get_member(seat).vote(vote_id, choice, reason="My view.")
    return vote_id


def test_v5_a_proposer_cannot_land_ahead_of_sealed_advisory_ballots(team):
    team.propose("first", CONTENT)
    vote_id = seal_rejections(team, "first", deadline="1s")
    assert team.list_reason_codes("first") == ["vote"]
    team.advance_clock("2s")
    assert team.builder.close(vote_id).outcome == "no-quorum"
    team.builder.convene("first", wait=False, dispatch=False)
    assert team.list_reason_codes("first") == ["short-vote"]
    team.owner.ratify("first")
    assert team.list_reason_codes("first") == []


@pytest.mark.parametrize("title", ["A change", "Change the schema"])
def test_o5_a_release_outlasts_the_rest_of_the_vote(team, title):
    team.propose("first", CONTENT, title=title)
    vote_id = seal_rejections(team, "first")
    for seat in ("reviewer", "skeptic"):
        team.get_member(seat).reveal(vote_id)
    team.owner.release("first", reason="Others may go on.")
    team.builder.reveal(vote_id)
    team.builder.close(vote_id)
    team.propose("other", {"app.py": "other()\n"})
    assert team.list_reason_codes("other") == []


def test_o5_once_an_accepted_revision_lands_only_the_rejected_content_is_guarded(team):
    team.propose("first", CONTENT)
    vote_on_proposal(team, "first", "approve", "reject", "reject")
    revision = revise_files(team, "first", {"app.py": "safe()\n"})
    for seat in ("reviewer", "skeptic"):
        team.get_member(seat).ratify("first", revision=revision)
    team.builder.merge("first")
    team.propose("next", {"app.py": "safer()\n"})
    team.propose("again", CONTENT)
    assert (team.list_reason_codes("next"), team.list_reason_codes("again")) == ([], ["guard"])


def test_o5_a_false_landed_note_lifts_no_guard(team):
    revision = team.propose("first", CONTENT).id
    vote_on_proposal(team, "first", "approve", "reject", "reject")
    team.forge_entry(LandedEntry(proposal="first", revision=revision, commit="1" * 40), "builder")
    team.propose("again", CONTENT)
    assert team.list_reason_codes("again") == ["guard"]


def test_o5_neither_its_voters_nor_an_advisory_pass_lift_a_binding_rejection(create_council):
    team = create_council(settings="window: 0\nclasses:\n  core:\n    paths: [core]\n    vote: yes")
    team.propose("first", CONTENT | {"core": "One.\n"})
    vote_on_proposal(team, "first", "approve", "reject", "reject")
    team.set_branch("first", team.commit_files("rewritten", CONTENT))
    revision = team.builder.revise("first").id
    assert not vote_on_proposal(team, "first", "approve", "approve", "approve").binding
    for seat in ("reviewer", "skeptic"):
        team.get_member(seat).ratify("first", revision=revision)
    assert team.list_reason_codes("first") == ["guard"]


def test_v5_only_the_seats_that_rejected_it_are_awaited(team):
    team.propose("first", CONTENT)
    vote_on_proposal(team, "first", "reject", "reject", "approve")
    assert team.builder.gate("first").reasons[0].who == ("reviewer", "owner")


def test_v5_a_later_vote_with_no_verdict_leaves_the_rejection_standing(team):
    team.propose("first", CONTENT)
    vote_on_proposal(team, "first", "approve", "reject", "reject")
    vote_on_proposal(team, "first", "approve", "escalate", "escalate")
    assert team.list_reason_codes("first") == ["guard"]


def test_o5_a_disowned_release_frees_nothing(team):
    team.propose("first", CONTENT)
    objection = team.object("first")
    team.skeptic.release(objection.id, reason="By the thief.")
    team.owner.key_revoke(team.load_member_signer("skeptic").fingerprint, since=objection.id)
    team.propose("again", CONTENT)
    assert team.list_reason_codes("again") == ["guard"]
