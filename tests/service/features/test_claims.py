"""`POST /v1/claim` gives each run that has work to one worker."""

import json
import select
import time
from contextlib import closing
from functools import partial
from http.client import HTTPConnection

from harness import (
    PATIENCE,
    Case,
    Reply,
    attempt,
    ended,
    event,
    intent,
    path_of,
    result,
    turn,
    until,
    user,
)
from shared_server import OWN, SharedCase, at_once, configured, decision, did, spent


class ClaimTest(SharedCase):
    def pooled(self, **labels):
        return configured(labels={"pool": self.r, **labels})

    def body(self, **more):
        return {"worker": "w", "labels": {"pool": self.r}, "ttl_ms": 600_000, **more}

    def claim(self, client=None, **more):
        """The reply, or None where there was no work."""
        reply = (client or self.server).post("/v1/claim", **self.body(**more))
        if reply.status == 204:
            self.assertEqual(reply.body, b"")
            return None
        return reply.ok()

    def wait(self):
        return self.claim(wait_ms=20_000)

    def begin_claim(self, connect=None, **more):
        """A connection on which a claim waits."""
        connect = connect or self.server.connect
        connection, later = (self.enterContext(closing(connect())) for _ in range(2))
        headers = self.server.authorization | {"Content-Type": "application/json"}
        connection.request(
            "POST", "/v1/claim", json.dumps(self.body(wait_ms=20_000, **more)), headers
        )
        later.request("GET", "/healthz")
        later.getresponse().read()
        return connection

    def test_only_a_run_with_work_and_no_lease_is_offered(self):
        for name, history in {
            "empty": [],
            "answered": [user("x"), *turn("y")],
            "ended": [user("x"), ended()],
            "in doubt": [intent("a"), *did("a", "unknown")],
            "waiting": [intent("a", approval=True)],
            "over budget": [configured(policy={"max_tokens": 1}), *spent(input=1), user("x")],
            "leased": [user("x")],
            "message": [user("x")],
            "tool": [intent("a")],
        }.items():
            self.server.append(self.r + name, self.pooled(), *history)
        self.server.append(self.r + "old", self.pooled(), user("x"), intent("a"), imported=True)
        self.server.resume(self.r + "leased")
        self.server.restart()
        first, second = self.claim(), self.claim()
        self.assertEqual({first["run"], second["run"]}, {self.r + "message", self.r + "tool"})
        self.assertEqual((first["epoch"], first["settled"], first["status"]), (1, [], "running"))
        self.assertIsNone(self.claim())
        self.server.append(self.r + "old", user("And now?"))
        self.assertEqual(self.claim()["run"], self.r + "old")

    def test_work_reaches_each_claim_of_a_queue_though_the_first_have_left(self):
        waiting = [self.begin_claim() for _ in range(6)]
        for connection in waiting[:2]:
            connection.close()
        runs = {f"{self.r}-{n}" for n in range(4)}
        at_once(lambda run: self.server.append(run, self.pooled(), user("x")), runs)
        self.assertEqual({Reply.of(c.getresponse()).ok()["run"] for c in waiting[2:]}, runs)

    def test_a_resend_that_waits_behind_others_gets_the_run_of_its_first_sending(self):
        # Claims have an order only at one server.
        here = partial(HTTPConnection, "127.0.0.1", self.server.port, PATIENCE)
        first, other, resent = (self.begin_claim(here, id=self.r + name) for name in "xyx")
        self.add(self.pooled(), user("x"))
        leases = [Reply.of(connection.getresponse()).ok() for connection in (first, resent)]
        self.assertEqual([(lease["run"], lease["epoch"]) for lease in leases], [(self.r, 1)] * 2)
        other.close()

    def test_a_claim_whose_id_a_run_has_seen_leaves_that_run_to_the_next(self):
        self.add(self.pooled(), user("x"))
        self.assertEqual(self.claim(id=self.r)["epoch"], 1)
        self.add(*turn("y"), epoch=1)
        self.server.release(self.r, 1)
        late, other = self.begin_claim(id=self.r), self.begin_claim()
        self.add(user("More."))
        self.assertEqual(Reply.of(other.getresponse()).ok()["epoch"], 2)
        self.assertEqual(select.select([late.sock], [], [], 0)[0], [])

    def test_a_tenant_finds_work_that_lies_before_and_after_what_it_has_passed(self):
        for name in ("a", "b"):
            self.server.append(self.r + name, self.pooled(), user("x"))
            self.assertIsNone(self.claim(self.own))
            self.server.append(OWN + self.r + name, self.pooled(), user("x"))
            self.assertEqual(self.claim(self.own)["run"], OWN + self.r + name)
        self.assertEqual([self.claim()["run"] for _ in "ab"], [self.r + "a", self.r + "b"])

    def test_the_longest_waiting_comes_first(self):
        for name in "cab":
            self.server.append(self.r + name, self.pooled(), user("x"))
            time.sleep(0.003)
        self.server.append(self.r + "c", user("Are you there?"))
        self.server.restart("--reindex")
        self.assertEqual([self.claim()["run"][-1] for _ in "123"], list("cab"))

    def test_claims_at_once_never_share_a_run_and_miss_none(self):
        runs = [f"{self.r}-{n:02}" for n in range(12)]
        for run in runs:
            self.server.append(run, self.pooled(), user("x"))
        claimed = [view for view in at_once(lambda _: self.claim(), range(16)) if view]
        self.assertEqual(sorted((v["run"], v["epoch"]) for v in claimed), [(r, 1) for r in runs])

    def test_each_waiting_claim_is_woken(self):
        waiting = [self.begin_claim() for _ in range(6)]
        runs = [f"{self.r}-{n}" for n in range(6)]
        at_once(lambda run: self.server.append(run, self.pooled(), user("x")), runs)
        self.assertEqual(sorted(Reply.of(c.getresponse()).ok()["run"] for c in waiting), runs)

    def test_a_claimer_that_has_gone_takes_nothing(self):
        self.begin_claim().close()
        self.server.get("/healthz")
        self.add(self.pooled(), user("x"))
        self.assertEqual(self.claim()["epoch"], 1)

    def test_a_resend_gets_the_same_lease(self):
        for name in "abcd":
            self.server.append(self.r + name, self.pooled(), user("x"))
        views = at_once(lambda _: self.claim(id=self.r), range(4))
        self.server.restart()
        views.append(self.claim(id=self.r))
        self.assertEqual({(view["run"], view["epoch"]) for view in views}, {(views[0]["run"], 1)})
        self.assertEqual(len(self.server.run_ids(prefix=self.r, status="running")), 1)
        self.assertIsNone(self.claim(self.own, id=self.r))

    def test_all_labels_must_match_as_they_are_now_and_a_prefix_holds(self):
        self.add(self.pooled(gpu="no"), user("x"))
        self.assertIsNone(self.claim(labels={"pool": self.r, "gpu": "yes"}))
        self.assertIsNone(self.claim(self.own))
        self.assertIsNone(self.claim(self.own, labels=None))
        self.server.append(OWN + self.r, self.pooled(), user("x"))
        self.assertEqual(self.claim(self.own, labels=None)["run"], OWN + self.r)
        self.add(configured(labels={"pool": self.r + "2", "gpu": "yes"}))
        self.assertIsNone(self.claim())
        self.assertEqual(self.claim(labels={"gpu": "yes", "pool": self.r + "2"})["run"], self.r)

    def test_a_crash_is_picked_up_even_with_nothing_to_do(self):
        self.add(self.pooled())
        self.server.resume(self.r, ttl_ms=100)
        view = self.wait()
        self.assertEqual((view["epoch"], view["cursor"]["next"]), (2, "idle"))
        self.server.release(self.r, 2)
        self.assertIsNone(self.claim())

    def test_an_approval_a_childs_end_and_a_late_result_each_make_work(self):
        server, r = self.server, self.r
        self.add(self.pooled(), intent("a", approval=True))
        self.add(decision("a"))
        self.add(attempt("a"), epoch=self.wait()["epoch"])
        server.release(r, 1)
        self.assertIsNone(self.claim())
        self.add(result("a"), epoch=1)
        child = self.delegate(r, epoch=self.wait()["epoch"])
        server.release(r, 2)
        self.assertEqual(self.wait()["run"], child)
        self.assertIsNone(self.claim())
        server.append(child, ended())
        self.assertEqual(self.wait()["run"], r)
        server.release(r, 3)
        self.assertIsNone(self.claim())

    def test_a_child_that_ends_just_before_the_release_is_not_missed(self):
        self.add(self.pooled())
        self.server.append(self.delegate(self.r), ended())
        self.server.release(self.r, 1)
        self.assertEqual(self.claim()["run"], self.r)

    def test_a_call_that_waits_for_a_string_is_work_once_that_is_free(self):
        owner = self.r + "owner"
        self.add(self.pooled(), intent("a", once=self.r))
        self.server.ask(owner, self.server.resume(owner)["epoch"], "a", once=self.r)
        self.assertIsNone(self.claim())
        self.server.append(owner, result("a", "failed"), epoch=1)
        self.assertEqual(self.wait()["cursor"]["next"], "run_tools")

    def test_a_raised_budget_makes_work(self):
        self.add(self.pooled(), configured(policy={"max_tokens": 5}))
        child = self.delegate(self.r)
        self.server.append(child, *spent(input=5), user("More."))
        self.assertIsNone(self.claim())
        self.add(configured(policy={"max_tokens": 50}))
        self.assertEqual(self.wait()["run"], child)

    def test_leases_with_no_progress_bring_back_off_and_then_an_alert(self):
        def idle_lease():
            self.server.release(self.r, self.server.resume(self.r)["epoch"])

        self.add(self.pooled(), user("x"))
        idle_lease()
        self.assertEqual(self.wait()["epoch"], 2)
        self.server.release(self.r, 2)
        idle_lease()
        idle_lease()
        self.assertEqual(self.alerts(), [])
        idle_lease()
        (alert,) = until(self.alerts, "the alert")
        self.assertEqual((alert["kind"], alert.get("call")), ("stuck", None))
        self.assertIsNone(self.claim())
        self.paste(self.says("alerts", status=1), "append")
        self.assertEqual(self.alerts(), [])
        self.add(intent("a"), epoch=self.server.resume(self.r)["epoch"])
        self.server.release(self.r, 6)
        self.assertEqual(self.claim()["epoch"], 7)

    def test_an_erased_run_is_no_work(self):
        self.add(self.pooled(), user("x"))
        self.server.erase(self.r)
        self.assertIsNone(self.claim(wait_ms=20))

    def test_a_wrong_claim_takes_nothing(self):
        self.add(self.pooled(), user("x"))
        for wrong in (
            *({"worker": None}, {"labels": ["a:b"]}, {"labels": {"a": 1}}, {"ttl_ms": 1}),
            *({"wait_ms": -1}, {"take_over": True}, {"id": "oncelog:x"}),
        ):
            reply = self.server.post("/v1/claim", **self.body(**wrong))
            self.refused(reply, 400, "invalid", next(iter(wrong)))
        self.assertEqual(self.server.view(self.r)["status"], "idle")

    def test_a_pool_finishes_every_run_with_each_effect_once(self):
        runs, effects = [f"{self.r}-{n}" for n in range(10)], []
        for run in runs:
            self.server.append(run, self.pooled(), *(intent(call, given=call) for call in "abc"))

        def work(_):
            while view := self.claim():
                run, epoch, call = view["run"], view["epoch"], view["calls"][0]["call"]
                self.server.append(run, attempt(call), epoch=epoch)
                effects.append((run, call))
                self.server.append(run, result(call), event("x.note"), epoch=epoch)
                self.server.post(path_of(run, "lease"), epoch=epoch, release=True).ok()

        at_once(work, range(4))
        self.assertEqual(sorted(effects), [(run, call) for run in runs for call in "abc"])


class ParkTest(Case):
    """A worker that gives up parks its run, and a person is told."""

    def setUp(self):
        self.server = self.serve()

    def claim(self, wait_ms=0):
        reply = self.server.post("/v1/claim", worker="w", wait_ms=wait_ms)
        return None if reply.status == 204 else reply.ok()

    def give_up(self, run, epoch, **said):
        return self.server.post(path_of(run, "lease"), epoch=epoch, release=True, **said)

    def alerts(self):
        return [(alert["kind"], alert["run"]) for alert in self.server.get("/v1/alerts")["alerts"]]

    def test_a_parked_run_waits_for_a_person_or_a_message(self):
        self.server.append("r", user("Go."))
        for wake in (event("alert.acknowledged", kind="parked"), user("Go on.")):
            self.give_up("r", self.claim()["epoch"], error="too many turns", park=True).ok()
            self.server.restart()
            self.assertEqual((self.claim(600), self.alerts()), (None, [("parked", "r")]))
            self.assertIn("too many turns", self.server.cli("show", "r").stdout)
            self.assertIn("parked since", self.server.cli("alerts").stdout)
            self.server.append("r", wake)
            self.assertEqual(self.alerts(), [])
        self.assertEqual(self.claim()["run"], "r")

    def test_a_run_with_nothing_to_do_is_not_parked(self):
        self.give_up("r", self.server.resume("r")["epoch"], park=True).ok()
        self.assertEqual(self.alerts(), [])

    def test_an_error_goes_only_with_a_release_and_is_bounded(self):
        epoch = self.server.resume("r")["epoch"]
        renewal = self.server.post(path_of("r", "lease"), epoch=epoch, error="x")
        self.refused(renewal, 400, "invalid", "release")
        self.refused(self.give_up("r", epoch, error="x" * 4097), 400, "invalid", "4096")
