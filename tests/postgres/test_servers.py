"""Several servers on one database: what the tests that spread.py runs on two do not show."""

import json
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

from cluster import PASSWORD, PROGRAMS, PostgresCase, becomes
from harness import (
    BINARY,
    ROOT,
    Case,
    Client,
    Server,
    event,
    fresh_id,
    intent,
    oncelog,
    path_of,
    read_line,
    until,
    user,
)
from mock_tool import MockTool
from sink_support import ODD, append_odd

# libfaketime deadlocks with jemalloc.
TWO_DAYS_AHEAD = """
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
extern "C" int clock_gettime(clockid_t clock, timespec* time) {
  const int status = syscall(SYS_clock_gettime, clock, time);
  if (clock == CLOCK_REALTIME) time->tv_sec += 2 * 86400;
  return status;
}
"""


def at_once(work, items):
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(work, items))


def status(server, run="r"):
    return server.view(run)["status"]


class StartTest(PostgresCase):
    def fails(self, url, *mentions):
        done = oncelog("serve", "--listen", "127.0.0.1:0", "--postgres", url)
        self.assertEqual(done.returncode, 1, done.stderr)
        self.assertNotIn("s3cret", done.stdout + done.stderr)
        for words in mentions:
            self.assertIn(words, done.stderr)

    def test_servers_that_start_at_once_make_one_store(self):
        servers = at_once(lambda server: server.start(), [self.unstarted() for _ in range(4)])
        at_once(lambda server: server.append("r", user("x")), servers)
        self.assertEqual([len(server.feed()) for server in servers], [4] * 4)
        self.assertEqual(len({server.get("/v1/events")["cursor"] for server in servers}), 1)
        self.assertFalse(any(server.data.exists() for server in servers))

    def test_the_url_comes_from_the_configuration_or_the_environment_and_no_probe_gets_it(self):
        configured = self.serve(f'postgres = "{self.url}"\n')
        configured.leave_in_doubt("r")
        probe = """printf '{"answer":"done","content":"[%s]"}' "$ONCELOG_POSTGRES" """
        config = f"[tools.send]\nprobe_command = {json.dumps(['sh', '-c', probe])}\n"
        other = Server(self.scratch(), config)
        other.wrapper = ("env", f"ONCELOG_POSTGRES={self.url}")
        self.addCleanup(other.stop)
        other.start().recover("r")
        self.assertEqual(configured.call("r", "a")["content"], "[]")
        self.assertEqual(oncelog("demo", env={"ONCELOG_POSTGRES": self.url}).returncode, 0)
        self.assertEqual(configured.run_ids(), ["r"])

    def test_what_is_wrong_is_named_and_the_password_is_not(self):
        self.fails(self.url.replace(PASSWORD, "s3cret-wrong"), "authentication")
        self.fails(self.cluster.url("missing"), "missing")
        self.fails(f"postgresql://agents:{PASSWORD}@127.0.0.1:{self.reserve_port()}/d", "reached")
        for password in ("a@s3cret", "s3cret/a", "a/s3cret", "s3cret%zz"):
            self.fails(self.url.replace(PASSWORD, password), "percent-encoded")
        self.servers(1)[0].stop()
        self.sql("UPDATE oncelog.store SET format = 99")
        self.fails(self.url, "format version 99")

    def test_fsync_off_is_refused_also_while_it_runs(self):
        (server,) = self.servers(1)
        self.addCleanup(self.cluster.set, "fsync", "on")
        self.cluster.set("fsync", "off")
        self.refused(server.try_append("r", user("x")), 503, "unavailable")
        self.fails(self.url, "fsync = off")
        self.cluster.set("fsync", "on")
        becomes(200, server)
        self.assertEqual(server.append("r", user("x"))["version"], 1)

    def test_no_commit_is_asynchronous(self):
        self.sql(f"ALTER DATABASE {self.database} SET synchronous_commit = off")
        (server,) = self.servers(1)
        noted = "ADD noted text DEFAULT current_setting('synchronous_commit')"
        self.sql(f"ALTER TABLE oncelog.events {noted}; ALTER TABLE oncelog.feed {noted}")
        server.append("r", user("x"))
        server.feed()
        both = "SELECT noted FROM oncelog.events UNION ALL SELECT noted FROM oncelog.feed"
        self.assertEqual(self.sql(both).split(), ["on", "on"])

    def test_reindexing_needs_the_others_stopped(self):
        one, other = self.servers(2)
        one.append("r", user("x"))
        other.stop()
        done = oncelog("serve", "--listen", "127.0.0.1:0", "--postgres", self.url, "--reindex")
        self.assertIn("stop them all", done.stderr)
        one.stop()
        self.assertEqual(one.start("--reindex").run_ids(), other.start().run_ids())


class FeedTest(PostgresCase):
    def test_a_reader_never_passes_an_event_that_commits_later(self):
        one, other = self.servers(2)
        one.append("first", *(user("x") for _ in range(8)))
        self.sql("""
            CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS
              $$ BEGIN PERFORM pg_advisory_xact_lock(9); RETURN NEW; END $$;
            CREATE CONSTRAINT TRIGGER held AFTER INSERT ON oncelog.events INITIALLY DEFERRED
              FOR EACH ROW WHEN (NEW.run = 'held') EXECUTE FUNCTION hold()""")
        holder = self.spawn(PROGRAMS / "psql", "-XAtq", self.url)
        holder.stdin.write(b"SELECT pg_advisory_lock(9), 'locked';\n")
        self.assertIn(b"locked", holder.stdout.readline())
        with ThreadPoolExecutor() as pool:
            held = pool.submit(one.append, "held", user("x"))
            until(lambda: self.sql("SELECT 1 FROM pg_locks WHERE NOT granted"), "the held commit")
            for run in "abc":
                other.append(run, user("x"))
            page = other.get("/v1/events")
            holder.stdin.close()
            held.result()
        later = one.feed(cursor=page["cursor"])
        runs = [e["run"] for e in page["events"] + later]
        self.assertEqual(runs, [*["first"] * 8, "a", "b", "c", "held"])

    def test_waiting_readers_wake_on_another_servers_append(self):
        one, other = self.servers(2)
        one.append("r", user("x", "first"))
        streams = [self.follow(other, path) for path in ("/v1/events", path_of("r", "events"))]
        self.assertEqual([next(stream) for stream in streams], ["first"] * 2)
        one.append("r", user("x", "second"))
        self.assertEqual([next(stream) for stream in streams], ["second"] * 2)

    def test_payloads_are_bytes_and_pages_of_large_ones_are_whole(self):
        one, other = self.servers(2)
        append_odd(one, "odd")
        self.assertIn(ODD, other.request("GET", path_of("odd", "events")).body)
        for number in range(5):
            one.append("big", user(str(number) * 3_000_000), user("small"))
        self.assertEqual([e["seq"] for e in other.feed()], [1, *range(1, 11)])
        self.assertEqual(len(other.messages("big")), 10)
        self.assertEqual(other.post("/v1/verify").ok()["findings"], [])

    def test_a_search_is_paged_across_servers_and_erasure_reaches_all(self):
        (one,) = self.servers(1)
        for run in ("gone", "a", "b", "c"):
            one.append(run, user(f"word of{run}"))
        one.get("/v1/search", q="word")
        one.erase("gone")
        (other,) = self.servers(1, config='search_directory = "new/place"\n')
        page = one.get("/v1/search", q="word", limit=1)
        rest = other.get("/v1/search", q="word", cursor=page["cursor"])
        self.assertEqual([hit["run"] for hit in page["hits"] + rest["hits"]], ["c", "b", "a"])
        self.assertTrue((other.directory / "new/place/search/index.sqlite").exists())
        other.erase("a")
        self.assertEqual(one.get("/v1/search", q="ofa")["hits"], [])
        self.refused(one.request("GET", path_of("a")), 410, "erased")
        holding = "SELECT count(*) FROM oncelog.events WHERE position('{}' IN body) > 0"
        self.assertEqual([self.sql(holding.format(w)) for w in ("ofgone", "ofb")], ["0", "1"])
        self.refused(one.post("/v1/backup", directory="/nowhere"), 400, "invalid", "pg_basebackup")
        self.assertEqual(other.request("GET", "/").status, 200)

    def test_a_redaction_reaches_the_tables_and_every_server(self):
        one, other = self.servers(2)
        one.append("r", user("keep marmalade"))
        self.assertTrue(other.get("/v1/search", q="marmalade")["hits"])
        other.append("earlier", user("x"), imported=True)
        self.assertEqual(one.post("/v1/redact", match="marmalade").ok()["count"], 1)
        holding = "SELECT count(*) FROM oncelog.events WHERE position('marmalade' IN body) > 0"
        self.assertEqual(self.sql(holding), "0")
        self.assertEqual(other.get("/v1/search", q="marmalade")["hits"], [])
        self.assertEqual(other.append("later", user("marmalade"), imported=True)["masked"], 1)
        self.assertEqual(other.post("/v1/verify").ok()["findings"], [])


class RaceTest(PostgresCase):
    def setUp(self):
        super().setUp()
        self.all = self.servers(3) * 3

    def test_one_gets_the_lease_and_one_the_once(self):
        replies = at_once(lambda s: s.post(path_of("r", "resume"), worker="w"), self.all)
        self.assertEqual(sorted(reply.status for reply in replies), [200] + [409] * 8)

        def remind(server):
            run = fresh_id()
            return server.ask(run, server.resume(run)["epoch"], "a", once="invoice")["execute"]

        self.assertEqual(sum(at_once(remind, self.all)), 1)

    def test_a_resend_to_any_server_is_stored_once(self):
        for number in range(20):
            same = user("x", f"e{number}")
            replies = at_once(lambda server, same=same: server.append("r", same), self.all)
            self.assertEqual(sum(not r["events"][0]["duplicate"] for r in replies), 1)
        for server in self.all * 8:  # Once it has stopped expecting other writers, too.
            self.assertTrue(server.append("r", user("x", "e0"))["events"][0]["duplicate"])
        self.assertEqual(self.all[0].view("r")["version"], 20)

    def test_no_server_refuses_a_child_because_another_has_just_made_it(self):
        for number in range(150):
            run, first = f"r{number}", self.all[0]
            first.append(run, intent("job"), epoch=first.resume(run)["epoch"])
            child = path_of(run, "calls", "job", "child")
            made = at_once(lambda s, to=child: s.post(to, epoch=1, content="Go.").ok(), self.all)
            self.assertEqual(len({reply["child"] for reply in made}), 1)

    def test_an_old_id_is_found_by_a_server_that_has_the_run_to_itself(self):
        server = self.all[0]
        for number in range(40):
            server.append("r", event("x.note", f"e{number}"))
        self.refused(server.try_append("r", event("x.note", "e1", a=1)), 409, "id_conflict")
        for _ in range(40):
            server.append("r", event("x.note"))
        reply = server.append("r", event("x.note", "e2"), event("x.note"))
        self.assertEqual([e["seq"] for e in reply["events"]], [3, 81])

    def test_each_run_is_claimed_once_and_a_resent_claim_gets_one_run(self):
        for number in range(10):
            self.all[0].append(f"r{number}", user("Go."))
        resent = at_once(lambda s: s.post("/v1/claim", worker="w", id="c", wait_ms=9000), self.all)
        self.assertEqual(len({reply.ok()["run"] for reply in resent}), 1)
        fresh = at_once(lambda s: s.post("/v1/claim", worker="w", wait_ms=9000), self.all)
        self.assertEqual(len({reply.ok()["run"] for reply in [*fresh, resent[0]]}), 10)

    def test_one_consumer_moves_and_triggers_fire_once(self):
        first, second, _ = self.all[:3]
        first.request(
            "PUT", "/v1/triggers/t", {"run": "on", "content": "!", "on": {"type": "x.a"}}
        ).ok()
        at_once(lambda server: server.append(fresh_id(), event("x.a")), self.all)
        until(lambda: "on" in second.run_ids() and len(second.events("on")) >= 9, "the firings")
        cursors = [first.get("/v1/events", limit=n + 1)["cursor"] for n in range(9)]

        def save(n):
            return self.all[n].request(
                "PUT", "/v1/consumers/c", {"cursor": cursors[n], "expect": ""}
            )

        self.assertEqual(sorted(r.status for r in at_once(save, range(9))), [200] + [409] * 8)
        self.assertEqual(len(second.events("on")), 9)


class LeaseTest(PostgresCase):
    def renew_for(self, seconds, renew):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            renew()
            time.sleep(0.1)

    def test_renewals_and_appends_at_one_server_hold_off_the_others(self):
        one, other = self.servers(2)
        one.resume("r", ttl_ms=1500)
        self.renew_for(2.5, lambda: one.post(path_of("r", "lease"), epoch=1).ok())
        self.renew_for(2.5, lambda: other.append("r", event("x.note"), epoch=1))
        self.refused(one.post(path_of("r", "resume"), worker="v"), 409, "lease_held")
        # What others append renews nothing.
        until(lambda: one.append("r", user("x")) and status(other) == "interrupted", "its expiry")

    def test_a_dead_servers_leases_probes_alerts_and_triggers_pass_to_another(self):
        tool = self.enterContext(MockTool())
        dead, other = self.servers(2, config=tool.config() + "[tools.slow]\noverdue_ms = 1\n")
        dead.resume("r", ttl_ms=1500)
        tool.act(dead.ask("r", 1, "a")["key"], 1, "mail")
        dead.ask("r", 1, "b", "slow")
        dead.request("PUT", "/v1/triggers/t", {"run": "on", "content": "!", "every_ms": 500}).ok()
        dead.kill()
        self.assertIn("b", [alert["call"] for alert in other.get("/v1/alerts")["alerts"]])
        until(lambda: other.call("r", "a")["state"] == "done", "the probe")
        until(lambda: "on" in other.run_ids(), "the trigger")

    def test_a_paused_server_holds_nobody_up_and_gives_no_stale_permission(self):
        paused, other = self.servers(2)
        paused.resume("r")
        for _ in range(20):
            paused.append("r", event("x.note"), epoch=1)
        paused.signal(signal.SIGSTOP)
        other.resume("r", take_over=True)
        other.feed()
        paused.signal(signal.SIGCONT)
        self.refused(paused.try_append("r", event("x.note"), epoch=1), 409, "fenced")
        self.refused(paused.post(path_of("r", "lease"), epoch=1), 409, "fenced")

    def test_a_server_whose_clock_is_wrong_goes_by_the_databases(self):
        tool = self.enterContext(MockTool())
        config = tool.config(probe="/look") + "quiet_after_ms = 3600000\n"
        right, wrong = self.unstarted(config=config).start(), self.unstarted(config=config)
        shim = self.scratch() / "ahead.so"
        compiler = ["g++", "-shared", "-fPIC", "-xc++", "-", "-o", shim]
        subprocess.run(compiler, input=TWO_DAYS_AHEAD, text=True, check=True)
        wrong.wrapper = ("env", f"LD_PRELOAD={shim}")
        wrong.start()
        logged = datetime.fromisoformat(wrong.log.split()[0]).timestamp()
        self.assertGreater(logged, time.time() + 86_400)
        right.leave_in_doubt("r")
        right.resume("held")
        self.assertEqual(wrong.recover("r")["settled"], [])
        self.refused(wrong.post(path_of("held", "resume"), worker="v"), 409, "lease_held")
        dated = datetime.fromisoformat(wrong.events("r")[-1]["at"]).timestamp()
        self.assertLess(dated, time.time() + 60)

    def test_the_command_line_goes_on_to_the_next_url(self):
        dead, other = self.servers(2)
        dead.kill()
        done = oncelog("append", "r", "x.note", "--url", f"{dead.url},{other.url}")
        self.assertEqual((done.returncode, other.run_ids()), (0, ["r"]))


class TrialTest(Case):
    def test_one_command_starts_two_servers_and_ends_them(self):
        port = self.reserve_port()
        holder = self.enterContext(socket.socket())
        while True:  # It takes the next port too, which no outgoing connection may get meanwhile.
            try:
                holder.bind(("127.0.0.1", port + 1))
                break
            except OSError:
                port = self.reserve_port()
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        trial = self.spawn("env", f"ONCELOG={BINARY}", ROOT / "tools/try-postgres", str(port))
        self.addCleanup(trial.wait)
        self.addCleanup(trial.terminate)
        for _ in "12":
            self.assertIn("listening on", read_line(trial.stdout))
        Client(port).append("r", user("x"))
        self.assertEqual(Client(port + 1).run_ids(), ["r"])
        trial.terminate()
        self.assertEqual(trial.wait(), 0)
        self.assertRaises(ConnectionRefusedError, Client(port).run_ids)
