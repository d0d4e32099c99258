"""The head that a build verified, with which the next build detects a rewritten record (R7).

A fresh clone has verified nothing, so this file does for a site what a ref does for a clone.
"""

from pathlib import Path
from typing import Annotated

import msgspec

from council.protocol.record_paths import shorten_id
from council.record.store import REPAIR_ADVICE, Record, is_abandoned, read_published_anchor
from council.services.maintenance import RecordProblem

FILE_NAME = "checkpoint.json"
_MAX_FILE_BYTES = 1_000
_RESET_ADVICE = f"To accept the record as it is, delete `{FILE_NAME}` from the site."


class Checkpoint(msgspec.Struct):
    council: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]
    head: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{40}\Z")]
    entries: int


def encode_checkpoint(record: Record) -> bytes:
    entry_count = record.state.get_series_length("log")
    return msgspec.json.encode(Checkpoint(record.state.id, record.replayed.head or "", entry_count))


def find_checkpoint_problem(record: Record, output_directory: Path) -> RecordProblem | None:
    """Return a problem unless `record` continues the one that `output_directory` was built from."""
    try:
        with (output_directory / FILE_NAME).open("rb") as file:
            checkpoint = msgspec.json.decode(file.read(_MAX_FILE_BYTES), type=Checkpoint)
    except FileNotFoundError:
        return None
    except (OSError, msgspec.DecodeError, UnicodeError) as error:
        message = f"The last build's `{FILE_NAME}` cannot be read: {error}."
        return RecordProblem("rewritten", message, _RESET_ADVICE)
    repo, state, advice = record.repo, record.state, f"{REPAIR_ADVICE} {_RESET_ADVICE}"
    if checkpoint.council != state.id:
        if _is_successor(record, checkpoint.council):
            return None
        message = (
            f"This site was built from the council {shorten_id(checkpoint.council)}, and the "
            f"record is now that of {shorten_id(state.id)}."
        )
        return RecordProblem("other-council", message, advice)
    if repo.is_descendant(record.replayed.head or "", checkpoint.head) or is_abandoned(
        repo, state, checkpoint.head
    ):
        return None
    message = (
        f"The record lacks {shorten_id(checkpoint.head)}, from which this site was last built. "
        f"It had {checkpoint.entries:,} entries then, and has {state.get_series_length('log'):,}."
    )
    return RecordProblem("rewritten", message, advice)


def _is_successor(record: Record, council_id: str) -> bool:
    """Return whether `record` succeeds `council_id`, and the default branch names it (M2)."""
    genesis = record.state.genesis
    anchor = read_published_anchor(record.trees, record.repo.get_tip(genesis.branch))
    return bool(
        genesis.succeeds
        and genesis.succeeds.council == council_id
        and anchor
        and anchor[0] == genesis.id
    )
