"""The client and the server that a test plays on either side of `oncelog mcp`."""

import itertools
import json
import queue
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from harness import (
    BINARY,
    PATIENCE,
    check_clean,
    environment,
    event,
    until,
)
from shared_server import SharedCase

MAIL = {"to": "x", "n": 1}
SENT = {"content": [{"type": "text", "text": "Sent."}]}
ASKS = {"resultType": "input_required", "requestState": "s1"}
RECEIPT = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}
# A schema, a value that fits it, and one that does not.
SHAPES = [
    ({"type": "integer"}, 3.0, 3.5),
    ({"type": ["integer", "null"]}, 1e30, "3"),
    ({"enum": [1, {"a": 2, "b": 3}]}, {"b": 3.0, "a": 2}, True),
    ({"const": 0}, 0.0, False),
    ({"minLength": 2, "maxLength": 2}, "é\U0001f600", "\U0001f600"),
    ({"minimum": 1.5, "exclusiveMaximum": 2}, 1.5, 2),
    ({"items": {"maximum": 1}, "minItems": 2}, [1, "no number"], [1, 2]),
    ({"required": ["a"], "additionalProperties": {"type": "null"}}, {"a": None}, {"a": 1}),
    ({"properties": {"a": True}, "additionalProperties": False}, {"a": 1}, {"b": 1}),
    ({"oneOf": [{"type": "integer"}, {"type": "number"}]}, 1.5, 2.0),
    ({"anyOf": [{"pattern": "x"}, {"type": "string"}], "allOf": [{"maxLength": 1}]}, "y", "xx"),
]
TOOLS = [
    {"name": "send"},
    {"name": "probed"},
    {"name": "pay", "outputSchema": RECEIPT},
    {"name": "probed_pay", "outputSchema": RECEIPT},
    {"name": "intricate", "outputSchema": {**RECEIPT, "dependentRequired": {"id": ["date"]}}},
    {"name": "read", "annotations": {"readOnlyHint": True}},
    {"name": "put", "annotations": {"idempotentHint": True}},
    {"name": "strict", "annotations": {"readOnlyHint": True}},
    *(
        {"name": f"shaped{n}", "outputSchema": {"properties": {"v": s}}}
        for n, (s, *_) in enumerate(SHAPES)
    ),
]
NUMBERS = itertools.count(1)


def words(result):
    return result["content"][0]["text"]


def less_note(result):
    *content, note = result["content"]
    assert "was not run again" in note["text"], note
    return {**result, "content": content}


class Side:
    """Lines to and from the proxy."""

    def __init__(self, source, sink):
        self.sink = sink
        self.lines = queue.SimpleQueue()
        self.reader = threading.Thread(target=self.collect, args=(source,), daemon=True)
        self.reader.start()

    def collect(self, source):
        with source, suppress(ConnectionError):
            for line in source:
                self.take(line)
        self.lines.put(b"")

    def take(self, line):
        self.lines.put(line)

    def line(self):
        return self.lines.get(timeout=PATIENCE)

    def read(self):
        return json.loads(self.line())

    def write(self, line):
        self.sink(line + b"\n")

    def send(self, **members):
        self.write(json.dumps({"jsonrpc": "2.0", **members}).encode())


class Tool(Side):
    """Answers tools/list by itself, a tool to a page."""

    def take(self, line):
        if b'"tools/list"' not in line[:200]:
            return super().take(line)
        request = json.loads(line)
        self.listing = request
        at = int(request["params"].get("cursor", 0))
        more = {"nextCursor": str(at + 1)} if at + 1 < len(TOOLS) else {}
        return self.answer(request, {"tools": [TOOLS[at]], **more})

    def answer(self, request, result=SENT):
        self.send(id=request["id"], result=result)


class Proxy(Side):
    """The client's side. `tool` is the server's."""

    def __init__(self, case, *flags, token="writer", upstream=None, own="kept"):
        self.case = case
        directory = case.scratch()
        self.log = directory / "log"
        mock = (sys.executable, "-IS", Path(__file__).with_name("mock_mcp.py"), directory / "s")
        server = ("--upstream", upstream) if upstream else ("--", *mock)
        with socket.socket(socket.AF_UNIX) as listener, self.log.open("wb") as log:
            listener.bind(str(directory / "s"))
            listener.listen()
            listener.settimeout(PATIENCE)
            self.process = subprocess.Popen(
                [BINARY, "mcp", f"--run={case.r}", *flags, *server],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=environment(ONCELOG_URL=case.server.url, ONCELOG_TOKEN=token, OWN=own),
            )
            case.addCleanup(self.kill)
            if not upstream:
                self.meet_tool(case.enterContext(listener.accept()[0]))
        super().__init__(self.process.stdout, self.feed)

    def meet_tool(self, link):
        self.link = link
        self.case.addCleanup(self.end_tool)
        self.tool = Tool(link.makefile("rb"), link.sendall)
        self.child = self.tool.read()

    def feed(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def end_tool(self):
        with suppress(OSError):
            self.link.shutdown(socket.SHUT_WR)

    def wait(self):
        status = self.process.wait(PATIENCE)
        self.process.stdin.close()
        check_clean(self.log.read_text())
        return status

    def kill(self):
        self.process.kill()
        self.wait()

    def request(self, method, **params):
        self.send(id=(number := next(NUMBERS)), method=method, params=params)
        return number

    def call(self, name="send", given=MAIL, **params):
        return self.request("tools/call", name=name, arguments=given, **params)

    def cancel(self, number):
        self.send(method="notifications/cancelled", params={"requestId": number})
        self.case.assertEqual(self.tool.read()["params"], {"requestId": number})

    def result(self, number):
        reply = self.read()
        self.case.assertEqual(reply["id"], number, reply)
        return reply["result"]

    def begin(self, *what, **params):
        """Makes a call, and returns it as the server got it."""
        number = self.call(*what, **params)
        request = self.tool.read()
        self.case.assertEqual(request["id"], number, request)
        return request

    def finish(self, request, result=SENT):
        self.tool.answer(request, result)
        return self.result(request["id"])

    def runs(self, *what, result=SENT, **params):
        """A call that reaches the server, whose result reaches the client."""
        request = self.begin(*what, **params)
        self.case.assertEqual(self.finish(request, result), result)
        return request

    def relays(self, method, result, **params):
        self.request(method, **params)
        self.case.assertEqual(self.finish(self.tool.read(), result), result)

    def is_silent(self):
        """Neither side has been sent anything that the test has not read."""
        number = self.request("ping")
        ping = self.tool.read()
        self.case.assertEqual((ping["method"], ping.get("id")), ("ping", number))
        self.finish(ping, {})

    def answers(self, *what, **params):
        """The result of a call that does not reach the server."""
        result = self.result(self.call(*what, **params))
        self.is_silent()
        return result

    def replays(self, *what, **params):
        """An equal call's result, less the note which says that it is one."""
        return less_note(self.answers(*what, **params))

    def complains(self, mentions, *what, **params):
        result = self.answers(*what, **params)
        self.case.assertIs(result["isError"], True)
        self.case.assertIn(mentions, words(result))
        self.case.assertNotIn("structuredContent", result)
        return words(result)

    def doubts(self, *what, **params):
        return self.complains("may or may not have happened", *what, **params)


PROBE = (
    """probe_command = ["echo", '{"answer": "done", "content": "Found.", "value": {"id": 7}}']"""
)


class McpCase(SharedCase):
    config = f"""
        [tools.held]
        approval = true
        [tools.strict]
        repeat = "unsafe"
        [tools.configured]
        repeat = "keyed"
        [tools.probed]
        {PROBE}
        [tools.probed_pay]
        {PROBE}
    """

    @classmethod
    def tearDownClass(cls):
        # The lease of a killed proxy would expire in the midst of the checks.
        for run in cls.server.run_ids(status="running"):
            cls.server.release(run, cls.server.resume(run, take_over=True)["epoch"])
        super().tearDownClass()

    def calls(self):
        return self.server.get(f"/v1/runs/{self.r}/calls", limit=1000)["calls"]

    def states(self):
        return [call["state"] for call in self.calls()]

    def reaches(self, *states):
        until(lambda: self.states() == list(states), states)

    def deliveries(self):
        return len(self.server.events(self.r, type="tool.delivered"))

    def leave_in_doubt(self, proxy, *what, **params):
        request = proxy.begin(*what, **params)
        proxy.cancel(request["id"])
        until(lambda: self.states()[-1] != "running", "the doubt")
        return request

    def settle(self, outcome, **more):
        call = self.calls()[-1]
        named = {"call": call["call"], "attempt": call["attempt"]}
        self.add(event("tool.settled", outcome=outcome, **named, **more))
