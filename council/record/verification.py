"""Verifying commits and replaying their entries (R1, R5, R6)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from council.crypto import public_keys
from council.errors import CouncilError, Refused
from council.git import commits
from council.git.tree_parser import BadTreeError
from council.git.trees import Trees
from council.protocol import entry_codec, replay
from council.protocol.entry import Entry
from council.protocol.kinds.genesis import GenesisEntry, build_newer_format_error
from council.protocol.kinds.maintenance import RepairEntry
from council.protocol.kinds.members import KeyEntry
from council.protocol.model import Breach, EntryHeader, Roster
from council.protocol.record_paths import FORMAT_VERSION, LOG_DIRECTORY, shorten_id
from council.protocol.state import State
from council.record.commit_parser import ParsedCommit, parse_commit, parse_commits

type ProgressCallback = Callable[[str, int, int], None]
"""A callback that receives a task's label, its completed count and its total count."""


@dataclass
class ReplayedBranch:
    """A record replayed up to `head`. `tree` is that of the last commit that is not a breach."""

    state: State = field(default_factory=State)
    head: str | None = None
    tree: str | None = None

    def fork_branch(self) -> ReplayedBranch:
        """Return a copy whose changes do not affect this branch."""
        return ReplayedBranch(self.state.create_fork(), self.head, self.tree)


def list_commits_since(trees: Trees, head: str, ancestor: str | None) -> list[str] | None:
    """Return the first-parent commits after `ancestor`, oldest first, or None if it is not one."""
    commit_ids: list[str] = []
    commit: str | None = head
    while commit and commit != ancestor:
        commit_ids.append(commit)
        commit = next(iter(commits.parse_parents(trees.repo.read_object(commit))), None)
    return commit_ids[::-1] if commit == ancestor else None


def replay_all(trees: Trees, head: str, progress: ProgressCallback | None = None) -> ReplayedBranch:
    """Return the record replayed from genesis to `head`. Raises as `extend_branch` does."""
    replayed = ReplayedBranch()
    extend_branch(trees, replayed, list_commits_since(trees, head, None) or [], progress)
    return replayed


def extend_branch(
    trees: Trees,
    replayed: ReplayedBranch,
    commit_ids: Sequence[str],
    progress: ProgressCallback | None = None,
) -> None:
    """Verify `commit_ids` and apply them to `replayed`. An invalid commit becomes a breach.

    Raise `Refused` for an invalid genesis or a newer format, and `Unfinished` for a missing object.
    """
    verifier = _Verifier(trees, replayed)
    for done_count, parsed in enumerate(
        parse_commits(trees, commit_ids, replayed.head, verifier.get_certificates), 1
    ):
        verifier.apply_commit(parsed)
        if (
            progress
            and len(commit_ids) > 1000
            and (done_count % 500 == 0 or done_count == len(commit_ids))
        ):
            progress("Verifying the record", done_count, len(commit_ids))


def get_entry_count_at(trees: Trees, replayed: ReplayedBranch, commit: str) -> int | None:
    """Return the entry count at `commit`, or None if it is not an entry's commit in `replayed`."""
    if not (trees.repo.has_object(commit) and trees.repo.read_object(commit).startswith(b"tree ")):
        return None
    try:
        count = _count_entries(trees, commit)
    except BadTreeError, ValueError:
        return None
    state = replayed.state
    if (
        0 < count <= state.get_series_length("log")
        and state.log[state.get_series_key("log", count - 1)].commit == commit
    ):
        return count
    return None


def _count_entries(trees: Trees, commit: str) -> int:
    count = 0
    tree = trees.get_version(trees.repo.get_tree_id(commit), LOG_DIRECTORY.rstrip("/"))[6:]
    for capacity in (
        10_000,
        100,
    ):  # The last directories' names and row count give the entry count.
        mode, name, raw_id = max(
            trees.get_rows(tree).values(), key=lambda row: row[1], default=(b"",) * 3
        )
        if mode != b"40000 " or not name.isdigit():
            return 0
        count, tree = count + int(name) * capacity, raw_id.hex()
    return count + len(trees.get_rows(tree))


def find_revocation(
    ours: Roster, key: str, theirs: Roster, position: int | None = None
) -> EntryHeader | None:
    """Return the entry in `theirs` that revoked `key` or the key that added it, or None.

    A repair by such a key cannot abandon that branch, or a stolen key could undo its revocation.
    The revocation of a subkey counts too, unless `ours` has it before the key was used: at log
    `position`, which defaults to the end.
    """
    while not (key in theirs.keys and theirs.keys[key].added.id == ours.keys[key].added.id):
        key, position = ours.keys[key].added.fingerprint, ours.keys[key].added.position
    applied_ids = {
        update.header.id
        for update in ours.keys[key].updates
        if position is None or update.header.position < position
    }
    removals = (update.header for update in theirs.keys[key].updates if update.removes_signing_key)
    missing = (header for header in removals if header.id not in applied_ids)
    return theirs.keys[key].revoked or next(missing, None)


def get_certificates(state: State) -> dict[str, str]:
    """Return the OpenPGP certificates and the passkeys in the roster of `state`, by fingerprint."""
    keys = state.roster.keys.items()
    return {
        fingerprint: key.public
        for fingerprint, key in keys
        if key.credential or public_keys.is_openpgp(key.public)
    }


class _Verifier:
    def __init__(self, trees: Trees, replayed: ReplayedBranch) -> None:
        self.trees, self.replayed, self.state = trees, replayed, replayed.state
        self._certificates: tuple[int, dict[str, str]] = (0, {})

    def get_certificates(self) -> dict[str, str]:
        if self._certificates[0] != len(self.state.roster.keys):
            self._certificates = len(self.state.roster.keys), get_certificates(self.state)
        return self._certificates[1]

    def apply_commit(self, parsed: ParsedCommit) -> None:
        replayed, state = self.replayed, self.state
        # The commit was parsed ahead of replay, possibly before a certificate update or a passkey.
        is_stale = parsed.certificate != self.get_certificates().get(parsed.key or "")
        if parsed.base != replayed.tree or is_stale or (parsed.key is None and state.id):
            parsed = parse_commit(self.trees, parsed.commit, replayed.tree, self.get_certificates())
        try:
            judgement = self._judge_commit(parsed)
        except CouncilError as error:
            if error.code in ("newer-format", "missing-object"):
                raise
            if not state.id:
                raise Refused(
                    "no-genesis",
                    f"The `council` branch does not start with a valid genesis: {error.message}",
                    "If it is a branch of your own, rename it. If it was the record, restore it "
                    "with `council repair` from a clone that has it.",
                ) from None
            key = state.roster.keys.get(parsed.key or "")
            breach = Breach(parsed.commit, error.code, error.message, key.member if key else "")
            state.edit_breaches()[parsed.commit] = breach
        else:
            replay.append_entry(state, judgement, parsed.commit, parsed.commit_time)
            if isinstance(judgement.entry, KeyEntry):  # An update leaves the key count unchanged.
                self._certificates = (0, {})
            replayed.tree = parsed.tree
            if state.genesis.format > FORMAT_VERSION:
                raise build_newer_format_error(state.genesis.format)
        replayed.head = parsed.commit

    def _judge_commit(self, parsed: ParsedCommit) -> replay.EntryEvaluation:
        if not self.state.id and parsed.file:
            parsed = self._parse_genesis(parsed, parsed.file)
        if parsed.key is None:
            detail = "merge commit" if len(parsed.parents) > 1 else "commit"
            raise Refused("unsigned", f"The {detail} has no good signature by a member's key.")
        if parsed.tree_error:
            raise Refused("bad-tree", parsed.tree_error)
        if parsed.file is None:
            detail = f", and changes `{parsed.changes[0][0]}`" if parsed.changes else ""
            raise Refused("no-entry", f"The commit does not add exactly one entry{detail}.")
        judgement = replay.evaluate_entry(
            self.state, entry_codec.decode_entry(parsed.file), parsed.file, parsed.key
        )
        if len(parsed.parents) > 1:
            self._check_merge(parsed, judgement)
        self._check_files(parsed, judgement)
        return judgement

    def _parse_genesis(self, parsed: ParsedCommit, file: bytes) -> ParsedCommit:
        """Parse genesis again with its own keys. Its format is checked before its fields."""
        format_text = file.partition(b"\n---\n")[0].partition(b"\nformat: ")[2].partition(b"\n")[0]
        if format_text[:9].isdigit() and int(format_text[:9]) > FORMAT_VERSION:
            raise build_newer_format_error(int(format_text[:9]))
        entry: Entry = entry_codec.decode_entry(file)
        founders = entry.members if isinstance(entry, GenesisEntry) else []
        certificates = [
            key for founder in founders for key in founder.keys if public_keys.is_openpgp(key)
        ]
        return parse_commit(
            self.trees,
            parsed.commit,
            None,
            {public_keys.compute_fingerprint(key): key for key in certificates},
        )

    def _check_files(self, parsed: ParsedCommit, judgement: replay.EntryEvaluation) -> None:
        expected_digests = dict(judgement.file_digests)
        for path, old, new in parsed.changes:
            if path == judgement.path and not old:
                continue
            digest = (
                entry_codec.compute_digest(self.trees.repo.read_object(new[-40:]))
                if new[:7] == "100644:"
                else new
            )
            if expected_digests.pop(path, None) != digest:
                verb = "adds" if not old else "changes" if new else "removes"
                raise Refused("stray-change", f"The commit {verb} `{path}`, which no entry allows.")
        if expected_digests:
            raise Refused(
                "missing-file",
                f"The commit lacks `{min(expected_digests)}`, which its entry names.",
            )

    def _check_merge(self, parsed: ParsedCommit, judgement: replay.EntryEvaluation) -> None:
        """R7. Only a repair has a second parent: the head that it abandons."""
        entry = judgement.entry
        if (
            judgement.refusal
            or not isinstance(entry, RepairEntry)
            or parsed.parents[1:] != [entry.abandons]
        ):
            raise Refused("merge-commit", "The commit is a merge, and the record is one line.")
        council_id, roster = replay_roster(self.trees, parsed.parents[1])
        if council_id == self.state.id and (
            revoked := find_revocation(self.state.roster, judgement.fingerprint, roster)
        ):
            message = f"The repair abandons {shorten_id(revoked.id)}, which revoked its own key."
            raise Refused("revoked-key", message, "Have another overseer repair it.")


_roster_cache: dict[str, tuple[str, Roster]] = {}


def replay_roster(trees: Trees, head: str) -> tuple[str, Roster]:
    """Return the council id and roster at `head`, or empty ones if it is not a record.

    Memoized: an abandoned branch contains the earlier repairs, and each would double the work.
    """
    if head not in _roster_cache:
        try:
            state = replay_all(trees, head).state
        except Refused:
            state = State()
        _roster_cache[head] = state.id, state.roster
    return _roster_cache[head]
