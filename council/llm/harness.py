"""The `Harness` base class: send a prompt to a model, and return a `Reply` or raise."""

import os
import re
import time
from collections.abc import Iterable
from threading import Event
from typing import Any, Literal

from msgspec import Struct, field

from council.errors import Unfinished

type FailureCause = Literal["timed-out", "unreadable-answer", "harness-failed"]

MAX_OUTPUT_BYTES = 2_000_000
POLL_INTERVAL_SECONDS = 0.02

_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL|BASE_URL", re.I)
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_MODEL_NAME = re.compile(r"[\w.:/@+\[\] -]{1,100}", re.A)


class Usage(Struct, frozen=True):
    """Token counts as the harness reported them, or zero if it reports none."""

    input_tokens: int = 0
    output_tokens: int = 0

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.input_tokens + other.input_tokens, self.output_tokens + other.output_tokens
        )

    @property
    def total(self) -> int:
        return self.input_tokens + self.output_tokens


class Reply(Struct, frozen=True):
    text: str
    model: str = ""  # As the harness reported it, and empty where it reports none.
    usage: Usage = Usage()
    is_truncated: bool = False  # The model reached its token limit.


class HarnessError(Unfinished):
    """A harness returned no usable answer.

    `message` is Council's own text, so it may be recorded. `diagnostic` is the output of the
    program or server, and is shown only on the member's terminal (R11).
    """

    def __init__(
        self,
        cause: FailureCause,
        message: str,
        advice: str = "",
        diagnostic: str = "",
        usage: Usage | None = None,
    ) -> None:
        super().__init__(cause, message, advice)
        self.cause: FailureCause = cause
        self.diagnostic = diagnostic
        self.usage = usage or Usage()


class CancelledError(Unfinished):
    """The caller cancelled the request."""

    def __init__(self) -> None:
        super().__init__("cancelled", "The request was cancelled before the model answered.")


class Request(Struct, frozen=True):
    """One prompt with its limits. `timeout` is in seconds from `started`."""

    prompt: str
    schema: dict[str, Any] | None
    max_tokens: int | None
    timeout: float
    cancel: Event | None
    started: float = field(default_factory=time.monotonic)

    def get_remaining_seconds(self) -> float:
        """Return the seconds until the timeout, which are negative once it has passed."""
        return self.started + self.timeout - time.monotonic()

    def raise_if_stopped(self) -> None:
        """Raise `CancelledError` if `cancel` is set, or `HarnessError` after the timeout."""
        if self.cancel and self.cancel.is_set():
            raise CancelledError
        if self.get_remaining_seconds() <= 0:
            raise HarnessError(
                "timed-out",
                f"No answer came within {max(self.timeout, 0):.3g} s.",
                "Check that the model is running, or raise the harness's `timeout`.",
            )


class Harness(Struct, frozen=True, kw_only=True):
    """A connection to a model. It is stateless, so threads may share it."""

    name: str
    model: str = ""
    timeout: float = 300
    context: int = 32_000  # The size of the model's context window, in tokens.
    max_tokens: int | None = None

    def request_reply(
        self,
        prompt: str,
        *,
        schema: dict[str, Any] | None = None,
        max_tokens: int | None = None,
        timeout: float | None = None,
        cancel: Event | None = None,
    ) -> Reply:
        """Return the model's reply to `prompt`, with private values redacted.

        `max_tokens` and `timeout` can only lower the harness's own limits. Raise `HarnessError` if
        there is no usable reply, and `CancelledError` if `cancel` is set.
        """
        token_limit = min(filter(None, (max_tokens, self.max_tokens)), default=None)
        effective_timeout = self.timeout if timeout is None else min(timeout, self.timeout)
        request = Request(prompt, schema, token_limit, effective_timeout, cancel)
        request.raise_if_stopped()
        try:
            reply = self.send_request(request)
        except HarnessError as failure:
            failure.diagnostic = strip_control_characters(
                self.redact_private_values(failure.diagnostic)
            ).strip()[-1000:]
            raise
        model = _sanitize_model_name(self.redact_private_values(reply.model))
        return Reply(self.redact_private_values(reply.text), model, reply.usage, reply.is_truncated)

    def send_request(self, request: Request) -> Reply:
        """Return the unredacted reply to `request`. Subclasses implement the transport."""
        raise NotImplementedError

    def list_private_values(self) -> Iterable[str]:
        """Return the values to remove from every reply and diagnostic (R11)."""
        return [value for name, value in os.environ.items() if _SECRET_NAME.search(name)]

    def redact_private_values(self, text: str) -> str:
        """Return `text` with each private value replaced by `[redacted]`."""
        for value in sorted(map(str.strip, self.list_private_values()), key=len, reverse=True):
            # Placeholders such as "ollama" or "true" are not secrets, and occur in normal text.
            if len(value) >= (16 if value.isalpha() else 8):
                text = text.replace(value, "[redacted]")
        return text


def strip_control_characters(text: str) -> str:
    """Return `text` without control characters or unpaired surrogates."""
    return _UNPRINTABLE.sub("", text)


def build_output_limit_error(max_bytes: int = MAX_OUTPUT_BYTES) -> HarnessError:
    """Return the error for output longer than `max_bytes`."""
    return HarnessError(
        "unreadable-answer",
        f"The answer exceeded the limit of {max_bytes:,} bytes.",
        "Configure the harness to print only its answer.",
    )


def build_tool_call_error(tool_names: Iterable[str], usage: Usage) -> HarnessError:
    """Return the error for a turn that called a tool, whether or not the call succeeded."""
    return HarnessError(
        "harness-failed",
        "The model called a tool, so its answer does not count.",
        "Check the request's text for instructions to the model, or use another model.",
        f"Tools called: {', '.join(sorted(tool_names))}",
        usage,
    )


def _sanitize_model_name(reported_name: str) -> str:
    # llama.cpp and vLLM report the model's file path, which reveals the member's directories.
    if reported_name.startswith(("/", "~", ".")) or "\\" in reported_name:
        reported_name = re.split(r"[/\\]", reported_name.rstrip("/"))[-1]
    return (
        reported_name if _MODEL_NAME.fullmatch(reported_name) and "://" not in reported_name else ""
    )
