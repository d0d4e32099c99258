"""An unsent entry is bound to what its author saw (R10), and can hold a merge (G7)."""

import pytest

from tests.support.record import expect_error
from tests.support.scenario import CHARTER_LINE, run_git


@pytest.fixture
def team(create_council):
    team = create_council(remote=True, settings="window: 0")
    team.propose("one")
    return team


def open_second_clone(team, member):
    """Return `member` in a new clone that is up to date, as (online, offline)."""
    path = team.root / f"second-{member}"
    run_git(team.root, "clone", "--quiet", team.remote, path)
    return team.open_council(member, path), team.open_council(member, path, sync=False)


def get_stance(team, member):
    team.builder.sync()
    return team.builder.show("one").proposal.stances[member]


def test_r10_an_offline_ratification_does_not_undo_a_later_retraction(team):
    online, offline = open_second_clone(team, "reviewer")
    offline.ratify("one")
    team.reviewer.ratify("one")
    team.reviewer.ratify("one", retract=True)
    result = online.sync()
    assert (result.sent, len(result.drafts)) == ([], 1)
    assert "supersedes this ratification" in result.notes[0]
    assert get_stance(team, "reviewer") != "ratify"


def test_r10_an_offline_withdrawal_does_not_undo_a_later_confirmation(team):
    team.object("one")
    team.builder.engage("one", response="It can.")
    online, offline = open_second_clone(team, "skeptic")
    offline.reconsider("one", withdraw=True, reason="Met.")
    team.skeptic.reconsider("one", confirm=True, reason="Not met after all.")
    assert online.sync().sent == []
    assert team.list_reason_codes("one") == ["objection"]


def test_r10_a_later_ratification_does_not_supersede_an_offline_objection(team):
    online, offline = open_second_clone(team, "skeptic")
    offline.object("one", line=CHARTER_LINE, reason="No way back.")
    team.skeptic.ratify("one")
    online.sync()
    assert team.list_reason_codes("one") == ["objection"]


def test_r10_entries_that_their_author_saw_supersede_nothing(team):
    team.reviewer.ratify("one")
    online, offline = open_second_clone(team, "reviewer")
    ids = [offline.ratify("one", retract=True).id, offline.ratify("one").id]
    assert online.sync().sent == ids
    assert get_stance(team, "reviewer") == "ratify"


def test_r10_an_offline_entry_that_is_clearly_newer_is_sent(team):
    online, offline = open_second_clone(team, "reviewer")
    team.reviewer.ratify("one", stand_aside=True)
    team.advance_clock("1h")
    write_result = offline.ratify("one")
    assert online.sync().sent == [write_result.id]


@pytest.fixture
def reassigned_slug(team):
    """The owner has an unsent proposal `two`, and the record has the builder's."""
    team.commit_files("two", {"mine.txt": "mine\n"}, by="owner")
    team.open_council("owner", sync=False).propose("two", title="Mine")
    team.propose("two")


@pytest.mark.usefixtures("reassigned_slug")
def test_r10_an_offline_entry_is_not_applied_to_the_proposal_that_took_its_slug(team):
    team.open_council("owner", sync=False).withdraw("two")
    assert len(team.owner.sync().drafts) == 2
    assert team.list_reason_codes("two") == []


@pytest.mark.usefixtures("reassigned_slug")
def test_r10_an_online_entry_is_not_applied_to_the_proposal_that_took_its_slug(team):
    with expect_error("slug-reassigned", advice="council show two"):
        team.owner.withdraw("two")
    team.owner.sync()
    assert team.list_reason_codes("two") == []


@pytest.mark.parametrize("kind", ["objection", "veto", "classification"])
def test_g7_merge_refuses_while_any_outbox_of_the_clone_blocks_it(team, kind):
    member = "owner" if kind == "veto" else "skeptic"
    offline = team.open_council(member, team.get_clone_path("builder"), sync=False)
    {
        "objection": lambda: offline.object("one", line=CHARTER_LINE, reason="No way back."),
        "veto": lambda: offline.veto("one", reason="No."),
        "classification": lambda: offline.classify("one", class_="money", reason="It pays."),
    }[kind]()
    tip_before = run_git(team.remote, "rev-parse", "main")
    with expect_error("unsent-block") as raised:
        team.builder.merge("one")
    assert raised.value.next == f"council sync --as {member}"
    assert run_git(team.remote, "rev-parse", "main") == tip_before


def test_g7_an_unsent_objection_to_another_proposal_holds_nothing(team):
    team.propose("two")
    offline = team.open_council("skeptic", team.get_clone_path("builder"), sync=False)
    offline.object("two", line=CHARTER_LINE, reason="No way back.")
    assert team.builder.merge("one").commit


def test_g7_an_objection_committed_before_the_clone_had_its_remote_holds_the_merge(team):
    run_git(team.path, "fetch", "--quiet", "origin", "council:council")
    run_git(team.path, "remote", "remove", "origin")
    team.open_council("skeptic", team.path).object("one", line=CHARTER_LINE, reason="No way back.")
    team.reviewer.observe("Meanwhile.")
    run_git(team.path, "remote", "add", "origin", team.remote)
    builder = team.open_council("builder", team.path)
    with expect_error("unsent-block", advice="council sync --as skeptic"):
        builder.merge("one")
    assert builder.status().unsent == {"skeptic": 1}
    assert "Do not merge before `council sync --as skeptic`" in builder.gate("one").warnings[0]
    team.open_council("skeptic", team.path).sync()
    assert (team.list_reason_codes("one"), builder.status().unsent) == (["objection"], {})
