"""A partial clone has the commits of pull requests without their trees or blobs."""

import pytest

from council.services.adoption import load_pull_request
from tests.support.scenario import run_git


@pytest.fixture(params=["blob:none", "tree:0"])
def team(create_github_council, request):
    """A council with a clear pull request that needs no proposal, and the clone `partial_path`."""
    team = create_github_council("ungoverned: [docs/]")
    team.set_branch("notes", team.commit_files("notes", {"docs/notes.md": "A note.\n"}))
    team.github.open_pull_request("notes")
    team.partial_path, bare = team.root / "partial", team.github.bare
    run_git(bare, "config", "uploadpack.allowFilter", "true")
    run_git(team.root, "clone", f"--filter={request.param}", f"file://{bare}", team.partial_path)
    run_git(team.partial_path, "remote", "set-url", "origin", bare)
    return team


def test_the_check_posts_the_verdict_of_a_full_clone(team):
    with team.use_token("gate"):
        result = team.open_council(None, team.partial_path).github_check()
    assert [pull.state for pull in result.pulls] == ["success"]


def test_loading_a_pull_request_fetches_its_missing_objects(team):
    council = team.open_council("builder", team.partial_path)
    council.sync()
    tree = council.repo.get_tree_id(load_pull_request(council, 1).head)
    assert council.record.trees.read_file(tree, "docs/notes.md") == b"A note.\n"
