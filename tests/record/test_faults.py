"""No acknowledged entry is lost to a kill, full disk, corrupt cache or race (R4, R10)."""

import itertools
import random
import resource
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks import concurrent_writers
from council import CouncilError, Unsynced
from council.git import repository as git_repository
from tests.support.record import KILLED, kill_at, list_entry_texts, list_findings, run_in_child
from tests.support.scenario import run_git


@pytest.mark.parametrize("remote", [False, True])
def test_a_kill_at_any_step_of_a_write_and_its_sync_loses_and_duplicates_nothing(
    create_council, remote
):
    team = create_council(remote=remote)
    for step in itertools.count():
        with team.open_council("builder", sync=False) as council:
            council.observe(f"Acknowledged {step}.")

        def write_observations(step=step):
            kill_at(step)
            team.open_council("builder").observe(f"Killed {step}.")

        status = run_in_child(write_observations)
        with team.open_council("builder") as council:
            assert council.sync().drafts == []
        if status != KILLED:
            break
    assert list_findings(team.owner, full=True) == []
    recorded_texts = list_entry_texts(team.owner)
    assert (status, len(recorded_texts)) == (0, len(set(recorded_texts)))
    assert step > 10
    assert {f"Acknowledged {index}." for index in range(step + 1)} <= set(recorded_texts)


def test_the_ref_locks_that_a_killed_process_leaves_are_cleared(create_council, monkeypatch):
    monkeypatch.setattr(git_repository, "STALE_LOCK_SECONDS", 0.2)
    team = create_council(remote=True)
    team.builder.sync()
    team.reviewer.observe("News.")
    for ref in ("council/verified", "council/shared", "remotes/origin/council"):
        (team.get_clone_path("builder") / ".git" / "refs" / f"{ref}.lock").touch()
    commit = team.builder.observe("After the kill.").commit
    assert team.builder.repo.get_ref("refs/council/verified") == commit


@pytest.mark.parametrize("remote", [False, True])
def test_on_a_full_disk_a_write_reports_whether_it_was_saved(create_council, remote):
    """Each file size limit makes a different write fail."""
    team, saved = create_council(remote=remote), []
    team.get_clone_path("builder")
    for size in (0, 30, 200, 500, 700, 2_000, 5_000, 40_000, 10**7):

        def write_observations(size=size):
            resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
            try:
                team.open_council("builder").observe(f"At {size}.")
            except CouncilError as error:
                return error.status

        status = run_in_child(write_observations)
        assert status in (0, 3, 4), size
        if status != 3:
            saved.append(f"At {size}.")
        with team.open_council("builder") as council:
            council.sync()
            assert list_entry_texts(council) == saved
    assert 0 < len(saved) < 9
    assert list_findings(team.owner, full=True) == []


def test_a_corrupt_cache_changes_no_result(create_council):
    team, rng = create_council(settings="window: 0"), random.Random(1)
    team.propose("one")
    team.object("one")
    cache = team.path / ".git" / "council" / "cache.sqlite"

    def run_queries():
        with team.open_council("builder") as council:
            matching_ids = [entry.id for entry in council.search("undone").entries]
            return council.gate("one").reasons, matching_ids, council.log().entries

    team.close_councils()
    expected, original = run_queries(), cache.read_bytes()
    corruptions = [
        b"",
        b"Not a database.",
        original[:5000],
        original.replace(b"skeptic", b"builder"),
    ]
    for offset in range(0, len(original), 4096):
        corruptions.append(original[:offset] + rng.randbytes(4096) + original[offset + 4096 :])
    for content in corruptions:
        cache.write_bytes(content)
        assert run_queries() == expected
    cache.unlink(missing_ok=True)
    cache.mkdir()
    assert run_queries() == expected
    assert team.builder.observe("Still writing.").commit


def test_an_open_council_survives_cache_deletion_and_git_gc(create_council):
    team = create_council(remote=True)
    team.propose("one")
    path, offline = team.get_clone_path("builder"), team.open_council("builder", sync=False)
    offline.observe("Unsent.")
    for file in (path / ".git" / "council").glob("cache.*"):
        file.unlink()
    run_git(path, "branch", "--quiet", "-D", "one")
    run_git(path, "reflog", "expire", "--expire=now", "--all")
    for repository in (path, team.remote):
        run_git(repository, "gc", "--quiet", "--prune=now")
    team.builder.observe("After.")
    assert list_entry_texts(offline) == ["Unsent.", "After."]
    assert "+one" in offline.show("one").diff
    assert list_findings(team.owner, full=True) == []


def test_a_push_whose_response_is_lost_lands_once(create_council, monkeypatch):
    team, push = create_council(remote=True), git_repository.Repo.push_refspecs

    def push_and_lose_response(repo, *arguments):
        result = push(repo, *arguments)
        result.returncode, result.stdout = 1, b""
        return result

    monkeypatch.setattr(git_repository.Repo, push.__name__, push_and_lose_response)
    assert team.builder.observe("Once.").synced
    assert run_git(team.remote, "rev-list", "--count", "council") == "2"


def test_a_remote_that_refuses_leaves_the_entry_saved(create_council):
    team = create_council(remote=True)
    hook = team.root / "remote.git" / "hooks" / "pre-receive"
    hook.write_text("#!/bin/sh\necho Closed for the night. >&2\nexit 1\n")
    hook.chmod(0o755)
    with pytest.raises(Unsynced, match="Closed for the night"):
        team.builder.observe("Saved.")
    hook.unlink()
    assert len(team.builder.sync().sent) == 1


@pytest.mark.parametrize("remote", [False, True])
def test_concurrent_writers_in_one_clone_lose_nothing_during_git_gc(create_council, remote):
    team = create_council(remote=remote)

    def write_observations(name, number):
        with team.open_council(name, team.path) as council:
            return [council.observe(f"{number}, {index}").id for index in range(4)]

    with ThreadPoolExecutor(6) as pool:
        jobs = pool.map(write_observations, ["builder", "reviewer", "skeptic"] * 2, range(6))
        run_git(team.path, "gc", "--quiet", check=False)
        ids = [entry_id for job in jobs for entry_id in job]
    assert list_findings(team.owner, full=True) == []
    assert sorted(entry.id for entry in team.owner.log(kind="observation").entries) == sorted(ids)


def test_each_entry_lands_once_despite_a_slow_remote_kills_and_lost_responses(tmp_path):
    result = concurrent_writers.run_benchmark(
        tmp_path, writer_count=4, entry_count=3, delay=0.01, kill_interval=4, drop_interval=5
    )
    assert result.acknowledged_count == 12
    assert (result.lost_or_duplicate_count, result.unsynced_count) == (0, 0)
    assert result.sound and result.kill_count and result.dropped_response_count
