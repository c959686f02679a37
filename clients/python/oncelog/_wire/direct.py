"""Blocking requests by http.client, on connections that are kept."""

import contextlib
import http.client
import select
import socket
import ssl
import time
from collections import defaultdict, deque
from typing import Any
from urllib.parse import urlsplit

from .base import CLOSED, IDLE_MAX, IDLE_SECONDS, NoReply, Reply, Request, Settings

# A connection that has answered this recently is taken to be open.
_JUST_USED_SECONDS = 0.001


def _is_readable(sock: socket.socket) -> bool:
    if not hasattr(select, "poll"):
        return bool(select.select([sock], [], [], 0)[0])
    poll = select.poll()  # Unlike select, it takes a descriptor above 1023.
    poll.register(sock, select.POLLIN)
    return bool(poll.poll(0))


class _Connection(http.client.HTTPConnection):
    """Writes head and body together, so that the server wakes once."""

    prefix = ""
    _used_at = 0.0
    _unsent = b""

    def send(self, data: Any) -> None:
        self._unsent += data

    def exchange(self, request: Request) -> Reply:
        self.request(request.method, self.prefix + request.target, request.content, request.headers)
        rest, self._unsent = memoryview(self._unsent), b""
        self._limit(request.timeout)
        # A server that refuses a request by its head may hang up, and has said why.
        with contextlib.suppress(ConnectionError, ssl.SSLEOFError):
            while rest:  # sendall would count its time-out for the whole.
                rest = rest[self.sock.send(rest) :]
        self._limit(request.reply_timeout)
        with self.getresponse() as response:
            reply = Reply(response.status, response.headers, response.read())
        self._used_at = time.monotonic()
        return reply

    def _limit(self, seconds: float | None) -> None:
        if self.sock.gettimeout() != seconds:
            self.sock.settimeout(seconds)

    def is_stale(self) -> bool:
        """An idle connection is readable if the server has closed it."""
        idle = time.monotonic() - self._used_at
        return idle > IDLE_SECONDS or (idle > _JUST_USED_SECONDS and _is_readable(self.sock))


class _TlsConnection(_Connection, http.client.HTTPSConnection):
    pass


class Direct:
    """Threads share it with no lock: each step on a deque is atomic."""

    def __init__(self, settings: Settings) -> None:
        self._tls = settings.tls
        self._idle: defaultdict[str, deque[_Connection]] = defaultdict(deque)
        self._closed = False

    def send(self, request: Request) -> Reply:
        if self._closed:
            raise RuntimeError(CLOSED)
        idle = self._idle[request.server]
        connection = self._kept(idle) or self._new(request)
        connected = False
        try:
            if connection.sock is None:
                connection.connect()
            connected = True
            reply = connection.exchange(request)
        except BaseException as error:
            connection.close()  # After Ctrl-C too, or the next request would get this one's reply.
            if isinstance(error, OSError | http.client.HTTPException):
                raise NoReply(error, connected=connected) from error
            raise
        if connection.sock is None or len(idle) >= IDLE_MAX:
            connection.close()
        else:
            idle.append(connection)
        if self._closed:
            self.close()
        return reply

    def _kept(self, idle: deque[_Connection]) -> _Connection | None:
        while True:
            try:
                connection = idle.pop()
            except IndexError:
                return None
            if not connection.is_stale():
                return connection
            connection.close()

    def _new(self, request: Request) -> _Connection:
        url = urlsplit(request.server)
        connection = (
            _TlsConnection(url.netloc, timeout=request.timeout, context=self._tls)
            if url.scheme == "https"
            else _Connection(url.netloc, timeout=request.timeout)
        )
        connection.prefix = url.path
        return connection

    def close(self) -> None:
        self._closed = True
        for idle in list(self._idle.values()):
            with contextlib.suppress(IndexError):
                while True:
                    idle.pop().close()
