"""Lengths and points of time, as the server takes them."""

import math
from datetime import UTC, datetime, timedelta
from typing import TypeAlias

from .errors import DURATION_MS_MAX

Duration: TypeAlias = timedelta | float


def milliseconds(duration: Duration, what: str) -> int:
    """A time that has passed is 0, since a replay may work out what is left of one."""
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if isinstance(seconds, bool) or not isinstance(seconds, int | float):
        raise TypeError(f"{what} must be a timedelta or a number of seconds, not {duration!r}")
    if not seconds * 1000 <= DURATION_MS_MAX:
        raise ValueError(f"{what} must be at most 100 years, not {duration!r}")
    return math.ceil(round(max(seconds, 0) * 1000, 3))


def timestamp(time: datetime, what: str) -> str:
    if not isinstance(time, datetime) or time.utcoffset() is None:
        raise TypeError(f"{what} must be a datetime with a time zone, not {time!r}")
    return time.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
