"""All terminal output goes through this module, which escapes members' text."""

import os
import re
import shlex
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Sequence
from itertools import batched
from time import monotonic
lazy import json

import click
lazy import msgspec

from council.errors import CouncilError, Unsynced
from council.text import escape_control_characters, escape_runner_commands

STYLES = {
    "bold": "1",
    "dim": "2",
    "bad": "1;31",
    "good": "1;32",
    "warn": "33",
    "id": "33",
    "member": "35",
    "command": "36",
    "added": "32",
    "removed": "31",
}


class StyledText(str):
    """Text that is already escaped, and may contain colour codes."""


def escape_text(text: object) -> str:
    """Return `text` as one line with control characters escaped, unless it is `StyledText`."""
    return text if isinstance(text, StyledText) else escape_control_characters(str(text))


def style_text(text: object, style: str) -> StyledText:
    """Return `text` escaped, in the colour that `STYLES` gives for `style`."""
    return StyledText(f"\x1b[{STYLES[style]}m{escape_text(text)}\x1b[0m")


def join_parts(*parts: object) -> StyledText:
    return StyledText("".join(map(escape_text, parts)))


def print_line(*parts: object, err: bool = False) -> None:
    """Print `parts` as one escaped line. Colour is removed unless the stream is a terminal."""
    line: str = join_parts(*parts)
    if not _has_colour(err):
        line = click.unstyle(line)
    click.echo(escape_runner_commands(line), err=err)


def print_indented_lines(lines: Iterable[str], get_style: Callable[[str], str]) -> None:
    """Print each of `lines` escaped, and in its style if it has one, with few writes."""
    has_colour = _has_colour()
    styled = (
        style_text(line, style)
        if has_colour and (style := get_style(line))
        else escape_control_characters(line)
        for line in lines
    )
    for batch in batched(styled, 2_000, strict=False):
        click.echo("\n".join([escape_runner_commands(f"  {line}") for line in batch]))


def _has_colour(err: bool = False) -> bool:
    return not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb" and is_terminal(err)


def is_terminal(err: bool = False) -> bool:
    return (sys.stderr if err else sys.stdout).isatty()


def wrap_text(text: str, margin: int) -> list[str]:
    """Return the escaped lines of `text`. On a terminal, wrap them to its width less `margin`."""
    lines = [escape_text(line.expandtabs(4)) for line in re.split(r"\r?\n", text.strip("\r\n"))]
    if not is_terminal():
        return lines
    width = max(min(shutil.get_terminal_size().columns, 100) - margin, 20)
    wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    return [segment for line in lines for segment in wrapper.wrap(line) or [""]]


def print_paragraph(text: str, *prefix: object, err: bool = False) -> None:
    """Print `text` after `prefix`, with a hanging indent."""
    margin = len(click.unstyle(join_parts(*prefix)))
    for index, line in enumerate(wrap_text(text, margin)):
        print_line(" " * margin if index else join_parts(*prefix), line, err=err)


def print_quote(text: str, indent: int = 2) -> None:
    """Print a member's text with a `|` before each line, so that it cannot imitate our output."""
    for line in wrap_text(text, indent + 2) if text.strip() else ():
        print_line(" " * indent, style_text("|", "dim"), f" {line}".rstrip())


def print_next_step(
    step: str, indent: int = 0, err: bool = False, who: Sequence[str] = (), label: str = "Next"
) -> None:
    """Print the command `step`. It is never wrapped, so that it can be copied."""
    prefix = f"{label}, for {' or '.join(who)}: " if 0 < len(who) <= 3 else f"{label}: "
    for index, line in enumerate(step.splitlines()):
        margin = " " * len(prefix) if index else style_text(prefix, "dim")
        print_line(
            " " * indent, margin, style_text(add_identity_options(line, who), "command"), err=err
        )


def add_identity_options(step: str, who: Sequence[str] = ()) -> str:
    """Return `step` with this invocation's --as and --key, so that it works when pasted.

    A step for another member is unchanged: pasting it must never sign as that member.
    """
    click_context = click.get_current_context(silent=True)
    parameters = click_context.params if click_context else {}
    member, key = parameters.get("common_member"), parameters.get("common_key")
    if not (member and step.startswith("council ")):
        return step
    named = re.search(r" --as (\S+)$", step)
    actors = who or ([named[1]] if named else [member])
    if member.lower() not in map(str.lower, actors) or (not named and " --as " in step):
        return step
    command = step[: named.start()] if named else step
    return f"{command} {shlex.join(['--as', member, *(['--key', key] if key else [])])}"


def print_table(rows: list[list[object]], header: list[str] | None = None, indent: int = 0) -> None:
    cells = [[escape_text(cell) for cell in row] for row in rows]
    if header:
        cells.insert(0, [style_text(title, "dim") for title in header])
    sizes = [[len(click.unstyle(cell)) for cell in row] for row in cells]
    widths = [max(column) for column in zip(*sizes, strict=True)]
    for row, size in zip(cells, sizes, strict=True):
        padded = (cell + " " * (w - n) for cell, w, n in zip(row, widths, size, strict=True))
        print_line(" " * indent, StyledText("  ".join(padded).rstrip()))


def print_json(document: object, indent: int | None = 2) -> None:
    """Print ASCII-only JSON with `##[` escaped, so that no terminal or log interprets it."""
    text = json.dumps(msgspec.to_builtins(document, enc_hook=str), indent=indent)
    click.echo(text.replace("##[", "#\\u0023["))


def print_error(error: CouncilError, as_json: bool) -> None:
    """Print `error` with its advice: as JSON on stdout, or as text on stderr."""
    if as_json:
        failure = {"code": error.code, "message": error.message, "next": error.next}
        ids = error.ids if isinstance(error, Unsynced) else ()
        saved = {"id": ids[-1], "ids": ids, "synced": False} if ids else {}
        print_json({"error": failure, **saved})
    else:
        print_paragraph(error.message, style_text("error: ", "bad"), err=True)
        print_next_step(error.next, err=True)


class ProgressIndicator:
    """A progress indicator on stderr, which appears after `INITIAL_DELAY_SECONDS`."""

    INITIAL_DELAY_SECONDS = 0.5
    BAR_WIDTH = 24

    def __init__(self) -> None:
        self.next_update_time = monotonic() + self.INITIAL_DELAY_SECONDS
        self.is_drawn = False

    def __call__(self, label: str, done: int, total: int) -> None:
        now = monotonic()
        if 0 < total <= done:
            self.clear_line()
        elif now >= self.next_update_time:
            count = f"{done:,} of {total:,}" if total else ""
            if is_terminal(err=True):
                self._draw_bar(f"{escape_text(label)} {count}", done / total if total else None)
                self.next_update_time = now + 0.1
            else:
                print_line(f"{label} {count}".rstrip(), err=True)
                self.next_update_time = now + 5

    def _draw_bar(self, text: str, fraction: float | None) -> None:
        bar = (
            ""
            if fraction is None
            else f"[{'#' * int(fraction * self.BAR_WIDTH):{self.BAR_WIDTH}}] "
        )
        line = (bar + text)[: shutil.get_terminal_size().columns - 1]
        click.echo(f"\r{line}\x1b[K", nl=False, err=True)
        self.is_drawn = True

    def clear_line(self) -> None:
        if self.is_drawn:
            click.echo("\r\x1b[K", nl=False, err=True)
            self.is_drawn = False
