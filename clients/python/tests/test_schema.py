import pathlib
from typing import Annotated, Literal, NotRequired, TypedDict

import pytest

import oncelog


class Place(TypedDict):
    city: str
    floor: "NotRequired[int]"


def test_a_schema_comes_from_the_signature():
    @oncelog.tool(repeat="keyed", key_ttl_ms=5)
    def ship(
        to: Place,
        items: "list[str]",
        speed: Literal["slow", "fast"],
        note,
        weight: Annotated[float | None, "In kg"] = None,
        flags: dict[str, bool] | None = None,
    ):
        """Ships a parcel."""

    place = {"city": {"type": "string"}, "floor": {"type": "integer"}}
    flags = {"type": "object", "additionalProperties": {"type": "boolean"}}
    assert ship.definition() == {
        "name": "ship",
        "description": "Ships a parcel.",
        "repeat": "keyed",
        "key_ttl_ms": 5,
        "input_schema": {
            "type": "object",
            "properties": {
                "to": {"type": "object", "properties": place, "required": ["city"]},
                "items": {"type": "array", "items": {"type": "string"}},
                "speed": {"type": "string", "enum": ["slow", "fast"]},
                "note": {},
                "weight": {"anyOf": [{"type": "number"}, {"type": "null"}], "description": "In kg"},
                "flags": {"anyOf": [flags, {"type": "null"}]},
            },
            "required": ["to", "items", "speed", "note"],
            "additionalProperties": False,
        },
    }


def test_a_type_that_json_lacks_is_named():
    def book(file: pathlib.Path):
        pass

    with pytest.raises(TypeError, match=r"'file'.*input_schema"):
        oncelog.tool(book).definition()
    stated = {"type": "object"}
    assert oncelog.tool(book, input_schema=stated).definition()["input_schema"] == stated
