"""No pull request, comment or commit can abort the check for others, or keep a stale success."""

import pygit2
import pytest
from pygit2.enums import ObjectType

from council.enforcement.evaluator import Evaluator
from council.forge.client import COMMENT_MARKER
from council.git import trees
from stubs.github_state import ACTIONS_LOGIN
from tests.support.scenario import run_git


def open_with_tree_entries(github, entries, parent="main^"):
    """Open a fork's pull request that adds `entries`, each (mode, name, id), to `parent`."""
    repo = github.repo
    base = repo.revparse_single(parent)
    entries_by_name = {entry.raw_name: (b"%o" % entry.filemode, entry.id) for entry in base.tree}
    entries_by_name |= {name: (mode, object_id) for mode, name, object_id in entries}
    tree = write_tree(
        repo,
        [(mode, name, object_id) for name, (mode, object_id) in sorted(entries_by_name.items())],
    )
    return github.open_pull_request(
        "", head=run_git(github.bare, "commit-tree", tree, "-p", base.id, "-m", "Stray")
    )


def write_tree(repo, entries):
    return repo.odb.write(
        ObjectType.TREE, b"".join(b"%s %s\0%s" % (*entry[:2], entry[2].raw) for entry in entries)
    )


@pytest.mark.parametrize("parent", ["main", "main^"])
def test_malformed_trees_fail_without_affecting_other_pull_requests(create_github_council, parent):
    team = create_github_council()
    team.propose("add-cache")
    github, repo = team.github, team.github.repo
    blob = deep_tree = repo.create_blob(b"text")
    for level in range(300):
        deep_tree = write_tree(repo, [(b"40000" if level else b"100644", b"d", deep_tree)])
    for entry in (
        (b"100644", b"caf\xe9 \n::error::x", blob),
        (b"160000", b"module", pygit2.Oid(hex="1" * 40)),
        (b"120000", b"README.md", blob),
        (b"40000", b"README.md", write_tree(repo, [(b"100644", b"inside", blob)])),
        (b"100644", b"state", blob),
        (b"100644", b".git", blob),
        (b"40000", b"empty", write_tree(repo, [])),
        (b"40000", b"deep", deep_tree),
    ):
        open_with_tree_entries(github, [entry], parent)
    github.open_pull_request(
        "", head=run_git(github.bare, "commit-tree", write_tree(repo, []), "-m", "Unrelated")
    )
    assert team.check_states() == ["success"] + ["failure"] * 9


def test_a_tree_with_too_many_files_is_refused_before_it_is_merged(
    create_github_council, monkeypatch
):
    team = create_github_council()
    team.propose("add-cache")
    repo = team.github.repo
    mode, large_tree = b"100644", repo.create_blob(b"text")
    for _ in range(3):
        mode, large_tree = (
            b"40000",
            write_tree(repo, [(mode, b"%d" % n, large_tree) for n in range(10)]),
        )
    open_with_tree_entries(team.github, [(mode, b"many", large_tree)])
    monkeypatch.setattr(trees, "MAX_VISITS", 500)
    monkeypatch.setattr(pygit2.Repository, "merge_commits", None)  # It has no limit of its own.
    assert team.check_states() == ["success", "failure"]


def test_an_exception_for_one_pull_request_does_not_affect_others(
    create_github_council, monkeypatch
):
    team = create_github_council()
    for slug in ("first", "second"):
        team.propose(slug)
    team.run_check()
    original_check, failing_pull = Evaluator.evaluate_head, team.github.pulls[1]
    monkeypatch.setattr(
        Evaluator,
        "evaluate_head",
        lambda self, head, *args: (
            1 / (head != failing_pull.head) and original_check(self, head, *args)
        ),
    )
    assert team.check_states() == ["error", "success"]
    assert "ZeroDivisionError" in failing_pull.comments[0]["body"]


@pytest.mark.parametrize("code", [404, 422])
def test_a_pruned_previous_head_does_not_abort_the_check(create_github_council, code):
    team = create_github_council()
    team.propose("add-cache")
    team.github.add_comment(team.github.pulls[1], f"{COMMENT_MARKER} {'1' * 40} -->", ACTIONS_LOGIN)
    team.github.inject_fault("1" * 40, code, times=99)
    assert team.check_states() == ["success"]


def test_a_success_that_cannot_be_revoked_is_reported_and_does_not_affect_others(
    create_github_council,
):
    team = create_github_council()
    team.propose("first")
    team.run_check()
    team.github.pulls[1].state = "closed"
    team.propose("second")
    team.github.inject_fault(f"POST .*{team.github.pulls[1].head}", 422, times=99)
    result = team.run_check()
    assert [pull.state for pull in result.pulls] == ["success"]
    assert "still has a success status" in result.problems[0]


def test_a_commit_near_the_status_limit_never_gets_a_success(create_github_council):
    team = create_github_council()
    team.propose("add-cache")
    pull = team.github.pulls[1]
    for _ in range(999):
        team.github.post_status(pull.head, "pending", ACTIONS_LOGIN)
    assert (team.check_states(), team.github.get_status_state(pull.head)) == (
        ["failure"],
        "failure",
    )
    assert "Push a new commit" in pull.comments[0]["body"]
    assert team.run_check().statuses == 0
    team.set_branch("add-cache", team.commit_files("add-cache", {}))
    assert team.check_states() == ["success"]


@pytest.mark.parametrize(
    ("squash", "settings", "expected_state"),
    [(True, "", "pending"), (False, "governed: [release]", "pending"), (False, "", "success")],
)
def test_g2_a_merged_head_loses_its_success_if_it_could_land_again(
    create_github_council, squash, settings, expected_state
):
    team = create_github_council(f"window: 0s\n{settings}")
    team.propose("add-cache")
    team.builder.merge("add-cache", squash=squash)
    team.run_check()
    assert team.github.get_status_state(team.github.pulls[1].head) == expected_state
    assert team.run_check().statuses == 0
    assert team.reviewer.audit().clean
