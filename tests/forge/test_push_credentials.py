"""Which URL and password git takes for a push. No test here opens a connection."""

import os
import subprocess

import pytest

from council.forge.push_credentials import find_other_credentials, find_token_credentials
from council.forge.remote_config import ForgeConfig
from council.git.credentials import add_credentials
from council.git.repository import Repo
from stubs.requirements import run_git

API_URL = "https://forge.invalid/api/v3"
HTTPS_URL = "https://forge.invalid/acme/widgets.git"


def create_repo(path, remote_url, monkeypatch):
    run_git(path, "init")
    run_git(path, "remote", "add", "origin", remote_url)
    run_git(path, "config", "council.forge", API_URL)
    monkeypatch.setenv("COUNCIL_TOKEN", "narrow")
    return Repo(path)


@pytest.mark.parametrize(
    ("remote_url", "other_credentials"),
    [
        ("git@forge.invalid:acme/widgets.git", "ssh"),
        ("https://me:wide@forge.invalid/acme/widgets", "password"),
        (HTTPS_URL, ""),
    ],
)
def test_a_push_goes_over_https_with_the_token(
    tmp_path, monkeypatch, remote_url, other_credentials
):
    repo = create_repo(tmp_path, remote_url, monkeypatch)
    environment = add_credentials(os.environ, find_token_credentials(repo), is_push=True)

    def run_with_token(*arguments, stdin=""):
        command = ["git", "-C", tmp_path, *arguments]
        return subprocess.check_output(command, env=environment, input=stdin, text=True)

    assert run_with_token("remote", "get-url", "--push", "origin").strip() == HTTPS_URL
    assert "password=narrow" in run_with_token("credential", "fill", stdin=f"url={HTTPS_URL}\n")
    config = ForgeConfig(API_URL, "acme/widgets", "narrow")
    assert find_other_credentials(repo, config) == other_credentials


def test_a_push_url_for_another_repository_keeps_its_own_credentials(tmp_path, monkeypatch):
    repo = create_repo(tmp_path, HTTPS_URL, monkeypatch)
    run_git(tmp_path, "config", "remote.origin.pushurl", "git@forge.invalid:me/fork.git")
    assert find_token_credentials(repo) is None
