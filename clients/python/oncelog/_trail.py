"""Which of the run's own steps this worker's program has met, for a run that outlives a deploy.

A program may catch a step's error and go on, so this lasts as long as the lease, and not a pass.
"""

import hashlib
import json
from collections import defaultdict
from typing import Any

from ._values import sorted_text
from .views import Call, RunView

_NO_EFFECT = ("failed", "cancelled", "abandoned", "awaiting_approval")


def _by_value(text: str) -> float | int:
    return int(number) if (number := float(text)).is_integer() else number


def action_of(tool: str, input: Any) -> bytes:
    return action_in(sorted_text([tool, input]))


def action_in(text: str) -> bytes:
    """From the sorted text of [tool, input]. Equal for twins, as the server sees them: 1.0 is 1."""
    if ".0" in text or "e+" in text:
        text = sorted_text(json.loads(text, parse_float=_by_value))
    return hashlib.sha256(text.encode()).digest()


class Trail:
    def __init__(self, view: RunView) -> None:
        self._last = view.get("last_step")
        # Whether the program has met the last step that the run had when the lease began.
        self.caught_up = self._last is None
        self._equals: defaultdict[bytes, set[str]] = defaultdict(set)

    def meet(self, id: str) -> None:
        if id == self._last:
            self.caught_up = True

    def begin(self, id: str, action: bytes) -> int:
        """Gives `passed`: how many other calls with this action the program has met."""
        self.meet(id)
        equals = self._equals[action]
        equals.add(id)
        return len(equals) - 1

    def end(self, id: str, action: bytes, call: Call | None) -> None:
        """`call` is what the log has for the step, which may be adopted or have another input."""
        if not call or call["call"] != id or call.get("changed") or call["state"] in _NO_EFFECT:
            self._equals[action].discard(id)
        if call:
            self.meet(call["call"])
            if call.get("changed"):
                action = action_of(call["tool"], call["input"])
            if call["state"] not in _NO_EFFECT:
                self._equals[action].add(call["call"])
