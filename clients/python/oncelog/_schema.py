"""A function's signature as JSON Schema."""

import collections.abc as abc
import enum
import inspect
import typing
from datetime import date, datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

from ._dump import dump
from ._hints import UNIONS, bare, fields_of, is_dataclass, is_model, is_typed_dict

_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
_TEXTS: dict[Any, dict[str, str]] = {
    datetime: {"format": "date-time"},
    date: {"format": "date"},
    Decimal: {"pattern": r"^-?[0-9]+(\.[0-9]+)?$"},
    UUID: {"format": "uuid"},
    bytes: {"contentEncoding": "base64"},
}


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
                    "Use types that can be stored, or give the tool an input_schema"
                ) from None
            if parameter.default is parameter.empty:
                required.append(name)
    return schema


def _schema_of(hint: Any) -> dict[str, Any]:
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    if hint in (Any, object, inspect.Parameter.empty):
        return {}
    if origin in _SCALARS:
        return {"type": _SCALARS[origin]}
    if origin in _TEXTS:
        return {"type": "string", **_TEXTS[origin]}
    if origin is typing.Annotated:
        notes = [note for note in arguments[1:] if isinstance(note, str)]
        return _schema_of(arguments[0]) | ({"description": " ".join(notes)} if notes else {})
    if origin in (typing.Required, typing.NotRequired):
        return _schema_of(arguments[0])
    if bare(hint) is not hint:
        return _schema_of(bare(hint))
    if origin is typing.Literal:
        return _one_of(arguments)
    if isinstance(origin, type) and issubclass(origin, enum.Enum):
        return {"type": "integer"} if issubclass(origin, enum.Flag) else _one_of(list(origin))
    if origin in UNIONS:
        return {"anyOf": [_schema_of(choice) for choice in arguments]}
    if origin in (list, abc.Sequence) or (origin is tuple and arguments[1:] == (...,)):
        return {"type": "array", "items": _schema_of(arguments[0]) if arguments else {}}
    if origin is tuple and arguments:
        items, count = [_schema_of(each) for each in arguments], len(arguments)
        return {"type": "array", "prefixItems": items, "minItems": count, "maxItems": count}
    if origin in (dict, abc.Mapping) and not arguments:
        return {"type": "object"}
    if origin in (dict, abc.Mapping) and (key := _schema_of(arguments[0])).get("type") == "string":
        names = {"propertyNames": key} if len(key) > 1 else {}
        return {"type": "object", "additionalProperties": _schema_of(arguments[1]), **names}
    if is_model(origin):
        schema = hint.model_json_schema()
        whole: dict[str, Any] = _inlined(schema, schema.pop("$defs", {}))
        return whole
    if is_typed_dict(origin) or is_dataclass(origin):
        fields = {name: field for name, field in fields_of(hint).items() if field.init}
        return {
            "type": "object",
            "properties": {name: _schema_of(field.hint) for name, field in fields.items()},
            "required": [name for name, field in fields.items() if field.required],
        } | ({"additionalProperties": False} if is_dataclass(origin) else {})
    raise TypeError(f"{hint!r} is not a JSON type")


def _one_of(choices: abc.Sequence[Any]) -> dict[str, Any]:
    values = dump(choices, "a choice")
    kinds = {_schema_of(type(value))["type"] for value in values}
    return ({"type": kinds.pop()} if len(kinds) == 1 else {}) | {"enum": values}


def _inlined(schema: Any, definitions: dict[str, Any]) -> Any:
    """A model's references start at its own root, which becomes a part of the tool's schema."""
    if isinstance(schema, list):
        return [_inlined(each, definitions) for each in schema]
    if not isinstance(schema, dict):
        return schema
    rest = dict(schema)
    if "oneOf" in rest:
        rest.pop("discriminator", None)  # It holds references too.
    if str(rest.get("$ref")).startswith("#/$defs/"):
        return _inlined(definitions[rest.pop("$ref").removeprefix("#/$defs/")] | rest, definitions)
    return {name: _inlined(each, definitions) for name, each in rest.items()}
