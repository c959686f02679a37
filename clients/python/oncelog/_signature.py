"""A function's arguments and result, to and from the log, by its annotations."""

import collections.abc as abc
import inspect
from typing import Any, NamedTuple

from ._dump import dump, survived
from ._hints import Kept, Resolver, argument_hints, choices, parts, return_hint, union_of
from ._load import Loader, Mismatch, is_as_named
from ._values import as_stored
from .errors import Unstorable

_FITTING_MAX = 16


def input_of(function: abc.Callable[..., Any], arguments: dict[str, Any], what: str) -> Any:
    """Raises Unstorable for an argument that is not JSON, unless the function would get it back."""
    input = {}
    for name, value in arguments.items():
        try:
            input[name] = as_stored(value, what)
        except Unstorable:
            input[name] = dump(value, what)
            hints, rest = argument_hints(function)
            if loss := _loss(hints.get(name, rest), name, value, input[name]):
                raise Unstorable(f"{what} cannot be stored: {loss}") from None
    return input


def _loss(hint: Any, name: str, value: Any, stored: Any) -> str | None:
    try:
        if survived(value, Loader(strict=True).load(hint, stored, name)):
            return None
    except Mismatch as mismatch:
        return str(mismatch)
    return f"{name} would not come back from JSON as it is. Does its annotation name its type?"


def arguments_of(
    function: abc.Callable[..., Any], input: dict[str, Any], *, strict: bool = False
) -> dict[str, Any]:
    """With `strict`, a value that does not fit its annotation raises Mismatch."""
    hints, rest = argument_hints(function)
    if all(is_as_named(hints.get(name, rest), value) for name, value in input.items()):
        return dict(input)
    loader = Loader(strict=strict, rounds=strict)
    return {name: loader.load(hints.get(name, rest), value, name) for name, value in input.items()}


@Kept
def _keywords(function: Any, _: Resolver) -> tuple[inspect.Signature, set[tuple[str, ...]]]:
    """Its signature, and some lists of keywords that have been found to fit it."""
    return inspect.signature(function), set()


def check_keywords(function: abc.Callable[..., Any], arguments: dict[str, Any]) -> None:
    """Raises TypeError unless the function can be called with these."""
    signature, fitting = _keywords(function)
    if (names := tuple(arguments)) not in fitting:
        signature.bind(**arguments)
        if len(fitting) < _FITTING_MAX:
            fitting.add(names)


def parameters_of(function: abc.Callable[..., Any]) -> dict[str, inspect.Parameter] | None:
    """Those that it takes by name. None if it takes any."""
    found = inspect.signature(function).parameters
    if any(each.kind is each.VAR_KEYWORD for each in found.values()):
        return None
    return {name: each for name, each in found.items() if each.kind is not each.VAR_POSITIONAL}


def arguments_for(
    rule: abc.Callable[..., Any], function: abc.Callable[..., Any], input: dict[str, Any]
) -> dict[str, Any]:
    """The arguments that `function` would get, its defaults too, as far as `rule` names them."""
    parameters = inspect.signature(function).parameters.values()
    arguments = {each.name: each.default for each in parameters if each.default is not each.empty}
    arguments |= arguments_of(function, input)
    named = parameters_of(rule)
    return {name: value for name, value in arguments.items() if named is None or name in named}


class Returns(NamedTuple):
    # The type of the stored value.
    hint: Any
    refuses_none: bool


def returns(
    function: abc.Callable[..., Any], resolver: Resolver, answers: tuple[type, ...]
) -> Returns:
    """The types in `answers` are not stored themselves."""
    declared = choices(return_hint(function, resolver))
    hints = [each for hint in declared for each in choices(_awaited(hint))]
    hint = union_of([hint for hint in hints if not _is_a(hint, answers)] or [Any])
    return Returns(hint, _refuses_none(hint))


def _awaited(hint: Any) -> Any:
    if not _is_a(hint, (abc.Awaitable,)):
        return hint
    arguments = parts(hint)[1]
    return arguments[-1] if arguments else Any


def _is_a(hint: Any, bases: tuple[type, ...]) -> bool:
    kind = parts(hint)[0]
    return isinstance(kind, type) and issubclass(kind, bases)


def _refuses_none(hint: Any) -> bool:
    try:
        Loader(strict=True).load(hint, None, "the result")
    except Mismatch:
        return True
    return False


def result_of(hint: Any, value: Any) -> Any:
    """The call is done, so a value that does not fit is still given, as the log holds it."""
    if is_as_named(hint, value):
        return value
    return Loader(strict=False, restores=True).load(hint, value, "the result")
