"""Doubts that the worker's own probe settles."""

import json
from datetime import datetime, timedelta

import pytest
from harness import ended, label, offer, working
from models import Model, ask

import oncelog
from oncelog import Absent, Done, Unknown

pytestmark = pytest.mark.usefixtures("short_claims")


def probed(*answers, **options):
    """A tool whose first attempt times out, and whose probe gives these, the last for good."""

    def send():
        if oncelog.current().attempt == 1:
            raise TimeoutError("no reply")
        return "Sent"

    def find():
        tool.looks += 1
        answer = answers[min(tool.looks, len(answers)) - 1]
        if isinstance(answer, OSError):
            raise answer
        return answer

    tool = oncelog.tool(send, probe=find, **options)
    tool.looks = 0
    return tool


def model(body):
    return Model("Done" if "tool_result" in str(body) else [("send", {})])(body)


STEPS = {
    "call": lambda run, tool: run.call("send", tool),
    "agent": lambda run, tool: ask(run, model, tool),
}


def time_of(log, run_id, type, index):
    return datetime.fromisoformat(list(log.events(run_id, type=type))[index]["at"])


def test_a_doubt_says_what_the_tool_and_its_probe_did(log, run_id):
    send = probed(OSError("no imap://ada:marmalade@mail"))
    with log.run(run_id) as run, pytest.raises(oncelog.InDoubt) as doubt:
        run.call("send", send)
    assert str(doubt.value).splitlines()[1:] == [
        "  Its last error: TimeoutError: no reply",
        "  Its probe answered unknown: OSError: no imap://ada:***@mail",
    ]
    assert doubt.value.call["probed_by"] == "worker"


@pytest.mark.parametrize("step", STEPS)
def test_an_absence_settles_only_by_a_look_after_the_quiet_time(connect, proxy, run_id, step):
    log, send, sent = (
        connect(proxy.url),
        probed(Absent(), quiet_after_ms=400, retry=oncelog.Retry()),
        [],
    )
    proxy.before = lambda _, path, body: path.endswith("/recover") and sent.append(json.loads(body))
    with log.run(run_id) as run:
        STEPS[step](run, send)
    [call] = log.calls(run_id)
    assert (call["state"], call["attempt"], send.looks) == ("done", 2, 2)
    assert [each["calls"] for each in sent] == [[call["call"]]] * 2
    assert ["looked_after" in each["answers"][0] for each in sent] == [False, True]
    waited = time_of(log, run_id, "tool.call", 1) - time_of(log, run_id, "tool.result", 0)
    assert waited >= timedelta(milliseconds=400)


def test_what_arrives_within_the_quiet_time_is_not_repeated(log, run_id):
    send = probed(Absent(), Done("Late"), quiet_after_ms=100, retry=oncelog.Retry())
    with log.run(run_id) as run:
        assert run.call("send", send) == "Late"


def test_a_second_look_that_cannot_tell_leaves_the_doubt_to_a_third(log, run_id):
    send = probed(Absent(), Unknown(), Absent(), quiet_after_ms=100)
    with log.run(run_id) as run:
        with pytest.raises(oncelog.InDoubt):
            run.call("send", send)
        assert send.looks == 2
        assert (run.call("send", send), send.looks) == ("Sent", 3)


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize(
    ("answers", "options", "attempts"),
    [
        ([Unknown(), Done("Found")], {}, 1),
        ([OSError(), Absent(sealed=True)], {}, 2),
        ([Absent()], {"quiet_after_ms": 1500}, 2),
    ],
    ids=["done", "sealed", "quiet"],
)
def test_a_pool_comes_back_to_ask_again(
    reader, run_id, step, answers, options, attempts, monkeypatch
):
    monkeypatch.setattr(oncelog._waits, "_IN_PLACE_MS", 0)
    send = probed(*answers, **options)
    with working(reader, run_id, lambda run: (STEPS[step](run, send), run.end())):
        offer(reader, run_id)
        ended(reader, run_id)
    assert [(call["state"], call["attempt"]) for call in reader.calls(run_id)] == [
        ("done", attempts)
    ]
    assert (send.looks, len(list(reader.events(run_id, type="lease.began")))) == (2, 2)


def test_a_pool_asks_after_a_crash(log, run_id):
    log.append(run_id, [label(run_id)])
    epoch = log.resume(run_id, worker="dead", ttl_ms=60_000)["epoch"]
    log.ask(run_id, epoch=epoch, id="send", attempt_id="a", tool="send", input={}, probe=True)
    log.release(run_id, epoch=epoch)
    send = probed(Done("Found"))
    with working(log, run_id, lambda run: run.end(content=run.call("send", send))):
        ended(log, run_id)
    assert log.get_call(run_id, "send")["value"] == "Found"


def test_in_a_pool_a_step_inside_a_tool_waits_out_the_quiet_time_in_place(reader, run_id):
    send = probed(Absent(), quiet_after_ms=1200)

    def handle(run):
        run.end(content=run.call("outer", lambda: run.call("send", send)))

    with working(reader, run_id, handle):
        offer(reader, run_id)
        ended(reader, run_id)
    assert [call["attempt"] for call in reader.calls(run_id)] == [1, 2]


def test_a_spent_budget_is_not_taken_for_a_changed_step(log, run_id):
    send = probed(Absent(sealed=True))
    with log.run(run_id) as run:
        with pytest.raises(TimeoutError):
            run.call("send", send)
        log.set_policy(run_id, {"max_steps": 0})
        with pytest.raises(oncelog.OverBudget):
            run.call("send", send)
