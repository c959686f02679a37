"""A long replay reads pages, and comes to what it would by asking for each step."""

import json
import uuid

import pytest
from harness import Guarded, Mail, end_hard

import oncelog
from oncelog import _ahead

STEPS = 60


@oncelog.tool
def echo(value):
    return value


@pytest.fixture(autouse=True)
def always_fresh(monkeypatch):
    """So that no count depends on the machine's speed."""
    monkeypatch.setattr(_ahead, "_FRESH_SECONDS", 1e9)


@pytest.fixture
def sent(proxy):
    """The route of each request, less the run's own path."""
    sent = []
    proxy.before = lambda method, path, body: sent.append(f"{method} {path.split('/', 4)[4]}")
    return sent


@pytest.fixture
def watched(connect, proxy):
    return connect(proxy.url)


def steps(run, start=0, end=STEPS, value=lambda n: n):
    return [run.call(f"s{n}", echo, value=value(n)) for n in range(start, end)]


def record(reader, run_id, end=STEPS, **options):
    with reader.run(run_id, ttl_ms=600_000) as run:
        steps(run, end=end, **options)


def asks(sent):
    return sum(each.startswith("POST calls") for each in sent)


def test_a_first_run_makes_two_requests_a_step(watched, sent, run_id):
    with watched.run(run_id, ttl_ms=600_000) as run:
        steps(run, end=10)
    assert sent[1:-1] == ["POST calls?echo=false", "POST events?echo=false"] * 10


@pytest.mark.parametrize("ended", [False, True])
def test_a_replay_reads_pages(watched, sent, reader, run_id, ended):
    def program(run):
        values = []
        for n in range(STEPS):
            values += [
                run.call(f"s{n}", echo, value=n),
                run.memo(f"m{n}", lambda: uuid.uuid4().hex),
            ]
            run.say(f"u{n}", f"Message {n}")
        return values

    with reader.run(run_id) as run:
        first = program(run)
        if ended:
            run.end()
    with watched.run(run_id, ttl_ms=600_000) as run:
        assert program(run) == first
    assert len(sent) <= 32, sent


def test_a_page_is_bounded(watched, sent, reader, run_id, monkeypatch):
    monkeypatch.setattr(_ahead, "PAGE_ITEMS_MAX", 10)
    record(reader, run_id)
    with watched.run(run_id, ttl_ms=600_000) as run:
        assert steps(run) == list(range(STEPS))
    assert {each.rpartition("=")[2] for each in sent if "GET calls" in each} == {"10"}


def test_a_parent_does_not_ask_again_for_each_child(watched, sent, reader, run_id):
    def program(run):
        return [run.child(f"c{n}", f"Task {n}") for n in range(30)]

    for n in range(30):
        with pytest.raises(oncelog.ChildRunning), reader.run(run_id) as run:
            program(run)
        with reader.run(reader.get_call(run_id, f"c{n}")["child"]) as child:
            child.end(content=f"Answer {n}")
    with watched.run(run_id, ttl_ms=600_000) as run:
        assert program(run) == [f"Answer {n}" for n in range(30)]
    assert asks(sent) == 4


def test_each_pass_of_one_lease_reads_ahead(watched, sent, run_id):
    with watched.run(run_id, ttl_ms=600_000) as run:
        for _ in range(3):
            sent.clear()
            with pytest.raises(oncelog.ChildRunning):
                steps(run, end=30)
                run.child("child", "Task")
    assert asks(sent) <= 5


def test_a_changed_step_is_refused(log, reader, run_id):
    record(reader, run_id, value=lambda n: {"n": 1})
    with log.run(run_id) as run:
        steps(run, end=10, value=lambda n: {"n": 1})
        for n, value in enumerate([{"n": 2}, {"n": 1.0}, {"n": True}, {"n": "1"}, {}], 10):
            with pytest.raises(oncelog.StepChanged):
                run.call(f"s{n}", echo, value=value)
        with pytest.raises(oncelog.StepChanged):
            run.call("s20", oncelog.tool(echo.function, name="other"), value={"n": 1})
        run.call("s21", echo, value={"n": 1})["n"] = 2
        with pytest.raises(oncelog.StepRepeated) as repeated:
            run.call("s21", echo, value={"n": 1})
        assert repeated.value.value == {"n": 1}


def test_a_number_in_another_spelling_is_refused(log, reader, run_id, server, http):
    record(reader, run_id, end=10)
    with reader.run(run_id) as run:
        body = {"epoch": run.epoch, "id": "odd", "attempt_id": "a", "tool": "echo"}
        text = json.dumps(body | {"input": {"value": 1.1}}).replace("1.1", "1.10")
        kind = {"Content-Type": "application/json"}
        http.post(f"{server.url}/v1/runs/{run_id}/calls", content=text, headers=kind)
        data = {"call": "odd", "attempt": 1, "outcome": "done"}
        reader.append(run_id, [{"id": "r", "type": "tool.result", "data": data}], epoch=run.epoch)
    with log.run(run_id) as run, pytest.raises(oncelog.StepChanged):
        steps(run, end=10)
        run.call("odd", echo, value=1.1)


def test_a_changed_message_is_refused(log, reader, run_id):
    with reader.run(run_id) as run:
        for n in range(10):
            run.say(f"u{n}", "Hello")
    with log.run(run_id) as run:
        for n in range(8):
            run.say(f"u{n}", "Hello")
        with pytest.raises(oncelog.StepChanged):
            run.say("u8", "Goodbye")


@pytest.mark.parametrize(
    ("act", "error"),
    [
        (lambda log, id: log.resume(id, worker="other", take_over=True), oncelog.Fenced),
        (end_hard, oncelog.RunEnded),
        (lambda log, id: log.erase(id, reason="Asked"), oncelog.Erased),
    ],
)
@pytest.mark.parametrize("fresh", [True, False])
def test_a_worker_that_has_lost_its_run_stops(log, reader, run_id, monkeypatch, act, error, fresh):
    record(reader, run_id, end=12)
    mail = Mail()
    with pytest.raises(error), log.run(run_id) as run:
        steps(run, end=10)
        act(reader, run_id)
        if fresh:
            with pytest.raises(error):
                run.call("new", mail.tool, text="Hello")
        else:
            monkeypatch.setattr(_ahead, "_FRESH_SECONDS", -1)
        run.call("s10", echo, value=10)
        pytest.fail("it went on")
    assert mail.sent == []


def test_a_redaction_reaches_a_replay_under_way(log, reader, run_id, monkeypatch):
    record(reader, run_id, end=12, value=lambda n: f"marmalade {n}")
    with log.run(run_id) as run:
        steps(run, end=10, value=lambda n: f"marmalade {n}")
        reader.redact("marmalade", runs=[run_id])
        monkeypatch.setattr(_ahead, "_FRESH_SECONDS", -1)
        values = steps(run, 10, 12, value=lambda n: f"marmalade {n}")
    assert values == ["[redacted by oncelog] 10", "[redacted by oncelog] 11"]


def test_steps_from_a_page_count_as_passed(log, reader, run_id):
    mail = Mail()
    for end, client in [(12, reader), (13, log)]:
        with client.run(run_id) as run:
            for n in range(end):
                run.call(f"s{n}", mail.tool, text="Again")
    with log.run(run_id) as run:
        for n in range(12):
            run.call(f"s{n}", mail.tool, text="Again")
        with pytest.raises(oncelog.AwaitingApproval):
            run.call("renamed", mail.tool, text="Again")
    assert len(mail.sent) == 13


def test_a_step_that_is_not_plainly_done_is_asked_for(watched, sent, reader, run_id):
    def fail():
        raise oncelog.Failed("No")

    def unclear():
        raise TimeoutError

    guarded = oncelog.tool(echo.function, approval=True)
    unusual = {
        "failed": lambda run: run.call("failed", fail),
        "doubt": lambda run: run.call("doubt", unclear),
        "lost": lambda run: run.call("lost", lambda: {1}),
        "changed": lambda run: run.call("changed", guarded, value="old"),
        "adopt": lambda run: run.call("adopt", echo.using(adopt=True), value="a"),
    }

    def program(run):
        steps(run, end=10)
        outcomes = []
        for step in unusual.values():
            try:
                outcomes.append(step(run))
            except (oncelog.OncelogError, oncelog.Failed) as error:
                outcomes.append(type(error))
        return outcomes

    with reader.run(run_id) as run:
        program(run)
        reader.approve(run_id, "changed", input={"value": "new"})
        unusual["changed"](run)
    with watched.run(run_id, ttl_ms=600_000) as run:
        assert program(run) == [oncelog.Failed, oncelog.InDoubt, oncelog.Unstorable, "new", "a"]
    assert asks(sent) == 4 + len(unusual)


def test_once_inner_steps_and_waits_replay_from_a_page(watched, sent, reader, run_id):
    def program(run, once):
        steps(run, end=10)
        outer = oncelog.tool(lambda: run.call("inner", echo, value="in"), name="outer")
        with pytest.raises(oncelog.TimedOut):
            run.wait_for("late", signal="never", timeout=0)
        return [
            run.call("outer", outer),
            run.wait_for("wait", signal="go"),
            run.call("once", echo.using(once=once), value="o"),
        ]

    with reader.run(run_id) as run:
        reader.signal(run_id, "go", 7)
        first = program(run, run_id)
    for once, count in [(run_id, 4), (f"{run_id}-other", 5)]:
        sent.clear()
        with watched.run(run_id, ttl_ms=600_000) as run:
            assert program(run, once) == first == ["in", 7, "o"]
        assert asks(sent) == count


def test_a_cancel_is_heard_at_the_same_step_after_a_rewind(log, reader, run_id):
    record(reader, run_id, end=12)
    reader.rewind(run_id, to=reader.get_event(run_id, "s8")["seq"] - 1)
    reader.cancel(run_id)
    for _ in range(2):
        with log.run(run_id) as run:
            assert steps(run, end=12) == list(range(12))
            with pytest.raises(oncelog.CancelRequested):
                steps(run, 12, 13)
            assert steps(run, 13, 14) == [13]


def test_a_token_that_may_not_read_still_replays(connect, tmp_path):
    server = Guarded(tmp_path, writer="write")
    try:
        log = connect(server.url, **server.access("writer"))
        for _ in range(2):
            with log.run("r") as run:
                assert steps(run, end=10) == list(range(10))
    finally:
        server.kill()
