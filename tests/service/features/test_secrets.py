"""Credentials are found in events, and kept out of imports and sinks."""

import json

from harness import Case, attempt, event, intent, oncelog, output, result, settled, turn, user

MARK = "[redacted by oncelog]"
BODY = "a1B2" * 9
# What comes before a made-up credential, the credential, and what follows it.
CREDENTIALS = [
    ("anthropic", "key=", "sk-ant-api03-" + BODY, "."),
    ("openai", "diff\n-", "sk-proj-" + BODY, "\n"),
    ("openai", '{"k":"x\\n', "sk-" + BODY, '"}'),
    ("anthropic", "\x1b[01;31m\x1b[K", "sk-ant-api03-" + BODY, "\x1b[m"),
    ("private_key", "------BEGIN PRIVATE KEY-----", f"\n-Proc-Type: 4\n-{BODY * 2}\n", "------END"),
    ("stripe", "", "sk_live_" + BODY, ""),
    ("github", "https://", "ghp_" + BODY, "@git.example/a"),
    ("slack", " ", "xoxb-1234-" + BODY, " "),
    ("google", "?key=", "AIza" + BODY[:35], "&q=1"),
    ("aws", "id ", "AKIA" + "A2B3" * 4, ","),
    ("aws", "AWS_SECRET_ACCESS_KEY=", BODY + "a/+b", "\n"),
    ("jwt", "", f"eyJ{BODY}.eyJ{BODY}.{BODY}", ""),
    ("url_password", "postgres://app:", "marmalade", "@db.example/shop"),
    ("authorization", "-H 'Authorization: Bearer ", BODY, "'"),
    ("private_key", "-----BEGIN RSA PRIVATE KEY-----", f"\n{BODY * 2}\nab==\n", "-----END RSA"),
    ("private_key", "-----BEGIN PRIVATE KEY-----", f"\n{BODY * 2}", "\n[cut off]"),
]
HARMLESS = [
    "password = get_password(); token: str",
    f"task-{BODY} and sk-learn-is-a-library-for-python",
    f"gAAAA{BODY}-sk-{BODY}_hf_{BODY}",
    f"{BODY}/AIza{BODY}{BODY}+AKIA{'A2B3' * 9}",
    "postgres://app:${PASSWORD}@db http://db:8080/@ada Authorization: Bearer $TOKEN",
    'text.startswith("-----BEGIN PRIVATE KEY-----") and "-----END PRIVATE KEY-----" in text',
]


def contents(server, run):
    return [one["data"]["content"] for one in server.events(run)]


class SecretsTest(Case):
    def test_a_scan_finds_each_kind_and_shows_it_only_if_asked(self):
        server = self.serve()
        server.append(
            "r", *(user("".join(parts)) for _, *parts in CREDENTIALS), *map(user, HARMLESS)
        )
        found = json.loads(output(server.cli("scan", "--show", "--json")))["found"]
        self.assertEqual(
            [(one["kind"], one["text"]) for one in found],
            [(kind, text) for kind, _, text, _ in CREDENTIALS],
        )
        for words in (("scan",), ("scan", "r", "--json")):
            listed = output(server.cli(*words))
            self.assertIn("anthropic", listed)
            self.assertNotIn(BODY[:16], listed)

    def test_a_scan_takes_a_pattern_and_goes_through_pages(self):
        server = self.serve()
        for run in ("a", "a", "b"):
            server.append(run, *(user("to ada@example.com") for _ in range(700)))
        for runs, count in (((), 2100), (("a",), 1400)):
            listed = output(server.cli("scan", *runs, "--pattern", r"\w+@example", "--json"))
            places = [(one["run"], one["seq"]) for one in json.loads(listed)["found"]]
            self.assertEqual((len(places), len(set(places))), (count, count))
        for wrong in ("(", "a*", "(?=x)"):
            self.refused(server.post("/v1/scan", pattern=wrong), 400, "invalid", "pattern")

    def test_one_is_known_by_its_members_name_and_across_streamed_pieces(self):
        server, token = self.serve(), "ghp_" + BODY
        given = {"Authorization": f"Bearer {BODY}", "SecretAccessKey": BODY + "a/+b"}
        pieces = [event("stream.text", text=token[at : at + 8]) for at in range(0, 40, 8)]
        streamed = event("model.request"), *pieces, event("model.done", stop="end")
        server.append("r", intent("a", given=given), attempt("a"), result("a"), *streamed)
        found = server.post("/v1/scan", show=True).ok()["found"]
        self.assertEqual([one["text"] for one in found], [BODY, BODY + "a/+b", token])
        self.assertNotIn(BODY[:8], json.dumps(server.get("/v1/events", mask="true")))

    def test_a_masked_call_is_not_run_unasked_and_masked_thinking_is_not_sent(self):
        server, token = self.serve(), "ghp_" + BODY
        thinking = {"type": "thinking", "thinking": token, "signature": "SIGNED"}
        block = {"type": "opaque", "format": "anthropic", "block": thinking}
        said = turn("x", intent("a", given=f"echo {token}"))
        said = said[0], event("model.output", content=[block]), *said[1:]
        server.append("r", user("Go"), *said, attempt("a"), result("a", "unknown"), imported=True)
        server.append("r", settled("a", "not_done"))
        epoch = server.resume("r")["epoch"]
        self.refused(server.try_append("r", attempt("a"), epoch=epoch), 409, "not_callable")
        self.assertEqual(server.call("r", "a")["state"], "awaiting_approval")
        server.append("r", settled("a", "cancelled"))
        self.assertNotIn("SIGNED", json.dumps(server.messages("r", format="anthropic")))

    def test_an_import_loses_its_credentials_and_can_be_sent_again(self):
        server = self.serve()
        events = [*(user("".join(parts)) for _, *parts in CREDENTIALS), *map(user, HARMLESS)]
        self.assertEqual(server.append("r", *events, imported=True)["masked"], len(CREDENTIALS))
        masked = [before + MARK + after for _, before, _, after in CREDENTIALS]
        self.assertEqual(contents(server, "r"), masked + HARMLESS)
        again = server.append("r", *events, imported=True)
        self.assertEqual((again["version"], again.get("masked")), (len(events), None))
        call = intent("a", given={"key": "ghp_" + BODY}), attempt("a"), result("a")
        server.append("r", *call, imported=True)
        self.assertEqual(server.call("r", "a")["input"], {"key": MARK})
        self.assertTrue(server.post("/v1/verify").ok()["ok"])

    def test_what_was_redacted_stays_out_of_later_imports(self):
        server = self.serve()
        message = user("Write to ada@example.com.")
        server.append("r", message, imported=True)
        server.post("/v1/redact", match="ada@example.com").ok()
        self.assertTrue(server.append("r", message, imported=True)["events"][0]["duplicate"])
        for run in ("copy", "after a restart"):
            server.append(run, message, user("eda@example.com"), imported=True)
            self.assertEqual(contents(server, run), [f"Write to {MARK}.", "eda@example.com"])
            server.restart("--reindex")
        server.erase("oncelog:redacted")
        server.post("/v1/redact", match="text").ok()
        blocks = [{"type": "text", "text": "A text to ada@example.com"}]
        server.append("forgotten", user(blocks), imported=True)
        self.assertEqual(
            contents(server, "forgotten")[0][0]["text"], f"A {MARK} to ada@example.com"
        )

    def test_the_configuration_adds_patterns_and_can_spare_credentials(self):
        server = self.serve("[redact]\npatterns = ['\\w+@example\\.com']")
        text = f"ada@example.com ghp_{BODY}"
        server.append("r", user(text), imported=True)
        server.reload("[redact]\ncredentials = false")
        server.append("r", user(text), imported=True)
        self.assertEqual(contents(server, "r"), [f"{MARK} {MARK}", text])
        wrong = self.scratch() / "wrong.toml"
        wrong.write_text("[redact]\npatterns = ['a', '(']")
        refusal = oncelog("serve", "--config", str(wrong), "--data", ":memory:").stderr
        self.assertIn("line 2: patterns number 2 is no pattern", refusal)

    def test_a_sink_gets_neither_and_the_store_keeps_both(self):
        server, folder = self.serve("[redact]\npatterns = ['\\w+@example\\.com']"), self.scratch()
        text = f"ada@example.com ghp_{BODY}"
        call = intent("a", "bash", {"command": text, "key": text}), attempt("a")
        server.append("r", user(text), *call, result("a", "failed", content=text))
        output(server.cli("sink", "files", "--dir", str(folder), "--once"))
        copied = "".join(path.read_text() for path in folder.rglob("*.jsonl"))
        self.assertIn(f"{MARK} {MARK}", copied)
        self.assertNotRegex(copied, f"ada@|{BODY}")
        masked = server.get("/v1/runs/r/calls/a", mask="true")
        self.assertNotRegex(json.dumps(masked), f"ada@|{BODY}")
        self.assertEqual(server.call("r", "a")["content"], text)
