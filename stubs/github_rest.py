"""The GitHub stub's REST operations. Each returns a status code and the response's fields."""

from stubs.github_state import HttpError

ROUTES = []
REPOSITORY_PATH = "/repos/{owner}/{repo}"
POLICIES_PATH = "/environments/{environment_name}/deployment-branch-policies"


def register_route(method, path, requires_admin=False, prefix=REPOSITORY_PATH):
    def add_route(function):
        ROUTES.append((method, prefix + path, requires_admin, function))
        return function

    return add_route


def _get_or_404(table, key):
    if key not in table:
        raise HttpError(404, "Not Found")
    return table[key]


def _serialize_pull(pull):
    return {
        "number": pull.number,
        "state": pull.state,
        "html_url": f"https://example.invalid/pull/{pull.number}",
        "head": {"ref": pull.branch, "sha": pull.head, "repo": {"id": 1 if pull.branch else 2}},
        "base": {"ref": pull.target, "repo": {"id": 1}},
        "user": {"login": pull.author},
        "title": pull.title,
        "body": pull.body,
        "draft": pull.is_draft,
        "merged_at": pull.merged_at,
        "node_id": str(pull.number),
    }


@register_route("GET", "")
def get_repository(github, call):
    permissions = {"admin": call.login == "owner", "push": True, "pull": True}
    return 200, {
        "default_branch": github.settings.get("default", "main"),
        "permissions": permissions,
    }


@register_route("GET", "/apps/{app_slug}", prefix="")
def get_app(github, call, app_slug):
    return 200, {"id": 15368, "slug": app_slug, "owner": _build_user("github")}


def _build_user(login):
    """Return a complete user.

    The schema allows several owner types, so no default can be derived.
    """
    links = "avatar events followers following gists html organizations received_events repos"
    user = {f"{name}_url": "" for name in f"{links} starred subscriptions".split()}
    user |= {"login": login, "id": 1, "node_id": "", "gravatar_id": "", "url": ""}
    return user | {"type": "Organization", "site_admin": False}


@register_route("GET", "/activity")
def list_activity(github, call):
    return 200, github.activity[call.query["ref"]]


@register_route("GET", "/pulls")
def list_pulls(github, call):
    def matches_query(pull):
        fields = {"state": pull.state, "base": pull.target, "head": f"acme:{pull.branch}"}
        return all(call.query.get(name, value) == value for name, value in fields.items())

    return 200, [_serialize_pull(pull) for pull in github.pulls.values() if matches_query(pull)]


@register_route("POST", "/pulls")
def create_pull(github, call):
    return 201, _serialize_pull(
        github.open_pull_request(call.body["head"], call.body["base"], title=call.body["title"])
    )


@register_route("GET", "/pulls/{pull_number}")
def get_pull(github, call, pull_number):
    return 200, _serialize_pull(_get_or_404(github.pulls, int(pull_number)))


@register_route("PATCH", "/pulls/{pull_number}")
def update_pull(github, call, pull_number):
    pull = github.pulls[int(pull_number)]
    pull.target, pull.body = call.body.get("base", pull.target), call.body.get("body", pull.body)
    return get_pull(github, call, pull_number)


@register_route("PUT", "/pulls/{pull_number}/merge")
def merge_pull(github, call, pull_number):
    pull = github.pulls[int(pull_number)]
    if call.body["sha"] != pull.head:
        raise HttpError(409, "Head branch was modified. Review and try the merge again.")
    github.merge_pull_request(pull, call.login, squash=call.body["merge_method"] != "merge")
    return 200, {"merged": True, "sha": pull.merge_commit}


@register_route("GET", "/commits/{commit_sha}/pulls")
def list_commit_pulls(github, call, commit_sha):
    return 200, [
        _serialize_pull(p) for p in github.pulls.values() if commit_sha in (p.merge_commit, p.head)
    ]


@register_route("POST", "/dispatches")
def create_dispatch(github, call):
    github.dispatches.append(call.body["event_type"])
    github.on_dispatch()
    return 204, None


@register_route("POST", "/statuses/{sha}")
def post_status(github, call, sha):
    return 201, github.post_status(sha, login=call.login, **call.body)


@register_route("GET", "/commits/{ref}/statuses")
def list_statuses(github, call, ref):
    return 200, github.statuses[ref]


@register_route("GET", "/commits/{ref}/status")
def get_combined_status(github, call, ref):
    latest = [github.get_status(ref)] if github.get_status(ref) else []
    return 200, {"statuses": [{k: s[k] for k in ("state", "context")} for s in latest]}


@register_route("GET", "/git/matching-refs/{ref}")
def list_matching_refs(github, call, ref):
    refs = [r for r in github.repo.references.objects if r.name.startswith(f"refs/{ref}")]
    return 200, [{"ref": r.name, "object": {"sha": str(r.target)}} for r in refs]


@register_route("GET", "/issues/{issue_number}/comments")
def list_comments(github, call, issue_number):
    return 200, github.pulls[int(issue_number)].comments


@register_route("POST", "/issues/{issue_number}/comments")
def create_comment(github, call, issue_number):
    return 201, github.add_comment(github.pulls[int(issue_number)], call.body["body"], call.login)


@register_route("PATCH", "/issues/comments/{comment_id}")
def update_comment(github, call, comment_id):
    comment = _get_or_404(
        {c["id"]: c for p in github.pulls.values() for c in p.comments}, int(comment_id)
    )
    comment.update(call.body)
    return 200, comment


@register_route("GET", "/rules/branches/{branch}")
def list_branch_rules(github, call, branch):
    return 200, github.list_rules(branch)


@register_route("GET", "/rulesets")
def list_rulesets(github, call):
    return 200, [{k: r[k] for k in ("id", "name", "enforcement")} for r in github.rulesets.values()]


@register_route("POST", "/rulesets", requires_admin=True)
def create_ruleset(github, call):
    number = next(github.ids)
    github.rulesets[number] = call.body | {"id": number}
    return 201, github.rulesets[number]


@register_route("GET", "/rulesets/{ruleset_id}")
def get_ruleset(github, call, ruleset_id):
    return 200, github.rulesets[int(ruleset_id)]


@register_route("PUT", "/rulesets/{ruleset_id}", requires_admin=True)
def update_ruleset(github, call, ruleset_id):
    github.rulesets[int(ruleset_id)].update(call.body)
    return 200, github.rulesets[int(ruleset_id)]


@register_route("GET", "/actions/workflows/{workflow_id}")
def get_workflow(github, call, workflow_id):
    return 200, {"state": github.settings.get("workflow", "active")}


@register_route("GET", "/actions/permissions/workflow", requires_admin=True)
def get_workflow_permissions(github, call):
    return 200, github.settings.get("rights", {})


@register_route("PUT", "/actions/permissions/workflow", requires_admin=True)
def set_workflow_permissions(github, call):
    if github.settings.get("organization forbids pull requests"):
        raise HttpError(409, "Conflict")
    github.settings["rights"] = call.body
    return 204, None


@register_route("GET", "/environments/{environment_name}")
def get_environment(github, call, environment_name):
    return 200, _get_or_404(github.settings, environment_name)


@register_route("PUT", "/environments/{environment_name}", requires_admin=True)
def set_environment(github, call, environment_name):
    github.settings[environment_name] = call.body
    return 200, call.body


@register_route("GET", POLICIES_PATH)
def list_policies(github, call, environment_name):
    return 200, {"branch_policies": github.settings.get(f"{environment_name}/policies", [])}


@register_route("POST", POLICIES_PATH, requires_admin=True)
def add_policy(github, call, environment_name):
    policy = call.body | {"id": next(github.ids)}
    github.settings.setdefault(f"{environment_name}/policies", []).append(policy)
    return 200, policy


@register_route("DELETE", POLICIES_PATH + "/{branch_policy_id}", requires_admin=True)
def delete_policy(github, call, environment_name, branch_policy_id):
    policies = github.settings[f"{environment_name}/policies"]
    policies[:] = [policy for policy in policies if policy["id"] != int(branch_policy_id)]
    return 204, None


@register_route("GET", "/actions/variables/{name}")
def get_variable(github, call, name):
    return 200, _get_or_404(github.settings, name)


@register_route("POST", "/actions/variables", requires_admin=True)
def add_variable(github, call):
    github.settings[call.body["name"]] = call.body
    return 201, {}


@register_route("PATCH", "/actions/variables/{name}", requires_admin=True)
def set_variable(github, call, name):
    github.settings[name] = call.body
    return 204, None


@register_route("DELETE", "/actions/variables/{name}", requires_admin=True)
def delete_variable(github, call, name):
    del github.settings[name]
    return 204, None


@register_route("DELETE", "/environments/{environment_name}", requires_admin=True)
def delete_environment(github, call, environment_name):
    del github.settings[environment_name]
    github.settings.pop(f"{environment_name}/policies", None)
    return 204, None


@register_route("DELETE", "/rulesets/{ruleset_id}", requires_admin=True)
def delete_ruleset(github, call, ruleset_id):
    del github.rulesets[int(ruleset_id)]
    return 204, None


@register_route("GET", "/topics")
def get_topics(github, call):
    return 200, {"names": github.settings.get("topics", [])}


@register_route("PUT", "/topics", requires_admin=True)
def set_topics(github, call):
    github.settings["topics"] = call.body["names"]
    return get_topics(github, call)


@register_route("GET", "/actions/workflows/{workflow_id}/runs")
def list_workflow_runs(github, call, workflow_id):
    return 200, {"workflow_runs": github.workflow_runs}
