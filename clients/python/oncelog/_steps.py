"""The rules between steps: a name returns once in a pass, and a step may lie inside a tool."""

import contextlib
import functools
import itertools
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, TypeVar

from ._facts import Facts
from ._io import Late
from ._lease import Lease
from ._streams import Stream, emitting_to
from ._trail import Trail
from ._transport import logger
from .errors import CancelRequested, Failed, OverBudget, StepRepeated, Waiting
from .tools import CURRENT, Current, current
from .views import Call

T = TypeVar("T")

WAITS = (Waiting, OverBudget)
_PAUSE_FIRST = 0.05
_PAUSE_MAX = 2.0
# On an error: when it last left a step. That shows in a tool's own threads too, which lack _SCOPE.
_LEFT_AT = "_oncelog_left_at"
_clock = itertools.count(1)


class Scope:
    """One execution of a tool or a probe, as the steps inside it see it."""

    def __init__(self, lease: Lease, call: Call, *, probing: bool = False) -> None:
        outer = enclosing()
        self.lease = lease
        self.call = call
        self.repeatable = probing or call["repeat"] == "safe"
        # Whether an earlier attempt may have taken effect.
        self.in_doubt = probing or call.get("began_in_doubt", False)
        self.harmless = not probing and call["repeat"] == "safe"
        # The requests of oncelog.http that may have taken effect: each one's key, and what it was.
        self.requests: dict[object, tuple[str, object]] = {}
        # Whether a step that must wait does so here, and does not raise through the tool. A pool
        # would be offered the run again and again, for the sake of the tool's open call.
        self.stays: bool = not self.repeatable or bool(lease.pool) or bool(outer and outer.stays)
        # A cancel needs this to go on: it is the clean-up, or may end a doubt.
        self.spared: bool = self.in_doubt or (outer.spared if outer else lease.cleaning_up)
        self.stream = Stream(lease, call)
        self._probing = probing
        self.over = False
        self.unreturned: set[object] = set()
        self._began_at = next(_clock)

    async def invoke(self, function: Callable[[], Any], late: Late | None = None) -> Any:
        call, lease = self.call, self.lease
        attempt = Current(
            run=lease.run,
            call=call["call"],
            key=call["key"],
            attempt=call["attempt"],
            env=lease.env,
            _asked_to_stop=functools.partial(lease.asked_to_stop, spared=self.spared),
        )
        tokens = CURRENT.set(attempt), _SCOPE.set(self)
        try:
            with emitting_to(None if self._probing else self.stream):
                return await lease.io.invoke(function, late)
        finally:
            self.over = True
            CURRENT.reset(tokens[0])
            _SCOPE.reset(tokens[1])

    def is_inner(self, error: BaseException) -> bool:
        """Whether the error tells of another step, and so says nothing of this tool's effect."""
        from_log = isinstance(error, Failed) and error.call is not None
        return from_log or vars(error).get(_LEFT_AT, 0) > self._began_at

    def may_prove(self, error: BaseException) -> bool:
        """Not after a request's effect, or an inner step with no value, whose error it may wrap."""
        return not self.unreturned and not self.requests and not self.is_inner(error)

    def gives_way(self, error: BaseException | None) -> bool:
        """Whether this is an inner step's wait or cancel, which leaves no doubt in a safe tool."""
        stops = (*WAITS, CancelRequested)
        return self.repeatable and isinstance(error, stops) and self.is_inner(error)


_SCOPE: ContextVar[Scope] = ContextVar("oncelog.scope")


def enclosing() -> Scope | None:
    scope = _SCOPE.get(None)
    return None if scope is None or scope.over else scope


def own_scope() -> Scope:
    """That of the tool or probe that is running here, even if its caller has given up on it."""
    current()
    return _SCOPE.get()


def is_own(error: BaseException | None) -> bool:
    """For an adapter, inside a tool: whether it may take the error for that tool's answer."""
    return error is not None and not _SCOPE.get().is_inner(error)


def may_prove(error: BaseException | None) -> bool:
    """For an adapter, inside a tool: whether the error can prove that its request never left."""
    return error is not None and _SCOPE.get().may_prove(error)


class Steps:
    """The steps of one open run. A pass lasts until a step or a tool raises."""

    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        # Each name, and whether it is a call's, which may be any other step's too.
        self._returned: set[tuple[str, bool]] = set()
        self.trail = Trail(lease.view)
        self.facts = Facts(lease)
        # Whether the latest step was read from the log. Whatever runs or computes one clears it.
        self.replaying = False

    def new_pass(self) -> None:
        self.facts.new_pass()
        # A new set, so that the steps under way count for the old pass.
        self._returned = set()

    def forget_call(self, name: str) -> None:
        self._returned.discard((name, True))

    def has_returned_call(self, name: str) -> bool:
        return (name, True) in self._returned

    async def take(
        self, id: str | None, step: Callable[[], Awaitable[T]], *, call: bool = False
    ) -> T:
        """A repeat is read from the log first, so that a change shows as StepChanged."""
        returned, scope, mark = self._returned, enclosing(), object()
        repeated = (id, call) in returned
        unreturned = scope.unreturned if scope else set()
        unreturned.add(mark)
        self.replaying = id is not None
        try:
            value = await (self._outwait(scope, step) if scope and scope.stays else step())
        except BaseException as error:
            vars(error)[_LEFT_AT] = next(_clock)
            self.new_pass()
            raise
        if repeated:
            raise StepRepeated(self._lease.run, str(id), value)
        unreturned.remove(mark)
        if id is not None:
            returned.add((id, call))
        return value

    async def _outwait(self, scope: Scope, step: Callable[[], Awaitable[T]]) -> T:
        """The tool may have had its effect, so it can neither be left nor be begun again."""
        pool, pause = scope.lease.pool, _PAUSE_FIRST
        stack = contextlib.ExitStack()
        try:
            while True:
                try:
                    return await step()
                except WAITS as wait:
                    if scope.over or (pool and not pool.going()):
                        raise
                    if pause == _PAUSE_FIRST:
                        logger.warning("a tool waits for a step inside it: %s", wait)
                        if pool:
                            stack.enter_context(pool.stand_in())
                await self._lease.io.sleep(pause)
                pause = min(pause * 2, _PAUSE_MAX)
                scope.lease.check()
                self.new_pass()
        finally:
            stack.close()
