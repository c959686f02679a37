"""Where a program hears its run's cancel."""

from ._events import fresh_id, new_event
from ._lease import Lease
from ._steps import enclosing
from .errors import CancelRequested, passing_over
from .views import Call, Cancel, RunView


def _heard(lease: Lease, cancel: Cancel | None) -> CancelRequested:
    if not enclosing():
        lease.cleaning_up = True
    return CancelRequested(lease.run, cancel.get("reason") if cancel else None)


async def check_call(lease: Lease, call: Call) -> None:
    if call.get("cancel_requested"):
        cancel = lease.view.get("cancel")
        with passing_over("forbidden"):
            cancel = cancel or (await lease.api.get_run(lease.run)).get("cancel")
        raise _heard(lease, cancel)


def check_replayed_exchange(lease: Lease, view: RunView, step: str) -> None:
    if "cancel" in view and view["cancel"].get("step") == step:
        raise _heard(lease, view["cancel"])


async def check_exchange(lease: Lease, view: RunView, step: str) -> None:
    """Before a turn. An exchange has no call that could hold the cancel, so the log is told."""
    check_replayed_exchange(lease, view, step)
    if view["cursor"]["next"] == "cancel":
        with passing_over("wrong_state"):  # A step beside this one has just heard it.
            await lease.append(new_event(fresh_id("cancel"), "cancel.raised", step=step))
            raise _heard(lease, view["cancel"])
