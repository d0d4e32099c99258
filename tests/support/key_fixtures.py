"""Fixtures for a private GnuPG home and a private ssh-agent."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.stock_tools import run_command


@pytest.fixture
def socket_directory():
    """A directory for Unix sockets, whose paths must be shorter than pytest's `tmp_path`."""
    with tempfile.TemporaryDirectory(prefix="c-", ignore_cleanup_errors=True) as directory:
        yield Path(directory)


@pytest.fixture
def gnupg_home(socket_directory, monkeypatch):
    if not shutil.which("gpg") and not os.environ.get("CI"):
        pytest.skip("needs gpg")
    monkeypatch.setenv("GNUPGHOME", str(socket_directory))
    (socket_directory / "gpg-agent.conf").write_text("s2k-count 65536\n")
    yield socket_directory
    run_command("gpgconf", "--homedir", socket_directory, "--kill", "all")


@pytest.fixture
def ssh_agent(socket_directory, monkeypatch):
    socket_path = socket_directory / "agent"
    environment = os.environ | {"SSH_ASKPASS": "false", "SSH_ASKPASS_REQUIRE": "force"}
    command = ["ssh-agent", "-D", "-a", socket_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as agent:
        agent.stdout.readline()
        monkeypatch.setenv("SSH_AUTH_SOCK", str(socket_path))
        yield
        agent.terminate()
