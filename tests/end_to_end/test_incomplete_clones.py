"""Shallow and partial clones fetch what they lack, and give the verdicts of a full clone (G7)."""

import os

import pytest

from council import Council, Unsynced
from council.signing.signers import create_key
from tests.support.record import expect_error
from tests.support.scenario import get_reason_codes, run_git

CLONE_OPTIONS = {
    "depth-1": ["--depth=1"],
    "depth-1 of every branch": ["--depth=1", "--no-single-branch"],
    "blobless": ["--filter=blob:none"],
    "treeless": ["--filter=tree:0"],
    "depth-1, blobless and sparse": ["--depth=1", "--filter=blob:none", "--sparse"],
}
LINES = "".join(f"Line {number}\n" for number in range(20))


def clone_repository(remote, path, *options):
    run_git(remote, "config", "uploadpack.allowFilter", "true")
    run_git(path.parent, "clone", "--quiet", *options, f"file://{remote}", path)
    return path


def open_clone(team, kind, member="builder", **options):
    path = clone_repository(team.remote, team.root / os.urandom(4).hex(), *CLONE_OPTIONS[kind])
    return team.open_council(member, path, **options)


def commit_file(path, name, text):
    (path / name).write_text(text)
    run_git(path, "add", name)
    run_git(path, "commit", "--quiet", f"--message=Write {name}")
    return run_git(path, "rev-parse", f"HEAD:{name}")


@pytest.fixture
def project(tmp_path):
    """A repository with no council, and four versions of `data.txt`. Returns it with their ids."""
    path = tmp_path / "source"
    run_git(tmp_path, "init", "--quiet", "--initial-branch=main", path)
    run_git(path, "config", "receive.denyCurrentBranch", "updateInstead")
    create_key(tmp_path / "owner-key", "owner", False)
    return path, [commit_file(path, "data.txt", f"{LINES}{number}\n") for number in range(4)]


def found_council(path, **options):
    overseer = {"owner": path.parent / "owner-key"}
    return Council.init(path, overseer=overseer, seat="builder", window="0", **options)


@pytest.mark.parametrize("kind", CLONE_OPTIONS)
def test_g7_the_gate_merge_and_audit_see_all_of_the_history(create_council, kind):
    team = create_council(remote=True, settings="window: 0", files={"src/list.txt": LINES})
    team.propose("edit", {"src/list.txt": f"First\n{LINES}"})
    team.commit_files("hidden", {"schema.sql": "DROP TABLE customers;\n"})
    team.propose("hidden", {"schema.sql": None, "note.txt": "Harmless.\n"})
    bypass = team.commit_files("bypass", {"src/list.txt": f"{LINES}Last\n"})
    team.set_branch("main", bypass)
    team.set_branch("main", team.commit_files("bypass", {"later.txt": "Later.\n"}))
    council = open_clone(team, kind)
    assert get_reason_codes(council.gate("hidden")) == ["overseer"]
    assert bypass in [finding.commit for finding in council.audit().findings]
    council.merge("edit")
    assert run_git(team.remote, "show", "main:src/list.txt") == f"First\n{LINES}Last"
    assert council.verify(full=True).sound


def test_offline_a_shallow_clone_is_refused_until_it_syncs(create_council):
    team = create_council(remote=True, settings="window: 0")
    team.propose("cache")
    council = open_clone(team, "depth-1 of every branch", sync=False)
    with expect_error("shallow-clone", advice="git fetch --unshallow"):
        council.gate("cache")
    council.sync()
    assert council.gate("cache").clear


def test_g7_a_clone_of_a_shallow_remote_fails_closed(create_council):
    team = create_council(remote=True, settings="window: 0")
    team.propose("cache")
    mirror = team.root / "mirror.git"
    clone_repository(team.remote, mirror, "--bare", "--depth=1", "--no-single-branch")
    council = team.open_council("builder", clone_repository(mirror, team.root / "second"))
    with expect_error("shallow-clone"):
        council.gate("cache")
    with expect_error("shallow-clone"):
        Council.hook_install(mirror)


def test_a_clone_that_becomes_shallow_while_it_is_open_is_deepened_again(create_council):
    team = create_council(remote=True)
    council = open_clone(team, "depth-1")
    council.status()
    run_git(council.repo.root, "fetch", "--quiet", "--depth=1")
    assert council.audit().clean
    assert run_git(council.repo.root, "rev-parse", "--is-shallow-repository") == "false"


def test_r7_a_cut_after_a_shallow_clone_was_made_is_detected(create_council):
    team = create_council(remote=True)
    team.builder.observe("Kept.")
    team.builder.observe("Cut.")
    council = open_clone(team, "depth-1 of every branch")
    run_git(team.remote, "update-ref", "refs/heads/council", "council~")
    assert [finding.code for finding in council.verify().findings] == ["rewritten"]


def test_a_shallow_clone_with_no_council_is_not_deepened(project, tmp_path):
    path = clone_repository(project[0], tmp_path / "clone", "--depth=1")
    with expect_error("no-council"), Council.open(path) as council:
        council.status()
    assert run_git(path, "rev-list", "--count", "HEAD") == "1"


def test_a_partial_clone_reads_entries_that_the_users_own_fetch_left_out(create_council):
    team = create_council(remote=True)
    council = open_clone(team, "blobless")
    council.status()
    team.builder.observe("After the clone.")
    run_git(council.repo.root, "fetch", "--quiet")
    assert council.count_entries() == 2


def test_a_partial_clone_shows_a_revision_whose_commits_it_already_had(create_council):
    team = create_council(remote=True)
    team.propose("cache", {"cache.py": "x = 1\n"})
    assert "+x = 1" in open_clone(team, "blobless", "reviewer").show("cache").diff


def test_r10_a_partial_clone_saves_a_write_while_the_remote_is_down(create_council):
    team = create_council(remote=True)
    council = open_clone(team, "blobless")
    council.status()
    team.set_branch("main", team.commit_files("main", {"later.txt": "Later.\n"}))
    run_git(council.repo.root, "fetch", "--quiet")
    run_git(council.repo.root, "remote", "set-url", "origin", team.root / "nowhere")
    with pytest.raises(Unsynced):
        council.observe("Saved.")


def test_a_partial_clone_gets_no_blob_from_before_the_council(project, tmp_path):
    source, blobs = project
    found_council(source)
    path = clone_repository(source, tmp_path / "clone", "--filter=blob:none")
    with Council.open(path) as council:
        assert council.audit().clean
        assert list(map(council.repo.has_object, blobs)) == [False, False, False, True]


@pytest.mark.parametrize("kind", ["blobless", "treeless"])
def test_a_partial_clone_merges_a_branch_that_is_older_than_the_council(project, tmp_path, kind):
    source, _ = project
    run_git(source, "switch", "--quiet", "--create", "old", "main~3")
    commit_file(source, "data.txt", f"First\n{LINES}0\n")
    run_git(source, "switch", "--quiet", "main")
    found_council(source)
    path = clone_repository(source, tmp_path / "clone", *CLONE_OPTIONS[kind])
    with Council.open(path, "builder") as council:
        council.merge(council.propose("old", title="An old branch").slug)
    assert (source / "data.txt").read_text() == f"First\n{LINES}3\n"


def test_g8_a_partial_clone_audits_a_branch_that_was_behind_at_the_founding(project, tmp_path):
    source, _ = project
    run_git(source, "branch", "stable", "main~3")
    found_council(source, govern="stable")
    run_git(source, "branch", "--force", "stable", "main")
    path = clone_repository(source, tmp_path / "clone", "--filter=tree:0")
    with Council.open(source) as full, Council.open(path) as partial:
        assert partial.audit().findings == full.audit().findings != []


@pytest.mark.parametrize("kind", ["depth-1", "treeless"])
def test_init_and_its_dry_run_work_in_an_incomplete_clone(project, tmp_path, kind):
    path = clone_repository(project[0], tmp_path / "clone", *CLONE_OPTIONS[kind])
    assert Council.init(path, dry_run=True).history.commit_count == 4
    found_council(path)
    run_git(path, "push", "--quiet", "origin", "council", "main")
    with Council.open(path) as council:
        assert council.audit().clean
