"""The preset for Codex."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from council.llm.harness import HarnessError, Reply, Usage, build_tool_call_error
from council.llm.program_harness import (
    SYSTEM_PROMPT,
    Invocation,
    ProgramHarness,
    build_no_result_error,
    decode_output,
    format_option,
    get_config_directory,
)

_DISABLED_FEATURES = (
    *("shell_tool", "unified_exec", "view_image", "image_generation", "browser_use"),
    *("computer_use", "apps", "plugins", "hooks", "multi_agent", "goals", "sleep_tool"),
    *("shell_snapshot", "statsig_gates"),
)
_CONFIG: dict[str, object] = {
    "web_search": "disabled",
    "agents.enabled": False,
    "tools.experimental_request_user_input.enabled": False,
    "skills.bundled.enabled": False,
    "skills.include_instructions": False,
    "project_root_markers": [],  # Parents of the temporary directory are shared with other users.
    "include_permissions_instructions": False,
    "include_environment_context": False,
    "analytics.enabled": False,  # The user's own opt-out is in the configuration that is ignored.
    **{f"features.{name}": False for name in _DISABLED_FEATURES},
}
# `exec` and `apply_patch` have no setting: the model's entry in the catalog enables them.
_MODEL_OVERRIDES: dict[str, object] = {
    "tool_mode": None,
    "apply_patch_tool_type": None,
    "experimental_supported_tools": [],
    "supports_search_tool": False,
}
_MAX_CATALOG_BYTES = 32_000_000
_NON_TOOL_ITEM_TYPES = ("agent_message", "reasoning", "error")


class _Catalog(Struct):
    models: list[dict[str, Any]]


class _Item(Struct):
    type: str = ""
    text: str = ""
    tool: str = ""


class _Error(Struct):
    message: str = ""


class _Event(Struct):
    type: str
    item: _Item | None = None
    error: _Error | None = None
    usage: Usage = Usage()


class CodexHarness(ProgramHarness, frozen=True, kw_only=True):
    command: tuple[str, ...] = ("codex",)
    context: int = 150_000

    def prepare_invocation(self, invocation: Invocation) -> list[str]:
        _isolate_home(invocation)
        config = _CONFIG | {
            "model_catalog_json": str(_write_catalog(invocation)),
            "model_instructions_file": str(invocation.write_file("system.md", SYSTEM_PROMPT)),
        }
        return [
            *("exec", "--json", "--ephemeral", "--skip-git-repo-check"),
            *("--sandbox", "read-only", "--ignore-user-config"),
            # These JSON values are also valid TOML.
            *(f"--config={key}={json.dumps(config[key], ensure_ascii=False)}" for key in config),
            *format_option("--model", self.model),
            *format_option("--output-schema", invocation.schema_path),
            "-",
        ]

    def parse_output(self, output: str) -> Reply:
        events = _decode_events(output)
        if not events or events[-1].type != "turn.completed":
            raise build_no_result_error(self.parse_error(output) or output)
        usage = events[-1].usage
        tool_names = {
            event.item.tool or event.item.type
            for event in events
            if event.item and event.item.type not in _NON_TOOL_ITEM_TYPES
        }
        if tool_names:
            raise build_tool_call_error(tool_names, usage)
        items = [event.item for event in events if event.type == "item.completed" and event.item]
        messages = [item.text for item in items if item.type == "agent_message"]
        if not messages:
            raise build_no_result_error(output)
        return Reply(messages[-1], usage=usage)

    def parse_error(self, output: str) -> str:
        with suppress(HarnessError):
            return "\n".join(event.error.message for event in _decode_events(output) if event.error)
        return ""


def _decode_events(output: str) -> list[_Event]:
    return decode_output(msgspec.json.Decoder(_Event).decode_lines, output)


def _isolate_home(invocation: Invocation) -> None:
    """Set `CODEX_HOME` and `HOME` to directories with the user's credentials and no instructions.

    No setting disables `$CODEX_HOME/AGENTS.md`, or the skill in `~/.agents` that `$name` loads.
    """
    codex_home = get_config_directory("CODEX_HOME", ".codex")
    # Codex writes a refreshed token through the link, and `auth.lock` serializes the refresh.
    names = (".env", "auth.json", "auth.lock") if codex_home.is_dir() else ()
    invocation.env["CODEX_HOME"] = str(
        invocation.link_files("codex", (codex_home / name for name in names))
    )
    # A version manager's shim needs the rest of the home directory to find the program.
    entries = (path for path in Path.home().glob("*") if path.name not in (".agents", ".codex"))
    invocation.env["HOME"] = str(invocation.link_files("home", entries))


def _write_catalog(invocation: Invocation) -> Path:
    """Write the program's model catalog without any model's tools, and return its path."""
    output, _ = invocation.run_command(("debug", "models", "--bundled"), _MAX_CATALOG_BYTES)
    catalog = decode_output(msgspec.json.Decoder(_Catalog).decode, output)
    models = [model | _MODEL_OVERRIDES for model in catalog.models]
    return invocation.write_file("models.json", json.dumps({"models": models}))
