"""Values as parts that are named by their content, so that a thread stores each only once.

A part is one of:
  ["value", TYPE, BASE64]   as LangGraph's serializer wrote it
  ["list", START, [NAME]]   the list named START, if any, and then these items
  ["dict", {KEY: NAME}]
  ["send", NODE, NAME]      a Send, which often carries the whole state
"""

import base64
import hashlib
from collections.abc import Mapping
from typing import Any, TypeAlias

from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.types import Send

from .._values import encode

Part: TypeAlias = list[Any]


def name_of(*content: Any) -> str:
    return hashlib.sha256(encode(content)).hexdigest()[:32]


def dump(serde: SerializerProtocol, value: Any) -> list[str]:
    kind, data = serde.dumps_typed(value)
    return [kind, base64.b64encode(data).decode()]


def load(serde: SerializerProtocol, dumped: list[str]) -> Any:
    return serde.loads_typed((dumped[0], base64.b64decode(dumped[1])))


class Packer:
    """Gathers in `new` the parts that `stored` lacks."""

    def __init__(self, serde: SerializerProtocol, stored: Mapping[str, Part]) -> None:
        self._serde = serde
        self._stored = stored
        self.new: dict[str, Part] = {}

    def pack(self, value: Any) -> str:
        # A number is smaller than its name.
        if type(value) is list and not all(isinstance(item, int | float) for item in value):
            return self._pack_list([self.pack(item) for item in value])
        part: Part
        if type(value) is Send:
            part = ["send", value.node, self.pack(value.arg)]
        elif (
            type(value) is dict
            and all(type(key) is str for key in value)
            and any(type(item) in (list, dict) for item in value.values())
        ):
            part = ["dict", {key: self.pack(item) for key, item in value.items()}]
        else:
            part = ["value", *dump(self._serde, value)]
        name = name_of(part)
        if not self._has(name):
            self.new[name] = part
        return name

    def _pack_list(self, items: list[str]) -> str:
        name, start, kept = "", None, 0
        for length, item in enumerate(items, 1):
            name = name_of(name, item)
            if self._has(name):
                start, kept = name, length
        if kept < len(items):
            self.new[name] = ["list", start, items[kept:]]
        return name

    def _has(self, name: str) -> bool:
        return name in self._stored or name in self.new


def unpack(serde: SerializerProtocol, parts: Mapping[str, Part], name: str) -> Any:
    kind, *fields = parts[name]
    if kind == "value":
        return load(serde, fields)
    if kind == "dict":
        return {key: unpack(serde, parts, item) for key, item in fields[0].items()}
    if kind == "send":
        return Send(fields[0], unpack(serde, parts, fields[1]))
    pieces = []
    while name:
        _, name, items = parts[name]
        pieces.append(items)
    return [unpack(serde, parts, item) for items in reversed(pieces) for item in items]
