"""Runs that an earlier release imported. The fixture has files, and what it made of them."""

import json
from collections import defaultdict
from pathlib import Path

from harness import event, make_token, path_of
from histories import ImportCase, spoke

FILES, RUNS = defaultdict(list), defaultdict(list)
for line in Path(__file__).with_name("released_imports.jsonl").read_text("utf-8").splitlines():
    row = json.loads(line)
    if "file" in row:
        FILES[row["file"]].append(row["record"])
    else:
        RUNS[row["run"]].append(row["event"])
PARENT = "rollout-1-p.jsonl"
GROWN = [*FILES[PARENT], spoke("user", "More.")]


class Upgrade(ImportCase):
    def setUp(self):
        super().setUp()
        self.fill()
        for name, records in FILES.items():
            self.save(records, name)

    def fill(self):
        for run, events in RUNS.items():
            self.server.append(run, *events, imported=True)

    def assert_whole(self, *runs):
        self.assertCountEqual(self.server.run_ids(), [*RUNS, *runs])
        ids = [stored["id"] for stored in self.server.events("codex-p")]
        self.assertEqual(ids[: len(RUNS["codex-p"])], [e["id"] for e in RUNS["codex-p"]])

    def test_a_plain_import_leaves_them_whole(self):
        before = self.server.feed()
        self.assertCountEqual(self.bring_folder()["outdated"], RUNS)
        self.save(GROWN, PARENT)
        (failed,) = self.bring_folder(status=1)["failed"]
        self.assertIn("import --upgrade", failed["detail"])
        self.assertEqual(self.server.feed(), before)

    def test_they_become_what_a_new_import_gives(self):
        self.save(GROWN, PARENT)
        self.assertEqual(self.total("output", "calls"), [10, 3])
        self.assertCountEqual(self.bring_folder("--upgrade")["upgraded"], RUNS)
        self.assertEqual(
            (self.total("output", "calls"), self.states("codex-p")), ([6, 2], ["failed"])
        )
        again = self.bring_folder("--upgrade")
        self.assertEqual((again["events"], again["upgraded"], again["outdated"]), (0, [], []))
        upgraded = {run: self.outcome(run) for run in self.server.run_ids()}
        self.server.restart()
        self.assertEqual({run: self.outcome(run) for run in self.bring_folder()["runs"]}, upgraded)

    def test_one_that_holds_more_than_its_file_stays(self):
        records = FILES[PARENT]
        for kept, status in (
            (records[:-1], 0),
            (records[:5] + records[6:], 1),
            (GROWN[:1] + GROWN[2:], 1),
        ):
            self.save(kept, PARENT)
            self.assertNotIn("codex-p", self.bring_folder("--upgrade", status=status)["upgraded"])
            self.assert_whole()

    def test_one_with_a_note_or_a_fork_stays(self):
        self.server.append("codex-f", event("x.note"))
        self.server.post(path_of("codex-p", "fork"), run="mine")
        self.assertEqual(self.bring_folder("--upgrade")["outdated"], ["codex-f", "codex-p"])
        self.assert_whole("mine")

    def test_one_that_was_killed_is_finished_but_an_erased_run_stays_so(self):
        self.server.erase("codex-p", "replaced by `oncelog import --upgrade`")
        self.server.erase("codex-f")
        self.bring_folder("--upgrade")
        self.assertCountEqual(self.server.run_ids(), RUNS.keys() - {"codex-f"})

    def test_it_needs_the_right_to_erase(self):
        token, config = make_token("writer", "read,write")
        self.server = self.serve(config)
        self.server.token = token
        self.fill()
        self.assertIn("admin", self.bring_folder("--upgrade", status=1)["failed"][0]["detail"])
        self.assert_whole()
