"""The generated reference pages. `python -m council.cli.reference DIRECTORY` writes them."""

import inspect
import sys
from collections.abc import Iterator
from pathlib import Path

import click

from council.cli import api_reference
from council.cli.api_reference import join_blocks, render_table
from council.cli.context import CouncilCommand, NameListOption, create_common_options
from council.cli.main import main
from council.cli.registry import COMMANDS, SECTIONS

PAGE_HEADER = """\
# Commands

`scripts/reference` generates this page from `council --help`. `git council` is the same program,
but git intercepts `--help`, so use `git council -h`.

## Every command

These options follow the command's name. Reading needs no identity, and an overseer acts only by an
explicit `--as`, with `--key` too where there is no terminal.

{common}

`council -C DIR COMMAND` runs as if started in DIR. An id may be shortened to any unique prefix.
Nothing prompts without a terminal. An input file is UTF-8, or UTF-16 with a byte-order mark.

| Exit status | Meaning |
|---|---|
| 0 | Done, or clear |
| 1 | The answer is no: blocked, a breach, or refused by a rule |
| 2 | Bad input; nothing was written |
| 3 | Could not finish; nothing was recorded |
| 4 | Saved in this clone, but the sync failed: run `council sync` |
| 130 | Interrupted |

If standard output is full or closed, a write keeps its status and warns on standard error. A read
exits 3, or 1 if its answer was no. A broken pipe changes no status.

With `--json`, standard output holds exactly one document, and progress goes to standard error. A
failure prints `{{"error": {{"code", "message", "next"}}}}`. With exit status 4, it also has `id`,
`ids` and `synced`. [JSON results](json.md) lists all other documents. `consult --stream` is the
one command that prints several, one on each line.
"""


def iter_leaf_commands(
    parent: click.Context, name: str
) -> Iterator[tuple[CouncilCommand, click.Context]]:
    """Yield the visible command `name` or, for a group, its subcommands, each with its context."""
    assert isinstance(parent.command, click.Group)
    command = parent.command.get_command(parent, name)
    ctx = click.Context(command or main, parent, name)
    if isinstance(command, click.Group):
        for child_name in command.list_commands(ctx):
            yield from iter_leaf_commands(ctx, child_name)
    elif isinstance(command, CouncilCommand) and not command.hidden:
        yield command, ctx


def render_options_table(parameters: list[click.Parameter], ctx: click.Context) -> str:
    """Return a markdown table of the options in `parameters`, or "" if there are none."""
    records = (parameter.get_help_record(ctx) for parameter in parameters)
    rows = [(f"`{flags}`", help_text) for flags, help_text in filter(None, records)]
    return render_table(("Option", "Meaning"), rows)


def iter_section_blocks(command: CouncilCommand, ctx: click.Context) -> Iterator[str]:
    """Yield the markdown blocks for `command`: heading, usage, help, options and examples."""
    arguments = " ".join(command.collect_usage_pieces(ctx)[1:])
    yield f"### {ctx.command_path.removeprefix('council ')}"
    yield f"`{f'{ctx.command_path} {arguments}'.strip()}`"
    yield inspect.cleandoc(command.help or "").replace("\b\n", "")
    yield render_options_table(
        [
            parameter
            for parameter in command.params
            if type(parameter) in (click.Option, NameListOption)
        ],
        ctx,
    )
    if command.examples:
        yield "\n".join(["```sh", *command.examples, "```"])


def render_commands_page() -> str:
    """Return the markdown of docs/commands.md."""
    root = click.Context(main, info_name="council")
    blocks = [
        PAGE_HEADER.format(common=render_options_table(create_common_options(), root)).strip()
    ]
    for title, rows in SECTIONS.items():
        blocks.append(f"## {title}")
        for name, _, _ in rows:
            blocks += [
                block
                for leaf in iter_leaf_commands(root, name)
                for block in iter_section_blocks(*leaf)
            ]
    return join_blocks(blocks)


def render_pages() -> dict[str, str]:
    """Return the text of each generated page, by file name."""
    root = click.Context(main, info_name="council")
    command_names = [
        ctx.command_path.removeprefix("council ")
        for name in COMMANDS
        for _, ctx in iter_leaf_commands(root, name)
    ]
    pages = {
        "commands.md": render_commands_page(),
        "json.md": api_reference.render_json_page(command_names),
        "python.md": api_reference.render_python_page(command_names),
        "mcp.md": api_reference.render_mcp_page(),
        "entry-kinds.md": api_reference.render_kinds_page(),
    }
    return {file_name: f"{text}\n" for file_name, text in pages.items()}


if __name__ == "__main__":
    for page_name, page_text in render_pages().items():
        Path(sys.argv[1], page_name).write_text(page_text, "utf-8")
