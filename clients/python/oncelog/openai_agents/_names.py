"""What a tool is called in the log: NAMESPACE.NAME, as in the server's own formats."""

from collections.abc import Mapping, Sequence
from typing import Any

from agents import FunctionTool, Handoff, UserError


def _joined(namespace: str | None, name: str) -> str:
    return name if namespace in (None, "", "functions", name) else f"{namespace}.{name}"


def called_by(item: Mapping[str, Any]) -> str:
    """The tool that a model's `function_call` asks for."""
    return _joined(item.get("namespace"), item["name"])


def name_of(tool: FunctionTool) -> str:
    return _joined(_qualified(tool).removesuffix(tool.name).removesuffix("."), tool.name)


def _qualified(tool: FunctionTool) -> str:
    return getattr(tool, "qualified_name", tool.name)  # The SDK has namespaces from 0.11.


def check_distinct(tools: Sequence[FunctionTool], handoffs: Sequence[Handoff]) -> None:
    """Tools that the SDK tells apart must not share a name in the log, and with it rules."""
    known = {to.tool_name: (to.tool_name, False) for to in handoffs}
    for tool in tools:
        identity = _qualified(tool), getattr(tool, "defer_loading", False)
        if known.setdefault(name_of(tool), identity) != identity:
            raise UserError(f"two tools would be {name_of(tool)!r} in the log. Rename one of them")
