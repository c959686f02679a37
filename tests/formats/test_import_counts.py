"""What several history files hold counts once, and so do the tokens outside any turn."""

import itertools
import json

from harness import BINARY, PATIENCE, make_token
from histories import (
    CLAUDE,
    CODEX,
    PI_HEADER,
    ImportCase,
    called,
    codex,
    item,
    lines,
    pi,
    pi_said,
    returned,
    said,
    spoke,
    text,
    typed,
    use,
)

SUMS = ("input", "output", "calls")


def tokens(given, made):
    return {"input_tokens": given, "output_tokens": made}


def count(given, made, total):
    info = {"last_token_usage": tokens(given, made), "total_token_usage": tokens(total, total)}
    return codex("event_msg", type="token_count", info=info)


def task(number):
    return codex("event_msg", type="task_started", turn_id=f"{number:036}")


def fork(name, past, *own, **header):
    replayed = [{**record, "timestamp": "2026-05-05T05:05:05.000Z"} for record in past]
    return [codex("session_meta", id=name, forked_from_id="p", **header), *replayed, *own]


def answer(number):
    return [task(number), spoke("user", "More."), spoke("assistant", "Yes."), count(7, 1, 2000)]


PARENT = [
    codex("session_meta", id="p", cwd="/shop"),
    task(1),
    spoke("user", "Go."),
    called("a"),
    returned("a"),
    count(100, 10, 10),
    item("function_call", call_id="b", name="spawn_agent", arguments="{}"),
    item("function_call_output", call_id="b", output='{"agent_id": "cut"}'),
    count(200, 20, 30),
    spoke("assistant", "Done."),
    count(400, 40, 70),
]
SPAWNED = {"subagent": {"thread_spawn": {"parent_thread_id": "p"}}}
FAMILY = {
    "p": PARENT,
    # It is made before the tokens of the response that made it are written.
    "cut": fork("cut", PARENT[:7], *answer(2), source=SPAWNED),
    # It leaves out the calls, and its own turn is just like its sibling's.
    "thin": fork("thin", [r for r in PARENT if "call_id" not in r["payload"]], *answer(3)),
}


class Copies(ImportCase):
    def test_codex_forks_count_once_in_any_order(self):
        for order in itertools.permutations(FAMILY):
            with self.subTest(order):
                self.server.restart()
                for name in order:
                    self.bring(FAMILY[name])
                self.assertEqual(self.total(*SUMS), [714, 72, 2])
                self.assertIn(("assistant", "Done."), self.story("codex-thin"))

    def test_a_parent_comes_first_from_whichever_folder_and_has_the_call(self):
        for name, place in (("cut", "archived_sessions/rollout-2"), ("p", "sessions/x/rollout-1")):
            self.save(FAMILY[name], f"{place}-{name}.jsonl")
        self.bring_folder()
        days = self.server.get("/v1/stats")["rows"]
        self.assertEqual(
            [(d["day"], d["turns"], d["output"]) for d in days], [("2026-03-04", 4, 71)]
        )
        labels = self.labels("codex-cut")
        self.assertEqual(
            self.server.call(labels["parent"], labels["parent_call"])["tool"], "spawn_agent"
        )

    def test_forks_that_are_imported_at_the_same_time(self):
        self.server = self.serve()
        paths = [self.save(fork(f"f{n}", PARENT), f"{n}.jsonl") for n in range(6)]
        children = [self.spawn(BINARY, "import", "--url", self.server.url, p) for p in paths]
        self.assertEqual([child.wait(PATIENCE) for child in children], [0] * 6)
        self.assertEqual(self.total(*SUMS), [700, 70, 2])

    def test_sessions_that_only_look_alike_both_count(self):
        for name in ("one", "two"):
            self.bring(lines(CODEX).replace('"s"', f'"{name}"'))
        self.assertEqual(self.total("output", "calls"), [32, 8])

    def test_a_fork_that_names_its_past_shows_it_as_far_as_it_goes(self):
        def base(thread, end):
            return {"history_base": {"thread_id": thread, "end_ordinal_exclusive": end}}

        self.save(PARENT, "rollout-1-p.jsonl")
        self.save(fork("f", [], *answer(2), *answer(3), **base("p", 6)), "rollout-2-f.jsonl")
        self.save(fork("g", [], spoke("user", "Last."), **base("f", 11)), "rollout-3-g.jsonl")
        self.bring_folder()
        story = [words for _, words in self.story("codex-g")]
        self.assertEqual(story, ["Go.", "", "from a", "More.", "Yes.", "Last."])
        self.assertEqual(self.total("output", "calls"), [71, 2])
        self.assertEqual(self.bring_folder()["events"], 0)
        lost = self.server.cli("import", self.save(fork("h", [], **base("gone", 3))))
        self.assertIn("thread gone is not there", lost.stderr)

    def test_a_claude_code_fork_with_new_uuids_and_a_line_written_again(self):
        def copy(record):
            uuid = {"uuid": "f" + record["uuid"], "forkedFrom": {"sessionId": "s"}}
            return {**record, "sessionId": "f", **uuid}

        self.bring([*CLAUDE, {**CLAUDE[4], "slug": "again"}])
        run = self.run_of([copy(record) for record in CLAUDE[1:]])
        self.assertEqual(self.total("output", "calls"), [23, 5])
        self.assertEqual(self.labels(run)["parent"], "claude-code-s")

    def test_a_pi_fork_costs_nothing_again(self):
        past = [pi("user", "Hi."), pi_said(text("Hello."))]
        self.bring([PI_HEADER, *past])
        header = {**PI_HEADER, "id": "f", "parentSession": "/gone/2026-03-04T05-06-07-089Z_s.jsonl"}
        run = self.run_of([header, *past, pi_said(text("Else."))])
        self.assertEqual((self.total("cost_usd"), self.labels(run)["parent"]), ([0.5], "pi-s"))

    def test_the_index_is_rebuilt_and_an_erased_run_binds_nobody(self):
        self.server = self.serve()
        self.bring(PARENT)
        self.server.restart("--reindex")
        self.bring(FAMILY["thin"])
        self.assertEqual(self.total("output"), [71])
        self.server.erase("codex-p")
        self.bring(fork("late", PARENT))
        self.assertEqual(self.total("output", "calls"), [71, 2])

    def test_a_tenant_learns_nothing_of_anothers_history(self):
        made = {name: make_token(name, "read,write", f"codex-{name}") for name in ("p", "thin")}
        self.server = self.serve("".join(config for _, config in made.values()))
        for name, (token, _) in made.items():
            self.server.token = token
            self.bring(FAMILY[name])
            self.assertNotIn('"copy', json.dumps(self.server.events(f"codex-{name}")))
        self.assertEqual(self.total("output"), [71])


class OutsideTurns(ImportCase):
    def by_model(self):
        return {r["model"]: r["output"] for r in self.server.get("/v1/stats", by="model")["rows"]}

    def test_an_advisor_counts_once_under_its_model(self):
        parts = [said("m", text("Hm."), 5), said("m", use("a"), 9)]
        for part in parts:
            advice = {"type": "advisor_message", "model": "large", **tokens(900, 70)}
            part["message"]["usage"]["iterations"] = [{"type": "message", **tokens(1, 9)}, advice]
        self.bring([typed("Go."), *parts])
        self.assertEqual(self.by_model(), {"m": 9, "large": 70})

    def test_codex_usage_records_add_only_what_no_count_has(self):
        def record(given, made):
            return codex("token_usage_record", usage=tokens(given, made))

        records = [
            codex("session_meta", id="s"),
            codex("turn_context", model="g"),
            spoke("user", "Go."),
            called("a"),
            record(100, 1),
            returned("a"),
            count(100, 1, 1),
            record(900, 20),
            codex("compacted", message="So far."),
            count(0, 0, 1),
            spoke("assistant", "Done."),
            record(50, 300),
        ]
        (spent,) = self.of_type(self.run_of(records), "model.usage")
        self.assertEqual((spent["data"]["for"], self.by_model()), ("compaction", {"g": 321}))
        self.assert_any_cut_ends_alike(records)
