"""One request, sent until it is answered."""

import copy
import logging
import os
import random
import ssl
import time
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

import httpx

from ._io import Io
from ._values import decode, encode, given
from .errors import ApiError, Unreachable, refusal

logger = logging.getLogger("oncelog")

_RESEND_STATUSES = (502, 503, 504)
_PAUSE_FIRST = 0.05
_PAUSE_MAX = 2.0
# The server may hang up on a larger request, which would look like a lost reply.
_REQUEST_BYTES_MAX = 64 * 1024 * 1024


def run_path(run: str, *below: str) -> str:
    if not all((run, *below)):
        raise ValueError("a run's id or a step's name must not be empty")
    # Dots too, or the names "." and ".." would be taken for directions.
    names = (quote(name, safe="").replace(".", "%2E") for name in (run, *below))
    return "/v1/runs/" + "/".join(names)


def _refusal(response: httpx.Response) -> ApiError:
    status = response.status_code
    if not response.headers.get("content-type", "").startswith("application/problem+json"):
        return refusal(status, "http", f"status {status} with {response.text[:200]!r}")
    problem = decode(response.content)
    return refusal(status, problem.get("code", "http"), problem.get("detail", ""), **problem)


class Transport:
    def __init__(
        self,
        make_io: Callable[..., Io],
        url: str | None,
        token: str | None,
        timeout: float,
        resend_for: float,
    ) -> None:
        self.url = (url or os.environ.get("ONCELOG_URL") or "http://127.0.0.1:7447").strip()
        self.url = self.url.rstrip("/")
        parts = urlsplit(self.url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError(f"the server's URL must be like http://HOST:PORT, not {self.url!r}")
        token = (os.environ.get("ONCELOG_TOKEN", "") if token is None else token).strip()
        if not (token.isascii() and token.isprintable()):
            raise ValueError("the token must be printable ASCII")
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._timeout = timeout
        self._resend_for = resend_for
        self.io = make_io(
            # A renewal must never queue behind other requests.
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=32),
            # A proxy from the environment cannot reach this machine's loopback.
            trust_env=parts.hostname not in ("127.0.0.1", "::1", "localhost"),
            # Loading the system's certificates is slow, and plain HTTP needs none.
            verify=parts.scheme == "https" or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        )

    async def get(self, path: str, **query: Any) -> Any:
        return decode((await self.send("GET", path, query=given(**query))).content)

    async def post(self, path: str, body: Any) -> Any:
        return decode((await self.send("POST", path, content=encode(body))).content)

    async def send(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, Any] | None = None,
        content: bytes | None = None,
        content_type: str = "application/json",
    ) -> httpx.Response:
        if content and len(content) > _REQUEST_BYTES_MAX:
            raise refusal(413, "too_large", "a request may have at most 64 MiB")
        query = query or {}
        timeout = self._timeout + query.get("wait_ms", 0) / 1000
        request = httpx.Request(
            method,
            self.url + path + ("?" + urlencode(query, doseq=True) if query else ""),
            headers=self._headers | ({"Content-Type": content_type} if content else {}),
            content=content,
            extensions={"timeout": httpx.Timeout(timeout).as_dict()},
        )
        deadline = None
        pause = _PAUSE_FIRST
        while True:
            failure: Exception
            wait = random.uniform(pause / 2, pause)
            try:
                response = await self.io.send(request)
            except httpx.TransportError as error:
                failure = error
            else:
                if response.is_success:
                    return response
                failure = _refusal(response)
                if response.status_code not in _RESEND_STATUSES:
                    raise failure
                retry_after = response.headers.get("retry-after", "")
                wait += int(retry_after) if retry_after.isdecimal() else 0
            # From the first failure, so that a long wait for news does not use up the time.
            deadline = deadline or time.monotonic() + self._resend_for
            left = deadline - time.monotonic()
            if left <= 0:
                raise Unreachable(
                    f"no answer from {self.url} to {method} {path} ({failure!r}); "
                    "is `oncelog serve` running there?"
                ) from failure
            if pause == _PAUSE_FIRST:
                logger.warning("no answer from %s (%r); sending again", self.url, failure)
            await self.io.sleep(min(wait, left))
            pause = min(pause * 2, _PAUSE_MAX)

    def hurried(self, seconds: float) -> "Transport":
        """The same connections, for a request that is not worth a long wait."""
        other = copy.copy(self)
        other._timeout = min(self._timeout, seconds)
        other._resend_for = min(self._resend_for, seconds)
        return other
