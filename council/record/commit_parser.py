"""Parse the record's commits and verify their signatures, which needs no replayed state."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice

from msgspec import Struct

from council.git import commits
from council.git.tree_parser import BadTreeError
from council.git.trees import Difference, Trees
from council.protocol.entry_codec import MAX_ENTRY_BYTES
from council.protocol.record_paths import LOG_DIRECTORY
from council.record.parallel import map_in_workers
from council.views.pages import is_view

CHUNK_SIZE = 250
MIN_PARALLEL_COMMITS = 1_000
MAX_CHANGES = 50

type Certificates = Mapping[str, str]
type _Job = tuple[str | None, Sequence[str], Certificates]


class ParsedCommit(Struct, frozen=True, gc=False):
    """A commit of the record, compared with the tree `base`.

    `changes` excludes views. `file` is the added entry, `key` the signer's fingerprint, and
    `certificate` the OpenPGP certificate that verified the signature, if any.
    """

    commit: str
    tree: str
    parents: list[str]
    base: str | None
    key: str | None
    changes: list[Difference]
    file: bytes | None
    tree_error: str
    certificate: str | None
    commit_time: int


def parse_commit(
    trees: Trees, commit: str, base: str | None, certificates: Certificates
) -> ParsedCommit:
    """Return `commit` parsed against the tree `base`. A bad tree is reported in `tree_error`."""
    raw = trees.repo.read_object(commit)
    tree, changes, file, tree_error = raw[5:45].decode(), [], None, ""
    try:
        changes = list(islice(trees.iter_differences(base, tree, _is_view_path), MAX_CHANGES))
    except BadTreeError as error:
        tree_error = error.message
    added = [new for path, old, new in changes if path.startswith(LOG_DIRECTORY) and not old]
    if len(added) == 1 and added[0].startswith("100644:"):
        file = trees.repo.read_object(added[0][-40:])[: MAX_ENTRY_BYTES + 1]
    fingerprint = commits.verify_signature(raw, certificates)
    parents, certificate = commits.parse_parents(raw), certificates.get(fingerprint or "")
    return ParsedCommit(
        commit,
        tree,
        parents,
        base,
        fingerprint,
        changes,
        file,
        tree_error,
        certificate,
        commits.parse_commit_time(raw),
    )


def parse_commits(
    trees: Trees,
    commit_ids: Sequence[str],
    parent: str | None,
    get_certificates: Callable[[], Certificates],
) -> Iterator[ParsedCommit]:
    """Yield each of `commit_ids` parsed against its parent, in parallel if there are many."""

    def create_job(start: int, stop: int) -> _Job:
        return (
            commit_ids[start - 1] if start else parent,
            commit_ids[start:stop],
            get_certificates(),
        )

    def parse_chunk(job: _Job) -> list[ParsedCommit]:
        previous_commit, chunk, certificates = job
        base, parsed_commits = trees.repo.get_tree_id(previous_commit), []
        for commit in chunk:
            parsed_commits.append(parse_commit(trees, commit, base, certificates))
            base = parsed_commits[-1].tree
        return parsed_commits

    yield from parse_chunk(create_job(0, 1))  # If this is genesis, the rest need its certificates.
    jobs = (
        create_job(start, start + CHUNK_SIZE) for start in range(1, len(commit_ids), CHUNK_SIZE)
    )
    for chunk in map_in_workers(parse_chunk, jobs, len(commit_ids) >= MIN_PARALLEL_COMMITS):
        yield from chunk


def _is_view_path(path: str) -> bool:
    """Return whether `path` is a view. No entry names one, so only the head's are checked (R8)."""
    return (
        path not in ("state", "state/log") and not path.startswith(LOG_DIRECTORY) and is_view(path)
    )
