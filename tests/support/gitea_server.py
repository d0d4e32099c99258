"""A real Gitea on a free loopback port, with an account for each role.

Gitea does much of its work after it responds, so tests poll for the result.
"""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx2

from council.forge.client import ForgeClient
from council.forge.connect import create_client
from council.forge.remote_config import ForgeConfig
from stubs.requirements import find_program
from tests.support.polling import wait_until

NOBODY_UID = 65534
POLL_INTERVAL_SECONDS = 0.2
PASSWORD = "only-for-this-test-1"
CONFIG_TEMPLATE = """
RUN_MODE = prod
WORK_PATH = {home}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[api]
MAX_RESPONSE_ITEMS = 5
[queue]
TYPE = channel
[indexer]
ISSUE_INDEXER_TYPE = db
[picture]
DISABLE_GRAVATAR = true
ENABLE_FEDERATED_AVATAR = false
[cron.update_checker]
ENABLED = false
[oauth2]
ENABLED = false
[log]
LEVEL = warn
"""


class GiteaServer:
    def __init__(self, port, home):
        self.home = home
        self.host = f"127.0.0.1:{port}"
        self.api_url = f"http://{self.host}/api/v1"
        self.tokens = {}
        self.http = httpx2.Client(timeout=60)
        self._numbers = itertools.count(1)

    def is_up(self):
        try:
            return self.http.get(f"{self.api_url}/version").is_success
        except httpx2.TransportError:
            return False

    def send_request(self, login, method, path, **body):
        headers = {"Authorization": f"token {self.tokens[login]}"}
        return self.http.request(method, self.api_url + path, json=body or None, headers=headers)

    def create_account(self, login):
        if login != "owner":
            account = {"username": login, "email": f"{login}@example.invalid", "password": PASSWORD}
            response = self.send_request(
                "owner", "POST", "/admin/users", **account, must_change_password=False
            )
            response.raise_for_status()
        scopes = ["all"] if login == "owner" else ["write:repository", "write:issue", "read:user"]
        response = self.http.post(
            f"{self.api_url}/users/{login}/tokens",
            json={"name": "test", "scopes": scopes},
            auth=(login, PASSWORD),
        )
        self.tokens[login] = response.raise_for_status().json()["sha1"]

    def create_repository(self):
        return GiteaRepository(self, f"widgets-{next(self._numbers)}")


class GiteaRepository:
    """A repository that `owner` administers, and that `builder` and `gate` may write to."""

    def __init__(self, server, name):
        self.server, self.name = server, f"owner/{name}"
        response = server.send_request(
            "owner", "POST", "/user/repos", name=name, default_branch="main"
        )
        response.raise_for_status()
        for login in ("builder", "gate"):
            self.send_request("owner", "PUT", f"/collaborators/{login}", permission="write")

    def send_request(self, login, method, path, **body):
        return self.server.send_request(login, method, f"/repos/{self.name}{path}", **body)

    def get_clone_url(self, login="builder"):
        return f"http://{login}:{self.server.tokens[login]}@{self.server.host}/{self.name}.git"

    def create_client(self, login="gate") -> ForgeClient:
        return create_client(ForgeConfig(self.server.api_url, self.name, self.server.tokens[login]))

    def request_merge(self, login, number, method="merge", **options):
        """Merge through Gitea's API without Council, and return the response."""

        def try_merge():
            response = self.send_request(
                login, "POST", f"/pulls/{number}/merge", Do=method, **options
            )
            return None if "try again later" in response.text else response

        return wait_until(try_merge, interval=POLL_INTERVAL_SECONDS)


@contextmanager
def run_server():
    """Yield a running `GiteaServer`, and delete it afterwards."""
    # Gitea refuses to run as root, and no other user can access pytest's temporary directory.
    home = Path(tempfile.mkdtemp(prefix="council-gitea-"))
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [find_program("gitea"), "--config", home / "app.ini"]
    (home / "app.ini").write_text(CONFIG_TEMPLATE.format(home=home, port=port))
    options = {"cwd": home, "env": {"HOME": str(home), "PATH": os.environ["PATH"]}}
    if os.geteuid() == 0:
        command[0] = shutil.copy(command[0], home / "gitea")  # The checkout may be private too.
        for path in (home, home / "app.ini", home / "gitea"):
            os.chown(path, NOBODY_UID, NOBODY_UID)
        options |= {"user": NOBODY_UID, "group": NOBODY_UID, "extra_groups": []}
        options["env"] |= {"USER": "nobody", "PATH": os.defpath}
    with (home / "log").open("w") as log:
        process = subprocess.Popen([*command, "web"], stdout=log, stderr=log, **options)
    server = GiteaServer(port, home)
    try:
        wait_until(lambda: process.poll() is not None or server.is_up(), timeout=120)
        assert process.poll() is None, (home / "log").read_text()
        account = ["--username", "owner", "--password", PASSWORD, "--email", "o@example.invalid"]
        create = [*command, "admin", "user", "create", "--admin", *account]
        subprocess.run(create, check=True, capture_output=True, **options)
        for login in ("owner", "builder", "gate", "stranger"):
            server.create_account(login)
        yield server
    finally:
        server.http.close()
        process.kill()
        process.wait()
        shutil.rmtree(home, ignore_errors=True)
