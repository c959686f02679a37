"""One call of a ToolNode, as a step of the thread's run."""

import dataclasses
import functools
import inspect
import itertools
import json
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, ToolException
from langgraph.errors import GraphInterrupt, ParentCommand
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command, interrupt

from .._content import text_of
from .._limits import ID_BYTES_MAX
from .._masking import mask
from .._steps import is_own, may_prove, own_scope
from .._values import marker
from ..errors import (
    Abandoned,
    Cancelled,
    CancelRequested,
    Failed,
    NotDone,
    OncelogError,
    StepRepeated,
    Unstorable,
)
from ..tools import Done, Tool, current
from ._parts import dump, load, name_of
from ._saver import OncelogSaver

Result: TypeAlias = ToolMessage | Command[Any]
Execute: TypeAlias = Callable[[ToolCallRequest], Result]

SCRATCHPAD = "__pregel_scratchpad"
# The key of a call's value that holds what its content cannot.
_ENVELOPE = "oncelog:langgraph"
_SUBGRAPHS_PER_CALL = 1000


class NotStarted(Exception):
    """The tool did not run, because of `__cause__`."""


class _NeverLeft(Exception):
    """The tool raised `__cause__`, which its rules list in `not_done`."""


def saver_of(config: RunnableConfig) -> OncelogSaver:
    configurable = config.get("configurable", {})
    saver = configurable.get("__pregel_checkpointer")
    if not isinstance(saver, OncelogSaver):
        raise OncelogError("oncelog's ToolNode needs a graph with checkpointer=OncelogSaver()")
    if configurable.get("__pregel_durability") == "exit":
        raise OncelogError(
            'with durability="exit" no checkpoint is stored before a tool runs, so a crash would '
            'repeat it. Use "async" or "sync"'
        )
    return saver


class _Watch:
    """Sees whether the tool's own code ran and what it raised, which LangGraph may hide."""

    def __init__(self, tool: BaseTool | None) -> None:
        self.started = False
        self.raised: BaseException | None = None
        self.tool = tool and tool.model_copy()
        for name in ("_run", "_arun", "run", "arun", "invoke", "ainvoke") if tool else ():
            method = getattr(tool, name)
            if name.startswith("_") or not method.__module__.startswith("langchain_core."):
                object.__setattr__(self.tool, name, self._watched(method))

    def _watched(self, method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def plain(*args: Any, **kwargs: Any) -> Any:
            with self:
                return method(*args, **kwargs)

        @functools.wraps(method)
        async def awaited(*args: Any, **kwargs: Any) -> Any:
            with self:
                return await method(*args, **kwargs)

        return awaited if inspect.iscoroutinefunction(method) else plain

    def __enter__(self) -> None:
        self.started = True

    def __exit__(self, _: object, raised: BaseException | None, __: object) -> None:
        self.raised = raised


class _Numbers:
    """A counter that gives a retry the same numbers, and so the same answers and subgraphs."""

    def __init__(self, draw: Callable[[], int]) -> None:
        self._draw = draw
        self._drawn: list[int] = []
        self.used = 0

    def rewind(self) -> None:
        self.used = 0

    def __call__(self) -> int:
        if self.used == len(self._drawn):
            self._drawn.append(self._draw())
        self.used += 1
        return self._drawn[self.used - 1]


def _addressed(result: Any, old: str, new: str) -> Any:
    """A command may name the call's own task, which has another id in a replay."""
    moved = isinstance(result, Command) and result.graph == old
    return dataclasses.replace(result, graph=new) if moved else result


class Call:
    """`place` is the call's index in its node, and `label` its provider's id, made unique there."""

    def __init__(
        self, request: ToolCallRequest, place: int, label: str, options: Mapping[str, Any]
    ) -> None:
        self._request, self._options = request, options
        self._config = request.runtime.config
        self._saver = saver_of(self._config)
        self._label = label
        self._namespace: str = self._config["configurable"]["checkpoint_ns"]
        shared = self._config["configurable"][SCRATCHPAD]
        self._questions = _Numbers(shared.interrupt_counter)
        apart = itertools.count(place * _SUBGRAPHS_PER_CALL).__next__
        self._subgraphs = _Numbers(apart if place else shared.subgraph_counter)
        self._live: Result | ParentCommand | None = None

    def run(self, execute: Execute) -> Result:
        def attempt(**arguments: Any) -> Done:
            self._check_not_cancelled()
            return self._attempt(execute, arguments)

        wish = self._request.tool_call
        tool = Tool(attempt, name=wish["name"] or "(no name)", **self._options)
        tool.unchecked = True
        tool.again = True  # The graph goes on from its checkpoint, and replays no earlier step.
        self._not_done, tool.not_done, tool.pauses = tool.not_done, (_NeverLeft,), (NotStarted,)
        self._retries = bool(tool.retry)
        with self._saver._permit(self._config) as run:
            self._original = self._saver._namespace(self._config)
            id = f"{self._original}/{self._label}"
            fits = id.isprintable() and len(id.encode()) <= ID_BYTES_MAX
            self._id = id if fits else f"langgraph:{name_of(id)}"
            try:
                value = run.call(self._id, tool, **wish["args"])
                result = self._live or self._replay(value, run.id)
            except StepRepeated as again:  # LangGraph runs a node again, as after an interrupt.
                result = self._replay(again.value, run.id)
            except Failed as failed:
                result = self._live or self._open(failed.value, str(failed), "error")
            except (Cancelled, Abandoned) as closed:
                result = self._message(str(closed), "error")
            except Unstorable:
                if not self._live:
                    raise
                result = self._live
            except (NotStarted, _NeverLeft) as stopped:
                raise (stopped.__cause__ or stopped) from None
        if isinstance(result, ParentCommand):
            raise result
        return result

    def _check_not_cancelled(self) -> None:
        """The log lets the calls after a cancel run, as its clean-up. A graph has none."""
        run = current().run
        if not own_scope().in_doubt and (cancel := self._saver._log.get_run(run).get("cancel")):
            raise NotStarted("the run was asked to cancel") from CancelRequested(
                run, cancel.get("reason")
            )

    def _attempt(self, execute: Execute, arguments: dict[str, Any]) -> Done:
        watch = _Watch(self._request.tool)
        request = dataclasses.replace(
            self._request, tool=watch.tool, tool_call={**self._request.tool_call, "args": arguments}
        )
        self._own_counters()
        result: Result | ParentCommand
        try:
            result = execute(request)
        except ParentCommand as command:
            result, watch.raised = command, None
        except GraphInterrupt as paused:
            raise NotStarted("the tool waits for the answer to an interrupt") from paused
        except NotStarted:
            raise
        except Exception as error:
            if isinstance(watch.raised, Failed | ToolException) and is_own(watch.raised):
                result = self._message(str(watch.raised), "error")
            elif not watch.started:
                raise NotStarted(repr(error)) from error
            elif self._never_left(watch.raised):
                raise _NeverLeft(repr(error)) from error
            else:
                raise (watch.raised or error) from None

        raised = watch.raised
        if not watch.started or self._never_left(raised):
            # LangGraph has put it into words for the model. They say nothing of earlier attempts.
            if watch.started and (self._retries or current().attempt > 1):
                raise _NeverLeft(repr(raised)) from raised
        elif raised and not is_own(raised):
            raise raised
        elif isinstance(raised, Failed):
            result = self._message(str(raised), "error")
        elif raised and not isinstance(raised, ToolException):
            raise raised
        if raised and isinstance(result, ToolMessage) and isinstance(result.content, str):
            result.content = mask(result.content)
        self._live = result
        done = self._seal(result)
        if isinstance(result, ToolMessage) and result.status == "error":
            raise Failed(result.text, done.value)
        return done

    def _never_left(self, raised: BaseException | None) -> bool:
        """A NotDone passes as itself, with its `retry_after_ms`."""
        listed = isinstance(raised, self._not_done) and not isinstance(raised, NotDone)
        return listed and may_prove(raised)

    def _own_counters(self) -> None:
        """LangGraph numbers a node's interrupts and subgraphs as they come, across its calls."""
        self._questions.rewind()
        self._subgraphs.rewind()
        own = {"interrupt_counter": self._questions, "subgraph_counter": self._subgraphs}
        configurable = self._config["configurable"]
        self._config["configurable"] = configurable | {
            SCRATCHPAD: dataclasses.replace(configurable[SCRATCHPAD], **own)
        }

    def _seal(self, result: Result | ParentCommand) -> Done:
        text = str(result.text) if isinstance(result, ToolMessage) else None
        plain = isinstance(result, ToolMessage) and result == self._message(
            text or "", result.status
        )
        if text and plain and not self._questions.used:
            return Done(content=text)
        raised = isinstance(result, ParentCommand)
        try:
            kept = result.args[0] if isinstance(result, ParentCommand) else result
            dumped = dump(self._saver.serde, _addressed(kept, self._namespace, self._original))
        except Exception as error:  # The effect must be recorded all the same.
            return Done(marker(repr(error)), text)
        envelope = {"result": dumped, "raised": raised, "questions": self._questions.used}
        return Done({_ENVELOPE: envelope}, text)

    def _replay(self, value: Any, run: str) -> Result | ParentCommand:
        text = text_of(self._saver._log.get_call(run, self._id).get("content", ""))
        if not text and value is not None:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        return self._open(value, text or "Done.", "success")

    def _open(self, value: Any, text: str, status: str) -> Result | ParentCommand:
        if not (isinstance(value, dict) and _ENVELOPE in value):
            return self._message(text, status)
        envelope = value[_ENVELOPE]
        for _ in range(envelope["questions"]):
            interrupt(text)  # Uses up this call's answers, or the next call would get them.
        result: Any = load(self._saver.serde, envelope["result"])
        result = _addressed(result, self._original, self._namespace)
        if isinstance(result, ToolMessage):  # It may be another call's, through `once`.
            result.tool_call_id = self._request.tool_call["id"] or ""
        return ParentCommand(result) if envelope["raised"] else result

    def _message(self, text: str, status: str) -> ToolMessage:
        wish = self._request.tool_call
        return ToolMessage(text, name=wish["name"], tool_call_id=wish["id"] or "", status=status)
