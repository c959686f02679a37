"""From what a tool did to what the log is told, and from a call's view to its result."""

import dataclasses
import inspect
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any, TypeAlias, TypeVar

from ._content import text_of
from ._dump import dump
from ._masking import ERROR_CHARS_MAX, describe, mask
from ._steps import Scope
from ._values import given, is_marker, marker, unless_marker
from .errors import (
    Abandoned,
    ApiError,
    Asleep,
    AwaitingApproval,
    AwaitingSignal,
    Cancelled,
    ChildRunning,
    Failed,
    Inconclusive,
    InDoubt,
    NotDone,
    OncelogError,
    OnceTaken,
    RetryLater,
    StillRunning,
    Unstorable,
    Waiting,
    settle_command,
)
from .tools import Done, Tool
from .views import Call

T = TypeVar("T")
AnyTool: TypeAlias = "Tool[..., Any]"


def refused_as_unstorable(error: Exception) -> bool:
    refused = isinstance(error, ApiError) and error.code in ("invalid", "too_large")
    return refused or isinstance(error, Unstorable)


def failure(failed: Failed) -> dict[str, Any]:
    return given(content=mask(str(failed)), value=failed.value)


def success(returned: Any, for_model: bool) -> dict[str, Any]:
    if isinstance(returned, Done):
        return given(value=returned.value, content=returned.content)
    return (
        {"content": returned} if for_model and isinstance(returned, str) else given(value=returned)
    )


def late_answer(
    future: "Future[Any]", scope: Scope, for_model: bool
) -> tuple[str, dict[str, Any]] | None:
    """Waits for a tool that was given up on. Only its own final answer ends the doubt."""
    error = future.exception()
    answer = future.result() if error is None else error
    if isinstance(answer, Failed):
        return None if scope.is_inner(answer) else ("failed", failure(answer))
    if inspect.iscoroutine(answer):
        answer.close()  # The rest of the tool, which nobody will run now.
    if error is not None or inspect.isawaitable(answer):
        return None
    return "done", success(answer, for_model)


def verdict(error: BaseException, tool: AnyTool, scope: Scope) -> tuple[str, dict[str, Any]]:
    """The outcome and the result of an attempt whose tool raised."""
    if isinstance(error, Failed) and not scope.is_inner(error):
        return "failed", failure(error)
    never_left = isinstance(error, (NotDone, *tool.not_done)) and scope.may_prove(error)
    again = never_left or scope.gives_way(error) or isinstance(error, tool.pauses)
    return "not_done" if again else "unknown", {"content": describe(error)}


def retry_after(
    error: BaseException | None, tool: AnyTool, scope: Scope, *, auto: bool
) -> dict[str, Any]:
    """What a result with no outcome asks of the server. A pause or an interruption asks nothing."""
    if not isinstance(error, Exception) or scope.gives_way(error) or isinstance(error, tool.pauses):
        return {}
    wish: dict[str, Any] = {}
    if tool.retry:
        wish["retry"] = dataclasses.asdict(tool.retry)
    elif tool.retry is None and auto:
        wish["retry"] = "auto"
    if isinstance(error, NotDone) and scope.may_prove(error):
        wish["retry_after_ms"] = error.retry_after_ms or 0
    elif isinstance(error, Inconclusive) and error.retry_after_ms:
        wish["retry_after_ms"] = error.retry_after_ms
    return wish


def stand_in(result: dict[str, Any], why: Exception) -> dict[str, Any]:
    """For a result that cannot be stored. A short text, such as a failure's message, stays."""
    text = result.get("content")
    short = isinstance(text, str) and len(text) <= ERROR_CHARS_MAX
    return given(value=marker(str(why)[:ERROR_CHARS_MAX]), content=text if short else None)


def snapshot(result: dict[str, Any]) -> dict[str, Any]:
    """A copy in JSON, so that a later resend is the same whatever becomes of the tool's objects."""
    try:
        copy: dict[str, Any] = dump(result, "it")
    except Unstorable as unstorable:
        return stand_in(result, unstorable)
    return copy


async def store(send: Callable[[dict[str, Any]], Awaitable[T]], result: dict[str, Any]) -> T:
    """Sends a result, or else a marker for it: the outcome must be recorded either way."""
    try:
        return await send(result)
    except OncelogError as error:
        if not refused_as_unstorable(error):
            raise
        return await send(stand_in(result, error))


def wait_of(run: str, call: Call) -> Waiting | None:
    """Why the call is in someone else's hands, if it is."""
    match call["next"]:
        case "approve":
            return AwaitingApproval(run, call)
        case "wait_child":
            return ChildRunning(run, call)
        case "wait_once":
            return OnceTaken(run, call)
        case "wait_time":
            return Asleep(run, call)
        case "wait_signal":
            return AwaitingSignal(run, call)
    return None


def value_of(run: str, call: Call, cause: BaseException | None = None) -> Any:
    """What a call returns or raises. It comes from the view, so that a replay is no different."""
    if call["next"] == "use_outcome":
        return _outcome_of(run, call, cause)
    if wait := wait_of(run, call):
        raise wait from cause
    match call["next"]:
        case "settle" | "call_again":
            raise InDoubt(run, call) from cause
        case "wait_tool":
            raise StillRunning(run, call) from cause
        case "wait_retry" if call["state"] == "maybe_done":
            raise InDoubt(run, call) from cause
        case "wait_retry":
            raise cause or RetryLater(run, call)
    raise cause or OncelogError(f"call {call['call']!r} is {call['state']}, and was not permitted")


def supply(run: str, call: Call) -> str:
    """The sentence that ends the error of a done call whose value is lost."""
    return f". Supply it with `{settle_command(run, call, 'done', '--value', 'JSON')}`"


def _outcome_of(run: str, call: Call, cause: BaseException | None) -> Any:
    match call["state"]:
        case "done" if not is_marker(call.get("value")):
            return call.get("value")
        case "done":
            return unless_marker(call.get("value"), f"call {call['call']!r}", supply(run, call))
        case "failed":
            message = text_of(call.get("content", "")) or call.get("reason", "the tool failed")
            failed = Failed(message, call.get("value"))
            failed.call = call
            raise failed from cause
        case "cancelled":
            raise Cancelled(run, call) from cause
    raise Abandoned(run, call) from cause
