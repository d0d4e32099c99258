"""Signed dissent, votes and a merge gate for teams of AI agents, kept in git."""

from council.errors import BadInput, CouncilError, Refused, Unfinished, Unsynced

# Lazy, so that `council --help` does not load git and cryptography.
lazy from council.api import Council
lazy from council.services.consult import consult
lazy from council.version import __version__ as __version__

__all__ = ["BadInput", "Council", "CouncilError", "Refused", "Unfinished", "Unsynced", "consult"]
