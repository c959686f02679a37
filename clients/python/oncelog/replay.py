"""Replays a stored run against new code, with no effect and no write."""

import contextlib
import inspect
import os
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from ._io import finish
from ._local import local
from ._rehearsal import rehearse
from .client import AsyncClient, Client
from .run import AsyncRun, Run

Export: TypeAlias = str | os.PathLike[str]

# Well within a request's 64 MiB.
_IMPORT_CHARS = 4 << 20


@contextlib.contextmanager
def _imported(export: Export) -> Iterator[Client]:
    """Only a server can say what the events come to, so one in memory gets them."""
    with open(export, encoding="utf-8", newline="\n") as file, local(":memory:") as log:
        lines = file.readlines(_IMPORT_CHARS)
        while lines:
            part, lines = lines, file.readlines(_IMPORT_CHARS)
            log.import_runs(part, more=bool(lines))
        yield log


def check_replay(log: Client | Export, run: str, handler: Callable[[Run], Any]) -> None:
    """Raises ReplayFailed unless `handler` can take over the run.

    It takes no lease, and runs no tool, memo function or model. `log` may be an export's path.
    """
    if isinstance(log, AsyncClient) or inspect.iscoroutinefunction(handler):
        raise TypeError("an AsyncClient or an async handler needs oncelog.acheck_replay")
    with contextlib.ExitStack() as stack:
        if not isinstance(log, Client):
            log = stack.enter_context(_imported(log))
        finish(rehearse(log._transport, run, handler, Run))


async def acheck_replay(
    log: AsyncClient | Export, run: str, handler: Callable[[AsyncRun], Any]
) -> None:
    """`check_replay` for an async handler."""
    if isinstance(log, Client):
        raise TypeError("acheck_replay needs an AsyncClient, or an export's path")
    async with contextlib.AsyncExitStack() as stack:
        if not isinstance(log, AsyncClient):
            url = stack.enter_context(_imported(log)).url
            log = await stack.enter_async_context(AsyncClient(url, token=""))
        await rehearse(log._transport, run, handler, lambda run: run)
