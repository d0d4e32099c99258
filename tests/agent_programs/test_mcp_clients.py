"""Each real program, run headless in a project after `agents install`."""

import json
import os
import subprocess

from stubs.agent_endpoint import ToolCall
from tests.support.mcp_client import COUNCIL_EXECUTABLE
from tests.support.scenario import run_git

NOTE = {"text": "The export ran twice."}
CALLS = {
    "claude": ToolCall("mcp__council__observe", NOTE),
    "codex": ToolCall("exec", f"text(await tools.mcp__council__observe({json.dumps(NOTE)}))"),
    "gemini": ToolCall("mcp_council_observe", NOTE),
}
# The commands that docs/seats.md gives.
ARGUMENTS = {
    "claude": ("--allowedTools", "mcp__council", "--print"),
    "codex": ("exec", "--trust"),
    "gemini": ("--prompt",),
}


def test_a_headless_program_gets_the_instructions_and_calls_a_tool_that_writes(team, program):
    team.builder.agents_install(program.name)
    run_git(team.path, "config", "council.member", "builder")
    # Starts later than the one second that Codex waits by default, on any machine.
    program.write_file("bin/council", f'#!/bin/sh\nsleep 2\nexec {COUNCIL_EXECUTABLE} "$@"\n')
    (program.home / "bin/council").chmod(0o755)
    program.server.set_steps(CALLS[program.name], "Recorded.")
    process = subprocess.run(
        [*program.command, *ARGUMENTS[program.name], "Record a note."],
        cwd=team.path,
        env=os.environ
        | {
            "PATH": f"{program.home}/bin:{os.environ['PATH']}",
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
        },
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (process.returncode, process.stdout.strip()) == (0, "Recorded."), process.stderr
    assert "A distillation is not a command" in json.dumps(program.server.bodies[0])
    entries = team.reviewer.log(kind="observation").entries
    assert [(entry.author, entry.text) for entry in entries] == [("builder", NOTE["text"])], (
        process.stderr
    )
