"""G9, and where the audit of a branch or a tag starts (G8)."""

import pytest

from council import Council
from council.services import init
from council.signing.signers import create_key
from tests.support.scenario import run_git


def push_refs(team, *refspecs):
    """Push from the builder's clone, and return the error, or "" if the push was accepted."""
    process = run_git(team.get_clone_path("builder"), "push", "origin", *refspecs, check=False)
    return process.stderr if process.returncode else ""


def list_findings(council):
    return [(finding.code, finding.target) for finding in council.audit().findings]


def decree_settings(team, settings):
    path = team.root / "amended.md"
    path.write_text(team.owner.charter().text.replace("window: 0", f"window: 0\n{settings}", 1))
    team.owner.amend(path, decree=True, reason="It is needed.")


@pytest.mark.parametrize("options", [[], ["--annotate", "--message=Release"]])
def test_g9_the_hook_refuses_a_tag_until_its_commit_lands(create_council, options):
    team = create_council(hook=True, settings="window: 0")
    team.propose("cache")
    objection = team.object("cache")
    run_git(team.get_clone_path("builder"), "tag", *options, "v2", "cache")
    assert "on no governed branch" in push_refs(team, "v2")
    team.skeptic.reconsider(objection.id, withdraw=True, reason="It is met.")
    assert push_refs(team, "cache:main", "v2") == ""
    assert push_refs(team, ":v2") == ""


def test_g9_only_the_charters_tags_are_governed(create_council):
    team = create_council(hook=True, settings='governed_tags: ["v*"]')
    commit = team.commit_files("draft", {"a": "A.\n"})
    assert push_refs(team, f"{commit}:refs/tags/nightly") == ""
    assert "on no governed branch" in push_refs(team, f"{commit}:refs/tags/V2")


def test_g9_the_audit_names_a_tag_until_an_overseer_acknowledges_it(create_council):
    team = create_council(remote=True)
    commit = team.commit_files("draft", {"a": "A.\n"})
    push_refs(team, f"{commit}:refs/tags/v2", "origin/main:refs/tags/v1")
    run_git(team.get_clone_path("builder"), "tag", "private", commit)
    assert list_findings(team.builder) == [("ungoverned-tag", "refs/tags/v2")]
    assert not team.owner.audit().clean
    team.owner.acknowledge(commit, reason="A preview.")
    assert team.reviewer.audit().clean
    assert run_git(team.get_clone_path("reviewer"), "for-each-ref", "refs/tags/private") == ""


def test_g8_what_existed_before_init_is_no_finding(tmp_path):
    project = tmp_path / "project"
    run_git(tmp_path, "init", "--initial-branch=main", project)
    for branch in ("main", "dev", "maintenance"):
        run_git(project, "checkout", "-B", branch)
        for number in range(2):
            (project / branch).write_text(f"{number}\n")
            run_git(project, "add", "--all")
            run_git(project, "commit", "--message=Work")
    run_git(project, "tag", "v1.1")
    run_git(project, "switch", "main")
    create_key(tmp_path / "key", "owner")
    Council.init(project, overseer={"owner": tmp_path / "key"}, seat=["builder"], govern=["dev"])
    with Council.open(project) as council:
        assert list_findings(council) == []
        run_git(project, "tag", "v1.2", "maintenance")
        assert list_findings(council) == [("ungoverned-tag", "refs/tags/v1.2")]
        run_git(project, "branch", "--force", "dev", "maintenance")
        assert list_findings(council) == [("no-proposal", "dev")] * 2


def test_g8_a_branch_is_audited_from_the_amendment_that_governs_it(create_council):
    team = create_council(remote=True, settings="window: 0")
    team.set_branch("dev", team.commit_files("dev", {"a": "Before.\n"}))
    decree_settings(team, "governed: [dev]")
    assert list_findings(team.reviewer) == []
    team.set_branch("dev", team.commit_files("dev", {"a": "After.\n"}))
    assert list_findings(team.reviewer) == [("no-proposal", "dev")]


def test_g9_an_unrelated_amendment_excuses_no_tag(create_council):
    team = create_council(remote=True, settings='window: 0\ngoverned_tags: ["v*"]')
    commit = team.commit_files("draft", {"a": "A.\n"})
    push_refs(team, f"{commit}:refs/tags/v2", f"{commit}:refs/tags/nightly")
    path = team.root / "amended.md"
    path.write_text(team.owner.charter().text.replace('"v*"', '"*"'))
    team.owner.amend(path, decree=True, reason="Govern every tag.")
    assert list_findings(team.reviewer) == [("ungoverned-tag", "refs/tags/v2")]


def test_r12_a_tag_from_before_the_upgrade_is_no_finding(create_council, monkeypatch):
    monkeypatch.setattr(init, "FORMAT_VERSION", 1)
    team = create_council(hook=True)
    commit = team.commit_files("draft", {"a": "A.\n"})
    assert push_refs(team, f"{commit}:refs/tags/v1") == ""
    team.owner.upgrade()
    assert list_findings(team.reviewer) == []
    assert "on no governed branch" in push_refs(team, f"{commit}:refs/tags/v2")
