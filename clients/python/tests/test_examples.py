"""Kills each example on both sides of each of its writes, runs it again, and counts effects."""

import contextlib
import itertools
import re
import shlex
import signal
import sqlite3
import subprocess
import sys
import threading
from datetime import datetime, timedelta

import models
import pytest
from harness import BINARY, ROOT, Proxy, Server, environment, python, serving, wait_for
from streams import kept_texts, streamed

import oncelog


def rows(path, table):
    with contextlib.closing(sqlite3.connect(path)) as db:
        return sorted(db.execute(f"SELECT * FROM {table}"))


def test_job(example, server):
    crashes = doubts = 0
    for directory, _, again in example("job.py").crashes():
        crashes += 1
        code, output = again()
        if code:
            doubts += 1
            command = shlex.split(re.search("`(oncelog settle .*)`", output)[1])
            command[command.index("OUTCOME")] = "not_done"
            env = environment(ONCELOG_URL=server.url)
            subprocess.run([BINARY, *command[1:]], env=env, check=True)
            code, output = again()
        assert code == 0, output
        told = [line.split()[1] for line in (directory / "outbox.txt").read_text().splitlines()]
        assert told == [f"{ticket}@example.com" for ticket in output.split()[1:]]
        assert len(told) == 2
    # Only a kill between a mail's permission and its sending needs a person.
    assert (crashes, doubts) == (16, 2)


def test_payment(example):
    crashes = 0
    for directory, _, again in example("payment.py").crashes():
        crashes += 1
        assert again() == (0, "Entries: 1 2\n")
        assert rows(directory / "ledger.db", "entries") == [("buyer", -1999), ("seller", 1999)]
    assert crashes == 12


def test_payroll(tmp_path, http):
    script, server = ROOT / "examples/python/payroll.py", Server(tmp_path / "data")
    proxy, log, workers = Proxy(server.url, http), oncelog.Client(server.url), []
    lock = threading.Lock()
    # Who dies at which request: before the server gets it, or after, with the reply lost.
    kills = [
        ("server", "after", b"/child"),
        ("worker", "after", b"/child"),
        ("worker", "before", b"run.ended"),
        ("worker", "after", b"tool.call"),
        ("worker", "before", b"tool.result"),
        ("server", "after", b"tool.result"),
    ]

    def killer(side):
        def point(method, path, body):
            with lock:
                if not (kills and kills[0][1] == side and kills[0][2] in path.encode() + body):
                    return False
                if kills.pop(0)[0] == "server":
                    server.kill()
                    server.start()
                else:
                    workers[-1].kill()
                return True

        return point

    def firings():
        events = log.events("payroll", type="user.message")
        return [event for event in events if event["data"].get("author") == "trigger:payday"]

    def tend():
        """Plays the supervisor and the person who approves. True once all is paid."""
        if not workers or workers[-1].poll() is not None:
            assert not workers or workers[-1].returncode == -signal.SIGKILL
            command = [sys.executable, script, "work", "500"]
            workers.append(
                subprocess.Popen(command, cwd=tmp_path, env=environment(ONCELOG_URL=url))
            )
        for call in log.approvals():
            log.approve(call["run"], call["call"])
        if list(log.triggers()):
            if not kills and len(firings()) >= 3:
                log.remove_trigger("payday")
            return False
        return log.get_run("payroll")["cursor"]["next"] == "idle"

    proxy.before, proxy.after = killer("before"), killer("after")
    with contextlib.ExitStack() as stack:
        stack.callback(server.kill)
        stack.enter_context(log)
        url = stack.enter_context(serving(proxy))
        stack.callback(lambda: [(worker.kill(), worker.wait()) for worker in workers])
        assert (
            python(script, "schedule", 1500, cwd=tmp_path, ONCELOG_URL=server.url).returncode == 0
        )
        wait_for(tend)

        assert not kills
        dues = [datetime.fromisoformat(event["data"]["due"]) for event in firings()]
        assert {b - a for a, b in itertools.pairwise(dues)} == {timedelta(milliseconds=1500)}
        weeks = range(1, len(dues) + 1)
        assert rows(tmp_path / "payroll.db", "payments") == [(week, 1000 + week) for week in weeks]
        calls = list(log.calls("payroll"))
        assert [(call["tool"], call["state"]) for call in calls] == [
            (tool, "done") for _ in weeks for tool in ("add_up", "pay")
        ]
        children = {run["run"]: run["status"] for run in log.runs(prefix="payroll~")}
        assert children == {call["child"]: "ended" for call in calls[::2]}
        assert len(children) == len(list(log.events("payroll", type="tool.approval"))) == len(dues)
        assert log.verify_store()["ok"]


SDKS = {
    "anthropic": ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"),
    "openai": ("OPENAI_API_KEY", "OPENAI_BASE_URL"),
    "gemini": ("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"),
}


@pytest.mark.extra
@pytest.mark.parametrize("sdk", SDKS)
def test_agent(sdk, example, reader):
    requests = []

    def provider(method, path, headers, body):
        """Like a real model, it asks for the refunds whenever it does not see them made."""
        requests.append(body.decode())
        wanted = [order for order in (41, 42) if f"Refunded order {order}" not in requests[-1]]
        calls = [("refund", {"order_id": order, "cents": 500}) for order in wanted]
        return streamed(sdk, "On it." if calls else "Both are refunded.", calls)

    key, address = SDKS[sdk]
    crashes = 0
    with serving(provider) as url:
        agent = example(f"agent_{sdk}.py", "mock", **{key: "mock", address: url})
        for directory, run, again in agent.crashes("mock"):
            crashes += 1
            assert again() == (0, "Both are refunded.\n")
            assert rows(directory / "shop.db", "refunds") == [(41, 500), (42, 500)]
            usage = reader.get_run(run)["usage"]
            assert (usage["input"], usage["output"]) == (20, 10)
            assert kept_texts(reader, run) == ["On it.", "Both are refunded."]
    assert crashes == 28
    assert (sdk == "anthropic") == ('"cache_control"' in requests[-1])
    assert "parsed_output" not in requests[-1]
    # The SDK passed on the prompt, the schema and the signature. Gemini's uses URL-safe base64.
    last = requests[-1].replace("-", "+").replace("_", "/")
    assert all(part in last for part in ("help desk", "The amount, in cents", models.SIGNATURE))
