"""The two clients. Each is safe to share: one between threads, the other between tasks."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from . import _pool, tools
from ._api import Api
from ._io import AsyncIo, BlockingIo, Flag, blocking, blocking_iterator, finish
from ._transport import Transport
from .run import AsyncRun, Run


class AsyncClient(Api):
    """`Client` for asyncio."""

    def __init__(
        self,
        url: str | Sequence[str] | None = None,
        *,
        token: str | None = None,
        ca_file: str | os.PathLike[str] | None = None,
        timeout: float = 30,
        resend_for: float = 60,
    ) -> None:
        super().__init__(Transport(AsyncIo, url, token, ca_file, timeout, resend_for))
        self.url = self._transport.url
        self.tool = tools.tool

    def run(
        self,
        id: str,
        *,
        take_over: bool = False,
        env: Any = None,
        labels: Mapping[str, str] | None = None,
        worker: str | None = None,
        ttl_ms: int = 30_000,
    ) -> AsyncRun:
        """The run `id`, new or not, for an `async with` block."""
        return AsyncRun(self._transport, id, worker, take_over, ttl_ms, env, labels)

    async def work(
        self,
        handler: Callable[[AsyncRun], Any],
        *,
        labels: Mapping[str, str] | None = None,
        concurrency: int = 1,
        stop: Flag | None = None,
        worker: str | None = None,
        ttl_ms: int = 30_000,
    ) -> None:
        """Hands each run that has work to `handler`, open, until the event `stop` is set."""
        options = labels, concurrency, stop, worker, ttl_ms
        await _pool.work(self._transport, handler, lambda run: run, *options)

    async def close(self) -> None:
        await self._transport.io.close()

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class Client:
    """Talks to the server at `url` (default $ONCELOG_URL) with `token` (default $ONCELOG_TOKEN).

    Several servers of one store are a list, or one string with commas. The client keeps to one,
    and moves to the next when that fails.

    `ca_file` (default $SSL_CERT_FILE) holds the authorities to trust for https, as PEM.

    A request that has no reply after `timeout` seconds, or whose connection fails, is sent again
    for `resend_for` seconds.
    """

    def __init__(
        self,
        url: str | Sequence[str] | None = None,
        *,
        token: str | None = None,
        ca_file: str | os.PathLike[str] | None = None,
        timeout: float = 30,
        resend_for: float = 60,
    ) -> None:
        self._transport = Transport(BlockingIo, url, token, ca_file, timeout, resend_for)
        self._core = Api(self._transport)
        self.url = self._transport.url
        self.tool = tools.tool

    def run(
        self,
        id: str,
        *,
        take_over: bool = False,
        env: Any = None,
        labels: Mapping[str, str] | None = None,
        worker: str | None = None,
        ttl_ms: int = 30_000,
    ) -> Run:
        """The run `id`, new or not, for a `with` block."""
        return Run(AsyncRun(self._transport, id, worker, take_over, ttl_ms, env, labels))

    def work(
        self,
        handler: Callable[[Run], Any],
        *,
        labels: Mapping[str, str] | None = None,
        concurrency: int = 1,
        stop: Flag | None = None,
        worker: str | None = None,
        ttl_ms: int = 30_000,
    ) -> None:
        """Hands each run that has work to `handler`, open, until the event `stop` is set."""
        options = labels, concurrency, stop, worker, ttl_ms
        finish(_pool.work(self._transport, handler, Run, *options))

    def close(self) -> None:
        finish(self._transport.io.close())

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    start = blocking(Api.start)
    signal = blocking(Api.signal)
    cancel = blocking(Api.cancel)
    result = blocking(Api.result)
    watch = blocking_iterator(Api.watch)
    append = blocking(Api.append)
    ask = blocking(Api.ask)
    resume = blocking(Api.resume)
    renew = blocking(Api.renew)
    release = blocking(Api.release)
    recover = blocking(Api.recover)
    settle = blocking(Api.settle)
    get_run = blocking(Api.get_run)
    get_event = blocking(Api.get_event)
    get_call = blocking(Api.get_call)
    transcript = blocking(Api.transcript)
    cut = blocking(Api.cut)
    runs = blocking_iterator(Api.runs)
    events = blocking_iterator(Api.events)
    calls = blocking_iterator(Api.calls)
    feed = blocking_iterator(Api.feed)
    feed_pages = blocking_iterator(Api.feed_pages)
    consume = blocking_iterator(Api.consume)
    consume_pages = blocking_iterator(Api.consume_pages)
    set_consumer = blocking(Api.set_consumer)
    consumer = blocking(Api.consumer)
    consumers = blocking_iterator(Api.consumers)
    remove_consumer = blocking(Api.remove_consumer)
    search = blocking_iterator(Api.search)
    search_pages = blocking_iterator(Api.search_pages)
    stats = blocking(Api.stats)
    find_calls = blocking_iterator(Api.find_calls)
    export_run = blocking_iterator(Api.export_run)
    import_runs = blocking(Api.import_runs)
    alerts = blocking_iterator(Api.alerts)
    doubts = blocking_iterator(Api.doubts)
    approvals = blocking_iterator(Api.approvals)
    approve = blocking(Api.approve)
    refuse = blocking(Api.refuse)
    spawn = blocking(Api.spawn)
    claim = blocking(Api.claim)
    set_trigger = blocking(Api.set_trigger)
    trigger = blocking(Api.trigger)
    triggers = blocking_iterator(Api.triggers)
    remove_trigger = blocking(Api.remove_trigger)
    put_blob = blocking(Api.put_blob)
    blob = blocking(Api.blob)
    checkpoint = blocking(Api.checkpoint)
    rewind = blocking(Api.rewind)
    fork = blocking(Api.fork)
    effects = blocking(Api.effects)
    facts = blocking_iterator(Api.facts)
    tasks = blocking_iterator(Api.tasks)
    set_canonical_task = blocking(Api.set_canonical_task)
    canonical_tasks = blocking_iterator(Api.canonical_tasks)
    remove_canonical_task = blocking(Api.remove_canonical_task)
    set_policy = blocking(Api.set_policy)
    trust = blocking(Api.trust)
    erase = blocking(Api.erase)
    erase_runs = blocking(Api.erase_runs)
    scan = blocking_iterator(Api.scan)
    redact = blocking(Api.redact)
    retention = blocking(Api.retention)
    backup = blocking(Api.backup)
    verify_store = blocking(Api.verify_store)
    verify_run = blocking(Api.verify_run)
    proof_head = blocking(Api.proof_head)
    consistency_proof = blocking(Api.consistency_proof)
    inclusion_proof = blocking(Api.inclusion_proof)
    health = blocking(Api.health)
    metrics = blocking(Api.metrics)
    openapi = blocking(Api.openapi)
