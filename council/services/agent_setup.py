"""`agents install`, and the member that an agent program acts as."""

import os
import sys
from pathlib import Path

from council.config_paths import get_council_home
from council.errors import BadInput, Refused
from council.services.inputs import Strings, to_list
from council.services.session import Session
lazy from council.agent_config.install import (
    AgentInstallResult,
    MemberBinding,
    install_agent_config,
)


def install_agents(session: Session, *programs: Strings, bind: bool = False) -> AgentInstallResult:
    """Register the MCP server with `programs` (default: claude, codex and gemini).

    The files are valid in every clone, unless `bind` ties them to this member and machine. Return
    the result for each file. Raise `BadInput` for an unknown program, or `Refused` if `bind` is set
    and the acting member is an overseer.
    """
    session.get_state()
    binding = None
    if bind:
        environment = (
            {"COUNCIL_HOME": str(get_council_home())} if os.environ.get("COUNCIL_HOME") else {}
        )
        script_path = Path(sys.executable).with_name("council")
        program = str(script_path) if script_path.exists() else "council"
        binding = MemberBinding(get_agent_member(session), program, environment)
    names = [name for argument in programs for name in to_list(argument)]
    return install_agent_config(session.repo.root, names, binding)


def get_agent_member(session: Session) -> str:
    """Return the acting member's name. Raise `Refused` if it is an overseer (M3)."""
    try:
        member = session.member
    except BadInput as error:
        if error.code != "no-such-member":
            raise
        member = session.identity.get_member_name(
            session.get_state(fetch=True)
        )  # It may be a new member.
    if session.get_state().is_overseer(member):
        message = f"{member} is an overseer, and an agent's program never acts as one."
        raise Refused("overseer", message, "Name a seat or an observer with --as.")
    return member
