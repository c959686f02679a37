"""What annotations say. One that cannot be resolved says nothing, and counts as Any."""

import dataclasses
import functools
import inspect
import sys
import types
import typing
import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")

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


class Resolver:
    """Looks up the names in annotations."""

    def __init__(self) -> None:
        # False once a name was missing. It may be defined later, so the outcome is not to be kept.
        self.complete = True

    def resolved(self, hint: Any, owner: Any, /, **more: Any) -> Any:
        if hint is inspect.Parameter.empty:
            return Any
        holder: Any = types.SimpleNamespace(__annotations__={"hint": hint})
        names = _names_of(owner) | more if more else _names_of(owner)
        try:
            # With locals of its own, typing does not reuse what a name meant in another module.
            hint = typing.get_type_hints(holder, names, {}, include_extras=True)["hint"]
            union_of([hint, bare(hint)])  # Raises for what is no type, such as (int, str).
        except Exception:
            self.complete = False
            return Any
        return hint


class Kept(Generic[T]):
    """What has been read from the annotations of a function or a class, as long as that lives."""

    def __init__(self, read: Callable[[Any, Resolver], T]) -> None:
        self._read = read
        self._known: weakref.WeakKeyDictionary[Any, T] = weakref.WeakKeyDictionary()
        # A bound method is a new object each time, so these are known by their functions.
        self._methods: weakref.WeakKeyDictionary[Any, T] = weakref.WeakKeyDictionary()

    def __call__(self, owner: Any) -> T:
        known, key = self._known, owner
        if type(owner) is types.MethodType:
            known, key = self._methods, owner.__func__
        if not isinstance(key, (types.FunctionType, functools.partial, type)):
            return self._read(owner, Resolver())  # It may have no hash, or equal another.
        if (found := known.get(key)) is None:
            resolver = Resolver()
            found = self._read(owner, resolver)
            if resolver.complete:
                known[key] = found
        return found


def _names_of(function: Any) -> dict[str, Any]:
    function = inspect.unwrap(function)
    if isinstance(function, functools.partial):
        return _names_of(function.func)
    module = sys.modules.get(getattr(function, "__module__", ""))
    return getattr(function, "__globals__", vars(module) if module else {})


@Kept
def argument_hints(function: Any, resolver: Resolver) -> tuple[dict[str, Any], Any]:
    """The annotation of each parameter, and the one that any other keyword meets."""
    hints, rest = {}, Any
    for name, parameter in inspect.signature(function).parameters.items():
        hint = resolver.resolved(parameter.annotation, function)
        if parameter.kind is parameter.VAR_KEYWORD:
            rest = hint
        elif parameter.kind is not parameter.VAR_POSITIONAL:
            hints[name] = _or_none(hint, parameter.default)
    return hints, rest


def return_hint(function: Callable[..., Any], resolver: Resolver) -> Any:
    try:
        annotation = inspect.signature(function).return_annotation
    except ValueError:  # Some built-in functions have no signature.
        return Any
    return resolver.resolved(annotation, function)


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


@Kept
def _declared(kind: Any, resolver: Resolver) -> dict[str, Field]:
    hints = {}
    for base in reversed(kind.__mro__):
        for name, hint in inspect.get_annotations(base).items():
            hints[name] = resolver.resolved(hint, base, **{base.__name__: base})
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
