"""This clone's copy of the record: which head it trusts, and the state there (R4, R7)."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from itertools import count, takewhile
lazy from urllib.parse import quote

from council.errors import BadInput, CouncilError, Refused, Unfinished
from council.git.repository import Repo
from council.git.trees import Trees
from council.protocol import baselines
from council.protocol.model import LogEntry, Roster
from council.protocol.record_paths import ANCHOR_PATH, RECORD_BRANCH, shorten_id
from council.protocol.state import State
from council.record import commit_writer, verification
from council.record.cache import Cache
from council.record.locks import acquire_lock
from council.record.push_backoff import PushBackoff
from council.record.verification import ProgressCallback, ReplayedBranch
from council.views import mirror
lazy from council.git import incomplete_clones

VERIFIED_REF = "refs/council/verified"
"""The last head that this clone verified. It is a ref, as it must outlive the cache."""
SHARED_REF = "refs/council/shared"
"""The last verified head that the remote was seen to have."""
ORPHANED_REF_PREFIX = "refs/council/stranded/"
"""Verified heads that are no longer in the record. Their authors send those entries again."""
REVISION_REF_PREFIX = "refs/council/revisions/"
REPAIR_ADVICE = (
    "An overseer runs `council repair --reason TEXT --as NAME` where the record is whole."
)


class Record:
    """The verified record of a clone. Without `use_cache`, no cached state is trusted."""

    def __init__(
        self, repo: Repo, use_cache: bool = True, progress: ProgressCallback | None = None
    ) -> None:
        self.repo, self.trees, self.progress = repo, Trees(repo), progress
        self._use_cache = use_cache
        self.replayed, self.backoff = ReplayedBranch(), PushBackoff()
        self.rewrite_error: Refused | None = None
        """Why the branch is not trusted, if so. `replayed` then stays at the last verified head."""
        self._cache: Cache | None = None
        self._replayed_refs: object = None
        self._is_locked = False
        self._backfilled_heads: set[str] = set()
        self._backfilled_record_head: str | None = None
        # The first record of a clone is its session's, which outlives any other.
        repo.after_fetch = repo.after_fetch or self.complete_clone

    @property
    def state(self) -> State:
        return self.replayed.state

    @property
    def cache(self) -> Cache:
        if not self._cache:
            path = self.repo.private_directory / "cache.sqlite" if self._use_cache else None
            self._cache = Cache(path, partial(verification.replay_all, self.trees))
        return self._cache

    @property
    def is_local(self) -> bool:
        """Whether the local branch is the record, as it is until it is first pushed (R10)."""
        repo = self.repo
        return not (
            repo.remote_url and (repo.get_tracking_tip(RECORD_BRANCH) or repo.get_ref(SHARED_REF))
        )

    @property
    def offered_head(self) -> str | None:
        """The current head of the `council` branch, which may be untrusted."""
        return (
            self.repo.get_local_tip(RECORD_BRANCH)
            if self.is_local
            else self.repo.get_tracking_tip(RECORD_BRANCH)
        )

    @property
    def last_fetch_time(self) -> datetime | None:
        """The time of this clone's last fetch, or None."""
        stamp_paths = (
            self.repo.private_directory / "fetched",
            self.repo.common_directory / "packed-refs",
        )
        stamp_path = next((path for path in stamp_paths if path.exists()), None)
        if not (self.repo.remote_url and stamp_path):
            return None
        return datetime.fromtimestamp(int(stamp_path.stat().st_mtime), UTC)

    def close(self) -> None:
        """Close the cache and discard the replayed state."""
        if self._cache:
            self._cache.close()
        self._cache, self._replayed_refs, self.replayed = None, None, ReplayedBranch()

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Hold the reentrant lock on the refs and the cache. Never hold it during a transfer."""
        if self._is_locked:
            yield
            return
        with acquire_lock(self.repo.private_directory / "record.lock"):
            self._is_locked = True
            try:
                yield
            finally:
                self._is_locked = False

    def acquire_transfer_lock(self) -> AbstractContextManager[None]:
        """Return the lock that serializes fetch and push, so the tracking ref cannot move back."""
        return acquire_lock(self.repo.private_directory / "fetch.lock")

    def fetch_and_verify(self, branches: Iterable[str] = ()) -> None:
        """Fetch the record, the governed branches and `branches`, then verify the new commits."""
        if self.repo.remote_url:
            known_branches = []
            self._complete_record()
            # Verify what `git clone` fetched first, so that a later truncation is detected (R7).
            with suppress(Refused):
                known_branches = (
                    self.refresh_branch().state.governed_branches if self.offered_head else []
                )
            with self.acquire_transfer_lock():
                self.repo.fetch_refs({RECORD_BRANCH, *known_branches, *branches})
                self._complete_record()
                governed = self.refresh_branch().state.governed_branches
                # A host may list the record just before a publish, and the branch just after.
                if set(governed) - set(known_branches) or find_anchor_error(
                    self.trees, self.replayed
                ):
                    self.repo.fetch_refs({RECORD_BRANCH, *governed})
                with suppress(OSError):
                    (self.repo.private_directory / "fetched").touch()
        self.refresh_branch()

    def fetch_full_history(self) -> None:
        """Make a shallow clone complete. Raise `BadInput` if the remote lacks the history too."""
        repo = self.repo
        if repo.remote_url and repo.list_shallow_commits():
            with acquire_lock(repo.private_directory / "unshallow.lock"):
                if repo.list_shallow_commits():
                    incomplete_clones.unshallow_clone(repo)
        repo.require_full_history()

    def complete_clone(self, tips: Iterable[str | None] = ()) -> None:
        """Fetch what a shallow or partial clone lacks for the record, open proposals and `tips`.

        A partial clone gets no older objects than the council's base, except where a branch forks
        earlier. Raise `Unfinished` if a transfer fails.
        """
        repo = self.repo
        self._complete_record()
        if not (repo.promisor_remotes and self.offered_head):
            return
        try:
            state = self.refresh_branch().state
        except Refused:  # The caller's own refresh reports it.
            return
        incomplete_clones.backfill_base(repo, state.genesis.base)
        for branch in state.governed_branches:
            start = baselines.find_baseline_tip(state, branch)
            self._backfill_branch(f"{quote(branch, safe='')}.tip", repo.get_tip(branch), start)
        heads = set(tips)
        # The user's own fetch may have brought an open revision's commits without their blobs.
        if heads or self._backfilled_record_head != self.replayed.head:
            slugs = state.get_index("open-proposals")
            heads |= {state.proposals[slug].latest_revision.head for slug in slugs}
        if new_heads := set(filter(repo.is_commit, filter(None, heads - self._backfilled_heads))):
            incomplete_clones.backfill_history(repo, new_heads)
            self._backfilled_heads |= new_heads
        self._backfilled_record_head = self.replayed.head

    def _complete_record(self) -> None:
        """Fetch what verifying the offered head needs. With no record, leave the clone as it is."""
        if head := self.offered_head:
            self.fetch_full_history()
            self._backfill_branch("record", head)

    def _backfill_branch(self, name: str, tip: str | None, start: str | None = None) -> None:
        repo = self.repo
        if repo.promisor_remotes and not incomplete_clones.is_backfilled(repo, name, tip):
            incomplete_clones.backfill_history(repo, [tip, start])
            incomplete_clones.mark_backfilled(repo, name, tip)

    def refresh_branch(self) -> ReplayedBranch:
        """Replay up to the current refs, without network access, and return the result.

        Raise `BadInput` if there is no council or the clone is shallow, and `Refused` if no head
        can be verified.
        """
        if any(refs := self._read_refs()):
            self.repo.require_full_history()
        if self._replayed_refs != refs:
            try:
                self._catch_up()
            except Unfinished:
                self.close()
                raise
        return self.replayed

    def get_trusted_branch(self) -> ReplayedBranch:
        """Return the refreshed branch. Raise `Refused` if the record was rewritten (R7)."""
        self.refresh_branch()
        if error := self.rewrite_error or find_anchor_error(self.trees, self.replayed):
            raise error
        return self.replayed

    def adopt_head(self, head: str | None) -> None:
        """Trust `head`, or no head for None, regardless of what was verified before."""
        with self.acquire_lock():
            if old := self.repo.get_ref(VERIFIED_REF):
                self._add_orphaned_ref(old)
            self.repo.set_ref(VERIFIED_REF, head)
            self.repo.set_ref(SHARED_REF, None)
            self._replayed_refs = None

    def list_orphaned_heads(self) -> list[str]:
        """Return the heads that this clone verified and replaced, or that a repair abandoned."""
        abandoned = filter(self.repo.has_object, self.state.get_index("abandoned"))
        return list(dict.fromkeys([*self._list_orphaned_refs(), *abandoned]))

    def _list_orphaned_refs(self) -> list[str]:
        """Return the orphaned heads. Their refs are numbered, as listing refs is O(revisions)."""
        heads = (self.repo.get_ref(f"{ORPHANED_REF_PREFIX}{number}") for number in count())
        return [head for head in takewhile(bool, heads) if head]

    def _add_orphaned_ref(self, head: str) -> None:
        self.repo.set_ref(f"{ORPHANED_REF_PREFIX}{len(self._list_orphaned_refs())}", head)

    def register_write(self, replayed: ReplayedBranch, is_pushed: bool) -> None:
        """Update the refs to `replayed`, which this process wrote, and pushed if `is_pushed`."""
        assert replayed.head
        with self.acquire_lock():
            tracked = self.repo.get_tracking_tip(RECORD_BRANCH)
            if not is_pushed:
                self._move_branch(replayed.head, is_required=True)
            elif not (tracked and self.repo.is_descendant(tracked, replayed.head)):
                self.repo.set_ref(self.repo.get_tracking_ref(RECORD_BRANCH), replayed.head)
            # Only a commit that was written here is known to have restored the views.
            if self.refresh_branch().head == replayed.head and replayed.state.log.changed_keys:
                self.save_view_checkpoint()

    def replay_trusted_head(self, head: str) -> ReplayedBranch:
        """Return the branch replayed to `head`, which the caller trusts, as a host does its own."""
        with self.acquire_lock():
            self._replay_to(head)
        return self.replayed

    def save_view_checkpoint(self) -> None:
        """Record that the current views are correct, so later checks start from this tree."""
        checkpoint = [self.replayed.tree, self.state.get_series_length("log")]
        if self._use_cache and self.cache.get_note("views") != checkpoint:
            self._write_to_cache(lambda: self.cache.set_note("views", checkpoint))

    def compute_view_fixes(self, replayed: ReplayedBranch) -> commit_writer.Pages:
        """Return the correct content of each view that is wrong in `replayed`."""
        checkpoint = self.cache.get_note("views") if self._use_cache else None
        return commit_writer.compute_view_fixes(
            self.trees, replayed, checkpoint and (checkpoint[0], checkpoint[1])
        )

    def search(self, words: str, limit: int, get_text: Callable[[LogEntry], str]) -> list[LogEntry]:
        """Return the newest `limit` entries whose text, by `get_text`, has all of `words`."""

        def update_index() -> None:
            state, entry_count = self.state, self.state.get_series_length("log")
            positions = range(self.cache.get_note("indexed") or 0, entry_count)
            texts = [
                (position, get_text(state.log[state.get_series_key("log", position)]))
                for position in positions
            ]
            self.cache.index_texts(texts, entry_count)

        matches = None
        # Recovery from a corrupt cache, at any step, discards the index.
        while (
            indexed_count := self.get_query_cache().get_note("indexed")
        ) is None or matches is None:
            if indexed_count != self.state.get_series_length("log"):
                self._write_to_cache(update_index)
            matches = self.cache.search_text(words, limit)
        return [self.state.log[self.state.get_series_key("log", position)] for position in matches]

    def get_query_cache(self) -> Cache:
        """Return the cache, brought up to date for queries over the whole log."""
        self.refresh_branch()
        if not self._use_cache and (self.cache.get_note("line") or [0, 0])[1] != self.replayed.head:
            self.cache.save_branch(self.replayed, replace=True)
        return self.cache

    def _write_to_cache(self, write: Callable[[], None]) -> None:
        """Call `write` under the lock, with the cache and `replayed` at the same head."""
        with self.acquire_lock():
            if self._use_cache and self.cache.load_branch().head != self.replayed.head:
                self._replayed_refs = None
                self.refresh_branch()
            write()

    def _read_refs(self) -> tuple[str | None, ...]:
        shared = None if self.is_local else self.repo.get_ref(SHARED_REF)
        return self.offered_head, self.repo.get_ref(VERIFIED_REF), shared

    def _catch_up(self) -> None:
        offered, verified, shared = refs = self._read_refs()
        if not (offered or verified):
            advice = "Run `council init`, or `council demo` to see one."
            if self.repo.remote_url:
                advice += f" If `{self.repo.remote_name}` has one, `council sync` fetches it."
            raise BadInput("no-council", "This repository has no council.", advice)
        self.rewrite_error = None
        if self._use_cache and offered == verified and (self.is_local or shared == offered):
            self.replayed = self.cache.load_branch()
            if self.replayed.head == offered:
                self._replayed_refs = refs
                return
        with self.acquire_lock():
            self._replayed_refs = None
            self._select_head(*self._read_refs())
            self._replayed_refs = self._read_refs()

    def _select_head(self, offered: str | None, verified: str | None, shared: str | None) -> None:
        """Replay to `offered` if it is acceptable, or else to `verified`, and update the refs."""
        repo = self.repo
        if verified:
            self._replay_to(verified)
        if offered and offered != verified:
            try:
                self._advance_head(offered, verified, shared)
            except Refused as error:
                if not verified or error.code == "newer-format":
                    raise
                self._replay_to(verified)
                self.rewrite_error = error
        elif not offered:
            self.rewrite_error = Refused(
                "rewritten", "The `council` branch has been deleted.", REPAIR_ADVICE
            )
        assert self.replayed.head
        with suppress(Unfinished):  # The record can be read on a full disk.
            repo.set_ref(VERIFIED_REF, self.replayed.head)
            if not (self.is_local or self.rewrite_error):
                repo.set_ref(SHARED_REF, offered)
                self._move_branch(self.replayed.head, is_required=False)

    def _advance_head(self, offered: str, verified: str | None, shared: str | None) -> None:
        """Move from `verified` to `offered`. Raise `Refused` if that would lose shared entries."""
        repo = self.repo
        # Entries that were made before there was a remote are not missing from it, only unsent.
        loses_nothing = not self.is_local and (not shared or repo.is_descendant(offered, shared))
        if verified and repo.is_descendant(verified, offered):
            if loses_nothing or (self.is_local and repo.get_ref(SHARED_REF)):
                return None
            message = (
                f"The record was cut back to {shorten_id(offered)}, from {shorten_id(verified)}."
            )
            raise Refused("rewritten", message, REPAIR_ADVICE)
        if (
            not verified
            or verification.list_commits_since(self.trees, offered, verified) is not None
        ):
            return self._replay_to(offered)
        try:
            other = verification.replay_all(self.trees, offered, self.progress)
        except Refused as error:  # Anyone can claim a newer format, and that must not stop repair.
            message = f"The record was replaced by one that cannot be read. {error.message}"
            raise Refused("rewritten", message, REPAIR_ADVICE) from None
        if other.state.id != self.state.id:
            raise _build_other_council_error(self.state, other.state)
        keeps_shared_head = (
            not shared or verification.list_commits_since(self.trees, offered, shared) is not None
        )
        if not (
            (loses_nothing and keeps_shared_head)
            or abandons_commit(repo, other.state, self.state, shared or verified)
        ):
            raise Refused(
                "rewritten",
                f"The record was rewritten: its head {shorten_id(offered)} does not follow from "
                f"{shorten_id(verified)}, which this clone verified.",
                REPAIR_ADVICE,
            )
        self._add_orphaned_ref(verified)
        return self._store_branch(other, replace=True)

    def _replay_to(self, head: str) -> None:
        replayed = self.cache.load_branch() if self._use_cache else self.replayed
        self.replayed = ReplayedBranch()  # If verifying fails, no half-replayed state is left.
        is_usable = replayed.head and self.repo.has_object(replayed.head)
        new = (
            verification.list_commits_since(self.trees, head, replayed.head) if is_usable else None
        )
        if new is None:
            self._store_branch(
                verification.replay_all(self.trees, head, self.progress), replace=True
            )
        elif new:
            verification.extend_branch(self.trees, replayed, new, self.progress)
            self._store_branch(replayed, replace=False)
        else:
            self.replayed = replayed

    def _store_branch(self, replayed: ReplayedBranch, replace: bool) -> None:
        if self._use_cache:
            self.cache.save_branch(replayed, replace)
            replayed = self.cache.load_branch()
        self.replayed = replayed

    def _move_branch(self, head: str, is_required: bool) -> None:
        """Move the local branch to `head`, so that `git log council` shows the record."""
        local = self.repo.get_local_tip(RECORD_BRANCH)
        if local == head or not (is_required or (local and self.repo.is_descendant(head, local))):
            return
        if not self.repo.is_checked_out(RECORD_BRANCH):
            self.repo.set_ref(f"refs/heads/{RECORD_BRANCH}", head)
        elif is_required:
            message = "The `council` branch is checked out, so it cannot be written to."
            raise BadInput("checked-out", message, "Switch to another branch.")


def is_abandoned(repo: Repo, state: State, commit: str) -> bool:
    """Return whether an overseer's repair abandoned `commit` or a descendant of it."""
    heads = state.get_index("abandoned")
    return commit in heads or any(
        repo.has_object(head) and repo.is_descendant(head, commit) for head in heads
    )


def abandons_commit(repo: Repo, new: State, old: State, commit: str) -> bool:
    """Return whether `new` abandons `commit` of `old`, by a key that `old` has not revoked."""
    return _has_valid_abandonment(repo, new, old.roster, commit)


def _has_valid_abandonment(repo: Repo, new: State, old: Roster, commit: str) -> bool:
    repairs = (
        new.log[new.get_series_key("log", position)].header
        for head, position in new.get_index("abandoned").items()
        if repo.is_descendant(head, commit)
    )
    return any(
        not verification.find_revocation(new.roster, header.fingerprint, old, header.position)
        for header in repairs
    )


def read_published_anchor(trees: Trees, commit: str | None) -> tuple[str, str] | None:
    """Return the council id and head in the anchor file of `commit`, or None (G3)."""
    content = trees.read_file(trees.repo.get_tree_id(commit), ANCHOR_PATH)
    return mirror.read_anchor(content) if content else None


def find_anchor_error(
    trees: Trees, replayed: ReplayedBranch, tip: str | None = None
) -> CouncilError | None:
    """Return an error unless the record contains the default branch's anchor (R7, G1)."""
    state = replayed.state
    anchor = read_published_anchor(trees, tip or trees.repo.get_tip(state.genesis.branch))
    if not anchor or (
        anchor[0] == state.id and verification.get_entry_count_at(trees, replayed, anchor[1])
    ):
        return None
    if is_abandoned(trees.repo, state, anchor[1]):
        is_present = trees.repo.is_commit(anchor[1])
        council_id, roster = (
            verification.replay_roster(trees, anchor[1]) if is_present else ("", state.roster)
        )
        if council_id != state.id or _has_valid_abandonment(trees.repo, state, roster, anchor[1]):
            return None
    if anchor[0] != state.id:
        return Refused(
            "other-council",
            f"`{state.genesis.branch}` names the council {shorten_id(anchor[0])}, but "
            "the record is "
            f"that of {shorten_id(state.id)}.",
            f"For a successor, an administrator pushes its first commit there. If not: "
            f"{REPAIR_ADVICE}",
        )
    message = f"The record lacks {shorten_id(anchor[1])}, which was published."
    return Refused("rewritten", message, f"Run `council sync`. If this persists: {REPAIR_ADVICE}")


def _build_other_council_error(ours: State, theirs: State) -> Refused:
    is_successor = theirs.genesis.succeeds and theirs.genesis.succeeds.council == ours.id
    if ours.genesis.succeeds and ours.genesis.succeeds.council == theirs.id:
        advice = "An administrator makes the pushes that `council init --succeeds` printed."
    elif is_successor:
        advice = f"Ask your overseer. If it is their successor: `council sync --adopt {theirs.id}`."
    else:
        advice = REPAIR_ADVICE
    message = (
        f"The branch holds another council, {shorten_id(theirs.id)}, in place of "
        f"{shorten_id(ours.id)}."
    )
    return Refused("other-council", message, advice)
