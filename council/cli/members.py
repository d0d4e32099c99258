"""Commands for keys and members."""

from typing import Any

import click

from council.cli.context import CommandContext, CommandGroup, define_command
from council.cli.output import print_line, style_text
from council.cli.text_input import text_option
lazy from council.api import Council
lazy from council.services.members import NewKeyResult

key = CommandGroup("key", help="Make, add, rotate or revoke a key.")
member = CommandGroup("member", help="Add, remove or describe a member. Seats come and go by vote.")

openpgp_option = click.option(
    "--openpgp", is_flag=True, help="Create an OpenPGP key instead of an SSH key."
)
model_option = click.option("--model", metavar="FAMILY/MODEL", help="The model behind the member.")
mandate_option = click.option("--mandate", metavar="TEXT", help="The member's review focus.")
handle_option = click.option("--handle", metavar="LOGIN", help="The member's login on the forge.")


@define_command("council key new tester", name="new", group=key)
@click.argument("name")
@openpgp_option
def key_new(context: CommandContext, name: str, openpgp: bool) -> None:
    """Create a key for a seat or an observer in COUNCIL_HOME, and print its public key."""

    def print_new_key(new_key: NewKeyResult) -> None:
        print_line(
            style_text("Made ", "good"),
            new_key.path,
            "  ",
            style_text(new_key.fingerprint, "dim"),
            err=True,
        )
        for line in new_key.public.splitlines():
            print_line(line)

    context.print_result(Council.key_new(name, openpgp=openpgp), print_new_key)


@define_command(
    "council key add spare.pub --as owner",
    "council key add builder.pub --member builder --as owner",
    "council key add --passkey --as owner",
    name="add",
    group=key,
)
@click.argument("public_key", metavar="[PUBKEY]", required=False)
@click.option("--member", metavar="NAME", help="As an overseer: whose key it is.")
@click.option("--passkey", is_flag=True, help="As an overseer: create a passkey in a browser.")
@click.option("--public-url", metavar="URL", help="Where the passkey is used, if not on localhost.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    help="Where that URL's proxy connects. By default, 8042.",
)
def key_add(context: CommandContext, public_key: str | None, **options: Any) -> None:
    """Add a key for yourself or, as an overseer, for any member.

    Council signs with the earliest usable OpenPGP subkey on the record, so add the certificate
    again after you create or revoke a subkey. Upgrade every clone and host first: release 0.1.0
    treats commits by a new subkey as breaches. If no recorded subkey is usable, extend one, or have
    an overseer add the certificate with `--member`.
    """

    def print_link(url: str) -> None:
        context.progress.clear_line()
        print_line("Open this link on the device that will hold the passkey:", err=True)
        print_line("  ", style_text(url, "command"), err=True)

    result = context.open_council().key_add(public_key, report=print_link, **options)
    context.print_write_result(result, f"Added the {'key' if public_key else 'passkey'}")


@define_command("council key rotate --as builder", name="rotate", group=key)
@click.argument("public_key", metavar="[PUBKEY]", required=False)
@openpgp_option
def key_rotate(context: CommandContext, public_key: str | None, openpgp: bool) -> None:
    """Replace the key that you sign with by PUBKEY, or by a new one. Past entries stay valid."""
    context.print_write_result(
        context.open_council().key_rotate(public_key, openpgp=openpgp), "Rotated the key"
    )


@define_command(
    'council key revoke stolen.pub --since 5c77ab --reason "It leaked" --as owner',
    name="revoke",
    group=key,
)
@click.argument("revoked_key", metavar="PUBKEY|FINGERPRINT")
@click.option(
    "--since", metavar="ID", help="As an overseer: disown what it signed after this entry."
)
@text_option("--reason", "Why.", required=False)
def key_revoke(context: CommandContext, revoked_key: str, **options: Any) -> None:
    """Revoke one of your keys or, as an overseer, anyone's."""
    context.print_write_result(
        context.open_council().key_revoke(revoked_key, **options), "Revoked the key"
    )


@define_command(
    "council member add auditor --as owner",
    "council member add deputy=deputy.pub --role overseer --as owner",
    name="add",
    group=member,
)
@click.argument("name", metavar="NAME[=PUBKEY]")
@click.option("--role", type=click.Choice(["observer", "overseer"]), help="By default, observer.")
@model_option
@mandate_option
@handle_option
def member_add(context: CommandContext, name: str, **options: Any) -> None:
    """As an overseer, add an observer or another overseer. `council promote` gives a seat."""
    context.print_write_result(
        context.open_council().member_add(name, **options), f"Added {name.partition('=')[0]}"
    )


@define_command("council member remove auditor --as owner", name="remove", group=member)
@click.argument("name")
@text_option("--reason", "Why.", required=False)
def member_remove(context: CommandContext, name: str, **options: Any) -> None:
    """As an overseer, remove an observer or an overseer. Its objections stay open."""
    context.print_write_result(
        context.open_council().member_remove(name, **options), f"Removed {name}"
    )


@define_command(
    "council member describe --model acme/large-2 --as reviewer",
    'council member describe reviewer --mandate "Guards data and its recovery" --as owner',
    name="describe",
    group=member,
)
@click.argument("name", required=False)
@model_option
@mandate_option
@handle_option
@click.option("--chair/--no-chair", default=None, help="Whether the seat is labelled the chair.")
def member_describe(context: CommandContext, name: str | None, **options: Any) -> None:
    """Describe yourself or, as an overseer, any member. Only overseers set mandates and chair."""
    context.print_write_result(
        context.open_council().member_describe(name, **options), f"Described {name or 'yourself'}"
    )
