"""`oncelog sink otlp`, against a receiver that decodes what it sends."""

import json
import os
import ssl
import subprocess
import time
from email.utils import formatdate
from unittest import mock

from harness import attempt, ended, event, intent, printed, result, settled, turn, user
from receiver import HANG_UP, Answer, Receiver, partial
from shared_server import configured
from sink_support import (
    LONG_AGO,
    SinkCase,
    done,
    lag,
    request,
    rows,
    write_history,
    write_old_run,
    write_tree,
)

CONTENT = {
    "gen_ai.tool.call.arguments",
    "gen_ai.tool.call.result",
    "gen_ai.input.messages",
    "gen_ai.output.messages",
}


def ns(ms):
    return (int(LONG_AGO.timestamp()) * 1000 + ms) * 1_000_000


def run_of(span):
    return span.attributes["gen_ai.conversation.id"]


def content_of(span):
    return {key: json.loads(value) for key, value in span.attributes.items() if key in CONTENT}


def text(words):
    return {"type": "text", "content": words}


class OtlpTest(SinkCase):
    def setUp(self):
        ours = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")}
        self.enterContext(mock.patch.dict(os.environ, ours, clear=True))
        self.server = self.serve(data=":memory:")
        self.receiver = self.enterContext(Receiver())

    def once(self, *flags, path="", env=None):
        words = ("sink", "otlp", "--endpoint", self.receiver.url + path, "--once", "--json")
        return self.server.cli(*words, *flags, env=env)

    def send(self, *flags, **options):
        printed(self.once(*flags, **options))
        return self.receiver.take()

    def check_complete(self, spans):
        """One span for each turn, closed call and ended run, in the feed's order."""
        self.assertEqual(
            [(run_of(span), span.attributes["oncelog.seq"]) for span in spans],
            [(row["run"], row["seq"]) for row in rows(self.server) if row["table"] != "doubts"],
        )
        self.assertEqual(len({span.id for span in spans}), len(spans))
        self.assertEqual(lag(self.server, "otlp"), 0)

    def test_no_span_has_an_unknown_cost_and_a_target_is_content(self):
        side = event("model.usage", model="home-made", usage={"input": 5}, **{"for": "advisor"})
        for run, flags, target in (("a", (), None), ("b", ("--content",), "make")):
            call = intent("c", "Bash", {"command": "make"}), attempt("c"), result("c")
            self.server.append(run, side, *call)
            used, ran = (span.attributes for span in self.send(*flags))
            self.assertNotIn("oncelog.cost_usd", used)
            self.assertEqual(
                (used["oncelog.pricing"], used["oncelog.purpose"]), ("unpriced", "advisor")
            )
            self.assertEqual((ran["oncelog.kind"], ran.get("oncelog.target")), ("command", target))

    def test_sub_agents_make_one_tree(self):
        boss, child, grandchild = write_tree(self.server)
        spans = self.send()
        self.check_complete(spans)
        self.assertEqual({span.trace for span in spans}, {rows(self.server)[0]["life"]})
        self.assertEqual({len(span.id) for span in spans}, {16})

        def under(parent):
            return [
                (s.name, run_of(s), s.failed, *under(s.id)) for s in spans if s.parent == parent
            ]

        def agent(run, failed, *more):
            return ("invoke_agent", run, failed, ("chat gemini-c", run, False), *more)

        inner = agent(child, False, ("execute_tool agent", child, True, agent(grandchild, True)))
        self.assertEqual(
            under(""), [agent(boss, False, ("execute_tool agent", boss, False, inner))]
        )

    def test_spans_have_the_conventions_attributes_and_their_own_times(self):
        write_old_run(self.server)
        spans = self.send()
        chat, quick, _, bad, other, failed, late, never = spans
        shared = {"gen_ai.conversation.id": "old", "oncelog.label.team": "red"}
        self.assertEqual(
            (chat.name, chat.kind, chat.start_ns, chat.end_ns, chat.resource["service.name"]),
            ("chat claude-a", "CLIENT", ns(100), ns(1000), "oncelog"),
        )
        self.assertEqual(
            chat.attributes,
            {
                **shared,
                "gen_ai.operation.name": "chat",
                "gen_ai.provider.name": "anthropic",
                "gen_ai.request.model": "claude-a",
                "gen_ai.response.finish_reasons": ["tool_call"],
                "gen_ai.usage.input_tokens": 1150,
                "gen_ai.usage.output_tokens": 10,
                "gen_ai.usage.cache_read.input_tokens": 1000,
                "gen_ai.usage.cache_write.input_tokens": 50,
                "oncelog.seq": 7,
                "oncelog.cost_usd": 0.5,
                "oncelog.pricing": "reported",
            },
        )
        self.assertIs(type(chat.attributes["gen_ai.usage.input_tokens"]), int)
        self.assertEqual(
            (quick.name, quick.kind, quick.start_ns, quick.end_ns),
            ("execute_tool grep", "INTERNAL", ns(1100), ns(1200)),
        )
        self.assertEqual(
            quick.attributes,
            {
                **shared,
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": "grep",
                "gen_ai.tool.call.id": "quick",
                "oncelog.seq": 9,
                "oncelog.outcome": "done",
                "oncelog.attempts": 1,
                "oncelog.kind": "other",
            },
        )
        self.assertEqual(other.attributes["gen_ai.provider.name"], "openai")
        self.assertEqual([s for s in spans if s.failed], [bad, failed])
        self.assertEqual([s for s in spans if "error.type" in s.attributes], [bad, failed])
        self.assertEqual([s.attributes["oncelog.doubt_ms"] for s in (failed, late)], [1100, 2100])
        self.assertEqual(never.attributes["oncelog.outcome"], "cancelled")

        self.server.append("old", ended("cancelled"))
        (root,) = self.send()
        self.assertEqual((root.name, root.kind, root.parent), ("invoke_agent", "INTERNAL", ""))
        self.assertEqual((root.start_ns, {span.parent for span in spans}), (ns(0), {root.id}))
        self.check_complete([*spans, root])

    def test_broken_turns_abandoned_calls_and_providers(self):
        server = self.server
        server.resume("r")
        server.append("r", request(), intent("a"), attempt("a"), epoch=1)
        server.release("r", 1)
        server.append("r", settled("a", "abandoned"))
        server.append("s", configured(labels={"provider": "aws.bedrock"}))
        server.append("s", request(model="claude-a"), done(), request(continues=True), done())
        server.append("t", request(model="gemini-c"), done())
        spans = self.send()
        self.check_complete(spans)
        self.assertEqual(
            [(s.name, s.failed, s.attributes.get("gen_ai.provider.name")) for s in spans],
            [
                ("chat", True, "unknown"),
                ("execute_tool send", True, None),
                *[("chat claude-a", False, "aws.bedrock")] * 2,
                ("chat gemini-c", False, "gcp.gemini"),
            ],
        )

    def test_a_resend_repeats_the_spans_and_an_id_used_again_does_not(self):
        write_history(self.server)
        first = self.send()
        self.assertEqual(len({span.trace for span in first}), 3)
        self.assertEqual(self.send(), [])
        self.assertEqual(self.send("--consumer", "again"), first)
        self.server.erase("fork")
        self.server.append("fork", user("x"), *turn("y"), expect_version=0)
        (new,) = self.send()
        self.assertNotIn(new.trace, {span.trace for span in first})
        self.assertNotIn(new.id, {span.id for span in first})

    def test_content_goes_only_when_asked_for(self):
        odd = "secret \0 \ud800 \U0001f600"
        self.server.append("r", configured(agent={"system": odd}), user("One."), user(odd))
        self.server.append("r", *turn(odd, intent("a", "grep", {"for": odd})))
        self.server.append("r", attempt("a"), result("a", content=odd), user("Next."))
        self.server.append("r", *turn("Bye."), event("run.ended", outcome="failed", content=odd))
        spans = self.send()
        self.check_complete(spans)
        self.assertNotIn("secret", repr(spans))
        self.assertEqual([content_of(span) for span in spans], [{}] * 4)

        first, call, second, _ = map(content_of, self.send("--content", "--consumer", "full"))
        asked = {"type": "tool_call", "id": "a", "name": "grep", "arguments": {"for": odd}}
        self.assertEqual(
            first,
            {
                "gen_ai.input.messages": [
                    {"role": "user", "parts": [text(words)]} for words in ("One.", odd)
                ],
                "gen_ai.output.messages": [
                    {"role": "assistant", "parts": [text(odd), asked], "finish_reason": "tool_call"}
                ],
            },
        )
        self.assertEqual(
            call, {"gen_ai.tool.call.arguments": {"for": odd}, "gen_ai.tool.call.result": odd}
        )
        self.assertEqual(
            second["gen_ai.input.messages"], [{"role": "user", "parts": [text("Next.")]}]
        )

    def test_content_is_whole_when_a_turn_began_before_the_sink_did(self):
        self.server.resume("r")
        begun = (user("Go."), *turn("Going.", intent("a", given=1)))
        self.server.append("r", *begun[:-1], epoch=1)
        self.assertEqual(self.send("--content"), [])
        self.server.append("r", begun[-1], attempt("a"), result("a", value=[2]), epoch=1)
        resumed = self.send("--content")
        self.assertEqual([len(content_of(span)) for span in resumed], [2, 2])
        self.assertEqual(content_of(resumed[1])["gen_ai.tool.call.result"], [2])
        self.assertEqual(self.send("--content", "--consumer", "whole"), resumed)

    def test_names_that_are_not_utf8_are_sent_as_valid_protobuf(self):
        odd = configured(agent={"model": "m\0\ud800"}, labels={"k\udc00": "v\ud800"})
        self.server.append("r", odd, *turn("x"))
        (span,) = self.send()
        self.assertEqual(span.name, "chat m\0\ufffd")
        self.assertEqual(span.attributes["oncelog.label.k\ufffd"], "v\ufffd")

    def test_the_path_headers_and_service(self):
        env = {"OTEL_EXPORTER_OTLP_HEADERS": "a=1, Authorization=Basic%20eA=="}
        for path, wanted in (("", ""), ("/", ""), ("/v1/traces", ""), ("/otel", "/otel")):
            self.server.append("r", *turn("x"))
            (span,) = self.send("--header", "X-Key: b: c", "--service", "shop", path=path, env=env)
            target, headers = self.receiver.requests.pop()
            self.assertEqual(
                (target, span.resource["service.name"]), (wanted + "/v1/traces", "shop")
            )
            self.assertEqual(
                [headers.get_all(name) for name in ("Content-Type", "a", "Authorization", "X-Key")],
                [["application/x-protobuf"], ["1"], ["Basic eA=="], ["b: c"]],
            )
        self.server.append("r", *turn("x"))
        for header in ("no colon", "A: b\r\nC: d", ": b"):
            self.assertNotEqual(self.once("--header", header).returncode, 0, header)
        self.assertEqual(self.receiver.requests, [])

    def test_the_servers_token_stays_out_of_the_export(self):
        self.server.append("r", *turn("x"))
        self.assertEqual(len(self.send(env={"ONCELOG_TOKEN": "secret"})), 1)
        self.assertNotIn("secret", str(self.receiver.requests[0][1]))

    def test_a_receiver_that_is_down_is_waited_for(self):
        write_history(self.server)
        port = self.reserve_port()
        sink = self.start_sink(self.server, "otlp", "--endpoint", f"http://127.0.0.1:{port}")
        sink.says("(?i)refused", times=2)
        self.assertIn(lag(self.server, "otlp"), (None, len(self.server.feed())))
        with Receiver(port) as receiver:
            for _ in ("what was there", "what is new"):
                self.server.append("r", *turn("x"))
                sink.until(lambda: lag(self.server, "otlp") == 0, "it caught up")
            self.check_complete(receiver.take())
            sink.kill()

    def test_trouble_that_may_pass_is_tried_again(self):
        spans = []
        for status in (503, 429, 504, 502):
            self.server.append("r", *turn("x"))
            self.receiver.script = [Answer(status)]
            ran = self.once()
            self.assertEqual(ran.returncode, 0, ran.stderr)
            self.assertIn(str(status), ran.stderr)
            spans += self.receiver.take()
        self.check_complete(spans)
        self.server.append("r", *turn("x"))
        self.receiver.script = [HANG_UP]
        unanswered, resent = self.send()
        self.assertEqual(unanswered, resent)

    def test_it_waits_as_long_as_it_is_told_to(self):
        for as_date in (False, True):
            self.server.append("r", *turn("x"))
            due = int(time.time()) + 2 if as_date else time.time() + 1
            told = formatdate(due, usegmt=True) if as_date else "1"
            self.receiver.script = [Answer(429, headers=(("Retry-After", told),))]
            self.assertEqual(len(self.send()), 1)
            self.assertGreaterEqual(time.time(), due)

    def test_interim_replies_are_skipped(self):
        self.server.append("r", *turn("x"))
        self.receiver.script = [Answer(503, interim=(100,)), Answer(keeps=True, interim=(100, 103))]
        self.check_complete(self.send())

    def test_a_success_that_is_no_receivers_delivers_nothing(self):
        self.server.append("r", *turn("x"))
        for kind, body in (
            ("text/html", b""),
            ("text/plain", b"hi"),
            ("application/x-protobuf", b"<html>Sign in</html>"),
            ("application/json", b'{"login": "/sso"}'),
        ):
            self.receiver.script = [Answer(body=body, content_type=kind)]
            ran = self.once(path="?key=secret")
            self.fails(ran, "not as an OTLP receiver")
            self.assertNotIn("secret", ran.stdout + ran.stderr)
        self.receiver.script = [Answer(body=b"{}", content_type="application/json", keeps=True)]
        self.check_complete(self.send())

    def by_environment(self, **variables):
        """One span's export, with these OTEL_ variables and no option."""
        self.server.append("r", *turn("x"))
        env = {f"OTEL_{name}": str(value) for name, value in variables.items()}
        printed(self.server.cli("sink", "otlp", "--once", "--json", env=env))
        (span,) = self.receiver.take()
        return span.resource, *self.receiver.requests.pop()

    def test_opentelemetrys_variables(self):
        url = self.receiver.url
        common = {
            "EXPORTER_OTLP_ENDPOINT": f"{url}/base/?k=1",
            "EXPORTER_OTLP_HEADERS": "a=1",
            "RESOURCE_ATTRIBUTES": "service.name=low, team = a%2Cb",
        }
        resource, target, headers = self.by_environment(**common, EXPORTER_OTLP_TRACES_ENDPOINT="")
        self.assertEqual(resource, {"service.name": "low", "team": "a,b"})
        self.assertEqual((target, headers["a"]), ("/base/v1/traces?k=1", "1"))
        resource, target, headers = self.by_environment(
            **common,
            SERVICE_NAME="high",
            EXPORTER_OTLP_TRACES_ENDPOINT=f"{url}/own?k=2",
            EXPORTER_OTLP_TRACES_HEADERS="b=2",
            EXPORTER_OTLP_TRACES_COMPRESSION="gzip",
        )
        self.assertEqual((resource["service.name"], target), ("high", "/own?k=2"))
        got = [headers[name] for name in ("a", "b", "Content-Encoding")]
        self.assertEqual(got, [None, "2", "gzip"])

    def test_certificates_on_both_sides(self):
        pem, key = (place := self.scratch()) / "c.pem", place / "c.key"
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        command += " -subj /CN=c -addext subjectAltName=IP:127.0.0.1 -keyout c.key -out c.pem"
        subprocess.run(command.split(), cwd=place, check=True, capture_output=True)
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=pem)
        tls.load_cert_chain(pem, key)
        tls.verify_mode = ssl.CERT_REQUIRED
        receiver = Receiver()
        receiver.socket = tls.wrap_socket(receiver.socket, server_side=True)
        self.receiver = self.enterContext(receiver)
        resource, _, _ = self.by_environment(
            EXPORTER_OTLP_ENDPOINT=receiver.url.replace("http", "https"),
            EXPORTER_OTLP_CERTIFICATE=pem,
            EXPORTER_OTLP_CLIENT_CERTIFICATE=pem,
            EXPORTER_OTLP_TRACES_CLIENT_KEY=key,
        )
        self.assertEqual(resource, {"service.name": "oncelog"})

    def test_a_refusal_stops_it_and_skips_nothing(self):
        write_history(self.server)
        for status in (400, 401, 500, 307):
            self.receiver.script = [Answer(status, b"\x12\x08no\x1b[2J\xff!")]
            ran = self.once()
            self.fails(ran, str(status))
            self.assertNotIn("\x1b", ran.stdout + ran.stderr)
        self.assertEqual(len(self.receiver.requests), 4)
        self.check_complete(self.send())

    def test_a_request_that_is_too_large_is_halved(self):
        write_history(self.server)
        self.receiver.max_bytes = 100
        self.fails(self.once(), "413")
        self.receiver.max_bytes = 1500
        self.check_complete(self.send())

    def test_a_partial_success_is_reported_and_never_sent_again(self):
        for rejected, told in ((2, "rejected 2 spans for good: why"), (0, "says: why")):
            self.server.append("r", *turn("x"))
            self.receiver.script = [partial(rejected, "why")]
            ran = self.once()
            self.assertEqual((ran.returncode, len(self.receiver.take())), (0, 1))
            self.assertIn(told, ran.stderr)
            self.assertEqual((lag(self.server, "otlp"), self.send()), (0, []))
