"""The references for programs, generated from signatures, result types and docstrings."""

import inspect
import re
import types
import typing
from collections.abc import Callable, Iterable, Iterator
from datetime import date, datetime
from pathlib import Path
from typing import Any

import msgspec

import council
from council.errors import CouncilError
from council.mcp.schemas import describe_tool
from council.mcp.tools import TOOLS
from council.protocol.entry import Entry
from council.protocol.entry_codec import KINDS

type StructType = type[msgspec.Struct]

JSON_SCALARS: dict[object, str] = {
    str: "string",
    Path: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    datetime: "ISO 8601 time",
    date: "ISO 8601 date",
    types.NoneType: "null",
    None: "null",
    Any: "any",
    object: "any",
}
# The commands whose JSON is not the result of the `Council` method of the same name.
CLI_ONLY_RESULTS = {
    "completion": '`{"script"}`',
    "hook install": '`{"hook"}`, the path of the hook',
    "hook uninstall": '`{"hook"}`, the path of the hook, or null if none was installed',
    "serve": '`{"url", "decide_url", "token"}`, once the server listens',
    "mcp": "No document. Standard output carries the protocol.",
}
JSON_HEADER = """\
# JSON results

`scripts/reference` generates this page from the result types. `--json` prints them, the
[Python API](python.md) returns them with the keys as attributes, and [MCP tools](mcp.md) return the
same JSON. [Commands](commands.md#every-command) describes errors and exit statuses."""
PYTHON_HEADER = """\
# Python API

`scripts/reference` generates this page from the signatures and docstrings. Import these names from
`council`; its submodules are internal. Labels such as P4 are [protocol rules](protocol.md). The
[guide](guide.md#use-python) has an example."""
MCP_HEADER = """\
# MCP tools

`scripts/reference` generates this page from the tools of [`council mcp`](commands.md#mcp).
An argument with no description is the option of the same name in that [command](commands.md)."""
KINDS_HEADER = """\
# Entry kinds

`scripts/reference` generates this page from the entry types. The fields follow `nonce`, in this
order, and [the record's format](record.md#entries) describes their values. A field with `?` may be
absent. Only an overseer writes the kinds with †."""


def render_table(headings: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    """Return a markdown table, with each cell on one line, or "" if `rows` is empty."""
    cells = [[" ".join(cell.split()).replace("|", "\\|") for cell in row] for row in rows]
    header = list(headings)
    lines = [f"| {' | '.join(row)} |" for row in (header, *cells)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]]) if cells else ""


def join_blocks(blocks: Iterable[str]) -> str:
    """Return the non-empty `blocks`, separated by blank lines."""
    return "\n\n".join(filter(None, blocks))


def render_json_page(command_names: list[str]) -> str:
    """Return docs/json.md: the result of each command, then each type that the results use."""
    structs: list[StructType] = []
    rows = [
        (
            f"`{name}`",
            CLI_ONLY_RESULTS.get(name) or format_json_type(_get_return_type(name), structs),
        )
        for name in command_names
    ]
    # Rendering a struct appends the structs of its fields, which this loop then reaches.
    sections = {struct.__name__: _render_struct(struct, structs) for struct in structs}
    assert len(sections) == len(structs), "Two result types have the same name."
    return join_blocks(
        [
            JSON_HEADER,
            "## Result of each command",
            render_table(("Command", "Result"), rows),
            "## Types",
            *(sections[name] for name in sorted(sections)),
        ]
    )


def format_json_type(annotation: Any, structs: list[StructType]) -> str:
    """Return the JSON type of `annotation` as markdown, and append its new structs to `structs`.

    Raise `KeyError` for a type that has no JSON form in `JSON_SCALARS`.
    """
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if isinstance(annotation, typing.TypeAliasType):
        return format_json_type(annotation.__value__, structs)
    if isinstance(annotation, type) and issubclass(annotation, msgspec.Struct):
        if annotation not in structs:
            structs.append(annotation)
        return f"[{annotation.__name__}](#{annotation.__name__.lower()})"
    if origin is None:
        return JSON_SCALARS[annotation]
    if origin is typing.Literal:
        return " or ".join(f"`{msgspec.json.encode(value).decode()}`" for value in arguments)
    if origin is typing.Union:
        return " or ".join(format_json_type(member, structs) for member in arguments)
    if origin is typing.Annotated:
        return format_json_type(arguments[0], structs)
    item_type = format_json_type(arguments[origin is dict], structs)
    container = "map" if origin is dict else "stream" if issubclass(origin, Iterator) else "array"
    return f"{container} of ({item_type})" if " or " in item_type else f"{container} of {item_type}"


def render_python_page(command_names: list[str]) -> str:
    """Return docs/python.md: the methods of `Council`, `consult`, and the error classes."""
    blocks = [PYTHON_HEADER, "## Council", _get_docstring(council.Council)]
    for name in ["open", *command_names]:
        if method := getattr(council.Council, name.replace(" ", "_"), None):
            blocks += _render_function(f"Council.{name.replace(' ', '_')}", method)
    errors: list[type[CouncilError]] = [CouncilError, *CouncilError.__subclasses__()]
    rows = [
        (f"`{error.__name__}`", str(error.status), _get_docstring(error))
        for error in errors
        if error.__name__ in council.__all__
    ]
    return join_blocks(
        [
            *blocks,
            "## Functions",
            *_render_function("consult", council.consult),
            "## Errors",
            "Every error has a `code`, a `message` and a `next` step.",
            render_table(("Class", "Exit status", "Meaning"), rows),
        ]
    )


def render_mcp_page() -> str:
    """Return docs/mcp.md: each tool's description and arguments."""
    blocks = [MCP_HEADER]
    for name, tool in TOOLS.items():
        definition = describe_tool(tool)
        required = definition.input_schema.get("required", ())
        rows = [
            (f"`{argument}`", "yes" if argument in required else "", rules.get("description", ""))
            for argument, rules in definition.input_schema["properties"].items()
        ]
        table = render_table(("Argument", "Required", "Meaning"), rows)
        blocks += [f"## {name}", definition.description or "", table]
    return join_blocks(blocks)


def render_kinds_page() -> str:
    """Return docs/entry-kinds.md: the stored fields of each kind of entry."""
    rows = [
        (
            f"`{name}`" + (" †" if kind.overseers_only or name == "genesis" else ""),
            ", ".join(
                f"`{field.encode_name}{'' if field.required else '?'}`"
                for field in msgspec.structs.fields(kind)
                if field.name not in Entry.__struct_fields__
            ),
            kind.required_text_name,
        )
        for name, kind in KINDS.items()
    ]
    return join_blocks([KINDS_HEADER, render_table(("Kind", "Fields", "Required body"), rows)])


def _get_return_type(command_name: str) -> Any:
    method = getattr(council.Council, command_name.replace(" ", "_"))
    return inspect.get_annotations(method)["return"]


def _get_docstring(definition: object) -> str:
    return inspect.cleandoc(definition.__doc__ or "")


def _render_struct(struct: StructType, structs: list[StructType]) -> str:
    config = struct.__struct_config__
    rows = [
        (f"`{field.encode_name}`", format_json_type(field.type, structs))
        for field in msgspec.structs.fields(struct)
    ]
    if config.tag:
        rows.insert(0, (f"`{config.tag_field}`", f'`"{config.tag}"`'))
    return join_blocks(
        [
            f"### {struct.__name__}",
            _get_docstring(struct),
            "In JSON, this is an array of these values, in order." if config.array_like else "",
            "A key with its default value is omitted." if config.omit_defaults else "",
            render_table(("Key", "Type"), rows),
        ]
    )


def _render_function(name: str, function: Callable[..., object]) -> list[str]:
    signature = inspect.signature(function)
    parameters = [
        parameter.replace(default=...) if inspect.isfunction(parameter.default) else parameter
        for parameter in signature.parameters.values()
        if parameter.name != "session"
    ]
    declaration = name + signature.replace(parameters=parameters).format(max_width=96 - len(name))
    unqualified = re.sub(
        r"\b(?:council|collections|datetime|pathlib|threading|typing|os)\.(?:\w+\.)*",
        "",
        declaration,
    )
    return [
        f"### {name}",
        f"```pyi\n{unqualified.replace('Ellipsis', '...')}\n```",
        _get_docstring(function),
    ]
