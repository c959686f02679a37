"""JSON from the log as the values that an annotation names."""

import base64
import collections.abc as abc
import contextlib
import dataclasses
import enum
import functools
import operator
import reprlib
from datetime import date, datetime
from decimal import Decimal
from typing import Any, Literal, cast
from uuid import UUID

from ._dump import SCALARS, dump
from ._hints import UNIONS, Field, choices, fields_of, is_dataclass, is_model, is_typed_dict, parts
from ._values import decode, encode, same

LISTS = (list, abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable)
DICTS = (dict, abc.Mapping, abc.MutableMapping)

_JSON: dict[Any, tuple[str, tuple[type, ...]]] = {
    str: ("a string", (str,)),
    int: ("an integer", (int,)),
    float: ("a number", (int, float)),
    bool: ("true or false", (bool,)),
    type(None): ("null", (type(None),)),
}


def _decimal(value: Any) -> Decimal:
    if not (number := Decimal(str(value))).is_finite():
        raise ValueError(value)
    return number


TEXTS: dict[Any, tuple[str, abc.Callable[[Any], Any]]] = {
    datetime: ("a date and time in ISO 8601", datetime.fromisoformat),
    date: ("a date in ISO 8601", date.fromisoformat),
    Decimal: ("a decimal number", _decimal),
    UUID: ("a UUID", UUID),
    bytes: ("base64", functools.partial(base64.b64decode, validate=True)),
}


class Mismatch(TypeError):
    """A value does not fit its annotation."""


def is_as_named(hint: Any, value: Any) -> bool:
    """Whether it is plain at a glance that there is nothing to build or to check."""
    return hint is Any or (hint is type(value) and hint in (str, int, float, bool, dict, list))


def _expected(where: str, what: str, value: Any) -> Mismatch:
    return Mismatch(f"{where} must be {what}, not {reprlib.repr(value)}")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Loader:
    """Gives back the very object that it was given, wherever JSON is what the annotation names."""

    # Whether a part that does not fit raises Mismatch. Otherwise it stays as the log holds it.
    strict: bool
    # Whether 3.0 becomes 3 for an int. To JSON Schema it is an integer, and some models send it.
    rounds: bool = False
    # Whether a dataclass gets its stored fields back, whatever its constructor makes of them.
    restores: bool = False
    # Inside a dataclass, tuples and integer keys are restored too.
    in_record: bool = False
    # By a hint's id, since not every hint has a hash. An entry keeps its hint alive.
    known: dict[int, tuple[Any, dict[str, Field]]] = dataclasses.field(default_factory=dict)

    def load(self, hint: Any, value: Any, where: str) -> Any:
        if is_as_named(hint, value):
            return value
        try:
            return self._load(hint, value, where)
        except Mismatch:
            if self.strict:
                raise
        except RecursionError:
            if self.strict:
                raise Mismatch("a value is nested too deeply") from None
        return value

    def _load(self, hint: Any, value: Any, where: str) -> Any:
        kind, arguments = parts(hint)
        if kind in UNIONS:
            return self._union(choices(hint), value, where)
        if kind is Literal:
            return self._member(_choice(arguments, value, where), value)
        if not isinstance(kind, type):
            return value
        if kind in _JSON:
            return self._scalar(kind, value, where)
        if kind in TEXTS:
            return _parsed(kind, value, where)
        if issubclass(kind, enum.Flag):
            return self._member(_built(where, kind, self._scalar(int, value, where)), value)
        if issubclass(kind, enum.Enum):
            return self._member(_choice(list(kind), value, where), value)
        if is_model(kind):
            return _built(where, cast(Any, kind).model_validate_json, encode(value))
        if is_dataclass(kind) and not issubclass(kind, dict | list):
            return self._dataclass(kind, self._fields_of(hint), value, where)
        if is_typed_dict(kind):
            return self._fields(self._fields_of(hint), value, where)
        if kind in LISTS or kind is tuple:
            return self._list(kind, arguments, value, where)
        if kind in DICTS:
            return self._dict(arguments if len(arguments) == 2 else (Any, Any), value, where)
        return value

    def _member(self, member: Any, value: Any) -> Any:
        """A result of a (str, Enum) stays a string: its text may be in the name of a later step."""
        bare_result = self.restores and not self.in_record and isinstance(member, SCALARS)
        return value if bare_result and str(member) != str(value) else member

    def _fields_of(self, hint: Any) -> dict[str, Field]:
        if id(hint) not in self.known:
            self.known[id(hint)] = hint, fields_of(hint)
        return self.known[id(hint)][1]

    def _scalar(self, kind: type, value: Any, where: str) -> Any:
        if kind is int and isinstance(value, float) and value.is_integer():
            return int(value) if self.rounds or self.in_record else value
        what, kinds = _JSON[kind]
        if type(value) not in kinds:
            raise _expected(where, what, value)
        return value

    def _union(self, hints: list[Any], value: Any, where: str) -> Any:
        trial = dataclasses.replace(self, strict=True)
        fits, reasons = [], []
        for hint in hints:
            try:
                fits.append(trial.load(hint, value, where))
            except Mismatch as reason:
                reasons.append(str(reason))
            if fits and fits[-1] is value:
                return value
        if len(fits) > 1:  # As a day fits datetime, but is not what a datetime is stored as.
            fits = [fit for fit in fits if same(dump(fit, where), value)] or fits
        if fits:
            return fits[0]
        others = [hint for hint in hints if parts(hint)[0] is not type(None)]
        if len(others) == 1:
            return self.load(others[0], value, where)
        raise Mismatch("; or ".join(reasons))

    def _list(self, kind: type, hints: tuple[Any, ...], value: Any, where: str) -> Any:
        if not isinstance(value, list):
            raise _expected(where, "an array", value)
        if kind is not tuple or not hints or hints[-1] is ...:
            hints = (hints[0] if hints else Any,) * len(value)
        if len(hints) != len(value):
            raise _expected(where, f"an array of {len(hints)}", value)
        items = [self.load(hints[at], each, f"{where}[{at}]") for at, each in enumerate(value)]
        if kind is tuple and self.in_record:
            return tuple(items)
        return value if _untouched(items, value) else items

    def _dict(self, hints: tuple[Any, ...], value: Any, where: str) -> Any:
        if not isinstance(value, dict):
            raise _expected(where, "an object", value)
        loaded = {
            self._key(hints[0], key, where): self.load(hints[1], each, f"{where}[{key!r}]")
            for key, each in value.items()
        }
        if len(loaded) < len(value):
            raise Mismatch(f"{where} has the same key twice")
        untouched = _untouched(loaded, value) and _untouched(loaded.values(), value.values())
        return value if untouched else loaded

    def _key(self, hint: Any, key: str, where: str) -> Any:
        """JSON has turned a key such as 7 into a string."""
        trial, where = dataclasses.replace(self, strict=True), f"a key of {where}"
        with contextlib.suppress(Mismatch):
            return trial.load(hint, key, where)
        with contextlib.suppress(Mismatch, ValueError):
            loaded = trial.load(hint, decode(key), where)
            if isinstance(loaded, abc.Hashable):
                return loaded if self.in_record or isinstance(loaded, enum.Enum) else key
        return self.load(hint, key, where)

    def _fields(self, fields: dict[str, Field], value: Any, where: str) -> Any:
        if not isinstance(value, dict):
            raise _expected(where, "an object", value)
        for name, field in fields.items():
            if field.required and name not in value:
                raise Mismatch(f"{where} lacks {name!r}")
        loaded = {
            name: self.load(fields[name].hint, each, f"{where}.{name}") if name in fields else each
            for name, each in value.items()
        }
        return value if _untouched(loaded.values(), value.values()) else loaded

    def _dataclass(self, kind: type, fields: dict[str, Field], value: Any, where: str) -> Any:
        members = dataclasses.replace(self, in_record=True)._fields(fields, value, where)
        for name in members:
            if name not in fields:
                raise Mismatch(f"{where} has no field {name!r}")
        taken = {name: each for name, each in members.items() if fields[name].init}
        record = _built(where, functools.partial(kind, **taken))
        if self.restores:
            for name, each in members.items():
                object.__setattr__(record, name, each)
        return record


def _untouched(loaded: abc.Iterable[Any], stored: abc.Iterable[Any]) -> bool:
    return all(map(operator.is_, loaded, stored))


def _parsed(kind: type, value: Any, where: str) -> Any:
    what, parse = TEXTS[kind]
    if isinstance(value, str) or kind is Decimal:
        with contextlib.suppress(ValueError, ArithmeticError):
            return parse(value)
    raise _expected(where, what, value)


def _choice(options: abc.Sequence[Any], value: Any, where: str) -> Any:
    stored = _built(where, dump, list(options), "its choices")
    for option, form in zip(options, stored, strict=True):
        if same(form, value):
            return value if type(option) is type(value) else option
    raise _expected(where, f"one of {encode(stored).decode()}", value)


def _built(where: str, build: abc.Callable[..., Any], *arguments: Any) -> Any:
    """A class of the user's may refuse a value with any error."""
    try:
        return build(*arguments)
    except Exception as error:
        raise Mismatch(f"{where} is not valid: {error}") from None
