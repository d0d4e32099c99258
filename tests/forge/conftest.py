import time
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest

from council.forge import http
from stubs.github_server import GitHubStubServer
from stubs.github_state import ACTIONS_LOGIN
from stubs.requirements import run_git
from tests.support import gitea_server as gitea
from tests.support.hosted_scenario import INSTALL_SOURCE, HostedScenario
from tests.support.polling import wait_until


@pytest.fixture(autouse=True)
def isolate_home(private_home, monkeypatch):
    """Isolate `Path.home`, because `doctor` reads ~/.ssh."""
    monkeypatch.setattr(Path, "home", lambda: private_home)
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)  # It makes a write dispatch the gate.


@pytest.fixture
def sleep_durations(monkeypatch):
    """Replace the HTTP client's `sleep`, and return the list of requested durations."""
    durations = []
    clock = SimpleNamespace(
        sleep=durations.append, monotonic=lambda: time.monotonic() + sum(durations)
    )
    monkeypatch.setattr(http, "time", clock)
    return durations


@pytest.fixture
def github(tmp_path, sleep_durations):
    """The GitHub stub, with the branches `main` and `topic` and no council."""
    run_git(tmp_path, "init", "--bare", "--initial-branch=main", "bare")
    bare, parents = tmp_path / "bare", []
    for branch in ("main", "topic"):
        commit = run_git(
            bare, "commit-tree", run_git(bare, "mktree", stdin=""), *parents, "-m", branch
        )
        run_git(bare, "branch", branch, commit)
        parents = ["-p", commit]
    with GitHubStubServer(bare) as server:
        yield server


@pytest.fixture(scope="session")
def gitea_server():
    with gitea.run_server() as server:
        yield server


@pytest.fixture
def create_github_council(tmp_path, monkeypatch, sleep_durations):
    """Return a factory for a council on the stub `team.github`. Members use `builder`'s token."""
    bare = tmp_path / "acme/widgets.git"
    run_git(tmp_path, "init", "--bare", "--initial-branch=main", bare)
    with GitHubStubServer(bare) as github, ExitStack() as stack:

        def create_team(
            settings="window: 0s", protect=True, install_from=INSTALL_SOURCE, **options
        ):
            tokens = {"owner": "owner", "builder": "builder", "gate": ACTIONS_LOGIN}
            options |= {"settings": settings, "install_from": install_from}
            team = HostedScenario(
                tmp_path, str(bare), github.api_url, tokens, monkeypatch, **options
            )
            stack.callback(team.close_councils)
            team.github = github
            if protect:
                team.set_up_forge()
            return team

        yield create_team


@pytest.fixture
def create_gitea_council(gitea_server, tmp_path, monkeypatch):
    """Return a factory for a council in the real Gitea repository `team.gitea`."""
    with ExitStack() as stack:

        def create_team(install_from=INSTALL_SOURCE, settings="window: 0s", protect=True):
            repository, server = gitea_server.create_repository(), gitea_server
            options = {"settings": settings, "install_from": install_from}
            team = HostedScenario(
                tmp_path,
                repository.get_clone_url(),
                server.api_url,
                server.tokens,
                monkeypatch,
                **options,
            )
            stack.callback(team.close_councils)
            team.gitea = repository
            wait_until(lambda: not repository.send_request("owner", "GET", "").json()["empty"])
            if protect:
                team.set_up_forge()
            return team

        yield create_team
