"""The agent loop: it does what the run's cursor says until the model has answered."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ._api import fresh_id, new_event
from ._calls import AnyTool, Calls, value_of
from ._lease import Lease
from ._values import as_stored, given, same, text_of
from .errors import InDoubt, TooManyTurns
from .views import Call, Content, Format


@dataclass(frozen=True)
class Compaction:
    """Once the transcript is above `above_tokens`, all but `keep_tokens` gives way to a summary.

    `summarize` gets the older part as a request body in the loop's format, and returns text.
    """

    summarize: Callable[[dict[str, Any]], Any]
    above_tokens: int
    keep_tokens: int

    def __post_init__(self) -> None:
        if not 0 <= self.keep_tokens < self.above_tokens:
            raise ValueError("keep_tokens must be from 0 to less than above_tokens")


def _due(calls: list[Call], messages: list[dict[str, Any]]) -> list[Call]:
    """The cursor also counts the program's own steps, which are not the loop's to run."""
    shown = {message.get("call") for message in messages}
    return [
        call
        for call in calls
        if (call["may_call"] if call.get("gone_past") else call["call"] in shown)
    ]


@dataclass(frozen=True, kw_only=True)
class Loop:
    lease: Lease
    calls: Calls
    model: Callable[[dict[str, Any]], Any]
    format: Format
    tools: Sequence[AnyTool]
    system: Content | None
    compaction: Compaction | None
    proceed: bool
    max_turns: int

    async def answer(self) -> str:
        api, run = self.lease.api, self.lease.run
        await self.configure()
        await self.calls.pay_debts(api)
        turns = 0
        while True:
            view = await api.get_run(run)
            next, proceed = view["cursor"]["next"], False
            if next == "ended":
                await self.lease.renew(api)  # Someone else ended it, so this raises Fenced.
            if next == "wait_model":  # The model's function raised, and the loop was called again.
                await self.lease.append(new_event(fresh_id("turn"), "model.done", stop="error"))
                continue
            if next != "call_model":
                messages = (await api.transcript(run))["messages"]
                if await self.work_on(_due(view["calls"], messages)):
                    continue
                if next == "idle" or not messages or messages[-1]["role"] == "assistant":
                    answers = [message for message in messages if message["role"] == "assistant"]
                    return text_of(answers[-1]["content"]) if answers else ""
                proceed = self.proceed
            if turns == self.max_turns:
                raise TooManyTurns(f"run {run!r} has no answer after {turns} turns")
            turns += 1
            await self.compact()
            await self.turn(proceed)

    async def configure(self) -> None:
        before = (await self.lease.api.get_run(self.lease.run))["agent"] or {}
        stated = given(system=self.system, tools=[tool.definition() for tool in self.tools])
        agent = before | as_stored(stated, "the system prompt or a tool's schema")
        if not same(agent, before):
            await self.lease.append(
                new_event(fresh_id("configured"), "run.configured", agent=agent)
            )

    async def turn(self, proceed: bool) -> None:
        turn = fresh_id("turn")
        request = new_event(turn, "model.request", **given(proceed=proceed or None))
        body = (await self.lease.append(request, transcript=self.format))["transcript"]
        response = await self.lease.io.invoke(functools.partial(self.model, body))
        data = {"format": self.format, "response": as_stored(response, "the model's response")}
        await self.lease.append(new_event(f"{turn}:response", "model.response", **data))

    async def work_on(self, calls: list[Call]) -> bool:
        """Runs or probes open calls. False if there is nothing to do but call the model."""
        if ready := [call for call in calls if call["state"] != "maybe_done" or call["may_call"]]:
            await self.lease.io.side_by_side([functools.partial(self.use, call) for call in ready])
            return True
        doubts = [await self.calls.recover(call, self.tool_for(call)) for call in calls]
        if any(call["state"] != "maybe_done" for call, _ in doubts):
            return True
        if doubts and not self.proceed:
            raise InDoubt(self.lease.run, doubts[0][0]) from doubts[0][1]
        return False

    async def use(self, call: Call) -> None:
        run = self.lease.run
        try:
            if (tool := self.tool_for(call)) is None:
                raise TypeError(f"there is no tool named {call['tool']!r}")
            tool.check(call["input"])
        except TypeError as mistake:
            if call["state"] != "intended":
                value_of(run, call, mistake)
            # The model reads why, and can try again.
            data = {"call": call["call"], "attempt": call["attempt"], "outcome": "cancelled"}
            data["content"] = f"This call was not made: {mistake}"
            await self.lease.append(new_event(fresh_id("settled"), "tool.settled", **data))
            return
        call, error = await self.calls.wished(call["call"], tool)
        if call["state"] == "maybe_done" and call["may_call"]:
            await self.lease.io.sleep(min(0.1 * 2 ** min(call["attempt"], 6), 5))
        elif call["state"] == "maybe_done" and not self.proceed:
            raise InDoubt(run, call) from error
        elif call["state"] in ("intended", "running"):
            value_of(run, call, error)

    def tool_for(self, call: Call) -> "AnyTool | None":
        return next((tool for tool in self.tools if tool.name == call["tool"]), None)

    async def compact(self) -> None:
        if self.compaction is None:
            return
        keep_tokens = self.compaction.keep_tokens
        cut = await self.lease.api.cut(self.lease.run, keep_tokens=keep_tokens, format=self.format)
        if cut["through"] and cut["tokens"] > self.compaction.above_tokens:
            summarize = functools.partial(self.compaction.summarize, cut["transcript"])
            data = {"through": cut["through"], "summary": await self.lease.io.invoke(summarize)}
            await self.lease.append(new_event(fresh_id("compaction"), "compaction", **data))
