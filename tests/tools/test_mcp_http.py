"""`oncelog mcp --upstream`, with the test as both its client and its server."""

import base64
import json
from urllib.parse import quote

from harness import oncelog, until
from mcp_http import Remote
from mcp_sides import MAIL, SENT, McpCase, Proxy, words

MODERN = {"io.modelcontextprotocol/protocolVersion": "2026-07-28"}
PROGRESS = {"jsonrpc": "2.0", "method": "notifications/progress", "params": {"progress": 1}}
SECRET = "s3cr3t/of-the-crm"


class HttpCase(McpCase):
    def connect(self, *flags):
        self.remote = Remote(self)
        header = "--header=Authorization: Bearer ${OWN}"
        self.proxy = Proxy(self, header, *flags, upstream=self.remote.url, own=SECRET)

    def greet(self, session):
        first = self.remote.next()
        self.assertEqual(first.message["method"], "initialize")
        self.assertNotIn("MCP-Session-Id", first.headers)
        first.answer({"protocolVersion": "2025-11-25"}, MCP_Session_Id=session)

    def open_session(self):
        """Returns the stream for what the server says unasked."""
        number = self.proxy.request("initialize")
        self.greet("one")
        self.proxy.result(number)
        self.proxy.send(method="notifications/initialized")
        self.remote.next().reply(202)
        return self.remote.next()

    def begin(self, *what, **params):
        return self.proxy.call(*what, **params), self.remote.next()

    def told(self, *what, **params):
        """The words of a call that does not reach the server."""
        told = words(self.proxy.result(self.proxy.call(*what, **params)))
        self.assertTrue(self.remote.exchanges.empty())
        return told


class HttpTest(HttpCase):
    def test_a_call_carries_its_key_the_headers_and_the_session(self):
        self.connect()
        unasked = self.open_session()
        number, post = self.begin()
        (call,) = self.calls()
        expected = {
            "Idempotency-Key": call["key"],
            "Oncelog-Attempt": "1",
            "Authorization": f"Bearer {SECRET}",
            "MCP-Session-Id": "one",
            "MCP-Protocol-Version": "2025-11-25",
            "Accept": "application/json, text/event-stream",
        }
        self.assertEqual({name: post.headers[name] for name in expected}, expected)
        self.assertEqual((post.path, call["state"]), ("/mcp?tenant=7", "running"))
        unasked.stream(b"data: %s\n\n" % json.dumps(PROGRESS).encode())
        self.assertEqual(self.proxy.read(), PROGRESS)
        post.answer()
        self.assertEqual((self.proxy.result(number), self.states()), (SENT, ["done"]))
        self.proxy.process.stdin.close()
        farewell = self.remote.next()
        self.assertEqual((farewell.command, farewell.headers["MCP-Session-Id"]), ("DELETE", "one"))
        farewell.reply(200)
        self.assertEqual(self.proxy.wait(), 0)

    def test_a_stream_is_read_however_it_is_cut_and_its_lines_end(self):
        self.connect()
        for end in (b"\n", b"\r\n", b"\r"):
            number, post = self.begin("send", {"end": len(end) + end[0]})
            lines = (
                *(
                    b"\xef\xbb\xbf: a comment",
                    b"event: other",
                    b"data: {}",
                    b"",
                    b"id: 1",
                    b"data:",
                ),
                *(b"", b"event: message", b"data:" + json.dumps(PROGRESS).encode(), b""),
                *(b"data: " + post.result().replace(b", ", b"," + end + b"data: ", 1), b"", b""),
            )
            post.stream(*(bytes([byte]) for byte in end.join(lines)))
            self.assertEqual((self.proxy.read(), self.proxy.result(number)), (PROGRESS, SENT))

    def test_a_dropped_connection_or_a_gateways_error_is_a_doubt(self):
        self.connect()
        for n, fail in enumerate(
            (
                lambda post: post.drop(),
                lambda post: (post.stream(b"data: " + post.result()[:20]), post.drop()),
                lambda post: post.reply(200, b"<html>"),
                lambda post: post.reply(202),
                *(lambda post, s=status: post.reply(s) for status in (303, 408, 409, 500, 504)),
            )
        ):
            number, post = self.begin("send", {"n": n})
            fail(post)
            self.assertIn("may or may not have happened", words(self.proxy.result(number)))
            self.assertIn("may or may not have happened", self.told("send", {"n": n}))
        self.assertEqual(self.states(), ["maybe_done"] * 9)

    def test_a_request_that_was_not_taken_is_no_doubt(self):
        self.connect()
        for status in (307, 401, 404, 429):
            _, post = self.begin()
            post.reply(status, b'{"error":{"message":"%s"}}' % SECRET.encode(), Location="/else")
            self.assertIn(f"HTTP {status}", self.proxy.read()["error"]["message"])
        self.remote.stop()
        self.proxy.call()
        self.assertIn("did not take the request", self.proxy.read()["error"]["message"])
        self.assertEqual(self.states(), ["failed"] * 5)

    def test_a_keyed_call_keeps_its_key_and_its_doubt_until_it_is_answered(self):
        self.connect("--repeat=send=keyed")
        _, first = self.begin()
        first.drop()
        self.assertIn("gave no answer", self.proxy.read()["error"]["message"])
        _, second = self.begin()
        second.reply(429)
        self.assertIn("HTTP 429", self.proxy.read()["error"]["message"])
        self.assertEqual(self.states(), ["maybe_done"])
        number, third = self.begin()
        third.reply(200, first.result())
        self.assertEqual((self.proxy.result(number), self.states()), (SENT, ["done"]))
        self.assertEqual(len({p.headers["Idempotency-Key"] for p in (first, second, third)}), 1)

    def test_a_stream_with_ids_is_resumed_and_not_posted_again(self):
        self.connect()
        self.open_session().reply(405)
        for n, found in enumerate((True, False)):
            number, post = self.begin("send", {"n": n})
            post.stream(b"id: a\nretry: 10\ndata:\n\nid: cut\ndata: {")
            post.drop()
            for last, fate in (("a", "busy"), ("a", "more"), ("b", "end")):
                get = self.remote.next()
                self.assertEqual((get.command, get.headers["Last-Event-ID"]), ("GET", last))
                self.assertNotIn("Idempotency-Key", get.headers)
                if fate == "more":
                    get.stream(b"id: b\ndata:\n\n")
                    get.drop()
                elif fate == "end" and found:
                    get.stream(b"data: %s\n\n" % post.result())
                else:
                    get.reply(503 if fate == "busy" else 404)
            told = words(self.proxy.result(number))
            self.assertIn("Sent." if found else "may or may not have happened", told)
        self.assertEqual(self.states(), ["done", "maybe_done"])

    def test_a_session_that_the_server_has_forgotten_is_begun_anew(self):
        self.connect()
        self.open_session().reply(405)
        number, post = self.begin()
        post.reply(404)
        self.greet("two")
        self.remote.next().reply(202)
        get, again = sorted((self.remote.next(), self.remote.next()), key=lambda e: e.command)
        get.reply(405)
        self.assertEqual((again.message, again.headers["MCP-Session-Id"]), (post.message, "two"))
        again.answer()
        self.assertEqual((self.proxy.result(number), self.states()), (SENT, ["done"]))

    def test_a_cancellation_is_posted_and_a_late_result_ends_the_doubt(self):
        self.connect()
        self.open_session().reply(405)
        number, post = self.begin()
        self.proxy.send(method="notifications/cancelled", params={"requestId": number})
        told = self.remote.next()
        self.assertEqual(told.message["params"], {"requestId": number})
        told.reply(202)
        self.reaches("maybe_done")
        post.answer()
        self.reaches("done")

    def test_no_header_reaches_the_log_even_if_the_server_repeats_it(self):
        self.connect("--header=Account: 12345678")
        number, post = self.begin()
        inner = json.dumps(SECRET).replace("/", "\\/")
        text = f"Signed in with {SECRET}. {inner} {quote(SECRET, safe='')}"
        echo = {"content": [{"type": "text", "text": text}], SECRET: [12345678, 1.0]}
        post.reply(200, post.result(echo).replace(b"t/o", b"t\\/\\u006f"))
        self.assertEqual(self.proxy.result(number), echo)
        masked = [{"type": "text", "text": 'Signed in with [header]. "[header]" [header]'}]
        self.assertEqual(
            self.calls()[0]["value"],
            {"mcp_result": {"content": masked, "[header]": ["[header]", 1.0]}},
        )
        self.assertNotIn(
            "s3cr3t", json.dumps(self.server.events(self.r)) + self.proxy.log.read_text()
        )

    def test_a_stream_that_is_resumed_in_vain_ends_in_a_doubt(self):
        self.connect()
        number, post = self.begin()
        post.stream(b"id: a\nretry: 10\ndata:\n\n")
        post.drop()
        for _ in range(100):
            self.remote.next().stream(b"")
        self.assertIn("may or may not have happened", words(self.proxy.result(number)))

    def test_wrong_calls(self):
        url = "--upstream=http://127.0.0.1:1"
        for status, mentions, given in (
            (2, "--upstream", (url, "--", "cat")),
            (2, "--upstream", ("--header=A: b", "--", "cat")),
            (1, "not an http", ("--upstream=ftp://x",)),
            (1, "NAME: VALUE", (url, f"--header={SECRET}")),
            (1, "ABSENT is not set", (url, "--header=A: ${ABSENT}")),
            (1, "one line", (url, f"--header=A: {SECRET}\r\nB: c")),
        ):
            done = oncelog("mcp", "--url", self.server.url, "--run=r", *given)
            self.assertEqual((done.returncode, done.stdout), (status, ""), given)
            self.assertIn(mentions, done.stderr)
            self.assertNotIn(SECRET, done.stderr)


class ModernTest(HttpCase):
    def test_the_body_is_mirrored_in_headers_as_text(self):
        self.connect()
        names = ("Plain", "Lines", "Number", "Flag", "Null", "Absent", "Bad\r\nName")
        inner = {name: {"x-mcp-header": name} for name in names}
        self.remote.tools = [
            {"name": "é", "inputSchema": {"properties": {"a": {"properties": inner}}}}
        ]
        given = {"Plain": "eu", "Lines": "a\r\nB: c", "Number": 4.0, "Flag": True, "Null": None}
        _, post = self.begin("é", {"a": given | {names[-1]: "x"}}, _meta=MODERN)

        def encoded(text):
            return f"=?base64?{base64.b64encode(text.encode()).decode()}?="

        self.assertEqual(
            {name: value for name, value in post.headers.items() if name.lower()[:4] == "mcp-"},
            {
                "MCP-Protocol-Version": "2026-07-28",
                "Mcp-Method": "tools/call",
                "Mcp-Name": encoded("é"),
                "Mcp-Param-Plain": "eu",
                "Mcp-Param-Lines": encoded(given["Lines"]),
                "Mcp-Param-Number": "4",
                "Mcp-Param-Flag": "true",
            },
        )

    def test_a_cancellation_hangs_up(self):
        self.connect()
        number, post = self.begin(_meta=MODERN)
        post.stream(b"id: a\ndata:\n\n")
        self.proxy.send(method="notifications/cancelled", params={"requestId": number})
        self.assertTrue(post.is_hung_up())
        until(lambda: self.states() == ["maybe_done"], "the doubt")
        self.assertIn("may or may not have happened", self.told("send", MAIL, _meta=MODERN))

    def test_an_answer_to_a_question_has_another_idempotency_key(self):
        self.connect()
        number, first = self.begin(_meta=MODERN)
        first.answer({"resultType": "input_required", "requestState": "s"})
        self.proxy.result(number)
        _, second = self.begin(_meta=MODERN, requestState="s")
        self.assertRegex(
            second.headers["Idempotency-Key"], first.headers["Idempotency-Key"] + "-[0-9a-f]+"
        )
