"""Derives the type of a tool's arguments from the signature of its service function."""

import inspect
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import NoneType
from typing import Annotated, Any, TypeAliasType, Union, get_args, get_origin, get_type_hints

from msgspec import NODEFAULT, Meta, Struct, defstruct


class ToolArgument(Struct, frozen=True):
    """Exposes one service parameter to agents. Its type and default are the parameter's own.

    The fields after `description` are for a tool that differs from its service. An argument that
    the service does not have needs a `value_type`.
    """

    description: str | None = None
    required: bool = False
    minimum: int | None = None
    maximum: int | None = None
    value_type: Any = None
    default: Any = None


def create_arguments_type(
    service: Callable[..., object] | None, arguments: Mapping[str, ToolArgument]
) -> type[Struct]:
    """Return a struct type that has one field for each of `arguments`, and rejects any other.

    Raise `TypeError` if an argument has no `value_type` and `service` gives it no single JSON type.
    """
    parameters = dict(_iter_parameters(service)) if service else {}
    fields = []
    for name, argument in arguments.items():
        if name not in parameters and argument.value_type is None:
            raise TypeError(f"Argument `{name}` needs a service parameter or a `value_type`.")
        annotation, default = parameters.get(name, (None, NODEFAULT))
        if argument.required:
            default = NODEFAULT
        elif argument.default is not None:
            default = argument.default
        elif isinstance(default, tuple):
            default = list(default)
        meta = Meta(description=argument.description, ge=argument.minimum, le=argument.maximum)
        value_type = _get_json_type(argument.value_type or annotation)
        fields.append((name, Annotated[value_type, meta], default))
    return defstruct(
        "Arguments",
        fields,
        kw_only=True,
        forbid_unknown_fields=True,  # A misspelt `stand_aside` must not become a ratification.
        rename=lambda name: name.removesuffix("_"),  # `class_` is `class` in JSON.
    )


def _iter_parameters(service: Callable[..., object]) -> Iterator[tuple[str, tuple[Any, Any]]]:
    """Yield `(name, (annotation, default))`, also for each key of `**options: Unpack[...]`."""
    for name, parameter in inspect.signature(service).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            (options_type,) = get_args(parameter.annotation)
            for key, annotation in get_type_hints(options_type).items():
                # A TypedDict has no defaults. To a service, an absent option is None or False.
                yield key, (annotation, False if annotation is bool else None)
        elif parameter.kind is not parameter.VAR_POSITIONAL:
            default = NODEFAULT if parameter.default is parameter.empty else parameter.default
            yield name, (parameter.annotation, default)


def _get_json_type(annotation: Any) -> Any:
    """Return the one type that agents send for `annotation`, since some models accept no union.

    `str | Sequence[str]` is a list. None and paths are dropped: an agent omits an argument instead
    of sending null, and never sends a path object.
    """
    members = [
        member
        for member in _iter_union_members(annotation)
        if member is not NoneType and not _is_path_type(member)
    ]
    if Sequence[str] in members:
        return list[str]
    if len(members) != 1:
        raise TypeError(f"Expected one JSON type in `{annotation}`. Set the `value_type`.")
    return members[0]


def _iter_union_members(annotation: Any) -> Iterator[Any]:
    if isinstance(annotation, TypeAliasType):
        yield from _iter_union_members(annotation.__value__)
    elif get_origin(annotation) is Union:
        for member in get_args(annotation):
            yield from _iter_union_members(member)
    else:
        yield annotation


def _is_path_type(annotation: Any) -> bool:
    origin = get_origin(annotation) or annotation
    return isinstance(origin, type) and issubclass(origin, os.PathLike)
