"""The text that a model function or a tool emits as it goes."""

import contextlib
import threading
from collections.abc import Iterator
from contextvars import ContextVar

from ._api import Api
from ._events import fresh_id, new_event
from ._io import finish
from ._lease import Lease
from ._outages import is_passing
from ._transport import logger
from .views import Call, NewEvent

_PAUSE_SECONDS = 0.25
# Well within an event's limit, however the characters are escaped.
_EVENT_CHARS_MAX = 1 << 20


class Stream:
    """The text of the open turn, or of a call's attempt. A thread sends it, once there is any."""

    def __init__(self, lease: Lease, call: Call | None = None) -> None:
        self._lease = lease
        self._part = {"call": call["call"], "attempt": call["attempt"]} if call else {}
        self._changed = threading.Condition()
        self._pieces: list[str] = []
        self._closed = False
        self._sender: threading.Thread | None = None

    def add(self, text: str) -> None:
        with self._changed:
            if self._closed:
                return
            self._pieces.append(text)
            if not self._sender:
                self._sender = threading.Thread(target=self._send, name="oncelog-text", daemon=True)
                self._sender.start()
            elif len(self._pieces) == 1:
                self._changed.notify()

    async def flush(self) -> None:
        """Takes no more text, and waits until what there is has been sent."""
        with self._changed:
            self._closed = True
            if self._sender:
                self._changed.notify()
        if self._sender:
            await self._lease.io.invoke(self._sender.join)

    def abandon(self) -> None:
        with self._changed:
            self._closed, self._sender = True, None
            self._pieces.clear()
            self._changed.notify()

    def _send(self) -> None:
        api = Api(self._lease.transport.in_background())
        try:
            while text := self._gather():
                for start in range(0, len(text), _EVENT_CHARS_MAX):
                    piece = text[start : start + _EVENT_CHARS_MAX]
                    event = new_event(fresh_id("stream"), "stream.text", text=piece, **self._part)
                    self._deliver(api, event)
                self._pause()
        except Exception as error:
            # Whatever followed would have a gap before it.
            self.abandon()
            logger.warning("run %r streams no more of this text: %s", self._lease.run, error)

    def _gather(self) -> str:
        with self._changed:
            self._changed.wait_for(lambda: self._pieces or self._closed)
            text, self._pieces = "".join(self._pieces), []
        return text

    def _pause(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._closed, _PAUSE_SECONDS)

    def _deliver(self, api: Api, event: NewEvent) -> None:
        while True:
            try:
                finish(api._append_unechoed(self._lease.run, event, self._lease.check()))
                return
            except Exception as error:
                if self._closed or not is_passing(error):
                    raise
            self._pause()


_STREAM: ContextVar[Stream | None] = ContextVar("oncelog.stream", default=None)


@contextlib.contextmanager
def emitting_to(stream: Stream | None) -> Iterator[None]:
    token = _STREAM.set(stream)
    try:
        yield
    except BaseException as error:
        if stream and not isinstance(error, Exception):  # Ctrl-C must not wait for the text.
            stream.abandon()
        raise
    finally:
        _STREAM.reset(token)


def emit(text: str | None) -> None:
    """Gives text to the run's watchers, from a model function or a tool. It never waits.

    Anywhere else it does nothing, so such a function can also be called directly.
    """
    if text and (stream := _STREAM.get()):
        stream.add(str(text))
