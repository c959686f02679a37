"""Workers in a loop on `claim`."""

import functools
import threading
from collections.abc import Callable, Mapping
from typing import Any

from ._api import Api, fresh_id
from ._io import Flag
from ._transport import Transport, logger
from .errors import ApiError, Erased, Fenced, Unreachable
from .run import PAUSES, AsyncRun, this_worker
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
    api, io, name = Api(transport.unrepeated()), transport.io, worker or this_worker()
    halt = threading.Event()

    def going() -> bool:
        return not (halt.is_set() or (stop and stop.is_set()))

    async def claim() -> Resumed | None:
        # One id through an outage: a claim whose reply was lost may have begun a lease.
        id, pause = fresh_id("lease"), _PAUSE_FIRST
        while going():
            try:
                return await api.claim(
                    worker=name, id=id, labels=labels, ttl_ms=ttl_ms, wait_ms=_WAIT_MS
                )
            except (Fenced, Erased):
                break  # That lease is over.
            except (Unreachable, ApiError) as error:
                if isinstance(error, ApiError) and error.status < 500:
                    raise
                if pause == _PAUSE_FIRST:
                    logger.warning("could not claim a run, and will keep trying: %s", error)
            await io.sleep(pause)
            pause = min(pause * 2, _PAUSE_MAX)
        return None

    async def handle(claimed: Resumed) -> None:
        id = claimed["run"]
        try:
            async with AsyncRun(transport, id, name, False, ttl_ms, None, None, claimed) as run:
                await io.invoke(functools.partial(handler, face(run)))
        except PAUSES as pause:
            logger.info("run %r is released: %s", id, pause)
        except Exception:
            logger.exception("the handler of run %r failed", id)

    async def serve() -> None:
        try:
            while going():
                if claimed := await claim():
                    await handle(claimed)
        finally:
            halt.set()

    await io.side_by_side([serve] * concurrency, halt)
