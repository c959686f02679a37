"""The two ways to wait.

All logic is written once, as coroutines over an `Io`. Those of `BlockingIo` block and never
suspend, so `finish` can run the same logic to its end with no event loop.
"""

import asyncio
import contextvars
import functools
import inspect
import os
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, ClassVar, Concatenate, Generic, ParamSpec, Protocol, TypeAlias, TypeVar

from ._wire import Reply, Request, Settings, async_wire, wire

P = ParamSpec("P")
T = TypeVar("T")
Job: TypeAlias = Callable[[], Coroutine[Any, Any, object]]
# Takes the outcome of a function that its caller gave up on. It may block.
Late: TypeAlias = Callable[["Future[Any]"], object]

_THREADS_MAX = 32


class Flag(Protocol):
    """An Event of threading, asyncio or multiprocessing."""

    def is_set(self) -> bool: ...


class Io(Protocol):
    @property
    def background(self) -> "BlockingIo":
        """What the jobs of `every` must use."""

    async def send(self, request: Request) -> Reply: ...

    async def sleep(self, seconds: float) -> None: ...

    async def invoke(self, function: Callable[[], Any], late: Late | None = None) -> Any:
        """Runs a function of the user's, plain or async, in the caller's context.

        If the caller is cancelled and the function cannot be, `late` is called in a thread.
        """

    async def side_by_side(self, jobs: Sequence[Job], halt: threading.Event | None = None) -> None:
        """Lets every job finish, then raises the first error.

        Jobs that go on until `halt` is set all start at once, and Ctrl-C sets it.
        """

    def every(self, seconds: float, job: Job) -> Callable[[], object]:
        """Repeats a job in a thread, which no event loop holds up, and returns what stops it."""

    def start(self, job: Job) -> Callable[[], Awaitable[object]]:
        """Begins a job in the background, in a fresh context, and returns what waits for it."""

    async def close(self) -> None: ...


class PerProcess(Generic[T]):
    """A value that a forked child makes anew, since it holds sockets, locks or threads."""

    # A parent's values. To close them could wait for a lock that no thread here will release, or
    # take a socket out of the poll set that the two processes share.
    _inherited: ClassVar[list[object]] = []

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._values = {os.getpid(): make()}

    def get(self) -> T:
        pid = os.getpid()
        if pid not in self._values:
            # Threads that race here all get the value that came first.
            self._values.setdefault(pid, self._make())
            for other in self._values.keys() - {pid}:
                self._inherited.append(self._values.pop(other, None))
        return self._values[pid]


class BlockingIo:
    def __init__(self, settings: Settings) -> None:
        self._wire = PerProcess(lambda: wire(settings))

    @property
    def background(self) -> "BlockingIo":
        return self

    async def send(self, request: Request) -> Reply:
        return self._wire.get().send(request)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def invoke(self, function: Callable[[], Any], late: Late | None = None) -> Any:
        result = function()
        return _await_here(result) if inspect.isawaitable(result) else result

    async def side_by_side(self, jobs: Sequence[Job], halt: threading.Event | None = None) -> None:
        def work(context: contextvars.Context, job: Job) -> None:
            context.run(lambda: finish(job()))

        pool = ThreadPoolExecutor(len(jobs) if halt else _THREADS_MAX, "oncelog-tool")
        try:
            futures = [pool.submit(work, contextvars.copy_context(), job) for job in jobs]
            _raise_first([future.exception() for future in futures])
        finally:
            if halt:
                halt.set()
            # After Ctrl-C no more tools start, and those under way still report their results.
            pool.shutdown(cancel_futures=True)

    def every(self, seconds: float, job: Job) -> Callable[[], object]:
        return _repeat(seconds, job, until=lambda: False)

    def start(self, job: Job) -> Callable[[], Awaitable[object]]:
        pool = ThreadPoolExecutor(1, "oncelog-worker")
        future = pool.submit(lambda: contextvars.Context().run(lambda: finish(job())))
        pool.shutdown(wait=False)
        return lambda: _call(future.result)

    async def close(self) -> None:
        self._wire.get().close()


class AsyncIo:
    def __init__(self, settings: Settings) -> None:
        self._wire = PerProcess(lambda: async_wire(settings))
        self.background = BlockingIo(settings)

    async def send(self, request: Request) -> Reply:
        return await self._wire.get().send(request)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def invoke(self, function: Callable[[], Any], late: Late | None = None) -> Any:
        if inspect.iscoroutinefunction(function):
            return await function()
        outcome: Future[Any] = Future()
        try:
            await asyncio.to_thread(_fulfil, outcome, function)
        except asyncio.CancelledError:
            if not outcome.cancel() and late:
                # In the default executor, which asyncio.run waits for.
                asyncio.get_running_loop().run_in_executor(None, late, outcome)
            raise
        return await resolve(outcome.result())

    async def side_by_side(self, jobs: Sequence[Job], halt: threading.Event | None = None) -> None:
        _raise_first(await asyncio.gather(*(job() for job in jobs), return_exceptions=True))

    def every(self, seconds: float, job: Job) -> Callable[[], object]:
        return _repeat(seconds, job, until=asyncio.get_running_loop().is_closed)

    def start(self, job: Job) -> Callable[[], Awaitable[object]]:
        task = asyncio.create_task(job(), context=contextvars.Context())
        return lambda: task

    async def close(self) -> None:
        await self.background.close()
        await self._wire.get().close()


def _repeat(seconds: float, job: Job, until: Callable[[], bool]) -> Callable[[], object]:
    stopped = threading.Event()

    def repeat() -> None:
        while not stopped.wait(seconds) and not until():
            finish(job())

    threading.Thread(target=repeat, name="oncelog-lease", daemon=True).start()
    return stopped.set


def _fulfil(outcome: "Future[Any]", function: Callable[[], Any]) -> None:
    if outcome.set_running_or_notify_cancel():
        try:
            outcome.set_result(finish(_call(function)))
        except BaseException as error:
            outcome.set_exception(error)


def _in_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _await_here(awaitable: Awaitable[Any]) -> Any:
    """Blocks. A thread can run only one loop, so inside a loop this takes another thread."""
    if not _in_a_loop():
        return asyncio.run(resolve(awaitable))
    context = contextvars.copy_context()
    pool = ThreadPoolExecutor(1, "oncelog-tool")
    future = pool.submit(lambda: context.run(asyncio.run, resolve(awaitable)))
    pool.shutdown(wait=False)
    return future.result()


async def _call(function: Callable[[], T]) -> T:
    """Turns a StopIteration, which a future cannot carry, into a RuntimeError."""
    return function()


async def resolve(result: Any) -> Any:
    return await result if inspect.isawaitable(result) else result


def _raise_first(outcomes: Sequence[object]) -> None:
    for outcome in outcomes:
        if isinstance(outcome, BaseException):
            raise outcome


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that never suspends."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    coroutine.close()
    raise TypeError("a plain oncelog class was given something async; use its Async twin")


def blocking(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Any, P], T]:
    """The plain form of an async method, for a class that keeps the async object as `_core`."""

    @functools.wraps(method)
    def plain(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return finish(method(self._core, *args, **kwargs))

    return plain


def blocking_iterator(
    method: Callable[Concatenate[Any, P], AsyncIterator[T]],
) -> Callable[Concatenate[Any, P], Iterator[T]]:
    @functools.wraps(method)
    def plain(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
        items = method(self._core, *args, **kwargs)
        while True:
            try:
                item = finish(resolve(anext(items)))
            except StopAsyncIteration:
                return
            yield item

    return plain
