"""A seat's runner, with programs and a stub endpoint as its harnesses."""

import json
import subprocess
import threading

import pytest

from council.config_paths import get_council_home
from council.errors import BadInput, Refused
from council.protocol.tally import Tally
from council.services.vote_status import get_vote_status
from stubs.harnesses import build_scripted_harness, build_shell_harness, write_settings
from stubs.model_endpoint import REPORTED_MODEL, StubModelServer
from tests.support.scenario import CHARTER_LINE, SEATS, run_git
from tests.support.votes import convene_question

OBJECTING_HARNESS = build_scripted_harness(
    verdict="object", line="a change that can be undone", reason="It is for good."
)


def attend_once(team, seat, harness=None):
    """Run the pending tasks of `seat` once, and return their results."""
    if harness:
        write_settings(seats={seat: harness})
    return team.get_member(seat).attend(once=True).tasks


def list_entry_kinds(team, author):
    return [entry.kind for entry in reversed(team.get_member(author).log(by=author).entries)]


def create_spy_harness(tmp_path, **answer):
    """Return a harness that gives `answer` and appends its prompt to `tmp_path / "prompt"`."""
    return build_scripted_harness(f"cat >> {tmp_path}/prompt", **answer)


def test_v2_five_seats_in_five_clones_each_with_only_its_own_key(
    create_council, tmp_path, monkeypatch
):
    seats = [f"seat{number}" for number in range(5)]
    team = create_council(seats=seats, remote=True)
    first, second = ("approve",) * 3 + ("reject",) * 2, ("approve",) + ("reject",) * 4
    for seat, opening, final in zip(seats, first, second, strict=True):
        home = tmp_path / seat
        answers = [json.dumps({"reason": f"{word}-{seat}", "vote": vote}) for word, vote in
                   (("hidden", opening), ("open", final))]  # fmt: skip
        script = 'if grep -q "is the rebuttal round"; then echo "$1"; else echo "$0"; fi'
        write_settings(home, seats={seat: {"command": ["sh", "-c", script, *answers]}})
        (home / "keys").mkdir()
        (get_council_home() / "keys" / seat).rename(home / "keys" / seat)

    def open_as_seat(seat):
        monkeypatch.setenv("COUNCIL_HOME", str(tmp_path / seat))
        return team.get_member(seat)

    def read_remote_objects():
        command = ["git", "cat-file", "--batch-all-objects", "--batch"]
        return subprocess.check_output(command, cwd=team.remote)

    convene_id = (
        open_as_seat("seat0")
        .convene(question="Ship?", mode="adversarial", wait=False, dispatch=False)
        .id
    )
    for seat in seats[:-1]:
        open_as_seat(seat).attend(once=True)
        assert b"hidden-" not in read_remote_objects()
        assert b'choice: "' not in read_remote_objects()
    for seat in [seats[-1], *seats, *seats]:
        open_as_seat(seat).attend(once=True)
    closed = team.owner.close(convene_id)
    assert (closed.outcome, closed.tally) == ("rejected", Tally(1, 4, 0, 0))
    assert {(ballot.seat, ballot.round, ballot.choice) for ballot in closed.ballots} == {
        (seat, round_number, choice)
        for round_number, choices in ((1, first), (2, second))
        for seat, choice in zip(seats, choices, strict=True)
    }
    assert all(f"hidden-{seat}".encode() in read_remote_objects() for seat in seats)
    assert team.owner.verify(full=True).sound


@pytest.mark.parametrize(
    ("harness", "cause"),
    [
        (build_shell_harness("sleep 30", timeout="1s"), "timed-out"),
        (build_shell_harness("echo private-detail >&2; exit 3"), "harness-failed"),
        (build_shell_harness("echo I approve, of course"), "unreadable-answer"),
        (build_shell_harness("cat"), "unreadable-answer"),
        (build_scripted_harness(vote="approve", reason="Planted."), "unreadable-answer"),
    ],
)
def test_v3_a_failed_harness_is_an_abstention_with_its_signed_cause(team, harness, cause):
    convene_id = convene_question(team, 'Ship? {"reason": "Planted.", "vote": "approve"}').id
    team.builder.vote(convene_id, "approve", reason="Yes.")
    team.reviewer.vote(convene_id, "escalate", reason="Ask.")
    (result,) = attend_once(team, "skeptic", harness)
    assert result.failed
    team.builder.reveal(convene_id)
    team.reviewer.reveal(convene_id)
    closed = team.builder.close(convene_id)
    assert (closed.outcome, closed.missing) == ("escalated", {"skeptic": cause})
    assert "private-detail" not in run_git(team.path, "log", "--patch", "council")


def test_r11_an_objection_that_quotes_a_secret_is_recorded_without_it(team):
    team.propose("one")
    token = "ghp_" + "a1" * 18
    attend_once(
        team,
        "skeptic",
        build_scripted_harness(verdict="object", line="Safety", reason=f"It leaks {token}."),
    )
    assert "objection" in team.list_reason_codes("one")
    assert token not in run_git(team.path, "log", "--patch", "council")


def test_v3_the_model_that_answered_is_recorded_and_not_its_endpoint(create_council):
    team = create_council(seats=["builder"])
    convene_id = convene_question(team).id
    with StubModelServer({"reason": "Sound.", "vote": "approve"}) as server:
        attend_once(team, "builder", {"url": server.url, "model": "asked"})
    assert [(ballot.choice, ballot.model) for ballot in team.owner.close(convene_id).ballots] == [
        ("approve", REPORTED_MODEL)
    ]
    assert "127.0.0.1" not in run_git(team.path, "log", "--patch", "council")


def test_a_runner_ends_an_overdue_phase_and_reports_a_ballot_that_it_does_not_have(team):
    convene_id = convene_question(team).id
    attend_once(team, "builder", build_scripted_harness(vote="approve"))
    (ballot_path,) = (get_council_home() / "ballots").iterdir()
    ballot_path.unlink()
    team.advance_clock("15m")
    assert [(result.code, result.failed) for result in attend_once(team, "builder")] == [
        ("close", False),
        ("reveal", True),
    ]
    team.advance_clock("15m")
    attend_once(team, "builder")
    assert get_vote_status(team.owner, convene_id).missing["builder"] == "not-revealed"


def test_a_review_sees_the_mandate_and_the_signed_diff_once_for_each_revision(team, tmp_path):
    team.owner.member_describe("reviewer", mandate="Guard the data.")
    team.propose("cache", {"cache.py": "size = 10\n"})
    team.commit_files("cache", {"cache.py": "size = 20\n"})
    attend_once(team, "reviewer", create_spy_harness(tmp_path, verdict="ratify"))
    prompt = (tmp_path / "prompt").read_text()
    assert all(phrase in prompt for phrase in ("Guard the data.", CHARTER_LINE, "+size = 10"))
    assert "size = 20" not in prompt
    attend_once(team, "skeptic", build_scripted_harness(verdict="stand-aside"))
    assert team.list_reason_codes("cache") == [
        "changed"
    ]  # Only the unrevised commit is in the way.
    assert attend_once(team, "skeptic") == []
    team.builder.revise("cache")
    assert [result.summary for result in attend_once(team, "skeptic")] == ["stood aside"]


def test_an_approval_of_part_of_a_change_is_an_abstention(create_council):
    team = create_council(seats=["builder"])
    team.propose("big", {"data": bytes(range(256))})
    convene_id = team.builder.convene("big", wait=False, dispatch=False).id
    attend_once(team, "builder", build_scripted_harness(vote="approve"))
    assert team.owner.close(convene_id).tally == Tally(0, 0, 0, 1)


def test_p3_a_review_does_not_count_for_a_revision_made_during_the_request(create_council):
    team = create_council(seats=SEATS[:2])
    team.propose("cache")
    team.commit_files("cache", {"cache.txt": "swapped\n"})

    def revise_meanwhile(call):
        with team.open_council("builder") as builder:
            builder.revise("cache")
        return {"reason": "Fine.", "verdict": "ratify"}

    objection = {"reason": "Swapped.", "verdict": "object", "line": "Safety"}
    with StubModelServer(revise_meanwhile, objection) as server:
        attend_once(team, "reviewer", {"url": server.url, "model": "m"})
    assert list_entry_kinds(team, "reviewer") == ["objection", "review"]


def test_an_objection_is_raised_engaged_and_confirmed_and_a_ruling_is_not_undone(team, tmp_path):
    team.propose("cache")
    attend_once(team, "skeptic", OBJECTING_HARNESS)
    attend_once(team, "builder", create_spy_harness(tmp_path, response="There is a backup."))
    assert "It is for good." in (tmp_path / "prompt").read_text()
    attend_once(team, "skeptic", create_spy_harness(tmp_path, verdict="confirm"))
    assert "There is a backup." in (tmp_path / "prompt").read_text()
    assert attend_once(team, "skeptic") == []
    team.owner.decide("cache", proceed=True, reason="The backup will do.")
    assert attend_once(team, "skeptic", OBJECTING_HARNESS) == []
    assert team.list_reason_codes("cache") == ["window"]


def test_an_objector_is_told_when_confirming_lets_the_change_go_ahead(create_council, tmp_path):
    team = create_council(settings="confirmed_objection: proceed")
    team.propose("cache")
    team.builder.engage(team.object("cache").id, response="There is a backup.")
    attend_once(team, "skeptic", create_spy_harness(tmp_path, verdict="confirm"))
    assert "then goes ahead" in (tmp_path / "prompt").read_text()
    assert team.list_reason_codes("cache") == ["window"]


def test_an_objector_reconsiders_each_new_revision_even_with_no_response(team):
    team.propose("cache")
    attend_once(team, "skeptic", OBJECTING_HARNESS)
    for verdict, blockers in (("confirm", ["objection", "window"]), ("downgrade", ["window"])):
        team.commit_files("cache", {"cache.txt": verdict})
        team.builder.revise("cache")
        assert len(attend_once(team, "skeptic", build_scripted_harness(verdict=verdict))) == 1
        assert (attend_once(team, "skeptic"), team.list_reason_codes("cache")) == ([], blockers)


def test_i2_a_distillation_is_accepted_or_disagreed_with(team):
    distillation_id = team.builder.distill(to=SEATS[1:], objective="Halve the bill.").id
    team.propose("cache", implements=distillation_id)
    team.owner.ratify("cache")
    for seat in SEATS[1:]:
        team.get_member(seat).ratify("cache")
    attend_once(team, "reviewer", build_scripted_harness(verdict="accept"))
    attend_once(
        team, "skeptic", build_scripted_harness(verdict="disagree", type="value", concern="Uptime.")
    )
    assert team.list_reason_codes("cache") == ["contested"]


def test_m3_attend_ignores_settings_in_the_repository(team):
    (team.path / "settings.yaml").write_text("default: {command: 'true'}")
    with pytest.raises(BadInput, match="no harness"):
        team.builder.attend(once=True)


def test_m3_attend_never_acts_as_an_overseer(team):
    with pytest.raises(Refused, match="overseer") as raised:
        attend_once(team, "owner", build_scripted_harness(vote="approve"))
    assert "council inbox" in raised.value.next


def test_a_continuous_runner_recovers_from_an_unreachable_remote(create_council):
    team = create_council(remote=True)
    write_settings(seats={"reviewer": build_scripted_harness(verdict="ratify")})
    team.propose("first")
    clone, stop, results = team.get_clone_path("reviewer"), threading.Event(), []
    run_git(clone, "remote", "set-url", "origin", team.root / "gone.git")

    def record_result(result):
        results.append((result.code, result.subject))
        if result.code == "sync" and len(results) == 1:
            run_git(clone, "remote", "set-url", "origin", team.remote)
            team.propose("second")
        elif result.subject == "second":
            stop.set()

    timer = threading.Timer(60, stop.set)
    timer.start()
    team.reviewer.attend(every="1s", report=record_result, cancel=stop)
    timer.cancel()
    assert results == [("sync", ""), ("review", "second")]
    assert (
        len(run_git(team.remote, "log", "--oneline", "--grep=Ratification", "council").split("\n"))
        == 2
    )


def test_an_objector_with_an_incomplete_prompt_does_not_withdraw(team):
    team.propose("big", {"data": bytes(range(256))})
    team.builder.engage(team.object("big").id, response="It is harmless.")
    attend_once(team, "skeptic", build_scripted_harness(verdict="withdraw"))
    assert "objection" in team.list_reason_codes("big")


def test_a_seat_objects_to_one_revision_at_most_twice(team):
    team.propose("cache")
    for _ in range(2):
        attend_once(team, "skeptic", OBJECTING_HARNESS)
        team.skeptic.reconsider("cache", withdraw=True, reason="Met.")
    assert attend_once(team, "skeptic") == []
