"""The GitHub client, against the stub, which validates it against GitHub's published schemas."""

import pytest

from council.forge.client import COMMENT_MARKER, BranchProtection
from council.forge.github import select_api_version
from council.forge.http import ForgeError
from stubs import github_schemas
from stubs.github_state import ACTIONS_LOGIN


def apply_setup(github, governed=("main",), app=None):
    with github.create_client("owner") as forge:
        requests = [item for item in forge.plan_setup("council", governed, app) if item.method]
        for request in requests:
            forge.apply_setup_request(request, lambda: False)
    return requests


def describe_misconfigurations(github):
    with github.create_client("owner") as forge:
        return " ".join(message for message, _ in forge.iter_misconfigurations(["main"]))


@pytest.mark.parametrize(
    ("query", "body"),
    [({}, {"state": "green"}), ({}, {"state": "success", "contxt": ""}), ({"x": "1"}, None)],
)
def test_the_openapi_description_rejects_an_invalid_request(query, body):
    with pytest.raises(AssertionError):
        github_schemas.load_description().check_request(
            "POST", "/repos/{owner}/{repo}/statuses/{sha}", {}, query, body
        )


def test_the_openapi_description_rejects_an_invalid_response():
    with pytest.raises(AssertionError, match="integer"):
        path = "/repos/{owner}/{repo}/statuses/{sha}"
        github_schemas.load_description().build_response("POST", path, 201, {"id": "one"})


def test_the_graphql_schema_rejects_an_invalid_query():
    with pytest.raises(AssertionError, match="logon"):
        github_schemas.execute_query("query { viewer { logon } }", {}, {})


def test_one_query_lists_statuses_comments_queue_entries_and_closed_pull_requests(github):
    first, second = (
        github.open_pull_request("topic"),
        github.open_pull_request("", head=github.get_tip("main")),
    )
    second.state = "closed"
    github.post_status(first.head, "success", ACTIONS_LOGIN, "Clear")
    own_comment = github.add_comment(first, f"{COMMENT_MARKER} -->", ACTIONS_LOGIN)
    github.enqueue_pull_request(first)
    with github.create_client() as forge:
        listing = forge.list_pull_requests()
        (pull,) = listing.open
        assert forge.is_status_current(pull.status, "success", "Clear")
    assert (pull.comment.id, pull.queue_entry.head) == (own_comment["id"], first.queue_entry[1])
    assert [closed.number for closed in listing.closed] == [2]
    assert len(github.calls) == 1


def test_the_gate_comment_is_found_by_author_after_a_page_of_copies(github):
    pull = github.open_pull_request("topic")
    for _ in range(101):
        github.add_comment(
            pull, f"{COMMENT_MARKER} --> Clear", "github-actions"
        )  # A user with the app's bare name.
    github.add_comment(pull, f"{COMMENT_MARKER} --> old", ACTIONS_LOGIN)
    with github.create_client() as forge:
        assert forge.upsert_comment(forge.list_pull_requests().open[0], f"{COMMENT_MARKER} --> new")
        assert not forge.upsert_comment(
            forge.list_pull_requests().open[0], f"{COMMENT_MARKER} --> new"
        )
    assert [item["body"].split()[-1] for item in pull.comments] == ["Clear"] * 101 + ["new"]


def test_a_description_is_truncated_to_the_github_limit(github):
    text = "🚀 two\nlines " + "x" * 200
    with github.create_client() as forge:
        forge.post_status(github.get_tip("topic"), "failure", text)
        status = forge.get_status(github.get_tip("topic"))
        assert forge.is_status_current(status, "failure", text)
    assert status.description == "two lines " + "x" * 129 + "…"


def test_only_the_head_that_was_checked_is_merged(github):
    github.open_pull_request("", head=github.get_tip("topic"))
    with github.create_client() as forge:
        (pull,) = forge.list_pull_requests().open
        github.set_head(
            github.pulls[1], github.create_merge_commit(pull.head, github.get_tip("main"))
        )
        with pytest.raises(ForgeError, match="Head branch was modified"):
            forge.merge_pull_request(pull, "merge")
        assert forge.find_merged_pull_request(pull.head) is None
        merge_commit = forge.merge_pull_request(forge.list_pull_requests().open[0], "squash")
        assert forge.find_merged_pull_request(merge_commit).number == 1


def test_a_merge_joins_the_queue_where_there_is_one(github):
    github.has_merge_queue = True
    with github.create_client() as forge:
        pull = forge.open_pull_request("topic", "main", "A title", "")
        assert (
            forge.merge_pull_request(pull, "merge")
            is forge.merge_pull_request(pull, "merge")
            is None
        )
    assert github.pulls[1].queue_entry
    assert len(github.writes) == 2


def test_setup_protects_the_branches_and_is_idempotent(github):
    assert "may not open pull requests" in describe_misconfigurations(github)
    assert len(apply_setup(github, ["main", "release/1"])) == 4
    assert apply_setup(github, ["main", "release/1"]) == []
    with github.create_client() as forge:
        assert forge.get_branch_protection("council") == BranchProtection(
            append_only=True, linear=True
        )
        assert forge.get_branch_protection("release/1") == BranchProtection(
            True, False, True, 15368
        )
        assert forge.get_branch_protection("topic") == BranchProtection()
    assert describe_misconfigurations(github) == ""


def test_setup_removes_a_bypass_and_keeps_an_administrators_additions(github):
    apply_setup(github)
    gate_ruleset = next(
        ruleset for ruleset in github.rulesets.values() if ruleset["name"] == "council gate"
    )
    gate_ruleset["bypass_actors"] = [{"actor_id": 5, "actor_type": "RepositoryRole"}]
    gate_ruleset["rules"][-1]["parameters"]["required_status_checks"].append({"context": "tests"})
    gate_ruleset["rules"].append({"type": "required_signatures"})
    assert "bypass the gate" in describe_misconfigurations(github)
    assert [request.method for request in apply_setup(github)] == ["PUT"]
    assert gate_ruleset["bypass_actors"] == []
    assert {"type": "required_signatures"} in gate_ruleset["rules"]
    assert "'tests'" in str(gate_ruleset["rules"])


def test_a_disabled_gate_workflow_is_a_misconfiguration(github):
    apply_setup(github)
    github.settings["workflow"] = "disabled_inactivity"
    assert "disabled the gate workflow" in describe_misconfigurations(github)


def test_an_app_stays_the_pinned_source(github):
    apply_setup(github, app=7)
    (policy,) = github.settings["council-gate/policies"]
    assert (policy["name"], policy["type"]) == ("main", "branch")
    assert apply_setup(github, app=7) == apply_setup(github) == []
    apply_setup(github, app=8)
    assert github.settings["COUNCIL_APP_ID"]["value"] == "8"
    with github.create_client() as forge:
        assert forge.get_branch_protection("main").app_id == 8


@pytest.mark.parametrize(
    ("login", "scopes", "excess"),
    [
        ("builder", None, []),
        ("builder", "gist", []),
        ("builder", "repo, workflow", ["edit workflows", "post the gate's status"]),
        ("owner", "repo", ["change the rulesets", "post the gate's status"]),
        ("owner", None, ["reach the repository's administration"]),
    ],
)
def test_excess_token_permissions_are_listed(github, login, scopes, excess):
    github.scopes = scopes
    with github.create_client(login) as forge:
        privileges = forge.get_token_privileges()
    assert (privileges.excess_permissions, privileges.is_complete) == (excess, scopes is not None)


@pytest.mark.parametrize(
    ("api_url", "version"),
    [("https://api.forge.invalid", "2026-03-10"), ("https://forge.invalid/api/v3", "2022-11-28")],
)
def test_the_api_version_is_the_newest_that_the_server_has(api_url, version):
    assert select_api_version(api_url) == version
