"""A result that could not be stored is refused before the tool can have an effect."""

import asyncio
import enum
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator, Mapping
from dataclasses import InitVar, dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal, NamedTuple, NoReturn, Protocol, TypedDict, TypeVar

import pytest
from models import Model, ask

import oncelog


@dataclass
class Export:
    file: "Path | None"


@dataclass
class Signed:
    secret: InitVar[str]


@dataclass
class Paid:
    id: int


@dataclass
class Declined:
    id: int


class Wait(enum.Enum):
    LONG = timedelta(days=1)


class Tags(TypedDict):
    tags: set[str]


class Pair(NamedTuple):
    left: int


class Named(Protocol):
    def keys(self): ...


class Refusal(oncelog.Failed):
    pass


def returning(hint):
    def make() -> hint:
        pytest.fail("it ran")

    return make


@pytest.mark.parametrize(
    ("hint", "why"),
    [
        (Path, "Path has no form"),
        ("list[Path] | None", "Path has no form"),
        (Awaitable[Export], "Path has no form"),
        (dict[str, Tags], "set has no form"),
        (Iterator[int], "Iterator has no form"),
        (Callable[[], int], "Callable has no form"),
        (dict[tuple[int, int], int], "tuple cannot be a key"),
        (Wait, "members of Wait"),
        (Signed, "cannot be built"),
        (Paid | Declined, "Paid and Declined look the same"),
    ],
)
def test_it_is_refused_when_the_tool_is_defined(hint, why):
    with pytest.raises(TypeError, match=f"result of make cannot be stored.*{why}"):
        oncelog.tool(returning(hint))


@pytest.mark.parametrize(
    "hint",
    [
        *(None, Any, object, NoReturn, TypeVar("T"), "NotImported", Literal["a"], bool),
        *(dict, Mapping[str, Any], Iterable[int], tuple[int, ...], Counter[str], Pair, Named),
        *(oncelog.Done, Paid | Refusal, Awaitable, asyncio.Task[int], Coroutine[Any, Any, None]),
    ],
)
def test_what_may_be_stored_passes(hint):
    assert oncelog.tool(returning(hint)).name == "make"


def test_a_bare_function_is_refused_before_anything_is_written(log, run_id):
    with log.run(run_id) as run:
        version = log.get_run(run_id)["version"]
        with pytest.raises(TypeError, match="cannot be stored"):
            run.call("c", returning(Path))
        with pytest.raises(TypeError, match="cannot be stored"):
            ask(run, Model(), returning(Path))
        assert log.get_run(run_id)["version"] == version


@pytest.mark.extra
def test_pydantic_models_are_refused_for_the_same_reasons():
    import pydantic

    class Job(pydantic.BaseModel, arbitrary_types_allowed=True):
        lock: asyncio.Lock

    with pytest.raises(TypeError, match="a field of Job"):
        oncelog.tool(returning(Job))
    sent, lost = (pydantic.create_model(name, id=(int, ...)) for name in ("Sent", "Lost"))
    with pytest.raises(TypeError, match="Sent and Lost look the same"):
        oncelog.tool(returning(sent | lost))
