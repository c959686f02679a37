"""A pool finishes its runs through kills and an outage, with each effect once and no person.

ONCELOG_LONG=1 gives the full size, and ONCELOG_SEED other choices. The seed fixes the order of the
faults; which call each one meets depends on the scheduler.
"""

import collections
import contextlib
import json
import os
import pathlib
import random
import subprocess
import sys
import threading
import time

import pytest
from harness import Server, environment, serving, wait_for

import oncelog

RUNS, KILLS, OUTAGE_SECONDS = (200, 50, 20) if os.environ.get("ONCELOG_LONG") else (12, 6, 1)
SEED = int(os.environ.get("ONCELOG_SEED", 1))
CONFIG = """
[tools.ship]
quiet_after_ms = 2000
[tools.ship.lookup]
url = "{service}/shipments/{{key}}"
done = {{ status = 200 }}
absent = {{ status = 404 }}

[notify.on-call]
url = "{receiver}"
secret = "whsec_dGhlIHNlY3JldCBvZiB0aGlzIHRlc3QgYWxvbmU="
on = ["doubt", "approval", "alert", "failed"]
"""


def reply(status, value=None):
    return status, "application/json", json.dumps(value).encode()


class Service:
    """Only /pay drops a repeated key, and only /book heeds a seal."""

    def __init__(self):
        self.lock = threading.Lock()
        self.effects, self.made, self.sealed = collections.Counter(), {}, {}
        self.down = False
        # Gets (tool, moment, worker, key), and says whether it has killed that worker.
        self.trap = lambda *_: False

    def __call__(self, method, path, headers, body):
        with self.lock:
            if self.down:
                return reply(503)
            if method == "GET":
                found = self.made.get(path.rpartition("/")[2])
                return reply(200 if found else 404, found)
            tool, sent = path[1:], json.loads(body or "null")
            if sent is None:  # Its sender was killed halfway.
                return None
            key, attempt = headers["Idempotency-Key"], int(headers["Oncelog-Attempt"])
            if tool == "seal":
                self.sealed[key] = max(attempt, self.sealed.get(key, 0))
                return reply(200, self.made.get(key))
            if attempt <= self.sealed.get(key, 0):
                return reply(409)
            if self.trap(tool, "before", sent["worker"], key):
                return None
            if not (tool == "pay" and key in self.made):
                self.made[key] = f"{tool} {sent['order']}"
                self.effects[self.made[key]] += 1
            if self.trap(tool, "after", sent["worker"], key):
                return None
            return reply(200, self.made[key])


class World:
    def __init__(self, directory, stack):
        self.service, self.told, self.workers = Service(), [], {}
        self.kills, self.hit = collections.Counter(), set()
        self.listening = stack.enter_context(contextlib.ExitStack())
        self.url = self.listening.enter_context(serving(self.service))
        receiver = stack.enter_context(serving(self.receive))
        (directory / "oncelog.toml").write_text(CONFIG.format(service=self.url, receiver=receiver))
        self.server = Server(directory / "data", "--config", directory / "oncelog.toml")
        stack.callback(self.server.kill)
        self.log = stack.enter_context(oncelog.Client(self.server.url))
        stack.callback(lambda: [self.kill_worker(pid) for pid in list(self.workers)])
        self.outage = threading.Thread(target=self.be_down)
        stack.callback(lambda: self.outage.is_alive() and self.outage.join())
        self.hire()

    def receive(self, method, path, headers, body):
        self.told.append(json.loads(body))
        return reply(200)

    def hire(self):
        script = pathlib.Path(__file__).with_name("unattended_worker.py")
        while len(self.workers) < 3:
            env = environment(ONCELOG_URL=self.server.url)
            worker = subprocess.Popen([sys.executable, script, self.url], env=env)
            self.workers[worker.pid] = worker

    def kill_worker(self, pid):
        worker = self.workers.pop(pid)
        worker.kill()
        assert worker.wait() == -9

    def offer(self, run):
        self.log.append(run, [{"id": "go", "type": "user.message", "data": {"content": "Go"}}])

    def strike(self, victim, tool, moment, runs):
        """Offers the runs, and kills the victim inside a call of the tool, if one comes soon."""
        sprung = threading.Event()

        def kill(pid, where):
            self.server.kill() if victim == "server" else self.kill_worker(pid)
            self.kills[victim, where] += 1
            sprung.set()

        def trap(at_tool, at_moment, pid, key):
            # Each call once at most: five deaths in one call are meant to need a person.
            fits = (at_tool, at_moment) == (tool, moment) and key not in self.hit
            if sprung.is_set() or not fits or pid not in self.workers:
                return False
            self.hit.add(key)
            kill(pid, "in a call")
            return victim == "worker"

        with self.service.lock:  # Or the server could be killed before it has the runs.
            for run in runs:
                self.offer(run)
            self.service.trap = trap
        sprung.wait(1.5 if self.outage.is_alive() else 10)
        with self.service.lock:
            if not sprung.is_set():
                kill(next(iter(self.workers)), "elsewhere")
        if victim == "server":
            self.server.start()
        self.hire()

    def be_down(self):
        """First with 503, and then with no listener."""
        self.service.down = True
        time.sleep(OUTAGE_SECONDS / 2)
        self.listening.close()
        time.sleep(OUTAGE_SECONDS / 2)
        self.service.down = False
        self.listening.enter_context(serving(self.service, int(self.url.rpartition(":")[2])))


@pytest.fixture
def world(tmp_path):
    with contextlib.ExitStack() as stack:
        yield World(tmp_path, stack)


def test_only_a_tool_that_cannot_be_asked_needs_a_person(world):
    print(f"ONCELOG_SEED={SEED}")
    chance, began = random.Random(SEED), time.monotonic()
    log, runs = world.log, [f"order-{number}" for number in range(RUNS)]
    places = [(tool, moment) for tool in ("pay", "book", "ship") for moment in ("before", "after")]
    chance.shuffle(places)
    servers, outage_at = (
        chance.sample(range(KILLS), KILLS // 5),
        chance.randrange(KILLS // 2, KILLS),
    )
    for kill in range(KILLS):
        if kill == outage_at:
            world.outage.start()
        victim = "server" if kill in servers else "worker"
        world.strike(victim, *places[kill % len(places)], runs[kill::KILLS])

    def finished():
        assert world.told == []
        time.sleep(0.1)
        return all(run["status"] == "ended" for run in log.runs(prefix="order-"))

    world.outage.join()
    wait_for(finished)
    wanted = [f"{tool} {run}" for run in runs for tool in ("pay", "book", "ship")]
    assert world.service.effects == collections.Counter(wanted)
    assert [*log.doubts(), *log.approvals(), *log.alerts(), *world.told] == []
    assert log.verify_store()["ok"]
    attempts = sum(call["attempt"] for run in runs for call in log.calls(run))
    assert attempts > len(wanted)
    print(f"{len(wanted)} effects, {attempts} attempts, {time.monotonic() - began:.0f} s")
    print(f"kills: {dict(world.kills)}")

    # Notifications go in order, so once a later one is here, no second can be on its way.
    world.strike("worker", "shout", "after", ["bare"])
    wait_for(lambda: world.told)
    log.append("last", [{"id": "end", "type": "run.ended", "data": {"outcome": "failed"}}])
    wait_for(lambda: world.told[-1]["run"] == "last")
    assert [(each["type"], each["run"]) for each in world.told[:-1]] == [("doubt", "bare")]
    assert world.service.effects["shout bare"] == 1
