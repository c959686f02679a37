"""LangGraph's checkpointer interface."""

import asyncio
import builtins
import contextlib
import itertools
import secrets
import threading
import weakref
from collections import OrderedDict
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from typing import Any, Self

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    get_checkpoint_id,
    get_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.types import ERROR, INTERRUPT

from .._io import PerProcess
from .._masking import mask
from ..client import Client
from ..errors import ApiError
from ..run import Run
from ..views import NewEvent
from . import _transcript
from ._forks import check_replay, original_namespace
from ._history import History, Place, config_of
from ._live import LiveTurn
from ._parts import Packer, dump, load
from ._thread import Thread

_LABELS = {"framework": "langgraph-python"}
_CACHED_THREADS = 256
# The channels through which a StateGraph starts its next nodes.
_TRIGGERS = ("__start__", "__pregel_tasks", "branch:to:", "join:")


class _Threads:
    """The threads that one process has read."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.recent: OrderedDict[str, Thread] = OrderedDict()
        # A thread that is in use, or whose lease waits for its timer, outlives its place above.
        self.alive: weakref.WeakValueDictionary[str, Thread] = weakref.WeakValueDictionary()


def _masked(channel: str, value: Any) -> Any:
    """LangGraph keeps what a node raised as a write, which its serializer gives back as text."""
    return mask(repr(value)) if channel == ERROR and isinstance(value, BaseException) else value


class OncelogSaver(BaseCheckpointSaver[str]):
    """Keeps each thread in the run `prefix + thread_id`, for plain and async graphs alike.

    `take_over`, `labels`, `worker` and `ttl_ms` are as for `Client.run`. A lease is given back when
    the graph stops, or after `idle_ms` with no write and no call.
    """

    def __init__(
        self,
        log: Client | None = None,
        *,
        prefix: str = "",
        take_over: bool = False,
        labels: Mapping[str, str] | None = None,
        worker: str | None = None,
        ttl_ms: int = 30_000,
        idle_ms: int = 60_000,
        transcript: bool | None = None,
        serde: SerializerProtocol | None = None,
    ) -> None:
        if not isinstance(log, Client | None):
            raise TypeError("OncelogSaver takes an oncelog.Client, also for an async graph")
        super().__init__(serde=serde)
        self._log = log or Client()
        self._owns_log = log is None
        if transcript is None:  # It would be a plain copy of what the serializer hides.
            transcript = not isinstance(serde, EncryptedSerializer)
        self._prefix, self._idle_ms, self._transcript = prefix, idle_ms, transcript
        self._options = {
            "take_over": take_over,
            "labels": {**(labels or {}), **_LABELS},
            "worker": worker,
            "ttl_ms": ttl_ms,
        }
        # LangGraph makes shallow copies of a saver, which must share these.
        self._threads = PerProcess(_Threads)

    def _thread(self, thread_id: object) -> Thread:
        run = f"{self._prefix}{thread_id}"
        known = self._threads.get()
        with known.lock:
            thread = known.alive.get(run) or Thread(self._log, run, self._options, self._idle_ms)
            known.alive[run] = known.recent[run] = thread
            known.recent.move_to_end(run)
            if len(known.recent) > _CACHED_THREADS:
                known.recent.popitem(last=False)
            return thread

    def _permit(self, config: RunnableConfig) -> contextlib.AbstractContextManager[Run]:
        thread_id, _ = _address(config)
        return self._thread(thread_id).permit(config["configurable"]["checkpoint_map"])

    def _namespace(self, config: RunnableConfig) -> str:
        """What the ids of a task's calls begin with. Ask only within `_permit`."""
        thread = self._thread(_address(config)[0])
        with thread.lock:
            return original_namespace(config, thread.history)

    def _open_turn(self, config: RunnableConfig, model: str | None) -> LiveTurn | None:
        if not self._transcript:
            return None
        thread = self._thread(_address(config)[0])
        with thread.lock:
            return thread.open_turn(config["configurable"]["checkpoint_map"], model)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        thread_id, ns = _address(config)
        thread = self._thread(thread_id)
        with thread.lock:
            thread.refresh()
            history = thread.history
            id = get_checkpoint_id(config) or max(history.checkpoints.get(ns, ()), default=None)
            thread.hand_out((ns, id), nested="__pregel_task_id" in config["configurable"])
            return (
                history.read(self.serde, thread_id, ns, id)
                if id and history.has((ns, id))
                else None
            )

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        wanted = config.get("configurable", {}) if config else {}
        thread_ids: Iterator[str] = iter([str(wanted.get("thread_id"))])
        if "thread_id" not in wanted:
            runs = self._log.runs(labels=_LABELS, prefix=self._prefix or None)
            thread_ids = (run["run"].removeprefix(self._prefix) for run in runs)
        end = get_checkpoint_id(before) if before else None

        def matches(ns: str, id: str, data: dict[str, Any]) -> bool:
            if wanted.get("checkpoint_ns") not in (None, ns) or (end and id >= end):
                return False
            if (wanted.get("checkpoint_id") or id) != id:
                return False
            metadata = load(self.serde, data["metadata"]) if filter else {}
            return all(metadata.get(key) == value for key, value in (filter or {}).items())

        def of_thread(thread_id: str) -> Iterator[CheckpointTuple]:
            thread = self._thread(thread_id)
            with thread.lock:
                thread.refresh()
                history = thread.history
                found = [
                    (ns, id)
                    for ns, checkpoints in history.checkpoints.items()
                    for id in sorted(checkpoints, reverse=True)
                    if matches(ns, id, checkpoints[id])
                ]
                if limit == 1 and (ns := wanted.get("checkpoint_ns")):
                    # How LangGraph finds a subgraph's place in a replay.
                    thread.hand_out(found[0] if found else (ns, None), nested=True)
            for ns, id in found:
                with thread.lock:
                    saved = history.read(self.serde, thread_id, ns, id)
                yield saved

        every = itertools.chain.from_iterable(map(of_thread, thread_ids))
        return itertools.islice(every, None if limit is None else max(limit, 0))

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        thread_id, ns = _address(config)
        id, parent = checkpoint["id"], get_checkpoint_id(config)
        configurable, source = config["configurable"], metadata.get("source")
        invoked = any(key.startswith("__pregel_") for key in configurable)
        replay = invoked and source == "fork"

        def make(history: History) -> tuple[dict[str, Any], builtins.list[builtins.list[NewEvent]]]:
            rest: dict[str, Any] = dict(checkpoint)
            values = rest.pop("channel_values")
            changed = {channel: values[channel] for channel in new_versions if channel in values}
            packer = Packer(self.serde, history.parts)
            names = {channel: packer.pack(value) for channel, value in changed.items()}
            news = _transcript.news(changed, not ns, history.shown) if self._transcript else {}
            data: dict[str, Any] = {
                "ns": ns,
                "id": id,
                "parent": parent,
                "checkpoint": dump(self.serde, rest),
                "metadata": dump(self.serde, get_checkpoint_metadata(config, metadata)),
                "channels": [[*new, names.get(new[0])] for new in new_versions.items()],
                "shown": [*news],
                "parts": packer.new,
            }
            if replay:
                calls = self._log.calls(f"{self._prefix}{thread_id}")
                check_replay(ns, metadata.get("parents", {}), calls)
                data["replay"] = True
            return data, [*news.values()]

        updated = checkpoint.get("updated_channels") or ()
        goes_on = any(channel.startswith(_TRIGGERS) for channel in updated)
        by_hand = source in ("update", "fork") and not replay
        stops = by_hand or not goes_on
        bases: builtins.list[Place] = [(ns, parent)]
        if ns and not by_hand:
            above = metadata.get("parents", {}).items()
            bases += [place for place in above if not place[0] or ns.startswith(f"{place[0]}|")]
        thread = self._thread(thread_id)
        with thread.lock:
            if invoked and not by_hand:
                if self._transcript and configurable.get("__pregel_durability") != "exit":
                    thread.let_pass(bases[1:])
                thread.follow((ns, parent), id, configurable.get("__pregel_task_id", ""))
            thread.write(bases, make, creates=(ns, id), stops=stops)
        return config_of(thread_id, ns, id)

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        thread_id, ns = _address(config)
        id = config["configurable"]["checkpoint_id"]

        def make(history: History) -> tuple[dict[str, Any], builtins.list[builtins.list[NewEvent]]]:
            packer = Packer(self.serde, history.parts)
            packed = [
                [WRITES_IDX_MAP.get(channel, index), channel, packer.pack(_masked(channel, value))]
                for index, (channel, value) in enumerate(writes)
            ]
            return {"ns": ns, "id": id, "task": task_id, "writes": packed, "parts": packer.new}, []

        stops = any(channel in (ERROR, INTERRUPT) for channel, _ in writes)
        thread = self._thread(thread_id)
        with thread.lock:
            thread.write([(ns, id)], make, stops=stops)

    def delete_thread(self, thread_id: str) -> None:
        """Erases the thread's run, with its calls."""
        thread = self._thread(thread_id)
        with thread.lock:
            try:
                self._log.erase(f"{self._prefix}{thread_id}", reason="LangGraph's delete_thread")
            except ApiError as error:
                if error.code != "no_such_run":
                    raise
            thread.refresh()
            thread.hand_out(("", None))

    def get_next_version(self, current: str | int | None, channel: None) -> str:
        # The random end keeps apart the branches that time travel makes.
        return f"{int(str(current or 0).partition('.')[0]) + 1:032}.{secrets.token_hex(8)}"

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await asyncio.to_thread(self.get_tuple, config)

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        found = self.list(config, filter=filter, before=before, limit=limit)
        while saved := await asyncio.to_thread(lambda: next(found, None)):
            yield saved

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return await asyncio.to_thread(self.put, config, checkpoint, metadata, new_versions)

    async def aput_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        await asyncio.to_thread(self.put_writes, config, writes, task_id, task_path)

    async def adelete_thread(self, thread_id: str) -> None:
        await asyncio.to_thread(self.delete_thread, thread_id)

    def close(self) -> None:
        """Gives back every lease, and closes the client unless it was passed in."""
        known = self._threads.get()
        with known.lock:
            threads = [*known.alive.values()]
        for thread in threads:
            with thread.lock:
                thread.release()
        if self._owns_log:
            self._log.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)


def _address(config: RunnableConfig) -> tuple[str, str]:
    configurable = config.get("configurable", {})
    if configurable.get("thread_id") is None:
        raise ValueError('the config needs a thread: {"configurable": {"thread_id": ...}}')
    return str(configurable["thread_id"]), configurable.get("checkpoint_ns") or ""
