import threading
import time

import pytest
from harness import PATIENCE, wait_for
from models import Model, ask
from streams import kept_texts

import oncelog


def texts(log, run_id):
    return [event["data"]["text"] for event in log.events(run_id, type="stream.text")]


def test_a_reader_is_told_to_drop_what_broke_off(log, run_id):
    def saying(*pieces, then):
        def reply():
            for piece in pieces:
                oncelog.emit(piece)
            return then

        return reply

    async def look():
        oncelog.emit("Looking")

    model = Model(
        saying("On ", None, "it", then=[("look", {})]),
        saying("Your ref", then=OSError()),
        saying("Your ", "refund", then="Your refund"),
    )
    oncelog.emit("to nobody")
    with log.run(run_id) as run:
        with pytest.raises(OSError):
            ask(run, model, look)
        ask(run, model, look)
    assert kept_texts(log, run_id) == ["On it", "Looking", "Your refund"]
    items = list(log.watch(run_id))
    assert [item["type"] for item in items].count("drop") == 1
    assert list(log.watch(run_id, after=items[1]["seq"])) == items[2:]
    assert list(log.watch(run_id, after=items[-1]["seq"])) == []


def test_the_first_piece_goes_at_once_and_the_rest_is_gathered(log, reader, run_id):
    def count():
        oncelog.emit("Go")
        wait_for(lambda: texts(reader, run_id))
        for number in range(200):
            oncelog.emit(f" {number}")
            time.sleep(0.001)

    began = time.monotonic()
    with log.run(run_id) as run:
        run.call("count", count)
    sent = texts(reader, run_id)
    assert "".join(sent) == "Go" + "".join(f" {number}" for number in range(200))
    assert len(sent) <= 2 + 4 * (time.monotonic() - began)


def test_emit_does_not_wait_for_the_server_and_an_outage_leaves_no_gap(
    connect, proxy, reader, run_id
):
    emitted, back, seen = threading.Event(), threading.Event(), []

    def drop_the_first(method, path, body):
        if b"stream.text" in body:
            seen.append(body)
            if len(seen) == 1:
                return emitted.wait(PATIENCE)
            back.set()

    def talk():
        oncelog.emit("a")
        wait_for(lambda: seen)
        oncelog.emit("b")
        emitted.set()
        assert back.wait(PATIENCE)

    proxy.before = drop_the_first
    with connect(proxy.url, resend_for=0).run(run_id) as run:
        run.call("talk", talk)
    assert kept_texts(reader, run_id) == ["ab"]


def test_text_that_cannot_be_sent_does_not_fail_the_tool(connect, proxy, run_id, caplog):
    proxy.before = lambda method, path, body: b"stream.text" in body
    with connect(proxy.url, resend_for=0).run(run_id) as run:
        assert run.call("talk", lambda: oncelog.emit("a") or 5) == 5
    assert "streams no more" in caplog.text
