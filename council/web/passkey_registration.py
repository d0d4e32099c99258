"""The temporary server on which a browser creates one passkey, for `key add --passkey` (H4)."""

import hmac
import queue
import secrets
from collections.abc import Callable
from contextlib import closing
from typing import Any

from fido2.cose import ES256
from fido2.server import Fido2Server, reject_cross_origin
from fido2.webauthn import (
    PublicKeyCredentialDescriptor,
    PublicKeyCredentialRpEntity,
    PublicKeyCredentialUserEntity,
    ResidentKeyRequirement,
    UserVerificationRequirement,
)
from msgspec import Struct
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from council.crypto.public_keys import compute_fingerprint
from council.crypto.webauthn import encode_base64url
from council.errors import CouncilError, Refused, Unfinished
from council.queries.passkeys import PasskeyView, list_passkeys
from council.services.session import Session
from council.signing.passkeys import encode_public_key
from council.web import assets
from council.web.listener import Listener
from council.web.origin_check import add_origin_check
from council.web.relying_party import RelyingParty
from council.web.request_limits import RateLimit, build_expired_error, create_json_endpoint
from council.web.responses import build_json_response, handle_error
from council.web.snapshot import get_project_name
from council.web.templating import get_template

REGISTRATION_TIMEOUT_SECONDS = 600
_COSE_X, _COSE_Y = -2, -3


class RegistrationRequest(Struct, forbid_unknown_fields=True):
    """`token` comes from the link. `credential` is WebAuthn's `RegistrationResponseJSON`."""

    token: str
    credential: dict[str, Any] = {}


def register_passkey(
    session: Session,
    member: str,
    relying_party: RelyingParty,
    port: int,
    report: Callable[[str], object],
) -> PasskeyView:
    """Call `report` with a link, and return the passkey that a browser creates there.

    Raise `BadInput` if `port` is in use, and `Unfinished` after `REGISTRATION_TIMEOUT_SECONDS`.
    """
    registration = _Registration(session, member, relying_party)
    advice = "Stop `council serve` while you enrol, or give another --port."
    with closing(Listener(registration.create_application(), port, advice)) as listener:
        # A browser does not send the fragment, so no proxy logs the token.
        report(f"{relying_party.get_origin(listener.port)}/enrol#{registration.token}")
        try:
            return registration.passkeys.get(timeout=REGISTRATION_TIMEOUT_SECONDS)
        except queue.Empty:
            message = f"No passkey was created within {REGISTRATION_TIMEOUT_SECONDS} seconds."
            raise Unfinished("timed-out", message, "Run it again, and open the new link.") from None


class _Registration:
    def __init__(self, session: Session, member: str, relying_party: RelyingParty) -> None:
        self.token, self.passkeys = secrets.token_urlsafe(16), queue.Queue[PasskeyView]()
        self._member, self._relying_party, self._clock = member, relying_party, session.now
        self._label = f"{member} ({get_project_name(session.repo)} council)"
        self._existing_credentials = [
            PublicKeyCredentialDescriptor.from_dict({"type": "public-key", "id": key.credential})
            for key in list_passkeys(session.get_state(), relying_party.host)
            if key.member == member
        ]
        self._challenge_states: list[object] = []

    def create_application(self) -> ASGIApp:
        rate_limit = RateLimit(self._clock)
        start = create_json_endpoint(self._create_options, RegistrationRequest, rate_limit)
        finish = create_json_endpoint(self._add_credential, RegistrationRequest, rate_limit)
        page = get_template("enrol.html").render(member=self._member)
        routes = [
            Route("/enrol", lambda _: HTMLResponse(page)),
            Route("/api/enrol/challenge", start, methods=["POST"]),
            Route("/api/enrol", finish, methods=["POST"]),
            Route("/static/{name}", _get_asset),
        ]
        app = Starlette(routes=routes, exception_handlers={CouncilError: handle_error})
        return add_origin_check(app, self._relying_party.public_origin)

    def _open_server(self, request: Request, body: RegistrationRequest) -> Fido2Server:
        """Return the WebAuthn server for `request`. Raise `Refused` if its token is wrong."""
        if not (self.token and hmac.compare_digest(body.token.encode(), self.token.encode())):
            advice = "Open the whole link that `council key add --passkey` printed."
            raise Refused("wrong-token", "This link is incomplete or was already used.", advice)
        expected_origin = self._relying_party.get_origin(request.url.port)
        return Fido2Server(
            PublicKeyCredentialRpEntity(name="Council", id=self._relying_party.host),
            verify_origin=lambda origin: origin == expected_origin,
            verify_top_origin=reject_cross_origin,
            allowed_algorithms=[ES256.ALGORITHM],  # OpenSSH verifies no other from a browser.
        )

    def _create_options(self, request: Request, body: RegistrationRequest) -> Response:
        # An authenticator overwrites a passkey that has the same user id, so each id is random.
        user = PublicKeyCredentialUserEntity(
            id=secrets.token_bytes(16), name=self._label, display_name=self._label
        )
        options, challenge_state = self._open_server(request, body).register_begin(
            user,
            credentials=self._existing_credentials,
            resident_key_requirement=ResidentKeyRequirement.PREFERRED,
            user_verification=UserVerificationRequirement.REQUIRED,
        )
        self._challenge_states = [challenge_state]
        return build_json_response({"options": dict(options)["publicKey"]})

    def _add_credential(self, request: Request, body: RegistrationRequest) -> Response:
        server = self._open_server(request, body)
        try:
            challenge_state = self._challenge_states.pop()
        except IndexError:
            raise build_expired_error() from None
        try:
            credential = server.register_complete(challenge_state, body.credential).credential_data
            assert credential
            x, y = credential.public_key[_COSE_X], credential.public_key[_COSE_Y]
            public = encode_public_key(x, y, self._relying_party.host)
        except (ValueError, KeyError, TypeError) as error:  # fido2's errors for malformed input.
            message = f"The new passkey was refused: {error}"
            advice = "Use an authenticator that verifies you with a PIN, a fingerprint or a face."
            raise Refused("bad-credential", message, advice) from None
        self.token, fingerprint = "", compute_fingerprint(public)
        credential_id = encode_base64url(credential.credential_id)
        self.passkeys.put(PasskeyView(self._member, fingerprint, public, credential_id))
        return build_json_response({"fingerprint": fingerprint})


def _get_asset(request: Request) -> Response:
    path = f"static/{request.path_params['name']}"
    content = assets.read_asset(path)
    return (
        Response(content, media_type=assets.get_media_type(path)) if content else Response(b"", 404)
    )
