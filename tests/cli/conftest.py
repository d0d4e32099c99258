import pytest

from tests.support.cli_runner import CouncilShell


@pytest.fixture
def shell(team):
    return CouncilShell(team)


@pytest.fixture
def remote_shell(create_council):
    return CouncilShell(create_council(remote=True))
