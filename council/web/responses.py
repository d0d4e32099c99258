"""JSON responses, and the response for each kind of error."""

import msgspec
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response

from council.errors import BadInput, CouncilError, Unfinished
from council.web.templating import render_failure_page

_STATUSES = {"sign-in": 401, "wrong-token": 401, "rate-limited": 429}


def build_json_response(document: object) -> Response:
    return Response(msgspec.json.encode(document, enc_hook=str), media_type="application/json")


def build_error_response(status: int, code: str, message: str, advice: str = "") -> JSONResponse:
    return JSONResponse({"error": {"code": code, "message": message, "next": advice}}, status)


def handle_error(request: Request, error: Exception) -> Response:
    """Return the failure page for a page's `error`, or the error document for the API's."""
    assert isinstance(error, CouncilError)
    status = 503 if isinstance(error, Unfinished) else 400 if isinstance(error, BadInput) else 409
    if not request.url.path.startswith("/api/"):
        return HTMLResponse(render_failure_page(error, "/"), status, {"Refresh": "10"})
    is_missing = error.code.startswith(("no-such-", "not-found"))
    status = _STATUSES.get(error.code, 404 if is_missing else status)
    return build_error_response(status, error.code, error.message, error.next)
