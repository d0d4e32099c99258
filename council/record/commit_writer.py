"""Write entries as commits, with the views that they change (R1, R8)."""

from collections.abc import Iterable, Mapping
from datetime import datetime

from council.crypto import public_keys
from council.errors import Refused, Unfinished
from council.git import commits
from council.git.tree_parser import BadTreeError
from council.git.trees import Trees, decode_path, hash_blob
from council.protocol import entry_codec, replay
from council.protocol.kinds.maintenance import RepairEntry
from council.protocol.model import LogEntry
from council.protocol.record_paths import CHARTER_PATH, LOG_DIRECTORY, shorten_id
from council.protocol.state import State
from council.record.outbox import PendingEntry
from council.record.parallel import map_in_workers
from council.record.verification import ReplayedBranch, get_certificates
from council.signing.signers import Signer
from council.views import pages

type Pages = dict[str, bytes | None]
"""Views by path, with None for one to delete."""


def judge_pending_entry(
    state: State, pending_entry: PendingEntry, fingerprint: str
) -> replay.EntryEvaluation:
    """Return the judgement of `pending_entry`. Raise its refusal if it would be void (R5)."""
    judgement = replay.evaluate_entry(
        state, entry_codec.decode_entry(pending_entry.file), pending_entry.file, fingerprint
    )
    if judgement.refusal:
        raise judgement.refusal
    named_digests = {
        digest for path, digest in judgement.file_digests.items() if digest and path != CHARTER_PATH
    }
    if named_digests and named_digests - set(
        map(entry_codec.compute_digest, pending_entry.attachments)
    ):
        message = "The entry names a file that is not among its attachments."
        raise Refused("missing-file", message, "Run the command that created the entry again.")
    return judgement


def append_entry(
    trees: Trees,
    replayed: ReplayedBranch,
    pending_entry: PendingEntry,
    signer: Signer,
    fixes: Pages,
    sent_at: datetime | None = None,
    trailer: str = "",
) -> LogEntry:
    """Commit `pending_entry` on `replayed`, advance it, and return the log entry. No ref moves.

    `fixes` restore altered views. `sent_at` dates the commit (G6). Raise `Unfinished` if replay
    would reject the signature. The caller must then discard `replayed`.
    """
    state = replayed.state
    judgement = judge_pending_entry(state, pending_entry, signer.fingerprint)
    entry = judgement.entry
    contents = {
        entry_codec.compute_digest(attachment): attachment
        for attachment in pending_entry.attachments
    }
    # R4: the certificates before the entry verify it. Genesis supplies its own.
    is_openpgp, is_genesis = public_keys.is_openpgp(signer.public), not state.id
    certificates = get_certificates(state)
    log_entry = replay.append_entry(
        state, judgement, commit_time=int(sent_at.timestamp()) if sent_at else 0
    )
    if is_openpgp and is_genesis:
        certificates = get_certificates(state)
    contents[judgement.file_digests.get(CHARTER_PATH, "")] = state.charter.text.encode()
    files: Pages = {
        path: contents[digest] if digest else None
        for path, digest in judgement.file_digests.items()
    }
    files |= {judgement.path: pending_entry.file} | fixes
    files |= _render_changed_views(
        trees, state, replayed.tree, {*fixes, *list_affected_views(state, [log_entry])}, fixes
    )
    tree = trees.update_tree(
        replayed.tree, {path: trees.write_blob(content) for path, content in files.items()}
    )
    parents = [replayed.head] if replayed.head else []
    abandoned = entry.abandons if isinstance(entry, RepairEntry) else None
    if (
        abandoned
        and trees.repo.has_object(abandoned)
        and not trees.repo.is_descendant(parents[0], abandoned)
    ):
        parents.append(abandoned)
    # The message has no text from members: `[skip ci]` would suppress the signal workflow.
    message = f"{entry.kind.capitalize()} {shorten_id(judgement.id)}\n\n{trailer}".rstrip()
    author, timestamp = commits.format_identity(entry.author), log_entry.header.sent_at
    commit = commits.write_commit(trees.repo, tree, parents, author, timestamp, message, signer)
    if commits.verify_signature(trees.repo.read_object(commit), certificates) != signer.fingerprint:
        raise Unfinished(
            "not-signed",
            f"The signature by {signer.fingerprint} does not verify against the keys on the "
            "record, so the commit was discarded.",
            "Sign with a key that `council roster` lists, or record this one: `council key add`.",
        )
    replayed.head = log_entry.commit = commit
    replayed.tree = tree
    return log_entry


def list_affected_views(state: State, added: Iterable[LogEntry]) -> set[str]:
    """Return the paths of the views that the entries `added` may change."""
    paths = {"README.md"}
    for log_entry in added:
        entry_paths = pages.list_affected_paths(state, log_entry)
        if entry_paths is None:
            return set(pages.iter_view_paths(state))
        paths.update(entry_paths)
    return paths


def compute_view_fixes(
    trees: Trees, replayed: ReplayedBranch, checkpoint: tuple[str, int] | None = None
) -> Pages:
    """Return the correct content of each view that is wrong in `replayed`.

    `checkpoint` is an earlier tree whose views were correct, with its entry count.
    """
    state = replayed.state
    if checkpoint and checkpoint[0] == replayed.tree and not state.breaches:
        return {}
    if checkpoint and state.get_series_length("log") - checkpoint[1] < 5_000:
        paths = list_affected_views(state, state.iter_log_entries(checkpoint[1]))
    else:
        checkpoint, paths = None, set(pages.iter_view_paths(state))
    try:
        differences = trees.iter_differences(
            checkpoint and checkpoint[0], replayed.tree, lambda path: f"{path}/" == LOG_DIRECTORY
        )
        paths.update(path for path, _, _ in differences if pages.is_view(path))
        return _render_changed_views(trees, state, replayed.tree, paths, {})
    except BadTreeError:  # Delete everything under the view directories, and render every view.
        state_rows = trees.get_rows(trees.get_version(replayed.tree, "state")[6:])
        stale: Pages = {f"state/{decode_path(name)}": None for name in state_rows if name != b"log"}
        stale["conversations/convenes"] = None
        return stale | {
            path: pages.render_view(state, path) for path in pages.iter_view_paths(state)
        }


def _render_changed_views(
    trees: Trees,
    state: State,
    tree: str | None,
    paths: Iterable[str],
    forced_paths: Mapping[str, object],
) -> Pages:
    """Return the rendered `paths` that differ from `tree` or are in `forced_paths`."""

    def render_chunk(chunk: list[str]) -> Pages:
        rendered = ((path, pages.render_view(state, path)) for path in chunk)
        return {
            path: page
            for path, page in rendered
            if path in forced_paths
            or trees.get_version(tree, path) != ("" if page is None else hash_blob(page))
        }

    all_paths = list(paths)
    jobs = (all_paths[start : start + 50] for start in range(0, len(all_paths), 50))
    # A connection to the cache must not cross a fork, and each worker ends up copying the state.
    is_parallel = (
        len(all_paths) > 300 and state.is_fully_loaded and state.get_series_length("log") < 30_000
    )
    chunks = map_in_workers(render_chunk, jobs, is_parallel)
    return {path: page for chunk_pages in chunks for path, page in chunk_pages.items()}
