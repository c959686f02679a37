"""`oncelog import` of history files. Every file here is made up, to show a trap of its format."""

import itertools
import json
import os
import pty
import subprocess

from harness import BINARY, event, path_of, read_line, until, user
from histories import (
    AT,
    CHAT,
    CLAUDE,
    CODEX,
    PI,
    PI_HEADER,
    THINKING,
    ImportCase,
    boundary,
    called,
    claude,
    codex,
    counted,
    gave,
    lines,
    pi,
    pi_call,
    pi_gave,
    pi_said,
    said,
    spoke,
    text,
    typed,
    use,
)


class ClaudeCode(ImportCase):
    def test_a_response_in_pieces_is_one_turn_and_is_counted_once(self):
        run = self.run_of(CLAUDE[:9])
        self.assertEqual(run, "claude-code-s")
        view = self.server.view(run)
        self.assertEqual(
            [view["usage"][k] for k in ("input", "cache_read", "output")], [10, 100, 9]
        )
        self.assertEqual(
            (view["labels"], view["env"]),
            ({"source": "claude-code", "project": "/shop"}, {"directory": "/shop"}),
        )
        self.assertEqual(self.states(run), ["done", "maybe_done", "failed"])
        self.assertEqual([r for r, _ in self.story(run)], ["user", "assistant", *["tool"] * 3])
        body = self.server.get(path_of(run, "transcript"), format="anthropic")
        self.assertEqual(body["messages"][1]["content"][0], THINKING)

    def test_events_are_marked_dated_and_raise_no_alert(self):
        run = self.run_of(CLAUDE[1:])
        for stored in self.server.events(run):
            self.assertEqual((stored["imported"], stored["meta"]["at"]), (True, AT), stored)
        (doubt,) = self.server.view(run)["calls"]
        self.assertEqual((doubt["state"], doubt["may_call"]), ("maybe_done", False))
        self.assertEqual(self.server.get("/v1/alerts")["alerts"], [])

    def test_counts_in_quotes(self):
        run = self.run_of([said("m", text("Hi."), "12")])
        self.assertEqual(self.server.view(run)["usage"]["output"], 12)

    def test_a_call_that_has_its_result_was_never_in_doubt(self):
        run = self.run_of([typed("Go."), said("m", use("a")), gave("a")])
        self.assertEqual([e["data"]["outcome"] for e in self.of_type(run, "tool.result")], ["done"])

    def test_a_compaction_takes_its_summary_and_covers_a_call_in_doubt(self):
        run = self.run_of(CLAUDE)
        self.assertEqual(self.states(run), ["done", "done", "failed", "maybe_done", "done"])
        self.assertEqual(self.server.view(run)["usage"]["output"], 9 + 4 + 7 + 3)
        story = self.story(run)
        self.assertEqual(story[0], ("user", "So far: tidying."))
        self.assertRegex(story[1][1], "(?s)earlier call .* is now done.*late")
        self.assertEqual([words for _, words in story[2:]], ["Going on.", "ok", "Done."])

    def test_a_boundary_with_no_summary_still_compacts(self):
        run = self.run_of([typed("Old."), said("m", use("a")), boundary(), said("n", text("New."))])
        (_, summary), last = self.story(run)
        self.assertIn("not recorded", summary)
        self.assertEqual(last, ("assistant", "New."))

    def test_what_has_no_event_is_kept_and_echoes_are_not(self):
        echo = claude("progress", data={"type": "agent_progress", "message": said("x", use("x"))})
        search = {"type": "server_tool_use", "id": "srv", "name": "web_search", "input": {}}
        notice = said("n", text("No response requested."), 0, "<synthetic>")
        future = {"type": "from-the-future", "n": 1}
        run = self.run_of([gave("lost"), echo, future, notice, typed("Go."), said("m", search)])
        kept = [
            (e["type"], e["data"]["source"]) for e in self.server.events(run) if "x." in e["type"]
        ]
        orphan = gave("lost")["message"]["content"][0]
        self.assertEqual(
            kept,
            [
                ("x.orphan_result", orphan),
                ("x.record", future),
                ("x.record", notice),
                ("x.block", search),
            ],
        )
        self.assertEqual((self.calls(run), self.story(run)), ([], [("user", "Go.")]))

    def test_side_chains_that_interleave_are_runs_of_their_own(self):
        def side(name, parent=None):
            return {"isSidechain": True, "uuid": name, "parentUuid": parent}

        runs = self.bring(
            [
                said("m", use("t", "Task")),
                typed("One.", **side("one")),
                typed("Two.", **side("two")),
                said("m2", use("a"), **side("two1", "two")),
                claude("progress", **side("one1", "one")),
                said("m1", text("First."), **side("one2", "one1")),
                gave("a", "Second.", **side("two2", "two1")),
                gave("t"),
            ]
        )["runs"]
        self.assertEqual(runs, ["claude-code-s", "claude-code-s-one", "claude-code-s-two"])
        self.assertEqual([self.story(run)[-1][1] for run in runs], ["ok", "First.", "Second."])
        self.assertEqual(self.server.view(runs[2])["labels"]["parent"], runs[0])

    def test_a_sub_agents_file_is_one_run(self):
        side = {"isSidechain": True, "agentId": "a7"}
        run = self.run_of([typed("Look.", **side), said("m", text("Seen."), **side)])
        self.assertEqual(run, "claude-code-s-a7")
        self.assertEqual(self.server.view(run)["labels"]["parent"], "claude-code-s")

    def test_a_session_in_which_nothing_was_said_is_no_failure(self):
        self.assertEqual(self.bring(CLAUDE[:1])["runs"], [])


class Codex(ImportCase):
    def test_responses_are_told_apart_wherever_their_usage_stands(self):
        run = self.run_of(CODEX)
        view = self.server.view(run)
        self.assertEqual(
            [view["usage"][k] for k in ("input", "cache_read", "output")], [40, 80, 16]
        )
        self.assertEqual(view["agent"]["system"], "Be brief.\n\nStay in /shop.")
        self.assertEqual(self.calls(run)[2]["input"], "*** Begin")
        self.assertEqual(
            [words or role for role, words in self.story(run)],
            [
                "List it.",
                "assistant",
                "from a",
                "from b",
                "assistant",
                "patched",
                "assistant",
                "from d",
                "Listed.",
            ],
        )
        self.assertEqual({e["data"]["model"] for e in self.of_type(run, "model.request")}, {"g"})

    def test_a_fork_keeps_its_own_name_and_an_empty_compaction_has_a_summary(self):
        history = [spoke("user", "Kept words.")["payload"], called("inside")["payload"]]
        run = self.run_of(
            [
                codex("session_meta", id="child", forked_from_id="s"),
                *CODEX,
                called("cut"),
                codex("event_msg", type="turn_aborted"),
                codex("compacted", message="", replacement_history=history),
                codex("event_msg", type="context_compacted"),
                counted(18, 2),
            ]
        )
        view = self.server.view(run)
        self.assertEqual((run, view["labels"]["parent"]), ("codex-child", "codex-s"))
        self.assertEqual(view["usage"]["output"], 18)
        self.assertEqual(self.states(run), [*["done"] * 4, "maybe_done"])
        self.assertEqual(self.story(run), [("user", "[user]\nKept words.\n\n")])


class Pi(ImportCase):
    def test_aborted_calls_never_ran_and_a_compaction_keeps_what_it_names(self):
        by_index = {"type": "compaction", "summary": "Edits began.", "firstKeptEntryIndex": 4}
        for name, compaction in (("id", PI[7]), ("index", by_index)):
            with self.subTest(name):
                self.server.restart()
                run = self.run_of([{**PI_HEADER, "id": name}, *PI[1:7], compaction, *PI[8:]])
                self.assertEqual(self.states(run), ["cancelled", "cancelled", "done"])
                usage = self.server.view(run)["usage"]
                self.assertEqual((usage["output"], usage["cost_usd"]), (20, 1))
                words = [words for _, words in self.story(run)]
                self.assertEqual(
                    words, ["Edits began.", "Again.", "", "from c", "$ ls\n", "Edited."]
                )
                image = self.server.messages(run)[1]["content"][1]
                self.assertEqual(
                    image, {"type": "media", "media_type": "image/png", "data": "AAAA"}
                )

    def test_a_second_compaction_covers_calls_that_the_first_kept(self):
        first = {"type": "compaction", "summary": "One.", "firstKeptEntryIndex": 2}
        run = self.run_of(
            [*PI[:2], pi_said(pi_call("a")), first, {"type": "compaction", "summary": "Two."}]
        )
        self.assertEqual(self.story(run), [("user", "Two.")])

    def test_more_unanswered_calls_than_a_run_holds_open(self):
        many = pi_said(*(pi_call(f"c{n}") for n in range(1002)))
        report = self.bring([PI_HEADER, many, pi_gave("c0")])
        self.assertEqual(report["in_doubt"], 1000)
        self.assertEqual(self.states("pi-s")[:3], ["done", "abandoned", "maybe_done"])

    def test_a_result_too_large_for_an_event_still_answers_its_call(self):
        huge = pi("toolResult", "x" * (17 << 20), toolCallId="a")
        done = self.server.cli("import", self.save([PI_HEADER, pi_said(pi_call("a")), huge]))
        self.assertRegex(done.stderr, r"history.jsonl:3: \d+ bytes are left out")
        self.assertEqual(self.states("pi-s"), ["done"])


class Lists(ImportCase):
    def test_ids_that_repeat_are_paired_by_order(self):
        run = self.run_of(json.dumps(CHAT))
        self.assertEqual(
            [(c["tool"], c["state"], c.get("content")) for c in self.calls(run)],
            [("lost", "maybe_done", None), ("search", "done", "found"), ("book", "done", "booked")],
        )
        self.assertEqual(self.server.view(run)["agent"]["system"], "Be brief.")

    def test_an_anthropic_request_body(self):
        results = [gave(name, [text(name)])["message"]["content"][0] for name in "ba"]
        messages = [
            {"role": "user", "content": "Both."},
            {"role": "assistant", "content": [use("a"), use("b")]},
            {"role": "user", "content": [*results, text("Thanks.")]},
        ]
        tools = [{"name": "Bash", "input_schema": {"type": "object"}}]
        run = self.run_of(json.dumps({"system": "Hi.", "tools": tools, "messages": messages}))
        self.assertEqual(
            [words for _, words in self.story(run)], ["Both.", "", "a", "b", "Thanks."]
        )
        self.assertEqual(self.server.view(run)["agent"], {"system": "Hi.", "tools": tools})

    def test_a_role_that_is_not_known_is_named(self):
        odd = {"role": "Human", "content": "Hi."}
        done = self.server.cli("import", "--json", self.save(json.dumps([*CHAT, odd])))
        self.assertIn('the role "Human" is kept', done.stderr)
        (kept,) = self.of_type(*json.loads(done.stdout)["runs"], "x.record")
        self.assertEqual(kept["data"]["source"], odd)

    def test_lists_that_begin_alike_are_runs_of_their_own(self):
        endings = [
            [*CHAT[:size], {"role": "assistant", "content": word}]
            for size in (2, 5)
            for word in "xy"
        ]
        content = [{"messages": messages} for messages in (CHAT, *endings)]
        runs = self.bring(content)["runs"]
        self.assertEqual([self.story(run)[-1][1] for run in runs], [CHAT[-1]["content"], *"xyxy"])
        again = self.bring(content[::-1])
        self.assertEqual((again["runs"], again["events"]), (runs[::-1], 0))


class Files(ImportCase):
    def test_lines_as_people_save_them(self):
        clean = lines(CLAUDE)
        run = self.run_of(clean)
        for name, content in {
            "CRLF": clean.replace("\n", "\r\n"),
            "byte-order mark": "\ufeff" + clean,
            "blank lines": "\n" + clean.replace("\n", "\n \n"),
            "no last newline": clean.rstrip(),
            "joined": clean.replace("}\n{", "}{", 5),
            "one list": json.dumps(CLAUDE, indent=2),
            "one list on one line": json.dumps(CLAUDE),
            "repeated": clean + lines(CLAUDE[3:6]),
        }.items():
            with self.subTest(name):
                report = self.bring(content)
                self.assertEqual(
                    (report["runs"], report["events"], report["skipped"]), ([run], 0, 0)
                )

    def test_lists_as_people_save_them(self):
        run = self.run_of(json.dumps(CHAT, ensure_ascii=False))
        for content in (
            json.dumps(CHAT, indent=2, sort_keys=True),
            "\ufeff" + json.dumps({"model": "m", "messages": CHAT}, indent=1).replace("\n", "\r\n"),
            "[\n" + ",\n".join(map(json.dumps, CHAT)) + "\n]\n",
            lines(CHAT),
        ):
            with self.subTest(content[:20]):
                report = self.bring(content)
                self.assertEqual(
                    (report["runs"], report["events"], report["skipped"]), ([run], 0, 0)
                )

    def test_only_a_line_feed_ends_a_line_and_only_brackets_end_a_record(self):
        words = 'a\u2028b }{ \\" ' + "c" * 300_000
        run = self.run_of(
            json.dumps(PI_HEADER) + "\n" + lines([pi("user", words)]).rstrip() + lines([PI[1]])
        )
        self.assertEqual(self.story(run), [("user", words), ("user", "Edit it.")])

    def test_a_line_that_does_not_parse_is_named_and_the_rest_is_kept(self):
        cut = lines(PI[:2]).rstrip() + '{"type": "mess\n\n{"a": \n' + lines(PI[-1:])
        done = self.server.cli("import", "--json", self.save(cut))
        report = json.loads(done.stdout)
        self.assertEqual((done.returncode, report["skipped"]), (0, 2))
        self.assertEqual([line["line"] for line in report["skipped_lines"]], [2, 4])
        self.assertIn("history.jsonl:4: skipped: not JSON", done.stderr)
        self.assertEqual(self.story("pi-s"), [("user", "Edit it."), ("assistant", "Edited.")])

    def test_bad_files_are_named_and_the_others_go_on(self):
        causes = {
            "empty.json": ("", "is empty"),
            "cut.json": (json.dumps(CHAT, indent=1)[:-30], "not JSON"),
            "other.json": ('{"name": "a package"}', "no history"),
            "rows.json": ('[{"name": "a row"}]', "no history"),
            "wide.jsonl": (lines(PI).encode("utf-16"), "UTF-16"),
        }
        for name, (content, _) in causes.items():
            self.save(content, name)
        self.save("Not looked at.", "notes.txt")
        self.save(CODEX, "z/deep/rollout.jsonl")
        done = self.server.cli("import", "--json", self.folder / "missing", self.folder)
        report = json.loads(done.stdout)
        self.assertEqual(
            (done.returncode, report["runs"], len(report["failed"])), (1, ["codex-s"], 3)
        )
        self.assertEqual(len(report["passed_over"]), 3)
        for name, (_, cause) in {**causes, "missing": (None, "cannot be opened")}.items():
            self.assertRegex(done.stderr, f"{name}: .*{cause}")

    def test_lines_with_a_role_and_no_content_are_refused(self):
        line = b'{"role":"user","message":{"content":"hi"}}'
        for content in (line, line + b"\n" + line, b"[%s]" % line, b'[{"a":[%s]}]' % line):
            (failed,) = self.bring(content, status=1)["failed"]
            self.assertIn("it is no history", failed["detail"])

    def test_a_format_that_is_named_is_the_only_one_tried(self):
        done = self.server.cli("import", "--format", "codex", self.save(PI))
        self.assertEqual(done.returncode, 1)
        self.assertIn("no record of the format codex", done.stderr)
        self.assertEqual(self.server.cli("import", "--format", "pi", self.save(PI)).returncode, 0)

    def test_standard_input_with_two_sessions_and_the_summary(self):
        other = [{**PI_HEADER, "id": "t"}, pi_said({**pi_call("z"), "name": "ed\u202eit"})]
        done = self.server.cli("import", stdin=lines(PI + other))
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertIn("into 2 runs", done.stdout)
        self.assertIn("1 call in doubt", done.stdout)
        self.assertIn(r"ed\u202eit", done.stdout)
        self.assertEqual(self.server.cli("import", "-", "--follow").returncode, 2)

    def test_a_terminal_gets_a_progress_bar(self):
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        child = self.spawn(BINARY, "import", "--url", self.server.url, self.save(PI), stderr=theirs)
        self.assertIn("into run pi-s", read_line(child.stdout))
        self.assertIn(b"#] 100% history.jsonl", os.read(ours, 1000))


class Growth(ImportCase):
    def test_every_cut_ends_as_the_whole_file_does(self):
        for records in (CLAUDE, CODEX, PI):
            self.assert_any_cut_ends_alike(records)

    def test_a_list_grows_and_an_older_copy_adds_nothing(self):
        runs = {self.run_of(json.dumps(CHAT[:size])) for size in range(2, len(CHAT) + 1)}
        self.assertEqual(len(runs), 1)
        self.assertEqual(self.states(*runs), ["maybe_done", "done", "done"])
        run = self.run_of(CLAUDE[:9])
        for size in range(2, 10):
            report = self.bring(CLAUDE[:size])
            self.assertEqual((report["runs"], report["events"]), ([run], 0))

    def test_an_import_that_stopped_after_any_event_is_finished(self):
        """The run is rebuilt up to each point at which a batch could have ended."""
        whole = self.outcome(self.run_of(CLAUDE))
        stored = self.server.events("claude-code-s")
        events = [{key: e[key] for key in ("id", "type", "data", "meta")} for e in stored]
        for size, last in enumerate(events, 1):
            if last["type"] == "tool.call" or last["id"].endswith(".request"):
                continue
            if size < len(events) and events[size]["type"] == "compaction":
                continue
            with self.subTest(size):
                self.server.restart()
                self.server.append("claude-code-s", *events[:size], imported=True)
                self.assertEqual(self.bring(CLAUDE)["events"], len(events) - size)
                self.assertEqual(self.outcome("claude-code-s"), whole)

    def test_a_killed_import_is_finished_by_the_same_command(self):
        turns = [(said(f"m{n}", use(f"c{n}"), 3), gave(f"c{n}")) for n in range(3000)]
        path = self.save([typed("Go."), *itertools.chain(*turns)])
        child = self.spawn(BINARY, "import", "--url", self.server.url, path)
        until(lambda: self.server.get("/v1/runs")["runs"], "the first batch")
        child.kill()
        child.wait()

        # A batch that was on its way may still land, and then the import says so.
        until(lambda: self.server.cli("import", path).returncode == 0, "the rest")
        view = self.server.view("claude-code-s")
        self.assertEqual(
            (view["version"], view["usage"]["output"], view["calls"]), (15002, 9000, [])
        )

    def test_another_history_under_the_same_id_is_a_run_of_its_own(self):
        before = self.outcome(self.run_of(CLAUDE))
        for name, size in (("claude-code-s-2", 3), ("claude-code-s-3", 16)):
            other = [*CLAUDE[:size], typed("Else."), typed("More.")]
            self.assertEqual(self.run_of(other), name)
            self.assertEqual(self.bring(other)["events"], 0)
        self.assertEqual(self.outcome("claude-code-s"), before)
        self.server.append("pi-s", user("Mine."))
        self.assertEqual(self.run_of(PI), "pi-s-2")

    def test_a_run_that_has_gone_on_is_left_alone(self):
        run = self.run_of(CLAUDE[:4])
        self.server.append(run, event("x.note"))
        self.assertGreater(self.bring(CLAUDE[:5])["events"], 0)
        version = self.server.resume(run)["version"]
        self.assertEqual(self.bring(CLAUDE[:5])["runs"], [run])
        (failure,) = self.bring(CLAUDE, status=1)["failed"]
        self.assertIn(f"run '{run}' has gone on", failure["detail"])
        self.assertEqual(self.server.view(run)["version"], version)

    def test_secrets_are_counted_and_a_redacted_run_still_grows(self):
        records = [typed("Use ghp_" + "a1B2" * 9), typed("Write to ada@example.com.")]
        self.assertEqual(self.bring(records)["masked"], 1)
        self.server.post("/v1/redact", match="ada@example.com").ok()
        run = self.run_of([*records, said("m", text("Sent to ada@example.com."))])
        self.assertEqual((run, len(self.story(run))), ("claude-code-s", 3))
        self.assertNotRegex(json.dumps(self.server.events(run)), "ada@|a1B2")

    def test_follow_keeps_up_with_a_folder(self):
        words = ("import", "--follow", "--json", "--url", self.server.url, self.folder)
        child = self.spawn(BINARY, *words, stderr=subprocess.PIPE)
        self.assertEqual(json.loads(read_line(child.stdout))["runs"], [])
        content = lines(CLAUDE)
        cut = len(lines(CLAUDE[:5])) + 30
        path = self.save(content[:cut], "project/live.jsonl")
        report = json.loads(read_line(child.stdout))
        self.assertEqual((report["in_doubt"], report["skipped"]), (1, 0))
        with path.open("a", encoding="utf-8") as file:
            file.write(content[cut:])
        until(lambda: self.story("claude-code-s")[-1:] == [("assistant", "Done.")], "the rest")
        followed = self.outcome("claude-code-s")
        self.server.erase("claude-code-s")
        whole = self.save(content.replace('"s"', '"whole"'), "whole.txt")
        self.assertEqual(self.server.cli("import", whole).returncode, 0)
        self.assertEqual(followed, self.outcome("claude-code-whole"))
