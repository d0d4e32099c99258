"""Stop other websites from reading or posting to the server through a visitor's browser."""

import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from council.web.responses import build_error_response
from council.web.templating import CONTENT_SECURITY_POLICY

HEADERS = {
    "Content-Security-Policy": f"{CONTENT_SECURITY_POLICY}; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
# Any port is allowed, for tunnels. Other host names are not, which prevents DNS rebinding.
_LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?")


def add_origin_check(app: ASGIApp, public_origin: str = "") -> ASGIApp:
    """Return `app` for requests from its own pages only: those at `public_origin`, if given."""

    async def check_origin(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        handler = app
        if not _is_same_origin(scope, public_origin):
            message = "This server answers only its own pages, and programs on this machine."
            handler = build_error_response(
                403, "other-site", message, "Open the address that it printed."
            )
        await handler(scope, receive, send_with_headers)

    return check_origin


def _is_same_origin(scope: Scope, public_origin: str) -> bool:
    headers = Headers(scope=scope)
    host = headers.get("host", "")
    # A proxy may pass on the public host, with or without its port, or replace it with this one.
    is_public_host = public_origin and re.fullmatch(
        rf"https://{re.escape(host)}(:\d+)?", public_origin
    )
    is_own_origin = headers.get("origin") in (None, public_origin or f"http://{host}")
    if not (is_own_origin and (is_public_host or _LOOPBACK_HOST.fullmatch(host))):
        return False
    is_followed_link = scope["method"] == "GET" and headers.get("sec-fetch-dest") == "document"
    return is_followed_link or headers.get("sec-fetch-site", "none") in ("same-origin", "none")
