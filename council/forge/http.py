"""HTTP requests to one forge's API: pagination, rate limits, retries and the server's clock."""

import re
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2
import msgspec

from council.errors import Unfinished
from council.forge.remote_config import ForgeConfig

MAX_ATTEMPTS = 5
REQUEST_TIMEOUT_SECONDS = 30.0
SECONDARY_LIMIT_DELAY_SECONDS = 60.0  # GitHub's documented delay when no header gives one.
MAX_PAGES = 1000
UNSENT_REQUEST_ERRORS = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout)
ADVICE_BY_STATUS = {
    401: "Set COUNCIL_TOKEN to a token that has not expired.",
    403: "Use a token that may do this. docs/github.md lists the permissions.",
    404: "Check the remote's address, and that the token may see this repository.",
}


class ForgeError(Unfinished):
    """A request to the forge failed. `http_status` is 0 if there was no response."""

    http_status: int

    def __init__(self, code: str, message: str, advice: str = "", http_status: int = 0) -> None:
        super().__init__(code, message, advice)
        self.http_status = http_status


class HttpClient:
    """An HTTP client that sends its token only to the origin of `config.api_url`.

    It retries a request for at most `timeout` seconds, then raises `ForgeError`.
    """

    def __init__(self, config: ForgeConfig, timeout: float, headers: dict[str, str]) -> None:
        self.config = config
        self.timeout = timeout
        self.request_count = 0
        self._origin = httpx2.URL(config.api_url)
        self._last_server_time: tuple[datetime, float] | None = None
        if config.token:
            headers = {**headers, "Authorization": f"token {config.token}"}
        self._client = httpx2.Client(
            headers={**headers, "User-Agent": "git-council"},
            timeout=min(REQUEST_TIMEOUT_SECONDS, timeout),
        )

    def close(self) -> None:
        self._client.close()

    def get_server_time(self) -> datetime:
        """Return the server's time, extrapolated from the last `Date` header.

        The header is rounded down, so the result is never ahead of the server.
        """
        if self._last_server_time is None:
            self.send_request("GET", "")
        if self._last_server_time is None:
            raise ForgeError(
                "forge-reply",
                "Expected a `Date` header in the forge's response, found none.",
                "Check that the forge's proxy forwards that header.",
            )
        server_time, received_at = self._last_server_time
        return server_time + timedelta(seconds=time.monotonic() - received_at)

    def get_json[T](self, path: str, response_type: type[T], **query: str | int) -> T:
        """Return the response to GET `path`, decoded as `response_type`."""
        return self.decode_response(self.send_request("GET", path, query=query), response_type)

    def find_json[T](self, path: str, response_type: type[T]) -> T | None:
        """Like `get_json`, but return None on HTTP 404."""
        try:
            return self.get_json(path, response_type)
        except ForgeError as error:
            if error.http_status != 404:
                raise
        return None

    def iter_linked_pages[T](
        self, path: str, item_type: type[T], **query: str | int
    ) -> Iterator[T]:
        """Yield the items of a list paginated by `Link` headers. Pages are requested lazily."""
        query = {**query, "per_page": 100}
        for _ in range(MAX_PAGES):
            response = self.send_request("GET", path, query=query)
            yield from self.decode_response(response, list[item_type])  # type: ignore[valid-type]
            if "next" not in response.links:
                return
            path, query = str(response.url.join(response.links["next"]["url"])), {}
        raise build_page_limit_error(path)

    def iter_numbered_pages[T](
        self, path: str, item_type: type[T], **query: str | int
    ) -> Iterator[T]:
        """Yield the items of a Gitea list, by page number.

        Some of its lists have no `Link` header, and the server may cap the page size.
        """
        item_count = 0
        for page in range(1, MAX_PAGES):
            response = self.send_request("GET", path, query={**query, "limit": 50, "page": page})
            items: list[T] = self.decode_response(response, list[item_type])  # type: ignore[valid-type]
            yield from items
            item_count += len(items)
            if not items or str(item_count) == response.headers.get("x-total-count"):
                return
        raise build_page_limit_error(path)

    def decode_response[T](self, response: httpx2.Response, response_type: type[T]) -> T:
        """Return the JSON body as `response_type`. Raise `ForgeError` if it does not match."""
        try:
            return msgspec.json.decode(response.content, type=response_type)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise ForgeError(
                "forge-reply",
                f"The response from {response.url.path} does not match the API's schema: "
                + self.sanitize_text(str(error)),
                f"Check that {self.config.api_url} is the forge's API.",
            ) from None

    def send_write(
        self, method: str, path: str, body: Any, is_applied: Callable[[], object] | None = None
    ) -> None:
        """Send a non-idempotent request.

        If the response is lost, resend the request only if `is_applied()` is false. Without
        `is_applied`, raise `ForgeError` instead.
        """
        for attempt in range(1, MAX_ATTEMPTS + 1):
            try:
                self.send_request(method, path, body, is_idempotent=False)
            except ForgeError as error:
                if error.code != "forge-unsure" or is_applied is None:
                    raise
                time.sleep(get_backoff_delay(attempt))
                if not is_applied():
                    if attempt == MAX_ATTEMPTS:
                        raise
                    continue
            return

    def send_request(
        self,
        method: str,
        path: str,
        body: Any = None,
        query: dict[str, str | int] | None = None,
        is_idempotent: bool = True,
    ) -> httpx2.Response:
        """Return the successful response, retrying transient failures, or raise `ForgeError`.

        `path` is an absolute URL, or is relative to the repository's API URL.
        """
        url = (
            path if "://" in path else f"{self.config.api_url}/repos/{self.config.repository}{path}"
        )
        deadline = time.monotonic() + self.timeout
        for attempt in range(1, MAX_ATTEMPTS + 1):
            delay = get_backoff_delay(attempt)
            try:
                response = self._send_with_redirects(method, url, body, query)
            except httpx2.RequestError as error:
                failure = self._build_transport_error(
                    error, is_idempotent or isinstance(error, UNSENT_REQUEST_ERRORS)
                )
            else:
                if (retry_after := self._get_rate_limit_delay(response)) is not None:
                    failure, delay = _build_rate_limit_error(retry_after), retry_after
                elif response.is_success:
                    return response
                else:
                    failure = self._build_status_error(response, is_idempotent)
            if failure.code not in ("forge-down", "forge-rate-limit"):
                break
            if attempt == MAX_ATTEMPTS or time.monotonic() + delay > deadline:
                break
            time.sleep(delay)
        raise failure

    def sanitize_text(self, text: str) -> str:
        """Return `text` as one line of at most 300 printable characters, with the token masked."""
        text = text.replace(self.config.token, "***") if self.config.token else text
        return " ".join("".join(char if char.isprintable() else " " for char in text).split())[:300]

    def _send_with_redirects(self, method: str, url: str, body: Any, query: Any) -> httpx2.Response:
        """Follow a renamed repository's redirect, with the same method and body."""
        for _ in range(3):
            target = self._require_same_origin(url)
            self.request_count += 1
            response = self._client.request(method, target, json=body, params=query or None)
            if server_time := _parse_date_header(response.headers.get("date", "")):
                self._last_server_time = server_time, time.monotonic()
            if not response.has_redirect_location or response.status_code == 303:
                break
            url, query = str(response.url.join(response.headers["location"])), None
        return response

    def _require_same_origin(self, url: str) -> httpx2.URL:
        target = httpx2.URL(url)
        if (target.scheme, target.netloc) != (self._origin.scheme, self._origin.netloc):
            host = self.sanitize_text(target.host)
            raise ForgeError(
                "forge-redirect",
                f"{self.config.api_url} points to another host, {host}. Nothing was sent there.",
                "If the forge has moved, update the remote and `git config council.forge`.",
            )
        return target

    def _get_rate_limit_delay(self, response: httpx2.Response) -> float | None:
        """Return the seconds to wait if the request was rate-limited, and None otherwise."""
        headers = response.headers
        # GraphQL reports its limit with a 200, in the first error.
        is_rate_limited = response.status_code in (403, 429) or re.match(
            rb'\s*\{\s*"errors"\s*:\s*\[\s*\{\s*"type"\s*:\s*"RATE_LIMIT', response.content
        )
        if not is_rate_limited:
            return None
        if headers.get("retry-after", "").isdecimal():
            return float(headers["retry-after"])
        reset = headers.get("x-ratelimit-reset", "")
        if headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
            now = _parse_date_header(headers.get("date", "")) or datetime.now(UTC)
            return max(1.0, int(reset) - now.timestamp())
        if response.status_code != 403 or "rate limit" in response.text.lower():
            return SECONDARY_LIMIT_DELAY_SECONDS
        return None

    def _build_transport_error(self, error: Exception, is_idempotent: bool) -> ForgeError:
        cause = self.sanitize_text(str(error) or type(error).__name__)
        return ForgeError(
            "forge-down" if is_idempotent else "forge-unsure",
            f"{self.config.api_url} did not respond: {cause}",
            "Check the connection, then try again.",
        )

    def _build_status_error(self, response: httpx2.Response, is_idempotent: bool) -> ForgeError:
        status_code = response.status_code
        try:
            error_body = msgspec.json.decode(response.content, type=_ErrorBody)
            details = [
                detail.get("message", "") if isinstance(detail, dict) else detail
                for detail in error_body.errors or []
            ]
            server_message = " ".join(map(str, [error_body.message, *details]))
        except msgspec.DecodeError, UnicodeDecodeError:
            server_message = response.reason_phrase
        request = f"{response.request.method} {response.url.path}"
        cause = self.sanitize_text(server_message)
        message = f"The forge returned HTTP {status_code} for {request}: {cause}"
        if response.is_server_error:
            error_code = "forge-down" if is_idempotent else "forge-unsure"
            return ForgeError(error_code, message, "Try again in a few minutes.", status_code)
        return ForgeError(
            "forge-refused",
            message,
            ADVICE_BY_STATUS.get(status_code, "council doctor"),
            status_code,
        )


class _ErrorBody(msgspec.Struct):
    message: str = ""
    errors: list[Any] | None = None


def get_backoff_delay(attempt: int) -> float:
    """Return the seconds to wait after failed attempt number `attempt`."""
    return 0.25 * 2.0**attempt


def build_page_limit_error(resource: str) -> ForgeError:
    """Return the error for a list of `resource` that exceeds `MAX_PAGES`."""
    return ForgeError(
        "forge-reply",
        f"The forge's list of {resource} exceeds {MAX_PAGES} pages.",
        "Try again later.",
    )


def _build_rate_limit_error(delay: float) -> ForgeError:
    return ForgeError(
        "forge-rate-limit",
        "The forge's rate limit is reached.",
        f"Try again in {delay:.0f} seconds.",
    )


def _parse_date_header(text: str) -> datetime | None:
    try:
        return parsedate_to_datetime(text).replace(tzinfo=UTC)
    except ValueError:
        return None
