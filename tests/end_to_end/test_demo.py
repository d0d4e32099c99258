"""The demo, from the checkout and from each kind of install."""

import json
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from click.testing import CliRunner

from council import Council
from council.cli import main
from tests.support import distribution
from tests.support.scenario import run_git


def test_the_demo_tells_its_story_and_leaves_a_sound_council(tmp_path, monkeypatch, private_home):
    (private_home / ".gitconfig").write_text("[commit]\ngpgsign = true\n[core]\nautocrlf = true\n")
    monkeypatch.setenv("COUNCIL_KEY", "the user's own")
    environment = dict(os.environ)
    result = CliRunner().invoke(main, ["demo", str(tmp_path / "a demo"), "--json"])
    assert result.exit_code == 0, result.output
    assert dict(os.environ) == environment
    assert not (private_home / "council").exists()
    assert result.stderr.count("pre-receive hook declined") == 2
    assert "Not sound" in result.stderr
    assert "scripted" in result.stderr

    paths = json.loads(result.stdout)
    assert paths["directory"] == str((tmp_path / "a demo").resolve())
    assert "--proceed" in (Path(paths["home"]) / "notices.txt").read_text()
    assert "audit" not in run_git(paths["remote"], "show", "main:schema.sql")
    assert "in no backup" in (Path(paths["repository"]) / "state/disagreements.md").read_text()
    with Council.open(paths["repository"]) as council:
        assert council.verify(full=True).sound
        proposal = council.show("drop-audit-table").proposal
        assert proposal.status == "landed"
        assert proposal.stances["reviewer"] == "ratify"
        assert proposal.stances["skeptic"] == "overruled"
        assert {entry.author for entry in council.log(kind="review").entries} == {
            "reviewer",
            "skeptic",
        }
        assert [entry.kind for entry in council.log(by="owner").entries] == [
            "repair",
            "ruling",
            "genesis",
        ]
        assert {member.family for member in council.roster().members if member.role == "seat"} == {
            "scripted"
        }


def test_the_demo_refuses_a_non_empty_directory(tmp_path):
    (tmp_path / "existing.txt").write_text("Existing.\n")
    assert CliRunner().invoke(main, ["demo", str(tmp_path)]).exit_code == 2
    assert [path.name for path in tmp_path.iterdir()] == ["existing.txt"]


def run_program(*command, cwd):
    process = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


@pytest.mark.parametrize("source_type", ["wheel", "git"])
def test_an_installed_copy_runs_the_demo_outside_the_checkout(source_type, tmp_path, monkeypatch):
    """pip resolves and downloads the dependencies into a new environment, as it does for users."""
    distribution.require_package_index()
    monkeypatch.delenv("PYTHONPATH", raising=False)
    repository = distribution.copy_checkout(tmp_path / "source")
    source = git_url = distribution.get_git_url(repository)
    if source_type == "wheel":
        source = distribution.build_wheel(tmp_path / "dist", repository)
    venv.create(tmp_path / "env", symlinks=True)
    python = tmp_path / "env/bin/python"
    pip = (sys.executable, "-m", "pip", "--python", python)
    run_program(*pip, "install", "--no-compile", source, cwd=tmp_path)
    shutil.rmtree(repository)

    # The demo imports neither server, so this checks that their dependencies are declared.
    code = "import council.mcp.server, council.web.server, pygit2; print(council, pygit2)"
    assert run_program(python, "-c", code, cwd=tmp_path).count(str(tmp_path / "env/lib")) == 2
    assert "The end." in run_program(tmp_path / "env/bin/council", "demo", "demo", cwd=tmp_path)
    assert str(python) in (tmp_path / "demo/remote.git/hooks/pre-receive").read_text()
    workflow = (tmp_path / "demo/owner/.github/workflows/council-gate.yml").read_text()
    assert (git_url in workflow) == (source_type == "git")
