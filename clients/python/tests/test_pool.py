import asyncio
import contextlib
import signal
import subprocess
import sys
import threading

import pytest
from harness import PATIENCE, ended, environment, label, offer, wait_for, working
from models import Model

import oncelog

pytestmark = pytest.mark.usefixtures("short_claims")


def begin(log, run_id):
    """A run with no messages, which only its steps can bring back to a pool."""
    log.append(run_id, [label(run_id)])
    log.resume(run_id, worker="dead", ttl_ms=100)


def test_claim(log, run_id):
    assert log.claim(worker="w", labels={"test": run_id}) is None
    offer(log, run_id)
    claimed = log.claim(worker="w", labels={"test": run_id})
    assert (claimed["run"], claimed["epoch"]) == (run_id, 1)
    assert log.claim(worker="w", labels={"test": run_id}, wait_ms=1) is None


def test_handlers_run_side_by_side_and_finish_before_a_stop(log, run_id):
    together, seen = threading.Barrier(4, timeout=PATIENCE), []

    def handle(run):
        together.wait()
        assert stop.wait(PATIENCE)
        seen.append(run.id)
        run.end()

    with working(log, run_id, handle, concurrency=3) as stop:
        for suffix in "abc":
            offer(log, run_id, suffix)
        together.wait()
        offer(log, run_id, "d")
    assert sorted(seen) == [run_id + suffix for suffix in "abc"]
    assert [run["status"] for run in log.runs(prefix=run_id)] == ["ended"] * 3 + ["idle"]


def test_a_program_goes_on_after_each_kind_of_wait_and_a_failure(log, run_id, caplog):
    paid, failures = [], [ValueError("a bug")]
    pay = oncelog.tool(lambda text: paid.append(text), name="pay", approval=True)

    def handle(run):
        if run.view["parent"]:
            return run.end(content="Found")
        found = run.child("look", "Look")
        run.call("pay", pay, text=found)
        if failures:
            raise failures.pop()
        run.call("last", lambda: None)
        run.end()

    def rests_at(next):
        view = log.get_run(run_id)
        return (view["status"], view["cursor"]["next"]) == ("idle", next)

    log.set_policy(run_id, {"max_steps": 2})
    begin(log, run_id)
    with working(log, run_id, handle, ttl_ms=500):
        wait_for(lambda: rests_at("approve"))
        log.approve(run_id, "pay")
        wait_for(lambda: rests_at("over_budget"))
        log.set_policy(run_id, {})
        ended(log, run_id)
    assert paid == ["Found"]
    assert "ValueError: a bug" in caplog.text


def endings(log, run_id):
    return [event["data"] for event in log.events(run_id, type="lease.ended")]


def test_a_failure_is_recorded_with_the_release_masked_and_cut(log, run_id):
    def handle(run):
        if run.epoch == 1:
            raise OSError("no redis://:marmalade@cache \ud83d" + "é" * 4000)
        run.end()

    offer(log, run_id)
    with working(log, run_id, handle):
        ended(log, run_id)
    assert endings(log, run_id)[0]["error"].startswith("OSError: no redis://:***@cache")


@pytest.mark.parametrize("caught", [(), oncelog.TooManyTurns])
def test_a_run_that_is_out_of_turns_is_parked(log, run_id, caught):
    model = Model(*[[("missing", {})]] * 2, "Done.")

    def handle(run):
        with contextlib.suppress(caught):
            run.end(content=run.agent(model=model, format="anthropic", max_turns=2))

    offer(log, run_id)
    with working(log, run_id, handle):
        alerts = wait_for(lambda: [each for each in log.alerts() if each["run"] == run_id])
        assert ([each["kind"] for each in alerts], len(model.requests)) == (["parked"], 2)
        assert "TooManyTurns" in endings(log, run_id)[0]["error"]
        log.append(run_id, [{"id": "on", "type": "user.message", "data": {"content": "Go on"}}])
        ended(log, run_id)


def test_a_tool_that_waits_for_a_child_does_not_keep_the_pool_from_it(reader, run_id):
    effects = []

    def handle(run):
        def charge():
            effects.append("charged")
            return run.child("look", "Look")

        run.end(content="Found" if run.view["parent"] else run.call("charge", charge))

    offer(reader, run_id)
    with working(reader, run_id, handle):
        ended(reader, run_id)
    assert (effects, reader.get_call(run_id, "charge")["value"]) == (["charged"], "Found")


def test_nor_does_it_under_asyncio(reader, server, run_id):
    async def main():
        stop = asyncio.Event()

        async def handle(run):
            async def charge():
                return await run.child("look", "Look")

            if run.view["parent"]:
                return await run.end(content="Found")
            await run.call("charge", charge)
            stop.set()

        async with oncelog.AsyncClient(server.url) as log:
            await asyncio.wait_for(log.work(handle, labels={"test": run_id}, stop=stop), PATIENCE)

    offer(reader, run_id)
    asyncio.run(main())
    assert reader.get_call(run_id, "charge")["value"] == "Found"


def test_a_pool_that_stops_does_not_claim_the_run_that_it_leaves(log, run_id):
    epochs = []

    def handle(run):
        epochs.append(run.epoch)
        run.call("step", oncelog.tool(lambda: None, name="step"))
        assert stop.wait(PATIENCE)

    with working(log, run_id, handle, concurrency=2) as stop:
        offer(log, run_id)
        wait_for(lambda: log.get_run(run_id)["version"] > 5)
    assert (epochs, log.get_run(run_id)["cursor"]["next"]) == ([1], "call_model")


@pytest.mark.parametrize(("repeat", "state"), [("unsafe", "maybe_done"), ("safe", "intended")])
def test_a_stop_ends_a_wait_inside_a_tool(reader, run_id, repeat, state):
    def handle(run):
        def charge():
            run.call("ask", oncelog.tool(print, approval=True))

        run.call("charge", oncelog.tool(charge, repeat=repeat))

    offer(reader, run_id)
    with working(reader, run_id, handle):
        wait_for(lambda: reader.get_run(run_id)["cursor"]["next"] == "approve")
    assert reader.get_call(run_id, "charge")["state"] == state
    assert ["error" in ending for ending in endings(reader, run_id)] == [False]


def test_a_wait_that_ends_just_before_the_release_is_not_lost(log, run_id):
    def handle(run):
        try:
            run.call("pay", oncelog.tool(lambda: None, approval=True))
        except oncelog.Waiting:
            log.refuse(run_id, "pay")
            raise
        except oncelog.Cancelled:
            run.end()

    begin(log, run_id)
    with working(log, run_id, handle):
        ended(log, run_id)
    assert log.get_call(run_id, "pay")["state"] == "cancelled"


def test_a_claim_whose_reply_died_with_the_server_is_sent_again(connect, proxy, server, run_id):
    log, epochs = connect(proxy.url), []

    def crash(method, path, body):
        proxy.after = lambda *_: False
        server.kill()
        server.start()
        return True

    def handle(run):
        epochs.append(run.epoch)
        run.end()

    offer(log, run_id)
    proxy.after = crash
    with working(log, run_id, handle):
        wait_for(lambda: epochs)
    assert epochs == [1]


def test_a_refused_claim_stops_the_pool(log):
    with pytest.raises(oncelog.ApiError, match="ttl_ms"):
        log.work(print, concurrency=2, ttl_ms=1)
    with pytest.raises(ValueError, match="concurrency"):
        log.work(print, concurrency=0)


def test_a_cancelled_pool_leaves_its_run_to_the_next(reader, server, run_id):
    async def main():
        async def handle(run):
            pool.cancel()
            await asyncio.sleep(PATIENCE)

        async with oncelog.AsyncClient(server.url) as log:
            pool = asyncio.create_task(log.work(handle, labels={"test": run_id}, ttl_ms=100))
            with pytest.raises(asyncio.CancelledError):
                await pool

    begin(reader, run_id)
    asyncio.run(main())
    assert reader.claim(worker="w", labels={"test": run_id}, wait_ms=PATIENCE * 1000)["epoch"] == 3


INTERRUPTED = """
import signal, sys, oncelog

def handle(run):
    print(flush=True)
    sys.stdin.read()
    run.end()

signal.signal(signal.SIGINT, signal.default_int_handler)
oncelog.Client().work(handle, labels={"test": sys.argv[1]})
"""


def test_ctrl_c_lets_a_handler_finish(reader, server, run_id):
    offer(reader, run_id)
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    command, env = [sys.executable, "-c", INTERRUPTED, run_id], environment(ONCELOG_URL=server.url)
    with subprocess.Popen(command, env=env, **pipes) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=PATIENCE)[1]
        finally:
            process.kill()
    assert reader.get_run(run_id)["status"] == "ended"
