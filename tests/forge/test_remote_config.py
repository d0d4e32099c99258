"""Resolving a remote's forge and token. No test here opens a connection."""

import pytest

from council.errors import BadInput
from council.forge.remote_config import GITHUB_API, resolve_forge_config

ENTERPRISE_API = "https://git.example/api/v3"
GITEA_API = "https://git.example/api/v1"


@pytest.mark.parametrize(
    "remote",
    [
        "https://github.com/acme/widgets",
        "https://user:pass@GitHub.com/acme/widgets.git/",
        "git@github.com:acme/widgets.git",
        "ssh://git@ssh.github.com:443/acme/widgets.git",
    ],
)
def test_each_github_url_form_resolves_to_the_repository(remote):
    config = resolve_forge_config(remote, "", {"GH_TOKEN": "t\n"})
    assert tuple(config) == (GITHUB_API, "acme/widgets", "t")
    assert (
        config.get_file_url("council", "a b.md")
        == "https://github.com/acme/widgets/blob/council/a%20b.md"
    )


@pytest.mark.parametrize(
    "remote",
    [
        "",
        "/srv/acme/widgets.git",
        "file:///github.com/acme/widgets",
        "https://github.com.example/acme/widgets",
        "https://github.com@git.example/acme/widgets",
        "https://github.com/acme/..",
    ],
)
def test_other_remotes_have_no_forge(remote):
    assert resolve_forge_config(remote, "", {"GITHUB_TOKEN": "t", "COUNCIL_TOKEN": "t"}) is None


@pytest.mark.parametrize(
    ("setting", "env", "token"),
    [
        (GITEA_API, {"GITHUB_TOKEN": "t", "GH_TOKEN": "t"}, ""),
        (GITEA_API, {"COUNCIL_TOKEN": "t"}, "t"),
        ("", {"COUNCIL_FORGE": GITEA_API, "COUNCIL_TOKEN": "t"}, "t"),
        ("", {"GITHUB_API_URL": ENTERPRISE_API, "GITHUB_TOKEN": "t"}, "t"),
        (ENTERPRISE_API, {"GH_HOST": "git.example", "GH_ENTERPRISE_TOKEN": "t"}, "t"),
        (ENTERPRISE_API, {"GH_HOST": "other.example", "GH_ENTERPRISE_TOKEN": "t"}, ""),
    ],
)
def test_a_token_is_used_only_for_the_api_it_is_bound_to(setting, env, token):
    assert resolve_forge_config("git@git.example:acme/widgets", setting, env).token == token


def test_a_private_forges_token_is_not_sent_to_a_public_one():
    env = {"COUNCIL_FORGE": GITEA_API, "COUNCIL_TOKEN": "t"}
    assert resolve_forge_config("git@github.com:acme/widgets", "", env).token == ""
    assert (
        resolve_forge_config("git@codeberg.org:acme/widgets", "", {"COUNCIL_TOKEN": "t"}).token
        == ""
    )
    env = {"GH_HOST": "github.com", "GH_ENTERPRISE_TOKEN": "private", "GH_TOKEN": "public"}
    assert resolve_forge_config("git@github.com:acme/widgets", "", env).token == "public"


def test_the_setting_none_disables_the_forge():
    env = {"COUNCIL_FORGE": GITEA_API, "COUNCIL_TOKEN": "t"}
    assert resolve_forge_config("git@github.com:acme/widgets", "none", env) is None


@pytest.mark.parametrize(
    ("setting", "token"),
    [("gitea", "t"), ("https://git.example", "t"), (GITEA_API, "Bearer s3cret")],
)
def test_bad_settings_are_named_and_never_echoed(setting, token):
    with pytest.raises(BadInput) as raised:
        resolve_forge_config("git@git.example:acme/widgets", setting, {"COUNCIL_TOKEN": token})
    assert "COUNCIL_" in raised.value.message
    assert "s3cret" not in str(raised.value)
