"""Work that moves with nobody at a terminal (P7, P8), on a real Gitea."""

import base64
import subprocess
import sys

import pytest

from council.config_paths import get_council_home
from council.errors import BadInput
from council.services import scaffold
from tests.support import act, distribution
from tests.support.polling import wait_until
from tests.support.pull_requests import (
    BAD_MARKER,
    FAILURE_MARKER,
    commit_as_outsider,
    write_marker_harnesses,
)
from tests.support.scenario import run_git

SETTINGS = "window: 0s\nadopt_authors: [stranger]"


def open_bot_pull_requests(team, contents):
    """Open a pull request from a fork for each of `contents`, as the account `stranger`."""
    gitea, server = team.gitea, team.gitea.server
    fork_name = f"fork-{gitea.name.partition('/')[2]}"
    fork = gitea.send_request("stranger", "POST", "/forks", name=fork_name).json()["full_name"]
    url = f"http://stranger:{server.tokens['stranger']}@{server.host}/{fork}"
    for index, content in enumerate(contents):
        clone, head = commit_as_outsider(team, {f"bot-{index}.txt": f"{content}\n"})
        run_git(clone, "push", url, f"{head}:refs/heads/bot-{index}")
        body = {"head": f"stranger:bot-{index}", "base": "main", "title": "Update a dependency"}
        wait_until(
            lambda body=body: gitea.send_request("stranger", "POST", "/pulls", **body).is_success
        )


def is_merged(team, number):
    return team.gitea.send_request("gate", "GET", f"/pulls/{number}").json()["merged"]


def test_p7_attend_all_merges_a_good_pull_request_and_stops_a_bad_and_an_unread_one(
    create_gitea_council, tmp_path
):
    team, seats = create_gitea_council(settings=SETTINGS), {"reviewer", "skeptic"}
    write_marker_harnesses(seats)
    open_bot_pull_requests(team, ["1.2.3", BAD_MARKER, FAILURE_MARKER])
    log_path = tmp_path / "attend.log"

    def is_settled():
        team.run_check()  # As a timer would.
        log = log_path.read_text()
        return ": merge pr-1" in log and all(
            f"{seat}: review {slug}" in log for seat in seats for slug in ("pr-2", "pr-3")
        )

    clone = team.get_clone_path("server")
    run_git(clone, "config", "council.forge", team.gitea.server.api_url)
    command = [sys.executable, "-m", "council", "attend", "--all", "--every=2s"]
    with (
        log_path.open("w") as log_file,
        subprocess.Popen(
            command, cwd=clone, stdin=subprocess.DEVNULL, stderr=log_file
        ) as supervisor,
    ):
        try:
            wait_until(is_settled, timeout=120, interval=2)
        finally:
            supervisor.terminate()
            print(log_path.read_text())
    assert supervisor.returncode == 0
    assert [is_merged(team, number) for number in (1, 2, 3)] == [True, False, False]
    assert "objection" in team.list_reason_codes("pr-2")
    assert set(team.list_reason_codes("pr-3")) - {"unreviewed"} == {"ratifications"}
    bad_state, held_state = team.check_states()
    assert (bad_state, held_state != "success") == ("failure", True)
    for number in (2, 3):
        assert team.gitea.request_merge("builder", number).status_code == 405
    assert team.builder.audit().clean


def test_p7_the_seats_workflow_adopts_and_reviews_and_the_gate_workflow_merges(
    create_gitea_council, tmp_path
):
    source = distribution.build_wheel(tmp_path / "dist")
    team = create_gitea_council(install_from=source, settings=SETTINGS)
    with pytest.raises(BadInput, match="every branch"):
        team.set_up_forge(seats=True)
    write_marker_harnesses(["reviewer", "skeptic"])
    open_bot_pull_requests(team, ["1.2.3"])
    files = ["settings.yaml", "keys/reviewer", "keys/skeptic"]
    archive = subprocess.check_output(["tar", "-cz", "-C", get_council_home(), *files])
    workflows = scaffold.render_workflows(source, ["main"], seats=True)

    def run_workflow(name, event, *options):
        with team.gitea.create_client() as forge:
            result = act.run_workflow(workflows[name].decode(), forge.config, event, *options)
        assert result.returncode == 0, result.stdout
        return result.stdout

    options = [
        "--var=COUNCIL_SEATS=true",
        f"--secret=COUNCIL_HOME_ARCHIVE={base64.encodebytes(archive).decode()}",
    ]
    landing = act.build_signal_event("push", "main")
    assert "Install Council" not in run_workflow(scaffold.SEATS_WORKFLOW, landing, *options)
    output = run_workflow(scaffold.SEATS_WORKFLOW, act.build_signal_event("pull_request"), *options)
    assert "PRIVATE KEY" not in output
    assert team.builder.gate("pr-1").stances == {
        "builder": "silent",
        "reviewer": "ratify",
        "skeptic": "ratify",
    }
    assert not is_merged(team, 1)
    run_workflow(scaffold.GATE_WORKFLOW, act.build_signal_event())
    assert is_merged(team, 1)
