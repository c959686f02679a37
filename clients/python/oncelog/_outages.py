"""Requests that are worth waiting for through any outage."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from ._io import Io
from ._transport import logger
from .errors import ApiError, Unreachable

T = TypeVar("T")

_PAUSE_FIRST = 0.05
_PAUSE_MAX = 1.0
_PASSING = ("io", "disk_full")


def is_passing(error: Exception) -> bool:
    if isinstance(error, ApiError):
        return error.code in _PASSING
    return isinstance(error, Unreachable)


async def outlast(
    io: Io,
    who: str,
    request: Callable[[], Awaitable[T]],
    stopped: Callable[[], bool] = lambda: False,
) -> T | None:
    """Repeats the request until it is answered. None if it was stopped during an outage."""
    pause = _PAUSE_FIRST
    while True:
        try:
            return await request()
        except Exception as error:
            if not is_passing(error):
                raise
            if pause == _PAUSE_FIRST:
                logger.warning("%s will keep trying: %s", who, error)
        if stopped():
            return None
        await io.sleep(pause)
        pause = min(pause * 2, _PAUSE_MAX)
