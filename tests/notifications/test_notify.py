"""`notify` and `attend`, through Apprise to an HTTP receiver on loopback."""

import json
import logging
import os
import subprocess
import sys
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from io import StringIO
from threading import Thread

import pytest
import requests
from ruamel.yaml import YAML

from council.config_paths import get_council_home
from council.notifications.ledger import SHARED_LEDGER_REF
from council.protocol.kinds.votes import AbsenceEntry
from council.services.notify import send_due_notices
from tests.support import inbox_cases as cases
from tests.support.act import GATE_WORKFLOW
from tests.support.cli_runner import CouncilShell
from tests.support.record import expect_error
from tests.support.reviews import OBJECT, run_seat
from tests.support.scenario import CHARTER_LINE, run_git
from tests.support.votes import convene_question

SECRET = "s3cr3t-topic"


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        is_down = self.path in self.server.failing_paths
        if not is_down:
            self.server.messages.append(message | {"path": self.path})
        self.send_response(500 if is_down else 200)
        self.end_headers()
        self.wfile.write(self.path.encode())

    def log_message(self, *_):
        pass


def write_settings(**settings):
    (get_council_home() / "settings.yaml").write_text(json.dumps(settings))


@pytest.fixture
def receiver(private_home):
    """A receiver that `notify_urls` names. It has `url`, `messages` and `failing_paths`."""
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.messages, server.failing_paths = [], set()
        server.url = f"json://127.0.0.1:{server.server_port}/{SECRET}"
        get_council_home().mkdir(exist_ok=True)
        write_settings(notify_urls=[server.url], public_url="https://council.example/")
        Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_h1_a_notice_has_the_question_both_views_the_deadline_and_the_link(team, receiver):
    cases.confirm_objection(team)
    (item,), (message,) = team.owner.inbox().items, receiver.messages
    assert message["title"] == "An objection to cache is confirmed"
    for part in (
        *("It cannot be undone.", "There is a backup.", CHARTER_LINE, "Deadline: 20"),
        *(f"https://council.example/decide/{item.id}", item.default),
        *(choice.command for choice in item.choices),
    ):
        assert part in message["message"]
    assert team.open_council(None).notify().sent == []


def test_a_burst_is_one_notice(team, receiver):
    for index in range(4):
        team.propose(f"pay-{index}", {f"pay-{index}.txt": "1\n"}, class_="money")
    assert team.builder.notify().sent == ["4 new items for the overseers"]
    (message,) = receiver.messages
    assert all(item.id in message["message"] for item in team.owner.inbox().items)


def test_a_runner_holds_notices_during_its_cooldown(team, receiver):
    sent_counts = []
    for index, delay in enumerate(("1s", "1s", "2m")):
        team.advance_clock(delay)
        team.propose(f"pay-{index}", {f"pay-{index}.txt": "1\n"}, class_="money")
        sent_counts.append(len(send_due_notices(team.builder, timedelta(minutes=1))))
    assert sent_counts == [1, 0, 2]


def test_attend_sends_a_ratification(team, receiver):
    write_settings(notify_urls=receiver.url, default={"command": "false"})
    cases.propose_payment(team)
    team.builder.attend(once=True)
    assert [message["title"] for message in receiver.messages] == ["Ratify pay?"]


def test_a_failing_url_is_retried_alone_and_never_shown(team, receiver, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler(log := StringIO())])
    write_settings(notify_urls=[f"{receiver.url}-2", receiver.url])
    receiver.failing_paths.add(f"/{SECRET}-2")
    cases.propose_payment(team)
    output = CouncilShell(team).run_command(None, "notify", 3).output
    assert "URL 1 of `notify_urls`" in output and SECRET not in output
    assert SECRET not in log.getvalue()
    receiver.failing_paths.clear()
    team.builder.notify()
    assert [message["path"] for message in receiver.messages] == [f"/{SECRET}", f"/{SECRET}-2"]


def test_the_programs_own_requests_are_still_logged_after_a_notice(team, receiver, caplog):
    cases.confirm_objection(team)
    caplog.set_level(logging.DEBUG)
    requests.post(f"http://127.0.0.1:{receiver.server_port}/own-request", json={})
    assert "/own-request" in caplog.text


def test_s3_an_uncited_objection_after_a_failed_review_is_sent_with_its_words(team, receiver):
    team.propose("cache")
    run_seat(team, "reviewer", None)
    run_seat(team, "skeptic", OBJECT | {"reason": "It leaks.", "line": "qqqq zzzz"})
    team.builder.notify()
    assert [message["title"] for message in receiver.messages] == [
        "No seat has read all of cache",
        "A seat objects to cache, citing no charter line",
    ]
    assert "It leaks." in receiver.messages[1]["message"]
    assert "Objects: skeptic" in receiver.messages[1]["message"]


@pytest.mark.parametrize("is_audited", [False, True])
def test_the_digest_marks_a_landing_that_the_gate_did_not_clear(team, is_audited):
    cases.propose_payment(team)
    run_git(team.path, "merge", "--quiet", "--no-ff", "--no-edit", "pay")
    if is_audited:
        team.builder.sync()
    assert "- pay (no seat read it) (gate not cleared" in team.builder.notify(digest=True).digest


@pytest.mark.parametrize(
    ("settings", "status"),
    [
        ({"notify_urls": [f"nosuch://{SECRET}"]}, 3),
        ({"notify_urls": [SECRET]}, 2),
        ({"notify_urls": {"a": f"json://{SECRET}"}}, 2),
        ({"notify": "true", "public_url": f"https://me:{SECRET}@council.example"}, 2),
    ],
)
def test_an_invalid_setting_is_named_without_its_value(team, settings, status):
    cases.propose_payment(team)
    write_settings(**settings)
    output = CouncilShell(team).run_command(None, "notify", status).output
    assert "_url" in output and SECRET not in output


def test_a_pass_is_sent_once_whether_or_not_its_hold_has_ended(team, receiver):
    receiver.failing_paths.add(f"/{SECRET}")
    cases.pass_vote(team)
    team.advance_clock("1h")
    receiver.failing_paths.clear()
    assert team.builder.notify().sent == ["The vote on do-we-ship-on-friday: passed"]
    team.advance_clock("1h")
    assert team.builder.notify().sent == []


def test_a_record_that_was_cut_back_is_notified(create_council, receiver):
    team = create_council(remote=True)
    cases.cut_record(team)
    assert team.owner.notify().sent == ["The record needs repair"]
    assert team.owner.notify().sent == []


@pytest.fixture
def run_stateless(create_council, receiver, monkeypatch):
    """Return (team, a function that runs `notify --shared` with a new clone and a new home)."""
    team = create_council(remote=True)
    cases.propose_payment(team)
    monkeypatch.setenv("COUNCIL_NOTIFY_URLS", receiver.url)

    def run_notify(name):
        monkeypatch.setenv("COUNCIL_HOME", str(team.root / f"home-{name}"))
        return team.open_council(None, team.get_clone_path(name)).notify(shared=True).sent

    return team, run_notify


def test_stateless_runners_share_what_was_sent_without_exposing_the_url(run_stateless):
    team, run_notify = run_stateless
    assert (run_notify("first"), run_notify("second")) == (["Ratify pay?"], [])
    assert SECRET not in run_git(team.remote, "show", SHARED_LEDGER_REF)


def test_the_gate_workflows_step_sends_each_item_once_and_the_digest(run_stateless, receiver):
    team, _ = run_stateless
    steps = YAML(typ="safe").load(GATE_WORKFLOW)["jobs"]["check"]["steps"]
    (script,) = (step["run"] for step in steps if "COUNCIL_NOTIFY_URLS" in step.get("env", {}))
    for index, digest in enumerate(("", "true")):
        runner = team.root / f"runner-{index}"
        run_git(team.root, "clone", "--quiet", team.remote, runner / "clone")
        (runner / "council").symlink_to(sys.prefix)
        env = {"RUNNER_TEMP": str(runner), "COUNCIL_HOME": str(runner / "home"), "DIGEST": digest}
        subprocess.run(["bash", "-e", "-c", script], env=os.environ | env, check=True)
    assert [message["title"] for message in receiver.messages] == [
        "Ratify pay?",
        "Council digest: 0 landed, 1 waiting, 0 unread",
    ]


def test_a_runner_that_cannot_push_sends_nothing(run_stateless, receiver):
    team, run_notify = run_stateless
    run_git(team.remote, "config", "receive.hideRefs", SHARED_LEDGER_REF)
    with expect_error("notify-failed", advice="contents: write"):
        run_notify("first")
    assert receiver.messages == []


def test_the_digest_covers_the_time_since_the_last_one(team, receiver):
    cases.clear_change(team)
    team.builder.merge("cache")
    cases.propose_payment(team)
    team.propose("unread")
    vote_id = convene_question(team).id
    team.forge_entry(AbsenceEntry(on=vote_id, phase="sealing", cause="timed-out"), "skeptic")
    team.advance_clock("13h")
    digest = team.builder.notify(digest=True).digest
    assert digest.endswith(f"{receiver.messages[-1]['message']}\n")
    for part in ("Landed\n- cache", "- Ratify pay?", "Will land unread\n- unread (from 20"):
        assert part in digest
    assert "reviewer has written nothing, and owes 2 reviews" in digest
    assert "skeptic failed: timed-out (1)" in digest and "skeptic has" not in digest
    second = team.builder.notify(digest=True).digest
    assert "Landed" not in second and "failed" not in second and "Ratify pay?" in second


def test_a_digest_is_printed_if_no_channel_is_set(team):
    output = CouncilShell(team).get_stdout(None, "notify --digest")
    assert "Nothing to report." in output and "no channel" in output
