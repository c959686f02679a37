"""Event loops that are blocked, that give up on a tool, or that surround the plain client."""

import asyncio
import threading

import pytest
from harness import PATIENCE, wait_for

import oncelog


def test_a_blocked_loop_keeps_its_lease(proxy, reader, run_id):
    renewals = []
    proxy.after = lambda method, path, body: path.endswith("/lease") and renewals.append(body)

    async def block():
        wait_for(lambda: len(renewals) >= 4 or reader.get_run(run_id)["status"] == "interrupted")
        return 5

    async def main():
        async with oncelog.AsyncClient(proxy.url) as log, log.run(run_id, ttl_ms=1500) as run:
            return await run.call("block", block)

    assert asyncio.run(main()) == 5
    assert reader.get_event(run_id, "oncelog:lease-ended:1")["data"] == {"reason": "released"}


def test_a_lease_does_not_outlive_its_loop(server, reader, run_id):
    async def main():
        async with oncelog.AsyncClient(server.url) as log:
            before = set(threading.enumerate())
            await log.run(run_id, ttl_ms=300).__aenter__()
            return [each for each in set(threading.enumerate()) - before if "lease" in each.name]

    [renewal] = asyncio.run(main())
    wait_for(lambda: not renewal.is_alive())
    wait_for(lambda: reader.get_run(run_id)["status"] == "interrupted")


async def give_up(run, name, answer, go):
    """Times out while the tool, which waits for `go`, is under way."""
    started = threading.Event()

    def pay():
        started.set()
        go.wait(PATIENCE)
        return answer()

    call = asyncio.create_task(run.call(name, pay))
    await asyncio.to_thread(started.wait, PATIENCE)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(call, 0.01)


def test_a_late_result_ends_the_doubt(server, reader, run_id):
    async def main():
        go = threading.Event()
        async with oncelog.AsyncClient(server.url) as log, log.run(run_id) as run:
            await give_up(run, "pay", lambda: 5, go)
            state = reader.get_call(run_id, "pay")["state"]
            go.set()
            assert state == "maybe_done"
            wait_for(lambda: reader.get_call(run_id, "pay")["state"] == "done")
            return await run.call("pay", oncelog.tool(lambda: 6, name="pay"))

    assert asyncio.run(main()) == 5


def decline():
    raise oncelog.Failed("declined")


@pytest.mark.parametrize(
    ("answer", "state"),
    [
        (lambda: 5, "done"),
        (decline, "failed"),
        (lambda: 1 / 0, "maybe_done"),
        (lambda: asyncio.sleep(0), "maybe_done"),
    ],
)
def test_a_late_answer_is_recorded_after_the_client_has_closed(
    server, reader, run_id, answer, state
):
    async def main():
        go = threading.Event()
        async with oncelog.AsyncClient(server.url) as log, log.run(run_id) as run:
            await give_up(run, "pay", answer, go)
        go.set()

    asyncio.run(main())
    call = reader.get_call(run_id, "pay")
    assert (call["state"], call["attempt"]) == (state, 1)


def test_the_plain_client_runs_an_async_tool_inside_a_loop(reader, run_id):
    async def inner():
        await asyncio.sleep(0)
        return oncelog.current().call

    async def main():
        async def outer():
            return [oncelog.current().call, run.call("inner", inner)]

        with reader.run(run_id) as run:
            return run.call("outer", outer)

    assert asyncio.run(main()) == ["outer", "inner"]
