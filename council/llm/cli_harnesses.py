"""The presets by name, and those for programs that have no tools by default."""

import json
import re

from council.llm.claude_harness import ClaudeHarness
from council.llm.codex_harness import CodexHarness
from council.llm.gemini_harness import GeminiHarness
from council.llm.harness import Usage
from council.llm.program_harness import Invocation, ProgramHarness, format_option


class LlmHarness(ProgramHarness, frozen=True, kw_only=True):
    command: tuple[str, ...] = ("llm",)

    def prepare_invocation(self, invocation: Invocation) -> list[str]:
        return [
            *("prompt", "--no-log", "--no-stream", "--usage"),
            *format_option("--model", self.model),
            *format_option("--schema", invocation.schema_path),
        ]

    def parse_stderr_usage(self, stderr: str) -> Usage:
        return _parse_usage(stderr, "Token usage: {} input", "Token usage:.*? {} output")


class OllamaHarness(ProgramHarness, frozen=True, kw_only=True):
    command: tuple[str, ...] = ("ollama",)
    context: int = 4096  # Ollama silently truncates a prompt longer than its default context.

    def prepare_invocation(self, invocation: Invocation) -> list[str]:
        schema = invocation.request.schema
        return [
            *("run", self.model, "--nowordwrap", "--hidethinking", "--verbose"),
            *format_option("--format", schema and json.dumps(schema)),
        ]

    def parse_stderr_usage(self, stderr: str) -> Usage:
        return _parse_usage(stderr, "^prompt eval count: +{} ", "^eval count: +{} ")


PRESETS: dict[str, type[ProgramHarness]] = {
    "claude": ClaudeHarness,
    "codex": CodexHarness,
    "gemini": GeminiHarness,
    "llm": LlmHarness,
    "ollama": OllamaHarness,
}


def _parse_usage(text: str, input_pattern: str, output_pattern: str) -> Usage:
    """Return the counts that stand at `{}` in each pattern, or zero where one does not match."""

    def parse_count(pattern: str) -> int:
        match = re.search(pattern.format(r"(\d[\d,]{0,15})"), text, re.M)
        return int(match[1].replace(",", "")) if match else 0

    return Usage(parse_count(input_pattern), parse_count(output_pattern))
