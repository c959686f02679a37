"""Each agent's outcomes, authors, times and sub-agents. Every file here is made up."""

import json
import os

from histories import (
    AT,
    NUMBERS,
    PI_HEADER,
    ImportCase,
    called,
    claude,
    codex,
    gave,
    item,
    pi,
    pi_call,
    pi_said,
    returned,
    said,
    spoke,
    text,
    typed,
    use,
)

HEADER = codex("session_meta", id="s")


def attached(kind, **fields):
    return claude("attachment", attachment={"type": kind, **fields})


def delegation(name, prompt):
    return said(name, {"type": "tool_use", "id": name, "name": "Task", "input": {"prompt": prompt}})


class ClaudeCode(ImportCase):
    def test_only_what_a_person_typed_has_no_author(self):
        command = "<command-message>x</command-message><command-name>/ship</command-name>"
        run = self.run_of(
            [
                typed("<command-name>/clear</command-name>"),
                typed([text("<ide_opened_file>a.py</ide_opened_file>"), text("Fix it.")]),
                attached("queued_command", prompt="And b.py.", commandMode="prompt"),
                attached("queued_command", prompt="Built.", commandMode="task-notification"),
                attached("hook_additional_context", content=["On main."]),
                attached("hook_system_message", content="For the screen alone."),
                typed("From next door.", origin={"kind": "peer"}),
                typed(command + "<command-args>now</command-args>"),
            ]
        )
        self.assertEqual(
            self.authors(run),
            [
                ("command", "<command-name>/clear</command-name>"),
                ("claude-code", "<ide_opened_file>a.py</ide_opened_file>"),
                (None, "Fix it."),
                (None, "And b.py."),
                ("claude-code", "Built."),
                ("hook", "On main."),
                ("peer", "From next door."),
                (None, "/ship now"),
            ],
        )
        (listed,) = self.server.get("/v1/runs", order="recent")["runs"]
        self.assertEqual(listed["title"], "Fix it.")

    def test_an_interrupted_call_may_have_run_and_its_words_are_shown(self):
        words = "Exit code 137\n[Request interrupted by user for tool use]\nhalf done"
        records = [
            typed("Go."),
            said("m", use("a")),
            gave("a", words, True),
            said("n", text("Oh.")),
        ]
        run = self.run_of(records)
        self.assertEqual(
            (self.states(run), self.authors(run)[1]), (["maybe_done"], ("tool", words))
        )
        self.assert_any_cut_ends_alike(records)

    def test_a_sub_agent_names_the_call_that_began_it(self):
        finished = {**gave("t2"), "toolUseResult": {"agentId": "b"}}
        inline = typed("Inline.", isSidechain=True, uuid="in")
        calls = [delegation(f"t{n}", p) for n, p in enumerate(("Inline.", "", "", "Running."))]
        self.save([*calls, inline, finished], "s.jsonl")
        for agent in "abc":
            first = typed("Running.", isSidechain=True, agentId=agent)
            self.save([first], f"s/subagents/agent-{agent}.jsonl")
        self.save('{"toolUseId": "t1"}', "s/subagents/agent-a.meta.json")
        self.bring_folder()
        for number, agent in enumerate(("in", "a", "b", "c")):
            labels = self.labels(f"claude-code-s-{agent}")
            call = self.server.call(labels["parent"], labels["parent_call"])
            self.assertEqual(call["step"], number + 1, agent)
        self.assertEqual(self.authors("claude-code-s-a"), [("agent", "Running.")])

    def test_a_turn_is_dated_by_its_own_records(self):
        later = claude("system", subtype="away_summary", timestamp="2026-04-01T00:00:00Z")
        mode = {"type": "permission-mode", "sessionId": "s"}
        run = self.run_of([mode, said("m", text("Hi.")), later, mode | {"n": 2}])
        self.assertEqual([row["day"] for row in self.server.get("/v1/stats")["rows"]], [AT[:10]])
        times = {stored["meta"]["at"] for stored in self.server.events(run)}
        self.assertEqual(times, {AT, later["timestamp"]})
        odd = self.server.cli("import", self.save([typed("Hi.", timestamp="4/3/2026")]))
        self.assertIn('the time "4/3/2026" is not RFC 3339', odd.stderr)


class Codex(ImportCase):
    def test_outcomes(self):
        head = "Chunk ID: 1\nWall time: 0.1 seconds\n"
        outcomes = {
            head + "Process exited with code 0\nOutput:\nProcess exited with code 9\n": "done",
            head + "Process running with session ID 4\nOutput:\nExit code: 1\n": "done",
            "Command: make\n" + head + "Process exited with code 2\nOutput:\n": "failed",
            "Exit code: 127\nWall time: 0 seconds\nOutput:\n": "failed",
            '{"output": "no", "metadata": {"exit_code": 1}}': "failed",
            '{"output": "yes", "metadata": {"exit_code": 0}}': "done",
            "apply_patch verification failed: no such line": "failed",
            "Wall time: 4.0 seconds\naborted by user": "maybe_done",
            "aborted": "maybe_done",
        }
        records = [HEADER]
        for output in outcomes:
            records += [called("c"), item("function_call_output", call_id="c", output=output)]
        error = codex("event_msg", type="mcp_tool_call_end", call_id="m", result={"Err": "down"})
        run = self.run_of([*records, called("m"), error, returned("m")])
        self.assertEqual(self.states(run), [*outcomes.values(), "failed"])

    def test_authors_and_namespaces(self):
        told = item(
            "agent_message", author="/root", content=[{"type": "input_text", "text": "Hi."}]
        )
        editor = "# Context from my IDE setup:\n## My request for Codex:"
        call = item("function_call", call_id="a", name="drop", namespace="mcp__db", arguments="{}")
        run = self.run_of(
            [
                HEADER,
                spoke("user", "<environment_context>"),
                spoke("user", editor + "\nGo."),
                told,
                call,
            ]
        )
        self.assertEqual(
            self.authors(run),
            [
                ("codex", "<environment_context>"),
                ("codex", editor),
                (None, "Go."),
                ("agent:/root", "Hi."),
            ],
        )
        self.assertEqual(self.calls(run)[0]["tool"], "mcp__db__drop")

    def test_a_rollback_takes_back_the_messages_and_not_the_calls(self):
        def back(turns):
            return codex("event_msg", type="thread_rolled_back", num_turns=turns)

        sealed = [{"type": "compaction", "encrypted_content": "SEALED"}]
        records = [
            HEADER,
            spoke("user", "One."),
            called("a"),
            spoke("user", "Two."),
            called("b"),
            codex("compacted", message="Gone."),
            spoke("user", "Three."),
            back(2),
            spoke("user", "Four."),
            spoke("assistant", "Yes."),
            back(1),
            codex("compacted", message="", replacement_history=sealed),
            spoke("assistant", "End."),
        ]
        run = self.run_of(records[:10])
        self.assertEqual([w for r, w in self.story(run) if r == "user"], ["One.", "Four."])
        self.assertEqual(self.states(run), ["maybe_done", "maybe_done"])
        self.bring(records)
        self.assertIn("SEALED", json.dumps(self.of_type(run, "compaction")))
        self.assert_any_cut_ends_alike(records)

    def test_the_early_formats_in_which_equal_lines_are_no_repeats(self):
        context = spoke("user", "<environment_context>\n<cwd>/shop</cwd>")
        items = [r["payload"] for r in (context, *[called("a"), returned("a")] * 2)]
        header = {"id": "s", "timestamp": AT, "instructions": "Be brief."}
        run = self.run_of([header, {"record_type": "state"}, *items])
        self.assertEqual((self.states(run), self.labels(run)["project"]), (["done"] * 2, "/shop"))
        self.assertEqual({e["meta"]["at"] for e in self.server.events(run)}, {AT})
        for document in ({"session": header, "items": items}, [header, *items]):
            again = self.bring(json.dumps(document, indent=1))
            self.assertEqual((again["runs"], again["events"]), ([run], 0))


class Pi(ImportCase):
    def test_what_else_the_model_saw(self):
        aborted = pi("toolResult", [text("Command aborted")], toolCallId="a", isError=True)
        run = self.run_of(
            [
                PI_HEADER,
                pi("bashExecution", None, command="ls", output="no", exitCode=2),
                pi("bashExecution", None, command="private", excludeFromContext=True),
                {"type": "custom_message", "content": "Mind it."},
                {"type": "branch_summary", "summary": "Tried x.", "usage": {"output": 30}},
                pi_said(pi_call("a")),
                aborted,
            ]
        )
        self.assertEqual(
            self.authors(run),
            [
                ("command", "$ ls\nno\n[exit code 2]"),
                ("extension", "Mind it."),
                ("pi", "Tried x."),
                ("tool", "Command aborted"),
            ],
        )
        self.assertEqual((self.states(run), self.total("output")), (["maybe_done"], [35]))


def gemini(name, kind, content, **more):
    return {"id": name, "timestamp": AT, "type": kind, "content": content, **more}


def gemini_call(name, output, status="success", **more):
    result = [{"functionResponse": {"id": name, "response": {"output": output}}}]
    return {
        "id": name,
        "name": "run_shell_command",
        "args": {},
        "status": status,
        "result": result,
        **more,
    }


GEMINI_HEADER = {"sessionId": "s", "projectHash": "h", "startTime": AT}
GEMINI_CALLS = [
    gemini_call("a", "Output: Exit Code: 3\nfine\nProcess Group PGID: 7"),
    gemini_call("b", "Output: no\nExit Code: 1\nProcess Group PGID: 7", agentId="sub"),
    gemini_call("c", "[Operation Cancelled]", "cancelled"),
]
GEMINI_USAGE = {"input": 100, "cached": 60, "output": 5, "thoughts": 7}
GEMINI = [
    GEMINI_HEADER,
    {"$set": {"messages": [gemini("0", "user", [{"text": "<session_context>"}])]}},
    gemini("1", "user", [{"text": "Go."}]),
    gemini("2", "gemini", "", model="g"),
    gemini("2", "gemini", "", model="g", tokens=GEMINI_USAGE),
    gemini("2", "gemini", "", model="g", tokens=GEMINI_USAGE, toolCalls=GEMINI_CALLS[:1]),
    gemini("2", "gemini", "", model="g", tokens=GEMINI_USAGE, toolCalls=GEMINI_CALLS),
    gemini("3", "user", GEMINI_CALLS[0]["result"]),
    gemini("4", "user", "Wrong."),
    gemini("5", "gemini", "Oops.", model="g", tokens=GEMINI_USAGE),
    {"$rewindTo": "4"},
    gemini("6", "user", "Right."),
    gemini("7", "gemini", "Good.", model="g"),
    {
        "$set": {
            "messages": [
                gemini("8", "user", "<state_snapshot>"),
                gemini("9", "gemini", "Got it."),
                gemini("6", "user", "Right."),
            ]
        }
    },
]


class GeminiCli(ImportCase):
    def test_a_message_counts_once_however_often_it_is_written(self):
        run = self.run_of(GEMINI[:-1])
        self.assertEqual(self.total("input", "cache_read", "output", "turns"), [80, 120, 24, 3])
        self.assertEqual(self.states(run), ["done", "failed", "maybe_done"])
        self.assertEqual([w for a, w in self.authors(run) if not a], ["Go.", "Wrong.", "Right."])
        self.assertNotIn("Oops", json.dumps(self.story(run)))
        self.bring(GEMINI)
        self.assertEqual([w for _, w in self.story(run)], ["<state_snapshot>", "Right.", "Good."])

    def test_any_cut(self):
        self.assert_any_cut_ends_alike(GEMINI)

    def test_one_document_goes_on_as_lines_and_has_its_sub_agent(self):
        document = {**GEMINI_HEADER, "messages": [GEMINI[2], GEMINI[6]]}
        self.save("/shop\n", "p/.project_root")
        self.save(json.dumps(document, indent=2), "p/chats/session-1-s.json")
        self.save([GEMINI_HEADER, GEMINI[2], GEMINI[6], GEMINI[9]], "p/chats/session-1-s.jsonl")
        below = {**GEMINI_HEADER, "sessionId": "sub", "kind": "subagent"}
        self.save([below, GEMINI[2]], "p/chats/s/sub.jsonl")
        self.assertCountEqual(self.bring_folder()["runs"], ["gemini-cli-s", "gemini-cli-sub"])
        self.assertEqual(self.total("output", "calls"), [24, 3])
        labels = self.labels("gemini-cli-sub")
        self.assertEqual(self.server.call(labels["parent"], labels["parent_call"])["step"], 2)
        self.assertEqual(labels["project"], "/shop")


def copilot(kind, agent=None, **data):
    whose = {"agentId": agent} if agent else {}
    return {"type": kind, "id": f"e{next(NUMBERS)}", "timestamp": AT, "data": data, **whose}


def copilot_said(output, *calls, agent=None):
    requests = [{"toolCallId": tool + "1", "name": tool, "arguments": {}} for tool in calls]
    return copilot(
        "assistant.message", agent, content="Hm.", outputTokens=output, toolRequests=requests
    )


def shutdown(requests, given, output):
    usage = {"inputTokens": given, "outputTokens": output, "cacheReadTokens": given // 2}
    metrics = {"g": {"requests": {"count": requests}, "usage": usage}}
    return copilot("session.shutdown", modelMetrics=metrics)


COPILOT = [
    copilot("session.start", sessionId="s", context={"cwd": "/shop"}),
    copilot("user.message", content="Go.", transformedContent="<now/>\n\nGo."),
    copilot_said(10, "bash"),
    copilot(
        "tool.execution_complete",
        toolCallId="bash1",
        success=True,
        result={"content": "no\n<exited with exit code 1>"},
    ),
    shutdown(1, 100, 10),
    copilot_said(3),
]


class CopilotCli(ImportCase):
    def test_totals_add_what_the_messages_lack_whether_or_not_they_begin_again(self):
        for last in (shutdown(1, 200, 3), shutdown(2, 300, 13)):
            self.server.restart()
            run = self.run_of([*COPILOT, last])
            self.assertEqual(self.total("input", "cache_read", "output"), [150, 150, 13])
        self.assertEqual(self.states(run), ["failed"])
        self.assertEqual(self.authors(run), [("copilot-cli", "<now/>"), (None, "Go.")])

    def test_any_cut(self):
        summary = copilot(
            "session.compaction_complete",
            success=True,
            summaryContent="So far.",
            compactionTokensUsed={"outputTokens": 4},
        )
        self.assert_any_cut_ends_alike([*COPILOT, summary, shutdown(2, 200, 7)])

    def test_a_sub_agent_is_a_run_of_its_own(self):
        started = copilot("subagent.started", "x", toolCallId="task1")
        _, below = self.bring(
            [COPILOT[0], copilot_said(1, "task"), started, copilot_said(2, agent="x")]
        )["runs"]
        labels = self.labels(below)
        self.assertEqual(self.server.call(labels["parent"], labels["parent_call"])["tool"], "task")
        self.assertEqual(self.server.view(below)["usage"]["output"], 2)


class Cursor(ImportCase):
    def test_the_path_and_the_prompt_tell_what_the_records_do_not(self):
        stamp = "<timestamp>Friday, Jul 31, 2026, 11:10 PM (UTC-5)</timestamp>"
        asked = {
            "role": "user",
            "message": {"content": [text(f"{stamp}\n<user_query>\nGo.\n</user_query>")]},
        }
        read = {
            "role": "assistant",
            "message": {"content": [{"type": "tool_use", "name": "Read", "input": {}}]},
        }
        self.save([asked, read, read], "shop/agent-transcripts/s/s.jsonl")
        self.save([asked], "shop/agent-transcripts/s/subagents/a.jsonl")
        self.save('{\n"workspacePath": "/shop"\n}', "shop/.workspace_trusted")
        self.bring_folder()
        self.assertEqual(self.states("cursor-s"), ["maybe_done"] * 2)
        self.assertEqual(self.authors("cursor-s")[1:], [(None, "Go.")])
        self.assertEqual(
            [row["day"] for row in self.server.get("/v1/stats")["rows"]], ["2026-08-01"]
        )
        self.assertEqual(
            self.labels("cursor-a"), {"source": "cursor", "parent": "cursor-s", "project": "/shop"}
        )


class Lists(ImportCase):
    def sums(self):
        (row,) = self.server.get("/v1/stats", by="day,model")["rows"]
        return [row[name] for name in ("day", "model", "input", "cache_read", "output")]

    def test_cline(self):
        details = "<environment_details>\n# Current Working Directory (/shop) Files"
        asked = {"role": "user", "content": [text("<task>\nGo.\n</task>"), text(details)]}
        metrics = {"tokens": {"prompt": 4, "completion": 2, "cached": 90}, "cost": 0.5}
        told = {"role": "assistant", "content": [use("a")], "ts": 1772600767089}
        told |= {"modelInfo": {"modelId": "m"}, "metrics": metrics}
        run = self.run_of(json.dumps([asked, told]))
        self.assertEqual((self.sums(), self.total("cost_usd")), ([AT[:10], "m", 4, 90, 2], [0.5]))
        self.assertEqual(self.authors(run), [(None, "Go."), ("cline", details)])
        self.assertEqual(self.labels(run), {"source": "cline", "project": "/shop"})
        early = self.server.cli("import", self.save(json.dumps([asked])))
        self.assertIn("has no times, and no usage", early.stderr)

    def test_clines_later_format(self):
        metrics = {
            "inputTokens": 21,
            "outputTokens": 8,
            "cacheReadTokens": 3,
            "cacheWriteTokens": 1,
        }
        told = {"role": "assistant", "content": [text("Hi.")], "ts": 1772600767089}
        told |= {"modelInfo": {"id": "m"}, "metrics": metrics}
        self.save(json.dumps({"sessionId": "s", "messages": [told]}), "s/s.messages.json")
        self.save('{"cwd": "/shop"}', "s/s.json")
        report = self.bring_folder()
        self.assertEqual((self.sums(), report["passed_over"]), ([AT[:10], "m", 17, 3, 8], []))
        self.assertEqual(self.labels(*report["runs"])["project"], "/shop")

    def test_amp(self):
        usage = {"model": "m", "inputTokens": 4, "outputTokens": 2, "cacheReadInputTokens": 90}
        runs = {
            "a": {"status": "done", "result": {"output": "yes", "exitCode": 0}},
            "b": {"status": "done", "result": {"output": "no", "exitCode": 1}},
            "c": {"status": "cancelled"},
        }
        results = [{"type": "tool_result", "toolUseID": name, "run": runs[name]} for name in runs]
        thread = {"id": "T-1", "created": 1772600767089}
        thread["env"] = {"initial": {"trees": [{"uri": "file:///my%20shop"}]}}
        thread["messages"] = [
            {"role": "user", "content": [text("Go.")]},
            {"role": "assistant", "content": [use(name) for name in runs], "usage": usage},
            {"role": "user", "content": results},
        ]
        run = self.run_of(json.dumps(thread))
        self.assertEqual(self.sums(), [AT[:10], "m", 4, 90, 2])
        self.assertEqual(self.states(run), ["done", "failed", "maybe_done"])
        self.assertEqual(self.labels(run), {"source": "amp", "project": "/my shop"})

    def test_a_list_with_no_times_has_its_files(self):
        path = self.save(json.dumps([{"role": "assistant", "content": "Hi."}]))
        os.utime(path, (1772600767, 1772600767))
        self.server.cli("import", path)
        self.assertEqual([row["day"] for row in self.server.get("/v1/stats")["rows"]], [AT[:10]])
