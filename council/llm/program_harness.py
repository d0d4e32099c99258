"""The base class of harnesses that run a program, and the helpers that presets share."""

import json
import os
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from council import jsonc
from council.errors import BadInput
from council.llm import process
from council.llm.harness import MAX_OUTPUT_BYTES, Harness, HarnessError, Reply, Request, Usage
from council.protocol.front_matter import decode_text

# Replaces an agent program's own system prompt, which is long and describes tools that are off.
SYSTEM_PROMPT = "Answer the request from its text alone. You cannot read files or run commands."

# A harness only answers, so it gets neither the repository's location nor any credential to sign or
# push.
_EXCLUDED_ENV_PREFIXES = (
    "COUNCIL_",
    "GIT_",
    "GITHUB_",
    "GH_TOKEN",
    "GITEA_TOKEN",
    "ACTIONS_",
    "SSH_AUTH_SOCK",
    "OLDPWD",
)


class Invocation(Struct):
    """One run of a program. `directory` is private, and is deleted after the run."""

    request: Request
    command: tuple[str, ...]
    directory: Path
    env: dict[str, str]
    stdin: str
    schema_path: Path | None = None

    @property
    def working_directory(self) -> Path:
        """An empty subdirectory of `directory`."""
        return self.directory / "work"

    def write_file(self, name: str, text: str) -> Path:
        """Write `text` to the relative path `name` in `directory`, and return the full path."""
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
        return path

    def link_files(self, subdirectory: str, targets: Iterable[Path]) -> Path:
        """Create `subdirectory` with a symbolic link to each of `targets`, and return its path."""
        path = self.directory / subdirectory
        path.mkdir(parents=True, exist_ok=True)
        for target in targets:
            (path / target.name).symlink_to(target.absolute())
        return path

    def run_command(
        self, arguments: Iterable[str], max_output_bytes: int = MAX_OUTPUT_BYTES
    ) -> tuple[str, str]:
        """Run `command` with `arguments`, and return its stdout and the tail of its stderr."""
        return process.run_program(
            [*self.command, *arguments],
            self.stdin,
            self.working_directory,
            self.env,
            self.request.raise_if_stopped,
            max_output_bytes,
        )


class ProgramHarness(Harness, frozen=True, kw_only=True):
    """Any command that reads the prompt on stdin and prints its answer."""

    command: tuple[str, ...]

    def send_request(self, request: Request) -> Reply:
        # In the repository, an agent would load instructions and hooks that a proposer can write.
        with tempfile.TemporaryDirectory(prefix="council-", ignore_cleanup_errors=True) as name:
            invocation = self._create_invocation(request, Path(name))
            try:
                stdout, stderr = invocation.run_command(self.prepare_invocation(invocation))
            except process.ExitStatusError as failure:
                failure.diagnostic = self.parse_error(failure.stdout) or failure.diagnostic
                raise
        reply = self.parse_output(stdout)
        return replace(reply, usage=reply.usage + self.parse_stderr_usage(stderr))

    def prepare_invocation(self, invocation: Invocation) -> list[str]:
        """Set the files, `env` and `stdin` of `invocation`, and return the program's arguments."""
        return []

    def parse_output(self, output: str) -> Reply:
        """Return the reply in the program's stdout. Raise `HarnessError` if it holds none."""
        return Reply(output)

    def parse_error(self, output: str) -> str:
        """Return the error message in the stdout of a failed run, or an empty string."""
        return ""

    def parse_stderr_usage(self, stderr: str) -> Usage:
        """Return the token counts of a program that reports them on stderr."""
        return Usage()

    def _create_invocation(self, request: Request, directory: Path) -> Invocation:
        env = {
            key: value
            for key, value in os.environ.items()
            if not key.startswith(_EXCLUDED_ENV_PREFIXES)
        }
        invocation = Invocation(request, self.command, directory, env, request.prompt)
        invocation.working_directory.mkdir()
        env |= {"PWD": str(invocation.working_directory), "NO_COLOR": "1"}
        if request.schema:
            invocation.schema_path = invocation.write_file(
                "schema.json", json.dumps(request.schema)
            )
            env["COUNCIL_SCHEMA"] = str(invocation.schema_path)
        return invocation


def format_option(flag: str, value: object) -> list[str]:
    """Return `flag` and `value` as arguments, or no arguments if `value` is empty."""
    return [flag, str(value)] if value else []


def get_config_directory(variable: str, default_name: str = "") -> Path:
    """Return the directory in the environment `variable`, or else `default_name` under HOME."""
    return Path(os.environ.get(variable) or Path.home() / default_name)


def read_user_settings(path: Path) -> dict[str, Any]:
    """Return a program's JSON settings, empty if `path` is absent. Raise if it is invalid."""
    try:
        text = decode_text(path.read_bytes(), path.name)
        settings = jsonc.parse_document(text.strip() or "{}")
        return msgspec.convert(settings, dict[str, Any])
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, BadInput) as error:
        message = "The program's settings file cannot be read as a JSON object."
        advice = f"Correct the program's {path.name}."
        raise HarnessError("harness-failed", message, advice, f"{path}: {error}") from None


def build_reply(text: str, usage_by_model: dict[str, Usage]) -> Reply:
    """Return a reply with the total usage, attributed to the model with the most output tokens.

    Agent programs delegate minor requests to a smaller model.
    """
    model = max(usage_by_model, key=lambda name: usage_by_model[name].output_tokens, default="")
    return Reply(text, model, sum(usage_by_model.values(), Usage()))


def decode_output[T](decode: Callable[[str], T], output: str) -> T:
    """Return `decode(output)`. Raise `HarnessError` if `output` has another format."""
    try:
        return decode(output)
    except msgspec.DecodeError, RecursionError:
        raise build_no_result_error(output) from None


def build_no_result_error(diagnostic: str) -> HarnessError:
    """Return the error for a program that exited with status 0 and no answer."""
    advice = (
        "Run the harness's command in a terminal, and check that it is signed in and up to date."
    )
    return HarnessError("harness-failed", "The program reported no result.", advice, diagnostic)
