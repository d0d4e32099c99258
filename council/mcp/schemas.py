"""The JSON Schemas that describe a tool to clients, and the validation of a call's arguments."""

import inspect
from typing import Any

import msgspec
from mcp import types

from council.errors import BadInput
from council.mcp.tools import TOOLS, Tool

type JsonSchema = dict[str, Any]

# The command's name works too, because the `next` of a result may give it.
_TOOL_ALIASES = {"show": "read"}


class ToolCall(msgspec.Struct, frozen=True):
    """A tool and its validated arguments, with defaults filled in so that repeats are equal."""

    tool: Tool
    arguments: dict[str, Any]


def describe_tool(tool: Tool) -> types.Tool:
    """Return the description, input schema and annotations that `tools/list` gives for `tool`.

    The optional output schema is omitted: it would triple the list, which clients send to a model.
    """
    input_schema = _create_schema(tool.arguments_type)
    for argument_schema in input_schema["properties"].values():
        # An optional argument shows no null or empty default, which some models reject.
        if not argument_schema.get("default"):
            argument_schema.pop("default", None)
    return types.Tool(
        name=tool.name,
        description=" ".join((inspect.getdoc(tool) or "").split()),
        input_schema=input_schema,
        annotations=types.ToolAnnotations(read_only_hint=tool.is_read_only, destructive_hint=False),
    )


def parse_tool_call(name: str, arguments: dict[str, Any] | None) -> ToolCall:
    """Return the validated call. Raise `BadInput` for an unknown tool or invalid `arguments`."""
    tool = TOOLS.get(_TOOL_ALIASES.get(name, name))
    if tool is None:
        advice = f"Use one of: {', '.join(TOOLS)}. Anything else is a `council` command."
        raise BadInput("unknown-tool", f"There is no tool `{name[:60]}`.", advice)
    # Some models send null for each argument that they mean to omit.
    non_null = {key: value for key, value in (arguments or {}).items() if value is not None}
    try:
        validated = msgspec.convert(non_null, tool.arguments_type)
    except msgspec.ValidationError as error:
        advice = f"Its arguments are: {', '.join(tool.arguments_type.__struct_encode_fields__)}."
        message = f"Invalid arguments for `{name}`: {str(error)[:300]}."
        raise BadInput("bad-arguments", message, advice) from None
    return ToolCall(tool, msgspec.structs.asdict(validated))


def _create_schema(struct_type: type) -> JsonSchema:
    """Return the schema of `struct_type` with each `$ref` inlined: some clients follow none."""
    (root,), components = msgspec.json.schema_components([struct_type], ref_template="{name}")

    def inline_references(node: Any) -> Any:
        if isinstance(node, list):
            return [inline_references(item) for item in node]
        if not isinstance(node, dict):
            return node
        node = components.get(node.get("$ref", ""), {}) | node
        if "enum" in node:
            node["type"] = "string"
        return {
            key: inline_references(value)
            for key, value in node.items()
            if not (key in ("$ref", "title") and isinstance(value, str))
        }

    schema: JsonSchema = inline_references(root)
    return schema
