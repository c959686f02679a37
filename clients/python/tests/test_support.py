"""The support agent of the examples, through kills, a deploy and a cancel."""

import contextlib
import shutil
import sqlite3
import subprocess
import sys

import pytest
from harness import ROOT, Proxy, Server, environment, resting, serving, wait_for
from streams import kept_texts, streamed

import oncelog

EXAMPLES = ROOT / "examples/python"
WAIT = "            reply = run.wait_for("
SURVEY = """            if run.patched("survey"):
                run.call("survey", send_mail, to=customer, text="How did we do?")
"""


def provider(method, path, headers, body):
    if b"Thanks" in body:
        return streamed("anthropic", "You are welcome.")
    if b"Refunded order" in body:
        return streamed("anthropic", "It is refunded.")
    order, cents = (41, 20_000) if b"order 41" in body else (42, 500)
    return streamed("anthropic", "On it.", [("refund", {"order_id": order, "cents": cents})])


def test_it_is_short():
    assert len((EXAMPLES / "support.py").read_text().splitlines()) < 70


@pytest.mark.extra
def test_each_effect_happens_once(tmp_path, http):
    server, workers = Server(tmp_path / "data"), []
    proxy, log, script = (
        Proxy(server.url, http),
        oncelog.Client(server.url),
        tmp_path / "support.py",
    )
    source = (EXAMPLES / "support.py").read_text()
    script.write_text(source)
    shutil.copy(EXAMPLES / "shop.py", tmp_path)
    # The worker dies in mid-answer, after the refund, in mid-answer again, and after the mail.
    kills = [b"model.response", b"tool.result"] * 2

    def kill(method, path, body):
        if kills and kills[0] in body:
            kills.pop(0)
            workers[-1].kill()
            return True

    def tend(condition):
        """Plays the supervisor, and cuts a dead worker's lease short."""
        if not workers or workers[-1].poll() is not None:
            assert not workers or workers[-1].returncode < 0
            workers.append(subprocess.Popen([sys.executable, script, "m"], cwd=tmp_path, env=env))
        # The proxy keeps a dead worker's claims waiting, so one may yet begin a lease.
        dead = tuple(f":{worker.pid}" for worker in workers[:-1])
        for run in log.runs(status="running"):
            if (lease := log.get_run(run["run"])["lease"]) and lease["worker"].endswith(dead):
                log.resume(run["run"], worker="supervisor", ttl_ms=100, take_over=True)
        return condition()

    def until(run, next):
        def reached():
            view = log.get_run(run)
            nexts = [view["cursor"]["next"], *(call["next"] for call in view["calls"])]
            return next in nexts and not view["lease"]

        wait_for(lambda: tend(reached))

    def open_ticket(run, who, order):
        log.start(run, input={"from": who, "text": f"Refund order {order}"}, labels=labels)

    proxy.before, labels = kill, {"pool": "support"}
    with contextlib.ExitStack() as stack:
        stack.callback(server.kill)
        stack.enter_context(log)
        env = environment(
            ONCELOG_URL=stack.enter_context(serving(proxy)),
            ANTHROPIC_BASE_URL=stack.enter_context(serving(provider)),
            ANTHROPIC_API_KEY="mock",
        )
        stack.callback(lambda: [(worker.kill(), worker.wait()) for worker in workers])

        open_ticket("old", "ada", 41)
        until("old", "approve")
        log.approve("old", resting(log, "old", "approve")["call"])
        until("old", "wait_signal")
        assert not kills

        script.write_text(source.replace(WAIT, SURVEY + WAIT))
        workers[-1].kill()
        workers[-1].wait()
        log.signal("old", "reply", "Thanks")
        until("old", "ended")

        open_ticket("new", "bob", 42)
        until("new", "wait_signal")
        kills.append(b"tool.result")
        log.cancel("new", reason="Withdrawn")
        until("new", "ended")

        assert (kills, len(workers)) == ([], 7)
        assert log.result("old") == "Thanks"
        with pytest.raises(oncelog.RunCancelled, match="Withdrawn"):
            log.result("new")
        assert kept_texts(log, "old") == ["On it.", "It is refunded.", "You are welcome."]
        assert [item["type"] for item in log.watch("old")].count("drop") == 2
    with contextlib.closing(sqlite3.connect(tmp_path / "shop.db")) as db:
        assert list(db.execute("SELECT * FROM refunds")) == [(41, 20_000), (42, 500)]
    assert sorted(mail.read_text() for mail in tmp_path.glob("*.mail")) == [
        "ada: It is refunded.",
        "ada: You are welcome.",
        "bob: How did we do?",
        "bob: It is refunded.",
        "bob: Your ticket was closed.",
    ]
