"""One attempt at a call: the permission, the tool, and the word that the log is owed on it."""

import contextlib
import functools
import os
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeAlias

from ._api import Api
from ._events import fresh_id, new_event
from ._io import finish
from ._lease import Lease
from ._masking import describe, mask
from ._outcomes import AnyTool, late_answer, retry_after, snapshot, store, success, verdict
from ._signature import arguments_of
from ._steps import Scope, Steps
from ._transport import logger
from ._values import copied
from .errors import ApiError, CancelRequested, Failed, OncelogError, passing_over
from .views import Asked, Call

# Asks for an attempt under the given id. Asking again with that id is a resend.
Ask: TypeAlias = Callable[[Api, str], Awaitable[Asked]]
Debt: TypeAlias = Callable[[Api], Awaitable[object]]


class Tried(NamedTuple):
    """What came of asking for an attempt."""

    call: Call
    attempted: bool = False
    error: Exception | None = None
    # Whether the tool's policy or the default one has set a retry.
    again: bool = False


async def report_unfit(lease: Lease, call: Call, mistake: Exception) -> Call:
    """The tool does not take the call's input. The server cancels the call, or asks a person."""
    event = new_event(fresh_id("unfit"), "tool.unfit", call=call["call"], content=not_made(mistake))
    with passing_over("wrong_state"):  # A rewind or a cancel has closed it.
        return (await lease.append(event))["calls"][0]
    return await lease.api.get_call(lease.run, call["call"])


def not_made(mistake: Exception) -> str:
    return f"This call was not made: {mask(str(mistake))}"


class Attempts:
    def __init__(self, lease: Lease, steps: Steps) -> None:
        self._lease, self._steps, self._run = lease, steps, lease.run
        # What an interruption or an outage kept this worker from telling the log, by attempt id.
        self._debts: dict[str, tuple[str, Debt]] = {}

    async def make(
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
        if not (tried.error and scope.gives_way(tried.error)):
            return tried
        if not isinstance(tried.error, CancelRequested):
            raise tried.error
        return tried._replace(call=await self._give_up(tried.call))

    async def _give_up(self, call: Call) -> Call:
        """A safe tool whose inner step was cancelled can never finish, to end an earlier doubt."""
        if call["state"] != "maybe_done":
            return call
        data = {"call": call["call"], "attempt": call["attempt"], "outcome": "not_done"}
        event = new_event(fresh_id("settled"), "tool.settled", **data)
        return (await self._lease.append(event))["calls"][0]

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
            input = copied(call["input"])
            if for_model or call.get("changed"):
                arguments = tool.checked(input)
            else:
                arguments = arguments_of(tool.function, input)
            bound = functools.partial(tool.function, **arguments)
            started = True
            self._steps.replaying = False
            returned = await scope.invoke(bound, late)
            if isinstance(returned, Failed):
                raise returned
        except GeneratorExit:
            raise
        except BaseException as raised:
            if os.getpid() != pid:
                raise  # The end of a child that the tool forked, which is not the tool's.
            self._steps.new_pass()  # The next attempt takes this one's inner steps again.
            error, outcome, result = raised, "not_done", {"content": describe(raised)}
            if started:
                outcome, result = verdict(raised, tool, scope)
                wish = {} if outcome == "failed" else retry_after(raised, tool, scope, auto=auto)
        else:
            outcome, result = "done", success(returned, for_model)
        result = snapshot(result) | wish

        async def report(api: Api) -> Call:
            await scope.stream.flush()
            return await self._report(api, epoch, attempt_id, call, outcome, result)

        if error is None or isinstance(error, Exception):
            with self._owing(attempt_id, call["call"], report):
                after = await report(self._lease.api)
            if not started and isinstance(error, TypeError):
                after = await report_unfit(self._lease, after, error)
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
            return await api._append_lean(self._run, event, call, epoch)

        return await store(send, result)

    @contextlib.contextmanager
    def _owing(self, attempt_id: str, name: str, debt: Debt) -> Iterator[None]:
        """Keeps `debt` for later unless the server gives the block a definite answer."""
        try:
            yield
        except BaseException as error:
            if not (isinstance(error, ApiError) and error.status < 500):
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
