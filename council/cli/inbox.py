"""Print an inbox, and decide its items at a terminal with one key each."""

import click

from council.cli import render
from council.cli.context import CommandContext, format_id, print_notes, print_write_summary
from council.cli.output import (
    print_error,
    print_line,
    print_next_step,
    print_paragraph,
    print_quote,
    style_text,
)
from council.errors import BadInput, CouncilError, Unsynced
from council.views.labels import format_count
lazy from council.api import Council
lazy from council.queries.choices import ChoiceView
lazy from council.queries.inbox_items import InboxItemView
lazy from council.queries.results import InboxResult
lazy from council.services.brief import expand_description, get_item_diff
lazy from council.services.transaction import WriteResult

SKIP_KEY, QUIT_KEY = "s", "q"
_PROMPTS = {"line": "Charter line (see `council charter --lines`)", "text": "Comment"}
_RECORD_CODES = ("breach", "repair", "drift")


def print_inbox(inbox: InboxResult) -> None:
    print_heading(inbox)
    for item in inbox.items:
        print_line()
        print_headline(item)
        print_details(item)
        subject = click.unstyle(format_subject(item))
        read_command = "council verify" if item.code in _RECORD_CODES else f"council show {subject}"
        if item.code != "adopt":  # The record has nothing on it, and its summary has the URL.
            print_line("  ", style_text("Read: ", "dim"), style_text(read_command, "command"))
        steps = {item.next: ""} | {choice.command: choice.consequence for choice in item.choices}
        for index, (step, consequence) in enumerate(steps.items()):
            print_next_step(step, 2, label="  Or" if index else "Next")
            if consequence and len(steps) > 1:
                print_paragraph(consequence, " " * 8)
    if inbox.left_out:
        print_line()
        print_line(f"{inbox.left_out:,} more are not shown. Add `--limit 0` to list them all.")


def print_heading(inbox: InboxResult) -> None:
    count = len(inbox.items) + inbox.left_out
    waiting = format_count(count, "thing waits", "things wait") if count else "Nothing waits"
    print_line(f"{waiting} for ", style_text(inbox.member, "member"), ".")
    for note in inbox.notes:
        print_paragraph(note, style_text("warning: ", "warn"))


def format_subject(item: InboxItemView) -> str:
    return (
        style_text(item.subject, "bold") if item.subject == item.slug else format_id(item.subject)
    )


def print_headline(item: InboxItemView) -> None:
    print_line(
        style_text(item.code, "warn"), "  ", format_subject(item), f"  {item.title}".rstrip()
    )


def print_details(item: InboxItemView) -> None:
    """Print what is asked and why, the members' views, and what doing nothing does."""
    print_paragraph(item.summary, "  ")
    print_quote(item.description)
    if item.paths:
        more = f", and {item.omitted_path_count:,} more" if item.omitted_path_count else ""
        print_paragraph(", ".join(item.paths) + more, "  ", style_text("Changes: ", "dim"))
    if item.line and item.line.removesuffix(".") not in item.summary:
        print_paragraph(f'"{item.line}"', "  ", style_text("Charter: ", "dim"))
    for view in item.views:
        print_line("  ", style_text(view.member, "member"))
        print_quote(view.text, 4)
    if item.omitted_view_count:
        omitted = format_count(item.omitted_view_count, "earlier reply", "earlier replies")
        print_line(f"  {omitted} not shown.")
    if item.due:
        due = f"{render.format_time(item.due)} ({render.format_relative_time(item.due)})"
        print_line("  ", style_text("Due: ", "dim"), due)
    print_paragraph(item.default, "  ", style_text("If you do nothing: ", "dim"))


def decide_items(context: CommandContext) -> None:
    """Show each item in turn, and carry out the choice for the key that the user presses.

    Raise `BadInput` without a terminal, and `Unsynced` if a decision is saved but not sent.
    """
    if context.json or not context.interactive:
        message = "--interactive needs a terminal, and prints no JSON."
        raise BadInput("no-terminal", message, "Run `council inbox`, which lists each command.")
    council = context.open_council()
    inbox, seen_ids = council.inbox(), set[str]()
    context.progress.clear_line()
    print_heading(inbox)
    while item := next((item for item in inbox.items if item.id not in seen_ids), None):
        print_line()
        print_headline(item)
        if diff := get_item_diff(council, item):
            render.print_diff(diff)
        print_details(expand_description(council, item))
        if not (answer := _ask_for_choice(item)):
            seen_ids.add(item.id)
            continue
        choice, values = answer
        if item.id not in {current.id for current in council.inbox().items}:
            print_line(style_text("It changed while you were reading. Nothing was signed.", "warn"))
        elif _apply_choice(context, council, choice, values):
            seen_ids.add(item.id)
        inbox = council.inbox()
    if seen_ids:
        print_line()
        print_heading(inbox)


def read_key() -> str:
    """Return the next key press in lower case, or "" at the end of input."""
    return click.getchar().lower()


def _ask_for_choice(item: InboxItemView) -> tuple[ChoiceView, dict[str, str]] | None:
    """Return the user's choice and its inputs, or None to skip. `QUIT_KEY` ends the command."""
    choices = {choice.key: choice for choice in item.choices}
    if all(choice.command != item.next for choice in item.choices):
        print_next_step(item.next, 2)
    for key, choice in choices.items():
        print_paragraph(
            f"{choice.label}. {choice.consequence}", "  ", style_text(f"[{key}] ", "bold")
        )
    while True:
        keys = ", ".join(choices)
        print_line(
            f"  Press {f'{keys}, ' if keys else ''}{SKIP_KEY} to skip, or {QUIT_KEY} to quit."
        )
        if (key := read_key()) in (QUIT_KEY, ""):
            click.get_current_context().exit()
        if key == SKIP_KEY:
            return None
        if key in choices and (values := _ask_for_inputs(choices[key])) is not None:
            return choices[key], values


def _ask_for_inputs(choice: ChoiceView) -> dict[str, str] | None:
    """Return the value of each input of `choice`, or None if the user leaves one empty."""
    values = {}
    for name in choice.inputs:
        prompt = f"  {choice.label}. {_PROMPTS.get(name, name.capitalize())} (empty to go back)"
        values[name] = click.prompt(prompt, default="", show_default=False).strip()
        if not values[name]:
            return None
    return values


def _apply_choice(
    context: CommandContext, council: Council, choice: ChoiceView, values: dict[str, str]
) -> bool:
    """Carry out `choice` and print the result. Return whether it succeeded."""
    try:
        result = getattr(council, choice.method)(**choice.arguments, **values)
    except Unsynced:
        raise
    except CouncilError as error:
        print_error(error, as_json=False)
        return False
    finally:
        context.progress.clear_line()
    if isinstance(result, WriteResult):
        print_write_summary(result, f"{choice.label}: signed")
    else:
        print_line(style_text(f"{choice.label}: done", "good"))
        print_notes(getattr(result, "notes", []))
    return True
