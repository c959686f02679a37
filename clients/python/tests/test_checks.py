"""What a model or an approver sends must fit the tool's annotations."""

import enum
import json
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Literal, NotRequired, TypedDict
from uuid import UUID

import pytest
from harness import BINARY, environment
from models import Model, ask

import oncelog


class Speed(enum.Enum):
    SLOW = 1


class Place(TypedDict):
    city: str
    floor: NotRequired[int]


@dataclass
class Line:
    cents: int

    def __post_init__(self):
        if self.cents < 0:
            raise ValueError("no negative amounts")


def taking(hint, seen, **options):
    def take(value: hint):
        seen.append(value)

    return oncelog.tool(take, **options)


@pytest.mark.parametrize(
    ("hint", "value", "why"),
    [
        (int, "five", "take: value must be an integer, not 'five'"),
        (int, "5", "an integer"),
        (int, True, "an integer"),
        (int, 5.7, "an integer"),
        (int, None, "an integer"),
        (str, 5, "a string"),
        (bool, "false", "true or false"),
        (float | None, "1", "a number"),
        (int | str, [], "an integer, not []; or value must be a string"),
        (Sequence[str], "abc", "an array"),
        (list[int], [1, "2"], "value[1] must be"),
        (tuple[int, int], [1], "an array of 2"),
        (dict[str, int], {"a": "b"}, "value['a'] must be"),
        (Literal["a"], "b", "one of"),
        (Speed, True, "one of [1]"),
        (Place, {"floor": 1}, "lacks 'city'"),
        (date, "tomorrow", "ISO 8601"),
        (Decimal, "NaN", "a decimal"),
        (Decimal, True, "a decimal"),
        (UUID, 7, "a UUID"),
        (bytes, "?", "base64"),
        (Line, {"cents": 1, "tip": 1}, "no field 'tip'"),
        (Line | None, {"cents": "five"}, "value.cents must be"),
        (Line, {"cents": -1}, "no negative amounts"),
    ],
)
def test_a_model_reads_why_its_arguments_do_not_fit(reader, run_id, hint, value, why):
    seen, model = [], Model([("take", {"value": value})], "Sorry.")
    with reader.run(run_id) as run:
        assert ask(run, model, taking(hint, seen)) == "Sorry."
    [call] = reader.calls(run_id)
    assert (seen, call["state"], call["attempt"]) == ([], "cancelled", 0)
    assert why in json.dumps(model.results())


def test_what_fits_runs(log, run_id):
    def pay(cents: int, rate: float, fee: Decimal, to: Place, free, note: str = None):  # noqa: RUF013
        return repr([cents, rate, fee, to, free, note])

    sent = {"cents": 5.0, "rate": 2, "fee": 0.1, "to": {"city": "Oslo"}, "free": [], "note": None}
    with log.run(run_id) as run:
        ask(run, Model([("pay", sent)], "Done."), pay)
    [call] = log.calls(run_id)
    assert call["content"] == "[5, 2, Decimal('0.1'), {'city': 'Oslo'}, [], None]"


def test_an_approvers_change_to_a_step(log, server, run_id):
    seen = []
    tool = taking(Line, seen, approval=True)
    with log.run(run_id) as run:
        for name, cents in [("good", 5), ("bad", "five")]:
            with pytest.raises(oncelog.AwaitingApproval):
                run.call(name, tool, value=Line(9))
            log.approve(run_id, name, input={"value": {"cents": cents}})
        run.call("good", tool, value=Line(9))
        with pytest.raises(oncelog.AwaitingApproval, match="cents must be an integer"):
            run.call("bad", tool, value=Line(9))
    assert (seen, log.get_call(run_id, "bad")["state"]) == ([Line(5)], "awaiting_approval")
    command = [BINARY, "settle", run_id, "bad", "cancelled"]
    subprocess.run(command, env=environment(ONCELOG_URL=server.url), check=True)
    with log.run(run_id) as run, pytest.raises(oncelog.Cancelled):
        run.call("bad", tool, value=Line(9))


def test_an_approvers_change_to_a_models_call(log, run_id):
    seen, model = [], Model([("take", {"value": 9})], "Sorry.")
    tool = taking(int, seen, approval=True)
    with log.run(run_id) as run:
        with pytest.raises(oncelog.AwaitingApproval) as raised:
            ask(run, model, tool)
        log.approve(run_id, raised.value.call["call"], input={"value": "five"})
        with pytest.raises(oncelog.AwaitingApproval, match="value must be an integer"):
            ask(run, model, tool)
        log.refuse(run_id, raised.value.call["call"])
        assert ask(run, model, tool) == "Sorry."
    assert (seen, [call["state"] for call in log.calls(run_id)]) == ([], ["cancelled"])


def test_an_approvers_change_to_a_childs_task(log, run_id):
    research = oncelog.sub_agent("research", "Looks.", approval=True)
    with log.run(run_id) as run:
        with pytest.raises(oncelog.AwaitingApproval):
            run.call("look", research, task="Why?")
        log.approve(run_id, "look", input={"task": 5})
        with pytest.raises(oncelog.AwaitingApproval, match="task must be a string"):
            run.call("look", research, task="Why?")
    assert log.get_call(run_id, "look")["state"] == "awaiting_approval"


@pytest.mark.extra
def test_a_pydantic_model_applies_its_own_rules(reader, run_id):
    import pydantic

    class Refund(pydantic.BaseModel):
        cents: pydantic.PositiveInt

    seen, model = [], Model([("take", {"value": {"cents": n}}) for n in ("five", 0, 5)], "Done.")
    with reader.run(run_id) as run:
        ask(run, model, taking(Refund, seen))
    assert seen == [Refund(cents=5)]
    assert [call["state"] for call in reader.calls(run_id)] == ["cancelled", "cancelled", "done"]
