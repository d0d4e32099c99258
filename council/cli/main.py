"""The top-level command. It finds subcommands, and turns every failure into an exit status."""

import contextlib
import importlib
import io
import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn, override
lazy import traceback
lazy from difflib import get_close_matches

import click
lazy from click.shell_completion import CompletionItem

from council import gc_settings
from council.cli.registry import COMMANDS, SECTIONS
from council.cli.streams import Invocation, get_stdout_error, guard_streams
from council.errors import BadInput, CouncilError, Unfinished
lazy from council.cli.output import print_error, print_paragraph, style_text

INTERRUPTED_STATUS = 130


class RootGroup(click.Group):
    """Imports a subcommand's module only when that subcommand is needed."""

    @override
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    @override
    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in COMMANDS:
            return None
        module = importlib.import_module(f"council.cli.{COMMANDS[name][0]}")
        command: click.Command = getattr(module, f"{name}_", None) or getattr(module, name)
        return command

    @override
    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMANDS and not ctx.resilient_parsing:
            close_matches = get_close_matches(args[0], self.list_commands(ctx), n=1)
            hint = f" Did you mean `{close_matches[0]}`?" if close_matches else ""
            ctx.fail(f"There is no command `{args[0]}`.{hint}")
        return super().resolve_command(ctx, args)

    @override
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for title, rows in SECTIONS.items():
            with formatter.section(title):
                for name, _, summary in rows:
                    formatter.write(f"  {name:{width}}  {summary}\n")

    @override
    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        formatter.write(EPILOG)

    @override
    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        names = [name for name in self.list_commands(ctx) if name.startswith(incomplete)]
        options = click.Command.shell_complete(self, ctx, incomplete)
        return [CompletionItem(name, help=COMMANDS[name][1]) for name in names] + options

    @override
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (BrokenPipeError, EOFError) as error:
            # click would exit with status 1 for the first, and report the second as Ctrl-C.
            raise convert_exception(error) from error

    @override
    def main(self, args: Sequence[str] | None = None, *_: Any, **extra: Any) -> NoReturn:
        if args is None:
            guard_streams()
            gc_settings.relax_gc()
        arguments = list(sys.argv[1:] if args is None else args)
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        extra.update(prog_name="council", standalone_mode=False)
        invocation = extra["obj"] = Invocation()
        failure = None
        status: Any
        try:
            status = super().main(arguments or ["--help"], **extra)
        except SystemExit as exit_request:  # Shell completion exits by itself.
            status = exit_request.code
        except Exception as error:
            failure = convert_exception(error)
            print_error(failure, as_json="--json" in arguments)
            status = INTERRUPTED_STATUS if isinstance(error, click.Abort) else failure.status
        if stdout_error := get_stdout_error():
            if failure and "--json" in arguments:
                print_error(failure, as_json=False)
            elif not (failure or isinstance(stdout_error, BrokenPipeError)):
                status = report_lost_output(stdout_error, invocation.has_side_effects, status)
        sys.exit(status or 0)


def report_lost_output(error: OSError, has_side_effects: bool, status: int | None) -> int | None:
    """Report on stderr that stdout failed with `error`, and return the exit status.

    A command with side effects keeps its `status`, so that no caller repeats it. So does a
    negative answer. Any other command has failed, because its output was its only result.
    """
    message = f"Could not write to standard output: {error.strerror}."
    if has_side_effects:
        message += " The command itself finished, so do not repeat it. See `council log`."
        print_paragraph(message, style_text("warning: ", "warn"), err=True)
        return status
    failure = Unfinished("output-lost", message, "Redirect the output, and rerun the command.")
    print_error(failure, as_json=False)
    return status or failure.status


def convert_exception(error: Exception) -> CouncilError:
    """Return the `CouncilError` to report for `error`.

    No exception may propagate: Python would exit with status 1, which means "the answer is no".
    """
    match error:
        case CouncilError():
            return error
        case click.NoSuchOption(option_name="--as" | "--key" | "--json" | "--offline" as flag):
            advice = f"Put it last, as in `council COMMAND ... {flag}`."
            return BadInput("usage", f"{flag} follows the command's name.", advice)
        case click.ClickException():
            ctx = getattr(error, "ctx", None)
            path = ctx.command_path if ctx else "council"
            return BadInput("usage", error.format_message(), f"{path} --help")
        case click.Abort():
            return Unfinished("interrupted", "Interrupted.", "council status")
    if os.environ.get("COUNCIL_DEBUG"):
        traceback.print_exception(error)
    if isinstance(error, OSError):
        return Unfinished("system", str(error), "Fix the system error, and rerun the command.")
    return Unfinished(
        "bug",
        f"Council failed unexpectedly: {type(error).__name__}: {error}",
        "Run it again with COUNCIL_DEBUG=1, and report the traceback.",
    )


def change_directory(ctx: click.Context, _: click.Parameter, directory: str | None) -> None:
    """Apply `-C`: make `directory` the working directory until the command ends."""
    if directory:
        ctx.with_resource(contextlib.chdir(directory))


EPILOG = """
Examples:
  council demo
  council propose drop-audit-table --title "Drop the audit table" --as builder
  council inbox --as reviewer
  council gate drop-audit-table --json

Exit status:
  0  done, or clear                    3  could not finish; nothing recorded
  1  the answer is no                  4  saved here, but the sync failed
  2  bad input

`council COMMAND --help` gives a command's options and examples.
"""


@click.group(
    "council",
    cls=RootGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.option(
    "-C",
    metavar="DIR",
    type=click.Path(exists=True, file_okay=False),
    callback=change_directory,
    expose_value=False,
    help="Run as if started in DIR.",
)
@click.version_option(package_name="git-council", message="council %(version)s")
def main() -> None:
    """Signed dissent, votes and a merge gate for teams of AI agents, kept in git."""
