"""Workers in a loop on `claim`."""

import contextlib
import functools
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ._api import Api
from ._ending import PAUSES, is_own_cancel
from ._events import fresh_id
from ._io import Flag
from ._transport import Transport, logger
from .errors import ApiError, Erased, Fenced, RunEnded, Unreachable
from .run import AsyncRun, this_worker
from .views import Resumed

# A worker looks at `stop` between claims. Work that comes meanwhile ends the wait at once.
_WAIT_MS = 1000
_PAUSE_FIRST = 0.05
_PAUSE_MAX = 1.0


async def work(
    transport: Transport,
    handler: Callable[[Any], Any],
    face: Callable[[AsyncRun], object],
    labels: Mapping[str, str] | None,
    concurrency: int,
    stop: Flag | None,
    worker: str | None,
    ttl_ms: int,
) -> None:
    """`face` gives a run the form that the handler takes."""
    if concurrency < 1:
        raise ValueError("concurrency must be at least 1")
    pool = _Pool(transport, handler, face, labels, stop, worker or this_worker(), ttl_ms)
    try:
        await transport.io.side_by_side([pool.serve] * concurrency, pool.halt)
    finally:
        while pool.stand_ins:
            await pool.stand_ins.popitem()[1]()


@dataclass
class _Pool:
    transport: Transport
    handler: Callable[[Any], Any]
    face: Callable[[AsyncRun], object]
    labels: Mapping[str, str] | None
    stop: Flag | None
    name: str
    ttl_ms: int
    halt: threading.Event = field(default_factory=threading.Event)
    # What waits for each stand-in, by the event that relieves it.
    stand_ins: dict[Flag, Callable[[], Awaitable[object]]] = field(default_factory=dict)
    # One for each claim under way.
    claims: set[object] = field(default_factory=set)

    def going(self) -> bool:
        return not (self.halt.is_set() or (self.stop and self.stop.is_set()))

    async def serve(self, relieved: Flag | None = None) -> None:
        try:
            while self.going() and not (relieved and relieved.is_set()):
                with self._claiming():
                    claimed = await self._claim()
                if claimed:
                    await self._handle(claimed)
        except BaseException:
            self.halt.set()
            raise
        if relieved:
            self.stand_ins.pop(relieved, None)

    @contextlib.contextmanager
    def stand_in(self) -> Iterator[None]:
        """Or waiting handlers could fill the pool, with none left for the children they await."""
        relieved = threading.Event()
        self.stand_ins[relieved] = self.transport.io.start(lambda: self.serve(relieved))
        try:
            yield
        finally:
            relieved.set()

    @contextlib.contextmanager
    def _claiming(self) -> Iterator[None]:
        self.claims.add(mark := object())
        try:
            yield
        finally:
            self.claims.remove(mark)

    async def _claim(self) -> Resumed | None:
        api = Api(self.transport.unrepeated())
        # One id through an outage: a claim whose reply was lost may have begun a lease.
        id, pause = fresh_id("lease"), _PAUSE_FIRST
        while self.going():
            try:
                return await api.claim(
                    worker=self.name,
                    id=id,
                    labels=self.labels,
                    ttl_ms=self.ttl_ms,
                    wait_ms=_WAIT_MS,
                )
            except (Fenced, RunEnded, Erased):
                break  # That lease is over.
            except (Unreachable, ApiError) as error:
                if isinstance(error, ApiError) and error.status < 500:
                    raise
                if pause == _PAUSE_FIRST:
                    logger.warning("could not claim a run, and will keep trying: %s", error)
            await self.transport.io.sleep(pause)
            pause = min(pause * 2, _PAUSE_MAX)
        return None

    async def _handle(self, claimed: Resumed) -> None:
        id = claimed["run"]
        run = AsyncRun(self.transport, id, self.name, False, self.ttl_ms, None, None, claimed, self)
        try:
            async with run:
                await self._invoke(run)
        except PAUSES as pause:
            logger.info("run %r is released: %s", id, pause)
        except Exception as error:
            hard_end = isinstance(error, RunEnded) and error.code == "fenced"
            if hard_end or is_own_cancel(error, id):
                logger.info("run %r is stopped: %s", id, error)
            else:
                logger.exception("the handler of run %r failed", id)

    async def _invoke(self, run: AsyncRun) -> None:
        try:
            await self.transport.io.invoke(functools.partial(self.handler, self.face(run)))
        finally:
            # Or a claim of a pool that stops would take the run back as soon as it is released.
            while self.claims and not self.going():
                await self.transport.io.sleep(_PAUSE_FIRST)
