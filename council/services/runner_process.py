"""Run a seat's runner as a child process, so that no process holds two seats' keys."""

import os
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from council.config_paths import get_council_home
from council.errors import Unfinished
lazy from council.llm.settings import Settings

_MAX_STDERR_LENGTH = 2000


def is_configured_seat(settings: Settings, seat: str) -> bool:
    """Return whether this machine runs `seat`: it is under `seats:`, or there is only a default."""
    return seat.lower() in settings.seats or bool(settings.default and not settings.seats)


def start_runner(
    seat: str,
    clone: Path,
    options: Sequence[str],
    stdout: IO[bytes] | int,
    stderr: IO[bytes] | int,
    is_detached: bool = False,
) -> subprocess.Popen[bytes]:
    """Start `attend` with `options` for `seat`. Raise `Unfinished` if it cannot be started."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if name not in ("COUNCIL_KEY", "COUNCIL_MEMBER")
    }
    try:
        return subprocess.Popen(
            # Without -P, Python would import a `council` package from the untrusted clone.
            [sys.executable, "-P", "-m", "council", "attend", f"--as={seat}", *options],
            cwd=clone,
            env=environment | {"COUNCIL_HOME": str(get_council_home())},
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            start_new_session=is_detached,
        )
    except OSError as error:
        raise _build_start_error(seat, error) from None


def _build_start_error(seat: str, error: OSError) -> Unfinished:
    message = f"The runner of {seat} could not be started: {error.strerror}."
    return Unfinished("no-runner", message, f"Run `council attend --as {seat}`.")


class RunnerProcess:
    """A runner for one convene. It can outlive its parent, and exits when the vote ends.

    The constructor raises `Unfinished` if the process cannot be started.
    """

    def __init__(
        self, seat: str, convene_id: str, clone: Path, options: Sequence[str] = ()
    ) -> None:
        self.seat = seat
        self.stderr = ""
        """The tail of the output that `read_stderr` has returned."""
        self._log_path = get_council_home() / "logs" / f"{seat}.log"
        options = ["--once", "--stay", f"--only={convene_id}", *options]
        try:
            self._log_path.parent.mkdir(mode=0o700, exist_ok=True)
            with self._log_path.open("ab") as log:
                self._log_offset = log.tell()
                self._process = start_runner(
                    seat, clone, options, subprocess.DEVNULL, log, is_detached=True
                )
        except OSError as error:
            raise _build_start_error(seat, error) from None
        self._reaper = threading.Thread(target=self._process.wait, daemon=True)
        self._reaper.start()

    @property
    def is_running(self) -> bool:
        return self._reaper.is_alive()

    @property
    def exit_status(self) -> int | None:
        """None while the runner is running, and the negated signal number if one killed it."""
        return self._process.returncode

    def wait_for_exit(self, timeout: float) -> None:
        """Block until the runner exits, or for `timeout` seconds."""
        self._reaper.join(timeout)

    def read_stderr(self) -> str:
        """Return the runner's stderr since the last call: whole lines only, until it exits."""
        is_running = self.exit_status is None
        try:
            with self._log_path.open("rb") as log:
                log.seek(self._log_offset)
                content = log.read()
        except FileNotFoundError:  # The log was deleted during the vote.
            return ""
        if is_running:
            content = content[: content.rfind(b"\n") + 1]
        self._log_offset += len(content)
        text = content[-_MAX_STDERR_LENGTH:].decode(errors="replace").strip()
        self.stderr = f"{self.stderr}\n{text}".strip()[-_MAX_STDERR_LENGTH:]
        return text
