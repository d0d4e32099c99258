"""Clone layouts: linked work trees, unusual remotes and partial clones."""

import pytest

from council import BadInput, Council, Refused
from tests.support.scenario import get_reason_codes, run_git


def test_with_no_remote_a_linked_work_tree_merges_into_the_main_one(team):
    team.propose("cache")
    team.owner.ratify("cache")
    run_git(team.path, "worktree", "add", "--quiet", team.root / "linked", "cache")
    with team.open_council("builder", team.root / "linked") as linked:
        linked.merge("cache")
        linked.publish()
        assert linked.audit().clean
    assert (team.path / "cache.txt").exists()
    assert run_git(team.path, "status", "--short") == ""


def test_a_council_founded_on_a_side_branch_is_given_a_step_that_works(team, tmp_path):
    path = tmp_path / "grown"
    run_git(tmp_path, "init", "--quiet", "--initial-branch=main", path)
    run_git(path, "commit", "--quiet", "--allow-empty", "--message=Start")
    run_git(path, "switch", "--quiet", "--create", "adopt")
    init_result = Council.init(path, overseer={"owner": team.owner_key}, seat="builder")
    assert any("Merge `adopt` into `main`" in note for note in init_result.notes)
    (path / "plan.md").write_text("# A plan\n")
    with Council.open(path, "builder") as council:
        with pytest.raises(Refused, match="Next: council publish"):
            council.propose(path / "plan.md")
        council.publish()
        assert council.propose(path / "plan.md").slug == "plan"


def test_a_new_empty_remote_is_the_gates_only_reason(team):
    team.propose("cache")
    team.owner.ratify("cache")
    run_git(team.root, "init", "--quiet", "--bare", "empty.git")
    run_git(team.path, "remote", "add", "origin", team.root / "empty.git")
    with team.open_council("builder") as council:
        verdict = council.gate("cache")
        assert get_reason_codes(verdict) == ["not-founded"]
        run_git(team.path, *verdict.reasons[0].next.split()[1:])
        assert council.gate("cache").clear


def test_the_only_remote_is_used_whatever_its_name(create_council):
    team = create_council(remote=True, settings="window: 0")
    team.propose("one")
    for member in ("skeptic", "builder"):
        run_git(team.get_clone_path(member), "remote", "rename", "origin", "upstream")
    assert team.object("one").synced
    assert team.list_reason_codes("one") == ["objection"]


def test_several_remotes_and_no_origin_need_council_remote(create_council):
    team = create_council(remote=True)
    path = team.get_clone_path("builder")
    run_git(path, "remote", "rename", "origin", "upstream")
    run_git(path, "remote", "add", "fork", team.root / "nowhere")
    with pytest.raises(BadInput, match=r"fork, upstream\.\nNext: git config council\.remote"):
        team.builder.observe("Where to?")
    run_git(path, "config", "council.remote", "upstream")
    assert team.builder.observe("To upstream.").synced


def test_council_remote_overrides_origin_and_must_exist(create_council):
    team = create_council(remote=True)
    path = team.get_clone_path("builder")
    run_git(path, "config", "council.remote", "upstream")
    with pytest.raises(BadInput, match="no remote `upstream`"):
        team.builder.status()
    run_git(path, "remote", "rename", "origin", "upstream")
    run_git(path, "remote", "add", "origin", team.root / "nowhere")
    assert team.builder.observe("To upstream.").synced


def test_the_hook_works_in_a_bare_repository_that_has_remotes(create_council):
    team = create_council(hook=True, settings="window: 0")
    for name in ("backup", "mirror"):
        run_git(team.remote, "remote", "add", name, team.root / name)
    team.propose("one")
    assert team.builder.merge("one").commit


def test_a_partial_clone_that_was_filled_once_stays_usable(create_council):
    team = create_council(remote=True)
    run_git(team.remote, "config", "uploadpack.allowFilter", "true")
    run_git(team.root, "clone", "--quiet", "--filter=blob:none", f"file://{team.remote}", "partial")
    run_git(team.root / "partial", "fetch", "--quiet", "--refetch", "--no-filter", "origin")
    team.builder.observe("After the clone.")
    with Council.open(team.root / "partial") as council:
        assert council.verify().entries == 2
