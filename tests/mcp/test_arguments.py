"""A tool's argument types and defaults come from its service's signature."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TypedDict, Unpack

import msgspec
import pytest

from council.mcp.arguments import ToolArgument, create_arguments_type

type StringList = str | Sequence[str]


class ExampleOptions(TypedDict, total=False):
    panel: str | Path | None
    blind: bool


def run_example_service(
    session,
    slug: str | PathLike[str],
    *,
    class_: StringList = (),
    limit: int = 20,
    title: str | None = None,
    key: str | int = "",
    **options: Unpack[ExampleOptions],
):
    """Only the signature is used."""


def parse_arguments(declared, values):
    arguments_type = create_arguments_type(run_example_service, declared)
    return msgspec.structs.asdict(msgspec.convert(values, arguments_type))


def test_defaults_come_from_the_signature():
    expected = {"class_": [], "limit": 20, "title": None, "panel": None, "blind": False}
    assert parse_arguments(dict.fromkeys(expected, ToolArgument()), {}) == expected


def test_a_trailing_underscore_is_not_part_of_the_json_name():
    assert parse_arguments({"class_": ToolArgument()}, {"class": ["a"]}) == {"class_": ["a"]}


def test_a_tool_can_override_a_default():
    assert parse_arguments({"limit": ToolArgument(default=10)}, {}) == {"limit": 10}


@pytest.mark.parametrize(
    ("declared", "values", "expected_message"),
    [
        ({}, {"limit": 1}, "unknown field `limit`"),
        ({"slug": ToolArgument()}, {}, "missing required field `slug`"),
        ({"title": ToolArgument(required=True)}, {}, "missing required field `title`"),
        ({"slug": ToolArgument()}, {"slug": 1}, "Expected `str`"),
        ({"class_": ToolArgument()}, {"class": "a"}, "Expected `array`"),
        ({"key": ToolArgument(value_type=int)}, {"key": "a"}, "Expected `int`"),
        ({"limit": ToolArgument(maximum=50)}, {"limit": 51}, "<= 50"),
    ],
)
def test_invalid_values_are_rejected(declared, values, expected_message):
    with pytest.raises(msgspec.ValidationError, match=expected_message):
        parse_arguments(declared, values)


@pytest.mark.parametrize(
    ("name", "expected_message"),
    [("absent", "needs a service parameter"), ("key", "one JSON type")],
)
def test_an_argument_without_a_single_type_is_a_programming_error(name, expected_message):
    with pytest.raises(TypeError, match=expected_message):
        create_arguments_type(run_example_service, {name: ToolArgument()})
