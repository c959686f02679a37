"""`oncelog mcp` as a process: beside others of its run, and when it or one of its sides ends."""

import fcntl
import os
import signal
import subprocess
import time

from harness import BINARY, ended, environment, oncelog, until
from mcp_sides import ASKS, SENT, McpCase, Proxy, words


class WindowsTest(McpCase):
    def test_they_work_side_by_side_and_one_that_leaves_disturbs_no_call(self):
        first, second, third = Proxy(self), Proxy(self), Proxy(self)
        request = first.begin()
        second.runs("pay")
        second.process.terminate()
        second.wait()
        self.assertEqual(self.states(), ["running", "done"])
        first.finish(request)
        first.process.terminate()
        first.wait()
        third.runs("put")
        self.assertEqual(self.states(), ["done"] * 3)

    def test_an_equal_call_of_another_waits_its_turn_and_gets_its_own_result(self):
        first, second = Proxy(self), Proxy(self)
        request = first.begin()
        second.call()
        second.is_silent()
        first.finish(request)
        self.assertEqual(second.finish(second.tool.read(), {"content": []}), {"content": []})
        self.assertEqual(self.states(), ["done"] * 2)

    def test_a_retry_gets_its_result_though_another_window_was_shown_it(self):
        first, second = Proxy(self), Proxy(self)
        first.tool.answer(self.leave_in_doubt(first))
        self.reaches("done")
        second.complains("SUCCEEDED")
        until(self.deliveries, "the delivery")
        self.assertEqual(first.replays(), SENT)
        first.runs()

    def test_a_restarted_one_finds_its_doubt_while_another_runs_a_call(self):
        first, second = Proxy(self), Proxy(self)
        first.begin()
        request = second.begin("pay")
        first.kill()
        Proxy(self).doubts()
        second.doubts()
        self.assertEqual(self.states(), ["maybe_done", "running"])
        second.finish(request)

    def test_a_killed_ones_call_becomes_a_doubt_though_nobody_asks(self):
        first, second = Proxy(self), Proxy(self)
        second.runs("pay")
        first.begin()
        first.kill()
        self.reaches("done", "maybe_done")


class LifeTest(McpCase):
    def test_a_dead_server_leaves_a_doubt_and_its_status(self):
        proxy = Proxy(self, "--repeat", "read=safe")
        unsafe, safe = proxy.begin()["id"], proxy.begin("read")["id"]
        proxy.end_tool()
        told = {reply["id"]: words(reply["result"]) for reply in (proxy.read(), proxy.read())}
        self.assertIn("may or may not have happened", told[unsafe])
        self.assertIn("safe to call it again", told[safe])
        self.assertEqual(proxy.wait(), 3)
        self.assertEqual(proxy.log.read_text(), "the tool's last words\n")
        self.assertEqual(self.states(), ["maybe_done"] * 2)
        self.assertIsNone(self.server.view(self.r)["lease"])

    def test_all_that_a_server_wrote_before_its_end_is_relayed_to_a_slow_client(self):
        reading, writing = os.pipe()
        fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, 4096)
        with subprocess.Popen(
            [BINARY, "mcp", f"--run={self.r}", "--", "seq", "12000"],
            stdin=subprocess.DEVNULL,
            stdout=writing,
            env=environment(ONCELOG_URL=self.server.url, ONCELOG_TOKEN="writer"),
        ) as proxy:
            os.close(writing)
            lines = []
            with open(reading, "rb", buffering=4096) as slow:
                for line in slow:
                    lines.append(int(line))
                    time.sleep(0.0003)
        self.assertEqual((proxy.returncode, len(lines), lines[-1]), (0, 12000, 12000))

    def test_a_signal_ends_the_server_and_leaves_a_doubt(self):
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            self.r += "+"
            proxy = Proxy(self)
            proxy.begin()
            proxy.process.send_signal(number)
            self.assertEqual(proxy.wait(), 128 + signal.SIGTERM)
            self.assertEqual(proxy.tool.line(), b"")
            self.assertEqual(self.states(), ["maybe_done"])
            self.assertIsNone(self.server.view(self.r)["lease"])

    def test_a_server_that_will_not_end_is_killed(self):
        proxy = Proxy(self)
        os.kill(proxy.child["pid"], signal.SIGSTOP)
        proxy.process.stdin.close()
        self.assertEqual((proxy.wait(), proxy.tool.line()), (1, b""))

    def test_the_server_and_its_children_do_not_outlive_a_killed_proxy(self):
        # Both hold standard error, so that ends only when both have.
        server = ("sh", "-c", "sleep 60 & echo started; wait")
        for kill in (os.kill, os.killpg):
            with subprocess.Popen(
                [BINARY, "mcp", f"--run={self.r}", "--", *server],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=environment(ONCELOG_URL=self.server.url, ONCELOG_TOKEN="writer"),
                start_new_session=True,
            ) as proxy:
                self.assertEqual(proxy.stdout.readline(), b"started\n")
                kill(proxy.pid, signal.SIGKILL)
                self.assertEqual(proxy.communicate(timeout=10)[1], b"")

    def test_another_kind_of_worker_fences_the_proxy_whose_result_still_counts(self):
        proxy = Proxy(self)
        request = proxy.begin()
        epoch = self.server.resume(self.r, take_over=True)["epoch"]
        proxy.complains("taken over", "pay")
        self.assertEqual((proxy.finish(request), self.states()), (SENT, ["done"]))
        self.server.release(self.r, epoch)
        proxy.runs("pay")

    def test_a_run_that_has_ended_takes_no_call(self):
        proxy = Proxy(self)
        proxy.runs()
        self.add(ended())
        proxy.complains("the run has ended", "pay")

    def test_a_token_that_may_not_write_gets_no_tool_called(self):
        Proxy(self, token="approver").complains("the tool was not called")

    def test_the_server_gets_the_environment_less_the_token(self):
        given = Proxy(self).child["env"]
        self.assertEqual((given["OWN"], given.get("ONCELOG_TOKEN")), ("kept", None))

    def test_while_oncelog_is_down_no_tool_is_called_and_no_result_is_lost(self):
        self.server = self.serve(port=self.reserve_port())
        proxy = Proxy(self)
        proxy.runs("put", result=ASKS)
        request = proxy.begin()
        self.server.kill()
        proxy.tool.answer(request)
        refused = [proxy.call("pay"), proxy.call("put", requestState="s1")]
        told = {reply["id"]: reply["result"] for reply in (proxy.read() for _ in range(3))}
        self.assertEqual(told[request["id"]], SENT)
        for number in refused:
            self.assertIn("the tool was not called", words(told[number]))
        proxy.call("pay")
        proxy.is_silent()
        self.server.start()
        self.assertEqual(proxy.finish(proxy.tool.read()), SENT)
        proxy.runs("put", requestState="s1")
        self.assertEqual(self.states(), ["done"] * 3)

    def test_wrong_calls(self):
        for status, mentions, line in (
            (2, "--run", "-- cat"),
            (2, "COMMAND", "--run r"),
            (2, "TOOL=safe", "--run r --repeat send=often -- cat"),
            (2, "--deliver-within", "--run r --deliver-within soon -- cat"),
            (1, "starting ./absent", "--run r -- ./absent"),
        ):
            done = oncelog("mcp", "--url", self.server.url, *line.split())
            self.assertEqual((done.returncode, done.stdout), (status, ""), line)
            self.assertIn(mentions, done.stderr)
