"""Values that JSON lacks: how they are stored, and how they come back."""

import contextlib
import enum
import functools
import json
import sqlite3
from collections.abc import Awaitable
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Annotated, Any, Generic, Literal, NewType, TypedDict, TypeVar
from uuid import UUID, uuid4

import pytest
from models import Model, ask

import oncelog

T = TypeVar("T")
DAY, ID = date(2026, 3, 1), UUID(int=7)


class Speed(enum.Enum):
    SLOW = 1
    FAST = 2


class Color(str, enum.Enum):  # noqa: UP042
    RED = "red"


class Size(enum.StrEnum):
    SMALL = "small"


@dataclass(frozen=True)
class Receipt:
    amount: Decimal
    day: "date | None" = None


@dataclass
class Tree:
    span: tuple[int, int]
    counts: dict[int, Speed]
    children: "list[Tree]"


@dataclass
class Page(Generic[T]):
    items: list[T]


@dataclass
class Paid:
    kind: Literal["paid"] = "paid"


@dataclass
class Declined:
    kind: Literal["declined"] = "declined"


class Row(TypedDict):
    day: date


RECEIPT, STORED = Receipt(Decimal("9.90"), DAY), {"amount": "9.90", "day": "2026-03-01"}
LEAF = {"span": [3, 4], "counts": {}, "children": []}
NEW = [
    (datetime, datetime(2026, 3, 1, 9, 0, 0, 5, UTC), "2026-03-01T09:00:00.000005+00:00"),
    (datetime | date, DAY, "2026-03-01"),
    (date | datetime, datetime(2026, 3, 1), "2026-03-01T00:00:00"),
    (Annotated[Decimal, "Euros"], Decimal("0.10"), "0.10"),
    (NewType("Id", UUID), ID, str(ID)),
    (bytes, b"\xff\x00", "/wA="),
    (Speed, Speed.FAST, 2),
    (Size, Size.SMALL, "small"),
    (Page[Color], Page([Color.RED]), {"items": ["red"]}),
    (Literal[Speed.SLOW], Speed.SLOW, 1),
    ("list[Receipt | None]", [RECEIPT, None], [STORED, None]),
    (dict[UUID, Row], {ID: {"day": DAY}}, {str(ID): {"day": "2026-03-01"}}),
    (dict[Speed, int], {Speed.SLOW: 1}, {"1": 1}),
    (Page[Receipt], Page([RECEIPT]), {"items": [STORED]}),
    (Paid | Declined, Declined(), {"kind": "declined"}),
    (
        Tree,
        Tree((1, 2), {5: Speed.SLOW}, [Tree((3, 4), {}, [])]),
        {"span": [1, 2], "counts": {"5": 1}, "children": [LEAF]},
    ),
]
# JSON, whether or not it fits its annotation.
OLD = [
    (tuple[int, int], (1, 2), [1, 2]),
    (dict[int, str], {1: "a"}, {"1": "a"}),
    (int, "5", "5"),
    (int, 3.0, 3.0),
    (float, 3, 3),
    (date | str, "2026-03-01", "2026-03-01"),
    (Color | str, "red", "red"),
    (Receipt, None, None),
    (Receipt, {"total": 1}, {"total": 1}),
    ("NotImported", [1], [1]),
    ((int, str), (1, "a"), [1, "a"]),
]


def test_a_result_that_was_always_storable_names_the_same_step(log, run_id):
    def paint(color: Color) -> list[Color]:
        assert color is Color.RED
        return [color]

    for _ in range(2):
        with log.run(run_id) as run:
            [color] = run.call("paint", paint, color=Color.RED)
            assert f"mail-{color}" == "mail-red"


def echo_of(hint, seen):
    def echo(value: hint) -> hint:
        seen.append(value)
        return value

    return echo


def check_round_trip(log, run_id, hint, value, stored, back):
    seen = []
    for ends in (False, True, False):
        with log.run(run_id) as run:
            assert repr(run.call("c", echo_of(hint, seen), value=value)) == repr(back)
            if ends:
                run.end()
    assert repr(seen) == repr([back])
    call = log.get_call(run_id, "c")
    assert (call["input"], call.get("value")) == ({"value": stored}, stored)


@pytest.mark.parametrize(("hint", "value", "stored"), NEW)
def test_a_value_is_stored_as_json_and_comes_back(reader, run_id, hint, value, stored):
    check_round_trip(reader, run_id, hint, value, stored, value)


@pytest.mark.parametrize(("hint", "value", "stored"), OLD)
def test_json_comes_back_as_the_log_holds_it(reader, run_id, hint, value, stored):
    check_round_trip(reader, run_id, hint, value, stored, stored)


def test_annotations_change_neither_the_intent_nor_its_once(log, run_id):
    seen, once = [], lambda value: f"{run_id}:{value}"
    for hint in (Any, Color):
        with log.run(run_id) as run:
            tool = oncelog.tool(echo_of(hint, seen), once=once)
            assert run.call("c", tool, value=Color.RED) == "red"
    assert (len(seen), log.get_call(run_id, "c")["once"]) == (1, f"{run_id}:red")


@dataclass(frozen=True)
class Longer(Receipt):
    note: str = ""


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (Any, DAY),
        (date | str, DAY),
        (date, datetime(2026, 3, 1)),
        (dict[str, int], {ID: 1}),
        (Page, Page([DAY])),
        (Receipt, Longer(Decimal(1))),
        (Decimal, Decimal("NaN")),
        (dict[UUID, int], {ID: 1, str(ID): 2}),
        (set[int], {1}),
    ],
)
def test_an_argument_that_would_change_is_refused(reader, run_id, hint, value):
    def take(value: hint):
        pytest.fail("it ran")

    with reader.run(run_id) as run, pytest.raises(oncelog.Unstorable, match="call 'c'"):
        run.call("c", take, value=value)
    assert list(reader.calls(run_id)) == []


def test_the_ways_to_annotate_a_result(log, run_id):
    async def awaited() -> Receipt:
        return RECEIPT

    def awaitable() -> Awaitable[Receipt]:
        return awaited()

    def answer(text) -> "Receipt | oncelog.Done | oncelog.Failed":
        return oncelog.Done(RECEIPT, text)

    def only_done() -> oncelog.Done:
        return oncelog.Done({"value": 1})

    partial = oncelog.tool(functools.partial(answer, "Paid."), name="answer")
    with log.run(run_id) as run:
        for number, tool in enumerate([awaited, awaitable, partial]):
            assert run.call(f"c{number}", tool) == RECEIPT
        assert run.call("done", only_done) == {"value": 1}
        assert run.call("bare", lambda: RECEIPT) == STORED


def test_what_a_dataclass_computes_is_not_computed_anew(reader, run_id):
    @dataclass
    class Ticket:
        cents: int
        id: UUID = field(init=False, default_factory=uuid4)

        def __post_init__(self):
            self.cents += 1

    ticket = Ticket(1)

    def issue() -> Ticket:
        return ticket

    for _ in range(2):
        with reader.run(run_id) as run:
            assert run.call("issue", issue) == ticket
            with pytest.raises(oncelog.Unstorable, match="would not come back"):
                run.call("echo", echo_of(Ticket, []), value=ticket)


def test_a_probe_and_a_guard_get_and_give_such_values(reader, run_id):
    def find(day):
        assert day == DAY
        return oncelog.Guard(db).probe()

    @oncelog.tool(probe=find)
    def book(day: date) -> Receipt:
        with db:
            oncelog.Guard(db).once(lambda: Receipt(Decimal("9.90"), day))
        raise TimeoutError

    @oncelog.tool(probe=lambda: oncelog.Done(RECEIPT))
    def pay() -> Receipt:
        raise TimeoutError

    with contextlib.closing(sqlite3.connect(":memory:")) as db, reader.run(run_id) as run:
        oncelog.Guard(db).create_table()
        assert [run.call("book", book, day=DAY), run.call("pay", pay)] == [RECEIPT] * 2


def test_a_model_sends_and_reads_the_json(log, run_id):
    seen = []
    model = Model([("echo", {"value": STORED})], "Done.")
    with log.run(run_id) as run:
        ask(run, model, echo_of(Receipt, seen))
    assert seen == [RECEIPT]
    assert "2026-03-01" in json.dumps(model.results())


def test_their_schemas():
    def book(at: datetime, id: UUID, file: bytes, speed: Speed, page: Page[Receipt]):
        pass

    def record(required, **properties):
        closed = {"required": required, "additionalProperties": False}
        return {"type": "object", "properties": properties, **closed}

    receipt = record(
        ["amount"],
        amount={"type": "string", "pattern": r"^-?[0-9]+(\.[0-9]+)?$"},
        day={"anyOf": [{"type": "string", "format": "date"}, {"type": "null"}]},
    )
    assert oncelog.tool(book).definition()["input_schema"]["properties"] == {
        "at": {"type": "string", "format": "date-time"},
        "id": {"type": "string", "format": "uuid"},
        "file": {"type": "string", "contentEncoding": "base64"},
        "speed": {"type": "integer", "enum": [1, 2]},
        "page": record(["items"], items={"type": "array", "items": receipt}),
    }


@pytest.mark.extra
def test_type_aliases(reader, run_id):
    from typing_extensions import TypeAliasType

    many = TypeAliasType("Many", list[T], type_params=(T,))
    check_round_trip(reader, run_id, many[Receipt], [RECEIPT], [STORED], [RECEIPT])


@pytest.mark.extra
def test_pydantic_models(reader, run_id):
    import pydantic

    class Line(pydantic.BaseModel):
        amount: Decimal = pydantic.Field(alias="Amount")

    class Order(pydantic.BaseModel):
        lines: list[Line]
        tags: set[int]

    class Login(pydantic.BaseModel):
        password: pydantic.SecretStr

    with reader.run(run_id) as run, pytest.raises(oncelog.Unstorable, match="come back"):
        run.call("login", echo_of(Login, []), value=Login(password="secret"))
    order = Order(lines=[Line(Amount="9.90")], tags={8, 1})
    stored = {"lines": [{"Amount": "9.90"}], "tags": [1, 8]}
    check_round_trip(reader, run_id, Order, order, stored, Order(**stored))
    schema = oncelog.tool(echo_of(Order, [])).definition()["input_schema"]
    assert schema["properties"]["value"]["properties"]["lines"]["items"]["required"] == ["Amount"]
    assert "$defs" not in json.dumps(schema)
