"""One input and the turns that answer it: read from the log while it has them, then added to it."""

import asyncio
import contextlib
import hashlib
import json
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

from agents import ModelResponse, Session, TResponseInputItem
from agents.usage import deserialize_usage, serialize_usage
from openai.types.responses import Response, ResponseFunctionToolCall

from .._cancels import check_exchange
from .._events import fresh_id, new_event
from .._names import named_id
from .._values import as_stored, given, same
from ..errors import ApiError, InDoubt, OncelogError, StepChanged
from ..run import AsyncRun
from ..views import NewEvent
from ._items import events_of, item_of, question_of, usage_of
from ._names import called_by

# As a limit, this overrides the one in a session's settings.
ALL_ITEMS = 2**31 - 1
_PREFIX = "turn:"
_NAME_BYTES_MAX = 128
_LATEST: WeakKeyDictionary[object, object] = WeakKeyDictionary()


class Exchange:
    def __init__(
        self,
        run: AsyncRun,
        name: str,
        input: str | Sequence[TResponseInputItem],
        session: Session | None,
    ) -> None:
        if not 0 < len(name.encode()) <= _NAME_BYTES_MAX or ":" in name:
            raise ValueError(f"name must have 1 to {_NAME_BYTES_MAX} bytes and no colon: {name!r}")
        self.run, self.name = run, name
        self.lease, self.calls = run._open().lease, run._open().calls
        self._input, self._session = input, session
        self._history: int | None = None
        self._turn = 1
        self._request = 0
        self._wishes: list[tuple[ResponseFunctionToolCall, str]] = []
        self._busy: set[asyncio.Future[None]] = set()
        self._mark = _LATEST[run] = object()

    def check(self) -> None:
        if _LATEST[self.run] is not self._mark or self.run._open().lease is not self.lease:
            raise OncelogError(
                f"run {self.run.id!r} has gone on without exchange {self.name!r}: "
                "a run takes one exchange at a time, within one `async with` block"
            )

    async def begin(self, **context: Any) -> int:
        """Records the input, once. Gives the number of items that the session had before it.

        `context` is what the session takes with each request.
        """
        self.check()
        if self._history is None:
            text = json.dumps(self._input, sort_keys=True, default=str)
            digest = hashlib.sha256(text.encode()).hexdigest()

            async def start() -> dict[str, Any]:
                items = await self._session.get_items(ALL_ITEMS, **context) if self._session else []
                return {"input": digest, "history": len(items)}

            began = await self.run.memo(f"exchange:{self.name}", start)
            if began["input"] != digest:
                raise StepChanged(
                    f"run {self.run.id!r} has an exchange {self.name!r} with another input. "
                    "Give each new input a `name` of its own"
                )
            if question := question_of(self._input):
                await self.run.say(self.name, question)
            self._history = int(began["history"])
        return self._history

    def stop(self, *, answered: bool) -> None:
        """With no answer yet, the exchange and its hooks' steps may be taken again."""
        if not answered:
            self.calls.steps.new_pass()

    @property
    def _id(self) -> str:
        return f"{_PREFIX}{self.name}:{self._turn}"

    async def replay(self, agent: str) -> ModelResponse | None:
        """The next turn's response, if the log has it."""
        await self.begin()
        api = self.lease.api
        try:
            done = await api.get_event(self.run.id, self._id)
        except ApiError as error:
            if error.code == "no_such_event":
                return None
            raise
        meta = done["meta"]
        if meta["agent"] != agent:
            raise StepChanged(
                f"{self._id} of run {self.run.id!r} was taken by the agent {meta['agent']!r}, "
                f"but this replay has come to {agent!r}"
            )
        events = [
            event
            async for event in api.events(self.run.id, after=meta["request"], before=done["seq"])
            if event["id"].startswith(self._id) and "item" in (event.get("meta") or {})
        ]
        response = ModelResponse(
            output=Response.construct(output=[item_of(event) for event in events]).output,
            usage=deserialize_usage(meta["usage"]),
            response_id=meta.get("response_id"),
            request_id=meta.get("request_id"),
        )
        self._advance(response, [event["id"] for event in events])
        return response

    async def request(self, agent: dict[str, Any]) -> None:
        """Opens a turn, unless there is a doubt or a cancel. `agent` is who takes it."""
        api, run = self.lease.api, self.run.id
        await self.calls.pay_debts(api)
        view = await api.get_run(run)
        await check_exchange(self.lease, view, named_id("memo", f"exchange:{self.name}"))
        events: list[NewEvent] = []
        if view["cursor"]["next"] == "wait_model":  # The last request failed.
            events.append(new_event(fresh_id("failed"), "model.done", stop="error"))
        for call in view["calls"]:
            if not call["call"].startswith(_PREFIX):
                continue
            if call["state"] == "maybe_done":
                raise InDoubt(run, call)
            if call["next"] in ("call", "approve", "wait_once", "wait_retry"):
                why = "The agent went on without making this call."
                data = {"call": call["call"], "attempt": call["attempt"], "outcome": "cancelled"}
                events.append(new_event(fresh_id("settled"), "tool.settled", **data, reason=why))
        agent = as_stored(agent, "the agent's instructions or a tool's schema")
        if not same(agent, view["agent"]):
            events.append(new_event(fresh_id("configured"), "run.configured", agent=agent))
        model = given(model=agent.get("model"))
        events.append(new_event(fresh_id("request"), "model.request", **model))
        reply = await api.append(run, events, epoch=self.lease.check())
        self._request = reply["events"][-1]["seq"]

    async def record(
        self, agent: str, response: ModelResponse, rules: Mapping[str, dict[str, Any]]
    ) -> None:
        """Closes the turn in one batch, so that the log has all of its intents or none."""
        self.check()
        items = [item.to_dict(mode="json", warnings=False) for item in response.output]
        events = events_of(self._id, items, rules)
        stop = "tools" if any(event["type"] == "tool.intent" for event in events) else "end"
        done = new_event(self._id, "model.done", **given(stop=stop, usage=usage_of(response.usage)))
        done["meta"] = given(
            agent=agent,
            request=self._request,
            usage=serialize_usage(response.usage),
            response_id=response.response_id,
            request_id=response.request_id,
        )
        await self.lease.api.append(self.run.id, [*events, done], epoch=self.lease.check())
        self._advance(response, [event["id"] for event in events])

    def _advance(self, response: ModelResponse, ids: list[str]) -> None:
        self._turn += 1
        self._wishes = [
            (item, id)
            for item, id in zip(response.output, ids, strict=False)
            if isinstance(item, ResponseFunctionToolCall)
        ]

    def call_for(self, wish: ResponseFunctionToolCall | str | None) -> str:
        """The id of the last turn's intent for this item, or of its first for this tool."""
        self.check()
        ids = [id for item, id in self._wishes if item is wish]
        ids += [id for item, id in self._wishes if wish in (item, called_by(dict(item)))]
        if not ids:
            raise OncelogError(f"the last turn of exchange {self.name!r} has no such call")
        return ids[0]

    @contextlib.asynccontextmanager
    async def calling(self) -> AsyncIterator[None]:
        """Holds an error back until the other calls end: the SDK would cancel them into doubt."""
        mine = asyncio.get_running_loop().create_future()
        self._busy.add(mine)
        try:
            try:
                yield
            finally:
                self._busy.remove(mine)
                mine.set_result(None)
        except Exception:
            while self._busy:
                await asyncio.wait(self._busy)
            raise
