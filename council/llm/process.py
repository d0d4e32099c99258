"""Run a subprocess that may hang, write unbounded output or leave child processes running."""

import os
import selectors
import signal
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

lazy import psutil

from council.llm.harness import POLL_INTERVAL_SECONDS, HarnessError, build_output_limit_error

_MAX_STDERR_BYTES = 16_000


class ExitStatusError(HarnessError):
    """The program exited with a non-zero `status`, which is negative for a signal."""

    def __init__(self, status: int, stdout: str, stderr: str) -> None:
        outcome = (
            f"exited with status {status}" if status > 0 else f"was killed by signal {-status}"
        )
        advice = "Run the harness's command in a terminal to see its error."
        super().__init__("harness-failed", f"The program {outcome}.", advice, stderr or stdout)
        self.stdout = stdout


def run_program(
    argv: Sequence[str],
    stdin: str,
    working_directory: Path,
    env: Mapping[str, str],
    raise_if_stopped: Callable[[], None],
    max_output_bytes: int,
) -> tuple[str, str]:
    """Run `argv` and return its stdout and the tail of its stderr.

    Raise `HarnessError` if it fails or stdout exceeds `max_output_bytes`. The process and its
    descendants are killed as soon as `raise_if_stopped` raises.
    """
    # Unlike a pipe, a file cannot block the writer if the program never reads stdin.
    with tempfile.TemporaryFile() as stdin_file:
        stdin_file.write(stdin.encode(errors="replace"))
        stdin_file.seek(0)
        try:
            process = subprocess.Popen(
                argv,
                stdin=stdin_file,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=working_directory,
                env=env,
                start_new_session=True,
            )
        except OSError as error:
            raise HarnessError(
                "harness-failed",
                f"The program could not be started: {error.strerror}.",
                "Install it, or give its full path in settings.yaml.",
                argv[0],
            ) from None
    with process:
        try:
            stdout, stderr = _read_output(process, raise_if_stopped, max_output_bytes)
        finally:
            _kill_process_tree(process)
    if process.returncode:
        raise ExitStatusError(process.returncode, stdout, stderr)
    return stdout, stderr


def _read_output(
    process: subprocess.Popen[bytes], raise_if_stopped: Callable[[], None], max_output_bytes: int
) -> tuple[str, str]:
    """Return the stdout of `process` and the tail of its stderr, once it has exited."""
    assert process.stdout and process.stderr
    stdout, stderr = bytearray(), bytearray()
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ, stdout)
        selector.register(process.stderr, selectors.EVENT_READ, stderr)
        while True:
            # Wait for exit and not for EOF: a surviving child may keep the pipes open.
            exited = process.poll() is not None
            ready = selector.select(
                0 if exited else POLL_INTERVAL_SECONDS if selector.get_map() else 0.001
            )
            for pipe, _ in ready:
                if chunk := os.read(pipe.fd, 65536):
                    pipe.data.extend(chunk)
                else:
                    selector.unregister(pipe.fileobj)
            del stderr[:-_MAX_STDERR_BYTES]
            if len(stdout) > max_output_bytes:
                raise build_output_limit_error(max_output_bytes)
            if exited and not any(pipe.data is stdout for pipe, _ in ready):
                return stdout.decode("utf-8-sig", "replace"), stderr.decode(errors="replace")
            raise_if_stopped()


def _kill_process_tree(process: subprocess.Popen[bytes]) -> None:
    descendant_pids = []
    if process.poll() is None:
        # Agent programs start their tools in separate process groups, which killpg would miss.
        with suppress(psutil.Error):
            descendant_pids = [
                child.pid for child in psutil.Process(process.pid).children(recursive=True)
            ]
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    for pid in descendant_pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, signal.SIGKILL)
