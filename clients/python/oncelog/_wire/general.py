"""Requests by httpx, which follows the environment's proxies."""

import contextlib
import socket
import ssl
from collections.abc import Iterator
from typing import Any

import httpx

from .base import IDLE_MAX, LOOPBACK, NoReply, Reply, Request, Settings


def _options(settings: Settings) -> dict[str, Any]:
    return {
        "limits": httpx.Limits(max_connections=None, max_keepalive_connections=IDLE_MAX),
        "trust_env": settings.remote,
        "mounts": dict.fromkeys(LOOPBACK.values()),
        "verify": settings.tls,
    }


def _no_delay(event: str, info: dict[str, Any]) -> None:
    """httpx 0.23 writes head and body apart with Nagle's algorithm on: 40 ms for each POST."""
    if event == "connection.connect_tcp.complete":
        connection = info["return_value"].get_extra_info("socket")
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def _built(request: Request, **extensions: Any) -> httpx.Request:
    timeout = httpx.Timeout(request.timeout, read=request.reply_timeout).as_dict()
    return httpx.Request(
        request.method,
        request.server + request.target,
        headers=request.headers,
        content=request.content,
        extensions={"timeout": timeout, **extensions},
    )


@contextlib.contextmanager
def _as_no_reply() -> Iterator[None]:
    try:
        yield
    except (httpx.TransportError, ssl.SSLError) as error:  # httpx 0.23 lets the latter by.
        early = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
        raise NoReply(error, connected=not early) from error


class General:
    def __init__(self, settings: Settings) -> None:
        self._client = httpx.Client(**_options(settings))

    def send(self, request: Request) -> Reply:
        with _as_no_reply():
            response = self._client.send(_built(request, trace=_no_delay))
        return Reply(response.status_code, response.headers, response.content)

    def close(self) -> None:
        self._client.close()


class AsyncGeneral:
    def __init__(self, settings: Settings) -> None:
        self._client = httpx.AsyncClient(**_options(settings))

    async def send(self, request: Request) -> Reply:
        with _as_no_reply():
            response = await self._client.send(_built(request))
        return Reply(response.status_code, response.headers, response.content)

    async def close(self) -> None:
        await self._client.aclose()
