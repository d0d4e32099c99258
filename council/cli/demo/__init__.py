"""`council demo`."""

import contextlib
import sys
from pathlib import Path
lazy import shlex

import click

from council.cli.context import CommandContext, define_command
from council.cli.output import print_line, print_next_step, style_text
lazy from council.cli.demo.environment import DemoEnvironment
lazy from council.cli.demo.story import run_story


@define_command("council demo", "council demo /tmp/council-demo --step")
@click.argument("directory", metavar="[DIR]", type=click.Path(path_type=Path), required=False)
@click.option("--step", is_flag=True, help="At a terminal, pause after each chapter.")
def demo(context: CommandContext, directory: Path | None, step: bool) -> None:
    """Run a short demo with temporary keys, a real remote and the real hook.

    It needs no network, account or model. It leaves its repositories in DIR, which must be new or
    empty, or else in a temporary directory.
    """
    with (
        DemoEnvironment.create_isolated(
            directory, pause_between_chapters=step and context.interactive
        ) as environment,
        contextlib.redirect_stdout(sys.stderr if context.json else sys.stdout),
    ):
        run_story(environment)
    paths = {
        "directory": environment.root,
        "repository": environment.get_clone_path("owner"),
        "remote": environment.remote,
        "home": environment.home,
    }
    context.print_result(paths, _print_next_steps)


def _print_next_steps(paths: dict[str, Path]) -> None:
    print_line()
    print_line(style_text("The end.", "good"), " The repositories are yours to look at.")
    steps = [
        f"cd {shlex.quote(str(paths['repository']))}",
        "council show drop-audit-table",
        "council serve",
        "cat state/disagreements.md",
    ]
    print_next_step("\n".join(steps))
