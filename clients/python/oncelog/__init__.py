"""Crash-safe tool calls and agent runs, on an oncelog server."""

from . import views
from ._local import local
from .agent import Compaction
from .client import AsyncClient, Client
from .errors import (
    Abandoned,
    ApiError,
    CallError,
    Cancelled,
    Failed,
    Fenced,
    InDoubt,
    LeaseHeld,
    OncelogError,
    RunEnded,
    Sealed,
    StepChanged,
    StillRunning,
    TooManyTurns,
    Unreachable,
    Unstorable,
)
from .guard import AsyncGuard, Guard
from .run import AsyncRun, Run
from .tools import Absent, Current, Done, Tool, Unknown, current, tool

__all__ = [
    "Abandoned",
    "Absent",
    "ApiError",
    "AsyncClient",
    "AsyncGuard",
    "AsyncRun",
    "CallError",
    "Cancelled",
    "Client",
    "Compaction",
    "Current",
    "Done",
    "Failed",
    "Fenced",
    "Guard",
    "InDoubt",
    "LeaseHeld",
    "OncelogError",
    "Run",
    "RunEnded",
    "Sealed",
    "StepChanged",
    "StillRunning",
    "TooManyTurns",
    "Tool",
    "Unknown",
    "Unreachable",
    "Unstorable",
    "current",
    "local",
    "tool",
    "views",
]
