"""Realistic records of any size, built once and cached.

Run `python -m benchmarks.records DIRECTORY SIZE`. The seed determines the history.
Keys are new for each build, so the ids differ.
"""

import random
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import accumulate, product
from pathlib import Path
from unittest.mock import patch

import click
import pygit2

from benchmarks import entry_generators
from council import Council
from council.enforcement import publish
from council.git import commits, diff
from council.git.repository import Repo
from council.git.trees import Trees
from council.protocol.entry import Entry
from council.protocol.kinds.proposals import BaseRevisionEntry
from council.record import commit_writer, verification
from council.record.locks import acquire_lock
from council.record.store import REVISION_REF_PREFIX, VERIFIED_REF
from council.services.identity import create_member_key
from council.services.transaction import build_pending_entry
from council.signing.signers import Signer, create_key, load_signer

SEATS = (
    *("builder", "reviewer", "skeptic", "planner", "tester", "writer"),
    *("designer", "operator", "analyst"),
)
OBSERVERS = ("scribe", "monitor")
CLEAR_SLUG, BLOCKED_SLUG = "clear-change", "blocked-change"
"""Every record ends with these proposals open: one passes the gate, and one has an objection."""
SEARCH_TERM = "cache"
"""A word that occurs in many entries."""
ENTRY_INTERVAL = timedelta(minutes=5)
MAX_ACTIVE_GENERATORS = 8
MAX_GENERATOR_ENTRIES = 22
"""An upper bound on the entries that one generator appends."""
ENTRIES_PER_PACK = 700
"""`git gc --auto` packs 6,700 loose objects at a time, which is about this many entries."""
_COMMON_WORDS = (
    f"the a of to and in that is for it with {SEARCH_TERM} test index queue retry parser reader"
)
_SYLLABLES = ["ba", "con", "del", "fi", "gra", "lo", "mer", "nu", "pra", "ri", "sto", "ten", "vo"]
_WORDS = [*_COMMON_WORDS.split(), *map("".join, product(_SYLLABLES, repeat=3))]
_ZIPF_CUMULATIVE_WEIGHTS = list(accumulate(1 / rank for rank in range(3, len(_WORDS) + 3)))


def run_git(path: Path, *arguments: object, stdin: str | None = None) -> str:
    """Run git in `path` and return its stdout. Raise `CalledProcessError` if it fails."""
    identity = ("-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid")
    command = ["git", *identity, *map(str, arguments)]
    return subprocess.check_output(command, cwd=path, input=stdin, text=True).strip()


def count_entries(path: Path) -> int:
    """Return the number of entries in the record of the repository at `path`."""
    return int(run_git(path, "rev-list", "--count", "council"))


def create_project(directory: Path, seats: Sequence[str]) -> Path:
    """Create `directory/project` with a new council, and return its path.

    The overseer is `owner`. The keys of `seats` are created in the council home.
    """
    project, owner_key = directory / "project", directory / "owner-key"
    create_key(owner_key, "owner")
    _init_repository(project)
    Council.init(project, overseer={"owner": owner_key}, seat=seats)
    return project


def _init_repository(path: Path) -> None:
    run_git(path.parent, "init", "--quiet", "--initial-branch=main", path)
    run_git(path, "commit", "--quiet", "--allow-empty", "--message=Start")


@dataclass(frozen=True)
class CachedRecord:
    """A record in the cache directory. It is read-only: write to a copy of it instead."""

    directory: Path

    @property
    def project(self) -> Path:
        return self.directory / "project"

    @property
    def home(self) -> Path:
        """The `COUNCIL_HOME` that holds the members' keys."""
        return self.directory / "home"

    @property
    def owner_key(self) -> Path:
        return self.home / "keys" / "owner"

    def create_bare_copy(self, path: Path) -> Path:
        """Create a bare repository with every ref, for use as a remote. Return `path`."""
        run_git(self.directory, "clone", "--quiet", "--mirror", self.project, path)
        run_git(path, "config", "--remove-section", "remote.origin")
        return path

    def create_working_copy(self, path: Path) -> Path:
        """Create a repository with no remote, no cache and hard-linked packs. Return `path`."""
        self.create_bare_copy(path / ".git")
        run_git(path, "config", "core.bare", "false")
        run_git(path, "reset", "--quiet", "--hard")
        return path

    @contextmanager
    def use_home(self) -> Iterator[None]:
        """Set `COUNCIL_HOME`, so that `Council.open` and child processes find the members' keys."""
        with patch.dict("os.environ", COUNCIL_HOME=str(self.home)):
            yield


def ensure_record(
    directory: Path | str, size: int, *, openpgp: bool = False, pull_count: int = 0, seed: int = 1
) -> CachedRecord:
    """Return the record of `size` entries in `directory`, building it if it is not cached.

    `pull_count` more proposals are left open, named `open-0`, `open-1` and so on.
    """
    key_type = "openpgp" if openpgp else "ssh"
    pull_suffix = f"-{pull_count}open" if pull_count else ""
    name = f"{size}-{key_type}{pull_suffix}-seed{seed}"
    record = CachedRecord(Path(directory).absolute() / name)
    record.directory.parent.mkdir(parents=True, exist_ok=True)
    with acquire_lock(record.directory.with_suffix(".lock")):
        if not (record.directory / "done").exists():
            shutil.rmtree(record.directory, ignore_errors=True)
            with record.use_home(), _disable_fsync():
                RecordBuilder(record, size, openpgp, seed).build_record(pull_count)
            (record.directory / "done").touch()
    return record


@contextmanager
def _disable_fsync() -> Iterator[None]:
    pygit2.settings.enable_fsync_gitdir(False)
    try:
        yield
    finally:
        pygit2.settings.enable_fsync_gitdir(True)


class RecordBuilder:
    """Appends entries and views with Council's own writer, which raises on an invalid entry."""

    def __init__(self, record: CachedRecord, size: int, openpgp: bool, seed: int) -> None:
        self.record, self.size, self.openpgp = record, size, openpgp
        self.random = random.Random(seed)
        self.now = datetime.now(UTC) - ENTRY_INTERVAL * size - timedelta(days=2)
        self.members = ["owner", *SEATS, *OBSERVERS]
        self.signers = {name: self.create_signer(name) for name in self.members}
        self.free_paths: list[str] = []
        self._create_project()
        self.repo = Repo(record.project)
        self.trees, self.main_tip = Trees(self.repo), self.repo.get_local_tip("main")
        self.replayed = verification.replay_all(self.trees, self.repo.get_local_tip("council"))
        self.state, self.pending_refs = self.replayed.state, {}

    def build_record(self, pull_count: int) -> None:
        self._run_generators(self.size // 2)
        self._publish_mirror()
        self._run_generators(self.size - pull_count - pull_count // 10 - 30)
        for slug in (CLEAR_SLUG, BLOCKED_SLUG, *(f"open-{index}" for index in range(pull_count))):
            entry_generators.append_proposal(self, slug, "builder")
        for slug in (BLOCKED_SLUG, *(f"open-{index}" for index in range(9, pull_count, 10))):
            entry_generators.append_objection(self, slug, "skeptic")
        while self.state.get_series_length("log") < self.size:
            next(entry_generators.generate_observation(self))
        self._repack_objects()
        run_git(self.record.project, "update-ref", "-d", VERIFIED_REF)
        run_git(self.record.project, "reset", "--quiet", "--hard")
        run_git(self.record.project, "gc", "--quiet", "--prune=now")

    def append_entry(self, author: str, entry: Entry) -> str:
        """Sign `entry` as `author`, append it, and return its id."""
        if self.state.get_series_length("log") % ENTRIES_PER_PACK == 0:
            self._repack_objects()
        self.now += ENTRY_INTERVAL
        pending_entry = build_pending_entry(entry, self.state.id, author, self.now)
        signer = self.signers[author]
        log_entry = commit_writer.append_entry(self.trees, self.replayed, pending_entry, signer, {})
        return log_entry.header.id

    def append_revision(self, author: str, entry: BaseRevisionEntry, paths: list[str]) -> str:
        """Commit new content for `paths`, append `entry` for that commit, and return its id."""
        base_tree = self.repo.get_tree_id(self.main_tip)
        files = {path: self.trees.write_blob(self.generate_text(12).encode()) for path in paths}
        tree = self.trees.update_tree(base_tree, files)
        entry.target, entry.branch, entry.base = "main", entry.proposal, self.main_tip
        entry.head = self._write_commit(tree, [self.main_tip], author, self.generate_title())
        entry.changes = diff.list_changes(self.trees, base_tree, tree)
        entry_id = self.append_entry(author, entry)
        self.pending_refs[REVISION_REF_PREFIX + entry_id] = entry.head
        self.pending_refs[f"refs/heads/{entry.branch}"] = entry.head
        return entry_id

    def land_proposal(self, slug: str) -> str:
        """Merge or squash the proposal `slug`, delete its branch, and return the new commit id."""
        revision = self.state.proposals[slug].latest_revision
        files = {change.path: change.new for change in revision.changes}
        tree = self.trees.update_tree(self.repo.get_tree_id(self.main_tip), files)
        parents = [self.main_tip, revision.head][: self.random.randint(1, 2)]
        self.main_tip = self._write_commit(tree, parents, "council", f"Merge the proposal {slug}")
        self.pending_refs[f"refs/heads/{slug}"] = "0" * 40
        return self.main_tip

    def allocate_paths(self) -> list[str]:
        """Remove one to four paths from `free_paths` and return them. Some recur more often."""
        while len(self.free_paths) < 200:
            self.free_paths.insert(
                0, f"src/{self.random.choice(_SYLLABLES)}/{self.generate_slug()}.txt"
            )
        count = self.random.randint(1, 4)
        return [self.free_paths.pop(-int(self.random.uniform(1, 14) ** 2)) for _ in range(count)]

    def create_signer(self, name: str) -> Signer:
        return load_signer(str(create_member_key(name, self.openpgp)[0]))

    def get_revision_id(self, slug: str) -> str:
        return self.state.proposals[slug].latest_revision.header.id

    def sample_seats(self, count: int) -> list[str]:
        return self.random.sample(SEATS, count)

    def sample_bool(self, probability: float) -> bool:
        return self.random.random() < probability

    def generate_slug(self) -> str:
        return "-".join(self.random.sample(_WORDS, 3))

    def generate_title(self) -> str:
        return self._generate_words(6)

    def generate_text(self, count: int) -> str:
        """Return `count` random sentences."""
        return " ".join(
            f"{self._generate_words(self.random.randint(8, 18))}." for _ in range(count)
        )

    def _generate_words(self, count: int) -> str:
        return " ".join(
            self.random.choices(_WORDS, cum_weights=_ZIPF_CUMULATIVE_WEIGHTS, k=count)
        ).capitalize()

    def _create_project(self) -> None:
        project, keys = self.record.project, self.record.home / "keys"
        _init_repository(project)
        Council.init(
            project,
            overseer={"owner": keys / "owner"},
            seat={name: keys / name for name in SEATS},
            observer={name: keys / name for name in OBSERVERS},
            model={name: f"family{index % 3}/model{index}" for index, name in enumerate(SEATS)},
            window="1h",
        )

    def _run_generators(self, max_entry_count: int) -> None:
        """Interleave random generators, each to completion, within `max_entry_count` entries."""
        active: list[entry_generators.EntryGenerator] = []
        factories, weights = zip(*entry_generators.WEIGHTS.items(), strict=True)
        while True:
            remaining = max_entry_count - self.state.get_series_length("log")
            has_capacity = remaining > MAX_GENERATOR_ENTRIES * (len(active) + 1)
            if has_capacity and len(active) < MAX_ACTIVE_GENERATORS:
                active.append(self.random.choices(factories, weights)[0](self))
            if not active:
                return
            generator = self.random.choice(active)
            try:
                next(generator)
            except StopIteration:
                active.remove(generator)
                continue
            is_near_end = remaining <= MAX_GENERATOR_ENTRIES * (MAX_ACTIVE_GENERATORS + 1)
            if is_near_end and len(active) < MAX_ACTIVE_GENERATORS:
                # Few entries advance the clock near the end, but review windows must still expire.
                self.now += timedelta(seconds=5)

    def _repack_objects(self) -> None:
        refs = self.pending_refs | {
            "refs/heads/main": self.main_tip,
            "refs/heads/council": self.replayed.head,
        }
        updates = "".join(f"update {name} {commit}\n" for name, commit in refs.items())
        run_git(self.record.project, "update-ref", "--stdin", stdin=updates)
        run_git(self.record.project, "repack", "--quiet", "-d")
        self.pending_refs = {}

    def _publish_mirror(self) -> None:
        base_tree = self.repo.get_tree_id(self.main_tip)
        changes = publish.compute_pending_changes(
            self.trees, self.replayed, base_tree, write_blobs=True
        )
        self.main_tip = self._write_commit(
            self.trees.update_tree(base_tree, changes), [self.main_tip], "council", "Publish"
        )

    def _write_commit(self, tree: str, parents: list[str], author: str, message: str) -> str:
        identity = commits.format_identity(author)
        return commits.write_commit(self.repo, tree, parents, identity, self.now, message, None)


@click.command(help=__doc__)
@click.argument("directory")
@click.argument("size", type=click.IntRange(100))
@click.option("--openpgp", is_flag=True, help="Sign with OpenPGP keys, not SSH ones.")
@click.option("--pulls", "pull_count", default=0, help="Leave this many more proposals open.")
@click.option("--seed", default=1)
def main(directory: str, size: int, **options: int) -> None:
    click.echo(ensure_record(directory, size, **options).directory)


if __name__ == "__main__":
    main()
