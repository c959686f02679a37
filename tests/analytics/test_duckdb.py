"""The SQL of docs/how-to/analytics.md, run as it is printed on what the files sink wrote."""

import contextlib
import json
import re
from datetime import date, datetime

import duckdb
from harness import ROOT, Case, attempt, ended, intent, printed, result, settled, turn, user
from sink_support import (
    TABLES,
    append_odd,
    done,
    ms_between,
    record,
    request,
    rows,
    stamp,
    write_history,
)

PAGE = (ROOT / "docs/how-to/analytics.md").read_text(encoding="utf-8")
QUERIES = dict(re.findall(r"^## ([^\n]*)\n.*?^```sql\n(.*?)^```$", PAGE, re.MULTILINE | re.DOTALL))
OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
FIRST, SECOND = date(2024, 3, 1), date(2024, 3, 2)


def moment(ms):
    return datetime.fromisoformat(stamp(ms).removesuffix("Z"))


class DuckTest(Case):
    def setUp(self):
        self.server = self.serve(data=":memory:")
        self.dir = self.scratch()
        self.enterContext(contextlib.chdir(self.dir))
        self.duck = self.enterContext(duckdb.connect(config=OFFLINE))
        self.duck.execute("SET TimeZone = 'Asia/Tokyo'")

    def sink(self, *flags):
        printed(self.server.cli("sink", "files", "--dir", self.dir, "--once", "--json", *flags))

    def ask(self, title):
        return self.duck.execute(QUERIES[title]).fetchall()

    def fill(self):
        """A store whose files are of all three kinds. Returns the ids of the tree's runs."""
        tree = write_history(self.server)
        self.sink("--compress", "gz")
        self.ask("The views")
        record(
            self.server,
            "second",
            *((0, e) for e in (request(model="claude-a"), intent("a", "grep"), intent("b", "pay"))),
            (10, done("tools", 0.0625, input=1, output=2)),
            *((20, request(continues=True)), (30, done("tools", output=4))),
            *((100, attempt("a")), (300, result("a", "failed"))),
            *((400, attempt("b")), (500, result("b", "unknown")), (600, settled("b", "not_done"))),
            *((700, attempt("b")), (800, result("b", "unknown", 2))),
            (900, settled("b", "abandoned", 2)),
        )
        self.sink("--compress", "zst")
        append_odd(self.server, "odd")
        self.sink()
        return tree

    def test_each_query_gives_the_known_answer(self):
        boss, child, _ = self.fill()
        self.server.leave_in_doubt("live", "c", "mail")
        self.server.append("live", settled("c"))
        self.sink()
        *_, fell, closed = (e["at"] for e in self.server.events("live"))
        since = datetime.fromisoformat(fell.removesuffix("Z"))
        today = date.fromisoformat(self.server.events(boss)[0]["at"][:10])
        job = {
            row["run"]: row["duration_ms"] for row in rows(self.server) if row.get("call") == "job"
        }
        known = {
            "Cost by day and model": [
                (FIRST, "claude-a", 2, 101, 16, 1000, 50, 0.5625, 0, 1),
                (SECOND, "gpt-b", 1, 200, 20, 0, 0, 0.25, 0, 0),
                (today, "claude-a", 1, 7, 3, 0, 0, 0.125, 0, 0),
                (today, "gemini-c", 3, 111, 3, 0, 0, 7, 0, 0),
            ],
            "Cost of a run with its children": [
                (boss, 3, 7, 0),
                ("old", 1, 0.75, 0),
                ("fork", 1, 0.125, 0),
                ("second", 1, 0.0625, 1),
                ("live", 1, None, 0),
            ],
            "Files that were edited": [],
            "Slowest tools": sorted(
                [
                    ("grep", 3, 200, 3000, 3000),
                    ("fetch", 1, 500, 500, 500),
                    ("pay", 2, 1300, 2100, 2100),
                    ("agent", 2, (job[boss] + job[child]) / 2, job[boss], job[boss]),
                ],
                key=lambda row: (-row[3], row[0]),
            ),
            "Failure rates": [
                ("fetch", 1, 1, 1),
                ("agent", 2, 1, 0.5),
                ("grep", 3, 1, 0.333),
                ("mail", 1, 0, 0),
                ("pay", 1, 0, 0),
            ],
            "Doubts": [
                ("old", "open", "mail", moment(9500), "open", None),
                ("second", "b", "pay", moment(500), "abandoned", 500),
                ("old", "late", "pay", moment(7200), "done", 2100),
                ("live", "c", "mail", since, "done", ms_between(fell, closed)),
            ],
        }
        for title, answer in known.items():
            with self.subTest(title):
                self.assertEqual(self.ask(title), answer)
        self.assertEqual(list(QUERIES), ["The views", *known, "The events", "A copy to Parquet"])
        self.assertEqual(len(QUERIES), PAGE.count("```sql"))

    def test_the_answers_agree_with_the_servers_statistics(self):
        self.fill()
        for model in ("claude-sonnet-4-0", "home-made"):
            self.server.append(
                model, request(model=model), done(), request(continues=True), done(input=1000)
            )
        self.sink()
        columns = "day model turns input output cache_read cache_write cost_usd"
        columns += " estimated_turns unpriced_turns"
        stats = self.server.get("/v1/stats", by="day,model")["rows"]
        self.assertEqual(
            [(str(day), *rest) for day, *rest in self.ask("Cost by day and model")],
            [tuple(row[name] for name in columns.split()) for row in stats if row["turns"]],
        )
        failures = {tool: count for tool, _, count, _ in self.ask("Failure rates")}
        doubted = [tool for _, _, tool, *_ in self.ask("Doubts")]
        stats = self.server.get("/v1/stats", by="tool")["rows"]
        self.assertEqual(
            {row["tool"]: (row["failures"], row["doubts"]) for row in stats},
            {tool: (failures.get(tool, 0), doubted.count(tool)) for tool in [*failures, *doubted]},
        )

    def test_each_file_of_a_patch_is_counted(self):
        patch = "*** Begin Patch\n*** Add File: a\n*** Delete File: b\n*** End Patch"
        for call, tool, given in (("p", "apply_patch", patch), ("e", "Edit", {"file_path": "a"})):
            self.server.append("r", intent(call, tool, given), attempt(call), result(call))
        self.sink()
        self.ask("The views")
        self.assertEqual(self.ask("Files that were edited"), [("a", 2, 1), ("b", 1, 1)])

    def test_parquet_holds_every_event_and_row(self):
        self.fill()
        self.server.append("pair", user("\U0001f600\udc00" + "x" * 3_000_000))
        self.server.append("large", user("y" * 16_000_000))
        self.sink("--compress", "zst")
        feed = self.server.feed()
        types = [e["type"] for e in feed]
        self.assertEqual(dict(self.ask("The events")), {t: types.count(t) for t in types})
        self.ask("A copy to Parquet")
        copied = self.duck.sql("SELECT run, seq, hash, data FROM 'events.parquet'").fetchall()
        self.assertCountEqual(
            [row[:3] for row in copied], [(e["run"], e["seq"], e["hash"]) for e in feed]
        )
        data = {run: json.loads(text) for run, _, _, text in copied}
        self.assertEqual(data["odd"]["text"], "\0 \ufffd é \n \\ud800")
        self.assertEqual(data["pair"]["content"][:3], "\U0001f600\ufffdx")
        counts = [self.duck.sql(f"SELECT count(*) FROM '{t}.parquet'").fetchone() for t in TABLES]
        self.assertEqual(counts, [(8,), (9,), (4,), (3,)])
        red = "SELECT sum(cost_usd) FROM 'turns.parquet' WHERE labels['team'] = 'red'"
        self.assertEqual(self.duck.sql(red).fetchone(), (0.75,))

    def test_tables_with_no_files_and_columns_with_no_values(self):
        self.server.append("r", *turn("x"))
        self.sink()
        answers = {title: self.ask(title) for title in QUERIES}
        self.assertEqual([row[1:3] for row in answers["Cost by day and model"]], [(None, 1)])
        for title in ("Slowest tools", "Failure rates", "Doubts"):
            self.assertEqual(answers[title], [])

    def test_a_run_is_told_from_an_erased_one_of_its_id(self):
        for outcome in ("failed", "done"):
            call = f"a-{outcome}"  # A new run may not begin with the erased one's first event.
            events = (intent(call), attempt(call), result(call, outcome), ended())
            self.server.append("r", *events, expect_version=0)
            self.sink()
            self.server.erase("r")
        self.ask("The views")
        self.assertEqual(self.ask("Failure rates"), [("send", 2, 1, 0.5)])
