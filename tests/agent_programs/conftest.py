"""Runs the real agent programs with a dummy key, in a network that holds only the stub server."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest

from stubs.agent_endpoint import StubAgentServer
from stubs.network_namespace import create_network_namespace
from stubs.requirements import find_package_file

DUMMY_KEY = "dummy-key-0123456789"


@dataclass
class AgentProgram:
    name: str
    command: tuple[str, ...]
    home: Path
    server: StubAgentServer
    key: str = DUMMY_KEY

    def write_file(self, name, content):
        """Write text, or a dict as JSON, to `name` relative to the home directory."""
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))


@pytest.fixture(scope="module")
def isolated_server():
    with create_network_namespace() as (listener, prefix), StubAgentServer(listener) as server:
        yield server, prefix


@pytest.fixture(params=["claude", "codex", "gemini"])
def program(request, isolated_server, private_home, monkeypatch):
    """A program that is signed in through its own files, with an otherwise empty environment."""
    server, prefix = isolated_server
    command = (*prefix, str(find_package_file(f".bin/{request.param}")))
    program = AgentProgram(request.param, command, private_home, server)
    for name in os.environ.keys() - {"PATH", "COUNCIL_HOME", "PYTEST_CURRENT_TEST"}:
        if not name.startswith("GIT_CONFIG"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(private_home))
    match program.name:
        case "claude":
            env = {
                "ANTHROPIC_BASE_URL": server.url,
                "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",  # Telemetry and update checks.
            }
            settings = {"apiKeyHelper": f"echo {DUMMY_KEY}", "env": env}
            program.write_file(".claude/settings.json", settings)
        case "codex":
            program.write_file(".codex/auth.json", {"OPENAI_API_KEY": DUMMY_KEY})
            program.command += (
                f'--config=openai_base_url="{server.url}/v1"',
                "--config=analytics.enabled=false",
                "--config=features.statsig_gates=false",
                "--config=check_for_update_on_startup=false",
            )
        case "gemini":
            program.write_file(".gemini/.env", f"GEMINI_API_KEY={DUMMY_KEY}\n")
            monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", server.url)
            settings = {
                "security": {"auth": {"selectedType": "gemini-api-key"}},
                "model": {"name": "gemini-2.5-pro"},
                "privacy": {"usageStatisticsEnabled": False},
                "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            }
            program.write_file(".gemini/settings.json", settings)
    return program
