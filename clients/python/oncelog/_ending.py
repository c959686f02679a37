"""How a worker ends its run, or leaves it."""

from typing import Any

from ._calls import Calls
from ._events import new_event
from ._lease import LOSSES, Lease
from ._masking import describe
from ._transport import logger
from ._values import given
from .errors import (
    ApiError,
    CancelRequested,
    InDoubt,
    OncelogError,
    OverBudget,
    TooManyTurns,
    Waiting,
    passing_over,
    refusal,
    settle_command,
)

# The errors that the log knows of: it offers the run again once their cause is gone.
PAUSES = (Waiting, OverBudget, InDoubt)
_WANTS_THE_LOOP = ("call_model", "wait_model", "run_tools")


def is_own_cancel(error: BaseException | None, run: str) -> bool:
    return isinstance(error, CancelRequested) and error.run == run


async def end(lease: Lease, calls: Calls, **data: Any) -> None:
    if lease.epoch is None:
        return
    await calls.pay_debts(lease.api)
    try:
        await lease.append(new_event("run:ended", "run.ended", **given(**data)))
    except ApiError as error:
        if "open_call" in error.problem:
            raise await _with_way_out(lease, error) from None
        raise
    lease.note_end(data["outcome"])


async def _with_way_out(lease: Lease, error: ApiError) -> ApiError:
    with passing_over("forbidden"):
        call = await lease.api.get_call(lease.run, error.problem["open_call"])
        if call["state"] in ("intended", "awaiting_approval"):
            detail = (
                f"run {lease.run!r} cannot complete, since its step {call['call']!r} "
                f"({call['tool']}) is {call['state']}. If the program no longer has that step, "
                f"run `{settle_command(lease.run, call, 'cancelled')}`"
            )
            return refusal(error.status, error.code, detail, **error.problem)
    return error


async def leave(lease: Lease, calls: Calls, error: BaseException | None) -> None:
    """Gives the lease back. `error` is what has left the handler or the `with` block."""
    failure = None if isinstance(error, PAUSES) else error
    try:
        if isinstance(error, CancelRequested) and is_own_cancel(error, lease.run):
            failure = await _end_cancelled(lease, calls, error)
        await calls.pay_debts(lease.hurried if error else lease.api)
    except OncelogError as unpaid:
        logger.warning("run %r is left with a call in doubt: %s", lease.run, unpaid)
    finally:
        lease.stop_renewing()
    if lease.pool and error and not isinstance(error, Exception):
        return  # Released between two steps, the run would never be offered again.
    try:
        why, park = await _parting_word(lease, failure) if lease.pool else (None, False)
        returned = bool(lease.pool) and error is None and why is None
        await lease.release(lease.hurried, error=why, park=park, returned=returned)
    except LOSSES:
        if not error:
            raise


async def _end_cancelled(lease: Lease, calls: Calls, cancel: CancelRequested) -> Exception | None:
    """Gives what went wrong, so that a pool's run is offered again."""
    try:
        # The run is offered again once its doubt or its child has an outcome.
        with passing_over("calls_open"):
            await end(lease, calls, outcome="cancelled", reason=cancel.reason)
    except OncelogError as failure:
        logger.warning("run %r could not be ended as cancelled: %s", lease.run, failure)
        return failure
    return None


async def _parting_word(lease: Lease, failure: BaseException | None) -> tuple[str | None, bool]:
    """Why a pool's handler failed, if it did, and whether to park the run."""
    if isinstance(failure, TooManyTurns):
        return describe(failure), True
    if lease.out_of_turns and lease.epoch:
        try:
            park = (await lease.hurried.get_run(lease.run))["cursor"]["next"] in _WANTS_THE_LOOP
        except OncelogError:
            park = True
        if park:
            return describe(lease.out_of_turns), True
    return None if failure is None else describe(failure), False
