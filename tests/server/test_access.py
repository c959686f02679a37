"""Tokens: who may use which route, on which runs, and under whose name."""

import hashlib
import json
import socket
import tomllib
from urllib.parse import quote

from harness import (
    PATIENCE,
    Case,
    attempt,
    ended,
    event,
    fresh_id,
    intent,
    make_token,
    oncelog,
    path_of,
    printed,
    result,
    settled,
    until,
    user,
)
from mock_tool import Endpoint, MockTool
from shared_server import blob_path, trigger_path

SCOPES = ("read", "write", "approve", "admin")
PREFIX = "own/"
BLOB = b"a file"
TRIGGER = {"content": "x", "at": "2999-01-01T00:00:00Z"}
# What a token's prefix does on a route: keeps it to some runs, filters the reply, or bars it.
RUN, FILTER, BARRED = "run", "filter", "barred"
OPEN = ("/healthz", "/", "/console.js", "/console.css", "/icon.svg")
# Each other route: the scopes that open it, and what a prefix does.
RULES = {
    "GET /openapi.json": (SCOPES, FILTER),
    "GET /metrics": (("read", "admin"), BARRED),
    "GET /v1/proofs/head": (("read", "admin"), BARRED),
    "GET /v1/proofs/consistency": (("read", "admin"), BARRED),
    "GET /v1/runs": (("read",), FILTER),
    "GET /v1/events": (("read",), FILTER),
    "GET /v1/alerts": (("read",), FILTER),
    "GET /v1/search": (("read",), FILTER),
    "GET /v1/calls": (("read",), FILTER),
    "GET /v1/stats": (("read",), FILTER),
    "GET /v1/doubts": (("read", "approve"), FILTER),
    "GET /v1/waiting": (("read", "approve"), FILTER),
    "GET /v1/caller": (SCOPES, FILTER),
    "GET /v1/consumers": (("read", "admin"), FILTER),
    "GET /v1/consumers/{name}": (("read", "admin"), FILTER),
    "PUT /v1/consumers/{name}": (("read", "admin"), FILTER),
    "DELETE /v1/consumers/{name}": (("read", "admin"), FILTER),
    "GET /v1/runs/{run}": (("read",), RUN),
    "GET /v1/runs/{run}/transcript": (("read",), RUN),
    "GET /v1/runs/{run}/events": (("read",), RUN),
    "GET /v1/runs/{run}/events/{id}": (("read",), RUN),
    "GET /v1/runs/{run}/calls": (("read",), RUN),
    "GET /v1/runs/{run}/calls/{call}": (("read",), RUN),
    "GET /v1/runs/{run}/watch": (("read",), RUN),
    "GET /v1/runs/{run}/export": (("read",), RUN),
    "GET /v1/runs/{run}/verify": (("read",), RUN),
    "GET /v1/runs/{run}/proof": (("read",), RUN),
    "POST /v1/runs/{run}/events": (("write",), RUN),
    "POST /v1/runs/{run}/calls": (("write",), RUN),
    "POST /v1/runs/{run}/resume": (("write",), RUN),
    "POST /v1/runs/{run}/lease": (("write",), RUN),
    "POST /v1/runs/{run}/recover": (("write",), RUN),
    "GET /v1/approvals": (("read", "approve"), FILTER),
    "GET /v1/runs/{run}/effects": (("read",), RUN),
    "GET /v1/runs/{run}/facts": (("read",), RUN),
    "GET /v1/runs/{run}/tasks": (("read",), RUN),
    "GET /v1/runs/{run}/blobs/{sha256}": (("read",), RUN),
    "PUT /v1/runs/{run}/blobs/{sha256}": (("write",), RUN),
    "POST /v1/runs/{run}/calls/{call}/child": (("write",), RUN),
    "POST /v1/runs/{run}/fork": (("write",), RUN),
    "POST /v1/claim": (("write",), FILTER),
    "POST /v1/together": (("write", "approve"), FILTER),
    "GET /v1/triggers": (("read",), FILTER),
    "GET /v1/triggers/{name}": (("read",), RUN),
    "PUT /v1/triggers/{name}": (("write",), RUN),
    "DELETE /v1/triggers/{name}": (("write",), RUN),
    "GET /v1/canonical-tasks": (("read",), BARRED),
    "PUT /v1/canonical-tasks/{name}": (("write",), BARRED),
    "DELETE /v1/canonical-tasks/{name}": (("write",), BARRED),
    "POST /v1/runs/{run}/erase": (("admin",), RUN),
    "POST /v1/import": (("admin",), RUN),
    "POST /v1/backup": (("admin",), BARRED),
    "POST /v1/verify": (("admin",), BARRED),
    "POST /v1/scan": (("read",), RUN),
    "POST /v1/erase": (("admin",), RUN),
    "POST /v1/redact": (("admin",), RUN),
    "POST /v1/retention": (("admin",), BARRED),
}


class AccessCase(Case):
    """`self.holder[NAME]` is a client. Each scope has a token of its name, and one with `_own`."""

    @classmethod
    def setUpClass(cls):
        cls.tokens = {
            "all": make_token("all", ",".join(SCOPES)),
            "all_own": make_token("all_own", ",".join(SCOPES), PREFIX),
            **{scope: make_token(scope, scope) for scope in SCOPES},
            **{f"{scope}_own": make_token(f"{scope}_own", scope, PREFIX) for scope in SCOPES},
        }

    def guard(self, config=""):
        self.server = self.serve(config + "".join(toml for _, toml in self.tokens.values()))
        self.holder = {name: self.server.using(made[0]) for name, made in self.tokens.items()}
        self.server.token = self.holder["all"].token
        return self.server


class RouteTest(AccessCase):
    def setUp(self):
        self.guard()
        self.backups = self.scratch()

    def new_run(self, prefix):
        """A run on which every request of `send` succeeds, and its export."""
        run = prefix + fresh_id()
        self.server.append(run, intent("a"), epoch=self.server.resume(run)["epoch"])
        self.server.request("PUT", blob_path(run, BLOB), BLOB).ok()
        self.set_trigger(run)
        self.server.append(run + "-to-claim", user("x"))
        return run, self.server.get(path_of(run, "export"))["events"]

    def set_trigger(self, run):
        self.server.request("PUT", trigger_path(run), {"run": run, **TRIGGER}).ok()

    def send(self, client, route, run, export):
        method, template = route.split()
        target = template.replace("/v1/runs/{run}", path_of(run)).format(
            id="a", call="a", name=quote(run, safe=""), sha256=hashlib.sha256(BLOB).hexdigest()
        )
        last = template.rsplit("/", 1)[1]
        body = {
            "events": {"events": [user("x")]},
            "calls": {"epoch": 1, "id": "b", "attempt_id": "b1", "tool": "send", "input": None},
            "resume": {"worker": "w", "take_over": True},
            "lease": {"epoch": 1, "release": True},
            "erase": {"reason": "asked for"},
            "import": "\n".join(map(json.dumps, export)).encode(),
            "backup": {"directory": str(self.backups)},
            "retention": {"dry_run": True, "idle_ms": 1000},
            "scan": {"run": run},
            "redact": {"match": "a text", "runs": [run], "dry_run": True},
            "child": {"epoch": 1, "content": "x"},
            "fork": {"run": PREFIX + fresh_id()},
            "claim": {"worker": "w"},
            "together": {"requests": []},
            "{sha256}": BLOB,
            "{name}": {"run": run, **TRIGGER} if "triggers" in route else {"titles": ["x"]},
        }.get(last, {})
        if template == "/v1/erase":
            body["runs"] = [run]
        if "consumers/" in route:
            # A consumer is its maker's, so each client makes one first, if it may.
            target, body = f"/v1/consumers/{fresh_id()}", {"cursor": ""}
            client.request("PUT", target, body)
        query = {"consistency": "?from=1", "effects": "?after=1", "search": "?q=x"}.get(last, "")
        return client.request(method, target + query, body if method in ("POST", "PUT") else None)

    def test_every_route_has_its_rule_here(self):
        paths = self.server.get("/openapi.json")["paths"]
        routes = {f"{method.upper()} {path}" for path, item in paths.items() for method in item}
        self.assertEqual(routes, {*RULES, *(f"GET {path}" for path in OPEN)})

    def test_only_the_open_routes_answer_a_stranger(self):
        subject = self.new_run(PREFIX)
        feed, token = self.server.feed(), self.server.token
        stored = hashlib.sha256(token.encode()).hexdigest()
        for wrong in (None, "x", token[:-1], token + "x", token.swapcase(), stored):
            for route in RULES:
                with self.subTest(route, token=wrong):
                    reply = self.send(self.server.using(wrong), route, *subject)
                    self.refused(reply, 401, "unauthorized")
                    self.assertRegex(reply.headers["WWW-Authenticate"], "^Bearer")
        self.assertEqual(self.server.feed(), feed)
        stranger = self.server.using(None)
        for path in OPEN:
            self.assertEqual(stranger.request("GET", path).status, 200, path)
        for value in ("", "Bearer", "Bearer ", token, f"Basic {token}"):
            reply = stranger.request("GET", "/v1/runs", headers={"Authorization": value})
            self.refused(reply, 401, "unauthorized")
        stranger.request("GET", "/v1/runs", headers={"Authorization": f"bearer {token}"}).ok()

    def test_each_route_opens_to_its_scopes_alone(self):
        for route, (scopes, _) in RULES.items():
            subject = self.new_run(PREFIX)
            before = self.server.get("/v1/proofs/head")["size"]
            for scope in set(SCOPES) - set(scopes):
                with self.subTest(route, scope=scope):
                    self.refused(self.send(self.holder[scope], route, *subject), 403, "forbidden")
            self.assertEqual(self.server.get("/v1/proofs/head")["size"], before, route)
            for scope in scopes:
                with self.subTest(route, scope=scope):
                    reply = self.send(self.holder[scope], route, *subject)
                    self.assertEqual(reply.status, 200, reply.body)

    def test_a_prefix_holds_on_each_route_whether_or_not_the_run_exists(self):
        limited = self.holder["all_own"]
        outside = [self.new_run(prefix) for prefix in ("own", "OWN/", "x/own/")]
        export = [{**line, "run": "missing"} for line in outside[0][1]]
        erased = self.new_run("erased")
        self.server.erase(erased[0])
        self.set_trigger("missing")
        for route, (_, effect) in RULES.items():
            with self.subTest(route):
                own = self.new_run(PREFIX)
                before = self.server.get("/v1/proofs/head")["size"]
                for subject in [*outside, erased, ("missing", export)] if effect == RUN else []:
                    self.refused(self.send(limited, route, *subject), 403, "forbidden")
                self.assertEqual(self.server.get("/v1/proofs/head")["size"], before)
                reply = self.send(limited, route, *own)
                self.assertEqual(reply.status, 403 if effect == BARRED else 200, reply.body)

    def test_a_stranger_is_refused_before_the_body(self):
        with socket.create_connection(("127.0.0.1", self.server.port), PATIENCE) as link:
            link.sendall(
                b"POST /v1/runs/r/events HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n"
                b"Content-Type: application/json\r\nContent-Length: 60000000\r\n\r\n"
            )
            self.assertEqual(link.recv(12, socket.MSG_WAITALL), b"HTTP/1.1 401")

    def test_a_token_opens_one_request_and_not_its_connection(self):
        connection = self.begin_get(self.server, "/v1/runs")
        self.assertTrue(connection.getresponse().read())
        connection.request("GET", "/v1/runs")
        with connection.getresponse() as response:
            self.assertEqual(response.status, 401)

    def test_any_host_will_do_but_no_foreign_origin(self):
        self.server.request("GET", "/v1/runs", headers={"Host": "log.invalid"}).ok()
        reply = self.server.request("GET", "/v1/runs", headers={"Origin": "http://other.invalid"})
        self.refused(reply, 403, "forbidden", "Origin")


class FilterTest(AccessCase):
    def test_a_prefix_filters_lists_alerts_and_the_feed(self):
        server = self.guard("[tools.send]\noverdue_ms = 1\n")
        reader, own = self.holder["read_own"], ["own/1", "own/2"]
        runs = ["a", "own", own[0], "own0", own[1], "z"]
        for run in runs:
            server.append(run, event("run.configured", labels={"k": "v"}))
            server.leave_in_doubt(run)
        for query in ({}, {"prefix": "o"}, {"status": "idle"}, {"label": "k:v"}):
            self.assertEqual(reader.run_ids(**query), own, query)
        self.assertEqual(reader.run_ids(prefix="own/2"), own[1:])
        self.assertEqual(reader.run_ids(prefix="z"), [])
        for limit in (1, 5):
            cursor = server.get("/v1/runs", limit=limit)["cursor"]
            self.assertLessEqual(set(reader.run_ids(cursor=cursor)), set(own))
        until(lambda: len(server.get("/v1/alerts")["alerts"]) == len(runs), "the alerts")
        self.assertEqual(sorted(a["run"] for a in reader.get("/v1/alerts")["alerts"]), own)
        self.assertEqual(reader.feed(), [e for e in server.feed() if e["run"] in own])
        self.assertEqual([e["run"] for e in reader.feed(type="tool.call")], own)

    def test_a_filtered_feed_reads_past_others_events_and_waits_for_its_own(self):
        server, reader = self.guard(), self.holder["read_own"]
        stream = self.follow(reader, "/v1/events")
        poll = self.begin_get(reader, "/v1/events?wait_ms=300000")
        for _ in range(3):
            server.append("other", *(event("x.noise") for _ in range(1000)))
        server.append("own/1", user("x", "mine"))
        self.assertEqual(next(stream), "mine")
        self.assertEqual([e["id"] for e in json.load(poll.getresponse())["events"]], ["mine"])
        self.assertEqual([e["id"] for e in reader.feed()], ["mine"])


class ApproveTest(AccessCase):
    def setUp(self):
        self.guard().leave_in_doubt("r")
        self.writer, self.approver = self.holder["write"], self.holder["approve"]

    def test_a_writer_settles_only_under_the_open_lease(self):
        for events in ([settled("a")], [user("x"), settled("a")]):
            self.refused(self.writer.try_append("r", *events), 403, "forbidden", "approve")
        self.assertIn(self.writer.try_append("r", settled("a"), epoch=1).status, (403, 409))
        epoch = self.writer.resume("r")["epoch"]
        self.refused(self.writer.try_append("r", settled("a")), 403, "forbidden", "approve")
        self.assertEqual(self.server.call("r", "a")["state"], "maybe_done")
        self.writer.append("r", settled("a"), epoch=epoch)
        self.assertEqual(self.server.call("r", "a")["state"], "done")

    def test_imported_settles_only_what_was_imported(self):
        self.refused(self.writer.try_append("r", settled("a"), imported=True), 403, "forbidden")
        old = [intent("b"), attempt("b"), result("b", "unknown")]
        self.writer.append("one batch", *old, settled("b"), imported=True)
        self.writer.append("two batches", *old, imported=True)
        self.writer.append("two batches", settled("b"), imported=True)

    def test_an_approver_settles_and_acknowledges_and_does_nothing_else(self):
        for other in (user("x"), event("x.note"), ended("failed"), intent("b"), result("a")):
            for events in ([other], [settled("a"), other]):
                self.refused(self.approver.try_append("r", *events), 403, "forbidden")
        self.refused(self.holder["approve_own"].try_append("r", settled("a")), 403, "forbidden")
        self.refused(
            self.approver.try_append("new", event("run.started", policy={})), 403, "forbidden"
        )
        self.approver.append("r", settled("a", "not_done"))
        self.writer.append("r", result("a"), epoch=1)
        self.approver.append("r", event("alert.acknowledged", kind="contradiction"))
        self.assertEqual(self.server.get("/v1/alerts")["alerts"], [])


class ActorTest(AccessCase):
    def test_events_bear_the_name_of_the_token_whose_request_wrote_them(self):
        server = self.guard(self.enterContext(MockTool()).config())
        writer = self.holder["write"]
        writer.leave_in_doubt("r", tool="unprobed")
        self.holder["approve"].append("r", settled("a"))
        self.assertEqual([e["actor"] for e in server.events("r")], [*["write"] * 4, "approve"])

        writer.resume("lapses", ttl_ms=100)
        (lapse,) = until(lambda: server.events("lapses", type="lease.ended"), "the lease to end")
        self.assertIsNone(lapse["actor"])
        writer.leave_in_doubt("probed")
        writer.recover("probed")
        self.assertEqual({e["actor"] for e in server.events("probed", type="tool.probe")}, {None})

        self.holder["admin"].erase("r")
        self.assertEqual([e["actor"] for e in server.feed(type="run.erased")], ["admin"])
        self.assertTrue(printed(server.cli("verify", "--json"))["ok"])

    def test_a_client_cannot_choose_its_actor(self):
        server = self.guard()
        self.holder["write"].try_append("r", {**user("x"), "actor": "all"})
        self.holder["write"].append("r", user("x"), imported=True)
        self.assertEqual({e["actor"] for e in server.events("r")}, {"write"})


class SecrecyTest(AccessCase):
    def test_no_token_or_payload_reaches_the_servers_log(self):
        secret, header = fresh_id(), fresh_id()
        probe = self.enterContext(Endpoint(lambda *_: (200, {"answer": secret})))
        server = self.guard(
            f'[tools.send]\nprobe_url = "{probe.url}/?key={header}"\noverdue_ms = 1\n'
            f'probe_headers = {{ Authorization = "{header}" }}\n'
        )
        server.append("r", {**user(secret), "meta": {"m": secret}})
        server.leave_in_doubt("r", given=secret)
        server.recover("r")
        until(lambda: "alert overdue" in server.log, "the alert")
        server.append("r", settled("a", "not_done"))
        server.append("r", result("a", content=secret), epoch=1)
        server.request("POST", path_of("r", "events"), f'{{"events":[{secret}'.encode())
        refusal = server.using(secret).request("GET", "/v1/runs")
        self.assertNotIn(secret.encode(), refusal.body)
        server.erase("r")
        for mistake in (
            f'[tokens.a]\nscopes = ["read"]\nsha256 = "{server.token}"\n',
            f'[tools.a]\nprobe_url = "{probe.url}"\nprobe_headers = {{ A = "{header}\\n" }}\n',
        ):
            self.assertIn("was not reloaded", server.reload(mistake))
        server.stop()
        for hidden in (secret, header, *(token for token, _ in self.tokens.values())):
            self.assertNotIn(hidden, server.log)

    def test_a_probe_carries_its_headers_and_takes_them_nowhere_else(self):
        seen = {}

        def respond(path, headers, _body):
            seen[path] = headers["Authorization"]
            return (307, {}, ("Location", "/elsewhere")) if path == "/moved" else (200, {})

        probe = self.enterContext(Endpoint(respond))
        server = self.guard(
            f'[tools.bare]\nprobe_url = "{probe.url}/bare"\n'
            f'[tools.moved]\nprobe_url = "{probe.url}/moved"\n'
            'probe_headers = { Authorization = "Bearer for-the-tool" }\n'
        )
        for tool in ("moved", "bare"):
            server.leave_in_doubt(tool, tool=tool)
            server.recover(tool)
        self.assertEqual(seen, {"/moved": "Bearer for-the-tool", "/bare": None})
        self.assertNotIn("for-the-tool", json.dumps(server.feed()))


class CommandTest(AccessCase):
    def test_the_configuration_holds_the_hash_and_never_the_secret(self):
        name, prefix = 'ci "bot".é', 'a"\\é/'
        token, config = make_token(name, "read,write", prefix)
        digest = hashlib.sha256(token.encode()).hexdigest()
        entry = {"sha256": digest, "scopes": ["read", "write"], "runs": prefix}
        self.assertEqual(tomllib.loads(config), {"tokens": {name: entry}})
        self.assertNotEqual(make_token(name, "read,write", prefix)[0], token)
        client = self.serve(config).using(token)
        client.append(prefix + "r", user("x"))
        self.assertEqual(client.feed()[0]["actor"], name)

    def test_a_wrong_call_makes_no_token(self):
        for words in (("a",), ("a", "--scopes", "root"), ("--scopes", "read")):
            done = oncelog("token", *words)
            self.assertEqual((done.returncode, done.stdout), (2, ""), words)

    def test_commands_send_the_token_of_the_environment(self):
        self.guard().append("r", user("x"))
        self.assertIn("x", self.holder["read"].cli("transcript", "r").stdout)
        done = self.server.using(None).cli("runs")
        self.assertEqual(done.returncode, 1)
        self.assertIn("ONCELOG_TOKEN", done.stderr)
        done = self.holder["read"].cli("erase", "r", "--reason", "x", "--json")
        self.assertEqual(printed(done, 1)["code"], "forbidden")
