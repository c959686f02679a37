"""`oncelog mcp`, with the test as both its client and its server, line by line."""

import json
import select
import signal
import threading
import time

from harness import (
    PATIENCE,
    attempt,
    intent,
    until,
)
from mcp_sides import ASKS, MAIL, SENT, SHAPES, McpCase, Proxy, less_note, words
from shared_server import ODD_ID

BOUNCED = {"content": [{"type": "text", "text": "Bounced."}], "isError": True}
MODERN = {"io.modelcontextprotocol/protocolVersion": "2026-07-28"}
HANDLE = {"resultType": "task", "taskId": "t", "status": "working"}
OLD_HANDLE = {"task": {"taskId": "t", "status": "working"}}


class RelayTest(McpCase):
    def test_all_else_is_untouched_in_both_directions_while_a_call_runs(self):
        proxy = Proxy(self)
        request = proxy.begin()
        same = json.dumps(request["id"]).encode()
        for line in (
            b' { "id" : 1.0e0, "method":"initialize", "params":{"b":"\\ud83d\\u00e9","a":1e999}}\r',
            b'{"id":"x","method":"server/discover","params":{"n":18446744073709551617}}',
            b'{"method":"notifications/cancelled","params":{"requestId":"other"}}',
            b'{"id":"y","method":"tasks/get","params":{"taskId":"other"}}',
            b'{"id":"%s","result":{}}' % same,
            b'[ {"id":"a","method":"ping"}, {"method":"notifications/progress"} ]',
            b"[]",
            b"7",
        ):
            proxy.write(line)
            self.assertEqual(proxy.tool.line(), line + b"\n")
            proxy.tool.write(line)
            self.assertEqual(proxy.line(), line + b"\n")
        # The server's requests have ids of their own.
        proxy.tool.send(id=request["id"], method="elicitation/create")
        self.assertEqual(proxy.read()["method"], "elicitation/create")
        proxy.send(id=request["id"], result={"action": "accept"})
        self.assertEqual(proxy.tool.read()["result"], {"action": "accept"})
        self.assertEqual(self.states(), ["running"])
        reply = b'{ "result": {"content":[], "x":1.0}, "id": %s }' % same
        proxy.tool.write(reply)
        self.assertEqual(proxy.line(), reply.replace(b" ", b"") + b"\n")
        self.assertEqual(self.states(), ["done"])

    def test_a_call_is_recorded_first_and_carries_its_key_and_attempt(self):
        proxy = Proxy(self)
        request = proxy.begin(_meta={"progressToken": 5, "oncelog/key": "theirs"}, other=[1])
        (call,) = self.calls()
        self.assertEqual((call["tool"], call["input"], call["state"]), ("send", MAIL, "running"))
        meta = {"progressToken": 5, "oncelog/key": call["key"], "oncelog/attempt": 1}
        expected = {"name": "send", "arguments": MAIL, "other": [1], "_meta": meta}
        self.assertEqual(request["params"], expected)
        proxy.finish(request)
        self.assertEqual(self.calls()[0]["value"], {"mcp_result": SENT})
        until(self.deliveries, "the delivery")

    def test_different_calls_run_side_by_side(self):
        proxy = Proxy(self)
        numbers = {proxy.call("send", {"n": n}): n for n in range(30)}
        requests = [proxy.tool.read() for _ in numbers]
        for request in reversed(requests):
            proxy.tool.answer(request, {"content": [], **request["params"]["arguments"]})
        replies = [proxy.read() for _ in numbers]
        self.assertEqual({reply["id"]: reply["result"]["n"] for reply in replies}, numbers)
        self.assertEqual(self.states(), ["done"] * 30)

    def test_a_batch_is_taken_apart(self):
        proxy = Proxy(self)
        call = {"id": "c", "method": "tools/call", "params": {"name": "send"}}
        ping = {"id": "p", "method": "ping"}
        proxy.write(json.dumps([call, ping, [{**call, "id": "nested"}]]).encode())
        got = {message["id"]: message for message in (proxy.tool.read(), proxy.tool.read())}
        self.assertEqual((got["p"], got["c"]["params"]["_meta"]["oncelog/attempt"]), (ping, 1))
        replies = [{"id": "c", "result": SENT}, {"id": "p", "result": {}}]
        proxy.tool.write(json.dumps(replies).encode())
        self.assertCountEqual([proxy.read(), proxy.read()], replies)
        proxy.is_silent()
        self.assertEqual([(c["state"], c["input"]) for c in self.calls()], [("done", {})])

    def test_bad_lines(self):
        proxy = Proxy(self)
        for line, code in (
            (b'{"id":1,"method":"tools/call","params":{"name":"send","n":NaN}}', -32700),
            (b'{"id":1,"method":"tools/call","params":{"name":"\xff"}}', -32700),
            (b"[" * 5000 + b"]" * 5000, -32700),
            (b'{"method":"tools/call","params":{"name":"send"}}', -32600),
        ):
            proxy.write(b" \n" + line)
            reply = proxy.read()
            self.assertEqual((reply["id"], reply["error"]["code"]), (None, code))
        deep = json.loads("[" * 300 + "]" * 300)
        for params in (None, [], {}, {"name": 5}, {"name": "send", "arguments": {"a": deep}}):
            proxy.send(id=1, method="tools/call", params=params)
            self.assertIn("the tool was not called", words(proxy.result(1)))
        proxy.is_silent()
        self.assertEqual(self.calls(), [])
        proxy.tool.write(b"Listening \xff")
        self.assertEqual(proxy.line(), b"Listening \xff\n")

    def test_an_id_serves_one_call_at_a_time(self):
        proxy = Proxy(self)
        running, waiting = proxy.begin(), proxy.call()
        for number in (running["id"], waiting):
            proxy.send(id=number, method="tools/call", params={"name": "pay"})
            self.assertIn("its id is in use", proxy.read()["error"]["message"])
        self.assertEqual([proxy.finish(running), proxy.finish(proxy.tool.read())], [SENT, SENT])
        proxy.send(id=waiting, method="tools/call", params={"name": "pay"})
        self.assertEqual(proxy.finish(proxy.tool.read()), SENT)

    def test_large_and_deep_results(self):
        proxy = Proxy(self, "--deliver-within", "1ms")
        for size, stored in ((1 << 20, True), (17 << 20, False)):
            result = {"content": [{"type": "text", "text": "x" * size}]}
            request = proxy.begin("send", {"size": size})
            self.assertTrue(proxy.finish(request, result) == result)
            again = words(proxy.answers("send", {"size": size}))
            self.assertTrue(
                again.endswith(words(result)) if stored else "too large" in again, again[:99]
            )
        proxy.runs(result={**SENT, "deep": json.loads("[" * 300 + "]" * 300)})
        self.assertEqual(self.states(), ["done"] * 3)


class DeliveryTest(McpCase):
    def test_an_equal_call_after_the_reply_is_a_new_call(self):
        proxy = Proxy(self)
        keys = {proxy.runs()["params"]["_meta"]["oncelog/key"] for _ in range(3)}
        self.assertEqual((len(keys), self.states()), (3, ["done"] * 3))

    def test_equal_calls_side_by_side_each_run(self):
        proxy = Proxy(self)
        numbers = [proxy.call(), proxy.call(), proxy.call("send", {"n": 1.0, "to": "x"})]
        for number in numbers:
            request = proxy.tool.read()
            own = {**SENT, "number": number}
            self.assertEqual((request["id"], proxy.finish(request, own)), (number, own))
        self.assertEqual(self.states(), ["done"] * 3)

    def test_an_equal_call_after_the_time_out_is_a_retry_and_one_before_it_is_told(self):
        proxy = Proxy(self, "--deliver-within", "1s")
        first, second = proxy.begin("put"), proxy.begin()
        beside = proxy.call()
        proxy.is_silent()
        time.sleep(1)
        retry = proxy.call("put")
        proxy.is_silent()
        self.assertEqual([proxy.finish(first), less_note(proxy.result(retry))], [SENT, SENT])
        proxy.finish(second)
        told = proxy.result(beside)
        self.assertIs(told["isError"], True)
        self.assertRegex(words(told), "not run now. An equal call SUCCEEDED.*Sent")
        self.assertEqual(self.states(), ["done"] * 2)

    def test_a_slow_read_is_not_passed_off_as_new_after_a_write(self):
        proxy = Proxy(self, "--deliver-within", "1s")
        request = proxy.begin("read")
        time.sleep(1)
        proxy.finish(request)
        time.sleep(0.05)
        proxy.runs("put")
        self.assertIn("Sent.", proxy.complains("may be out of date", "read"))

    def test_a_slow_reply_is_not_passed_off_as_new_much_later(self):
        proxy = Proxy(self, "--deliver-within", "50ms")
        request = proxy.begin("read")
        time.sleep(0.05)
        proxy.finish(request)
        time.sleep(0.15)
        proxy.process.terminate()
        proxy.wait()
        proxy = Proxy(self, "--deliver-within", "50ms")
        proxy.complains("SUCCEEDED at " + self.calls()[0]["closed_at"], "read")

    def test_a_slow_reply_is_given_again(self):
        proxy = Proxy(self, "--deliver-within", "500ms", "--final-errors", "send")
        replies = {
            "done": {"result": SENT},
            "failed": {"result": BOUNCED},
            "refused": {"error": {"code": -32602, "message": "No.", "data": [1]}},
        }
        requests = {name: proxy.begin("send", {"is": name}) for name in replies}
        time.sleep(0.5)
        for name, reply in replies.items():
            proxy.tool.send(id=requests[name]["id"], **reply)
            self.assertEqual(proxy.read(), {"jsonrpc": "2.0", "id": requests[name]["id"], **reply})
        proxy.process.terminate()
        proxy.wait()
        self.assertEqual(self.deliveries(), 0)
        proxy = Proxy(self)
        for name, reply in replies.items():
            number = proxy.call("send", {"is": name})
            got = proxy.read()
            got |= {"result": less_note(got["result"])} if "result" in got else {}
            self.assertEqual(got, {"jsonrpc": "2.0", "id": number, **reply})
            proxy.runs("send", {"is": name})

    def test_a_call_cancelled_before_it_is_sent_never_runs(self):
        proxy = Proxy(self)
        self.server.signal(signal.SIGSTOP)
        try:
            proxy.cancel(proxy.call())
        finally:
            self.server.signal(signal.SIGCONT)
        self.assertEqual(proxy.runs()["params"]["_meta"]["oncelog/attempt"], 2)
        outcomes = [e["data"]["outcome"] for e in self.server.events(self.r, type="tool.result")]
        self.assertEqual(outcomes, ["not_done", "done"])

    def test_a_late_success_ends_the_doubt_and_a_late_error_does_not(self):
        proxy = Proxy(self)
        proxy.tool.answer(self.leave_in_doubt(proxy, "pay"), BOUNCED)
        proxy.tool.send(id=self.leave_in_doubt(proxy, "put")["id"], error={"code": -32602})
        proxy.tool.answer(self.leave_in_doubt(proxy))
        self.reaches("maybe_done", "maybe_done", "done")
        self.assertEqual(proxy.replays(), SENT)
        proxy.doubts("pay")
        proxy.doubts("put")

    def test_a_cancellation_that_crosses_the_reply_keeps_the_result(self):
        proxy = Proxy(self)
        request = proxy.begin()
        # The client stops reading, so that a reply larger than the pipe is caught on its way.
        stalled, go = threading.Event(), threading.Event()
        self.addCleanup(go.set)
        proxy.take = lambda _: (stalled.set(), go.wait())
        proxy.tool.send(method="notifications/progress")
        self.assertTrue(stalled.wait(PATIENCE))
        del proxy.take
        large = {**SENT, "padding": "x" * (2 << 20)}
        proxy.tool.answer(request, large)
        self.assertTrue(select.select([proxy.process.stdout], [], [], PATIENCE)[0])
        proxy.cancel(request["id"])
        go.set()
        self.assertTrue(proxy.result(request["id"]) == large == proxy.replays())
        proxy.runs()

    def test_a_call_that_ends_after_its_client_is_kept_for_the_next(self):
        proxy = Proxy(self)
        request = proxy.begin()
        proxy.process.stdin.close()
        self.assertEqual(self.states(), ["running"])
        proxy.tool.answer(request)
        self.assertEqual(proxy.tool.line(), b"")
        proxy.end_tool()
        proxy.wait()
        self.assertEqual(Proxy(self).replays(_meta=MODERN), {**SENT, "resultType": "complete"})


class OutcomeTest(McpCase):
    def test_what_each_reply_means(self):
        proxy = Proxy(self, "--unknown-errors", "pay", "--final-errors", "send")
        for n, (tool, reply, state) in enumerate(
            (
                ("send", {"result": BOUNCED}, "failed"),
                ("pay", {"result": BOUNCED}, "maybe_done"),
                ("pay", {"result": SENT}, "done"),
                ("send", {"error": {"code": -32602, "message": "Bounced."}}, "failed"),
                ("pay", {"error": {"code": -32602, "message": "Bounced."}}, "maybe_done"),
                ("send", {"error": {"code": -32603, "message": "Bounced."}}, "maybe_done"),
                ("send", {"error": {"code": 1, "message": "Bounced."}}, "maybe_done"),
                ("send", {"result": {**BOUNCED, "resultType": "novel"}}, "maybe_done"),
            )
        ):
            with self.subTest(tool=tool, reply=reply):
                number = proxy.begin(tool, {"n": n})["id"]
                proxy.tool.send(id=number, **reply)
                got = proxy.read()
                self.assertEqual(self.states()[-1], state)
                if state == "maybe_done":
                    self.assertIn("may not have happened (Bounced.)", words(got["result"]))
                    proxy.doubts(tool, {"n": n})
                else:
                    self.assertEqual(got, {"jsonrpc": "2.0", "id": number, **reply})

    def test_a_tools_error_is_passed_on_and_an_equal_call_is_in_doubt(self):
        proxy = Proxy(self, "--repeat=read=safe", "--repeat=put=keyed")
        proxy.runs(result=BOUNCED)
        proxy.doubts()
        proxy.runs("send", {"to": "corrected"})
        for code, state in ((-32602, "maybe_done"), (-32601, "failed")):
            error = {"code": code, "message": "No."}
            proxy.tool.send(id=proxy.begin("send", error)["id"], error=error)
            self.assertEqual((proxy.read()["error"], self.states()[-1]), (error, state))
        for tool, keys in (("read", 2), ("put", 1)):
            metas = [proxy.runs(tool, result=BOUNCED)["params"]["_meta"] for _ in range(2)]
            self.assertEqual(len({meta["oncelog/key"] for meta in metas}), keys)

    def test_a_run_that_is_full_of_doubts_gives_up_the_oldest(self):
        self.server.resume(self.r)
        for names in (range(500), range(500, 1000)):
            events = (e for n in names for e in (intent(f"c{n}", given=n), attempt(f"c{n}")))
            self.server.append(self.r, *events, epoch=1)
        Proxy(self).runs()
        self.assertEqual(self.states()[:2], ["abandoned", "maybe_done"])

    def test_a_safe_tool_is_asked_again_in_place_of_an_old_reply(self):
        proxy = Proxy(self, "--repeat=read=safe", "--deliver-within", "1ms")
        request = proxy.begin("read")
        time.sleep(0.01)
        proxy.finish(request)
        proxy.runs("read", result={"content": []})

    def test_values_are_checked_as_json_schema_2020_12_says(self):
        proxy = Proxy(self)
        for n, (schema, *values) in enumerate(SHAPES):
            for value, fits in zip(values, (True, False), strict=True):
                self.leave_in_doubt(proxy, f"shaped{n}", {"fits": fits})
                self.settle("done", value={"v": value})
                told = proxy.answers(f"shaped{n}", {"fits": fits})
                self.assertEqual("structuredContent" in told, fits, (schema, value))

    def test_every_error_can_be_a_doubt(self):
        proxy = Proxy(self, "--unknown-errors", "*")
        proxy.finish(proxy.begin(), BOUNCED)
        proxy.doubts()

    def test_the_commands_in_a_doubt_settle_it(self):
        self.r += ODD_ID
        proxy = Proxy(self)
        first = proxy.begin()
        proxy.cancel(first["id"])
        lines = proxy.doubts().splitlines()
        self.paste(next(line for line in lines if "did not" in line), "settle")
        second = proxy.begin()
        self.assertEqual(
            second["params"]["_meta"], {**first["params"]["_meta"], "oncelog/attempt": 2}
        )
        proxy.cancel(second["id"])
        self.paste(proxy.doubts(), "settle")
        self.assertEqual(
            proxy.answers(), {"content": [{"type": "text", "text": "This call is done."}]}
        )

    def test_repeat_comes_from_the_configuration_and_hints_need_trust(self):
        tools = ("send", "read", "put", "strict", "configured", "a=b")
        for flags, expected in (
            ((), "unsafe unsafe unsafe unsafe keyed unsafe"),
            (("--trust",), "unsafe safe safe unsafe keyed unsafe"),
            (
                ("--trust", "--repeat=put=unsafe", "--repeat=a=b=keyed", "--repeat=strict=safe"),
                "unsafe safe unsafe unsafe keyed keyed",
            ),
        ):
            self.r += "+"
            proxy = Proxy(self, *flags)
            proxy.result(proxy.request("tools/list", cursor="5"))
            for tool in tools:
                proxy.runs(tool)
            self.assertEqual([call["repeat"] for call in self.calls()], expected.split())

    def test_a_keyed_call_in_doubt_runs_again_with_its_key(self):
        proxy = Proxy(self, "--repeat", "send=keyed")
        first = proxy.begin()
        proxy.tool.send(id=first["id"], error={"code": -32603, "message": "Lost."})
        self.assertEqual(proxy.read()["error"]["message"], "Lost.")
        meta = proxy.runs()["params"]["_meta"]
        self.assertEqual(meta, {**first["params"]["_meta"], "oncelog/attempt": 2})

    def test_approval_with_a_changed_input(self):
        proxy = Proxy(self)
        self.paste(proxy.complains("must approve", "held"), "approve")
        self.assertEqual(proxy.runs("held")["params"]["arguments"], MAIL)
        proxy.complains("must approve", "held")
        self.says("approve", self.r, self.calls()[-1]["call"], "--input", '{"to": "y"}')
        params = proxy.runs("held")["params"]
        self.assertEqual(params["arguments"], {"to": "y"})
        self.assertEqual(params["_meta"]["oncelog/key"], self.calls()[-1]["key"])
        proxy.complains("must approve", "held")
        self.says("refuse", self.r, self.calls()[-1]["call"], "--reason", "Enough.")
        self.assertIn("Enough.", proxy.complains("was not run", "held"))
        self.assertEqual(self.states(), ["done", "done", "cancelled"])

    def test_results_from_a_person(self):
        proxy = Proxy(self)
        found = {"content": [{"type": "text", "text": "Found."}]}
        for n, (tool, outcome, value, expected) in enumerate(
            (
                ("send", "done", {"id": 7}, found),
                ("pay", "done", {"id": 7}, {**found, "structuredContent": {"id": 7}}),
                ("pay", "done", {"id": "7"}, "SUCCEEDED"),
                ("pay", "done", None, "SUCCEEDED"),
                ("intricate", "done", {"id": 7}, "SUCCEEDED"),
                ("pay", "failed", None, "Found."),
                ("send", "abandoned", None, "Do not repeat it"),
            )
        ):
            with self.subTest(tool=tool, outcome=outcome, value=value):
                self.leave_in_doubt(proxy, tool, {"n": n})
                self.settle(outcome, content="Found.", value=value)
                if isinstance(expected, str):
                    self.assertIn("Found.", proxy.complains(expected, tool, {"n": n}))
                else:
                    self.assertEqual(proxy.answers(tool, {"n": n}), expected)
        proxy.complains("must approve", tool, {"n": n})

    def test_a_person_can_give_a_whole_result(self):
        proxy = Proxy(self)
        whole = {**SENT, "structuredContent": {"id": 7, "date": "today"}}
        self.leave_in_doubt(proxy, "intricate")
        self.settle("done", value={"mcp_result": whole})
        self.assertEqual(proxy.replays("intricate"), whole)

    def test_results_from_a_probe(self):
        proxy = Proxy(self)
        found = {"content": [{"type": "text", "text": "Found."}]}
        for tool, more in (("probed", {}), ("probed_pay", {"structuredContent": {"id": 7}})):
            proxy.cancel(proxy.begin(tool)["id"])
            self.assertEqual(proxy.answers(tool), found | more)

    def test_a_success_that_the_client_will_turn_down_is_not_repeated(self):
        proxy = Proxy(self)
        proxy.result(proxy.request("tools/list", cursor="2"))
        proxy.runs("pay", result={**SENT, "structuredContent": {"id": 7.0}})
        proxy.runs("pay", result={**SENT, "structuredContent": {"id": "7"}})
        self.assertIn("Sent.", proxy.complains("SUCCEEDED", "pay"))
        self.assertEqual(self.states(), ["done", "done"])


class OpenCallTest(McpCase):
    def test_input_required_keeps_the_attempt_open(self):
        proxy = Proxy(self)
        first = proxy.runs(result=ASKS, _meta=MODERN)
        self.assertEqual(proxy.answers(_meta=MODERN), ASKS)
        proxy.runs(result={**ASKS, "requestState": "s2"}, _meta=MODERN, requestState="s1")
        self.assertEqual(self.states(), ["running"])
        last = proxy.runs(_meta=MODERN, requestState="s2", inputResponses={"a": {}})
        self.assertEqual(last["params"]["_meta"], first["params"]["_meta"])
        self.assertEqual(last["params"]["inputResponses"], {"a": {}})
        self.assertEqual(self.states(), ["done"])

    def test_an_answer_does_not_go_on_with_a_call_that_another_worker_has_taken(self):
        proxy = Proxy(self)
        proxy.runs(result=ASKS)
        self.server.resume(self.r, take_over=True)
        proxy.complains("taken over", requestState="s1")

    def test_our_own_listing_has_nothing_of_the_call_but_what_every_request_needs(self):
        proxy = Proxy(self, "--trust")
        proxy.runs(_meta={"progressToken": 5, "trace": "x", **MODERN})
        self.assertEqual(proxy.tool.listing["params"], {"_meta": MODERN})

    def test_our_own_tasks_are_listed_and_cannot_be_cancelled(self):
        proxy = Proxy(self)
        task = proxy.answers("held", task={})["task"]
        self.assertEqual(task["status"], "working")
        completed = {**task, "status": "completed"}
        self.assertEqual(proxy.result(proxy.request("tasks/get", taskId=task["taskId"])), completed)
        page = {"tasks": [{"taskId": "t"}], "nextCursor": "2"}
        proxy.request("tasks/list")
        listed = proxy.finish(proxy.tool.read(), page)
        self.assertEqual(listed, {**page, "tasks": [{"taskId": "t"}, completed]})
        proxy.relays("tasks/list", {"tasks": []}, cursor="2")
        proxy.request("tasks/cancel", taskId=task["taskId"])
        self.assertEqual(proxy.read()["error"]["code"], -32602)

    def test_a_task_of_2026(self):
        proxy = Proxy(self)
        completed = {"taskId": "t", "status": "completed", "result": SENT}
        proxy.runs(result=HANDLE, _meta=MODERN)
        for status in ("working", "input_required"):
            proxy.relays("tasks/get", {"taskId": "t", "status": status}, taskId="t")
        proxy.relays("tasks/update", {}, taskId="t", inputResponses={})
        self.assertEqual(proxy.answers(_meta=MODERN), HANDLE)
        self.assertEqual(self.states(), ["running"])
        for _ in range(2):
            proxy.relays("tasks/get", completed, taskId="t")
            self.assertEqual([call["value"] for call in self.calls()], [{"mcp_result": SENT}])
        proxy.runs(result=HANDLE, _meta=MODERN)
        proxy.tool.send(method="notifications/tasks", params={**completed, "result": BOUNCED})
        self.assertEqual(proxy.read()["params"]["result"], BOUNCED)
        self.assertEqual(self.states(), ["done", "maybe_done"])

    def test_a_task_that_fails_is_cancelled_or_is_forgotten_is_in_doubt(self):
        proxy = Proxy(self)
        for task, (method, reply) in {
            "failed": ("tasks/get", {"result": {"status": "failed", "error": {"code": -32602}}}),
            "stopped": ("tasks/get", {"result": {"status": "cancelled"}}),
            "forgotten": ("tasks/get", {"error": {"code": -32602, "message": "No such task."}}),
            "cancelled": ("tasks/cancel", {"result": {"resultType": "complete"}}),
        }.items():
            proxy.runs("send", {"is": task}, result={**HANDLE, "taskId": task})
            number = proxy.request(method, taskId=task)
            proxy.tool.send(id=proxy.tool.read()["id"], **reply)
            self.assertEqual(proxy.read(), {"jsonrpc": "2.0", "id": number, **reply})
            proxy.doubts("send", {"is": task})
        proxy.relays("tasks/get", {"status": "completed", "result": SENT}, taskId="cancelled")
        self.assertEqual(self.states(), [*["maybe_done"] * 3, "done"])

    def test_a_task_of_2025(self):
        proxy = Proxy(self, "--final-errors", "*")
        proxy.runs(result=OLD_HANDLE, task={})
        self.assertEqual(proxy.answers(task={}), OLD_HANDLE)
        proxy.complains("still running")
        proxy.relays("tasks/get", {"taskId": "t", "status": "completed"}, taskId="t")
        self.assertEqual(self.states(), ["running"])
        proxy.relays("tasks/result", SENT, taskId="t")
        self.assertEqual(self.states(), ["done"])
        proxy.runs(result=OLD_HANDLE, task={})
        proxy.relays("tasks/get", {"taskId": "t", "status": "failed"}, taskId="t")
        self.assertEqual(self.states(), ["done", "maybe_done"])
        proxy.relays("tasks/result", BOUNCED, taskId="t")
        self.assertEqual(self.states(), ["done", "failed"])

    def test_a_client_that_asks_for_a_task_gets_our_own_answers_in_one(self):
        def through_a_task():
            task = proxy.answers(task={})["task"]["taskId"]
            state = proxy.result(proxy.request("tasks/get", taskId=task))
            self.assertEqual(state["status"], "completed")
            result = proxy.result(proxy.request("tasks/result", taskId=task))
            related = {"io.modelcontextprotocol/related-task": {"taskId": task}}
            self.assertEqual(result["_meta"], related)
            return words(result)

        proxy = Proxy(self)
        proxy.runs(result=OLD_HANDLE, task={})
        proxy.kill()
        proxy = Proxy(self)
        self.assertIn("may or may not", through_a_task())
        self.settle("done", content="Found.")
        self.assertEqual(through_a_task(), "Found.")
        until(self.deliveries, "the delivery")
        proxy.runs(result=OLD_HANDLE, task={})
