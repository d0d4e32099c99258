"""Caddy as an HTTPS reverse proxy on loopback, with a self-signed certificate."""

import base64
import hashlib
import json
import os
import socket
import subprocess
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from stubs.requirements import find_program
from tests.support.polling import wait_until

HOST = "council.localhost"
"""Chromium resolves each name under `localhost` to loopback."""


def find_free_ports(count):
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in listeners]
    for listener in listeners:
        listener.close()
    return ports


def _write_certificate(directory):
    """Write `key.pem` and `certificate.pem`, and return the base64 SHA-256 of the public key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name, day = x509.Name.from_rfc4514_string(f"CN={HOST}"), timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(HOST)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, der = serialization.Encoding.PEM, serialization.Encoding.DER
    (directory / "certificate.pem").write_bytes(certificate.public_bytes(pem))
    (directory / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    public = key.public_key().public_bytes(der, serialization.PublicFormat.SubjectPublicKeyInfo)
    return base64.b64encode(hashlib.sha256(public).digest()).decode()


@contextmanager
def run_tls_proxy(directory, port, upstream_port):
    """Proxy `port` to `upstream_port`. Yield the Chromium argument that trusts the certificate."""
    key_digest = _write_certificate(directory)
    proxy = {"handler": "reverse_proxy", "upstreams": [{"dial": f"127.0.0.1:{upstream_port}"}]}
    server = {
        "listen": [f"127.0.0.1:{port}"],
        "protocols": ["h1", "h2"],
        "automatic_https": {"disable": True},
        "tls_connection_policies": [{}],
        "routes": [{"handle": [proxy]}],
    }
    files = [{"certificate": "certificate.pem", "key": "key.pem"}]
    apps = {"http": {"servers": {"proxy": server}}, "tls": {"certificates": {"load_files": files}}}
    (directory / "caddy.json").write_text(json.dumps({"admin": {"disabled": True}, "apps": apps}))
    homes = dict.fromkeys(("HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME"), str(directory))
    command, log_path = [find_program("caddy"), "run", "--config=caddy.json"], directory / "log"
    with (
        log_path.open("w") as log,
        subprocess.Popen(command, cwd=directory, env=os.environ | homes, stderr=log) as process,
    ):
        try:
            wait_until(lambda: process.poll() or "serving initial" in log_path.read_text())
            assert process.poll() is None, log_path.read_text()
            yield f"--ignore-certificate-errors-spki-list={key_digest}"
        finally:
            process.kill()
