"""Approvals, children, claims, budgets and triggers."""

from collections.abc import AsyncIterator, Mapping
from typing import Any, cast

from .._events import fresh_id, new_event
from .._transport import path_of, run_path
from .._values import decode, encode, given
from ..views import (
    Approval,
    Call,
    Content,
    Missed,
    On,
    Policy,
    Resumed,
    Trigger,
)
from .runs import Runs


class Orchestration(Runs):
    async def approvals(self, *, page_size: int | None = None) -> AsyncIterator[Approval]:
        """The calls that await approval, across runs."""
        async for call in self._pages("/v1/approvals", "calls", limit=page_size):
            yield call

    async def approve(
        self,
        run: str,
        call: str,
        *,
        input: Any = None,
        reason: str | None = None,
        key: str | None = None,
        hold: int | None = None,
    ) -> Call:
        """Lets a call run, with `input` in place of its own if that is given.

        `key` and `hold` are those of the view that was looked at. If either has changed since, the
        decision is refused with `wrong_state`.
        """
        decision = "approve" if input is None else "change"
        return await self._decide(
            run, call=call, decision=decision, input=input, reason=reason, key=key, hold=hold
        )

    async def refuse(
        self,
        run: str,
        call: str,
        *,
        reason: str | None = None,
        key: str | None = None,
        hold: int | None = None,
    ) -> Call:
        return await self._decide(
            run, call=call, decision="refuse", reason=reason, key=key, hold=hold
        )

    async def _decide(self, run: str, **data: Any) -> Call:
        event = new_event(fresh_id("approval"), "tool.approval", **given(**data))
        return (await self.append(run, [event]))["calls"][0]

    async def spawn(
        self, /, run: str, call: str, *, epoch: int, content: Content, **more: Any
    ) -> str:
        """Starts an intended call's child, and gives its id. `more` may have `agent`."""
        body = given(epoch=epoch, content=content, **more)
        reply = await self._transport.post(run_path(run, "calls", call, "child"), body)
        return cast(str, reply["child"])

    async def claim(
        self,
        *,
        worker: str,
        id: str | None = None,
        labels: Mapping[str, str] | None = None,
        ttl_ms: int | None = None,
        wait_ms: int = 0,
    ) -> Resumed | None:
        """Resumes a run that has work to do, if there is one. The caller must renew its lease."""
        body = given(worker=worker, id=id or fresh_id("lease"), ttl_ms=ttl_ms, wait_ms=wait_ms)
        content = encode(body | ({"labels": dict(labels)} if labels else {}))
        reply = await self._transport.send("POST", "/v1/claim", content=content, wait_ms=wait_ms)
        return None if reply.status == 204 else cast(Resumed, decode(reply.content))

    async def set_policy(self, run: str, policy: Policy) -> None:
        """Replaces the run's whole policy. To raise or drop a budget needs the scope `approve`."""
        await self.append(run, [new_event(fresh_id("configured"), "run.configured", policy=policy)])

    async def set_trigger(
        self,
        name: str,
        *,
        run: str,
        content: Content,
        every_ms: int | None = None,
        at: str | None = None,
        cron: str | None = None,
        tz: str | None = None,
        on: On | None = None,
        missed: Missed | None = None,
    ) -> Trigger:
        """Has `content` said in `run` at each due time or event. The same again keeps its place."""
        when = given(every_ms=every_ms, at=at, cron=cron, tz=tz, on=on, missed=missed)
        body = {"run": run, "content": content, **when}
        return cast(Trigger, await self._transport.put(path_of("triggers", name), body))

    async def trigger(self, name: str, *, from_time: str | None = None) -> Trigger:
        path = path_of("triggers", name)
        return cast(Trigger, await self._transport.get(path, **{"from": from_time}))

    async def triggers(self, *, page_size: int | None = None) -> AsyncIterator[Trigger]:
        async for trigger in self._pages("/v1/triggers", "triggers", limit=page_size):
            yield trigger

    async def remove_trigger(self, name: str) -> None:
        await self._transport.send("DELETE", path_of("triggers", name))
