"""`github setup --seats`, on the GitHub stub."""

import pytest
from ruamel.yaml import YAML

from council.errors import BadInput
from tests.support.hosted_scenario import INSTALL_SOURCE
from tests.support.scenario import run_git

WORKFLOW_PATH = ".github/workflows/council-seats.yml"


def test_the_proposed_workflow_uses_an_environment_of_the_default_branch_alone(
    create_github_council,
):
    team = create_github_council()
    settings = team.github.settings
    team.set_up_forge(seats=True)
    assert team.list_reason_codes("seats-workflow") == ["overseer"]
    workflow = YAML(typ="safe").load(
        run_git(team.remote, "show", f"proposal/seats-workflow:{WORKFLOW_PATH}")
    )
    assert workflow["env"]["COUNCIL_SOURCE"] == INSTALL_SOURCE
    assert set(workflow["on"]) == {"workflow_run", "workflow_dispatch", "schedule"}
    name = workflow["jobs"]["attend"]["environment"]
    assert settings[name]["deployment_branch_policy"]["custom_branch_policies"]
    assert [(p["name"], p["type"]) for p in settings[f"{name}/policies"]] == [("main", "branch")]
    assert settings["COUNCIL_SEATS"]["value"] == "true"
    assert {step.outcome for step in team.set_up_forge(seats=True).steps} == {"in place"}


def test_setup_closes_the_environment_to_other_branches_and_tags(create_github_council):
    team = create_github_council()
    team.set_up_forge(seats=True)
    policies = team.github.settings["council-seats/policies"]
    policies += [{"id": 1, "name": "*", "type": "branch"}, {"id": 2, "name": "main", "type": "tag"}]
    team.set_up_forge(seats=True)
    assert [(policy["name"], policy["type"]) for policy in policies] == [("main", "branch")]


def test_a_dry_run_and_a_run_without_a_member_write_nothing(create_github_council):
    team = create_github_council()
    write_count = len(team.github.writes)
    assert team.set_up_forge(seats=True, dry_run=True).steps[-1].outcome == "planned"
    with team.use_token("owner"), pytest.raises(BadInput, match="--as"):
        team.open_council(None).github_setup(seats=True)
    assert len(team.github.writes) == write_count
    assert team.owner.status().proposals == []


def test_r12_upgrade_renews_the_seats_workflow(create_github_council, monkeypatch):
    monkeypatch.setattr("council.services.init.FORMAT_VERSION", 1)
    team = create_github_council()
    team.set_up_forge(seats=True)
    team.owner.ratify("seats-workflow")
    team.owner.merge("seats-workflow")
    slug = team.owner.upgrade(install_from=INSTALL_SOURCE.replace("0", "1")).slug
    assert WORKFLOW_PATH in [change.path for change in team.owner.show(slug).proposal.changes]
