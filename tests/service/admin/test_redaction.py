"""Redaction takes one text out of every answer and every file, and leaves all else as it was."""

import json
import secrets

from harness import (
    Case,
    attempt,
    ended,
    event,
    intent,
    make_token,
    oncelog,
    output,
    path_of,
    result,
    turn,
    user,
)
from residue import found

MARK = "[redacted by oncelog]"


def fresh_secret():
    return secrets.token_hex(18)


def fill(server, run, secret):
    """A run with the secret in each kind of place. Returns its epoch."""
    agent = {"model": "m", "system": f"Use {secret}."}
    server.append(run, event("run.configured", agent=agent, env={secret: [secret]}))
    epoch = server.resume(run)["epoch"]
    server.append(
        run,
        {**user(f"My key is {secret}, twice: {secret}", "message:1"), "meta": {"m": secret}},
        *turn(f"I saw {secret}", intent("a", given={"key": secret}, once=f"for {secret}")),
        attempt("a"),
        result("a", content=json.dumps({"echo": secret}), value={"nested": [secret]}),
        intent("b", given="x", approval=True),
        *(event("x.note", text="clean") for _ in range(150)),
        event("x.note", **{secret: 1}),
        epoch=epoch,
    )
    server.append(run, event("tool.approval", call="b", decision="change", input=[secret]))
    server.append(run, attempt("b"), result("b"), epoch=epoch)
    return epoch


def redact(server, match, **more):
    return server.post("/v1/redact", match=match, **more).ok()


def export(server, run):
    return output(server.cli("export", run))


class RedactionTest(Case):
    def setUp(self):
        self.secret = fresh_secret()

    def test_the_text_goes_and_all_else_stays(self):
        server, other = self.serve(), fresh_secret()
        fill(server, "r", self.secret)
        fill(server, "other", other)
        server.append("r", ended(), epoch=1)
        self.assertTrue(server.get("/v1/search", q=self.secret)["hits"])
        before, calls = server.events("r", limit=1000), server.get(path_of("r", "calls"))
        proof, stats = server.get(path_of("r", "proof"), seq=3), server.get("/v1/stats")

        tried = redact(server, self.secret, dry_run=True)
        self.assertEqual(server.events("r", limit=1000), before)
        done = redact(server, self.secret, reason="Pasted by mistake")
        self.assertEqual(done, tried | {"dry_run": False})
        holders = [one["seq"] for one in before if self.secret in json.dumps(one)]
        self.assertEqual(([one["seq"] for one in done["redacted"]], done["left"]), (holders, []))

        *after, record = server.events("r", limit=1000)
        expected = json.loads(json.dumps(before).replace(self.secret, MARK))
        for one in expected:
            one.update({"redacted": True} if one["seq"] in holders else {})
        self.assertEqual(after, expected)
        self.assertEqual(record["data"]["reason"], "Pasted by mistake")
        self.assertEqual(server.get("/v1/search", q=self.secret)["hits"], [])
        self.assertTrue(server.get("/v1/search", q="twice", run="r")["hits"])
        self.assertEqual(server.get("/v1/stats"), stats)
        self.assertEqual(server.get(path_of("r", "proof"), seq=3, size=proof["size"]), proof)
        self.assertNotIn(self.secret, json.dumps(server.feed(internal="true")) + server.log)
        for _ in range(2):
            same = json.loads(json.dumps(calls).replace(self.secret, MARK))
            self.assertEqual(server.get(path_of("r", "calls")), same)
            verdict = server.post("/v1/verify").ok()
            self.assertEqual((verdict["findings"], verdict["redacted"]), ([], done["redacted"]))
            server.restart("--reindex")
        self.assertIn("Redacted 7 events", output(server.cli("verify", "--run", "r")))

    def test_it_is_in_no_file(self):
        server, other = self.serve(), fresh_secret()
        hidden = {"redacted": self.secret, "other": other}
        for run, secret in hidden.items():
            fill(server, run, secret)
        server.get("/v1/search", q="twice")
        server.restart()
        server.append("redacted", user(self.secret))
        self.assertEqual(found(server.data, hidden), set(hidden))
        output(server.cli("redact", "--match", "-", stdin=self.secret + "\r\n"))
        self.assertEqual(found(server.data, hidden), {"other"})

    def test_an_export_verifies_moves_and_shows_a_change(self):
        server, second = self.serve(), self.serve()
        fill(server, "r", self.secret)
        server.append("r", ended(), epoch=1)
        earlier = export(server, "r")
        redact(server, self.secret)
        redact(server, "twice")
        output(server.cli("import", "-", stdin=earlier))
        lines = export(server, "r")
        self.assertNotIn(self.secret, lines)
        self.assertIn("Redacted 7 events", output(oncelog("verify", "-", stdin=lines)))

        forged = lines.replace("My key is", "No key is")
        self.assertIn("no redaction on the record", output(oncelog("verify", "-", stdin=forged), 1))
        self.refused(second.request("POST", "/v1/import", forged.encode()), 400, "invalid")
        *first, last = forged.encode().splitlines(keepends=True)
        split, behind = self.serve(), self.serve()
        split.request("POST", "/v1/import?more=true", b"".join(first)).ok()
        self.refused(split.request("POST", "/v1/import", last), 400, "invalid")
        output(behind.cli("import", "-", stdin=earlier))
        self.refused(behind.request("POST", "/v1/import", lines.encode()), 409, "id_conflict")
        output(second.cli("import", "-", stdin=lines))
        self.assertEqual(export(second, "r"), lines)
        self.assertEqual(second.get(path_of("r", "calls")), server.get(path_of("r", "calls")))
        second.erase("r")
        self.assertTrue(second.post("/v1/verify").ok()["ok"])

    def test_no_effect_repeats(self):
        server = self.serve()
        epoch = fill(server, "r", self.secret)
        server.ask("r", epoch, "mail", given=self.secret, passed=0)
        server.append("r", result("mail"), epoch=epoch)
        redact(server, self.secret)
        server.restart("--reindex")
        epoch = server.resume("r", take_over=True)["epoch"]
        for given in (self.secret, MARK):
            replayed = server.ask("r", epoch, "a", given={"key": given})
            self.assertEqual((replayed["execute"], replayed["state"]), (False, "done"))
        said = f"My key is {self.secret}, twice: {self.secret}"
        resent = server.append("r", user(said, "message:1"), epoch=epoch)
        self.assertTrue(resent["events"][0]["duplicate"])
        other = server.try_append("r", user("Something else", "message:1"), epoch=epoch)
        self.refused(other, 409, "id_conflict")

        renamed = server.ask("r", epoch, "renamed", given=self.secret, passed=0)
        self.assertEqual(renamed["state"], "awaiting_approval")
        derived = server.ask("r", epoch, f"mail:{MARK}", given="hello")
        self.assertEqual(derived["state"], "awaiting_approval")
        once = server.ask(
            "second", server.resume("second")["epoch"], "a", once=f"for {self.secret}"
        )
        self.assertEqual((once["execute"], once["state"]), (False, "done"))

    def test_it_says_where_the_text_must_stay(self):
        server = self.serve()
        server.append(
            "r", event("run.configured", labels={"who": self.secret}), user("x", self.secret)
        )
        server.append("r", intent("open", given=self.secret), user(self.secret))
        done = server.cli("redact", "--match", self.secret, "r")
        self.assertIn("Redacted 1 event", output(done, 1))
        for why in ("'labels'", "event's id", "call 'open' may still run"):
            self.assertIn(why, done.stdout)
        self.assertEqual(server.call("r", "open")["input"], self.secret)
        server.append("r", event("tool.settled", call="open", attempt=0, outcome="cancelled"))
        self.assertEqual(redact(server, self.secret)["redacted"], [{"run": "r", "seq": 3}])

    def test_it_names_relatives_and_erasures_that_hold_it(self):
        server = self.serve()
        server.append("r", event("run.started", input=self.secret, agent={"model": self.secret}))
        server.post(path_of("r", "fork"), run="fork").ok()
        left = redact(server, self.secret, runs=["r"])["left"]
        self.assertEqual([one["run"] for one in left], ["r", "fork"])
        self.assertIn("'model'", left[0]["why"])
        for run in ("fork", "r"):
            server.erase(run, f"{run} of {self.secret}")
        self.assertEqual(redact(server, self.secret)["left_count"], 2)

    def test_no_changed_thinking_is_sent_with_its_signature_and_no_image_changes(self):
        server, head = self.serve(), self.scratch() / "head.json"
        thinking = {"type": "thinking", "thinking": "I see John", "signature": "SIGNED"}
        image = {"type": "media", "media_type": "image/png", "data": "AAAAJohnAAAA"}
        block = {"type": "opaque", "format": "anthropic", "block": thinking}
        request, *rest = turn("Hello")
        server.append("r", user([image]), request, event("model.output", content=[block]), *rest)
        server.post(path_of("r", "fork"), run="fork").ok()
        self.assertIn("SIGNED", json.dumps(server.messages("fork", format="anthropic")))
        output(server.cli("audit", "save", str(head)))
        redact(server, "John")
        server.append("r", event("run.rewound", to=5))
        for run in ("r", "fork"):
            sent = json.dumps(server.messages(run, format="anthropic"))
            self.assertIn(image["data"], sent)
            self.assertNotIn("SIGNED", sent)
        self.assertIn("r, seq 3", output(server.cli("audit", "check", str(head), "--run", "r")))

    def test_every_spelling_goes(self):
        server, text = self.serve(), 'zoë "1234"'
        epoch = server.resume("r")["epoch"]
        pieces = ["So zo", "ë ", '"1234" it', " is"]
        server.append(
            "r",
            user(json.dumps({"in": text}, ensure_ascii=False) + json.dumps({"in": text})),
            event("x.card", card={"number": 4111111111111111}),
            event("model.request"),
            *(event("stream.text", text=piece) for piece in pieces),
            epoch=epoch,
        )
        self.assertEqual(redact(server, text)["count"], 4)
        self.assertEqual(redact(server, "4111111111111111")["count"], 1)
        self.assertEqual(redact(server, "redacted")["count"], 0)
        data = [one["data"] for one in server.events("r")]
        self.assertEqual(
            data[1:3], [{"content": f'{{"in": "{MARK}"}}' * 2}, {"card": {"number": MARK}}]
        )
        self.assertEqual(
            [one["text"] for one in data[4:8]], [f"So {MARK}", MARK, f"{MARK} it", " is"]
        )

    def test_a_long_run_goes_in_parts(self):
        server = self.serve()
        for _ in range(3):
            server.append("r", *(user(self.secret) for _ in range(900)))
        self.assertEqual(redact(server, self.secret)["count"], 2700)
        verdict = server.get(path_of("r", "verify"))
        self.assertEqual((verdict["ok"], verdict["redacted_count"]), (True, 2700))

    def test_a_checkpoints_files_can_still_be_restored(self):
        server, folder = self.serve(), self.scratch()
        (folder / "notes").write_text(self.secret)
        server.append("r", user(self.secret))
        output(server.cli("checkpoint", "r", "--dir", str(folder)))
        done = redact(server, self.secret)
        self.assertEqual(done["count"], 1)
        self.assertIn("a checkpoint's file", done["left"][0]["why"])
        (folder / "notes").write_text("changed")
        output(server.cli("rewind", "r", "--to", "2", "--dir", str(folder)))
        self.assertEqual((folder / "notes").read_text(), self.secret)

    def test_a_tenant_reaches_its_own_runs_and_imports_alone(self):
        (token, table), (root, more) = (
            make_token("own", "read,write,admin", "own/"),
            make_token("root", "read,write,admin"),
        )
        server = self.serve(table + more)
        tenant, server = server.using(token), server.using(root)
        for run in ("own/a", "theirs"):
            server.append(run, user(self.secret))
        self.assertEqual(redact(tenant, self.secret)["redacted"], [{"run": "own/a", "seq": 1}])
        self.assertEqual(server.events("own/a")[-1]["actor"], "own")
        self.assertEqual(tenant.post("/v1/scan", pattern=self.secret).ok()["found"], [])
        for run, expected in (("own/b", MARK), ("theirs-too", self.secret)):
            server.append(run, user(self.secret), imported=True)
            self.assertEqual(server.events(run)[0]["data"]["content"], expected)

    def test_a_wrong_request_changes_nothing(self):
        server = self.serve()
        server.append("r", user(self.secret))
        for wrong in ({"match": "abc"}, {"runs": []}, {"reason": f"was {self.secret}"}):
            reply = server.post("/v1/redact", **({"match": self.secret} | wrong))
            self.refused(reply, 400, "invalid", next(iter(wrong)))
        reply = server.post("/v1/redact", match=self.secret, runs=["r", "typo"])
        self.refused(reply, 404, "no_such_run")
        self.assertEqual(len(server.feed(internal="true")), 1)
