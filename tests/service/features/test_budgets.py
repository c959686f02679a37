"""Spending has a stop, which children and forks share."""

import json

from harness import (
    Case,
    attempt,
    ended,
    event,
    intent,
    path_of,
    result,
    user,
)
from shared_server import (
    SharedCase,
    at_once,
    closed,
    configured,
    did,
    rewound,
    spent,
    task,
)


class BudgetTest(SharedCase):
    def stopped(self, run=None):
        """Whether a model request under a lease is refused for the budget."""
        run = run or self.r
        epoch = self.server.resume(run, take_over=True)["epoch"]
        reply = self.server.try_append(run, *spent(), epoch=epoch)
        return reply.status != 200 and bool(self.refused(reply, 409, "over_budget"))

    def test_each_budget_stops_at_its_figure_until_it_is_raised(self):
        counts = {"input": 1, "output": 1, "cache_read": 1, "cache_write": 1}
        for name, limit, spend in (
            ("max_tokens", 8, lambda _: spent(**counts)),
            ("max_cost_usd", 0.5, lambda _: spent(0.25)),
            ("max_cost_per_task_usd", 0.5, lambda _: spent(0.25)),
            ("max_steps", 2, lambda call: [intent(call), *did(call, "failed")]),
        ):
            with self.subTest(name):
                self.r += "+"
                self.add(configured(policy={name: limit}), *spend("a"))
                self.assertFalse(self.stopped())
                self.add(*spend("b"), epoch=1)
                self.assertTrue(self.stopped())
                self.assertEqual(self.next(), "idle")
                self.add(user("More."))
                self.assertEqual(self.next(), "over_budget")
                self.approver.append(self.r, configured(policy={name: limit * 2}))
                self.assertEqual((self.next(), self.stopped()), ("call_model", False))

    def test_a_large_family_is_counted_as_its_runs_spend_end_and_are_erased(self):
        def child(name, tokens, *more):
            run = self.delegate(self.r, name, epoch=1)
            self.server.append(run, *spent(input=tokens), *more)
            return run

        def is_spent():
            return "over_budget" in self.server.view(self.r)

        self.add(configured(policy={"max_tokens": 50}))
        self.server.resume(self.r)
        first, *_ = [child(f"k{n}", 1, ended()) for n in range(45)]
        going = child("going", 2)
        self.assertFalse(is_spent())
        self.server.append(going, *spent(input=2), ended())
        self.assertFalse(is_spent())
        fork = self.server.post(path_of(self.r, "fork"), run=self.r + "-fork").ok()["run"]
        self.server.append(fork, *spent(input=1), ended())
        self.assertTrue(is_spent())
        self.server.erase(first)
        self.assertFalse(is_spent())
        child("last", 1, ended())
        self.assertTrue(is_spent())

    def test_ten_dimes_are_a_dollar(self):
        self.add(
            configured(policy={"max_cost_usd": 1}), *(e for _ in range(10) for e in spent(0.1))
        )
        self.assertTrue(self.stopped())

    def test_a_completed_task_earns_more(self):
        self.add(configured(policy={"max_cost_per_task_usd": 1}), task("a"), task("b"), *spent(1.5))
        self.add(closed("a", "dropped"))
        self.assertTrue(self.stopped())
        self.add(closed("b"))
        self.assertFalse(self.stopped())

    def test_results_and_records_are_accepted_but_nothing_starts(self):
        server, r = self.server, self.r
        self.add(configured(policy={"max_steps": 1}), intent("a"), intent("b", given=1))
        epoch = server.resume(r)["epoch"]
        self.rejects([attempt("a"), attempt("b")], 409, "over_budget", epoch=epoch)
        version = self.add(attempt("a"), epoch=epoch)
        self.assertEqual(self.next(), "over_budget")
        ask = {"epoch": epoch, "id": "c", "attempt_id": "c1", "tool": "send", "input": 2}
        self.refused(server.post(path_of(r, "calls"), **ask), 409, "over_budget")
        reply = server.post(path_of(r, "calls", "b", "child"), epoch=epoch, content="x")
        self.refused(reply, 409, "over_budget")
        self.assertEqual(self.add(result("a", content="A"), epoch=epoch), version + 1)
        self.assertEqual(server.ask(r, epoch, "a")["content"], "A")
        server.release(r, epoch)
        self.add(*did("b"), *spent(input=1), rewound(1))
        self.assertTrue(self.stopped())

    def test_siblings_at_once_share_the_steps_exactly(self):
        self.add(configured(policy={"max_steps": 8 + 5}))
        children = [self.delegate(self.r, f"job{n}") for n in range(8)]
        for child in children:
            self.server.resume(child)

        def work(child):
            ask = {"epoch": 1, "tool": "send", "input": None}
            target = path_of(child, "calls")
            return [self.server.post(target, id=c, attempt_id=c + "1", **ask).status for c in "ab"]

        statuses = [status for pair in at_once(work, children) for status in pair]
        self.assertEqual(sorted(statuses), [200] * 5 + [409] * 11)

    def test_a_descendant_spends_its_ancestors_budget_whatever_its_own(self):
        self.add(configured(policy={"max_tokens": 10}))
        child, sibling = self.delegate(self.r), self.delegate(self.r, "other")
        grandchild = self.delegate(child)
        self.writer.append(grandchild, configured(policy={"max_tokens": 1000}), *spent(input=10))
        self.server.restart()
        self.assertEqual((self.next(sibling), self.stopped(grandchild)), ("over_budget", True))
        self.server.append(child, ended("failed"))
        self.assertTrue(self.stopped())

    def test_a_writer_may_tighten_a_budget_and_never_loosen_it(self):
        writer, r, policy = self.writer, self.r, {"max_tokens": 10, "max_cost_usd": 1}
        writer.append(r, user("Go."), configured(policy={"max_tokens": 20}))
        writer.append(r, configured(policy=policy), *spent(input=10))
        for looser in (
            {},
            {"max_tokens": 10},
            policy | {"max_tokens": 11},
            policy | {"max_tokens": None},
        ):
            for options in ({}, {"imported": True}):
                reply = writer.try_append(r, configured(policy=looser), **options)
                self.refused(reply, 403, "forbidden", "approve")
        twice = json.dumps({"events": [configured(policy=policy)]})
        twice = twice.replace('"max_tokens": 10', '"max_tokens": 10, "max_tokens": 99')
        writer.request("POST", path_of(r, "events"), twice.encode())
        inner = {"path": path_of(r, "events"), "body": {"events": [configured(policy={})]}}
        self.assertEqual(
            writer.post("/v1/together", requests=[inner]).ok()["replies"][0]["status"], 403
        )
        for cheat in (spent(input=-5), spent(-5), spent(input=2**63 - 1), spent(input=2**63 - 1)):
            writer.try_append(r, *cheat)
        writer.append(r, configured(policy=None, labels={}), rewound(1))
        self.assertTrue(self.stopped())
        reply = writer.try_append(r, configured(policy={}), epoch=1)
        self.refused(reply, 403, "forbidden", "approve")
        self.refused(self.approver.try_append(r, configured(policy={}, env={})), 403, "forbidden")


class OriginTest(Case):
    """A fork is no way round a budget."""

    def setUp(self):
        self.server = self.serve()

    def test_forks_and_their_children_share_their_origins_budget(self):
        def spend(run, tokens):
            done = event("model.done", stop="end", usage={"input": tokens})
            self.server.append(run, event("model.request"), done, user("More."))

        def nexts(*runs):
            return [self.server.view(run)["cursor"]["next"] for run in runs]

        self.server.append("r", user("Go."))
        self.server.post(path_of("r", "fork"), run="fork").ok()
        self.server.post(path_of("fork", "fork"), run="deeper").ok()
        self.assertEqual(self.server.cli("fork", "r", "free", "--own-budget").returncode, 0)
        self.server.append("r", event("run.configured", policy={"max_tokens": 10}))
        epoch = self.server.resume("deeper")["epoch"]
        self.server.append("deeper", intent("k"), epoch=epoch)
        made = self.server.post(path_of("deeper", "calls", "k", "child"), epoch=epoch, content="x")
        child = made.ok()["child"]
        spend("free", 50)
        spend("fork", 6)
        self.assertEqual(nexts("r", "fork", child), ["call_model"] * 3)
        spend(child, 6)
        self.server.restart("--reindex")
        self.assertEqual(nexts("r", "fork", child, "free"), ["over_budget"] * 3 + ["call_model"])
        self.assertEqual(self.server.view("r")["usage_total"]["input"], 0)
        self.server.append("r", event("run.configured", policy={"max_tokens": 20}))
        self.assertEqual(nexts("r", "fork", child), ["call_model"] * 3)
