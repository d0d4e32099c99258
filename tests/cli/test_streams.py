"""The exit status of real processes whose standard streams are closed, full or broken."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from council.cli import main
from council.cli.context import QUERY_COMMANDS
from tests.support.record import list_entry_texts
from tests.support.votes import complete_vote, convene_question

NEEDS_DEV_FULL = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
UNWRITABLE_STDOUT = [pytest.param(">/dev/full", marks=NEEDS_DEV_FULL), ">&-"]


def run_shell(team, command_line, stdout=subprocess.PIPE):
    command = ["sh", "-c", f'exec "$0" -P -m council {command_line}', sys.executable]
    process = subprocess.run(
        command, cwd=team.path, stdout=stdout, stderr=subprocess.PIPE, text=True, timeout=60
    )
    assert "Traceback" not in process.stderr and "Exception ignored" not in process.stderr, (
        process.stderr
    )
    return process


@pytest.fixture
def broken_pipe():
    read_end, write_end = os.pipe()
    os.close(read_end)
    yield write_end
    os.close(write_end)


@pytest.mark.parametrize(
    "redirection",
    [
        *UNWRITABLE_STDOUT,
        pytest.param("--json >/dev/full 2>/dev/full", marks=NEEDS_DEV_FULL),
        "<&-",
        "2>&-",
        "<&- >&- 2>&-",
    ],
)
def test_a_recorded_write_exits_0(team, redirection):
    process = run_shell(team, f"observe Recorded --as builder {redirection}")
    assert (process.returncode, list_entry_texts(team.owner)) == (0, ["Recorded"])
    assert "error" not in process.stderr


@pytest.mark.parametrize("redirection", UNWRITABLE_STDOUT)
def test_an_unsent_write_exits_4(create_council, redirection):
    team = create_council(remote=True)
    run_shell(team, "sync")
    Path(team.remote).rename(team.root / "moved.git")
    process = run_shell(team, f"observe Saved --as builder --json {redirection}")
    assert process.returncode == 4
    assert "is saved here" in process.stderr


@pytest.mark.parametrize("redirection", UNWRITABLE_STDOUT)
@pytest.mark.parametrize(
    "command_line",
    ["--help", "observe --help", "--version", "log --json", "schedule list", "serve --port 0"],
)
def test_a_read_with_lost_output_exits_3(team, command_line, redirection):
    process = run_shell(team, f"{command_line} {redirection}")
    assert process.returncode == 3
    assert "Could not write to standard output" in process.stderr


def test_printing_an_existing_receipt_is_a_read(team):
    complete_vote(team, convene_question(team, slug="ship").id, "approve", "approve", "approve")
    assert run_shell(team, "close ship --as skeptic >&-").returncode == 3


@pytest.mark.parametrize(
    "command_line", ["--help", "log", "log --json", "observe Text --as builder"]
)
def test_a_broken_pipe_is_not_an_error(team, broken_pipe, command_line):
    process = run_shell(team, command_line, stdout=broken_pipe)
    assert (process.returncode, process.stderr) == (0, "")


@pytest.mark.parametrize("redirection", [*UNWRITABLE_STDOUT, "", "<&- >&- 2>&-"])
def test_a_blocked_gate_exits_1(team, broken_pipe, redirection):
    team.propose("cache")
    team.object("cache")
    assert run_shell(team, f"gate cache {redirection}", stdout=broken_pipe).returncode == 1


@pytest.mark.parametrize(
    "redirection", [pytest.param("2>/dev/full", marks=NEEDS_DEV_FULL), "2>&-", "2>&1"]
)
def test_an_unprintable_error_keeps_its_status(team, broken_pipe, redirection):
    assert run_shell(team, f"show absent {redirection}", stdout=broken_pipe).returncode == 2


def test_text_from_closed_stdin_is_bad_input(team):
    process = run_shell(team, "observe - --as builder <&-")
    assert (process.returncode, list_entry_texts(team.owner)) == (2, [])
    assert "cannot read standard input" in process.stderr


def test_closed_descriptors_are_not_reused(team):
    script = (
        "import atexit, os\n"
        "from council.cli import main\n"
        "def is_null(fd): return os.path.samestat(os.fstat(fd), os.stat(os.devnull))\n"
        "atexit.register(lambda: os._exit(42 if all(map(is_null, range(3))) else 1))\n"
        "main()"
    )
    command = ["sh", "-c", 'exec "$0" -P -c "$1" status <&- >&- 2>&-', sys.executable, script]
    assert subprocess.run(command, cwd=team.path).returncode == 42


def test_each_query_command_exists():
    for name in QUERY_COMMANDS:
        command = main
        for word in name.split():
            command = command.get_command(None, word)
        assert command.callback
