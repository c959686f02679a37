"""A reader of the feed whose place the server keeps."""

import functools
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from .._io import Flag
from .._outages import outlast
from .._transport import Transport, path_of
from ..errors import NoSuchConsumer
from ..views import FeedPage
from .base import WAIT_MS

# A reader looks at `stop` between polls. An event that comes meanwhile ends the wait at once.
_WAIT_MS_STOPPABLE = 1000


async def consumed_pages(
    transport: Transport, name: str, query: dict[str, Any], follow: bool, stop: Flag | None
) -> AsyncIterator[FeedPage]:
    """Asking for the next page is what saves the last, so a loop that is left saves nothing."""
    path = path_of("consumers", name)
    try:
        place: str = (await transport.get(path))["cursor"]
    except NoSuchConsumer:
        place = ""
    if follow:
        transport = transport.unrepeated()
        query = query | {"wait_ms": _WAIT_MS_STOPPABLE if stop else WAIT_MS}

    def stopped() -> bool:
        return stop is not None and stop.is_set()

    async def answer(request: Callable[[], Awaitable[Any]]) -> Any:
        if not follow:
            return await request()
        return await outlast(transport.io, f"consumer {name!r}", request, stopped)

    while not stopped():
        read = functools.partial(transport.get, "/v1/events", cursor=place or None, **query)
        if (page := await answer(read)) is None:
            return
        # Taken first, since the caller may change the page.
        cursor, news = page["cursor"], bool(page["events"])
        if news:
            yield page
        # An empty page moves the place too, past what the filter left out.
        if cursor != place:
            await answer(
                functools.partial(transport.put, path, {"cursor": cursor, "expect": place})
            )
            place = cursor
        if not (news or follow):
            return
