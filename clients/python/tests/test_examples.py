"""Kills each example on both sides of each of its writes, runs it again, and counts effects."""

import contextlib
import itertools
import json
import os
import pathlib
import re
import shlex
import signal
import sqlite3
import subprocess
import sys
import uuid

import models
import pytest
from harness import BINARY, ROOT, environment, serving


class Example:
    def __init__(self, process, proxy, directory):
        self.process, self.proxy, self.directory = process, proxy, directory

    def run(self, directory, arguments, kill_at=None):
        """An even `kill_at` is before the server gets a write, and an odd one after."""
        print(json.dumps([str(directory), arguments]), file=self.process.stdin, flush=True)
        points = itertools.count()

        def point(method, path, body):
            if method == "POST" and next(points) == kill_at:
                os.kill(child, signal.SIGKILL)
                return True

        child = int(self.process.stdout.readline())
        self.proxy.before = self.proxy.after = point
        print(file=self.process.stdin, flush=True)
        code = int(self.process.stdout.readline())
        return code, (directory / "output").read_text()

    def crashes(self, *arguments):
        """For each point, a directory and a run that was killed there, and how to run it again."""
        for kill_at in itertools.count():
            directory = self.directory / str(kill_at)
            directory.mkdir()
            words = [f"run-{uuid.uuid4()}", *arguments]
            code, output = self.run(directory, words, kill_at)
            if code != signal.SIGKILL:
                assert code == 0, output
                return
            yield directory, words[0], lambda d=directory, w=words: self.run(d, w)


@pytest.fixture
def example(proxy, tmp_path):
    with contextlib.ExitStack() as stack:

        def start(name, *arguments, **variables):
            forker = pathlib.Path(__file__).with_name("forker.py")
            script = ROOT / "examples/python" / name
            process = subprocess.Popen(
                [sys.executable, forker, script, f"run-{uuid.uuid4()}", *arguments],
                cwd=tmp_path,
                env=environment(ONCELOG_URL=proxy.url, **variables),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            return Example(stack.enter_context(process), proxy, tmp_path)

        yield start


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
        response = getattr(models, sdk)("On it." if calls else "Both are refunded.", calls)
        return 200, "application/json", json.dumps(response).encode()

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
    assert crashes == 28
    # The SDK passed on the prompt, the schema and the signature. Gemini's uses URL-safe base64.
    last = requests[-1].replace("-", "+").replace("_", "/")
    assert all(part in last for part in ("help desk", "The amount, in cents", models.SIGNATURE))
