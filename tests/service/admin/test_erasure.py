"""Erasure takes a run's content out of every answer and every file, and nothing else."""

import json
import os
import secrets
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

from harness import (
    Case,
    Reply,
    attempt,
    event,
    intent,
    oncelog,
    path_of,
    printed,
    result,
    turn,
    until,
    user,
)
from residue import found

PLACES = (
    *("system", "env", "label name", "label value", "worker", "message", "meta", "output"),
    *("tool", "input", "result", "value", "summary", "open input", "note"),
)


def fill(server, run):
    """A run with a secret in each place, a snapshot, a closed call, an open one and a lease."""
    s = {place: secrets.token_urlsafe(36) for place in PLACES}
    labels = {s["label name"]: s["label value"], "team": "x"}
    settings = {"agent": {"system": s["system"]}, "env": {"KEY": s["env"]}, "labels": labels}
    server.append(run, event("run.configured", **settings))
    server.append(
        run,
        {**user(s["message"]), "meta": {"m": s["meta"]}},
        *turn(s["output"], intent("a", s["tool"], s["input"])),
        attempt("a"),
        result("a", content=s["result"], value=s["value"]),
        intent("b", given=s["open input"]),
        attempt("b"),
        event("compaction", through=3, summary=s["summary"]),
        *(event("x.note", text=s["note"]) for _ in range(150)),
        epoch=server.resume(run, s["worker"])["epoch"],
    )
    return s


def answers(server, run):
    routes = ((), ("events",), ("calls",), ("transcript",), ("export",))
    return [server.get(path_of(run, *route)) for route in routes]


class FilesTest(Case):
    def erases_from(self, suffix, prepare):
        server = self.serve()
        hidden, kept = fill(server, "r"), fill(server, "r2")
        prepare(server)
        self.assertEqual(found(server.data, hidden), set(PLACES))
        holders = {
            path.suffix
            for path in server.data.iterdir()
            if path.is_file()
            and any(secret.encode() in path.read_bytes() for secret in hidden.values())
        }
        self.assertLessEqual(holders, {suffix})
        self.assertEqual(server.erase("r"), {"run": "r", "erased": True})
        server.kill()
        self.assertEqual(found(server.data, hidden), set())
        self.assertEqual(found(server.data, kept), set(PLACES))
        server.start("--reindex").stop()
        self.assertEqual(found(server.data, hidden), set())

    def test_what_is_in_the_write_ahead_log(self):
        self.erases_from(".log", lambda server: None)

    def test_what_is_in_table_files(self):
        self.erases_from(".sst", lambda server: server.restart())

    def test_after_starts_that_wrote_nothing(self):
        self.erases_from(".sst", lambda server: server.restart().restart().restart())

    def test_what_an_earlier_erasure_left_in_the_bottom_level(self):
        def prepare(server):
            server.append("r1", user("x"))
            server.erase("r1")

        self.erases_from(".sst", prepare)

    def test_several_runs_at_once_from_the_new_and_the_old_files_of_a_larger_store(self):
        server = self.serve()
        hidden = {f"old {place}": secret for place, secret in fill(server, "old").items()}
        for run in "amz":
            server.append(
                run, *(event("x.bulk", text=secrets.token_hex(1 << 20)) for _ in range(6))
            )
        server.stop()
        printed(oncelog("compact", "--data", server.data, "--json"))
        hidden |= fill(server.start(), "new")
        kept = fill(server, "kept")
        refused = server.post("/v1/erase", runs=["new", "missing"], reason="asked for")
        self.refused(refused, 404, "no_such_run")
        self.assertEqual(found(server.data, hidden), set(hidden))
        erased = printed(server.cli("erase", "old", "new", "--reason", "asked for", "--json"))
        self.assertEqual(erased["runs"], [{"run": run, "erased": True} for run in ("new", "old")])
        self.assertEqual((found(server.data, hidden), found(server.data, kept)), (set(), set(kept)))
        self.assertEqual(server.post("/v1/verify").ok()["findings"], [])

    def test_while_others_read_write_and_erase(self):
        server, stop = self.serve(), []
        hidden = {f"r{n}": fill(server, f"r{n}") for n in range(4)}

        def work():
            count = 0
            while not stop:
                count = server.append("busy", user("x"))["version"]
                server.get("/v1/events", limit=1000)
            return count

        def erase(run):
            server.erase(run)
            return found(server.data, hidden[run])

        with ThreadPoolExecutor(5) as pool:
            worker = pool.submit(work)
            try:
                self.assertEqual(list(pool.map(erase, hidden)), [set()] * 4)
            finally:
                stop.append(True)
        self.assertEqual(server.view("busy")["version"], worker.result())

    def test_the_next_start_finishes_an_erasure_that_was_killed(self):
        server = self.serve()
        hidden, kept = fill(server, "r"), fill(server, "r2")
        for _ in range(8):
            server.append("r", *(user(os.urandom(500).hex()) for _ in range(1000)))
        neighbour = answers(server, "r2")
        stream = self.follow(server, "/v1/events?type=run.erased")
        with ThreadPoolExecutor(1) as pool:
            pool.submit(server.erase, "r")
            next(stream)
            server.kill()
        server.start()
        self.refused(server.request("GET", path_of("r")), 410, "erased")
        until(lambda: not found(server.data, hidden), "the erasure to be finished")
        self.assertEqual(answers(server, "r2"), neighbour)
        self.assertTrue(printed(server.cli("verify", "--json"))["ok"])
        server.stop()
        self.assertEqual(found(server.data, hidden), set())
        self.assertEqual(found(server.data, kept), set(PLACES))


class AnswersTest(Case):
    def setUp(self):
        self.server = self.serve("[tools.send]\noverdue_ms = 1\n")

    def restarts(self):
        """Yields as the server is, and after each way of coming back."""
        yield "at once"
        self.server.restart()
        yield "restarted"
        self.server.restart("--reindex")
        yield "reindexed"
        self.server.stop()
        report = printed(oncelog("repair", "--data", self.server.data, "--json"))
        self.assertEqual(report["lost_events"], 0)
        self.server.start()
        yield "repaired"

    def test_every_route_of_the_run_is_410_and_it_is_in_no_list(self):
        server = self.server
        fill(server, "r")
        until(lambda: server.get("/v1/alerts")["alerts"], "the alert")
        export = server.cli("export", "r").stdout
        printed(server.cli("erase", "r", "--reason", "the user asked", "--json"))
        bodies = {
            "events": {"events": [result("b")], "epoch": 1},
            "calls": {"epoch": 1, "id": "c", "attempt_id": "c1", "tool": "send", "input": None},
            "resume": {"worker": "w", "take_over": True},
            "lease": {"epoch": 1},
            "recover": {},
            "child": {"epoch": 1, "content": "x"},
            "fork": {"run": "new"},
            "{sha256}": b"a file",
        }
        names = {"run": "r", "id": "a", "call": "a", "sha256": sha256(b"a file").hexdigest()}
        requests = [
            (method.upper(), path.format(**names), path.rsplit("/", 1)[1])
            for path, item in server.get("/openapi.json")["paths"].items()
            for method in item
            if "{run}" in path and not path.endswith("/erase")
        ]
        for when in self.restarts():
            with self.subTest(when):
                for method, target, last in requests:
                    body = None if method == "GET" else bodies[last]
                    query = "?after=1" if last == "effects" else ""
                    self.refused(server.request(method, target + query, body), 410, "erased")
                self.refused(server.request("GET", "/v1/runs/r?at=1"), 410, "erased")
                for options in ({}, {"expect_version": 1}, {"imported": True}):
                    self.refused(server.try_append("r", user("x"), **options), 410, "erased")
                self.refused(server.request("POST", "/v1/import", export.encode()), 410, "erased")
                for query in ({}, {"label": "team:x"}, {"status": "running"}, {"status": "idle"}):
                    self.assertEqual(server.run_ids(**query), [])
                self.assertEqual(server.get("/v1/alerts")["alerts"], [])
                self.assertEqual(server.metrics()['oncelog_calls{state="running"}'], 0)
                self.assertEqual(server.erase("r", "again"), {"run": "r", "erased": True})
                self.assertEqual(
                    [(e["run"], e["type"], e["data"]) for e in server.feed()],
                    [("r", "run.erased", {"reason": "the user asked", "floor": 1})],
                )
                self.assertEqual(server.feed(type="user.message"), [])

    def test_neighbours_are_untouched_and_old_cursors_hold(self):
        server, neighbours = self.server, ["a", "a/", "a/b ", "a/b/c", "a/bé", "a/c"]
        for run in (*neighbours[:3], "a/b", *neighbours[3:]):
            fill(server, run)
        before, feed = [answers(server, run) for run in neighbours], server.feed()
        inside = [e["run"] for e in feed].index("a/b") + 5
        cursor = server.get("/v1/events", limit=inside)["cursor"]
        server.erase("a/b")
        for _ in range(2):
            self.assertEqual([answers(server, run) for run in neighbours], before)
            self.assertEqual(server.run_ids(label="team:x"), neighbours)
            self.assertEqual(server.feed()[:-1], [e for e in feed if e["run"] != "a/b"])
            rest = [e for e in feed[inside:] if e["run"] != "a/b"]
            self.assertEqual(server.feed(cursor=cursor)[:-1], rest)
            server.restart()

    def test_an_id_begins_anew_and_its_epochs_go_on(self):
        server = self.server
        server.append("r", user("old", "same"))
        old_key = server.leave_in_doubt("r")["key"]
        epoch = server.resume("r")["epoch"]
        server.erase("r")
        for when in self.restarts():
            with self.subTest(when):
                reply = server.append("r", user(when, "same"), expect_version=0)
                self.assertEqual((reply["version"], reply["events"][0]["seq"]), (1, 1))
                self.assertEqual([e["data"] for e in server.events("r")], [{"content": when}])
                self.assertEqual(server.try_append("r", result("a"), epoch=1).status // 100, 4)
                self.assertEqual(server.restart().resume("r")["epoch"], epoch + 1)
                self.refused(server.try_append("r", user("late"), epoch=epoch), 409, "fenced")
                epoch += 1
                call = server.ask("r", epoch, "a")
                self.assertEqual((call["execute"], call["step"], call["attempt"]), (True, 1, 1))
                self.assertNotEqual(call["key"], old_key)
                shown = [e for e in server.feed() if e["type"] != "run.erased"]
                self.assertEqual(shown, server.events("r"))
                self.assertTrue(printed(server.cli("verify", "--json"))["ok"])
                server.erase("r")
        self.assertEqual([e["type"] for e in server.feed()], ["run.erased"] * 5)

    def test_a_late_resend_of_the_first_batch_brings_nothing_back(self):
        batch = (user("private"), user("more"))
        self.server.append("r", *batch, expect_version=0)
        self.server.erase("r")
        for when in self.restarts():
            with self.subTest(when):
                self.refused(self.server.try_append("r", *batch, expect_version=0), 410, "erased")

    def spawn_child(self, parent, call, epoch):
        self.server.append(parent, intent(call, given=call), epoch=epoch)
        path = path_of(parent, "calls", call, "child")
        return self.server.post(path, epoch=epoch, content="marmalade").ok()["child"]

    def test_descendants_go_with_it_and_a_dry_run_lists_them(self):
        server = self.server
        epoch = server.resume("r")["epoch"]
        over, running = (self.spawn_child("r", call, epoch) for call in "ab")
        below = self.spawn_child(over, "c", server.resume(over)["epoch"])
        server.append(over, event("run.ended", outcome="failed"))
        server.post(path_of(running, "fork"), run="fork").ok()
        tree = sorted([over, running, below])
        listed = printed(server.cli("erase", "r", "--dry-run", "--json"))
        self.assertEqual(listed, {"run": "r", "erased": False, "descendants": tree})
        self.assertEqual(len(server.get("/v1/search", q="marmalade")["hits"]), 3)
        self.assertEqual(server.erase("r")["descendants"], tree)
        self.assertEqual(server.run_ids(), ["fork"])
        self.assertEqual(server.get("/v1/search", q="marmalade")["hits"], [])
        self.assertNotIn("marmalade", json.dumps([server.feed(), server.messages("fork")]))
        self.assertTrue(printed(server.cli("verify", "--json"))["ok"])

    def test_more_once_strings_than_one_event_holds_stay_taken(self):
        for first in range(0, 2100, 300):
            calls = [f"c{number}" for number in range(first, first + 300)]
            steps = [(intent(c, given=c, once=c), attempt(c), result(c)) for c in calls]
            self.server.append("r", *(one for step in steps for one in step))
        self.server.erase("r")
        self.assertEqual(len(self.server.feed(type="once.kept", internal="true")), 2)
        epoch = self.server.restart("--reindex").resume("later")["epoch"]
        for once in ("c0", "c2099"):
            self.assertEqual(self.server.ask("later", epoch, once, once=once)["state"], "done")

    def test_a_new_run_under_an_erased_id_lasts_and_can_be_moved(self):
        server = self.server
        server.leave_in_doubt("r")
        server.erase("r")
        server.append("r", user("new"), expect_version=0)
        server.release("r", server.resume("r")["epoch"])
        events = server.events("r")
        target = self.serve()
        export = server.cli("export", "r").stdout
        self.assertTrue(printed(oncelog("verify", "-", "--json", stdin=export))["ok"])
        printed(target.cli("import", "--json", stdin=export))
        self.assertEqual(target.events("r"), events)
        for when in self.restarts():
            self.assertEqual(server.events("r")[:3], events, when)
            self.assertEqual(server.run_ids(), ["r"])

    def test_hashes_and_proofs_stay_true(self):
        server, head = self.server, self.scratch() / "head.json"
        for run in ("before", "r", "after"):
            fill(server, run)
        self.assertEqual(server.cli("audit", "save", head).returncode, 0)
        server.erase("r")
        for when in self.restarts():
            for words in (("verify",), ("audit", "check", head, "--run", "after")):
                done = server.cli(*words)
                self.assertEqual(done.returncode, 0, (when, done.stdout, done.stderr))
        self.assertEqual(server.cli("audit", "check", head, "--run", "r").returncode, 1)
        server.stop()
        self.assertTrue(printed(oncelog("verify", "--data", server.data, "--json"))["ok"])

    def test_a_reader_that_waits_on_the_run_is_told(self):
        self.server.append("r", user("x", "first"))
        poll = self.begin_get(self.server, "/v1/runs/r/events?after=1&wait_ms=300000")
        stream = self.follow(self.server, "/v1/runs/r/events")
        self.assertEqual(next(stream), "first")
        self.server.erase("r")
        self.refused(Reply.of(poll.getresponse()), 410, "erased")
        self.assertIsNone(next(stream, None))

    def test_importing_a_history_again_does_not_bring_it_back(self):
        history = self.scratch() / "chat.json"
        history.write_text(json.dumps([{"role": "user", "content": "Forget me."}]))
        (run,) = printed(self.server.cli("import", history, "--json"))["runs"]
        self.server.erase(run)
        done = self.server.cli("import", history)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertIn("erased", done.stderr)
        self.assertEqual(self.server.run_ids(), [])

    def test_an_erasure_needs_a_run_and_a_reason_and_cannot_be_forged(self):
        server = self.server
        server.append("r", user("x"))
        self.refused(server.try_erase("nobody"), 404, "no_such_run")
        for body in ({}, {"reason": ""}, {"reason": 1}, {"reason": "x", "more": 1}):
            self.refused(server.post(path_of("r", "erase"), **body), 400, "invalid")
        self.assertEqual(server.cli("erase", "r").returncode, 2)
        forged = event("run.erased", reason="x", floor=0)
        self.refused(server.try_append("r", forged), 400, "invalid")
        self.assertEqual(server.view("r")["version"], 1)

    def test_a_store_in_memory_erases_too(self):
        server = self.serve(data=":memory:")
        fill(server, "r")
        server.erase("r")
        self.assertEqual([e["type"] for e in server.feed()], ["run.erased"])
        server.append("r", user("x"), expect_version=0)
        self.assertEqual(server.resume("r")["epoch"], 2)
