"""Asking about a call in doubt: the tool's own probe, and then the server's."""

import functools
from collections.abc import Callable
from typing import Any, cast

from ._lease import Lease
from ._masking import describe
from ._outcomes import AnyTool, failure, snapshot, store
from ._signature import arguments_of
from ._steps import Scope
from ._transport import logger
from ._values import given
from ._waits import nap
from .errors import Failed
from .tools import Absent, Done, Unknown
from .views import Answer, Call


def is_quiet(call: Call) -> bool:
    """Whether a look that begins after this view is late enough to settle without a seal."""
    return call.get("quiet_in_ms") == 0


def awaits_quiet(call: Call, tool: "AnyTool | None") -> bool:
    can_use = tool is not None and tool.quiet_after_ms is not None
    return can_use and call["next"] == "settle" and call.get("quiet_in_ms", 0) > 0


async def look(lease: Lease, call: Call, tool: "AnyTool | None") -> tuple[Call, Exception | None]:
    """Tries once to end a doubt. Gives the call's view, and what its probe raised."""
    if call["state"] != "maybe_done":
        return call, None
    api, error, only = lease.api, None, [call["call"]]
    # A call that was recorded without a lease carried no key to look for.
    if tool and tool.probe and not call.get("recorded"):
        found, error = await _ask(lease, tool, tool.probe, call)
        lease.check_not_erased()
        word = given(
            call=call["call"],
            key=call["key"],
            attempt=call["attempt"],
            answer=found.pop("answer"),
            probe=True,
            reason=None if error is None else describe(error),
            quiet_after_ms=tool.quiet_after_ms,
            looked_after=call["quiet_at"] if is_quiet(call) else None,
        )
        await store(
            lambda rest: api.recover(lease.run, [cast(Answer, word | rest)], calls=only),
            snapshot(found),
        )
    else:
        await api.recover(lease.run, calls=only)
    return await api.get_call(lease.run, call["call"]), error


async def settle(lease: Lease, call: Call, tool: AnyTool) -> tuple[Call, Exception | None]:
    """Looks, and if only `quiet_after_ms` stands in the way, waits and looks again."""
    while True:
        was_quiet = is_quiet(call)
        call, error = await look(lease, call, tool)
        while awaits_quiet(call, tool) and await nap(lease, call):
            call, was_quiet = await lease.api.get_call(lease.run, call["call"]), False
        if was_quiet or call["next"] != "settle" or not is_quiet(call):
            return call, error


async def _ask(
    lease: Lease, tool: AnyTool, probe: Callable[..., Any], call: Call
) -> tuple[dict[str, Any], Exception | None]:
    scope = Scope(lease, call, probing=True)
    try:
        arguments = arguments_of(probe if tool.unchecked else tool.function, call["input"])
        found = await scope.invoke(functools.partial(probe, **arguments))
        if isinstance(found, Failed):
            raise found
        if found is not None and not isinstance(found, Done | Absent | Unknown):
            raise TypeError(f"a probe returns Done, Absent, Failed or Unknown: {type(found)}")
        return (found or Unknown()).to_json(), None
    except Exception as error:
        if isinstance(error, Failed) and not scope.is_inner(error):
            return {"answer": "failed", **failure(error)}, None
        logger.warning("the probe for call %r raised %s", call["call"], describe(error))
        return Unknown().to_json(), error
