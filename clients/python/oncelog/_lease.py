"""A worker's hold on a run."""

from collections.abc import Callable
from typing import Any

from ._api import Api
from ._transport import Transport, logger
from .errors import ApiError, Erased, Fenced, OncelogError, Unauthorized, refusal
from .views import Appended, NewEvent, Resumed

# How long a worker that is on its way out waits for the server.
HURRY_SECONDS = 2.0
# The refusals after which a worker starts nothing more.
LOSSES = (Fenced, Erased, Unauthorized)


class Lease:
    """Renews itself until it is released or lost. `epoch` is None once the run has ended."""

    def __init__(self, transport: Transport, resumed: Resumed, ttl_ms: int) -> None:
        transport = transport.watched(self._note)
        self.io = transport.io
        self.api = Api(transport)
        self.hurried = Api(transport.hurried(HURRY_SECONDS))
        self.run = resumed["run"]
        self.epoch = resumed.get("epoch")
        self.env = resumed["env"]
        self.view = resumed
        self._lost: ApiError | None = None
        period = ttl_ms / 3000
        self._renewer = Api(transport.hurried(max(period, HURRY_SECONDS)).round_within(period))
        self._stop: Callable[[], object] = lambda: None
        if self.epoch:
            self._stop = self.io.every(period, self._renew_quietly)

    def check(self) -> int:
        """The epoch, unless this worker knows that it may start nothing."""
        if self.epoch is None:
            raise refusal(409, "run_ended", f"run {self.run!r} has ended, and takes no new step")
        if self._lost:
            raise type(self._lost)(self._lost.problem)
        return self.epoch

    def check_not_erased(self) -> None:
        """For what a fenced worker may still do. An erased run's id may name a new run by now."""
        if isinstance(self._lost, Erased):
            raise Erased(self._lost.problem)

    def _note(self, error: ApiError) -> None:
        if isinstance(error, LOSSES) and not isinstance(self._lost, Erased):
            self._lost = error
            self._stop()

    async def append(self, event: NewEvent, **options: Any) -> Appended:
        return await self.api.append(self.run, [event], epoch=self.check(), **options)

    async def renew(self, api: Api) -> None:
        await api.renew(self.run, epoch=self.check())

    async def _renew_quietly(self) -> None:
        try:
            await self.renew(self._renewer)
        except LOSSES:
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
            await api.release(self.run, epoch=self.check())
        except LOSSES:
            raise
        except OncelogError as error:
            logger.warning("the lease of run %r is left to expire: %s", self.run, error)
