"""Listing what waits for a person, and settling it, on the command line."""

import subprocess
import time

from harness import PATIENCE, Case, intent, printed, result
from mock_tool import MockTool


class DecidingTest(Case):
    def setUp(self):
        self.server = self.serve(self.enterContext(MockTool()).config("mail", "/look"))

    def says(self, *words, status=0):
        done = self.server.cli(*words)
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return done.stdout + done.stderr

    def listed(self, *words):
        reply = printed(self.server.cli(*words, "--json"))
        self.assertEqual(reply["total"], len(reply["calls"]))
        return [call["run"] for call in reply["calls"]]

    def state(self, run, call="a"):
        return self.server.call(run, call)["state"]

    def test_a_line_says_the_error_the_answer_and_what_is_missing(self):
        for tool in ("mail", "shell"):
            epoch = self.server.resume(tool)["epoch"]
            self.server.ask(tool, epoch, "a", tool)
            self.server.append(tool, result("a", "unknown", content="Timeout\nat 3"), epoch=epoch)
            self.server.recover(tool)
        _, mail, shell, _, total, _ = self.says("doubts").splitlines()
        self.assertRegex(mail, r"error: Timeout\S+at 3; probe: absent \(.*seal or quiet_after_ms")
        self.assertRegex(shell, "error: Timeout.*unsafe, and no probe is known")
        self.assertIn("2 calls in all", total)
        self.assertRegex(
            self.says("show", "mail"), "(?s)error: Timeout.*said: absent.*recover mail"
        )
        self.assertNotIn("oncelog recover", self.says("show", "shell"))

    def test_both_lists_filter_by_tool_prefix_and_age(self):
        for run, tool in (("a/1", "x"), ("a/2", "y"), ("b/1", "x")):
            self.server.leave_in_doubt(run, tool=tool)
            self.server.append(run, intent("b", tool, 1, approval=True))
        time.sleep(0.01)
        for command in ("doubts", "approvals"):
            self.assertEqual(self.listed(command, "--tool", "x"), ["a/1", "b/1"])
            self.assertEqual(self.listed(command, "--tool", "x", "--prefix", "a/"), ["a/1"])
            self.assertEqual(len(self.listed(command, "--older-than", "5ms")), 3)
            self.assertEqual(self.listed(command, "--older-than", "1h"), [])

    def test_settle_takes_a_step_unless_that_could_mean_two_calls(self):
        for given, call in enumerate(("a", "1", "b")):
            self.server.leave_in_doubt("r", call, given=given)
        self.assertIn("Call b is now done", self.says("settle", "r", 3, "done"))
        self.assertIn("--by", self.says("settle", "r", 1, "done", status=1))
        self.assertIn("no call '9'", self.says("settle", "r", 9, "done", status=1))
        self.says("settle", "r", 1, "failed", "--by", "step")
        self.says("settle", "r", 1, "abandoned")
        self.assertEqual([self.state("r", call) for call in "a1b"], ["failed", "abandoned", "done"])

    def test_many_are_settled_only_after_a_dry_run_and_only_those_that_it_showed(self):
        for run, tool in (("one", "it's"), ("two", "it's"), ("other", "y")):
            self.server.leave_in_doubt(run, tool=tool)
        dry = self.says("settle", "--all", "not_done", "--tool", "it's", "--reason", "Down $(x)")
        self.assertIn("Nothing was changed", dry)
        self.assertEqual(len(self.listed("doubts")), 3)
        time.sleep(0.01)
        self.server.leave_in_doubt("later", tool="it's")
        done = subprocess.run(
            ["sh", "-c", dry.splitlines()[-1]],
            env=self.server.shell_environment(),
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            check=False,
        )
        self.assertEqual(done.stdout, "Settled 2 calls as not_done.\n", done.stderr)
        self.assertEqual(self.listed("doubts"), ["later", "other"])
        self.assertEqual(self.server.events("one")[-1]["data"]["reason"], "Down $(x)")
        self.says("settle", "other", "a", "done", "--tool", "z", status=2)
        self.says("settle", "other", "a", status=2)

    def test_show_says_how_to_supply_a_lost_value(self):
        epoch = self.server.resume("r")["epoch"]
        self.server.ask("r", epoch, "a")
        self.server.append("r", result("a", value={"oncelog:unstorable": "a set"}), epoch=epoch)
        self.assertIn("oncelog settle r a done --value JSON", self.says("show", "r"))
        self.says("settle", "r", "a", "done", "--value", "[1, 2]")
        self.assertEqual(self.server.call("r", "a")["value"], [1, 2])
        rows = self.server.get("/v1/events", rows="true")["rows"]
        self.assertEqual([row["table"] for row in rows], ["calls"])
        self.assertEqual(self.server.metrics()['oncelog_calls_total{state="done"}'], 1)
        self.assertIn("it stands", self.says("settle", "r", "a", "done", "--value", "3", status=1))
