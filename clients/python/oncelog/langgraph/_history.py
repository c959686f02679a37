"""A thread's checkpoints, folded from its events."""

from typing import Any, TypeAlias

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.serde.base import SerializerProtocol

from ._parts import Part, load, unpack

EVENT_TYPE = "x.langgraph.python"
# A namespace and a checkpoint's id, or None for the place before its first checkpoint.
Place: TypeAlias = tuple[str, str | None]


def config_of(thread: str, ns: str, id: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread, "checkpoint_ns": ns, "checkpoint_id": id}}


class History:
    def __init__(self) -> None:
        self.last: tuple[int, str] | None = None  # The seq and id of the last event.
        self.parts: dict[str, Part] = {}
        self.shown: set[str] = set()
        self.checkpoints: dict[str, dict[str, dict[str, Any]]] = {}
        # For each copy that LangGraph made to replay on, the checkpoint that it copied.
        self.originals: dict[Place, str] = {}
        self._values: dict[tuple[str, str, Any], str | None] = {}
        self._writes: dict[Place, dict[tuple[str, int], tuple[str, str]]] = {}

    def apply(self, seq: int, event_id: str, data: dict[str, Any]) -> None:
        self.last = seq, event_id
        self.parts.update(data["parts"])
        ns, id = data["ns"], data["id"]
        if "task" in data:
            writes = self._writes.setdefault((ns, id), {})
            for index, channel, name in data["writes"]:
                # A task's first result stands. Errors and interrupts, below 0, are replaced.
                if index < 0 or (data["task"], index) not in writes:
                    writes[data["task"], index] = channel, name
        else:
            self.shown.update(data["shown"])
            self.checkpoints.setdefault(ns, {})[id] = data
            if data.get("replay"):
                self.originals[ns, id] = data["parent"]
            for channel, version, name in data["channels"]:
                self._values[ns, channel, version] = name

    def has(self, place: Place) -> bool:
        return place[1] in self.checkpoints.get(place[0], ())

    def read(self, serde: SerializerProtocol, thread: str, ns: str, id: str) -> CheckpointTuple:
        data = self.checkpoints[ns][id]
        checkpoint = load(serde, data["checkpoint"])
        checkpoint["channel_values"] = {
            channel: unpack(serde, self.parts, name)
            for channel, version in checkpoint["channel_versions"].items()
            if (name := self._values.get((ns, channel, version)))
        }
        writes = [
            (task, channel, unpack(serde, self.parts, name))
            for (task, _), (channel, name) in self._writes.get((ns, id), {}).items()
        ]
        parent = config_of(thread, ns, data["parent"]) if data["parent"] else None
        metadata = load(serde, data["metadata"])
        return CheckpointTuple(config_of(thread, ns, id), checkpoint, metadata, parent, writes)
