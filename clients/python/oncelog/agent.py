"""The agent loop: it does what the run's cursor says until the model has answered."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ._calls import Calls, check_not_rewinding
from ._cancels import check_exchange
from ._content import text_of
from ._events import fresh_id, new_event
from ._lease import Lease
from ._outcomes import AnyTool
from ._streams import Stream, emitting_to
from ._transcripts import Transcripts
from ._values import as_stored, encode, given, same
from ._wishes import Wishes
from .errors import ModelFailed, TooManyTurns, passing_over, refusal
from .views import Call, Content, Fact, Format, RunView

# Responses in a row that may end with an error, and the pause after the first.
_ERRORS_MAX = 4
_PAUSE_FIRST = 0.5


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


def last_answer(messages: list[dict[str, Any]]) -> str:
    answers = [message for message in messages if message["role"] == "assistant"]
    return text_of(answers[-1]["content"]) if answers and not answers[-1].get("silent") else ""


def _warning(fact: Fact, found: Any) -> str:
    was = f"The fact {fact['name']} was verified at {fact['verified_at']} by {fact['source']}"
    if found is None:
        return f"{was}, and may no longer hold. Verify it before you rely on it."
    return f"{was}, and has changed since. It is now {encode(found).decode()}."


@dataclass(frozen=True, kw_only=True)
class Loop:
    lease: Lease
    calls: Calls
    transcripts: Transcripts
    # Names the exchange as the place where the program heard a cancel.
    step: str
    model: Callable[[dict[str, Any]], Any]
    format: Format
    tools: Sequence[AnyTool]
    system: Content | None
    compaction: Compaction | None
    verify: Callable[[Fact], Any] | None
    silent: Callable[[dict[str, Any]], Any] | None
    cost: Callable[[dict[str, Any]], Any] | None
    proceed: bool
    max_turns: int
    # Whether the transcript shows a call that was rewound, by its id and the run's rewound parts.
    _shown: dict[tuple[str, bytes], bool] = field(default_factory=dict)

    async def answer(self) -> str:
        api, run = self.lease.api, self.lease.run
        await self.configure()
        await self.calls.pay_debts(api)
        wishes = Wishes(self.lease, self.calls, self.tools, proceed=self.proceed)
        turns, errors, prepared = 0, 0, False
        while True:
            view = await api.get_run(run)
            next, proceed = view["cursor"]["next"], False
            if next == "ended":
                await self.lease.renew(api)  # Someone else ended it, so this raises RunEnded.
            await check_exchange(self.lease, view, self.step)
            check_not_rewinding(view)
            if next == "wait_model":  # The model's function raised, and the loop was called again.
                await self.lease.append(new_event(fresh_id("turn"), "model.done", stop="error"))
                continue
            if next != "call_model":
                due = [call for call in view["calls"] if await self.is_due(call, view)]
                if await wishes.work_on(due):
                    continue
                messages = (await api.transcript(run, limit=1))["messages"]
                answered = not messages or messages[-1]["role"] == "assistant"
                if answered or next == "idle":
                    self.lease.out_of_turns = None
                    return last_answer(messages if answered else await self.messages())
                if next == "over_budget":
                    why = view.get("over_budget", "a budget is spent; raise it to go on")
                    raise refusal(409, next, f"run {run!r}: {why}")
                proceed = self.proceed
            if turns >= self.max_turns:
                self.lease.out_of_turns = TooManyTurns(
                    f"run {run!r} has no answer after {turns} turns"
                )
                raise self.lease.out_of_turns
            if not prepared and (view["stale_facts"] or self.compaction):
                await self.compact()
                await self.refresh(view)
                prepared = True
                continue
            # If the run has moved on since the view, as by a rewind, its cursor may be another.
            with passing_over("version_conflict"):
                errors = 0 if await self.turn(view["version"], proceed) else errors + 1
                turns, prepared = turns + 1, False
                await self.back_off(errors)

    async def messages(self) -> list[dict[str, Any]]:
        """The whole transcript, so not for every turn."""
        return list((await self.lease.api.transcript(self.lease.run))["messages"])

    async def is_due(self, call: Call, view: RunView) -> bool:
        """The cursor also counts the program's own steps, which are not the loop's to run."""
        if call.get("gone_past"):
            return call["may_call"]
        if "turn" not in call or not call.get("rewound"):
            return "turn" in call
        key = call["call"], encode(view.get("rewound"))
        if key not in self._shown:  # A later rewind may have brought its turn back.
            self._shown[key] = any(each.get("call") == key[0] for each in await self.messages())
        return self._shown[key]

    async def back_off(self, errors: int) -> None:
        if errors == _ERRORS_MAX:
            raise ModelFailed(
                f"{errors} responses in a row ended with an error in run {self.lease.run!r}; "
                "its model.done events say why"
            )
        if errors:
            await self.lease.io.sleep(_PAUSE_FIRST * 2 ** (errors - 1))

    async def configure(self) -> None:
        before = (await self.lease.api.get_run(self.lease.run))["agent"] or {}
        stated = given(system=self.system, tools=[tool.definition() for tool in self.tools])
        agent = before | as_stored(stated, "the system prompt or a tool's schema")
        if not same(agent, before):
            await self.lease.append(
                new_event(fresh_id("configured"), "run.configured", agent=agent)
            )

    async def turn(self, version: int, proceed: bool) -> bool:
        """False if the response ended with an error."""
        turn = fresh_id("turn")
        request = new_event(turn, "model.request", **given(proceed=proceed or None))
        transcript = await self.transcripts.open_turn(request, self.format, version)
        stream = Stream(self.lease)
        try:
            with emitting_to(stream):
                ask = functools.partial(self.model, transcript)
                response = await self.lease.io.invoke(ask)
        finally:
            await stream.flush()
        data = {"format": self.format, "response": as_stored(response, "the model's response")}
        if self.cost:
            data["cost_usd"] = await self.lease.io.invoke(functools.partial(self.cost, response))
        if self.silent and await self.lease.io.invoke(functools.partial(self.silent, response)):
            data["silent"] = True
        event = new_event(f"{turn}:response", "model.response", **data)
        reply = await self.lease.api._append_unechoed(self.lease.run, event, self.lease.check())
        if reply["cursor"]["next"] != "call_model":
            return True
        done = await self.lease.api.get_event(self.lease.run, reply["events"][-1]["id"])
        return bool(done["data"].get("stop") != "error")

    async def compact(self) -> None:
        if self.compaction is None:
            return
        cut = await self.lease.api.cut(
            self.lease.run,
            keep_tokens=self.compaction.keep_tokens,
            above_tokens=self.compaction.above_tokens,
            format=self.format,
        )
        if cut["through"]:
            summarize = functools.partial(self.compaction.summarize, cut["transcript"])
            data = {"through": cut["through"], "summary": await self.lease.io.invoke(summarize)}
            with passing_over("bad_range"):  # A rewind has taken those messages away.
                await self.lease.append(new_event(fresh_id("compaction"), "compaction", **data))

    async def refresh(self, view: RunView) -> None:
        """Verifies each stale fact again. The model hears of it unless it still holds."""
        if not view["stale_facts"]:
            return
        api, run = self.lease.api, self.lease.run
        # A rewind may have taken an earlier warning away.
        rewound = max([event["seq"] async for event in api.events(run, type="run.rewound")] or [0])
        for fact in [fact async for fact in api.facts(run) if fact["stale"]]:
            value = self.verify and await self.lease.io.invoke(functools.partial(self.verify, fact))
            value = as_stored(value, f"the value of fact {fact['name']!r}")
            if value is None or not same(value, fact["value"]):
                id, content = f"stale:{fact['seq']}:{rewound}", _warning(fact, value)
                with passing_over("id_conflict"):  # It has been told, in other words.
                    await self.lease.append(new_event(id, "user.message", content=content))
            if value is not None:
                data = given(name=fact["name"], source=fact["source"], ttl_ms=fact.get("ttl_ms"))
                await self.lease.append(
                    new_event(fresh_id("fact"), "fact.recorded", value=value, **data)
                )
