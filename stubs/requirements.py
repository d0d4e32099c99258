"""External programs and schemas. If one is missing, a test skips, or fails if CI is set."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def skip_missing_requirement(requirement):
    """Skip the current test because `requirement` is missing. If CI is set, fail it instead."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{requirement} is missing: see .ci/run")


def find_program(name):
    """Return the path of the program `name`, preferring the project's own copy."""
    path = os.pathsep.join([str(ROOT / ".rig/bin"), str(ROOT / ".venv/bin"), os.environ["PATH"]])
    return shutil.which(name, path=path) or skip_missing_requirement(name)


def find_newest_git():
    """Return the path of conda-forge's git, which is kept off PATH."""
    path = ROOT / ".rig/env/bin/git"
    return path if path.exists() else skip_missing_requirement("The newest git")


def find_package_file(name):
    """Return the path of `name` under tests/node_modules."""
    path = ROOT / "tests/node_modules" / name
    return path if path.exists() else skip_missing_requirement(name)


def run_git(directory, *args, stdin=None):
    """Run git in `directory`, assert that it succeeds, and return its stripped stdout."""
    identity = ["-c", "user.name=forge", "-c", "user.email=forge@example.invalid"]
    result = subprocess.run(
        ["git", *identity, "-C", directory, *args], input=stdin, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()
