"""Tokens, TLS, erasure, and the routes that keep a store."""

import asyncio
import json
import subprocess
import threading
import time

import pytest
from harness import BINARY, KILLING_TOOL, PATIENCE, Guarded, Server, python, serving, wait_for

import oncelog

NOTE = {"id": "n", "type": "x.note", "data": {}}

JOB = f"""{KILLING_TOOL}
with oncelog.Client().run("job-killed", take_over=True) as run:
    print(*[run.call(what, make, what=what) for what in "ab"])
    run.end()
"""


def start(directory):
    grants = {"worker": "read,write --runs job-", "writer": "write", "root": "read,admin"}
    return Guarded(directory, **grants)


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    server = start(tmp_path_factory.mktemp("guarded"))
    yield server
    server.kill()


@pytest.fixture
def job(run_id):
    return f"job-{run_id}"


def boom():
    raise RuntimeError("boom")


def never(*_):
    pytest.fail("a worker that had to stop started something")


def renewals(loop):
    async def tasks():
        return asyncio.all_tasks()

    names = [thread.name for thread in threading.enumerate()]
    return [*names, *(task.get_name() for task in loop.wait(tasks()))].count("oncelog-lease")


def test_a_private_authority_is_trusted_only_when_named(connect, guarded, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    with pytest.raises(oncelog.Unreachable, match="is not trusted"):
        connect(guarded.url, resend_for=10 * PATIENCE).health()
    assert connect(guarded.url, ca_file=guarded.ca).health()["status"] == "ok"
    with pytest.raises(oncelog.Unreachable, match=r"is not trusted.*mismatch"):
        connect(guarded.url.replace("127.0.0.1", "localhost"), ca_file=guarded.ca).health()
    with pytest.raises(ValueError, match=r"cannot read certificates from .*oncelog\.toml"):
        connect(guarded.url, ca_file=guarded.config)
    monkeypatch.setenv("SSL_CERT_FILE", str(guarded.ca))
    assert connect(guarded.url).health()["status"] == "ok"


def test_refusals_of_a_token(connect, guarded):
    for token in ("", "wrong"):
        with pytest.raises(oncelog.Unauthorized) as raised:
            connect(guarded.url, token=token, ca_file=guarded.ca).append("job-1", [NOTE])
        assert (raised.value.status, raised.value.code) == (401, "unauthorized")
    worker = connect(guarded.url, **guarded.access("worker"))
    for refused in (lambda: worker.append("other", [NOTE]), worker.verify_store, worker.proof_head):
        with pytest.raises(oncelog.ApiError, match=r"^forbidden"):
            refused()


def test_with_read_and_write_a_killed_job_makes_each_effect_once(guarded, tmp_path):
    variables = {"ONCELOG_URL": guarded.url, "SSL_CERT_FILE": str(guarded.ca)}
    variables["ONCELOG_TOKEN"] = guarded.access("worker")["token"]
    runs = [python("-c", JOB, cwd=tmp_path, **variables) for _ in range(4)]
    assert [run.returncode for run in runs] == [-9, -9, 0, 0], runs
    assert runs[-2].stdout == runs[-1].stdout == "a b\n"
    assert [line[0] for line in (tmp_path / "effects").read_text().splitlines()] == ["a", "b"]


def test_read_and_write_are_enough_for_every_step(connect, guarded, job):
    def model(request):
        wish = {"type": "tool_use", "id": "t", "name": "missing", "input": {}}
        first = len(request["messages"]) == 1
        content = [wish if first else {"type": "text", "text": "Done."}]
        stop = "tool_use" if first else "end_turn"
        return {"role": "assistant", "content": content, "stop_reason": stop}

    log = connect(guarded.url, **guarded.access("worker"))
    sealed = oncelog.tool(probe=lambda: oncelog.Absent(sealed=True))(boom)
    with log.run(job, env={"a": 1}, labels={"b": "c"}) as run:
        assert run.memo("memo", lambda: 1) == 1
        assert run.call("found", oncelog.tool(probe=lambda: oncelog.Done(2))(boom)) == 2
        with pytest.raises(RuntimeError, match="boom"):
            run.call("sealed", sealed)
        with pytest.raises(oncelog.InDoubt):
            run.call("doubt", boom)
        assert run.agent("task", "Go", model=model, format="anthropic", proceed=True) == "Done."
        with pytest.raises(oncelog.ApiError, match=r"^forbidden"):
            log.settle(job, "doubt", "done", attempt=1)
        run.end("failed")
    assert [call["state"] for call in log.calls(job)] == [
        "done",
        "cancelled",
        "maybe_done",
        "cancelled",
    ]
    assert {event["actor"] for event in log.events(job)} == {"worker"}


def test_write_alone_makes_calls_but_reads_nothing_back(connect, guarded, job):
    log = connect(guarded.url, **guarded.access("writer"))
    found = oncelog.tool(probe=lambda: oncelog.Done(2))(boom)
    forbidden = {"expected_exception": oncelog.ApiError, "match": "^forbidden"}
    with log.run(job) as run:
        assert run.call("c", lambda: 1) == 1
    with log.run(job) as run:
        assert run.call("c", lambda: 0) == 1
        run.say("hello", "Hello")
        with pytest.raises(**forbidden):
            run.memo("m", never)
        with pytest.raises(**forbidden):
            run.agent("task", model=never, format="anthropic")
        with pytest.raises(**forbidden):
            run.call("found", found)
        assert run.call("found", found) == 2
        run.end()
    with log.run(job) as run, pytest.raises(**forbidden):
        run.call("c", lambda: 0)


@pytest.fixture(params=[oncelog.Erased, oncelog.Unauthorized])
def doomed(request, connect, tmp_path):
    """A worker's client, what takes its run `job-1` from it, and the error that it then gets."""
    server = start(tmp_path)

    def strike():
        if request.param is oncelog.Unauthorized:
            return server.revoke("worker")
        with oncelog.Client(server.url, **server.access("root")) as root:
            root.erase("job-1", reason="asked")

    yield connect(server.url, **server.access("worker")), strike, request.param
    server.kill()


def test_a_loss_during_a_tool_stops_the_worker(doomed, loop):
    log, strike, error = doomed
    with pytest.raises(error), log.run("job-1", ttl_ms=3_600_000) as run:
        wait_for(lambda: renewals(loop) == 1)
        with pytest.raises(error):
            run.call("first", lambda: strike())
        wait_for(lambda: renewals(loop) == 0)
        for step in (
            lambda: run.call("first", never),
            lambda: run.call("second", never),
            lambda: run.memo("memo", never),
            lambda: run.agent("task", "Go", model=never, format="anthropic"),
            run.end,
        ):
            with pytest.raises(error):
                step()
    with pytest.raises(error), log.run("job-1"):
        never()


def test_the_renewal_hears_of_a_loss_and_ends(doomed, loop):
    log, strike, error = doomed
    with pytest.raises(error), log.run("job-1", ttl_ms=3000):
        wait_for(lambda: renewals(loop) == 1)
        strike()
        wait_for(lambda: renewals(loop) == 0)


def test_a_worker_that_knows_of_an_erasure_sends_nothing_more(connect, proxy, reader, run_id, loop):
    sent = []

    def slow():
        wait_for(lambda: renewals(loop) == 1)
        reader.erase(run_id, reason="asked")
        wait_for(lambda: renewals(loop) == 0)
        reader.append(run_id, [NOTE], expect_version=0)
        proxy.before = lambda method, path, body: sent.append(path)
        return "personal"

    with pytest.raises(oncelog.Erased), connect(proxy.url).run(run_id, ttl_ms=3000) as run:
        with pytest.raises(oncelog.Erased):
            run.call("slow", slow)
        run.memo("memo", never)
    assert sent == []


def test_erasure_retention_backup_and_verify(connect, tmp_path, request):
    server = Server(tmp_path / "data")
    request.addfinalizer(server.kill)
    log = connect(server.url)
    for name in ("a/é", "ended", "idle"):
        log.append(name, [NOTE])
    log.append("ended", [{"id": "e", "type": "run.ended", "data": {"outcome": "completed"}}])
    assert log.verify_store() == {"ok": True, "runs": 3, "events": 4, "findings": []}
    assert log.verify_run("ended") == {"ok": True, "runs": 1, "events": 2, "findings": []}

    backups = [log.backup(tmp_path / "backups", keep=1) for _ in range(2)]
    assert [each["backup"] for each in backups] == [1, 2]
    assert backups[1]["directory"] == str(tmp_path / "backups") and backups[1]["bytes"] > 0
    restore = [BINARY, "restore", tmp_path / "backups", "--data", tmp_path / "new", "--json"]
    assert subprocess.run([*restore, "--backup", "1"], capture_output=True).returncode != 0
    assert json.loads(subprocess.check_output(restore))["events"] == 4

    for _ in range(2):
        assert log.erase("a/é", reason="asked") == {"run": "a/é", "erased": True}
    with pytest.raises(oncelog.Erased) as raised:
        log.get_run("a/é")
    assert (raised.value.status, raised.value.code) == (410, "erased")
    assert next(log.feed(type="run.erased"))["data"]["reason"] == "asked"

    with pytest.raises(oncelog.ApiError, match=r"^invalid"):
        log.retention()
    due = {"dry_run": True, "count": 1, "runs": ["idle"]}
    wait_for(lambda: log.retention(dry_run=True, idle_ms=1000) == due)
    wait_for(lambda: log.retention(ended_ms=1000) == due | {"dry_run": False, "runs": ["ended"]})
    assert [run["run"] for run in log.runs()] == ["idle"]


def test_a_text_is_found_and_redacted(log, run_id):
    log.append(run_id, [{"id": "m", "type": "user.message", "data": {"content": "to ada@x.test"}}])
    (found,) = log.scan(pattern=r"\w+@x\.test", run=run_id, show=True)
    assert log.redact(found["text"], runs=[run_id])["redacted"] == [{"run": run_id, "seq": 1}]
    assert next(log.events(run_id))["data"]["content"] == "to [redacted by oncelog]"


LONG = {
    "redact": lambda log, **more: log.redact("a text", **more),
    "erase": lambda log, **more: log.erase("r", reason="asked", **more),
    "retention": lambda log, **more: log.retention(**more),
    "backup": lambda log, **more: log.backup("/backups", **more),
    "verify_store": lambda log, **more: log.verify_store(**more),
    "verify_run": lambda log, **more: log.verify_run("r", **more),
    "proof_head": lambda log, **more: log.proof_head(**more),
    "consistency_proof": lambda log, **more: log.consistency_proof(1, **more),
    "inclusion_proof": lambda log, **more: log.inclusion_proof("r", **more),
}


@pytest.mark.parametrize("operation", LONG.values(), ids=LONG)
def test_a_long_operation_is_resent_only_if_it_never_began(connect, operation):
    def problem(code):
        return lambda: (503, "application/problem+json", json.dumps({"code": code}).encode())

    def slow():
        time.sleep(0.2)
        return 200, "application/json", b'{"ok":true}'

    replies = [problem("overloaded"), slow]
    with serving(lambda *_: replies.pop(0)()) as url:
        assert operation(connect(url, timeout=0.1)) == {"ok": True}
        log, given_up = connect(url), threading.Event()
        for lost, options in [
            (lambda: None, {}),
            (problem("outcome_unknown"), {}),
            (lambda: (504, "text/html", b"A proxy's page"), {}),
            (lambda: given_up.wait(PATIENCE) and None, {"timeout": 0.01}),
        ]:
            replies[:] = [lost, slow]
            with pytest.raises(oncelog.Unreachable, match="was not sent again"):
                operation(log, **options)
            wait_for(lambda: replies == [slow])
        given_up.set()


def test_a_long_operation_waits_for_a_server_that_is_away(connect, server, caplog):
    def come_back():
        wait_for(lambda: "sending again" in caplog.text)
        server.start()

    server.kill()
    starter = threading.Thread(target=come_back)
    starter.start()
    try:
        assert len(connect(server.url).proof_head()["root"]) == 64
    finally:
        starter.join()
