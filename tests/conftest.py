import itertools
import os

import pygit2
import pytest
from pygit2.enums import ConfigLevel

from tests.support.scenario import Scenario

pytest_plugins = ["tests.support.key_fixtures", "tests.support.model_fixtures"]


@pytest.fixture(autouse=True)
def private_home(tmp_path_factory, monkeypatch):
    """No test sees the user's own keys, tokens or git settings."""
    return isolate_environment(tmp_path_factory.mktemp("home"), monkeypatch)


def isolate_environment(home, monkeypatch):
    """Point Council, git and libgit2 at the directory `home`, and return it."""
    for name in list(os.environ):
        if name.startswith(("COUNCIL_", "GIT_", "GH_", "GITHUB_", "OPENAI_", "SSH_AUTH")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("COUNCIL_HOME", str(home / "council"))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(home / ".gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    for level in (ConfigLevel.GLOBAL, ConfigLevel.XDG, ConfigLevel.SYSTEM):
        pygit2.settings.search_path[level] = str(home)
    return home


@pytest.fixture
def create_council(tmp_path):
    """Return a factory: `create_council(remote=True, hook=True, settings="window: 1h")`."""
    scenarios, counter = [], itertools.count()

    def create_council(**options):
        scenarios.append(Scenario(tmp_path / f"council-{next(counter)}", **options))
        return scenarios[-1]

    yield create_council
    for scenario in scenarios:
        scenario.close_councils()


@pytest.fixture
def team(create_council):
    """An owner and three seats in one repository, with no remote."""
    return create_council()
