"""Commands for agents: the advisor panel, the MCP server, and agent configuration."""

import logging
import time
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import Any, override

import click

from council.cli.context import CommandContext, CommandGroup, define_command, format_id
from council.cli.output import (
    is_terminal,
    print_json,
    print_line,
    print_next_step,
    print_paragraph,
    print_quote,
    print_table,
    style_text,
)
from council.cli.text_input import text_argument, text_option
from council.errors import BadInput, Refused, Unfinished, Unsynced
lazy from council.advisors import events, transcript
lazy from council.advisors.events import Briefing, ConsultEvent, ConsultStart
lazy from council.agent_config.install import AgentInstallResult
lazy from council.mcp.server import serve_stdio
lazy from council.mcp.session_factory import SessionFactory
lazy from council.services import consult as consult_service

REPLAY_DELAY_SECONDS = 0.6  # Between replayed turns on a terminal, so that each is visible.


@define_command(
    'council consult "PostgreSQL or SQLite for the order service?" --as builder',
    'council consult "Is this token scope enough?" --panel security --context-file plan.md',
    'council consult "Should I split the service?" --no-record --stream',
    "council consult --replay example",
)
@text_argument("question", required=False)
@text_option("--context", "What the advisors need to know. They see nothing else.", required=False)
@click.option(
    "--record-context",
    is_flag=True,
    help="Include the context in the public transcript. By default only the models get it.",
)
@click.option(
    "--panel",
    metavar="NAME",
    help="default, security, product, operations, a panel of your own, or a FILE.md.",
)
@click.option("--blind", is_flag=True, help="Run the first round blind and in parallel.")
@click.option("--max-time", metavar="DURATION", help="The cap on time, such as 30m.")
@click.option("--max-tokens", metavar="N", type=int, help="The cap on tokens, for all roles.")
@click.option("--stream", is_flag=True, help="Print each event as a line of JSON, as it comes.")
@click.option("--no-record", is_flag=True, help="Keep no transcript. Works outside a council too.")
@click.option(
    "--replay",
    metavar="ID",
    is_flag=False,
    flag_value="example",
    help="Play a recorded consult, with no model. `example` is the one that ships with Council.",
)
def consult(
    context: CommandContext, /, question: str | None, stream: bool, no_record: bool, **options: Any
) -> None:
    """Ask a panel of models for advice. The briefing approves nothing.

    The advisors speak in turn for two rounds, then a synthesizer writes the briefing. A single-pass
    baseline answer runs in parallel for comparison: no advisor sees it, and it is never waited for.
    The models come from your default harness. A failed advisor is named with its cause, and the
    others continue.

    The panels are `default` (Strategist, Skeptic, Operator, Psychologist), `security` (Adversary,
    Defender, Responder, Pragmatist), `product` (Customer, Analyst, Designer, Engineer) and
    `operations` (Responder, Releaser, Custodian, Planner). All but `default` have a blind first
    round.

    A question holds up to 4,000 characters, and its context 40,000. The caps are 100,000 tokens and
    10 minutes by default, and at most 1,000,000 tokens and an hour. Turns are dropped to leave room
    for the synthesis. A model on a CPU usually needs `--max-time 1h`. If a harness reports no
    tokens, they are estimated. An agent program cannot be stopped at a token count, so its turn can
    exceed the cap.

    Exits 0 for a complete briefing, 1 if there is no recommendation, 2 for bad input or no
    configured model, 3 if no advisor answered or the transcript was refused, and 4 if the
    transcript was saved but not synced.
    """
    # `context` is positional-only because `options` has a key of that name, from --context.
    if (options.get("panel") or "").lower().endswith(".md"):
        options["panel"] = Path(options["panel"])
    _install_log_handler()
    with closing(_start_consult(context, question or "", no_record, options)) as event_stream:
        for event in event_stream:
            context.progress.clear_line()
            if stream:
                print_json(event, indent=None)
            elif not context.json:
                _print_event(event)
            elif isinstance(event, Briefing):
                print_json(event)
            if isinstance(event, Briefing):
                click.get_current_context().exit(_get_exit_status(event))


def _start_consult(
    context: CommandContext, question: str, no_record: bool, options: dict[str, Any]
) -> Generator[ConsultEvent]:
    if no_record or options.get("replay") == consult_service.EXAMPLE_REPLAY:
        return consult_service.consult(question, stream=True, **options)
    try:
        return context.open_council().consult(question, stream=True, **options)
    except BadInput as error:
        if error.code in (*consult_service.NO_COUNCIL_CODES, "no-member") and not options.get(
            "replay"
        ):
            error.next += " Or add --no-record, to consult and keep no transcript."
        raise


def _get_exit_status(briefing: Briefing) -> int:
    if briefing.replay:
        return 0
    if briefing.record_error:
        return Unsynced.status if briefing.id else Unfinished.status
    if briefing.status == "complete":
        return 0
    return Refused.status if briefing.stances else Unfinished.status


class _StderrLogHandler(logging.Handler):
    @override
    def emit(self, record: logging.LogRecord) -> None:
        print_line(style_text(record.getMessage(), "dim"), err=True)


def _install_log_handler() -> None:
    """Log a failed harness's output to stderr, escaped like all other untrusted text."""
    logging.getLogger("council.consult").handlers = [_StderrLogHandler()]


def _print_event(event: ConsultEvent) -> None:
    if isinstance(event, events.ConsultStart):
        return _print_start(event)
    if event.replay and is_terminal():
        time.sleep(REPLAY_DELAY_SECONDS)
    print_line()
    if isinstance(event, events.Briefing):
        return _print_briefing(event)
    usage = style_text(f"  {event.seconds:.0f} s, {event.tokens:,} tokens", "dim")
    if isinstance(event, events.RoleFailure):
        print_line(style_text(transcript.format_event_heading(event), "warn"), usage)
        print_paragraph(event.message, "  ")
        return print_next_step(event.next, 2)
    print_line(style_text(transcript.format_event_heading(event), "member"), usage)
    return print_quote(event.text)


def _print_start(started: ConsultStart) -> None:
    models = ", ".join(started.models)
    if started.replay:
        print_line(
            style_text(
                f"Replay of a recorded consult with {models}. No model is being asked.", "warn"
            )
        )
    print_line(style_text(f"The {started.panel} panel: ", "bold"), ", ".join(started.advisors))
    if not started.replay:
        limits = f"{started.max_tokens:,} tokens and {started.max_seconds:,} seconds"
        print_line(style_text(f"Asking {models}, under a cap of {limits}", "dim"))
    print_quote(started.question)
    print_quote(started.context)


def _print_briefing(briefing: Briefing) -> None:
    print_line(style_text("Briefing (replay)" if briefing.replay else "Briefing", "bold"))
    for warning in briefing.warnings:
        print_paragraph(warning, style_text("note: ", "warn"))
    for label, text in transcript.iter_briefing_sections(briefing):
        print_line(style_text(label, "bold"))
        print_quote(text)
    print_line()
    print_line(
        style_text(
            f"{transcript.format_usage(briefing)} This is advice, and approves nothing.", "dim"
        )
    )
    if record_error := briefing.record_error:
        prefix = "not sent: " if briefing.id else "not recorded: "
        print_paragraph(record_error.message, style_text(prefix, "bad"), err=True)
        print_next_step(record_error.next, err=True)
    elif briefing.id and not briefing.replay:
        print_line(style_text("Recorded", "good"), "  ", format_id(briefing.id))


@define_command("council mcp --as builder")
@click.option(
    "--patience",
    "timeout",
    metavar="SECONDS",
    type=click.FloatRange(0, 3600),
    default=45,
    show_default=True,
    help="How long a call may run before it answers `pending`. Keep it under the client's limit.",
)
def mcp(context: CommandContext, timeout: float) -> None:
    """Run the MCP server on standard input and output.

    The server acts as one member, never as an overseer. With no member set, only reading works. An
    agent's program starts it: see `council agents install`. No tool takes a member, a key or a
    file, and an unknown argument is refused. A refusal is a tool error with the same JSON as
    `--json`. The resources are council://charter, council://disagreements and council://roster, and
    the tool `read` accepts those URIs too.

    `read` returns a diff or a transcript 30,000 characters at a time, and excerpts of a thread's
    latest 20 entries. `inbox` returns the 30 items with the highest weight. `left_out` says what
    was cut. `read` and `search` fetch first.

    A call that exceeds `--patience` returns `pending`, and the tool `wait` collects its result.
    Repeating a running call joins it. Up to 16 calls run at once. If the client cancels a consult
    or disconnects, the model requests are cancelled and nothing is recorded. A write that has begun
    is finished.
    """
    session_factory = SessionFactory(
        Path.cwd(), context.member, context.key, sync=not context.offline
    )
    session_factory.reject_overseer()
    _install_log_handler()
    serve_stdio(session_factory, timeout)


agents = CommandGroup("agents", help="Set up agent programs to take part in the council.")


@define_command(
    "council agents install",
    "council agents install claude --as builder",
    name="install",
    group=agents,
)
@click.argument("programs", nargs=-1, metavar="[claude|codex|gemini]...")
@click.option(
    "--bind",
    is_flag=True,
    help="Write this member and this machine's paths into the files. --as implies it.",
)
def agents_install(context: CommandContext, programs: tuple[str, ...], bind: bool) -> None:
    """Register the MCP server, and add Council's instructions to AGENTS.md.

    The server goes in .mcp.json, .codex/config.toml and .gemini/settings.json. CLAUDE.md and
    GEMINI.md import AGENTS.md. Other content, modes and symbolic links are kept. If any file is
    unreadable, none is changed. Each file is replaced atomically, so after a failed write or an
    upgrade, run this again.

    Codex and Gemini CLI may then call Council's tools without asking, at a terminal too, unless you
    have configured otherwise. To be asked, set the server's `default_tools_approval_mode` to
    "prompt" for Codex, and `trust` to false for Gemini CLI. For Codex, this also sets
    `startup_timeout_sec = 30` and `mcp_optional_startup_grace_ms = 0`, so that it waits for the
    server.
    """
    result = context.open_council().agents_install(programs, bind=bind or bool(context.member))
    context.print_result(result, _print_install_result)


def _print_install_result(result: AgentInstallResult) -> None:
    print_table([[style_text(file.change, "dim"), file.path] for file in result.files])
    if result.member:
        print_line(f"The server acts as {result.member}. Its settings hold this machine's paths.")
    else:
        print_line("These files suit every clone. In each, say which member its agent is.")
        print_next_step("git config council.member NAME")
        print_line("With linked work trees, use `git config --worktree` in each one.")
