"""Writing to a run: events, leases, calls and their settlement."""

from collections.abc import Sequence
from typing import Any, Literal, cast

from .._events import fresh_id, new_event
from .._limits import ERROR_BYTES_MAX
from .._masking import mask
from .._transport import run_path
from .._values import copied, decode, encode, given, member_text
from ..views import (
    Answer,
    Appended,
    Asked,
    Call,
    Content,
    Format,
    NewEvent,
    Recovered,
    Resumed,
)
from .base import Base

_NO_ECHO = "?echo=false"


def _with_input(view: dict[str, Any], input: Any) -> dict[str, Any]:
    if "input" not in view:
        view["input"] = copied(input)
    return view


class Runs(Base):
    async def append(
        self,
        run: str,
        events: Sequence[NewEvent],
        *,
        epoch: int | None = None,
        expect_version: int | None = None,
        imported: bool | None = None,
        transcript: Format | Literal["neutral"] | None = None,
    ) -> Appended:
        """Writes a batch, whole or not at all."""
        body = given(
            events=list(events),
            epoch=epoch,
            expect_version=expect_version,
            imported=imported,
            transcript=transcript,
        )
        return cast(Appended, await self._transport.post(run_path(run, "events"), body))

    async def ask(
        self,
        /,
        run: str,
        *,
        epoch: int,
        id: str,
        tool: str,
        input: Any,
        attempt_id: str | None = None,
        **more: Any,
    ) -> Asked:
        """Records an intent, and with `attempt_id` an attempt if it may run. `more` is the rest."""
        body = given(epoch=epoch, id=id, attempt_id=attempt_id, tool=tool, **more)
        body["input"] = input
        return cast(Asked, await self._transport.post(run_path(run, "calls"), body))

    async def _ask_lean(self, run: str, body: dict[str, Any]) -> Asked:
        """`ask`, whose reply does not repeat the input."""
        asked = await self._transport.post(run_path(run, "calls") + _NO_ECHO, body)
        return cast(Asked, _with_input(asked, body["input"]))

    async def _append_unechoed(self, run: str, event: NewEvent, epoch: int) -> Any:
        """The views in the reply lack their inputs, and the outcome that the event has."""
        body = {"events": [event], "epoch": epoch}
        return await self._transport.post(run_path(run, "events") + _NO_ECHO, body)

    async def _append_lean(self, run: str, event: NewEvent, call: Call, epoch: int) -> Call:
        """Appends an event of that call, and gives its new view. The reply repeats neither."""
        view = (await self._append_unechoed(run, event, epoch))["calls"][0]
        if view.pop("own_outcome", False):
            data = event["data"]
            view |= {name: data[name] for name in ("content", "value") if name in data}
        return cast(Call, _with_input(view, call["input"]))

    async def _ask_again(self, run: str, call: str, **fields: Any) -> Asked:
        """`ask` for an intent that is there, in its own spelling: Python would change a 1.10."""
        intent = (await self._transport.send("GET", run_path(run, "events", call))).content.decode()
        data = member_text(intent, "data")
        stored = f',"tool":{member_text(data, "tool")},"input":{member_text(data, "input")}}}'
        body = encode({"id": call, **fields})[:-1] + stored.encode()
        reply = await self._transport.send("POST", run_path(run, "calls"), content=body)
        return cast(Asked, decode(reply.content))

    async def resume(
        self,
        run: str,
        *,
        worker: str,
        id: str | None = None,
        ttl_ms: int | None = None,
        take_over: bool = False,
    ) -> Resumed:
        """Begins a lease that the caller must renew. An ended run has no `epoch`."""
        body = given(worker=worker, id=id or fresh_id("lease"), ttl_ms=ttl_ms, take_over=take_over)
        return cast(Resumed, await self._transport.post(run_path(run, "resume"), body))

    async def renew(self, run: str, *, epoch: int) -> bool:
        """Gives whether the run has been asked to cancel."""
        reply = await self._transport.post(run_path(run, "lease"), {"epoch": epoch})
        return bool(reply.get("cancel_requested"))

    async def release(
        self,
        run: str,
        *,
        epoch: int,
        error: str | None = None,
        park: bool = False,
        returned: bool = False,
    ) -> None:
        """`error` says why the worker failed. `park` keeps claims away until a person looks.

        `returned` says that the program ran to its end, so an unheard cancel ends the run.
        """
        if error is not None:
            error = mask(error).encode(errors="replace")[:ERROR_BYTES_MAX].decode(errors="ignore")
        body = given(
            epoch=epoch, release=True, error=error, park=park or None, returned=returned or None
        )
        await self._transport.post(run_path(run, "lease"), body)

    async def recover(
        self, run: str, answers: Sequence[Answer] = (), *, calls: Sequence[str] | None = None
    ) -> Recovered:
        """Weighs the caller's answers, then runs the server's probes: all, or those of `calls`."""
        body = given(answers=list(answers), calls=None if calls is None else list(calls))
        return cast(Recovered, await self._transport.post(run_path(run, "recover"), body))

    async def settle(
        self,
        run: str,
        call: str,
        outcome: Literal["done", "failed", "not_done", "abandoned", "cancelled"],
        *,
        attempt: int,
        value: Any = None,
        content: Content | None = None,
        reason: str | None = None,
    ) -> Call:
        """Says what became of a call. `attempt` is the one that you looked into: its latest."""
        data = given(call=call, attempt=attempt, outcome=outcome)
        data |= given(value=value, content=content, reason=reason)
        reply = await self.append(run, [new_event(fresh_id("settled"), "tool.settled", **data)])
        return reply["calls"][0]

    async def trust(self, run: str, *, reason: str | None = None) -> None:
        """After a restore, lets the run's new calls start again. It needs the scope `approve`."""
        event = new_event(fresh_id("trusted"), "run.trusted", **given(reason=reason))
        await self.append(run, [event])
