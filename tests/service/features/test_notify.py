"""Notifications: what is told, once, to whom, and what is not."""

from harness import Case, attempt, ended, event, intent, oncelog, path_of, result, settled, until
from mock_tool import MockTool
from recipient import Recipient


def ask_approval(server, run, given=None):
    server.append(run, intent("a", "pay", given, approval=True))


class NotifyTest(Case):
    def setUp(self):
        self.ops = self.enterContext(Recipient())

    def all_told(self, server):
        """A doubt is told later than anything before it, so nothing else is still to come."""
        server.leave_in_doubt("last", tool="unheard-of")
        self.ops.wait_for("doubt", "last")
        return sorted(matter for matter in self.ops.told() if matter[1] != "last")

    def test_each_kind_is_told_once_through_restarts_and_without_its_input(self):
        server = self.serve(self.ops.config(more='console_url = "https://log.example/"'))
        server.leave_in_doubt("in/doubt", given="4111")
        ask_approval(server, "waits", "4111")
        server.append("fails", event("run.ended", outcome="failed", content="4111"))
        server.append("ends", ended())
        epoch = server.resume("parks")["epoch"]
        server.append("parks", event("user.message", content="4111"))
        server.post(
            path_of("parks", "lease"), epoch=epoch, release=True, park=True, error="4111"
        ).ok()

        doubt = self.ops.wait_for("doubt", "in/doubt")
        link = "https://log.example/#/runs/in%2Fdoubt"
        self.assertEqual((doubt["call"], doubt["tool"], doubt["link"]), ("a", "send", link))
        self.assertRegex(
            doubt["text"], f"`a` to `send` of run `in/doubt` may have happened.* {link}"
        )
        self.assertEqual(self.ops.wait_for("alert", "parks")["kind"], "parked")
        self.assertEqual(server.metrics()["oncelog_approvals_waiting"], 1)
        server.stop()
        server.start("--reindex")
        wanted = [
            ("alert", "parks"),
            ("approval", "waits"),
            ("doubt", "in/doubt"),
            ("failed", "fails"),
        ]
        self.assertEqual(self.all_told(server), wanted)
        self.assertNotIn('"4111"', str(self.ops.taken).replace("'", '"'))
        self.assertEqual(self.ops.refused, [])

    def test_a_doubt_that_is_about_to_settle_tells_nobody(self):
        tool = self.enterContext(MockTool())
        quiet = tool.config("quiet", "/look") + "quiet_after_ms = 600000\n"
        config = tool.config("sealing") + quiet + tool.config("looking", "/look")
        server = self.serve(self.ops.config() + config + '[tools.keyed]\nrepeat = "keyed"\n')
        for name in ("sealing", "quiet", "looking", "keyed"):
            server.leave_in_doubt(name, tool=name)
        epoch = server.resume("own")["epoch"]
        server.ask("own", epoch, "a", probe=True)
        server.release("own", epoch)
        server.append("old", intent("a"), attempt("a"), result("a", "unknown"), imported=True)
        server.append("older", ended("failed"), imported=True)
        self.ops.wait_for("doubt", "looking")
        self.assertEqual(self.all_told(server), [("doubt", "looking")])

    def test_what_is_overdue_is_told_once(self):
        server = self.serve(
            self.ops.config() + '[tools.send]\nrepeat = "keyed"\noverdue_ms = 100\n'
        )
        server.leave_in_doubt("unattended")
        server.ask("hangs", server.resume("hangs")["epoch"], "a")
        self.assertEqual(self.ops.wait_for("alert", "hangs")["kind"], "overdue")
        self.assertEqual(self.all_told(server), [("alert", "hangs"), ("doubt", "unattended")])

    def test_it_comes_again_with_the_same_id_until_it_is_taken(self):
        self.ops.status = 503
        server = self.serve(self.ops.config())
        server.append("fails", ended("failed"))
        until(lambda: server.metrics()['oncelog_notify_failures{recipient="ops"}'], "a failure")
        ask_approval(server, "waits")
        ask_approval(server, "decided")
        server.append("decided", event("tool.approval", call="a", decision="refuse"))
        server.restart()
        self.ops.status = 200
        self.assertEqual(self.all_told(server), [("approval", "waits"), ("failed", "fails")])
        self.assertEqual({body["id"] for body in self.ops.refused}, {self.ops.taken[0]["id"]})

    def test_a_call_that_falls_in_doubt_again_is_told_again(self):
        server = self.serve(self.ops.config())
        server.leave_in_doubt("r")
        self.ops.wait_for("doubt", "r")
        server.append("r", settled("a", "not_done"))
        server.leave_in_doubt("r")
        until(lambda: len(self.ops.taken) == 2, "the second")
        self.assertEqual(len({body["id"] for body in self.ops.taken}), 2)

    def test_an_outage_is_one_digest_whose_id_outlasts_a_crash(self):
        server = self.serve()
        for run in range(5):
            epoch = server.resume(f"r{run}")["epoch"]
            calls = [f"c{n}" for n in range(100)]
            events = [*(intent(call, given=call) for call in calls), *map(attempt, calls)]
            server.append(f"r{run}", *events, epoch=epoch)
        server.append("waits", *(intent(f"c{n}", given=n, approval=True) for n in range(20)))
        self.ops.status = 500
        server.reload(self.ops.config())
        until(lambda: self.ops.refused, "the first try")
        for run in range(5):
            server.release(f"r{run}", 1)
        server.restart()
        self.ops.status = 200
        until(lambda: sum(body["count"] for body in self.ops.taken) >= 520, "all")
        first, second = self.ops.taken
        self.assertEqual((first["id"], first["count"]), (self.ops.refused[0]["id"], 20))
        self.assertEqual(second["counts"], {"doubt": 500, "approval": 0, "alert": 0, "failed": 0})
        self.assertEqual((second["type"], len(second["items"])), ("digest", 100))
        self.assertIn("500 calls in doubt", second["text"])

    def test_each_recipient_gets_what_it_asked_for_though_another_is_down(self):
        down = self.enterContext(Recipient())
        down.status = 500
        more = 'on = ["approval"]\nruns = "shop/"\ninput = true'
        server = self.serve(self.ops.config(more=more) + down.config("down"))
        server.append("shop/fails", ended("failed"))
        ask_approval(server, "other/waits")
        ask_approval(server, "shop/large", "x" * 20_000)
        ask_approval(server, "shop/small", {"cents": 5})
        self.assertEqual(self.ops.wait_for("approval", "shop/small")["input"], {"cents": 5})
        self.assertTrue(self.ops.wait_for("approval", "shop/large")["input_left_out"])
        self.assertEqual(len(self.ops.told()), 2)

    def test_a_name_from_the_log_stays_text(self):
        server = self.serve(self.ops.config())
        run = "` <!channel> @everyone [a](https://evil.example) &"
        ask_approval(server, run)
        told = self.ops.wait_for("approval", run)
        words = told["text"].removesuffix(told["link"])
        for live in ("<", ">", "@e", "://"):
            self.assertNotIn(live, words)
        self.assertEqual(words.count("`"), 6)
        self.assertRegex(told["link"], r"\Ahttp://127\.0\.0\.1:\d+/#/runs/[\w%.]+\Z")

    def test_a_wrong_recipient_stops_the_start_and_shows_no_secret(self):
        file = self.scratch() / "oncelog.toml"
        for config, cause in (
            ('[notify.a]\nurl = "http://127.0.0.1:1"\nsecret = "hunter2"', "line 3: secret must"),
            ('[notify.a]\nsecret = "hunter2"', "url is required"),
            (self.ops.config(more='on = ["doubts"]'), "on may hold only"),
        ):
            file.write_text(config)
            done = oncelog("serve", "--config", file, "--data", ":memory:")
            self.assertEqual(done.returncode, 1)
            self.assertIn(cause, done.stderr)
            self.assertNotIn("hunter2", done.stderr)
