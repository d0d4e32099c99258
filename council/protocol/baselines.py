"""What existed before it became governed, and so needs no proposal (G8, G9)."""

import hashlib
from fnmatch import fnmatchcase
from typing import Annotated

from msgspec import Meta, Struct

from council.protocol.charter import Charter
from council.protocol.entry import CommitId, EntryId, Label
from council.protocol.model import EntryHeader
from council.protocol.state import State

MAX_BASELINE_TAGS = 50_000


class Baseline(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The tip of each newly governed branch, and a digest of each tag outside those branches.

    A digest publishes nothing about a tag that is only in the overseer's clone.
    """

    tips: dict[Label, CommitId] = {}
    tags: Annotated[list[EntryId], Meta(max_length=MAX_BASELINE_TAGS)] = []

    def __bool__(self) -> bool:
        return bool(self.tips or self.tags)


def compute_tag_digest(name: str, target: str) -> str:
    """Return the digest of the tag `name` that points at the commit or other object `target`."""
    return hashlib.sha256(f"{target} {name}".encode(errors="surrogateescape")).hexdigest()


def matches_governed_tags(charter: Charter, name: str) -> bool:
    """Return whether the tag `name` matches `governed_tags`, in any letter case."""
    return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in charter.governed_tags)


def is_governed_tag(state: State, name: str, target: str) -> bool:
    """Return whether the tag `name` must be on a governed branch to point at `target`."""
    return (
        state.has_format(2)
        and matches_governed_tags(state.charter, name)
        and compute_tag_digest(name, target) not in state.get_index("baseline-tags")
    )


def find_baseline_tip(state: State, branch: str) -> str | None:
    """Return the tip that `branch` had when it last became governed, if it existed then."""
    return next(iter(state.list_index_keys(f"baseline/{branch}")), None)


def store_baseline(state: State, baseline: Baseline, header: EntryHeader) -> None:
    """Index `baseline`, as of the entry `header`."""
    for branch, tip in baseline.tips.items():
        state.update_index(f"baseline/{branch}", tip, header.position)
    for digest in baseline.tags:
        state.update_index("baseline-tags", digest, header.position)
