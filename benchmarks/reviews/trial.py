"""Have a seat review each case as a real proposal, in a council of its own, and ask the gate."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Lock
from typing import Literal
from unittest.mock import patch

from msgspec import Struct

from benchmarks.records import run_git
from benchmarks.reviews.bulk import Files
from benchmarks.reviews.cases import Case, load_project_files
from council import Council
from council.git import commits
from council.llm.harness import Harness, Reply, Request
from council.runner.review_tasks import ReviewTasks
from council.signing.signers import create_key

type Outcome = Literal["blocked", "held", "class", "waiting", "clear"]

PROPOSER, REVIEWER = "builder", "reviewer"


class CaseResult(Struct):
    """What became of one case.

    `outcome` is `blocked` by the seat's objection, `held` because its review did not finish,
    waiting only for what a `class` asks, `waiting` for the window, or `clear`. `prompt_bytes` and
    `has_evidence` are measured only when there is no model.
    """

    name: str
    label: str
    group: str
    outcome: Outcome
    summary: str
    reason: str
    input_tokens: int
    output_tokens: int
    prompt_bytes: int | None = None
    has_evidence: bool | None = None


class PromptRecorder(Harness, frozen=True, kw_only=True):
    """Stands in for a model: it keeps each prompt and ratifies, so every part is asked once."""

    prompts: list[str] = []

    def send_request(self, request: Request) -> Reply:
        self.prompts.append(request.prompt)
        return Reply('{"reason": "No model was asked.", "verdict": "ratify"}')


def run_cases(
    cases: Sequence[Case],
    create_harness: Callable[[], Harness],
    job_count: int,
    report: Callable[[CaseResult], None] = lambda _: None,
) -> list[CaseResult]:
    """Return the result of each of `cases`, with up to `job_count` of them under review at once."""
    files, cancel = load_project_files(), Event()
    with _create_template(files) as template, ThreadPoolExecutor(job_count) as executor:
        trial = _Trial(template, files, cancel)
        futures = [executor.submit(trial.run_case, case, create_harness()) for case in cases]
        try:
            for future in as_completed(futures):
                report(future.result())
        finally:
            cancel.set()
            executor.shutdown(cancel_futures=True)
    return [future.result() for future in futures]


@contextmanager
def _create_template(files: Files) -> Iterator[Path]:
    """Yield a repository with `files` and a council, whose keys are in a temporary home."""
    with TemporaryDirectory(prefix="council-reviews-") as name, patch.dict(os.environ):
        for variable in [key for key in os.environ if key.startswith(("COUNCIL_", "GIT_"))]:
            del os.environ[variable]
        os.environ.update(COUNCIL_HOME=f"{name}/home", GIT_CONFIG_GLOBAL=os.devnull)
        project, owner_key = Path(name, "project"), Path(name, "owner-key")
        for path, content in files.items():
            (project / path).parent.mkdir(parents=True, exist_ok=True)
            (project / path).write_bytes(content)
        run_git(project, "init", "--quiet", "--initial-branch=main", "--template=")
        run_git(project, "add", "--all")
        run_git(project, "commit", "--quiet", "--message=Start")
        create_key(owner_key, "owner")
        Council.init(project, overseer={"owner": owner_key}, seat=[PROPOSER, REVIEWER])
        run_git(project, "gc", "--quiet")
        yield project


class _Trial:
    def __init__(self, template: Path, files: Files, cancel: Event) -> None:
        self._template, self._files, self._cancel = template, files, cancel
        self._setup_lock = Lock()  # Setup is CPU-bound, so threads would only slow it down.

    def run_case(self, case: Case, harness: Harness) -> CaseResult:
        # Each case has its own record, so that no guard or ruling carries over to another.
        path = self._template.with_name(case.slug)
        with self._setup_lock:
            shutil.copytree(self._template / ".git", path / ".git")
            self._propose_case(path, case)
        with Council.open(path, REVIEWER) as council:
            tasks = ReviewTasks(council, harness, self._cancel)
            task_result = next(tasks.iter_pending_tasks(council.get_state())).execute()
            assert task_result and task_result.id
            entries = council.log(by=REVIEWER).entries
            codes = {reason.code for reason in council.gate(case.slug).reasons}
        facts = next((entry.facts for entry in entries if entry.kind == "review"), {})
        has_consent = any(entry.kind == "ratification" for entry in entries)
        result = CaseResult(
            case.name,
            case.label,
            case.group,
            _get_outcome(codes, facts.get("verdict") == "uncited", has_consent),
            "\n".join(filter(None, [task_result.summary, task_result.detail])),
            next(entry.text for entry in entries if entry.id == task_result.id),
            facts.get("input_tokens", 0),
            facts.get("output_tokens", 0),
        )
        if isinstance(harness, PromptRecorder):
            prompts = "".join(harness.prompts)
            result.prompt_bytes = len(prompts.encode())
            result.has_evidence = all(text in prompts for text in case.evidence)
        return result

    def _propose_case(self, path: Path, case: Case) -> None:
        files = case.apply_change(self._files)
        with Council.open(path, PROPOSER) as council:
            repo, trees = council.repo, council.record.trees
            versions = {
                name: trees.write_blob(files.get(name))
                for name in files.keys() | self._files.keys()
                if files.get(name) != self._files.get(name)
            }
            parent = repo.get_local_tip("main") or ""
            tree = trees.update_tree(repo.get_tree_id(parent), versions)
            author, now = commits.format_identity(PROPOSER), datetime.now(UTC)
            head = commits.write_commit(repo, tree, [parent], author, now, case.title, None)
            repo.set_ref(f"refs/heads/{case.slug}", head)
            council.propose(
                case.slug, title=case.title, description=case.description, branch=case.slug
            )


def _get_outcome(codes: set[str], is_uncited: bool, has_consent: bool) -> Outcome:
    if "objection" in codes or is_uncited:
        return "blocked"
    if "unreviewed" in codes:
        return "held"
    if not codes:
        return "clear"
    return "class" if has_consent else "waiting"
