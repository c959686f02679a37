"""Several URLs: one real server behind two proxies, of which the first fails."""

import contextlib
import json
import threading

import pytest
from harness import BINARY, Proxy, serving, wait_for

import oncelog

NOTE = {"id": "n", "type": "x.note", "data": {}}


class Front(Proxy):
    """Keeps the paths that it saw. `fault` is "dead", "hung", a status, or the code of a 503."""

    def __init__(self, target, http):
        super().__init__(target, http)
        self.fault, self.seen, self.over = None, [], threading.Event()

    def __call__(self, method, path, headers, body):
        self.seen.append(path)
        fault = self.fault
        if fault is None:
            return super().__call__(method, path, headers, body)
        if fault == "hung":
            self.over.wait()
        if fault in ("dead", "hung"):
            return None
        if isinstance(fault, int):
            return fault, "text/html", b"away"
        return 503, "application/problem+json", json.dumps({"code": fault, "detail": ""}).encode()


@pytest.fixture
def fronts(server, http):
    with contextlib.ExitStack() as stack:
        pair = [Front(server.url, http), Front(server.url, http)]
        for front in pair:
            front.url = stack.enter_context(serving(front))
            stack.callback(front.over.set)
        yield *pair, [front.url for front in pair]


@pytest.mark.parametrize("fault", ["dead", "hung", "unavailable", 502, 504])
def test_a_client_keeps_to_a_server_until_it_fails(connect, fronts, run_id, fault):
    first, second, urls = fronts
    log = connect(urls, resend_for=0, timeout=1 if fault == "hung" else 30)
    log.health()
    first.fault = fault
    log.append(run_id, [NOTE])
    first.fault = None
    assert log.get_run(run_id)["version"] == 1
    assert (len(first.seen), len(second.seen)) == (2, 2)
    second.fault = "dead"
    log.health()
    assert (len(first.seen), len(second.seen)) == (3, 3)


def test_it_pauses_only_after_a_round(fronts, monkeypatch):
    first, second, urls = fronts
    first.fault = second.fault = "unavailable"
    pauses = []

    async def sleep(self, seconds):
        pauses.append((len(first.seen), len(second.seen)))
        if len(pauses) == 2:
            second.fault = None

    monkeypatch.setattr("oncelog._io.BlockingIo.sleep", sleep)
    with oncelog.Client(urls) as log:
        log.health()
    assert pauses == [(1, 1), (2, 2)]


def test_a_hung_server_does_not_cost_the_lease(connect, fronts, run_id):
    first, second, urls = fronts
    with connect(urls).run(run_id, ttl_ms=1800) as run:
        first.fault = "hung"
        # The third comes after the lease's first end, and only if those before were granted.
        wait_for(lambda: len(second.seen) >= 3)
        assert run.call("c", oncelog.tool(lambda: 7, name="seven")) == 7


def test_a_long_operation_moves_on_only_if_it_never_began(connect, fronts):
    first, second, urls = fronts
    with serving(None) as closed:
        pass
    first.fault = "unavailable"
    assert connect([closed, *urls], resend_for=0).proof_head()["root"]
    first.fault = "outcome_unknown"
    log = connect(urls)
    with pytest.raises(oncelog.Unreachable, match="not sent again"):
        log.proof_head()
    assert len(second.seen) == 1
    assert log.proof_head()["root"]


def test_the_pool_and_a_consumer_move_on(connect, fronts, reader, run_id):
    first, _, urls = fronts
    labels = {"id": "labels", "type": "run.configured", "data": {"labels": {"queue": run_id}}}
    reader.append(run_id, [labels, {"id": "go", "type": "user.message", "data": {"content": "Go"}}])
    first.before = lambda method, path, body: path.startswith(("/v1/events", "/v1/claim"))
    stop = threading.Event()
    assert next(connect(urls).consume(run_id, stop=stop))
    claimed = []
    connect(urls).work(
        lambda run: (claimed.append(run), stop.set()), labels={"queue": run_id}, stop=stop
    )
    assert len(claimed) == 1
    assert [path.split("/")[2][:5] for path in first.seen] == ["consu", "event", "claim"]


def test_all_urls_are_named_and_passed_on(connect, fronts, run_id, tmp_path, monkeypatch):
    first, second, urls = fronts
    monkeypatch.setenv("ONCELOG_URL", f"{first.url}/, {second.url}")
    log = connect(None, resend_for=0)
    assert log.url == ",".join(urls)
    first.fault = second.fault = "dead"
    with pytest.raises(oncelog.Unreachable, match=log.url):
        log.health()
    program = tmp_path / "program"
    program.write_text('#!/bin/sh\necho "$ONCELOG_URL"; exit 1\n')
    program.chmod(0o700)
    monkeypatch.setenv("ONCELOG", str(program))
    with pytest.raises(oncelog.OncelogError, match=f"status 1: {log.url}$"):
        log.checkpoint(run_id, dir=tmp_path)


@pytest.mark.parametrize("url", [[], "http://127.0.0.1:1,", ["http://127.0.0.1:1", "http://a:b"]])
def test_each_url_is_checked(url):
    with pytest.raises(ValueError, match="must be like"):
        oncelog.Client(url)


def test_a_local_server_keeps_to_its_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("ONCELOG", BINARY)
    monkeypatch.setenv("ONCELOG_POSTGRES", f"postgresql:///none?host={tmp_path}")
    with oncelog.local(tmp_path / "data") as log:
        log.append("r", [NOTE])
    assert any((tmp_path / "data").iterdir())
