"""What one tenant's token can do to, and learn of, another's runs."""

import hashlib
import json
import re

from harness import Case, attempt, event, intent, make_token, path_of, result, user

SCOPES = ("read", "write", "approve", "admin")
SECRET = "marmalade"
BLOB = SECRET.encode()
DIGEST = hashlib.sha256(BLOB).hexdigest()

# For each route: the scopes that admit it, and whether it takes a token with no prefix.
ANY, READ, WRITE, ADMIN = set(SCOPES), {"read"}, {"write"}, {"admin"}
ADMITTED_BY = {
    "POST /v1/runs/{run}/events": (WRITE, False),
    "POST /v1/together": (WRITE | {"approve"}, False),
    "POST /v1/runs/{run}/erase": (ADMIN, False),
    "POST /v1/import": (ADMIN, False),
    "POST /v1/erase": (ADMIN, False),
    "POST /v1/redact": (ADMIN, False),
    "POST /v1/scan": (READ, False),
    "GET /v1/doubts": (READ | {"approve"}, False),
    "GET /v1/approvals": (READ | {"approve"}, False),
    "GET /v1/waiting": (READ | {"approve"}, False),
    "GET /v1/caller": (ANY, False),
    "GET /v1/canonical-tasks": (READ, True),
    "PUT /v1/canonical-tasks/{name}": (WRITE, True),
    "DELETE /v1/canonical-tasks/{name}": (WRITE, True),
    **dict.fromkeys(("POST /v1/retention", "POST /v1/backup", "POST /v1/verify"), (ADMIN, True)),
    **dict.fromkeys(
        ("GET /metrics", "GET /v1/proofs/head", "GET /v1/proofs/consistency"), (READ | ADMIN, True)
    ),
}


def admitted_by(method, path):
    if f"{method} {path}" in ADMITTED_BY:
        return ADMITTED_BY[f"{method} {path}"]
    if path.startswith("/v1/consumers"):
        return READ | ADMIN, False
    if not path.startswith("/v1/"):
        return ANY, False
    return (READ if method == "GET" else WRITE), False


def exported(run, *events, previous=bytes(32), after=0):
    """Lines of an export that no server wrote. An event is its type, its data and its header."""

    def number(value):
        return value.to_bytes(8, "big")

    def text(value):
        return number(len(value.encode())) + value.encode()

    lines = []
    for seq, (kind, data) in enumerate(events, after + 1):
        payload = text(json.dumps(data, separators=(",", ":"))) + text("")
        header = [text(run), number(seq), text(f"e{seq}"), text(kind), number(4102444800000)]
        header += [text(""), number(0), number(0), text("")]
        digest = hashlib.sha256(bytes(16) + payload).digest()
        previous = hashlib.sha256(previous + b"".join(header) + digest).digest()
        line = {"run": run, "seq": seq, "id": f"e{seq}", "type": kind, "data": data, "epoch": 0}
        line |= {"at": "2100-01-01T00:00:00.000Z", "salt": "00" * 16, "hash": previous.hex()}
        lines.append(json.dumps(line, separators=(",", ":")))
    return "\n".join(lines).encode()


class Tenants(Case):
    def setUp(self):
        every = ",".join(SCOPES)
        wanted = {"root": (every, None), "a": (every, "a-"), "b": (every, "b-")}
        wanted |= {scope: (scope, None) for scope in SCOPES}
        wanted |= {f"a-{scope}": (scope, "a-") for scope in SCOPES}
        made = {name: make_token(name, *rest) for name, rest in wanted.items()}
        self.server = self.serve("".join(config for _, config in made.values()))
        self.by = {name: self.server.using(token) for name, (token, _) in made.items()}
        self.a, self.b, self.root = self.by["a"], self.by["b"], self.by["root"]

    def fill(self, client, run, text):
        """A run with something in every list."""
        client.append(run, event("run.configured", labels={text: text}), user(text, "e"))
        client.append(run, intent(f"waits-{text}", given=text, approval=True))
        client.leave_in_doubt(run, "c", given=[text])
        epoch = client.resume(run)["epoch"]
        client.append(run, intent("next", "other", text), epoch=epoch)
        client.release(run, epoch)
        client.append(f"{run}-work", user(text))
        client.request("PUT", path_of(run, "blobs", DIGEST), BLOB).ok()
        client.append(f"{run}-over", event("run.ended", outcome="failed"))
        for name, target in ((run, run), (f"{run}-stops", f"{run}-over")):
            body = {"run": target, "content": text, "at": "2001-01-01T00:00:00Z"}
            if name == run:
                body["at"] = "2101-01-01T00:00:00Z"
            client.request("PUT", f"/v1/triggers/{name}", body).ok()
        client.request("PUT", f"/v1/consumers/{run}", {"cursor": ""}).ok()

    def routes(self):
        described = self.root.get("/openapi.json")["paths"]
        methods = ("get", "post", "put", "delete")
        routes = [(m.upper(), path) for path in described for m in methods if m in described[path]]
        self.assertGreater(len(routes), 45)
        return routes

    def send(self, client, method, path, run):
        """A request that is well formed, and is aimed at `run` wherever it can name one."""
        append = {"events": [user("x")]}
        bodies = {
            "events": append,
            "calls": {"epoch": 1, "id": "c", "attempt_id": "t", "tool": "send", "input": 1},
            "resume": {"worker": "w", "take_over": True},
            "claim": {"worker": "w"},
            "lease": {"epoch": 1},
            "child": {"epoch": 1, "content": "x"},
            "erase": {"dry_run": True} | ({"runs": [run]} if path == "/v1/erase" else {}),
            "fork": {"run": "a-fork"},
            "together": {"requests": [{"path": path_of(run, "events"), "body": append}]},
            "import": exported(run, ("user.message", {"content": "x"})),
            "retention": {"dry_run": True, "ended_ms": 1},
            "scan": {"pattern": SECRET, "show": True},
            "redact": {"match": SECRET},
            "backup": {"directory": str(self.server.directory / "backups")},
            "blobs": BLOB,
            "consumers": {"cursor": ""},
            "triggers": {"run": run, "content": "x", "every_ms": 10**9},
            "canonical-tasks": {"titles": ["x"]},
        }
        queries = {"search": f"q={SECRET}", "effects": "after=1", "consistency": "from=0"}
        queries |= {"stats": "by=run", "triggers": "limit=1" if path == "/v1/triggers" else ""}
        noun = re.sub(r"/\{\w+\}$", "", path).rsplit("/", 1)[-1]
        target = path.format(run=run, name=run, call="c", id="e", sha256=DIGEST)
        if method == "GET" and queries.get(noun):
            target += "?" + queries[noun]
        return client.request(
            method, target, bodies.get(noun, {}) if method in ("POST", "PUT") else None
        )

    def test_each_route_admits_just_its_scopes(self):
        self.fill(self.a, "a-1", "own")
        for method, path in self.routes():
            scopes, whole_store = admitted_by(method, path)
            for scope in SCOPES:
                for name in (scope, f"a-{scope}"):
                    # A consumer belongs to the token that made it.
                    run = f"a-{name}" if "consumers" in path else "a-1"
                    with self.subTest(method=method, path=path, token=name):
                        reply = self.send(self.by[name], method, path, run)
                        admitted = scope in scopes and not (whole_store and name != scope)
                        self.assertEqual(reply.status != 403, admitted, reply.body[:300])
                        self.assertNotIn(reply.status, (400, 401, 500), reply.body[:300])

    def test_no_route_shows_or_changes_what_is_another_tenants(self):
        other = f"b-{SECRET}"
        self.fill(self.a, "a-1", "own")
        self.fill(self.b, other, SECRET)

        def stored():
            runs = self.b.get("/v1/runs")["runs"]
            return runs, self.b.get("/v1/triggers")["triggers"][0], self.b.get("/v1/consumers")

        before = stored()
        for method, path in self.routes():
            if not path.startswith("/v1/"):
                continue
            for name in ("a", *(f"a-{scope}" for scope in SCOPES)):
                with self.subTest(method=method, path=path, token=name):
                    reply = self.send(self.by[name], method, path, other)
                    if "{run}" in path:
                        self.assertEqual(reply.status, 403)
                    # A refusal may repeat the name that the request gave.
                    shown = reply.body.replace(other.encode(), b"") if "{" in path else reply.body
                    self.assertNotIn(BLOB, shown)
        after = stored()
        self.assertEqual(after[:2], before[:2])
        self.assertEqual([c["name"] for c in after[2]["consumers"]], [other])

    def test_a_transcript_in_an_append_needs_read(self):
        self.a.append("a-1", user(SECRET))
        note = event("alert.acknowledged", kind="stuck")
        for name in ("a-write", "a-approve"):
            reply = self.by[name].try_append("a-1", note, transcript="neutral")
            self.refused(reply, 403, "forbidden", "read")

    def test_an_import_reaches_no_other_tenant(self):
        self.b.append("b-1", event("run.configured", policy={"max_tokens": 5}), user(SECRET))
        life = self.b.events("b-1")[0]["hash"][:32]
        trigger = {"trigger": {"run": "b-1", "content": "x", "every_ms": 10}, "next": 1}
        fork = {"from": "b-1", "life": life, "at": 2, "depth": 1, "has_messages": True}
        child = {"parent": "b-1", "call": "c", "at": 1, "ancestors": [life]}
        for kind, data, status in (
            ("trigger.set", trigger, 400),
            ("run.forked", fork, 403),
            ("run.forked", fork | {"from": "a-0", "payers": [life]}, 403),
            ("run.spawned", child, 403),
            ("run.spawned", child | {"parent": "a-0"}, 403),
        ):
            with self.subTest(data):
                reply = self.a.request("POST", "/v1/import", exported("a-1", (kind, data)))
                self.assertEqual(reply.status, status, reply.body)
        self.assertEqual(self.a.run_ids(), [])

    def test_an_import_takes_no_once_beyond_its_prefix(self):
        elsewhere = self.serve()
        elsewhere.append("a-1", intent("c", once="b:invoice"), attempt("c"), result("c"))
        lines = elsewhere.cli("export", "a-1").stdout.encode()
        self.refused(self.a.request("POST", "/v1/import", lines), 403, "forbidden", "once")
        self.root.request("POST", "/v1/import", lines).ok()

    def test_an_import_adds_to_a_live_run_only_as_an_append_could(self):
        self.a.append("a-1", intent("c", approval=True))

        def approve(name):
            last = self.a.events("a-1")[-1]
            decision = ("tool.approval", {"call": "c", "decision": "approve"})
            lines = exported(
                "a-1", decision, previous=bytes.fromhex(last["hash"]), after=last["seq"]
            )
            return self.by[name].request("POST", "/v1/import", lines)

        self.refused(approve("a-admin"), 403, "forbidden", "write")
        self.a.resume("a-1")
        self.refused(approve("a"), 409, "lease_held")
        self.assertEqual(self.a.call("a-1", "c")["state"], "awaiting_approval")

    def test_a_once_that_another_tenant_took_waits_for_a_person(self):
        self.a.append("a-1", intent("c", once="b:invoice"), attempt("c"), result("c"))
        for client, run in ((self.b, "b-1"), (self.root, "b-2")):
            epoch = client.resume(run)["epoch"]
            view = client.ask(run, epoch, "c", once="b:invoice")
            self.assertEqual((view["state"], view["foreign_once"]), ("awaiting_approval", True))
            client.append(run, event("tool.approval", call="c", decision="approve"))
            self.assertTrue(client.ask(run, epoch, "c", once="b:invoice")["execute"])
        epoch = self.a.resume("a-2")["epoch"]
        self.assertEqual(self.a.ask("a-2", epoch, "c", once="b:invoice")["state"], "done")
