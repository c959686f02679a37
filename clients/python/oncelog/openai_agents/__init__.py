"""Runs an agent of the OpenAI Agents SDK so that a crash repeats none of its tools' effects."""

from ._runner import DurableRunner
from ._tools import rules

__all__ = ["DurableRunner", "rules"]
