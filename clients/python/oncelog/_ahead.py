"""Reading a replay's steps a page at a time.

Only what is final is taken from a page, and that permits nothing. Every other step is asked for.
"""

import math
import time
from typing import Any, NamedTuple

from ._lease import Lease
from ._limits import PAGE_ITEMS_MAX
from ._transport import run_path
from ._values import decode, given, is_marker
from .errors import ApiError
from .views import Call, Event

# How many steps must have been replayed since the last page, and how many items each earns.
_REPLAYED_MIN = 4
_ITEMS_PER_STEP = 8
# How long a page is believed before the server is asked whether it still holds.
_FRESH_SECONDS = 0.1
_UNUSUAL = frozenset(("turn", "changed", "rewound", "cancel_requested"))


class _Kind(NamedTuple):
    # The route, which is also the page's list, and an item's members.
    list: str
    id: str
    place: str


_CALLS, _EVENTS = _Kind("calls", "call", "step"), _Kind("events", "id", "seq")


class _Shelf:
    """One page. Threads share it with no lock: a race costs a request."""

    def __init__(self, kind: _Kind, type: str | None = None) -> None:
        self.kind, self.type = kind, type
        self.items: dict[str, Any] = {}
        # The places that the page covers, from the last item taken on.
        self.places = range(0)
        self.replayed = 0
        # The place after which to read, once another step comes.
        self.wanted: int | None = None

    def note(self, place: int) -> None:
        """The server has answered for a stored step."""
        self.replayed += 1
        if self.replayed >= _REPLAYED_MIN and place + 1 not in self.places:
            self.wanted = place


def _has_outcome(call: Call) -> bool:
    """A late result can still make a failed call done, unless a child carried it out."""
    return call["state"] == "done" or (call["state"] == "failed" and "child" in call)


def _is_final(item: Any) -> bool:
    if "state" not in item:
        return not item.get("redacted")
    # A person may yet supply a value that was lost.
    return _has_outcome(item) and _UNUSUAL.isdisjoint(item) and not is_marker(item.get("value"))


class ReadAhead:
    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self._calls = _Shelf(_CALLS)
        # The number of the run's latest call, as far as this worker knows.
        self.last_step = lease.view["cursor"]["step"]
        self._events: dict[str, _Shelf] = {}
        self._confirmed_at = -math.inf
        self._on = True

    def note_call(self, call: Call, last_step: int) -> None:
        """`last_step` is from before the step began, so no new call is taken for a replay."""
        self.last_step = max(self.last_step, call["step"])
        if call["step"] < last_step and _has_outcome(call):
            self._calls.note(call["step"])

    def note_event(self, type: str, seq: int) -> None:
        self._events.setdefault(type, _Shelf(_EVENTS, type)).note(seq)

    async def call(self, id: str) -> Call | None:
        call: Call | None = await self._take(self._calls, id)
        return call

    async def event(self, type: str, id: str) -> Event | None:
        return await self._take(self._events[type], id) if type in self._events else None

    async def _take(self, shelf: _Shelf, id: str) -> Any:
        """Gives an item only once, so that nobody gets a value that the program has changed."""
        try:
            if self._on and (after := shelf.wanted) is not None:
                await self._read(shelf, after)
            if (item := shelf.items.pop(id, None)) is None:
                return None
            if time.monotonic() - self._confirmed_at > _FRESH_SECONDS:
                await self._confirm()
        except ApiError:  # Such as `forbidden`. If it matters, the step's own request meets it.
            self._on = False
        if not self._on or self._lease.lost:
            self._on, shelf.items = False, {}
            return None
        shelf.replayed += 1
        shelf.places = range(item[shelf.kind.place] + 1, shelf.places.stop)
        return item

    async def _read(self, shelf: _Shelf, after: int) -> None:
        kind = shelf.kind
        limit = min(shelf.replayed * _ITEMS_PER_STEP, PAGE_ITEMS_MAX)
        shelf.items, shelf.replayed, shelf.wanted = {}, 0, None
        shelf.places = range(after + 1, after + 1 + limit)
        query = given(after=after, limit=limit, type=shelf.type)
        path = run_path(self._lease.run, kind.list)
        reply = await self._lease.transport.send("GET", path, query=query)
        respelled = False

        def number(text: str) -> float:
            nonlocal respelled
            respelled = respelled or repr(float(text)) != text
            return float(text)

        page = decode(reply.content, number)[kind.list]
        shelf.places = range(after + 1, (page[-1][kind.place] if page else after) + 1)
        if not respelled:  # To the server, 1.10 is another input than 1.1.
            shelf.items = {item[kind.id]: item for item in page if _is_final(item)}

    async def _confirm(self) -> None:
        """Learns what a step's own request would: of a lost lease, an erasure or a redaction."""
        lease = self._lease
        if lease.epoch:
            await lease.renew(lease.api)
        query = {"type": "run.redacted", "after": lease.view["version"], "limit": 1}
        if (await lease.transport.get(run_path(lease.run, "events"), **query))["events"]:
            self._on = False
        self._confirmed_at = time.monotonic()
