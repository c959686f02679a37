"""Tools that run nothing: the server ends their calls at a time, or with a signal."""

import re
from datetime import datetime
from typing import Annotated, Any

from ._durations import Duration, milliseconds, timestamp
from ._values import given
from .tools import Tool


class Wait(Tool[..., dict[str, Any]]):
    """Its function gives the `wait` of the request for the step."""


def _deadline(timeout: Duration | None) -> dict[str, Any]:
    return {} if timeout is None else {"ms": milliseconds(timeout, "timeout")}


def sleep_step(duration: Duration | None, until: datetime | None) -> Wait:
    """The time is not in the call's input, so a deploy may change it."""
    if (duration is None) == (until is None):
        raise TypeError("sleep takes either a duration or `until`")
    wait = given(
        ms=None if duration is None else milliseconds(duration, "the duration"),
        until=None if until is None else timestamp(until, "until"),
    )
    return Wait(lambda: wait, name="oncelog:sleep", repeat="safe")


def wait_step(timeout: Duration | None) -> Wait:
    deadline = _deadline(timeout)
    return Wait(lambda signal: {"signal": signal, **deadline}, name="oncelog:wait", repeat="safe")


def sleep_tool(name: str = "sleep", description: str = "Waits for a time, and goes on.") -> Wait:
    """Lets a model have its run sleep."""

    def sleep(seconds: Annotated[float, "How long to wait"]) -> dict[str, Any]:
        return {"ms": milliseconds(seconds, "seconds")}

    return Wait(sleep, name=name, description=description, repeat="safe")


def wait_tool(
    signal: str,
    *,
    timeout: Duration | None = None,
    name: str | None = None,
    description: str | None = None,
) -> Wait:
    """Lets a model wait for a signal. It reads the signal's value, or that none came in time."""
    wait = {"signal": signal, **_deadline(timeout)}
    name = name or re.sub(r"[^\w-]", "_", f"wait_for_{signal}", flags=re.ASCII)[:64]
    description = description or f"Waits for the signal {signal}, and gives its value."
    return Wait(lambda: wait, name=name, description=description, repeat="safe")
