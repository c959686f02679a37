"""A pool's worker for test_unattended.py. Usage: unattended_worker.py SERVICE_URL."""

import os
import sys

import httpx

import oncelog

SERVICE = sys.argv[1]
HTTP = httpx.Client(limits=httpx.Limits(max_keepalive_connections=0), timeout=60, verify=False)


def post(path, order):
    body = {"order": order, "worker": os.getpid()}
    return oncelog.http.post(f"{SERVICE}/{path}", json=body, client=HTTP).json()


@oncelog.tool(repeat="keyed")
def pay(order: str) -> str:
    return post("pay", order)


def seal(order):
    found = post("seal", order)
    return oncelog.Done(found) if found else oncelog.Absent(sealed=True)


@oncelog.tool(probe=seal)
def book(order: str) -> str:
    return post("book", order)


@oncelog.tool  # The server's configuration has its look-up.
def ship(order: str) -> str:
    return post("ship", order)


@oncelog.tool
def shout(order: str) -> str:
    return post("shout", order)


def handle(run):
    for tool in [shout] if run.id == "bare" else [pay, book, ship]:
        assert run.call(tool.name, tool, order=run.id) == f"{tool.name} {run.id}"
    run.end()


oncelog.Client().work(handle, concurrency=2, ttl_ms=1000)
