"""Parallel replay gives the result of serial replay, and leaves no worker running."""

import subprocess
import sys
from contextlib import suppress

import msgspec
import psutil
import pytest

from benchmarks import records
from council import Council
from council.git.repository import Repo
from council.git.trees import Trees
from council.record import commit_parser, verification
from tests.support.polling import wait_until
from tests.support.record import run_in_child

# Starts two workers, reports its first result, and then blocks with the pool open.
POOL_SCRIPT = """
import sys
from council.record.parallel import map_in_workers
results = map_in_workers(abs, range(100), True)
print(next(results), flush=True)
sys.stdin.read()
"""


def dump_branch(replayed):
    tables = replayed.state.tables.items()
    return (
        replayed.head,
        replayed.tree,
        msgspec.to_builtins({name: table.rows for name, table in tables}),
    )


@pytest.mark.parametrize("breaches", [False, True])
def test_r4_workers_replay_the_same_state(team, monkeypatch, breaches):
    for number in range(9):
        team.builder.observe(f"Note {number}.")
        if number == 2:
            team.builder.key_rotate(openpgp=True)
        if breaches and number in (3, 4):
            team.tamper_with_record({"stray.md": b"Stray."}, signed_by="reviewer")
    repo = Repo(team.path)
    serial = verification.replay_all(Trees(repo), repo.get_local_tip("council"))
    monkeypatch.setattr(commit_parser, "MIN_PARALLEL_COMMITS", 1)
    monkeypatch.setattr(commit_parser, "CHUNK_SIZE", 2)
    assert (serial.state.get_series_length("log"), len(serial.state.breaches)) == (
        11,
        2 if breaches else 0,
    )

    def compare_with_workers():
        assert dump_branch(
            verification.replay_all(Trees(repo), repo.get_local_tip("council"))
        ) == dump_branch(serial)

    # The test runner has threads, and only a process with one thread starts workers.
    assert run_in_child(compare_with_workers) == 0


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only on Linux")
def test_workers_exit_when_their_parent_is_killed():
    command = [sys.executable, "-X", "cpu_count=2", "-c", POOL_SCRIPT]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"0\n"
        workers = psutil.Process(parent.pid).children()
        parent.kill()
    try:
        assert len(workers) == 2
        wait_until(lambda: not any(map(is_running, workers)), timeout=20)
    finally:
        for worker in filter(is_running, workers):
            worker.kill()


def test_the_benchmark_record_passes_verify_audit_and_gate(tmp_path):
    record = records.ensure_record(tmp_path, 150)
    with Council.open(record.create_working_copy(tmp_path / "copy")) as council:
        verified, audit = council.verify(full=True), council.audit()
        assert (verified.sound, verified.entries) == (True, 150)
        assert audit.clean and audit.landings > 1
        assert council.gate(records.CLEAR_SLUG).clear
        assert not council.gate(records.BLOCKED_SLUG).clear
