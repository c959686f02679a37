"""What the client raises."""

import contextlib
import math
import shlex
from collections.abc import Iterator
from typing import Any

from ._content import text_of
from .views import Call, RunOutcome

# The longest time that the server takes: 100 years.
DURATION_MS_MAX = 36_500 * 86_400_000


class OncelogError(Exception):
    """The base of every error here."""


class Unreachable(OncelogError):
    """Resends ran out of time. The request may or may not have been carried out."""


class ApiError(OncelogError):
    """The server refused a request. `problem` is its whole answer."""

    def __init__(self, problem: dict[str, Any]) -> None:
        super().__init__(problem)
        self.problem = problem
        self.status: int = problem["status"]
        self.code: str = problem["code"]

    def __str__(self) -> str:
        return f"{self.code}: {self.problem.get('detail', '')}"


class Fenced(ApiError):
    """This worker's lease has ended, so it may start nothing more."""


class LeaseHeld(ApiError):
    """Another worker has the run. `problem["retry_after_ms"]` is what is left of its lease."""


class RunEnded(ApiError):
    """The run has ended, and takes no new step. Its worker stops, as a fenced one does."""

    @property
    def outcome(self) -> RunOutcome | None:
        """None if the refusal does not say."""
        return self.problem.get("outcome")

    @property
    def reason(self) -> str | None:
        return self.problem.get("reason")


class RunFailed(RunEnded):
    """The run whose result was asked for has ended as `failed`."""


class RunCancelled(RunEnded):
    """The run whose result was asked for has ended as `cancelled`."""


class Erased(ApiError):
    """The run was erased. Its worker stops, as a fenced one does."""


class Unauthorized(ApiError):
    """The token is missing, wrong or revoked. A worker stops, as a fenced one does."""


class OverBudget(ApiError):
    """A budget of the run or of an ancestor is spent. The run can go on once it is raised."""


class DuplicateTask(ApiError):
    """The run has had this task. `problem["task"]` names the first."""


class NotWorthIt(ApiError):
    """The task's cost exceeds its value."""


class CursorConflict(ApiError):
    """Another reader has moved the consumer. `problem["cursor"]` is where it stands."""


class CursorLost(ApiError):
    """The cursor lies in a part of the feed that a repair or a restore lost."""


class NoSuchConsumer(ApiError):
    """No place is saved under that name."""


class SearchOff(ApiError):
    """The server keeps no index, which search, statistics and the order `recent` need."""


class Waiting(OncelogError):
    """The run cannot go on yet. Leave it: a later replay goes on from here."""


class TimedOut(OncelogError):
    """No signal came by a wait's deadline, or a run did not end while its result was awaited."""


class CancelRequested(OncelogError):
    """The run is asked to stop. Later steps still run: clean up, and let this error leave."""

    def __init__(self, run: str, reason: str | None) -> None:
        super().__init__(run, reason)
        self.run = run
        self.reason = reason

    def __str__(self) -> str:
        return f"run {self.run!r} was asked to cancel" + (f": {self.reason}" if self.reason else "")


class ReplayFailed(OncelogError):
    """A handler does not meet a run's steps as they are stored. `problems` says where."""

    def __init__(self, run: str, problems: list[str]) -> None:
        super().__init__(run, problems)
        self.run = run
        self.problems = problems

    def __str__(self) -> str:
        return "\n- ".join([f"run {self.run!r} does not replay on this code:", *self.problems])


class BadProof(OncelogError):
    """A head, a proof or an export does not show what it claims."""


class StepChanged(OncelogError):
    """A step's name came back with another tool, other arguments or other content."""


class StepRepeated(OncelogError):
    """A step's name was used again after it had returned. `value` is what it returned."""

    def __init__(self, run: str, step: str, value: Any) -> None:
        super().__init__(run, step, None)
        self.run = run
        self.step = step
        self.value = value

    def __str__(self) -> str:
        return (
            f"step {self.step!r} of run {self.run!r} has already returned, and would only give "
            "that result again. Give each step a name of its own: in a loop, put the round in it"
        )


class Unstorable(OncelogError):
    """A value is not JSON, or is past the server's limits."""


class TooManyTurns(OncelogError):
    """The agent loop used up `max_turns`. Calling it again goes on from there."""


class ModelFailed(OncelogError):
    """Several responses in a row ended with an error. Calling the loop again goes on."""


class Sealed(OncelogError):
    """A Guard has told a probe that this attempt did not happen, so it never may."""


class Failed(OncelogError):
    """A tool's final answer for this key. Raise it in a tool or a probe; a replay raises it too."""

    def __init__(self, message: str, value: Any = None) -> None:
        super().__init__(message)
        self.value = value
        # The call that failed. Set only where the error came from the log.
        self.call: Call | None = None


class Inconclusive(OncelogError):
    """An attempt ended with no final answer. The next is at least `retry_after_ms` away."""

    def __init__(self, message: str = "", retry_after_ms: float | None = None) -> None:
        super().__init__(message)
        if retry_after_ms is not None:
            retry_after_ms = math.ceil(min(max(retry_after_ms, 0), DURATION_MS_MAX))
        self.retry_after_ms: int | None = retry_after_ms


class NotDone(Inconclusive):
    """Raise it in a tool whose request was turned away, and had no effect."""


class Unclear(Inconclusive):
    """A request may have taken effect. `status` is that of its reply, if it got one."""

    def __init__(
        self, message: str, retry_after_ms: float | None = None, *, status: int | None = None
    ) -> None:
        super().__init__(message, retry_after_ms)
        self.status = status


def settle_command(run: str, call: Call, outcome: str, *options: str) -> str:
    names = [run, call["call"], outcome]
    like_option = any(name.startswith("-") or name == "++" for name in names)
    flags = [*options, "--by", "id"] if call["call"].isdecimal() else options
    words = [*flags, "--", *names] if like_option else [*names, *flags]
    return shlex.join(["oncelog", "settle", *words])


def _findings(call: Call) -> str:
    """What the log knows of an open call, each on a line of its own."""
    lines = [f"Its last error: {text_of(call['error'])}"] if "error" in call else []
    if probe := call.get("probe"):
        reason = f": {probe['reason']}" if "reason" in probe else ""
        lines.append(f"Its probe answered {probe['answer']}{reason}")
    if call.get("gave_up"):
        lines.append("Its retries have run out")
    return "".join(f"\n  {line}" for line in lines)


class CallError(OncelogError):
    """A call has no result to return. `call` is its view."""

    _why = ""

    def __init__(self, run: str, call: Call) -> None:
        super().__init__(run, call)
        self.run = run
        self.call = call

    def __str__(self) -> str:
        return f"call {self.call['call']!r} ({self.call['tool']}) of run {self.run!r} {self._why}"


class Cancelled(CallError):
    """The call never ran and never will."""

    _why = "was cancelled, and never ran"

    def __str__(self) -> str:
        return super().__str__() + (f": {self.call['reason']}" if "reason" in self.call else "")


class AwaitingApproval(CallError, Waiting):
    """A person has yet to approve, change or refuse the call."""

    _why = "awaits approval"

    def __str__(self) -> str:
        text = super().__str__()
        if self.call.get("unfit"):
            text += (
                ", since its tool does not take its input. Change the input, refuse the call, or "
                "approve it again once the code takes it"
            )
        elif self.call.get("skipped_twin"):
            text += (
                f", since it equals the done step {self.call.get('twin')!r}, which this replay has "
                "skipped. If that step was renamed, give it its old name back, and refuse this "
                "call. If the repeat is meant, approve it, and write `tool.using(again=True)` for "
                "later ones"
            )
        return text + _findings(self.call)


class Asleep(CallError, Waiting):
    """The step sleeps. A pool is offered the run when it wakes."""

    _why = "sleeps until"

    def __str__(self) -> str:
        return f"{super().__str__()} {self.call['wait']['until']}"


class AwaitingSignal(CallError, Waiting):
    """The step waits for a signal. A pool is offered the run when that or the deadline comes."""

    _why = "waits for the signal"

    def __str__(self) -> str:
        wait = self.call["wait"]
        until = f" until {wait['until']}" if "until" in wait else ""
        return f"{super().__str__()} {wait['signal']!r}{until}"


class RetryLater(CallError, Waiting):
    """The call's next attempt is not due yet. A pool is offered the run when it is."""

    _why = "waits until"

    def __str__(self) -> str:
        due = self.call["retry_at"] if self.call["next"] == "wait_retry" else self.call["quiet_at"]
        return f"{super().__str__()} {due}{_findings(self.call)}"


class OnceTaken(CallError, Waiting):
    """Another call owns this one's `once` string, and has no result yet."""

    _why = "waits for the call that owns its once string"


class ChildRunning(CallError, Waiting):
    """The call's sub-agent, `call["child"]`, has not ended."""

    _why = "waits for its child"


class Abandoned(CallError):
    """Someone chose to go on without knowing whether the call happened."""

    _why = "was abandoned: it may have happened"


class StillRunning(CallError):
    """Another thread or task of this worker has the call under way."""

    _why = "is already running; give each step a name of its own"


class InDoubt(CallError):
    """The call may have happened, and no probe could tell."""

    @property
    def command(self) -> str:
        """The shell command that settles the call, once OUTCOME is filled in."""
        return settle_command(
            self.run, self.call, "OUTCOME", "--attempt", str(self.call["attempt"])
        )

    def __str__(self) -> str:
        harmless = self.call["next"] in ("call_again", "wait_retry")
        again = " A repeat is harmless, so you may also call it again." if harmless else ""
        return (
            f"{super().__str__()}may have happened. Find out, then run `{self.command}` with done, "
            f"failed, not_done or abandoned.{again}{_findings(self.call)}"
        )


@contextlib.contextmanager
def passing_over(*codes: str) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.code not in codes:
            raise


def refusal(status: int, code: str, detail: str, /, **members: Any) -> ApiError:
    kinds = {
        "cursor_conflict": CursorConflict,
        "cursor_lost": CursorLost,
        "duplicate_task": DuplicateTask,
        "erased": Erased,
        "fenced": RunEnded if "outcome" in members else Fenced,
        "lease_held": LeaseHeld,
        "no_such_consumer": NoSuchConsumer,
        "not_worth_it": NotWorthIt,
        "over_budget": OverBudget,
        "run_ended": RunEnded,
        "search_off": SearchOff,
        "unauthorized": Unauthorized,
    }
    problem = {**members, "status": status, "code": code, "detail": detail}
    return kinds.get(code, ApiError)(problem)
