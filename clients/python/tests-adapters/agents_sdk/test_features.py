"""The client's probes, typed values and streams, through the adapter."""

import asyncio
import dataclasses
import datetime
from decimal import Decimal

import pydantic
import pytest
from agents import Usage, function_tool
from harness import shown, wait_for
from openai.types import responses
from scripted import Scripted, agent_of, both_ways, call, say, seen

import oncelog
from oncelog.openai_agents import rules

DAY = datetime.date(2026, 3, 1)


@dataclasses.dataclass
class Receipt:
    amount: Decimal
    day: datetime.date


class Order(pydantic.BaseModel):
    cents: int


@both_ways
@pytest.mark.parametrize("value", [Receipt(Decimal("9.90"), DAY), Order(cents=5), DAY])
def test_an_output_comes_back_as_its_type(go, made, value, streamed):
    @rules(returns=type(value))
    @function_tool
    def pay():
        made.append("pay")
        return value

    for _ in range(2):
        agent = agent_of([pay], [call("pay")])
        result = go(agent, streamed=streamed)
        assert result.new_items[1].output == value
        assert result.to_input_list()[2]["output"] == str(value)
    assert made == ["pay"]


def test_a_type_that_cannot_be_stored_is_refused_at_once():
    with pytest.raises(TypeError, match="Event"):
        rules(returns=asyncio.Event)


def test_a_probe_and_a_rule_get_the_types_that_they_name(go, made, reader, run_id):
    asked = []

    def find(day: datetime.date, order):
        asked.append((day, order))
        return oncelog.Done(Receipt(Decimal("9.90"), day))

    def dear(order: Order, day):
        asked.append((day, order))
        return order.cents > 100

    @rules(probe=find, approval=dear, returns=Receipt)
    @function_tool
    def pay(day: datetime.date, order: Order) -> Receipt:
        made.append("pay")
        raise TimeoutError

    agent = agent_of([pay], [call("pay", day="2026-03-01", order={"cents": 5})])
    assert go(agent).new_items[1].output == Receipt(Decimal("9.90"), DAY)
    assert (made, asked) == (["pay"], [("2026-03-01", Order(cents=5)), (DAY, {"cents": 5})])
    assert next(reader.calls(run_id))["value"] == {"amount": "9.90", "day": "2026-03-01"}


def test_a_quiet_absence_lets_an_unsafe_tool_be_retried(go, made):
    @rules(probe=lambda: oncelog.Absent(), quiet_after_ms=20, retry=oncelog.Retry(first_ms=1))
    @function_tool
    def pay() -> str:
        if oncelog.current().attempt == 1:
            raise TimeoutError
        made.append("pay")
        return "Paid."

    go(agent := agent_of([pay], [call("pay")]))
    assert (made, seen(agent)) == (["pay"], ["Paid."])


def test_readers_get_the_text_as_it_comes_and_only_once(go, reader, run_id):
    class Talking(Scripted):
        async def stream_response(self, *arguments, **options):
            def delta(text):
                kind = "response.output_text.delta"
                return responses.ResponseTextDeltaEvent.construct(type=kind, delta=text)

            yield delta("Turn ")
            await asyncio.to_thread(wait_for, lambda: shown(reader, run_id)[-1:] == ["Turn "])
            yield delta(str(len(self.inputs)))
            async for event in super().stream_response(*arguments, **options):
                yield event

    @function_tool
    def work() -> str:
        oncelog.emit("Working")
        return "Worked."

    agent = agent_of([work])
    agent.model = Talking([call("work")], ConnectionError(), [say("Done.")])
    with pytest.raises(ConnectionError):
        go(agent, streamed=True)
    for _ in range(2):
        go(agent, streamed=True)
    assert shown(reader, run_id) == [
        "Turn 0<done>",
        "Working<done>",
        "Turn 1<drop>",
        "Turn 2<done>",
    ]


def test_items_that_only_the_stream_had_are_recorded(go, make, made):
    class Terse(Scripted):
        async def stream_response(self, system_instructions, input, *_, **__):
            response = self.respond(input)
            for item in response.output:
                kind = "response.output_item.done"
                yield responses.ResponseOutputItemDoneEvent.construct(type=kind, item=item)
            response.output = []
            kind = "response.completed"
            yield responses.ResponseCompletedEvent.construct(type=kind, response=response)

    agent = agent_of([make])
    agent.model = Terse([call("make", what="a")], [say("Done.")])
    for _ in range(2):
        assert (go(agent, streamed=True).final_output, made) == ("Done.", ["a"])


def test_tokens_that_the_model_did_not_count_are_not_zero(go, reader, run_id):
    class Uncounted(Scripted):
        async def get_response(self, *arguments, **options):
            response = await super().get_response(*arguments, **options)
            response.usage = Usage()
            return response

    agent = agent_of([])
    agent.model = Uncounted([say("Done.")])
    go(agent)
    assert [event["data"] for event in reader.events(run_id, type="model.done")] == [
        {"stop": "end"}
    ]
