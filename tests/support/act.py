"""Run a workflow's steps locally with `act`, including the real installation of Council."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from council.forge.remote_config import ForgeConfig
from stubs.requirements import ROOT, find_program, run_git
from tests.support.distribution import get_pip_environment

GATE_WORKFLOW = ROOT / ".github/workflows/council-gate.yml"
PAGES_WORKFLOW = ROOT / ".github/workflows/council-pages.yml"
SEATS_WORKFLOW = ROOT / ".github/workflows/council-seats.yml"
# The actions need github.com, so act runs these commands instead. Any other action fails.
ACTION_DOUBLES = {
    "actions/setup-python": (
        "python-version",
        'test -x "$PYTHON_DIRECTORY/python$INPUT" && echo "$PYTHON_DIRECTORY" >>"$GITHUB_PATH"',
    ),
    "actions/upload-pages-artifact": ("path", 'test -s "$INPUT/index.html"'),
}


def build_signal_event(event="push", branch="council"):
    """Return (name, payload) of the event that a run of the signal workflow triggers."""
    return "workflow_run", {"workflow_run": {"event": event, "head_branch": branch}}


def run_workflow(workflow, config: ForgeConfig, event, *options, python="downloadable"):
    """Run the text `workflow` on `event`, a name and a payload. `options` go to act.

    `python` is the state of Python 3.15 on the runner: preinstalled, downloadable or unavailable.
    """
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        _create_workspace(home, workflow, event[1])
        server_url = config.web_url.removesuffix(f"/{config.repository}")
        python_directory = Path(sys.executable).parent
        env = {"GITHUB_SERVER_URL": server_url, "GITHUB_API_URL": config.api_url}
        env |= {"GITHUB_REPOSITORY": config.repository, **get_pip_environment()}
        env["PYTHON_DIRECTORY"] = python_directory if python == "downloadable" else home
        command = [
            *(find_program("act"), event[0], "--eventpath", home / "event.json", *options),
            *("--workflows", home / "gate.yml", "--platform", "ubuntu-latest=-self-hosted"),
            *("--action-offline-mode", "--no-cache-server", "--container-daemon-socket", "-"),
            *(
                "--artifact-server-addr",
                "127.0.0.1",
                "--github-instance",
                server_url.split("//")[1],
            ),
            *_write_action_doubles(home / "actions", workflow),
            *("--secret", f"GITHUB_TOKEN={config.token}"),
            *(f"--env={name}={value}" for name, value in env.items()),
        ]
        # `python3` is the system's, as on a runner. A failing `python3.15` shadows any real one.
        (home / "bin").mkdir()
        (home / "bin/python3.15").write_text("#!/bin/sh\nexit 127\n")
        (home / "bin/python3.15").chmod(0o755)
        first_directory = python_directory if python == "preinstalled" else home / "bin"
        path = os.pathsep.join([str(first_directory), os.defpath, os.environ["PATH"]])
        return subprocess.run(
            command,
            cwd=home / "work",
            env={"HOME": name, "PATH": path, "ACT_DISABLE_VERSION_CHECK": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
        )


def _write_action_doubles(directory, workflow):
    """Yield act's option for each action in `workflow`: it loads even those of skipped steps."""
    for action, commit in set(re.findall(r"uses: (\S+)@(\S+)", workflow)):
        input_name, script = ACTION_DOUBLES.get(action, ("unused", "exit 1"))
        step = {"shell": "bash", "run": script, "env": {"INPUT": f"${{{{ inputs.{input_name} }}}}"}}
        metadata = {"inputs": {input_name: {}}, "runs": {"using": "composite", "steps": [step]}}
        (directory / action).mkdir(parents=True)
        (directory / action / "action.yml").write_text(json.dumps(metadata))
        yield f"--local-repository={action}@{commit}={directory / action}"


def _create_workspace(home, workflow, payload):
    (home / "gate.yml").write_text(workflow)
    (home / "event.json").write_text(json.dumps(payload))
    run_git(home, "init", "--initial-branch=main", "work")
    run_git(home / "work", "commit", "--allow-empty", "-m", "Start")
