"""Times the Python client against the server at URL, and prints the figures as JSON.

steps.py URL steps STEPS SECONDS   runs of STEPS steps, by each way in turn
steps.py URL replay STEPS REPLAYS  one run, and then its replays
"""

import asyncio
import base64
import functools
import http.client
import json
import os
import sys
import time
import uuid
from collections import Counter
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

import oncelog

Figures = Counter[str]
executions = 0


def work(step: int) -> str:
    global executions
    executions += 1
    return base64.b64encode(os.urandom(768)).decode()


async def async_work(step: int) -> str:
    return work(step)


TOOL = oncelog.tool(name="tool", repeat="unsafe")(work)
ASYNC_TOOL = oncelog.tool(name="tool", repeat="unsafe")(async_work)


def bare_run(connection: http.client.HTTPConnection, steps: int, name: str) -> list[str]:
    def post(route: str, **body: Any) -> Any:
        headers = {"Content-Type": "application/json"}
        connection.request("POST", f"/v1/runs/{name}/{route}", json.dumps(body).encode(), headers)
        reply = connection.getresponse()
        answer = json.loads(reply.read())
        if reply.status != 200:
            raise RuntimeError(answer)
        return answer

    epoch = post("resume", worker="bench")["epoch"]
    values = []
    for step in range(steps):
        call, attempt = f"step-{step}", uuid.uuid4().hex
        intent = {"id": call, "tool": "tool", "input": {"step": step}, "repeat": "unsafe"}
        if not post("calls?echo=false", epoch=epoch, attempt_id=attempt, **intent)["execute"]:
            raise RuntimeError(f"{call} may not start")
        values.append(work(step))
        data = {"call": call, "attempt": 1, "outcome": "done", "value": values[-1]}
        result = {"id": f"{attempt}:result", "type": "tool.result", "data": data}
        post("events?echo=false", epoch=epoch, events=[result])
    post("lease", epoch=epoch, release=True)
    return values


def blocking_run(log: oncelog.Client, steps: int, name: str) -> list[str]:
    with log.run(name) as run:
        return [run.call(f"step-{step}", TOOL, step=step) for step in range(steps)]


async def async_run(log: oncelog.AsyncClient, steps: int, name: str) -> list[str]:
    async with log.run(name) as run:
        return [await run.call(f"step-{step}", ASYNC_TOOL, step=step) for step in range(steps)]


def timed(run: Callable[[str], list[str]], name: str) -> tuple[Figures, list[str]]:
    before, cpu, began = executions, time.process_time(), time.perf_counter()
    values = run(name)
    figures = Counter(
        seconds=time.perf_counter() - began,
        cpuSeconds=time.process_time() - cpu,
        steps=len(values),
        executions=executions - before,
    )
    return figures, values


def compare_ways(url: str, steps: int, seconds: int) -> dict[str, Figures]:
    with oncelog.Client(url) as log, asyncio.Runner() as loop:
        async_log = oncelog.AsyncClient(url)
        connection = http.client.HTTPConnection(urlsplit(url).netloc)
        ways: dict[str, Callable[[str], list[str]]] = {
            "http.client": functools.partial(bare_run, connection, steps),
            "Client": functools.partial(blocking_run, log, steps),
            "AsyncClient": lambda name: loop.run(async_run(async_log, steps, name)),
        }
        for run in ways.values():
            run(uuid.uuid4().hex)
        totals: dict[str, Figures] = {way: Counter() for way in ways}
        end = time.perf_counter() + seconds * len(ways)
        while time.perf_counter() < end:
            for way, run in ways.items():
                totals[way].update(timed(run, uuid.uuid4().hex)[0])
        loop.run(async_log.close())
    return totals


def replay(url: str, steps: int, replays: int) -> list[Figures]:
    passes = []
    for _ in range(1 + replays):
        with oncelog.Client(url) as log:
            passes.append(timed(functools.partial(blocking_run, log, steps), "long"))
    if any(values != passes[0][1] for _, values in passes):
        raise RuntimeError("a replay gave other values")
    return [figures for figures, _ in passes]


if __name__ == "__main__":
    url, mode, steps, amount = sys.argv[1:]
    measure = {"steps": compare_ways, "replay": replay}[mode]
    print(json.dumps(measure(url, int(steps), int(amount))))
