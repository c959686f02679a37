"""A function's signature as JSON Schema."""

import collections.abc as abc
import inspect
import types
import typing
from typing import Any

_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}


def input_schema_of(function: abc.Callable[..., Any]) -> dict[str, Any]:
    properties: dict[str, Any] = {}
    required: list[str] = []
    schema: dict[str, Any] = {"type": "object", "properties": properties, "required": required}
    schema["additionalProperties"] = False
    for name, parameter in inspect.signature(function, eval_str=True).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            del schema["additionalProperties"]
        elif parameter.kind is not parameter.VAR_POSITIONAL:
            try:
                properties[name] = _schema_of(parameter.annotation)
            except (TypeError, RecursionError) as error:
                raise TypeError(
                    f"no schema for the parameter {name!r} of {function!r}: {error}. "
                    "Use JSON types, or give the tool an input_schema"
                ) from None
            if parameter.default is parameter.empty:
                required.append(name)
    return schema


def _schema_of(hint: Any) -> dict[str, Any]:
    hint = type(None) if hint is None else hint
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    if hint in (Any, object, inspect.Parameter.empty):
        return {}
    if origin in _SCALARS:
        return {"type": _SCALARS[origin]}
    if origin is typing.Annotated:
        notes = [note for note in arguments[1:] if isinstance(note, str)]
        return _schema_of(arguments[0]) | ({"description": " ".join(notes)} if notes else {})
    if origin in (typing.Required, typing.NotRequired):
        return _schema_of(arguments[0])
    if origin is typing.Literal:
        kinds = {_schema_of(type(choice))["type"] for choice in arguments}
        return ({"type": kinds.pop()} if len(kinds) == 1 else {}) | {"enum": list(arguments)}
    if origin in (typing.Union, types.UnionType):
        return {"anyOf": [_schema_of(choice) for choice in arguments]}
    if origin in (list, abc.Sequence):
        return {"type": "array", "items": _schema_of(arguments[0]) if arguments else {}}
    if origin in (dict, abc.Mapping) and not arguments:
        return {"type": "object"}
    if origin in (dict, abc.Mapping) and arguments[0] is str:
        return {"type": "object", "additionalProperties": _schema_of(arguments[1])}
    if typing.is_typeddict(hint):
        fields = typing.get_type_hints(hint, include_extras=True)
        return {
            "type": "object",
            "properties": {name: _schema_of(field) for name, field in fields.items()},
            "required": [name for name, field in fields.items() if _is_required(hint, name, field)],
        }
    raise TypeError(f"{hint!r} is not a JSON type")


def _is_required(owner: Any, name: str, field: Any) -> bool:
    # __required_keys__ misses these marks where annotations are strings.
    mark: object = typing.get_origin(field)
    if mark in (typing.Required, typing.NotRequired):
        return mark is typing.Required
    return name in owner.__required_keys__
