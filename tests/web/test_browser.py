"""The site and the dashboard in headless Chromium."""

from itertools import product
from pathlib import Path

from playwright.sync_api import expect

from council import Refused
from council.services.maintenance import RecordProblem
from council.web import static_export
from stubs.advisor_answers import QUESTION, build_answer_step
from stubs.requirements import find_package_file
from tests.support.record_builder import HOSTILE, RecordBuilder, populate_record
from tests.support.sites import build_hostile_record, build_site, serve_directory

SECTIONS = ["Proposals", "Disagreements", "Insights", "Conversations", "Charter", "Roster", "Log"]


def list_sample_urls(busy, server, directory):
    """Return one page of each kind. `directory` gets the site of an unreadable record."""
    site, kinds = busy.site, ("votes", "conversations", "disagreements", "entries", "revisions")
    pages = [*site.glob("*.html"), *(max((site / kind).iterdir()) for kind in kinds)]
    pages += [site / f"proposals/{slug}.html" for slug in ("drop-audit-table", "retry-exports")]
    static_export.write_failure_site(Refused("no-genesis", "No genesis.", "Repair it."), directory)
    unsound = build_site(populate_record(RecordBuilder()))
    unsound.snapshot.verification.findings.append(RecordProblem("rewritten", "Cut.", "Repair it."))
    static_export.write_site(unsound, directory / "unsound", None)
    pages += [*directory.glob("*.html"), directory / "unsound/index.html"]
    urls = [f"{path.as_uri()}?q=audit" for path in pages]
    urls += [f"{(site / 'disagreements.html').as_uri()}?type=factual"]
    return urls + [server.url + path for path in ("index.html", "consult.html", "missing")]


def open_section(page, section):
    page.get_by_role("navigation", name="Sections").get_by_text(section).click()


def test_the_demos_site_can_be_clicked_through_under_a_sub_path(page, demo_site):
    with serve_directory(demo_site.parents[2]) as host:
        page.goto(f"{host}/under/a/path/")
        expect(page.locator("#verification")).to_contain_text("Every entry checks out")
        for section in (*SECTIONS, "Search"):
            open_section(page, section)
            expect(page.locator("nav [aria-current]")).to_have_text(section)
        page.get_by_role("searchbox").fill("AUDIT builder proposed")
        page.locator("#results a[href*=drop-audit-table]").click()
        expect(page.locator(".lede")).to_contain_text("dissent noted")
        expect(page.locator("#changes .diff").first).to_be_visible()
        page.locator("#timeline .kind-objection .when").first.click()
        expect(page.locator(".side")).to_contain_text("SHA256:")


def test_the_register_filters_by_type_disposition_and_member_from_a_file(page, busy):
    page.goto((busy.site / "disagreements.html").as_uri())
    titles = page.locator(".dispute:visible h2")
    expect(titles).to_have_count(6)
    page.get_by_label("Type").select_option("value")
    expect(titles).to_have_count(4)
    page.get_by_label("Member").select_option("skeptic")
    page.get_by_label("Disposition").select_option("decided")
    page.reload()
    expect(titles).to_have_text(
        ["Objection to Retry the export", "Objection to Move old orders to cold storage"]
    )


def test_a_long_register_is_filtered_and_searched_across_its_pages(page, tmp_path):
    builder = RecordBuilder()
    builder.add_disagreement("factual", author="tester", text="The oldest of all.")
    for _ in range(410):
        builder.add_disagreement()
    static_export.write_site(build_site(builder), tmp_path, None)
    page.goto((tmp_path / "disagreements.html").as_uri())
    page.get_by_label("Member").select_option("tester")
    expect(page.locator("#results p.words")).to_have_text(["The oldest of all."])
    open_section(page, "Search")
    page.get_by_role("searchbox").fill("oldest")
    expect(page.locator("#results mark")).to_have_text(["oldest"])
    page.get_by_role("searchbox").fill("caching")
    expect(page.locator("#count")).to_have_text("1–40 of 411 matches")


def test_it_reads_without_javascript(browser, busy):
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto((busy.site / "disagreements.html").as_uri())
        expect(page.locator(".dispute:visible")).to_have_count(6)
        expect(page.locator("#filter")).to_be_hidden()
        page.goto(next((busy.site / "conversations").iterdir()).as_uri())
        expect(page.locator(".briefing")).to_be_visible()


def test_a_consult_replays_in_order_with_the_baseline_beside_the_briefing(page, busy):
    page.clock.install()
    with busy.builder.serve(port=0) as server:
        page.goto(f"{server.url}conversations.html")
        page.get_by_text(QUESTION).click()
        page.get_by_role("button", name="Replay").click()
        expect(page.locator(".turn").first).to_be_visible()
        expect(page.locator(".briefing")).to_be_hidden()
        page.clock.run_for(10_000)
        expect(page.locator(".briefing")).to_be_visible()
        quick, briefing = (page.locator(part).bounding_box() for part in (".baseline", ".briefing"))
        assert quick["x"] + quick["width"] < briefing["x"]
        expect(page.locator(".turn:visible")).to_have_count(8)
        page.goto("about:blank")


def test_a_consult_is_asked_and_shown_live(page, team, models):
    models(build_answer_step(Skeptic=f"{HOSTILE}\nStance: No.\nDissent: none"))
    with team.builder.serve(port=0, consult=True) as server:
        page.goto(f"{server.url}consult.html")
        page.get_by_label("Question").fill(QUESTION)
        page.get_by_label("Token").fill(server.token)
        page.get_by_role("button", name="Ask").click()
        expect(page.locator(".briefing")).to_contain_text("Start with SQLite.")
        expect(page.locator("#turns")).to_contain_text("<script>window.pwned=1</script>")
        page.goto("about:blank")


def test_entries_arrive_without_a_reload_and_a_vote_unfolds(page, team):
    with team.reviewer.serve(port=0) as server:
        page.goto(server.url)
        page.evaluate("window.kept = true")
        vote = team.builder.convene(question="Ship on Friday?", wait=False, dispatch=False).id
        expect(page.locator("#latest")).to_contain_text("builder convened a vote")
        assert page.evaluate("window.kept")
        open_section(page, "Conversations")
        page.get_by_text("Ship on Friday?").click()
        team.builder.vote(vote, "reject", reason="Nobody is on call.")
        expect(page.locator("main")).to_contain_text("builder has sealed a ballot")
        expect(page.locator("main")).not_to_contain_text("Nobody is on call.")
        for seat in (team.reviewer, team.skeptic):
            seat.vote(vote, "approve", reason="It is ready.")
        team.builder.reveal(vote)
        expect(page.locator("main")).to_contain_text("Nobody is on call.")
        page.goto("about:blank")


def test_the_verify_button_passes_and_then_fails_on_a_tampered_record(page, team):
    with team.reviewer.serve(port=0) as server:
        page.goto(server.url)
        page.get_by_role("button", name="Verify").click()
        expect(page.locator("#verified")).to_contain_text("Sound")
        team.tamper_with_record({"charter.md": b"Anything goes.\n"})
        expect(page.get_by_role("alert")).to_contain_text("This record has a breach.")
        expect(page.locator("#verified")).to_be_empty()
        page.get_by_role("button", name="Verify").click()
        expect(page.locator("#verified")).to_contain_text(
            "Failed: The commit has no good signature"
        )
        page.goto("about:blank")


def test_a_page_of_another_origin_can_neither_read_nor_post(page, team, tmp_path):
    (tmp_path / "index.html").write_text("<title>Another site</title>")
    attempts = """async (url) => {
        const script = document.createElement("script");
        script.src = url + "data/search-1-1.js";
        const loads = new Promise((onload, onerror) => Object.assign(script, { onload, onerror }));
        document.head.append(script);
        const posts = fetch(url + "api/verify", { method: "POST" });
        const tries = [loads, posts, fetch(url + "api/status")];
        return (await Promise.allSettled(tries)).map((each) => each.status);
    }"""
    with team.reviewer.serve(port=0) as server, serve_directory(tmp_path) as host:
        page.goto(host)
        assert page.evaluate(attempts, server.url) == ["rejected"] * 3
        page.goto("about:blank")
    page.errors.clear()


def test_hostile_text_stays_text_even_without_the_content_policy(browser, tmp_path):
    static_export.write_site(build_site(build_hostile_record()), tmp_path, None)
    directories = [
        tmp_path / name
        for name in ("proposals", "votes", "conversations", "disagreements", "revisions")
    ]
    pages = [*tmp_path.glob("*.html"), *map(max, map(Path.iterdir, directories))]
    with browser.new_context(bypass_csp=True, offline=True) as context:
        page = context.new_page()
        for path in pages:
            page.goto(f"{path.as_uri()}?q=pwned")
            assert "<script>window.pwned=1</script>" in page.locator("body").inner_text()
            if path.name == "search.html":
                expect(page.locator("#results")).to_contain_text("<script>")
            assert page.evaluate("[window.pwned, document.images.length]") == [None, 1], path


def test_no_page_has_an_accessibility_violation_or_scrolls_sideways(page, busy, tmp_path):
    axe = find_package_file("axe-core/axe.min.js").read_text()
    check = """async () => (await axe.run({ preload: false, resultTypes: ["violations"] }))
        .violations.map((violation) => [violation.id, violation.nodes[0].html])"""
    failures = {}
    with busy.builder.serve(port=0, consult=True) as server:
        for url in list_sample_urls(busy, server, tmp_path):
            page.goto(url)
            page.evaluate(axe)
            for scheme, width in product(("light", "dark"), (360, 1200)):
                page.emulate_media(color_scheme=scheme)
                page.set_viewport_size({"width": width, "height": 800})
                is_too_wide = page.evaluate("document.documentElement.scrollWidth") > width
                if (violations := page.evaluate(check)) or is_too_wide:
                    failures[url, scheme, width] = violations or "scrolls sideways"
        page.goto("about:blank")
    assert failures == {}
    assert all("404" in error for error in page.errors)
    page.errors.clear()
