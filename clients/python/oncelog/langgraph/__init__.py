"""LangGraph on oncelog: a checkpointer, and a ToolNode whose calls do not repeat."""

from ._saver import OncelogSaver
from ._tool_node import ToolNode

__all__ = ["OncelogSaver", "ToolNode"]
