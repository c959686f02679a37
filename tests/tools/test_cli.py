"""The command line, as a person and as a program use it."""

import json
import re
import subprocess

from harness import (
    BINARY,
    PATIENCE,
    Case,
    Server,
    attempt,
    check_clean,
    event,
    intent,
    oncelog,
    read_line,
    result,
    turn,
    until,
    user,
)
from mock_tool import Endpoint, MockTool

REMOTE = {
    "runs": [],
    "show": ["r"],
    "transcript": ["r"],
    "events": [],
    "alerts": [],
    "append": ["r", "x.note", "{}"],
    "recover": ["r"],
    "settle": ["r", "a", "done"],
    "approvals": [],
    "approve": ["r", "a"],
    "refuse": ["r", "a"],
    "facts": ["r"],
    "tasks": ["r"],
    "triggers": [],
    "checkpoint": ["r"],
    "rewind": ["r", "--to", "1"],
    "fork": ["r", "new"],
    "search": ["word"],
    "stats": [],
    "calls": [],
    "doubts": [],
    "start": ["r"],
    "signal": ["r", "reply"],
    "cancel": ["r"],
    "result": ["r"],
    "watch": ["r"],
    "consumers": [],
}


class UsageTest(Case):
    def test_help_ends_with_examples(self):
        overview = oncelog("--help").stdout
        for command in ("", "serve", "demo", "bench", "repair", "sink", "mcp", *REMOTE):
            done = oncelog(*command.split(), "--help")
            self.assertEqual(done.returncode, 0)
            self.assertRegex(done.stdout, rf"\nExamples:(\n  oncelog {command}.*)+\s*\Z")
            self.assertIn(f"\n  {command}", overview)

    def test_help_groups_the_commands_under_headings(self):
        sections = re.findall(r"^(\S.*):\n((?:  .*\n)+)", oncelog("--help").stdout, re.M)
        groups = {
            heading: " ".join(re.findall(r"^  (\w\S*)", lines, re.M))
            for heading, lines in sections
            if heading not in ("Options", "Examples")
        }
        expected = {
            "Serve, try and measure": "bench demo hook mcp serve",
            "Read runs": "calls events facts result runs search show stats tasks transcript watch",
            "Decide on calls and alerts": "alerts approvals approve doubts recover refuse settle",
            "Change runs": "append cancel checkpoint fork rewind signal start triggers",
            "Copy runs in and out": "consumers export import sink",
            "Look after a store": (
                "audit backup compact erase migrate redact repair restore retention scan token "
                "trust verify"
            ),
        }
        self.assertEqual(list(groups.items()), list(expected.items()))

    def test_version(self):
        self.assertRegex(oncelog("--version").stdout, r"\Aoncelog \d+\.\d+\.\d+\n\Z")

    def test_a_wrong_call_exits_2(self):
        nowhere = {"ONCELOG_URL": f"http://127.0.0.1:{self.reserve_port()}"}
        for words in (
            "",
            "shwo",
            "show",
            "runs --status lost",
            "settle r a maybe",
            "show r --at 0",
        ):
            done = oncelog(*words.split(), env=nowhere)
            self.assertEqual((done.returncode, done.stdout), (2, ""), words)
            self.assertTrue(done.stderr)

    def test_with_no_server_the_error_says_how_to_start_one(self):
        url = f"http://127.0.0.1:{self.reserve_port()}"
        for command, operands in REMOTE.items():
            done = oncelog(command, *operands, "--url", url, "--json")
            self.assertEqual(done.returncode, 1)
            self.assertRegex(done.stderr, f"{url}.*`oncelog serve`")
            self.assertEqual(json.loads(done.stdout)["code"], "unreachable")

    def test_another_kind_of_server_is_named_as_such(self):
        other = self.enterContext(Endpoint(lambda *_: (200, b"<html>")))
        done = oncelog("runs", "--url", other.url)
        self.assertEqual(done.returncode, 1)
        self.assertIn("does not answer as oncelog does", done.stderr)


class CommandTest(Case):
    def setUp(self):
        self.tool = self.enterContext(MockTool())
        config = self.tool.config("probed", "/look") + "[tools.slow]\noverdue_ms = 1\n"
        self.server = self.serve(config, port=self.reserve_port())

    def says(self, *words, status=0, stdin=""):
        done = self.server.cli(*words, stdin=stdin)
        self.assertEqual(done.returncode, status, done.stderr)
        return done.stdout

    def gives(self, *words, status=0):
        return json.loads(self.says(*words, "--json", status=status))

    def follow_advice(self, output, label):
        """Pastes the command that follows `label` into a shell."""
        command = re.search(rf"{label}\s+(oncelog .*)", output)[1]
        done = subprocess.run(
            ["sh", "-c", command],
            env=self.server.shell_environment(),
            cwd=self.server.directory,
            capture_output=True,
            encoding="utf-8",
            timeout=PATIENCE,
            check=False,
        )
        self.assertEqual(done.returncode, 0, f"{command}\n{done.stderr}")

    def test_runs(self):
        self.follow_advice(self.says("runs"), "To begin one:")
        self.server.append("tagged", event("run.configured", labels={"team": "a b"}))
        self.server.resume("busy")
        rows = [line.split()[:3] for line in self.says("runs").splitlines()]
        self.assertEqual(rows[:2], [["RUN", "STATUS", "VERSION"], ["busy", "running", "1"]])
        listed = self.server.get("/v1/runs", details="true")
        self.assertEqual(self.gives("runs")["runs"], listed["runs"])
        for option, value, name in [
            ("--status", "running", "busy"),
            ("--label", "team:a b", "tagged"),
            ("--prefix", "my", "my-run"),
            ("--limit", "1", "busy"),
        ]:
            self.assertEqual([r["run"] for r in self.gives("runs", option, value)["runs"]], [name])
        self.assertEqual(self.says("runs", "--status", "ended"), "No run matches.\n")

    def test_show_sorts_an_interrupted_run_into_done_doubtful_and_not_started(self):
        calls = turn(*(intent(call, given=call) for call in ("first", "second", "third")))
        started = [attempt("first"), result("first", content="sent"), attempt("second")]
        self.server.append("r", *calls, *started, epoch=self.server.resume("r")["epoch"])
        self.server.resume("r", take_over=True, ttl_ms=200)
        until(lambda: self.server.view("r")["status"] == "interrupted", "the lease to expire")
        self.assertRegex(
            self.says("show", "r"),
            r"(?s)^Run r is interrupted.*\nDone:\n  step 1  first.*\nMay have happened:\n"
            r"  step 2  second.*\nNever started:\n  step 3  third.*\nNext: settle",
        )
        self.assertIn("Running:\n  step 1  first", self.says("show", "r", "--at", 7))
        self.assertEqual(self.gives("show", "r"), self.server.view("r"))
        self.assertEqual(self.gives("show", "none", status=1)["code"], "no_such_run")

    def test_the_commands_that_show_suggests_work_for_any_id(self):
        ways = [
            ("if it happened:", "done"),
            ("if it never can:", "intended"),
            ("to go on regardless:", "abandoned"),
        ]
        names = ['it\'s $(touch ran) `x` "y" \\', "--json", "é/😀 #?%41*", "~", "runs", "[a,b]"]
        names += ["a\u202eb", "++"]
        for number, name in enumerate(names):
            with self.subTest(name):
                label, state = ways[number % len(ways)]
                self.server.leave_in_doubt(name, name)
                self.follow_advice(self.says("show", "--url", self.server.url, "--", name), label)
                self.assertEqual(self.server.call(name, name)["state"], state)
        self.assertFalse((self.server.directory / "ran").exists())

    def test_logged_text_cannot_drive_the_terminal(self):
        text = "\x1b[2J\x1b]0;title\x07\r\x9b\u202e"
        self.server.append(
            "r\u202e",
            event("run.configured", agent={"system": text}, labels={text: text}),
            user(text + "\nassistant (seq 9)"),
            *turn(text, intent("a", given=text)),
            attempt("a"),
            result("a", content=text, value=text),
        )
        for words in ("runs", "events", "show r\u202e", "transcript r\u202e"):
            output = self.says(*words.split())
            self.assertIn(r"\u001b[2J", output)
            self.assertNotRegex(output, "[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")
            self.assertNotIn("\nassistant (seq 9)", output)
        self.assertNotIn("\u202e", self.server.cli("show", "none\u202e").stderr)

    def test_transcript(self):
        self.server.append("r", user("Hello"), *turn("Hi", intent("a", given={"to": 1})))
        self.assertEqual(
            self.says("transcript", "r"),
            'user (seq 1)\n    Hello\n\nassistant (seq 2)\n    Hi\n    [call a] send {"to":1}\n\n'
            "tool (seq 4, call a, intended)\n    This call has not started.\n\n",
        )
        early = self.gives("transcript", "r", "--at", 1)
        self.assertEqual(early, self.server.get("/v1/runs/r/transcript", at=1))

    def test_events_reads_past_one_page(self):
        self.server.append("r", *(event("x.note") for _ in range(1000)))
        self.server.append("r", user("last"))

        def seqs(*words):
            return [
                json.loads(e)["seq"] for e in self.says("events", "--json", *words).splitlines()
            ]

        self.assertEqual(seqs("r"), list(range(1, 1002)))
        self.assertEqual(seqs(), list(range(1, 1002)))
        self.assertEqual(seqs("r", "--after", 5, "--limit", 2), [6, 7])
        plain = self.says("events", "--type", "user.message")
        self.assertRegex(plain, r'\Ar +1001 +\S+Z +user.message +{"content":"last"}\n\Z')

    def test_events_follows_through_a_restart(self):
        self.server.append("r", user("x", "e1"))
        command = (BINARY, "events", "-f", "--json", "--limit", "2", "--url", self.server.url)
        follower = self.spawn(*command, stderr=subprocess.PIPE)
        self.assertEqual(json.loads(read_line(follower.stdout))["id"], "e1")
        self.server.restart().append("r", user("x", "e2"))
        rest, errors = follower.communicate(timeout=PATIENCE)
        check_clean(errors.decode())
        self.assertEqual((json.loads(rest)["id"], follower.returncode), ("e2", 0))

    def test_append_of_one_event(self):
        words = ("append", "r", "user.message", '{"content":"x"}')
        self.assertIn("Appended 1 event. Run r is at version 1", self.says(*words, "--id", "e"))
        self.assertTrue(self.gives(*words, "--id", "e")["events"][0]["duplicate"])
        for flag, code in (("--expect-version", "version_conflict"), ("--epoch", "fenced")):
            self.assertEqual(self.gives(*words, flag, 7, status=1)["code"], code)
        self.assertIn("DATA", self.gives("append", "r", "x.a", "{", status=1)["detail"])
        self.assertEqual(self.server.view("r")["version"], 1)

    def test_append_of_a_file_as_people_save_it(self):
        notes = [{"type": "x.note", "data": {"n": n}} for n in (1, 2)]
        lines = [json.dumps(note) for note in notes]
        file = self.server.directory / "events.jsonl"
        file.write_bytes(("\ufeff" + "\r\n\r\n".join(lines)).encode())
        self.says("append", "r", "--file", file)
        self.says("append", "r", stdin=json.dumps(notes, indent=2))
        broken = self.server.cli("append", "r", stdin="\n".join([*lines, "{oops"]))
        self.assertEqual(broken.returncode, 1)
        self.assertIn("line 3", broken.stderr)
        self.assertEqual([e["data"]["n"] for e in self.server.events("r")], [1, 2, 1, 2])

    def test_recover_exits_1_while_a_doubt_remains(self):
        key = self.server.leave_in_doubt("r", tool="probed")["key"]
        output = self.says("recover", "r", status=1)
        self.assertRegex(output, "(?s)1 left in doubt.*The last probe said: absent")
        self.assertEqual(self.gives("recover", "r", status=1)["cursor"]["next"], "settle")
        self.tool.act(key, 1, "mail")
        self.follow_advice(output, "to ask its probe:")
        self.assertEqual(self.server.call("r", "a")["content"], "did mail")

    def test_settle(self):
        self.server.leave_in_doubt("r")
        words = ("settle", "r", "a", "failed")
        self.assertEqual(self.gives(*words, "--attempt", 2, status=1)["code"], "wrong_state")
        self.assertIn("--value", self.gives(*words, "--value", "{", status=1)["detail"])
        told = self.says(*words, "--content", "No", "--value", "[1]", "--reason", "I looked")
        self.assertIn("Call a is now failed", told)
        view = self.server.call("r", "a")
        self.assertEqual((view["content"], view["value"], view["reason"]), ("No", [1], "I looked"))
        self.server.append("r", intent("b"))
        self.assertEqual(self.gives("settle", "r", "b", "cancelled")["calls"][0]["attempt"], 0)

    def test_alerts_exits_1_until_they_are_acknowledged(self):
        self.server.leave_in_doubt("it's", 'a "b"', "slow")
        alerts = until(lambda: self.server.get("/v1/alerts")["alerts"], "an alert")
        self.assertEqual(self.gives("alerts", status=1), {"alerts": alerts})
        output = self.says("alerts", status=1)
        self.follow_advice(output, "look:")
        self.follow_advice(output, "acknowledge:")
        self.assertEqual(self.says("alerts"), "No alerts.\n")


class DemoTest(Case):
    def test_the_demo_sends_each_mail_once_where_a_plain_retry_does_not(self):
        server = Server(self.scratch())
        told = oncelog("demo", "--data", server.data)
        self.assertEqual(told.returncode, 0, told.stderr)
        self.assertRegex(
            told.stdout,
            "(?s)SIGKILL.*maybe_done.*as done.*SIGKILL.*maybe_done.*sealed.*as not_done",
        )
        self.addCleanup(server.stop)
        settled = server.start().events("demo", type="tool.settled")
        self.assertEqual([e["data"]["outcome"] for e in settled], ["done", "not_done"])

    def test_the_demo_as_json_leaves_nothing_behind(self):
        directory = self.scratch()
        counts = json.loads(oncelog("demo", "--json", env={"TMPDIR": str(directory)}).stdout)
        self.assertEqual(set(counts["oncelog"].values()), {1})
        self.assertEqual(max(counts["plain_retry"].values()), 2)
        self.assertEqual(list(directory.iterdir()), [])


class BenchTest(Case):
    def bench(self, *flags):
        directory = self.scratch()
        done = oncelog("bench", "--dir", directory, "--seconds", "0.1", *flags)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(list(directory.iterdir()), [])
        return done.stdout

    def test_a_table_from_a_server_of_its_own(self):
        table = self.bench("--clients", "2")
        self.assertRegex(table, r"PER SECOND.*\ndisk syncs +1 .*\nappends +2 .*\ntool steps +2 ")

    def test_the_environment_names_no_store_to_fill(self):
        server = self.serve()
        flags = ("--dir", self.scratch(), "--seconds", "0.1", "--clients", "1")
        self.assertEqual(oncelog("bench", *flags, env={"ONCELOG_URL": server.url}).returncode, 0)
        self.assertEqual(server.get("/v1/runs")["runs"], [])

    def test_json_from_a_given_server(self):
        server = self.serve()
        results = json.loads(self.bench("--clients", "2", "--url", server.url, "--json"))["results"]
        self.assertEqual([r["work"] for r in results], ["disk syncs", "appends", "tool steps"])
        for line in results:
            self.assertGreater(line["per_second"], 0)
            self.assertLessEqual(line["p50_ms"], line["p99_ms"])
        self.assertGreater(server.metrics()['oncelog_calls_total{state="done"}'], 0)

    def test_a_cold_resume(self):
        (line,) = json.loads(self.bench("--resume", "100", "--json"))["results"]
        self.assertEqual(line["events"], 100)
        self.assertGreater(min(line["ms"], line["resident_mib"]), 0)
