"""The Gitea client, against a real Gitea with a page size of five."""

import pytest

from council.forge.client import COMMENT_MARKER, BranchProtection
from council.forge.http import ForgeError
from stubs.requirements import run_git
from tests.support.polling import wait_until


@pytest.fixture
def repository(gitea_server, tmp_path):
    """A repository with six branches beside `main` and `council`."""
    repository = gitea_server.create_repository()
    run_git(tmp_path, "init", "--initial-branch=main")
    run_git(tmp_path, "commit", "--allow-empty", "-m", "Start")
    run_git(tmp_path, "push", repository.get_clone_url(), "main", "main:council")
    (tmp_path / "file").write_text("text")
    run_git(tmp_path, "add", "file")
    run_git(tmp_path, "commit", "-m", "Add a file")
    wait_until(lambda: not repository.send_request("owner", "GET", "").json()["empty"])
    run_git(
        tmp_path,
        "push",
        repository.get_clone_url(),
        *(f"main:refs/heads/topic/{n}" for n in range(6)),
    )
    return repository


def protect_branches(repository):
    with repository.create_client("owner") as owner:
        for request in owner.plan_setup("council", ["main"], None):
            owner.apply_setup_request(request, lambda: False)


def test_setup_protects_the_branches_and_is_idempotent(repository):
    protect_branches(repository)
    with repository.create_client("owner") as owner:
        assert not any(request.method for request in owner.plan_setup("council", ["main"], None))
        assert list(owner.iter_misconfigurations(["main"])) == []
    with repository.create_client() as forge:
        assert forge.get_branch_protection("council") == BranchProtection(append_only=True)
        assert forge.get_branch_protection("main") == BranchProtection(append_only=True, gated=True)
        assert (
            forge.get_branch_protection("topic/1")
            == forge.get_branch_protection("absent")
            == BranchProtection()
        )


def test_only_an_administrator_token_has_excess_permissions(repository):
    with repository.create_client("owner") as owner, repository.create_client() as forge:
        assert owner.get_token_privileges().excess_permissions == ["change the branch protection"]
        assert forge.get_token_privileges().excess_permissions == []


def test_pull_requests_and_statuses_are_read_across_pages(repository):
    with repository.create_client() as forge:
        pulls = [
            forge.open_pull_request(f"topic/{n}", "main", "A title", "") for n in (*range(6), 0)
        ]
        assert [pull.number for pull in pulls] == [1, 2, 3, 4, 5, 6, 1]
        pull = pulls[0]
        for number in range(7):
            forge.post_status(pull.head, "failure", f"Blocked {number}")
        forge.upsert_comment(pull, f"{COMMENT_MARKER} --> old")
        forge.upsert_comment(forge.list_pull_requests().open[0], f"{COMMENT_MARKER} --> new")
        listing = forge.list_pull_requests()
        assert len(listing.open) == 6
        assert listing.open[0].comment.body == f"{COMMENT_MARKER} --> new"
        assert forge.is_status_current(listing.open[5].status, "failure", "Blocked 6")
        assert len(forge.list_statuses(pull.head)) == 7


def test_a_merge_requires_a_success_status_and_appears_in_the_push_history(repository, tmp_path):
    protect_branches(repository)
    with repository.create_client() as forge:
        pull = forge.open_pull_request("topic/0", "main", "A title", "")
        forge.post_status(pull.head, "failure", "Blocked")
        with pytest.raises(ForgeError, match="status checks"):
            forge.merge_pull_request(pull, "merge")
        forge.post_status(pull.head, "success", "Clear")
        merge_commit = forge.merge_pull_request(pull, "squash")
        assert run_git(tmp_path, "ls-remote", repository.get_clone_url(), "main").startswith(
            merge_commit
        )
        assert forge.find_merged_pull_request(merge_commit).number == 1
        push = wait_until(
            lambda: next(
                (push for push in forge.iter_pushes("main") if push.head == merge_commit), None
            )
        )
        assert push.actor == "gate"
        assert [push.actor for push in forge.iter_pushes("council")] == ["builder"]
