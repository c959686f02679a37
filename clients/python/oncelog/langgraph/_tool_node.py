"""LangGraph's ToolNode, with each call going through the log."""

import asyncio
import contextlib
import contextvars
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeAlias

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import BaseTool
from langgraph import prebuilt
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt.tool_node import AsyncToolCallWrapper, ToolCallRequest, ToolCallWrapper

from .._waits import CANCELLED
from ..tools import Tool
from ._call import SCRATCHPAD, Call, Execute, NotStarted, Result, saver_of
from ._interrupts import Interrupted

AsyncExecute: TypeAlias = Callable[[ToolCallRequest], Awaitable[Result]]


class _Batch:
    """The calls of one run of the node."""

    def __init__(self, calls: Sequence[ToolCall], config: RunnableConfig) -> None:
        self.calls = calls
        self.finished = [threading.Event() for _ in calls]
        self.errors: dict[int, Exception] = {}
        configurable = config["configurable"]
        pad = configurable[SCRATCHPAD]
        # Answers to interrupts go to whichever call asks first, so then the calls take turns.
        self.in_turn = (
            bool(pad.resume or pad.get_null_resume(False) is not None)
            or "__pregel_resume_map" in configurable
        )

    def label(self, place: int) -> str:
        id = self.calls[place]["id"]
        earlier = sum(call["id"] == id for call in self.calls[:place])
        return f"{id}#{earlier + 1}" if earlier else str(id)

    @contextlib.contextmanager
    def turn(self, request: ToolCallRequest) -> Iterator[int]:
        """Gives the call's place, and keeps its error from `handle_tool_errors`."""
        place = next(n for n, call in enumerate(self.calls) if call is request.tool_call)
        try:
            yield place
        except Exception:
            if place not in self.errors:
                raise
        finally:
            self.finished[place].set()


_BATCH: contextvars.ContextVar[_Batch] = contextvars.ContextVar("oncelog.langgraph.batch")
# Never seen: the node raises the call's error once its other calls have finished.
_NO_RESULT = ToolMessage("", tool_call_id="")


class ToolNode(prebuilt.ToolNode):
    """In place of LangGraph's, in a graph whose checkpointer is an OncelogSaver.

    `rules` has the options of `oncelog.tool` by the tool's name, such as `repeat` and `probe`.
    """

    def __init__(
        self,
        tools: Sequence[BaseTool | Callable[..., Any]],
        *,
        rules: Mapping[str, Mapping[str, Any]] | None = None,
        wrap_tool_call: ToolCallWrapper | None = None,
        awrap_tool_call: AsyncToolCallWrapper | None = None,
        **options: Any,
    ) -> None:
        super().__init__(tools, wrap_tool_call=self._wrap, awrap_tool_call=self._awrap, **options)
        self._outer, self._aouter = wrap_tool_call, awrap_tool_call
        self._rules = dict(rules or {})
        for name, rule in self._rules.items():
            if name not in self.tools_by_name:
                raise ValueError(f"rules names {name!r}, which is not one of the tools")
            Tool(lambda **_: None, name=name, **rule)  # Raises for a bad option.

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        token = CANCELLED.set(Interrupted(CANCELLED.get(None)))
        try:
            with self._batch(input, config):
                return super().invoke(input, config, **kwargs)
        finally:
            CANCELLED.reset(token)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        with self._batch(input, config):
            return await super().ainvoke(input, config, **kwargs)

    @contextlib.contextmanager
    def _batch(self, input: Any, config: RunnableConfig | None) -> Iterator[None]:
        config = ensure_config(config)
        saver_of(config)
        batch = _Batch(self._parse_input(input)[0], config)
        token = _BATCH.set(batch)
        try:
            yield
        finally:
            _BATCH.reset(token)
        if errors := [error for _, error in sorted(batch.errors.items())]:
            # A doubt comes before an interrupt.
            raise min(errors, key=lambda error: isinstance(error, GraphBubbleUp))

    def _guard(self, place: int, request: ToolCallRequest, execute: Execute) -> Result:
        batch = _BATCH.get()
        if batch.in_turn and place:
            batch.finished[place - 1].wait()
        rule = self._rules.get(request.tool_call["name"], {})
        try:
            if CANCELLED.get().is_set():
                raise NotStarted("the graph was cancelled")
            result = Call(request, place, batch.label(place), rule).run(execute)
        except Exception as error:
            batch.errors[place] = error
            raise
        batch.errors.pop(place, None)
        return result

    def _wrapped(self, place: int, request: ToolCallRequest, execute: Execute) -> Result:
        if self._outer:
            return self._outer(request, lambda request: self._guard(place, request, execute))
        return self._guard(place, request, execute)

    def _wrap(self, request: ToolCallRequest, execute: Execute) -> Result:
        with _BATCH.get().turn(request) as place:
            return self._wrapped(place, request, execute)
        return _NO_RESULT

    async def _awrap(self, request: ToolCallRequest, execute: AsyncExecute) -> Result:
        with _BATCH.get().turn(request) as place:

            async def guard(request: ToolCallRequest) -> Result:
                return await _off_loop(lambda plain: self._guard(place, request, plain), execute)

            if self._aouter:
                return await self._aouter(request, guard)
            return await _off_loop(lambda plain: self._wrapped(place, request, plain), execute)
        return _NO_RESULT


async def _off_loop(work: Callable[[Execute], Result], execute: AsyncExecute) -> Result:
    """Runs `work` in a thread, with a plain `execute` that runs the tool back on this loop."""
    loop = asyncio.get_running_loop()
    lock, cancelled = threading.Lock(), threading.Event()
    running: list[Future[Result]] = []

    async def run(request: ToolCallRequest) -> Result:
        return await execute(request)

    def plain(request: ToolCallRequest) -> Result:
        with lock:
            if cancelled.is_set():
                raise NotStarted("the graph was cancelled")
            running.append(asyncio.run_coroutine_threadsafe(run(request), loop))
        return running[-1].result()

    # Not the loop's executor: the waits would fill it, and plain tools and checkpoints need it.
    pool = ThreadPoolExecutor(1, "oncelog-call")
    context = contextvars.copy_context()
    context.run(CANCELLED.set, cancelled)
    outcome = loop.run_in_executor(pool, context.run, work, plain)
    pool.shutdown(wait=False)
    try:
        return await asyncio.shield(outcome)
    except asyncio.CancelledError:
        with lock:
            cancelled.set()
            for future in running:
                future.cancel()
        await asyncio.gather(outcome, return_exceptions=True)  # So that the log hears of it.
        raise
