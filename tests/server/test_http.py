"""HTTP itself: guards, bodies, limits, overload, waiting and streams."""

import http.client
import json
import select
import socket
from contextlib import closing

from harness import PATIENCE, Case, Reply, event, intent, until, user

MIB = 1 << 20
JSON = {"Content-Type": "application/json"}
EVENTS = "/v1/runs/r/events"


def batch(*events):
    return json.dumps({"events": events}).encode()


def sized(size):
    """An event whose data takes `size` bytes."""
    return user("x" * (size - len('{"content":""}')))


class HttpCase(Case):
    config = ""

    def setUp(self):
        self.server = self.serve(self.config)

    def send_raw(self, data):
        link = socket.create_connection(("127.0.0.1", self.server.port), PATIENCE)
        self.enterContext(link).sendall(data)
        return link

    def announce(self, size):
        """Sends the head of an append that waits for leave to send its body."""
        return self.send_raw(
            f"POST {EVENTS} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
            f"Content-Length: {size}\r\nExpect: 100-continue\r\n\r\n".encode()
        )

    def expect_continue(self, link):
        wanted = b"HTTP/1.1 100 Continue\r\n\r\n"
        self.assertEqual(link.recv(len(wanted), socket.MSG_WAITALL), wanted)

    def reply_on(self, link):
        with http.client.HTTPResponse(link) as response:
            response.begin()
            return Reply.of(response)

    def begin(self, target, headers=None):
        connection = self.enterContext(closing(self.server.connect()))
        connection.request("GET", target, headers=headers or {})
        return connection


class GuardTest(HttpCase):
    def test_a_web_page_cannot_write(self):
        def post(headers):
            return self.server.request("POST", EVENTS, batch(user("x")), headers)

        for host in ("other.invalid", "127.0.0.1.other.invalid", "other.invalid@localhost", ""):
            self.refused(post({**JSON, "Host": host}), 403, "forbidden", "Host")
        for origin in ("http://other.invalid", "null", "http://127.0.0.1", ""):
            self.refused(post({**JSON, "Origin": origin}), 403, "forbidden", "Origin")
        self.refused(post({}), 415, "unsupported_media_type")
        for kind in (
            "text/plain",
            "text/plain; application/json",
            "application/json, text/plain",
            "application/x-www-form-urlencoded",
            "multipart/form-data; boundary=json",
        ):
            self.refused(post({"Content-Type": kind}), 415, "unsupported_media_type")
        read = self.server.request("GET", "/v1/runs", headers={"Host": "other.invalid"})
        self.refused(read, 403, "forbidden")
        self.assertEqual(self.server.get("/v1/runs")["runs"], [])

        post({**JSON, "Origin": self.server.url}).ok()
        post({"Content-Type": "Application/JSON; charset=utf-8"}).ok()
        for host in ("localhost", "LOCALHOST:1", "[::1]:1"):
            post({**JSON, "Host": host}).ok()


class BodyTest(HttpCase):
    def test_a_body_may_come_in_chunks(self):
        body = batch(sized(200_000))
        chunks = (body[at : at + 7_001] for at in range(0, len(body), 7_001))
        self.server.request("POST", EVENTS, chunks).ok()
        self.assertEqual(self.server.events("r")[0]["data"], sized(200_000)["data"])

    def test_requests_may_come_back_to_back_or_a_byte_at_a_time(self):
        def request(body):
            head = (
                f"POST {EVENTS} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
            )
            return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body

        link = self.send_raw(b"".join(request(batch(user(f"{n}"))) for n in range(3)))
        for byte in request(batch(user("3"))):
            link.sendall(bytes([byte]))
        link.shutdown(socket.SHUT_WR)
        with link.makefile("rb") as replies:
            self.assertEqual(replies.read().count(b"HTTP/1.1 200 OK"), 4)
        self.assertEqual([e["data"]["content"] for e in self.server.events("r")], list("0123"))

    def test_a_trailer_is_no_header(self):
        link = self.send_raw(
            b"GET /v1/events HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
            b"Transfer-Encoding: chunked\r\n\r\n0\r\nAccept: text/event-stream\r\n\r\n"
        )
        self.assertEqual(self.reply_on(link).ok()["events"], [])

    def test_a_client_that_expects_100_continue_gets_it(self):
        body = batch(user("x"))
        link = self.announce(len(body))
        self.expect_continue(link)
        link.sendall(body)
        self.assertEqual(self.reply_on(link).ok()["version"], 1)

    def test_a_connection_outlives_a_refusal_by_the_rules(self):
        connection = self.begin("/v1/runs/r")
        self.refused(Reply.of(connection.getresponse()), 404, "no_such_run")
        link = connection.sock
        connection.request("POST", EVENTS, batch(user("x")), JSON)
        Reply.of(connection.getresponse()).ok()
        self.assertIs(connection.sock, link)

    def test_a_body_that_is_cut_short_writes_nothing(self):
        body = batch(user("x"))
        link = self.announce(len(body) + 1)
        self.expect_continue(link)
        link.sendall(body)
        link.shutdown(socket.SHUT_WR)
        self.assertEqual(link.recv(1), b"")
        self.assertEqual(self.server.get("/v1/runs")["runs"], [])

    def test_what_is_not_http_is_refused(self):
        self.refused(self.reply_on(self.send_raw(b"hello\r\n\r\n")), 400, "invalid")
        long = self.server.request("GET", "/healthz", headers={"Padding": "x" * 40_000})
        self.refused(long, 400, "invalid")


class LimitTest(HttpCase):
    def test_ids(self):
        self.server.append("é" * 128, user("x", "é" * 128))
        self.refused(self.server.try_append("é" * 128 + "x", user("x")), 400, "invalid", "256")
        self.refused(self.server.try_append("r", user("x", "é" * 128 + "x")), 400, "invalid", "256")

    def test_batches_and_open_calls(self):
        intents = [intent(f"i{n}") for n in range(1001)]
        self.refused(self.server.try_append("r", *intents), 400, "invalid", "1000")
        self.refused(self.server.try_append("r"), 400, "invalid")
        self.server.append("r", *intents[:1000])
        self.refused(self.server.try_append("r", intents[1000]), 409, "too_many_calls", "1000")

    def test_depth_counts_from_the_body(self):
        def nested(depth):
            # The body, its events, the event and its data are the first four levels.
            return event("x.deep", v=json.loads("[" * (depth - 4) + "]" * (depth - 4)))

        self.server.append("r", nested(256))
        self.refused(self.server.try_append("r", nested(257)), 400, "invalid", "256")

    def test_data_and_pages(self):
        self.refused(self.server.try_append("r", sized(16 * MIB + 1)), 413, "too_large", "16 MiB")
        self.server.append("r", sized(16 * MIB), user("next"))
        (large,) = self.server.events("r")
        self.assertTrue(large["data"] == sized(16 * MIB)["data"])
        self.assertEqual([e["seq"] for e in self.server.events("r", after=1)], [2])

    def test_a_request_that_is_too_large_is_refused_before_its_body(self):
        self.expect_continue(link := self.announce(64 * MIB))
        link.close()
        self.refused(self.reply_on(self.announce(64 * MIB + 1)), 413, "too_large", "64 MiB")

    def test_a_chunked_request_that_grows_too_large_is_refused(self):
        link = self.send_raw(
            f"POST {EVENTS} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
            f"Transfer-Encoding: chunked\r\n\r\n1\r\n \r\n{64 * MIB:x}\r\n".encode()
        )
        self.refused(self.reply_on(link), 413, "too_large")


class ConnectionOverloadTest(HttpCase):
    config = "max_connections = 2\n"

    def test_a_connection_too_many_is_told_to_come_back(self):
        held = [self.begin("/healthz") for _ in range(2)]
        for connection in held:
            Reply.of(connection.getresponse()).ok()
        reply = self.server.try_append("r", user("x"))
        self.refused(reply, 503, "overloaded", "connections")
        self.assertEqual(reply.headers["Retry-After"], "1")
        held[0].close()
        until(lambda: self.server.request("GET", "/v1/runs/r").status == 404, "a free place")


class MemoryOverloadTest(HttpCase):
    config = "request_mib = 384\n"

    def test_large_bodies_wait_their_turn_while_small_ones_pass(self):
        # Large bodies count four times, and may take 288 MiB: 32 are left beside this one.
        self.expect_continue(hog := self.announce(64 * MIB))
        large = sized(9 * MIB)
        self.refused(self.server.try_append("r", large), 503, "overloaded")
        chunked = self.server.request("POST", EVENTS, iter([batch(large)]))
        self.refused(chunked, 503, "overloaded")
        self.assertEqual(self.server.append("r", user("small"))["version"], 1)
        hog.close()
        until(lambda: self.server.try_append("r", large).status == 200, "the budget to be free")


class WaitTest(HttpCase):
    def stream(self, target, last=None):
        headers = {"Accept": "text/event-stream"} | ({"Last-Event-ID": last} if last else {})
        response = self.enterContext(self.begin(target, headers).getresponse())
        self.assertEqual(response.headers["Content-Type"], "text/event-stream")
        lines = (line.decode().rstrip("\n") for line in response)
        fields = (line.split(": ", 1)[1] for line in lines if line.startswith(("id:", "data:")))
        return ((place, json.loads(next(fields))["id"]) for place in fields)

    def test_a_long_poll_waits_for_an_event_that_it_wants(self):
        self.server.append("r", user("old"))
        queries = (f"{EVENTS}?after=1&type=x.news", "/v1/events?type=x.news")
        polls = [self.begin(f"{query}&wait_ms=300000") for query in queries]
        self.server.append("r", user("unwanted"))
        self.assertEqual(select.select([poll.sock for poll in polls], [], [], 0.1)[0], [])
        self.server.append("r", event("x.news", "wanted"))
        for poll in polls:
            events = Reply.of(poll.getresponse()).ok()["events"]
            self.assertEqual([e["id"] for e in events], ["wanted"])

    def test_a_long_poll_that_runs_out_is_an_empty_page(self):
        self.server.append("r", user("old"))
        self.assertEqual(self.server.get(EVENTS, after=1, wait_ms=50), {"events": [], "version": 1})

    def test_a_stream_follows_and_goes_on_from_its_last_id(self):
        self.server.append("r", user("two\n\nid: 9\ndata: lines", "e1"), user("x", "e2"))
        streams = {target: self.stream(target) for target in (EVENTS, "/v1/events")}
        seen = {target: [next(stream), next(stream)] for target, stream in streams.items()}
        self.assertEqual(seen[EVENTS], [("1", "e1"), ("2", "e2")])
        self.server.append("r", user("x", "e3"))
        self.assertEqual([next(stream)[1] for stream in streams.values()], ["e3", "e3"])
        self.server.restart()
        for target, (first, second) in seen.items():
            self.assertEqual(next(self.stream(target, first[0])), second)

    def test_a_stream_with_a_bound_ends_there(self):
        self.server.append("r", *(user("x", f"e{n}") for n in range(1, 6)))
        frames = self.stream(f"{EVENTS}?before=4&limit=1")
        self.assertEqual([name for _, name in frames], ["e1", "e2", "e3"])

    def test_a_stream_refuses_a_place_that_it_did_not_give(self):
        self.server.append("r", user("x"))
        headers = {"Accept": "text/event-stream", "Last-Event-ID": "nowhere"}
        for target in (EVENTS, "/v1/events"):
            self.refused(self.server.request("GET", target, headers=headers), 400, "invalid")
