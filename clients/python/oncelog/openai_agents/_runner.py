"""The SDK's Runner, on copies of the agents whose models and tools go through the log."""

import contextlib
import copy
import dataclasses
from collections.abc import AsyncIterator, Iterator
from typing import Any, TypeAlias

import agents
from agents import Agent, Handoff, RunConfig, RunContextWrapper, RunState, UserError
from agents.run_internal import turn_preparation

from ..errors import OncelogError
from ..run import AsyncRun
from ..tools import Tool
from ._exchange import Exchange
from ._model import RecordedModel
from ._session import ReplayedSession
from ._tools import guard, make_call

Input: TypeAlias = "str | list[agents.TResponseInputItem] | RunState[Any]"
# On an agent's copy: the team that made it, and the original.
_ORIGIN = "_oncelog_origin"


class DurableRunner:
    """`agents.Runner` for an open run. The methods take its options, and `name`.

    A name stands for one input and its answer. Called again with that name, after an error or in a
    later pass, a method replays what the log has and goes on from there.
    """

    def __init__(self, run: AsyncRun) -> None:
        if not isinstance(run, AsyncRun):
            raise TypeError("DurableRunner needs a run of oncelog.AsyncClient")
        self._run = run

    async def run(
        self, starting_agent: Agent[Any], input: Input, *, name: str = "task", **options: Any
    ) -> agents.RunResult:
        async def step() -> agents.RunResult:
            team = self._team(name, input, dict(options))
            with _own_errors():
                result = await agents.Runner.run(team.copy(starting_agent), input, **team.options)
            team.exchange.stop(answered=not result.interruptions)
            return result

        return await self._run._open().steps.take(None, step)

    def run_streamed(
        self, starting_agent: Agent[Any], input: Input, *, name: str = "task", **options: Any
    ) -> agents.RunResultStreaming:
        team = self._team(name, input, options)
        result = agents.Runner.run_streamed(team.copy(starting_agent), input, **team.options)
        events = result.stream_events

        async def stream_events() -> AsyncIterator[agents.StreamEvent]:
            answered = False
            try:
                with _own_errors():
                    async for event in events():
                        yield event
                answered = result.final_output is not None
            finally:
                team.exchange.stop(answered=answered)

        vars(result)["stream_events"] = stream_events
        return result

    def _team(self, name: str, input: Input, options: dict[str, Any]) -> "_Team":
        if not isinstance(input, RunState):
            return _Team(Exchange(self._run, name, input, options.get("session")), options)
        team: _Team | None = getattr(input._current_agent, _ORIGIN, [None])[0]
        if team is None or team.exchange.run is not self._run:
            raise UserError(
                "this RunState is not from this open run, so its tools would be unguarded. "
                "Run the first input again: the replay stops at the same approval"
            )
        team.exchange.check()
        team.options |= {key: options[key] for key in options.keys() - {"session", "run_config"}}
        return team


class _Team:
    """The agents of one exchange. Each is copied when the conversation first comes to it."""

    def __init__(self, exchange: Exchange, options: dict[str, Any]) -> None:
        self.exchange = exchange
        config = options.get("run_config") or {}
        self._config: RunConfig = RunConfig(**config) if isinstance(config, dict) else config
        # The configuration's model would take the place of the copies' own.
        self.options = options | {"run_config": dataclasses.replace(self._config, model=None)}
        if options.get("session") is not None:
            self.options["session"] = ReplayedSession(exchange, options["session"])
        self._copies: dict[int, Agent[Any]] = {}

    def copy(self, agent: Agent[Any]) -> Agent[Any]:
        agent = getattr(agent, _ORIGIN, (None, agent))[1]
        if id(agent) in self._copies:
            return self._copies[id(agent)]
        if isinstance(agent.model, RecordedModel):
            raise UserError(f"agent {agent.name!r} is a clone of a result's; clone the original")
        # The SDK runs a clone of such an agent, with more tools, and none of them guarded.
        if any(kind.__module__.startswith("agents.sandbox") for kind in type(agent).__mro__):
            raise UserError(
                f"oncelog cannot guard the sandbox of agent {agent.name!r}, and a replay would "
                "repeat its effects. Offer the agent as a tool"
            )

        # Not `tools`, which lacks those of MCP servers.
        async def get_all_tools(run_context: RunContextWrapper[Any]) -> list[agents.Tool]:
            tools = await agent.get_all_tools(run_context)
            return [guard(self.exchange, tool, self._config) for tool in tools]

        twin = self._copies[id(agent)] = copy.copy(agent)
        twin.model = RecordedModel(self.exchange, agent, self._config)
        # From 0.16 the SDK's default settings follow the model's name, which the copy hides.
        if settings_of := getattr(turn_preparation, "get_model_settings", None):
            twin.model_settings = settings_of(agent, self._config)
        twin.handoffs = [self._handoff(target) for target in agent.handoffs]
        vars(twin).update({"get_all_tools": get_all_tools, _ORIGIN: (self, agent)})
        return twin

    def _handoff(self, target: Agent[Any] | Handoff[Any, Any]) -> Handoff[Any, Any]:
        handoff = target if isinstance(target, Handoff) else agents.handoff(target)

        async def invoke(context: RunContextWrapper[Any], arguments: str) -> Agent[Any]:
            call = self.exchange.call_for(handoff.tool_name)
            # On a replay too, since nothing else can name the next agent.
            agent = await handoff.on_invoke_handoff(context, arguments)

            async def announce(**_: Any) -> str:
                return handoff.get_transfer_message(agent)

            await make_call(self.exchange, call, Tool(announce, name=handoff.tool_name))
            return self.copy(agent)

        twin = copy.copy(handoff)
        twin.on_invoke_handoff = invoke
        return twin


@contextlib.contextmanager
def _own_errors() -> Iterator[None]:
    """The SDK wraps what a tool raises. Callers and `log.work` look for InDoubt and the like."""
    try:
        yield
    except UserError as error:
        if isinstance(cause := error.__cause__, OncelogError):
            raise cause from cause.__cause__
        raise
