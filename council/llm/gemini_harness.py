"""The preset for Gemini CLI."""

import json
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from council.llm.harness import Reply, Usage, build_tool_call_error
from council.llm.program_harness import (
    SYSTEM_PROMPT,
    Invocation,
    ProgramHarness,
    build_no_result_error,
    build_reply,
    decode_output,
    format_option,
    get_config_directory,
    read_user_settings,
)

_CREDENTIAL_FILES = ("oauth_creds.json", "google_accounts.json", "gemini-credentials.json")
_INHERITED_SETTINGS = {"security": "auth", "model": "name"}
_SETTINGS: dict[str, Any] = {
    # The API is reported to reject an empty tool list. This tool sees only an empty directory.
    "tools": {"core": ["list_directory"]},
    "skills": {"enabled": False},
    "experimental": {"enableAgents": False},
    # Parents of the temporary directory are shared with other users.
    "context": {"memoryBoundaryMarkers": [], "includeDirectoryTree": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "privacy": {"usageStatisticsEnabled": False},
}


class _Tokens(Struct):
    prompt: int = 0
    candidates: int = 0
    thoughts: int = 0


class _ModelStats(Struct):
    tokens: _Tokens
    roles: dict[str, object] = {}

    def to_usage(self) -> Usage:
        return Usage(self.tokens.prompt, self.tokens.candidates + self.tokens.thoughts)


class _ToolStats(Struct, rename="camel"):
    total_calls: int = 0
    by_name: dict[str, object] = {}


class _Stats(Struct):
    models: dict[str, _ModelStats] = {}
    tools: _ToolStats = field(default_factory=_ToolStats)


class _Result(Struct):
    response: str
    stats: _Stats = field(default_factory=_Stats)
    error: object = None


class GeminiHarness(ProgramHarness, frozen=True, kw_only=True):
    command: tuple[str, ...] = ("gemini",)
    context: int = 150_000

    def prepare_invocation(self, invocation: Invocation) -> list[str]:
        _copy_authentication(get_config_directory("GEMINI_CLI_HOME"), invocation)
        # In plain input, `@name` attaches a file and rewrites the text around each other `@`. The
        # text after a custom command is sent verbatim.
        invocation.write_file(".gemini/commands/answer.toml", 'prompt = "The request follows."\n')
        invocation.stdin = f"/answer\n{invocation.stdin}"
        invocation.env |= {
            # Hides the user's instructions, hooks and servers, and receives the saved chat.
            "GEMINI_CLI_HOME": str(invocation.directory),
            "GEMINI_SYSTEM_MD": str(invocation.write_file("system.md", SYSTEM_PROMPT)),
            "GEMINI_CLI_TRUST_WORKSPACE": "true",  # Required in a new directory. This one is empty.
            "GEMINI_CLI_NO_RELAUNCH": "true",  # Saves a second start, with a larger heap.
        }
        return [
            *("--output-format", "json", "--extensions", "none"),
            *("--allowed-mcp-server-names", "none"),  # The system settings may add servers too.
            *format_option("--model", self.model),
        ]

    def parse_output(self, output: str) -> Reply:
        result = decode_output(msgspec.json.Decoder(_Result).decode, output)
        if result.error:
            raise build_no_result_error(str(result.error))
        usage_by_model = {name: model.to_usage() for name, model in result.stats.models.items()}
        reply = build_reply(result.response, usage_by_model)
        if result.stats.tools.total_calls:
            raise build_tool_call_error(result.stats.tools.by_name, reply.usage)
        # The model that routes a request may write more than the one that answers it.
        main_models = [name for name, model in result.stats.models.items() if "main" in model.roles]
        return replace(reply, model=main_models[-1]) if main_models else reply


def _copy_authentication(user_home: Path, invocation: Invocation) -> None:
    """Create `.gemini` for `invocation`, with the credentials and model from `user_home`."""
    source = user_home / ".gemini"
    user_settings = read_user_settings(source / "settings.json")
    inherited = {
        section: {key: values[key]}
        for section, key in _INHERITED_SETTINGS.items()
        if isinstance(values := user_settings.get(section), dict) and key in values
    }
    invocation.write_file(".gemini/settings.json", json.dumps(_SETTINGS | inherited))
    invocation.link_files(".gemini", filter(Path.exists, map(source.joinpath, _CREDENTIAL_FILES)))
    # The program loads the nearest `.env` above its working directory, so one must exist here.
    if env_file := next(filter(Path.is_file, (source / ".env", user_home / ".env")), None):
        invocation.link_files(".gemini", [env_file])
    else:
        invocation.write_file(".gemini/.env", "")
