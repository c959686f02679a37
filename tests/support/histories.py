"""Made-up history files, and a case that imports them."""

import itertools
import json

from harness import Case, path_of, text_of

AT = "2026-03-04T05:06:07.089Z"
NUMBERS = itertools.count()


def text(words):
    return {"type": "text", "text": words}


def use(name, tool="Bash"):
    return {"type": "tool_use", "id": name, "name": tool, "input": {"for": name}}


def claude(kind, **more):
    fields = {"uuid": f"u{next(NUMBERS)}", "parentUuid": None, "sessionId": "s", "cwd": "/shop"}
    return {"type": kind, **fields, "timestamp": AT, **more}


def typed(content, **more):
    return claude("user", message={"role": "user", "content": content}, **more)


def said(response, block, tokens=1, model="m", **more):
    usage = {"input_tokens": 10, "cache_read_input_tokens": 100, "output_tokens": tokens}
    message = {"id": response, "model": model, "content": [block], "usage": usage}
    return claude("assistant", message={**message, "stop_reason": None}, **more)


def gave(name, content="ok", error=False, **more):
    block = {"type": "tool_result", "tool_use_id": name, "content": content, "is_error": error}
    return typed([block], toolUseResult={"stdout": "a second copy"}, **more)


def boundary():
    return claude("system", subtype="compact_boundary")


def codex(kind, /, **payload):
    return {"timestamp": AT, "type": kind, "payload": payload, "n": next(NUMBERS)}


def item(kind, **fields):
    return codex("response_item", type=kind, **fields)


def spoke(role, words):
    kind = "output_text" if role == "assistant" else "input_text"
    return item("message", role=role, content=[{"type": kind, "text": words}])


def called(name):
    return item("function_call", call_id=name, name="shell", arguments='{"cmd": "ls"}')


def returned(name):
    return item("function_call_output", call_id=name, output=f"from {name}")


def counted(total, last):
    usage = {"input_tokens": 30, "cached_input_tokens": 20, "output_tokens": last}
    info = {"total_token_usage": {"output_tokens": total}, "last_token_usage": usage}
    return codex("event_msg", type="token_count", info=info)


def pi(role, content, name=None, **more):
    message = {"role": role, "content": content, **more}
    return {
        "type": "message",
        "id": name or f"e{next(NUMBERS)}",
        "timestamp": AT,
        "message": message,
    }


def pi_said(*blocks, stop="stop", **more):
    usage = {"input": 1, "output": 5, "cost": {"total": 0.25}}
    return pi("assistant", blocks, stopReason=stop, usage=usage, api="anthropic-messages", **more)


def pi_call(name):
    return {"type": "toolCall", "id": name, "name": "edit", "arguments": {"for": name}}


def pi_gave(name):
    return pi("toolResult", [text(f"from {name}")], toolCallId=name, isError=False)


def chat_call(name, tool):
    call = {"id": name, "type": "function", "function": {"name": tool, "arguments": '{"a": 1}'}}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


PI_HEADER = {"type": "session", "version": 3, "id": "s", "cwd": "/shop"}
THINKING = {"type": "thinking", "thinking": "Hm.", "signature": "SIGNED"}
CLAUDE = [
    {"type": "summary", "summary": "A title", "leafUuid": "u0"},
    gave("lost"),
    typed("Tidy up."),
    said("m1", THINKING, 2),
    said("m1", use("a"), 2),
    gave("a"),
    said("m1", use("b"), 9),
    said("m1", use("c"), 9),
    gave("c", "no", error=True),
    said("m2", use("d"), 4),
    gave("b", "late"),
    boundary(),
    typed("So far: tidying.", isCompactSummary=True),
    said("m3", text("Going on."), 1),
    said("m3", use("e"), 7),
    gave("e"),
    said("m4", text("Done."), 3),
]
CODEX = [
    codex("session_meta", id="s", cwd="/shop", base_instructions={"text": "Be brief."}),
    spoke("developer", "Stay in /shop."),
    spoke("user", "List it."),
    codex("turn_context", model="g"),
    codex("event_msg", type="token_count", info=None),
    counted(3, 3),
    item("reasoning", summary=[]),
    called("a"),
    called("b"),
    returned("b"),
    codex("event_msg", type="exec_command_end", call_id="a"),
    returned("a"),
    item("custom_tool_call", call_id="c", name="apply_patch", input="*** Begin"),
    counted(8, 5),
    counted(8, 5),
    item("custom_tool_call_output", call_id="c", output="patched"),
    item("web_search_call", status="completed"),
    called("d"),
    returned("d"),
    counted(15, 7),
    spoke("assistant", "Listed."),
    codex("event_msg", type="agent_message", message="Listed."),
    counted(16, 1),
]
PI = [
    PI_HEADER,
    pi("user", "Edit it."),
    pi_said(pi_call("a"), pi_call("b"), stop="aborted"),
    pi_said(stop="error", errorMessage="Overloaded"),
    pi(
        "user", [text("Again."), {"type": "image", "data": "AAAA", "mimeType": "image/png"}], "kept"
    ),
    pi_said({"type": "thinking", "thinking": "Hm.", "thinkingSignature": "S"}, pi_call("c")),
    pi_gave("c"),
    {"type": "compaction", "id": "k", "summary": "Edits began.", "firstKeptEntryId": "kept"},
    pi("bashExecution", None, command="ls"),
    pi_said(text("Edited.")),
]
CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Book it."},
    chat_call("same", "lost"),
    chat_call("same", "search"),
    {"role": "tool", "tool_call_id": "same", "content": "found"},
    chat_call("same", "book"),
    {"role": "tool", "tool_call_ids": ["same"], "content": "booked", "agent": "main"},
    {"role": "assistant", "content": "Booked, café included."},
]


def words_of(content):
    return content if isinstance(content, str) else "".join(b.get("text", "") for b in content)


def lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


class ImportCase(Case):
    def setUp(self):
        self.server = self.serve(data=":memory:")
        self.folder = self.scratch()

    def save(self, content, name="history.jsonl"):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        content = lines(content) if isinstance(content, list) else content
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def bring(self, content, status=0):
        done = self.server.cli("import", "--json", self.save(content))
        self.assertEqual(done.returncode, status, done.stderr)
        return json.loads(done.stdout)

    def run_of(self, content):
        (run,) = self.bring(content)["runs"]
        return run

    def calls(self, run):
        return self.server.get(path_of(run, "calls"), limit=1000)["calls"]

    def states(self, run):
        return [call["state"] for call in self.calls(run)]

    def story(self, run):
        return [(m["role"], text_of(m)) for m in self.server.messages(run)]

    def of_type(self, run, kind):
        return self.server.events(run, type=kind)

    def outcome(self, run):
        """All that must not depend on how a file arrived."""
        view = self.server.view(run)
        calls = [[c.get(k) for k in ("tool", "input", "state", "content")] for c in self.calls(run)]
        bodies = [
            self.server.get(path_of(run, "transcript"), format=name)
            for name in ("anthropic", "openai-responses")
        ]
        compactions = len(self.of_type(run, "compaction"))
        return calls, view["usage"], view["cursor"], self.story(run), bodies, compactions

    def total(self, *names):
        total = self.server.get("/v1/stats")["total"]
        return [total[name] for name in names]

    def authors(self, run):
        messages = [e["data"] for e in self.of_type(run, "user.message")]
        return [(m.get("author"), words_of(m["content"])) for m in messages]

    def labels(self, run):
        return self.server.view(run)["labels"]

    def bring_folder(self, *flags, status=0):
        done = self.server.cli("import", "--json", *flags, self.folder)
        self.assertEqual(done.returncode, status, done.stderr)
        return json.loads(done.stdout)

    def assert_any_cut_ends_alike(self, records):
        """With the session "s" renamed each time. Copies are erased, so that each run counts."""

        def outcome(name, cuts):
            parts = lines(records).replace('"s"', f'"{name}"').splitlines(keepends=True)
            for cut in cuts:
                self.bring("".join(parts[:cut]) + parts[cut][:25])
            run = self.run_of("".join(parts))
            self.assertTrue(run.endswith(name), run)
            found = self.outcome(run)
            self.server.erase(run)
            return found

        self.server.restart("--no-search")
        whole = outcome("whole", [])
        cuts = range(1, len(records))
        for name, steps in {"stepwise": cuts, **{f"cut{n}": [n] for n in cuts}}.items():
            with self.subTest(name):
                self.assertEqual(outcome(name, steps), whole)
