"""Tools and hand-offs that run only with the log's permission."""

import copy
import json
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import agents
from agents import FunctionTool, ModelBehaviorError, RunConfig, UserError
from agents import tool as sdk
from agents.agent_tool_state import get_agent_tool_state_scope, peek_agent_tool_run_result
from agents.tool_context import ToolContext

from .._outcomes import AnyTool, value_of
from .._steps import is_own
from .._storable import check_storable
from .._values import same
from ..errors import Failed
from ..tools import Approval, Errors, Once, Retry, Tool
from ..views import Call, Repeat
from ._exchange import Exchange
from ._names import called_by, name_of
from ._outputs import has_schema, output_of, storable

_RULES = "_oncelog_rules"
# Where the SDK reads a call's arguments. An error with no other frame came before the tool's code.
_PARSERS = (__name__, "agents.tool", "agents.agent", "agents.mcp.util", "asyncio.tasks")
# What the provider runs itself. By name, since an older SDK lacks some.
_HOSTED = (
    "CodeInterpreterTool",
    "FileSearchTool",
    "HostedMCPTool",
    "ImageGenerationTool",
    "ProgrammaticToolCallingTool",
    "ToolSearchTool",
    "WebSearchTool",
)


@dataclass(frozen=True)
class Rules:
    tool: AnyTool
    failed: Errors = ()
    returns: Any = None


def rules(
    *,
    repeat: Repeat | None = None,
    probe: Callable[..., Any] | None = None,
    quiet_after_ms: int | None = None,
    retry: Retry | Literal[False] | None = None,
    failed: Errors = (),
    not_done: Errors = (),
    key_ttl_ms: int | None = None,
    approval: Approval = False,
    approval_ttl_ms: int | None = None,
    once: Once | None = None,
    returns: Any = None,
) -> Callable[[FunctionTool], FunctionTool]:
    """Gives a function tool the options of `oncelog.tool`. Put it above `@function_tool`.

    `failed` lists the errors that are the tool's final answer, which the model then reads.
    `returns` is the type of its output, which is then stored as JSON and built again from that.
    """
    kinds = failed if isinstance(failed, tuple) else (failed,)
    if not all(isinstance(kind, type) and issubclass(kind, Exception) for kind in kinds):
        raise TypeError("failed must be a subclass of Exception, or a tuple of them")
    if returns is not None:
        check_storable(returns)

    def decorate(tool: FunctionTool) -> FunctionTool:
        if not isinstance(tool, FunctionTool):
            raise TypeError("@rules takes a FunctionTool: put it above @function_tool")
        if returns is not None and has_schema(tool):
            raise TypeError(f"{tool.name} has an output schema, so it takes no `returns`")
        stated = Tool(
            _unbound,
            name=tool.name,
            repeat=repeat,
            probe=probe,
            quiet_after_ms=quiet_after_ms,
            retry=retry,
            not_done=not_done,
            key_ttl_ms=key_ttl_ms,
            approval=approval,
            approval_ttl_ms=approval_ttl_ms,
            once=once,
        )
        stated.unchecked = True
        tool = copy.copy(tool)
        setattr(tool, _RULES, Rules(stated, failed, returns))
        return tool

    return decorate


def _unbound(**_: Any) -> None:
    """Stands for the function, which each call supplies."""


def rules_of(tool: FunctionTool) -> Rules:
    return getattr(tool, _RULES, None) or Rules(Tool(_unbound, name=tool.name))


async def make_call(
    exchange: Exchange, id: str, tool: AnyTool
) -> tuple[Call, BaseException | None]:
    """Gives the closed call, or raises why it is still open."""
    call, error = await exchange.lease.api.get_call(exchange.run.id, id), None
    if call["next"] != "use_outcome":
        once = None if "once" in call else tool.once_for(call["input"])
        await exchange.calls.apply_rule(call, tool)
        call, error = await exchange.calls.wished(id, tool, once)
    if call["next"] != "use_outcome":
        value_of(exchange.run.id, call, error)
    return call, error


def guard(exchange: Exchange, tool: agents.Tool, config: RunConfig) -> agents.Tool:
    if isinstance(tool, FunctionTool):
        return _guard_function(exchange, tool, config)
    hosted = isinstance(tool, tuple(getattr(agents, name, ()) for name in _HOSTED))
    if not (hosted or (isinstance(tool, agents.ShellTool) and not tool.executor)):
        raise UserError(
            f"oncelog cannot guard a {type(tool).__name__}, and a replay would repeat its "
            "effects. Offer it as a function tool"
        )
    return tool


def _guard_function(exchange: Exchange, tool: FunctionTool, config: RunConfig) -> FunctionTool:
    stated = rules_of(tool)
    # The SDK turns errors and time-outs into text for the model, which would hide a doubt.
    inner = sdk.set_function_tool_failure_error_function(copy.copy(tool), None)
    inner.timeout_behavior = "raise_exception"

    async def invoke(context: ToolContext[Any], arguments: str) -> Any:
        context.run_config = config  # An agent that is used as a tool inherits it.
        wish = context.tool_call
        if wish is None or called_by(dict(wish)) != name_of(tool):  # Its intent has other rules.
            raise ModelBehaviorError(f"the model's call is not to the tool {name_of(tool)!r}")

        async def attempt(**input: Any) -> Any:
            changed = not same(input, json.loads(arguments or "{}"))
            try:
                output = await sdk.invoke_function_tool(
                    function_tool=inner,
                    context=context,
                    arguments=json.dumps(input) if changed else arguments,
                )
            except Exception as error:
                final = isinstance(error, stated.failed) or _bad_arguments(error)
                if not (final and is_own(error)):
                    raise
                text = await sdk.maybe_invoke_function_tool_failure_error_function(
                    function_tool=tool, context=context, error=error
                )
                raise Failed(str(error) if text is None else text) from error
            _check_finished(context)
            return storable(tool, wish, output, stated.returns)

        bound = copy.copy(stated.tool)
        bound.function = attempt
        async with exchange.calling():
            call, error = await make_call(exchange, exchange.call_for(wish), bound)
            if call["state"] == "failed" and not sdk.resolve_function_tool_failure_error_function(
                tool
            ):
                value_of(exchange.run.id, call, error)
            return output_of(tool, exchange.run.id, call, stated.returns)

    outer = copy.copy(inner)
    outer.on_invoke_tool, outer.timeout_seconds = invoke, None
    if has_schema(tool):  # What the log holds has been through it, and an error's text cannot.
        vars(outer)["_output_type_adapter"] = None
    return outer


def _bad_arguments(error: Exception) -> bool:
    frames = traceback.walk_tb(error.__traceback__)
    return isinstance(error, ModelBehaviorError) and all(
        frame.f_globals.get("__name__") in _PARSERS for frame, _ in frames
    )


def _check_finished(context: ToolContext[Any]) -> None:
    """An agent that is used as a tool also returns when it has only paused."""
    scope = get_agent_tool_state_scope(context)
    nested = context.tool_call and peek_agent_tool_run_result(context.tool_call, scope_id=scope)
    if nested and nested.interruptions:
        raise UserError(
            f"the agent behind {context.tool_name} paused for an approval, which oncelog cannot "
            "resume. Ask for approval of that tool as a whole, or use a hand-off"
        )
