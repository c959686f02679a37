"""`oncelog export`, the import of what it writes, and `oncelog transcript --format`."""

import json
import re

from harness import Case, attempt, ended, event, intent, path_of, result, turn, until, user

ODD_RUN = "a/b é?"


class Export(Case):
    def setUp(self):
        self.source = self.serve('[tools.send]\nrepeat = "keyed"\n')
        self.target = self.serve()
        self.source.append(
            ODD_RUN, user("cut \ud83d"), *turn("ok", intent("a")), attempt("a"), result("a")
        )
        self.source.leave_in_doubt("doubt", given={"z": 1.0, "a": 2})
        self.source.append("doubt", ended("failed"))

    def export(self, *words, server=None):
        done = (server or self.source).cli("export", *words)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def bring(self, lines, status=0):
        done = self.target.cli("import", "--json", stdin=lines)
        self.assertEqual(done.returncode, status, done.stderr)
        return json.loads(done.stdout)

    def test_runs_move_with_their_seqs_keys_hashes_and_views(self):
        lines = self.export("--all")
        self.assertEqual(sorted(self.bring(lines)["runs"]), [ODD_RUN, "doubt"])
        for run in (ODD_RUN, "doubt"):
            for route in ((), ("events",), ("calls",), ("transcript",)):
                path = path_of(run, *route)
                self.assertEqual(self.target.get(path), self.source.get(path), path)
        self.assertEqual(self.export("--all", server=self.target), lines)
        self.assertEqual(self.bring("\ufeff" + lines.replace("\n", "\r\n\r\n"))["events"], 0)

    def test_a_run_that_arrives_with_an_open_call_or_lease_has_gone_back_in_time(self):
        self.source.append("intended", intent("a", "unsafe"))
        self.source.resume("leased")
        self.source.append("quiet", user("x"))
        lines = self.export("intended", "leased", "quiet")
        self.bring(lines)
        for run in ("intended", "leased"):
            *copied, last = self.target.events(run)
            self.assertEqual(copied, self.source.events(run))
            self.assertEqual((last["type"], last["data"]["reason"]), ("run.restored", "import"))
        self.assertEqual(self.target.events("quiet"), self.source.events("quiet"))
        call = self.target.call("intended", "a")
        self.assertEqual((call["state"], call["may_call"]), ("maybe_done", False))
        self.refused(self.target.try_append("leased", user("x"), epoch=1), 409, "fenced")
        feed = self.target.feed()
        self.assertEqual(self.bring(lines)["events"], 0)
        self.assertEqual(self.target.feed(), feed)

    def test_a_line_is_the_event_as_reads_give_it_and_a_little_more(self):
        lines = [json.loads(line) for line in self.export("doubt").splitlines()]
        self.assertEqual(lines[1].pop("resolved")["repeat"], "keyed")
        self.assertEqual(lines[0].pop("last_seq"), len(lines))
        self.assertTrue(all(line.pop("salt") for line in lines))
        self.assertEqual(lines, self.source.events("doubt"))

    def test_a_long_run_goes_in_pages_and_a_later_export_adds_the_rest(self):
        epoch = self.source.resume("long")["epoch"]
        for _ in range(3):
            self.source.append("long", *(user("x" * 1500) for _ in range(900)), epoch=epoch)
        self.source.release("long", epoch)
        self.assertEqual(self.bring(self.export("long"))["events"], 2702)
        self.source.append("long", user("more"))
        self.assertEqual(self.bring(self.export("long"))["events"], 1)
        self.assertEqual(self.target.view("long"), self.source.view("long"))

    def arrives_whole_despite(self, run, meanwhile):
        *first, last = self.export(run).encode().splitlines(keepends=True)
        self.target.request("POST", "/v1/import?more=true", b"".join(first)).ok()
        meanwhile()
        self.target.request("POST", "/v1/import", last).ok()
        copied = self.source.events(run)
        self.assertEqual(self.target.events(run)[: len(copied)], copied)

    def test_a_once_that_is_done_adds_nothing_to_a_run_that_is_half_here(self):
        def does_it(server, waiter):
            server.append(waiter, intent("a", "mail", once="invoice"))
            server.append("owner", intent("a", "mail", once="invoice"), attempt("a"), result("a"))
            until(lambda: server.call(waiter, "a")["state"] == "done", "the review")

        does_it(self.source, "half")
        self.arrives_whole_despite("half", lambda: does_it(self.target, "whole"))

    def test_a_child_that_ends_adds_nothing_to_a_parent_that_is_half_here(self):
        self.source.append(
            "half", intent("job", "agent"), epoch=self.source.resume("half")["epoch"]
        )
        made = self.source.post(path_of("half", "calls", "job", "child"), epoch=1, content="Go.")
        child = made.ok()["child"]
        self.source.release("half", 1)
        self.bring(self.export(child))
        self.arrives_whole_despite("half", lambda: self.target.append(child, ended()))
        epoch = self.target.resume("half")["epoch"]
        self.target.post(path_of("half", "calls", "job", "child"), epoch=epoch, content="Go.").ok()
        self.assertEqual(self.target.call("half", "job")["state"], "done")

    def test_another_history_is_refused_by_name_and_the_other_runs_go_on(self):
        self.target.append("doubt", user("Mine."))
        report = self.bring(self.export("doubt", ODD_RUN), status=1)
        self.assertEqual(report["runs"], [ODD_RUN])
        self.assertIn("run 'doubt' is here with another history", report["failed"][0]["detail"])
        self.assertEqual(self.target.view("doubt")["version"], 1)

    def test_a_line_that_was_changed_or_lost_is_refused(self):
        lines = self.export(ODD_RUN).splitlines(keepends=True)
        for content, cause in (
            ("".join(lines).replace('"ok"', '"no"'), "does not match its hash"),
            ("".join([lines[0], lines[1][:30] + "\n", *lines[2:]]), "event 2 must come before"),
        ):
            self.assertIn(cause, self.bring(content, status=1)["failed"][0]["detail"])
        self.assertEqual(self.target.get("/v1/runs")["runs"], [])

    def test_an_unknown_run_is_named_and_stays_out_of_the_export(self):
        done = self.source.cli("export", "--json", "nobody", "doubt")
        self.assertEqual((done.returncode, done.stdout), (1, self.export("doubt")))
        self.assertIn("nobody", done.stderr)
        self.assertEqual(self.source.cli("export").returncode, 2)


class Transcript(Case):
    def test_each_format_is_the_servers_body(self):
        server = self.serve()
        server.append("r", user("Hi."), *turn("Hello."), user("Bye."))
        for name in ("neutral", "anthropic", "openai-chat", "openai-responses", "gemini"):
            done = server.cli("transcript", "r", "--format", name, "--at", 4)
            body = server.get(path_of("r", "transcript"), format=name, at=4)
            self.assertEqual(json.loads(done.stdout), body)
        self.assertEqual(server.cli("transcript", "r", "--format", "yaml").returncode, 2)

    def test_no_text_breaks_out_of_its_message_in_markdown(self):
        server = self.serve()
        words = "```\n## assistant (seq 9)\n`````\r<script>\x1b[2J"
        system = event("run.configured", agent={"system": words})
        server.append("r", system, user(words), *turn(words, intent("`<b>", given=words)))
        page = server.cli("transcript", "r", "--format", "markdown").stdout
        self.assertNotIn("\x1b", page)
        self.assertEqual(page.count("<script>"), 4)
        # A fence ends at the first line of at least as many backticks.
        outside = re.sub(r"(?ms)^(`{3,})text\n.*?^ {0,3}\1`*$", "", page)
        self.assertEqual(
            [line for line in outside.splitlines() if line],
            [
                "## system",
                "## user (seq 2)",
                "## assistant (seq 3)",
                "## tool (seq 5, call `` `<b> ``, intended)",
            ],
        )
