"""Run `git fetch` and `git push`, and stop them when the remote stops responding."""

import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

lazy import psutil

from council.errors import Unfinished

IDLE_TIMEOUT_SECONDS = 20.0
"""How long a transfer may go without progress. A slow one that progresses has no limit."""
LOCAL_WAIT_TIMEOUT_SECONDS = 3600.0
"""The same limit while git waits for the user's `pre-push` hook or for credentials."""
OWN_BRANCH_ADVICE = (
    "The host does not let these credentials push the branch `council`. If you may push only your "
    "own branch, open a pull request from it, and have a member adopt that: "
    "`council propose --pr NUMBER`. Otherwise, get write access and run `council sync`."
)
_POLL_COUNT = 20
_FORBIDDEN_PUSH = re.compile(
    rb"hook declined|rule violations|(error:|HTTP) 403|Permission to \S+ denied|not allowed to push"
)
_CREDENTIAL_PROGRAM = re.compile(r"credential-(?!cache--daemon)|git-credential|askpass|pinentry")


class TransferResult(subprocess.CompletedProcess[bytes]):
    """`is_refused_by_hook` is true if the local `pre-push` hook exited with a failure."""

    is_refused_by_hook = False


def run_transfer(
    command: Sequence[str], cwd: Path, environment: Mapping[str, str], stdin: bytes
) -> TransferResult:
    """Run the git `command` and return its result. Raise `Unfinished` if it stalls."""
    if "push" not in command or "--no-verify" in command:
        return _run_until_idle(command, cwd, environment, stdin, None)
    # Git gives the same exit status for a hook's refusal and a lost connection. Its trace does not.
    with tempfile.NamedTemporaryFile(prefix="council-trace-") as trace:
        environment = {**environment, "GIT_TRACE2_EVENT": trace.name}
        result = _run_until_idle(command, cwd, environment, stdin, Path(trace.name))
        result.is_refused_by_hook = any(_read_hook_exit_codes(Path(trace.name)))
    return result


def _run_until_idle(
    command: Sequence[str],
    cwd: Path,
    environment: Mapping[str, str],
    stdin: bytes | None,
    trace_path: Path | None,
) -> TransferResult:
    pipe = subprocess.PIPE
    last_activity, last_progress_time = None, time.monotonic()
    with subprocess.Popen(
        command, cwd=cwd, env=environment, stdin=pipe, stdout=pipe, stderr=pipe
    ) as process:
        while True:
            try:
                stdout, stderr = process.communicate(stdin, IDLE_TIMEOUT_SECONDS / _POLL_COUNT)
                return TransferResult(command, process.returncode, stdout, stderr)
            except subprocess.TimeoutExpired as partial:
                stdin, stdout, stderr = None, partial.stdout or b"", partial.stderr or b""
            except KeyboardInterrupt:
                _terminate_process_tree(process.pid)
                raise
            if process.poll() is not None:  # An SSH control master can keep the pipes open.
                return TransferResult(command, process.returncode, stdout, stderr)
            processes = _list_process_tree(process.pid)
            activity = len(stderr), _count_io_bytes(processes)
            is_hook_running = trace_path and None in _read_hook_exit_codes(trace_path)
            is_local_wait = is_hook_running or any(map(_is_prompting, processes))
            timeout = LOCAL_WAIT_TIMEOUT_SECONDS if is_local_wait else IDLE_TIMEOUT_SECONDS
            if (activity, is_local_wait) != last_activity:
                last_activity, last_progress_time = (activity, is_local_wait), time.monotonic()
            elif time.monotonic() - last_progress_time > timeout:
                _terminate_process_tree(process.pid)
                message = f"The transfer made no progress for {timeout:.0f} seconds."
                advice = "Check the network and `git remote -v`, or pass --offline."
                raise Unfinished("git-timeout", message, advice)


def _read_hook_exit_codes(trace_path: Path) -> list[int | None]:
    """Return the exit code of each `pre-push` hook in a Trace2 log, or None while it runs."""
    exit_codes: dict[tuple[str, int], int | None] = {}
    for line in trace_path.read_text(errors="replace").split("\n")[:-1]:
        if line.startswith(('{"event":"child_start"', '{"event":"child_exit"')):
            event = json.loads(line, strict=False)
            child = event["sid"], event["child_id"]
            if event.get("hook_name") == "pre-push" or child in exit_codes:
                exit_codes[child] = event.get("code")
    return list(exit_codes.values())


def _list_process_tree(pid: int) -> list[psutil.Process]:
    try:
        root = psutil.Process(pid)
        return [root, *root.children(recursive=True)]
    except psutil.Error:
        return []


def _count_io_bytes(processes: list[psutil.Process]) -> int:
    """Return the bytes that `processes` have read and written. Only Linux reports them."""
    total = 0
    for process in processes if psutil.LINUX else ():
        with suppress(psutil.Error):
            counters = process.io_counters()
            total += counters.read_chars + counters.write_chars
    return total


def _is_prompting(process: psutil.Process) -> bool:
    """Return whether `process` may be waiting for a person to give credentials."""
    try:
        if _CREDENTIAL_PROGRAM.search(" ".join(process.cmdline()[:3])):
            return True
        if not psutil.LINUX:
            return os.isatty(0)
        descriptors = Path(f"/proc/{process.pid}/fd").iterdir()
        return any(descriptor.readlink() == Path("/dev/tty") for descriptor in descriptors)
    except psutil.Error, OSError:
        return False


def _terminate_process_tree(pid: int) -> None:
    """Stop a process and its descendants. SIGTERM comes first, so that git removes its locks."""
    processes = _list_process_tree(pid)
    for process in processes:
        with suppress(psutil.Error):
            process.terminate()
    for process in psutil.wait_procs(processes[:1], timeout=2)[1]:
        with suppress(psutil.Error):
            process.kill()


def is_branch_forbidden(result: TransferResult) -> bool:
    """Return whether the host refused a push for lack of permission, so that no retry can help."""
    output = result.stderr + result.stdout
    # Council's own hook declines a push that lost a race, and names its own next step.
    return bool(_FORBIDDEN_PUSH.search(output)) and b"remote: council: " not in output
