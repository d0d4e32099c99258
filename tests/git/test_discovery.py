"""A repository that libgit2 cannot open gets the advice that fits its cause."""

import os
import re
import shlex
import subprocess

from council.git.repository import Repo
from stubs.requirements import find_newest_git, skip_missing_requirement
from tests.support.record import expect_error
from tests.support.scenario import run_git


def run_advised_command(error, directory):
    arguments = shlex.split(re.search(r"`git ([^`]+)`", error.next)[1])
    subprocess.run([find_newest_git(), *arguments], cwd=directory, check=True)


def test_a_reftable_repository_opens_after_the_advised_migration(tmp_path):
    subprocess.run([find_newest_git(), "init", "-q", "--ref-format=reftable", tmp_path], check=True)
    with expect_error("unsupported-repository", advice="git refs migrate") as raised:
        Repo(tmp_path)
    run_advised_command(raised.value, tmp_path)
    assert Repo(tmp_path).root == tmp_path


def test_a_sha_256_repository_is_advised_to_use_sha_1(tmp_path):
    run_git(tmp_path, "init", "--quiet", "--object-format=sha256")
    with expect_error("unsupported-repository", advice="--object-format=sha1") as raised:
        Repo(tmp_path)
    assert "SHA-256" in raised.value.message


def test_another_users_repository_opens_after_the_advised_setting(tmp_path):
    if os.geteuid():
        skip_missing_requirement("Permission to change a directory's owner")
    path = tmp_path / "their project"
    run_git(tmp_path, "init", "--quiet", path)
    os.chown(path, 65534, 65534)
    with expect_error("unsupported-repository", advice="safe.directory") as raised:
        Repo(path)
    run_advised_command(raised.value, tmp_path)
    assert Repo(path).root == path
