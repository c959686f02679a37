"""What an auditor asks: which calls, which runs, on which day, and what was ever said."""

import secrets

from harness import (
    Case,
    attempt,
    ended,
    event,
    intent,
    path_of,
    printed,
    result,
    settled,
    text_of,
    turn,
    user,
)
from residue import found
from shared_server import HOSTILE, OWN, SharedCase, configured, decision, did, rewound, spent
from sink_support import rows

PATCH = """*** Begin Patch
*** Update File: a.py
*** Move to: b.py
@@
+*** Add File: not-this
*** Delete File: c d.py
*** End Patch"""
PATCHED = ("edit", "a.py\nb.py\nc d.py")
MAKE, EDITED, READ = ("command", "make test"), ("edit", "a.py"), ("read", "a.py")
FETCHED, OTHER = ("web", "https://example.com"), ("other", None)
DEEDS = {
    MAKE: [
        *(
            (tool, {"command": "make test"})
            for tool in (
                "Bash",
                "bash",
                "Shell",
                "shell_command",
                "run_shell_command",
                "execute_command",
                "run_terminal_cmd",
            )
        ),
        *((tool, {"cmd": "make test"}) for tool in ("exec_command", "Bash")),
        ("shell", {"command": ["bash", "-lc", "make test"]}),
        ("local_shell", {"type": "exec", "command": ["make", "test"]}),
        ("shell", {"commands": ["make test"]}),
    ],
    ("command", "grep 'a b'"): [("shell", {"command": ["grep", "a b"]})],
    ("command", "echo …"): [("Bash", {"command": "echo " + "x" * 5000})],
    EDITED: [
        *(
            (tool, {"file_path": "a.py"})
            for tool in ("Edit", "MultiEdit", "Write", "write_file", "replace")
        ),
        *(
            (tool, {"path": "a.py"})
            for tool in (
                "edit",
                "create",
                "StrReplace",
                "replace_in_file",
                "write_to_file",
                "edit_file",
                "create_file",
            )
        ),
        ("str_replace_based_edit_tool", {"command": "str_replace", "path": "a.py"}),
        ("apply_patch", {"type": "update_file", "path": "a.py", "diff": "@@"}),
    ],
    PATCHED: [
        *(("apply_patch", given) for given in (PATCH, {"input": PATCH})),
        ("ApplyPatch", PATCH),
        ("shell", {"command": ["apply_patch", PATCH]}),
        ("exec_command", {"cmd": f"cd x && apply_patch <<'EOF'\n{PATCH}\nEOF"}),
    ],
    READ: [
        ("Read", {"file_path": "a.py"}),
        *((tool, {"path": "a.py"}) for tool in ("read", "view", "read_file")),
        ("read_file", {"target_file": "a.py"}),
        ("str_replace_editor", {"command": "view", "path": "a.py"}),
        ("Grep", {"pattern": "x", "path": "a.py"}),
        ("glob", {"pattern": "a.py"}),
    ],
    FETCHED: [
        (tool, {"url": FETCHED[1], "prompt": "?"})
        for tool in ("WebFetch", "web_fetch", "read_web_page")
    ],
    ("web", "nuts"): [(tool, {"query": "nuts"}) for tool in ("WebSearch", "google_web_search")],
    OTHER: [
        ("mcp__db__read", {"path": "a"}),
        ("delete", {"id": 7}),
        ("Bash", None),
        ("write_stdin", {"chars": ""}),
    ],
}


def at(time, *events):
    return [{**e, "meta": {"at": time}} for e in events]


class AskingCase(SharedCase):
    def pages(self, route, client=None, **query):
        """All of a list, two at a time."""
        items, query = [], {"prefix": self.r, "limit": 2, **query}
        while True:
            page = (client or self.server).get(f"/v1/{route}", **query)
            items += page["hits" if route == "search" else route]
            if not page["cursor"]:
                return items
            query["cursor"] = page["cursor"]


class CallsTest(AskingCase):
    def calls(self, **query):
        return "".join(call["call"] for call in self.pages("calls", **query))

    def test_kinds_and_targets_are_the_same_for_every_agent(self):
        cases = [(deed, *call) for deed, calls in DEEDS.items() for call in calls]
        for n, (_, tool, given) in enumerate(cases):
            self.add(
                event("tool.intent", f"c{n}", tool=tool, input=given), *did(f"c{n}"), imported=True
            )
        listed = self.server.get("/v1/calls", run=self.r)["calls"][::-1]
        for calls in (listed, [row for row in rows(self.server) if row["run"] == self.r]):
            self.assertEqual(
                [((call["kind"], call["target"]), call["tool"]) for call in calls],
                [case[:2] for case in cases],
            )

    def test_each_filter_and_order(self):
        def call(run, name, day, seconds, tool, given, outcome="done"):
            began = at(f"2024-01-0{day}T00:00:00Z", intent(name, tool, given), attempt(name))
            closed = at(f"2024-01-0{day}T00:00:0{seconds}Z", result(name, outcome))
            self.server.append(run, *began, *closed, imported=True)

        call(self.r, "b", 2, 9, "Bash", {"command": "make"}, "failed")
        call(self.r, "a", 1, 1, "Edit", {"file_path": "src/a.py"})
        call(self.r + "2", "c", 3, 5, "Read", {"file_path": "src/a.py"})
        call(self.r + "2", "d", 4, 2, "pay", 1, "unknown")
        self.add(configured(labels={"project": "/w", "team": "x"}))
        for query, wanted in (
            ({}, "dcba"),
            ({"order": "slowest"}, "bcad"),
            ({"tool": ["Bash", "pay"]}, "db"),
            ({"tool": "none"}, ""),
            ({"state": "failed,maybe_done"}, "db"),
            ({"kind": ["edit", "command"]}, "ba"),
            ({"target": "a.py"}, "ca"),
            ({"run": self.r}, "ba"),
            ({"label": "team:x"}, "ba"),
            ({"project": "/w"}, "ba"),
            ({"since": "2024-01-02", "until": "2024-01-04"}, "cb"),
            ({"since": "2024-01-02", "tz": "America/New_York"}, "dc"),
            ({"min_duration_ms": 5000}, "cb"),
            ({"max_duration_ms": 5000}, "ca"),
        ):
            self.assertEqual(self.calls(**query), wanted, query)
        slow = self.gives(
            "calls", "--prefix", self.r, "--min-duration", "6s", "--kind", "edit,command"
        )
        self.assertEqual([(c["call"], c["duration_ms"]) for c in slow["calls"]], [("b", 9000)])

    def test_an_open_call_is_followed_with_the_input_that_was_approved(self):
        def seen():
            (call,) = self.pages("calls")
            return call["state"], call["target"], call["duration_ms"]

        epoch = self.server.resume(self.r)["epoch"]
        self.add(intent("a", "Bash", {"command": "rm x"}, approval=True), epoch=epoch)
        self.assertEqual(seen(), ("awaiting_approval", "rm x", None))
        self.add(decision("a", "change", input={"command": "ls x"}))
        self.assertEqual(seen(), ("intended", "ls x", None))
        self.add(attempt("a"), epoch=epoch)
        self.assertEqual(seen(), ("running", "ls x", None))
        self.add(result("a"), epoch=epoch)
        self.assertEqual(seen()[:2], ("done", "ls x"))

    def test_a_guessed_time_measures_nothing(self):
        guessed = result("a") | {"meta": {"at": 1e9, "at_guessed": True}}
        self.add(*at(1e9, intent("a"), attempt("a")), guessed, imported=True)
        (row,) = (row for row in rows(self.server) if row["run"] == self.r)
        self.assertEqual((self.pages("calls")[0]["duration_ms"], row["duration_ms"]), (None, None))

    def test_an_imported_doubt_that_is_settled_now_and_a_turn_with_one_time_measure_nothing(self):
        self.add(*at(1e9, *turn("Hello."), intent("a"), *did("a", "unknown")), imported=True)
        self.add(settled("a"))
        own = {row["table"]: row for row in rows(self.server) if row["run"] == self.r}
        self.assertEqual((own["turns"]["latency_ms"], own["calls"]["duration_ms"]), (None, None))
        self.assertIsNone(self.pages("calls")[0]["duration_ms"])

    def test_a_prefix_and_an_erasure_hold(self):
        for run in (OWN + self.r, self.r):
            self.server.append(run, configured(labels={"project": self.r}), intent("a"), *did("a"))
        for route, query in (
            ("calls", {}),
            ("runs", {"order": "cost"}),
            ("runs", {"details": "true"}),
        ):
            seen = self.pages(route, self.own, prefix="", project=self.r, **query)
            self.assertEqual([one["run"] for one in seen], [OWN + self.r])
        self.server.erase(self.r)
        self.assertEqual(self.calls(), "")

    def test_the_command_shows_text_as_text(self):
        self.add(user(HOSTILE), configured(labels={"project": HOSTILE}))
        self.add(intent("a", "Bash", {"command": HOSTILE}), intent("b", "apply_patch", PATCH))
        self.harmless(self.says("runs", "--prefix", self.r))
        table = self.says("calls", "--run", self.r)
        self.harmless(table)
        self.assertRegex(table, r"edit +a\.py\n.* edit +b\.py\n")

    def test_a_wrong_parameter_is_named(self):
        for query in (
            "state=lost",
            "kind=edit,",
            "order=id",
            "cursor=1_2",
            "cursor=a_b_c",
            "tz=Mars/Base",
            "tz=../x",
            "tz=-99:00",
        ):
            reply = self.server.request("GET", f"/v1/calls?{query}")
            self.refused(reply, 400, "invalid", query.split("=")[0])


class RunsTest(AskingCase):
    def test_filters_orders_and_titles(self):
        def run(name, days, cost, *first, project="/w"):
            begun = at(
                f"2024-01-0{days[0]}T12:00:00Z", configured(labels={"project": project}), *first
            )
            last = at(f"2024-01-0{days[1]}T12:00:00Z", *spent(cost, input=1))
            self.server.append(self.r + name, *begun, *last, imported=True)

        def said(text, author=None):
            return event("user.message", content=text, author=author)

        run("a", (1, 5), 2, said("Rules.", "system"), said("Task.", "agent"), said("Fix it."))
        run("b", (2, 2), 3, said("Rules.", "system"), said("Task.", "agent:boss"), project="/x")
        run("c", (3, 3), None)
        run("d", (4, 4), 1)
        self.server.append(
            self.r + "d", *at("2024-01-04T13:00:00Z", ended("failed")), imported=True
        )
        for query, wanted in (
            ({"order": "cost"}, "badc"),
            ({"order": "recent"}, "adcb"),
            ({"project": "/w"}, "acd"),
            ({"project": "/w", "order": "cost"}, "adc"),
            ({"outcome": "failed"}, "d"),
            ({"outcome": "completed", "order": "recent"}, ""),
            ({"since": "2024-01-03", "until": "2024-01-04"}, "ac"),
            ({"since": "2024-01-03", "until": "2024-01-04", "tz": "+13:00"}, "ab"),
        ):
            self.assertEqual(
                "".join(r["run"][-1] for r in self.pages("runs", **query)), wanted, query
            )
        listed = self.gives("runs", "--prefix", self.r)["runs"]
        self.assertEqual(
            [(r["title"], r["project"], r["sums"]["cost_usd"]) for r in listed],
            [("Fix it.", "/w", 2), ("Task.", "/x", 3), (None, "/w", None), (None, "/w", 1)],
        )
        self.assertRegex(
            self.says("runs", "--prefix", self.r), r"2\.0000 +/w +Fix it\.\n.*\n.* unknown "
        )


class ZoneTest(AskingCase):
    def test_days_follow_the_zone_through_a_change_of_clocks(self):
        for time in ("03-30T22:59", "03-30T23:00", "03-31T21:59", "03-31T22:00"):
            self.add(*at(f"2024-{time}:00Z", *spent()), imported=True)

        def days(reply):
            return {row["day"][5:]: row["turns"] for row in reply["rows"]}

        paris = {"03-30": 1, "03-31": 2, "04-01": 1}
        query = {"run": self.r, "tz": "Europe/Paris"}
        self.assertEqual(days(self.server.get("/v1/stats", **query)), paris)
        one = self.server.get("/v1/stats", since="2024-03-31", until="2024-04-01", **query)
        self.assertEqual(days(one), {"03-31": 2})
        for zone, flags, wanted in (
            ("Europe/Paris", (), paris),
            ("JST-9", (), {"03-31": 2, "04-01": 2}),
            ("Europe/Paris", ("--tz", "UTC"), {"03-30": 2, "03-31": 2}),
        ):
            done = self.server.cli("stats", "--run", self.r, "--json", *flags, env={"TZ": zone})
            self.assertEqual(days(printed(done)), wanted, zone)


class WordsTest(AskingCase):
    def finds(self, q, **query):
        return [hit["seq"] for hit in self.pages("search", q=q, **query)]

    def test_parts_of_identifiers(self):
        self.add(user("x " * 200 + "getApiKeyForModel()"), user("new HTTPServer; getKeyboard"))
        for q, wanted in {
            **dict.fromkeys(
                ("KeyForModel", "keyformodel", "apikey", "key", "KeyFor*", "GETAPIKEYFORMODEL"),
                (1,),
            ),
            **dict.fromkeys(("server", "http", "keyboard new"), (2,)),
            **dict.fromkeys(("eyForModel", "getKey", '"api apikey"'), ()),
            "get": (2, 1),
        }.items():
            self.assertEqual(tuple(self.finds(q)), wanted, q)
        self.assertIn("getApiKeyForModel", self.pages("search", q="KeyForModel")[0]["snippet"])

    def test_the_start_of_a_hash_but_not_of_a_number_or_a_word(self):
        self.add(
            user("commit 1234567abc9f"),
            user("1234567"),
            *(user("12345678 facades") for _ in range(5)),
        )
        for q, wanted in (
            ("1234567A", [1]),
            ("1234567", [2, 1]),
            ("12345", []),
            ("facade", []),
            ('"commit 123456"', [1]),
        ):
            self.assertEqual(self.finds(q), wanted, q)

    def test_order_by_time(self):
        for day in (3, 1, 4, 1, 2):
            self.add(*at(f"2024-01-0{day}T00:00:00Z", user("nut")), imported=True)
        self.assertEqual(self.finds("nut"), [5, 4, 3, 2, 1])
        self.assertEqual(self.finds("nut", order="latest"), [3, 1, 5, 4, 2])
        self.assertEqual(self.finds("nut", order="earliest"), [2, 4, 5, 1, 3])


class FullTranscriptTest(SharedCase):
    def full(self, run=None, **query):
        messages = self.server.messages(run or self.r, full="true", **query)
        return [(text_of(m), m.get("gone")) for m in messages if m["role"] != "assistant"]

    def test_across_compactions_rewinds_and_a_fork(self):
        request, _, done = turn("")
        self.add(user("One."), request, intent("a"), done, *did("a", content="Result."))
        kept = self.add(event("compaction", through=2, summary="So far."), user("Two."))
        wrong = self.add(user("Wrong."), *turn("No."))
        self.add(rewound(kept), user("Three."))
        first = [("One.", "compacted"), ("Result.", "compacted"), ("So far.", None), ("Two.", None)]
        self.assertEqual(self.full(), [*first, ("Wrong.", "rewound"), ("Three.", None)])
        self.assertEqual(self.full(at=wrong), [*first, ("Wrong.", None)])
        self.assertRegex(
            self.says("transcript", self.r, "--full"), r"assistant .*rewound\)\n +No\."
        )

        fork = self.r + "~"
        self.server.post(path_of(self.r, "fork"), run=fork).ok()
        self.server.append(fork, user("Four."), event("compaction", through=2, summary="All."))
        gone = [(text, "compacted") for text in ("So far.", "Two.", "Three.", "Four.")]
        self.assertEqual(self.full(fork), [*gone, ("All.", None)])
        reply = self.server.request("GET", path_of(fork, "transcript") + "?full=true&format=gemini")
        self.refused(reply, 400, "invalid", "full")


class RedactedTest(Case):
    def test_all_that_came_from_the_text_goes_and_the_sums_stay(self):
        server, secret = self.serve(), "Q" + secrets.token_hex(12)
        server.append("r", configured(labels={"project": "/w"}, agent={"system": secret}))
        server.append("r", user(f"get{secret}Now"))
        server.append("r", *spent(1), intent("a", "Bash", {"command": f"use {secret}"}))
        server.append("r", *did("a", "failed"), *(user("More.") for _ in range(250)), *spent(2))
        hidden = {"as it was": secret, "as a word": secret.lower()}
        before = server.get("/v1/stats")
        self.assertTrue(server.get("/v1/search", q=secret)["hits"])
        self.assertEqual(found(server.data / "search", hidden), set(hidden))

        server.post("/v1/redact", match=secret).ok()
        self.assertEqual(found(server.data / "search", hidden), set())
        self.assertEqual(server.get("/v1/search", q=secret)["hits"], [])
        self.assertEqual(server.get("/v1/stats"), before)
        mark = "[redacted by oncelog]"
        (call,) = server.get("/v1/calls", project="/w")["calls"]
        self.assertEqual((call["target"], call["state"]), (f"use {mark}", "failed"))
        self.assertEqual(server.get("/v1/runs", order="cost")["runs"][0]["title"], f"get{mark}Now")


class CopyTest(SharedCase):
    def test_what_another_run_holds_is_in_no_list_and_no_sum(self):
        fork = self.r + "~"
        self.server.append(fork, configured(labels={"parent": self.r}))
        for run in (self.r, fork):
            request, _, done = spent(1)
            call, done = (e | {"meta": {"source_id": e["type"]}} for e in (intent("a"), done))
            self.server.append(run, request, call, done, *did("a"), imported=True)
        self.server.append(fork, *spent(2), imported=True)
        listed = self.server.get("/v1/calls", prefix=self.r)["calls"]
        self.assertEqual([call["run"] for call in listed], [self.r])
        self.assertEqual(self.server.view(fork)["usage"]["cost_usd"], 2)
        own = [
            (r["table"], r["cost_usd"], r["parent"]) for r in rows(self.server) if r["run"] == fork
        ]
        self.assertEqual(own, [("turns", 2, self.r)])


class NoIndexTest(Case):
    def test_only_the_plain_list_of_runs_remains(self):
        server = self.serve("search = false", data=":memory:")
        server.append("r", configured(labels={"project": "/w"}), user("Hello."))
        for target in ("calls", "runs?order=cost", "runs?outcome=failed", "runs?since=2024-01-01"):
            self.refused(server.request("GET", f"/v1/{target}"), 409, "search_off")
        (run,) = printed(server.cli("runs", "--project", "/w", "--json"))["runs"]
        self.assertEqual((run["run"], run["project"]), ("r", "/w"))
        self.assertIn("--no-search", server.cli("runs", "--order", "cost").stderr)
