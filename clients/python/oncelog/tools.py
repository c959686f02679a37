"""Tools, what their probes answer, and what both can see of their call."""

import copy
import functools
import inspect
import os
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, ParamSpec, Self, TypeVar, overload

from ._hints import Kept
from ._schema import input_schema_of
from ._signature import Returns, arguments_of, check_keywords, parameters_of, returns
from ._storable import check_storable
from ._values import given
from .errors import DURATION_MS_MAX, Failed, OncelogError
from .views import Content, Repeat

P = ParamSpec("P")
T = TypeVar("T")
Errors = type[Exception] | tuple[type[Exception], ...]
Once = str | Callable[..., str]
Approval = bool | Callable[..., bool | Awaitable[bool]]


def _check_duration(name: str, ms: object, least: int) -> None:
    if type(ms) is not int or not least <= ms <= DURATION_MS_MAX:
        raise ValueError(f"{name} must be an integer from {least} to {DURATION_MS_MAX}, not {ms!r}")


def _check_rule(rule: Callable[..., Any], function: Callable[..., Any], tool: str) -> None:
    if (taken := parameters_of(function)) is None:
        return
    for name, parameter in (parameters_of(rule) or {}).items():
        if name not in taken and parameter.default is parameter.empty:
            raise TypeError(f"the approval rule names {name!r}, which is no parameter of {tool}")


@dataclass(frozen=True)
class Retry:
    """Pauses that double from `first_ms` up to `max_ms`, for `for_ms` in all."""

    first_ms: int = 200
    max_ms: int = 60_000
    for_ms: int = 900_000

    def __post_init__(self) -> None:
        for name, ms in vars(self).items():
            _check_duration(name, ms, 1)
        if self.first_ms > self.max_ms:
            raise ValueError(f"first_ms must not exceed max_ms, which is {self.max_ms}")


@dataclass(frozen=True)
class Done:
    """A probe found the effect. A tool may return one too, to give the model `content`."""

    value: Any = None
    content: Content | None = None

    def to_json(self) -> dict[str, Any]:
        return given(answer="done", value=self.value, content=self.content)


@dataclass(frozen=True, kw_only=True)
class Absent:
    """A probe found no trace. `sealed` promises to refuse this attempt and all earlier ones."""

    sealed: bool = False

    def to_json(self) -> dict[str, Any]:
        return {"answer": "absent", "sealed": self.sealed}


@dataclass(frozen=True)
class Unknown:
    """A probe cannot tell."""

    def to_json(self) -> dict[str, Any]:
        return {"answer": "unknown"}


@dataclass(frozen=True, kw_only=True)
class Current:
    """The attempt that a tool is making, or that its probe is asked about."""

    run: str
    call: str
    key: str
    attempt: int
    env: Any
    _asked_to_stop: Callable[[], bool] = field(default=bool, repr=False, compare=False)

    @property
    def cancel_requested(self) -> bool:
        """Whether the run was asked to cancel, or was ended.

        A clean-up step sees only the end, and so does an attempt that began in doubt.
        """
        return self._asked_to_stop()

    @property
    def headers(self) -> dict[str, str]:
        return {"Idempotency-Key": self.key, "Oncelog-Attempt": str(self.attempt)}


CURRENT: ContextVar[Current] = ContextVar("oncelog.current")


def current() -> Current:
    try:
        return CURRENT.get()
    except LookupError:
        raise OncelogError(
            "oncelog.current() works only inside a tool or a probe that a run has called"
        ) from None


_returns = Kept(functools.partial(returns, answers=(Done, Failed)))


class Tool(Generic[P, T]):
    """A function with its rules. Calling it directly records nothing."""

    def __init__(
        self,
        function: Callable[P, T],
        *,
        name: str | None = None,
        repeat: Repeat | None = None,
        probe: Callable[..., Any] | None = None,
        quiet_after_ms: int | None = None,
        retry: Retry | Literal[False] | None = None,
        not_done: Errors = (),
        key_ttl_ms: int | None = None,
        approval: Approval = False,
        approval_ttl_ms: int | None = None,
        once: Once | None = None,
        edits: str | os.PathLike[str] | None = None,
        description: str | None = None,
        input_schema: dict[str, Any] | None = None,
    ) -> None:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("a tool cannot be a generator: it would be done before it had run")
        if repeat not in (None, "safe", "keyed", "unsafe"):
            raise ValueError(f"repeat must be 'safe', 'keyed' or 'unsafe', not {repeat!r}")
        if not (retry is None or retry is False or isinstance(retry, Retry)):
            raise TypeError(f"retry must be an oncelog.Retry or False, not {retry!r}")
        if quiet_after_ms is not None:
            _check_duration("quiet_after_ms", quiet_after_ms, 0)
            if probe is None:
                raise ValueError("quiet_after_ms needs a probe, whose Absent() it lets settle")
        self.not_done = tuple(not_done) if isinstance(not_done, tuple | list) else (not_done,)
        if not all(inspect.isclass(kind) and issubclass(kind, Exception) for kind in self.not_done):
            raise TypeError("not_done must be a subclass of Exception, or a tuple of them")
        self.name = name or str(getattr(function, "__name__", ""))
        if not self.name:
            raise TypeError(f"{function!r} has no name; use oncelog.tool(function, name=...)")
        functools.update_wrapper(self, function, updated=())
        self.function = function
        try:
            check_storable(self.returns().hint)
        except TypeError as error:
            raise TypeError(
                f"the result of {self.name} cannot be stored: {error}. "
                "Return JSON, a dataclass or a model of pydantic 2, and annotate that"
            ) from None
        self.repeat = repeat
        self.probe = probe
        self.quiet_after_ms = quiet_after_ms
        self.retry = retry
        self.key_ttl_ms = key_ttl_ms
        self.approval_rule = approval if callable(approval) else None
        self.approval = not self.approval_rule and bool(approval)
        if self.approval_rule:
            _check_rule(self.approval_rule, function, self.name)
        self.approval_ttl_ms = approval_ttl_ms
        self.once = once
        self.adopt = False
        self.again = False
        # An adapter's errors that suspend the tool, which its framework then begins again.
        self.pauses: tuple[type[Exception], ...] = ()
        # Set by an adapter, whose framework checks a model's arguments only inside the attempt.
        # The probe and the approval rule then get them by their own annotations.
        self.unchecked = False
        self.edits = edits
        self._description = description
        self._input_schema = input_schema

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self.function(*args, **kwargs)

    def using(self, *, once: Once | None = None, adopt: bool = False, again: bool = False) -> Self:
        """This tool with options for one call, whose keywords all belong to the tool.

        `again` means the call even if it equals a done step that this replay has not met.
        """
        other = copy.copy(self)
        other.once = self.once if once is None else once
        other.adopt = adopt
        other.again = again
        return other

    def once_for(self, arguments: dict[str, Any]) -> str | None:
        if self.once is None:
            return None
        once = self.once(**arguments) if callable(self.once) else self.once
        if not (isinstance(once, str) and once):
            raise TypeError(f"{self.name}: once must be a string that is not empty, not {once!r}")
        return once

    def rules(self) -> dict[str, Any]:
        """What the tool states, in an intent or in the agent's `tools`."""
        return given(
            repeat=self.repeat,
            key_ttl_ms=self.key_ttl_ms,
            approval=self.approval or None,
            approval_ttl_ms=self.approval_ttl_ms,
        )

    def check(self, arguments: Any) -> None:
        """Raises TypeError now for what would otherwise raise inside an attempt, as a doubt."""
        if not isinstance(arguments, dict):
            raise TypeError(f"{self.name}: the arguments must be an object")
        try:
            check_keywords(self.function, arguments)
        except TypeError as error:
            raise TypeError(f"{self.name}: {error}") from None

    def checked(self, input: Any) -> dict[str, Any]:
        """The arguments for a model's or an approver's input. Raises TypeError unless they fit."""
        self.check(input)
        try:
            return arguments_of(self.function, input, strict=True)
        except TypeError as error:
            raise TypeError(f"{self.name}: {error}") from None

    def returns(self) -> Returns:
        return _returns(self.function)

    def definition(self) -> dict[str, Any]:
        """The tool as an entry of the agent's `tools`."""
        return given(
            name=self.name,
            description=self._description or inspect.getdoc(self.function),
            input_schema=self._input_schema or input_schema_of(self.function),
            **self.rules(),
        )


class SubAgent(Tool[..., dict[str, Any]]):
    """A tool whose attempt is a child run. Its function gives the child's `content` and `agent`."""


def sub_agent(
    name: str,
    description: str,
    *,
    agent: dict[str, Any] | None = None,
    approval: Approval = False,
    approval_ttl_ms: int | None = None,
    once: Once | None = None,
) -> SubAgent:
    """A tool that hands its argument `task` to a child run, and gets that run's last word."""

    def start(task: str) -> dict[str, Any]:
        return {"content": task, "agent": agent}

    return SubAgent(
        start,
        name=name,
        description=description,
        approval=approval,
        approval_ttl_ms=approval_ttl_ms,
        once=once,
    )


def as_tool(function: Callable[..., Any]) -> Tool[..., Any]:
    return function if isinstance(function, Tool) else Tool(function)


@overload
def tool(
    function: Callable[P, T],
    /,
    *,
    name: str | None = None,
    repeat: Repeat | None = None,
    probe: Callable[..., Any] | None = None,
    quiet_after_ms: int | None = None,
    retry: Retry | Literal[False] | None = None,
    not_done: Errors = (),
    key_ttl_ms: int | None = None,
    approval: Approval = False,
    approval_ttl_ms: int | None = None,
    once: Once | None = None,
    edits: str | os.PathLike[str] | None = None,
    description: str | None = None,
    input_schema: dict[str, Any] | None = None,
) -> Tool[P, T]: ...


@overload
def tool(
    *,
    name: str | None = None,
    repeat: Repeat | None = None,
    probe: Callable[..., Any] | None = None,
    quiet_after_ms: int | None = None,
    retry: Retry | Literal[False] | None = None,
    not_done: Errors = (),
    key_ttl_ms: int | None = None,
    approval: Approval = False,
    approval_ttl_ms: int | None = None,
    once: Once | None = None,
    edits: str | os.PathLike[str] | None = None,
    description: str | None = None,
    input_schema: dict[str, Any] | None = None,
) -> Callable[[Callable[P, T]], Tool[P, T]]: ...


def tool(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Makes a function a tool.

    `probe` gets the tool's arguments, and returns Done, Absent, Failed or Unknown.
    `quiet_after_ms` promises that no attempt takes effect later than that after its doubt began.
    `retry` is a policy for further attempts, or False for none. `not_done` lists the errors that
    prove that the request never left. `once` gets the arguments as JSON, and returns the string
    that names the action. `approval` may be a function of the arguments that it names, which says
    whether a person must approve this call. `edits` is a directory to checkpoint first.
    """
    if function is None:
        return lambda function: Tool(function, **options)
    return Tool(function, **options)
