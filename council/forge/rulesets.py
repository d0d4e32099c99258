"""GitHub's settings for a council: rulesets, the app's environment, and Actions permissions."""

from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec import Struct, field

from council.forge import environments
from council.forge.client import (
    GATE_WORKFLOW_FILE,
    SETUP_COMMAND,
    STATUS_CONTEXT,
    BranchProtection,
    SetupRequest,
)
from council.forge.http import ForgeError, HttpClient
from council.protocol.record_paths import RECORD_BRANCH

ACTIONS_APP_ID = 15368  # The id on github.com. With a token, the server's own id is requested.
RECORD_RULESET, GATE_RULESET = "council record", "council gate"
_PERMISSIONS_PATH = "/actions/permissions/workflow"
_PERMISSION_FIELD = "can_approve_pull_request_reviews"
_PERMISSION_ADVICE = (
    "In an organisation, an owner first allows Actions to create pull requests, under its "
    f"Settings > Actions > General. Then run `{SETUP_COMMAND}`. Or, as where approvals are "
    f"required, use an app: `{SETUP_COMMAND} --app ID`."
)
APPEND_ONLY_RULE_TYPES = ("deletion", "non_fast_forward")
NO_REVIEW_PARAMETERS = {
    "dismiss_stale_reviews_on_push": False,
    "require_code_owner_review": False,
    "require_last_push_approval": False,
    "required_approving_review_count": 0,
    "required_review_thread_resolution": False,
}


class RulesetRule(Struct, omit_defaults=True):
    type: str
    parameters: dict[str, Any] = field(default_factory=dict)
    ruleset_id: int | None = None


class Ruleset(Struct):
    id: int
    name: str
    enforcement: str
    conditions: dict[str, Any] | None = None
    rules: list[RulesetRule] = field(default_factory=list)
    bypass_actors: list[dict[str, Any]] = field(default_factory=list)
    current_user_can_bypass: str = "never"


def get_branch_protection(http: HttpClient, branch: str) -> BranchProtection:
    """Return the protection that the active rulesets enforce on `branch`."""
    rules = _list_rules(http, branch)
    rule_types = {rule.type for rule in rules}
    checks = _list_gate_checks(rules)
    return BranchProtection(
        append_only=rule_types.issuperset(APPEND_ONLY_RULE_TYPES),
        linear="required_linear_history" in rule_types,
        gated=bool(checks) and "pull_request" in rule_types,
        app_id=_find_pinned_app_id(rules),
    )


def iter_setup_requests(
    http: HttpClient,
    record_branch: str,
    governed: Sequence[str],
    app_id: int | None,
    is_advisory: bool,
) -> Iterator[SetupRequest]:
    """Yield the requests of `github setup`. With `is_advisory`, no rule applies to `governed`.

    Without a token no setting can be read, so assume that the repository has no rules.
    """
    has_token = bool(http.config.token)
    council_rulesets = _load_council_rulesets(http, is_optional=is_advisory) if has_token else {}
    existing = (council_rulesets or {}).get(GATE_RULESET)
    actions_app_id = _get_actions_app_id(http) if has_token else ACTIONS_APP_ID
    # A second run without --app must not reset the status source to Actions.
    source_app_id = (
        app_id or (_find_pinned_app_id(existing.rules) if existing else None) or actions_app_id
    )
    if app_id and has_token:
        yield from environments.plan_app_settings(http, governed[0], app_id)
    if council_rulesets is not None:
        rules = list(map(RulesetRule, (*APPEND_ONLY_RULE_TYPES, "required_linear_history")))
        yield _plan_ruleset(
            RECORD_RULESET, [record_branch], rules, council_rulesets.get(RECORD_RULESET)
        )
    if not is_advisory:
        gate_rules = _build_gate_rules(existing, source_app_id)
        yield _plan_ruleset(GATE_RULESET, governed, gate_rules, existing)
    elif existing and existing.enforcement == "active":  # Keep the rules that were added to it.
        path, body = f"/rulesets/{existing.id}", {"enforcement": "disabled"}
        yield SetupRequest(f"Disable the ruleset “{GATE_RULESET}”", "PUT", path, body)
    # This setting also lets Actions approve, so leave it off if approvals are required.
    if (
        has_token
        and source_app_id == actions_app_id
        and (council_rulesets is None or not _requires_reviews(http, governed))
    ):
        yield from _plan_pull_request_permission(http)


def iter_removal_requests(http: HttpClient) -> Iterator[SetupRequest]:
    """Yield the requests that delete Council's settings, and restore the one that it changed."""
    for name, ruleset in sorted((_load_council_rulesets(http, is_optional=True) or {}).items()):
        yield SetupRequest(f"Delete the ruleset “{name}”", "DELETE", f"/rulesets/{ruleset.id}")
    if environments.has_backup_variable(http) and can_actions_open_pull_requests(http):
        description, body = "Stop workflows from opening pull requests", {_PERMISSION_FIELD: False}
        yield SetupRequest(description, "PUT", _PERMISSIONS_PATH, body)
    yield from environments.plan_removal(http)


def _load_council_rulesets(http: HttpClient, is_optional: bool) -> dict[str, Ruleset] | None:
    """Return Council's rulesets by name, or None if `is_optional` and the plan has no rulesets."""
    try:
        summaries = list(http.iter_linked_pages("/rulesets", Ruleset, includes_parents="false"))
    except ForgeError as error:
        if error.http_status != 403:
            raise
        if is_optional:
            return None
        error.next = (
            "A private repository needs a paid plan for rulesets. "
            f"`{SETUP_COMMAND} --advisory` works without them."
        )
        raise
    return {
        ruleset.name: http.get_json(f"/rulesets/{ruleset.id}", Ruleset)
        for ruleset in summaries
        if ruleset.name in (RECORD_RULESET, GATE_RULESET)
    }


def _plan_pull_request_permission(http: HttpClient) -> Iterator[SetupRequest]:
    description = "Let the workflow open the pull request that publishes the record"
    if can_actions_open_pull_requests(http):
        yield SetupRequest(description)
        return
    yield environments.plan_backup_variable(http)
    advice = f"The organisation forbids this, so the daily publish fails. {_PERMISSION_ADVICE}"
    yield SetupRequest(description, "PUT", _PERMISSIONS_PATH, {_PERMISSION_FIELD: True}, advice)


def iter_misconfigurations(http: HttpClient, governed: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield (message, fix) for each setting that weakens or disables the gate."""
    rules = [rule for branch in governed for rule in _list_rules(http, branch)]
    for name in filter(
        None, _list_bypassable_names(http, [rule for rule in rules if _list_gate_checks([rule])])
    ):
        yield f"The ruleset “{name}” lets some accounts bypass the gate.", SETUP_COMMAND
    names = _list_bypassable_names(
        http,
        [rule for rule in _list_rules(http, RECORD_BRANCH) if rule.type in APPEND_ONLY_RULE_TYPES],
    )
    if names and all(names):
        yield f"The ruleset “{names[0]}” lets some accounts rewrite the record.", SETUP_COMMAND
    if _list_gate_checks(rules) and not _find_pinned_app_id(rules):
        yield f"Any writer can post {STATUS_CONTEXT}: its source is not pinned.", SETUP_COMMAND
    workflow = _get_if_permitted(http, f"/actions/workflows/{GATE_WORKFLOW_FILE}")
    if workflow and workflow.get("state") != "active":
        yield "GitHub has disabled the gate workflow.", f"gh workflow enable {GATE_WORKFLOW_FILE}"
    if can_actions_open_pull_requests(http) is False and _find_pinned_app_id(rules) in (
        None,
        _get_actions_app_id(http),
    ):
        yield (
            "The workflow may not open pull requests, so the daily publish fails.",
            _PERMISSION_ADVICE,
        )


def can_actions_open_pull_requests(http: HttpClient) -> bool | None:
    """Return whether Actions may open pull requests, or None if the token may not read that."""
    permissions = _get_if_permitted(http, _PERMISSIONS_PATH)
    return None if permissions is None else bool(permissions.get(_PERMISSION_FIELD))


def _list_bypassable_names(http: HttpClient, rules: list[RulesetRule]) -> list[str]:
    """Return one item per ruleset of `rules`: its name if it can be bypassed, otherwise ""."""
    ruleset_ids = sorted({rule.ruleset_id for rule in rules if rule.ruleset_id})
    return [
        http.sanitize_text(ruleset.name)
        if ruleset.bypass_actors or ruleset.current_user_can_bypass != "never"
        else ""
        for ruleset in (
            http.get_json(f"/rulesets/{ruleset_id}", Ruleset) for ruleset_id in ruleset_ids
        )
    ]


def _get_if_permitted(http: HttpClient, path: str) -> dict[str, Any] | None:
    try:
        return http.get_json(path, dict[str, Any])
    except ForgeError as error:
        if error.http_status not in (403, 404):
            raise
    return None


def _list_rules(http: HttpClient, branch: str) -> list[RulesetRule]:
    return list(http.iter_linked_pages(f"/rules/branches/{quote(branch, safe='')}", RulesetRule))


def _list_required_checks(rules: list[RulesetRule]) -> list[dict[str, Any]]:
    return [check for rule in rules for check in rule.parameters.get("required_status_checks", [])]


def _list_gate_checks(rules: list[RulesetRule]) -> list[dict[str, Any]]:
    return [
        check for check in _list_required_checks(rules) if check.get("context") == STATUS_CONTEXT
    ]


def _find_pinned_app_id(rules: list[RulesetRule]) -> int | None:
    return next(
        (
            check["integration_id"]
            for check in _list_gate_checks(rules)
            if check.get("integration_id")
        ),
        None,
    )


def _requires_reviews(http: HttpClient, governed: Sequence[str]) -> bool:
    rules = (rule for branch in governed for rule in _list_rules(http, branch))
    return any(rule.parameters.get("required_approving_review_count") for rule in rules)


def _get_actions_app_id(http: HttpClient) -> int:
    return int(http.get_json(f"{http.config.api_url}/apps/github-actions", dict[str, Any])["id"])


def _build_gate_rules(existing: Ruleset | None, source_app_id: int) -> list[RulesetRule]:
    """Return the gate's rules, preserving reviews and checks that an administrator added."""
    existing_parameters = (
        {rule.type: rule.parameters for rule in existing.rules} if existing else {}
    )
    gate_check = {"context": STATUS_CONTEXT, "integration_id": source_app_id}
    checks = _list_required_checks(existing.rules) if existing else []
    if gate_check not in checks:
        checks = [
            *(check for check in checks if check.get("context") != STATUS_CONTEXT),
            gate_check,
        ]
    parameters = {"strict_required_status_checks_policy": False}
    parameters |= existing_parameters.get("required_status_checks", {})
    return [
        *(RulesetRule(rule_type) for rule_type in APPEND_ONLY_RULE_TYPES),
        RulesetRule("pull_request", existing_parameters.get("pull_request", NO_REVIEW_PARAMETERS)),
        RulesetRule("required_status_checks", {**parameters, "required_status_checks": checks}),
    ]


def _plan_ruleset(
    name: str, branches: Sequence[str], rules: list[RulesetRule], existing: Ruleset | None
) -> SetupRequest:
    description = f"Ruleset “{name}” on {', '.join(branches)}"
    conditions = {
        "ref_name": {"include": [f"refs/heads/{branch}" for branch in branches], "exclude": []}
    }
    existing_rules = {rule.type: rule for rule in existing.rules} if existing else {}
    expected_rules = existing_rules | {rule.type: rule for rule in rules}
    body = {
        "name": name,
        "target": "branch",
        "enforcement": "active",
        "bypass_actors": [],
        "conditions": conditions,
        "rules": msgspec.to_builtins(list(expected_rules.values())),
    }
    if existing is None:
        return SetupRequest(description, "POST", "/rulesets", body)
    has_same_settings = (existing.enforcement, existing.bypass_actors, existing.conditions) == (
        "active",
        [],
        conditions,
    )
    return (
        SetupRequest(description)
        if has_same_settings and existing_rules == expected_rules
        else SetupRequest(description, "PUT", f"/rulesets/{existing.id}", body)
    )
