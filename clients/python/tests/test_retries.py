"""A call whose tool is down or turns it away."""

import signal
import subprocess
import sys
import threading

import pytest
from harness import PATIENCE, ended, environment, offer, wait_for, working
from models import Model, ask

import oncelog
from oncelog import NotDone, Retry

pytestmark = pytest.mark.usefixtures("short_claims")
QUICK = Retry(first_ms=1, max_ms=4)


def flaky(*errors, name="pay", **options):
    """A tool that raises these in turn, and then works. `tries` has its attempts."""

    def pay():
        tool.tries.append(oncelog.current())
        if len(tool.tries) <= len(errors):
            raise errors[len(tool.tries) - 1]
        return "Paid"

    tool = oncelog.tool(pay, name=name, **options)
    tool.tries = []
    return tool


def results(log, run_id):
    return [event["data"] for event in log.events(run_id, type="tool.result")]


def test_a_policy_outlasts_max_attempts_with_one_key(log, run_id):
    pay = flaky(*[TimeoutError(), NotDone("429")] * 6, repeat="keyed", retry=QUICK)
    with log.run(run_id) as run:
        assert run.call("pay", pay) == "Paid"
    assert [each.attempt for each in pay.tries] == list(range(1, 14))
    assert len({each.key for each in pay.tries}) == 1
    unknown, not_done = results(log, run_id)[:2]
    assert unknown["retry"] == {"first_ms": 1, "max_ms": 4, "for_ms": 900_000}
    assert ("retry_after_ms" in unknown, not_done["retry_after_ms"]) == (False, 0)


def test_a_policy_does_not_repeat_an_unsafe_doubt(log, run_id):
    pay = flaky(NotDone(), TimeoutError("slow"), retry=QUICK)
    with log.run(run_id) as run, pytest.raises(oncelog.InDoubt, match="TimeoutError: slow"):
        run.call("pay", pay)
    assert len(pay.tries) == 2


def test_with_no_policy_it_makes_one_attempt_and_the_next_call_waits(log, run_id):
    pay = flaky(NotDone("429", retry_after_ms=300), TimeoutError(), repeat="keyed")
    with log.run(run_id) as run:
        with pytest.raises(NotDone):
            run.call("pay", pay)
        due = log.get_call(run_id, "pay")["retry_at"]
        with pytest.raises(oncelog.InDoubt):
            run.call("pay", pay)
    assert list(log.events(run_id, type="tool.call"))[1]["at"] >= due
    assert ["retry" in each for each in results(log, run_id)] == [False, False]


@pytest.mark.parametrize(
    ("error", "raised"),
    [(NotDone("busy", 60_000), oncelog.AwaitingApproval), (OSError("busy"), oncelog.InDoubt)],
)
def test_when_retries_run_out_a_person_is_told_why(log, run_id, error, raised):
    pay = flaky(*[error] * 100, repeat="keyed", retry=Retry(20, 20, 50))
    with log.run(run_id) as run:
        with pytest.raises(raised, match=r"(?s)busy.*retries have run out") as caught:
            run.call("pay", pay)
        assert caught.value.__cause__ is error
        with pytest.raises(raised, match=r"(?s)busy.*retries have run out"):
            run.call("pay", pay)


def test_an_inner_steps_not_done_leaves_the_outer_call_in_doubt(log, run_id):
    with log.run(run_id) as run, pytest.raises(oncelog.InDoubt):
        run.call("outer", lambda: run.call("inner", flaky(NotDone())))
    assert [call["state"] for call in log.calls(run_id)] == ["maybe_done", "intended"]
    assert "retry_after_ms" not in results(log, run_id)[1]


def test_a_wait_ends_when_a_person_settles_the_call(log, reader, run_id, monkeypatch):
    monkeypatch.setattr(oncelog._waits, "_NAP_MS", 20)

    def cancel():
        wait_for(lambda: [call for call in reader.calls(run_id) if call["next"] == "wait_retry"])
        reader.settle(run_id, "pay", "cancelled", attempt=1)

    with log.run(run_id, ttl_ms=5000) as run:
        (person := threading.Thread(target=cancel)).start()
        with pytest.raises(oncelog.Cancelled):
            run.call("pay", flaky(NotDone("", 600_000), retry=Retry()))
        person.join()


def handling(step):
    """A handler that ends its run after `step`, and the errors that left it."""

    def handle(run):
        try:
            step(run)
        except Exception as error:
            left.append(type(error))
            raise
        run.end()

    left = []
    return handle, left


STEPS = {
    "call": lambda run, tool: run.call("pay", tool),
    "agent": lambda run, tool: ask(
        run, lambda body: Model("Done" if "tool_result" in str(body) else [("pay", {})])(body), tool
    ),
}


@pytest.mark.parametrize("step", STEPS)
def test_a_pool_sleeps_through_a_short_wait_and_leaves_for_a_long_one(
    log, run_id, step, monkeypatch
):
    monkeypatch.setattr(oncelog._waits, "_IN_PLACE_MS", 200)  # The longest first pause.
    pay = flaky(TimeoutError(), NotDone("429", 1500), repeat="keyed")
    handle, left = handling(lambda run: STEPS[step](run, pay))
    with working(log, run_id, handle):
        offer(log, run_id)
        ended(log, run_id)
    assert (len(pay.tries), left) == (3, [oncelog.RetryLater])
    assert [each.get("retry") for each in results(log, run_id)] == ["auto", "auto", None]
    assert not any("error" in event["data"] for event in log.events(run_id, type="lease.ended"))


@pytest.mark.parametrize("options", [{"repeat": "safe"}, {"repeat": "keyed", "retry": False}])
def test_with_no_retry_set_a_pool_makes_one_attempt_in_a_pass(log, run_id, options):
    pay = flaky(TimeoutError(), **options)
    handle, left = handling(lambda run: run.call("pay", pay))
    with working(log, run_id, handle):
        offer(log, run_id)
        ended(log, run_id)
    assert (len(pay.tries), left) == (2, [oncelog.InDoubt])


def test_in_a_pool_a_step_inside_a_tool_waits_in_place(log, run_id):
    inner, outer = flaky(NotDone("429", 1100)), []
    handle, left = handling(
        lambda run: run.call("outer", lambda: outer.append(1) or run.call("inner", inner))
    )
    with working(log, run_id, handle):
        offer(log, run_id)
        ended(log, run_id)
    assert (outer, len(inner.tries), left) == ([1], 2, [])


def test_the_agent_loop_finishes_the_other_calls_before_it_raises_a_doubt(log, run_id):
    pay = flaky(NotDone(), TimeoutError(), repeat="keyed")
    mail = flaky(error := OSError(), name="mail")
    with log.run(run_id) as run, pytest.raises(oncelog.InDoubt) as doubt:
        ask(run, Model([("mail", {}), ("pay", {})]), mail, pay)
    assert doubt.value.__cause__ is error
    assert [call["state"] for call in log.calls(run_id)] == ["maybe_done", "done"]


@pytest.mark.parametrize(
    ("error", "options", "raised"),
    [
        (TimeoutError(), {"repeat": "keyed", "retry": False}, oncelog.InDoubt),
        (NotDone("429", 5000), {"retry": False}, NotDone),
        (ConnectionRefusedError(), {"not_done": ConnectionRefusedError}, ConnectionRefusedError),
    ],
)
def test_the_agent_loop_raises_where_no_retry_is_set(log, run_id, error, options, raised):
    pay = flaky(error, **options)
    with log.run(run_id) as run, pytest.raises(raised):
        ask(run, Model([("pay", {})]), pay)
    assert len(pay.tries) == 1


WAITER = """
import sys, oncelog
from models import Model, ask

@oncelog.tool(retry=oncelog.Retry())
def pay():
    raise oncelog.NotDone("429", 600_000)

with oncelog.Client().run(sys.argv[1]) as run:
    run.call("pay", pay) if sys.argv[2] == "call" else ask(run, Model([("pay", {})]), pay)
"""


@pytest.mark.parametrize("step", STEPS)
def test_ctrl_c_ends_a_wait(server, reader, run_id, step, request):
    offer(reader, run_id)
    command, env = [sys.executable, "-c", WAITER, run_id, step], environment(ONCELOG_URL=server.url)
    with subprocess.Popen(
        command,
        cwd=request.path.parent,
        env=env,
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            wait_for(lambda: [call["next"] for call in reader.calls(run_id)] == ["wait_retry"])
            process.send_signal(signal.SIGINT)
            assert process.wait(PATIENCE) == -signal.SIGINT
        finally:
            process.kill()
    assert reader.get_run(run_id)["lease"] is None


@pytest.mark.parametrize(
    "make",
    [
        lambda: Retry(first_ms=0),
        lambda: Retry(for_ms=1.5),
        lambda: Retry(first_ms=70_000),
        lambda: flaky(retry=True),
        lambda: flaky(quiet_after_ms=1000),
        lambda: flaky(quiet_after_ms=-1, probe=print),
    ],
)
def test_bad_options_are_refused_at_once(make):
    with pytest.raises((TypeError, ValueError), match=r"_ms|retry"):
        make()
