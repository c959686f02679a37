"""A fact keeps its source and its time, and a resume names the stale ones."""

import json

from harness import ended, event, path_of, turn, until, user
from shared_server import HOSTILE, SharedCase, fact

OLD, NEWER = "2020-01-01T00:00:00.000Z", "2021-01-01T00:00:00.000Z"


class FactTest(SharedCase):
    def test_many_facts_in_any_order_are_each_there_once(self):
        names = [f"{n * 37 % 300:03}" for n in range(300)]
        for value in ("old", "new"):
            self.add(*(fact(name, value) for name in names))
        for _ in range(2):
            facts = self.server.get(path_of(self.r, "facts"))["facts"]
            self.assertEqual(
                [(f["name"], f["value"]) for f in facts], [(n, "new") for n in sorted(names)]
            )
            self.server.restart()

    def facts(self, **query):
        return {f["name"]: f for f in self.server.get(path_of(self.r, "facts"), **query)["facts"]}

    def test_the_most_recently_verified_stands_and_those_that_differ_are_listed(self):
        self.add(
            fact("price", {"eur": 5, "vat": 1}, "shop", verified_at=NEWER),
            fact("price", {"vat": 1.0, "eur": 5}, "agrees", verified_at=OLD),
            fact("price", 6, "mail", verified_at="2021-01-01T01:00:00+02:00"),
        )
        price = self.facts()["price"]
        self.assertEqual((price["source"], price["verified_at"], price["seq"]), ("shop", NEWER, 1))
        self.assertEqual([(c["source"], c["value"]) for c in price["conflicts"]], [("mail", 6)])
        self.add(fact("price", 7, "mail"))
        price = self.facts()["price"]
        self.assertEqual(
            (price["value"], price["verified_at"]), (7, self.server.events(self.r)[3]["at"])
        )
        self.assertEqual({c["source"] for c in price["conflicts"]}, {"shop", "agrees"})
        self.assertEqual(self.facts(at=3)["price"]["source"], "shop")

    def test_of_two_in_one_batch_the_later_stands(self):
        self.add(fact("a", 1, "x"), fact("a", 2, "y"), fact("b", 1, "y"), fact("b", 2, "x"))
        self.assertEqual([f["value"] for f in self.facts().values()], [2, 2])

    def test_a_resume_names_the_stale_ones_until_they_are_recorded_again(self):
        self.add(
            fact("old", 1, verified_at=OLD, ttl_ms=1000),
            fact("for good", 1, verified_at=OLD),
            fact("fresh", 1, ttl_ms=10**12),
            fact("brief", 1, ttl_ms=30),
        )
        until(lambda: self.facts()["brief"]["stale"], "the fact to go stale")
        self.assertEqual(sorted(self.server.resume(self.r)["stale_facts"]), ["brief", "old"])
        self.assertEqual(self.server.view(self.r, at=4)["stale_facts"], ["old"])
        self.add(fact("old", 1, ttl_ms=600_000), fact("brief", 1, "other"))
        self.assertEqual(self.server.view(self.r)["stale_facts"], [])

    def test_compaction_leaves_them_and_they_are_no_messages(self):
        self.add(user("Go."), fact("a", 1), *turn("Yes."), *(event("x.n") for _ in range(200)))
        before = self.facts()
        self.add(event("compaction", through=3, summary="Short."), fact("b", 2))
        self.server.restart()
        self.assertEqual(
            (self.facts()["a"], self.texts(), self.next()), (before["a"], ["Short."], "idle")
        )

    def test_a_value_is_any_json(self):
        values = [False, 0, "", [], {}, 10**30, "\0\ud83d", None]
        self.add(*(fact(f"f{n}", value) for n, value in enumerate(values)))
        self.assertEqual(
            json.dumps([f["value"] for f in self.facts().values()]), json.dumps(values)
        )

    def test_a_mistake_is_named(self):
        for field, wrongs in {
            "name": (None, "", 7, "a\n", "x" * 257),
            "source": (None, "", {}),
            "verified_at": (
                *("yesterday", 5, "2020-13-01T00:00:00Z", "2020-01-01", "infinite-past"),
                "2999-01-01T00:00:00Z",
            ),
            "ttl_ms": (-1, "1", 1.5),
        }.items():
            for wrong in wrongs:
                with self.subTest(field, wrong=wrong):
                    mistaken = fact("a", 1)
                    mistaken["data"][field] = wrong
                    self.rejects([mistaken], 400, "invalid", field)
        self.refused(self.server.request("GET", path_of("none", "facts")), 404, "no_such_run")
        self.add(ended())
        self.rejects([fact("a", 1)], 409, "run_ended")

    def test_a_full_run_still_renews_its_facts(self):
        for part in range(10):
            self.add(*(fact(f"f{n}", n, f"s{part}") for n in range(1000)))
        self.rejects([fact("one more", 1)], 413, "too_large")
        self.add(fact("f1", "renewed", "s1"))
        self.assertEqual(len(self.facts()["f1"]["conflicts"]), 9)
        self.server.erase(self.r)

    def test_the_command(self):
        self.add(user("x"))
        self.assertTrue(self.says("facts", self.r))
        self.add(fact("plan", "gold", "bill", verified_at=OLD))
        self.add(fact("plan", HOSTILE, verified_at=NEWER, ttl_ms=1))
        shown = self.says("facts", self.r)
        self.harmless(shown)
        self.assertRegex(shown, "(?si)plan(?=.*crm)(?=.*stale)(?=.*gold)")
        self.assertIn("plan", self.says("show", self.r))
        self.assertEqual(
            self.gives("facts", self.r, "--at", 2)["facts"], [self.facts(at=2)["plan"]]
        )
        self.assertEqual(self.gives("facts", "none", status=1)["code"], "no_such_run")
