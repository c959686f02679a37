"""A cost is reported, estimated or unknown, and never 0 for the last."""

import json
import subprocess

from harness import PATIENCE, ROOT, Case, event, intent, path_of, printed, user
from shared_server import SharedCase, configured, rewound
from sink_support import rows

SONNET = "claude-sonnet-4-20250514"
# $0.45 at that model's prices.
USAGE = {"input": 100_000, "output": 10_000}


def asked(model, usage=USAGE, stop="end", **done):
    return [
        event("model.request", model=model),
        event("model.done", stop=stop, usage=usage, **done),
    ]


def money(sums):
    return sums["cost_usd"], sums["estimated_turns"], sums["unpriced_turns"]


class CostTest(SharedCase):
    def sums(self):
        """What the run's view and the statistics agree on."""
        seen = money(self.server.view(self.r)["usage"])
        self.assertEqual(money(self.server.get("/v1/stats", run=self.r)["total"]), seen)
        return seen

    def rows(self, *columns):
        own = (row for row in rows(self.server) if (row["run"], row["table"]) == (self.r, "turns"))
        return [tuple(row[name] for name in columns) for row in own]

    def test_each_way_to_a_cost(self):
        self.add(*asked(SONNET, {}, "error"))
        self.assertEqual(money(self.server.get("/v1/stats", run=self.r)["total"]), (None, 0, 0))
        self.add(*asked("home-made"), *asked(SONNET, None))
        self.assertEqual(self.sums(), (None, 0, 2))
        self.assertIn("Cost: unknown (2 turns with no price)", self.says("show", self.r))
        self.add(*asked(SONNET), *asked(SONNET, cost_usd=1), *asked(SONNET, cost_usd=0))
        self.assertEqual(self.sums(), (1.45, 1, 2))
        self.assertEqual(
            self.rows("cost_usd", "pricing"),
            [
                (None, None),
                *[(None, "unpriced")] * 2,
                (0.45, "estimated"),
                (1, "reported"),
                (0, "reported"),
            ],
        )
        self.assertIn("at least $1.4500", self.says("show", self.r))
        table = self.says("stats", "--by", "model", "--run", self.r)
        self.assertRegex(table, r"home-made .* unknown .*\ntotal .* 1\.4500\+ ")

    def test_the_model_that_answered_has_the_turn_and_its_calls(self):
        self.add(configured(agent={"model": SONNET}), *asked(None))
        request, done = asked("alias")
        done["data"]["model"] = SONNET
        self.add(request, intent("a"), done)
        self.assertEqual(self.sums(), (0.9, 2, 0))
        (row,) = self.server.get("/v1/stats", run=self.r, by="model")["rows"]
        self.assertEqual((row["model"], row["turns"], row["calls"]), (SONNET, 2, 1))

    def test_a_turn_in_pieces_is_priced_as_one(self):
        model = "claude-sonnet-4-5"
        self.add(*asked(model, None), imported=True)
        self.assertEqual(self.sums(), (None, 0, 1))
        for usage in ({"input": 300_000}, {"output": 100_000}, None):
            more = event("model.done", stop="end", usage=usage)
            self.add(event("model.request", continues=True), more, imported=True)
        # Both at the long-context price: $6 and $22.50 for a million.
        self.assertEqual(self.sums(), (4.05, 1, 0))

    def test_tokens_outside_a_turn(self):
        side = event("model.usage", model=SONNET, usage=USAGE, **{"for": "advisor"})
        request, done = asked("small", {"output": 1}, cost_usd=1)
        self.add(user("Go."), request, side, done, event("model.usage", usage={"input": 5}))
        self.assertEqual((self.sums(), len(self.texts())), ((1.45, 1, 1), 2))
        stats = self.server.get("/v1/stats", run=self.r, by="model")["rows"]
        self.assertEqual(
            [(row["model"], row["turns"], row["input"]) for row in stats],
            [(SONNET, 0, 100_000), ("small", 1, 5)],
        )
        self.assertEqual(
            self.rows("turn", "continues", "purpose"),
            [(None, True, "advisor"), (2, False, None), (None, True, None)],
        )
        self.rejects([event("model.usage", model="m")], 400, "invalid", "usage")
        self.server.resume(self.r)
        self.rejects([event("model.usage", usage={})], 409, "lease_held")

    def test_a_sessions_total_is_no_long_prompt(self):
        total = {"model": "claude-sonnet-4-5", "usage": {"input": 1_000_000}, "for": "session"}
        self.add(event("model.usage", **total))
        self.assertEqual(self.sums(), (3, 1, 0))

    def test_list_prices_bind_with_or_without_a_lease(self):
        self.add(configured(policy={"max_cost_usd": 0.5}), *asked(SONNET), user("More."))
        self.assertEqual(self.next(), "call_model")
        self.add(event("model.usage", usage=USAGE))
        self.rejects([event("model.request")], 409, "over_budget", "cost")
        epoch = self.server.resume(self.r)["epoch"]
        self.rejects([event("model.request")], 409, "over_budget", "cost", epoch=epoch)

    def test_an_unknown_cost_stops_the_run_until_someone_allows_it(self):
        for turns, unknown in enumerate((asked("home-made"), asked(SONNET, None))):
            self.r += "+"
            epoch = self.server.resume(self.r)["epoch"]
            self.add(configured(policy={"max_cost_usd": 9}))
            self.add(*asked(SONNET, {}, "error"), *unknown, user("More."), epoch=epoch)
            way_on = '"max_unpriced_turns":1'
            self.rejects([event("model.request")], 409, "over_budget", way_on, epoch=epoch)
            self.assertIn(way_on, self.says("show", self.r), turns)
            self.add(rewound(2), user("Again."))
            self.assertEqual(self.next(), "over_budget")
            allowed = configured(policy={"max_cost_usd": 9, "max_unpriced_turns": 1})
            self.refused(self.writer.try_append(self.r, allowed), 403, "forbidden", "approve")
            self.approver.append(self.r, allowed)
            self.add(*asked(SONNET), *asked("home-made"), user("More."), epoch=epoch)
            self.assertEqual(self.next(), "over_budget")

    def test_a_childs_unknown_cost_stops_its_family(self):
        self.add(configured(policy={"max_cost_usd": 9}))
        child, sibling = self.delegate(self.r), self.delegate(self.r, "other")
        self.server.append(child, *asked("home-made"))
        self.assertIn("an ancestor's budget", self.server.view(sibling)["over_budget"])
        self.assertEqual(money(self.server.view(self.r)["usage_total"]), (None, 0, 1))


class ConfiguredTest(Case):
    def test_a_stored_price_stays_and_a_missing_one_is_filled_in(self):
        server = self.serve(f"[prices.{SONNET}]\ninput = 10\noutput = 100\n")
        server.append("listed", *asked(SONNET))
        server.append("own", *asked("llama-9b", USAGE | {"cache_read": 1_000_000}))

        def costs():
            stats = server.get("/v1/stats", by="run")["rows"]
            self.assertEqual([r["cost_usd"] for r in rows(server)], [r["cost_usd"] for r in stats])
            return [money(row) for row in stats]

        self.assertEqual(costs(), [(2, 1, 0), (None, 0, 1)])
        prices = "".join(
            f'[prices."{name}"]\ninput = {rate}\noutput = {rate}\n'
            for name, rate in (("llama-*", 1), ("l*", 7), ("llama-9b-x", 7))
        )
        self.assertIn("reloaded the", server.reload(prices))
        for _ in ("as it runs", "rebuilt"):
            self.assertEqual(costs(), [(2, 1, 0), (1.11, 1, 0)])
            self.assertEqual(money(server.view("own")["usage"]), (None, 0, 1))
            self.assertEqual(server.view("listed")["usage"]["cost_usd"], 2)
            server.restart("--reindex")
        server.append("own", *asked("llama-9b"))
        self.assertEqual(money(server.view("own")["usage"]), (0.11, 1, 1))

    def test_a_reload_keeps_what_a_piece_of_a_turn_has_reported(self):
        server = self.serve()
        more = event("model.request", continues=True), event("model.done", stop="end", usage=USAGE)
        server.append("r", *asked("home-made", cost_usd=1), *more)
        for prices in ("", "[prices.other]\ninput = 1\noutput = 1\n"):
            server.reload(prices)
            self.assertEqual(money(server.get("/v1/stats")["total"]), (1, 0, 1))

    def test_a_wrong_price_is_named(self):
        server = self.serve()
        for table, named in (
            ("input = 1", "output is required"),
            ("input = -1\noutput = 1", "input must be"),
            ("input = nan\noutput = 1", "input must be"),
            ("input = 1\noutput = '1'", "output must be"),
            ("input = 1\noutput = 1\ncached = 1", "cached is an unknown key"),
        ):
            self.assertIn(named, server.reload(f"[prices.m]\n{table}\n"))


class EarlierReleaseTest(Case):
    def test_its_turns_bind_as_they_did_and_are_estimated_in_statistics(self):
        """The run has a budget of a cent, a turn with no usage, and one for each of two models."""
        server = self.serve()
        printed(server.cli("import", ROOT / "tests/stores/before-prices.jsonl", "--json"))
        view = server.view("old")
        self.assertEqual(
            (view["cursor"]["next"], money(view["usage"])), ("call_model", (None, 0, 2))
        )
        self.assertEqual(money(server.get("/v1/stats")["total"]), (0.45, 1, 2))
        self.assertEqual([row["cost_usd"] for row in rows(server)], [None, 0.45, None])


class ListTest(Case):
    def test_estimates_agree_with_the_lists_own_calculator(self):
        subprocess.run([ROOT / "prices/build", self.scratch()], timeout=5 * PATIENCE, check=True)
        script = ROOT / "tests/support/list_prices.mjs"
        cases = json.loads(subprocess.check_output(["node", script], timeout=PATIENCE))
        self.assertGreater(len({case["model"].lower() for case in cases if case["cost_usd"]}), 500)
        server = self.serve("search = false", data=":memory:")
        wrong = []
        for first in range(0, len(cases), 500):
            some = cases[first : first + 500]
            events = [
                event("model.usage", model=case["model"], usage=case["usage"])
                | {"meta": {"at": case["at"]}}
                for case in some
            ]
            server.append(str(first), *events, imported=True)
            stored = server.get(path_of(str(first), "export"), limit=1000)["events"]
            for case, line in zip(some, stored, strict=True):
                ours, theirs = json.loads(line["decided"])["cost_usd"], case["cost_usd"]
                if ours != theirs and (None in (ours, theirs) or abs(ours - theirs) > 1e-9):
                    wrong.append((ours, case))
        self.assertEqual(wrong[:5], [], f"{len(wrong)} of {len(cases)}")
