"""Long text, given on the command line, in a file, or on standard input."""

import sys
from collections.abc import Callable

import click

from council.errors import BadInput
lazy from council.protocol.front_matter import decode_text

type Decorator = Callable[[Callable[..., None]], Callable[..., None]]

# Far above an entry's size limit. It only stops a wrong path from exhausting memory.
MAX_BYTES = 4 * 1024 * 1024


def read_text(path: str) -> str:
    """Return the text of the file `path`, or of standard input for `-`, with LF line endings.

    Raise `click.BadParameter` if the input is unreadable, undecodable or over `MAX_BYTES`, or if
    standard input was already read.
    """
    source_name = "standard input" if path == "-" else path
    if path == "-":
        meta = click.get_current_context().meta
        if meta.get("council.stdin"):
            raise click.BadParameter("only one value can come from standard input.")
        meta["council.stdin"] = True
        if sys.stdin.isatty():
            click.echo("Type the text, then Ctrl-D.", err=True)
    try:
        with click.open_file(path, "rb") as file:
            return decode_text(file.read(MAX_BYTES + 1), source_name, MAX_BYTES).strip()
    except OSError as error:
        raise click.BadParameter(f"cannot read {source_name}: {error.strerror}.") from error
    except BadInput as error:
        raise click.BadParameter(f"{error.message} {error.next}") from error


def text_option(flag: str, help_text: str, required: bool = True) -> Decorator:
    """Return a decorator that adds `FLAG TEXT`, with `-` for stdin, and `FLAG-file FILE`."""
    add_parameter = click.option(
        flag,
        metavar="TEXT",
        help=help_text + ("  [required]" if required else ""),
        callback=_create_value_callback(flag, f"{flag}-file", required),
    )
    return lambda function: add_parameter(_create_file_option(f"{flag}-file", flag)(function))


def text_argument(name: str, required: bool = True) -> Decorator:
    """Return a decorator that adds the argument `name`, with `-` for stdin, and `--file FILE`."""
    label = name.upper()
    add_parameter = click.argument(
        name, required=False, callback=_create_value_callback(label, "--file", required)
    )
    return lambda function: add_parameter(_create_file_option("--file", label)(function))


def _create_file_option(flag: str, value_label: str) -> Decorator:
    def store_file_text(ctx: click.Context, _: click.Parameter, path: str | None) -> None:
        if path is not None and not ctx.resilient_parsing:
            ctx.meta[f"council.{flag}"] = read_text(path)

    return click.option(
        flag,
        type=click.Path(allow_dash=True),
        metavar="FILE",
        is_eager=True,
        expose_value=False,
        callback=store_file_text,
        help=f"Read {value_label} from FILE, or - for standard input.",
    )


def _create_value_callback(label: str, file_flag: str, required: bool) -> Callable[..., str | None]:
    def resolve_value(
        ctx: click.Context, _: click.Parameter, inline_text: str | None
    ) -> str | None:
        if ctx.resilient_parsing:
            return inline_text
        file_text: str | None = ctx.meta.get(f"council.{file_flag}")
        if inline_text is not None and file_text is not None:
            ctx.fail(f"Give {label} or {file_flag}, not both.")
        if inline_text is None and file_text is None and required:
            ctx.fail(f"Missing {label} (or {file_flag}).")
        if inline_text is None:
            return file_text
        return read_text("-") if inline_text == "-" else inline_text

    return resolve_value
