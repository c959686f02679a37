"""A function's arguments and result, to and from the log, by its annotations."""

import collections.abc as abc
import inspect
from typing import Any

from ._dump import dump, survived
from ._hints import argument_hints, choices, parts, return_hint, union_of
from ._load import Loader, Mismatch
from ._values import as_stored
from .errors import Unstorable


def input_of(function: abc.Callable[..., Any], arguments: dict[str, Any], what: str) -> Any:
    """Raises Unstorable for an argument that is not JSON, unless the function would get it back."""
    input = {}
    for name, value in arguments.items():
        try:
            input[name] = as_stored(value, what)
        except Unstorable:
            input[name] = dump(value, what)
            if loss := _loss(argument_hints(function, [name])[name], name, value, input[name]):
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
    hints, loader = argument_hints(function, input), Loader(strict=strict, rounds=strict)
    return {name: loader.load(hints[name], value, name) for name, value in input.items()}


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


def result_hint(function: abc.Callable[..., Any], answers: tuple[type, ...]) -> Any:
    """The type of the stored value. The types in `answers` are not stored themselves."""
    hints = [each for hint in choices(return_hint(function)) for each in choices(_awaited(hint))]
    return union_of([hint for hint in hints if not _is_a(hint, answers)] or [Any])


def _awaited(hint: Any) -> Any:
    if not _is_a(hint, (abc.Awaitable,)):
        return hint
    arguments = parts(hint)[1]
    return arguments[-1] if arguments else Any


def _is_a(hint: Any, bases: tuple[type, ...]) -> bool:
    kind = parts(hint)[0]
    return isinstance(kind, type) and issubclass(kind, bases)


def refuses_none(hint: Any) -> bool:
    try:
        Loader(strict=True).load(hint, None, "the result")
    except Mismatch:
        return True
    return False


def result_of(hint: Any, value: Any) -> Any:
    """The call is done, so a value that does not fit is still given, as the log holds it."""
    return Loader(strict=False, restores=True).load(hint, value, "the result")
