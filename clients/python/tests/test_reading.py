"""Consumers, search, statistics, and the lists that a person reads."""

import asyncio
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import PATIENCE, Server, python, serving, wait_for

import oncelog


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Of their own: in the shared one a lease may expire at any moment, and add to a lag."""
    server = Server(tmp_path_factory.mktemp("reading"))
    yield server
    server.kill()


def event(id, type, at=None, **data):
    return {"id": id, "type": type, "data": data} | ({"meta": {"at": at}} if at else {})


def history(word, day, outcome="done"):
    """A message, a turn of 10 and 2 tokens, and a call."""
    at = f"{day}T10:00:00Z"
    return [
        event("u", "user.message", at, content=f"Find {word}."),
        event("t", "model.request", at, model="m"),
        event("c", "tool.intent", at, tool="look", input={}),
        event("d", "model.done", at, stop="tools", usage={"input": 10, "output": 2}, cost_usd=0.5),
        event("a", "tool.call", at, call="c"),
        event("r", "tool.result", at, call="c", attempt=1, outcome=outcome, content=f"{word} café"),
    ]


def ids(events):
    return "".join(event["id"] for event in events)


@pytest.fixture
def kind(run_id):
    """A type that only this test's events have."""
    return f"x.{run_id}"


@pytest.fixture(scope="module")
def reader(server):
    with oncelog.Client(server.url) as client:
        yield client


@pytest.fixture
def add(reader, run_id, kind):
    return lambda letters: reader.append(run_id, [event(id, kind) for id in letters])


def test_the_plain_calls(log, add, run_id, kind):
    name = f"{run_id}/é &"
    with pytest.raises(oncelog.NoSuchConsumer):
        log.consumer(name)
    add("abc")
    cursor = next(log.feed_pages(type=kind, page_size=1))["cursor"]
    assert log.set_consumer(name, cursor, expect="")["lag"] == 2
    with pytest.raises(oncelog.CursorConflict) as raised:
        log.set_consumer(name, "", expect=next(log.feed_pages(type=kind))["cursor"])
    assert raised.value.problem["cursor"] == cursor
    assert log.consumer(name) in list(log.consumers())
    assert ids(log.consume(name, type=kind, follow=False)) == "bc"
    log.set_consumer(name, "")
    assert ids(log.consume(name, type=kind, follow=False)) == "abc"
    log.remove_consumer(name)
    assert name not in [consumer["name"] for consumer in log.consumers()]


def test_a_loop_that_is_left_saves_only_whole_pages(log, add, run_id, kind):
    def consume():
        return log.consume(run_id, type=kind, follow=False, page_size=2)

    add("abcde")
    for each in consume():
        if each["id"] == "d":
            break
    with pytest.raises(ZeroDivisionError):
        for each in consume():
            assert each["id"] == "c"
            raise ZeroDivisionError
    assert ids(consume()) == "cde"
    assert ids(consume()) == ""


def test_the_place_moves_past_what_the_filter_leaves_out(log, add, run_id):
    add("ab")
    assert list(log.consume_pages(run_id, type="x.none", follow=False)) == []
    assert log.consumer(run_id)["lag"] == 0


CONSUMER = """
import os, signal, sys
import oncelog

name, kind, fatal = sys.argv[1:]
for event in oncelog.Client().consume(name, type=kind, follow=False, page_size=2):
    if event["id"] == fatal:
        os.kill(os.getpid(), signal.SIGKILL)
    print(event["id"], end="", flush=True)
"""


def test_a_killed_consumer_skips_nothing_and_repeats_a_page_at_most(
    server, add, run_id, kind, tmp_path
):
    add("abcdefg")
    lives = [
        python("-c", CONSUMER, run_id, kind, fatal, cwd=tmp_path, ONCELOG_URL=server.url)
        for fatal in "de--"
    ]
    assert [life.returncode for life in lives] == [-signal.SIGKILL] * 2 + [0] * 2, lives
    assert [life.stdout for life in lives] == ["abc", "cd", "efg", ""]


@pytest.mark.parametrize("page_size", [1, 2])
def test_the_slower_of_two_readers_is_told(log, add, run_id, kind, page_size):
    add("abcde")
    first = log.consume_pages(run_id, type=kind, page_size=1)
    second = log.consume_pages(run_id, type=kind, page_size=page_size)
    assert next(first)["events"][0] == next(second)["events"][0]
    assert [ids(next(first)["events"]) for _ in range(3)] == ["b", "c", "d"]
    with pytest.raises(oncelog.CursorConflict):
        next(second)
    assert ids(next(first)["events"]) == "e"


def test_a_save_whose_reply_is_lost_is_no_conflict(connect, proxy, add, run_id, kind):
    saves = []

    def first_of_each_save(method, path, body):
        if method == "PUT":
            saves.append(body)
            return saves.count(body) == 1

    proxy.after = first_of_each_save
    add("ab")
    assert ids(connect(proxy.url).consume(run_id, type=kind, follow=False, page_size=1)) == "ab"
    assert len(saves) == 4


def test_a_follower_outlasts_a_restart_and_stops_when_told(connect, tmp_path, caplog):
    server, seen, stop = Server(tmp_path), [], threading.Event()
    log = connect(server.url, resend_for=0)
    with ThreadPoolExecutor() as pool:
        try:
            log.append("r", [event("a", "x.n")])
            following = pool.submit(lambda: seen.extend(log.consume("c", stop=stop)))
            wait_for(lambda: [each["lag"] for each in log.consumers()] == [0])
            server.kill()
            wait_for(lambda: "will keep trying" in caplog.text)
            server.start()
            connect(server.url).append("r", [event("b", "x.n")])
            wait_for(lambda: len(seen) == 2)
            stop.set()
            following.result(PATIENCE)
            assert (ids(seen), log.consumer("c")["lag"]) == ("ab", 0)
        finally:
            stop.set()
            server.kill()
    with pytest.raises(oncelog.Unreachable):
        next(log.consume("c"))


def test_a_cancelled_task_keeps_its_page(server, reader, add, run_id, kind):
    async def main():
        handling = asyncio.Event()

        async def follow(log):
            async for each in log.consume(run_id, type=kind, page_size=1):
                if each["id"] == "b":
                    handling.set()
                    await asyncio.Event().wait()

        async with oncelog.AsyncClient(server.url) as log:
            task = asyncio.create_task(follow(log))
            await asyncio.wait_for(handling.wait(), PATIENCE)
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task

    add("ab")
    asyncio.run(main())
    assert ids(reader.consume(run_id, type=kind, follow=False)) == "b"


def test_a_follower_does_not_pass_over_a_lost_cursor(connect):
    def answer(method, path, headers, body):
        if path.startswith("/v1/consumers"):
            return 200, "application/json", b'{"cursor":"gone"}'
        return 409, "application/problem+json", b'{"code":"cursor_lost","detail":"lost"}'

    with serving(answer) as url, pytest.raises(oncelog.CursorLost):
        next(connect(url).consume("c"))


def test_rows(log, run_id):
    log.append(run_id, history("rows", "2026-03-01", "failed"), imported=True)
    for pages in (log.feed_pages(rows=True), log.consume_pages(run_id, rows=True, follow=False)):
        turn, call = (row for page in pages for row in page["rows"] if row["run"] == run_id)
        assert (turn["table"], turn["input"], call["outcome"]) == ("turns", 10, "failed")
        assert turn.keys() == oncelog.views.TurnRow.__required_keys__
        assert call.keys() == oncelog.views.CallRow.__required_keys__


def test_search_statistics_and_recent_runs(log, run_id):
    word = run_id.replace("-", "")
    new, old = f"{run_id}-a", f"{run_id}-b"
    log.append(new, history(word, "2026-03-02", "failed"), imported=True)
    labelled = event("l", "run.configured", "2026-03-01T10:00:00Z", labels={"a b": "x:+y"})
    log.append(old, [*history(word, "2026-03-01"), labelled], imported=True)

    def found(words=word, **query):
        return [(hit["run"], hit["seq"]) for hit in log.search(words, page_size=1, **query)]

    assert found() == [(old, 6), (old, 1), (new, 6), (new, 1)]
    assert found(f"{word} & CAFE \ud83d") == found(tool="look") == [(old, 6), (new, 6)]
    assert found(run=new, type="user.message") == [(new, 1)]
    assert found(since="2026-03-02") == found(prefix=new) == [(new, 6), (new, 1)]
    assert found(until="2026-03-02T11:00:00+02:00") == [(old, 6), (old, 1)]
    assert list(log.search_pages("")) == [{"hits": [], "cursor": None, "lag": 0}]

    stats = log.stats(by=["day", "model"], prefix=run_id)
    days = [(row["day"], row["model"], row["failures"]) for row in stats["rows"]]
    assert days == [("2026-03-01", "m", 0), ("2026-03-02", "m", 1)]
    assert (stats["total"]["input"], stats["total"]["cost_usd"]) == (20, 1)
    for query in ({"labels": {"a b": "x:+y"}}, {"until": "2026-03-02"}):
        assert [row["run"] for row in log.stats(by="run", prefix=run_id, **query)["rows"]] == [old]
    assert log.stats(run=old, since="2026-03-02")["rows"] == []
    assert log.stats(run=old, tz="-11:00")["rows"][0]["day"] == "2026-02-28"
    assert found(order="latest", type="user.message") == [(new, 1), (old, 1)]

    calls = log.find_calls(prefix=run_id, state=["done", "failed"], page_size=1)
    assert [(call["run"], call["state"]) for call in calls] == [(new, "failed"), (old, "done")]
    dear = log.runs(prefix=run_id, order="cost", until="2026-03-02")
    assert [(run["run"], run["sums"]["cost_usd"]) for run in dear] == [(old, 0.5)]
    log.append(
        new,
        [event("sum", "compaction", "2026-03-02T11:00:00Z", through=2, summary="All.")],
        imported=True,
    )
    assert [len(log.transcript(new, full=full)["messages"]) for full in (False, True)] == [1, 4]

    log.append(old, [event("now", "user.message", content="Again.")])
    recent = [
        (run["run"], run["title"]) for run in log.runs(prefix=run_id, order="recent", page_size=1)
    ]
    assert recent == [(old, f"Find {word}."), (new, f"Find {word}.")]


def test_search_off(connect, tmp_path):
    server = Server(tmp_path, "--no-search")
    try:
        with pytest.raises(oncelog.SearchOff):
            next(connect(server.url).search("word"))
    finally:
        server.kill()


def test_doubts(log, run_id):
    epoch = log.resume(run_id, worker="w")["epoch"]
    for id in "ab":
        log.ask(run_id, epoch=epoch, id=id, attempt_id=f"{id}1", tool="t", input=None)
    log.release(run_id, epoch=epoch)
    log.append(f"{run_id}-old", history("doubts", "2026-03-01", "unknown"), imported=True)

    def calls(**query):
        return sorted(c["call"] for c in log.doubts(**query) if c["run"].startswith(run_id))

    assert calls(page_size=1) == ["a", "b"]


def test_a_transcript_in_pages(log, run_id):
    log.append(run_id, [event(id, "user.message", content=id) for id in "abcde"])

    def page(**query):
        got = log.transcript(run_id, limit=2, **query)
        return [message["seq"] for message in got["messages"]], got["offset"], got["total"]

    assert page() == ([4, 5], 3, 5)
    assert page(offset=0) == ([1, 2], 0, 5)
    assert page(at=3) == ([2, 3], 1, 3)
