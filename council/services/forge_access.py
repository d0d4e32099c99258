"""Find and connect to the forge that hosts a session's remote."""

import os

from council.errors import BadInput, Refused
from council.forge.connect import create_client
from council.forge.remote_config import ForgeConfig, resolve_forge_config
from council.services.session import Session
lazy from council.forge import check
lazy from council.forge.client import ForgeClient
lazy from council.forge.http import ForgeError
lazy from council.forge.server_timestamps import ForgeWitness

MEMBER_RETRY_TIMEOUT_SECONDS = 15
"""How long a member's command retries one request. The workflow's timeout is longer."""


def find_forge_config(session: Session) -> ForgeConfig | None:
    """Return the configuration of the remote's forge, or None if it is not on a known one."""
    return resolve_forge_config(
        session.repo.remote_url, session.repo.get_config("council.forge"), os.environ
    )


def require_forge_config(session: Session, command: str, needs_token: bool = True) -> ForgeConfig:
    """Return the configuration of the remote's forge, for `command`.

    Raise `BadInput` if there is none, or if `needs_token` and the session is offline or has no
    token.
    """
    config = find_forge_config(session)
    if not config:
        raise BadInput(
            "no-forge",
            f"`{session.repo.remote_name}` is not on a forge that Council knows.",
            "For your own server, run `git config council.forge https://HOST/api/v1` (Gitea or "
            "Forgejo) or `.../api/v3` (GitHub Enterprise). With no forge, use "
            "`council hook install`.",
        )
    if needs_token:
        session.require_network(command)
        if not config.token:
            message = f"`{command}` needs a token for {config.api_url}."
            raise BadInput("no-token", message, "Set COUNCIL_TOKEN. See docs/github.md.")
    return config


def connect_forge(session: Session, needs_token: bool = False) -> ForgeClient | None:
    """Return a cached client, or None if offline, on no known forge or without a needed token."""
    config = find_forge_config(session) if session.sync_enabled else None
    if not config or (needs_token and not config.token):
        return None
    if config not in session.forge_clients:
        session.forge_clients[config] = create_client(config, MEMBER_RETRY_TIMEOUT_SECONDS)
    return session.forge_clients[config]


def create_witness(session: Session) -> ForgeWitness | None:
    """Return a source of the forge's timestamps, or None if its API is unavailable.

    Raise `ForgeError` if a request with a token fails other than with 401, 403 or 404.
    """
    if not (forge := connect_forge(session)):
        return None
    try:
        forge.http.send_request("GET", "")
    except ForgeError as error:
        if forge.config.token and error.http_status not in (401, 403, 404):
            raise
        return None
    return ForgeWitness(forge, session.record)


def check_default_branch(session: Session, forge: ForgeClient) -> Refused | None:
    """Return an error if the forge's default branch is not the council's, or else None.

    The gate workflow runs from the default branch, so whoever can change that controls the gate.
    """
    expected, actual = session.get_state().genesis.branch, forge.get_default_branch()
    if expected == actual:
        return None
    message = f"The forge runs the gate from `{actual}`, and the council's is on `{expected}`."
    return Refused("other-default", message, f"Make `{expected}` the forge's default branch.")


def list_forge_warnings(session: Session) -> list[str]:
    """Return warnings about the record's protection on the forge, if there is one."""
    if not (forge := connect_forge(session)):
        return []
    return check.list_record_warnings(forge)


def report_waiting(session: Session) -> None:
    """Report through `session.progress` that the gate workflow is pending."""
    if session.progress:
        session.progress("Waiting for the gate workflow", 0, 0)
