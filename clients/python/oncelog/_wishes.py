"""The calls that a model has asked for, as the agent loop works them off."""

import functools
from collections.abc import Sequence

from ._attempts import Tried, not_made, report_unfit
from ._calls import Calls
from ._events import fresh_id, new_event
from ._lease import Lease
from ._outcomes import AnyTool, value_of, wait_of
from ._probes import awaits_quiet, is_quiet, look
from ._values import copied
from ._waits import is_waiting, nap, sit_out, time_left
from .errors import ApiError, InDoubt, RetryLater, passing_over
from .tools import SubAgent
from .views import Call
from .waits import Wait


def _occasion(call: Call) -> tuple[str, int, bool]:
    """A doubt is worth one look for each attempt, and one more once it is quiet."""
    return call["call"], call["attempt"], is_quiet(call)


def mistake_in(call: Call, tool: "AnyTool | None") -> Exception | None:
    """Why the tool does not take the call, if it does not."""
    if tool is None:
        return TypeError(f"there is no tool named {call['tool']!r}")
    try:
        arguments = tool.checked(call["input"])
    except TypeError as mistake:
        return mistake
    try:
        if isinstance(tool, Wait):
            tool.function(**arguments)
    except ValueError as mistake:
        return mistake
    return None


def _awaits_first_approval(call: Call) -> bool:
    seen = call["attempt"] or any(map(call.get, ("unfit", "changed", "foreign_once")))
    return call["next"] == "approve" and not seen


class Wishes:
    """Waits here, between rounds of attempts, so that no wait holds a thread or delays Ctrl-C."""

    def __init__(
        self, lease: Lease, calls: Calls, tools: Sequence[AnyTool], *, proceed: bool
    ) -> None:
        self._lease, self._calls, self._tools, self._proceed = lease, calls, tools, proceed
        self._looked: set[tuple[str, int, bool]] = set()
        # What each call's tool raised last, or else its probe.
        self._causes: dict[str, Exception | None] = {}

    async def work_on(self, calls: list[Call]) -> bool:
        """Runs, probes or waits for open calls. False if only the model has something to do."""
        run = self._lease.run
        for call in filter(_awaits_first_approval, calls):
            if mistake := mistake_in(call, self._tool_for(call)):
                await self._cancel(call, mistake)
                return True
        if ready := [call for call in calls if call["next"] in ("call", "call_again", "wait_tool")]:
            await self._calls.checkpoint_for(map(self._tool_for, ready))
            await self._lease.io.side_by_side(
                [functools.partial(self._use, call) for call in ready]
            )
            return True
        doubts = [call for call in calls if call["next"] == "settle"]
        if unasked := [call for call in doubts if _occasion(call) not in self._looked]:
            for call in unasked:
                await self._look(call)
            return True
        retries = [call for call in calls if call["next"] == "wait_retry"]
        timed = retries + [call for call in doubts if awaits_quiet(call, self._tool_for(call))]
        if timed and await nap(self._lease, min(timed, key=time_left)):
            return True
        if doubts and not self._proceed:
            raise InDoubt(run, doubts[0]) from self._causes.get(doubts[0]["call"])
        # Beside a call that awaits a person or a child, the loop raises that wait instead.
        waits = [call for call in calls if is_waiting(call)]
        others = [call for call in calls if call not in waits and wait_of(run, call)]
        if waits and not others and not retries and await sit_out(self._lease, waits):
            return True
        for call in others + retries + waits:
            if wait := RetryLater(run, call) if call in retries else wait_of(run, call):
                raise wait from self._causes.get(call["call"])
        return False

    async def _look(self, call: Call) -> Call:
        self._looked.add(_occasion(call))
        after, error = await look(self._lease, call, self._tool_for(call))
        self._causes[call["call"]] = self._causes.get(call["call"]) or error
        return after

    async def _use(self, call: Call) -> None:
        tool = self._tool_for(call)
        if (mistake := mistake_in(call, tool)) or tool is None:
            return await self._reject(call, mistake or TypeError())
        try:
            once = None if "once" in call else tool.once_for(copied(call["input"]))
        except TypeError as wrong:
            return await self._reject(call, wrong)
        if (await self._calls.apply_rule(call, tool))["next"] == "approve":
            return
        if isinstance(tool, Wait):
            if call["next"] != "call":  # Earlier code ran a tool of that name.
                value_of(self._lease.run, call)
            await self._calls.amend(call, wait=tool.function(**tool.checked(call["input"])))
            return
        if isinstance(tool, SubAgent):
            try:
                tried = Tried(await self._calls.spawn(call, tool, once))
            except ApiError as refused:
                if refused.code != "invalid":
                    raise
                return await self._reject(call, refused)
        else:
            tried = await self._calls.try_once(call, tool, once)
        call = tried.call
        if tried.attempted:
            self._causes[call["call"]] = tried.error
            call = await self._look(call)
        if tried.again or call["next"] not in ("call", "call_again", "wait_retry", "wait_tool"):
            return
        if call["next"] == "call_again" and tool.retry is not False:
            # With no retry set, as for a safe tool, max_attempts ends this.
            await self._lease.io.sleep(min(0.1 * 2 ** min(call["attempt"], 6), 5))
        elif tried.attempted or call["next"] != "wait_retry":
            value_of(self._lease.run, call, tried.error)

    async def _reject(self, call: Call, mistake: Exception) -> None:
        if call["next"] == "wait_tool":
            value_of(self._lease.run, call, mistake)
        await report_unfit(self._lease, call, mistake)

    async def _cancel(self, call: Call, mistake: Exception) -> None:
        """Spares a person a call that could not run. The model reads why, and can try again."""
        data = {"call": call["call"], "attempt": call["attempt"], "outcome": "cancelled"}
        data["content"] = not_made(mistake)
        with passing_over("wrong_state"):  # A rewind has cancelled it.
            await self._lease.append(new_event(fresh_id("settled"), "tool.settled", **data))

    def _tool_for(self, call: Call) -> "AnyTool | None":
        return next((tool for tool in self._tools if tool.name == call["tool"]), None)
