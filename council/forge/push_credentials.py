"""Which credentials reach the forge in a push: the token, or the account's own."""

import os
import subprocess
from typing import Literal
from urllib.parse import unquote, urlsplit

from council.errors import BadInput
from council.forge.remote_config import ForgeConfig, resolve_forge_config
from council.git.credentials import TokenCredentials
from council.git.repository import Repo

CREDENTIAL_TIMEOUT_SECONDS = 10


def find_token_credentials(repo: Repo) -> TokenCredentials | None:
    """Return the token for transfers with the remote, or None if git's own credentials apply."""
    try:
        push_url = repo.get_config(f"remote.{repo.remote_name}.pushurl")
        urls = tuple(filter(None, [repo.remote_url, push_url]))
        configs = {
            resolve_forge_config(url, repo.get_config("council.forge"), os.environ) for url in urls
        }
    except BadInput:  # The API's callers report it, and it must not hold back an entry.
        return None
    config = configs.pop() if len(configs) == 1 else None
    if not (config and config.token) or any(map(_is_local_path, urls)):
        return None
    return TokenCredentials(f"{config.web_url}.git", config.token, urls)


def find_other_credentials(repo: Repo, config: ForgeConfig) -> Literal["ssh", "password", ""]:
    """Return what a plain `git push` authenticates with besides the token, or "" for nothing.

    This asks git's credential helpers, without prompting, and sends nothing to the remote.
    """
    url = os.fsdecode(repo.run_git("remote", "get-url", "--push", "--", repo.remote_name)).strip()
    if _is_local_path(url):
        return ""
    if not url.startswith(("http://", "https://")):
        return "ssh"
    password = unquote(urlsplit(url).password or "") or _read_helper_password(repo, url)
    return "" if password in ("", config.token) else "password"


def _read_helper_password(repo: Repo, url: str) -> str:
    no_prompts = {"GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": "", "GCM_INTERACTIVE": "never"}
    try:
        result = subprocess.run(
            ["git", "credential", "fill"],
            cwd=repo.root,
            env=os.environ | no_prompts,
            input=os.fsencode(f"url={url}\n\n"),
            capture_output=True,
            timeout=CREDENTIAL_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:  # The helper needs a person, so an agent cannot use it.
        return ""
    fields = (line.partition("=") for line in os.fsdecode(result.stdout).splitlines())
    return next((value for name, _, value in fields if name == "password"), "")


def _is_local_path(url: str) -> bool:
    return ":" not in url.partition("/")[0] or url.startswith("file:")
