"""Starting a program, its sleeps and signals, and its result."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from harness import Mail, end_hard, resting, start, wait_for, working
from models import Model, ask

import oncelog

pytestmark = pytest.mark.usefixtures("short_claims")


def waiting(log, run_id):
    wait_for(lambda: any("wait" in call for call in log.get_run(run_id)["calls"]))


def test_a_run_is_started_once_and_gives_its_value(log, run_id):
    start(log, run_id, {"order": 41})
    start(log, run_id, {"order": 41})
    with pytest.raises(oncelog.ApiError, match="another input"):
        start(log, run_id, {"order": 42})
    with pytest.raises(oncelog.TimedOut, match="has not ended"):
        log.result(run_id, timeout=0.01)
    with working(log, run_id, lambda run: run.end(value=[run.input["order"]])):
        assert log.result(run_id) == [41]
    start(log, run_id, {"order": 41})
    log.cancel(run_id)
    assert log.result(run_id, timeout=0) == [41]


def test_a_failed_run_raises_its_reason(log, run_id):
    with log.run(run_id) as run:
        assert run.input is None
        run.end("failed", reason="No stock")
    with pytest.raises(oncelog.RunFailed, match="No stock") as raised:
        log.result(run_id)
    assert (raised.value.outcome, raised.value.reason) == ("failed", "No stock")


def test_result_and_watch_outlast_an_outage(connect, proxy, reader, run_id):
    with reader.run(run_id) as run:
        run.end(value=1)
    log, drops = connect(proxy.url, resend_for=0), [1, 1, 0, 1, 1, 0]
    proxy.before = lambda *_: drops.pop(0) if drops else True
    assert log.result(run_id) == 1
    assert [item["type"] for item in log.watch(run_id)] == ["end"]
    with pytest.raises(oncelog.TimedOut, match="has not said"):
        log.result(run_id, timeout=0.01)


def test_in_a_pool_a_wait_holds_no_worker(log, run_id):
    def handle(run):
        first = run.wait_for("first", signal="reply", timeout=timedelta(days=3))
        run.sleep("pause", 0.05)
        try:
            run.wait_for("second", signal="reply", timeout=0.05)
        except oncelog.TimedOut:
            run.end(value=first)

    start(log, run_id)
    with working(log, run_id, handle):
        assert resting(log, run_id, "wait_signal")["wait"]["signal"] == "reply"
        for _ in range(2):
            log.signal(run_id, "reply", {"text": "Thanks"}, id="mail\n" * 100)
        assert log.result(run_id) == {"text": "Thanks"}
    assert not any("error" in each["data"] for each in log.events(run_id, type="lease.ended"))


def test_early_signals_are_taken_in_order_and_replays_agree(log, run_id):
    def program(run, timeout):
        taken = [run.wait_for(f"w{n}", signal="s") for n in range(2)]
        with pytest.raises(oncelog.TimedOut):
            run.wait_for("late", signal="s", timeout=timeout)
        with pytest.raises(oncelog.StepRepeated):
            run.wait_for("late", signal="s", timeout=timeout)
        run.sleep("past", until=datetime(2020, 1, 1, tzinfo=UTC))
        return taken

    start(log, run_id)
    log.signal(run_id, "s", 1)
    log.signal(run_id, "s")
    with log.run(run_id) as run:
        assert program(run, -1) == [1, None]
    log.signal(run_id, "s", 3)
    for _ in range(2):
        with log.run(run_id) as run:
            assert program(run, 1000) == [1, None]
            run.end()


def test_under_log_run_a_wait_blocks_without_polling(connect, proxy, reader, run_id):
    polls, polling = [], threading.Event()

    def note(method, path, body):
        if "wait_ms" in path:
            polls.append(path)
            polling.set()

    proxy.before = note
    with ThreadPoolExecutor(1) as threads, connect(proxy.url).run(run_id) as run:
        reply = threads.submit(run.wait_for, "w", signal="reply")
        assert polling.wait(60)
        reader.signal(run_id, "reply", "Yes")
        assert (reply.result(), len(polls)) == ("Yes", 1)


def test_a_hard_end_reaches_a_waiting_worker_as_what_it_is(log, run_id):
    with (
        pytest.raises(oncelog.RunEnded) as raised,
        ThreadPoolExecutor(1) as threads,
        log.run(run_id) as run,
    ):
        sleep = threads.submit(run.sleep, "pause", timedelta(days=1))
        waiting(log, run_id)
        end_hard(log, run_id)
        sleep.result()
    assert raised.value.outcome == "cancelled"


def test_a_wait_inside_a_tool_stays_in_place(log, run_id):
    mail = Mail()

    def handle(run):
        def order():
            mail.tool("Asked")
            return run.wait_for("inner", signal="reply")

        run.end(value=run.call("order", order))

    start(log, run_id)
    with working(log, run_id, handle):
        waiting(log, run_id)
        log.signal(run_id, "reply", 7)
        assert log.result(run_id) == 7
    assert mail.sent == ["Asked"]
    assert log.get_call(run_id, "inner")["inner"]


@pytest.mark.parametrize("pool", [True, False])
def test_a_model_can_sleep_and_wait(log, run_id, pool):
    calls = [("sleep", {"seconds": 1e30}), ("sleep", {"seconds": 0.05}), ("wait_for_reply", {})]
    model = Model(calls, "Heard.")

    def handle(run):
        run.end(value=ask(run, model, oncelog.sleep_tool(), oncelog.wait_tool("reply")))

    def signal():
        wait_for(lambda: [c["next"] for c in log.get_run(run_id)["calls"]] == ["wait_signal"])
        log.signal(run_id, "reply", "Thanks")

    start(log, run_id)
    with ThreadPoolExecutor(1) as threads:
        threads.submit(signal)
        if pool:
            with working(log, run_id, handle):
                log.result(run_id)
        else:
            with log.run(run_id) as run:
                handle(run)
    assert log.result(run_id) == "Heard."
    long, short, reply = map(str, model.results())
    assert "at most 100 years" in long
    assert "time has passed" in short
    assert "Thanks" in reply


def test_a_bad_time_is_refused_before_anything_is_written(log, run_id):
    with log.run(run_id) as run:
        for bad in ("3 days", True, float("nan"), None):
            with pytest.raises((TypeError, ValueError), match="duration"):
                run.sleep("s", bad)
        with pytest.raises(TypeError, match="time zone"):
            run.sleep("s", until=datetime(2030, 1, 1))
    assert not list(log.calls(run_id))
