"""The endpoint that streams a consult as NDJSON. It calls paid models, so it needs a token."""

import hmac
import logging
import queue
import threading
from collections.abc import AsyncIterator, Generator
from contextlib import closing

import anyio.to_thread
import msgspec
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from council.advisors.events import ConsultEvent
from council.errors import CouncilError
from council.services.consult import consult_panel
from council.web.consult_progress import describe_progress
from council.web.dashboard import Dashboard
from council.web.request_limits import read_json
from council.web.responses import build_error_response

_log = logging.getLogger("session.web")


class ConsultRequest(msgspec.Struct, forbid_unknown_fields=True):
    question: str = ""
    context: str | None = None
    panel: str | None = None
    replay: str | None = None


class ConsultEndpoint:
    """Runs one consult at a time, records nothing, and cancels it if the client disconnects."""

    def __init__(self, dashboard: Dashboard, token: str | None) -> None:
        self._dashboard, self._token = dashboard, token
        self._busy = threading.Lock()

    async def handle_request(self, request: Request) -> Response:
        if not self._token:
            advice = "Start the server with `council serve --consult`."
            return build_error_response(
                404, "consults-off", "This server takes no consults.", advice
            )
        authorization = request.headers.get("authorization", "").encode("latin-1")
        if not hmac.compare_digest(authorization, f"Bearer {self._token}".encode()):
            advice = "Send the token that the server printed, as `Authorization: Bearer TOKEN`."
            return build_error_response(
                401, "wrong-token", "The token is missing or wrong.", advice
            )
        advice = 'Send JSON such as {"question": "Which database?"}.'
        consult_request, cancel = (
            await read_json(request, ConsultRequest, advice),
            threading.Event(),
        )
        events = await anyio.to_thread.run_sync(self._create_events, consult_request, cancel)
        if not self._busy.acquire(blocking=False):
            return build_error_response(
                429, "busy", "A consult is running already.", "Ask when it has ended."
            )
        lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        arguments = (events, lines, "html" in request.query_params)
        threading.Thread(target=self._produce_lines, args=arguments, daemon=True).start()
        return StreamingResponse(_stream_lines(lines, cancel), media_type="application/x-ndjson")

    def _create_events(
        self, consult_request: ConsultRequest, cancel: threading.Event
    ) -> Generator[ConsultEvent]:
        """Return the lazy events. Raise `BadInput` for a bad request, before any model call."""
        with self._dashboard.open_session(False) as session:
            return consult_panel(
                session,
                consult_request.question,
                stream=True,
                record=False,
                context=consult_request.context,
                panel=consult_request.panel,
                replay=consult_request.replay,
                cancel=cancel,
            )

    def _produce_lines(
        self, events: Generator[ConsultEvent], lines: queue.SimpleQueue[bytes], html: bool
    ) -> None:
        history: list[ConsultEvent] = []
        try:
            with closing(events):
                for event in events:
                    line = msgspec.to_builtins(event)
                    if html:
                        history.append(event)
                        line["progress"] = describe_progress(history)
                        with self._dashboard.lock_site() as site:
                            line["html"] = site.render_fragment(event)
                    lines.put(msgspec.json.encode(line) + b"\n")
        except CouncilError as error:
            lines.put(
                bytes(build_error_response(500, error.code, error.message, error.next).body) + b"\n"
            )
        except Exception as error:  # The status is already sent, so the last line reports it.
            _log.exception("The consult failed.")
            message = f"Council failed unexpectedly ({type(error).__name__})."
            advice = "Report this bug with the traceback from the server's log."
            lines.put(bytes(build_error_response(500, "bug", message, advice).body) + b"\n")
        finally:
            self._busy.release()
            lines.put(b"")


async def _stream_lines(
    lines: queue.SimpleQueue[bytes], cancel: threading.Event
) -> AsyncIterator[bytes]:
    try:
        while line := await anyio.to_thread.run_sync(lines.get, abandon_on_cancel=True):
            yield line
    finally:
        cancel.set()
