"""Real kills of a process that runs the real SDK. The docs quote these counts."""

import contextlib
import itertools
import json
import os
import shlex
import signal
import sqlite3
import subprocess

import httpx
import pytest
import victims
from harness import BINARY, PATIENCE, Proxy, serving
from scripted import USAGE, call, results, say

POINTS = list(itertools.product("ab", ["before", "entered", "effected", "after"]))


def session_length(directory):
    with contextlib.closing(sqlite3.connect(directory / "session.db")) as db:
        return db.execute("SELECT count(*) FROM agent_messages").fetchone()[0]


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(("adapter", "repeats", "doubts"), [(False, 4, 0), (True, 0, 4)])
def test_kills_around_each_effect(
    server, child, tmp_path, run_id, streamed, adapter, repeats, doubts
):
    repeated = doubted = 0
    for what, when in POINTS:
        directory = tmp_path / f"{what}-{when}"
        directory.mkdir()
        effects = directory / "effects"
        effects.touch()
        job = victims.work, server.url if adapter else None, f"{run_id}-{what}-{when}", directory
        assert child(*job, streamed, (what, when)) == -signal.SIGKILL
        code = child(*job, streamed, None)
        if code == victims.IN_DOUBT:
            doubted += 1
            assert when in ("entered", "effected")
            found = f"done --content 'made {what}'" if what in effects.read_text() else "not_done"
            words = shlex.split((directory / "doubt").read_text().replace("OUTCOME", found))
            subprocess.run([BINARY, *words[1:], "--url", server.url], check=True)
            code = child(*job, streamed, None)
        assert code == 0
        assert set(effects.read_text()) == set("ab")
        repeated += len(effects.read_text()) - 2
        if adapter:  # The question, three calls with their results, and the answer.
            assert session_length(directory) == 8
    assert (repeated, doubted) == (repeats, doubts)


def test_the_example_survives_a_kill_after_a_refund(server, reader, child, tmp_path, run_id):
    turns = {
        0: [call("transfer_to_billing")],
        1: [call("refund", f"c{order}", order_id=order, cents=500) for order in (41, 42)],
        3: [say("Both are refunded.")],
    }
    asked = []

    def provider(method, path, headers, body):
        asked.append(results(json.loads(body)["input"]))
        response = {"id": "resp_1", "output": turns[len(asked[-1])], "usage": USAGE}
        return 200, "application/json", json.dumps(response).encode()

    def kill(method, path, body):
        if b"Refunded order" in body:
            with contextlib.suppress(ProcessLookupError):
                os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)
            return True

    with httpx.Client(trust_env=False, timeout=PATIENCE) as http:
        proxy = Proxy(server.url, http)
        proxy.before = kill
        with serving(provider) as mock, serving(proxy) as deadly:

            def example(url):
                variables = {"ONCELOG_URL": url, "OPENAI_BASE_URL": mock, "OPENAI_API_KEY": "none"}
                return child(victims.example, tmp_path, [run_id, "some-model"], variables)

            assert example(deadly) == -signal.SIGKILL
            assert example(server.url) == 0

    assert (tmp_path / "output").read_text() == "Both are refunded.\n"
    assert len(asked) == 3
    assert asked[2][1:] == ["Refunded order 41", "Refunded order 42"]
    with contextlib.closing(sqlite3.connect(tmp_path / "shop.db")) as db:
        assert sorted(db.execute("SELECT * FROM refunds")) == [(41, 500), (42, 500)]
    assert reader.get_run(run_id)["agent"]["model"] == "some-model"
