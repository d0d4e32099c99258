"""The shipped workflows: their linters, and their behaviour when Council cannot be installed."""

import re
import subprocess

import pytest
from ruamel.yaml import YAML

from stubs.github_state import ACTIONS_LOGIN
from stubs.requirements import ROOT, find_program
from tests.support import act

WORKFLOWS = sorted((ROOT / ".github/workflows").glob("council-*.yml"))


@pytest.mark.parametrize("linter", [["actionlint"], ["zizmor", "--offline"]], ids=lambda c: c[0])
def test_the_linter_passes(linter):
    assert len(WORKFLOWS) == 4
    command = [find_program(linter[0]), *linter[1:], *WORKFLOWS]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_g8_no_newer_check_can_cancel_the_audit_of_a_landing():
    jobs = YAML(typ="safe").load(act.GATE_WORKFLOW)["jobs"].values()
    (check,), (audit,) = (
        [job for job in jobs if any(command in step.get("run", "") for step in job["steps"])]
        for command in (" github check", " audit")
    )
    assert audit["concurrency"] != check["concurrency"]
    assert "workflow_run.event == 'push'" in audit["if"]


def test_every_action_is_pinned_to_a_commit():
    references = [ref for path in WORKFLOWS for ref in re.findall(r" uses: (.*)", path.read_text())]
    assert references
    assert [ref for ref in references if not re.fullmatch(r"\S+@[0-9a-f]{40} # v\S+", ref)] == []


@pytest.mark.parametrize(
    ("python", "expected_error"),
    [
        ("downloadable", "::error::Set COUNCIL_SOURCE"),
        ("unavailable", "Failure - Main Install Python 3.15"),
    ],
)
def test_g7_a_workflow_that_cannot_install_council_revokes_every_success(
    github, python, expected_error
):
    passing, failing = (
        github.open_pull_request("topic"),
        github.open_pull_request("", head=github.get_tip("main")),
    )
    github.enqueue_pull_request(passing)
    for commit in (passing.head, passing.queue_entry[1]):
        github.post_status(commit, "success", ACTIONS_LOGIN)
    github.post_status(failing.head, "failure", ACTIONS_LOGIN)
    with github.create_client() as forge:
        result = act.run_workflow(
            act.GATE_WORKFLOW.read_text(), forge.config, act.build_signal_event(), python=python
        )
    assert result.returncode != 0
    assert expected_error in result.stdout
    states = [
        github.get_status_state(commit)
        for commit in (passing.head, passing.queue_entry[1], failing.head)
    ]
    assert states == ["error", "error", "failure"], result.stdout
