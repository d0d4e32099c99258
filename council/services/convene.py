"""`convene`: open a vote, start the seats on this machine, and wait for the rest (V1)."""

import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from threading import Event

from council.errors import BadInput, Unfinished
from council.protocol import tally
from council.protocol.kinds.proposals import ProposalEntry
from council.protocol.kinds.votes import BaseVoteEntry, ConveneEntry, ReceiptEntry, compute_terms
from council.protocol.model import Convene, LogEntry, Mode
from council.protocol.record_paths import shorten_id
from council.protocol.replay import decode_log_entry
from council.protocol.state import State
from council.queries.entries import describe_action
from council.services.identity import list_key_files
from council.services.inputs import check_slug, parse_duration_seconds, parse_mode
from council.services.lookup import make_unique_slug, resolve_proposal
from council.services.session import Session
from council.services.transaction import Transaction
from council.services.vote_status import (
    VoteResult,
    describe_awaited,
    get_obsolete_reason,
    get_vote_status,
)
from council.services.votes import add_receipt_if_tallying, advance_vote
from council.services.write import run_transaction
lazy from council.llm.settings import Settings, load_settings
lazy from council.services.runner_process import RunnerProcess, is_configured_seat

type ReportCallback = Callable[[str], None]
VOTE_POLL_INTERVAL_SECONDS = 0.05
"""The interval between reads of the local record during a vote."""
VOTE_FETCH_INTERVAL_SECONDS = 3.0
RUNNER_EXIT_TIMEOUT_SECONDS = 3


def convene_vote(
    session: Session,
    slug: str | None = None,
    *,
    question: str | None = None,
    mode: str = "blind",
    deadline: str | timedelta | None = None,
    wait: bool = True,
    no_wait: bool = False,
    dispatch: bool = True,
    report: ReportCallback = lambda _: None,
    cancel: Event | None = None,
) -> VoteResult:
    """Open a vote on the proposal `slug`, or on a new `question`, which `slug` then names.

    `dispatch` starts a runner for each seat that has a key and a harness on this machine. With
    `wait`, block until the vote is closed or `cancel` is set, and call `report` for each ballot.
    `no_wait` is the CLI's spelling of `wait=False`.

    Return the vote's status. A runner's failure is reported immediately and returned in
    `runner_errors`. If only seats with failed runners are awaited, return with the vote still open.
    Raise `BadInput` if the subject, `mode` or `deadline` is invalid, or `Refused` if the rules
    allow no vote now.
    """
    if not (slug or question):
        advice = "Give a proposal's slug, or --question TEXT."
        raise BadInput("one-of", "There is nothing to vote on.", advice)
    seconds = None if deadline is None else parse_duration_seconds(deadline, "The deadline", 1)
    settings = load_settings() if dispatch else None

    def add_entries(transaction: Transaction) -> None:
        if question:
            name = (
                check_slug(slug)
                if slug
                else make_unique_slug(transaction.state, question, "question")
            )
            transaction.add_entry(build_question_entry(name, question))
        else:
            name = resolve_proposal(transaction.state, slug or "").slug
        open_vote(transaction, name, parse_mode(mode), seconds)

    transaction = run_transaction(session, add_entries)
    convene_id = next(
        log_entry.header.id
        for log_entry in transaction.log_entries
        if log_entry.header.kind == "convene"
    )
    notes = transaction.notes
    errors: dict[str, str] = {}
    if convene_id not in session.get_state().convenes:
        notes.append(f"No seat can see it until you run `council sync --as {transaction.member}`.")
    else:
        runners = _start_runners(session, convene_id, settings, notes, errors) if settings else []
        if runners:
            report(f"Started {', '.join(runner.seat for runner in runners)}.")
        for error in errors.values():
            report(error)
        if wait and not no_wait:
            notes += _wait_for_vote(session, convene_id, runners, errors, report, cancel or Event())
    vote_status = get_vote_status(session, convene_id)
    vote_status.runner_errors = errors
    vote_status.notes += [*notes, *errors.values()]
    vote_status.notes += [
        f"The vote is still open. Fix the error, then run `council attend --once --stay "
        f"--only {shorten_id(convene_id)} --as {seat}`, "
        f"or `council close {shorten_id(convene_id)}` after the deadline."
        for seat in vote_status.awaited
        if seat in errors
    ]
    return vote_status


def open_vote(
    transaction: Transaction, slug: str, mode: Mode, seconds: int | None = None
) -> LogEntry:
    """Add a convene on the latest revision of `slug`, and return its log entry.

    `seconds` is the time until the deadline (default: the charter's `vote_deadline`).
    """
    state = transaction.state
    proposal = state.proposals[slug]
    convene_entry = transaction.add_entry(
        ConveneEntry(
            proposal=slug,
            revision=proposal.latest_revision.header.id,
            mode=mode,
            terms=compute_terms(state, proposal),
            seconds=state.charter.vote_deadline if seconds is None else seconds,
        )
    )
    add_receipt_if_tallying(
        transaction, convene_entry.header.id
    )  # With no electorate, the vote closes at once.
    return convene_entry


def build_question_entry(slug: str, question: str) -> ProposalEntry:
    """Return the entry that proposes `question`. Raise `BadInput` if it is blank."""
    title = " ".join(
        "".join(
            character if character.isprintable() else " " for character in question[:1000]
        ).split()
    )
    title = title if len(title) <= 120 else f"{title[:119]}…"
    if not title:
        raise BadInput("empty", "The question is empty.", "Ask it in a sentence.")
    return ProposalEntry(proposal=slug, subject="question", title=title, text=question)


def _start_runners(
    session: Session, convene_id: str, settings: Settings, notes: list[str], errors: dict[str, str]
) -> list[RunnerProcess]:
    """Start and return the runners. Append to `notes` and `errors` for seats that do not start."""
    convene, runners = session.get_state().convenes[convene_id], []
    options = ["--every=30s"] if session.sync_enabled else ["--every=30s", "--offline"]
    for seat in convene.electorate if not convene.receipt else ():
        if not is_configured_seat(settings, seat):
            continue
        try:
            if list_key_files(seat):
                runners.append(RunnerProcess(seat, convene_id, session.repo.root, options))
            elif settings.seats:
                notes.append(f"{seat} was not started: its key is not under COUNCIL_HOME.")
        except Unfinished as error:
            errors[seat] = error.message
    return runners


def _wait_for_vote(
    session: Session,
    convene_id: str,
    runners: list[RunnerProcess],
    errors: dict[str, str],
    report: ReportCallback,
    cancel: Event,
) -> list[str]:
    """Wait for the vote and return its notes. Runner failures are added to `errors`."""
    convene = session.get_state().convenes[convene_id]
    next_position, last_fetch, notes = convene.header.position, time.monotonic(), []
    if not convene.receipt:
        report(describe_awaited(convene))
    is_stalled = False
    while True:
        # Sampled before the state, which then includes all that these runners recorded.
        exited = [runner for runner in runners if runner.exit_status is not None]
        state = session.get_state()
        for line in _iter_progress_lines(state, convene_id, next_position):
            report(line)
        convene, next_position = state.convenes[convene_id], state.get_series_length("log")
        _report_stderr(runners, report)
        _collect_failures(state, convene, exited, errors, report)
        if (
            convene.receipt
            or get_obsolete_reason(state, convene)
            or cancel.wait(VOTE_POLL_INTERVAL_SECONDS)
        ):
            break
        running_seats = {runner.seat for runner in runners if runner.is_running}
        if session.now() >= convene.deadline or (convene.phase == "tallying" and not running_seats):
            notes += advance_vote(session, convene_id, convene.phase)
        elif (awaited := tally.list_awaited_seats(convene)) and errors.keys() >= set(awaited):
            is_stalled = True
            break
        elif time.monotonic() > last_fetch + VOTE_FETCH_INTERVAL_SECONDS:
            if fetch_error := session.try_fetch():
                report(fetch_error.message)
            last_fetch = time.monotonic()
    exit_deadline = time.monotonic() + (
        0 if cancel.is_set() or is_stalled else RUNNER_EXIT_TIMEOUT_SECONDS
    )
    for runner in runners:
        runner.wait_for_exit(max(0, exit_deadline - time.monotonic()))
    exited = [runner for runner in runners if runner.exit_status is not None]
    state = session.get_state()
    _report_stderr(runners, report)
    _collect_failures(state, state.convenes[convene_id], exited, errors, report)
    return notes + [
        f"{runner.seat}: {runner.stderr}"
        for runner in runners
        if runner.stderr and runner.seat not in errors
    ]


def _report_stderr(runners: list[RunnerProcess], report: ReportCallback) -> None:
    for runner in runners:
        for line in runner.read_stderr().splitlines():
            report(f"{runner.seat}: {line}")


def _collect_failures(
    state: State,
    convene: Convene,
    exited: list[RunnerProcess],
    errors: dict[str, str],
    report: ReportCallback,
) -> None:
    """Report each failure among `exited` that is not yet in `errors`, and add it there."""
    for runner in exited:
        if runner.seat not in errors and (cause := _get_failure(state, convene, runner)):
            report(cause)
            errors[runner.seat] = f"{cause}\n{runner.stderr}".strip()


def _get_failure(state: State, convene: Convene, runner: RunnerProcess) -> str:
    """Describe how `runner`, which has exited, failed. Return "" if it did not."""
    subject, status = f"The runner of {runner.seat}", runner.exit_status
    if status:
        cause = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        return f"{subject} {cause}."
    has_voted = (
        runner.seat in convene.first_ballots
        and runner.seat not in tally.list_awaited_seats(convene)
    )
    return (
        ""
        if has_voted or get_obsolete_reason(state, convene)
        else f"{subject} exited without voting."
    )


def _iter_progress_lines(state: State, convene_id: str, start: int) -> Iterator[str]:
    """Yield a progress line for each step of the vote from log position `start` on."""
    for position in range(start, state.get_series_length("log")):
        log_entry = state.log[state.get_series_key("log", position)]
        entry = decode_log_entry(log_entry)
        is_step = (
            isinstance(entry, BaseVoteEntry)
            and entry.on == convene_id
            and not isinstance(entry, ReceiptEntry)
        )
        if is_step and not log_entry.void_reason:
            yield f"{log_entry.header.author} {describe_action(log_entry)}."
