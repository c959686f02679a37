"""Python values as JSON, and back."""

import json
import sys
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from ._masking import mask
from .errors import Unstorable

# Stands in the log for the value of a call that happened, but returned what cannot be stored.
_MARKER = "oncelog:unstorable"
# Python's own limit: a longer integer takes quadratic time to read.
_DIGITS_MAX = 4300
_ENCODER = json.JSONEncoder(allow_nan=False, ensure_ascii=False, separators=(",", ":"))
_SORTING_ENCODER = json.JSONEncoder(sort_keys=True, default=str, check_circular=False)


def encode(value: Any) -> bytes:
    try:
        text = _ENCODER.encode(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise Unstorable(str(error)) from error
    # UTF-8 cannot hold a lone surrogate, and Python's escape for one is also JSON's.
    return text.encode(errors="backslashreplace")


def sorted_text(value: Any) -> str:
    """The same for values from the log that differ only in the order of their keys."""
    return _SORTING_ENCODER.encode(value)


def _integer(digits: str) -> int | Decimal:
    return int(digits) if len(digits.lstrip("-")) <= _DIGITS_MAX else Decimal(digits)


def decode(text: bytes | str, parse_float: Callable[[str], float] | None = None) -> Any:
    text = text if isinstance(text, str) else text.decode(errors="surrogatepass")
    if sys.get_int_max_str_digits() == _DIGITS_MAX:
        try:
            return json.loads(text, parse_float=parse_float)
        except ValueError:
            pass  # A long integer is rare, and looking out for one is slow.
    return json.loads(text, parse_float=parse_float, parse_int=_integer)


def copied(value: Any) -> Any:
    """A copy of JSON, for code that may change it."""
    if type(value) is dict:
        return {name: copied(each) for name, each in value.items()}
    return [copied(each) for each in value] if type(value) is list else value


def first_list(reply: str) -> list[str]:
    """The exact text of each item of the first list in a reply, which has no white space."""
    items, start = [], reply.index("[") + 1
    decoder = json.JSONDecoder(parse_int=str)
    while reply[start] != "]":
        end = decoder.raw_decode(reply, start)[1]
        items.append(reply[start:end])
        start = end + (reply[end] == ",")
    return items


def member_text(object: str, name: str) -> str:
    """The exact text of a member's value, in an object that has it and has no white space."""
    decoder, end = json.JSONDecoder(parse_int=str), 0
    while True:
        key, colon = decoder.raw_decode(object, end + 1)
        end = decoder.raw_decode(object, colon + 1)[1]
        if key == name:
            return object[colon + 1 : end]


def as_stored(value: Any, what: str) -> Any:
    """A copy of `value` as the log would give it back."""
    kind = type(value)
    if (kind is str and value.isascii()) or (kind is int and value.bit_length() <= 64):
        return value
    try:
        return decode(encode(value))
    except Unstorable as error:
        raise Unstorable(f"{what} cannot be stored as JSON: {error}") from None


def same(left: Any, right: Any) -> bool:
    """Equality of JSON values, where true is not 1."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same(left[key], right[key]) for key in left)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(same, left, right))
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)


def marker(reason: str) -> dict[str, str]:
    return {_MARKER: mask(reason)}


def is_marker(value: Any) -> bool:
    return isinstance(value, dict) and len(value) == 1 and _MARKER in value


def unless_marker(value: Any, what: str, advice: str = "") -> Any:
    if is_marker(value):
        reason = value[_MARKER]
        raise Unstorable(f"{what} is done, but its value could not be stored: {reason}{advice}")
    return value


def given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
