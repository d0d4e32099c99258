"""Deciding in Chromium at a phone's size, with a virtual authenticator (H4)."""

import re
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from council.config_paths import get_council_home
from stubs.requirements import find_package_file
from tests.support import inbox_cases as cases
from tests.support import tls_proxy
from tests.support.phone import Phone
from tests.support.scenario import run_git

REASON = "I have read both views."
DECISIONS = {"pay": "Ratify", "cache": "Overrule", "index": "Uphold", "refund": "Veto"}
CHECK_ACCESSIBILITY = """async () => [
    ...(await axe.run({ preload: false, resultTypes: ["violations"] })).violations
        .map((violation) => [violation.id, violation.nodes[0].html]),
    ...(document.documentElement.scrollWidth > screen.width ? ["scrolls sideways"] : []),
]"""


def create_item_with_notice(team, slug, public_url):
    """Make the proposal `slug` wait for the owner, and return the link in its notice."""
    home = get_council_home()
    settings = f"notify: sh -c 'cat > notice.txt'\npublic_url: {public_url}\n"
    (home / "settings.yaml").write_text(settings)
    team.propose(slug)
    if DECISIONS[slug] in ("Ratify", "Veto"):
        team.builder.classify(slug, class_="money", reason="It costs.")
    else:
        team.object(slug)
        team.builder.engage(slug, response="There is a backup.")
        team.skeptic.reconsider(slug, confirm=True, reason="Untested.")
    team.builder.notify()
    return re.search(r"^Open: (\S+)", (home / "notice.txt").read_text(), re.M)[1]


def check_accessibility(page):
    page.evaluate(find_package_file("axe-core/axe.min.js").read_text())
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate(CHECK_ACCESSIBILITY) == [], (page.url, scheme)


@contextmanager
def write_during_first_prompt(page, write):
    """Call `write` after the page has signed a commit, and before the server receives it."""

    def delay_request(route):
        write()
        route.continue_()

    page.route("**/api/decide/signature", delay_request, times=1)
    yield
    page.unroute_all()


def decide_every_item(phone, team, public_url):
    """Follow a notice for each of `DECISIONS`, and check the commits with Council and with git."""
    for slug, label in DECISIONS.items():
        phone.page.goto(create_item_with_notice(team, slug, public_url))
        expect(phone.page.locator("#changes")).to_contain_text(f"{slug}.txt")
        if label == "Overrule":
            check_accessibility(phone.page)
        count = phone.signature_count
        if label != "Ratify":
            phone.page.get_by_label("Reason").fill(REASON)
        phone.tap_button(label)
        phone.expect_status(f"{label}: signed and recorded")
        assert phone.signature_count == count + 1
    team.skeptic.sync()
    assert team.skeptic.verify(full=True)
    statuses = [team.skeptic.show(slug).proposal.display_status for slug in DECISIONS]
    assert statuses == ["clear", "waiting", "upheld", "vetoed"]
    path, signers_path = team.get_clone_path("skeptic"), team.root / "allowed_signers"
    signers_path.write_text(run_git(path, "show", "origin/council:state/allowed_signers") + "\n")
    commits = run_git(path, "log", "--author=owner", "-4", "--format=%H", "origin/council").split()
    option = f"gpg.ssh.allowedSignersFile={signers_path}"
    process = run_git(path, "-c", option, "verify-commit", *commits, check=False)
    assert (process.returncode, process.stderr.count("for owner with ECDSA-SK key")) == (0, 4)


def test_h4_an_overseer_decides_from_notices_on_localhost(browser, create_council):
    team = create_council(remote=True)
    with Phone(browser) as phone, team.open_council(None).serve(port=0) as server:
        phone.enrol_passkey(team, inspect_page=lambda: check_accessibility(phone.page))
        decide_every_item(phone, team, server.url)
        assert phone.signature_count == len(DECISIONS)


def test_h4_an_overseer_decides_from_notices_behind_a_tls_proxy(
    launch_browser, create_council, tmp_path
):
    team, (proxy_port, port) = create_council(hook=True), tls_proxy.find_free_ports(2)
    url = f"https://{tls_proxy.HOST}:{proxy_port}"
    with (
        tls_proxy.run_tls_proxy(tmp_path, proxy_port, port) as trust_argument,
        launch_browser(trust_argument) as browser,
        Phone(browser) as phone,
    ):
        phone.enrol_passkey(team, "--public-url", url, "--port", port)
        with team.open_council(None).serve(port=port, public_url=url):
            phone.page.goto(f"{url}/decide")
            check_accessibility(phone.page)
            phone.tap_button("Sign in with a passkey")
            expect(phone.page.get_by_role("heading", level=1)).to_contain_text("Nothing waits")
            decide_every_item(phone, team, url)
            assert phone.signature_count == len(DECISIONS) + 1
            phone.page.get_by_role("link", name="Decide", exact=True).tap()
            phone.tap_button("Sign out")
            expect(phone.page.get_by_role("heading", level=1)).to_have_text("Sign in")


@pytest.fixture
def open_card(browser, create_council):
    """Yield (phone, team), with a passkey enrolled and the card of the proposal `pay` open."""
    team = create_council(remote=True)
    with Phone(browser) as phone:
        phone.enrol_passkey(team)
        cases.propose_payment(team)
        with team.open_council(None).serve(port=0) as server:
            phone.page.goto(server.url)
            phone.page.get_by_role("link", name="Read it and decide").tap()
            yield phone, team


def test_h4_a_lost_race_costs_one_more_tap_and_keeps_the_reason(open_card):
    phone, team = open_card
    phone.page.get_by_label("Reason").fill(REASON)
    with write_during_first_prompt(phone.page, lambda: team.reviewer.observe("First.")):
        phone.tap_button("Veto")
        phone.expect_status("Veto: signed and recorded")
    team.builder.sync()
    assert [entry.text for entry in team.builder.log(limit=2).entries] == [REASON, "First."]
    assert phone.signature_count == 2


def test_h4_a_tap_on_an_old_revision_signs_nothing_and_shows_what_is_new(open_card):
    (phone, team), page = open_card, open_card[0].page
    page.get_by_label("Reason").fill(REASON)
    team.commit_files("pay", {"pay.txt": "1000000\n"})
    team.builder.revise("pay")
    team.open_council(None).get_state(fetch=True)
    expect(page.locator("#foot")).to_contain_text("5 signed entries")
    expect(page.locator("#decision")).not_to_contain_text("1000000")
    phone.tap_button("Ratify")
    expect(page.locator("#stale")).to_contain_text("Your choice was not recorded.")
    expect(page.locator("#interdiff .added")).to_contain_text("1000000")
    expect(page.get_by_label("Reason")).to_have_value(REASON)
    assert phone.signature_count == 0
    check_accessibility(page)
    phone.tap_button("Ratify")
    phone.expect_status("Ratify: signed and recorded")
    assert team.builder.gate("pay")


def test_h4_a_missing_reason_or_a_failed_verification_leaves_the_card_usable(open_card):
    phone, team = open_card
    phone.tap_button("Veto")
    expect(phone.page.get_by_label("Reason")).to_be_focused()
    phone.set_user_verified(False)
    phone.tap_button("Ratify")
    phone.expect_status("Nothing was signed")
    check_accessibility(phone.page)
    assert "overseer" in team.list_reason_codes("pay")
    expect(phone.page.get_by_role("button", name="Ratify")).to_be_enabled()
