"""A stub OpenAI-compatible server on a free loopback port.

    with StandIn(HttpError(429), "Hello") as server:
        harness = server.create_harness()

Each request consumes one step, and the last step repeats. A step is text, a dict (sent as JSON
text), one of the response classes below, or a function of the `RecordedRequest` that returns one.
"""

import json
import select
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self

from council.llm.openai_client import EndpointHarness

MODEL = "stand-in"
REPORTED_MODEL = "stand-in-0001"


@dataclass
class RecordedRequest:
    body: dict
    headers: dict

    @property
    def prompt(self):
        return self.body["messages"][-1]["content"]

    @property
    def schema(self):
        return self.body.get("response_format", {}).get("json_schema", {}).get("schema")


@dataclass
class HttpError:
    code: int
    message: str = "The stand-in refuses."
    headers: dict = field(default_factory=lambda: {"Retry-After": "0"})


@dataclass
class RawBody:
    """Respond with HTTP 200 and exactly these bytes."""

    content: bytes


@dataclass
class Completion:
    text: str
    finish_reason: str = "stop"
    model: str = REPORTED_MODEL
    prompt_tokens: int | None = None


class Stall:
    """Send nothing until the client disconnects."""


class SlowBody:
    """Send one byte at a time, and never finish."""


class TruncatedBody:
    """Disconnect halfway through the response."""


class StubModelServer:
    def __init__(self, *steps, delay=0.0, models=None):
        self.steps = list(steps)
        self.delay = delay
        self.models = models  # When given, any other model gets a 404.
        self.calls = []
        self.disconnected = threading.Event()
        self.closing = threading.Event()
        self._lock = threading.Lock()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.stub = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()

    def create_harness(self, **options):
        return EndpointHarness(**{"name": "stand-in", "model": MODEL, "url": self.url} | options)

    def get_environment(self):
        return {"COUNCIL_MODEL": MODEL, "OPENAI_BASE_URL": self.url}

    def consume_step(self, request):
        with self._lock:
            self.calls.append(request)
            step = self.steps.pop(0) if len(self.steps) > 1 else self.steps[0]
        if self.models is not None and request.body["model"] not in self.models:
            return HttpError(404, f"The model `{request.body['model']}` does not exist.")
        step = step(request) if callable(step) else step
        step = json.dumps(step) if isinstance(step, dict) else step
        return Completion(step) if isinstance(step, str) else step


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        stub = self.server.stub
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = RecordedRequest(
            body, {name.lower(): value for name, value in self.headers.items()}
        )
        is_known_path = self.path == "/v1/chat/completions"
        step = stub.consume_step(request) if is_known_path else HttpError(404, "No such path.")
        time.sleep(stub.delay)
        try:
            self._execute_step(step, request)
        except ConnectionError:
            stub.disconnected.set()

    def _execute_step(self, step, request):
        match step:
            case Completion():
                self._send_response(200, _encode_completion(step, request))
            case HttpError():
                error = json.dumps({"error": {"message": step.message}}).encode()
                self._send_response(step.code, error, step.headers)
            case RawBody():
                self._send_response(200, step.content)
            case TruncatedBody():
                self._send_response(200, b'{"choices": [{"message": {"content": "I app', length=500)
            case SlowBody():
                self._send_response(200, b"", length=10**6)
                self._hold_connection(b" ")
            case Stall():
                self._hold_connection(b"")
            case _:
                raise TypeError(f"not a step: {step!r}")

    def _hold_connection(self, padding):
        while not self.server.stub.closing.is_set():
            if select.select([self.connection], [], [], 0.02)[0]:
                raise ConnectionError
            self.wfile.write(padding)

    def _send_response(self, status, content, headers=None, length=None):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(length or len(content)))
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


def _encode_completion(completion, request):
    message = {"role": "assistant", "content": completion.text}
    usage = {
        "prompt_tokens": completion.prompt_tokens or len(request.prompt) // 2,
        "completion_tokens": len(completion.text) // 2,
    }
    choice = {"index": 0, "message": message, "finish_reason": completion.finish_reason}
    return json.dumps({"model": completion.model, "choices": [choice], "usage": usage}).encode()
