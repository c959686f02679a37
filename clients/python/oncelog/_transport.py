"""One request, sent until it is answered."""

import contextlib
import copy
import functools
import logging
import os
import random
import ssl
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import quote, urlencode

from ._io import BlockingIo, Io, finish
from ._servers import Servers
from ._values import decode, encode, given
from ._wire import NoReply, Reply, Request, Settings
from .errors import ApiError, Unreachable, refusal

logger = logging.getLogger("oncelog")

_RESEND_STATUSES = (502, 503, 504)
_PAUSE_FIRST = 0.05
_PAUSE_MAX = 2.0
_SHARE_SECONDS_MIN = 0.1
# The server may hang up on a larger request, which would look like a lost reply.
_REQUEST_BYTES_MAX = 64 * 1024 * 1024


def path_of(*names: str) -> str:
    if not all(names):
        raise ValueError("a run's id or a name must not be empty")
    # Dots too, or the names "." and ".." would be taken for directions.
    return "/v1/" + "/".join(quote(name, safe="").replace(".", "%2E") for name in names)


@functools.lru_cache(maxsize=256)
def run_path(run: str, *below: str) -> str:
    return path_of("runs", run, *below)


def _refusal(reply: Reply) -> ApiError:
    status = reply.status
    if not reply.headers.get("content-type", "").startswith("application/problem+json"):
        text = reply.content.decode(errors="replace")
        return refusal(status, "http", f"status {status} with {text[:200]!r}")
    problem = decode(reply.content)
    return refusal(status, problem.get("code", "http"), problem.get("detail", ""), **problem)


def _untrusted(error: BaseException | None) -> bool:
    # Only the nearest error of the system's counts: beyond it are the caller's own.
    while error and not isinstance(error, OSError):
        error = error.__cause__ or error.__context__
    return isinstance(error, ssl.SSLCertVerificationError)


def _never_began(failure: Exception) -> bool:
    if isinstance(failure, ApiError):
        return failure.code in ("overloaded", "unavailable")
    return (isinstance(failure, NoReply) and not failure.connected) or _untrusted(failure)


class Transport:
    def __init__(
        self,
        make_io: Callable[[Settings], Io],
        url: str | Sequence[str] | None,
        token: str | None,
        ca_file: str | os.PathLike[str] | None,
        timeout: float,
        resend_for: float,
    ) -> None:
        self._servers = Servers(url)
        self.url = ",".join(self._servers.urls)
        token = (os.environ.get("ONCELOG_TOKEN", "") if token is None else token).strip()
        if not (token.isascii() and token.isprintable()):
            raise ValueError("the token must be printable ASCII")
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        # What points the command line at the same servers.
        self.environment = {"ONCELOG_URL": self.url, "ONCELOG_TOKEN": token}
        if ca_file:
            self.environment["SSL_CERT_FILE"] = os.path.abspath(ca_file)
        self._timeout = timeout
        self._reply_timeout: float | None = timeout
        self._resend_for = resend_for
        self._may_resend: Callable[[Exception], bool] = lambda failure: True
        self._on_refusal: Callable[[ApiError], object] = lambda error: None
        self._settings = Settings(self._servers.urls, ca_file)
        self.io = make_io(self._settings)

    async def get(self, path: str, **query: Any) -> Any:
        return decode((await self.send("GET", path, query=given(**query))).content)

    async def post(self, path: str, body: Any) -> Any:
        return decode((await self.send("POST", path, content=encode(body))).content)

    async def put(self, path: str, body: Any) -> Any:
        return decode((await self.send("PUT", path, content=encode(body))).content)

    async def send(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, Any] | None = None,
        content: bytes | None = None,
        content_type: str = "application/json",
        wait_ms: int = 0,
    ) -> Reply:
        if content and len(content) > _REQUEST_BYTES_MAX:
            raise refusal(413, "too_large", "a request may have at most 64 MiB")
        query = query or {}
        read = self._reply_timeout
        if read is not None:
            read += query.get("wait_ms", wait_ms) / 1000
        target = path + ("?" + urlencode(query, doseq=True) if query else "")
        headers = self._headers | ({"Content-Type": content_type} if content else {})
        urls = self._servers.urls
        deadline = None
        pause = _PAUSE_FIRST
        # The failures of this round, by server, and the longest Retry-After among them.
        tried: dict[int, Exception] = {}
        asked = 0
        while True:
            failure: Exception
            index = self._servers.pick(tried)
            request = Request(method, urls[index], target, headers, content, self._timeout, read)
            try:
                response = await self.io.send(request)
            except NoReply as error:
                failure = error
            else:
                if 200 <= response.status < 300:
                    return response
                failure = _refusal(response)
                if response.status not in _RESEND_STATUSES:
                    self._on_refusal(failure)
                    raise failure
                retry_after = response.headers.get("retry-after", "")
                asked = max(asked, int(retry_after) if retry_after.isdecimal() else 0)
            self._servers.leave(index)
            tried[index] = failure
            if sum(map(_untrusted, tried.values())) == len(urls):
                raise Unreachable(
                    f"the certificate of {self.url} is not trusted ({failure}); "
                    "name its authority in ca_file or SSL_CERT_FILE"
                ) from failure
            if not self._may_resend(failure):
                raise Unreachable(
                    f"no answer from {urls[index]} to {method} {path} ({failure}); "
                    "it was not sent again, since the server may still be at it"
                ) from failure
            # From the first failure, so that a long wait for news does not use up the time.
            deadline = deadline or time.monotonic() + self._resend_for
            if len(tried) < len(urls):
                if pause == _PAUSE_FIRST and self._resend_for:
                    logger.warning("no answer from %s (%s); trying the next", urls[index], failure)
                continue
            left = deadline - time.monotonic()
            if left <= 0:
                raise Unreachable(
                    f"no answer from {self.url} to {method} {path} ({failure}); "
                    "is `oncelog serve` running there?"
                ) from failure
            if pause == _PAUSE_FIRST:
                logger.warning("no answer from %s (%s); sending again", self.url, failure)
            await self.io.sleep(min(random.uniform(pause / 2, pause) + asked, left))
            pause = min(pause * 2, _PAUSE_MAX)
            tried, asked = {}, 0

    def in_background(self) -> "Transport":
        """The same servers, for a thread that has no event loop."""
        other = copy.copy(self)
        other.io = self.io.background
        return other

    @contextlib.contextmanager
    def apart(self) -> Iterator["Transport"]:
        """The same servers on blocking connections of its own, which outlast the client's."""
        other = copy.copy(self)
        other.io = BlockingIo(self._settings)
        try:
            yield other
        finally:
            finish(other.io.close())

    def hurried(self, seconds: float) -> "Transport":
        """The same connections, for a request that is not worth a long wait."""
        other = copy.copy(self)
        other._timeout = other._reply_timeout = min(self._timeout, seconds)
        other._resend_for = min(self._resend_for, seconds)
        return other

    def round_within(self, seconds: float) -> "Transport":
        """The same connections, where several servers that hang take `seconds` between them."""
        other = copy.copy(self)
        if (count := len(self._servers.urls)) > 1:
            share = max(seconds / count, _SHARE_SECONDS_MIN)
            other._timeout = other._reply_timeout = min(self._timeout, share)
        return other

    def patient(self, seconds: float | None) -> "Transport":
        """The same connections, for work that grows with the store: a resend would add to it."""
        other = copy.copy(self)
        other._reply_timeout = seconds
        other._may_resend = _never_began
        return other

    def unrepeated(self) -> "Transport":
        """The same connections, for a caller that resends by itself once each server has failed."""
        other = copy.copy(self)
        other._resend_for = 0
        return other

    def watched(self, on_refusal: Callable[[ApiError], object]) -> "Transport":
        """The same connections, with a function that sees each refusal before it is raised."""
        other = copy.copy(self)
        other._on_refusal = on_refusal
        return other
