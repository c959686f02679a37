"""`oncelog hook claude-code`, with the test as Claude Code.

clients/typescript-adapters/tests/claude-code has it under the real program.
"""

import json
import signal
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from harness import BINARY, PATIENCE, environment, event, until
from shared_server import SharedCase

PUSH = {"command": "git push", "description": "Push"}


class Claude:
    """A process that stands for the program, and the hooks that it would run."""

    def __init__(self, case, session=None, project=None):
        self.case = case
        self.session = session or str(uuid.uuid4())
        self.run = f"claude-code-calls-{self.session}"
        self.project = project or f"/projects/{case.id()}"
        self.file = case.scratch() / f"{self.session}.jsonl"
        self.process = subprocess.Popen(["sleep", "600"])
        case.addCleanup(self.kill)

    def kill(self):
        self.process.kill()
        self.process.wait()
        until(lambda: not self.is_attended(), "the attendant's end")

    def is_attended(self):
        for environment_file in Path("/proc").glob("[0-9]*/environ"):
            with suppress(OSError):
                if b"CLAUDE_PID=%d\0" % self.process.pid in environment_file.read_bytes():
                    return True
        return False

    def hook(self, name, **fields):
        fields |= {"session_id": self.session, "transcript_path": str(self.file)}
        done = subprocess.run(
            [BINARY, "hook", "claude-code", "--reads=mcp__wiki__search"],
            input=json.dumps({"hook_event_name": name, **fields}),
            env=environment(
                ONCELOG_URL=self.case.server.url,
                ONCELOG_TOKEN="writer",
                CLAUDE_PID=str(self.process.pid),
                CLAUDE_PROJECT_DIR=self.project,
            ),
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        self.case.assertEqual((done.returncode, done.stderr), (0, ""))
        return json.loads(done.stdout)

    def ask(self, tool="Bash", given=PUSH, **more):
        use = {"tool_name": tool, "tool_input": given, "tool_use_id": f"toolu_{uuid.uuid4().hex}"}
        return use | more, self.hook("PreToolUse", **use, **more)

    def begin(self, *what, **more):
        use, reply = self.ask(*what, **more)
        self.case.assertEqual(reply, {})
        return use

    def runs(self, *what):
        use = self.begin(*what)
        self.hook("PostToolUse", **use, tool_response={"stdout": "Pushed."})
        return use

    def denied(self, mentions, *what):
        """Returns what the user is told."""
        _, reply = self.ask(*what)
        verdict = reply["hookSpecificOutput"]
        self.case.assertEqual(verdict["permissionDecision"], "deny")
        self.case.assertIn(mentions, verdict["permissionDecisionReason"])
        self.case.assertNotRegex(verdict["permissionDecisionReason"], "oncelog (settle|approve) ")
        self.case.assertEqual("systemMessage" in reply, reply.get("continue") is False)
        return reply.get("systemMessage")

    def write(self, **record):
        record = {"sessionId": self.session, "version": "2.1.358"} | record
        path = self.file
        if "agentId" in record:
            path = self.file.with_suffix("") / "subagents" / f"agent-{record['agentId']}.jsonl"
            path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as file:
            file.write(json.dumps(record) + "\n")

    def write_message(self, role, *content, **more):
        message = {"role": role, "content": content, "id": f"msg_{uuid.uuid4().hex}"}
        self.write(type=role, uuid=str(uuid.uuid4()), parentUuid=None, message=message, **more)

    def write_result(self, use, **more):
        block = {"type": "tool_result", "tool_use_id": use["tool_use_id"], "content": "Over."}
        self.write_message("user", block, **more)

    def states(self):
        return [c["state"] for c in self.case.server.get(f"/v1/runs/{self.run}/calls")["calls"]]

    def reaches(self, *states):
        until(lambda: self.states() == list(states), states)

    def crash(self, *states):
        """Returns the session, resumed."""
        self.kill()
        self.reaches(*states)
        return Claude(self.case, self.session)


class HookTest(SharedCase):
    config = "[tools.Write]\napproval = true\n"

    def test_a_use_is_recorded_before_it_runs_and_may_be_repeated_on_purpose(self):
        claude = Claude(self)
        use = claude.begin()
        (call,) = self.server.view(claude.run)["calls"]
        self.assertEqual((call["state"], call["input"]), ("running", {"command": "git push"}))
        claude.denied("under way")
        claude.hook("PostToolUse", **use, tool_response={})
        claude.runs()
        self.assertEqual(claude.states(), ["done"] * 2)

    def test_hooks_that_start_at_once_share_one_attendant_and_equal_reads_all_run(self):
        claude = Claude(self)
        with ThreadPoolExecutor(6) as pool:
            uses = list(pool.map(lambda _: claude.begin("Read", {"file_path": "a"}), range(6)))
        for use in uses:
            claude.hook("PostToolUse", **use, tool_response={"file": "Private."})
        self.assertEqual(claude.states(), ["done"] * 6)
        self.assertNotIn("Private.", json.dumps(self.server.events(claude.run)))

    def test_a_doubt_holds_until_its_printed_command_settles_it(self):
        claude = Claude(self)
        claude.begin()
        claude.begin("Read", {})
        claude = claude.crash("maybe_done", "failed")
        start = claude.hook("SessionStart")
        self.assertIn("git push", start["hookSpecificOutput"]["additionalContext"])
        told = claude.denied("may or may not", "Bash", {**PUSH, "description": "Again"})
        self.assertEqual(start["systemMessage"], told)
        self.paste(told.splitlines()[-1], "settle")
        claude.begin()
        claude = claude.crash("maybe_done", "failed")
        self.paste(claude.denied("may or may not"), "settle")
        claude.denied("SUCCEEDED")
        claude.runs()

    def test_a_new_session_meets_the_doubts_of_its_own_project(self):
        first = Claude(self)
        first.begin()
        Claude(self).runs()
        first.crash("maybe_done")
        Claude(self, project="/other").runs()
        second = Claude(self)
        self.paste(second.denied("may or may not"), "settle")
        second.denied("SUCCEEDED")
        second.runs()

    def test_a_new_session_waits_for_a_call_whose_attendant_died_too(self):
        run = "claude-code-calls-gone"
        claude = Claude(self)
        self.server.append(run, event("run.configured", labels={"project": claude.project}))
        ask = {"id": "c", "attempt_id": "gone.1", "tool": "Bash", "input": {"command": "git push"}}
        epoch = self.server.resume(run)["epoch"]
        self.server.post(f"/v1/runs/{run}/calls", epoch=epoch, adopt=True, **ask).ok()
        claude.denied("just cut off")
        self.server.release(run, epoch)
        claude.denied("may or may not")

    def test_a_result_counts_as_seen_only_once_it_is_in_the_history(self):
        claude = Claude(self)
        claude.runs()
        claude.write_result(claude.runs("Bash", {"command": "make"}))
        until(lambda: self.server.events(claude.run, type="tool.delivered"), "the delivery")
        claude = claude.crash("done", "done")
        claude.denied("Pushed.")
        claude.runs("Bash", {"command": "make"})

    def test_which_errors_are_final(self):
        claude = Claude(self)
        for n, (tool, error, state) in enumerate(
            (
                ("Bash", "Exit code 1\nNo.", "failed"),
                ("Bash", "Exit code 127", "failed"),
                ("Bash", "Exit code 124", "maybe_done"),
                ("Bash", "Exit code 137", "maybe_done"),
                ("Bash", "Command timed out", "maybe_done"),
                ("Edit", "No such text", "failed"),
                ("mcp__mail__send", "Bounced", "maybe_done"),
                ("mcp__wiki__search", "Lost", "failed"),
            )
        ):
            claude.hook("PostToolUseFailure", **claude.begin(tool, {"command": n}), error=error)
            self.assertEqual(claude.states()[-1], state, error)

    def test_a_use_that_was_not_permitted_is_no_doubt_and_an_interrupted_one_is(self):
        claude = Claude(self)
        claude.hook("PostToolBatch", tool_calls=[claude.begin()])
        self.assertEqual(claude.states(), ["intended"])
        for n, (more, state) in enumerate(
            (
                ({}, "intended"),
                ({"agentId": "a"}, "intended"),
                ({"toolCallEnded": "stopped_during_run"}, "maybe_done"),
                ({"toolCallEnded": "stopped_during_run", "agentId": "a"}, "maybe_done"),
                ({"version": "2.1.99"}, "maybe_done"),
            )
        ):
            before = claude.states()
            use = claude.begin("Bash", {"command": n}, agent_id=more.get("agentId"))
            claude.write_result(use, toolDenialKind="user-rejected", **more)
            claude.reaches(*before, state)

    def test_a_use_that_started_and_was_not_reported_is_in_doubt(self):
        claude = Claude(self)
        use = claude.begin()
        claude.write(type="call-started", toolUseId=use["tool_use_id"])
        claude.hook("PostToolBatch", tool_calls=[use])
        claude.begin("Edit", {})
        claude.hook("Stop")
        self.assertEqual(claude.states(), ["maybe_done"] * 2)

    def test_a_command_in_the_background_is_running_until_its_end(self):
        claude = Claude(self)
        uses = {}
        for name in ("completed", "failed", "killed", "server", "vanished", "crashed"):
            use = claude.begin("Bash", {"command": name, "run_in_background": name == "server"})
            claude.hook("PostToolUse", **use, tool_response={"backgroundTaskId": name})
            claude.write_result(use)
            uses[name] = use
        claude.hook("PostToolBatch", tool_calls=list(uses.values()))
        claude.hook("Stop", background_tasks=[{"id": name} for name in uses])
        self.assertEqual(claude.states(), ["running"] * 6)
        for status in ("completed", "failed", "killed"):
            news = (
                f"<tool-use-id>{uses[status]['tool_use_id']}</tool-use-id><status>{status}</status>"
            )
            news += "<summary>It ended with exit code 7</summary>"
            claude.write(type="queue-operation", operation="enqueue", content=news)
        claude.runs("TaskStop", {"task_id": "server"})
        claude.hook("Stop", background_tasks=[{"id": "crashed"}])
        claude.crash("done", "failed", "maybe_done", "failed", "done", "maybe_done", "done")

    def test_a_sub_agents_doubt_is_shown_at_the_end_of_the_turn(self):
        claude = Claude(self)
        claude.hook("PostToolUseFailure", **claude.begin(), error="Exit code 137")
        _, reply = claude.ask(agent_id="a")
        self.assertEqual(list(reply), ["hookSpecificOutput"])
        self.assertIn("oncelog settle", claude.hook("Stop")["systemMessage"])
        self.assertEqual(claude.hook("Stop"), {})

    def test_a_hook_that_is_installed_twice_makes_one_call(self):
        claude = Claude(self)
        use = claude.begin()
        self.assertEqual(claude.hook("PreToolUse", **use), {})
        for _ in range(2):
            claude.hook("PostToolUse", **use, tool_response={})
        self.assertEqual(claude.states(), ["done"])
        self.assertEqual(claude.hook("PreToolUse", **use), {})
        self.assertEqual(claude.states(), ["done", "running"])

    def test_a_read_goes_on_while_the_server_hangs(self):
        claude = Claude(self)
        claude.runs()
        self.server.signal(signal.SIGSTOP)
        try:
            claude.begin("Read", {})
        finally:
            self.server.signal(signal.SIGCONT)
        claude.reaches("done", "running")

    def test_approvals_apply_and_only_the_approved_input_runs(self):
        claude = Claude(self)
        asked, changed = {"content": "9900"}, {"content": "990"}
        self.paste(claude.denied("must approve", "Write", asked), "approve")
        claude.runs("Write", asked)
        claude.denied("must approve", "Write", asked)
        (call,) = self.server.view(claude.run)["calls"]
        self.says("approve", claude.run, call["call"], "--input", json.dumps(changed))
        for _ in range(2):
            claude.denied('{"content":"990"}', "Write", asked)
        claude.runs("Write", changed)
        claude.denied("must approve", "Write", changed)
        (call,) = self.server.view(claude.run)["calls"]
        self.says("refuse", claude.run, call["call"], "--reason", "Enough.")
        claude.denied("Enough.", "Write", changed)
        self.assertEqual(claude.states(), ["done", "done", "cancelled"])

    def test_a_call_counts_once_whether_the_hook_or_the_import_comes_first(self):
        claude = Claude(self)
        for early in (True, False):
            use = {"tool_name": "Counted", "tool_input": {}, "tool_use_id": uuid.uuid4().hex}
            block = {"type": "tool_use", "id": use["tool_use_id"], "name": "Counted", "input": {}}
            claude.write_message("assistant", block)
            claude.write_result(use)
            if early:
                self.says("import", claude.file)
            self.assertEqual(claude.hook("PreToolUse", **use), {})
            claude.hook("PostToolUse", **use, tool_response={})
        claude.hook("SessionEnd")
        history = f"claude-code-{claude.session}"
        until(lambda: len(self.server.events(history, type="tool.result")) == 2, "the import")
        counted = self.server.get("/v1/calls", tool="Counted")["calls"]
        self.assertCountEqual([call["run"] for call in counted], [history, claude.run])

    def test_while_oncelog_is_down_reads_go_on_and_no_result_is_lost(self):
        self.server = self.serve(port=self.reserve_port())
        claude = Claude(self)
        use = claude.begin()
        self.server.kill()
        claude.runs("Read", {})
        claude.denied("no server answers", "Edit", {})
        claude.hook("PostToolUse", **use, tool_response={})
        self.server.start()
        claude.runs("Edit", {})
        self.assertEqual(claude.states(), ["done"] * 2)

    def test_what_is_no_event_stops_the_tool(self):
        for given, mentions in (
            ("{", "standard input"),
            ("{}", "no event"),
            ("", "standard input"),
        ):
            done = subprocess.run(
                [BINARY, "hook", "claude-code"], input=given, capture_output=True, text=True
            )
            self.assertEqual((done.returncode, done.stdout), (2, ""))
            self.assertIn(mentions, done.stderr)
