"""Adapters that run a command through the Python API, the CLI or MCP, with one signature."""

import inspect
import json
from contextlib import ExitStack
from pathlib import Path
from typing import override

import msgspec
from mcp import StdioServerParameters

from benchmarks.records import CachedRecord
from benchmarks.timing import COUNCIL_EXECUTABLE, run_process
from council import Council
from council.mcp.tools import TOOLS
from stubs.mcp_client import McpClient, connect_to_server


class PythonInterface(ExitStack):
    """Keeps one `Council` open for each member."""

    def __init__(self, record: CachedRecord, path: Path, sync: bool = True) -> None:
        super().__init__()
        self.record, self.path, self.sync = record, path, sync
        self._councils: dict[str, Council] = {}

    def supports_command(self, member: str, command: str) -> bool:
        return True

    def connect_member(self, member: str) -> None:
        """Do the one-time setup for `member`, so that a caller can exclude it from a timing."""
        if member not in self._councils:
            key = self.record.owner_key if member == "owner" else None
            council = Council.open(self.path, member, key=key, sync=self.sync)
            self._councils[member] = self.enter_context(council)

    def run_command(self, member: str, command: str, *arguments: object, **options: object) -> dict:
        """Run `command` as `member`, and return its result as JSON-compatible builtins."""
        PythonInterface.connect_member(self, member)
        method = getattr(self._councils[member], command.replace(" ", "_"))
        with self.record.use_home():
            return msgspec.to_builtins(method(*arguments, **options), enc_hook=str)


class CliInterface(PythonInterface):
    """Starts a process for each command."""

    @override
    def run_command(self, member: str, command: str, *arguments: object, **options: object) -> dict:
        argv = [COUNCIL_EXECUTABLE, *command.split(), *arguments, "--json", "--as", member]
        if member == "owner":
            argv += ["--key", self.record.owner_key]
        if not self.sync:
            argv.append("--offline")
        for name, value in options.items():
            flag = name.strip("_").replace("_", "-")
            argv.append(f"--no-{flag}" if value is False else f"--{flag}")
            if not isinstance(value, bool):
                argv += value if isinstance(value, list) else [value]
        return json.loads(run_process(*argv, cwd=self.path, COUNCIL_HOME=str(self.record.home)))


class McpInterface(PythonInterface):
    """Keeps one stdio server running for each seat. A command with no tool uses the Python API."""

    def __init__(self, record: CachedRecord, path: Path, sync: bool = True) -> None:
        super().__init__(record, path, sync)
        self._clients: dict[str, McpClient] = {}

    @override
    def supports_command(self, member: str, command: str) -> bool:
        return member != "owner" and command in (*TOOLS, "show")

    @override
    def connect_member(self, member: str) -> None:
        if member != "owner" and member not in self._clients:
            server = StdioServerParameters(
                command=str(COUNCIL_EXECUTABLE),
                args=["mcp", "--as", member, *([] if self.sync else ["--offline"])],
                env={"COUNCIL_HOME": str(self.record.home)},
                cwd=self.path,
            )
            self._clients[member] = self.enter_context(connect_to_server(server))

    @override
    def run_command(self, member: str, command: str, *arguments: object, **options: object) -> dict:
        if not self.supports_command(member, command):
            return super().run_command(member, command, *arguments, **options)
        self.connect_member(member)
        parameter_names = list(inspect.signature(getattr(Council, command)).parameters)[1:]
        tool_arguments = dict(zip(parameter_names, arguments, strict=False)) | options
        tool = "read" if command == "show" else command
        return self._clients[member].call_tool(tool, **tool_arguments)
