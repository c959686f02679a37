"""A tool's output as the log stores it, and as the SDK gets it back."""

import contextlib
import json
from typing import Any

from agents import FunctionTool, ItemHelpers
from openai.types.responses import ResponseFunctionToolCall

from .._content import text_of
from .._dump import dump
from .._outcomes import value_of
from .._signature import result_of
from .._values import as_stored, encode
from ..errors import Failed, Unstorable
from ..tools import Done
from ..views import Call

_WORDS = {
    "failed": "This call failed.",
    "cancelled": "This call was cancelled, and never ran.",
    "abandoned": "This call may or may not have happened. Nobody could find out.",
}


def has_schema(tool: FunctionTool) -> bool:
    """Whether the model must read a JSON object. The SDK has such tools from 0.19."""
    return getattr(tool, "output_json_schema", None) is not None


def storable(tool: FunctionTool, wish: ResponseFunctionToolCall, output: Any, returns: Any) -> Any:
    """JSON that gives the model what `output` would, or else the text that it would read."""
    if isinstance(output, Done | Failed):
        return output
    if returns is not None and output is not None:
        with contextlib.suppress(Unstorable):
            return Done(dump(output, "the output"))
    read = _read(tool, wish, output)
    if not isinstance(read, str):
        parts = [part | {"type": part["type"].removeprefix("input_")} for part in read]
        return parts if isinstance(output, list | tuple) else parts[0]
    if output is not None and not isinstance(output, str):
        with contextlib.suppress(Unstorable):
            if _read(tool, wish, as_stored(output, "the output")) == read:
                return json.loads(read) if has_schema(tool) else output
    return read


def _read(tool: FunctionTool, wish: ResponseFunctionToolCall, output: Any) -> Any:
    schema: dict[str, Any] = {}
    if has_schema(tool):
        schema["output_json_schema"] = vars(tool)["output_json_schema"]
        schema["output_type_adapter"] = vars(tool)["_output_type_adapter"]
    return ItemHelpers.tool_call_output_item(wish, output, **schema)["output"]


def output_of(tool: FunctionTool, run: str, call: Call, returns: Any) -> Any:
    """What the SDK gets for a closed call. It comes from the view, so a replay is no different."""
    if "content" in call:
        output = text_of(call["content"])
    elif call["state"] != "done":
        output = f"{_WORDS[call['state']]} {call.get('reason', '')}".strip()
    elif (output := value_of(run, call)) is None:
        output = "This call is done."
    elif returns is not None:
        output = result_of(returns, output)
    return _as_object(output, done=call["state"] == "done") if has_schema(tool) else output


def _as_object(output: Any, *, done: bool) -> Any:
    if not done:
        return encode({"error": output}).decode()
    with contextlib.suppress(ValueError):
        if isinstance(json.loads(output) if isinstance(output, str) else output, dict):
            return output
    return {"result": output}
