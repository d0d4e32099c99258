"""`init`, and what differs at a terminal: questions, colour and progress."""

import os
import pty
import subprocess
import sys

import pytest
from click.testing import CliRunner

from council import Council
from council.cli import main
from council.cli.output import ProgressIndicator
from council.signing.signers import create_key
from tests.support.scenario import run_git

INIT_ARGUMENTS = ["init", "--overseer", "owner=../key", "--seat", "builder"]


def run_in_terminal(directory, *arguments, keystrokes="", **env):
    """Run `council` on a pseudo-terminal, and return its exit status and its output."""
    master_fd, slave_fd = pty.openpty()
    with subprocess.Popen(
        [sys.executable, "-m", "council", *arguments],
        cwd=directory,
        env=os.environ | {"TERM": "xterm", "NO_COLOR": "", "COLUMNS": "60"} | env,
        stdin=slave_fd,
        stdout=slave_fd,
        stderr=slave_fd,
    ) as process:
        os.close(slave_fd)
        os.write(master_fd, keystrokes.encode() + b"\x04")
        screen = b""
        try:
            while chunk := os.read(master_fd, 4096):
                screen += chunk
        except OSError:  # Linux reports EOF on a pseudo-terminal as EIO.
            pass
    os.close(master_fd)
    return process.returncode, screen.decode()


@pytest.fixture
def project(tmp_path):
    run_git(tmp_path, "init", "--initial-branch=main", "project")
    create_key(tmp_path / "key", "owner", False)
    return tmp_path / "project"


def test_bare_init_asks_its_questions_and_again_for_an_unusable_key(project):
    status, screen = run_in_terminal(
        project, "init", keystrokes="\n../nothing\n../key\none two\n2h\n\n"
    )
    assert status == 0, screen
    assert screen.count("Your key") == 2
    assert "git push origin council" in screen
    with Council.open(project) as council:
        assert [member.name for member in council.roster().members] == ["owner", "one", "two"]
        assert council.get_state().charter.window == 7200


def test_init_that_is_declined_writes_nothing(project, private_home):
    status, _ = run_in_terminal(project, "init", keystrokes="\n../key\n\n\nn\n")
    assert status == 130
    assert run_git(project, "for-each-ref") == ""
    assert not (private_home / "council").exists()


def test_init_asks_nothing_without_a_terminal(project):
    result = CliRunner().invoke(main, ["-C", str(project), "init"], input="owner\n../key\n")
    assert result.exit_code == 2
    assert "--overseer NAME=KEY" in result.stderr


def test_init_refuses_a_misspelt_setting(project, private_home):
    (project / "charter.md").write_text("---\nwindw: 1h\n---\n# Ours\n\nBe careful.\n")
    result = CliRunner().invoke(main, ["-C", str(project), *INIT_ARGUMENTS])
    assert result.exit_code == 2
    assert "`windw`" in result.stderr
    assert "`window`" in result.stderr
    assert run_git(project, "for-each-ref") == ""
    assert not (private_home / "council").exists()


def test_init_accepts_a_charter_without_settings(project):
    (project / "charter.md").write_text("# Ours\n\nBe careful.\n")
    assert CliRunner().invoke(main, ["-C", str(project), *INIT_ARGUMENTS]).exit_code == 0
    assert (
        CliRunner().invoke(main, ["-C", str(project), "charter"]).stdout
        == "# Ours\n\nBe careful.\n"
    )


def test_colour_and_wrapping_appear_only_on_a_terminal(team):
    team.propose("cache")
    assert "\x1b[33mWaiting" in run_in_terminal(team.path, "gate", "cache")[1]
    plain = run_in_terminal(team.path, "gate", "cache", NO_COLOR="1")[1]
    assert "\x1b" not in plain
    assert max(map(len, plain.splitlines())) <= 60
    piped = CliRunner().invoke(main, ["-C", str(team.path), "gate", "cache"]).stdout
    assert "\x1b" not in piped
    assert len(piped.splitlines()) < len(plain.splitlines())


@pytest.mark.parametrize(("answer", "status"), [("y", 0), ("n", 2)])
def test_a_later_revision_is_confirmed_at_the_terminal(team, answer, status):
    team.propose("cache")
    team.commit_files("cache", {"more.txt": "more\n"})
    revision = team.builder.revise("cache")
    exit_status, screen = run_in_terminal(
        team.path, "ratify", "cache", "--as", "reviewer", keystrokes=f"{answer}\n"
    )
    assert f"revision 2, {revision.id[:10]}. Have you read it?" in screen
    assert exit_status == status
    assert team.owner.log(limit=1).entries[0].kind == ("revision" if status else "ratification")


def test_progress_is_delayed_and_stays_off_standard_output(capsys, monkeypatch):
    clock = iter([0, 0.1, 1, 2, 7, 8])
    monkeypatch.setattr("council.cli.output.monotonic", lambda: next(clock))
    progress = ProgressIndicator()
    for step in (1, 2, 3, 4, 5):
        progress("Verifying", step * 1000, 5000)
    assert capsys.readouterr() == ("", "Verifying 2,000 of 5,000\nVerifying 4,000 of 5,000\n")
