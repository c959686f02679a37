"""A model that follows a script, and one way to run an agent with or without streaming."""

import json

import pytest
from agents import Agent, Model, ModelResponse, Usage
from openai.types.responses import Response, ResponseCompletedEvent, ResponseCreatedEvent

both_ways = pytest.mark.parametrize("streamed", [False, True])

USAGE = {
    "input_tokens": 10,
    "input_tokens_details": {"cached_tokens": 4},
    "output_tokens": 3,
    "output_tokens_details": {"reasoning_tokens": 1},
    "total_tokens": 13,
}


def call(tool, id="c1", raw=None, **input):
    arguments = json.dumps(input) if raw is None else raw
    return {"type": "function_call", "call_id": id, "name": tool, "arguments": arguments}


def say(text):
    part = {"type": "output_text", "text": text, "annotations": []}
    return {"type": "message", "id": "m1", "role": "assistant", "content": [part]}


def results(input):
    return [item["output"] for item in input if item.get("type") == "function_call_output"]


class Scripted(Model):
    """Gives each turn in order, and raises one that is an error. `inputs` is what it was sent."""

    def __init__(self, *turns):
        self.turns, self.inputs = list(turns), []

    def next_turn(self, input):
        return self.turns.pop(0)

    def respond(self, input):
        self.inputs.append(input)
        turn = self.next_turn(input)
        if isinstance(turn, Exception):
            raise turn
        return Response.construct(id="resp_1", output=turn, usage=USAGE)

    async def get_response(self, system_instructions, input, *_, **__):
        response = self.respond(input)
        return ModelResponse(response.output, Usage(requests=1, **dict(response.usage)), "resp_1")

    async def stream_response(self, system_instructions, input, *_, **__):
        yield ResponseCreatedEvent.construct(type="response.created")
        response = self.respond(input)
        yield ResponseCompletedEvent.construct(type="response.completed", response=response)


async def finish(runner, streamed, *arguments, **options):
    if not streamed:
        return await runner.run(*arguments, **options)
    result = runner.run_streamed(*arguments, **options)
    async for _ in result.stream_events():
        pass
    return result


def agent_of(tools, *turns, **options):
    """It ends with an answer."""
    return Agent(name="a", tools=tools, model=Scripted(*turns, [say("Done.")]), **options)


def seen(agent):
    return results(agent.model.inputs[-1])
