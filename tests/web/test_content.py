"""What a reader finds on the static site, in headless Chromium."""

import pytest
from playwright.sync_api import expect

from council.protocol.charter import RULE_SETTINGS
from tests.support.busy_council import DISAGREEMENT_COUNT
from tests.support.scenario import run_git


def open_page(page, team, path):
    page.goto(f"{team.site.as_uri()}/{path}")


def test_each_objection_and_ruling_names_its_revision(page, busy):
    open_page(page, busy, "proposals/retry-exports.html")
    expect(page.locator(".dispute header")).to_contain_text("on revision 1")
    expect(page.locator(".dispute .kind-ruling")).to_contain_text("on revision 2")
    expect(page.locator("#changes")).not_to_contain_text("while True")
    page.locator(".dispute header").get_by_text("revision 1").click()
    expect(page.locator("#dissent")).to_contain_text("It retries for ever.")
    expect(page.locator("#changes")).to_contain_text("while True")


def test_a_revision_shows_what_changed_since_the_one_before(page, busy):
    open_page(page, busy, "proposals/retry-exports.html")
    page.get_by_text("What changed since revision 1").click()
    expect(page.locator("#interdiff del")).to_have_text(["while True:"])
    expect(page.locator("#interdiff ins")).to_have_text(["for _ in range(5):"])


def test_a_diff_has_line_numbers_a_rename_and_syntax_colour(page, busy):
    open_page(page, busy, "proposals/retry-exports.html")
    file = page.locator(".file", has_text="export.py → jobs/export.py")
    row = file.locator("tr.added", has_text="range(5)")
    expect(row.locator("td")).to_have_text(["", "11", "for _ in range(5):"])
    get_colour = "element => getComputedStyle(element).color"
    assert row.locator(".tk").first.evaluate(get_colour) != row.evaluate(get_colour)


@pytest.mark.parametrize("path", ["uv.lock", "api.gen.py"])
def test_a_generated_file_is_folded(page, busy, path):
    open_page(page, busy, "proposals/retry-exports.html")
    file = page.locator(".file", has_text=path)
    expect(file.locator("summary")).to_contain_text("generated")
    expect(file.locator(".diff")).to_be_hidden()


def test_a_proposal_keeps_its_leading_block_and_shows_an_observation(page, busy):
    open_page(page, busy, "proposals/retry-exports.html")
    expect(page.locator("#text pre")).to_contain_text("risk: low")
    expect(page.locator("#comments")).to_contain_text("The job failed twice last week.")


def test_the_overview_names_the_author_of_each_objection(page, busy):
    open_page(page, busy, "index.html")
    quotation = page.locator("#blocked-drop-audit-table .quoted")
    expect(quotation).to_contain_text("skeptic’s objection")
    expect(quotation).to_contain_text("It is the only proof of who refunded what.")


def test_a_guard_quotes_the_objection_behind_it(page, busy):
    selectors = {"index.html": "#waiting-rename .sides", "proposals/rename.html": "#gate .quoted"}
    for path, selector in selectors.items():
        open_page(page, busy, path)
        expect(page.locator(selector)).to_contain_text("the only proof")


def test_an_escalation_shows_its_conditions(page, busy):
    open_page(page, busy, "index.html")
    card = page.locator("#waiting article", has_text="escalates")
    expect(card).to_contain_text("An auditor would lose access")
    card.locator("a.title").click()
    expect(page.locator("main")).to_contain_text("An auditor would lose access")


def test_the_charter_page_lists_every_setting(page, busy):
    open_page(page, busy, "charter.html")
    list_keys = "elements => elements.map((element) => element.dataset.setting)"
    assert set(page.locator("[data-setting]").evaluate_all(list_keys)) == set(RULE_SETTINGS)


def test_the_overview_says_where_it_cuts_a_list(page, large):
    open_page(page, large, "index.html")
    expect(page.locator("#blocked-old")).to_contain_text("And 1 more")
    expect(page.locator("#review")).to_contain_text("And 2 more")


def test_a_filter_has_a_total_pages_names_and_open_objections_first(page, large):
    open_page(page, large, "disagreements.html")
    page.get_by_label("Type").select_option("value")
    total = DISAGREEMENT_COUNT + 3
    expect(page.locator("#count")).to_have_text(f"1–40 of {total} matches")
    expect(page.locator("#results .dispute").first).to_contain_text("blocking objection")
    page.get_by_role("link", name="Next").click()
    expect(page.locator("#count")).to_have_text(f"41–80 of {total} matches")
    open_page(page, large, "disagreements.html?type=value&page=999")
    expect(page.locator("#results .dispute").last).to_contain_text("Position 0.")
    expect(page.locator("#results .dispute").last.locator(".who").first).to_have_text("reviewer")


def test_the_member_filter_finds_whoever_decided(page, large):
    open_page(page, large, "disagreements.html?member=owner")
    expect(page.locator("#results h2")).to_have_text(["Topic 0"])


def test_search_has_a_total_and_reaches_its_oldest_match(page, large):
    open_page(page, large, "search.html?q=topic+maintainers&page=999")
    expect(page.locator("#count")).to_contain_text(f"of {DISAGREEMENT_COUNT} matches")
    expect(page.locator("#results li").last).to_contain_text("Position 0.")


@pytest.mark.parametrize(
    "query",
    [
        *("deep/nested_file.py", "{id}", '"weekly backups"', "cafe", "CAFÉ", "監査"),
        *("restoring", "policy", "run", "haystack"),
    ],
)
def test_the_site_and_the_command_find_the_same_entry(page, large, query):
    query = query.format(id=large.observation_id)
    (entry,) = large.builder.search(query).entries
    open_page(page, large, "search.html")
    page.get_by_role("searchbox").fill(query)
    expect(page.locator("#count")).to_have_text("1 match")
    expect(page.locator("#results")).to_contain_text(entry.id[:10])


@pytest.mark.parametrize("query", ['"backups weekly"', "査監"])
def test_neither_search_finds_a_phrase_out_of_order(page, large, query):
    assert large.builder.search(query).entries == []
    open_page(page, large, f"search.html?q={query}")
    expect(page.locator("#count")).to_have_text("No matches")


def test_a_merge_over_open_objections_is_not_a_plain_landing(page, create_council):
    team = create_council(remote=True, settings="window: 0s")
    team.site = team.root / "site"
    team.propose("forced")
    for member in ("reviewer", "skeptic", "owner"):
        team.object("forced", by=member)
    team.set_branch("main", run_git(team.get_clone_path("builder"), "rev-parse", "forced"))
    reader = team.open_council(None, team.get_clone_path("reader"))
    for _ in ("before the audit is recorded", "after it"):
        reader.site(team.site)
        open_page(page, team, "proposals/forced.html")
        expect(page.locator(".lede .tag")).to_have_text("Landed, gate not cleared")
        expect(page.locator("#landing li", has_text="objects").first).to_be_visible()
        open_page(page, team, "index.html")
        expect(page.locator("#landings-forced")).to_contain_text("Landed, gate not cleared")
        team.reviewer.sync()
    assert team.reviewer.log(kind="finding").entries
