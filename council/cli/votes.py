"""Commands for votes, for seats that run unattended, and for motions."""

import signal
import threading
from functools import partial
from typing import Any

import click

from council.cli.class_history import history_option, print_class_history
from council.cli.context import (
    CommandContext,
    CommandGroup,
    define_command,
    format_id,
    print_write_summary,
    set_side_effects,
)
from council.cli.output import print_line, print_paragraph, print_quote, style_text
from council.cli.text_input import text_option
lazy from council.runner.attend import AttendResult
lazy from council.runner.tasks import TaskResult
lazy from council.services.motions import AmendResult
lazy from council.services.notify import NotifyResult
lazy from council.services.schedules import ScheduleListResult
lazy from council.services.transaction import WriteResult
lazy from council.services.vote_status import VoteResult, is_own_entry_since
lazy from council.views.labels import format_duration, format_time

mode_option = click.option(
    "--mode",
    type=click.Choice(["blind", "adversarial"], case_sensitive=False),
    default="blind",
    show_default=True,
    help="`adversarial` adds an open rebuttal round.",
)
motion_reason_option = text_option(
    "--reason", "The rationale, which the seats read.", required=False
)
_CHOICE_STYLES = {"approve": "good", "passed": "good", "reject": "bad", "rejected": "bad"}


@define_command(
    'council convene --question "Do we ship on Friday?" --as builder',
    "council convene drop-audit-table --mode adversarial --deadline 30m --as builder",
)
@click.argument("slug", required=False)
@text_option("--question", "Vote on this question. SLUG then names it.", required=False)
@mode_option
@click.option("--deadline", metavar="15m", help="Each phase's duration. Default: the charter's.")
@click.option("--no-wait", is_flag=True, help="Open the vote, start the seats, and return.")
def convene(context: CommandContext, slug: str | None, no_wait: bool, **options: Any) -> None:
    """Start a vote on a proposal or a question.

    This starts a runner for each seat that has a harness and a key on this machine, waits for the
    other seats until the deadline, and prints the receipt. The vote continues if you stop waiting.
    Its transcript is in conversations/convenes/ on the branch `council`.

    If a runner fails or exits without voting, its error is printed at once and logged in
    COUNCIL_HOME/logs. When only such seats are left, this returns early with the `council attend`
    command that resumes each. The vote is then still open: the exit status is 0, `outcome` is null,
    and `runner_errors` has the errors.
    """

    def print_progress(line: str) -> None:
        context.progress.clear_line()
        print_line(style_text(line, "dim"), err=True)

    context.print_result(
        context.open_council().convene(slug, wait=not no_wait, report=print_progress, **options),
        _print_vote_status,
    )


@define_command('council vote 5c1e77 reject --reason "There is no way back" --as reviewer')
@click.argument("entry_id", metavar="ID|SLUG")
@click.argument(
    "choice", type=click.Choice(["approve", "reject", "escalate", "abstain"], case_sensitive=False)
)
@text_option("--reason", "Why. Nobody can read it until you reveal it.")
def vote(context: CommandContext, entry_id: str, choice: str, reason: str) -> None:
    """Cast a sealed ballot or, in a rebuttal round, an open one.

    Only a salted digest is recorded. The ballot stays in COUNCIL_HOME/ballots until you reveal it.
    A seat that is silent in the rebuttal round keeps its first vote.
    """
    result = context.open_council().vote(entry_id, choice, reason=reason)
    context.print_write_result(result, "Sealed" if result.kind == "seal" else "Voted")


@define_command("council reveal 5c1e77 --as reviewer")
@click.argument("entry_id", metavar="ID|SLUG")
def reveal(context: CommandContext, entry_id: str) -> None:
    """Reveal your ballot, once all ballots are sealed or the sealing deadline has passed."""
    context.print_write_result(context.open_council().reveal(entry_id), "Revealed")


@define_command("council close 5c1e77 --as builder")
@click.argument("entry_id", metavar="ID|SLUG")
def close(context: CommandContext, entry_id: str) -> None:
    """End a phase that is past its deadline, and count the vote when no phase is left.

    It ends one phase at a time, so that sealed ballots can still be revealed. An overseer may end a
    phase early. For a closed vote, this prints the receipt.

    The receipt gives a cause for each missing ballot. The seat signs `timed-out`,
    `unreadable-answer` or `harness-failed`. Replay derives `no-ballot`, `not-revealed` and
    `disowned`.
    """
    council = context.open_council()
    entry_count = council.count_entries()
    vote_status = council.close(entry_id)
    if vote_status.receipt:
        set_side_effects(is_own_entry_since(council, vote_status.receipt, entry_count))
    context.print_result(vote_status, _print_vote_status)


@define_command("council attend --all", "council attend --once --stay --as reviewer")
@click.option("--all", is_flag=True, help="Run and supervise every seat configured here.")
@click.option("--once", is_flag=True, help="Stop when no task is pending. Exit 1 if one failed.")
@click.option("--stay", is_flag=True, help="With --once, also wait until the seat's votes close.")
@click.option("--only", metavar="ID", help="Take part in this vote, and do nothing else.")
@click.option("--every", metavar="30s", help="The fetch interval. Default: 30s, or 3s in a vote.")
def attend(context: CommandContext, **options: Any) -> None:
    """Run a seat's model on its pending tasks, with the harness in COUNCIL_HOME/settings.yaml.

    The seat reviews revisions, votes, answers distillations and objections, reconsiders its own
    objections, opens scheduled votes, adopts pull requests and auto-merges. It cannot change code.
    It does not review a revision again after an overseer overrules its objection, or after it has
    objected to it twice. An auto-merge waits until each seat that runs in this clone has tried to
    review the revision, or an overseer has ratified it.

    A failed ballot is final for that round. Any other failed task is retried at the next `--once`,
    or after a delay that doubles from 5 minutes to 6 hours. The cause is recorded, and the
    harness's stderr stays on this machine.

    `--all` runs each seat under `seats` whose key is in COUNCIL_HOME or, if none is listed, every
    seat whose key is there. It restarts a seat's process after a delay that doubles from 1 second
    to 5 minutes. With `--once`, it returns when every seat has seen the others' entries.
    """

    def print_task_result(result: TaskResult) -> None:
        context.progress.clear_line()
        subject = (
            format_id(result.subject)
            if len(result.subject) == 64
            else style_text(result.subject, "id")
        )
        prefix = style_text(result.code, "bad" if result.failed else "good"), " ", subject, "  "
        print_paragraph(
            f"{result.summary}\n{result.detail}", *prefix, err=result.failed or context.json
        )

    def print_seat_line(seat: str, line: str) -> None:
        print_line(style_text(seat, "member"), ": ", line, err=True)

    def print_attendance(attendance: AttendResult) -> None:
        if not attendance.tasks and (options["once"] or not options["all"]):
            print_line(f"Nothing waits for {attendance.member}.")

    cancel_event = threading.Event()
    # The harness runs in its own process session, so only this process can terminate it.
    is_main_thread = threading.current_thread() is threading.main_thread()
    for signal_number in (signal.SIGTERM, signal.SIGHUP) if is_main_thread else ():
        if (previous_handler := signal.getsignal(signal_number)) == signal.SIG_DFL:
            signal.signal(signal_number, lambda *_: cancel_event.set())
            click.get_current_context().call_on_close(
                partial(signal.signal, signal_number, previous_handler)
            )
    result = context.open_council().attend(
        report=print_task_result, log=print_seat_line, cancel=cancel_event, **options
    )
    context.print_result(result, print_attendance, ok=not (options["once"] and result.has_failure))


@define_command("council notify", "council notify --digest")
@click.option("--digest", is_flag=True, help="Also send what landed, waits, or will land unread.")
@click.option("--shared", is_flag=True, help="Keep the list of sent notices on the remote, for CI.")
def notify(context: CommandContext, **options: Any) -> None:
    """Fetch, and send the overseers each inbox item that has not been sent yet.

    It needs no key. Notices go to `notify_urls` and the `notify` command in
    COUNCIL_HOME/settings.yaml. More than three new items are grouped in one notice, which lists
    ten. A pass whose hold has ended, and a confirmed objection that the charter lets proceed, are
    also sent if they are under two days old. Characters in members' text that could form a mention
    or a link are replaced by lookalikes.

    The digest says what landed and whether the gate cleared it, what waits, what will land unread,
    and which seats are quiet or failing. It covers the time since the last digest, or one day at
    first. With no channel configured, it is only printed.

    `--shared` keeps the list of sent notices in the remote's refs/council/notified, as hashes keyed
    by each URL. Whoever can push can make a notice repeat or move the start of the digest, but
    cannot mark an item as sent.
    """

    def print_notices(notified: NotifyResult) -> None:
        if notified.digest:
            print_paragraph(notified.digest)
        for subject in notified.sent:
            print_line(style_text("Sent: ", "good"), subject)
        if not notified.sent:
            is_unset = notified.digest is not None
            print_line(
                "Not sent: no channel is set." if is_unset else "There is nothing new to tell."
            )

    context.print_result(context.open_council().notify(**options), print_notices)


@define_command(
    "council promote guest --as builder",
    "council promote auditor=auditor.pub --model meta/llama-3 --as builder",
)
@click.argument("name", metavar="NAME[=PUBKEY]")
@motion_reason_option
@click.option("--model", metavar="FAMILY/MODEL", default="", help="A newcomer's model.")
def promote(context: CommandContext, name: str, reason: str | None, model: str) -> None:
    """Propose making an observer, or a newcomer with this public key, a seat."""
    _print_motion(context, context.open_council().promote(name, reason=reason or "", model=model))


@define_command('council demote skeptic --reason "It has missed every vote this week" --as builder')
@click.argument("name")
@motion_reason_option
def demote(context: CommandContext, name: str, reason: str | None) -> None:
    """Propose making a seat an observer. That seat cannot vote on the motion, but may object."""
    _print_motion(context, context.open_council().demote(name, reason=reason or ""))


@define_command('council expel skeptic --reason "Its model was retired" --as builder')
@click.argument("name")
@motion_reason_option
def expel(context: CommandContext, name: str, reason: str | None) -> None:
    """Propose removing a seat or an observer. It cannot vote on the motion, but may object."""
    _print_motion(context, context.open_council().expel(name, reason=reason or ""))


@define_command("council amend --file new.md --dry-run", "council amend --file new.md --as builder")
@click.option(
    "--file", type=click.Path(dir_okay=False), required=True, help="The whole of the new charter."
)
@click.option("--title", metavar="TEXT", default="", help="What the amendment does.")
@click.option("--dry-run", is_flag=True, help="Check it and show what changes. Write nothing.")
@history_option
@click.option("--decree", is_flag=True, help="As an overseer, enact it now, with no vote.")
@text_option("--reason", "Why it is decreed.", required=False)
def amend(context: CommandContext, file: str, **options: Any) -> None:
    """Propose a new charter. After it passes a vote, an overseer's `ratify` enacts it.

    The file replaces the whole charter, so an omitted setting returns to its default. If another
    amendment is enacted first, revise this one. A decree stays in each seat's inbox for 7 days, and
    any member may object to it by its id.
    """

    def print_amendment(amendment: AmendResult) -> None:
        print_quote(amendment.diff, 0)
        print_line(
            style_text(
                "Settings that change:" if amendment.changes else "No setting changes.", "bold"
            )
        )
        for change in amendment.changes:
            print_paragraph(change, "  ")
        if amendment.id:
            result = WriteResult(
                amendment.id,
                amendment.kind,
                amendment.commit,
                amendment.synced,
                amendment.slug,
                amendment.notes,
            )
            verb = "Decreed" if options["decree"] else "Moved"
            print_write_summary(result, f"{verb} {amendment.slug}")
        else:
            if amendment.history:
                print_class_history(amendment.history)
            requirement = f"{amendment.needs} of {amendment.seats} seats ({amendment.threshold})"
            print_line(f"It needs {requirement}, then an overseer.")
            print_line("Nothing was written.")

    context.print_result(context.open_council().amend(file, **options), print_amendment)


@define_command(
    'council outcome drop-audit-table --bad --reason "We needed it in March" --as owner'
)
@click.argument("slug")
@click.option("--good", is_flag=True, help="The council's decision was right.")
@click.option("--bad", is_flag=True, help="It was wrong. Those who dissented earn credit.")
@text_option("--reason", "What happened.", required=False)
def outcome(context: CommandContext, slug: str, reason: str | None, **options: Any) -> None:
    """As an overseer, record how the council's decision on a proposal turned out.

    Each member is scored on its last statement before the decision, whether that was to proceed or
    to stop. Backing it scores +1 if it was good and -1 if it was bad. Dissent scores 0 and +2.
    `council insights` shows the scores, which decide nothing.
    """
    context.print_write_result(
        context.open_council().outcome(slug, reason=reason or "", **options), "Judged"
    )


schedule = CommandGroup("schedule", help="Standing convenes, which the seats' runners open.")


@define_command(
    'council schedule add stand-up --question "Is the plan still right?" --every 1d \\\n'
    "    --start 09:00 --as owner",
    group=schedule,
    name="add",
)
@click.argument("name")
@text_option("--question", "What the seats are asked each time.")
@click.option("--every", metavar="1d", required=True, help="A length of time, daily or weekly.")
@click.option("--start", metavar="TIME", help="The first slot: 09:00 or 2027-01-31T09:00, in UTC.")
@mode_option
def schedule_add(context: CommandContext, name: str, **options: Any) -> None:
    """As an overseer, schedule a recurring vote on a question.

    Slots are at least a minute apart. The first runner that finds a slot due opens it. Of the slots
    that pass while no runner is running, only the latest is opened.
    """
    context.print_write_result(
        context.open_council().schedule_add(name, **options), f"Scheduled {name}"
    )


@define_command("council schedule list", group=schedule, name="list")
def schedule_list(context: CommandContext) -> None:
    """List the scheduled votes."""

    def print_schedules(result: ScheduleListResult) -> None:
        for standing_convene in result.schedules:
            timing = (
                f"every {format_duration(standing_convene.every)}, next "
                f"{format_time(standing_convene.next)}"
            )
            print_line(
                style_text(standing_convene.name, "bold"), f"  {standing_convene.mode}, {timing}"
            )
            print_quote(standing_convene.question)
        if not result.schedules:
            print_line("There is no standing convene.")

    context.print_result(context.open_council().schedule_list(), print_schedules)


@define_command("council schedule remove stand-up --as owner", group=schedule, name="remove")
@click.argument("name")
def schedule_remove(context: CommandContext, name: str) -> None:
    """As an overseer, remove a scheduled vote."""
    context.print_write_result(context.open_council().schedule_remove(name), f"Removed {name}")


def _print_motion(context: CommandContext, result: WriteResult) -> None:
    context.print_write_result(result, f"Moved {result.slug}")


def _print_vote_status(vote_status: VoteResult) -> None:
    requirement = f"{vote_status.needs} of {len(vote_status.electorate)} ({vote_status.threshold})"
    rule = f"  {vote_status.mode}, needs {requirement}"
    print_line(style_text(vote_status.slug, "bold"), "  ", format_id(vote_status.id), rule)
    for index, ballot in enumerate(vote_status.ballots):
        if ballot.round > 1 and vote_status.ballots[index - 1].round == 1:
            print_line(style_text("Rebuttal", "bold"))
        choice = style_text(ballot.choice, _CHOICE_STYLES.get(ballot.choice, "warn"))
        model = style_text(f"  {ballot.model}", "dim") if ballot.model else ""
        print_line("  ", style_text(ballot.seat, "member"), "  ", choice, model)
        print_quote(ballot.reason, 4)
    for seat, cause in vote_status.missing.items():
        print_line("  ", style_text(seat, "member"), "  ", style_text(f"missing: {cause}", "warn"))
    if vote_status.outcome:
        verdict = vote_status.outcome.replace("-", " ").capitalize()
        print_line(
            style_text(verdict, _CHOICE_STYLES.get(vote_status.outcome, "warn")),
            f"  {vote_status.tally}",
        )
    for note in vote_status.notes:
        print_paragraph(note, "  ")
