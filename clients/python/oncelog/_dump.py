"""Dates, dataclasses and the like as plain JSON. What is JSON already stays as it is."""

import base64
import dataclasses
import enum
from datetime import date
from decimal import Decimal
from typing import Any
from uuid import UUID

from ._hints import is_dataclass, is_model
from ._values import as_stored
from .errors import Unstorable

# With their subclasses, these are written by `json` itself.
SCALARS = (str, int, float, type(None))


def dump(value: Any, what: str) -> Any:
    """A copy of `value` as the log would give it back."""
    try:
        plain = _plain(value)
    except Exception as error:  # A model's serializers may raise anything.
        raise Unstorable(f"{what} cannot be stored as JSON: {error}") from None
    return as_stored(plain, what)


def _plain(value: Any) -> Any:
    if isinstance(value, SCALARS):
        return value
    if isinstance(value, dict):
        plain = {_plain(key): _plain(each) for key, each in value.items()}
        if len(plain) < len(value):
            raise ValueError("two keys of a dict have the same text")
        return plain
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, enum.Enum):
        return _plain(value.value)
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, UUID) or (isinstance(value, Decimal) and value.is_finite()):
        return str(value)
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if is_model(type(value)):
        options = {"by_alias": True, "round_trip": True}
        return _in_order(value.model_dump(mode="json", **options), value.model_dump(**options))
    if is_dataclass(type(value)):
        return _plain(_members(value))
    return value


def _members(record: Any) -> dict[str, Any]:
    if is_model(type(record)):
        return dict(record)
    return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}


def _origin(record: Any) -> Any:
    """To pydantic, Page[int] is another class than Page."""
    return getattr(record, "__pydantic_generic_metadata__", {}).get("origin") or type(record)


def _in_order(plain: Any, source: Any) -> Any:
    """Sorts what were sets, whose order differs between processes and would change the input."""
    if isinstance(plain, list) and isinstance(source, set | frozenset):
        return sorted(plain, key=repr)
    if isinstance(plain, list) and isinstance(source, list | tuple) and len(plain) == len(source):
        return list(map(_in_order, plain, source))
    if isinstance(plain, dict) and isinstance(source, dict) and len(plain) == len(source):
        return dict(zip(plain, map(_in_order, plain.values(), source.values()), strict=True))
    return plain


def survived(sent: Any, back: Any) -> bool:
    """Whether a value came back from the log with nothing lost but what JSON always loses."""
    if isinstance(sent, SCALARS):
        return bool(sent == back or sent == _plain(back))
    if isinstance(sent, dict):
        return (
            isinstance(back, dict)
            and survived(list(sent.values()), list(back.values()))
            and all(isinstance(key, SCALARS) or key in back for key in sent)
        )
    if isinstance(sent, list | tuple):
        alike = isinstance(back, list | tuple) and len(sent) == len(back)
        return alike and all(map(survived, sent, back))
    if is_model(type(sent)) or is_dataclass(type(sent)):
        return _origin(sent) is _origin(back) and survived(_members(sent), _members(back))
    # In the hour that a zone repeats, a time equals none in another zone.
    if isinstance(sent, date) and isinstance(back, date):
        return sent.isoformat() == back.isoformat()
    return bool(sent == back)
