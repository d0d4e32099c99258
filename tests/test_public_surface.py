"""The names that programs depend on: commands, options, JSON keys, MCP schemas and signatures.

`python -m tests.test_public_surface` rewrites the snapshot. Review its diff: a line that is removed
or changed needs an upgrade step in the changelog.
"""

import inspect
import typing
from pathlib import Path

import click
import msgspec
import pytest

import council
from council.cli import main
from council.mcp.schemas import describe_tool
from council.mcp.tools import TOOLS

SNAPSHOT = Path(__file__).with_name("public_surface.txt")


def iter_commands(group=main, path=()):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from iter_commands(command, (*path, name))
        else:
            yield (*path, name), command


def iter_methods():
    names = ["open", *("_".join(path) for path, _ in iter_commands() if path != ("completion",))]
    yield from ((f"Council.{name}", getattr(council.Council, name)) for name in names)
    yield "consult", council.consult


def iter_cli_lines():
    for path, command in iter_commands():
        parameters = [parameter.to_info_dict() for parameter in command.params]
        arguments = [
            parameter for parameter in parameters if parameter["param_type_name"] == "argument"
        ]
        for parameter in parameters:
            is_argument = parameter in arguments
            flags = [*parameter["opts"], *parameter["secondary_opts"]]
            name = f"<{arguments.index(parameter)}>" if is_argument else "/".join(flags)
            traits = [key for key in ("required", "multiple", "is_flag") if parameter.get(key)]
            choices = parameter["type"].get("choices", ())
            if name not in ("--as", "--key", "--json", "--offline"):
                yield " ".join(["cli", *path, name, *traits, *choices])


def iter_python_lines():
    for name, method in iter_methods():
        parameters = [
            parameter.replace(annotation=parameter.empty, default=describe_default(parameter))
            for parameter in inspect.signature(method).parameters.values()
            if parameter.name not in ("self", "session")
        ]
        yield f"python {name}{inspect.Signature(parameters)}"


def describe_default(parameter):
    is_function = inspect.isfunction(parameter.default)
    return "function" if is_function else parameter.default


def iter_mcp_lines():
    for name, tool in TOOLS.items():
        schema = describe_tool(tool).input_schema
        for argument, rules in schema["properties"].items():
            rules = {key: value for key, value in sorted(rules.items()) if key != "description"}
            yield f"mcp {name} {argument} {argument in schema.get('required', ())} {rules}"


def iter_json_lines():
    for name, method in iter_methods():
        result_type = inspect.get_annotations(method).get("return")
        yield from (f"json {name} {path}" for path in iter_key_paths(result_type))


def iter_key_paths(annotation, prefix=""):
    """Yield the dotted path of each key in the JSON form of a result type."""
    if isinstance(annotation, typing.TypeAliasType):
        yield from iter_key_paths(annotation.__value__, prefix)
    elif isinstance(annotation, type) and issubclass(annotation, msgspec.Struct):
        for field in msgspec.structs.fields(annotation):
            yield prefix + field.encode_name
            yield from iter_key_paths(field.type, f"{prefix}{field.encode_name}.")
    else:
        for argument in typing.get_args(annotation):
            yield from iter_key_paths(argument, prefix)


SECTIONS = {
    "cli": iter_cli_lines,
    "python": iter_python_lines,
    "mcp": iter_mcp_lines,
    "json": iter_json_lines,
}


@pytest.mark.parametrize("section", SECTIONS)
def test_the_public_surface_matches_its_snapshot(section):
    lines = SNAPSHOT.read_text("utf-8").splitlines()
    expected = {line for line in lines if line.startswith(f"{section} ")}
    assert expected
    assert set(SECTIONS[section]()) == expected


if __name__ == "__main__":
    lines = {line for iter_lines in SECTIONS.values() for line in iter_lines()}
    SNAPSHOT.write_text("".join(f"{line}\n" for line in sorted(lines)), "utf-8")
