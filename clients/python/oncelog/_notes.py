"""What a program records beside its calls, once for each name: memos, messages and patches."""

from collections.abc import Awaitable, Callable
from typing import Any

from ._ahead import ReadAhead
from ._events import new_event
from ._lease import Lease
from ._names import named_id
from ._outcomes import refused_as_unstorable
from ._steps import Steps, enclosing
from ._values import as_stored, sorted_text
from .errors import ApiError, StepChanged, Unstorable, passing_over
from .views import Content, NewEvent

_INNER = {"inner": True}


class Notes:
    def __init__(self, lease: Lease, steps: Steps, ahead: ReadAhead) -> None:
        self._lease, self._steps, self._ahead = lease, steps, ahead
        self._patches: dict[str, bool] = {}

    async def memo(self, name: str, compute: Callable[[], Awaitable[Any]]) -> Any:
        return await self._steps.take(f"memo:{name}", lambda: self._keep(name, compute))

    async def _keep(self, name: str, compute: Callable[[], Awaitable[Any]]) -> Any:
        lease, id = self._lease, named_id("memo", name)
        lease.check_not_erased()
        self._steps.trail.meet(id)
        with passing_over("no_such_event"):
            return await self._recall(id, "x.memo")
        await lease.renew(lease.api)  # A replaced worker starts nothing, not even this.
        self._steps.replaying = False
        value = as_stored(await compute(), f"the value of memo {name!r}")
        try:
            return await self._store(id, "x.memo", value, **(_INNER if enclosing() else {}))
        except ApiError as error:
            if refused_as_unstorable(error):
                raise Unstorable(f"the value of memo {name!r} cannot be stored: {error}") from None
            raise

    async def patched(self, name: str) -> bool:
        if name not in self._patches:
            self._patches.setdefault(name, await self._decide(named_id("patch", name)))
        return self._patches[name]

    async def _decide(self, id: str) -> bool:
        # A run that has ended is past every point.
        caught_up = self._steps.trail.caught_up and not self._lease.outcome
        with passing_over("no_such_event"):
            return bool(await self._recall(id, "x.patch"))
        return bool(await self._store(id, "x.patch", caught_up)) if self._lease.epoch else caught_up

    async def _store(self, id: str, type: str, value: Any, **more: Any) -> Any:
        """Gives the first value that reached the log."""
        with passing_over("id_conflict"):
            await self._lease.append(new_event(id, type, value=value, **more))
            return value
        return await self._recall(id, type)

    async def _recall(self, id: str, type: str) -> Any:
        if event := await self._ahead.event(type, id):
            return event["data"].get("value")
        run = self._lease.run
        event = await self._lease.api.get_event(run, id)
        if event["type"] != type:
            raise StepChanged(f"run {run!r} has a {event['type']} under the id {id!r}")
        self._ahead.note_event(type, event["seq"])
        return event["data"].get("value")

    async def say(self, name: str, content: Content) -> None:
        id, what = named_id("message", name), f"message {name!r}"
        self._steps.trail.meet(id)
        plain = new_event(id, "user.message", content=content)
        inner = new_event(id, "user.message", content=content, **_INNER)
        first, other = (inner, plain) if enclosing() else (plain, inner)
        try:
            await self.write(first, what)
        except StepChanged:
            await self.write(other, what)  # The same words are the same message, with any mark.

    async def write(self, event: NewEvent, what: str) -> None:
        """Raises StepChanged if the event's id has other data."""
        lease, type = self._lease, event["type"]
        stored = await self._ahead.event(type, event["id"])
        if stored and sorted_text(stored["data"]) == sorted_text(as_stored(event["data"], what)):
            return
        with passing_over("id_conflict"):
            # With no epoch, an ended run still tells a duplicate from a change.
            reply = await lease.api.append(lease.run, [event], epoch=lease.epoch and lease.check())
            if reply["events"][0]["duplicate"]:
                self._ahead.note_event(type, reply["events"][0]["seq"])
            return
        raise self._changed(what)

    def _changed(self, what: str) -> StepChanged:
        return StepChanged(
            f"run {self._lease.run!r} has another {what}. Keep the old one for such runs behind "
            "`run.patched`, and put what varies between replays in a memo"
        )
