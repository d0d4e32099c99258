"""Give a forge's token to `git push` and `git fetch`, through the environment alone."""

from collections.abc import Mapping
from typing import NamedTuple

_TOKEN_VARIABLE = "COUNCIL_GIT_TOKEN"
_HELPER = f'!printf "username=x-access-token\\npassword=%s\\n" "${_TOKEN_VARIABLE}" #'


class TokenCredentials(NamedTuple):
    """A token for the repository at the HTTP(S) `url`, which the clone calls `remote_urls`."""

    url: str
    token: str
    remote_urls: tuple[str, ...]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.url!r})"


def add_credentials(
    environment: Mapping[str, str], credentials: TokenCredentials | None, is_push: bool
) -> dict[str, str]:
    """Return `environment` with the git configuration that authenticates with `credentials`.

    A push uses the token alone, even if the remote is on SSH or its URL has a password. A fetch
    tries the user's own credentials first.
    """
    if not credentials:
        return dict(environment)
    url, origin = credentials.url, "/".join(credentials.url.split("/")[:3])
    settings = [(f"credential.{origin}.helper", _HELPER)]
    if is_push:
        # An empty value resets a list. That also keeps other helpers from storing the token.
        settings[:0] = [(f"credential.{origin}.helper", ""), (f"http.{url}.extraHeader", "")]
        settings += [
            (f"url.{url}.{name}", remote_url)
            for remote_url in credentials.remote_urls
            for name in ("insteadOf", "pushInsteadOf")
        ]
    inherited_count = environment.get("GIT_CONFIG_COUNT", "")
    start_index = int(inherited_count) if inherited_count.isdecimal() else 0
    result = {**environment, _TOKEN_VARIABLE: credentials.token}
    for index, (key, value) in enumerate(settings, start_index):
        result |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return result | {"GIT_CONFIG_COUNT": str(start_index + len(settings))}
