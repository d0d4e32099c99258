"""Concurrent writers in separate clones, with a high-latency remote and random kills (R10).

python -m benchmarks.concurrent_writers [--writers 16] [--entries 25] [--delay 0.135]
"""

import argparse
import os
import queue
import random
import signal
import socket
import socketserver
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from benchmarks.records import create_project, run_git
from council import Council, Unsynced


@dataclass
class WritersResult:
    """`unsynced_count` counts writes that raised `Unsynced`, whose entries a later write pushed."""

    total_seconds: float
    acknowledged_count: int
    lost_or_duplicate_count: int
    unsynced_count: int
    sound: bool
    push_count: int
    kill_count: int
    dropped_response_count: int
    median_write_seconds: float
    max_write_seconds: float


class FaultyRemote(socketserver.ThreadingTCPServer):
    """`git daemon` on loopback, behind a proxy with a round-trip time of `delay` seconds.

    The proxy drops the response to one in `drop_interval` accepted pushes.
    """

    daemon_threads, request_queue_size = True, 128

    def __init__(self, directory: Path, delay: float, drop_interval: int) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.directory, self.delay, self.drop_interval = directory, delay, drop_interval
        self.push_count = self.accepted_count = 0
        self.url = f"git://127.0.0.1:{self.server_address[1]}/remote.git"

    def finish_request(self, client: socket.socket, _: object) -> None:
        time.sleep(self.delay)  # The TCP handshake takes one round trip.
        proxy_socket, daemon_socket = socket.socketpair()
        options = ["--inetd", "--export-all", "--enable=receive-pack", "--log-destination=none"]
        with daemon_socket:
            command = ["git", "daemon", *options, f"--base-path={self.directory}"]
            daemon = subprocess.Popen(
                command, stdin=daemon_socket.fileno(), stdout=daemon_socket.fileno()
            )
        with proxy_socket, daemon:
            arguments = (client, proxy_socket, self._inspect_request)
            request_thread = threading.Thread(target=self._relay_data, args=arguments)
            request_thread.start()
            self._relay_data(proxy_socket, client, self._inspect_response)
            request_thread.join()

    def _inspect_request(self, data: bytes) -> bool:
        self.push_count += data[4:].startswith(b"git-receive-pack ")
        return True

    def _inspect_response(self, data: bytes) -> bool:
        if b"ok refs/heads/council" not in data:
            return True
        self.accepted_count += 1
        return self.accepted_count % self.drop_interval != 0

    def _relay_data(
        self,
        source: socket.socket,
        destination: socket.socket,
        should_forward: Callable[[bytes], bool],
    ) -> None:
        """Forward data after `delay / 2` seconds, until EOF or `should_forward` is false."""
        in_flight: queue.Queue[tuple[float, bytes]] = queue.Queue()

        def read_chunks() -> None:
            with suppress(OSError):
                while (data := source.recv(1 << 16)) and should_forward(data):
                    in_flight.put((time.monotonic(), data))
            in_flight.put((time.monotonic(), b""))

        threading.Thread(target=read_chunks, daemon=True).start()
        with suppress(OSError):
            while True:
                sent_time, data = in_flight.get()
                time.sleep(max(0, sent_time + self.delay / 2 - time.monotonic()))
                if not data:
                    break
                destination.sendall(data)
        with suppress(OSError):
            destination.shutdown(socket.SHUT_WR)


def run_benchmark(
    directory: Path,
    writer_count: int = 16,
    entry_count: int = 25,
    delay: float = 0.135,
    kill_interval: int = 25,
    drop_interval: int = 20,
) -> WritersResult:
    """Have each writer append `entry_count` entries, and check the record.

    One writer's process group is killed for every `kill_interval` accepted pushes.
    """
    names = [f"writer-{index}" for index in range(writer_count)]
    with (
        mock.patch.dict(os.environ, COUNCIL_HOME=str(directory / "home")),
        _serve_in_thread(FaultyRemote(directory, delay, drop_interval)) as remote,
    ):
        _create_clones(directory, names, remote.url)
        start_time = time.monotonic()
        kill_count = _supervise_writers(
            directory, names, entry_count, lambda: remote.accepted_count // kill_interval
        )
        seconds = time.monotonic() - start_time
        with Council.open(directory / "remote.git") as council:
            sound = council.verify(full=True).sound
            log = council.log(kind="observation", limit=0).entries
    id_counts = Counter(entry.id for entry in log)
    duplicate_count = len(log) - len({entry.text for entry in log})
    rows = [row.split() for name in names for row in _read_journal(directory / name)]
    entry_ids, durations, statuses = zip(*rows, strict=True)
    latencies = list(map(float, durations))
    return WritersResult(
        total_seconds=round(seconds, 1),
        acknowledged_count=len(rows),
        lost_or_duplicate_count=sum(id_counts[entry_id] != 1 for entry_id in entry_ids)
        + duplicate_count,
        unsynced_count=statuses.count("unsynced"),
        sound=sound,
        push_count=remote.push_count,
        kill_count=kill_count,
        dropped_response_count=remote.accepted_count // drop_interval,
        median_write_seconds=round(statistics.median(latencies), 1),
        max_write_seconds=round(max(latencies), 1),
    )


def run_writer(clone: str, entry_count: str) -> None:
    """Write until the journal lists `entry_count` acknowledged entries. Resumes after a kill."""
    path = Path(clone)
    with Council.open(path, path.name) as council:
        while len(_read_journal(path)) < int(entry_count):
            start_time = time.monotonic()
            try:
                entry_id, status = council.observe(f"Note {os.urandom(8).hex()}.").id, "synced"
            except Unsynced as error:
                entry_id, status = error.ids[0], "unsynced"
            with path.with_suffix(".journal").open("a") as journal:
                journal.write(f"{entry_id} {time.monotonic() - start_time} {status}\n")
        if council.status().unsent:
            council.sync()


@contextmanager
def _serve_in_thread(remote: FaultyRemote) -> Iterator[FaultyRemote]:
    threading.Thread(target=remote.serve_forever, args=(0.05,), daemon=True).start()
    with remote:
        try:
            yield remote
        finally:
            remote.shutdown()


def _create_clones(directory: Path, names: list[str], url: str) -> None:
    run_git(directory, "clone", "--quiet", "--bare", create_project(directory, names), "remote.git")
    for name in names:
        run_git(directory, "clone", "--quiet", "remote.git", name)
        run_git(directory / name, "remote", "set-url", "origin", url)


def _supervise_writers(
    directory: Path, names: list[str], entry_count: int, get_kills_due: Callable[[], int]
) -> int:
    """Run the writers to completion, with `get_kills_due()` restarts. Return the kill count."""

    def start_writer(name: str) -> subprocess.Popen[bytes]:
        code = f"import sys; from {__spec__.name} import run_writer; run_writer(*sys.argv[1:])"
        command = [sys.executable, "-c", code, str(directory / name), str(entry_count)]
        return subprocess.Popen(command, cwd=Path(__file__).parent.parent, start_new_session=True)

    def kill_writer(process: subprocess.Popen[bytes]) -> None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    running, kill_count, rng = {name: start_writer(name) for name in names}, 0, random.Random(1)
    try:
        while alive := [name for name, process in running.items() if process.poll() is None]:
            if kill_count < get_kills_due():
                kill_writer(running[name := rng.choice(alive)])
                running[name], kill_count = start_writer(name), kill_count + 1
            time.sleep(0.1)
    finally:
        for process in running.values():
            if process.poll() is None:
                kill_writer(process)
    if failed := [name for name, process in running.items() if process.returncode]:
        raise RuntimeError(f"These writers exited with a nonzero status: {', '.join(failed)}.")
    return kill_count


def _read_journal(clone: Path) -> list[str]:
    journal = clone.with_suffix(".journal")
    return journal.read_text().splitlines() if journal.exists() else []


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--writers", dest="writer_count", type=int, default=16)
    parser.add_argument("--entries", dest="entry_count", type=int, default=25)
    parser.add_argument("--delay", type=float, default=0.135, help="round-trip time in seconds")
    with tempfile.TemporaryDirectory() as temp_directory:
        print(run_benchmark(Path(temp_directory).resolve(), **vars(parser.parse_args())))
