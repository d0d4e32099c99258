"""Resolve the acting member and its signing key (M3). Neither is ever guessed."""

import os
import re
from pathlib import Path

from council.config_paths import get_council_home
from council.crypto.public_keys import NO_SIGNING_KEY
from council.errors import BadInput, CouncilError, Refused
from council.git.repository import Repo
from council.protocol.entry import NAME_PATTERN
from council.protocol.state import State
from council.services.worktree_member import build_no_member_error, get_configured_member
from council.signing.signers import Signer, bind_signer, create_key, load_signer


class Identity:
    """The acting member and its signer. `member` and `key` are the explicit arguments, if any."""

    def __init__(self, repo: Repo, member: str | None, key: str | None, interactive: bool) -> None:
        self._repo, self._member, self._key, self._interactive = repo, member, key, interactive
        self._signers: dict[str, Signer] = {}

    @property
    def claimed_member(self) -> str:
        """The name from the argument, COUNCIL_MEMBER or git config, unchecked; or ""."""
        explicit = self._member or os.environ.get("COUNCIL_MEMBER")
        return (explicit or get_configured_member(self._repo)).strip()

    @property
    def key(self) -> str | None:
        """The key spec from the argument or COUNCIL_KEY, if any."""
        return self._key or os.environ.get("COUNCIL_KEY")

    def get_member_name(self, state: State) -> str:
        """Return the name as the roster spells it. Raise `BadInput` if it is unset or unknown."""
        if not (claimed := self.claimed_member):
            raise build_no_member_error(self._repo)
        return resolve_member_name(state, claimed)

    def get_signer(self, state: State) -> Signer:
        """Return a signer for a live key of the member.

        Raise `Refused` for a former member, or `BadInput` if no live key is available or an
        overseer was not named explicitly.
        """
        name = self.get_member_name(state)
        if state.roster.get_role(name) == "former":
            raise Refused("former-member", f"{name} is no longer a member.", "Ask an overseer.")
        live_keys = state.roster.list_active_fingerprints(name)
        if state.is_overseer(name):
            self._check_is_explicit(name)
        if explicit_key := self.key:
            if (signer := self._get_cached_signer(explicit_key)).fingerprint not in live_keys:
                raise BadInput(
                    "wrong-key",
                    f"The key {signer.fingerprint} is not a live key of {name}.",
                    f"Use a key that `council roster` lists for {name}.",
                )
            return bind_signer(signer, state.roster)
        key_paths = [] if state.is_overseer(name) else [str(path) for path in list_key_files(name)]
        agent_keys = live_keys if state.is_overseer(name) else []
        key_error = None
        for spec in filter(
            None, [*key_paths, self._repo.get_config("user.signingkey"), *agent_keys]
        ):
            try:
                if (signer := self._get_cached_signer(spec)).fingerprint in live_keys:
                    return bind_signer(signer, state.roster)
            except CouncilError as error:
                # Report an unusable key of the member if no later candidate works.
                if spec in key_paths or error.code == NO_SIGNING_KEY:
                    key_error = key_error or error
        if key_error:
            raise key_error
        raise BadInput(
            "no-key",
            f"No live key of {name} is in {get_council_home() / 'keys'}, or is git's signing key.",
            f"Pass --key. If the key is lost, run `council key new {name}` and ask an overseer to "
            "add it.",
        )

    def _check_is_explicit(self, name: str) -> None:
        if not self._member or not (self._key or self._interactive):
            raise BadInput(
                "overseer-not-explicit",
                f"{name} is an overseer, and nothing signs for one by default.",
                f"If you are {name}, pass --as {name} and, with no terminal, --key too.",
            )

    def _get_cached_signer(self, spec: str) -> Signer:
        if spec not in self._signers:
            self._signers[spec] = load_signer(spec, self._repo.get_config("gpg.ssh.program"))
        return self._signers[spec]


def resolve_member_name(state: State, typed_name: str) -> str:
    """Return the roster's spelling of `typed_name`. Raise `BadInput` if it is not a member."""
    for name in state.roster.members:
        if name.lower() == typed_name.strip().lower():
            return name
    names = ", ".join(
        name for name, member in state.roster.members.items() if member.role != "former"
    )
    raise BadInput("no-such-member", f"There is no member `{typed_name}`.", f"Use one of: {names}.")


def check_name(name: str) -> str:
    """Return `name`. Raise `BadInput` if it is not a valid member name."""
    if not re.fullmatch(NAME_PATTERN, name) or len(name) > 40:
        advice = "Use up to 40 letters and digits, with dots or dashes between them."
        raise BadInput("bad-name", f"`{name}` cannot be a member's name.", advice)
    return name


def list_key_files(name: str) -> list[Path]:
    """Return the key files of `name` under COUNCIL_HOME (NAME, NAME@2, ...), newest first."""
    directory, pattern = get_council_home() / "keys", re.compile(rf"{re.escape(name)}(?:@(\d+))?")
    file_names = os.listdir(directory) if directory.is_dir() else ()  # noqa: PTH208
    matches = map(pattern.fullmatch, file_names)
    numbered = sorted(((int(match[1] or 1), match[0]) for match in matches if match), reverse=True)
    return [directory / file_name for _, file_name in numbered]


def create_member_key(name: str, openpgp: bool = False) -> tuple[Path, str]:
    """Create a key for `name` without overwriting earlier ones. Return its path and public key."""
    existing = list_key_files(check_name(name))
    number = int(existing[0].name.partition("@")[2] or 1) + 1 if existing else 1
    path = get_council_home() / "keys" / (f"{name}@{number}" if existing else name)
    return path, create_key(path, name, openpgp)


def parse_model(spec: str) -> tuple[str, str]:
    """Return (family, model) from `FAMILY/MODEL`. Raise `BadInput` if it is malformed."""
    family, _, model = spec.strip().partition("/")
    if spec and not (family and model):
        raise BadInput("bad-model", f"`{spec}` is not FAMILY/MODEL.", "Name both, with a slash.")
    return family.lower(), model
