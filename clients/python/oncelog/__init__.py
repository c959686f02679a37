"""Crash-safe tool calls and agent runs, on an oncelog server."""

from . import proofs, views
from ._local import local
from .agent import Compaction
from .client import AsyncClient, Client
from .errors import (
    Abandoned,
    ApiError,
    BadProof,
    CallError,
    Cancelled,
    Erased,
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
    Unauthorized,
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
    "BadProof",
    "CallError",
    "Cancelled",
    "Client",
    "Compaction",
    "Current",
    "Done",
    "Erased",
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
    "Unauthorized",
    "Unknown",
    "Unreachable",
    "Unstorable",
    "current",
    "local",
    "proofs",
    "tool",
    "views",
]
