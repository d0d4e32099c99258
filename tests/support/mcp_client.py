"""Connect an MCP client to a test council's server, in this process or over stdio."""

import json
import os
import sys
from pathlib import Path

from mcp import StdioServerParameters

from council.mcp.jobs import JobManager
from council.mcp.server import create_server
from council.mcp.session_factory import SessionFactory
from stubs.mcp_client import connect_to_server

COUNCIL_EXECUTABLE = str(Path(sys.executable).with_name("council"))


def connect_in_process(team, member, timeout=45):
    return connect_to_server(
        create_server(SessionFactory(team.get_clone_path(member), member), JobManager(timeout))
    )


def connect_to_installed_server(clone, **options):
    """Start the server that `agents install` registered, with a client's minimal environment."""
    registration = json.loads((clone / ".mcp.json").read_text())["mcpServers"]["council"]
    git_variables = {
        name: value for name, value in os.environ.items() if name.startswith("GIT_CONFIG")
    }
    server = StdioServerParameters(
        command=registration["command"],
        args=registration["args"],
        env=registration["env"] | git_variables,
        cwd=clone,
    )
    return connect_to_server(server, **options)
