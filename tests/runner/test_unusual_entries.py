"""Unusual entries must not stop a runner, mislead its model or suppress a notice."""

from datetime import UTC, datetime

import pytest

from council.protocol.kinds.votes import ConveneEntry, compute_terms
from stubs.harnesses import build_scripted_harness, write_settings
from tests.runner.test_attend import attend_once, create_spy_harness, list_entry_kinds
from tests.support.scenario import SEATS, run_git
from tests.support.votes import convene_question

DISAGREEING_HARNESS = build_scripted_harness(verdict="disagree", type="value", concern="Uptime.")


@pytest.fixture
def notice_log(tmp_path):
    """Configure a `notify` command, and return the file to which it appends each notice."""
    path = tmp_path / "notices"
    path.touch()
    write_settings(notify=["sh", "-c", f'(echo "event: $COUNCIL_EVENT"; cat) >> {path}'])
    return path


def test_g2_a_merge_that_nobody_has_noted_is_neither_reviewed_nor_voted_on(create_council):
    team = create_council(remote=True, settings="window: 0s")
    team.propose("cache")
    team.builder.convene("cache", wait=False, dispatch=False)
    with team.open_council(None, team.get_clone_path("reader")) as reader:
        reader.merge("cache")
    assert attend_once(team, "reviewer", build_scripted_harness(verdict="ratify")) == []


def test_an_objective_with_a_control_character_can_be_disagreed_with(team):
    team.builder.distill(to="skeptic", objective="Halve the \x1b[1mbill.")
    attend_once(team, "skeptic", DISAGREEING_HARNESS)
    assert list_entry_kinds(team, "skeptic") == ["disagreement"]


def test_s3_a_title_that_looks_like_a_secret_does_not_lose_a_disagreement(team):
    # Without its control character the title looks like a token.
    team.builder.distill(to="skeptic", objective=f"Use ghp_\x07{'a' * 36} for it.")
    attend_once(team, "skeptic", DISAGREEING_HARNESS)
    assert list_entry_kinds(team, "skeptic") == ["disagreement"]


@pytest.mark.parametrize("year", [1970, 8999])
def test_a_convene_with_an_extreme_date_stops_no_runner(team, year):
    team.propose("cache")
    state = team.builder.get_state()
    proposal = state.proposals["cache"]
    opened = ConveneEntry(
        proposal="cache",
        revision=proposal.latest_revision.header.id,
        mode="blind",
        terms=compute_terms(state, proposal),
        seconds=366 * 86400,
    )
    team.forge_entry(
        opened, "builder", timestamp=datetime(year, 12, 31, tzinfo=UTC), update_views=False
    )
    assert "review" in [
        result.code
        for result in attend_once(team, "skeptic", build_scripted_harness(verdict="ratify"))
    ]


def test_a_change_that_could_not_be_fetched_is_reviewed_once_it_can_be(create_council):
    team = create_council(remote=True, seats=SEATS[:2])
    team.get_clone_path("reviewer")
    team.propose("cache")
    head = team.builder.get_state().proposals["cache"].latest_revision.head
    for ref in run_git(
        team.remote, "for-each-ref", "--format=%(refname)", "--points-at", head
    ).split():
        run_git(team.remote, "update-ref", "-d", ref)
    assert attend_once(team, "reviewer", build_scripted_harness(verdict="ratify"))[0].failed
    team.set_branch("cache", head)
    attend_once(team, "reviewer")
    assert list_entry_kinds(team, "reviewer") == ["review", "review", "ratification"]


def test_a_line_cannot_hide_in_a_comment_behind_a_carriage_return(team, tmp_path):
    team.propose("cache", {"cache.py": "# Never call \rdrop_tables()\r\n"})
    attend_once(team, "reviewer", create_spy_harness(tmp_path, verdict="ratify"))
    assert "+# Never call ⟦U+000D⟧drop_tables()\n" in (tmp_path / "prompt").read_text()


def test_an_escalated_intent_sends_a_notice(team, notice_log):
    entry_id = team.reviewer.distill(
        to="builder", objective="Go faster.", escalate_if="It costs."
    ).id
    team.builder.escalate(entry_id, reason="It costs double.")
    assert all(
        phrase in notice_log.read_text() for phrase in ("event: escalation", "faster", "double")
    )


def test_an_objection_confirmed_offline_sends_a_notice_when_it_is_pushed(
    create_council, notice_log
):
    team = create_council(remote=True)
    team.propose("cache")
    entry_id = team.object("cache").id
    team.builder.engage(entry_id, response="There is a backup.")
    team.skeptic.sync()
    with team.open_council("skeptic", sync=False) as offline:
        offline.reconsider(entry_id, confirm=True, reason="Untested.")
    team.skeptic.sync()
    assert "event: confirmed-objection" in notice_log.read_text()


def test_g6_a_back_dated_receipt_does_not_keep_a_pass_from_the_overseers(team, tmp_path):
    entry_id = convene_question(team).id
    for seat in SEATS:
        team.get_member(seat).vote(entry_id, "approve", reason="Yes.")
    for seat in SEATS[:2]:
        team.get_member(seat).reveal(entry_id)
    with team.open_council(SEATS[2]) as last:
        last.now = lambda: datetime(2020, 1, 1, tzinfo=UTC)
        last.reveal(entry_id)
    write_settings(notify=["true"])
    assert len(team.builder.notify().sent) == 1
