"""The gate's input and output."""

from collections.abc import Callable
from datetime import datetime

from msgspec import Struct

from council.protocol.charter import Charter
from council.protocol.classes import ContentMatch
from council.protocol.model import EntryHeader
from council.protocol.tally import Tally

type FirstSeenLookup = Callable[[EntryHeader], datetime | None]
"""Returns when the enforcement point first saw an entry (G6), or None if that is unknown."""


class Reason(Struct, frozen=True):
    """Why the gate is closed. `who` can clear it. `until` is when it expires, if it does."""

    code: str
    message: str
    next: str = ""
    who: tuple[str, ...] = ()
    until: datetime | None = None
    entry: str = ""


class MergeCandidate(Struct):
    """What would land, computed from git.

    `proposals` are those whose latest revision is exactly this change (G2). `paths` and `marks`
    cover every arriving commit. `faults` are the errors that git shows, or its failure to answer
    (G7).
    """

    target: str = ""
    head: str = ""
    proposals: list[str] = []
    paths: set[str] = set()
    guard_keys: set[str] = set()
    faults: list[Reason] = []
    is_publish: bool = False
    requested_slug: str = ""
    """The slug to evaluate, if several proposals match."""
    inherits: bool = True
    """Whether the classes and links of overlapping proposals apply (P4)."""
    match_content: Callable[[Charter], dict[str, ContentMatch]] | None = None
    """Returns the classes of a charter that the arriving lines match (P4)."""


class Verdict(Struct):
    """The gate's answer. It is `advisory` if it trusts signed dates. Warnings do not affect it.

    `queries.proposals.annotate_verdict` sets `display_status`, `stances` and `tally`. `next` is the
    command to run if the verdict is clear.
    """

    clear: bool
    reasons: list[Reason]
    proposal: str | None = None
    revision: str | None = None
    target: str = ""
    head: str = ""
    classes: list[str] = []
    silent: list[str] = []
    advisory: bool = False
    warnings: list[str] = []
    display_status: str = ""
    stances: dict[str, str] = {}
    tally: Tally | None = None
    next: str = ""

    def __bool__(self) -> bool:
        """Return `clear`, so that `if council.gate(slug):` is false for a blocked proposal."""
        return self.clear


def get_signed_date(header: EntryHeader) -> datetime:
    """Return when the signer claims to have sent it, which only an advisory verdict may trust."""
    return header.sent_at
