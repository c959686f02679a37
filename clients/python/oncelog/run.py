"""A run as its worker sees it: steps that happen once, and are then read from the log."""

import os
import socket
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal

from . import _ending
from ._api import Api
from ._cancels import check_replayed_exchange
from ._durations import Duration
from ._events import fresh_id, new_event
from ._io import blocking, finish
from ._lease import Lease, Pool
from ._names import named_id
from ._program import Program
from ._transport import Transport
from ._values import as_stored, given, same
from .agent import Compaction, Loop
from .errors import OncelogError
from .tools import SubAgent, as_tool
from .views import Checkpoint, Content, Fact, Format, Resumed, RunOutcome
from .waits import sleep_step, wait_step


def _start_child(content: Content, agent: dict[str, Any] | None = None) -> dict[str, Any]:
    return {"content": content, "agent": agent}


_CHILD = SubAgent(_start_child, name="child")
_NAMELESS_EXCHANGE = "oncelog:agent"


def this_worker() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


class AsyncRun:
    """Use it in `async with`, which resumes the run and releases its lease."""

    def __init__(
        self,
        transport: Transport,
        id: str,
        worker: str | None,
        take_over: bool,
        ttl_ms: int,
        env: Any,
        labels: Mapping[str, str] | None,
        claimed: Resumed | None = None,
        pool: Pool | None = None,
    ) -> None:
        self._pool = pool
        self._claimed = claimed
        self.id = id
        self._transport = transport
        self._worker = worker or this_worker()
        self._take_over = take_over
        self._ttl_ms = ttl_ms
        stated = given(env=env, labels=None if labels is None else dict(labels))
        self._stated: dict[str, Any] = as_stored(stated, "env or labels")
        self._program: Program | None = None

    async def __aenter__(self) -> "AsyncRun":
        if self._program:
            raise OncelogError(f"run {self.id!r} is already open")
        resumed = self._claimed or await Api(self._transport).resume(
            self.id, worker=self._worker, ttl_ms=self._ttl_ms, take_over=self._take_over
        )
        lease = Lease(self._transport, resumed, self._ttl_ms, self._pool)
        self._program = Program(lease)
        news = {name: new for name, new in self._stated.items() if not same(new, resumed.get(name))}
        if news and lease.epoch:
            try:
                await lease.append(new_event(fresh_id("configured"), "run.configured", **news))
            except BaseException as error:
                await self.__aexit__(type(error), error)
                raise
            lease.env = news.get("env", lease.env)
        return self

    async def __aexit__(
        self, raised: type[BaseException] | None, error: BaseException | None = None, *_: object
    ) -> None:
        program, self._program = self._open(), None
        await _ending.leave(program.lease, program.calls, error or (raised() if raised else None))

    def _open(self) -> Program:
        if self._program is None:
            raise OncelogError(f"run {self.id!r} is not open; use it in a `with` block")
        return self._program

    @property
    def epoch(self) -> int | None:
        """The lease's epoch, for appending a worker's events yourself. None if the run ended."""
        return self._open().lease.epoch

    @property
    def env(self) -> Any:
        return self._open().lease.env

    @property
    def input(self) -> Any:
        """What `log.start` gave the run, or None."""
        return self.view.get("input")

    @property
    def view(self) -> Resumed:
        """The run as it was when this lease began."""
        return self._open().lease.view

    async def call(self, name: str, tool: Callable[..., Any], /, **arguments: Any) -> Any:
        """Runs the tool unless the log has the step `name`, and returns the value in the log."""
        return await self._open().call(name, as_tool(tool), arguments)

    async def sleep(
        self, name: str, duration: Duration | None = None, /, *, until: datetime | None = None
    ) -> None:
        """Waits for a timedelta or seconds from when the step was first reached, or until a time.

        In a pool it raises Asleep, and the handler is replayed when the time has come.
        """
        await self.call(name, sleep_step(duration, until))

    async def wait_for(self, name: str, /, *, signal: str, timeout: Duration | None = None) -> Any:
        """Takes the oldest signal of that name and gives its value, or raises TimedOut.

        In a pool it raises AwaitingSignal until then, and the handler is replayed.
        """
        return await self.call(name, wait_step(timeout), signal=signal)

    async def patched(self, name: str, /) -> bool:
        """False, for good, in a run that had passed this point before the code had the patch."""
        return await self._open().notes.patched(name)

    async def child(
        self, name: str, content: Content, /, *, agent: dict[str, Any] | None = None
    ) -> str:
        """Starts a child run, once. Raises ChildRunning until it ends, then gives its last word."""
        text: str = await self.call(name, _CHILD, **given(content=content, agent=agent))
        return text

    async def delivered(self, name: str, /) -> None:
        """Says that the step's result has reached its caller, so `adopt` no longer finds it."""
        program = self._open()
        call = program.deliver(name)
        if program.lease.epoch:
            event = new_event(named_id("delivered", call), "tool.delivered", call=call)
            await program.lease.append(event)

    async def memo(self, name: str, compute: Callable[[], Any], /) -> Any:
        """Keeps a value that has no effect but may vary. A crash may compute it again."""
        program = self._open()
        return await program.notes.memo(name, lambda: program.lease.io.invoke(compute))

    async def say(self, name: str, content: Content, /) -> None:
        """Adds a user's message to the transcript, once for each name."""
        await self._open().notes.say(name, content)

    async def record_fact(
        self,
        name: str,
        value: Any,
        /,
        *,
        source: str,
        verified_at: str | None = None,
        ttl_ms: int | None = None,
        step: str | None = None,
    ) -> None:
        """Records a fact, or renews it. A replay renews nothing. With `step` it is done once."""
        data = given(name=name, source=source, verified_at=verified_at, ttl_ms=ttl_ms)
        data["value"] = value
        steps = self._open().steps
        replaying = steps.replaying and step is None and verified_at is None
        if await steps.facts.is_new(data, replaying=replaying):
            id = fresh_id("fact") if step is None else named_id("fact", step)
            await self._open().notes.write(new_event(id, "fact.recorded", **data), f"fact {step!r}")
            steps.facts.note_stored(data)

    async def add_task(
        self,
        task: str,
        title: str,
        /,
        *,
        parent: str | None = None,
        embedding: Sequence[float] | None = None,
        cost: float | None = None,
        value: float | None = None,
        anyway: bool = False,
    ) -> None:
        """Adds to the plan, once for each `task`. `anyway` overrides a refusal."""
        data = given(task=task, title=title, parent=parent, embedding=embedding)
        data |= given(cost=cost, value=value, anyway=anyway or None)
        await self._open().notes.write(
            new_event(named_id("task", task), "task.added", **data), f"task {task!r}"
        )

    async def close_task(self, task: str, outcome: Literal["done", "dropped"] = "done") -> None:
        event = new_event(named_id("task-closed", task), "task.closed", task=task, outcome=outcome)
        await self._open().notes.write(event, f"outcome of task {task!r}")

    async def checkpoint(
        self, name: str, /, *, dir: str | os.PathLike[str] | None = None
    ) -> Checkpoint:
        """Marks a place to rewind to, with the files of `dir`, and keeps its seq as a memo."""
        api = self._open().lease.api
        kept: Checkpoint = await self._open().notes.memo(
            f"checkpoint:{name}", lambda: api.checkpoint(self.id, dir=dir, name=name)
        )
        return kept

    async def agent(
        self,
        name: str | None = None,
        prompt: Content | None = None,
        /,
        *,
        model: Callable[[dict[str, Any]], Any],
        format: Format,
        tools: Sequence[Callable[..., Any]] = (),
        system: Content | None = None,
        compaction: Compaction | None = None,
        verify: Callable[[Fact], Any] | None = None,
        silent: Callable[[dict[str, Any]], Any] | None = None,
        cost: Callable[[dict[str, Any]], Any] | None = None,
        proceed: bool = False,
        max_turns: int = 100,
    ) -> str:
        """Says `prompt`, lets the model use the tools until it answers, and keeps that as a memo.

        `model` gets a request body in `format`, and returns the provider's response as a dict.
        With `proceed`, the model goes past a call in doubt, where otherwise InDoubt is raised.
        With no `name`, it answers whatever the run has been told, and keeps no memo.
        `verify` gets a stale fact, and returns its present value or None. `silent` and `cost` get
        a response, and return whether it has nothing to say and what it cost in dollars.
        """
        program = self._open()
        loop = Loop(
            lease=program.lease,
            calls=program.calls,
            transcripts=program.transcripts,
            step=_NAMELESS_EXCHANGE if name is None else named_id("memo", name),
            model=model,
            format=format,
            tools=[as_tool(tool) for tool in tools],
            system=system,
            compaction=compaction,
            verify=verify,
            silent=silent,
            cost=cost,
            proceed=proceed,
            max_turns=max_turns,
        )
        if len({tool.name for tool in loop.tools}) < len(loop.tools):
            raise ValueError("each tool needs a name of its own")
        if prompt is not None:
            if name is None:
                raise ValueError("a prompt needs a name, so that it is said once")
            await self.say(name, prompt)
        check_replayed_exchange(program.lease, program.lease.view, loop.step)
        return await self._exchange(name, loop)

    async def _exchange(self, name: str | None, loop: Loop) -> str:
        program = self._open()
        if name is None:
            return await program.steps.take(None, loop.answer)
        answer: str = await program.notes.memo(name, loop.answer)
        return answer

    async def end(
        self,
        outcome: RunOutcome = "completed",
        content: Content | None = None,
        *,
        value: Any = None,
        reason: str | None = None,
    ) -> None:
        """Ends the run for good, unless it has ended. `value` is what `log.result` gives."""
        program, value = self._open(), as_stored(value, "the run's value")
        data = {"outcome": outcome, "content": content, "value": value, "reason": reason}
        await _ending.end(program.lease, program.calls, **data)


class Run:
    """Use it in `with`, which resumes the run and releases its lease."""

    def __init__(self, core: AsyncRun) -> None:
        self._core = core
        self.id = core.id

    def __enter__(self) -> "Run":
        finish(self._core.__aenter__())
        return self

    def __exit__(
        self, raised: type[BaseException] | None, error: BaseException | None = None, *_: object
    ) -> None:
        finish(self._core.__aexit__(raised, error))

    @property
    def epoch(self) -> int | None:
        return self._core.epoch

    @property
    def env(self) -> Any:
        return self._core.env

    @property
    def input(self) -> Any:
        return self._core.input

    @property
    def view(self) -> Resumed:
        return self._core.view

    call = blocking(AsyncRun.call)
    sleep = blocking(AsyncRun.sleep)
    wait_for = blocking(AsyncRun.wait_for)
    patched = blocking(AsyncRun.patched)
    child = blocking(AsyncRun.child)
    delivered = blocking(AsyncRun.delivered)
    record_fact = blocking(AsyncRun.record_fact)
    add_task = blocking(AsyncRun.add_task)
    close_task = blocking(AsyncRun.close_task)
    checkpoint = blocking(AsyncRun.checkpoint)
    memo = blocking(AsyncRun.memo)
    say = blocking(AsyncRun.say)
    agent = blocking(AsyncRun.agent)
    end = blocking(AsyncRun.end)
