"""Helpers for tests of the record."""

import itertools
import os
import pkgutil
import sys
import traceback
import warnings
from contextlib import contextmanager

import pytest
from msgspec import msgpack

from council import CouncilError
from council.config_paths import get_council_home
from council.git import commits
from tests.support.scenario import run_git


@contextmanager
def expect_error(code, advice=None):
    """Assert that the block raises the error `code`, with `advice` in its next step if given."""
    with pytest.raises(CouncilError) as raised:
        yield raised
    assert raised.value.code == code, raised.value
    if advice is not None:
        assert advice in raised.value.next


def list_findings(council, full=False):
    """Return `(code, member)` for each finding of `council.verify`."""
    return [(finding.code, finding.member) for finding in council.verify(full=full).findings]


def list_entry_texts(council, kind="observation"):
    """Return the text of each entry of `kind`, oldest first."""
    return [entry.text for entry in reversed(council.log(kind=kind, limit=0).entries)]


def fetch_head(council):
    """Fetch, and return the head of the record."""
    council.get_state(fetch=True)
    return council.record.replayed.head


def read_view(council, path):
    """Fetch, and return the text of the file at `path` in the record."""
    council.get_state(fetch=True)
    return council.record.trees.read_file(council.record.replayed.tree, path).decode()


def dump_rows(state):
    """Return every row of `state`, for comparison with another state."""
    return {
        (name, key): msgpack.decode(msgpack.encode(table.get(key)))
        for name, table in state.tables.items()
        for key in list(table.iter_keys(""))
    }


def snapshot_clone(path):
    """Return the branches, work tree status and private files that a refusal must not change."""
    private_directories = (get_council_home(), path / ".git" / "council" / "outbox")
    return (
        run_git(path, "for-each-ref", "refs/heads"),
        run_git(path, "status", "--porcelain", "--ignored"),
        sorted(
            file
            for directory in private_directories
            for file in directory.rglob("*")
            if file.is_file()
        ),
    )


def write_dangling_commit(team, parents, tree=None, by="builder", signed=False):
    """Write a commit that no ref points to, by default with its first parent's tree."""
    repo = team.get_member(by).repo
    signer = team.load_member_signer(by) if signed else None
    tree = tree or repo.get_tree_id(parents[0])
    return commits.write_commit(
        repo, tree, parents, commits.format_identity(by), team.get_current_time(), "By hand", signer
    )


def open_isolated_council(team, name, start, **options):
    """Open the member `name` in a new repository with no remote, whose record ends at `start`."""
    path = team.root / f"aside-{os.urandom(4).hex()}"
    run_git(team.root, "init", "--quiet", "--initial-branch=work", path)
    run_git(path, "fetch", "--quiet", team.remote or team.path, f"{start}:refs/heads/council")
    return team.open_council(name, path, **options)


def force_push_record(team, council):
    """Force-push the record of `council` to the team's remote."""
    run_git(council.repo.root, "push", "--quiet", "--force", team.remote, "council")


def run_in_child(function):
    """Call `function` in a forked process. Return its result as an exit status, or 99 on error."""
    # An xdist worker has a reader thread, which holds no lock that the child needs.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        pid = os.fork()
    if pid:
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    status = 99
    try:
        status = function() or 0
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


KILLED = 9
DURABLE_WRITE_FUNCTIONS = (
    "council.config_paths:write_private_file",
    "council.git.repository:Repo.set_ref",
    "council.git.repository:Repo.try_git",
    "council.git.transport:run_transfer",
    "council.record.cache:Cache.save_branch",
    "council.record.cache:Cache.set_note",
    "council.record.commit_writer:append_entry",
    "council.record.outbox:Outbox.remove_entry",
    "council.record.outbox:_save_file",
)


def kill_at(step):
    """Exit without cleanup at the call or return number `step` of `DURABLE_WRITE_FUNCTIONS`.

    Raise `AttributeError` if one of them does not exist, so that a rename cannot drop its steps.
    """
    functions = map(pkgutil.resolve_name, DURABLE_WRITE_FUNCTIONS)
    code_ids = {id(function.__code__) for function in functions}
    counter = itertools.count()

    def exit_at_step(frame, event, _):
        if event in ("call", "return") and id(frame.f_code) in code_ids and next(counter) == step:
            os._exit(KILLED)

    sys.setprofile(exit_at_step)
