"""HTTP requests inside a tool: they carry the call's key, and their errors say what happened."""

import contextlib
import email.utils
import functools
import math
import ssl
import time
from collections.abc import Iterator, Mapping
from datetime import UTC
from typing import Any

import httpx

from ._masking import describe, mask
from ._steps import own_scope
from ._wire import LOOPBACK
from .errors import Failed, NotDone, OncelogError, Unclear
from .tools import current

__all__ = ["apost", "arequest", "error_for", "post", "request"]

_TIMEOUT_SECONDS = 30
_BODY_CHARS_MAX = 1000
_RETRY_AFTER_SECONDS_MAX = 365 * 86_400
# Shorter values, such as a page's number, would be found all over a reply.
_SECRET_CHARS_MIN = 8
_READS = ("GET", "HEAD", "OPTIONS")
_PLAIN_HEADERS = ("accept", "connection", "content-", "host", "idempotency-key", "user-agent")
# httpx 0.23 lets the error of an untrusted certificate by.
_NEVER_LEFT = (
    httpx.ConnectError,
    httpx.ConnectTimeout,
    httpx.PoolTimeout,
    httpx.ProxyError,
    httpx.UnsupportedProtocol,
    ssl.SSLCertVerificationError,
)


def request(
    method: str, url: str, *, client: httpx.Client | None = None, **options: Any
) -> httpx.Response:
    """Sends one request with the call's key. Gives a 2xx, and otherwise raises as `error_for`.

    `options` are those of httpx's `build_request`, and `auth`. Redirects are not followed.
    """
    manager: Any = contextlib.nullcontext(client) if client else httpx.Client(**_client_options())
    with manager as sender:
        exchange = _Exchange(sender, method, url, options)
        with exchange.sending():
            response = sender.send(exchange.request, **exchange.options)
    return exchange.finish(response)


async def arequest(
    method: str, url: str, *, client: httpx.AsyncClient | None = None, **options: Any
) -> httpx.Response:
    """`request` for an async tool."""
    manager: Any = (
        contextlib.nullcontext(client) if client else httpx.AsyncClient(**_client_options())
    )
    async with manager as sender:
        exchange = _Exchange(sender, method, url, options)
        with exchange.sending():
            response = await sender.send(exchange.request, **exchange.options)
    return exchange.finish(response)


def post(url: str, **options: Any) -> httpx.Response:
    return request("POST", url, **options)


async def apost(url: str, **options: Any) -> httpx.Response:
    return await arequest("POST", url, **options)


def error_for(
    status: int | None, headers: Mapping[str, str] | None = None, text: str = ""
) -> OncelogError:
    """What a tool should raise for an SDK's error: NotDone, Failed or Unclear.

    `status` is None if there was no reply. The SDK must have sent the request only once.
    """
    words = f"status {status}" if status else "no reply"
    return _sort(status, headers or {}, f"{words}: {mask(text)}" if text else words, reads=False)


def _sort(
    status: int | None, headers: Mapping[str, str], text: str, *, reads: bool
) -> OncelogError:
    scope = own_scope()
    headers = {name.lower(): value for name, value in headers.items()}
    pause = _retry_after_ms(headers.get("retry-after", ""))
    replayed = headers.get("idempotent-replayed") == "true"
    # A proxy may give up with 408 on a request that it has passed on.
    if not status or not 400 <= status < 500 or status == 408 or (status == 409 and not replayed):
        return Unclear(text, pause, status=status)
    if scope.requests:
        return Unclear(f"{text} (after another request of this tool)", pause, status=status)
    if status in (425, 429) or headers.get("stripe-should-retry") == "true":
        return NotDone(text, pause)
    # A service may refuse a request before it looks at the key, as for a revoked token.
    if scope.in_doubt and not replayed and not (reads and scope.harmless):
        return Unclear(f"{text} (an earlier attempt may have taken effect)", pause, status=status)
    return Failed(text, {"status": status})


def _retry_after_ms(header: str) -> int | None:
    try:
        if header.strip().isdecimal():
            seconds = float(header)
        else:
            date = email.utils.parsedate_to_datetime(header)
            seconds = date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time()
    except (ValueError, OverflowError):
        return None
    return math.ceil(min(max(seconds, 0), _RETRY_AFTER_SECONDS_MAX) * 1000)


@functools.cache
def _client_options() -> dict[str, Any]:
    """Each request gets a new connection: one that broke while it was idle would make a doubt."""
    direct = dict.fromkeys(LOOPBACK.values())
    return {"timeout": _TIMEOUT_SECONDS, "verify": httpx.create_ssl_context(), "mounts": direct}


class _Exchange:
    """One request, and what its outcome means beside the others of the same attempt."""

    def __init__(
        self,
        client: httpx.Client | httpx.AsyncClient,
        method: str,
        url: str,
        options: dict[str, Any],
    ) -> None:
        self._others = own_scope().requests
        auth = {"auth": options.pop("auth")} if "auth" in options else {}
        self.options: dict[str, Any] = {"follow_redirects": False, **auth}
        try:
            headers = httpx.Headers(current().headers)
            headers.update(options.pop("headers", None))
            self.request = client.build_request(method, url, headers=headers, **options)
            if not all(value.isprintable() for value in self.request.headers.values()):
                raise ValueError("a header has a line break or another control character")
        except Exception as error:
            raise self._never_left(f"the request is not valid: {describe(error)}") from error
        # Not its path, which for a webhook is the secret.
        self._name = f"{self.request.method} to {self.request.url.netloc.decode()}"
        self._reads = self.request.method in _READS

    @contextlib.contextmanager
    def sending(self) -> Iterator[None]:
        if not self._reads:
            self._note()
        try:
            yield
        except _NEVER_LEFT as error:
            self._others.pop(self, None)
            raise self._never_left(f"{self._name}: {self._hide(repr(error))}") from error
        except (httpx.RequestError, ssl.SSLError) as error:
            raise Unclear(f"{self._name}: {self._hide(repr(error))}") from error

    def finish(self, response: httpx.Response) -> httpx.Response:
        if response.is_success:
            return response
        text = f"{self._name} got {response.status_code}: {self._hide(response.text)}"
        noted = self._others.pop(self, None)
        error = _sort(response.status_code, response.headers, text, reads=self._reads)
        if noted and isinstance(error, Unclear):
            self._others[self] = noted
        raise error

    def _note(self) -> None:
        """A service would drop or refuse a second request under the first one's key."""
        key = self.request.headers["Idempotency-Key"]
        body = self.request.content if isinstance(self.request.stream, httpx.ByteStream) else self
        what = (self.request.method, self.request.url, body)
        if any(other == key and was != what for other, was in list(self._others.values())):
            raise OncelogError(
                f"{self._name} was not sent, since this tool has used its key for another request. "
                "Make each request a tool of its own, or give this one its own Idempotency-Key"
            )
        self._others[self] = key, what

    def _never_left(self, text: str) -> OncelogError:
        if self._others:
            return Unclear(f"{text} (after another request of this tool)")
        return NotDone(text)

    def _hide(self, text: str) -> str:
        """A reply may quote the request, with secrets of a kind that `mask` does not know."""
        url, auth = self.request.url, self.options.get("auth")
        secrets = [url.username, url.password, url.path, *url.params.values()]
        secrets += [each for each in auth if isinstance(each, str)] if type(auth) is tuple else []
        for name, value in self.request.headers.items():
            secrets += [] if name.startswith(_PLAIN_HEADERS) else value.split()
        for secret in sorted(secrets, key=len, reverse=True):
            if len(secret) >= _SECRET_CHARS_MIN:
                text = text.replace(secret, "***")
        return mask(text)[:_BODY_CHARS_MAX]
