"""Holds, drafts, pushes with the token, and the way in and out, on a real Gitea."""

import time

import pytest

from council.errors import Refused, Unsynced
from tests.support.scenario import run_git


def read_settings(gitea):
    """Return the protections and topics. Gitea dates each edit, and shows no list as null."""
    rules = gitea.send_request("owner", "GET", "/branch_protections").json()
    rules = [{k: v or None for k, v in rule.items() if k != "updated_at"} for rule in rules]
    return rules, gitea.send_request("owner", "GET", "/topics").json()


def test_h3_a_request_for_changes_stops_a_merge_until_it_is_lifted(create_gitea_council):
    team = create_gitea_council()
    team.owner.member_describe("owner", handle="owner")
    team.propose("add-cache")
    assert team.check_states() == ["success"]

    def submit_review(event):
        response = team.gitea.send_request(
            "owner", "POST", "/pulls/1/reviews", event=event, body="."
        )
        response.raise_for_status()

    submit_review("REQUEST_CHANGES")
    with pytest.raises(Refused, match="owner requested changes"):
        team.builder.merge("add-cache")
    assert team.check_states() == ["failure"]
    assert team.gitea.request_merge("builder", 1).status_code == 405

    time.sleep(1.05)  # Gitea's timestamps are in whole seconds.
    submit_review("APPROVED")
    assert team.check_states() == team.check_states() == ["success"]
    comments = team.gitea.send_request("owner", "GET", "/issues/1/comments").json()
    assert sum("is not a ratification" in comment["body"] for comment in comments) == 1

    time.sleep(1.05)
    team.gitea.send_request("owner", "POST", "/issues/1/comments", body="/council hold")
    assert team.check_states() == ["failure"]
    time.sleep(1.05)
    team.owner.ratify("add-cache")
    assert team.builder.merge("add-cache").commit


def test_g7_an_objection_stops_a_merge_while_the_workflow_is_down(create_gitea_council):
    team = create_gitea_council()
    team.propose("add-cache", title="Add a cache")
    assert team.check_states() == ["success"]
    objection = team.object("add-cache")
    for login, force in (("builder", False), ("owner", True)):
        response = team.gitea.request_merge(login, 1, force_merge=force)
        assert (response.status_code, "Work in progress" in response.text) == (405, True)
    team.skeptic.reconsider(objection.id, withdraw=True, reason="I misread it.")
    team.run_check()
    assert team.gitea.send_request("gate", "GET", "/pulls/1").json()["title"] == "Add a cache"
    assert team.gitea.request_merge("builder", 1).status_code == 200


@pytest.mark.parametrize("has_own_rule", [False, True])
def test_g10_advisory_then_enforced_then_removed_restores_the_settings(
    create_gitea_council, has_own_rule
):
    team = create_gitea_council(protect=False)
    gitea = team.gitea
    gitea.send_request("owner", "PUT", "/topics", topics=["widgets"])
    if has_own_rule:
        rule = {"enable_push": True, "enable_push_whitelist": True, "enable_force_push": True}
        rule |= {"rule_name": "main", "push_whitelist_usernames": ["builder"]}
        gitea.send_request("owner", "POST", "/branch_protections", **rule).raise_for_status()
    before = read_settings(gitea)

    def try_objected_merge(slug):
        number = int(team.propose(slug).url.rpartition("/")[2])
        team.object(slug)
        assert team.check_states() == ["failure"]
        return gitea.request_merge("builder", number).status_code

    team.set_up_forge(advisory=True)
    assert try_objected_merge("first") == 200
    team.builder.sync()
    assert team.builder.status().advisory
    team.set_up_forge()
    assert try_objected_merge("second") == 405
    assert team.builder.doctor().healthy
    team.set_up_forge(advisory=True)
    team.set_up_forge()
    team.set_up_forge(remove=True)
    assert read_settings(gitea) == before
    assert gitea.request_merge("builder", 2).status_code == 200
    assert team.builder.verify().sound


def test_a_push_uses_the_token_and_doctor_names_the_other_credentials(create_gitea_council):
    team = create_gitea_council()
    clone, host = team.get_clone_path("builder"), team.gitea.server.host
    team.builder.sync()
    plain_url = f"http://{host}/{team.gitea.name}.git"
    helper = f"!echo username=owner; echo password={team.tokens['owner']} #"
    run_git(clone, "config", "credential.helper", helper)
    for url in (team.gitea.get_clone_url("owner"), plain_url):
        run_git(clone, "remote", "set-url", "origin", url)
        assert "push-credentials" in [check.code for check in team.builder.doctor().checks]
        # Only the token of `stranger` may not push, so a refusal shows that git sent it.
        with team.use_token("stranger"), pytest.raises(Unsynced) as raised:
            team.builder.observe("A note.")
        assert "council propose --pr" in raised.value.next
    run_git(clone, "config", "--unset", "credential.helper")
    assert len(team.builder.sync().sent) == 2
    assert "push-credentials" not in [check.code for check in team.builder.doctor().checks]


def create_rule(gitea, name, **fields):
    path = "/branch_protections"
    gitea.send_request("owner", "POST", path, rule_name=name, **fields).raise_for_status()


def test_setup_takes_precedence_over_a_pattern_rule_and_keeps_its_requirements(
    create_gitea_council,
):
    team = create_gitea_council(protect=False)
    gitea = team.gitea
    create_rule(gitea, "*", enable_push=True, enable_force_push=True, required_approvals=1)
    before = read_settings(gitea)
    team.set_up_forge()
    assert {step.outcome for step in team.set_up_forge().steps} == {"in place"}
    for branch in ("main", "council"):
        raw_branch = gitea.send_request("owner", "GET", f"/branches/{branch}").json()
        assert raw_branch["effective_branch_protection_name"] == branch
    team.propose("add-cache")
    assert "status checks" in gitea.request_merge("builder", 1).text
    assert team.check_states() == ["success"]
    assert "approvals" in gitea.request_merge("builder", 1).text
    team.set_up_forge(remove=True)
    assert read_settings(gitea) == before


def test_setup_refuses_if_a_pattern_rule_precedes_the_rule_of_a_branch(create_gitea_council):
    team = create_gitea_council(protect=False)
    for name in ("ma*", "main"):
        create_rule(team.gitea, name, enable_push=True)
    before = read_settings(team.gitea)
    with pytest.raises(Refused, match=r"`ma\*` takes precedence over the rule `main`"):
        team.set_up_forge()
    assert read_settings(team.gitea) == before


def test_setup_clears_unprotected_file_patterns_until_removal(create_gitea_council):
    team = create_gitea_council(protect=False)
    create_rule(team.gitea, "main", unprotected_file_patterns="*.txt")
    before = read_settings(team.gitea)
    with team.use_token("owner"):
        assert any("unprotected files" in check.message for check in team.owner.doctor().checks)
    team.set_up_forge()
    refspec = f"{team.commit_files('direct', {'direct.txt': 'x'})}:refs/heads/main"
    assert team.builder.repo.push_refspecs([refspec]).returncode
    team.set_up_forge(remove=True)
    assert read_settings(team.gitea) == before


def test_removal_says_when_a_protection_has_no_backup(create_gitea_council):
    team = create_gitea_council(protect=False)
    create_rule(
        team.gitea, "main", enable_status_check=True, status_check_contexts=["council/gate"]
    )
    (step,) = team.set_up_forge(remove=True).steps
    assert "no backup" in step.what
    assert not read_settings(team.gitea)[0][0]["enable_status_check"]
