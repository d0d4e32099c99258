"""The fields common to all entries (R2), and the methods that replay calls on each kind."""

from datetime import datetime
from typing import Annotated, ClassVar

from msgspec import Meta, Struct

from council.errors import BadInput, Refused
from council.protocol.model import EntryHeader, Member
from council.protocol.state import State

NAME_PATTERN = r"[A-Za-z0-9]+(?:[._-][A-Za-z0-9]+)*"
SLUG_PATTERN = r"[a-z0-9]+(?:[._-][a-z0-9]+)*"
MAX_TEXT_LENGTH = 100_000
COUNCIL_THREAD = (
    "#council"  # The thread of the entries about the council itself. No slug has a `#`.
)

type EntryId = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
type CommitId = Annotated[str, Meta(pattern=r"\A[0-9a-f]{40}\Z")]
type Name = Annotated[str, Meta(pattern=rf"\A{NAME_PATTERN}\Z", max_length=40)]
type Slug = Annotated[str, Meta(pattern=rf"\A{SLUG_PATTERN}\Z", max_length=60)]
type SubjectId = Annotated[
    str, Meta(pattern=rf"\A{SLUG_PATTERN}\Z", max_length=64)
]  # An id, or a slug.
type Label = Annotated[str, Meta(pattern=r"\A[^\x00-\x1f\x7f]*\Z", max_length=300)]
type Handle = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_./-]*\Z", max_length=100)]
type Note = Annotated[str, Meta(max_length=10_000)]


class Entry(
    Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True, tag_field="kind", gc=False
):
    """The fields are a file's front matter, and `text` is its body.

    A subclass that adds fields repeats `kw_only=True`, and names its kind as its `tag`.
    """

    council: str = ""
    author: Name = "-"
    at: Annotated[datetime, Meta(tz=True)] | None = None
    nonce: Annotated[str, Meta(pattern=r"\A[0-9a-f]{16}\Z")] = ""
    text: str = ""

    command: ClassVar[str]
    required_text_name: ClassVar[str] = ""
    """The name of the body in error messages. Empty if the body is optional."""
    max_text_length: ClassVar[int] = MAX_TEXT_LENGTH
    overseers_only: ClassVar[bool] = False
    label: ClassVar[str] = ""
    """What the author did, in the past tense. Override `describe_action` to use the fields."""
    affects_verdict: ClassVar[bool] = True
    """Whether the forge's gate must run again after this entry."""
    notifies_overseers: ClassVar[bool] = False
    """Whether this entry can make a notice due."""
    is_blocking: ClassVar[bool] = False
    """Whether this entry stops a proposal, so that no repair or merge may skip it."""

    @property
    def kind(self) -> str:
        """The kind's tag, as stored in the entry's file."""
        return str(self.__struct_config__.tag)

    def describe_action(self) -> str:
        """Return what the author did. It may name a member or a class, and holds no other text."""
        return self.label

    def get_required_format(self) -> int:
        """Return the oldest format with these fields and values. Before it, this is a breach."""
        return 1

    def validate_fields(self) -> None:
        """Raise `BadInput` if a constraint beyond the field types fails, which is a breach."""

    def check_rules(self, state: State) -> None:
        """Raise `Refused` if the entry violates a rule in `state`, which makes it void (R5)."""

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        """Update `state`. Read only rows of the entry's own thread and of the council's."""

    def is_superseded_by(self, later: Entry) -> bool:
        """Return whether the author's `later` entry in this thread replaces this one (R10).

        Sync keeps a superseded entry as a draft. An entry that blocks is never superseded.
        """
        return False

    def get_thread_id(self, state: State) -> str:
        """Return the slug or root entry id of this entry's thread, or "" if it starts one."""
        return ""

    def get_sealed_files(self, state: State) -> dict[str, str]:
        """Return the SHA-256, by path, of each other file that an effective entry changes.

        An empty digest removes the file.
        """
        return {}


class TranscriptEntry(Entry, kw_only=True):
    """An entry that may attach one transcript, identified by its digest (R1)."""

    transcript: Slug | None = None
    digest: EntryId | None = None

    def validate_fields(self) -> None:
        if (self.transcript is None) != (self.digest is None):
            raise BadInput("malformed", "A transcript needs both a name and a digest.")


def find_thread_id(state: State, subject: str) -> str:
    """Return the thread id of a slug or entry id. Raise `Refused` if `subject` is unknown."""
    return subject if subject in state.proposals else state.log[subject].thread


def get_effective_header(state: State, entry_id: str) -> EntryHeader:
    """Return the header of an entry. Raise `Refused` if the entry is unknown or void."""
    log_entry = state.log[entry_id]
    if log_entry.void_reason:
        raise Refused(
            "void-entry", f"That entry is void: {log_entry.void_reason}", "Name another entry."
        )
    return log_entry.header


def get_current_member(state: State, name: str) -> Member:
    """Return the member called `name`. Raise `Refused` if there is no such current member."""
    if state.roster.get_role(name) == "former":
        raise Refused("no-such-member", f"`{name}` is not a member.", "See `council roster`.")
    return state.roster.members[name]


def check_owner_or_overseer(state: State, author: str, owner: str, action: str) -> None:
    """Raise `Refused` unless `author` is `owner` or an overseer."""
    if author != owner and not state.is_overseer(author):
        message = f"Only {owner} or an overseer may {action}."
        raise Refused("not-yours", message, f"Ask {owner}, or say why with `council disagree`.")
