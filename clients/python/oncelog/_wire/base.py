"""What the libraries have in common. None of them resends, or follows a redirect."""

import os
import ssl
import urllib.request
from collections.abc import Sequence
from typing import NamedTuple, Protocol
from urllib.parse import urlsplit

import httpx

LOOPBACK = {"127.0.0.1": "all://127.0.0.1", "::1": "all://[::1]", "localhost": "all://localhost"}
# How many connections are kept, and for how long: a firewall may drop an idle one without a word.
# Those in use have no limit, since a renewal must never queue behind other requests.
IDLE_MAX = 32
IDLE_SECONDS = 5.0
CLOSED = "the client has been closed"


class Request(NamedTuple):
    method: str
    server: str
    # The path and the query, encoded.
    target: str
    headers: dict[str, str]
    content: bytes | None
    # In seconds: for connecting and each write, and for each read.
    timeout: float
    reply_timeout: float | None


class Headers(Protocol):
    def get(self, name: str, default: str, /) -> str: ...


class Reply(NamedTuple):
    status: int
    headers: Headers
    content: bytes


class NoReply(Exception):
    """`connected` is False if the request certainly did not leave."""

    def __init__(self, cause: BaseException, *, connected: bool) -> None:
        super().__init__(f"{type(cause).__name__}: {cause}")
        self.connected = connected


class Wire(Protocol):
    def send(self, request: Request) -> Reply: ...

    def close(self) -> None: ...


class AsyncWire(Protocol):
    async def send(self, request: Request) -> Reply: ...

    async def close(self) -> None: ...


class Settings:
    def __init__(self, urls: Sequence[str], ca_file: str | os.PathLike[str] | None) -> None:
        parts = [urlsplit(url) for url in urls]
        # A proxy from the environment cannot reach this machine's loopback.
        self.remote = any(each.hostname not in LOOPBACK for each in parts)
        proxied = self.remote and urllib.request.getproxies().keys() & {"http", "https", "all"}
        # httpx also makes a header of a password in the URL, and encodes what is not ASCII.
        self.direct = not proxied and all(url.isascii() and "@" not in url for url in urls)
        if any(each.scheme == "https" for each in parts):
            self.tls = self._authorities(ca_file or os.environ.get("SSL_CERT_FILE"))
        else:
            # Loading the system's certificates is slow, and plain HTTP needs none.
            self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    def _authorities(self, ca_file: str | os.PathLike[str] | None) -> ssl.SSLContext:
        if not ca_file:
            return httpx.create_ssl_context(trust_env=self.remote)
        try:
            return ssl.create_default_context(cafile=os.fspath(ca_file))
        except OSError as error:
            raise ValueError(f"cannot read certificates from {str(ca_file)!r}: {error}") from None
