"""A worker's hold on a run."""

import contextlib
from collections.abc import Callable, Iterator

from ._api import Api
from ._transport import Transport, logger
from .errors import Fenced, OncelogError, refusal
from .views import Appended, Format, NewEvent, Resumed

# How long a worker that is on its way out waits for the server.
HURRY_SECONDS = 2.0


class Lease:
    """Renews itself until it is released or lost. `epoch` is None once the run has ended."""

    def __init__(self, transport: Transport, resumed: Resumed, ttl_ms: int) -> None:
        self.io = transport.io
        self.api = Api(transport)
        self.hurried = Api(transport.hurried(HURRY_SECONDS))
        self.run = resumed["run"]
        self.epoch = resumed.get("epoch")
        self.env = resumed["env"]
        self._fenced: Fenced | None = None
        period = ttl_ms / 3000
        self._renewer = Api(transport.hurried(max(period, HURRY_SECONDS)))
        self._stop: Callable[[], object] = lambda: None
        if self.epoch:
            self._stop = self.io.every(period, self._renew_quietly)

    def check(self) -> int:
        """The epoch, unless this worker knows that it may start nothing."""
        if self.epoch is None:
            raise refusal(409, "run_ended", f"run {self.run!r} has ended, and takes no new step")
        if self._fenced:
            raise Fenced(self._fenced.problem)
        return self.epoch

    @contextlib.contextmanager
    def using(self) -> Iterator[int]:
        """Around a request under the epoch, to remember a refusal."""
        epoch = self.check()
        try:
            yield epoch
        except Fenced as error:
            self._fenced = error
            raise

    async def append(self, event: NewEvent, transcript: Format | None = None) -> Appended:
        with self.using() as epoch:
            return await self.api.append(self.run, [event], epoch=epoch, transcript=transcript)

    async def renew(self, api: Api) -> None:
        with self.using() as epoch:
            await api.renew(self.run, epoch=epoch)

    async def _renew_quietly(self) -> None:
        try:
            await self.renew(self._renewer)
        except Fenced:
            self._stop()
        except Exception as error:
            # The server decides whether the lease has lapsed, so keep asking.
            logger.info("could not renew the lease of run %r: %s", self.run, error)

    def stop_renewing(self) -> None:
        self._stop()

    async def release(self, api: Api) -> None:
        if self.epoch is None:
            return
        try:
            await api.release(self.run, epoch=self.epoch)
        except Fenced:
            raise
        except OncelogError as error:
            logger.warning("the lease of run %r is left to expire: %s", self.run, error)
