"""A turn that is opened while its model speaks, and closed with the checkpoint that has it."""

from .._events import fresh_id, new_event
from .._io import finish
from .._streams import Stream
from .._values import given
from ..run import Run
from ..views import NewEvent


class LiveTurn:
    def __init__(self, run: Run, model: str | None) -> None:
        self.request = new_event(fresh_id("turn"), "model.request", **given(model=model))
        self.request["data"]["proceed"] = True
        self.text = Stream(run._core._open().lease)
        self.over = False
        # The id of the request with which the transcript would begin the model's message.
        self.stands_for: str | None = None

    def close(self, groups: list[list[NewEvent]]) -> list[list[NewEvent]]:
        """The groups, after the turn's end. Its text stands only if they have its message."""
        finish(self.text.flush())
        for group in groups:
            if group[0]["id"] == self.stands_for:
                group[-1]["data"] |= given(model=group[0]["data"].get("model"))
                return [group[1:], *(other for other in groups if other is not group)]
        return [[new_event(fresh_id("dropped"), "model.done", stop="error")], *groups]
