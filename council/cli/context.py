"""What all commands share: the `CommandContext`, the common options and the help format."""

import inspect
import sys
from collections.abc import Callable
from typing import Any, override

import click

from council.cli.output import (
    ProgressIndicator,
    add_identity_options,
    escape_text,
    is_terminal,
    print_json,
    print_line,
    print_paragraph,
    style_text,
)
from council.cli.streams import Invocation
lazy from council.api import Council
lazy from council.services.transaction import WriteResult

EXISTING_FILE = click.Path(exists=True, dir_okay=False)
# With these options or commands, the output is the only result. All others have side effects.
QUERY_OPTIONS = ("dry_run", "no_record", "replay")
QUERY_COMMANDS = frozenset(
    {
        *("status", "inbox", "show", "log", "search", "disagreements", "roster", "charter"),
        *("insights", "serve", "gate", "verify", "audit", "doctor", "completion", "mcp"),
        *("schedule list", "key new"),
    }
)


class CommandContext:
    """The common options of one invocation. Every command takes it as its first parameter."""

    def __init__(self, member: str | None, key: str | None, json: bool, offline: bool) -> None:
        self.member = member
        self.key = key
        self.json = json
        self.offline = offline
        self.interactive = sys.stdin.isatty() and is_terminal(err=True)
        self.progress = ProgressIndicator()

    def open_council(self) -> Council:
        """Return a `Council` for the current directory. It closes when the command ends."""
        council = Council.open(
            ".",
            member=self.member,
            key=self.key,
            sync=not self.offline,
            progress=self.progress,
            interactive=self.interactive,
            confirm=self.ask_confirmation if self.interactive else None,
        )
        return click.get_current_context().with_resource(council)

    def ask_confirmation(self, question: str) -> bool:
        """Print `question` on stderr, and return whether the user answers yes."""
        self.progress.clear_line()
        *preamble, last_line = question.splitlines()
        for line in preamble:
            print_line(line, err=True)
        return click.confirm(escape_text(last_line), err=True)

    def print_result[R](self, result: R, render: Callable[[R], object], ok: bool = True) -> None:
        """Print `result` as JSON or through `render`. Exit with status 1 unless `ok`."""
        self.progress.clear_line()
        if self.json:
            print_json(result)
        else:
            render(result)
        if not ok:
            click.get_current_context().exit(1)

    def print_write_result(self, result: WriteResult, headline: str) -> None:
        """Print the `result` of a write as JSON, or as a summary that starts with `headline`."""
        self.print_result(result, lambda written: print_write_summary(written, headline))


def set_side_effects(has_side_effects: bool) -> None:
    """Declare whether the running command has a result other than its output."""
    click.get_current_context().ensure_object(Invocation).has_side_effects = has_side_effects


def format_id(object_id: str) -> str:
    """Return the abbreviated, styled form of an entry id or a commit id."""
    return style_text(object_id[:10], "id")


def print_write_summary(written: WriteResult, headline: str) -> None:
    """Print `headline`, the entry's id, whether it was pushed, and the notes."""
    sync_note = "" if written.synced else "  (in this clone only)"
    sync_note = (
        sync_note if written.commit else f"  (unsent: run `{add_identity_options('council sync')}`)"
    )
    id_columns = ("  ", format_id(written.id)) if written.id else ()
    print_line(style_text(headline, "good"), *id_columns, style_text(sync_note, "dim"))
    print_notes([*filter(None, [written.url]), *written.notes])


def print_notes(notes: list[str]) -> None:
    """Print each note as an indented paragraph."""
    for note in notes:
        print_paragraph(note, "  ")


class CommonOption(click.Option):
    """An option that every command takes."""


def create_common_options() -> list[click.Parameter]:
    """Return the options that every command takes, in `CommandContext`'s parameter order."""
    return [
        CommonOption(
            ["--as", "common_member"],
            metavar="NAME",
            help="The acting member. Default: COUNCIL_MEMBER, or `git config council.member`.",
        ),
        CommonOption(
            ["--key", "common_key"],
            metavar="KEY",
            help="The signing key's path or fingerprint. Else COUNCIL_KEY, else the member's key "
            "under COUNCIL_HOME, else git's user.signingkey.",
        ),
        CommonOption(["--json", "common_json"], is_flag=True, help="Print one JSON document."),
        CommonOption(["--offline", "common_offline"], is_flag=True, help="Neither fetch nor push."),
    ]


class NameListOption(click.Option):
    """An option for a list of members: `--to a b` is `--to a --to b`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs["multiple"] = True
        super().__init__(*args, **kwargs)


def expand_list_options(args: list[str], flags: set[str]) -> list[str]:
    """Return `args` with each option in `flags` repeated before each of its additional values."""
    expanded: list[str] = []
    for argument in args:
        if len(expanded) > 1 and expanded[-2] in flags and not argument.startswith("-"):
            expanded.append(expanded[-2])
        expanded.append(argument)
    return expanded


class CouncilCommand(click.Command):
    """A command with the common options and examples, whose callback gets a `CommandContext`."""

    def __init__(self, *args: Any, examples: tuple[str, ...] = (), **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.examples = examples
        self.params += create_common_options()

    @override
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        flags = {
            flag
            for parameter in self.params
            if isinstance(parameter, NameListOption)
            for flag in parameter.opts
        }
        return super().parse_args(ctx, expand_list_options(args, flags))

    @override
    def invoke(self, ctx: click.Context) -> None:
        values = dict(ctx.params)
        common_options = [option for option in self.params if isinstance(option, CommonOption)]
        context = CommandContext(*(values.pop(str(option.name)) for option in common_options))
        ctx.call_on_close(context.progress.clear_line)
        command_name = ctx.command_path.partition(" ")[2]
        is_query = command_name in QUERY_COMMANDS or any(map(values.get, QUERY_OPTIONS))
        set_side_effects(not is_query)
        assert self.callback
        # Omitted options are left out of `**options`, so that the API's defaults apply.
        _, *declared_parameters = inspect.signature(self.callback).parameters
        arguments = {
            key: value
            for key, value in values.items()
            if value is not None or key in declared_parameters
        }
        ctx.invoke(self.callback, context, **arguments)

    @override
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, is_common in (("Options", False), ("Common options", True)):
            options = [
                parameter
                for parameter in self.params
                if isinstance(parameter, click.Option)
                and isinstance(parameter, CommonOption) is is_common
            ]
            if rows := [row for parameter in options if (row := parameter.get_help_record(ctx))]:
                with formatter.section(title):
                    formatter.write_dl(rows)

    @override
    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        if self.examples:
            with formatter.section("Examples"):
                for line in "\n".join(self.examples).splitlines():
                    formatter.write(f"  {line}\n")


class CommandGroup(click.Group):
    """A group that lists its subcommands in definition order, and requires one of them."""

    @override
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    @override
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if set(args) <= {"--json"} and not ctx.resilient_parsing:
            command_names = ", ".join(
                name for name, child in self.commands.items() if not child.hidden
            )
            ctx.fail(f"`{ctx.command_path}` needs one of: {command_names}.")
        return super().parse_args(ctx, args)


def define_command(
    *examples: str, name: str | None = None, group: CommandGroup | None = None, hidden: bool = False
) -> Callable[[Callable[..., None]], CouncilCommand]:
    """Return a decorator that turns a function into a command, added to `group` if given.

    The function takes a `CommandContext`, then the command's own arguments and options.
    """

    def create_command(function: Callable[..., None]) -> CouncilCommand:
        decorator = click.command(name, cls=CouncilCommand, examples=examples, hidden=hidden)
        new_command = decorator(function)
        if group:
            group.add_command(new_command)
        return new_command

    return create_command
