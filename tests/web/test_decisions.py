"""Enrolment, sign-in and decisions over HTTP, with a passkey in software (H4)."""

import queue
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import httpx2
import pytest
from fido2.utils import websafe_decode

from council.record.outbox import list_drafts, list_members_with_unsent
from council.signing.signers import create_key
from council.web import passkey_registration, request_limits
from tests.support import inbox_cases as cases
from tests.support.passkeys import PRESENT, SoftwarePasskey
from tests.support.record import expect_error
from tests.support.record_builder import HOSTILE
from tests.support.reviews import OBJECT, run_seat
from tests.support.scenario import CHARTER_PROSE, run_git
from tests.support.sites import ParsedPage
from tests.support.votes import vote_on_proposal

HOST = "council.example.com"
PUBLIC_URL = f"https://{HOST}"
REASON = "I have read both views."


class Client:
    """Makes the requests of the pages' script. With `public_url`, it also acts as the proxy."""

    def __init__(self, http, passkey, public_url):
        self.http, self.passkey, self.signature_count = http, passkey, 0
        self.origin = public_url or str(http.base_url).rstrip("/")
        http.headers["Origin"] = self.origin

    def post_json(self, path, body=None):
        return self.http.post(path, json=body or {}).json()

    def answer_challenge(self, reply, passkey=None, **fields):
        return (passkey or self.passkey).answer_challenge(reply, **{"origin": self.origin} | fields)

    def sign_in(self, passkey=None, **fields):
        body = self.answer_challenge(self.post_json("/api/sign-in/challenge"), passkey, **fields)
        response = self.http.post("/api/sign-in", json=body)
        self.http.headers["Cookie"] = response.headers.get("set-cookie", "").partition(";")[0]
        return response

    def start_decision(self, item, choice, text=REASON):
        return self.post_json("/api/decide", {"item": item.id, "choice": choice, "text": text})

    def sign_decision(self, reply, **fields):
        self.signature_count += 1
        return self.post_json("/api/decide/signature", self.answer_challenge(reply, **fields))

    def decide_item(self, item, choice):
        reply = self.start_decision(item, choice)
        while "options" in reply:
            reply = self.sign_decision(reply)
        return reply


@pytest.fixture
def connect():
    """Return a function that enrols a passkey, starts a server with no key, and connects to it."""
    with ExitStack() as stack:

        def create_client(team, public_url=None, **options):
            passkey = SoftwarePasskey(HOST if public_url else "localhost").add_to_roster(team)
            council = team.open_council(None, **options)
            server = stack.enter_context(council.serve(port=0, public_url=public_url))
            url = server.url if public_url else server.decide_url.removesuffix("decide")
            http = stack.enter_context(httpx2.Client(base_url=url, trust_env=False, timeout=60))
            return Client(http, passkey, public_url)

        yield create_client


def get_error_code(reply):
    return reply["error"]["code"]


def get_item(team, create_case=None):
    if create_case:
        create_case(team)
    return team.owner.inbox().items[0]


def get_head(team):
    return run_git(team.remote or team.path, "rev-parse", "council")


@pytest.mark.parametrize(
    ("create_case", "choice", "kind"),
    [
        (cases.confirm_objection, "dismiss", "ruling"),
        (cases.confirm_objection, "proceed-ratify", "ruling"),
        (cases.leave_unread, "ratify", "ratification"),
        (cases.escalate_vote, "proceed", "decree"),
        (cases.escalate_vote, "convene", "convene"),
        (cases.pass_amendment, "ratify", "ratification"),
        (cases.reject_amendment, "withdraw", "withdrawal"),
        (cases.appeal_decree, "uphold", "ruling"),
        (cases.escalate_intent, "decide", "decision"),
        (cases.breach_record, "repair", "repair"),
    ],
    ids=lambda value: getattr(value, "__name__", value),
)
def test_h4_a_cards_button_records_its_choice_with_one_signature(
    team, connect, create_case, choice, kind
):
    client, item = connect(team), get_item(team, create_case)
    tags = ParsedPage(client.http.get(f"/decide/{item.id}").content).tags
    assert choice in [attributes["value"] for tag, attributes in tags if tag == "button"]
    result = client.decide_item(item, choice)["result"]
    assert (result["kind"], result["commit"], client.signature_count) == (kind, get_head(team), 1)
    assert item.id not in [waiting.id for waiting in team.owner.inbox().items]
    assert team.builder.verify(full=True)


def test_h4_an_enactment_and_its_baseline_land_together_after_two_signatures(team, connect):
    run_git(team.path, "branch", "release")
    (path := team.root / "amended.md").write_text(f"---\ngoverned: [release]\n---\n{CHARTER_PROSE}")
    vote_on_proposal(team, team.builder.amend(path).slug, "approve", "approve", "approve")
    client, head = connect(team), get_head(team)
    second = client.sign_decision(client.start_decision(get_item(team), "ratify"))
    assert (second["signature_count"], second["entry_count"], get_head(team)) == (1, 2, head)
    assert client.sign_decision(second)["result"]["kind"] == "ratification"
    assert [entry.kind for entry in team.owner.log(limit=2).entries] == ["baseline", "ratification"]


def test_h4_an_overdue_vote_is_closed_from_its_card(team, connect):
    cases.open_vote(team)
    team.advance_clock("3d")
    assert "result" in connect(team).decide_item(get_item(team), "close")
    assert team.owner.log(limit=1).entries[0].kind == "receipt"


@pytest.mark.parametrize("has_remote", [False, True], ids=["local", "remote"])
def test_h4_a_lost_race_costs_one_more_signature(create_council, connect, has_remote):
    team = create_council(remote=has_remote)
    client, item = connect(team), get_item(team, cases.propose_payment)
    first = client.start_decision(item, "veto")
    team.reviewer.observe("Written during the prompt.")
    assert client.sign_decision(client.sign_decision(first))["result"]["synced"] == has_remote
    team.builder.sync()
    texts = [entry.text for entry in team.builder.log(limit=2).entries]
    assert texts == [REASON, "Written during the prompt."]


@pytest.mark.parametrize("has_remote", [False, True], ids=["local", "remote"])
def test_h4_a_revision_during_the_prompt_records_nothing(create_council, connect, has_remote):
    team = create_council(remote=has_remote)
    client, item = connect(team), get_item(team, cases.propose_payment)
    reply = client.start_decision(item, "veto")
    team.commit_files("pay", {"pay.txt": "1000000\n"})
    revision = team.builder.revise("pay")
    assert get_error_code(client.sign_decision(reply)) == "item-changed"
    assert get_error_code(client.start_decision(item, "veto")) == "item-changed"
    repo = team.open_council(None).repo
    assert (get_head(team), list_drafts(repo)) == (revision.commit, [])


def test_h4_an_abandoned_prompt_leaves_nothing_behind(create_council, connect):
    team = create_council(remote=True)
    client, item = connect(team), get_item(team, cases.propose_payment)
    head, repo = get_head(team), team.open_council(None).repo
    assert "options" in client.start_decision(item, "ratify")
    assert (get_head(team), list_members_with_unsent(repo), list_drafts(repo)) == (head, [], [])


def test_h4_a_passkey_does_not_sign_the_overseers_outbox(create_council, connect):
    team = create_council(remote=True)
    item, path = get_item(team, cases.propose_payment), team.get_clone_path("owner")
    client = connect(team, path=path)
    team.open_council("owner", sync=False).observe("Not on the card.")
    assert client.decide_item(item, "ratify")["result"]["commit"] == get_head(team)
    assert (client.signature_count, list_members_with_unsent(team.owner.repo)) == (1, ["owner"])


def test_h4_a_failed_push_says_so_and_the_choice_can_be_made_again(create_council, connect):
    team = create_council(remote=True)
    client, item = connect(team), get_item(team, cases.propose_payment)
    reply = client.start_decision(item, "ratify")
    shutil.move(team.remote, team.root / "away.git")
    assert "has not confirmed" in client.sign_decision(reply)["error"]["next"]
    shutil.move(team.root / "away.git", team.remote)
    assert client.decide_item(item, "ratify")["result"]["commit"] == get_head(team)


def test_h4_an_offline_server_refuses_before_it_prompts(create_council, connect):
    team = create_council(remote=True)
    item = get_item(team, cases.propose_payment)
    assert get_error_code(connect(team, sync=False).start_decision(item, "ratify")) == "offline"


def test_h4_a_choice_that_needs_no_signature_is_only_a_command(team, connect):
    team.propose("mine", by="owner")
    team.owner.ratify("mine")
    client, item = connect(team), get_item(team)
    assert "<button" not in client.http.get(f"/decide/{item.id}").text
    assert get_error_code(client.start_decision(item, "merge")) == "needs-terminal"


def test_h4_an_invalid_assertion_records_nothing_and_uses_up_its_challenge(team, connect):
    client, item = connect(team), get_item(team, cases.propose_payment)
    head, sign_in = get_head(team), client.post_json("/api/sign-in/challenge")
    for fields in (
        {"flags": PRESENT},
        {"origin": "http://localhost:1"},
        {"passkey": SoftwarePasskey()},
        {"challenge": websafe_decode(sign_in["options"]["challenge"])},
    ):
        reply = client.start_decision(item, "ratify")
        assert get_error_code(client.sign_decision(reply, **fields)) == "bad-assertion"
        assert get_error_code(client.sign_decision(reply)) == "bad-challenge"
    assert get_error_code(client.sign_decision(sign_in)) == "bad-challenge"
    assert get_head(team) == head


def test_h4_a_challenge_expires(team, connect):
    client = connect(team)
    reply = client.start_decision(get_item(team, cases.propose_payment), "ratify")
    team.advance_clock("6m")
    assert get_error_code(client.sign_decision(reply)) == "bad-challenge"


def test_h4_a_passkey_that_is_revoked_during_the_prompt_records_nothing(team, connect):
    client = connect(team)
    reply = client.start_decision(get_item(team, cases.propose_payment), "ratify")
    revocation = team.owner.key_revoke(client.passkey.fingerprint)
    assert get_error_code(client.sign_decision(reply)) == "revoked-key"
    assert get_head(team) == revocation.commit


def test_h4_with_several_passkeys_on_localhost_a_sign_in_selects_the_overseer(team, connect):
    public = create_key(team.root / "deputy", "deputy")
    team.owner.member_add(f"deputy={public}", role="overseer")
    passkey, client = SoftwarePasskey().add_to_roster(team, "deputy"), connect(team)
    client.passkey, item = passkey, get_item(team, cases.propose_payment)
    assert get_error_code(client.start_decision(item, "ratify")) == "sign-in"
    client.sign_in()
    assert client.decide_item(item, "ratify")["result"]["author"] == "deputy"


def test_h4_a_link_to_a_past_item_shows_what_became_of_it(team, connect):
    item = get_item(team, cases.propose_payment)
    team.commit_files("pay", {"pay.txt": "1000000\n"})
    team.builder.revise("pay")
    http = connect(team).http  # This server never had the item.
    page = http.get(f"/decide/{item.id}").text
    assert "New since revision 1" in page and f'data-item="{get_item(team).id}"' in page
    team.owner.veto("pay", reason="Too much.")
    page = http.get(f"/decide/{item.id}").text
    assert "Too much." in page and "/proposals/pay.html" in page and "<form" not in page
    for unknown in ("0" * 34, "x", "a/b", "%F0%9F%94%91" * 20, "%00" * 20):
        assert "no longer waits" in http.get(f"/decide/{unknown}").text


def test_a_card_numbers_its_revision_and_quotes_the_guard_that_holds_it(team, connect):
    team.propose("first", {"schema.sql": "DROP\n"})
    team.owner.veto("first", reason="Refunds need this table.")
    team.propose("second", {"schema.sql": "DROP\n"})
    page = connect(team).http.get(f"/decide/{get_item(team).id}").text
    assert "revision 1 by" in page and "Refunds need this table." in page


def get_card(team, client):
    return client.http.get(f"/decide/{get_item(team).id}").text


def test_s3_a_card_from_before_an_uncited_objection_signs_nothing(team, connect):
    client = connect(team)
    team.propose("cache")
    run_seat(team, "reviewer", None)
    item = get_item(team)
    run_seat(team, "skeptic", OBJECT | {"reason": "It leaks.", "line": "qqqq zzzz"})
    assert get_error_code(client.start_decision(item, "ratify")) == "item-changed"
    assert "It leaks." in get_card(team, client)


def test_p5_a_card_names_the_file_whose_lines_are_in_a_class(team, connect):
    team.propose("tidy", {"a.py": "x = 1\n", "b.py": "run('DROP TABLE customers')\n"})
    card = get_card(team, connect(team))
    assert "The lines of <code>b.py</code> are in the class <code>destructive</code>" in card
    assert 'id="partial"' not in card


def test_a_card_shows_a_long_description_whole(team, connect):
    team.propose("pay", class_="money", description="Words. " * 400 + "The last clause.")
    assert "The last clause." in get_card(team, connect(team))


@pytest.mark.parametrize(
    "content", [b"\0", b"x\n" * 2_001, b"x" * 2_001], ids=["binary", "many-lines", "long-line"]
)
def test_a_card_warns_beside_its_buttons_if_it_omits_content(team, connect, content):
    team.propose("pay", {"pay.txt": content}, class_="money")
    assert 'id="partial"' in get_card(team, connect(team))


def test_g8_an_enactments_card_says_that_it_records_a_baseline(team, connect):
    path = team.root / "amended.md"
    path.write_text(f"---\ngoverned: [release]\n---\n{CHARTER_PROSE}")
    vote_on_proposal(team, team.builder.amend(path).slug, "approve", "approve", "approve")
    assert "newly governed branches" in get_card(team, connect(team))


def test_h5_the_overview_and_the_feed_give_a_decrees_reason(team, connect):
    cases.decree_amendment(team)
    client = connect(team)
    for path in ("/index.html", "/feed.xml"):
        page = client.http.get(path).text
        assert "Reviews take too long." in page and "window: 2h" not in page


def test_a_step_for_seats_names_them_on_the_proposals_page(team, connect):
    team.propose("cache")
    assert "For reviewer or skeptic:" in connect(team).http.get("/proposals/cache.html").text


def test_a_card_shows_members_text_as_text(team, connect):
    team.propose("pay", {"pay.txt": HOSTILE}, title=HOSTILE)
    team.skeptic.object("pay", line="Prefer a change that can be undone.", reason=HOSTILE)
    team.builder.engage("pay", response=HOSTILE)
    team.skeptic.reconsider("pay", confirm=True, reason=HOSTILE)
    http = connect(team).http
    for path in ("/decide", f"/decide/{get_item(team).id}"):
        content = http.get(path).content
        assert b"window.pwned" in content
        assert all("src" in names for tag, names in ParsedPage(content).tags if tag == "script")


def test_without_a_passkey_a_card_gives_the_commands_on_localhost(team):
    item = get_item(team, cases.propose_payment)
    with team.builder.serve(port=0) as server:
        url = f"{server.url}decide/{item.id}"
        response = httpx2.get(url, trust_env=False, follow_redirects=True)
    assert str(response.url) == f"{server.decide_url}/{item.id}"
    assert "--passkey" in response.text and "<span>veto</span>" in response.text


def test_h4_behind_a_public_url_every_request_needs_a_sign_in(team, connect):
    client, item = connect(team, PUBLIC_URL), get_item(team, cases.propose_payment)
    paths = ["/", f"/decide/{item.id}", "/feed.xml", "/data/search-1-1.js", "/api/status"]
    for host in (HOST, "127.0.0.1", "localhost"):
        for path in (*paths, "/static/..%2Findex.html", "/static/missing.js"):
            response = client.http.get(path, headers={"Host": host})
            assert response.status_code == 401 and "invoice" not in response.text
    assert client.http.post("/api/verify").status_code == 401
    assert get_error_code(client.start_decision(item, "ratify")) == "sign-in"
    head, cookie = get_head(team), client.sign_in().headers["set-cookie"]
    assert cookie.startswith("__Host-") and "Secure" in cookie and "HttpOnly" in cookie
    assert [client.http.get(path).status_code for path in paths] == [200] * len(paths)
    assert get_head(team) == head
    for headers in ({"Host": "other.example"}, {"Origin": "http://localhost"}):
        assert client.http.get("/", headers=headers).status_code == 403


@pytest.mark.parametrize("ending", ["expiry", "revocation", "sign-out"])
def test_h4_a_sign_in_ends(team, connect, ending):
    client = connect(team, PUBLIC_URL)
    client.sign_in()
    assert client.http.get("/api/head").status_code == 200
    {
        "expiry": lambda: team.advance_clock("7d"),
        "revocation": lambda: team.owner.key_revoke(client.passkey.fingerprint),
        "sign-out": lambda: client.post_json("/api/sign-out"),
    }[ending]()
    assert client.http.get("/api/head").status_code == 401


def test_h4_a_sign_in_needs_an_overseers_verified_assertion_of_its_own_challenge(team, connect):
    seat_key, local_passkey = SoftwarePasskey(HOST), SoftwarePasskey().add_to_roster(team)
    team.builder.key_add(seat_key.public)
    client, item = connect(team, PUBLIC_URL), get_item(team, cases.propose_payment)
    client.sign_in()
    commit_challenge = websafe_decode(client.start_decision(item, "ratify")["options"]["challenge"])
    for code, fields in (
        ("wrong-key", {"passkey": seat_key}),
        ("wrong-key", {"passkey": local_passkey}),
        ("bad-assertion", {"flags": PRESENT}),
        ("bad-assertion", {"origin": f"{PUBLIC_URL}:8443"}),
        ("bad-assertion", {"challenge": commit_challenge}),
    ):
        assert get_error_code(client.sign_in(**fields).json()) == code
        assert client.http.get("/").status_code == 401
    body = client.answer_challenge(client.post_json("/api/sign-in/challenge"))
    assert client.post_json("/api/sign-in", body) == {"member": "owner"}
    assert get_error_code(client.post_json("/api/sign-in", body)) == "bad-challenge"


def test_requests_are_limited_in_size_and_rate_without_ending_a_sign_in(team, connect):
    client = connect(team, PUBLIC_URL)
    client.sign_in()
    oversized = client.http.post("/api/sign-in", content=b" " * (request_limits.MAX_BODY_BYTES + 1))
    assert get_error_code(oversized.json()) == "too-large"
    for _ in range(request_limits.MAX_REQUESTS_PER_MINUTE):
        response = client.http.post("/api/sign-in", content=b"{")
    assert (response.status_code, client.http.get("/api/head").status_code) == (429, 200)
    team.advance_clock("1m")
    assert client.sign_in().status_code == 200


def test_a_public_url_needs_https_a_host_name_and_a_passkey(team):
    for url in (
        *("", f"http://{HOST}", "https://192.0.2.1", "https://[::1]", f"{PUBLIC_URL}/council"),
        *(f"https://me:secret@{HOST}", f"{PUBLIC_URL}:99999", HOST),
    ):
        with expect_error("bad-url"):
            team.owner.serve(port=0, public_url=url)
    with expect_error("no-passkey", advice=f"--passkey --public-url {PUBLIC_URL} --as owner"):
        team.owner.serve(port=0, public_url=f"{PUBLIC_URL.upper()}:443/")


@contextmanager
def start_enrolment(team, **options):
    """Yield the future result of `key_add`, and a function that registers a passkey at its link."""
    links = queue.Queue()

    def add_key():
        with team.open_council("owner", **options) as council:
            return council.key_add(passkey=True, report=links.put)

    def register_passkey(passkey, token=None, **fields):
        body = {"token": token or link_token}
        reply = http.post("/api/enrol/challenge", json=body).json()
        if "options" not in reply:
            return reply
        credential = passkey.create_credential(reply["options"], **{"origin": origin} | fields)
        return http.post("/api/enrol", json=body | {"credential": credential}).json()

    with ThreadPoolExecutor() as executor:
        future = executor.submit(add_key)
        origin, _, link_token = links.get(timeout=60).partition("/enrol#")
        with httpx2.Client(base_url=origin, trust_env=False) as http:
            yield future, register_passkey


def test_h4_enrolment_needs_the_link_the_origin_and_user_verification(team):
    passkey = SoftwarePasskey()
    with start_enrolment(team) as (future, register_passkey):
        replies = [
            register_passkey(passkey, token="guess"),
            register_passkey(passkey, origin="http://localhost:1"),
            register_passkey(passkey, flags=PRESENT),
            register_passkey(SoftwarePasskey(HOST)),
        ]
        assert register_passkey(passkey) == {"fingerprint": passkey.fingerprint}
    assert list(map(get_error_code, replies)) == ["wrong-token", *["bad-credential"] * 3]
    key = team.builder.get_state().roster.keys[passkey.fingerprint]
    assert (key.added.id, key.credential) == (future.result().id, passkey.credential)
    assert key.added.fingerprint == team.load_member_signer("owner").fingerprint


def test_h4_a_passkey_whose_fingerprint_is_not_confirmed_is_not_added(team):
    passkey, head = SoftwarePasskey(), get_head(team)
    with start_enrolment(team, confirm=lambda text: passkey.fingerprint not in text) as enrolment:
        enrolment[1](passkey)
    assert (enrolment[0].exception().code, get_head(team)) == ("not-confirmed", head)


def test_h4_enrolment_times_out(team, monkeypatch):
    monkeypatch.setattr(passkey_registration, "REGISTRATION_TIMEOUT_SECONDS", 0)
    with expect_error("timed-out"):
        team.owner.key_add(passkey=True, report=len)


def test_h4_enrolment_is_refused_before_it_gives_a_link(team):
    for council, code, options in (
        (team.builder, "overseers-only", {}),
        (team.builder, "not-yours", {"member": "owner"}),
        (team.owner, "overseers-only", {"member": "builder"}),
        (team.open_council("owner", key=None), "overseer-not-explicit", {}),
        (team.owner, "one-of", {"public": team.owner_key}),
    ):
        with expect_error(code):
            council.key_add(passkey=True, report=pytest.fail, **options)
