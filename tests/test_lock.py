"""`scripts/lock` keeps the workflows' requirements in sync with uv.lock."""

import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

from stubs.requirements import ROOT, find_program
from tests.support.distribution import require_package_index


@pytest.fixture
def project(tmp_path):
    require_package_index()
    for name in ("scripts", "council/locks"):
        shutil.copytree(ROOT / name, tmp_path / name)
    for name in ("pyproject.toml", "uv.lock", "README.md", ".python-version"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / ".venv").symlink_to(Path(find_program("uv")).parents[1])
    return tmp_path


def run_lock_script(project, *arguments):
    return subprocess.run([project / "scripts/lock", *arguments], capture_output=True, text=True)


@pytest.mark.parametrize("name", ["build.txt", "runtime.txt"])
def test_check_fails_on_stale_requirements_until_they_are_regenerated(project, name):
    lock_file = project / "council/locks" / name
    expected = lock_file.read_text()
    stale = expected.replace("pathspec==", "pathspec==0.")
    lock_file.write_text(stale)

    result = run_lock_script(project, "--check")
    assert result.returncode == 1
    assert f"council/locks/{name} does not match uv.lock" in result.stderr
    assert lock_file.read_text() == stale

    assert run_lock_script(project).returncode == 0
    assert lock_file.read_text() == expected
    assert run_lock_script(project, "--check").returncode == 0


def test_build_group_equals_the_build_system_requirements():
    pyproject = tomllib.loads((ROOT / "pyproject.toml").read_text())
    assert pyproject["dependency-groups"]["build"] == pyproject["build-system"]["requires"]
