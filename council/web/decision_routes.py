"""The pages of an overseer's inbox, and the endpoints that record a decision (H4)."""

from contextlib import suppress

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from council.errors import Refused, Unfinished
from council.services.passkey_decisions import PasskeyDecision
from council.signing.passkeys import SignatureRequiredError
from council.web import decision_context
from council.web.dashboard import Dashboard
from council.web.request_limits import (
    CHALLENGE_LIFETIME,
    RateLimit,
    TokenStore,
    build_expired_error,
    create_json_endpoint,
)
from council.web.responses import build_json_response
from council.web.sign_in import AssertionRequest, SignIns, build_sign_in_error


class DecisionRequest(Struct, forbid_unknown_fields=True):
    item: str
    choice: str
    text: str = ""


class DecisionRoutes:
    """Each endpoint returns the `result` of the write, or the `options` of the next signature."""

    def __init__(self, dashboard: Dashboard, sign_ins: SignIns) -> None:
        self._dashboard, self._sign_ins = dashboard, sign_ins
        self._decisions = TokenStore[PasskeyDecision](dashboard.now, CHALLENGE_LIFETIME)
        self._rate_limit = RateLimit(dashboard.now)
        self._fetch_rate_limit = RateLimit(dashboard.now)

    def list_routes(self) -> list[Route]:
        start = create_json_endpoint(self._start_decision, DecisionRequest, self._rate_limit)
        sign = create_json_endpoint(self._sign_decision, AssertionRequest, self._rate_limit)
        return [
            Route("/decide", self._get_page),
            Route("/decide/{item_id:path}", self._get_page),
            Route("/api/decide", start, methods=["POST"]),
            Route("/api/decide/signature", sign, methods=["POST"]),
        ]

    def _get_page(self, request: Request) -> Response:
        relying_party = self._sign_ins.relying_party
        if not relying_party.public_origin and request.url.hostname != relying_party.host:
            # An IP address is not a relying party.
            return RedirectResponse(self._sign_ins.get_origin(request) + request.url.path)
        page, needs_fetch = self._render_page(request)
        if needs_fetch:  # A notice can arrive before the next periodic fetch.
            with suppress(Refused):
                self._fetch_rate_limit.count_request()
                self._dashboard.wait_for_fetch()
            page, _ = self._render_page(request)
        return HTMLResponse(page)

    def _render_page(self, request: Request) -> tuple[bytes, bool]:
        """Return the page, and whether this clone lacks its item or the content of its diff."""
        relying_party, item_id = self._sign_ins.relying_party, request.path_params.get("item_id")
        passkeys = self._sign_ins.list_passkeys()
        viewer = self._sign_ins.find_passkey(request) or next(iter(passkeys), None)
        with self._dashboard.lock_site() as site:
            overseers = site.snapshot.state.roster.list_names("overseer")
            member = viewer.member if viewer else overseers[0]
            variables = decision_context.build_decision_context(site.snapshot, member, item_id)
            variables |= {
                "enrol_command": "" if passkeys else relying_party.format_enrol_command(member),
                "is_public": bool(relying_party.public_origin),
            }
            page = site.render_template("decision.html" if item_id else "decisions.html", variables)
        return page, bool(item_id and (variables["is_stale"] or variables["card"]["is_incomplete"]))

    def _start_decision(self, request: Request, body: DecisionRequest) -> Response:
        if not (passkey := self._sign_ins.find_passkey(request)):
            raise build_sign_in_error()
        return self._advance_decision(PasskeyDecision(passkey, body.item, body.choice, body.text))

    def _sign_decision(self, request: Request, body: AssertionRequest) -> Response:
        if not (decision := self._decisions.pop_value(body.token)):
            raise build_expired_error()
        decision.add_assertion(body.assertion, self._sign_ins.get_origin(request))
        try:
            return self._advance_decision(decision)
        except Unfinished as error:  # No outbox has the entry, so `council sync` would not send it.
            advice = "The remote has not confirmed the decision. Choose again once it is reachable."
            raise Unfinished(error.code, error.message, advice) from None

    def _advance_decision(self, decision: PasskeyDecision) -> Response:
        with self._dashboard.open_session(bool(self._dashboard.fetch_interval)) as session:
            try:
                return build_json_response({"result": decision.record_entries(session)})
            except SignatureRequiredError as request:
                return build_json_response(
                    {
                        "token": self._decisions.add_value(decision),
                        "options": self._sign_ins.build_options(
                            request.challenge, [decision.passkey]
                        ),
                        "signature_count": decision.signature_count,
                        "entry_count": decision.entry_count,
                    }
                )
