"""The workflows' "Install Council" step, run by bash against the real package index."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from ruamel.yaml import YAML

from council import BadInput
from council.services import scaffold
from stubs.requirements import ROOT, run_git
from tests.support import act, distribution

LIST_PACKAGES = """
from importlib.metadata import distributions
for dist in distributions():
    print(f"{dist.name}=={dist.version}".lower().replace(".yaml", "-yaml").replace("_", "-"))
"""


def get_install_steps():
    """Return, for each job that runs Council, its steps that install Python and Council."""
    names = ("Detect Python 3.15", "Install Python 3.15", "Install Council")
    return [
        [step for step in job["steps"] if step["name"] in names]
        for workflow in (act.GATE_WORKFLOW, act.PAGES_WORKFLOW, act.SEATS_WORKFLOW)
        for job in YAML(typ="safe").load(workflow)["jobs"].values()
        if any("bin/council" in step.get("run", "") for step in job["steps"])
    ]


def run_install_step(source, runner_temp):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-c", get_install_steps()[0][-1]["run"]],
        cwd=runner_temp,
        env=os.environ | {"COUNCIL_SOURCE": source, "PATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def replace_hashes(lock_file, package):
    """Replace every hash of `package` in `lock_file` with zeros."""
    pattern = rf"^({package}==.*\n)(?: +--hash.*\n)+"
    replacement = rf"\1    --hash=sha256:{'0' * 64}\n"
    text, count = re.subn(pattern, replacement, lock_file.read_text(), flags=re.M)
    assert count == 1
    lock_file.write_text(text)


@pytest.fixture
def repository(tmp_path):
    return distribution.copy_checkout(tmp_path / "repository")


def test_all_jobs_have_identical_install_steps():
    check, audit, pages, seats = get_install_steps()
    assert len(check) == 3
    assert check == audit == pages == seats


def test_git_source_installs_exactly_the_locks_of_its_commit(repository, tmp_path):
    distribution.require_package_index()
    source = distribution.get_git_url(repository)
    for name in ("build.txt", "runtime.txt"):
        replace_hashes(repository / "council/locks" / name, "pathspec")
    distribution.commit_all(repository)
    # Neither HEAD nor a branch named like the pinned commit may replace that commit.
    run_git(repository, "branch", source.rpartition("@")[2])

    result = run_install_step(source, tmp_path)

    assert result.returncode == 0, result.stdout
    command = [tmp_path / "council/bin/python", "-I", "-c", LIST_PACKAGES]
    installed = subprocess.check_output(command, text=True).split()
    locked = [
        Requirement(line.removesuffix("\\").strip())
        for lock_file in ROOT.glob("council/locks/*.txt")
        for line in lock_file.read_text().splitlines()
        if "==" in line
    ]
    expected = {
        f"{requirement.name}{requirement.specifier}"
        for requirement in locked
        if not requirement.marker or requirement.marker.evaluate()
    }
    assert {
        package for package in installed if not package.startswith(("pip==", "git-council=="))
    } == expected
    assert not any(package.startswith(("mcp==", "uvicorn==")) for package in installed)


def test_tampered_build_backend_hash_fails_the_install(repository, tmp_path):
    distribution.require_package_index()
    replace_hashes(repository / "council/locks/build.txt", "hatchling")
    distribution.commit_all(repository)
    result = run_install_step(distribution.get_git_url(repository), tmp_path)
    assert result.returncode != 0
    assert "DO NOT MATCH THE HASHES" in result.stdout
    assert not (tmp_path / "council/bin/hatchling").exists()


def test_tampered_runtime_hash_in_a_wheel_fails_the_install(repository, tmp_path):
    replace_hashes(repository / "council/locks/runtime.txt", "click")
    result = run_install_step(distribution.build_wheel(tmp_path / "dist", repository), tmp_path)
    assert result.returncode != 0
    assert "DO NOT MATCH THE HASHES" in result.stdout
    assert not list(tmp_path.glob("council/lib/*/site-packages/click"))


def test_tampered_wheel_hash_fails_the_install(tmp_path):
    source = distribution.build_wheel(tmp_path / "dist")[:-64] + "0" * 64
    result = run_install_step(source, tmp_path)
    assert result.returncode != 0
    assert "DO NOT MATCH THE HASHES" in result.stdout
    assert not (tmp_path / "council/bin/council").exists()


def test_source_without_lock_files_fails_the_install(repository, tmp_path):
    run_git(repository, "rm", "-r", "council/locks")
    distribution.commit_all(repository)
    result = run_install_step(distribution.get_git_url(repository), tmp_path)
    assert result.returncode != 0
    assert "::error::COUNCIL_SOURCE has no lock file" in result.stdout


@pytest.mark.parametrize(
    "source",
    [
        f"git+https://example.invalid/owner/council.git@{'0' * 40}",
        "git+ssh://git@example.invalid/owner/council@release/1",
        f"https://example.invalid/git_council-1-py3-none-any.whl#sha256={'0' * 64}",
    ],
)
def test_init_accepts_git_and_wheel_urls(source):
    assert scaffold.resolve_install_source(source) == source


@pytest.mark.parametrize(
    "source",
    ["https://example.invalid/council.tar.gz", "git+https://example.invalid/c#subdirectory=src"],
)
def test_init_rejects_a_source_that_the_workflow_cannot_install(source):
    with pytest.raises(BadInput, match="Expected a git URL or a wheel URL"):
        scaffold.resolve_install_source(source)
