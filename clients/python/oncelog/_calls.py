"""One call, through its attempts and retries to what the log says came of it."""

import functools
import os
from collections.abc import Iterable
from typing import Any, cast

from ._api import Api
from ._attempts import Ask, Attempts, Tried, report_unfit
from ._events import new_event
from ._lease import Lease
from ._masking import describe
from ._outcomes import AnyTool
from ._probes import settle
from ._signature import arguments_for
from ._steps import Steps
from ._transport import logger
from ._values import copied, given
from ._waits import nap
from .errors import ApiError, RetryLater, Waiting
from .tools import SubAgent
from .views import Asked, Call, RunView

_NOT_NOW = ("not_callable", "once_taken")
_REFUSALS_MAX = 2


def has_probe(tool: AnyTool) -> dict[str, Any]:
    return {"probe": True} if tool.probe else {}


def check_not_rewinding(view: RunView) -> None:
    if "rewinding" in view:
        raise Waiting(f"run {view['run']!r} waits for `oncelog rewind` to finish with its files")


class Calls:
    """A worker's calls. Any number may be under way at once."""

    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self._run = lease.run
        self.steps = Steps(lease)
        self._attempts = Attempts(lease, self.steps)
        self.pay_debts = self._attempts.pay_debts

    async def approval_by_rule(self, tool: AnyTool, input: Any) -> dict[str, Any]:
        """What the tool's rule adds to an intent. Only False lets the call run unapproved."""
        if (rule := tool.approval_rule) is None:
            return {}
        try:
            arguments = arguments_for(rule, rule if tool.unchecked else tool.function, input)
            verdict = await self._lease.io.invoke(functools.partial(rule, **arguments))
            if not isinstance(verdict, bool):
                raise TypeError(
                    f"the approval rule of {tool.name} must return True or False, "
                    f"not {type(verdict).__name__}"
                )
        except Exception as error:
            if not tool.unchecked:
                raise
            # The model may be at fault, and every replay would fail alike.
            why, verdict = describe(error), True
            logger.warning(
                "the approval rule of %s failed, so a person decides: %s", tool.name, why
            )
        return given(approval=True, approval_ttl_ms=tool.approval_ttl_ms) if verdict else {}

    async def amend(self, call: Call, **fields: Any) -> Call:
        """Adds an approval or a wait to the intent that a model wrote."""
        epoch = self._lease.check()
        return await self._lease.api._ask_again(self._run, call["call"], epoch=epoch, **fields)

    async def apply_rule(self, call: Call, tool: AnyTool) -> Call:
        """Before an attempt at a model's call, whose intent came without the rule's verdict."""
        if tool.approval_rule is None or await self._has_verdict(call):
            return call
        approval = await self.approval_by_rule(tool, copied(call["input"]))
        return await self.amend(call, **approval) if approval else call

    async def _has_verdict(self, call: Call) -> bool:
        """A hold for approval is a yes, and an attempt is a no."""
        for type in ("tool.guarded", "tool.call") if call["attempt"] else ("tool.guarded",):
            async for event in self._lease.api.events(self._run, after=call.get("turn"), type=type):
                data = event["data"]
                if data["call"] == call["call"] and (type == "tool.call" or data.get("approval")):
                    return True
        return False

    async def wished(
        self, name: str, tool: AnyTool, once: str | None
    ) -> tuple[Call, Exception | None]:
        """A call whose intent a model wrote. Gives its view, and what the tool or probe raised."""
        return await self.drive(name, tool, self._asking(name, tool, once), for_model=True)

    async def try_once(self, call: Call, tool: AnyTool, once: str | None) -> Tried:
        """The same for the agent loop, which does the probing and the waiting itself."""
        name, ask = call["call"], self._asking(call["call"], tool, once, call)
        await self.pay_debts(self._lease.api, name)
        return await self._attempts.make(name, tool, ask, for_model=True, auto=True)

    def _asking(self, name: str, tool: AnyTool, once: str | None, seen: Call | None = None) -> Ask:
        probe = has_probe(tool)

        async def ask(api: Api, attempt_id: str) -> Asked:
            if once:  # Only that route can add it to an intent.
                epoch = self._lease.check()
                return await api._ask_again(
                    self._run, name, epoch=epoch, attempt_id=attempt_id, once=once, **probe
                )
            event = new_event(attempt_id, "tool.call", call=name, **probe)
            try:
                epoch = self._lease.check()
                if seen:
                    call = await api._append_lean(self._run, event, seen, epoch)
                else:
                    call = (await api.append(self._run, [event], epoch=epoch))["calls"][0]
            except ApiError as error:
                if error.code not in _NOT_NOW:
                    raise
                return cast(Asked, {**await api.get_call(self._run, name), "execute": False})
            return cast(Asked, {**call, "execute": call["state"] == "running"})

        return ask

    async def spawn(self, call: Call, tool: SubAgent, once: str | None = None) -> Call:
        """Starts the call's child if it may, and gives the call's view."""
        if not call["may_call"]:
            return call
        if call.get("changed"):
            try:
                tool.checked(call["input"])
            except TypeError as mistake:
                return await report_unfit(self._lease, call, mistake)
        api, child = self._lease.api, tool.function(**call["input"])
        try:
            await api.spawn(self._run, call["call"], epoch=self._lease.check(), once=once, **child)
        except ApiError as error:
            if error.code not in _NOT_NOW:
                raise
        return await api.get_call(self._run, call["call"])

    async def checkpoint_for(self, tools: Iterable["AnyTool | None"]) -> None:
        """Stores each directory that these tools edit, before any of them starts."""
        dirs = {os.fspath(tool.edits) for tool in tools if tool and tool.edits is not None}
        for dir in sorted(dirs):
            self._lease.check()
            check_not_rewinding(await self._lease.api.get_run(self._run))
            await self._lease.api.checkpoint(self._run, dir=dir)

    async def drive(
        self, name: str, tool: AnyTool, ask: Ask, *, for_model: bool
    ) -> tuple[Call, Exception | None]:
        """Makes one attempt, and then one for each retry that the server sets."""
        lease = self._lease
        await self.pay_debts(lease.api, None if tool.adopt else name)
        cause, refusals = None, 0
        while True:
            tried = await self._attempts.make(
                name, tool, ask, for_model=for_model, auto=bool(lease.pool)
            )
            call, error = tried.call, None
            if tried.attempted or call["next"] != "wait_retry":
                call, error = await settle(lease, call, tool)
            cause = tried.error if tried.attempted else error or cause
            if tried.attempted and not tried.again:
                return call, cause
            if call["next"] == "wait_retry":
                if not await nap(lease, call):
                    raise RetryLater(self._run, call) from cause
            elif not call["may_call"]:
                return call, cause
            # A view may permit what was just refused, but one more request then gets it.
            refusals = 0 if tried.attempted or not call["may_call"] else refusals + 1
            if refusals > _REFUSALS_MAX:
                return call, cause
