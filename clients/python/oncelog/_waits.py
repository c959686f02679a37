"""Waiting for a time that the server has set: a retry's, or the end of `quiet_after_ms`."""

from contextvars import ContextVar

from ._io import Flag
from ._lease import Lease
from ._steps import enclosing
from .errors import RetryLater
from .views import Call

# A pool's worker sleeps through a wait up to this long. A longer one is worth a replay.
_IN_PLACE_MS = 1000
# How long a person's decision or a lost lease can go unnoticed.
_NAP_MS = 2000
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
    return True
