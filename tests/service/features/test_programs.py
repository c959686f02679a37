"""Starting, signalling, watching and cancelling a run, with the command line and real time."""

import json

from harness import BINARY, Case, ended, event, path_of, printed, read_line, until


class ProgramTest(Case):
    def setUp(self):
        self.server = self.serve()

    def says(self, *words, status=0):
        done = self.server.cli(*words)
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return done.stdout + done.stderr

    def claim(self):
        body = {"worker": "w", "labels": {"pool": "a:b"}, "wait_ms": 60_000, "ttl_ms": 600_000}
        return self.server.post("/v1/claim", **body).ok()

    def wait(self, epoch, call, **wait):
        return self.server.ask("r", epoch, call, "oncelog:wait", repeat="safe", wait=wait)

    def test_a_run_goes_from_its_start_through_its_waits_to_its_result(self):
        start = ("start", "r", "--input", '{"order": 41}', "--label", "pool:a:b")
        self.assertIn("is started", self.says(*start))
        self.assertIn("was started before", self.says(*start))
        self.assertIn("has not ended", self.says("result", "r", "--timeout", "20ms", status=1))
        claimed = self.claim()
        self.assertEqual(claimed["input"], {"order": 41})
        self.wait(claimed["epoch"], "nap", ms=300)
        self.server.release("r", claimed["epoch"])
        self.server.restart()

        epoch = self.claim()["epoch"]
        deadline = self.wait(epoch, "answer", signal="it's", ms=86_400_000)["wait"]["until"]
        self.server.release("r", epoch)
        shown = self.says("show", "r")
        self.assertIn(f"It waits for the signal it's, until {deadline}.", shown)
        self.assertIn("oncelog signal r 'it'\\''s' JSON", shown)
        for words in ("has the signal", "had that signal before"):
            self.assertIn(words, self.says("signal", "r", "it's", '"yes"', "--id", "m1"))

        epoch = self.claim()["epoch"]
        self.assertEqual(self.wait(epoch, "answer", signal="it's")["value"], "yes")
        result = self.spawn(BINARY, "result", "r", "--url", self.server.url)
        self.server.append("r", event("run.ended", outcome="completed", value=[1]), epoch=epoch)
        self.assertEqual((read_line(result.stdout), result.wait()), ("[1]\n", 0))
        rows = self.server.get("/v1/events", rows="true")["rows"]
        self.assertEqual([row["table"] for row in rows], ["runs"])

    def test_a_cancel_is_shown_and_a_hard_one_is_the_result(self):
        self.assertIn("no such run", self.says("cancel", "r", status=1))
        self.says("start", "r")
        self.says("cancel", "r", "--reason", "Withdrawn")
        self.assertRegex(self.says("show", "r"), "asked to cancel at .*: Withdrawn")
        self.says("cancel", "r", "--hard", "--reason", "Now")
        self.assertIn("cancelled: Now", self.says("result", "r", status=1))
        self.assertEqual(printed(self.server.cli("result", "r", "--json"), 1)["reason"], "Now")

    def test_text_reaches_its_readers_as_it_comes_and_as_text(self):
        epoch = self.server.resume("r")["epoch"]
        self.server.append(
            "r", event("model.request"), event("stream.text", text="Old\n"), epoch=epoch
        )
        watcher = self.spawn(BINARY, "watch", "r", "--url", self.server.url)
        self.assertEqual(read_line(watcher.stdout), "Old\n")
        headers = {"Accept": "text/event-stream", "Last-Event-ID": "3"}
        stream = self.begin_get(self.server, path_of("r", "watch"), headers).getresponse()
        epoch = self.server.resume("r", take_over=True)["epoch"]
        turn = (
            event("model.request"),
            event("stream.text", text="\x1b[2J"),
            event("model.done", stop="end"),
        )
        self.server.append("r", *turn, ended(), epoch=epoch)
        kinds = [json.loads(line[5:])["type"] for line in stream if line.startswith(b"data:")]
        self.assertEqual(kinds, ["drop", "text", "done", "end"])
        self.assertRegex(
            watcher.stdout.read().decode(), r"does not count.*\n\\u001b\[2J\n.*completed"
        )
        self.assertEqual(watcher.wait(), 0)

    def test_a_trigger_that_has_fired_its_only_time_leaves_the_list(self):
        once = {"run": "r", "content": "Now.", "at": "2020-01-01T00:00:00Z"}
        self.server.request(
            "PUT", "/v1/triggers/later", {**once, "at": "2999-01-01T00:00:00Z"}
        ).ok()
        for _ in range(2):
            self.server.request("PUT", "/v1/triggers/once", once).ok()
            until(lambda: len(self.server.get("/v1/triggers")["triggers"]) == 1, "the firing")
        self.assertEqual(len(self.server.events("r")), 1)
        self.assertEqual(self.server.get("/v1/triggers")["triggers"][0]["name"], "later")
