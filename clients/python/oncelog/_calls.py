"""One call, from asking for it to what the log says came of it."""

import contextlib
import functools
import os
from collections.abc import Awaitable, Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeAlias, cast

from ._api import Api
from ._content import text_of
from ._events import fresh_id, new_event
from ._io import finish
from ._lease import Lease
from ._masking import describe
from ._outcomes import (
    AnyTool,
    late_answer,
    retry_after,
    snapshot,
    store,
    success,
    supply,
    value_of,
    verdict,
)
from ._probes import look, settle
from ._signature import arguments_of, input_of, refuses_none, result_of
from ._steps import Scope, Steps
from ._transport import logger
from ._values import given, same
from ._waits import nap
from .errors import (
    ApiError,
    Failed,
    OncelogError,
    OverBudget,
    RetryLater,
    StepChanged,
    Unstorable,
    Waiting,
    passing_over,
)
from .tools import SubAgent
from .views import Asked, Call, RunView

# Asks for an attempt under the given id. Asking again with that id is a resend.
Ask: TypeAlias = Callable[[Api, str], Awaitable[Asked]]
Debt: TypeAlias = Callable[[Api], Awaitable[object]]

_NOT_NOW = ("not_callable", "once_taken")
_REFUSALS_MAX = 2
# An intent's meta, if its program cannot go on without a value. An earlier client's went on with
# None, and so must its replay.
_NEEDS_VALUE = {"needs_value": True}


class Tried(NamedTuple):
    """What came of asking for an attempt."""

    call: Call
    attempted: bool = False
    error: Exception | None = None
    # Whether the tool's policy or the default one has set a retry.
    again: bool = False


def _may_yet_run(call: Call) -> bool:
    """A call that began in doubt, after a restore, runs if its probe clears it."""
    return call["may_call"] or call["next"] == "wait_retry" or call.get("restored", False)


def _has_probe(tool: AnyTool) -> bool | None:
    return True if tool.probe else None


def check_not_rewinding(view: RunView) -> None:
    if "rewinding" in view:
        raise Waiting(f"run {view['run']!r} waits for `oncelog rewind` to finish with its files")


class Calls:
    """A worker's calls. Any number may be under way at once."""

    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self._run = lease.run
        self.steps = Steps(lease)
        # What an interruption or an outage kept this worker from telling the log, by attempt id.
        self._debts: dict[str, tuple[str, Debt]] = {}
        # The earlier call that answered for a step, by the step's name.
        self.adopted: dict[str, str] = {}

    async def step(self, name: str, tool: AnyTool, arguments: dict[str, Any]) -> Any:
        """A call of the program's own."""
        tool.check(arguments)
        input = input_of(tool.function, arguments, f"the arguments of call {name!r}")
        intent = {"tool": tool.name, "input": input, **tool.rules()}
        intent |= given(once=tool.once_for(input), adopt=tool.adopt or None)
        hint = tool.result_hint()
        needs_value = not isinstance(tool, SubAgent) and refuses_none(hint)
        if self._lease.epoch is None:
            call, error = await self._replay(name, tool, input)
        else:
            call, error = await self._step(name, tool, intent, needs_value)
        if call["call"] != name:
            self.adopted[name] = call["call"]
        value = value_of(self._run, call, error)
        if isinstance(tool, SubAgent):
            return text_of(call.get("content", ""))
        if needs_value and value is None and await self._lost_its_value(call["call"]):
            raise Unstorable(
                f"call {call['call']!r} is done, but was settled without the value that "
                f"{tool.name} returns{supply(self._run, call)}"
            )
        return result_of(hint, value)

    async def _lost_its_value(self, name: str) -> bool:
        """False if the tool itself returned None, or if the token may not read who did."""
        api = self._lease.api
        with passing_over("forbidden"):
            words = [event["data"] async for event in api.events(self._run, type="tool.settled")]
            if any((word["call"], word["outcome"]) == (name, "done") for word in words):
                return (await api.get_event(self._run, name)).get("meta") == _NEEDS_VALUE
        return False

    async def _replay(self, name: str, tool: AnyTool, input: Any) -> tuple[Call, Exception | None]:
        call = await self._read(name)
        wished = call["input"]
        if call.get("changed"):
            wished = (await self._lease.api.get_event(self._run, name))["data"]["input"]
        if call["tool"] != tool.name or not same(wished, input):
            raise self._changed(name)
        return await look(self._lease, call, tool)

    async def _step(
        self, name: str, tool: AnyTool, intent: dict[str, Any], needs_value: bool
    ) -> tuple[Call, Exception | None]:
        event = new_event(name, "tool.intent", **intent)
        if needs_value:
            event["meta"] = _NEEDS_VALUE
        more = given(meta=event.get("meta"), probe=_has_probe(tool))

        async def intend() -> Call:
            with self._naming(name):
                return (await self._lease.append(event))["calls"][0]

        async def ask(api: Api, attempt_id: str) -> Asked:
            with self._naming(name):
                epoch = self._lease.check()
                return await api.ask(
                    self._run, epoch=epoch, id=name, attempt_id=attempt_id, **intent, **more
                )

        if isinstance(tool, SubAgent):
            return await self.spawn(await intend(), tool), None
        # A replay stores no files. An intent alone would be a new call, which `adopt` must avoid.
        if tool.edits is not None and (tool.adopt or _may_yet_run(await intend())):
            await self.checkpoint_for([tool])
        try:
            return await self._drive(name, tool, ask, for_model=False)
        except OverBudget:
            if not tool.adopt:
                # So that the run has work to offer once its budget is raised. An intent that an
                # earlier `ask` recorded is the same step, but has `probe` in its data.
                with contextlib.suppress(StepChanged):
                    await intend()
            raise

    def _changed(self, name: str) -> StepChanged:
        return StepChanged(
            f"run {self._run!r} has a step {name!r} with another tool or other arguments. "
            "Give a new step a new name, and put what varies between replays in a memo"
        )

    @contextlib.contextmanager
    def _naming(self, name: str) -> Iterator[None]:
        try:
            yield
        except ApiError as error:
            if error.code == "id_conflict":
                raise self._changed(name) from None
            raise

    async def wished(
        self, name: str, tool: AnyTool, once: str | None
    ) -> tuple[Call, Exception | None]:
        """A call whose intent a model wrote. Gives its view, and what the tool or probe raised."""
        return await self._drive(name, tool, self._asking(name, tool, once), for_model=True)

    async def try_once(self, name: str, tool: AnyTool, once: str | None) -> Tried:
        """The same for the agent loop, which does the probing and the waiting itself."""
        ask = self._asking(name, tool, once)
        await self.pay_debts(self._lease.api, name)
        return await self._try(name, tool, ask, for_model=True, auto=True)

    def _asking(self, name: str, tool: AnyTool, once: str | None) -> Ask:
        probe = given(probe=_has_probe(tool))

        async def ask(api: Api, attempt_id: str) -> Asked:
            if once:  # Only that route can add it to an intent.
                epoch = self._lease.check()
                return await api._ask_again(
                    self._run, name, epoch=epoch, attempt_id=attempt_id, once=once, **probe
                )
            event = new_event(attempt_id, "tool.call", call=name, **probe)
            try:
                call = (await api.append(self._run, [event], epoch=self._lease.check()))["calls"][0]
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
            tool.checked(call["input"])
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

    async def _read(self, name: str) -> Call:
        try:
            return await self._lease.api.get_call(self._run, name)
        except ApiError as error:
            if error.code == "no_such_call":
                self._lease.check()
            raise

    async def _drive(
        self, name: str, tool: AnyTool, ask: Ask, *, for_model: bool
    ) -> tuple[Call, Exception | None]:
        """Makes one attempt, and then one for each retry that the server sets."""
        lease = self._lease
        await self.pay_debts(lease.api, None if tool.adopt else name)
        cause, refusals = None, 0
        while True:
            tried = await self._try(name, tool, ask, for_model=for_model, auto=bool(lease.pool))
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

    async def _try(
        self, name: str, tool: AnyTool, ask: Ask, *, for_model: bool, auto: bool
    ) -> Tried:
        """Makes at most one attempt."""
        epoch = self._lease.check()
        attempt_id, asked = await self._ask(epoch, name, ask)
        if not asked["execute"]:
            return Tried(asked)
        scope = Scope(self._lease, asked)
        tried = await self._attempt(epoch, attempt_id, tool, scope, for_model=for_model, auto=auto)
        if self._lease.epoch is not None:
            self._lease.check()
            if tried.call["next"] != "use_outcome":
                await self._lease.renew(self._lease.api)
        if tried.error and scope.gives_way(tried.error):
            raise tried.error
        return tried

    async def _ask(self, epoch: int, name: str, ask: Ask) -> tuple[str, Asked]:
        attempt_id = fresh_id("attempt")

        # The permission may have been given with nobody here to hear it. The tool did not run.
        async def take_back(api: Api) -> None:
            asked = await ask(api, attempt_id)
            if asked["execute"]:
                await self._report(api, epoch, attempt_id, asked, "not_done", {})

        with self._owing(attempt_id, name, take_back):
            return attempt_id, await ask(self._lease.api, attempt_id)

    async def _attempt(
        self,
        epoch: int,
        attempt_id: str,
        tool: AnyTool,
        scope: Scope,
        *,
        for_model: bool,
        auto: bool,
    ) -> Tried:
        error: BaseException | None = None
        wish: dict[str, Any] = {}
        call, started, pid = scope.call, False, os.getpid()
        late = functools.partial(self._report_late, epoch, attempt_id, for_model, scope)
        try:
            self._lease.check()
            if for_model or call.get("changed"):
                arguments = tool.checked(call["input"])
            else:
                arguments = arguments_of(tool.function, call["input"])
            bound = functools.partial(tool.function, **arguments)
            started = True
            self.steps.replaying = False
            returned = await scope.invoke(bound, late)
            if isinstance(returned, Failed):
                raise returned
        except GeneratorExit:
            raise
        except BaseException as raised:
            if os.getpid() != pid:
                raise  # The end of a child that the tool forked, which is not the tool's.
            self.steps.new_pass()  # The next attempt takes this one's inner steps again.
            error, outcome, result = raised, "not_done", {"content": describe(raised)}
            if started:
                outcome, result = verdict(raised, tool, scope)
                wish = {} if outcome == "failed" else retry_after(raised, tool, scope, auto=auto)
        else:
            outcome, result = "done", success(returned, for_model)
        result = snapshot(result) | wish

        async def report(api: Api) -> Call:
            return await self._report(api, epoch, attempt_id, call, outcome, result)

        if error is None or isinstance(error, Exception):
            with self._owing(attempt_id, call["call"], report):
                after = await report(self._lease.api)
            return Tried(after, True, error, again="retry" in wish and "retry_at" in after)
        # Ctrl-C, an exit or a cancellation: it must get out soon, and as itself.
        with contextlib.suppress(OncelogError), self._owing(attempt_id, call["call"], report):
            await report(self._lease.hurried)
        raise error

    def _report_late(
        self,
        epoch: int,
        attempt_id: str,
        for_model: bool,
        scope: Scope,
        future: "Future[Any]",
    ) -> None:
        """Blocks. The run, the client and the event loop may all have closed by then."""
        if (answer := late_answer(future, scope, for_model)) is None:
            return
        call, outcome, result = scope.call, answer[0], snapshot(answer[1])
        try:
            with self._lease.transport.apart() as transport:
                api = Api(transport)
                finish(self._report(api, epoch, f"{attempt_id}:late", call, outcome, result))
        except OncelogError as error:
            logger.warning("the late result of call %r is lost: %s", call["call"], error)

    async def _report(
        self,
        api: Api,
        epoch: int,
        attempt_id: str,
        call: Call,
        outcome: str,
        result: dict[str, Any],
    ) -> Call:
        """Not through the lease: a result is evidence, which a fenced worker gives too."""
        self._lease.check_not_erased()

        async def send(fields: dict[str, Any]) -> Call:
            data = {"call": call["call"], "attempt": call["attempt"], "outcome": outcome, **fields}
            event = new_event(f"{attempt_id}:result", "tool.result", **data)
            return (await api.append(self._run, [event], epoch=epoch))["calls"][0]

        return await store(send, result)

    @contextlib.contextmanager
    def _owing(self, attempt_id: str, name: str, debt: Debt) -> Iterator[None]:
        """Keeps `debt` for later unless the server gives the block a definite answer."""
        try:
            yield
        except BaseException as error:
            refused = isinstance(error, ApiError) and error.status < 500
            if not refused and not isinstance(error, StepChanged):
                self._debts[attempt_id] = (name, debt)
            raise

    async def pay_debts(self, api: Api, only: str | None = None) -> None:
        for attempt_id, (name, debt) in self._debts.copy().items():
            if only in (None, name) and self._debts.pop(attempt_id, None) is not None:
                try:
                    with self._owing(attempt_id, name, debt):
                        await debt(api)
                except OncelogError as error:
                    if attempt_id in self._debts:
                        raise
                    logger.info("the log refused a late word on call %r: %s", name, error)
