"""Shell completion."""

import click
from click.shell_completion import get_completion_class

from council.cli.context import CommandContext, define_command


@define_command(
    'eval "$(council completion bash)"',
    "council completion fish > ~/.config/fish/completions/council.fish",
)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(context: CommandContext, shell: str) -> None:
    """Print the script that completes commands and options in your shell."""
    root_command = click.get_current_context().find_root().command
    completion_class = get_completion_class(shell)
    assert completion_class
    script = completion_class(root_command, {}, "council", "_COUNCIL_COMPLETE").source()
    context.print_result({"script": script}, lambda _: click.echo(script))
