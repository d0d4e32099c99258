"""The runner's tasks that need no model: adopt, revise, withdraw and merge (P7, P8)."""

import time
from collections.abc import Callable, Iterator
from functools import partial

from council.errors import BadInput, CouncilError, Refused, Unfinished
from council.protocol import adoption
from council.protocol.kinds.proposals import WithdrawalEntry
from council.protocol.model import Proposal
from council.protocol.state import State
from council.queries.proposals import iter_open_proposals
from council.record.locks import acquire_lock
from council.runner.running_seats import has_pending_review
from council.runner.tasks import Task, TaskResult
from council.services.adoption import add_adoption, add_pushed_revision, fetch_head
from council.services.auto_merge import list_merge_candidates, merge_if_clear
from council.services.forge_access import connect_forge, find_forge_config
from council.services.gate import create_evaluator, fetch_revisions
from council.services.send import send_entries
from council.services.session import Session
from council.services.unproposed import save_snapshot
from council.services.write import run_transaction, write_entry
lazy from council.forge.client import PullRequest

TASK_CODES = ("pull-requests", "adopt", "revise", "withdraw", "merge")
MAX_OPEN_ADOPTIONS = 50
"""Runners adopt no more while this many are open, which bounds the cost of a faulty bot."""
ADOPTER_PRIORITY_SECONDS = 300
"""How long other seats leave a push to its adopter, since no signer counts toward a class."""
# Another member got there first, or the head cannot be proposed as it is.
_SKIPPED_CODES = (
    *("adopted", "slug-taken", "old-revision", "closed", "landed", "moved"),
    *("unchanged", "no-changes", "owned-path", "too-large"),
)


class LandingTasks:
    """The source of a seat's tasks with `TASK_CODES`. On a forge, they need a token.

    Each is offered about once in `poll_interval` seconds, because most find nothing to do.
    """

    def __init__(self, session: Session, poll_interval: float) -> None:
        self._session, self._poll_interval = session, poll_interval
        self._attempted_keys: set[tuple[str, ...]] = set()
        self._settled_keys: set[tuple[str, ...]] = set()
        self._poll_time = time.monotonic()
        self._open_pulls: dict[int, PullRequest] | None = None
        self._unproposed_numbers: set[int] = set()
        self._has_warned = False

    def start_pass(self) -> None:
        """Offer every task again, unless the last poll was recent."""
        # Half, because passes follow fetches, whose duration varies.
        if time.monotonic() >= self._poll_time + self._poll_interval / 2:
            self._poll_time, self._open_pulls = time.monotonic(), None
            self._attempted_keys.clear()

    def iter_pending_tasks(self, state: State) -> Iterator[Task]:
        """Yield the tasks in `state` that were not attempted since the last poll."""
        session = self._session
        config = find_forge_config(session)
        if session.has_remote and not session.sync_enabled:
            return
        has_token = bool(config and config.token)
        if state.charter.adopt_authors and not (has_token or self._has_warned):
            yield Task("adopt", "", "", self._warn_of_missing_token)
        for task in self._iter_tasks(state) if has_token or not config else ():
            if task.key not in self._attempted_keys and task.key not in self._settled_keys:
                yield task

    def _iter_tasks(self, state: State) -> Iterator[Task]:
        yield self._create_task("pull-requests", "", "", self._list_pull_requests)
        if self._open_pulls is not None and state.has_format(2):
            yield from self._iter_adoption_tasks(state, self._open_pulls)
        session, now = self._session, self._session.now()
        for proposal in list_merge_candidates(state, now):
            if has_pending_review(session.repo, state, proposal, session.member, now):
                continue
            revision_id = proposal.latest_revision.header.id
            merge = partial(self._merge_proposal, proposal.slug, revision_id)
            yield self._create_task("merge", proposal.slug, revision_id, merge)

    def _iter_adoption_tasks(self, state: State, pulls: dict[int, PullRequest]) -> Iterator[Task]:
        adopted = {p.adoption.number: p for p in iter_open_proposals(state) if p.adoption}
        for number in sorted(adopted.keys() - pulls.keys()):
            close = partial(self._close_adoption, adopted[number].slug, number)
            yield self._create_task("withdraw", adopted[number].slug, "", close)
        logins = {login.lower() for login in state.charter.adopt_authors}
        for number, pull in sorted(pulls.items()):
            stage = _get_stage(pull)
            if proposal := adoption.find_active_adoption(state, number):
                latest = proposal.latest_revision
                is_moved = (pull.head, pull.target) != (latest.head, latest.target)
                if is_moved and pull.target in state.governed_branches:
                    revise = partial(self._revise_adoption, number)
                    yield self._create_task("revise", proposal.slug, stage, revise)
            elif (
                number in self._unproposed_numbers
                and pull.author.lower() in logins
                and len(adopted) < MAX_OPEN_ADOPTIONS
                and not adoption.find_adoption(state, number)  # A withdrawal is not undone.
            ):
                yield self._create_task(
                    "adopt", f"#{number}", stage, partial(self._adopt_pull, pull)
                )

    def _create_task(
        self, code: str, subject: str, stage: str, execute: Callable[[], TaskResult | None]
    ) -> Task:
        def execute_task() -> TaskResult | None:
            self._attempted_keys.add((code, subject, stage))
            try:
                # The seats of `attend --all` share a clone, and would all race for each task.
                with acquire_lock(self._session.repo.private_directory / "landing.lock"):
                    return execute()
            except (Refused, BadInput, Unfinished) as error:
                if error.code in _SKIPPED_CODES:
                    return None
                return _build_failure(code, subject, error)

        return Task(code, subject, stage, execute_task)

    def _warn_of_missing_token(self) -> TaskResult:
        self._has_warned = True
        summary = "The charter has `adopt_authors`, but this runner has no forge token."
        advice = "Set COUNCIL_TOKEN and, for your own server, `git config council.forge`."
        return TaskResult("adopt", "", summary, detail=advice)

    def _list_pull_requests(self) -> None:
        if forge := connect_forge(self._session, needs_token=True):
            pulls = list(forge.iter_open_pull_requests())
            self._unproposed_numbers = save_snapshot(self._session, pulls)
            self._open_pulls = {pull.number: pull for pull in pulls}

    def _adopt_pull(self, pull: PullRequest) -> TaskResult | None:
        session = self._session
        if adoption.find_adoption(session.get_state(), pull.number):
            return None
        fetch_head(session, pull)
        result = run_transaction(
            session, partial(add_adoption, session, pull=pull, auto_merge=True)
        ).get_result()
        summary = f"adopted pull request {pull.number} of {pull.author}"
        return TaskResult("adopt", result.slug or "", summary, result.id)

    def _revise_adoption(self, number: int) -> TaskResult | None:
        session, forge = self._session, connect_forge(self._session)
        # The listing may be older than the latest revision, so read the record and then the head.
        proposal = adoption.find_active_adoption(session.get_state(fetch=True), number)
        if not (proposal and forge and (pull := forge.get_open_pull_request(number))):
            return None
        fetch_head(session, pull)
        fetch_revisions(session, open_only=True)
        verdict = create_evaluator(session).evaluate_head(
            pull.head, pull.target, requested_slug=proposal.slug
        )
        # A rebase is the same revision, and keeps its ratifications (G2).
        is_changed = any(reason.code in ("changed", "conflict") for reason in verdict.reasons)
        if not is_changed or self._is_left_to_adopter(proposal, pull):
            return None
        result = run_transaction(
            session, partial(add_pushed_revision, session, proposal=proposal, pull=pull)
        ).get_result()
        return TaskResult("revise", proposal.slug, f"recorded a push to {pull.url}", result.id)

    def _is_left_to_adopter(self, proposal: Proposal, pull: PullRequest) -> bool:
        session, adopter = self._session, proposal.proposer
        age_seconds = session.now().timestamp() - session.repo.get_commit(pull.head).commit_time
        return (
            adopter != session.member
            and session.get_state().roster.get_role(adopter) == "seat"
            and abs(age_seconds) < ADOPTER_PRIORITY_SECONDS
        )

    def _close_adoption(self, slug: str, number: int) -> TaskResult | None:
        """Note the landing if pull request `number` was merged, or withdraw `slug` if closed."""
        session, forge = self._session, connect_forge(self._session)
        if not forge or forge.get_open_pull_request(number):  # It is newer than the listing.
            return None
        session.get_state(fetch=True)
        send_entries(session)
        if session.get_state().proposals[slug].closed_by or forge.is_merged(number):
            return None
        text = f"Pull request {number} was closed without a merge."
        result = write_entry(session, lambda _: WithdrawalEntry(proposal=slug, text=text))
        return TaskResult("withdraw", slug, text, result.id)

    def _merge_proposal(self, slug: str, revision_id: str) -> TaskResult | None:
        if not (result := merge_if_clear(self._session, slug)):
            send_entries(self._session)  # If the gate's workflow merged it, this notes the landing.
            return None
        # Whoever removes it from a merge queue is not overruled at the next poll.
        self._settled_keys.add(("merge", slug, revision_id))
        action = "queued for" if result.commit is None else "merged into"
        return TaskResult("merge", slug, f"{action} {result.target}")


def _get_stage(pull: PullRequest) -> str:
    return f"{pull.head} {pull.target}"


def _build_failure(code: str, subject: str, error: CouncilError) -> TaskResult:
    return TaskResult(code, subject, error.message, failed=True, detail=error.next)
