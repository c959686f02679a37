"""Each library under the client keeps its connections, and recovers from what befalls them."""

import asyncio
import os
import signal
import threading

import pytest
from harness import PATIENCE, Guarded, python, serving

import oncelog
from oncelog import _wire

OK = 200, "application/json", b'{"ok":true}'


@pytest.fixture(params=["direct", "httpx"])
def library(request, monkeypatch):
    if request.param == "httpx":
        monkeypatch.setattr("oncelog._io.wire", _wire.General)
        monkeypatch.setattr("oncelog._io.async_wire", _wire.AsyncGeneral)


def test_a_connection_that_the_server_closed_is_not_used(library, connect, server):
    log = connect(server.url, resend_for=0)
    log.health()
    server.kill()
    server.start()
    assert log.proof_head()["root"]


def test_a_large_body_and_odd_names_pass_through_tls(library, connect, tmp_path):
    server, content = Guarded(tmp_path, all="read,write"), os.urandom(3 << 20)
    try:
        log = connect(server.url, **server.access("all"))
        for name in ("..", "a/b?c%2F é"):
            log.start(name)
            assert log.get_run(name)["run"] == name
        assert log.blob("..", log.put_blob("..", content)["sha256"]) == content
        with pytest.raises(oncelog.Unreachable, match="not trusted"):
            connect(server.url).health()
    finally:
        server.kill()


def test_a_url_may_have_a_path_and_a_password(connect):
    seen = []
    with serving(lambda _, path, head, __: seen.append((path, head["Authorization"])) or OK) as url:
        connect(f"{url}/log").health()
        connect(url.replace("//", "//a:b@")).health()
    assert seen == [("/log/healthz", None), ("/healthz", "Basic YTpi")]


def test_the_environments_proxy_is_used_except_for_loopback(connect, server, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    seen = []
    with serving(lambda _, path, *__: seen.append(path) or OK) as url:
        monkeypatch.setenv("http_proxy", url)
        # Any other address of loopback counts as remote.
        remote = url.replace("127.0.0.1", "127.0.0.2")
        connect(remote, resend_for=0).health()
        connect(server.url).health()
    assert seen == [f"{remote}/healthz"]


def test_after_ctrl_c_no_request_gets_anothers_reply():
    interrupted, main = threading.Event(), threading.get_ident()

    def answer(method, path, *_):
        if path.endswith("first"):
            signal.pthread_kill(main, signal.SIGINT)
            interrupted.wait(PATIENCE)
        return 200, "application/json", f'"{path}"'.encode()

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with serving(answer) as url, oncelog.Client(url) as log:
            with pytest.raises(KeyboardInterrupt):
                log.get_run("first")
            interrupted.set()
            assert log.get_run("second") == "/v1/runs/second"
    finally:
        signal.signal(signal.SIGINT, handler)


def test_an_async_client_serves_several_loops_and_need_not_be_closed(server, tmp_path):
    program = (
        "import asyncio, oncelog\n"
        "log = oncelog.AsyncClient()\n"
        "for _ in range(2): asyncio.run(log.health())"
    )
    done = python("-c", program, cwd=tmp_path, ONCELOG_URL=server.url)
    assert (done.returncode, done.stderr) == (0, "")


def test_many_requests_wait_side_by_side(server, run_id):
    async def main():
        async with oncelog.AsyncClient(server.url) as log:
            await log.start(run_id)
            results = asyncio.gather(*(log.result(run_id) for _ in range(120)))
            async with log.run(run_id) as run:
                await run.end(value=7)
            return await results

    assert asyncio.run(main()) == [7] * 120
