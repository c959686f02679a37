"""Plays clients/scenarios, whose README gives the format."""

import contextlib
import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import ROOT, wait_for

import oncelog

SCENARIOS = [
    pytest.param(steps, id=f"{path.stem}: {name}")
    for path in sorted((ROOT / "clients/scenarios").glob("*.json"))
    for name, steps in json.loads(path.read_text()).items()
]
GUARD = [each for each in SCENARIOS if {"once", "look"} & each.values[0][0].keys()]
RUNS = [each for each in SCENARIOS if each not in GUARD]
STEPS = [
    "open",
    "close",
    "end",
    "call",
    "memo",
    "once",
    "look",
    "effects",
    "crash",
    "get",
    "post",
    "lose",
    "restart",
    "when",
]


class Boom(Exception):
    pass


class NeverLeft(Exception):
    pass


def unstorable(kind):
    cycle = []
    cycle.append(cycle)
    if kind == "huge":
        return "x" * 17 * 2**20
    deep = json.loads("[" * 300 + "]" * 300)
    return {"nan": float("nan"), "cycle": cycle, "function": print, "deep": deep}[kind]


def equal(left, right):
    return json.dumps(left, sort_keys=True) == json.dumps(right, sort_keys=True)


def matches(got, wanted):
    if isinstance(wanted, dict) and isinstance(got, dict):
        return all(name in got and matches(got[name], wanted[name]) for name in wanted)
    if isinstance(wanted, list) and isinstance(got, list):
        return len(got) == len(wanted) and all(map(matches, got, wanted))
    return equal(got, wanted)


class Player:
    def __init__(self, **parts):
        self.__dict__.update(parts)
        self.workers = {}
        self.losses = []
        self.beside = []
        # The client would take a failed check inside a tool for the tool's own error.
        self.faults = []

    def play_all(self, steps):
        try:
            for step in steps:
                self.play(step)
            for each in self.beside:
                each.result()
        finally:
            for run in self.workers.values():
                with contextlib.suppress(oncelog.Fenced):
                    run.__exit__(None)
        assert not self.losses

    def play(self, step):
        [kind] = [kind for kind in STEPS if kind in step]
        ran = []
        result = error = None
        try:
            scripted = (self.script(step, part, ran) for part in ("does", "probe"))
            result = getattr(self, kind)(step, *scripted)
        except Exception as raised:
            error = raised
        if self.faults:
            raise self.faults[0]
        if type(error).__name__ != step.get("raises", "NoneType"):
            raise AssertionError(f"{step} gave {error or result!r}") from error
        assert step.get("says", "") in str(error), step
        assert "value" not in step or equal(error.value, step["value"]), step
        assert "returns" not in step or equal(result, step["returns"]), (step, result)
        assert "has" not in step or matches(result, step["has"]), (step, result)
        assert sorted(ran) == [part for part in ("does", "probe") if part in step], step
        return error

    def script(self, step, part, ran):
        script = step.get(part, {})

        def function(**arguments):
            ran.append(part)
            let_out = None
            try:
                assert equal(arguments, step.get("input", {}))
                for inner in script.get("during", []):
                    self.play(inner)
                if "lets_out" in script:
                    let_out = self.play(script["lets_out"])
                assert "sees" not in script or matches(vars(oncelog.current()), script["sees"])
            except Exception as fault:
                self.faults.append(fault)
            if let_out:
                raise let_out
            if "fails" in script:
                raise oncelog.Failed(script["fails"], script.get("value"))
            if "throws" in script:
                raise {"Boom": Boom, "NeverLeft": NeverLeft}[script["throws"]]()
            if "absent" in script:
                return oncelog.Absent(sealed=script["absent"])
            if "cannot_tell" in script:
                return oncelog.Unknown()
            value = script.get("returns")
            if "unstorable" in script:
                value = unstorable(script["unstorable"])
            return oncelog.Done(value) if part == "probe" else value

        return function

    def open(self, step, *_):
        options = {name: step[name] for name in ("take_over", "env", "labels") if name in step}
        run = self.log.run(self.run_id, worker=step["open"], ttl_ms=3_600_000, **options)
        self.workers[step["open"]] = run.__enter__()

    def close(self, step, *_):
        self.workers.pop(step["close"]).__exit__(None)

    def end(self, step, *_):
        self.workers[step["end"]].end()

    def call(self, step, does, probe):
        tool = oncelog.tool(
            does,
            name=step.get("tool", "mail"),
            repeat=step.get("repeat"),
            probe=probe if "probe" in step else None,
            not_done=NeverLeft,
            approval=step.get("approval", False),
        )
        return self.workers[step["by"]].call(step["call"], tool, **step.get("input", {}))

    def memo(self, step, does, _):
        return self.workers[step["by"]].memo(step["memo"], does)

    def once(self, step, does, _):
        connection = self.database.connect()

        def effect():
            connection.execute("INSERT INTO effects VALUES ('x')")
            return does()

        try:
            return oncelog.Guard(connection).once(effect, key=step["once"], attempt=step["attempt"])
        finally:
            connection.commit()

    def look(self, step, *_):
        guard = oncelog.Guard(self.database.connect())
        return guard.probe(key=step["look"], attempt=step["attempt"]).to_json()

    def effects(self, step, *_):
        assert len(self.database.effects()) == step["effects"]

    def request(self, method, path, body=None):
        url = f"{self.server.url}/v1/runs/{self.run_id}{path}"
        reply = self.http.request(method, url, json=body)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def get(self, step, *_):
        return self.request("GET", step["get"])

    def post(self, step, *_):
        return self.request("POST", step["post"], step["body"])

    def crash(self, step, *_):
        epoch = self.request("POST", "/resume", {"worker": "dead", "take_over": True})["epoch"]
        body = {"epoch": epoch, "id": step["crash"], "attempt_id": str(uuid.uuid4())}
        body |= {"tool": "mail", "input": {}}
        body |= {name: step[name] for name in ("tool", "input", "repeat") if name in step}
        assert self.request("POST", "/calls", body)["execute"]

    def lose(self, step, *_):
        def lost(method, path, body):
            if method == "POST" and self.losses and path.split("?")[0].endswith(self.losses[0]):
                return self.losses.pop(0)

        self.losses.append(step["lose"])
        self.proxy.after = lost

    def when(self, step, *_):
        def play():
            url = f"{self.server.url}/v1/runs/{self.run_id}{step['when']}"
            wait_for(lambda: self.http.get(url).status_code == 200)
            for later in step["then"]:
                self.play(later)

        threads = ThreadPoolExecutor(1)
        self.beside.append(threads.submit(play))
        threads.shutdown(wait=False)

    def restart(self, *_):
        self.server.kill()
        self.server.start()


@pytest.mark.parametrize("steps", RUNS)
def test_run(steps, connect, proxy, server, http, run_id):
    log = connect(proxy.url)
    Player(log=log, proxy=proxy, server=server, http=http, run_id=run_id).play_all(steps)


@pytest.mark.parametrize("steps", GUARD)
def test_guard(steps, database):
    Player(database=database).play_all(steps)
