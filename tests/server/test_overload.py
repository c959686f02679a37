"""Crowds of slow or greedy clients: memory stays in bounds, and a worker is served throughout.

ONCELOG_OVERLOAD=N makes the crowds and the bad input up to N times as large, and prints each peak.
"""

import http.client
import json
import os
import re
import resource
import socket
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from harness import BINARY, PATIENCE, Case, Reply, event, fresh_id, intent, until, user

KIB, MIB = 1 << 10, 1 << 20
SCALE = int(os.environ.get("ONCELOG_OVERLOAD", "1"))
# A sanitizer's own memory is many times the server's.
SANITIZED = re.search(b"__[at]san_init", BINARY.read_bytes()) is not None
CONFIG = "request_mib = 384\nrun_cache_mib = 16\nblock_cache_mib = 8\n"
BOUND = (384 + 16 + 8 + 128) * MIB
CONNECTION = 32 * KIB


def head(target, size=None):
    if size is None:
        return f"GET {target} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
    return (
        f"POST {target} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        f"Content-Length: {size}\r\n\r\n"
    ).encode()


def batch(*events):
    return json.dumps({"events": events}, separators=(",", ":")).encode()


def status_on(link):
    """The status of the reply, which is left unread; None if the server closed the connection."""
    with suppress(ConnectionError):
        return int(link.recv(12, socket.MSG_PEEK)[9:] or 0) or None


class OverloadCase(Case):
    def setUp(self):
        _, most = limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        self.addCleanup(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        self.most = min(10_000, most - 300)
        self.server = self.serve(f"{CONFIG}max_connections = {self.most}\n")
        self.idle = self.memory("VmRSS")
        self.links = []
        self.addCleanup(self.hang_up)

    def hang_up(self):
        for link in self.links:
            link.close()

    def memory(self, field):
        status = Path(f"/proc/{self.server.process.pid}/status").read_text()
        return int(re.search(rf"{field}:\s*(\d+) kB", status)[1]) * KIB

    def send(self, *pieces):
        """A connection that sends these and reads nothing. The server may close it meanwhile."""
        self.links.append(link := socket.socket())
        link.settimeout(PATIENCE)
        link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 * KIB)
        link.connect(("127.0.0.1", self.server.port))
        with suppress(ConnectionError):
            for piece in pieces:
                link.sendall(piece)
        return link

    @contextmanager
    def served_throughout(self):
        """A worker on one connection appends and reads all the while, and is never refused."""
        connection, stop = self.begin_get(self.server, "/healthz"), threading.Event()
        connection.getresponse().read()

        def work():
            version = 0
            while not (stop.wait(0.02) and version):
                version += 1
                kind = {"Content-Type": "application/json"}
                connection.request("POST", "/v1/runs/good/events", batch(user("x" * 2000)), kind)
                self.assertEqual(Reply.of(connection.getresponse()).ok()["version"], version)
                connection.request("GET", "/v1/runs/good")
                Reply.of(connection.getresponse()).ok()

        with ThreadPoolExecutor(1) as pool:
            worker = pool.submit(work)
            try:
                yield
            finally:
                stop.set()
        worker.result()
        peak, bound = self.memory("VmHWM"), self.idle + BOUND + CONNECTION * len(self.links)
        if "ONCELOG_OVERLOAD" in os.environ:
            figures = f"idle {self.idle // MIB}, peak {peak // MIB}, bound {bound // MIB} MiB"
            print(f"{self.id()}: {len(self.links)} connections, {figures}", file=sys.stderr)
        if not SANITIZED:
            self.assertLess(peak // MIB, bound // MIB)


class CrowdTest(OverloadCase):
    def test_the_most_connections_wait_and_one_more_is_turned_away(self):
        self.server.append("quiet", user("x"))
        poll = head("/v1/runs/quiet/events?after=1&wait_ms=300000")
        with self.served_throughout():
            # A long poll waits for the server, so none is closed to make room.
            for _ in range(self.most - 1):
                self.send(poll)
            excess = [self.send(head("/healthz")) for _ in range(100)]
            self.assertEqual({status_on(link) for link in excess}, {503})

    def test_idle_connections_make_room_for_a_newcomer(self):
        with self.served_throughout():
            # Clearly the oldest, whichever of the server's threads is slow to take one in.
            self.send(head("/healthz")).recv(64 * KIB)
            time.sleep(0.5)
            for n in range(self.most - 2):
                self.send(b"GET /healthz HTTP/1.1\r\nPadding: " + b"x" * 15_000 if n % 2 else b"")
            until(lambda: self.server.try_append("r", user("x")).status == 200, "a place")
            self.assertIsNone(status_on(self.links[0]))

    def slow_readers(self, target, count):
        with self.served_throughout():
            statuses = Counter(map(status_on, [self.send(head(target)) for _ in range(count)]))
            self.assertLessEqual(set(statuses), {200, 503, None})
            self.assertTrue(statuses[200] and statuses[503], statuses)
            until(lambda: self.server.request("GET", target).status == 200, "a reader's turn")

    def test_slow_readers_of_large_pages(self):
        self.server.append("r", *(user(os.urandom(MIB // 2).hex()) for _ in range(9)))
        self.slow_readers("/v1/runs/r/events", 80 * SCALE)

    def test_slow_readers_of_large_transcripts(self):
        self.server.append("r", *(user(os.urandom(MIB // 2).hex()) for _ in range(16)))
        self.slow_readers("/v1/runs/r/transcript?format=anthropic", 40 * SCALE)

    def test_slow_readers_of_streams(self):
        self.server.append("r", *(user(os.urandom(MIB // 2).hex()) for _ in range(9)))
        request = head("/v1/runs/r/events")[:-2] + b"Accept: text/event-stream\r\n\r\n"
        with self.served_throughout():
            statuses = Counter(map(status_on, [self.send(request) for _ in range(80 * SCALE)]))
            self.assertLessEqual(set(statuses), {200, 503, None})
            until(lambda: self.server.request("GET", "/v1/runs/r/events").status == 200, "a turn")

    def test_slow_writers_of_every_size(self):
        with self.served_throughout():
            for size, count in ((8 * MIB, 80 * SCALE), (64 * KIB, 2000 * SCALE)):
                request = head("/v1/runs/r/events", size) + b" " * (size - 1)
                for _ in range(min(count, self.most - 300 - len(self.links))):
                    self.send(request)
            large = user("x" * 9 * MIB)
            until(lambda: self.server.try_append("r", large).status == 200, "a writer's turn")

    def test_many_of_the_largest_bodies_at_once(self):
        body = batch(*(user(os.urandom(8 * MIB - 64).hex()) for _ in range(4)))
        self.assertAlmostEqual(len(body), 64 * MIB, delta=KIB)

        def write(run):
            link = self.send(head(f"/v1/runs/{run}/events", len(body)), body)
            with link, http.client.HTTPResponse(link) as response:
                response.begin()
                return Reply.of(response)

        taken, refused = [], []
        with self.served_throughout(), ThreadPoolExecutor(12) as pool:
            for _ in range(SCALE):
                runs = [fresh_id() for _ in range(12)]
                for run, reply in zip(runs, pool.map(write, runs), strict=True):
                    (taken if reply.status == 200 else refused).append(run)
                    if reply.status != 200:
                        self.refused(reply, 503, "overloaded")
                        self.assertEqual(reply.headers["Retry-After"], "1")
        self.assertTrue(taken and refused)
        self.assertEqual(self.server.run_ids(), sorted([*taken, "good"]))


class LimitTest(OverloadCase):
    def test_input_past_each_limit_is_refused_under_a_cap_on_memory_and_time(self):
        pid, size = self.server.process.pid, min(6 * SCALE, 60) * MIB
        resource.prlimit(pid, resource.RLIMIT_CPU, (PATIENCE, PATIENCE))
        if not SANITIZED:
            resource.prlimit(pid, resource.RLIMIT_DATA, (self.memory("VmData") + BOUND,) * 2)

        def many(item, size=size):
            return (item + b",") * (size // (len(item) + 1)) + item

        def bodies():
            note = b'{"events":[{"id":"a","type":"x.a","data":%s}]}'
            yield "events", b'{"events":[%s]}' % many(b"{}"), 400
            yield "events", b'{"events":[%s]}' % many(b'{"id":"a","type":"x.a","data":{}}'), 400
            yield "events", note % (b'{"a":' + b"[" * size), 400
            yield "events", note % (b'{"a":%s%s}' % (b"[" * (size // 2), b"]" * (size // 2))), 400
            yield "events", note % (b'{"a":[%s0]}' % (b"0," * (max(size, 17 * MIB) // 2))), 413
            yield "events", batch({**user("x"), "meta": {"m": "x" * 16 * MIB}}), 413
            yield "events", batch(user("x", "x" * size)), 400
            yield "events", batch(intent("a", "x" * 15 * MIB)), 400
            labels = dict.fromkeys(map(str, range(size // 100)), "")
            yield "events", batch(event("run.configured", labels=labels)), 400
            yield "events", b"{%s}" % many(b'"a":0', size if SANITIZED else 60 * MIB), 400
            yield "recover", b'{"answers":[%s]}' % many(b"{}"), 400
            yield "resume", b'{"worker":"%s"}' % (b"x" * size), 400
            yield None, b"{}\n" * (size // 3), 400

        with self.served_throughout():
            for route, body, status in bodies():
                with self.subTest(body[:70]):
                    target = f"/v1/runs/r/{route}" if route else "/v1/import"
                    reply = self.server.request("POST", target, body)
                    self.refused(reply, status, "invalid" if status == 400 else "too_large")
                    self.assertLess(len(reply.body), 4 * KIB)
            self.assertEqual(status_on(self.send(head("/v1/runs/r/events", 1 << 60))), 413)
            self.assertEqual(status_on(self.send(head("/" + "x" * MIB))), 400)
        self.assertEqual(self.server.run_ids(), ["good"])
