"""`demo` and `mcp`, which each run in a child process."""

import json
import os
import subprocess
import sys
from pathlib import Path

import msgspec
from msgspec import Struct

from council.errors import BadInput, Unfinished
from council.services.agent_setup import get_agent_member
from council.services.inputs import File
from council.services.session import Session

_COUNCIL_COMMAND = (sys.executable, "-P", "-m", "council")


class DemoResult(Struct):
    """The paths that the demo creates. `home` is the COUNCIL_HOME with the seats' keys."""

    directory: Path
    repository: Path
    remote: Path
    home: Path


def run_demo(dir: File | None = None) -> DemoResult:  # noqa: A002
    """Run the demo in `dir` (default: a temporary directory), printing to stderr.

    Return a `DemoResult`. Raise `BadInput` if `dir` exists and is not an empty directory, or
    `Unfinished` if the demo fails.
    """
    arguments = ["--", os.fspath(dir)] if dir else []
    process = subprocess.run(
        [*_COUNCIL_COMMAND, "demo", "--json", *arguments], stdout=subprocess.PIPE
    )
    if not process.stdout:
        message = f"The demo ended with status {process.returncode}."
        raise Unfinished("demo", message, "Run `council demo` to see why.")
    output = json.loads(process.stdout)
    if process.returncode:
        error_class = BadInput if process.returncode == BadInput.status else Unfinished
        raise error_class(**output["error"])
    return msgspec.convert(output, DemoResult, dec_hook=lambda _, path: Path(path))


def run_mcp_server(session: Session, *, patience: float | None = None) -> None:
    """Serve the MCP tools on stdin and stdout until the client disconnects, then return None.

    `patience` is the timeout in seconds after which a slow tool returns as pending. Raise `Refused`
    if the acting member is an overseer, or `Unfinished` if the server exits with an error.
    """
    options = [f"--as={get_agent_member(session)}"] if session.identity.claimed_member else []
    key = session.identity.key
    options += [f"--key={Path(key).resolve() if Path(key).exists() else key}"] if key else []
    options += [] if patience is None else [f"--patience={patience}"]
    options += [] if session.sync_enabled else ["--offline"]
    if status := subprocess.call([*_COUNCIL_COMMAND, "-C", session.repo.root, "mcp", *options]):
        message = f"The MCP server ended with status {status}."
        raise Unfinished("mcp", message, "See its standard error for the cause.")
