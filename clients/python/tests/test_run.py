"""What the scenarios cannot say: time, outages, interruptions, and Python's own values."""

import asyncio
import pickle
import shlex
import subprocess
import threading
import time

import pytest
from harness import BINARY, PATIENCE, environment, wait_for

import oncelog


def boom():
    raise RuntimeError("boom")


def test_the_lease_is_renewed_while_a_tool_works(connect, proxy, run_id, reader):
    renewals = []
    proxy.after = lambda method, path, body: path.endswith("/lease") and renewals.append(body)
    with connect(proxy.url).run(run_id, ttl_ms=1500) as run:
        run.call("slow", lambda: wait_for(lambda: len(renewals) >= 4))
    assert reader.get_event(run_id, "oncelog:lease-ended:1")["data"] == {"reason": "released"}


def test_a_result_waits_for_the_server_to_come_back(connect, proxy, server, run_id):
    resends = []

    def restart_later():
        wait_for(lambda: len(resends) >= 3)
        server.start()

    def pay():
        server.kill()
        proxy.before = lambda method, path, body: "/events" in path and resends.append(body)
        restarter.start()
        return 5

    restarter = threading.Thread(target=restart_later)
    with connect(proxy.url).run(run_id) as run:
        assert run.call("pay", pay) == 5
    restarter.join()
    assert len(set(resends)) == 1


@pytest.mark.parametrize("then", ["call again", "leave", "end"])
def test_a_result_that_could_not_be_sent_is_kept(connect, proxy, run_id, reader, then):
    made = []

    def pay():
        made.append(1)
        proxy.before = lambda *_: True
        return made

    with connect(proxy.url, resend_for=0).run(run_id) as run:
        with pytest.raises(oncelog.Unreachable):
            run.call("pay", pay)
        made.append("changed later")
        proxy.before = lambda *_: False
        if then == "call again":
            assert run.call("pay", pay) == [1]
        elif then == "end":
            run.end()
    assert reader.get_call(run_id, "pay")["value"] == [1]


def test_a_permission_that_never_arrived_is_given_back(connect, proxy, run_id, reader):
    proxy.after = lambda method, path, body: "/calls" in path
    with connect(proxy.url, resend_for=0).run(run_id) as run:
        with pytest.raises(oncelog.Unreachable):
            run.call("pay", boom)
        assert reader.get_call(run_id, "pay")["state"] == "running"
        proxy.after = lambda *_: False
    assert reader.get_call(run_id, "pay")["state"] == "intended"


def test_a_resend_after_a_take_over_runs_nothing(connect, proxy, run_id, reader):
    def take_over(method, path, body):
        proxy.after = lambda *_: False
        return reader.resume(run_id, worker="other", take_over=True)

    ran = []
    with pytest.raises(oncelog.Fenced), connect(proxy.url).run(run_id) as run:
        proxy.after = take_over
        run.call("pay", lambda: ran.append(1))
    assert not ran


@pytest.mark.parametrize("kind", [KeyboardInterrupt, SystemExit])
def test_an_interrupted_tool_is_in_doubt(reader, run_id, kind):
    @oncelog.tool(not_done=Exception, probe=oncelog.Done)
    def pay():
        raise kind

    with reader.run(run_id) as run:
        with pytest.raises(kind):
            run.call("pay", pay)
        assert reader.get_call(run_id, "pay")["state"] == "maybe_done"


def test_a_cancelled_tool_is_in_doubt(server, reader, run_id):
    async def main():
        started = asyncio.Event()

        async def pay():
            assert oncelog.current().call == "pay"
            started.set()
            await asyncio.sleep(PATIENCE)

        async with oncelog.AsyncClient(server.url) as log, log.run(run_id) as run:
            task = asyncio.create_task(run.call("pay", pay))
            await started.wait()
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            assert reader.get_call(run_id, "pay")["state"] == "maybe_done"

    asyncio.run(main())


def test_a_worker_cancelled_while_it_reports_still_reports(proxy, reader, run_id):
    async def work():
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        reporting = threading.Event()

        def cancel(method, path, body):
            if b"tool.result" in body and not reporting.is_set():
                reporting.set()
                return loop.call_soon_threadsafe(task.cancel)

        proxy.before = cancel
        async with oncelog.AsyncClient(proxy.url) as log, log.run(run_id) as run:
            await run.call("pay", lambda: 5)

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(work())
    assert reader.get_call(run_id, "pay")["value"] == 5
    assert reader.get_run(run_id)["status"] == "idle"


def test_a_first_run_and_a_replay_see_the_same(log, run_id):
    value, stored = {1: (1.0, -0.0, 10**400)}, "{'1': [1.0, -0.0, " + str(10**400) + "]}"
    for _ in range(2):
        with log.run(run_id) as run:
            assert repr(run.memo("m", lambda: value)) == stored
            assert repr(run.call("c", lambda: value)) == stored
            assert run.call("input", lambda name: repr(name), name=value) == stored


def test_mistakes_are_refused_before_anything_is_written(log, run_id):
    with log.run(run_id) as run:
        with pytest.raises(TypeError, match=r"boom.*amount"):
            run.call("pay", boom, amount=1)
        with pytest.raises(oncelog.Unstorable, match="arguments of call 'pay'"):
            run.call("pay", lambda amount: None, amount=float("inf"))
        with pytest.raises(oncelog.ApiError, match="256"):
            run.call("pay", oncelog.tool(boom, name="x" * 300))
    assert list(log.calls(run_id)) == []
    with pytest.raises(oncelog.OncelogError, match="not open"):
        run.call("pay", boom)
    with pytest.raises(oncelog.OncelogError, match="inside a tool"):
        oncelog.current()
    with pytest.raises(TypeError, match="generator"):
        oncelog.tool(lambda: (yield))


def test_either_client_takes_either_kind_of_tool(log, run_id):
    @log.tool
    async def headers():
        await asyncio.sleep(0)
        return oncelog.current().headers

    with log.run(run_id) as run:
        sent = run.call("a", headers)
        assert sent == {"Idempotency-Key": log.get_call(run_id, "a")["key"], "Oncelog-Attempt": "1"}
        assert run.call("b", lambda: asyncio.sleep(0, "awaited")) == "awaited"
        with pytest.raises(oncelog.InDoubt):
            run.call("c", lambda: next(iter(())))


def test_a_failure_keeps_its_message_if_its_value_cannot_be_stored(log, run_id):
    with log.run(run_id) as run, pytest.raises(oncelog.Failed, match="declined"):
        run.call("pay", lambda: oncelog.Failed("declined", object()))


def test_a_probe_that_returns_no_answer_proves_nothing(log, run_id):
    with log.run(run_id) as run:
        for _ in range(2):
            with pytest.raises(oncelog.InDoubt) as raised:
                run.call("pay", oncelog.tool(boom, probe=lambda: True))
    assert "a probe returns" in str(raised.value.__cause__)


@pytest.mark.parametrize("name", ["it's $HOME", "--json", "++", ".."])
def test_the_command_in_a_doubt_settles_it(reader, server, run_id, name):
    with reader.run(run_id) as run:
        with pytest.raises(oncelog.InDoubt) as raised:
            run.call(name, boom)
        assert str(raised.value.__cause__) == "boom"
        command = pickle.loads(pickle.dumps(raised.value)).command.replace("OUTCOME", "done")
        words = [BINARY, *shlex.split(command)[1:]]
        subprocess.run(words, env=environment(ONCELOG_URL=server.url), check=True)
        assert run.call(name, boom) is None


def test_threads_share_a_run(reader, run_id):
    made = []

    def work(run, number):
        try:
            run.call(
                f"step-{number % 4}",
                lambda: (time.sleep(0.01), made.append(oncelog.current().call)),
            )
        except (oncelog.StillRunning, oncelog.StepRepeated):
            return

    with reader.run(run_id) as run:
        threads = [threading.Thread(target=work, args=(run, number)) for number in range(16)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert sorted(made) == [f"step-{number}" for number in range(4)]
