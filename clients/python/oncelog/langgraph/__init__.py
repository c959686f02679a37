"""LangGraph on oncelog: a checkpointer, and a ToolNode whose calls do not repeat."""

from ._saver import OncelogSaver
from ._text import StreamText
from ._tool_node import ToolNode

__all__ = ["OncelogSaver", "StreamText", "ToolNode"]
