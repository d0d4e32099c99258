"""The record of which items each channel has been sent, in COUNCIL_HOME or in a remote ref."""

import hashlib
import hmac
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cache

import msgspec
from msgspec import Struct

from council.config_paths import get_council_home, write_private_file
from council.errors import Unfinished
from council.git import commits
from council.git.repository import format_git_error
from council.record.locks import acquire_lock
from council.record.store import Record

SHARED_LEDGER_REF = "refs/council/notified"
_FILE_NAME = "ledger.json"


class Ledger(Struct):
    """`sent` maps a token from `compute_token` to the ordinal of the day its item was last seen.

    `attempted_at` is the time of the last delivery attempt. `digest_entry` is the newest entry that
    a digest has covered.
    """

    sent: dict[str, int] = {}
    attempted_at: datetime | None = None
    digest_entry: str = ""


type OpenLedger = tuple[Ledger, Callable[[], None]]
"""A ledger, and the function that saves it."""


@cache
def _derive_key(council_id: str, secret: str) -> bytes:
    """Use scrypt, since a shared ledger may be public and a URL may be guessable."""
    if not secret:
        return b""
    return hashlib.scrypt(
        secret.encode(errors="replace"), salt=council_id.encode(), n=2**14, r=8, p=1
    )


def compute_token(council_id: str, secret: str, item_id: str) -> str:
    """Return the mark of an item on a channel. Without `secret`, nobody can forge it."""
    return hmac.digest(_derive_key(council_id, secret), item_id.encode(), "sha256")[:12].hex()


def _decode_ledger(content: bytes | None) -> Ledger:
    """Return an empty ledger for invalid `content`: a repeated notice is better than none."""
    try:
        return msgspec.json.decode(content or b"{}", type=Ledger)
    except msgspec.DecodeError, UnicodeDecodeError, RecursionError:
        return Ledger()


@contextmanager
def open_home_ledger(record: Record) -> Iterator[OpenLedger]:
    """Yield the ledger in COUNCIL_HOME, locked against other processes."""
    path = get_council_home() / "notified" / f"{record.state.id}.json"

    @contextmanager
    def convert_errors() -> Iterator[None]:
        try:
            yield
        except OSError as error:
            message = f"The list of sent notices, {path}, cannot be used: {error.strerror}."
            advice = "Set COUNCIL_HOME to a writable directory, then run `council notify`."
            raise Unfinished("notify-failed", message, advice) from None

    def save_ledger() -> None:
        with convert_errors():
            write_private_file(path, msgspec.json.encode(ledger), replace=True)

    with convert_errors():
        get_council_home().mkdir(mode=0o700, parents=True, exist_ok=True)
    with acquire_lock(path.with_suffix(".lock")):
        with convert_errors():
            ledger = _decode_ledger(path.read_bytes() if path.exists() else None)
        yield ledger, save_ledger


@contextmanager
def open_shared_ledger(record: Record, now: datetime) -> Iterator[OpenLedger]:
    """Yield the ledger in the remote's `SHARED_LEDGER_REF`. Saving fails if another writer did."""
    repo, trees = record.repo, record.trees
    repo.set_ref(SHARED_LEDGER_REF, None)
    repo.fetch_refs(refs=[SHARED_LEDGER_REF])
    expected = repo.get_ref(SHARED_LEDGER_REF) or ""
    tree = repo.get_tree_id(expected) if expected and repo.is_commit(expected) else None
    ledger = _decode_ledger(trees.read_file(tree, _FILE_NAME))

    def save_ledger() -> None:
        nonlocal expected
        tree = trees.update_tree(None, {_FILE_NAME: trees.write_blob(msgspec.json.encode(ledger))})
        author = commits.format_identity("council")
        commit = commits.write_commit(repo, tree, [], author, now, "Sent notices", None)
        lease = f"--force-with-lease={SHARED_LEDGER_REF}:{expected}"
        result = repo.push_refspecs([f"{commit}:{SHARED_LEDGER_REF}"], lease, "--no-verify")
        if result.returncode:
            message = f"Could not update {SHARED_LEDGER_REF}: {format_git_error(result)}"
            advice = "Allow this job to push (`contents: write`), and run one such job at a time."
            raise Unfinished("notify-failed", message, advice)
        expected = commit

    yield ledger, save_ledger
