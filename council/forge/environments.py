"""GitHub's variables, and the environments that keep secrets from all but the default branch."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from council.forge.client import SetupRequest
from council.forge.http import HttpClient

GATE_ENVIRONMENT, SEATS_ENVIRONMENT = "council-gate", "council-seats"
APP_VARIABLE, SEATS_VARIABLE = "COUNCIL_APP_ID", "COUNCIL_SEATS"
BACKUP_VARIABLE = "COUNCIL_SETUP_BACKUP"
"""Exists if workflows could not open pull requests before set-up."""
_CUSTOM_POLICY = {
    "deployment_branch_policy": {"protected_branches": False, "custom_branch_policies": True}
}


class _BranchPolicy(Struct):
    id: int
    name: str
    type: str = "branch"


class _BranchPolicies(Struct):
    branch_policies: list[_BranchPolicy]


def plan_app_settings(http: HttpClient, default_branch: str, app_id: int) -> Iterator[SetupRequest]:
    """Yield the requests for the app's id, and for the environment that holds its key."""
    yield from _plan_environment(http, GATE_ENVIRONMENT, "the app's key", default_branch)
    yield _plan_variable(http, APP_VARIABLE, str(app_id))


def plan_seats_settings(http: HttpClient, default_branch: str) -> Iterator[SetupRequest]:
    """Yield the requests for the environment of the seats' keys, and to enable their workflow."""
    yield from _plan_environment(http, SEATS_ENVIRONMENT, "the seats' keys", default_branch)
    yield _plan_variable(http, SEATS_VARIABLE, "true")


def plan_backup_variable(http: HttpClient) -> SetupRequest:
    """Return the request that sets `BACKUP_VARIABLE`."""
    return _plan_variable(http, BACKUP_VARIABLE, "can_approve_pull_request_reviews=false")


def has_backup_variable(http: HttpClient) -> bool:
    """Return whether `BACKUP_VARIABLE` is set."""
    return _find_setting(http, f"/actions/variables/{BACKUP_VARIABLE}") is not None


def plan_removal(http: HttpClient) -> Iterator[SetupRequest]:
    """Yield the requests that delete Council's variables, and its environments with their secrets.

    The variables go first, since a workflow that still ran would create its environment again.
    """
    for name in (APP_VARIABLE, SEATS_VARIABLE, BACKUP_VARIABLE):
        if _find_setting(http, path := f"/actions/variables/{name}") is not None:
            yield SetupRequest(f"Delete the variable {name}", "DELETE", path)
    for name in (GATE_ENVIRONMENT, SEATS_ENVIRONMENT):
        if _find_setting(http, path := f"/environments/{name}") is not None:
            yield SetupRequest(f"Delete the environment {name}, with its secrets", "DELETE", path)


def _plan_environment(
    http: HttpClient, name: str, purpose: str, default_branch: str
) -> Iterator[SetupRequest]:
    path = f"/environments/{name}"
    is_restricted = _CUSTOM_POLICY.items() <= (_find_setting(http, path) or {}).items()
    description = f"Environment {name}, for {purpose}"
    yield (
        SetupRequest(description)
        if is_restricted
        else SetupRequest(description, "PUT", path, _CUSTOM_POLICY)
    )
    path += "/deployment-branch-policies"
    policies = (
        http.get_json(path, _BranchPolicies, per_page=100).branch_policies if is_restricted else []
    )
    others = [
        policy for policy in policies if (policy.name, policy.type) != (default_branch, "branch")
    ]
    for policy in others:
        description = f"Close {name} to the {policy.type} {http.sanitize_text(policy.name)}"
        yield SetupRequest(description, "DELETE", f"{path}/{policy.id}")
    description = f"Open {name} to {default_branch} alone"
    yield (
        SetupRequest(description)
        if len(others) < len(policies)
        else SetupRequest(description, "POST", path, {"name": default_branch, "type": "branch"})
    )


def _plan_variable(http: HttpClient, name: str, value: str) -> SetupRequest:
    description, body = f"Variable {name}", {"name": name, "value": value}
    path = f"/actions/variables/{name}"
    if (variable := _find_setting(http, path)) is None:
        return SetupRequest(description, "POST", "/actions/variables", body)
    if variable["value"] != value:
        return SetupRequest(description, "PATCH", path, body)
    return SetupRequest(description)


def _find_setting(http: HttpClient, path: str) -> dict[str, Any] | None:
    return http.find_json(path, dict[str, Any]) if http.config.token else None
