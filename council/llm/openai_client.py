"""A harness for an OpenAI-compatible endpoint.

It sends one POST through httpx2. The openai package takes most of a second to import, and each seat
of a convene runs in its own process.
"""

import json
import os
import random
import re
from collections.abc import Iterable
from concurrent.futures import wait
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct, field
lazy import anyio
lazy import httpx2
lazy from anyio.from_thread import start_blocking_portal

from council.llm.harness import (
    MAX_OUTPUT_BYTES,
    POLL_INTERVAL_SECONDS,
    Harness,
    HarnessError,
    Reply,
    Request,
    Usage,
    build_output_limit_error,
    build_tool_call_error,
)

MAX_ATTEMPTS = 3
_ADVICE_BY_STATUS = {
    401: "Check the key in the variable that the harness's `key_env` names.",
    403: "Check that the key may use this model.",
    404: "Check the model's name, and the URL, which usually ends in /v1.",
    429: "Wait, or check the account's quota.",
}


class _ErrorDetails(Struct):
    code: int | str | None = None


class _Function(Struct):
    name: str = ""


class _ToolCall(Struct):
    function: _Function = field(default_factory=_Function)


class _Message(Struct):
    content: str | None = None
    refusal: str | None = None
    tool_calls: list[_ToolCall] | None = None


class _Choice(Struct):
    message: _Message | None = None
    finish_reason: str | None = None
    error: _ErrorDetails | str | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Completion(Struct):
    choices: list[_Choice] | None = None
    error: _ErrorDetails | str | None = None
    model: str | None = None
    usage: _Usage | None = None

    def get_first_choice(self) -> _Choice:
        return self.choices[0] if self.choices else _Choice()


class _TransientError(Exception):
    """A failure that a retry may resolve, with the server's `Retry-After` delay if it sent one."""

    def __init__(self, failure: HarnessError, retry_delay: float | None = None) -> None:
        self.failure = failure
        self.retry_delay = retry_delay


class EndpointHarness(Harness, frozen=True, kw_only=True):
    """A model behind `/chat/completions` at `url`."""

    url: str
    key_env: str = ""  # No key is sent to an endpoint unless the member named one for it.

    def __repr__(self) -> str:
        return f"Endpoint(name={self.name!r}, model={self.model!r})"

    def list_private_values(self) -> Iterable[str]:
        parts = urlsplit(self.url)
        key = os.environ.get(self.key_env, "")
        return [
            *super().list_private_values(),
            key,
            self.url,
            parts.netloc,
            parts.password or "",
            parts.query,
        ]

    def send_request(self, request: Request) -> Reply:
        # Only an async task can be cancelled during a read. Disconnecting also stops generation.
        with start_blocking_portal() as portal:
            future = portal.start_task_soon(self._post_with_retries, request, self._build_headers())
            while not wait([future], POLL_INTERVAL_SECONDS).done:
                request.raise_if_stopped()
        return _build_reply(future.result(), request.prompt)

    def _build_headers(self) -> dict[str, str]:
        headers = {"Content-Type": "application/json"}
        if self.key_env:
            key = os.environ.get(self.key_env, "").strip()
            if not re.fullmatch(r"[!-~]+", key):
                advice = f"Set {self.key_env} to the endpoint's key."
                raise HarnessError("harness-failed", "The endpoint's key is not set.", advice)
            headers["Authorization"] = f"Bearer {key}"
        return headers

    async def _post_with_retries(self, request: Request, headers: dict[str, str]) -> _Completion:
        body = self._build_body(request)
        attempt = 1
        async with httpx2.AsyncClient(headers=headers, timeout=None) as client:
            while True:
                try:
                    if completion := await self._post_once(client, body):
                        return completion
                except _TransientError as transient:
                    backoff = random.uniform(0.2, 0.3) * 2**attempt
                    retry_delay = (
                        backoff if transient.retry_delay is None else transient.retry_delay
                    )
                    if attempt == MAX_ATTEMPTS or retry_delay >= request.get_remaining_seconds():
                        raise transient.failure from None
                    attempt += 1
                    await anyio.sleep(retry_delay)

    def _build_body(self, request: Request) -> dict[str, Any]:
        body: dict[str, Any] = {
            "model": self.model,
            "messages": [{"role": "user", "content": request.prompt}],
        }
        if request.schema:
            json_schema = {"name": "answer", "strict": True, "schema": request.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": json_schema}
        if request.max_tokens:
            body["max_tokens"] = request.max_tokens
        return body

    async def _post_once(
        self, client: httpx2.AsyncClient, body: dict[str, Any]
    ) -> _Completion | None:
        """Return the completion, or None if `body` was adapted and must be sent again."""
        parts = urlsplit(self.url)
        url = parts._replace(path=parts.path.rstrip("/") + "/chat/completions").geturl()
        content = b""
        try:
            async with client.stream("POST", url, content=json.dumps(body)) as response:
                async for chunk in response.aiter_bytes():
                    content += chunk
                    if len(content) > MAX_OUTPUT_BYTES:
                        raise build_output_limit_error()
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            is_unreachable = isinstance(error, httpx2.ConnectError | httpx2.InvalidURL)
            problem = "could not be reached" if is_unreachable else "cut its answer off"
            advice = "Check that the server is running at the harness's URL."
            failure = HarnessError("harness-failed", f"The endpoint {problem}.", advice, str(error))
            raise _TransientError(failure) from None
        status = response.status_code
        if response.is_success:
            completion = _decode_completion(content)
            if (error_status := _get_error_status(completion)) is None:
                return completion
            status = error_status
        error_text = content.decode(errors="replace")
        if status in (400, 422) and _adapt_body(body, error_text):
            return None
        raise _build_http_error(response, status, error_text)


def _adapt_body(body: dict[str, Any], error_text: str) -> bool:
    """Rename or remove the field of `body` that `error_text` rejects. Return whether it changed.

    Compatible servers differ in which of these fields they support.
    """
    if "max_tokens" in body and "max_completion_tokens" in error_text:
        body["max_completion_tokens"] = body.pop("max_tokens")
        return True
    # The schema is in the prompt too, and the answer is validated either way.
    match = re.search("response_format|schema|grammar", error_text)
    return bool(match and body.pop("response_format", None))


def _build_http_error(response: httpx2.Response, status: int, error_text: str) -> Exception:
    """Return the error for `status`, which is that of `response` or of an error in its body."""
    advice = _ADVICE_BY_STATUS.get(status, "Check the server's log.")
    message = f"The endpoint answered HTTP {status}."
    if response.is_success:
        message = f"The endpoint reported an error in an HTTP {response.status_code} response."
    if status in (400, 404) and re.search(r"model.{0,120}(not.found|not exist)", error_text, re.I):
        message, advice = "The endpoint does not know the model.", "Check the model's name."
    elif status in (400, 413) and re.search(r"context.(length|size|window)", error_text, re.I):
        message = "The prompt is longer than the model can read."
        advice = "Set the harness's `context` to the model's real size, in tokens."
    failure = HarnessError("harness-failed", message, advice, error_text)
    if status in (408, 429) or status >= 500:
        retry_after = response.headers.get("retry-after", "")
        return _TransientError(
            failure, float(retry_after) if re.fullmatch(r"\d+(\.\d+)?", retry_after) else None
        )
    return failure


def _decode_completion(content: bytes) -> _Completion:
    """Return a completion that has an error or a choice. Raise `HarnessError` otherwise."""
    with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        completion = msgspec.json.decode(content, type=_Completion)
        if completion.error or (completion.choices and completion.choices[0] != _Choice()):
            return completion
    raise HarnessError(
        "harness-failed",
        "The endpoint's response is not a chat completion.",
        "Check the harness's URL, which usually ends in /v1.",
        content.decode(errors="replace"),
    )


def _get_error_status(completion: _Completion) -> int | None:
    """Return the HTTP status equivalent to the error in `completion`, or None if it has none.

    A gateway sends its 200 before the model runs, so it reports a later failure in the body.
    """
    choice = completion.get_first_choice()
    error = completion.error or choice.error
    if not error and choice.finish_reason != "error":
        return None
    code = str(error.code) if isinstance(error, _ErrorDetails) else ""
    if re.fullmatch(r"[45][0-9][0-9]", code):
        return int(code)
    # With a choice, generation began and failed, so a retry may succeed.
    return 502 if completion.choices else 400


def _build_reply(completion: _Completion, prompt: str) -> Reply:
    counts = completion.usage or _Usage()
    usage = Usage(counts.prompt_tokens or 0, counts.completion_tokens or 0)
    # Some servers silently truncate the prompt. A word is at least one token.
    if 1000 < usage.input_tokens < len(re.findall(r"\w+", prompt)):
        raise HarnessError(
            "harness-failed",
            f"The endpoint read only {usage.input_tokens:,} tokens of the prompt.",
            "Raise the server's context size, or set the harness's `context` to match it.",
            usage=usage,
        )
    choice = completion.get_first_choice()
    message = choice.message or _Message()
    if message.refusal or choice.finish_reason == "content_filter":
        raise HarnessError(
            "harness-failed",
            "The model or its content filter refused the request.",
            "Use another model for this request.",
            message.refusal or "",
            usage,
        )
    if message.tool_calls:
        raise build_tool_call_error((call.function.name for call in message.tool_calls), usage)
    text = message.content or ""
    return Reply(text, completion.model or "", usage, choice.finish_reason == "length")
