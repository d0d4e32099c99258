"""The preset for Claude Code."""

import json
from contextlib import suppress

import msgspec
from msgspec import Struct

from council.llm.harness import HarnessError, Reply, Usage, build_tool_call_error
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

# The user's settings that authenticate and select a model. `--safe-mode` alone keeps others that
# change the prompt, such as `language`.
_INHERITED_SETTINGS = (
    *("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh"),
    *("forceLoginMethod", "forceLoginOrgUUID", "env", "model", "modelOverrides"),
)
# Otherwise the file that any `@path` names is attached, even with the tools off.
_ENV = {"CLAUDE_CODE_DISABLE_ATTACHMENTS": "1"}
_ANSWER_TOOL = "StructuredOutput"  # How the model returns an answer under `--json-schema`.


class _ModelUsage(Struct, rename="camel"):
    input_tokens: int = 0
    cache_read_input_tokens: int = 0
    cache_creation_input_tokens: int = 0
    output_tokens: int = 0

    def to_usage(self) -> Usage:
        cached = self.cache_read_input_tokens + self.cache_creation_input_tokens
        return Usage(self.input_tokens + cached, self.output_tokens)


class _ContentBlock(Struct):
    type: str
    name: str = ""


class _Message(Struct):
    content: list[_ContentBlock] | str = ""


class _Event(Struct):
    type: str
    message: _Message | str | None = None
    is_error: bool = False
    result: str = ""
    structured_output: object = None
    models: dict[str, _ModelUsage] = msgspec.field(name="modelUsage", default_factory=dict)

    def list_tool_names(self) -> list[str]:
        match self.message:
            case _Message(content=list(blocks)):
                return [block.name for block in blocks if block.type.endswith("tool_use")]
        return []


class ClaudeHarness(ProgramHarness, frozen=True, kw_only=True):
    command: tuple[str, ...] = ("claude",)
    context: int = 150_000

    def prepare_invocation(self, invocation: Invocation) -> list[str]:
        path = get_config_directory("CLAUDE_CONFIG_DIR", ".claude") / "settings.json"
        user_settings = read_user_settings(path)
        settings = {key: user_settings[key] for key in _INHERITED_SETTINGS if key in user_settings}
        invocation.env |= _ENV
        if isinstance(settings.get("env"), dict):
            settings["env"] |= _ENV  # The settings take precedence over the process environment.
        settings_path = invocation.write_file("settings.json", json.dumps(settings))
        schema = invocation.request.schema
        return [
            # Only the event stream shows tool calls, and it requires `--verbose`.
            *("--print", "--output-format", "stream-json", "--verbose", "--no-session-persistence"),
            *("--safe-mode", "--setting-sources", "", "--settings", str(settings_path)),
            *("--tools", "", "--strict-mcp-config", "--disable-slash-commands"),
            *("--system-prompt", SYSTEM_PROMPT),
            *format_option("--model", self.model),
            *format_option("--json-schema", schema and json.dumps(schema)),
        ]

    def parse_output(self, output: str) -> Reply:
        events, result = _decode_events(output)
        if result.is_error:
            raise build_no_result_error(result.result or output)
        structured = result.structured_output
        text = result.result if structured is None else json.dumps(structured, ensure_ascii=False)
        reply = build_reply(text, {name: model.to_usage() for name, model in result.models.items()})
        tool_names = {name for event in events for name in event.list_tool_names()} - {_ANSWER_TOOL}
        if tool_names:
            raise build_tool_call_error(tool_names, reply.usage)
        return reply

    def parse_error(self, output: str) -> str:
        with suppress(HarnessError):
            return _decode_events(output)[1].result
        return ""


def _decode_events(output: str) -> tuple[list[_Event], _Event]:
    """Return all events and the last `result` event. Raise `HarnessError` if there is none."""
    events = decode_output(msgspec.json.Decoder(_Event).decode_lines, output)
    results = [event for event in events if event.type == "result"]
    if not results:
        raise build_no_result_error(output)
    return events, results[-1]
