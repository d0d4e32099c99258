"""Limits on the size, rate and lifetime of what clients send to the server."""

import secrets
import threading
from collections import deque
from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta

import anyio.to_thread
import msgspec
from starlette.requests import Request
from starlette.responses import Response

from council.errors import BadInput, CouncilError, Refused

MAX_BODY_BYTES = 200_000
MAX_REQUESTS_PER_MINUTE = 120
MAX_TOKENS = 2_000
"""More than a rate-limited route can create before the first of them expires."""
CHALLENGE_LIFETIME = timedelta(minutes=5)

type Clock = Callable[[], datetime]


class RateLimit:
    """Counts the requests of all clients together, since a proxy hides their addresses."""

    def __init__(self, clock: Clock) -> None:
        self._clock, self._times = clock, deque[datetime](maxlen=MAX_REQUESTS_PER_MINUTE)

    def count_request(self) -> None:
        """Raise `Refused` if the last minute has had `MAX_REQUESTS_PER_MINUTE` requests."""
        now = self._clock()
        if (
            len(self._times) == self._times.maxlen
            and abs(now - self._times[0]).total_seconds() < 60
        ):
            message = f"This server takes {MAX_REQUESTS_PER_MINUTE} such requests a minute."
            raise Refused("rate-limited", message, "Try again in a minute.")
        self._times.append(now)


class TokenStore[Value]:
    """Values under random tokens that expire after `lifetime`. Past `MAX_TOKENS`, the oldest go."""

    def __init__(self, clock: Clock, lifetime: timedelta) -> None:
        self._clock, self._lifetime, self._lock = clock, lifetime, threading.Lock()
        self._rows: dict[str, tuple[datetime, Value]] = {}

    def add_value(self, value: Value) -> str:
        """Store `value`, and return its token."""
        token, now = secrets.token_urlsafe(32), self._clock()
        with self._lock:
            while (oldest := next(iter(self._rows), None)) and (
                len(self._rows) >= MAX_TOKENS or self._rows[oldest][0] <= now
            ):
                del self._rows[oldest]
            self._rows[token] = now + self._lifetime, value
        return token

    def get_value(self, token: str) -> Value | None:
        """Return the value of `token`, or None if it is unknown or has expired."""
        row = self._rows.get(token)
        return row[1] if row and self._clock() < row[0] else None

    def pop_value(self, token: str) -> Value | None:
        """Like `get_value`, and invalidate `token`."""
        with self._lock:
            row = self._rows.pop(token, None)
        return row[1] if row and self._clock() < row[0] else None


def build_expired_error() -> CouncilError:
    return Refused("bad-challenge", "The challenge has expired or was already used.", "Try again.")


async def read_json[Body](request: Request, body_type: type[Body], advice: str = "") -> Body:
    """Return the request's body. Raise `BadInput` if it is too large or is not a `body_type`."""
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > MAX_BODY_BYTES:
            message = f"The request is over {MAX_BODY_BYTES:,} bytes."
            raise BadInput("too-large", message, "Shorten it.")
    try:
        return msgspec.json.decode(body, type=body_type)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise BadInput("bad-request", f"The request cannot be read: {error}.", advice) from None


def create_json_endpoint[Body](
    handler: Callable[[Request, Body], Response], body_type: type[Body], rate_limit: RateLimit
) -> Callable[[Request], Awaitable[Response]]:
    """Return an endpoint that applies the limits, then calls `handler` in a worker thread."""

    async def handle_request(request: Request) -> Response:
        rate_limit.count_request()
        return await anyio.to_thread.run_sync(handler, request, await read_json(request, body_type))

    return handle_request
