"""A worker's hold on a run."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol

from ._api import Api
from ._io import PerProcess, finish
from ._transport import Transport, logger
from ._values import given
from .errors import (
    ApiError,
    Erased,
    Fenced,
    OncelogError,
    RunEnded,
    TooManyTurns,
    Unauthorized,
    refusal,
)
from .views import Appended, NewEvent, Resumed, RunOutcome

# How long a worker that is on its way out waits for the server.
HURRY_SECONDS = 2.0
# The refusals after which a worker starts nothing more.
LOSSES = (Fenced, RunEnded, Erased, Unauthorized)
# How old the answer may be that a tool gets about a cancel, and how long it waits for a new one.
_FRESH_SECONDS = 0.5
_LOOK_SECONDS = 0.2


class Pool(Protocol):
    """The pool that claimed a run."""

    def going(self) -> bool: ...

    def stand_in(self) -> AbstractContextManager[None]:
        """Has another worker take this one's place for as long as it only waits."""


class Lease:
    """Renews itself until it is released or lost. `epoch` is None once the run has ended."""

    def __init__(
        self, transport: Transport, resumed: Resumed, ttl_ms: int, pool: Pool | None
    ) -> None:
        transport = transport.watched(self._note)
        self.transport = transport
        self.io = transport.io
        self.api = Api(transport)
        self.hurried = Api(transport.hurried(HURRY_SECONDS))
        self.run = resumed["run"]
        self.epoch = resumed.get("epoch")
        self.env = resumed["env"]
        self.view = resumed
        self.pool = pool
        # Set while the agent loop has used up its turns, and has not answered since.
        self.out_of_turns: TooManyTurns | None = None
        # Whether the program has heard the run's cancel, so that its new steps are the clean-up.
        self.cleaning_up = False
        self._cancel_requested = "cancel" in resumed
        self._looked_at = 0.0
        self._look: threading.Thread | None = None
        self.outcome = resumed.get("outcome")
        self._owner = os.getpid()
        self._lost: ApiError | None = None
        period = ttl_ms / 3000
        renewing = transport.in_background().hurried(max(period, HURRY_SECONDS))
        self._renewer = Api(renewing.round_within(period))
        self._period = period
        self._stopped = False
        self._renewal = PerProcess(self._start_renewing)

    def _start_renewing(self) -> Callable[[], object]:
        if self._stopped or not self.epoch:
            return lambda: None
        return self.io.every(self._period, self._renew_quietly)

    def check(self) -> int:
        """The epoch, unless this worker knows that it may start nothing."""
        if self.epoch is None:
            detail = f"run {self.run!r} has ended, and takes no new step"
            raise refusal(409, "run_ended", detail, **given(outcome=self.outcome))
        if self._lost:
            raise type(self._lost)(self._lost.problem)
        self._renewal.get()  # A forked child that takes steps may outlive its parent's renewals.
        return self.epoch

    @property
    def lost(self) -> bool:
        return self._lost is not None

    def check_not_erased(self) -> None:
        """For what a fenced worker may still do. An erased run's id may name a new run by now."""
        if isinstance(self._lost, Erased):
            raise Erased(self._lost.problem)

    def asked_to_stop(self, *, spared: bool) -> bool:
        """Whether a tool should stop, for a cancel or a hard end. Only asking costs a renewal."""
        stale = time.monotonic() - self._looked_at > _FRESH_SECONDS
        if stale and not self._stopped and not (self._look and self._look.is_alive()):
            self._looked_at = time.monotonic()
            look = threading.Thread(target=lambda: finish(self._renew_quietly()), daemon=True)
            look.start()
            self._look = look
            look.join(_LOOK_SECONDS)
        return isinstance(self._lost, RunEnded) or (self._cancel_requested and not spared)

    def note_end(self, outcome: RunOutcome) -> None:
        self.epoch, self.outcome = None, outcome
        self.stop_renewing()

    def _note(self, error: ApiError) -> None:
        if isinstance(error, LOSSES) and not isinstance(self._lost, Erased):
            self._lost = error
            self.stop_renewing()

    async def append(self, event: NewEvent, **options: Any) -> Appended:
        return await self.api.append(self.run, [event], epoch=self.check(), **options)

    async def renew(self, api: Api) -> None:
        if await api.renew(self.run, epoch=self.check()):
            self._cancel_requested = True

    async def _renew_quietly(self) -> None:
        try:
            await self.renew(self._renewer)
        except LOSSES:
            self.stop_renewing()
        except Exception as error:
            # The server decides whether the lease has lapsed, so keep asking.
            logger.info("could not renew the lease of run %r: %s", self.run, error)

    def stop_renewing(self) -> None:
        self._stopped = True
        self._renewal.get()()

    async def release(self, api: Api, **word: Any) -> None:
        """A forked child leaves the lease to the process that began it."""
        if self.epoch is None or os.getpid() != self._owner:
            return
        try:
            await api.release(self.run, epoch=self.check(), **word)
        except LOSSES:
            raise
        except OncelogError as failure:
            logger.warning("the lease of run %r is left to expire: %s", self.run, failure)
