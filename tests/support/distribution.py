"""Build the checkout into the sources that users install: a git repository and a wheel."""

import functools
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile

import pytest

from stubs.requirements import ROOT, find_program, run_git, skip_missing_requirement

NETWORK_VARIABLE_PREFIXES = ("PIP_", "SSL_CERT_", "REQUESTS_CA_", "HTTPS_PROXY", "NO_PROXY")


def get_pip_environment():
    """Return the environment variables that pip needs to reach the package index."""
    return {
        name: value
        for name, value in os.environ.items()
        if name.upper().startswith(NETWORK_VARIABLE_PREFIXES)
    }


@functools.cache
def is_package_index_reachable():
    command = [sys.executable, "-m", "pip", "download", "--no-deps", "--retries=1", "--timeout=15"]
    with tempfile.TemporaryDirectory() as directory:
        result = subprocess.run([*command, "click"], cwd=directory, capture_output=True)
    return result.returncode == 0


def require_package_index():
    """Skip the test if pip cannot reach its index. If CI is set, fail instead."""
    if not is_package_index_reachable():
        skip_missing_requirement("Access to the package index")


def copy_checkout(directory):
    """Commit the checkout's current files to a new repository in `directory`, and return it."""
    if not (ROOT / ".git").exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{ROOT} is not a git checkout")
    for name in run_git(ROOT, "ls-files", "-z", "-co", "--exclude-standard").split("\0"):
        if (ROOT / name).is_file():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, directory / name)
    run_git(directory, "init")
    commit_all(directory)
    return directory


def commit_all(repository):
    run_git(repository, "add", "--all")
    run_git(repository, "commit", "--message=Update")


def get_git_url(repository):
    return f"git+{repository.as_uri()}@{run_git(repository, 'rev-parse', 'HEAD')}"


def build_wheel(output_directory, source_directory=ROOT):
    """Build a wheel of `source_directory`, and return its URL with its SHA-256 hash."""
    require_package_index()
    command = [find_program("uv"), "build", "--quiet", "--wheel", "--out-dir", output_directory]
    subprocess.run([*command, source_directory], check=True)
    (wheel,) = output_directory.glob("*.whl")
    return f"{wheel.as_uri()}#sha256={hashlib.sha256(wheel.read_bytes()).hexdigest()}"
