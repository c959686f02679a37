"""Replays a stored run against new code, with no effect and no write."""

import contextlib
import inspect
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NoReturn, TypeAlias, cast

from ._api import Api
from ._io import finish
from ._lease import Lease
from ._local import local
from ._masking import describe
from ._notes import Notes
from ._outcomes import AnyTool
from ._program import Outcome, Program
from ._trail import Trail, action_of
from ._transport import Transport
from ._values import as_stored, same
from ._wishes import mistake_in
from .agent import Loop, last_answer
from .client import AsyncClient, Client
from .errors import (
    CallError,
    CancelRequested,
    Failed,
    ReplayFailed,
    StepChanged,
    TimedOut,
    Unstorable,
    passing_over,
    settle_command,
)
from .run import AsyncRun, Run
from .views import Call, NewEvent, Resumed, RunView

Export: TypeAlias = str | os.PathLike[str]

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
        self.met: set[str] = set()

    def meet(self, id: str) -> None:
        super().meet(id)
        self.met.add(id)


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
        self.notes = _ReadNotes(lease, self.steps)
        self.problems: list[str] = []
        self.new: dict[bytes, str] = {}  # The new calls' names, by action.
        self.open: list[Call] = []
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
        raise _Stop

    def check_fit(self, call: Call, tool: "AnyTool | None") -> None:
        if mistake := mistake_in(call, tool):
            self.problems.append(f"the open call {call['call']!r} no longer fits: {mistake}")

    def report_unmet(self, calls: list[Call]) -> None:
        # The program may well have the steps that follow the one at which it must wait.
        horizon = min((call["step"] for call in self.open), default=None)
        for call in calls:
            own = "turn" not in call and not call.get("inner") and not call.get("rewound")
            before = horizon is None or call["step"] < horizon
            unmet = own and before and call["call"] not in self.trail.met
            if unmet and (call["state"] == "done" or call["next"] != "use_outcome"):
                self.problems.append(self._unmet(call))

    def _unmet(self, call: Call) -> str:
        step = f"step {call['call']!r} ({call['tool']}) is {call['state']}"
        if twin := self.new.get(action_of(call["tool"], call["input"])):
            return f"{step}, and the new step {twin!r} equals it. If it was renamed, name it back"
        if self.new:
            first = next(iter(self.new.values()))
            return f"{step}, but the new step {first!r} comes first. Put that behind `run.patched`"
        way_out = "Keep it for such runs behind `run.patched`"
        if call["state"] in ("intended", "awaiting_approval"):
            way_out += f", or run `{settle_command(self.lease.run, call, 'cancelled')}`"
        return f"{step}, and the replay did not meet it. {way_out}"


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


async def _check(
    transport: Transport, id: str, handler: Callable[[Any], Any], face: Callable[[AsyncRun], object]
) -> None:
    api = Api(transport)
    view = cast(Resumed, {**await api.get_run(id), "settled": []})
    calls = [call async for call in api.calls(id, at=view["version"])]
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
    if not rehearsal.problems:
        rehearsal.report_unmet(calls)
    if rehearsal.problems:
        raise ReplayFailed(id, rehearsal.problems) from cause


@contextlib.contextmanager
def _imported(export: Export) -> Iterator[Client]:
    """Only a server can say what the events come to, so one in memory gets them."""
    text = Path(export).read_text(encoding="utf-8")
    with local(":memory:") as log:
        log.import_runs(text.split("\n"))
        yield log


def check_replay(log: Client | Export, run: str, handler: Callable[[Run], Any]) -> None:
    """Raises ReplayFailed unless `handler` meets the run's steps as they are stored.

    It takes no lease, and runs no tool, memo or model. `log` is a client, or an export's path.
    """
    if isinstance(log, AsyncClient) or inspect.iscoroutinefunction(handler):
        raise TypeError("an AsyncClient or an async handler needs oncelog.acheck_replay")
    with contextlib.nullcontext(log) if isinstance(log, Client) else _imported(log) as source:
        finish(_check(source._transport, run, handler, Run))


async def acheck_replay(
    log: AsyncClient | Export, run: str, handler: Callable[[AsyncRun], Any]
) -> None:
    """`check_replay` for an async handler."""
    if isinstance(log, Client):
        raise TypeError("acheck_replay needs an AsyncClient, or an export's path")
    async with contextlib.AsyncExitStack() as stack:
        if not isinstance(log, AsyncClient):
            url = stack.enter_context(_imported(log)).url
            log = await stack.enter_async_context(AsyncClient(url, token=""))
        await _check(log._transport, run, handler, lambda run: run)
