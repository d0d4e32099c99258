"""Find a member's entries on heads that are no longer in the record, to send them again (R7)."""

from collections.abc import Iterable, Iterator

from council.errors import CouncilError
from council.git import commits
from council.protocol import entry_codec
from council.protocol.kinds.maintenance import RepairEntry
from council.protocol.record_paths import LOG_DIRECTORY, shorten_id
from council.protocol.state import State
from council.record import verification
from council.record.commit_parser import parse_commit
from council.record.outbox import Outbox, PendingEntry, list_members_with_unsent
from council.record.store import Record, is_abandoned

RESCUED_REF_PREFIX = "refs/council/rescued/"


class OrphanedEntry(PendingEntry):
    """An entry from an orphaned commit, which the key `signed_by` signed."""

    signed_by: str = ""

    def verify_signature(self, state: State) -> str | None:
        return self.signed_by


class OrphanedEntries:
    """A member's orphaned `entries` that are neither on the record nor drafts, oldest first."""

    def __init__(self, record: Record, member: str, heads: Iterable[str] | None = None) -> None:
        self._record, self._member, self._outbox = record, member, Outbox(record.repo, member)
        heads = record.list_orphaned_heads() if heads is None else heads
        self._heads = [
            head for head in heads if not record.repo.get_ref(self._get_marker_ref(head))
        ]
        orphans = (
            orphan for head in self._heads for orphan in reversed(list(self._iter_orphans(head)))
        )
        unique_orphans = {orphan.id: orphan for orphan in orphans if self._is_pending(orphan)}
        self.entries = list(unique_orphans.values())

    def mark_done(self) -> list[str]:
        """Return a note for each entry that is still pending. If none is, mark the heads done."""
        pending_ids = [shorten_id(orphan.id) for orphan in self.entries if self._is_pending(orphan)]
        for head in () if pending_ids else self._heads:
            with self._record.acquire_lock():
                self._record.repo.set_ref(self._get_marker_ref(head), head)
        return [
            f"{entry_id} waits for the entry that it refers to, whose author must sync."
            for entry_id in pending_ids
        ]

    def _get_marker_ref(self, head: str) -> str:
        # A member's name may end in `.lock`, and a component of a ref's name may not.
        return f"{RESCUED_REF_PREFIX}{self._member}-{head}"

    def _is_pending(self, pending_entry: PendingEntry) -> bool:
        return not (
            pending_entry.id in self._record.state.log
            or self._outbox.get_draft_path(pending_entry).exists()
        )

    def _iter_orphans(self, head: str) -> Iterator[OrphanedEntry]:
        trees, replayed = self._record.trees, self._record.replayed
        certificates = verification.get_certificates(replayed.state)
        while not verification.get_entry_count_at(trees, replayed, head):
            raw = trees.repo.read_object(head)
            if not (parents := commits.parse_parents(raw)):
                return
            parsed = parse_commit(trees, head, trees.repo.get_tree_id(parents[0]), certificates)
            subject = raw.partition(b"\n\n")[2].partition(b"\n")[0]
            added_files = {
                path: trees.repo.read_object(new[-40:])
                for path, _, new in parsed.changes
                if new[:3] == "100"
            }
            for file in (
                file for path, file in added_files.items() if path.startswith(LOG_DIRECTORY)
            ):
                # After a breach, a commit also restores other entries. Its subject names its own.
                is_named = subject.endswith(shorten_id(entry_codec.compute_digest(file)).encode())
                if parsed.key and is_named and self._is_own(file):
                    attachments = [
                        content
                        for path, content in added_files.items()
                        if not path.startswith(LOG_DIRECTORY)
                    ]
                    yield OrphanedEntry(file, attachments, signed_by=parsed.key)
            head = parents[0]

    def _is_own(self, file: bytes) -> bool:
        try:
            entry = entry_codec.decode_entry(file)
        except CouncilError:
            return False
        is_own = (entry.council, entry.author) == (self._record.state.id, self._member)
        return is_own and not isinstance(entry, RepairEntry)


def list_unsent_entries(record: Record) -> dict[str, list[PendingEntry]]:
    """Return, by member, the entries that this clone holds and the record lacks.

    They are in an outbox, or were committed here before the clone had the remote's record. What a
    repair abandoned is left out, since an overseer has decided about it.
    """
    repo, state = record.repo, record.state
    unsent = {
        member: Outbox(repo, member).read_entries() for member in list_members_with_unsent(repo)
    }
    heads = [head for head in record.list_orphaned_heads() if not is_abandoned(repo, state, head)]
    heads = [head for head in heads if repo.is_descendant(head, state.log[state.id].commit)]
    for member in state.roster.members if heads else ():
        if state.roster.get_role(member) != "former" and (
            orphans := OrphanedEntries(record, member, heads).entries
        ):
            unsent[member] = [*orphans, *unsent.get(member, ())]
    return unsent
