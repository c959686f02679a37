"""A replay with no lease, which notes where the program parts from the stored steps."""

import contextlib
import inspect
import math
from collections.abc import Callable
from typing import Any, NoReturn, cast

from ._api import Api
from ._lease import Lease
from ._masking import describe
from ._notes import Notes
from ._outcomes import AnyTool
from ._program import Outcome, Program
from ._trail import Trail, action_of
from ._transport import Transport
from ._values import as_stored, same
from ._wishes import mistake_in
from .agent import Loop, last_answer
from .errors import (
    CallError,
    CancelRequested,
    Failed,
    ReplayFailed,
    StepChanged,
    TimedOut,
    Unreachable,
    Unstorable,
    passing_over,
    settle_command,
)
from .run import AsyncRun
from .views import Call, Event, NewEvent, Resumed, RunView

# What stored steps raise, on the old code as on the new.
_STORED_ERRORS = (CallError, CancelRequested, Failed, TimedOut, Unstorable)
_POLL_SECONDS = 0.01


class _Stop(BaseException):
    """The log has no more for this replay. It is no Exception, so that no handler catches it."""


class _NoLease(Lease):
    def check(self) -> NoReturn:
        raise _Stop


class _FullTrail(Trail):
    def __init__(self, view: RunView) -> None:
        super().__init__(view)
        self.met: dict[str, None] = {}  # In the program's order.

    def meet(self, id: str) -> None:
        super().meet(id)
        self.met[id] = None


class _ReadNotes(Notes):
    async def write(self, event: NewEvent, what: str) -> None:
        with passing_over("no_such_event"):
            stored = await self._lease.api.get_event(self._lease.run, event["id"])
            if not same(stored["data"], as_stored(event["data"], what)):
                raise self._changed(what)
            return
        if event["type"] == "user.message":
            raise _Stop


class _Rehearsal(Program):
    """Takes the stored steps, and notes where the program parts from them."""

    def __init__(self, lease: Lease) -> None:
        super().__init__(lease)
        self.trail = self.steps.trail = _FullTrail(lease.view)
        self.notes = _ReadNotes(lease, self.steps, self.ahead)
        self.problems: list[str] = []
        self.new: dict[bytes, str] = {}  # The new calls' names, by action.
        self.open: list[Call] = []
        self.open_since: list[int] = []  # The seqs of their intents.
        self.under_way = 0

    async def call(self, name: str, tool: AnyTool, arguments: dict[str, Any]) -> Any:
        self.under_way += 1
        try:
            return await super().call(name, tool, arguments)
        except StepChanged as changed:  # Here, since the handler may catch it.
            self.problems.append(str(changed))
            raise _Stop from None
        finally:
            self.under_way -= 1

    def _meet_new(self, id: str, tool: AnyTool, input: Any) -> NoReturn:
        self.new[action_of(tool.name, input)] = id
        raise _Stop

    async def _meet_stored(self, call: Call, tool: AnyTool) -> Outcome:
        if call["next"] == "use_outcome":
            return call, None
        if call.get("changed"):
            self.check_fit(call, tool)
        self.open.append(call)
        self.open_since.append((await self.lease.api.get_event(self._run, call["call"]))["seq"])
        raise _Stop

    def check_fit(self, call: Call, tool: "AnyTool | None") -> None:
        if mistake := mistake_in(call, tool):
            self.problems.append(f"the open call {call['call']!r} no longer fits: {mistake}")

    def report_unmet(self, calls: list[Call], memos: list[Event]) -> None:
        met, run = self.trail.met, self.lease.run
        stored = {call["call"] for call in calls} | {memo["id"] for memo in memos}
        new = [id for id in met if id.startswith("memo:") and id not in stored]
        new += self.new.values()
        cause = "the replay did not meet it. Keep it for such runs behind `run.patched`"
        if new:
            cause = f"the new step {new[0]!r} comes first. Put that behind `run.patched`"
        # The program may well have the steps that follow one at which it must wait.
        horizon = min((call["step"] for call in self.open), default=math.inf)
        for call in calls:
            own = "turn" not in call and not call.get("inner") and not call.get("rewound")
            matters = call["state"] == "done" or call["next"] != "use_outcome"
            if not (own and matters and call["step"] < horizon) or call["call"] in met:
                continue
            why = cause
            if twin := self.new.get(action_of(call["tool"], call["input"])):
                why = f"the new step {twin!r} equals it. If it was renamed, name it back"
            elif not new and call["state"] in ("intended", "awaiting_approval"):
                why += f", or run `{settle_command(run, call, 'cancelled')}`"
            self.problems.append(
                f"step {call['call']!r} ({call['tool']}) is {call['state']}, but {why}"
            )
        for memo in memos:
            before = all(memo["seq"] < seq for seq in self.open_since)
            if before and memo["id"] not in met and not memo["data"].get("inner"):
                self.problems.append(f"{memo['id']!r} is stored, but {cause}")


class _Run(AsyncRun):
    def __init__(self, transport: Transport, rehearsal: _Rehearsal) -> None:
        super().__init__(transport, rehearsal.lease.run, "replay", False, 0, None, None)
        self._program = self._rehearsal = rehearsal

    async def _exchange(self, name: str | None, loop: Loop) -> str:
        lease, tools = self._rehearsal.lease, {tool.name: tool for tool in loop.tools}
        wishes = [call for call in lease.view["calls"] if "turn" in call]
        with contextlib.suppress(_Stop):
            if name is not None:
                return await super()._exchange(name, loop)
            messages = (await lease.api.transcript(self.id))["messages"]
            if not messages or messages[-1]["role"] == "assistant":
                return last_answer(messages)
        for call in wishes:
            self._rehearsal.check_fit(call, tools.get(call["tool"]))
        raise _Stop


async def rehearse(
    transport: Transport, id: str, handler: Callable[[Any], Any], face: Callable[[AsyncRun], object]
) -> None:
    api = Api(transport)
    view = cast(Resumed, {**await api.get_run(id), "settled": []})
    calls = [call async for call in api.calls(id, at=view["version"])]
    memos = [memo async for memo in api.events(id, type="x.memo", before=view["version"] + 1)]
    rehearsal = _Rehearsal(_NoLease(transport, view, 30_000, None))
    cause = None
    try:
        result = handler(face(_Run(transport, rehearsal)))
        if inspect.isawaitable(result):
            await result
    except* (_Stop, *_STORED_ERRORS):
        pass
    except* Exception as group:
        rehearsal.problems += [f"the handler raised {describe(each)}" for each in group.exceptions]
        cause = group.exceptions[0]
    while rehearsal.under_way:  # Steps beside the one that stopped.
        await transport.io.sleep(_POLL_SECONDS)
    if isinstance(cause, Unreachable):
        raise cause
    if not rehearsal.problems:
        rehearsal.report_unmet(calls, memos)
    if rehearsal.problems:
        raise ReplayFailed(id, rehearsal.problems) from cause
