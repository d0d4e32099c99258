"""A stub model server for the streaming APIs of Claude Code, Codex and Gemini CLI.

Each model request consumes one step, and the last step repeats. A step is the text of the reply, or
a `ToolCall`.
"""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

INPUT_TOKENS, OUTPUT_TOKENS = 110, 7


@dataclass
class ToolCall:
    """A call of the tool `name`. `arguments` is text for one of Codex's free-form tools."""

    name: str
    arguments: dict | str


class StubAgentServer(ThreadingHTTPServer):
    """Serves on `listener`, a listening socket that may belong to another network namespace."""

    def __init__(self, listener):
        super().__init__(listener.getsockname(), _Handler, bind_and_activate=False)
        self.socket.close()
        self.socket = listener
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.json_responses = {}  # By path, for requests other than model requests.
        self.set_steps()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def set_steps(self, *steps):
        """Replace the steps, and clear the recorded request bodies and headers."""
        self.steps, self.bodies, self.headers = list(steps), [], []

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.send_error(426)  # Makes Codex fall back from WebSocket to HTTP at once.

    def do_POST(self):
        content = self.rfile.read(int(self.headers["Content-Length"]))
        path = self.path.partition("?")[0]
        build_events = next((build for end, build in _APIS.items() if path.endswith(end)), None)
        if build_events is None:
            self._send_json(self.server.json_responses.get(path))
            return
        body, steps = json.loads(content), self.server.steps
        self.server.bodies.append(body)
        self.server.headers.append(str(self.headers))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Connection", "close")
        self.end_headers()
        for event in build_events(steps.pop(0) if len(steps) > 1 else steps[0], body):
            name_line = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name_line}data: {json.dumps(event)}\n\n".encode())

    def _send_json(self, document):
        content = json.dumps(document).encode()
        self.send_response(404 if document is None else 200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


def _build_anthropic_events(step, body):
    index = len(body["messages"])
    if isinstance(step, ToolCall):
        block = {"type": "tool_use", "id": f"toolu_{index}", "name": step.name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step.arguments)}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": step}
    message = {
        "id": f"msg_{index}",
        "type": "message",
        "role": "assistant",
        "model": body["model"],
        "content": [],
        "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": 0},
    }
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "tool_use" if isinstance(step, ToolCall) else "end_turn"},
            "usage": {"output_tokens": OUTPUT_TOKENS},
        },
        {"type": "message_stop"},
    ]


def _build_openai_events(step, body):
    index = len(body["input"])
    match step:
        case ToolCall(name, str(text)):
            item = {"type": "custom_tool_call", "name": name, "input": text}
        case ToolCall(name, arguments):
            item = {"type": "function_call", "name": name, "arguments": json.dumps(arguments)}
        case _:
            content = [{"type": "output_text", "text": step}]
            item = {"type": "message", "role": "assistant", "content": content}
    usage = {
        "input_tokens": INPUT_TOKENS,
        "output_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    return [
        {"type": "response.created", "response": {"id": f"resp_{index}"}},
        {"type": "response.output_item.done", "item": item | {"call_id": f"call_{index}"}},
        {"type": "response.completed", "response": {"id": f"resp_{index}", "usage": usage}},
    ]


def _build_gemini_events(step, _body):
    part = (
        {"functionCall": {"name": step.name, "args": step.arguments}}
        if isinstance(step, ToolCall)
        else {"text": step}
    )
    usage = {
        "promptTokenCount": INPUT_TOKENS,
        "candidatesTokenCount": OUTPUT_TOKENS,
        "totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    return [{"candidates": [candidate], "usageMetadata": usage}]


_APIS = {
    "/messages": _build_anthropic_events,
    "/responses": _build_openai_events,
    ":streamGenerateContent": _build_gemini_events,
}
