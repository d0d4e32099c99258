"""Pages of `council serve` that stay open, in headless Chromium."""

import re
import threading

import pytest
from playwright.sync_api import expect

from council.web import dashboard
from stubs.advisor_answers import QUESTION, build_answer_step
from stubs.model_endpoint import HttpError, Stall
from tests.support.git_http_server import create_certificate, serve_repositories
from tests.support.scenario import run_git

GET_TOP = "element => Math.round(element.getBoundingClientRect().top)"


@pytest.fixture
def open_dashboard(page):
    """Return a function that serves a council, opens `path` in `page`, and returns the server."""
    servers = []

    def open_page(council, path="", **options):
        servers.append(council.serve(port=0, **options))
        page.goto(servers[-1].url + path)
        return servers[-1]

    yield open_page
    page.goto("about:blank")
    for server in servers:
        server.close()


@pytest.fixture
def https_team(create_council, tmp_path, monkeypatch):
    """A council whose `reader` fetches from the HTTPS server `host`. Members push by path."""
    team, certificate_files = create_council(remote=True), create_certificate(tmp_path)
    monkeypatch.setenv("GIT_SSL_CAINFO", str(certificate_files[0]))
    monkeypatch.setattr("council.web.entry_points.FETCH_INTERVAL_SECONDS", 0.3)
    with serve_repositories(team.root, certificate_files) as team.host:
        run_git(tmp_path, "clone", "--quiet", f"{team.host.url}/remote.git", "reader")
        team.reader = team.open_council(None, tmp_path / "reader")
        yield team


def ask_question(page, server):
    page.get_by_label("Question").fill(QUESTION)
    page.get_by_label("Token").fill(server.token)
    page.get_by_role("button", name="Ask").click()


@pytest.mark.parametrize(
    ("query", "container"), [("", "#register"), ("?type=value", "#results")], ids=["all", "filter"]
)
def test_an_update_keeps_the_readers_line_focus_and_selection(
    page, writable_large, open_dashboard, query, container
):
    open_dashboard(writable_large.builder, f"disagreements.html{query}")
    card = page.locator(f"#{page.locator(f'{container} .dispute').nth(20).get_attribute('id')}")
    card.locator("a.title").focus()
    card.locator("p.words").first.select_text()
    card.evaluate("element => element.scrollIntoView()")
    get_state = "() => [String(getSelection()), document.activeElement.outerHTML]"
    card.locator("a.title").focus()
    before = page.evaluate(get_state), card.evaluate(GET_TOP)
    assert before[0][0].startswith("Position")
    title = f"Late arrival{query}"
    writable_large.skeptic.disagree(title, type="value", position="No.", concern="Cost.")
    expect(page.locator(container)).to_contain_text(title)
    assert (page.evaluate(get_state), card.evaluate(GET_TOP)) == before


def test_an_update_keeps_folds(page, team, open_dashboard):
    team.propose("change", {"a.py": "a = 1\n", "uv.lock": "b\n"})
    open_dashboard(team.reviewer, "proposals/change.html")
    for summary in page.locator(".file summary").all():
        summary.click()
    team.object("change")
    expect(page.locator("#dissent")).to_be_visible()
    expect(page.locator(".file[open] summary code")).to_have_text(["uv.lock"])


def test_a_revision_arrives_with_its_diff_over_https(page, https_team, open_dashboard, monkeypatch):
    team, may_fetch, fetch_revisions = https_team, threading.Event(), dashboard.fetch_revisions
    monkeypatch.setattr(
        dashboard, "fetch_revisions", lambda repo: may_fetch.is_set() and fetch_revisions(repo)
    )
    team.propose("change")
    open_dashboard(team.reader, "proposals.html")
    page.get_by_role("link", name="A change").click()
    team.commit_files("change", {"change.txt": "The second version.\n"})
    team.builder.revise("change")
    expect(page.locator("#changes")).to_contain_text(re.compile("revision 2.*Not shown", re.S))
    may_fetch.set()
    expect(page.locator("#changes ins")).to_have_text(["The second version."])


def test_a_silent_remote_is_reported_until_it_answers(
    page, https_team, open_dashboard, monkeypatch
):
    open_dashboard(https_team.reader)
    expect(page.locator("#pulse")).to_have_text("Live")
    with monkeypatch.context() as patch:
        patch.setattr(dashboard, "SLOW_FETCH_SECONDS", 1)
        https_team.host.is_answering.clear()
        expect(page.locator("#lag")).to_contain_text(re.compile(r"since \d{4}-.*not answered"))
        expect(page.locator("#pulse")).to_have_text("Behind")
        expect(page.locator("h1")).not_to_contain_text("Nothing waits")
    https_team.host.is_answering.set()
    expect(page.locator("#pulse")).to_have_text("Live")


def test_verify_fetches_and_does_not_pass_an_unreachable_or_tampered_remote(
    page, https_team, open_dashboard, monkeypatch
):
    monkeypatch.setattr(dashboard.Dashboard, "poll_remote", lambda *_: None)
    open_dashboard(https_team.reader)
    https_team.host.error_status = 502
    page.get_by_role("button", name="Verify").click()
    expect(page.locator("#verified")).to_contain_text(re.compile("Not checked.*502", re.S))
    https_team.host.error_status = None
    https_team.tamper_with_record({"charter.md": b"Anything goes.\n"})
    page.get_by_role("button", name="Verify").click()
    expect(page.locator("#verified")).to_contain_text("Failed: The commit has no good signature")
    assert all("503" in error for error in page.errors)
    page.errors.clear()


def test_an_offline_server_does_not_claim_to_be_live(page, create_council, open_dashboard):
    open_dashboard(create_council(remote=True).open_council("reviewer", sync=False))
    expect(page.locator("#lag")).to_contain_text("--offline")


def test_a_page_says_when_its_server_is_gone(page, team):
    with team.builder.serve(port=0) as server:
        page.goto(server.url)
    expect(page.locator("#disconnected")).to_contain_text("has not answered since")
    expect(page.locator("#pulse")).to_be_hidden()
    page.goto("about:blank")
    page.errors.clear()


def test_the_overview_follows_the_clock(page, team, open_dashboard):
    team.propose("change")
    open_dashboard(team.reviewer)
    expect(page.locator("#review-change .tag")).to_have_text("Waiting")
    team.advance_clock("25h")
    expect(page.locator("#review-change .tag")).to_have_text("Clear")


def test_insights_follow_the_clock_and_count_quiet_days_from_a_downgrade(
    page, team, open_dashboard
):
    team.propose("change")
    objection = team.object("change")
    team.advance_clock("35d")
    team.skeptic.reconsider(objection.id, downgrade=True, reason="It is not fatal.")
    open_dashboard(team.reviewer, "insights.html")
    expect(page.locator("main")).to_contain_text("0 of 1 standing disagreement")
    team.advance_clock("20d")
    expect(page.locator("main")).to_contain_text("quiet for 20 days")


def test_a_hanging_advisor_is_named_and_timed_and_can_be_stopped(
    page, team, models, open_dashboard
):
    model = models(build_answer_step(Skeptic=Stall()))
    ask_question(page, open_dashboard(team.builder, "consult.html", consult=True))
    expect(page.locator("#progress")).to_contain_text("Waiting for Skeptic, in round 1")
    expect(page.locator("#timer")).to_have_text(re.compile(r"[1-9]\d* s"))
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("#progress")).to_have_text("Stopped.")
    assert model.disconnected.wait(60)


def test_new_turns_do_not_scroll_the_page(page, team, models, open_dashboard):
    models(build_answer_step())
    page.set_viewport_size({"width": 390, "height": 700})
    ask_question(page, open_dashboard(team.builder, "consult.html", consult=True))
    expect(page.locator("#progress")).to_have_text("Done.")
    assert page.evaluate("[scrollY, document.body.scrollHeight > 2 * innerHeight]") == [0, True]


def test_a_consult_that_every_model_refuses_is_a_failure(page, team, models, open_dashboard):
    models(HttpError(401))
    ask_question(page, open_dashboard(team.builder, "consult.html", consult=True))
    expect(page.locator("#progress")).to_contain_text(re.compile("Failed: too few.*401"))


def test_a_wrong_address_gives_a_page_of_the_site(page, busy, open_dashboard):
    open_dashboard(busy.builder, "a/wrong/address")
    expect(page.locator("h1")).to_have_text("There is no such page")
    page.get_by_role("link", name="the overview").click()
    expect(page.locator("#verification")).to_be_visible()
    assert all("404" in error for error in page.errors)
    page.errors.clear()
