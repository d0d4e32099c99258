"""`council serve`: the site's pages, a JSON API and decisions by passkey, on loopback."""

import threading
from collections.abc import Callable
from typing import Any, Self

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from council.errors import BadInput, CouncilError
from council.services import reading
from council.services.session import Session
from council.web import assets
from council.web.consult_routes import ConsultEndpoint
from council.web.dashboard import Dashboard
from council.web.decision_routes import DecisionRoutes
from council.web.listener import Listener
from council.web.origin_check import add_origin_check
from council.web.relying_party import RelyingParty
from council.web.responses import build_error_response, build_json_response, handle_error
from council.web.sign_in import SignIns

MAX_LIMIT = 1_000
_READ_HANDLERS: dict[str, Callable[..., object]] = {
    "status": lambda session, query: reading.get_status(session),
    "roster": lambda session, query: reading.get_roster(session),
    "charter": lambda session, query: reading.get_charter(session),
    "insights": lambda session, query: reading.get_insights(session),
    "disagreements": lambda session, query: reading.list_disagreements(
        session, limit=_parse_limit(query)
    ),
    "search": lambda session, query: reading.search_entries(
        session, query.get("q", ""), limit=_parse_limit(query)
    ),
    "log": lambda session, query: reading.list_entries(
        session,
        kind=query.getlist("kind"),
        by=query.get("by"),
        since=query.get("since"),
        limit=_parse_limit(query),
    ),
}


class Server:
    """A running server. Close it, or use `with`.

    `url` is its address on loopback, and `decide_url` that of the overseers' cards. `token` is None
    unless it accepts consults.
    """

    def __init__(
        self,
        open_session: Callable[[bool], Session],
        port: int,
        token: str | None,
        fetch_interval: float | None,
        relying_party: RelyingParty | None = None,
    ) -> None:
        self.token, relying_party = token, relying_party or RelyingParty()
        self._dashboard = Dashboard(open_session, bool(token), fetch_interval)
        self._stop = threading.Event()
        app = _create_application(self._dashboard, token, relying_party)
        try:
            with self._dashboard.lock_site():
                self._listener = Listener(app, port, "Give another --port, or 0 for any free one.")
        except CouncilError:
            self._dashboard.close()
            raise
        self.url = f"http://127.0.0.1:{self._listener.port}/"
        self.decide_url = f"{relying_party.get_origin(self._listener.port)}/decide"
        if fetch_interval:
            poll_remote = self._dashboard.poll_remote
            threading.Thread(target=poll_remote, args=(self._stop,), daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def wait(self) -> None:
        """Serve until Ctrl-C."""
        self._listener.wait_for_interrupt()

    def close(self) -> None:
        self._stop.set()
        self._listener.close()
        self._dashboard.close()


def _create_application(
    dashboard: Dashboard, token: str | None, relying_party: RelyingParty
) -> ASGIApp:
    """Return the application. The first matching route wins, and the pages' route matches all."""
    sign_ins = SignIns(dashboard, relying_party)
    routes = [
        Route("/api/consult", ConsultEndpoint(dashboard, token).handle_request, methods=["POST"]),
        *sign_ins.list_routes(),
        *DecisionRoutes(dashboard, sign_ins).list_routes(),
        *_list_api_routes(dashboard),
        *_list_page_routes(dashboard),
    ]
    app = Starlette(routes=routes, exception_handlers={CouncilError: handle_error})
    return add_origin_check(sign_ins.require_sign_in(app), relying_party.public_origin)


def _list_page_routes(dashboard: Dashboard) -> list[Route]:
    def get_page(request: Request) -> Response:
        path = request.path_params["path"] or "index.html"
        if path.startswith("api/"):
            message = f"The API has no GET {request.url.path}."
            return build_error_response(404, "no-page", message, "Start from /api/status.")
        # An asset needs no record, so the failure page can load its stylesheets.
        if (content := assets.read_asset(path)) is None:
            with dashboard.lock_site() as site:
                if (content := site.render_page(path)) is None:
                    return HTMLResponse(site.render_not_found(), 404)
        return Response(content, media_type=assets.get_media_type(path))

    return [Route("/{path:path}", get_page)]


def _list_api_routes(dashboard: Dashboard) -> list[Route]:
    def get_head(request: Request) -> Response:
        with dashboard.lock_site() as site:
            assert site.live
            snapshot, lag = site.snapshot, site.live.lag
            return build_json_response(
                {
                    "head": snapshot.head,
                    "entries": snapshot.state.get_series_length("log"),
                    "sound": not snapshot.faults,
                    "version": site.live.version,
                    "behind": bool(lag),
                    "lag": lag,
                }
            )

    def post_verify(request: Request) -> Response:
        return build_json_response(dashboard.verify_fully())

    def get_result(request: Request) -> Response:
        name, subject = request.url.path.split("/")[2], request.path_params.get("subject")
        with dashboard.open_session(False) as session:
            return build_json_response(
                reading.show_subject(session, subject)
                if subject
                else _READ_HANDLERS[name](session, request.query_params)
            )

    return [
        Route("/api/head", get_head),
        Route("/api/verify", post_verify, methods=["POST"]),
        Route("/api/show/{subject}", get_result),
        *(Route(f"/api/{name}", get_result) for name in _READ_HANDLERS),
    ]


def _parse_limit(query: Any) -> int:
    limit = query.get("limit", "50")
    if not (limit.isascii() and limit.isdigit() and len(limit) < 9 and 0 < int(limit) <= MAX_LIMIT):
        raise BadInput("bad-limit", f"The limit is a number from 1 to {MAX_LIMIT:,}.")
    return int(limit)
