"""One request and its reply, by the quickest library that can carry them.

That is http.client for a thread, and aiohttp, if it is installed, for an event loop. httpx takes
several times as long, and carries the rest, such as requests through a proxy.
"""

import importlib.util

from .base import LOOPBACK, AsyncWire, NoReply, Reply, Request, Settings, Wire
from .direct import Direct
from .general import AsyncGeneral, General

__all__ = [
    "LOOPBACK",
    "AsyncWire",
    "NoReply",
    "Reply",
    "Request",
    "Settings",
    "Wire",
    "async_wire",
    "wire",
]


def wire(settings: Settings) -> Wire:
    if settings.direct:
        return Direct(settings)
    return General(settings)


def async_wire(settings: Settings) -> AsyncWire:
    if not (settings.direct and importlib.util.find_spec("aiohttp")):
        return AsyncGeneral(settings)
    from .async_direct import AsyncDirect

    return AsyncDirect(settings)
