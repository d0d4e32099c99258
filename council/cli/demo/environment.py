"""The demo's environment: a remote, a clone for each member, and temporary keys."""

import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import click

from council.cli.main import INTERRUPTED_STATUS, main
from council.cli.output import print_line, print_paragraph, style_text
from council.errors import BadInput, Unfinished

# The user's own identity, tokens and git settings must not affect the demo.
USER_VARIABLE_PREFIXES = (
    "COUNCIL_",
    "GIT_",
    "GH_",
    "GITHUB_",
    "GITEA_",
    "FORGEJO_",
    "OPENAI_",
    "SSH_AUTH",
)


class DemoEnvironment:
    """The directory `root`, and methods that run commands in it as a member."""

    def __init__(self, root: Path, pause_between_chapters: bool) -> None:
        self.root, self.remote, self.home = root, root / "remote.git", root / "home"
        self._pause_between_chapters, self._chapter_count = pause_between_chapters, 0

    @classmethod
    @contextmanager
    def create_isolated(
        cls, directory: Path | None, pause_between_chapters: bool = False
    ) -> Iterator[Self]:
        """Yield an environment in `directory`, or in a temporary one, with `os.environ` isolated.

        Raise `BadInput` if `directory` exists and is not an empty directory.
        """
        if (
            directory
            and directory.exists()
            and (not directory.is_dir() or any(directory.iterdir()))
        ):
            advice = "Name a new directory, or none for a temporary one."
            raise BadInput("not-empty", f"{directory} is not an empty directory.", advice)
        root = (directory or Path(tempfile.mkdtemp(prefix="council-demo-"))).resolve()
        root.mkdir(parents=True, exist_ok=True)
        environment, saved_variables = cls(root, pause_between_chapters), dict(os.environ)
        for name in saved_variables:
            if name.startswith(USER_VARIABLE_PREFIXES) and name not in (
                "COUNCIL_DEBUG",
                "GIT_EXEC_PATH",
            ):
                del os.environ[name]
        os.environ.update(
            COUNCIL_HOME=str(environment.home),
            GIT_CONFIG_GLOBAL=os.devnull,
            GIT_CONFIG_NOSYSTEM="1",
        )
        try:
            yield environment
        finally:
            os.environ.clear()
            os.environ.update(saved_variables)

    def get_clone_path(self, member: str) -> Path:
        return self.root / member

    def start_chapter(self, title: str, narration: str) -> None:
        """Print the numbered `title` and `narration`, after a key press if pauses are on."""
        if self._pause_between_chapters and self._chapter_count:
            click.pause("Press a key to continue.", err=True)
        if self._chapter_count:
            print_line()
        self._chapter_count += 1
        print_line(style_text(f"{self._chapter_count}. {title}", "bold"))
        print_paragraph(narration)

    def run_council(self, member: str, command_line: str, expected_status: int = 0) -> None:
        """Print and run a command as `member`. Raise `Unfinished` on an unexpected status."""
        self._print_prompt(member, f"council {command_line}")
        identity = ["--as", member, *(["--key", "../owner.key"] if member == "owner" else [])]
        try:
            main.main(
                ["-C", str(self.get_clone_path(member)), *shlex.split(command_line), *identity]
            )
        except SystemExit as exit_request:
            if exit_request.code == INTERRUPTED_STATUS:
                raise click.Abort from None
            _check_exit_status(f"council {command_line}", exit_request.code, expected_status)

    def run_git(self, member: str, command_line: str, expected_status: int = 0) -> None:
        """Print and run a git command, then its stderr. Raise as `run_council` does."""
        self._print_prompt(member, f"git {command_line}")
        process = _spawn_git(self.get_clone_path(member), shlex.split(command_line))
        for stderr_line in process.stderr.splitlines():
            print_line(stderr_line.rstrip())
        _check_exit_status(f"git {command_line}", process.returncode, expected_status)

    def run_git_silently(self, directory_name: str, *arguments: str) -> str:
        """Return git's stdout in a subdirectory of `root`. Raise `Unfinished` if git fails."""
        process = _spawn_git(self.root / directory_name, list(arguments))
        _check_exit_status(f"git {arguments[0]}", process.returncode, 0, process.stderr)
        return process.stdout.strip()

    def commit_files(self, member: str, message: str, files: dict[str, str]) -> None:
        """Write `files`, a mapping of path to text, in the clone of `member`, and commit them."""
        for name, text in files.items():
            path = self.get_clone_path(member) / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8", newline="\n")
        self.run_git_silently(member, "add", "--", *files)
        self.run_git_silently(member, "commit", "--message", message)

    def _print_prompt(self, member: str, command_line: str) -> None:
        print_line()
        pieces = re.split(r" (?=--)", command_line)
        lines = [pieces[0]]
        for piece in pieces[1:]:
            fits = len(member) + len(lines[-1]) + len(piece) < 75
            lines[-1:] = [f"{lines[-1]} {piece}"] if fits else [f"{lines[-1]} \\", f"    {piece}"]
        print_line(style_text(member, "member"), "$ ", style_text(lines[0], "command"))
        for continuation in lines[1:]:
            print_line(style_text(continuation, "command"))


def _spawn_git(directory: Path, arguments: list[str]) -> subprocess.CompletedProcess[str]:
    identity_options = [
        "-c",
        f"user.name={directory.name}",
        "-c",
        f"user.email={directory.name}@demo.invalid",
    ]
    return subprocess.run(
        ["git", *identity_options, *arguments],
        cwd=directory,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )


def _check_exit_status(command: str, actual: object, expected: int, stderr: str = "") -> None:
    if actual != expected:
        message = f"In the demo, `{command}` exited with {actual}, expected {expected}. {stderr}"
        raise Unfinished("demo", message.strip(), "Report it, with the output above.")
