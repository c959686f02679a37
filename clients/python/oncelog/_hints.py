"""What annotations say. One that cannot be resolved says nothing, and counts as Any."""

import dataclasses
import functools
import inspect
import sys
import types
import typing
from collections.abc import Callable, Iterable
from typing import Any

UNIONS = (typing.Union, types.UnionType)


@dataclasses.dataclass(frozen=True)
class Field:
    hint: Any
    required: bool
    # False for a field of a dataclass that its constructor does not take.
    init: bool = True


def is_model(kind: Any) -> bool:
    """A model of pydantic 2, which this package does not import."""
    return isinstance(kind, type) and hasattr(kind, "model_validate_json")


def is_dataclass(kind: Any) -> bool:
    return isinstance(kind, type) and dataclasses.is_dataclass(kind)


def is_typed_dict(kind: Any) -> bool:
    """Also that of typing_extensions, which typing.is_typeddict misses."""
    return isinstance(kind, type) and hasattr(kind, "__required_keys__")


def bare(hint: Any) -> Any:
    """Without the wrappers that do not change which values fit."""
    if typing.get_origin(hint) in (
        typing.Annotated,
        typing.Required,
        typing.NotRequired,
        typing.Final,
    ):
        return bare(typing.get_args(hint)[0])
    if isinstance(hint, typing.NewType):
        return bare(hint.__supertype__)
    if type(alias := typing.get_origin(hint) or hint).__name__ == "TypeAliasType":
        bound = dict(zip(alias.__type_params__, typing.get_args(hint), strict=False))
        try:
            return bare(_filled(alias.__value__, bound) if bound else alias.__value__)
        except NameError:
            return Any
    return type(None) if hint is None else hint


def parts(hint: Any) -> tuple[Any, tuple[Any, ...]]:
    """For list[int], list and (int,)."""
    hint = bare(hint)
    return typing.get_origin(hint) or hint, typing.get_args(hint)


def choices(hint: Any) -> list[Any]:
    """The members of a union, or else the hint alone."""
    kind, arguments = parts(hint)
    return [each for one in arguments for each in choices(one)] if kind in UNIONS else [hint]


def _resolved(hint: Any, names: dict[str, Any]) -> Any:
    if hint is inspect.Parameter.empty:
        return Any
    holder: Any = types.SimpleNamespace(__annotations__={"hint": hint})
    try:
        # With locals of its own, typing does not reuse what a name meant in another module.
        hint = typing.get_type_hints(holder, names, {}, include_extras=True)["hint"]
        union_of([hint, bare(hint)])  # Raises for what is no type, such as (int, str).
    except Exception:
        return Any
    return hint


def _names_of(function: Any) -> dict[str, Any]:
    function = inspect.unwrap(function)
    if isinstance(function, functools.partial):
        return _names_of(function.func)
    module = sys.modules.get(getattr(function, "__module__", ""))
    return getattr(function, "__globals__", vars(module) if module else {})


def argument_hints(function: Callable[..., Any], names: Iterable[str]) -> dict[str, Any]:
    """The annotation that each of these keyword arguments meets."""
    hints, rest, scope = {}, Any, _names_of(function)
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            rest = _resolved(parameter.annotation, scope)
        elif parameter.kind is not parameter.VAR_POSITIONAL:
            hints[name] = _or_none(_resolved(parameter.annotation, scope), parameter.default)
    return {name: hints.get(name, rest) for name in names}


def return_hint(function: Callable[..., Any]) -> Any:
    try:
        annotation = inspect.signature(function).return_annotation
    except ValueError:  # Some built-in functions have no signature.
        return Any
    return _resolved(annotation, _names_of(function))


def union_of(hints: list[Any]) -> Any:
    union: Any = typing.Union
    return union[tuple(hints)]


def _or_none(hint: Any, default: Any) -> Any:
    """`note: str = None` takes None."""
    return union_of([hint, None]) if default is None else hint


def fields_of(hint: Any) -> dict[str, Field]:
    """The fields of a dataclass or a TypedDict, with a generic one's arguments filled in."""
    kind, arguments = parts(hint)
    bound = dict(zip(getattr(kind, "__parameters__", ()), arguments, strict=False))
    return {
        name: dataclasses.replace(field, hint=_filled(field.hint, bound)) if bound else field
        for name, field in _declared(kind).items()
    }


def _filled(hint: Any, bound: dict[Any, Any]) -> Any:
    if isinstance(hint, typing.TypeVar):
        return bound.get(hint, Any)
    variables = getattr(hint, "__parameters__", ()) if typing.get_origin(hint) else ()
    return hint[tuple(bound.get(each, Any) for each in variables)] if variables else hint


def _declared(kind: Any) -> dict[str, Field]:
    hints = {}
    for base in reversed(kind.__mro__):
        for name, hint in inspect.get_annotations(base).items():
            hints[name] = _resolved(hint, _names_of(base) | {base.__name__: base})
    if is_typed_dict(kind):
        return {name: Field(hint, _is_required(kind, name, hint)) for name, hint in hints.items()}
    return {
        field.name: Field(
            _or_none(hints.get(field.name, Any), field.default),
            field.init and field.default is field.default_factory is dataclasses.MISSING,
            field.init,
        )
        for field in dataclasses.fields(kind)
    }


def _is_required(owner: Any, name: str, hint: Any) -> bool:
    # __required_keys__ misses these marks where annotations are strings.
    mark: object = typing.get_origin(hint)
    if mark in (typing.Required, typing.NotRequired):
        return mark is typing.Required
    return name in owner.__required_keys__
