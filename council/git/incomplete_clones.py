"""Fetch what a shallow or partial clone lacks. Unlike git, libgit2 never fetches on demand."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from itertools import batched

from council.errors import Unfinished
from council.git.repository import Repo, check_fetch_result

BACKFILLED_REF_PREFIX = "refs/council/backfilled/"
"""Commits whose trees are complete in a partial clone, and whose ancestors need no more objects."""
MAX_OBJECTS_PER_FETCH = 50_000
_BASE_NAME = "base"


def unshallow_clone(repo: Repo) -> None:
    """Fetch the history behind each shallow commit. Raise `Unfinished` if the transfer fails."""
    # Naming the boundary moves no ref, but only a server with protocol version 2 allows it.
    result = repo.run_fetch(repo.remote_name, ["--unshallow"], repo.list_shallow_commits())
    if result.returncode and repo.list_shallow_commits():
        check_fetch_result(repo.run_fetch(repo.remote_name, ["--unshallow"], []))


def backfill_history(repo: Repo, tips: Iterable[str | None]) -> None:
    """In a partial clone, fetch the trees and blobs of `tips` back to the backfilled commits.

    If a tip forks before the base, the commits from there to the base are included, so that every
    merge base and every commit since is complete.
    """
    if not repo.promisor_remotes:
        return
    marks = repo.list_tags(BACKFILLED_REF_PREFIX)
    backfilled = set(marks.values())
    if not (new_tips := {tip for tip in tips if tip and repo.is_commit(tip)} - backfilled):
        return
    commits = (_list_range(repo, new_tips, backfilled) | new_tips) - backfilled
    if base := marks.get(_BASE_NAME):
        base_time = repo.get_commit(base).commit_time
        # Comparing dates first avoids a walk for each commit.
        older = [commit for commit in commits if repo.get_commit(commit).commit_time <= base_time]
        for fork in [commit for commit in older if repo.is_descendant(base, commit)]:
            commits |= _list_range(repo, [base], [fork])
    backfill_trees(repo, commits)


def backfill_base(repo: Repo, base: str | None) -> None:
    """Fetch the tree of `base`, and make it the commit at which `backfill_history` stops."""
    if base and not is_backfilled(repo, _BASE_NAME, base) and repo.is_commit(base):
        backfill_trees(repo, [base])
        mark_backfilled(repo, _BASE_NAME, base)


def backfill_recent_history(repo: Repo, tip: str | None, max_count: int) -> None:
    """In a partial clone, fetch the objects of `max_count` non-merge commits and their parents."""
    if repo.promisor_remotes and tip:
        options = ("--date-order", "--no-merges", f"--max-count={max_count}")
        commits = _list_revisions(repo, [tip], *options)
        backfill_trees(repo, {*commits, *(*repo.get_parents(commit) for commit in commits)})


def backfill_trees(repo: Repo, commits: Collection[str]) -> None:
    """Fetch each missing object in the trees of `commits`. Raise `Unfinished` if that fails."""
    missing = _list_missing_objects(repo, commits) if repo.promisor_remotes and commits else set()
    while missing:  # A fetched tree can name blobs that are missing too.
        for object_ids in batched(sorted(missing), MAX_OBJECTS_PER_FETCH, strict=False):
            _fetch_objects(repo, object_ids)
        previous, missing = missing, _list_missing_objects(repo, commits)
        if unsent := previous & missing:
            message = f"The remote did not send the git object {min(unsent)}."
            raise Unfinished("missing-object", message, "Clone again with no --filter.")


def mark_backfilled(repo: Repo, name: str, commit: str | None) -> None:
    """Record under `name` that `backfill_history` may stop at `commit`."""
    with suppress(Unfinished):  # A lost update only repeats some work.
        repo.set_ref(BACKFILLED_REF_PREFIX + name, commit)


def is_backfilled(repo: Repo, name: str, commit: str | None) -> bool:
    """Return whether `commit` is the one that was last marked under `name`."""
    return repo.get_ref(BACKFILLED_REF_PREFIX + name) == commit


def _list_revisions(repo: Repo, revisions: Iterable[str], *options: str) -> list[str]:
    stdin = "".join(f"{revision}\n" for revision in revisions).encode()
    return repo.run_git("rev-list", *options, "--stdin", stdin=stdin).decode().split()


def _list_range(repo: Repo, tips: Iterable[str], excluded: Iterable[str]) -> set[str]:
    """Return the commits that `tips` have and `excluded` lack, and their parents."""
    revisions = [*tips, *(f"^{commit}" for commit in excluded)]
    return {row.lstrip("-") for row in _list_revisions(repo, revisions, "--boundary")}


def _list_missing_objects(repo: Repo, commits: Collection[str]) -> set[str]:
    options = ("--objects", "--no-walk", "--missing=print", "--quiet")
    return {row.lstrip("?") for row in _list_revisions(repo, commits, *options)}


def _fetch_objects(repo: Repo, object_ids: Sequence[str]) -> None:
    """Fetch `object_ids` from the first promisor remote that has them."""
    # Without negotiation, since the server would assume that the clone has its commits' objects.
    config = ("-c", "fetch.negotiationAlgorithm=noop")
    for remote in repo.promisor_remotes:
        result = repo.run_fetch(remote, ["--filter=blob:none"], object_ids, config)
        if not result.returncode:
            return
    check_fetch_result(result)
