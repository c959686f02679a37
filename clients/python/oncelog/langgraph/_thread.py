"""One LangGraph thread in this process: its history, its lease, and who may still write.

A checkpointer is not told when an invocation begins or ends. So the lease is taken for the first
write, and given back when the graph seems to have stopped. A wrong guess does no harm: whatever
was read before another worker wrote is refused as a base for writes and calls.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .._events import fresh_id, new_event
from .._lease import LOSSES
from .._limits import BATCH_EVENTS_MAX, PAGE_ITEMS_MAX
from ..client import Client
from ..errors import ApiError, CancelRequested, Erased, OncelogError, refusal
from ..run import Run
from ..views import NewEvent
from ._history import EVENT_TYPE, History, Place
from ._live import LiveTurn

# Only for a checkpoint that LangGraph never hands over: a write that fails ends the wait at once.
_WAIT_SECONDS = 300
# Short, since the write that is awaited may need the very thread that waits.
_ORDER_SECONDS = 2


@dataclass
class _Hold:
    run: Run
    users: int = 0
    # Once a call has raised this, giving the lease back ends the run.
    cancel: CancelRequested | None = None
    # The open turn, which the end of the lease closes too.
    turn: LiveTurn | None = None


class Thread:
    """Use its members only under `lock`, except for `permit`."""

    def __init__(self, log: Client, id: str, options: dict[str, Any], idle_ms: int) -> None:
        self.lock = threading.Condition()
        self.history = History()
        self._log, self._id, self._options, self._idle_ms = log, id, options, idle_ms
        self._hold: _Hold | None = None
        self._timer: threading.Timer | None = None
        self._erased = False
        self._unsure: set[str] = set()  # Failed writes, which may be in the log all the same.
        self._namespaces: set[str] = set()
        self._bases: set[Place] = set()  # What an invocation here may be building on.
        self._refused: dict[Place, Exception] = {}
        # The checkpoint that each task has put after a place, since that was last handed out.
        self._followers: dict[Place, dict[str, str]] = {}
        self._lost: Exception | None = None  # Refuses everything, until the next read.
        self._head = ""  # The root graph's latest checkpoint, and the one at which it stopped.
        self._stopped_at: str | None = None

    def refresh(self) -> None:
        """Before a read."""
        if self._hold and (epoch := self._hold.run.epoch):
            try:
                self._log.renew(self._id, epoch=epoch)
            except LOSSES as error:
                self._lose(error)
        self._catch_up()

    def hand_out(self, place: Place, *, nested: bool = False) -> None:
        """An invocation may begin here. A `nested` one is part of another, which may be fenced."""
        self._namespaces.add(place[0])
        self._bases.add(place)
        self._refused.pop(place, None)
        self._followers.pop(place, None)
        if not nested:
            self._lost = None
        if not place[0]:
            self._stopped_at = None

    def follow(self, parent: Place, id: str, task: str) -> None:
        """Of two invocations that stand at `parent`, only the first to leave it may go on.

        Each would get checkpoints of its own, and so make the same calls under other ids.
        """
        if self._followers.setdefault(parent, {}).setdefault(task, id) != id:
            error = self._overtaken("was written by another invocation")
            self._refused[parent[0], id] = error
            self.lock.notify_all()
            raise error

    def let_pass(self, above: Sequence[Place]) -> None:
        """Waits for the parents' checkpoints, whose messages come before a subgraph's."""
        due = [place for place in above if place[0] in self._namespaces]
        self.lock.wait_for(
            lambda: self._lost or all(self.history.has(p) or p in self._refused for p in due),
            _ORDER_SECONDS,
        )

    def write(
        self,
        bases: Sequence[Place],
        make: Callable[[History], tuple[dict[str, Any], list[list[NewEvent]]]],
        *,
        creates: Place | None = None,
        stops: bool,
    ) -> None:
        """Appends what `make` gives: the event's data, and groups of events that go before it."""
        try:
            with self._holding(bases) as run:
                data, groups = make(self.history)
                if groups:
                    groups = self._close_turn(groups)
                event = new_event(fresh_id("langgraph"), EVENT_TYPE, **data)
                self.history.apply(self._append(run, [*groups, [event]]), event["id"], data)
                if creates:
                    self._bases.add(creates)
                if not data["ns"]:
                    self._head = max(self._head, data["id"])
                    self._stopped_at = data["id"] if stops else self._stopped_at
        except Exception as error:
            if creates:  # LangGraph goes on, and its next checkpoint would lack this one's values.
                self._refused[creates] = error
            raise
        finally:
            self.lock.notify_all()

    def _append(self, run: Run, groups: list[list[NewEvent]]) -> int:
        batches: list[list[NewEvent]] = [[]]
        for group in groups:
            if len(batches[-1]) + len(group) > BATCH_EVENTS_MAX:
                batches.append([])
            batches[-1] += group
        try:
            replies = [self._log.append(self._id, batch, epoch=run.epoch) for batch in batches]
        except BaseException:
            self._unsure.add(batches[-1][-1]["id"])
            if self._hold and self._hold.turn:  # Only the lease's end now surely closes it.
                self.release()
            raise
        if self._hold and any(event["type"] == "model.done" for event in batches[0]):
            self._hold.turn = None
        return replies[-1]["events"][-1]["seq"]

    def open_turn(self, checkpoints: Mapping[str, str], model: str | None) -> LiveTurn | None:
        """None while these checkpoints are not stored, a call runs, or another model speaks."""
        places: list[Place] = list(checkpoints.items())
        hold = self._hold
        if hold and (hold.users or (hold.turn and not hold.turn.over)):
            return None
        if not all(map(self.history.has, places)):
            return None
        with self._holding(places) as run:
            self._drop_turn(run)
            assert self._hold
            turn = self._hold.turn = LiveTurn(run, model)
            self._stopped_at = None
            self._append(run, [[turn.request]])
            return turn

    def _close_turn(self, groups: list[list[NewEvent]]) -> list[list[NewEvent]]:
        return self._hold.turn.close(groups) if self._hold and self._hold.turn else groups

    def _drop_turn(self, run: Run) -> None:
        if groups := self._close_turn([]):
            self._append(run, groups)

    @contextlib.contextmanager
    def permit(self, checkpoints: Mapping[str, str]) -> Iterator[Run]:
        """The open run, once these checkpoints are stored: a call's id is derived from them."""
        places: list[Place] = list(checkpoints.items())

        def stored() -> bool:
            self._check(places)
            return all(map(self.history.has, places))

        with self.lock:
            if unsaved := checkpoints.keys() - self._namespaces:
                raise OncelogError(
                    f"the graph at {min(unsaved)!r} keeps no checkpoints here, so its calls would "
                    "repeat after a crash. Compile it without checkpointer=False"
                )
            if not self.lock.wait_for(stored, _WAIT_SECONDS):
                raise OncelogError(f"LangGraph did not store the checkpoints {dict(checkpoints)}")
            with self._holding(places) as run:
                self._drop_turn(run)  # The call would become a part of it.
                self.lock.release()
                try:
                    yield run
                finally:
                    self.lock.acquire()

    @contextlib.contextmanager
    def _holding(self, bases: Sequence[Place]) -> Iterator[Run]:
        self._check(bases)
        if not self._hold or self._unsure:
            self._catch_up()
            self._check(bases)  # Before the lease: a replaced worker must not take it back.
        fresh = self._hold is None
        hold = self._hold = self._hold or self._acquire()
        hold.users += 1
        try:
            if fresh:
                self._catch_up()
                self._check(bases)
            yield hold.run
        except CancelRequested as cancel:
            hold.cancel = cancel
            raise
        except LOSSES as error:
            if hold is self._hold:
                self._lose(error)
            raise
        finally:
            hold.users -= 1
            if hold is not self._hold:
                _leave(hold)
            elif not hold.users:
                self._rest()

    def _check(self, places: Sequence[Place]) -> None:
        for error in (self._lost, *map(self._refused.get, places)):
            if error:
                raise error

    def _acquire(self) -> _Hold:
        if self._erased:
            anew = new_event(fresh_id("configured"), "run.configured", labels={})
            self._log.append(self._id, [anew], expect_version=0)
            self._erased = False
        hold = _Hold(self._log.run(self._id, **self._options).__enter__())
        if hold.run.epoch is None:
            _leave(hold)
            raise refusal(409, "run_ended", f"run {self._id!r} has ended; use a new thread")
        return hold

    def _rest(self) -> None:
        if self._stopped_at is not None and self._stopped_at >= self._head:
            self.release()
            return

        def idle() -> None:
            with self.lock:
                if self._timer is timer and self._hold and not self._hold.users:
                    self.release()

        if self._timer:
            self._timer.cancel()
        timer = self._timer = threading.Timer(self._idle_ms / 1000, idle)
        timer.daemon = True
        timer.start()

    def release(self) -> None:
        """Gives the lease back, as soon as no call is under way."""
        hold, self._hold = self._hold, None
        if self._timer:
            self._timer.cancel()
        if hold:
            _leave(hold)

    def _lose(self, error: Exception) -> None:
        self._lost = error
        self._refused.update(dict.fromkeys(self._bases, error))
        self._bases.clear()
        self.release()
        self.lock.notify_all()

    def _catch_up(self) -> None:
        last = self.history.last
        after = last[0] - 1 if last else 0
        try:
            events = list(
                self._log.events(self._id, after=after, type=EVENT_TYPE, page_size=PAGE_ITEMS_MAX)
            )
            self._erased = False
        except ApiError as error:
            if error.code not in ("no_such_run", "erased"):
                raise
            events, self._erased = [], isinstance(error, Erased)
        if last and (not events or events.pop(0)["id"] != last[1]):
            self.history = History()
            self._lose(self._overtaken("was erased or restored"))
            return self._catch_up()
        for event in events:
            self.history.apply(event["seq"], event["id"], event["data"])
        if self._bases and any(event["id"] not in self._unsure for event in events):
            self._lose(self._overtaken("was written by another worker"))
        self._unsure.clear()

    def _overtaken(self, how: str) -> ApiError:
        return refusal(409, "fenced", f"run {self._id!r} {how} since this invocation read it")


def _leave(hold: _Hold) -> None:
    if not hold.users:
        if hold.turn:
            hold.turn.text.abandon()
        with contextlib.suppress(*LOSSES):
            hold.run.__exit__(CancelRequested if hold.cancel else None, hold.cancel)
