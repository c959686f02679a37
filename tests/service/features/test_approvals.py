"""A call that needs approval waits until a person approves, changes or refuses it."""

import json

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
    turn,
    until,
    user,
)
from shared_server import (
    FORMATS,
    HOSTILE,
    ODD_ID,
    OWN,
    SharedCase,
    at_once,
    configured,
    decision,
    did,
    ids,
    rewound,
)

WAITS = "awaiting_approval"


def risky(call="a", given=None, **more):
    return intent(call, "pay", given, approval=True, **more)


class ApprovalTest(SharedCase):
    config = "[tools.wire]\napproval = true\n[tools.brief]\napproval = true\napproval_ttl_ms = 50\n"

    def pending(self):
        calls = self.approver.get("/v1/approvals")["calls"]
        return ids(call for call in calls if call["run"] == self.r)

    def test_the_intent_the_agent_or_the_configuration_is_enough(self):
        tools = [{"name": "mail", "approval": True}, {"name": "wire", "approval": False}]
        self.add(configured(agent={"tools": tools}))
        asked = [intent(tool, tool, approval=False) for tool in ("mail", "wire", "free")]
        calls = self.server.append(self.r, risky(), *asked)["calls"]
        self.assertEqual(
            [(call["state"], call["may_call"]) for call in calls],
            [(WAITS, False)] * 3 + [("intended", True)],
        )
        self.assertEqual(self.pending(), ["a", "mail", "wire"])

    def test_it_waits_through_a_kill_and_runs_once_though_approved_many_times(self):
        server, r = self.server, self.r
        view = server.ask(r, server.resume(r)["epoch"], "a", "wire", 5)
        self.assertEqual((view["state"], view["execute"], view["attempt"]), (WAITS, False, 0))
        server.release(r, 1)
        server.restart()
        self.assertEqual((self.pending(), self.next()), (["a"], "approve"))
        replies = at_once(lambda _: self.approver.try_append(r, decision("a")), range(6))
        self.assertEqual(sorted(reply.status for reply in replies), [200] + [409] * 5)
        self.rejects([decision("a", "refuse")], 409, "wrong_state")
        self.rejects([decision("never")], 404, "no_such_call")
        self.assertEqual((self.pending(), self.next()), ([], "run_tools"))
        server.resume(r)
        asked = at_once(lambda _: server.ask(r, 2, "a", "wire", 5), range(4))
        self.assertEqual([v["key"] for v in asked if v["execute"]], [view["key"]])

    def test_a_decision_does_not_pass_to_a_later_hold_of_the_same_input(self):
        self.add(risky())
        shown, seen = self.says("show", self.r), self.server.call(self.r, "a")
        self.assertIn(f"--key {seen['key']} --hold 1", shown)
        self.add(decision("a", hold=seen["hold"]))
        self.assertNotIn("hold", self.server.call(self.r, "a"))
        unfit = event("tool.unfit", call="a", content="No.")
        self.add(unfit, epoch=self.server.resume(self.r)["epoch"])
        now = self.server.restart().call(self.r, "a")
        self.assertEqual((now["state"], now["key"], now["hold"]), (WAITS, seen["key"], 2))
        for command in ("approve", "refuse"):
            late = self.gives(command, self.r, "a", "--key", seen["key"], "--hold", "1", status=1)
            self.assertEqual(late["code"], "wrong_state")
        self.paste(self.says("show", self.r), "approve")
        self.assertEqual(self.state("a"), "intended")

    def test_each_decision_reaches_its_own_call(self):
        self.add(user("Pay."), *turn(risky("small", 10), risky("large", 999)))
        self.add(decision("large", "refuse", reason="Too much."))
        self.server.restart()
        self.assertEqual(self.pending(), ["small"])
        self.add(decision("small"))
        epoch = self.server.resume(self.r)["epoch"]
        self.rejects([attempt("large")], 409, "not_callable", epoch=epoch)
        self.add(*did("small", content="Paid 10."), epoch=epoch)
        view = self.server.call(self.r, "large")
        self.assertEqual((view["state"], view["reason"]), ("cancelled", "Too much."))
        self.assertEqual(self.texts()[2], "Paid 10.")
        self.assertIn("Too much.", self.texts()[3])
        self.assertEqual(self.next(), "call_model")

    def test_a_wrapper_may_ask_for_approval_of_a_models_call(self):
        self.add(user("Pay."), *turn(intent("a")))
        view = self.server.ask(self.r, self.server.resume(self.r)["epoch"], "a", approval=True)
        self.assertEqual((view["execute"], view["state"]), (False, WAITS))

    def test_a_decision_needs_no_lease_and_may_be_sent_again(self):
        self.add(risky(), epoch=self.server.resume(self.r)["epoch"])
        yes = decision("a")
        replies = [self.approver.append(self.r, yes)["events"][0] for _ in "12"]
        self.assertEqual([reply["duplicate"] for reply in replies], [False, True])
        self.assertEqual(self.server.events(self.r)[-1]["actor"], "approver")

    def test_a_change_runs_under_a_new_key_and_the_model_is_told(self):
        server, r = self.server, self.r
        before = self.add(user("Pay."), *turn(intent("a", "wire", {"sum": 999})))
        old, said = server.call(r, "a"), server.messages(r)[1]
        self.add(decision("a", "change", input={"sum": 1234}))
        view = server.ask(r, server.resume(r)["epoch"], "a", "wire", {"sum": 999})
        self.assertEqual((view["execute"], view["changed"]), (True, True))
        self.assertEqual(view["input"], {"sum": 1234})
        self.assertNotEqual(view["key"], old["key"])
        self.add(result("a", content="Paid."), epoch=1)
        self.assertEqual(server.call(r, "a")["input"], {"sum": 1234})
        self.assertEqual(server.get(path_of(r, "calls"), at=before)["calls"], [old])
        self.assertEqual(server.messages(r)[1], said)
        self.assertRegex(self.texts()[2], "(?s)(?=.*1234).*Paid")
        for name in FORMATS:
            body = json.dumps(server.get(path_of(r, "transcript"), format=name))
            self.assertRegex(body, "999.*1234", name)

    def test_a_decision_that_is_unclear_decides_nothing(self):
        self.add(risky())
        self.rejects([decision("a", "maybe")], 400, "invalid", "decision")
        self.rejects([decision("a", "change")], 400, "invalid", "input")
        self.rejects([decision("a", "approve", input=1)], 400, "invalid", "input")
        self.rejects([decision("a", reason=7)], 400, "invalid", "reason")
        self.rejects([decision("a"), decision("a", "refuse")], 409, "wrong_state")
        self.rejects([intent("b", approval="yes")], 400, "invalid", "approval")
        self.rejects([risky("b", approval_ttl_ms=-1)], 400, "invalid", "approval_ttl_ms")
        self.rejects([intent("b"), decision("b")], 409, "wrong_state")
        self.assertEqual(self.state("a"), WAITS)

    def test_approve_comes_after_run_tools_and_before_wait_tools(self):
        epoch = self.server.resume(self.r)["epoch"]
        self.add(user("Go."), *turn(risky(), intent("b")), epoch=epoch)
        self.assertEqual(self.next(), "run_tools")
        self.add(attempt("b"), epoch=epoch)
        self.assertEqual(self.next(), "approve")
        self.add(result("b"), epoch=epoch)
        request, *rest = turn("I will wait.")
        self.rejects([request], 409, "calls_open", epoch=epoch)
        request["data"]["proceed"] = True
        self.add(request, *rest, epoch=epoch)
        seen = self.server.messages(self.r)
        self.assertEqual((self.next(), self.pending(), seen[2]["stand_in"]), ("idle", ["a"], True))
        self.add(decision("a", "refuse", reason="Not today."))
        *same, news = self.server.messages(self.r)
        self.assertEqual((same, news["role"], news["call"]), (seen, "user", "a"))
        self.assertIn("Not today.", self.texts()[-1])

    def test_the_server_refuses_once_when_the_shortest_time_is_up(self):
        hour = 3_600_000
        self.add(intent("a", "brief", approval_ttl_ms=hour), risky("b", approval_ttl_ms=200))
        self.add(risky("c", approval_ttl_ms=hour), risky("d", approval_ttl_ms=hour * 24 * 365))
        self.server.restart()
        until(lambda: self.pending() == ["c", "d"], "the refusals")
        self.server.restart()
        refusals = self.server.events(self.r, type="tool.approval")
        self.assertEqual(
            sorted((e["id"], e["actor"], e["data"]["decision"]) for e in refusals),
            [(f"oncelog:expired:{step}", None, "refuse") for step in (1, 2)],
        )
        self.rejects([decision("a")], 409, "wrong_state")
        self.assertGreater(self.server.call(self.r, "c")["approval_expires_at"], refusals[0]["at"])

    def test_a_call_that_can_no_longer_run_leaves_the_list(self):
        self.add(risky("a"), risky("b"))
        self.add(settled("a", "cancelled", 0))
        self.assertEqual(self.pending(), ["b"])
        self.add(rewound(self.add(user("x"))), risky("c"))
        self.add(rewound(4))
        self.assertEqual((self.pending(), self.state("c")), (["b"], "cancelled"))
        self.rejects([ended()], 409, "calls_open")
        self.add(ended("cancelled"))
        self.assertEqual((self.pending(), self.state("b")), ([], "cancelled"))
        self.assertEqual(self.server.try_append(self.r, decision("b")).status, 409)
        self.r += "-erased"
        self.add(risky())
        self.server.erase(self.r)
        self.assertEqual(self.pending(), [])

    def test_an_approval_outlasts_an_attempt_that_never_left(self):
        self.add(risky(), decision("a"))
        self.add(*did("a", "not_done"), epoch=self.server.resume(self.r)["epoch"])
        self.assertEqual(self.state("a"), "intended")

    def test_a_writer_cannot_decide(self):
        writer, r = self.writer, self.r
        writer.append(r, risky())
        for word, more in (("approve", {}), ("change", {"input": 1}), ("refuse", {})):
            for options in ({}, {"imported": True}):
                reply = writer.try_append(r, decision("a", word, **more), **options)
                self.refused(reply, 403, "forbidden", "approve")
        reply = writer.try_append(r, risky("b"), decision("b"), imported=True)
        self.refused(reply, 403, "forbidden")
        epoch = writer.resume(r)["epoch"]
        self.refused(writer.try_append(r, user("x"), decision("a"), epoch=epoch), 403, "forbidden")
        inner = {"path": path_of(r, "events"), "body": {"events": [decision("a")]}}
        replies = writer.post("/v1/together", requests=[inner]).ok()["replies"]
        self.assertEqual(replies[0]["status"], 403)
        self.assertEqual(self.state("a"), WAITS)

    def test_a_writer_finds_no_way_round(self):
        writer, r = self.writer, self.r
        calls = ("taken back", "settled", "safe", "plain")
        writer.append(r, *(intent(call, "wire", call, repeat="safe") for call in calls))
        writer.append(r, *did("taken back", "not_done"))
        writer.append(r, *did("settled", "unknown"), *did("safe", "unknown"))
        epoch = writer.resume(r)["epoch"]
        writer.append(r, settled("settled", "not_done"), epoch=epoch)
        writer.append(r, configured(agent={"tools": [{"name": "wire", "approval": False}]}))
        for call in calls:
            with self.subTest(call):
                self.refused(writer.try_append(r, attempt(call), epoch=epoch), 409, "not_callable")
                reply = writer.post(path_of(r, "calls", call, "child"), epoch=epoch, content="x")
                self.refused(reply, 409, "not_callable")
        self.assertEqual(self.pending(), ["taken back", "settled", "plain"])

    def test_a_rewind_takes_back_no_refusal(self):
        before = self.add(user("Pay."), *turn(risky()))
        self.add(decision("a", "refuse"))
        self.writer.append(self.r, rewound(before))
        self.assertEqual((self.state("a"), self.pending()), ("cancelled", []))

    def test_the_list_comes_in_pages_and_keeps_to_a_prefix(self):
        runs = [OWN + self.r + n for n in "12"]
        for run in (self.r, "z" + self.r, *runs):
            self.server.append(run, *(risky(call, call) for call in "abc"))
        for client in (self.server, self.own):
            seen, page = [], {}
            while page.get("cursor", True):
                page = client.get("/v1/approvals", limit=2, **page)
                seen += page.pop("calls")
            self.assertEqual(seen, client.get("/v1/approvals")["calls"])
        for call in seen:
            self.assertEqual(call.pop("since"), self.own.events(call["run"])[0]["at"])
        self.assertEqual(
            seen, [{**self.own.call(r, c), "run": r, "version": 3} for r in runs for c in "abc"]
        )
        outside = self.server.get("/v1/approvals", limit=1)["cursor"]
        for call in self.own.get("/v1/approvals", cursor=outside)["calls"]:
            self.assertIn(call["run"], runs)

    def test_the_commands(self):
        r = self.r
        self.add(*(risky(call, {"sum": 9}) for call in "abc"))
        self.assertRegex(self.says("approvals"), f"(?s){r}.*pay.*sum")
        self.assertEqual(
            self.gives("approvals")["calls"], self.server.get("/v1/approvals")["calls"]
        )
        self.assertIn("--input", self.gives("approve", r, "a", "--input", "{", status=1)["detail"])
        self.assertEqual(
            printed(self.writer.cli("approve", r, "a", "--json"), 1)["code"], "forbidden"
        )
        self.assertEqual(self.approver.cli("approve", r, "a").returncode, 0)
        self.says("approve", r, "b", "--input", '{"sum": 1}', "--reason", "Less.")
        self.says("refuse", r, "c", "--reason", "No.")
        self.assertEqual(
            [
                (c["state"], c["input"]["sum"])
                for c in self.server.get(path_of(r, "calls"))["calls"]
            ],
            [("intended", 9), ("intended", 1), ("cancelled", 9)],
        )
        self.assertEqual(self.gives("approve", r, "c", status=1)["code"], "wrong_state")
        self.assertEqual(self.gives("refuse", r, "d", status=1)["code"], "no_such_call")
        self.says("approve", r, status=2)

    def test_what_is_shown_is_text_and_what_is_suggested_works(self):
        for command, state in (("approve", "intended"), ("refuse", "cancelled")):
            run = ODD_ID + command
            self.server.append(run, risky(ODD_ID, HOSTILE))
            self.harmless(self.says("approvals"))
            shown = self.says("show", "--", run)
            self.harmless(shown)
            self.paste(shown, command)
            self.assertEqual(self.state(ODD_ID, run), state)


class TurnedAwayTest(Case):
    """A call that could be tried for ever is held back."""

    def setUp(self):
        self.server = self.serve()

    def test_a_call_that_is_always_turned_away_waits_for_a_person(self):
        epoch = self.server.resume("r")["epoch"]
        self.server.append("r", intent("a"), epoch=epoch)
        for first in (1, 101):
            for number in range(first, first + 100):
                self.server.append("r", attempt("a"), result("a", "not_done", number), epoch=epoch)
            view = self.server.ask("r", epoch, "a")
            self.assertEqual(
                (view["execute"], view["state"], view["turned_away"]),
                (False, "awaiting_approval", True),
            )
            self.server.restart("--reindex")
            self.server.append("r", event("tool.approval", call="a", decision="approve"))
        self.assertTrue(self.server.ask("r", epoch, "a")["execute"])
