"""A council on a real Gitea with branch protection."""

import time

import pytest

from tests.support import act, distribution
from tests.support.polling import wait_until
from tests.support.scenario import run_git


def list_audit_findings(team):
    """Return the audit's findings, once Gitea's feed lists the last push to `main`."""
    tip = run_git(team.root, "ls-remote", team.remote, "main").split()[0]
    with team.gitea.create_client() as forge:
        wait_until(lambda: any(push.head == tip for push in forge.iter_pushes("main")))
    audit = team.reviewer.audit()
    assert audit.witnessed
    assert audit.clean == (not audit.findings)
    return audit.findings


def wait_for_next_second(team):
    """Wait for a later timestamp. Gitea records pushes asynchronously, in whole seconds."""
    head = run_git(team.root, "ls-remote", team.remote, "council").split()[0]
    with team.gitea.create_client() as forge:
        wait_until(lambda: any(push.head == head for push in forge.iter_pushes("council")))
    time.sleep(1.05)


def test_o2_the_shipped_workflow_blocks_a_merge_until_the_objection_is_addressed(
    create_gitea_council, tmp_path
):
    team = create_gitea_council(install_from=distribution.build_wheel(tmp_path / "dist"))
    workflow = (team.path / ".github/workflows/council-gate.yml").read_text()

    def run_gate_workflow(event):
        result = act.run_workflow(workflow, forge.config, event)
        assert result.returncode == 0, result.stdout
        return result.stdout

    with team.gitea.create_client() as forge:
        assert team.propose("add-cache").url.endswith("/pulls/1")
        run_gate_workflow(act.build_signal_event("pull_request", "add-cache"))
        (pull,) = forge.list_pull_requests().open
        assert pull.status.is_success

        objection = team.object("add-cache", by="skeptic")
        run_gate_workflow(act.build_signal_event())
        (updated,) = forge.list_pull_requests().open
        assert (updated.head, updated.status.state) == (pull.head, "failure")
        assert updated.comment.id == pull.comment.id
        assert "> It cannot be undone." in updated.comment.body
        for login, force in (("builder", False), ("owner", False), ("owner", True)):
            assert team.gitea.request_merge(login, 1, force_merge=force).status_code == 405

        team.builder.engage(objection.id, response="A flag turns it off.")
        team.skeptic.reconsider(objection.id, withdraw=True, reason="That will do.")
        run_gate_workflow(act.build_signal_event())
        assert team.gitea.request_merge("builder", 1).status_code == 200
        assert list_audit_findings(team) == []

        # The daily run publishes through a pull request, subject to the same protection.
        run_gate_workflow(("schedule", {"schedule": "41 4 * * *"}))
        assert "Success - Main Audit what landed" in run_gate_workflow(
            act.build_signal_event("push", "main")
        )
    clone = team.get_clone_path("reader")
    assert (clone / "add-cache.txt").exists()
    assert "It cannot be undone." in (clone / "state/disagreements.md").read_text()


def test_pages_workflow_builds_the_site_with_a_git_source_and_preinstalled_python(
    create_gitea_council, tmp_path
):
    distribution.require_package_index()
    source = distribution.get_git_url(distribution.copy_checkout(tmp_path / "source"))
    team = create_gitea_council(install_from=source)
    team.propose("add-cache")
    workflow = (team.path / ".github/workflows/council-pages.yml").read_text()
    options = ("--job=build", "--var=COUNCIL_PAGES=true")
    with team.gitea.create_client() as forge:
        result = act.run_workflow(
            workflow, forge.config, act.build_signal_event(), *options, python="preinstalled"
        )
    assert result.returncode == 0, result.stdout
    assert "Success - Main Hand it to Pages" in result.stdout
    assert "Main Install Python 3.15" not in result.stdout


def test_g8_each_merge_method_lands_with_a_clean_audit(create_gitea_council):
    team = create_gitea_council()
    methods = {"merge": {}, "squash": {"squash": True}, "rebase": {"rebase": True}}
    for slug in methods:
        team.commit_files(slug, {f"{slug}-first.txt": "one\n"})
        team.propose(slug)
    for slug, options in methods.items():
        assert team.builder.merge(slug, **options).commit == team.builder.repo.get_tip("main")
    assert list_audit_findings(team) == []
    assert team.reviewer.audit().landings == 3
    history = run_git(
        team.get_clone_path("reader"), "log", "--first-parent", "--format=%p", "-4"
    ).splitlines()
    assert [len(parents.split()) for parents in history] == [1, 1, 1, 2]
    assert [team.list_reason_codes(slug) for slug in methods] == [["landed"]] * 3
    team.run_check()
    with team.gitea.create_client() as forge:
        final_states = {
            pull.number: pull.status.state for pull in forge.list_pull_requests().closed
        }
    assert final_states == {1: "success", 2: "pending", 3: "pending"}


@pytest.mark.parametrize("finding_code", ["bypass", "forged-status", "raced"])
def test_g8_the_audit_names_how_an_objection_was_passed(create_gitea_council, finding_code):
    team = create_gitea_council()
    team.propose("drop-table")
    assert team.check_states() == ["success"]
    wait_for_next_second(team)
    with team.use_token(""):  # With a token, the pull request would become a draft (G7).
        team.object("drop-table")
    wait_for_next_second(team)
    login, force = "builder", False
    if finding_code != "raced":
        assert team.check_states() == ["failure"]
    if finding_code == "bypass":
        login, force = "owner", True
        team.gitea.send_request(
            "owner", "PATCH", "/branch_protections/main", block_admin_merge_override=False
        )
    if finding_code == "forged-status":
        with team.gitea.create_client("builder") as forge:
            forge.post_status(forge.get_open_pull_request(1).head, "success", "Clear")
    assert team.gitea.request_merge(login, 1, force_merge=force).status_code == 200

    (finding,) = list_audit_findings(team)
    assert (finding.code, finding.proposal, finding.reasons) == (
        finding_code,
        "drop-table",
        ["objection"],
    )
    assert f"{login} merged" in finding.message
    team.reviewer.sync()
    assert "finding" in [item.code for item in team.owner.inbox().items]


def test_a_fork_pull_request_without_a_proposal_fails(create_gitea_council):
    team = create_gitea_council()
    server = team.gitea.server
    fork = team.gitea.send_request("stranger", "POST", "/forks", name="fork").json()["full_name"]
    head = team.commit_files("theirs", {"theirs.txt": "text\n"})
    fork_url = f"http://stranger:{server.tokens['stranger']}@{server.host}/{fork}"
    run_git(team.get_clone_path("builder"), "push", fork_url, "theirs")
    request = {"head": "stranger:theirs", "base": "main", "title": "From a fork"}
    wait_until(lambda: team.gitea.send_request("stranger", "POST", "/pulls", **request).is_success)
    (pull,) = team.run_check().pulls
    assert (pull.head, pull.state) == (head, "failure")
    assert "has no proposal" in pull.description


def test_doctor_finds_a_deleted_protection_rule_and_setup_restores_it(create_gitea_council):
    team = create_gitea_council(settings="window: 0s\ngoverned: [dev]")
    team.gitea.send_request("owner", "DELETE", "/branch_protections/dev")
    failed_codes = {check.code for check in team.builder.doctor().checks if check.state == "fail"}
    assert failed_codes == {"branch-unprotected"}
    team.set_up_forge()
    assert team.builder.doctor().healthy


def test_a_revision_with_a_new_target_retargets_the_pull_request(create_gitea_council):
    team = create_gitea_council(settings="window: 0s\ngoverned: [dev]")
    team.propose("ours")
    team.builder.revise("ours", target="dev")
    assert [(pull.target, pull.state) for pull in team.run_check().pulls] == [("dev", "success")]


def test_a_pull_request_with_a_missing_head_does_not_affect_others(create_gitea_council):
    team = create_gitea_council()
    for slug in ("lost", "kept"):
        team.propose(slug)
    bare = team.gitea.server.home / f"data/gitea-repositories/{team.gitea.name}.git"
    for ref in ("refs/heads/lost", "refs/pull/1/head"):
        (bare / ref).unlink()
    assert (
        team.gitea.send_request("gate", "GET", "/pulls?sort=oldest").json()[0]["head"]["sha"] == ""
    )
    assert team.check_states() == ["success"]
