"""Statistics count each turn and call once, under the right keys."""

import random
from collections import Counter, defaultdict

from harness import attempt, event, intent, path_of, result, settled, turn, user
from shared_server import HOSTILE, OWN, SharedCase, configured, decision, did, rewound, spent

TOKENS = ("input", "output", "cache_read", "cache_write")
SUMS = (
    "turns",
    *TOKENS,
    "cost_usd",
    "estimated_turns",
    "unpriced_turns",
    "calls",
    "failures",
    "doubts",
)


def sums(**given):
    return dict.fromkeys(SUMS, 0) | given


def asked(model, *intents, cost_usd=0, **usage):
    """A whole turn of `model`."""
    done = event("model.done", stop="tools" if intents else "end", usage=usage, cost_usd=cost_usd)
    return [event("model.request", model=model), *intents, done]


def dated(at, *events):
    return [{**e, "meta": {"at": at}} for e in events]


class StatsTest(SharedCase):
    def stats(self, client=None, **query):
        reply = (client or self.server).get("/v1/stats", **{"prefix": self.r, **query})
        self.assertEqual((reply["lag"], reply["more"]), (0, False))
        return reply

    def column(self, name, by, **query):
        """One sum for each value of one key, in the reply's order."""
        key = by.split(":")[0]
        return [(row[key], row[name]) for row in self.stats(by=by, **query)["rows"]]

    def test_nothing_sums_to_zero(self):
        self.add(user("Hello."))
        self.assertEqual(self.stats(), {"rows": [], "total": sums(), "more": False, "lag": 0})

    def test_each_row_is_what_its_keys_select(self):
        self.add(
            configured(labels={"team": "a"}),
            *asked("big", intent("a", "get"), intent("b", "put"), cost_usd=0.25),
            *(*did("a", "failed"), *did("b"), intent("c", "put", 1), *did("c", "unknown")),
        )
        self.server.append(self.r + "2", *asked("small", intent("a", "get")), *did("a"))
        for by, name in [
            ("model", "model"),
            ("tool", "tool"),
            ("label", "label"),
            ("label:team", "label"),
        ]:
            for row in self.stats(by=by)["rows"]:
                key = row.pop(name)
                picked = {name: by.removeprefix(name)[1:] + ":" + key if ":" in by and key else key}
                picked = picked if key else {"without": by}
                self.assertEqual(self.stats(by="run", **picked)["total"], row, picked)
                calls = self.server.get("/v1/calls", prefix=self.r, count="true", limit=1, **picked)
                self.assertEqual(calls["total"], row["calls"], picked)

        def found(**query):
            page = self.server.get("/v1/calls", run=self.r, **query)
            return [call["call"] for call in page["calls"]], page["cursor"]

        self.assertEqual(found(doubted="true"), (["c"], None))
        first, cursor = found(order="earliest", limit=2)
        self.assertEqual(first + found(order="earliest", cursor=cursor)[0], ["a", "b", "c"])
        for order, leader in [("calls", self.r), ("failures", self.r), ("started", self.r + "2")]:
            self.assertEqual(
                self.server.get("/v1/runs", prefix=self.r, order=order)["runs"][0]["run"], leader
            )
        self.refused(
            self.server.request("GET", "/v1/stats?without=tool"), 400, "invalid", "without"
        )
        self.refused(
            self.server.request("GET", "/v1/calls?count=true&target=x"), 400, "invalid", "count"
        )

    def test_each_sum_by_day_model_and_tool(self):
        usage = {"input": 1, "output": 20, "cache_read": 300, "cache_write": 2**32}
        self.add(
            *asked("big", intent("a", "get"), intent("b", "put"), cost_usd=0.25, **usage),
            *(*did("a"), *did("b", "failed"), intent("c", "put", 1), *did("c", "unknown")),
        )
        total = sums(turns=1, cost_usd=0.25, calls=3, failures=1, doubts=1, **usage)
        day = self.server.events(self.r)[0]["at"][:10]
        self.assertEqual(self.stats()["rows"], [{"day": day, **total}])
        self.assertEqual(self.stats(by="model")["total"], total)
        self.assertEqual(dict(self.column("calls", "model")), {"big": 2, None: 1})
        self.assertEqual(
            self.stats(by="tool")["rows"],
            [
                {"tool": "get", **sums(calls=1)},
                {"tool": "put", **sums(calls=2, failures=1, doubts=1)},
            ],
        )
        self.assertEqual(self.stats(by="run,tool"), self.stats(by=["run", "tool"]))

    def test_the_model_is_the_requests_else_the_agents(self):
        self.add(*spent(input=1), configured(agent={"model": "usual"}), *spent(input=2))
        self.add(*asked("special", input=4), *spent(input=8))
        self.assertEqual(dict(self.column("input", "model")), {None: 1, "special": 4, "usual": 10})

    def test_a_doubt_counts_once_and_stays_when_it_is_settled(self):
        epoch = self.server.resume(self.r)["epoch"]
        self.add(intent("a", repeat="safe"), attempt("a"), epoch=epoch)
        self.assertEqual(self.stats()["total"], sums(calls=1))
        epoch = self.server.resume(self.r, take_over=True)["epoch"]
        self.assertEqual(self.stats()["total"], sums(calls=1, doubts=1))
        self.add(attempt("a"), epoch=epoch)
        self.server.release(self.r, epoch)
        self.add(settled("a", "failed", 2))
        self.assertEqual(self.stats()["total"], sums(calls=1, doubts=1, failures=1))
        self.add(result("a"), epoch=1)
        self.assertEqual(self.state("a"), "done")
        self.assertEqual(self.stats()["total"], sums(calls=1, doubts=1))

    def test_a_refused_call_is_no_failure_and_a_resend_adds_nothing(self):
        events = [*spent(1), intent("a", approval=True), decision("a", "refuse")]
        self.add(*events)
        self.add(*events)
        self.assertEqual(self.stats()["total"], sums(turns=1, cost_usd=1, calls=1))

    def test_a_turn_in_pieces_is_one_turn(self):
        self.add(*spent(output=1), imported=True)
        self.add(event("model.request", continues=True), *spent(output=2)[1:], imported=True)
        self.assertEqual(self.stats()["total"], sums(turns=1, output=3))

    def test_forks_children_and_rewinds_count_once(self):
        self.add(user("Go."), *spent(1), intent("a"), *did("a", "failed"), *spent(2))
        self.server.post(path_of(self.r, "fork"), run=self.r + "~fork").ok()
        self.server.append(self.r + "~fork", *spent(4))
        self.add(rewound(1))
        child = self.delegate(self.r)
        self.server.append(child, *spent(8), event("run.ended", outcome="completed"))
        self.assertEqual(
            self.column("cost_usd", "run"), [(self.r, 3), (child, 8), (self.r + "~fork", 4)]
        )
        self.assertEqual(self.stats()["total"], sums(turns=4, cost_usd=15, calls=2, failures=1))
        self.assertEqual(self.stats(run=self.r)["total"]["cost_usd"], 3)

    def test_imported_history_counts_at_its_own_time(self):
        self.add(
            *dated("2020-02-29T23:59:59.999Z", *asked("m", intent("a"), input=1)),
            *dated("2020-03-01T00:00:00Z", *did("a", "failed"), *spent(input=2)),
            *dated("2020-03-01T23:30:00-01:00", *spent(input=4)),
            imported=True,
        )
        days = [("2020-02-29", 1), ("2020-03-01", 2), ("2020-03-02", 4)]
        self.assertEqual(self.column("input", "day"), days)
        self.assertEqual([n for _, n in self.column("failures", "day")], [1, 0, 0])
        self.assertEqual(self.column("input", "day", since="2020-03-01"), days[1:])
        self.assertEqual(self.column("input", "day", until="2020-03-01"), days[:1])
        self.assertEqual(self.stats(until="2020-03-02T00:30:00Z")["total"]["input"], 3)

    def test_labels_are_the_latest_and_the_total_counts_a_run_once(self):
        self.add(configured(labels={"team": "old"}), *spent(1))
        self.add(configured(labels={"team": "a:b", "env": "live"}))
        self.server.append(self.r + "2", configured(labels={"env": "live"}), *spent(2))
        self.assertEqual(self.column("cost_usd", "label"), [("env:live", 3), ("team:a:b", 1)])
        self.assertEqual(self.stats(by="label")["total"]["cost_usd"], 3)
        self.assertEqual(dict(self.column("cost_usd", "label:team")), {"a:b": 1, None: 2})
        for label, cost in (("team:a:b", 1), ("team:old", 0), (["env:live", "team:a:b"], 1)):
            self.assertEqual(self.stats(label=label)["total"]["cost_usd"], cost, label)

    def test_a_labels_name_is_text(self):
        name = 'it\'s "$.x"); --%'
        self.add(configured(labels={name: "v"}), *spent(1))
        self.assertEqual(self.column("turns", f"label:{name}", label=f"{name}:v"), [("v", 1)])

    def test_a_key_comes_back_as_it_was_sent(self):
        odd = "a\x00b \ud800 é"
        self.add(configured(labels={"k": odd}), *asked(odd))
        self.assertEqual(self.column("turns", "label:k"), [(odd, 1)])
        self.assertEqual(self.column("turns", "model"), [(odd, 1)])

    def test_the_largest_counts_do_not_break_the_sums(self):
        for _ in range(3):
            self.add(*spent(1e9, input=2**32))
        total = self.stats()["total"]
        self.assertEqual((total["input"], total["cost_usd"]), (3 * 2**32, 3e9))
        self.server.erase(self.r)

    def test_a_tokens_prefix_holds(self):
        for run, cost in ((OWN + self.r, 1), ("own" + self.r, 2), (self.r, 4)):
            self.server.append(run, configured(labels={"of": self.r}), *spent(cost))
        for query in ({}, {"prefix": "o"}):
            reply = self.own.get("/v1/stats", by="run", label=f"of:{self.r}", **query)
            self.assertEqual([row["run"] for row in reply["rows"]], [OWN + self.r])
            self.assertEqual(reply["total"], sums(turns=1, cost_usd=1))
        self.assertEqual(self.stats(self.own)["total"], sums())
        self.assertEqual(self.own.get("/v1/stats", run=self.r)["total"], sums())

    def test_past_10000_rows_it_says_so_and_the_total_is_whole(self):
        labels = {f"n{n}": "v" for n in range(1000)}
        turns = [e for n in range(11) for e in asked(f"m{n}")]
        self.add(configured(labels=labels), *turns)
        reply = self.server.get("/v1/stats", run=self.r, by="model,label")
        self.assertEqual((len(reply["rows"]), reply["more"]), (10_000, True))
        self.assertEqual(reply["total"]["turns"], 11)

    def test_a_wrong_parameter_is_named(self):
        for query in ("by=week", "by=label,label:a", "by=day,", "label=a", "since=1", "q=x"):
            reply = self.server.request("GET", f"/v1/stats?{query}")
            self.refused(reply, 400, "invalid", query.split("=")[0])

    def test_it_agrees_with_plain_sums(self):
        dice, facts = random.Random(8), []
        for n in range(120):
            keys = {
                "run": self.r + dice.choice("abc"),
                "day": f"2021-05-0{dice.randint(1, 4)}",
                "model": dice.choice(["m1", "m2", "é"]),
            }
            usage = {name: dice.randrange(1000) for name in TOKENS}
            usage["cost_usd"] = dice.randrange(64) / 64
            tool, outcome = dice.choice(["get", "put"]), dice.choice(["done", "failed", "unknown"])
            events = [*asked(keys["model"], intent(f"c{n}", tool), **usage), *did(f"c{n}", outcome)]
            events += [settled(f"c{n}")] if outcome == "unknown" else []
            at = f"{keys['day']}T{dice.randrange(24):02}:00:00Z"
            self.server.append(keys["run"], *dated(at, *events), imported=True)
            call = {"calls": 1, "failures": outcome == "failed", "doubts": outcome == "unknown"}
            facts += [(keys, {"turns": 1, **usage}), (keys | {"tool": tool}, call)]
        for by in (["day"], ["model", "day"], ["run", "tool"], ["day", "model", "tool", "run"]):
            groups = defaultdict(Counter)
            for keys, amounts in facts:
                if set(by) <= set(keys):
                    groups[tuple(keys[name] for name in by)].update(amounts)
            wanted = [dict(zip(by, k, strict=True)) | sums(**v) for k, v in sorted(groups.items())]
            self.assertEqual(self.stats(by=",".join(by))["rows"], wanted, by)

    def test_the_command(self):
        self.add(configured(labels={"team": HOSTILE}), *asked("big", cost_usd=1.5, input=77))
        self.add(*turn("Done."))
        flags = ("--by", "day,model", "--prefix", self.r)
        self.assertEqual(self.gives("stats", *flags), self.stats(by="day,model"))
        self.assertRegex(self.says("stats", *flags), r"\d{4}-\d\d-\d\d +big .*\b77\b.*1\.5")
        self.harmless(self.says("stats", "--by", "label", "--run", self.r))
        for flag in ("--since=2999-01-01", "--until=2001-01-01", "--label=team:none"):
            self.assertEqual(self.gives("stats", *flags, flag)["total"], sums(), flag)
        self.assertIn("week", self.server.cli("stats", "--by", "week").stderr)
