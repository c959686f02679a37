"""Look-ups, and the queue of a tool's probes."""

import threading
import time

from harness import Case, attempt, intent, oncelog, until
from mock_tool import Endpoint

BY_STATUS = "done = { status = 200 }\nabsent = { status = 404 }\n"
BY_LIST = (
    'done = { status = 200, at = "/data/0" }\n'
    'absent = { status = 200, at = "/data", equals = [] }\n'
    'value = "/data/0/id"\n'
)
BY_WORD = (
    'done = { status = 200, at = "/state", equals = "paid" }\n'
    'failed = { status = 200, at = "/state", equals = "declined" }\n'
)


def lookup(tool, url, rules, more=""):
    return f'[tools.{tool}]\n{more}\n[tools.{tool}.lookup]\nurl = "{url}"\n{rules}'


class LookupTest(Case):
    def test_what_each_reply_means(self):
        both = 'done = { status = 200, at = "/a" }\nabsent = { status = 200, at = "/b" }\n'
        loose = 'done = { status = 200, at = "/a" }\nabsent = { status = 200 }\n'
        cases = {
            "found": (BY_STATUS, (200, {"id": 1}), "done", {"id": 1}),
            "text": (BY_STATUS, (200, b"OK"), "done", None),
            "missing": (BY_STATUS, (404, b"<html>"), "intended", None),
            "broken": (BY_STATUS, (500, {}), "maybe_done", None),
            "moved": (BY_STATUS, (302, {}, ("Location", "/found")), "maybe_done", None),
            "listed": (BY_LIST, (200, {"data": [{"id": "re_1"}]}), "done", "re_1"),
            "marked": (BY_LIST, (200, b'\xef\xbb\xbf{ "data": [ ]}\r\n'), "intended", None),
            "odd": (BY_LIST, (200, {"data": None}), "maybe_done", None),
            "scalar": (BY_LIST, (200, 7), "maybe_done", None),
            "declined": (BY_WORD, (200, {"state": "declined"}), "failed", {"state": "declined"}),
            "pending": (BY_WORD, (200, {"state": "pending"}), "maybe_done", None),
            "both": (both, (200, {"a": 1, "b": 1}), "maybe_done", None),
            "portal": (loose, (200, b"<html>Sign in</html>"), "maybe_done", None),
        }
        service = self.enterContext(Endpoint(lambda path, *_: cases[path.split("/")[1]][1]))
        server = self.serve(
            "".join(
                lookup(tool, f"{service.url}/{tool}/{{key}}", case[0], "quiet_after_ms = 0")
                for tool, case in cases.items()
            )
        )
        for tool, (_, _, state, value) in cases.items():
            with self.subTest(tool):
                server.leave_in_doubt(tool, tool=tool)
                server.recover(tool)
                call = server.call(tool, "a")
                self.assertEqual((call["state"], call.get("value")), (state, value))

    def test_only_the_key_leaves_and_an_absence_needs_a_quiet_time(self):
        seen = []
        service = self.enterContext(Endpoint(lambda *request: seen.append(request) or (404, {})))
        url = f"{service.url}/r?k={{key}}&again={{key}}"
        server = self.serve(lookup("send", url, BY_STATUS, 'probe_headers = { X-Key = "s" }'))
        key = server.leave_in_doubt("r/../?x=#", "a&b", given={"to": "ada"})["key"]
        server.recover("r/../?x=#")
        path, headers, body = seen[0]
        self.assertEqual((path, headers["X-Key"], body), (f"/r?k={key}&again={key}", "s", None))
        (doubt,) = server.get("/v1/doubts")["calls"]
        self.assertEqual((doubt["probed_by"], doubt["probe"]["answer"]), ("server", "absent"))
        self.assertIn("quiet_after_ms", doubt["probe"]["reason"])

    def test_a_wrong_one_stops_the_start(self):
        url = "http://127.0.0.1:1/{key}"
        file = self.scratch() / "oncelog.toml"
        for config, cause in (
            (lookup("a", "http://127.0.0.1:1/all", BY_STATUS), "must have {key}"),
            (lookup("a", "http://{key}.invalid/{key}", BY_STATUS), "nowhere else"),
            (lookup("a", "http://127.0.0.1:1/{run}/{key}", BY_STATUS), "url is wrong"),
            (lookup("a", url, ""), "done is required"),
            (lookup("a", url, "done = { status = 200 }\nabsent = { status = 200 }"), "the same"),
            (
                lookup("a", url, "done = { status = 200 }\nabsent = { status = 429 }"),
                "does not tell",
            ),
            (lookup("a", url, 'done = { status = 200, at = "data" }'), "JSON Pointer"),
            (lookup("a", url, BY_STATUS, 'probe_command = ["x"]'), "keep one"),
        ):
            with self.subTest(cause):
                file.write_text(config)
                done = oncelog("serve", "--config", file, "--data", ":memory:")
                self.assertEqual(done.returncode, 1)
                self.assertIn(cause, done.stderr)


class QueueTest(Case):
    def doubts(self, server, run, count):
        epoch = server.resume(run)["epoch"]
        calls = [f"c{n}" for n in range(count)]
        server.append(run, *(intent(call, given=call) for call in calls), epoch=epoch)
        server.append(run, *map(attempt, calls), epoch=epoch)
        server.release(run, epoch)

    def test_waiting_for_a_place_is_no_failure(self):
        lock, under_way, most = threading.Lock(), set(), []

        def respond(_path, _headers, body):
            with lock:
                under_way.add(body["key"])
                most.append(len(under_way))
            time.sleep(0.1)
            under_way.discard(body["key"])
            return 200, {"answer": "done"}

        probe = self.enterContext(Endpoint(respond))
        server = self.serve(f'[tools.send]\nprobe_url = "{probe.url}"\nprobe_timeout_ms = 60000')
        for run in "abc":
            self.doubts(server, run, 200)
        until(lambda: not server.get("/v1/doubts", limit=1)["calls"], "the doubts to clear")
        self.assertEqual(len(probe.requests), 600)
        self.assertLessEqual(max(most), 128)

    def test_a_dead_probe_is_not_asked_about_every_doubt_again_and_again(self):
        reply = [500, {}]
        probe = self.enterContext(Endpoint(lambda *_: reply))
        server = self.serve(f'[tools.send]\nprobe_url = "{probe.url}"\nprobe_timeout_ms = 60000')
        epoch = server.resume("r")["epoch"]
        for n in range(100):
            server.ask("r", epoch, f"c{n}", given=n)
            epoch = server.resume("r", take_over=True)["epoch"]
        self.assertLess(len(probe.requests), 200)
        reply[:] = 200, {"answer": "done"}
        self.assertEqual(server.recover("r")["calls"], [])

    def test_recover_probes_only_the_calls_that_it_names(self):
        probe = self.enterContext(Endpoint(lambda *_: (200, {"answer": "done"})))
        server = self.serve(f'[tools.send]\nprobe_url = "{probe.url}"')
        self.doubts(server, "r", 5)
        self.assertEqual(server.recover("r", calls=[])["settled"], [])
        self.assertLessEqual(
            {c["call"] for c in server.recover("r", calls=["c3"])["settled"]}, {"c3"}
        )
        self.assertEqual(server.call("r", "c3")["state"], "done")
