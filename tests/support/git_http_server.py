"""A host on loopback: git's own `http-backend`, over HTTP or HTTPS, and static files."""

import os
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from stubs.requirements import find_program


class _Handler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        if "/info/refs" in self.path:
            self._run_backend()
        else:
            super().do_GET()

    def do_POST(self):
        self._run_backend()

    def _run_backend(self):
        self.server.is_answering.wait()
        if self.server.error_status:
            self.send_error(self.server.error_status)
            return
        path, _, query = self.path.partition("?")
        variables = {
            "GIT_PROJECT_ROOT": self.directory,
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        output = subprocess.run(
            ["git", "http-backend"],
            input=self.rfile.read(int(self.headers.get("Content-Length", 0))),
            env=os.environ | variables,
            capture_output=True,
        ).stdout
        length = len(output.partition(b"\r\n\r\n")[2])
        with suppress(OSError):  # The client has timed out.
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n%s" % (length, output))


def create_certificate(directory):
    """Write a self-signed certificate for 127.0.0.1, and return its path and its key's."""
    certificate, key = directory / "certificate.pem", directory / "key.pem"
    command = [find_program("openssl"), "req", "-x509", "-nodes", "-subj", "/CN=127.0.0.1"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key


@contextmanager
def serve_repositories(directory, certificate_files=None):
    """Serve each `*.git` under `directory` for fetching, and the other files. Yield the server.

    Clear its `is_answering` to stall git's requests, or set `error_status` to fail them.
    """
    handler = partial(_Handler, directory=directory)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if certificate_files:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate_files)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        server.url = f"http{'s' if certificate_files else ''}://127.0.0.1:{server.server_port}"
        server.is_answering, server.error_status = threading.Event(), None
        server.is_answering.set()
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.is_answering.set()
            server.shutdown()
