"""Commands for disagreements."""

from collections.abc import Callable
from typing import Any

import click

from council.cli.context import CommandContext, define_command
from council.cli.text_input import text_option

DISAGREEMENT_TYPE = click.Choice(["factual", "value", "uncertainty"], case_sensitive=False)


def add_position_options(function: Callable[..., None]) -> Callable[..., None]:
    """Return `function` with the options that `disagree` and `position` share."""
    for option in (
        click.option("--estimate", type=float, metavar="P", help="Your probability, from 0 to 1."),
        click.option(
            "--would-update",
            metavar="TEXT",
            help="What would most likely change your mind. An uncertainty needs it.",
        ),
        text_option("--concern", "The value or concern behind it."),
        text_option("--position", "Your position."),
    ):
        function = option(function)
    return function


@define_command(
    'council disagree "Cache or index" --type value --on add-cache \\\n'
    '    --position "An index is enough" --concern "One more thing to keep right" --as reviewer',
)
@click.argument("title")
@click.option(
    "--type",
    type=DISAGREEMENT_TYPE,
    required=True,
    help="Evidence settles a factual one now, an uncertainty later, and one of value never.",
)
@click.option("--on", metavar="ID|SLUG", help="What you disagree with.")
@add_position_options
def disagree(context: CommandContext, title: str, **options: Any) -> None:
    """Record a disagreement, with your own position.

    It blocks nothing, unless it is about a distillation: then the proposals that implement it wait.
    To block a proposal that violates the charter, use `council object`.
    """
    context.print_write_result(context.open_council().disagree(title, **options), "Disagreed")


@define_command(
    'council position 91d0ce --position "Reads triple in May" --concern "Latency" --as builder'
)
@click.argument("entry_id", metavar="ID")
@click.option("--type", type=DISAGREEMENT_TYPE, help="Only if you see it as another type.")
@add_position_options
def position(context: CommandContext, entry_id: str, **options: Any) -> None:
    """State your own position in a disagreement, or replace it."""
    context.print_write_result(
        context.open_council().position(entry_id, **options), "Took a position"
    )


@define_command(
    'council settle 91d0ce --evidence "The profile shows that I was wrong" --as builder',
    "council settle 91d0ce --superseded-by 5c77ab --as reviewer",
)
@click.argument("entry_id", metavar="ID")
@text_option("--evidence", "What settled it.", required=False)
@click.option("--superseded-by", metavar="ID|SLUG", help="The entry or proposal that replaces it.")
@click.option("--stale", is_flag=True, help="Mark it as inactive. This unblocks nothing.")
@click.option("--wrong", metavar="NAME", multiple=True, help="As an overseer: who was wrong.")
@click.option(
    "--happened/--did-not-happen", default=None, help="Whether what was estimated came true."
)
def settle(context: CommandContext, entry_id: str, **options: Any) -> None:
    """Concede or retire your own position or, as an overseer, settle it for all."""
    context.print_write_result(context.open_council().settle(entry_id, **options), "Settled")
