"""The feed's rows: one flat record for each turn, closed call, doubt and ended run."""

import json
from collections import Counter
from itertools import pairwise

from harness import Case, attempt, ended, event, intent, path_of, result, settled, turn, user
from shared_server import OWN, TOKENS, configured, decision, rewound
from sink_support import (
    LONG_AGO,
    done,
    give_to_child,
    ms_between,
    pages,
    record,
    request,
    rows,
    stamp,
    write_history,
    write_old_run,
    write_tree,
)

COMMON = "table run seq life parent parent_call parent_life root_life labels imported started_at at"
COLUMNS = {
    "turns": "turn model stop input output cache_read cache_write cost_usd latency_ms continues",
    "calls": "call step tool turn model outcome attempts duration_ms doubt_ms child",
    "doubts": "call step tool turn model attempts",
    "runs": "outcome model duration_ms",
}
# What other modules test.
MORE = {"turns": "pricing purpose", "calls": "kind target", "doubts": "kind target", "runs": ""}


class RowTest(Case):
    def setUp(self):
        self.server = self.serve(data=":memory:")

    def select(self, columns, table, run=None):
        found = (r for r in rows(self.server) if r["table"] == table and run in (None, r["run"]))
        return [tuple(row[name] for name in columns.split()) for row in found]

    def test_imported_history_has_its_own_times(self):
        write_old_run(self.server)
        self.assertEqual(
            self.select("seq " + COLUMNS["turns"], "turns"),
            [
                (7, 3, "claude-a", "tools", 100, 10, 1000, 50, 0.5, 900, False),
                (18, 14, "gpt-b", "tools", 200, 20, 0, 0, 0.25, 2000, False),
            ],
        )
        self.assertEqual(
            self.select("started_at at", "turns"),
            [(stamp(100), stamp(1000)), (stamp(5000), stamp(7000))],
        )
        self.assertEqual(
            self.select("seq at " + COLUMNS["calls"], "calls"),
            [
                (9, stamp(1200), "quick", 1, "grep", 3, "claude-a", "done", 1, 100, None, None),
                (11, stamp(4200), "slow", 2, "grep", 3, "claude-a", "done", 1, 3000, None, None),
                (13, stamp(4700), "bad", 3, "fetch", 3, "claude-a", "failed", 1, 500, None, None),
                (21, stamp(8200), "late", 4, "pay", 14, "gpt-b", "failed", 1, 1100, 1100, None),
                (22, stamp(9200), "late", 4, "pay", 14, "gpt-b", "done", 1, 2100, 2100, None),
                (23, stamp(9300), "never", 5, "pay", 14, "gpt-b", "cancelled", 0, None, None, None),
            ],
        )
        self.assertEqual(
            self.select("seq at " + COLUMNS["doubts"], "doubts"),
            [
                (20, stamp(7200), "late", 4, "pay", 14, "gpt-b", 1),
                (25, stamp(9500), "open", 6, "mail", 14, "gpt-b", 1),
            ],
        )
        record(self.server, "old", (10_000, ended("cancelled")))
        self.assertEqual(
            self.select("started_at at labels imported " + COLUMNS["runs"], "runs"),
            [(stamp(0), stamp(10_000), {"team": "red"}, True, "cancelled", "claude-a", 10_000)],
        )

    def test_only_a_time_on_an_imported_event_is_its_own(self):
        seconds = int(LONG_AGO.timestamp())
        times = (seconds, seconds * 1000, seconds + 0.0, "2024-03-02T01:59:58+02:00")
        others = (
            "yesterday",
            None,
            [],
            -1,
            1e18,
            "9999-12-31T23:59:59-23:00",
            "0001-01-01T00:00:00Z",
        )
        for number, at in enumerate((*times, *others)):
            self.server.append(f"r{number}", {**ended(), "meta": {"at": at}}, imported=True)
        self.server.append("live", {**ended(), "meta": {"at": seconds}})
        own = [stamp(0)] * len(times) + [e["at"] for e in self.server.feed()[len(times) :]]
        self.assertEqual(self.select("at", "runs"), [(at,) for at in own])

    def test_times_that_run_backwards_give_no_negative_duration(self):
        steps = (request(), intent("a"), done("tools"), attempt("a"), result("a"), ended())
        record(self.server, "r", *((-1000 * n, e) for n, e in enumerate(steps)))
        spans = [row.get("latency_ms", row.get("duration_ms")) for row in rows(self.server)]
        self.assertEqual(spans, [0, 0, 0])

    def test_history_without_times_has_no_durations(self):
        events = (*turn(intent("a")), attempt("a"), result("a", "unknown"), result("a"), ended())
        self.server.append("r", *events, imported=True)
        spans = [row[name] for row in rows(self.server) for name in row if name.endswith("_ms")]
        self.assertEqual(spans, [None] * 4)

    def test_a_turn_and_its_calls_keep_the_model_that_was_asked(self):
        first, second = (configured(agent={"model": model}) for model in "AB")
        self.server.append("r", first, request(), intent("a"), second, done("tools"))
        self.server.append("r", attempt("a"), result("a"), *turn("x"))
        self.assertEqual([row["model"] for row in rows(self.server)], ["A", "A", "B"])

    def test_a_leases_end_closes_the_turn_and_puts_calls_in_doubt(self):
        server = self.server
        server.resume("r")
        asked = (request(model="m"), intent("a", repeat="safe"), intent("b"))
        server.append("r", *asked, attempt("a"), attempt("b"), epoch=1)
        server.resume("r", take_over=True)
        server.append("r", attempt("a"), epoch=2)
        server.resume("r", take_over=True)
        server.append("r", attempt("a"), result("a", number=3), settled("b", "abandoned"), epoch=3)
        at = {e["seq"]: e["at"] for e in server.events("r")}
        self.assertEqual(
            self.select("seq turn model stop input cost_usd latency_ms", "turns"),
            [(7, 2, "m", "error", 0, None, ms_between(at[2], at[7]))],
        )
        self.assertEqual(
            self.select("seq call attempts", "doubts"), [(7, "a", 1), (7, "b", 1), (10, "a", 2)]
        )
        self.assertEqual(
            self.select("call outcome attempts duration_ms doubt_ms", "calls"),
            [
                ("a", "done", 3, ms_between(at[5], at[13]), ms_between(at[7], at[13])),
                ("b", "abandoned", 1, ms_between(at[6], at[14]), ms_between(at[7], at[14])),
            ],
        )

    def test_each_way_to_close_a_call_gives_one_row(self):
        server = self.server
        server.resume("r")
        server.append("r", intent("refused", approval=True), intent("rewound"), epoch=1)
        server.append("r", decision("refused", "refuse"), rewound(2))
        server.append("r", intent("first", once="x"), attempt("first"), result("first"), epoch=1)
        server.ask("r", 1, "second", once="x")
        server.append("r", intent("left"), intent("running"), attempt("running"), epoch=1)
        server.append("r", request(), ended("failed"), epoch=1)
        self.assertEqual(
            self.select("call outcome attempts turn model", "calls"),
            [
                ("refused", "cancelled", 0, None, None),
                ("rewound", "cancelled", 0, None, None),
                ("first", "done", 1, None, None),
                ("second", "done", 0, None, None),
                ("left", "cancelled", 0, None, None),
            ],
        )
        self.assertEqual(self.select("call", "doubts"), [("running",)])
        self.assertEqual(self.select("stop", "turns"), [("error",)])
        server.append("r", result("running"), epoch=1)
        self.assertEqual(self.select("call outcome", "calls")[5:], [("running", "done")])

    def test_a_turn_in_pieces_adds_up_to_the_runs_usage(self):
        self.server.append("r", request(model="m"), done(input=5, output=1), imported=True)
        self.server.append("r", request(continues=True), done(output=2), imported=True)
        self.assertEqual(
            self.select("turn model continues input output", "turns"),
            [(1, "m", False, 5, 1), (1, "m", True, 0, 2)],
        )
        self.assertEqual(self.server.view("r")["usage"]["output"], 3)

    def test_children_name_their_parents_and_each_token_counts_once(self):
        boss, child, grandchild = write_tree(self.server)
        life = dict(self.select("run life", "runs"))
        self.assertEqual(len(set(life.values())), 3)
        self.assertRegex(life[boss], "^[0-9a-f]{32}$")
        self.assertEqual(
            self.select("run parent parent_call parent_life root_life model cost_usd", "turns"),
            [
                (boss, None, None, None, life[boss], "gemini-c", 1),
                (child, boss, "job", life[boss], life[boss], "gemini-c", 2),
                (grandchild, child, "job", life[child], life[boss], "gemini-c", 4),
            ],
        )
        self.assertEqual(
            self.select("run outcome attempts child", "calls"),
            [(child, "failed", 1, grandchild), (boss, "done", 1, child)],
        )

    def test_a_fork_has_only_its_own_rows(self):
        write_history(self.server)
        # At this seq a turn and two calls are open.
        self.server.post(path_of("old", "fork"), run="midway", at=5).ok()
        (row,) = (row for row in rows(self.server) if row["run"] in ("fork", "midway"))
        self.assertEqual((row["model"], row["input"], row["parent"]), ("claude-a", 7, None))
        self.assertEqual(row["root_life"], row["life"])
        self.assertNotIn((row["life"],), self.select("life", "turns", "old"))

    def test_labels_are_as_they_were_and_rows_hold_no_content(self):
        server = self.server
        server.append("r", configured(labels={"v": "1"}), user("secret"))
        server.append("r", *turn("secret", intent("a", given="secret")))
        server.append("r", configured(labels={"v\ud800": "\udc00"}, agent={"model": "m\ud800"}))
        server.append("r", attempt("a"), result("a", content="secret", value="secret"))
        server.append("r", event("run.ended", outcome="completed", content="secret"))
        found = rows(server)
        replaced = {"v\ufffd": "\ufffd"}
        self.assertEqual([row["labels"] for row in found], [{"v": "1"}, replaced, replaced])
        self.assertEqual(found[-1]["model"], "m\ufffd")
        self.assertNotIn("secret", json.dumps(found))

    def test_rows_are_the_same_however_and_whenever_the_feed_is_read(self):
        server = self.serve()
        write_history(server)
        server.leave_in_doubt("late")
        whole = rows(server)
        counts = {"turns": 6, "calls": 8, "doubts": 3, "runs": 3}
        self.assertEqual(Counter(row["table"] for row in whole), counts)
        for row in whole:
            table = row["table"]
            self.assertCountEqual(row, f"{COMMON} {COLUMNS[table]} {MORE[table]}".split())
        self.assertNotIn("rows", server.get("/v1/events"))

        server.append("late", configured(labels={"a": "b"}), settled("a"), ended())
        server.restart("--reindex")
        for limit in (1, 2, 7, 1000):
            self.assertEqual(rows(server, limit=limit)[: len(whole)], whole)
        # Backwards, so that nothing which the server remembers of one page helps with the next.
        single = list(pages(server, limit=1))
        for before, page in reversed(list(pairwise(single))):
            self.assertEqual(next(pages(server, limit=1, cursor=before["cursor"])), page)
            (made_by,) = page["events"]
            for row in page["rows"]:
                self.assertEqual((row["run"], row["seq"]), (made_by["run"], made_by["seq"]))

    def test_a_page_of_one_type_has_the_rows_of_those_events(self):
        write_history(self.server)
        turns = [row for row in rows(self.server) if row["table"] == "turns"]
        self.assertEqual(rows(self.server, type="model.done"), turns)

    def test_an_erased_run_has_no_rows_and_its_successor_another_life(self):
        server = self.server
        server.append("r", configured(labels={"who": "Ada"}, agent={"model": "m"}), *turn("x"))
        (before,) = rows(server)
        server.erase("r")
        self.assertEqual(rows(server), [])
        server.append("r", *turn("y"), expect_version=0)
        (after,) = rows(server)
        self.assertNotEqual(after["life"], before["life"])
        self.assertEqual((after["labels"], after["model"]), ({}, None))

    def test_a_childs_rows_go_when_its_parent_is_erased(self):
        server = self.server
        server.append("r", intent("job"), epoch=server.resume("r")["epoch"])
        server.append(give_to_child(server, "r", "job", 1), *turn("x"))
        self.assertEqual(len(rows(server)), 1)
        server.erase("r")
        self.assertEqual(rows(server), [])
        server.append("r", user("again"), expect_version=0)
        self.assertEqual(rows(server), [])

    def test_a_tokens_prefix_applies(self):
        server = self.serve(TOKENS, data=":memory:")
        for run in ("hidden", OWN + "r"):
            server.using("writer").append(run, *turn("x"))
        self.assertEqual([row["run"] for row in rows(server.using("own"))], [OWN + "r"])

    def test_rows_come_only_with_a_json_page_of_the_feed(self):
        self.server.append("r", user("x"))
        for accept in ("text/event-stream", "application/x-flatbuffers"):
            reply = self.server.request("GET", "/v1/events?rows=true", headers={"Accept": accept})
            self.refused(reply, 400, "invalid", "rows")
        for target in ("/v1/events?rows=maybe", path_of("r", "events") + "?rows=true"):
            self.refused(self.server.request("GET", target), 400, "invalid", "rows")
