import json
import os
import shutil
from contextlib import contextmanager

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect, sync_playwright

from council import Council
from council.cli import main
from stubs.advisor_answers import build_answer_step
from stubs.model_endpoint import StubModelServer
from stubs.requirements import skip_missing_requirement
from tests.conftest import isolate_environment
from tests.support.busy_council import create_busy_council, create_large_council

expect.set_options(timeout=30_000)


@contextmanager
def isolate_session(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        isolate_environment(tmp_path_factory.mktemp("home"), patch)
        yield patch


@pytest.fixture(scope="session")
def busy(tmp_path_factory):
    """The busy council, to read and not to write. Its site is at `busy.site`."""
    with (
        isolate_session(tmp_path_factory) as patch,
        StubModelServer(build_answer_step()) as model,
    ):
        for name, value in model.get_environment().items():
            patch.setenv(name, value)
        team = create_busy_council(tmp_path_factory.mktemp("busy"))
        team.site = team.root / "site"
        team.builder.site(team.site)
    yield team
    team.close_councils()


@pytest.fixture(scope="session")
def large(tmp_path_factory):
    """The large council. Its site is at `large.site`, and is not rebuilt after a write."""
    with isolate_session(tmp_path_factory):
        team = create_large_council(tmp_path_factory.mktemp("large"))
        team.site, team.council_home = team.root / "site", os.environ["COUNCIL_HOME"]
        team.builder.site(team.site)
    yield team
    team.close_councils()


@pytest.fixture
def writable_large(large, monkeypatch):
    """The large council, with its members' keys available."""
    monkeypatch.setenv("COUNCIL_HOME", large.council_home)
    return large


@pytest.fixture(scope="session")
def demo_site(tmp_path_factory):
    root = tmp_path_factory.mktemp("demo")
    with isolate_session(tmp_path_factory):
        result = CliRunner().invoke(main, ["demo", str(root / "story"), "--json"])
        assert result.exit_code == 0, result.output
        with Council.open(json.loads(result.stdout)["repository"]) as council:
            council.site(root / "under/a/path")
    return root / "under/a/path"


# Not for the whole session: the driver keeps an event loop running, which other tests would meet.
@pytest.fixture(scope="package")
def launch_browser():
    """Return a function that starts Chromium with the given command-line arguments."""
    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None) or skip_missing_requirement(
        "chromium"
    )
    with sync_playwright() as driver:
        yield lambda *args: driver.chromium.launch(executable_path=program, args=args)


@pytest.fixture(scope="package")
def browser(launch_browser):
    return launch_browser()


@pytest.fixture
def page(browser):
    """A tab whose console must stay free of errors, and which must ask nothing of other hosts."""
    tab, errors = browser.new_page(viewport={"width": 1200, "height": 800}), []

    def record_foreign_request(request):
        if not request.url.startswith(("file:", "http://127.0.0.1:")):
            errors.append(request.url)

    tab.errors = errors
    tab.on("console", lambda message: message.type == "error" and errors.append(message.text))
    tab.on("pageerror", lambda error: errors.append(str(error)))
    tab.on("request", record_foreign_request)
    yield tab
    seen = list(errors)
    tab.context.close()
    assert seen == []
