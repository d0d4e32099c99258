"""An HTTP server on loopback, running in a thread."""

import socket
import threading
import time
from contextlib import suppress

import uvicorn
from starlette.types import ASGIApp

from council.errors import BadInput

MAX_CONNECTIONS = 500


class Listener:
    """Serves `app` on `port`, or on any free port for 0. Raises `BadInput` if it cannot listen."""

    def __init__(self, app: ASGIApp, port: int, advice: str) -> None:
        try:
            listener = socket.create_server(("127.0.0.1", port))
            # Otherwise each response body waits 40 ms for the client to acknowledge its headers.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        except (OSError, OverflowError) as error:
            raise BadInput("no-port", f"Cannot listen on port {port}: {error}", advice) from None
        self.port: int = listener.getsockname()[1]
        config = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            limit_concurrency=MAX_CONNECTIONS,
            timeout_graceful_shutdown=1,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()
        while self._thread.is_alive() and not self._server.started:
            time.sleep(0.01)

    def wait_for_interrupt(self) -> None:
        with suppress(KeyboardInterrupt):
            while self._thread.is_alive():
                time.sleep(0.2)

    def close(self) -> None:
        self._server.should_exit = True
        self._thread.join()
