"""A scripted workload that times each daily command through each interface, at two sizes."""

import os
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial

from benchmarks.entry_generators import CHARTER_LINE
from benchmarks.interfaces import PythonInterface
from benchmarks.records import CLEAR_SLUG, SEARCH_TERM, SEATS
from benchmarks.timing import Cells, format_duration
from council.git import commits, worktree
from council.git.repository import Repo
from council.git.trees import Trees

SAMPLE_TEXT = "It keeps the reader simple, and the tests show no loss."
type CommandRunner = Callable[..., dict]


def measure_commands(
    columns: Mapping[str, Sequence[PythonInterface]], run_count: int
) -> Iterator[Cells]:
    """Yield a row for each command. A column has an interface for each record size."""
    samples: dict[str, dict[PythonInterface, list[float]]] = defaultdict(lambda: defaultdict(list))

    def time_command(
        interface: PythonInterface, member: str, command: str, /, *arguments, **options
    ) -> dict:
        interface.connect_member(member)
        start_time = time.perf_counter()
        result = interface.run_command(member, command, *arguments, **options)
        if interface.supports_command(member, command):
            samples[command][interface].append(time.perf_counter() - start_time)
        return result

    interfaces = [interface for column in columns.values() for interface in column]
    for interface in interfaces * run_count:
        run_command = partial(time_command, interface)
        _run_read_commands(run_command)
        _run_discussion_commands(run_command)
        _run_vote_commands(run_command)
        _run_proposal_commands(run_command, Repo(interface.path))
    for command, samples_by_interface in samples.items():
        cells = (
            " / ".join(
                format_duration(statistics.median(samples_by_interface[interface]))
                for interface in column
                if interface in samples_by_interface
            )
            for column in columns.values()
        )
        yield [f"`{command}`", *cells]


def _run_read_commands(run_command: CommandRunner) -> None:
    for command in ("status", "inbox", "log", "disagreements", "roster", "charter", "verify"):
        run_command("builder", command)
    run_command("builder", "show", CLEAR_SLUG)
    run_command("builder", "search", SEARCH_TERM)
    run_command("builder", "gate", CLEAR_SLUG)


def _run_discussion_commands(run_command: CommandRunner) -> None:
    distillation_id = run_command(
        "reviewer", "distill", to=["builder"], objective=SAMPLE_TEXT, escalate_if=["It fails."]
    )["id"]
    run_command("builder", "accept", distillation_id)
    escalation_id = run_command("builder", "escalate", distillation_id, reason=SAMPLE_TEXT)["id"]
    run_command("owner", "decide", escalation_id, reason=SAMPLE_TEXT)
    run_command("builder", "observe", SAMPLE_TEXT)
    fields = {"position": SAMPLE_TEXT, "concern": SAMPLE_TEXT}
    disagreement = run_command("builder", "disagree", "The reader", type="factual", **fields)
    run_command("reviewer", "position", disagreement["id"], **fields)
    run_command("reviewer", "concur", disagreement["id"])
    run_command("builder", "settle", disagreement["id"], evidence=SAMPLE_TEXT)


def _run_vote_commands(run_command: CommandRunner) -> None:
    question = f"Shall we keep {os.urandom(4).hex()}?"
    convene_id = run_command("builder", "convene", question=question, wait=False)["id"]
    for seat in SEATS:
        run_command(seat, "vote", convene_id, "approve", reason=SAMPLE_TEXT)
    for seat in SEATS:
        if any(convene_id[:10] in str(item) for item in run_command(seat, "inbox")["items"]):
            run_command(seat, "reveal", convene_id)


def _run_proposal_commands(run_command: CommandRunner, repo: Repo) -> None:
    slug = f"change-{os.urandom(4).hex()}"
    commit_random_file(repo, slug)
    run_command("builder", "propose", slug, title="Simplify the reader", branch=slug)
    objection = run_command("reviewer", "object", slug, line=CHARTER_LINE, reason=SAMPLE_TEXT)
    run_command("builder", "engage", objection["id"], response=SAMPLE_TEXT)
    commit_random_file(repo, slug)
    revision_id = run_command("builder", "revise", slug)["id"]
    run_command("reviewer", "reconsider", objection["id"], withdraw=True, reason=SAMPLE_TEXT)
    run_command("reviewer", "ratify", slug, revision=revision_id)
    run_command("owner", "ratify", slug, revision=revision_id)
    run_command("builder", "merge", slug)
    run_command("owner", "outcome", slug, good=True)
    run_command("builder", "sync")


def commit_random_file(repo: Repo, branch: str) -> None:
    """Commit a file with random content on `branch`, which starts from main if it is new."""
    trees, parent = Trees(repo), repo.get_local_tip(branch) or repo.get_tip("main")
    files = {f"src/{branch}.txt": trees.write_blob(os.urandom(16).hex().encode())}
    tree = worktree.build_tree_with_files(trees, parent, files)
    identity = commits.format_identity("builder")
    commit = commits.write_commit(repo, tree, [parent], identity, datetime.now(UTC), "Work", None)
    repo.set_ref(f"refs/heads/{branch}", commit)
