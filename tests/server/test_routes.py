"""Every route of the running server, held to the description that it serves."""

import hashlib
import json
import re
import subprocess

from harness import ROOT, Case, attempt, ended, event, intent, path_of, result, turn, until, user
from shared_server import closed, configured, decision, did, fact, rewound, task

TYPES = {
    "object": dict,
    "array": list,
    "string": str,
    "integer": int,
    "number": int | float,
    "boolean": bool,
    "null": type(None),
}
BLOB = b"a file"
SPEC = json.loads(subprocess.check_output(["node", ROOT / "server" / "openapi.mjs"]))


def parts_of(schema):
    """The schemas that a value must fit all of."""
    if "$ref" in schema:
        return parts_of(SPEC["components"]["schemas"][schema["$ref"].rsplit("/", 1)[1]])
    return [part for inner in schema.get("allOf", []) for part in parts_of(inner)] or [schema]


def faults(value, schema, where="", closed=True):
    """Where `value` departs from `schema`. If `closed`, an undescribed field is a fault too."""
    parts = parts_of(schema)
    described = {name: s for part in parts for name, s in part.get("properties", {}).items()}
    for part in parts:
        kinds = part.get("type", list(TYPES))
        kinds = [kinds] if isinstance(kinds, str) else kinds
        if not any(isinstance(value, TYPES[kind]) for kind in kinds):
            yield f"{where}: {value!r} is no {kinds}"
            return
        if value not in part.get("enum", [part.get("const", value)]):
            yield f"{where}: {value!r} is not listed"
        if "pattern" in part and not re.search(part["pattern"], value):
            yield f"{where}: {value!r} does not fit {part['pattern']}"
        if "not" in part and not any(faults(value, part["not"], closed=False)):
            yield f"{where}: {value!r} fits what it must not"
        fitting = [s for s in part.get("oneOf", []) if not any(faults(value, s, closed=False))]
        if "oneOf" in part and len(fitting) != 1:
            yield f"{where}: {value!r} fits {len(fitting)} alternatives"
        yield from (f"{where} lacks {n}" for n in part.get("required", []) if n not in value)
        for item in value if "items" in part else []:
            yield from faults(item, part["items"], f"{where}[]")
        if len(fitting) == 1:
            described |= {
                n: s
                for p in parts_of(fitting[0])
                for n, s in p.get("properties", {}).items()
                if n not in described
            }
    for name, member in value.items() if described else []:
        if name in described:
            yield from faults(member, described[name], f"{where}.{name}")
        elif closed:
            yield f"{where}.{name} is not described"


class RoutesTest(Case):
    def setUp(self):
        self.server = self.serve("[tools.send]\noverdue_ms = 1\n")
        self.visited = set()

    def visit(self, method, route, body=None, query=""):
        """Sends a request about the run `r`, and checks both it and its reply."""
        operation = SPEC["paths"][route][method]
        self.visited.add((method, route))
        if isinstance(body, dict):
            schema = operation["requestBody"]["content"]["application/json"]["schema"]
            self.assertEqual(list(faults(body, schema)), [])
        digest = hashlib.sha256(BLOB).hexdigest()
        names = {"run": "r", "id": "a", "call": "a", "name": "n", "sha256": digest}
        target = route.format(**names) + query
        reply = self.server.request(method.upper(), target, body)
        self.assertEqual(reply.status, 200, reply.body)
        kind = reply.headers.get_content_type()
        value = reply.json if kind == "application/json" else reply.body.decode()
        schema = operation["responses"]["200"]["content"][kind]["schema"]
        self.assertEqual(list(faults(value, schema)), [], route)
        return value

    def visit_orchestration(self):
        """Begins `r` afresh, and gives its views every field that they can have."""
        run, server = "/v1/runs/{run}", self.server
        server.append("owner", intent("a", once="taken"), *did("a", "unknown"))
        events = [
            *(configured(policy={"max_steps": 9}), user("Go."), fact("f", 1, ttl_ms=1)),
            *(fact("f", 2, "mail", verified_at="2020-01-01T00:00:00Z"), task("t", embedding=[1])),
            *(task("u", parent="t", cost=2, value=1, anyway=True), closed("u")),
            *(event("checkpoint", name="n"), intent("sent"), *did("sent"), rewound(8)),
            *(intent("twin"), intent("held", given=1, approval=True, approval_ttl_ms=600_000)),
            *(intent("a", given=2, approval=True), decision("a", "change", input=3)),
            intent("waits", given=4, once="taken"),
        ]
        self.visit("post", f"{run}/events", {"events": events, "expect_version": 0})
        self.assertEqual(len(self.visit("get", "/v1/approvals")["calls"]), 2)
        self.assertTrue(self.visit("get", f"{run}/facts")["facts"][0]["conflicts"])
        self.assertEqual(len(self.visit("get", f"{run}/tasks")["tasks"]), 2)
        self.assertTrue(self.visit("get", f"{run}/effects", query="?after=8")["calls"])
        epoch = self.visit("post", "/v1/claim", {"worker": "w"})["epoch"]
        child = self.visit("post", f"{run}/calls/{{call}}/child", {"epoch": epoch, "content": "x"})
        self.assertEqual(self.visit("get", run)["children"], [child["child"]])
        self.assertTrue(self.visit("post", f"{run}/fork", {"run": "f", "at": 8})["kept_effects"])
        self.assertTrue(any("decided" in e for e in self.visit("get", f"{run}/export")["events"]))
        self.assertEqual(
            self.visit("get", f"{run}/watch")["version"], self.visit("get", run)["version"]
        )
        self.assertTrue(self.visit("put", f"{run}/blobs/{{sha256}}", BLOB)["new"])
        self.assertEqual(self.visit("get", f"{run}/blobs/{{sha256}}"), BLOB.decode())
        inner = {"path": "/v1/runs/r/events", "body": {"events": [user("x")]}}
        self.assertTrue(self.visit("post", "/v1/together", {"requests": [inner]})["replies"])
        trigger = {"run": "r", "content": "x", "cron": "@yearly", "tz": "UTC", "missed": "all"}
        view = self.visit("put", "/v1/triggers/{name}", trigger)
        self.assertEqual(self.visit("get", "/v1/triggers/{name}"), view)
        self.assertEqual(self.visit("get", "/v1/triggers")["triggers"], [view])
        self.assertTrue(self.visit("delete", "/v1/triggers/{name}")["removed"])
        known = {"titles": ["x"], "embedding": [1], "every_ms": 1000}
        self.visit("put", "/v1/canonical-tasks/{name}", known)
        self.assertEqual(self.visit("get", "/v1/canonical-tasks")["tasks"][0]["dimensions"], 1)
        self.assertTrue(self.visit("delete", "/v1/canonical-tasks/{name}")["removed"])

    def visit_reading(self):
        events = [*turn("Paying.", intent("p", "pay")), *did("p", content="Paid."), ended()]
        self.server.append("paid", configured(labels={"team": "x"}), user("Pay."), *events)
        page = self.visit("get", "/v1/events", query="?rows=true&limit=1000")
        self.assertEqual({r["table"] for r in page["rows"]}, {"turns", "calls", "doubts", "runs"})
        place = {"cursor": page["cursor"], "expect": ""}
        view = self.visit("put", "/v1/consumers/{name}", place)
        self.assertEqual(self.visit("get", "/v1/consumers/{name}")["cursor"], view["cursor"])
        self.assertEqual(len(self.visit("get", "/v1/consumers")["consumers"]), 1)
        self.assertTrue(self.visit("delete", "/v1/consumers/{name}")["removed"])
        self.assertEqual(len(self.visit("get", "/v1/search", query="?q=pa*")["hits"]), 4)
        self.assertTrue(self.visit("get", "/v1/calls")["calls"])
        self.assertTrue(self.visit("get", "/v1/runs", query="?order=cost")["runs"])
        for by in ("day,model,run,label:team", "tool,label"):
            self.assertTrue(self.visit("get", "/v1/stats", query=f"?by={by}")["rows"])
        self.server.leave_in_doubt("unsure")
        self.assertTrue(self.visit("get", "/v1/doubts")["calls"])
        self.assertTrue(self.visit("get", "/v1/waiting")["doubts"])
        self.assertTrue(self.visit("get", "/v1/caller")["search"])
        self.assertIn("title", self.visit("get", "/v1/runs", query="?order=recent")["runs"][0])
        self.assertIn("total", self.visit("get", "/v1/runs/{run}/transcript", query="?limit=1"))
        for path in ("/", "/console.js", "/console.css", "/icon.svg"):
            self.assertTrue(self.visit("get", path))

    def test_each_route_answers_as_described(self):
        run = "/v1/runs/{run}"
        self.assertEqual(self.visit("post", f"{run}/resume", {"worker": "w"})["epoch"], 1)
        agent = {"system": "Be brief.", "tools": [{"name": "send", "input_schema": {}}]}
        picture = {"type": "media", "media_type": "image/png", "data": "AA=="}
        events = [
            event("run.configured", agent=agent, env={"dir": "."}, labels={"team": "x"}),
            {**user([picture]), "meta": {"trace": 1}},
            event("compaction", through=0, summary="So far, nothing."),
            *turn("On it.", intent("a"), intent("b")),
            attempt("b"),
            result("b", content="B", value={"n": 1}),
            event("x.note"),
        ]
        body = {"epoch": 1, "events": events, "transcript": "neutral"}
        appended = self.visit("post", f"{run}/events", body)
        self.assertEqual(appended["transcript"], self.visit("get", f"{run}/transcript"))
        self.assertEqual(appended["cursor"], {"step": 2, "next": "run_tools"})
        ask = {"epoch": 1, "id": "a", "attempt_id": "a1", "tool": "send", "input": None}
        self.assertTrue(self.visit("post", f"{run}/calls", ask)["execute"])
        self.assertFalse(self.visit("post", f"{run}/lease", {"epoch": 1})["released"])
        self.assertTrue(
            self.visit("post", f"{run}/lease", {"epoch": 1, "release": True})["released"]
        )
        self.assertEqual(self.visit("get", run)["cursor"]["next"], "settle")
        self.assertEqual(self.visit("get", run, query="?at=1")["status"], "running")
        until(lambda: self.visit("get", "/v1/alerts")["alerts"], "the call to be overdue")
        answers = [{"call": "a", "attempt": 1, "answer": "done"}]
        self.assertEqual(
            len(self.visit("post", f"{run}/recover", {"answers": answers})["settled"]), 1
        )
        self.assertEqual(self.visit("get", f"{run}/calls/{{call}}")["state"], "done")
        self.assertEqual(
            [c["call"] for c in self.visit("get", f"{run}/calls")["calls"]], ["a", "b"]
        )
        self.assertEqual(self.visit("get", f"{run}/events/{{id}}")["type"], "tool.intent")
        own = self.visit("get", f"{run}/events")["events"]
        self.assertEqual(self.visit("get", "/v1/events")["events"], own)
        exported = self.visit("get", f"{run}/export")["events"]
        lines = "\n".join(json.dumps(line) for line in exported).encode()
        self.assertEqual(self.visit("post", "/v1/import", lines)["runs"][0]["added"], 0)
        self.assertIn("through", self.visit("get", f"{run}/transcript", query="?keep_tokens=1"))
        self.assertEqual(self.visit("get", "/v1/runs")["runs"][0]["version"], len(own))
        self.assertTrue(self.visit("get", f"{run}/verify")["ok"])
        self.assertTrue(self.visit("post", "/v1/verify", {})["ok"])
        self.assertEqual(self.visit("get", "/v1/proofs/head")["size"], len(own))
        self.assertTrue(self.visit("get", "/v1/proofs/consistency", query="?from=1")["path"])
        self.assertEqual(self.visit("get", f"{run}/proof")["hash"], own[-1]["hash"])
        backup = {"directory": str(self.scratch()), "keep": 1}
        self.assertEqual(self.visit("post", "/v1/backup", backup)["backup"], 1)
        ages = {"dry_run": True, "ended_ms": 1000, "idle_ms": 86_400_000}
        self.assertEqual(self.visit("post", "/v1/retention", ages)["count"], 0)
        self.assertEqual(self.visit("post", "/v1/scan", {"show": True})["found"], [])
        redaction = {"match": "no such text", "dry_run": True}
        self.assertEqual(self.visit("post", "/v1/redact", redaction)["count"], 0)
        self.assertTrue(self.visit("post", "/v1/erase", {"runs": ["r"], "dry_run": True})["runs"])
        self.assertTrue(self.visit("post", f"{run}/erase", {"reason": "asked for"})["erased"])
        self.assertEqual(self.visit("get", "/v1/events")["events"][0]["type"], "run.erased")
        self.visit_orchestration()
        self.visit_reading()
        self.assertEqual(self.visit("get", "/healthz")["version"], SPEC["info"]["version"])
        self.assertIn("# TYPE oncelog_appends_total counter", self.visit("get", "/metrics"))
        self.assertTrue(self.visit("get", "/openapi.json") == SPEC, "the binary is out of date")
        described = {(method, route) for route, item in SPEC["paths"].items() for method in item}
        self.assertEqual(self.visited, described)

    def test_refusals_have_their_status_and_their_members(self):
        server = self.server
        server.append("r", intent("a"), attempt("a"), epoch=server.resume("r")["epoch"])

        def refused(reply, status, code, mentions=""):
            problem = self.refused(reply, status, code, mentions)
            self.assertEqual(list(faults(problem, SPEC["components"]["schemas"]["Problem"])), [])
            return problem

        for target, code in [
            ("/v1/runs/none", "no_such_run"),
            ("/v1/runs/none/events", "no_such_run"),
            ("/v1/runs/r/calls/none", "no_such_call"),
            ("/v1/runs/r/events/none", "no_such_event"),
            ("/v1/consumers/none", "no_such_consumer"),
            ("/v2/runs", "no_such_route"),
        ]:
            refused(server.request("GET", target), 404, code)
        wrong = server.request("DELETE", "/v1/runs/r/events")
        refused(wrong, 405, "method_not_allowed")
        self.assertEqual(wrong.headers["Allow"], "POST, GET")
        held = refused(server.post("/v1/runs/r/resume", worker="other"), 409, "lease_held")
        self.assertGreater(held["retry_after_ms"], 0)
        again = refused(server.try_append("r", attempt("a"), epoch=1), 409, "not_callable")
        self.assertEqual(again["call"]["state"], "running")
        stale = server.try_append("r", user("x"), expect_version=0)
        self.assertEqual(refused(stale, 409, "version_conflict")["version"], 3)
        place = {"cursor": server.get("/v1/events")["cursor"]}
        server.request("PUT", "/v1/consumers/c", place).ok()
        late = server.request("PUT", "/v1/consumers/c", {"cursor": "", "expect": ""})
        self.assertEqual(refused(late, 409, "cursor_conflict")["cursor"], place["cursor"])
        refused(server.try_append("r", user("x"), epoch=2), 409, "fenced")
        refused(server.try_append("r", user("x"), user(7, "bad")), 400, "invalid", "data.content")
        refused(server.try_append("r", event("lease.ended", reason="taken")), 400, "invalid")
        refused(server.try_append("oncelog:r", user("x")), 400, "invalid")
        for body in (b"", b"[]", b'{"events":[1,tru]}', b'{"events":"\xff"}'):
            refused(server.request("POST", "/v1/runs/r/events", body), 400, "invalid")
        for query in ("limt=1", "limit=0", "limit=1001", "after=-1", "order=up", "type=a&type=b"):
            reply = server.request("GET", f"/v1/runs/r/events?{query}")
            refused(reply, 400, "invalid", query.split("=")[0])
        for target in ("/v1/runs/r?at=4", "/v1/events?cursor=x-1", "/v1/runs/%zz", "/v1/runs/a%0A"):
            refused(server.request("GET", target), 400, "invalid")
        self.assertEqual(server.view("r")["version"], 3)

    def test_any_id_fits_in_a_path_or_a_query(self):
        for name in ("a/b", "a b+c", "?#%2F&=", "..", "é😀"):
            self.server.append(name, intent(name))
            self.assertEqual(self.server.call(name, name)["call"], name)
            self.assertEqual(self.server.get(path_of(name, "events", name))["run"], name)
            runs = self.server.get("/v1/runs", prefix=name)["runs"]
            self.assertEqual([run["run"] for run in runs], [name])

    def test_pages_follow_their_parameters(self):
        server = self.server
        for name in "cab":
            labels = event("run.configured", labels={"all": "1", "own": name})
            server.append(name, labels, *(intent(f"i{n}") for n in range(120)))
        server.resume("b")

        def runs(**query):
            page = server.get("/v1/runs", **query)
            return "".join(run["run"] for run in page["runs"]), page["cursor"]

        first, cursor = runs(limit=2)
        self.assertEqual((first, runs(cursor=cursor)), ("ab", ("c", None)))
        self.assertEqual(runs(status="idle"), ("ac", None))
        self.assertEqual(runs(label=["all:1", "own:c"]), ("c", None))

        def seqs(**query):
            return [e["seq"] for e in server.get("/v1/runs/a/events", **query)["events"]]

        self.assertEqual(seqs(), list(range(1, 101)))
        self.assertEqual(seqs(after=2, before=5), [3, 4])
        self.assertEqual(seqs(order="desc", limit=2), [121, 120])
        self.assertEqual(seqs(type="run.configured"), [1])
        calls = server.get("/v1/runs/a/calls", after=1, at=4)["calls"]
        self.assertEqual([call["step"] for call in calls], [2, 3])
