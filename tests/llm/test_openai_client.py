"""The harness for OpenAI-compatible endpoints, and its handling of server faults."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from council.llm.harness import MAX_OUTPUT_BYTES, CancelledError, Harness, HarnessError, Usage
from stubs.model_endpoint import (
    REPORTED_MODEL,
    Completion,
    HttpError,
    RawBody,
    SlowBody,
    Stall,
    StubModelServer,
    TruncatedBody,
)

KEY = "stand-in-key-0123456789"


def capture_error(harness: Harness, prompt="Hello"):
    with pytest.raises(HarnessError) as raised:
        harness.request_reply(prompt)
    return raised.value


def build_body(**fields):
    return RawBody(json.dumps(fields).encode())


def build_choice_body(finish_reason="stop", error=None, **message):
    choice = {"message": message, "finish_reason": finish_reason, "error": error}
    return build_body(choices=[choice], usage={"prompt_tokens": 5, "completion_tokens": 2})


def test_a_reply_has_the_reported_model_and_token_usage():
    with StubModelServer("Good day") as server:
        reply = server.create_harness(max_tokens=90).request_reply("Hello!", max_tokens=50)
    assert (reply.text, reply.model, reply.usage) == ("Good day", REPORTED_MODEL, Usage(3, 4))
    assert server.calls[0].body["max_tokens"] == 50


@pytest.mark.parametrize("fault", [HttpError(429), HttpError(500), HttpError(503), TruncatedBody()])
def test_a_transient_fault_is_retried(fault):
    with StubModelServer(fault, "Recovered") as server:
        assert server.create_harness().request_reply("Hello").text == "Recovered"


@pytest.mark.parametrize(
    ("step", "request_count", "expected_message"),
    [
        (HttpError(429), 3, "HTTP 429"),
        (HttpError(500), 3, "HTTP 500"),
        (HttpError(429, headers={"Retry-After": "3600"}), 1, "HTTP 429"),
        (HttpError(401), 1, "HTTP 401"),
        (HttpError(307, headers={"Location": "/v1/chat/completions"}), 1, "HTTP 307"),
        (HttpError(400, "the request exceeds the available context size"), 1, "longer than"),
        (TruncatedBody(), 3, "cut its answer off"),
        (RawBody(b"<html>Welcome</html>"), 1, "not a chat completion"),
        (RawBody(b'{"choices": []}'), 1, "not a chat completion"),
        (RawBody(b'{"choices": [{}]}'), 1, "not a chat completion"),
        (build_body(error={"code": 402, "message": "No credit"}), 1, "error in an HTTP 200"),
        (build_body(error="Model x not found"), 1, "does not know the model"),
        (build_body(error={"code": "context_length_exceeded"}), 1, "longer than"),
        (build_choice_body(error={"code": 403}, content="Partial"), 1, "error in an HTTP 200"),
        (RawBody(b'{"x": ' + b"[" * 100_000), 1, "not a chat completion"),
    ],
)
def test_a_persistent_fault_is_a_failure_with_its_cause(step, request_count, expected_message):
    with StubModelServer(step) as server:
        failure = capture_error(server.create_harness())
    assert (failure.cause, len(server.calls)) == ("harness-failed", request_count)
    assert expected_message in failure.message


@pytest.mark.parametrize(
    "fault", [build_body(error={"code": 429}), build_choice_body("error", content="Partial")]
)
def test_a_transient_error_inside_a_200_is_retried(fault):
    with StubModelServer(fault, "Recovered") as server:
        assert server.create_harness().request_reply("Hello").text == "Recovered"


@pytest.mark.parametrize(
    ("step", "expected_message"),
    [
        (build_choice_body(content=None, refusal="I decline."), "refused"),
        (build_choice_body("content_filter", content="Partial"), "refused"),
        (build_choice_body(content="Yes", tool_calls=[{"function": {"name": "a"}}]), "a tool"),
    ],
)
def test_a_refusal_or_tool_call_is_a_failure_that_reports_its_tokens(step, expected_message):
    with StubModelServer(step) as server:
        failure = capture_error(server.create_harness())
    assert (failure.cause, failure.usage, len(server.calls)) == ("harness-failed", Usage(5, 2), 1)
    assert expected_message in failure.message


def test_an_unknown_model_is_named_as_the_cause():
    with StubModelServer("Hello", models=["other"]) as server:
        assert "does not know the model" in capture_error(server.create_harness()).message


@pytest.mark.parametrize("step", [Stall(), SlowBody()])
def test_a_stall_times_out_and_disconnects(step):
    with StubModelServer("Warm", step) as server:
        server.create_harness().request_reply("Hello")
        assert capture_error(server.create_harness(timeout=0.7)).cause == "timed-out"
        assert server.disconnected.wait(5)


def test_cancelling_disconnects():
    cancel = threading.Event()
    with StubModelServer(lambda request: cancel.set() or Stall()) as server:
        with pytest.raises(CancelledError):
            server.create_harness().request_reply("Hello", cancel=cancel)
        assert server.disconnected.wait(5)


def test_an_oversized_response_is_an_unreadable_answer():
    with StubModelServer(RawBody(b" " * (MAX_OUTPUT_BYTES + 1))) as server:
        assert capture_error(server.create_harness()).cause == "unreadable-answer"


def test_a_prompt_that_the_server_silently_truncated_is_a_failure():
    with StubModelServer(Completion("Fine by me", prompt_tokens=2048)) as server:
        assert "only 2,048 tokens" in capture_error(server.create_harness(), "word " * 5000).message


def test_fields_that_a_server_refuses_are_adapted():
    renamed = HttpError(400, "'max_tokens' is not supported. Use 'max_completion_tokens'.")
    with StubModelServer(
        renamed, HttpError(400, "This response_format is unavailable"), "{}"
    ) as server:
        server.create_harness().request_reply("Hello", schema={"type": "object"}, max_tokens=9)
    assert server.calls[-1].body.keys() == {"model", "messages", "max_completion_tokens"}


def test_r11_neither_key_nor_endpoint_survives_in_a_reply_or_failure(monkeypatch):
    monkeypatch.setenv("MY_PASS", KEY)
    with StubModelServer() as server:
        leak = f"{KEY} at {server.url}"
        server.steps = [Completion(leak, model=KEY), HttpError(401, leak)]
        harness = server.create_harness(key_env="MY_PASS")
        reply, failure = harness.request_reply("Hello"), capture_error(harness)
    assert server.calls[0].headers["authorization"] == f"Bearer {KEY}"
    all_output = f"{reply} {failure} {failure!r} {failure.diagnostic} {harness}"
    assert KEY not in all_output
    assert "127.0.0.1" not in all_output


def test_a_key_goes_only_to_an_endpoint_that_names_it(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with StubModelServer("Hello") as server:
        server.create_harness().request_reply("Hello")
        assert "UNSET_KEY" in capture_error(server.create_harness(key_env="UNSET_KEY")).next
    assert ["authorization" in request.headers for request in server.calls] == [False]


def test_r11_a_model_reported_as_a_path_keeps_only_its_name():
    with StubModelServer(Completion("Hello", model="/home/owner/models/small.gguf")) as server:
        assert server.create_harness().request_reply("Hello").model == "small.gguf"


def test_threads_and_event_loops_can_share_a_harness():
    barrier = threading.Barrier(4, timeout=20)

    def answer_request(request):
        barrier.wait()
        return request.prompt.upper()

    async def request_reply_async(word):
        return harness.request_reply(word).text

    with StubModelServer(answer_request) as server, ThreadPoolExecutor(4) as pool:
        harness = server.create_harness()
        assert list(pool.map(lambda word: asyncio.run(request_reply_async(word)), "abcd")) == list(
            "ABCD"
        )
