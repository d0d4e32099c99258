"""Passkey sign-in. Behind a public URL it permits reading, and it never signs a commit (H4)."""

import secrets
from datetime import timedelta
from typing import Any

import anyio.to_thread
from msgspec import Struct
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from council.crypto.webauthn import encode_base64url
from council.errors import CouncilError, Refused, Unfinished
from council.queries.passkeys import PasskeyView, list_passkeys
from council.signing.passkeys import Assertion, verify_assertion
from council.web import assets
from council.web.dashboard import Dashboard
from council.web.relying_party import RelyingParty
from council.web.request_limits import (
    CHALLENGE_LIFETIME,
    RateLimit,
    TokenStore,
    build_expired_error,
    create_json_endpoint,
)
from council.web.responses import build_json_response, handle_error
from council.web.templating import get_template

SIGN_IN_LIFETIME = timedelta(days=7)
# Domain separation: a commit's challenge starts with `SSHSIG`, so neither is valid as the other.
_CHALLENGE_PREFIX = b"council sign-in\n"
_OPEN_PATHS = ("/api/sign-in/challenge", "/api/sign-in")


class EmptyRequest(Struct, forbid_unknown_fields=True):
    pass


class AssertionRequest(Struct, forbid_unknown_fields=True):
    """The answer to the challenge that was issued with `token`, by the passkey `credential`."""

    token: str
    credential: str
    assertion: Assertion


class SignIns:
    """The sign-ins of one server process. Each is a cookie that names a passkey."""

    def __init__(self, dashboard: Dashboard, relying_party: RelyingParty) -> None:
        clock = dashboard.now
        self.relying_party, self._dashboard = relying_party, dashboard
        self._is_public = bool(relying_party.public_origin)
        self._challenges = TokenStore[bytes](clock, CHALLENGE_LIFETIME)
        self._fingerprints = TokenStore[str](clock, SIGN_IN_LIFETIME)
        self._rate_limit = RateLimit(clock)
        # Browsers accept a `__Host-` cookie only from this host itself, over HTTPS.
        self._cookie_name = "__Host-council" if self._is_public else "council"

    def list_routes(self) -> list[Route]:
        endpoints = (
            create_json_endpoint(self._create_challenge, EmptyRequest, self._rate_limit),
            create_json_endpoint(self._sign_in, AssertionRequest, self._rate_limit),
            self._sign_out,
        )
        return [
            Route(path, endpoint, methods=["POST"])
            for path, endpoint in zip((*_OPEN_PATHS, "/api/sign-out"), endpoints, strict=True)
        ]

    def list_passkeys(self) -> list[PasskeyView]:
        """Return this host's live passkeys. Raise `CouncilError` if the record is unreadable."""
        try:
            with self._dashboard.lock_state() as state:
                return list_passkeys(state, self.relying_party.host)
        except CouncilError:
            if not self._is_public:
                raise
            message = "The record cannot be read, so nobody can sign in."
            raise Unfinished("unreadable", message, "Run `council verify` on the server.") from None

    def find_passkey(self, request: Request) -> PasskeyView | None:
        """Return the live passkey that signed in or, on localhost, the only one that there is."""
        fingerprint = self._fingerprints.get_value(request.cookies.get(self._cookie_name, ""))
        if self._is_public and not fingerprint:
            return None
        passkeys = self.list_passkeys()
        if not self._is_public and len(passkeys) == 1:
            return passkeys[0]
        return next((passkey for passkey in passkeys if passkey.fingerprint == fingerprint), None)

    def get_origin(self, request: Request) -> str:
        return self.relying_party.get_origin(request.url.port)

    def build_options(self, challenge: bytes, passkeys: list[PasskeyView]) -> dict[str, Any]:
        """Return WebAuthn's `PublicKeyCredentialRequestOptionsJSON` for `challenge`."""
        return {
            "challenge": encode_base64url(challenge),
            "rpId": self.relying_party.host,
            "allowCredentials": [{"type": "public-key", "id": key.credential} for key in passkeys],
            "userVerification": "required",
            "timeout": int(CHALLENGE_LIFETIME.total_seconds() * 1000),
        }

    def require_sign_in(self, app: ASGIApp) -> ASGIApp:
        """Return `app`, behind a sign-in if the server is public.

        A proxy connects from loopback and may rewrite `Host`, so no request is exempt as local.
        """
        open_asset_paths = {f"/{path}" for path in assets.list_asset_paths()}

        async def check_sign_in(scope: Scope, receive: Receive, send: Send) -> None:
            refusal, path = None, scope["path"]
            if not (path in _OPEN_PATHS or path in open_asset_paths):
                refusal = await anyio.to_thread.run_sync(self._find_refusal, Request(scope))
            await (refusal or app)(scope, receive, send)

        return check_sign_in if self._is_public else app

    def _find_refusal(self, request: Request) -> Response | None:
        try:
            if self.find_passkey(request):
                return None
        except CouncilError as error:
            return handle_error(request, error)
        if request.url.path.startswith("/api/"):
            return handle_error(request, build_sign_in_error())
        page = get_template("sign_in.html").render(origin=self.relying_party.public_origin)
        return HTMLResponse(page, 401)

    def _create_challenge(self, request: Request, _: EmptyRequest) -> Response:
        if not (passkeys := self.list_passkeys()):
            message = f"No overseer has a live passkey for {self.relying_party.host}."
            raise Refused("no-passkey", message, self.relying_party.format_enrol_command("NAME"))
        challenge = _CHALLENGE_PREFIX + secrets.token_bytes(32)
        token, options = (
            self._challenges.add_value(challenge),
            self.build_options(challenge, passkeys),
        )
        return build_json_response({"token": token, "options": options})

    def _sign_in(self, request: Request, body: AssertionRequest) -> Response:
        if not (challenge := self._challenges.pop_value(body.token)):
            raise build_expired_error()
        passkey = next((p for p in self.list_passkeys() if p.credential == body.credential), None)
        if not passkey:
            message = f"That is not an overseer's live passkey for {self.relying_party.host}."
            raise Refused("wrong-key", message, "Choose another passkey.")
        verify_assertion(passkey.public, challenge, body.assertion, self.get_origin(request))
        response = build_json_response({"member": passkey.member})
        response.set_cookie(
            self._cookie_name,
            self._fingerprints.add_value(passkey.fingerprint),
            max_age=int(SIGN_IN_LIFETIME.total_seconds()),
            secure=self._is_public,
            httponly=True,
            samesite="lax",  # A notice's link is a navigation from another site.
        )
        return response

    def _sign_out(self, request: Request) -> Response:
        self._fingerprints.pop_value(request.cookies.get(self._cookie_name, ""))
        response = build_json_response({})
        response.delete_cookie(self._cookie_name, secure=self._is_public)
        return response


def build_sign_in_error() -> Refused:
    return Refused("sign-in", "This needs a sign-in.", "Sign in with an overseer's passkey.")
