"""Resolve a remote's forge and the token that may be sent to it.

Every write calls this module, so it reads only its arguments and imports no HTTP library.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from council.errors import BadInput

PUBLISH_BRANCH = "council-publish"
ADVISORY_REF = "refs/council/advisory"
"""Exists in a bare repository whose hook is advisory (G10). The hook refuses a push to it."""
GITHUB_API = "https://api.github.com"
PUBLIC_APIS = {
    "github.com": GITHUB_API,
    "ssh.github.com": GITHUB_API,
    "www.github.com": GITHUB_API,
    "codeberg.org": "https://codeberg.org/api/v1",
    "gitea.com": "https://gitea.com/api/v1",
}
# A URL, or git's scp-like syntax: [user@]host:path.
REMOTE_URL_PATTERN = re.compile(r"(?:[\w+]+://)?(?:[^/]*@)?(\[[^]/]+\]|[^/:]+)(?::\d+/|[:/])(.*)")
API_URL_PATTERN = re.compile(
    r"https?://(?:[\w.-]+|\[[\da-f:]+\])(?::\d{1,5})?((?:/[\w.~-]+)*)", re.ASCII
)


class ForgeConfig(NamedTuple):
    """A repository on a forge. `token` is empty if no token is bound to `api_url`."""

    api_url: str
    repository: str
    token: str

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.api_url!r}, {self.repository!r})"

    @property
    def is_gitea(self) -> bool:
        """Gitea and Forgejo serve their API at /api/v1, and GitHub never does."""
        return self.api_url.endswith("/api/v1")

    @property
    def web_url(self) -> str:
        root = re.sub(r"/api/v\d$", "", self.api_url)
        return (
            f"{root if root != self.api_url else root.replace('//api.', '//', 1)}/{self.repository}"
        )

    def get_file_url(self, branch: str, path: str) -> str:
        """Return the web URL of the file `path` on `branch`."""
        route = "src/branch" if self.is_gitea else "blob"
        return f"{self.web_url}/{route}/{quote(branch)}/{quote(path)}"

    def get_compare_url(self, target: str, branch: str) -> str:
        """Return the web URL that opens a pull request from `branch` to `target`."""
        return f"{self.web_url}/compare/{quote(target)}...{quote(branch)}"


def resolve_forge_config(
    remote_url: str, setting: str, env: Mapping[str, str]
) -> ForgeConfig | None:
    """Return the configuration of the forge that hosts `remote_url`, or None.

    `setting` is the clone's `council.forge`. Raise `BadInput` if an API URL or the token is
    malformed.
    """
    if not remote_url or "none" in (setting.lower(), env.get("COUNCIL_FORGE", "").lower()):
        return None
    is_url = ":" in remote_url and not remote_url.startswith("file:")
    match = REMOTE_URL_PATTERN.fullmatch(remote_url) if is_url else None
    host, path = (match[1].strip("[]").lower(), match[2]) if match else ("", remote_url)
    configured_apis = _list_configured_apis(env)
    api_url = _validate_api_url(setting) if setting else _find_api_url(host, configured_apis)
    segments = unquote(path).strip("/").removesuffix(".git").split("/")[-2:]
    if (
        not api_url
        or len(segments) != 2
        or not all(re.fullmatch(r"(?!\.+$)[\w.-]+", segment) for segment in segments)
    ):
        return None
    token = _find_token(api_url, [api_url] if setting else configured_apis, env)
    return ForgeConfig(api_url, "/".join(segments), token)


def _list_configured_apis(env: Mapping[str, str]) -> list[str]:
    """Return the API URLs set in `env`, in order of precedence."""
    return [
        _validate_api_url(env[name])
        for name in ("COUNCIL_FORGE", "GITHUB_API_URL")
        if env.get(name)
    ]


def _validate_api_url(setting: str) -> str:
    api_url = setting.strip().rstrip("/")
    match = API_URL_PATTERN.fullmatch(api_url)
    if match and (
        match[1].endswith(("/api/v1", "/api/v3")) or (not match[1] and "//api." in api_url)
    ):
        return api_url
    raise BadInput(
        "forge-address",
        "`git config council.forge` or COUNCIL_FORGE is not the address of a forge's API.",
        "Use https://HOST/api/v3 for GitHub Enterprise Server, https://HOST/api/v1 for Gitea or "
        f"Forgejo, {GITHUB_API}, or `none`.",
    )


def _find_api_url(host: str, configured_apis: list[str]) -> str:
    for api_url in configured_apis:
        if host and urlsplit(api_url).hostname in (host, f"api.{host}"):
            return api_url
    return f"https://api.{host}" if host.endswith(".ghe.com") else PUBLIC_APIS.get(host, "")


def _find_token(api_url: str, configured_apis: list[str], env: Mapping[str, str]) -> str:
    """Return the token for `api_url`, or "".

    Each variable is bound to one API, so a remote's URL alone never selects a token.
    """
    host = urlsplit(api_url).netloc
    is_bound_by_variable = {
        "COUNCIL_TOKEN": api_url == [*configured_apis, GITHUB_API][0],
        "GH_ENTERPRISE_TOKEN": api_url.endswith("/api/v3") and host == env.get("GH_HOST"),
        "GH_TOKEN": api_url == (env.get("GITHUB_API_URL") or GITHUB_API),
        "GITHUB_TOKEN": api_url == (env.get("GITHUB_API_URL") or GITHUB_API),
    }
    for name, is_bound in is_bound_by_variable.items():
        if is_bound and (token := env.get(name, "").strip()):
            if not re.fullmatch(r"[!-~]+", token):
                raise BadInput(
                    "forge-token",
                    f"{name} must contain only printable ASCII characters and no spaces.",
                    f"Set {name} to the token alone.",
                )
            return token
    return ""
