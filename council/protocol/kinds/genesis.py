"""Genesis (M2), and the overseers' entries that change what it sealed."""

import hashlib
from typing import Annotated, ClassVar

from msgspec import Meta, Struct

from council.crypto import public_keys
from council.errors import BadInput, Refused
from council.protocol import indexes
from council.protocol.baselines import Baseline, store_baseline
from council.protocol.charter import read_charter
from council.protocol.entry import (
    COUNCIL_THREAD,
    CommitId,
    Entry,
    EntryId,
    Handle,
    Label,
    Name,
    Note,
)
from council.protocol.front_matter import MAX_FILE_BYTES
from council.protocol.kinds.members import InitialRole, add_member, check_new_member
from council.protocol.model import EntryHeader, Member, Succession
from council.protocol.record_paths import (
    CHARTER_PATH,
    FORMAT_VERSION,
    RECORD_BRANCH,
    WORKFLOWS_DIRECTORY,
)
from council.protocol.state import State

MAX_MEMBERS = 500
type FormatVersion = Annotated[int, Meta(ge=0, lt=10**9)]
type WorkflowDigests = dict[Annotated[str, Meta(pattern=r"\A[a-z0-9-]{1,60}\.yml\Z")], EntryId]


class Founder(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A founding member, as stored in the genesis entry."""

    name: Name
    role: InitialRole
    keys: Annotated[list[str], Meta(min_length=1, max_length=20)]
    chair: bool = False
    family: Label = ""
    model: Label = ""
    mandate: Note = ""
    handle: Handle = ""

    def to_member(self) -> Member:
        """Return the roster row for this founder."""
        return Member(
            self.name, self.role, self.chair, self.family, self.model, self.mandate, self.handle
        )


class GenesisEntry(Entry, kw_only=True, tag="genesis"):
    """The first entry of a record. The body is the charter.

    `base` is the tip of the default branch at that time. `files` are the blobs that `init` adds to
    it besides the mirror, so that exactly those pass as the first publish (G3).
    """

    format: FormatVersion
    branch: Label
    members: Annotated[list[Founder], Meta(max_length=MAX_MEMBERS)]
    base: CommitId | None = None
    files: dict[str, str] = {}
    workflows: WorkflowDigests = {}
    succeeds: Succession | None = None
    baseline: Baseline | None = None

    command: ClassVar = "init"
    required_text_name: ClassVar = "charter"
    max_text_length: ClassVar = MAX_FILE_BYTES
    label: ClassVar = "founded the council"

    def validate_fields(self) -> None:
        if self.baseline is not None and self.format < 2:
            raise BadInput("malformed", "A genesis in format 1 has no `baseline`.")
        if self.format < 1 or self.branch in ("", RECORD_BRANCH):
            message = f"The default branch cannot be `{self.branch}`, which is the record's."
            raise BadInput("bad-branch", message, "Switch to the project's default branch.")

    def list_author_fingerprints(self) -> list[str]:
        """Return the author's key fingerprints, or none unless it is a founding overseer."""
        return [
            public_keys.compute_fingerprint(key)
            for founder in self.members
            if founder.name == self.author and founder.role == "overseer"
            for key in founder.keys
        ]

    def get_thread_id(self, state: State) -> str:
        return COUNCIL_THREAD

    def check_rules(self, state: State) -> None:
        if (required_format := read_charter(self.text).required_format) > self.format:
            raise build_older_format_error("A setting of the charter", required_format)
        scratch_state = State()
        placeholder_header = EntryHeader("", 0, "", "", "", "", self.at, "", "")  # type: ignore[arg-type]
        for founder in self.members:
            check_new_member(scratch_state, founder.name, founder.keys)
            add_member(scratch_state, founder.to_member(), founder.keys, placeholder_header)

    def get_sealed_files(self, state: State) -> dict[str, str]:
        return get_charter_digests(self.text) | _diff_workflows(state, self.workflows)

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        founding = state.edit_genesis()
        founding.id, founding.format, founding.branch = header.id, self.format, self.branch
        founding.base, founding.files = self.base or "", self.files
        founding.workflows, founding.succeeds = self.workflows, self.succeeds
        seal_charter(state, header)
        store_baseline(state, self.baseline or Baseline(), header)
        # Each key stores this header, so it omits the charter text.
        key_header = EntryHeader(
            header.id, 0, header.kind, header.author, "", "", header.at, header.fingerprint, ""
        )
        for founder in self.members:
            add_member(state, founder.to_member(), founder.keys, key_header)


class WorkflowsEntry(Entry, kw_only=True, tag="workflows"):
    """Sets the workflows on the record branch, by digest (R1)."""

    workflows: WorkflowDigests

    command: ClassVar = "workflows"
    overseers_only: ClassVar = True
    label: ClassVar = "changed the record's workflows"

    def get_thread_id(self, state: State) -> str:
        return COUNCIL_THREAD

    def check_rules(self, state: State) -> None:
        if self.workflows == state.genesis.workflows:
            raise Refused("unchanged", "The record has these workflows already.")

    def get_sealed_files(self, state: State) -> dict[str, str]:
        return _diff_workflows(state, self.workflows)

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        state.edit_genesis().workflows = self.workflows


class BaselineEntry(Entry, kw_only=True, tag="baseline"):
    """Records the branches and tags that an amendment or an upgrade has just governed (G8, G9)."""

    baseline: Baseline

    command: ClassVar = "ratify"
    overseers_only: ClassVar = True
    label: ClassVar = "recorded where the audit starts"
    affects_verdict: ClassVar = False

    def get_required_format(self) -> int:
        return 2

    def get_thread_id(self, state: State) -> str:
        return COUNCIL_THREAD

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        store_baseline(state, self.baseline, header)


class FormatEntry(Entry, kw_only=True, tag="format"):
    """Raises the record's format version (R9).

    Every later format keeps this kind unchanged, so that this release can detect it and stop.
    """

    format: FormatVersion

    command: ClassVar = "upgrade"
    overseers_only: ClassVar = True
    label: ClassVar = "raised the record's format"

    def get_thread_id(self, state: State) -> str:
        return COUNCIL_THREAD

    def check_rules(self, state: State) -> None:
        if self.format <= state.genesis.format:
            raise Refused("unchanged", "The format can only be raised.")

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        genesis = state.edit_genesis()
        genesis.format, genesis.format_position = self.format, header.position
        indexes.update_all_indexes(state, header)  # The format decides which guards exist.


def build_older_format_error(feature: str, version: int) -> Refused:
    """Return the error for a `feature` that needs the record to be in format `version` (R12)."""
    message = f"{feature} needs format {version}, and the record is in an older one."
    return Refused("older-format", message, "An overseer runs `council upgrade`.")


def build_newer_format_error(version: int) -> Refused:
    """Return the error for a record whose format `version` this release cannot read."""
    return Refused(
        "newer-format",
        f"The record is in format {version}, and this release of Council reads up to "
        f"{FORMAT_VERSION}.",
        "Upgrade Council.",
    )


def get_charter_digests(text: str) -> dict[str, str]:
    """Return the charter's path, mapped to the SHA-256 of `text`."""
    return {CHARTER_PATH: hashlib.sha256(text.encode()).hexdigest()}


def seal_charter(state: State, header: EntryHeader) -> None:
    """Make the body of the entry `header` the current charter, identified by that entry's id."""
    state.charters.put_row(header.id, read_charter(header.text))
    state.append_to_series("charters", header.id)
    state.edit_genesis().charter = header.id


def _diff_workflows(state: State, workflows: dict[str, str]) -> dict[str, str]:
    """Return the new digest of each changed workflow path. It is empty for a removed file."""
    current = state.genesis.workflows
    changed_names = (
        name for name in current | workflows if current.get(name) != workflows.get(name)
    )
    return {WORKFLOWS_DIRECTORY + name: workflows.get(name, "") for name in changed_names}


KINDS = (GenesisEntry, WorkflowsEntry, FormatEntry, BaselineEntry)
