"""The worker of test_chaos.py. Each request goes to any server, and if need be to another."""

import itertools
import json
import random
import sys
import time
from contextlib import suppress
from http.client import HTTPException

import harness
from harness import Client, fresh_id, path_of, result


class FencedError(Exception):
    pass


def work(ports, tool_port, run, calls):
    harness.PATIENCE = 0.5  # It gives up on a paused server, which may still act on the request.

    def send(route, **body):
        while True:
            with suppress(OSError, HTTPException):
                reply = Client(random.choice(ports)).post(path_of(run, route), **body)
                if reply.json.get("code") == "fenced":
                    raise FencedError
                if reply.json.get("code") != "lease_held":
                    return reply.ok()
            time.sleep(0.02)

    def step(epoch, call):
        while True:
            view = send(
                "calls", epoch=epoch, id=call, attempt_id=fresh_id(), tool="send", input=call
            )
            if view["state"] == "done":
                return
            if not view["execute"]:
                send("recover")
                continue
            time.sleep(random.uniform(0, 0.02))
            headers = {"Idempotency-Key": view["key"], "Oncelog-Attempt": view["attempt"]}
            outcome = "unknown"
            with suppress(OSError):
                acted = Client(tool_port).request(
                    "POST", "/act", json.dumps(call).encode(), headers
                )
                outcome = "done" if acted.status == 200 else "not_done"
            time.sleep(random.uniform(0, 0.02))
            send("events", epoch=epoch, events=[result(call, outcome, view["attempt"])])

    while True:
        with suppress(FencedError):
            view = send("resume", worker="w", id=fresh_id(), ttl_ms=700)
            first = max(view["cursor"]["step"] - 3, 0)
            for number in range(first, calls) if calls else itertools.count(first):
                step(view["epoch"], f"{run}{number}")
            return


if __name__ == "__main__":
    work(**json.loads(sys.argv[1]))
