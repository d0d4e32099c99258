"""Gitea's branch protections for a council, and the backup from which removal restores them."""

import json
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

import msgspec

from council.errors import Refused
from council.forge.client import STATUS_CONTEXT, SetupRequest
from council.forge.http import ForgeError, HttpClient

BACKUP_RULE = "council-setup-backup"
"""A rule that protects no branch and holds the backup, since only administrators can write one."""
UNPROTECTED_FILES_FIELD = "unprotected_file_patterns"
"""Any writer may push a commit that changes only these files, even if pushes are disabled."""
_CONTEXTS_FIELD = "status_check_contexts"
_METADATA_FIELDS = ("branch_name", "rule_name", "priority", "created_at", "updated_at")
# What set-up changes, with the fields that Gitea clears when it disables a kind of push.
_BACKUP_FIELDS = (
    *("enable_push", "enable_push_whitelist", "push_whitelist_deploy_keys"),
    *("enable_force_push", "enable_force_push_allowlist", "force_push_allowlist_deploy_keys"),
    *("enable_status_check", "block_admin_merge_override", UNPROTECTED_FILES_FIELD),
)

type Rule = dict[str, Any]
type Backup = dict[str, dict[str, bool | str] | None]
"""The fields of each branch's rule before set-up, or None if it had no rule."""


def find_rule(http: HttpClient, branch: str) -> Rule | None:
    """Return the rule for `branch`, or None if it has none or the token may not read it."""
    try:
        return http.find_json(_build_path(branch), dict[str, Any]) if http.config.token else None
    except ForgeError as error:
        if error.http_status != 403:
            raise
    return None


def plan_setup(
    http: HttpClient, record_branch: str, governed: Sequence[str], is_advisory: bool
) -> list[SetupRequest]:
    """Return the requests that protect `record_branch` and, unless `is_advisory`, `governed`.

    Raise `Refused` if a pattern's rule takes precedence over a branch's own rule.
    """
    backup_rule = find_rule(http, BACKUP_RULE)
    backup = _decode_backup(backup_rule)
    rules = {branch: find_rule(http, branch) for branch in (record_branch, *governed)}
    protected = [record_branch, *([] if is_advisory else governed)]
    new_backup = {branch: _select_backup_fields(rules[branch]) for branch in protected} | backup
    pattern_rules = {name: _find_pattern_rule(http, name, rules[name]) for name in protected}
    record_fields = {**_build_priority(pattern_rules[record_branch]), "enable_push": True}
    requests = [
        _plan_backup(new_backup, backup_rule),
        _plan_protection(record_branch, record_fields, rules[record_branch]),
    ]
    for branch in governed:
        if not is_advisory:
            requests.append(_plan_gate_protection(branch, rules[branch], pattern_rules[branch]))
        elif (rule := rules[branch]) and STATUS_CONTEXT in _list_contexts(rule):
            requests.append(_plan_restoration(rule, backup))
    # A branch that is no longer protected is backed up again if it is protected later.
    if is_advisory and backup.keys() & set(governed):
        remaining = {branch: new_backup[branch] for branch in new_backup.keys() - set(governed)}
        requests.append(_plan_backup(remaining, backup_rule))
    return requests


def plan_removal(http: HttpClient) -> list[SetupRequest]:
    """Return the requests that restore each rule. The backup is deleted last."""
    rules = {
        rule["rule_name"]: rule
        for rule in http.get_json("/branch_protections", list[dict[str, Any]])
    }
    backup = _decode_backup(rules.get(BACKUP_RULE))
    requests = [
        _plan_restoration(rule, backup)
        for name, rule in rules.items()
        if name in backup or STATUS_CONTEXT in _list_contexts(rule)
    ]
    if BACKUP_RULE in rules:
        description = "Delete the backup of the protections"
        requests.append(SetupRequest(description, "DELETE", _build_path(BACKUP_RULE)))
    return requests


def _find_pattern_rule(http: HttpClient, branch: str, own_rule: Rule | None) -> Rule | None:
    """Return the rule that applies to `branch` through a glob pattern, or None.

    Gitea applies only the first matching rule, so raise `Refused` if it precedes `own_rule`.
    """
    path = f"/branches/{quote(branch)}"
    raw_branch = http.find_json(path, dict[str, Any]) if http.config.token else None
    name = (raw_branch or {}).get("effective_branch_protection_name")
    if not name or name.casefold() == branch.casefold():
        return None
    if own_rule:
        pattern = http.sanitize_text(name)
        raise Refused(
            "shadowed-rule",
            f"The protection rule `{pattern}` takes precedence over the rule `{branch}`, which "
            "therefore has no effect.",
            f"Under Settings > Branches, delete the rule `{branch}` or move it above `{pattern}`. "
            "Then run the command again.",
        )
    return find_rule(http, name)


def _build_priority(pattern_rule: Rule | None) -> Rule:
    """Return the field that sorts a new rule before `pattern_rule`. A priority of 0 means last."""
    if not (pattern_rule and "priority" in pattern_rule):  # Older servers sort exact names first.
        return {}
    return {"priority": min(pattern_rule["priority"], 0) - 1}


def _plan_gate_protection(
    branch: str, rule: Rule | None, pattern_rule: Rule | None
) -> SetupRequest:
    """A new rule replaces `pattern_rule` for `branch`, so it starts as a copy of that rule."""
    expected = {
        **{
            key: value for key, value in (pattern_rule or {}).items() if key not in _METADATA_FIELDS
        },
        **_build_priority(pattern_rule),
        "enable_push": False,
        UNPROTECTED_FILES_FIELD: "",
        "enable_status_check": True,
        _CONTEXTS_FIELD: list(
            dict.fromkeys([*_list_contexts(rule or pattern_rule), STATUS_CONTEXT])
        ),
        "block_admin_merge_override": True,
    }
    return _plan_protection(branch, expected, rule)


def _plan_protection(branch: str, expected: Rule, rule: Rule | None) -> SetupRequest:
    description = f"Branch protection on {branch}"
    return _plan_rule(description, branch, {**expected, "enable_force_push": False}, rule)


def _plan_backup(backup: Backup, rule: Rule | None) -> SetupRequest:
    expected = {_CONTEXTS_FIELD: [json.dumps(backup, sort_keys=True)]}
    description = f"Backup of the earlier protection of {', '.join(sorted(backup))}"
    return _plan_rule(description, BACKUP_RULE, expected, rule)


def _plan_restoration(rule: Rule, backup: Backup) -> SetupRequest:
    """Return the request that restores `rule`. Checks that were added since set-up stay."""
    branch = rule["rule_name"]
    fields = backup.get(branch, _select_backup_fields(rule))
    if fields is None:
        return SetupRequest(f"Delete the protection of {branch}", "DELETE", _build_path(branch))
    contexts = [context for context in _list_contexts(rule) if context != STATUS_CONTEXT]
    description = (
        f"Restore the protection of {branch}"
        if branch in backup
        else f"Stop requiring {STATUS_CONTEXT} on {branch}. It has no backup: check who may push"
    )
    return _plan_rule(description, branch, {**fields, _CONTEXTS_FIELD: contexts}, rule)


def _plan_rule(description: str, name: str, expected: Rule, rule: Rule | None) -> SetupRequest:
    if rule is None:
        body = {"rule_name": name, **expected}
        return SetupRequest(description, "POST", "/branch_protections", body)
    # Ignore settings that this server version does not support.
    if all(rule.get(key, value) == value for key, value in expected.items()):
        return SetupRequest(description)
    return SetupRequest(description, "PATCH", _build_path(name), expected)


def _select_backup_fields(rule: Rule | None) -> dict[str, bool | str] | None:
    if rule is None:
        return None
    fields = {name: rule[name] for name in _BACKUP_FIELDS if name in rule}
    if _list_contexts(rule) == [STATUS_CONTEXT]:  # A release that kept no backup set it up.
        fields["enable_status_check"] = False
    return fields


def _decode_backup(rule: Rule | None) -> Backup:
    try:
        backup: Backup = msgspec.json.decode("".join(_list_contexts(rule)) or "{}", type=Backup)
    except msgspec.DecodeError as error:
        raise ForgeError(
            "forge-reply",
            f"The protection rule `{BACKUP_RULE}` does not hold a valid backup: {error}",
            "Delete that rule, run the command again, and check the other rules by hand.",
        ) from None
    return backup


def _list_contexts(rule: Rule | None) -> list[str]:
    return (rule or {}).get(_CONTEXTS_FIELD) or []


def _build_path(branch: str) -> str:
    return f"/branch_protections/{quote(branch, safe='')}"
