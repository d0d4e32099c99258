"""Create the client that matches a forge's configuration."""

from council.forge.remote_config import ForgeConfig
lazy from council.forge.client import ForgeClient
lazy from council.forge.gitea import Gitea
lazy from council.forge.github import GitHub


def create_client(config: ForgeConfig, timeout: float = 60) -> ForgeClient:
    """Return a client that retries any one request for at most `timeout` seconds."""
    return Gitea(config, timeout) if config.is_gitea else GitHub(config, timeout)
