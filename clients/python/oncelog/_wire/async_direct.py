"""Requests on an event loop, by aiohttp."""

import asyncio
import io
from collections.abc import AsyncGenerator

import aiohttp
import yarl

from .base import CLOSED, IDLE_SECONDS, NoReply, Reply, Request, Settings

# A body up to this size fits the socket's buffer, so writing it cannot hang.
_SMALL_BYTES = 32 * 1024
# aiohttp has no time-out for a write, so a larger body must leave at least this fast.
_BYTES_PER_SECOND_MIN = 50_000

Keeper = AsyncGenerator[aiohttp.ClientSession, None]


def _connected(error: Exception) -> bool:
    # Before aiohttp 3.10, only the text tells this time-out from that of a read.
    timed_out = isinstance(error, TimeoutError) and str(error).startswith("Connection timeout")
    return not (timed_out or isinstance(error, aiohttp.ClientConnectorError))


class AsyncDirect:
    def __init__(self, settings: Settings) -> None:
        self._tls = settings.tls
        self._sessions: dict[asyncio.AbstractEventLoop, tuple[aiohttp.ClientSession, Keeper]] = {}
        self._closed = False

    async def _keep(self) -> Keeper:
        """A generator, since a loop closes those as it ends, even if nobody closes the client."""
        connector = aiohttp.TCPConnector(
            ssl=self._tls, limit=0, keepalive_timeout=IDLE_SECONDS, use_dns_cache=False
        )
        jar = aiohttp.DummyCookieJar()
        async with aiohttp.ClientSession(connector=connector, cookie_jar=jar) as session:
            if hasattr(session, "_retry_connection"):  # It would send a GET again by itself.
                session._retry_connection = False
            yield session

    async def _session(self) -> aiohttp.ClientSession:
        if self._closed:
            raise RuntimeError(CLOSED)
        loop = asyncio.get_running_loop()
        if loop not in self._sessions:
            self._sessions = {at: kept for at, kept in self._sessions.items() if not at.is_closed()}
            keeper = self._keep()
            self._sessions[loop] = await anext(keeper), keeper
        return self._sessions[loop][0]

    async def send(self, request: Request) -> Reply:
        session, content, total = await self._session(), request.content or b"", None
        large = len(content) > _SMALL_BYTES
        if large and request.reply_timeout is not None:
            total = request.timeout + len(content) / _BYTES_PER_SECOND_MIN + request.reply_timeout
        try:
            async with session.request(
                request.method,
                yarl.URL(request.server + request.target, encoded=True),
                headers=request.headers,
                data=io.BytesIO(content) if large else content or None,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(
                    total=total, connect=request.timeout, sock_read=request.reply_timeout
                ),
            ) as response:
                return Reply(response.status, response.headers, await response.read())
        except (aiohttp.ClientError, OSError) as error:
            raise NoReply(error, connected=_connected(error)) from error

    async def close(self) -> None:
        self._closed = True
        if kept := self._sessions.pop(asyncio.get_running_loop(), None):
            await kept[1].aclose()
