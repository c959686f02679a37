"""Waiting in place: for a retry, for the end of `quiet_after_ms`, or for a sleep or a signal."""

import functools
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

from ._api.base import WAIT_MS
from ._io import Flag
from ._lease import Lease
from ._outages import outlast
from ._steps import enclosing
from ._transport import run_path
from .errors import RetryLater
from .views import Call

# A pool's worker sleeps through a wait up to this long. A longer one is worth a replay.
_IN_PLACE_MS = 1000
# How long a person's decision or a lost lease can go unnoticed.
_NAP_MS = 2000
# The events by which a wait can end, or its worker lose the run.
_NEWS = ("tool.settled", "lease.ended", "run.ended", "run.rewound", "run.restored")
# Set by an adapter that takes steps in a thread, which no cancellation reaches.
CANCELLED: ContextVar[Flag] = ContextVar("oncelog.cancelled")


def time_left(call: Call) -> int:
    return call["retry_in_ms"] if call["next"] == "wait_retry" else call["quiet_in_ms"]


async def nap(lease: Lease, call: Call) -> bool:
    """Sleeps through the call's wait or a part of it, after which its view must be read again.

    False if the run is to be released instead.
    """
    if (cancelled := CANCELLED.get(None)) and cancelled.is_set():
        return False
    ms = time_left(call)
    if lease.pool and (ms > _IN_PLACE_MS or not lease.pool.going()):
        if enclosing():  # Only a Waiting holds the tool around this step in place.
            raise RetryLater(lease.run, call)
        return False
    await lease.io.sleep(min(ms, _NAP_MS) / 1000)
    lease.check()
    return not (cancelled and cancelled.is_set())


def is_waiting(call: Call) -> bool:
    return call["next"] in ("wait_time", "wait_signal")


async def sit_out(lease: Lease, waits: Sequence[Call]) -> bool:
    """Follows the run's events until one of these waits may have ended, through any outage.

    False if the run is to be released instead.
    """
    if lease.pool:
        return False
    cancelled, transport = CANCELLED.get(None), lease.transport.unrepeated()

    def stopped() -> bool:
        return cancelled is not None and cancelled.is_set()

    async def get(*below: str, **query: int) -> Any:
        read = functools.partial(transport.get, run_path(lease.run, *below), **query)
        return await outlast(lease.io, f"a wait of run {lease.run!r}", read, stopped)

    if (view := await get()) is None:
        return False
    still = {call["call"] for call in view["calls"] if is_waiting(call)}
    held = view["lease"] and view["lease"]["epoch"] == lease.epoch
    over, after = not held or any(call["call"] not in still for call in waits), view["version"]
    while not over:
        page = await get("events", after=after, wait_ms=_NAP_MS if cancelled else WAIT_MS)
        if stopped():
            return False
        lease.check()
        for event in page["events"]:
            over, after = over or event["type"] in _NEWS, event["seq"]
    await lease.renew(lease.api)
    return True
