"""`council serve`, over HTTP on loopback."""

import json
import signal
import subprocess
import sys

import httpx2
import pytest

from council import BadInput
from stubs.advisor_answers import QUESTION, build_answer_step
from stubs.model_endpoint import Stall
from tests.support.polling import wait_until
from tests.support.scenario import run_git


def create_client(server):
    token = {"Authorization": f"Bearer {server.token}"} if server.token else {}
    return httpx2.Client(base_url=server.url, headers=token, trust_env=False, timeout=60)


@pytest.fixture(scope="module")
def http(busy):
    with busy.builder.serve(port=0) as server, create_client(server) as http:
        yield http


def test_the_api_gives_the_state(http):
    assert http.get("/api/status").json()["entries"] == http.get("/api/head").json()["entries"]
    log = http.get("/api/log", params={"kind": "objection", "limit": 1}).json()["entries"]
    assert [entry["author"] for entry in log] == ["skeptic"]
    assert "-CREATE TABLE audit" in http.get("/api/show/drop-audit-table").json()["diff"]
    assert http.get("/api/search?q=retries+ever").json()["entries"] == log
    assert http.get("/api/insights").json()["dissent"]["cases"] == 6
    assert len(http.get("/api/roster").json()["members"]) == 4
    assert http.post("/api/verify").json()["sound"]


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/api/show/nothing", 404),
        ("/api/log?limit=0", 400),
        ("/api/log?kind=what", 400),
        ("/api/nothing", 404),
    ],
)
def test_a_bad_request_gets_an_error_document(http, path, status):
    response = http.get(path)
    assert response.status_code == status and response.json()["error"]["message"]


@pytest.mark.parametrize(
    "path",
    [
        *("/entries/9999.html", "/votes/1.html", "/revisions/1.html", "/log-7.html"),
        *("/static/..%2Fserver.py", "/data/search-1-2.js", "/consult.html"),
    ],
)
def test_an_unknown_path_gets_the_not_found_page(http, path):
    response = http.get(path)
    assert response.status_code == 404 and "There is no such page" in response.text


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "localhost.rebound.example"},
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"},
    ],
    ids=str,
)
def test_a_request_in_another_sites_name_is_refused(http, headers):
    assert http.get("/data/search-1-1.js", headers=headers).status_code == 403
    assert http.post("/api/verify", headers=headers).status_code == 403


def test_a_link_from_elsewhere_opens_a_page_that_carries_the_policy(http):
    response = http.get("/", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"})
    assert "default-src 'none'" in response.headers["content-security-policy"]
    assert response.status_code == 200 and "access-control-allow-origin" not in response.headers


def test_consults_are_off_by_default(http):
    assert http.post("/api/consult", json={"question": QUESTION}).json()["error"]["code"] == (
        "consults-off"
    )


def test_a_consult_needs_the_token_streams_its_events_and_records_nothing(team, models):
    model, head = models(build_answer_step()), run_git(team.path, "rev-parse", "council")
    with team.builder.serve(port=0, consult=True) as server, create_client(server) as http:
        wrong = {"Authorization": "Bearer guess"}
        assert http.post("/api/consult", json={"question": "?"}, headers=wrong).status_code == 401
        for body in (b"{", b"{}", b'{"panel": "../x", "question": "?"}', b" " * 300_000):
            assert http.post("/api/consult", content=body).status_code == 400
        assert model.calls == []
        response = http.post("/api/consult", json={"question": QUESTION})
    events = [json.loads(line) for line in response.text.splitlines()]
    assert response.headers["content-type"] == "application/x-ndjson"
    assert (events[0]["type"], events[-1]["recommendation"]) == ("start", "Start with SQLite.")
    assert run_git(team.path, "rev-parse", "council") == head


def test_one_consult_runs_at_a_time_and_ends_when_its_caller_hangs_up(team, models):
    models(Stall())
    with team.builder.serve(port=0, consult=True) as server, create_client(server) as http:

        def post_replay():
            return http.post("/api/consult", json={"replay": "example"}).status_code

        with http.stream("POST", "/api/consult", json={"question": QUESTION}) as first:
            lines = first.iter_lines()
            assert json.loads(next(lines))["type"] == "start"
            assert post_replay() == 429
        wait_until(lambda: post_replay() == 200)


def test_it_follows_the_remote_and_says_when_it_cannot(create_council, monkeypatch):
    monkeypatch.setattr("council.web.entry_points.FETCH_INTERVAL_SECONDS", 0.1)
    team = create_council(remote=True)
    with team.reviewer.serve(port=0) as server, create_client(server) as http:
        team.builder.observe("From another clone.")
        wait_until(lambda: "From another clone." in http.get("/log.html").text)
        run_git(
            team.get_clone_path("reviewer"), "remote", "set-url", "origin", team.root / "gone.git"
        )
        wait_until(lambda: http.get("/api/head").json()["behind"])


def test_open_pages_learn_of_an_unnoted_merge_and_of_a_rewritten_record(
    create_council, monkeypatch
):
    monkeypatch.setattr("council.web.entry_points.FETCH_INTERVAL_SECONDS", 0.1)
    team = create_council(remote=True, settings="window: 0s")
    first = team.builder.observe("Kept.").commit
    team.propose("change")
    team.reviewer.sync()
    with team.reviewer.serve(port=0) as server, create_client(server) as http:
        before = http.get("/api/head").json()["version"]
        with team.open_council(None, team.get_clone_path("reader")) as reader:
            reader.merge("change")
        wait_until(lambda: "is-landed" in http.get("/proposals.html").text)
        assert http.get("/api/head").json()["version"] != before
        team.set_branch("council", first)
        wait_until(lambda: not http.get("/api/head").json()["sound"])
        assert "Record verified" not in http.get("/log.html").text


def test_a_record_that_cannot_be_read_gives_a_styled_warning(team):
    with team.builder.serve(port=0) as server, create_client(server) as http:
        for ref in ("refs/heads/council", "refs/council/verified"):
            run_git(team.path, "update-ref", "-d", ref)
        response = http.get("/log.html")
        assert response.is_error and "This record failed verification" in response.text
        assert http.get("/static/base.css").status_code == 200


def test_a_port_in_use_is_refused(team):
    with team.builder.serve(port=0) as server, pytest.raises(BadInput, match="--port"):
        team.builder.serve(port=httpx2.URL(server.url).port)


def test_a_weak_token_is_refused(team, monkeypatch):
    monkeypatch.setenv("COUNCIL_SERVE_TOKEN", "short")
    with pytest.raises(BadInput, match="16 or more"):
        team.builder.serve(port=0, consult=True)


def test_the_command_prints_its_address_and_stops_on_ctrl_c(team):
    command = [sys.executable, "-m", "council", "-C", team.path, "serve", "--port", "0"]

    def restore_sigint():  # A shell's background job inherits an ignored SIGINT.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=restore_sigint) as process:
        try:
            url = process.stdout.readline().decode().split()[-1]
            assert httpx2.get(url, trust_env=False, timeout=60).status_code == 200
        finally:
            process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0
