"""`oncelog migrate`, between RocksDB and PostgreSQL."""

import json
import signal
import subprocess

from cluster import PASSWORD, PostgresCase
from harness import BINARY, PATIENCE, event, oncelog, printed, read_line, until, user
from shared_server import answers
from sink_support import append_odd, raw_feed, write_history


def migrate(source, copy):
    return oncelog("migrate", "--from", source, "--to", copy, "--json")


class MigrateTest(PostgresCase):
    def fails(self, done, words):
        self.assertEqual(done.returncode, 1, done.stderr)
        self.assertIn(words, done.stderr)
        self.assertNotIn(PASSWORD, done.stdout + done.stderr)

    def try_serving(self, *store):
        return oncelog("serve", "--listen", "127.0.0.1:0", *store)

    def test_there_and_back_keeps_all_that_anyone_can_see(self):
        server = self.serve()
        write_history(server)
        append_odd(server, "odd")
        for _ in "12":
            server.append("again", user("x"), user("y"), expect_version=0)
            server.append("between", event("x.note"))
            server.erase("again")
        server.append("again", *(user("z") for _ in range(300)), expect_version=0)
        key = server.leave_in_doubt("doubt")["key"]
        cursor = server.get("/v1/events", limit=5)["cursor"]
        server.request("PUT", "/v1/consumers/c", {"cursor": cursor}).ok()
        head = self.scratch() / "head.json"
        printed(server.cli("audit", "save", head, "--json"))

        def seen(store):
            self.assertEqual(store.post("/v1/verify").ok()["findings"], [])
            self.assertEqual(store.cli("audit", "check", head, "--run", "odd").returncode, 0)
            self.assertEqual(store.call("doubt", "a")["key"], key)
            followed = store.feed(cursor=cursor)
            return answers(store), raw_feed(store), followed, store.get("/v1/consumers")

        before = seen(server)
        self.fails(migrate(server.data, self.url), "another server")
        server.stop()
        moved = migrate(server.data, self.url)
        self.assertGreater(printed(moved)["events"], 300)
        self.assertRegex(moved.stderr, r"copying events: (\d+) of \1")
        self.fails(self.try_serving("--data", server.data), "has moved to PostgreSQL")
        self.fails(migrate(server.data, self.scratch() / "second"), "has moved")
        (shared,) = self.servers(1)
        self.assertEqual(seen(shared), before)

        home = self.scratch() / "home"
        self.fails(migrate(self.url, home), "stop them all")
        shared.stop()
        printed(migrate(self.url, home))
        self.fails(self.try_serving("--postgres", self.url), f"has moved to {home}")
        back = self.serve(data=home)
        self.assertEqual(seen(back), before)
        back.append("again", user("more"))

    def test_it_goes_on_after_a_kill_though_the_source_was_served_meanwhile(self):
        server = self.serve()
        server.append("early", user("secret"))
        batch = json.dumps({"events": [event("x.note", f"N-{n}") for n in range(1000)]})
        for number in range(30):
            server.request(
                "POST", "/v1/runs/r/events", batch.replace("N-", f"{number}-").encode()
            ).ok()
        server.stop()
        words = ("migrate", "--from", server.data, "--to", self.url)
        moving = self.spawn(BINARY, *words, stderr=subprocess.PIPE)
        self.assertIn("copying events: 0 of", read_line(moving.stderr))
        until(lambda: self.sql("SELECT 1 FROM oncelog.events LIMIT 1"), "the first events")
        moving.kill()
        moving.wait()
        self.fails(self.try_serving("--postgres", self.url), "unfinished copy")
        self.fails(oncelog("repair", "--postgres", self.url), "unfinished copy")
        server.start().erase("early")
        feed = raw_feed(server)
        server.stop()
        resumed = migrate(server.data, self.url)
        self.assertEqual(printed(resumed)["events"], 30_002)
        self.assertNotIn("copying events: 0 of", resumed.stderr)
        self.assertEqual(raw_feed(self.servers(1)[0]), feed)
        self.assertEqual(
            self.sql("SELECT 1 FROM oncelog.events WHERE position('secret' IN body) > 0"), ""
        )

    def test_it_stops_when_it_loses_its_hold_on_the_source(self):
        (server,) = self.servers(1)
        for _ in range(9):
            server.append("r", *(event("x.note") for _ in range(1000)))
        server.stop()
        words = ("migrate", "--from", self.url, "--to", self.scratch() / "copy")
        moving = self.spawn(BINARY, *words, stderr=subprocess.PIPE)
        read_line(moving.stderr)
        moving.send_signal(signal.SIGSTOP)
        self.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'agents'")
        server.start().append("late", user("x"))
        moving.send_signal(signal.SIGCONT)
        self.assertEqual(moving.wait(PATIENCE), 1)
        self.assertEqual(server.append("late", user("y"))["version"], 2)

    def test_a_missing_source_and_a_used_destination_are_refused(self):
        self.fails(migrate(self.scratch() / "none", self.url), "no store")
        self.fails(migrate(self.url, self.scratch()), "no store")
        stores = [self.serve(), *self.servers(1)]
        for store in stores:
            store.append("r", user("x"))
            store.stop()
        self.fails(migrate(stores[0].data, self.url), "already holds a store")
        self.fails(migrate(self.url, stores[0].data), "already holds a store")
        self.assertEqual([store.start().run_ids() for store in stores], [["r"]] * 2)
