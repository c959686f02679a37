"""The routes that the console is built on, and its own files."""

import re

from harness import ended, event, intent, path_of, settled, turn, user
from shared_server import HOSTILE, ODD_ID, OWN, SharedCase, configured, did

FILES = {
    "/": "text/html",
    "/console.js": "text/javascript",
    "/console.css": "text/css",
    "/icon.svg": "image/svg+xml",
}
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)


def paged(client, path, member, **query):
    items = []
    while query.get("cursor", "") is not None:
        page = client.get(path, **query)
        assert len(page[member]) <= query.get("limit", 1000), page
        items += page[member]
        query["cursor"] = page["cursor"]
    return items


class ConsoleRoutesTest(SharedCase):
    def doubts(self, client=None, **query):
        calls = paged(client or self.server, "/v1/doubts", "calls", **query)
        return [(call["run"], call["call"]) for call in calls if self.r in call["run"]]

    def recent(self, client=None, **query):
        query = {"order": "recent", "prefix": self.r, **query}
        return paged(client or self.server, "/v1/runs", "runs", **query)

    def test_the_files_need_no_token_and_come_under_a_strict_policy(self):
        for path, kind in FILES.items():
            with self.subTest(path):
                reply = self.server.using(None).request("GET", path)
                self.assertEqual((reply.status, reply.headers.get_content_type()), (200, kind))
                self.assertTrue(reply.body)
                self.assertEqual(reply.headers["Content-Security-Policy"], POLICY)
                self.assertEqual(reply.headers["X-Content-Type-Options"], "nosniff")
                self.assertEqual(reply.headers["Referrer-Policy"], "no-referrer")
                self.assertEqual(reply.headers["Cache-Control"], "no-cache")
                self.refused(self.server.request("POST", path, {}), 405, "method_not_allowed")

    def test_the_page_names_only_those_files_and_no_other_is_served(self):
        page = self.server.request("GET", "/").body.decode()
        named = {"/" + link.lstrip("./") for link in re.findall(r'(?:src|href)="([^"]*)"', page)}
        self.assertEqual(named, set(FILES) - {"/"})
        for path in ("/index.html", "/console.js/x", "/../CURRENT", "/search/index.sqlite"):
            self.assertIn(self.server.request("GET", path).status, (400, 404), path)

    def test_a_doubt_is_listed_from_the_leases_end_until_it_is_settled(self):
        epoch = self.server.resume(self.r)["epoch"]
        self.server.ask(self.r, epoch, "a", given={"to": "ada"})
        self.add(intent("unstarted", given=1), epoch=epoch)
        self.assertEqual(self.doubts(), [])
        self.server.release(self.r, epoch)
        since = self.server.events(self.r)[-1]["at"]
        self.add(ended("failed"))
        listed = [c for c in self.approver.get("/v1/doubts")["calls"] if c["run"] == self.r]
        more = {"run": self.r, "since": since, "version": self.server.view(self.r)["version"]}
        self.assertEqual(listed, [self.server.call(self.r, "a") | more])
        self.add(settled("a"))
        self.assertEqual(self.doubts(), [])

    def test_a_caller_is_told_its_name_scopes_and_prefix(self):
        self.assertEqual(
            self.server.using("own").get("/v1/caller"),
            {"name": "own", "scopes": ["read", "write"], "prefix": OWN, "search": True},
        )
        self.assertEqual(self.approver.get("/v1/caller")["scopes"], ["approve"])

    def test_what_waits_is_counted_by_tool_and_marked_when_it_changes(self):
        tool, own = f'{self.r} "tool"', self.server.using("own")

        def counts(client):
            reply = client.get("/v1/waiting")
            lists = (reply["doubts"], reply["approvals"])
            return [sum(row["count"] for row in rows if row["tool"] == tool) for rows in lists]

        def mark():
            return own.get("/v1/waiting")["mark"]

        before = mark()
        self.server.leave_in_doubt(self.r, tool=tool)
        self.add(
            intent("old", tool, 1), *did("old", "unknown"), intent("b", tool, 2, approval=True)
        )
        self.assertEqual((counts(self.server), counts(own), mark()), ([1, 1], [0, 0], before))
        for call in "ab":
            self.server.leave_in_doubt(OWN + self.r, call, tool, call)
        self.assertEqual((counts(self.server), counts(own)), ([3, 1], [2, 0]))
        self.assertEqual(len(self.doubts(tool=tool)), 3)
        self.assertEqual(self.doubts(tool="another"), [])
        marks = {before, mark(), mark()}
        self.server.append(OWN + self.r, settled("a"))
        self.assertEqual(len(marks | {mark()}), 3)
        self.server.erase(OWN + self.r)
        self.assertEqual((counts(self.server), mark()), ([1, 1], before))

    def test_one_calls_events_are_picked_from_its_run(self):
        self.add(user("Go."), intent("a"), intent("b", given=1), *did("b"), *did("a", "unknown"))
        self.add(event("x.note", call="a"), settled("a"))

        def seqs(**query):
            return [found["seq"] for found in self.server.events(self.r, **query)]

        self.assertEqual(seqs(call="a"), [2, 6, 7, 9])
        self.assertEqual(seqs(call="a", order="desc", limit=2), [9, 7])
        self.assertEqual(seqs(call="b", after=3), [4, 5])
        self.assertEqual(seqs(call="none"), [])

    def test_a_list_of_runs_has_its_total_on_every_page(self):
        for number in range(3):
            self.server.append(f"{self.r}{number}", configured(labels={"odd": str(number % 2)}))
        self.server.append(self.r + "0", ended("failed"))
        for query, total in [
            ({}, 3),
            ({"order": "recent", "label": "odd:0"}, 2),
            ({"status": "idle"}, 2),
            ({"details": "true", "status": "idle"}, 2),
            ({"outcome": "failed"}, 1),
            ({"since": "2999-01-01"}, 0),
        ]:
            asked = {"prefix": self.r, "count": "true", "limit": 1, **query}
            page = self.server.get("/v1/runs", **asked)
            following = self.server.get("/v1/runs", **asked, cursor=page["cursor"] or "")
            self.assertEqual((page["total"], following["total"]), (total, total), query)
            self.assertEqual(self.server.using("own").get("/v1/runs", **asked)["total"], 0)

    def test_doubts_in_pages_under_a_prefix_and_after_an_erasure(self):
        runs = [self.r, self.r + "2", OWN + self.r]
        for run in runs:
            epoch = self.server.resume(run)["epoch"]
            for call in "cba":
                self.server.ask(run, epoch, call, given=call)
            self.server.release(run, epoch)
        wanted = [(run, call) for run in runs for call in "cba"]
        for limit in (1, 2, 3, 1000):
            self.assertEqual(self.doubts(limit=limit), wanted)
        mine = paged(self.own, "/v1/doubts", "calls", limit=1)
        self.assertEqual([(call["run"], call["call"]) for call in mine], wanted[6:])
        self.server.erase(self.r)
        self.assertEqual(self.doubts(), wanted[3:])

    def test_the_doubts_of_imported_history_are_left_out(self):
        self.add(intent("old"), *did("old", "unknown"), imported=True)
        self.assertEqual(self.doubts(), [])
        self.server.leave_in_doubt(self.r, "new", given=1)
        self.assertEqual(self.doubts(limit=1), [(self.r, "new")])

    def test_the_command_lists_doubts_as_text(self):
        self.server.leave_in_doubt(self.r + ODD_ID, given=HOSTILE)
        done = self.server.cli("doubts")
        self.harmless(done.stdout)
        self.assertIn(self.r, done.stdout)
        self.assertIn(self.r, self.server.cli("doubts", "--json").stdout)

    def test_pages_of_a_transcript_are_slices_of_the_whole_at_every_seq(self):
        self.add(
            *(configured(agent={"system": "Be brief."}), user("One."), *turn("Two.")),
            *(*turn(intent("a"), intent("b", given=1)), user("Meanwhile."), *did("a")),
            *(event("model.request", proceed=True), *turn("Past it.")[1:], *did("b")),
            *(event("compaction", through=3, summary="Before."), event("model.request")),
        )
        path = path_of(self.r, "transcript")
        for at in range(1, self.server.view(self.r)["version"] + 1):
            whole = self.server.get(path, at=at)
            total = len(messages := whole["messages"])
            for limit, offset in [
                (1, None),
                (3, None),
                (1000, None),
                *((2, n) for n in range(total)),
            ]:
                first = max(total - limit, 0) if offset is None else offset
                query = {"at": at, "limit": limit} | ({} if offset is None else {"offset": offset})
                part = {
                    "messages": messages[first : first + limit],
                    "offset": first,
                    "total": total,
                }
                self.assertEqual(self.server.get(path, **query), whole | part, query)
        beyond = self.server.get(path, limit=5, offset=2**53 - 1)
        self.assertEqual((beyond["messages"], beyond["total"]), ([], total))

    def test_a_page_of_a_transcript_refuses_what_makes_no_sense(self):
        self.add(user("x"))
        for query in ("limit=0", "limit=1001", "offset=-1&limit=1", "limit=1&format=anthropic"):
            reply = self.server.request("GET", f"{path_of(self.r, 'transcript')}?{query}")
            self.refused(reply, 400, "invalid", query.split("=")[0])

    def test_recent_runs_come_by_own_time_with_a_title(self):
        def history(name, day, *events):
            at = f"2020-01-0{day}T00:00:00.000Z"
            dated = ({**e, "meta": {"at": at}} for e in events)
            self.server.append(self.r + name, *dated, imported=True)

        self.add(configured(labels={"k": "v"}))
        history("a", 1, user("First <b>words</b>."), user("Second."))
        history("b", 3, configured(labels={"k": "v"}), user("é" * 5000), ended())
        for name in "cde":
            history(name, 2, user([{"type": "text", "text": name}]))
        runs = self.recent()
        names = [run["run"].removeprefix(self.r) for run in runs]
        self.assertEqual((names[:2], sorted(names[2:5]), names[5:]), (["", "b"], [*"cde"], ["a"]))
        self.assertEqual((runs[0]["title"], runs[0]["active_at"]), (None, runs[0]["updated_at"]))
        self.assertRegex(runs[1]["title"], "^é{20,500}…?$")
        plain = self.server.get("/v1/runs", prefix=self.r + "a", order="id")["runs"][0]
        added = {"title": "First <b>words</b>.", "active_at": "2020-01-01T00:00:00.000Z"}
        sums = self.server.get("/v1/stats", run=self.r + "a")["total"]
        added |= {"started_at": added["active_at"], "sums": sums}
        self.assertEqual(runs[-1], plain | added)
        for limit in (1, 2, 6):
            self.assertEqual(self.recent(limit=limit), runs)
        self.assertEqual(self.recent(label="k:v", limit=1), runs[:2])
        self.assertEqual(self.recent(status="ended", limit=1), runs[1:2])
        self.server.append(self.r + "a", user("Again."))
        self.assertEqual(self.recent()[0]["title"], added["title"])

    def test_recent_runs_keep_to_a_tokens_prefix(self):
        for run in (OWN + self.r, "own" + self.r):
            self.server.append(run, user("x"))
        listed = [run["run"] for run in self.recent(self.own, prefix="o", limit=1)]
        self.assertEqual(listed[0], OWN + self.r)
        self.assertEqual([run for run in listed if not run.startswith(OWN)], [])
        self.assertEqual(self.recent(self.own), [])
        for query in ("order=newest", "order=recent&cursor=x"):
            self.refused(self.server.request("GET", f"/v1/runs?{query}"), 400, "invalid")
