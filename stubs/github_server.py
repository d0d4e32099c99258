"""A GitHub stub server on a free loopback port, backed by a real bare repository.

Every request and response is validated against GitHub's published schemas, and a mismatch fails
the test when the server closes. A token is its account's login; `owner` is the administrator.
"""

import json
import re
import threading
import traceback
from dataclasses import dataclass, field
from email.utils import format_datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from council.forge.client import ForgeClient
from council.forge.connect import create_client
from council.forge.remote_config import ForgeConfig
from stubs import github_graphql, github_schemas
from stubs.github_rest import ROUTES
from stubs.github_state import ACTIONS_LOGIN, GitHubState, HttpError

OLDEST_ENTERPRISE_VERSION = "ghes-3.17"


@dataclass
class RecordedRequest:
    method: str
    path: str
    query: dict
    body: dict | None
    login: str

    def __str__(self):
        return f"{self.method} {self.path}"

    @property
    def is_write(self):
        return "mutation" in self.body["query"] if self.path == "/graphql" else self.method != "GET"


@dataclass
class InjectedFault:
    """A response that replaces the next `times` responses to requests matching `match`.

    Status code 0 closes the connection instead.
    """

    match: str
    status_code: int
    headers: dict = field(default_factory=dict)
    body: object = field(default_factory=lambda: {"message": "Injected fault."})
    times: int = 1
    is_applied: bool = False  # The request takes effect, and only its response is lost.


class GitHubStubServer(GitHubState):
    """An HTTP server for the stub's state. Use it as a context manager."""

    def __init__(self, bare):
        super().__init__(bare)
        github_schemas.load_description()  # Without the schemas, skip here and not in a thread.
        self.calls, self.faults, self.mismatches = [], [], []
        self.scopes = None
        self.before_request = lambda call: None
        self._lock = threading.RLock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.stub = self
        self.api_url = f"http://127.0.0.1:{self._server.server_port}/api/v3"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        assert not self.mismatches, self.mismatches[0]

    def create_client(self, login=ACTIONS_LOGIN, timeout=60) -> ForgeClient:
        return create_client(ForgeConfig(self.api_url, "acme/widgets", login), timeout)

    def inject_fault(self, *args, **options):
        self.faults.append(InjectedFault(*args, **options))

    @property
    def writes(self):
        return [call for call in self.calls if call.is_write]

    def handle_call(self, call):
        """Record `call`, and return (status code, headers, body)."""
        with self._lock:
            self.calls.append(call)
            self.before_request(call)
            self.detect_pushes()
            pending = (fault for fault in self.faults if fault.times)
            fault = next((fault for fault in pending if re.search(fault.match, str(call))), None)
            if fault is None:
                return self._execute_call(call)
            fault.times -= 1
            if fault.is_applied:
                self._execute_call(call)
            return fault.status_code, fault.headers, fault.body

    def _execute_call(self, call):
        if call.path == "/graphql":
            root = github_graphql.build_root(self, call.login)
            result = github_schemas.execute_query(call.body["query"], call.body["variables"], root)
            return 200, {}, result
        template, requires_admin, operation, parameters = _find_route(call)
        for name in ("api.github.com", OLDEST_ENTERPRISE_VERSION):
            check = github_schemas.load_description(name).check_request
            check(call.method, template, parameters, call.query, call.body)
        headers = {} if self.scopes is None else {"X-OAuth-Scopes": self.scopes}
        try:
            if requires_admin and call.login != "owner":
                raise HttpError(403, "Resource not accessible by integration")
            arguments = {k: v for k, v in parameters.items() if k not in ("owner", "repo")}
            status_code, fields = operation(self, call, **arguments)
        except HttpError as error:
            status_code, fields = error.status_code, {"message": error.message}
        if isinstance(fields, list):
            fields = self._select_page(call, fields, headers)
        description = github_schemas.load_description()
        body = description.build_response(call.method, template, status_code, fields)
        return status_code, headers, body

    def _select_page(self, call, items, headers):
        page_size, page_parameter = min(100, int(call.query.get("per_page", 30))), "page"
        if call.path.endswith("/activity"):
            page_parameter = "after"  # Only this endpoint uses cursors.
        page_number = int(call.query.get(page_parameter, 1))
        if page_number * page_size < len(items):
            query = urlencode(call.query | {page_parameter: page_number + 1})
            headers["Link"] = f'<{self.api_url}{call.path}?{query}>; rel="next"'
        return items[(page_number - 1) * page_size : page_number * page_size]


def _find_route(call):
    for method, template, requires_admin, operation in ROUTES:
        if method == call.method and (
            match := github_schemas.compile_path_pattern(template).fullmatch(call.path)
        ):
            parameters = {name: unquote(value) for name, value in match.groupdict().items()}
            return template, requires_admin, operation, parameters
    raise AssertionError(f"The GitHub stub has no route for {call}")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_request(self):
        stub, url = self.server.stub, urlsplit(self.path)
        request_body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = "/graphql" if url.path == "/api/graphql" else url.path.removeprefix("/api/v3")
        login = self.headers.get("Authorization", "").removeprefix("token ")
        call = RecordedRequest(
            self.command,
            path,
            dict(parse_qsl(url.query)),
            json.loads(request_body or "null"),
            login,
        )
        try:
            status_code, headers, body = stub.handle_call(call)
        except Exception:
            stub.mismatches.append(f"{call}\n{traceback.format_exc()}")
            status_code, headers, body = 400, {}, {"message": stub.mismatches[-1][-250:]}
        if not status_code:
            self.close_connection = True
            return
        content = b"" if body is None else json.dumps(body).encode()
        self.send_response_only(status_code)
        default_headers = {
            "Date": format_datetime(stub.get_time(), True),
            "Content-Length": len(content),
        }
        for name, value in (default_headers | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_DELETE = do_POST = do_PUT = do_PATCH = handle_request  # noqa: N815
