"""A model whose responses are in the log before the SDK sees them."""

import contextlib
import itertools
from collections.abc import AsyncIterator, Iterator
from typing import Any

from agents import Agent, FunctionTool, Handoff, Model, ModelResponse, RunConfig, Tool, Usage
from agents.items import TResponseStreamEvent
from openai.types import responses

from .._streams import Stream, emitting_to
from .._values import given
from ._exchange import Exchange
from ._names import check_distinct, name_of
from ._tools import rules_of

_LAST_EVENTS = (
    responses.ResponseCompletedEvent,
    responses.ResponseIncompleteEvent,
    responses.ResponseFailedEvent,
)


class RecordedModel(Model):
    def __init__(self, exchange: Exchange, agent: Agent[Any], config: RunConfig) -> None:
        self._exchange, self._agent = exchange, agent.name
        self._model, self._provider = config.model or agent.model, config.model_provider
        self._asked: Any = None

    def get_retry_advice(self, request: Any) -> Any:
        """For the SDK's own retries of a request, from 0.12."""
        return self._asked and self._asked.get_retry_advice(request)

    @contextlib.asynccontextmanager
    async def _text(self) -> AsyncIterator[Stream]:
        """The open turn's text for the run's readers, all sent by the end of the block."""
        stream = Stream(self._exchange.lease)
        try:
            yield stream
        except BaseException as error:
            if not isinstance(error, Exception):  # A cancellation must not wait for the text.
                stream.abandon()
            raise
        finally:
            await stream.flush()

    async def _open_turn(
        self, system: str | None, tools: list[Tool], handoffs: list[Handoff]
    ) -> tuple[Model, dict[str, dict[str, Any]]]:
        """Gives the real model, which a replay never needs, and the tools' rules by name."""
        model = self._model
        if not isinstance(model, Model):
            model = self._provider.get_model(model)
        self._asked = model
        functions = [tool for tool in tools if isinstance(tool, FunctionTool)]
        check_distinct(functions, handoffs)
        offered = [(name_of(tool), tool.description, tool.params_json_schema) for tool in functions]
        offered += [(to.tool_name, to.tool_description, to.input_json_schema) for to in handoffs]
        name = getattr(model, "model", self._model)
        agent = given(
            model=name if isinstance(name, str) else None,
            system=system,
            tools=[
                given(name=tool, description=description or None, input_schema=schema or None)
                for tool, description, schema in offered
            ],
        )
        await self._exchange.request(agent)
        rules = {name_of(tool): rules_of(tool).tool.rules() for tool in functions}
        return model, rules | {to.tool_name: {"repeat": "safe"} for to in handoffs}

    async def get_response(
        self,
        system_instructions: str | None,
        input: Any,
        model_settings: Any,
        tools: list[Tool],
        output_schema: Any,
        handoffs: list[Handoff],
        tracing: Any,
        **more: Any,
    ) -> ModelResponse:
        if response := await self._exchange.replay(self._agent):
            return response
        model, rules = await self._open_turn(system_instructions, tools, handoffs)
        async with self._text() as text:
            with emitting_to(text):
                response = await model.get_response(
                    system_instructions=system_instructions,
                    input=input,
                    model_settings=model_settings,
                    tools=tools,
                    output_schema=output_schema,
                    handoffs=handoffs,
                    tracing=tracing,
                    **more,
                )
        await self._exchange.record(self._agent, response, rules)
        return response

    async def stream_response(
        self,
        system_instructions: str | None,
        input: Any,
        model_settings: Any,
        tools: list[Tool],
        output_schema: Any,
        handoffs: list[Handoff],
        tracing: Any,
        **more: Any,
    ) -> AsyncIterator[TResponseStreamEvent]:
        if response := await self._exchange.replay(self._agent):
            for event in _stream_of(response):
                yield event
            return
        model, rules = await self._open_turn(system_instructions, tools, handoffs)
        last, items = None, []
        events = model.stream_response(
            system_instructions,
            input,
            model_settings,
            tools,
            output_schema,
            handoffs,
            tracing,
            **more,
        )
        async with self._text() as text:
            async for event in events:
                if isinstance(event, _LAST_EVENTS):
                    last = event
                    continue
                if isinstance(event, responses.ResponseTextDeltaEvent) and event.delta:
                    text.add(event.delta)
                elif isinstance(event, responses.ResponseOutputItemDoneEvent):
                    items.append(event.item)
                yield event
        if last is None:
            return
        if last.type == "response.completed" and not last.response.output:
            last.response.output = items  # Some providers do not send them again.
        # A failure that asks for nothing is not kept, so that the next run asks the model again.
        wishes = any(item.type == "function_call" for item in last.response.output)
        if wishes or last.type != "response.failed":
            await self._exchange.record(self._agent, _response_of(last.response), rules)
        yield last


def _response_of(response: responses.Response) -> ModelResponse:
    usage = Usage()
    if counts := response.usage:
        usage = Usage(
            requests=1,
            input_tokens=counts.input_tokens,
            input_tokens_details=counts.input_tokens_details,
            output_tokens=counts.output_tokens,
            output_tokens_details=counts.output_tokens_details,
            total_tokens=counts.total_tokens,
        )
    return ModelResponse(response.output, usage, response.id)


def _stream_of(response: ModelResponse) -> Iterator[TResponseStreamEvent]:
    """A recorded response as a stream, with each text in one piece."""
    numbers = itertools.count()

    def event(kind: Any, type: str, **fields: Any) -> Any:
        return kind.construct(type=f"response.{type}", sequence_number=next(numbers), **fields)

    empty = responses.Response.construct(id=response.response_id, output=[])
    yield event(responses.ResponseCreatedEvent, "created", response=empty)
    for index, item in enumerate(response.output):
        place = {"output_index": index, "item": item}
        yield event(responses.ResponseOutputItemAddedEvent, "output_item.added", **place)
        if item.type == "message":
            for number, part in enumerate(item.content):
                if part.type == "output_text":
                    yield event(
                        responses.ResponseTextDeltaEvent,
                        "output_text.delta",
                        item_id=item.id,
                        output_index=index,
                        content_index=number,
                        delta=part.text,
                        logprobs=[],
                    )
        yield event(responses.ResponseOutputItemDoneEvent, "output_item.done", **place)
    usage = responses.ResponseUsage.model_validate(response.usage, from_attributes=True)
    whole = empty.model_copy(
        update={"status": "completed", "output": response.output, "usage": usage}
    )
    yield event(responses.ResponseCompletedEvent, "completed", response=whole)
