"""An open clone: its record, the acting member, and the state with or without unsent entries."""

import os
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from copy import copy
from datetime import UTC, datetime
from typing import Self

from council.errors import BadInput, CouncilError, Unfinished
from council.forge.push_credentials import find_token_credentials
from council.forge.remote_config import ForgeConfig
from council.git.repository import Repo
from council.protocol import replay
from council.protocol.preconditions import check_preconditions
from council.protocol.state import State
from council.record import commit_writer
from council.record.outbox import Outbox, PendingEntry, list_members_with_unsent
from council.record.store import Record
from council.record.verification import ProgressCallback as ProgressCallback
from council.record.verification import ReplayedBranch
from council.services.identity import Identity
from council.services.inputs import File
lazy from council.forge.client import ForgeClient


class Session:
    """An open clone and the acting member. Use an instance from one thread at a time."""

    def __init__(
        self,
        record: Record,
        identity: Identity,
        sync: bool,
        confirm: Callable[[str], bool] | None,
        clock: Callable[[], datetime],
    ) -> None:
        self.repo, self.record, self.identity = record.repo, record, identity
        self.repo.find_credentials = find_token_credentials
        self.now = clock
        self.sync_enabled, self.confirm, self.progress = sync, confirm, record.progress
        self._has_backfill_failed = False
        self.forge_clients: dict[ForgeConfig, ForgeClient] = {}
        # The last result of `get_state_with_unsent`: (branch, head, state, applied outbox files).
        self._unsent_cache: tuple[ReplayedBranch, object, State, list[tuple[str, str]]] | None = (
            None
        )

    @classmethod
    def open(
        cls,
        path: File = ".",
        member: str | None = None,
        *,
        key: File | None = None,
        sync: bool = True,
        interactive: bool = False,
        confirm: Callable[[str], bool] | None = None,
        progress: ProgressCallback | None = None,
        clock: Callable[[], datetime] = lambda: datetime.now(UTC),
    ) -> Self:
        """Return a session on the git repository at `path`.

        `member` and `key` select the acting member and its signing key. If `sync` is false, only
        the `sync` method uses the network. `interactive` means that a person is at a terminal, and
        `confirm` prompts them with a yes/no question. Raise `BadInput` if `path` is not in a
        repository.
        """
        repo = Repo(path)
        identity = Identity(repo, member, os.fspath(key) if key else None, interactive)
        return cls(Record(repo, progress=progress), identity, sync, confirm, clock)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self.forge_clients:
            self.forge_clients.popitem()[1].http.close()
        self.record.close()

    def with_sync(self) -> Self:
        """Return a session that shares this one's record and connections, and uses the network."""
        session = copy(self)
        session.sync_enabled = True
        return session

    def require_network(self, command: str) -> None:
        """Raise `BadInput` if `command` would need a fetch that this session does not allow."""
        if self.repo.remote_url and not self.sync_enabled:
            message = f"`{command}` must fetch the record first, so it cannot run offline."
            raise BadInput("offline", message, "Omit --offline.")

    @property
    def has_remote(self) -> bool:
        return bool(self.repo.remote_url)

    @property
    def has_member(self) -> bool:
        """Whether an argument, the environment or git's config names the acting member."""
        return bool(self.identity.claimed_member)

    def count_entries(self) -> int:
        """Return the number of entries on the verified record."""
        return self.get_state().get_series_length("log")

    @property
    def member(self) -> str:
        """The acting member's name, as the roster spells it."""
        return self.identity.get_member_name(self.get_state())

    def get_state(self, fetch: bool = False) -> State:
        """Return the state at the last verified head. It is valid until the next method call.

        If `sync_enabled`, fetch first when `fetch` is true or the clone has no record yet.
        """
        lacks_record = (
            self.repo.remote_url and self.record.is_local and not self.record.offered_head
        )
        if self.sync_enabled and (fetch or lacks_record):
            self.record.fetch_and_verify()
        else:
            self.complete_clone()
        return self.record.refresh_branch().state

    def complete_clone(self, *tips: str | None) -> None:
        """If `sync_enabled`, fetch what a shallow or partial clone lacks, also for `tips`."""
        repo = self.repo
        if not (self.sync_enabled and (repo.promisor_remotes or repo.list_shallow_commits())):
            return
        if tips or not self._has_backfill_failed:
            try:
                self.record.complete_clone(tips)
            except Unfinished:
                if tips or repo.list_shallow_commits():
                    raise
                # A write can still be saved (R10), and reading a missing object raises.
                self._has_backfill_failed = True

    def get_state_with_unsent(
        self, members: Iterable[str] | None = None, excluded: Collection[str] = ()
    ) -> State:
        """Return the state with the outboxes of `members` (default: all) applied (R10).

        `excluded` names the outbox files to skip.
        """
        state = self.get_state()
        outbox_files = [
            (member, name)
            for member in (list_members_with_unsent(self.repo) if members is None else members)
            for name in Outbox(self.repo, member).list_names()
            if name not in excluded
        ]
        if not outbox_files:
            return state
        replayed, head, scratch, applied = self._unsent_cache or (None, None, state, [])
        if (
            replayed is not self.record.replayed
            or head != replayed.head
            or applied != outbox_files[: len(applied)]
        ):
            scratch, applied = state.create_fork(), []
        for member, name in outbox_files[len(applied) :]:
            for pending_entry in Outbox(self.repo, member).read_entries([name]):
                with suppress(CouncilError):  # Sync reports it and saves it as a draft.
                    admit_unsent(scratch, pending_entry)
        self._unsent_cache = self.record.replayed, self.record.replayed.head, scratch, outbox_files
        return scratch

    def try_fetch(self) -> CouncilError | None:
        """Fetch the record. Return the error if that fails, or None.

        Raise `Unfinished` if the fetch fails and the clone has no record to fall back on.
        """
        try:
            self.get_state(fetch=True)
        except Unfinished as error:
            if not self.record.offered_head:
                raise
            return error
        return None


def admit_unsent(state: State, pending_entry: PendingEntry) -> None:
    """Apply `pending_entry` to the scratch `state`. Raise the error that sync would raise."""
    checked_entry = commit_writer.judge_pending_entry(
        state, pending_entry, pending_entry.verify_signature(state) or ""
    )
    check_preconditions(state, checked_entry.entry, pending_entry.seen_ids)
    replay.append_entry(state, checked_entry)
