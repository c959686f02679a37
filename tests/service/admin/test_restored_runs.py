"""After a restore, a step that is replayed may already have run in the part that was lost."""

from harness import Case, event, intent, oncelog, path_of, result, settled


class RestoredRuns(Case):
    def restored(self, config="", lost=lambda server: None):
        """Runs `a` and `b` as a backup has them. `lost` acts on the original after the backup."""
        original, home = self.serve(config), self.scratch()
        for run in "ab":
            original.resume(run)
        self.assertEqual(original.cli("backup", home / "backups").returncode, 0)
        forgotten = lost(original)
        original.stop()
        self.assertEqual(oncelog("restore", home / "backups", "--data", home / "new").returncode, 0)
        self.server = self.serve(config, home / "new")
        self.epoch = {run: self.server.resume(run)["epoch"] for run in "ab"}
        return forgotten

    def ask(self, run, call, **more):
        return self.server.ask(run, self.epoch[run], call, given=call, **more)

    def test_a_lost_call_is_asked_about_under_the_key_that_it_had(self):
        paid = self.restored(lost=lambda server: server.ask("a", 1, "pay", given="pay"))
        view = self.ask("a", "pay")
        self.assertEqual(
            (view["execute"], view["state"], view["restored"], view["key"]),
            (False, "maybe_done", True, paid["key"]),
        )
        self.assertIn("oncelog trust a", self.server.cli("show", "a").stdout)
        answer = {"call": "pay", "attempt": view["attempt"], "answer": "done"}
        self.server.recover("a", answers=[answer])
        self.assertEqual(self.ask("a", "pay")["state"], "done")

        view = self.ask("a", "mail")
        answer = {"call": "mail", "attempt": view["attempt"], "answer": "absent", "sealed": True}
        self.server.recover("a", answers=[answer])
        self.assertEqual(self.ask("a", "mail")["attempt"], view["attempt"] + 1)

    def test_a_repeat_that_is_harmless_needs_nobody(self):
        self.restored()
        self.assertTrue(self.ask("a", "read", repeat="safe")["execute"])
        self.assertTrue(self.ask("a", "pay", repeat="keyed")["execute"])
        # The tool may have seen this key as long ago as the backup.
        self.assertFalse(self.ask("a", "old", repeat="keyed", key_ttl_ms=1)["execute"])

    def test_a_call_that_begins_in_doubt_keeps_its_approval(self):
        self.restored()
        self.server.append("a", intent("pay", given="pay"), epoch=self.epoch["a"])
        view = self.ask("a", "pay", approval=True)
        self.server.append("a", settled("pay", "not_done", view["attempt"]))
        self.assertEqual(self.ask("a", "pay", approval=True)["state"], "awaiting_approval")

    def test_trust_lifts_it_for_one_run_or_for_all(self):
        self.restored()
        self.server.restart("--reindex")
        self.assertEqual(self.server.cli("trust", "a").returncode, 0)
        self.assertEqual([self.ask(run, "one")["execute"] for run in "ab"], [True, False])
        self.assertEqual(self.server.run_ids(restored="true"), ["b"])
        self.assertIn("Trusted 1 run", self.server.cli("trust", "--all").stdout)
        self.assertEqual([self.ask(run, "two")["execute"] for run in "ab"], [True, True])
        self.assertEqual(self.server.call("b", "one")["state"], "maybe_done")
        self.assertEqual(self.server.cli("trust", "missing").returncode, 1)
        self.assertEqual(self.server.cli("verify").returncode, 0)


class SameKey(Case):
    """What is said of one key counts for no other."""

    def setUp(self):
        self.server = self.serve()

    def test_an_answer_about_an_erased_run_does_not_settle_its_successor(self):
        old = self.server.leave_in_doubt("r")
        self.server.erase("r")
        self.server.append("r", event("x.again"), expect_version=0)
        new = self.server.leave_in_doubt("r")
        answer = {"call": "a", "attempt": 1, "answer": "absent", "sealed": True}
        unnamed = self.server.post(path_of("r", "recover"), answers=[answer])
        self.refused(unnamed, 400, "invalid", "key")
        self.server.recover("r", answers=[answer | {"key": old["key"]}])
        stale = event("tool.settled", call="a", attempt=1, outcome="not_done", key=old["key"])
        self.refused(self.server.try_append("r", stale), 409, "wrong_state")
        self.assertEqual(self.server.call("r", "a")["state"], "maybe_done")
        self.server.recover("r", answers=[answer | {"key": new["key"]}])
        self.assertEqual(self.server.call("r", "a")["state"], "intended")

    def test_a_once_does_not_vouch_for_the_input_that_its_call_was_changed_from(self):
        asked = {"given": {"invoice": 42}, "once": "invoice-42"}
        for run in "ab":
            self.server.resume(run)
        self.server.ask("a", 1, "c", approval=True, **asked)
        self.server.cli("approve", "a", "c", "--input", '{"invoice":43}').check_returncode()
        self.assertTrue(self.server.ask("a", 1, "c", **asked)["execute"])
        self.server.append("a", result("c"), epoch=1)
        self.assertEqual(self.server.ask("b", 1, "c", **asked)["state"], "awaiting_approval")

    def test_a_decision_is_for_the_input_that_its_approver_saw(self):
        epoch = self.server.resume("r")["epoch"]
        self.server.ask("r", epoch, "first", given=990)
        self.server.append("r", result("first", "unknown"), epoch=epoch)
        seen = self.server.ask("r", epoch, "c", given=5, approval=True)
        self.assertIn(f"approve r c --key {seen['key']}", self.server.cli("show", "r").stdout)
        # The change makes it a twin, and so it waits again.
        self.server.cli("approve", "r", "c", "--input", "990", "--key", seen["key"])
        for named in (("--key", seen["key"]), ()):
            late = self.server.cli("approve", "r", "c", *named)
            self.assertEqual(late.returncode, 1)
            self.assertIn("look at it", late.stderr)
        now = self.server.call("r", "c")
        self.assertEqual((now["state"], now["input"]), ("awaiting_approval", 990))
        self.assertEqual(self.server.cli("approve", "r", "c", "--key", now["key"]).returncode, 0)
