"""A remote that stops responding is abandoned, and a slow one is not (R10)."""

import os
import socket
import subprocess
import sys
import time

import pytest

from council import Refused, Unsynced
from council.git import transport
from council.record.outbox import Outbox
from tests.support.record import list_entry_texts
from tests.support.scenario import CHARTER_LINE, run_git

# A fake ssh: runs the remote command locally, and relays its output in small, slow chunks.
SLOW_SSH = """
import os, subprocess, sys, time
server = subprocess.Popen(sys.argv[-1], shell=True, stdout=subprocess.PIPE)
while chunk := os.read(server.stdout.fileno(), 2000):
    os.write(1, chunk)
    time.sleep(0.1)
"""


@pytest.fixture
def silent_port():
    """A port whose connections are accepted by the kernel and never answered."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()[1]


@pytest.fixture
def team(create_council, monkeypatch):
    monkeypatch.setattr(transport, "IDLE_TIMEOUT_SECONDS", 1.5)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    team = create_council(remote=True)
    team.propose("one")
    team.skeptic.sync()
    return team


def set_remote_url(team, url, *options):
    run_git(team.get_clone_path("skeptic"), "remote", "set-url", *options, "origin", url)


@pytest.mark.parametrize("scheme", ["git", "http", "ssh"])
@pytest.mark.parametrize("options", [[], ["--push"]], ids=["fetch", "push"])
def test_r10_a_silent_remote_leaves_the_entry_saved(team, silent_port, scheme, options):
    set_remote_url(team, f"{scheme}://127.0.0.1:{silent_port}/project.git", *options)
    with pytest.raises(Unsynced, match="made no progress") as raised:
        team.object("one")
    assert raised.value.status == 4
    set_remote_url(team, team.remote, *options)
    assert team.skeptic.sync().sent == list(raised.value.ids)
    assert "objection" in team.list_reason_codes("one")


def test_r10_an_objection_survives_a_caller_that_kills_the_command(team):
    with socket.create_server(("127.0.0.1", 0)) as server:
        set_remote_url(team, f"git://127.0.0.1:{server.getsockname()[1]}/project.git")
        arguments = [
            "object",
            "one",
            "--line",
            CHARTER_LINE,
            "--reason=No way back.",
            "--as=skeptic",
        ]
        command = [
            sys.executable,
            "-m",
            "council",
            "-C",
            team.get_clone_path("skeptic"),
            *arguments,
        ]
        with subprocess.Popen(command) as process:
            server.settimeout(60)
            with server.accept()[0]:
                process.kill()
    set_remote_url(team, team.remote)
    team.skeptic.sync()
    assert "objection" in team.list_reason_codes("one")


def test_r10_a_slow_transfer_that_progresses_is_not_stopped(team, monkeypatch):
    team.builder.observe(os.urandom(45_000).hex())
    (team.root / "slow_ssh.py").write_text(SLOW_SSH)
    monkeypatch.setenv("GIT_SSH_COMMAND", f"{sys.executable} {team.root / 'slow_ssh.py'}")
    monkeypatch.setenv("GIT_SSH_VARIANT", "simple")
    set_remote_url(team, f"ssh://localhost{team.remote}")
    start = time.monotonic()
    assert team.skeptic.sync().received == 1
    assert time.monotonic() - start > transport.IDLE_TIMEOUT_SECONDS


def test_r10_a_slow_pre_push_hook_is_not_taken_for_a_silent_remote(team):
    team.install_pre_push_hook("builder", "exec sleep 3")
    assert team.propose("two").synced


def test_r10_a_write_that_the_fetch_makes_invalid_leaves_no_unsent_entry_or_draft(team):
    team.builder.withdraw("one")
    with pytest.raises(Refused, match="is closed"):
        team.skeptic.ratify("one")
    status = team.skeptic.status()
    assert (status.unsent, status.drafts) == ({}, [])


def test_r10_a_write_that_is_built_again_after_the_fetch_lands_once(team):
    team.builder.observe("First.")
    team.skeptic.observe("Second.")
    assert list_entry_texts(team.owner) == ["First.", "Second."]
    assert Outbox(team.skeptic.repo, "skeptic").list_names() == []
