"""A program from outside: starting, signalling, cancelling and watching it, and its result."""

import functools
import math
import time
from collections.abc import AsyncIterator, Mapping
from typing import Any

from .._content import text_of
from .._durations import Duration, milliseconds
from .._events import fresh_id, new_event
from .._names import named_id
from .._outages import outlast
from .._transport import run_path
from .._values import as_stored, given
from ..errors import ApiError, RunCancelled, RunFailed, TimedOut, passing_over, refusal
from ..views import Watched
from .base import WAIT_MS
from .runs import Runs

# How long `result` waits for a reply, however short its time-out.
_REPLY_SECONDS_MIN = 2


def _value_of(run: str, end: dict[str, Any]) -> Any:
    outcome, text = end["outcome"], text_of(end["content"]) if "content" in end else None
    if outcome == "completed":
        return text if end.get("value") is None else end["value"]
    reason = end.get("reason") or text
    detail = f"run {run!r} has ended as {outcome}" + (f": {reason}" if reason else "")
    kind = RunFailed if outcome == "failed" else RunCancelled
    raise kind(given(status=409, code="run_ended", detail=detail, outcome=outcome, reason=reason))


class Programs(Runs):
    async def start(
        self,
        run: str,
        *,
        input: Any = None,
        labels: Mapping[str, str] | None = None,
        env: Any = None,
    ) -> None:
        """Has a pool take the run, whose handler gets `run.input`. A repeat changes nothing."""
        data = given(input=input, labels=None if labels is None else dict(labels), env=env)
        data = as_stored(data, "the input, labels or env")
        try:
            await self.append(run, [new_event("run:started", "run.started", **data)])
        except ApiError as error:
            if error.code != "id_conflict":
                raise
            detail = f"run {run!r} was started with another input, other labels or another env"
            raise refusal(409, error.code, f"{detail}; a new run needs another id") from None

    async def signal(
        self, run: str, name: str, value: Any = None, *, id: str | None = None
    ) -> None:
        """Gives a value to one `wait_for`, now or later. The same `id` again adds none."""
        data = as_stored(given(signal=name, value=value), f"the value of signal {name!r}")
        id = fresh_id("signal") if id is None else named_id("signal", id)
        await self.append(run, [new_event(id, "signal.sent", **data)])

    async def cancel(self, run: str, *, reason: str | None = None) -> None:
        """Has a step of the run raise CancelRequested, unless the run has ended."""
        event = new_event(fresh_id("cancel"), "cancel.requested", **given(reason=reason))
        with passing_over("run_ended"):
            await self.append(run, [event])

    async def result(self, run: str, *, timeout: Duration | None = None) -> Any:
        """Waits for the run's end. Gives its value or text, or raises RunFailed or RunCancelled."""
        seconds = math.inf if timeout is None else milliseconds(timeout, "timeout") / 1000
        deadline, after = time.monotonic() + seconds, 0
        transport = self._transport.unrepeated().hurried(max(seconds, _REPLY_SECONDS_MIN))

        def over() -> bool:
            return time.monotonic() >= deadline

        async def read() -> Any:
            wait_ms = math.ceil(min(max(deadline - time.monotonic(), 0) * 1000, WAIT_MS))
            path = run_path(run, "events")
            return await transport.get(path, type="run.ended", after=after, wait_ms=wait_ms)

        while page := await outlast(transport.io, f"the wait for run {run!r}", read, over):
            if page["events"]:
                return _value_of(run, page["events"][0]["data"])
            if over():
                raise TimedOut(f"run {run!r} has not ended within {seconds:g} s")
            after = page["version"]
        raise TimedOut(f"{transport.url} has not said within {seconds:g} s how run {run!r} stands")

    async def watch(self, run: str, *, after: int = 0) -> AsyncIterator[Watched]:
        """The run's streamed text after that seq, and which of it stands, up to the run's end."""
        transport = self._transport.unrepeated()

        async def get(*below: str, **query: Any) -> Any:
            read = functools.partial(transport.get, run_path(run, *below), **query)
            return await outlast(transport.io, f"the watch of run {run!r}", read)

        # A reader that comes back may have had the end already.
        ended = after > 0 and "outcome" in await get()
        while True:
            page = await get("watch", after=after, wait_ms=None if ended else WAIT_MS)
            if ended and not page["events"]:
                return
            for item in page["events"]:
                after, last = item["seq"], item["type"] == "end"
                yield item
                if last:
                    return
