import inspect
import itertools
import json
import socket
from decimal import Decimal

import pytest
from harness import BINARY, serving

import oncelog


def note(id, **data):
    return {"id": id, "type": "x.note", "data": data}


def test_both_clients_have_the_same_methods():
    for plain, twin in [
        (oncelog.Client, oncelog.AsyncClient),
        (oncelog.Run, oncelog.AsyncRun),
        (oncelog.Guard, oncelog.AsyncGuard),
    ]:
        names = [name for name in dir(twin) if not name.startswith("_")]
        assert names == [name for name in dir(plain) if not name.startswith("_")]
        for name in filter(lambda name: callable(getattr(twin, name)), names):
            one, other = (inspect.signature(getattr(each, name)) for each in (plain, twin))
            # A handler takes its own client's kind of run.
            assert str(one.parameters) == str(other.parameters).replace("AsyncRun", "Run")


def test_a_worker_by_hand(log, run_id):
    epoch = log.resume(run_id, worker="w")["epoch"]
    asked = log.ask(run_id, epoch=epoch, id="c", attempt_id="a", tool="t", input=None)
    assert asked["execute"]
    log.renew(run_id, epoch=epoch)
    log.release(run_id, epoch=epoch)
    assert log.recover(run_id)["cursor"]["next"] == "settle"
    assert log.settle(run_id, "c", "not_done", attempt=1)["state"] == "intended"
    result = {"call": "c", "attempt": 1, "outcome": "done"}
    log.append(run_id, [{"id": "r", "type": "tool.result", "data": result}], epoch=epoch)
    assert [alert["kind"] for alert in log.alerts() if alert["run"] == run_id] == ["contradiction"]
    assert log.get_run(run_id, at=3)["calls"][0]["state"] == "running"
    assert log.transcript(run_id)["messages"] == []
    with pytest.raises(oncelog.ApiError) as raised:
        log.append(run_id, [note("n")], expect_version=1)
    assert (raised.value.status, raised.value.code) == (409, "version_conflict")
    assert raised.value.problem["version"] == log.get_run(run_id)["version"]


def test_about_the_server(log):
    assert log.health()["status"] == "ok"
    assert "# TYPE" in log.metrics()
    assert "/v1/runs" in log.openapi()["paths"]


def test_lists_cross_pages(log, run_id):
    names = [f"{run_id}/é &{number}" for number in range(5)]
    for name in names:
        with log.run(name, labels={"kind": "a+b c"}) as run:
            for step in range(3):
                run.call(f"s{step}", lambda: None)
    found = log.runs(prefix=run_id, labels={"kind": "a+b c"}, status="idle", page_size=2)
    assert [run["run"] for run in found] == names
    assert [call["step"] for call in log.calls(names[0], page_size=2)] == [1, 2, 3]

    def seqs(**query):
        return [event["seq"] for event in log.events(names[0], page_size=2, **query)]

    assert seqs() == list(range(1, 13))
    assert seqs(order="desc", after=2, before=8) == [7, 6, 5, 4, 3]
    assert seqs(type="tool.call") == [4, 7, 10]
    assert seqs(follow=True, before=6) == [1, 2, 3, 4, 5]


def test_following(log, run_id):
    kind = f"x.{run_id}"
    log.append(run_id, [note(id) | {"type": kind} for id in "abc"])
    pages = list(log.feed_pages(type=kind, page_size=2))
    assert [len(page["events"]) for page in pages] == [2, 1]
    feed = log.feed(type=kind, cursor=pages[0]["cursor"], follow=True)
    events = log.events(run_id, after=2, follow=True)
    assert next(feed)["id"] == next(events)["id"] == "c"
    log.append(run_id, [note("d") | {"type": kind}])
    assert next(feed)["id"] == next(events)["id"] == "d"


def test_an_enormous_integer_does_not_block_a_reader(log, http, server, run_id):
    body = json.dumps({"events": [note("n", n=0)]}).replace("0", "9" * 5000)
    url = f"{server.url}/v1/runs/{run_id}/events"
    http.post(url, content=body, headers={"Content-Type": "application/json"})
    assert log.get_event(run_id, "n")["data"]["n"] == Decimal("9" * 5000)


def test_an_export_keeps_the_exact_text(log, connect, http, server, run_id, monkeypatch):
    data = r'{"n":[1.10,1e2],"s":"\u00e9 \ud83d ],"}'
    body = json.dumps({"events": [note(id) for id in "abc"]}).replace("{}", data)
    url = f"{server.url}/v1/runs/{run_id}/events"
    http.post(url, content=body, headers={"Content-Type": "application/json"})
    lines = list(log.export_run(run_id, page_size=2))
    assert [data in line for line in lines] == [True] * 3
    monkeypatch.setenv("ONCELOG", BINARY)
    with oncelog.local(":memory:") as local:
        other = connect(local.url)
        assert other.import_runs(lines[:1], more=True)[0]["added"] == 1
        assert other.import_runs(lines) == [{"run": run_id, "version": 3, "added": 2}]
        assert list(other.events(run_id)) == list(log.events(run_id))


def test_overload_is_resent_and_other_errors_are_not(connect, monkeypatch):
    statuses = itertools.chain([503, 502], itertools.repeat(500))
    tokens = []

    def answer(method, path, headers, body):
        tokens.append(headers["Authorization"])
        return next(statuses), "text/html", b"<h1>Oops</h1>"

    with serving(answer) as url:
        monkeypatch.setenv("ONCELOG_URL", url + "/")
        monkeypatch.setenv("ONCELOG_TOKEN", "secret\n")
        with pytest.raises(oncelog.ApiError, match=r"500.*Oops"):
            connect(None).health()
    assert tokens == ["Bearer secret"] * 3


def test_a_body_does_not_wait_for_its_head_to_be_acknowledged(server, monkeypatch):
    opened = []
    connect = socket.create_connection

    def watch(*args, **kwargs):
        opened.append(connect(*args, **kwargs))
        return opened[-1]

    monkeypatch.setattr(socket, "create_connection", watch)
    with oncelog.Client(server.url) as log:
        log.health()
        assert opened[0].getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_a_bad_url_is_named():
    with pytest.raises(ValueError, match="not 'nonsense'"):
        oncelog.Client("nonsense")


def test_local(tmp_path, monkeypatch):
    monkeypatch.setenv("ONCELOG", BINARY)
    with oncelog.local(tmp_path / "a b") as log:
        log.append("r", [note("n")])
    with oncelog.local(tmp_path / "a b") as log:
        assert log.get_run("r")["version"] == 1
    (tmp_path / "bad.toml").write_text("nonsense = 1\n")
    with pytest.raises(oncelog.OncelogError, match=r"did not start.*nonsense"):
        oncelog.local(":memory:", config=tmp_path / "bad.toml")
    monkeypatch.setenv("ONCELOG", str(tmp_path / "missing"))
    with pytest.raises(oncelog.OncelogError, match="no server at"):
        oncelog.local(tmp_path)
