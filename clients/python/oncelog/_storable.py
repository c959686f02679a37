"""Return types whose values could not be stored and built again."""

import inspect
from enum import Enum
from typing import Any

from ._dump import dump
from ._hints import UNIONS, choices, fields_of, is_dataclass, is_model, is_typed_dict, parts
from ._load import DICTS, LISTS, TEXTS
from .errors import Unstorable

_JSON = (str, int, float, type(None), list, tuple, dict)


def check_storable(hint: Any, outer: tuple[Any, ...] = ()) -> None:
    """Raises TypeError. A type that JSON may satisfy, such as a protocol, passes."""
    kind, arguments = parts(hint)
    inner: Any = ()
    if kind in UNIONS:
        inner = choices(hint)
        _check_distinct(inner)
    elif not isinstance(kind, type) or kind is Any or kind in TEXTS or hint in outer:
        return
    elif issubclass(kind, Enum):
        _check_members(kind)
    elif is_model(kind):
        _check_model(kind)
    elif is_typed_dict(kind):
        inner = [field.hint for field in fields_of(hint).values()]
    elif kind in LISTS or kind is tuple:
        inner = arguments
    elif kind in DICTS and arguments:
        _check_key(arguments[0])
        inner = arguments
    elif is_dataclass(kind) and not issubclass(kind, _JSON):
        _check_constructor(kind)
        inner = [field.hint for field in fields_of(hint).values()]
    elif not _may_be_json(kind):
        raise TypeError(f"{kind.__name__} has no form in JSON")
    for each in inner:
        check_storable(each, (*outer, hint))


def _may_be_json(kind: type) -> bool:
    if getattr(kind, "_is_protocol", False):
        return True
    return issubclass(kind, _JSON) or any(issubclass(each, kind) for each in _JSON)


def _check_distinct(hints: list[Any]) -> None:
    records = [hint for hint in hints if is_dataclass(parts(hint)[0]) or is_model(parts(hint)[0])]
    shapes = [_shape(hint) for hint in records]
    for hint, shape in zip(records, shapes, strict=True):
        first, second = parts(records[shapes.index(shape)])[0], parts(hint)[0]
        if first is not second:
            raise TypeError(
                f"{first.__name__} and {second.__name__} look the same in JSON, "
                "unless a Literal field tells them apart"
            )


def _shape(hint: Any) -> dict[str, Any]:
    if is_model(kind := parts(hint)[0]):
        return {each.alias or name: each.annotation for name, each in kind.model_fields.items()}
    return {name: each.hint for name, each in fields_of(hint).items()}


def _check_members(kind: type[Enum]) -> None:
    try:
        dump(list(kind), f"the members of {kind.__name__}")
    except Unstorable as error:
        raise TypeError(str(error)) from None


def _check_model(kind: Any) -> None:
    try:
        kind.model_json_schema(mode="serialization")
    except Exception as error:
        # Any other error, as for a name that is defined later, says nothing of its values.
        if getattr(error, "code", None) == "invalid-for-json-schema":
            raise TypeError(f"a field of {kind.__name__} has no form in JSON") from error


def _check_key(hint: Any) -> None:
    for kind, _ in map(parts, choices(hint)):
        if kind is tuple or is_dataclass(kind) or is_model(kind):
            raise TypeError(f"{kind.__name__} cannot be a key in JSON")


def _check_constructor(kind: type) -> None:
    taken = [name for name, field in fields_of(kind).items() if field.init]
    try:
        inspect.signature(kind).bind(**dict.fromkeys(taken))
    except TypeError as error:
        raise TypeError(f"{kind.__name__} cannot be built from its fields ({error})") from None
