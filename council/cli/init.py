"""`council init`, and the questions that it asks at a terminal."""

from pathlib import Path
from typing import Any

import click

from council.cli.class_history import history_option, print_class_history
from council.cli.context import (
    EXISTING_FILE,
    CommandContext,
    NameListOption,
    define_command,
    format_id,
    print_notes,
)
from council.cli.output import print_line, print_next_step, print_table, style_text
from council.cli.text_input import Decorator
lazy from council.api import Council
lazy from council.errors import CouncilError
lazy from council.services.init import InitResult
lazy from council.services.members import check_signing_key

DEFAULT_SSH_KEY_NAMES = ("id_ed25519_sk", "id_ecdsa_sk", "id_ed25519", "id_ecdsa", "id_rsa")


def create_list_option(flag: str, metavar: str, help_text: str) -> Decorator:
    """Return a decorator that adds an option which takes one or more values."""
    return click.option(flag, cls=NameListOption, metavar=metavar, help=help_text)


@define_command(
    "council init",
    "council init --dry-run --history 200",
    "council init --overseer owner=~/.ssh/id_ed25519 --seat builder --seat reviewer",
    "council init --overseer owner=~/.ssh/id_ed25519 --seat builder=builder.pub \\\n"
    "    --charter CHARTER.md --window 4h --govern dev",
)
@create_list_option(
    "--overseer", "NAME=KEY", "A human, with their private key's path or fingerprint."
)
@create_list_option(
    "--seat", "NAME[=PUBKEY]", "A voting member. With no key, it gets one in COUNCIL_HOME."
)
@create_list_option("--observer", "NAME[=PUBKEY]", "A member that may object, but not vote.")
@click.option("--chair", metavar="NAME", help="The seat to label as the chair.")
@create_list_option("--model", "NAME=FAMILY/MODEL", "The model behind a member.")
@create_list_option("--handle", "NAME=LOGIN", "A member's login on the forge, for mentions.")
@click.option(
    "--charter", type=EXISTING_FILE, help="By default your charter.md, or else Council's own."
)
@click.option("--window", metavar="TIME", help="How long a proposal waits for objections: 24h.")
@click.option("--hold", metavar="TIME", help="How long a passed vote waits for a veto: 15m.")
@create_list_option("--govern", "BRANCH", "A branch to govern besides the default one.")
@click.option(
    "--install-from",
    metavar="SOURCE",
    help="Where the workflow gets Council. By default, the git URL and commit of this copy.",
)
@click.option("--succeeds", metavar="ID", help="Replace this council, as a last resort.")
@click.option("--redo", is_flag=True, help="Replace a council that was never pushed or used.")
@click.option(
    "--dry-run", is_flag=True, help="Show what the charter's classes would match. Write nothing."
)
@history_option
@click.option("--yes", "-y", is_flag=True, help="Do not prompt.")
def init(context: CommandContext, yes: bool, **options: Any) -> None:
    """Create a council in this repository. With no options at a terminal, it asks a few
    questions.

    The first overseer signs the record's first entry. One commit on the current branch adds
    charter.md, state/, conversations/, proposals/ and the workflows. Your history, hooks and staged
    changes are untouched. An existing charter.md is sealed as it is, and any other file at a path
    that the record owns is renamed. Nothing is pushed: `init` prints the pushes to make.

    For a seat on another machine, run `council key new NAME` there, and pass its public key as
    `--seat NAME=FILE`.

    `--dry-run` treats each recent commit of the default branch, except merges, as a proposal. It
    shows what each class matches and why, and suggests paths. `--history` is at most 10,000.
    """
    if context.interactive and not (yes or context.json or options.get("dry_run")):
        Council.open(".", sync=False)  # Reject an invalid directory before any prompt.
        if not options["overseer"]:
            prompt_for_options(options)
        elif "succeeds" in options:
            click.confirm("Replace the council? Every clone must adopt it.", abort=True, err=True)
    result = Council.init(".", sync=not context.offline, progress=context.progress, **options)
    context.print_result(result, print_init_result)


def prompt_for_options(options: dict[str, Any]) -> None:
    """Prompt for the overseer, seats and window, and store the answers in `options`.

    Raise `click.Abort` if the user declines the final confirmation.
    """
    print_line(
        "You are the overseer: you decide what the agents cannot, and sign with a key", err=True
    )
    print_line("of your own. It should be one that the agents cannot use.", err=True)
    name = click.prompt("Your name on the record", default="owner", err=True)
    key_names = (
        file_name
        for file_name in DEFAULT_SSH_KEY_NAMES
        if (Path.home() / ".ssh" / file_name).exists()
    )
    default_key = next((f"~/.ssh/{file_name}" for file_name in key_names), None)
    key = click.prompt(
        "Your key (path or fingerprint)", default_key, value_proc=parse_signing_key, err=True
    )
    options["overseer"] = [f"{name}={key}"]
    if not options["seat"]:
        seats = click.prompt("The agents' seats", default="builder, reviewer", err=True)
        options["seat"] = seats.replace(",", " ").split()
    if "window" not in options:
        question = "How long a proposal waits for objections (Enter for the charter's own)"
        options["window"] = click.prompt(question, "", show_default=False, err=True) or None
    click.confirm("Found it, and commit its files on this branch?", True, abort=True, err=True)


def parse_signing_key(value: str) -> str:
    """Return `value` stripped. Raise `click.BadParameter` unless it names a usable key."""
    try:
        check_signing_key(value.strip())
    except CouncilError as error:
        raise click.BadParameter(f"{error.message} {error.next}") from error
    return value.strip()


def print_init_result(result: InitResult) -> None:
    """Print the council's id, the generated key files, and the pushes to make."""
    if result.history:
        print_class_history(result.history)
        print_notes(result.notes)
        print_line("Nothing was written.")
        return
    print_line(
        style_text("Founded the council", "good"),
        "  ",
        format_id(result.id),
        f"  on {result.branch}",
    )
    key_rows: list[list[object]] = [
        [style_text(name, "member"), key_path] for name, key_path in result.keys.items()
    ]
    if key_rows:
        print_line("  Give each agent its own key, and no other:")
        print_table(key_rows, indent=4)
    print_notes(result.notes)
    print_next_step("\n".join(result.next))
