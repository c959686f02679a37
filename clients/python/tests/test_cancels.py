import contextlib
import threading

import pytest
from harness import Mail, end_hard, resting, start, wait_for, working
from models import Model, ask

import oncelog

pytestmark = pytest.mark.usefixtures("short_claims")


def cancelled(log, run_id):
    with pytest.raises(oncelog.RunCancelled) as raised:
        log.result(run_id)
    return raised.value.reason


def test_a_cancel_wakes_a_run_whose_clean_up_may_wait_too(log, run_id, caplog):
    mail, reasons = Mail(), []

    def apologise():
        assert not oncelog.current().cancel_requested
        mail.tool("Sorry")

    def handle(run):
        try:
            run.wait_for("answer", signal="reply")
        except oncelog.CancelRequested as cancel:
            reasons.append(cancel.reason)
            run.call("apologise", apologise)
            run.sleep("grace", 0.2)
            raise

    start(log, run_id)
    with working(log, run_id, handle):
        resting(log, run_id, "wait_signal")
        log.cancel(run_id, reason="Withdrawn")
        log.cancel(run_id, reason="Twice")
        assert cancelled(log, run_id) == "Withdrawn"
    assert (mail.sent, reasons, caplog.text) == (["Sorry"], ["Withdrawn"] * 2, "")
    with pytest.raises(oncelog.CancelRequested), log.run(run_id) as run:
        handle(run)
    assert mail.sent == ["Sorry"]


def test_a_running_tool_sees_it_and_stops(log, run_id):
    def crawl():
        assert not oncelog.current().cancel_requested
        log.cancel(run_id, reason="Enough")
        wait_for(lambda: oncelog.current().cancel_requested)
        raise oncelog.NotDone("stopped")

    with pytest.raises(oncelog.CancelRequested, match="Enough"), log.run(run_id) as run:
        run.call("crawl", crawl)
    assert cancelled(log, run_id) == "Enough"


def test_a_doubt_is_settled_before_the_run_ends(log, run_id):
    def pay():
        log.cancel(run_id)
        raise TimeoutError

    def handle(run):
        with contextlib.suppress(oncelog.InDoubt):
            run.call("pay", pay)
        run.sleep("pause", 1000)

    start(log, run_id)
    with working(log, run_id, handle):
        resting(log, run_id, "settle")
        assert "outcome" not in log.get_run(run_id)
        log.settle(run_id, "pay", "done", attempt=1)
        cancelled(log, run_id)


def test_an_attempt_that_may_end_a_doubt_does_not_see_it(log, run_id):
    @oncelog.tool(repeat="keyed", retry=oncelog.Retry(first_ms=1))
    def pay():
        if oncelog.current().attempt == 1:
            log.cancel(run_id)
            raise TimeoutError
        return oncelog.current().cancel_requested

    with log.run(run_id) as run:
        assert run.call("pay", pay) is False


def test_a_handler_that_meets_no_step_is_cancelled_too(log, run_id):
    start(log, run_id)
    log.cancel(run_id, reason="Early")
    with working(log, run_id, lambda run: None):
        assert cancelled(log, run_id) == "Early"


def test_a_child_gets_it(log, run_id):
    def handle(run):
        run.sleep("pause", 1000) if run.view["parent"] else run.child("look", "Look")

    start(log, run_id)
    with working(log, run_id, handle):
        child = resting(log, run_id, "wait_child")["child"]
        resting(log, child, "wait_time")
        log.cancel(run_id, reason="No")
        assert (cancelled(log, run_id), cancelled(log, child)) == ("No", "No")


@pytest.mark.parametrize("crashed", [False, True])
def test_it_passes_through_a_safe_tool_that_waits(log, run_id, crashed):
    if crashed:
        epoch = log.resume(run_id, worker="dead")["epoch"]
        log.ask(run_id, epoch=epoch, id="o", attempt_id="a", tool="outer", input={}, repeat="safe")

    @oncelog.tool(repeat="safe")
    def outer():
        log.cancel(run_id)
        run.sleep("inner", 1000)

    with pytest.raises(oncelog.CancelRequested), log.run(run_id, take_over=True) as run:
        run.call("o", outer)
    assert log.get_run(run_id)["cancel"]["step"] == "o"
    cancelled(log, run_id)


def test_an_exchange_raises_it_on_every_replay(log, run_id):
    mail = Mail()

    def cancel_meanwhile():
        log.cancel(run_id, reason="Stop")
        return [("mail", {"text": "Hi"})]

    model = Model("First.", cancel_meanwhile, "Sorry.")
    for _ in range(3):
        with log.run(run_id) as run:
            assert ask(run, model, name="first") == "First."
            with pytest.raises(oncelog.CancelRequested, match="Stop"):
                ask(run, model, mail.tool)
            assert ask(run, model, name="clean-up") == "Sorry."
            if run.epoch == 2:
                run.end("cancelled")
    assert (mail.sent, len(model.requests)) == ([], 3)


def test_a_hard_end_is_no_failure_of_a_pool(log, run_id, caplog):
    raised, over = [], threading.Event()

    def crawl():
        end_hard(log, run_id)
        wait_for(lambda: oncelog.current().cancel_requested)

    def handle(run):
        try:
            run.call("crawl", crawl)
        except oncelog.RunEnded as error:
            raised.append(error.outcome)
            raise
        finally:
            over.set()

    start(log, run_id)
    with working(log, run_id, handle):
        assert over.wait(60)
    assert (raised, caplog.text) == (["cancelled"], "")
    assert log.get_call(run_id, "crawl")["state"] == "done"
