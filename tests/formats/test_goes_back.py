"""What a provider needs back is in the next request to it, and in no other provider's."""

import json

from harness import attempt, event, user
from shared_server import SharedCase

FORMATS = ("anthropic", "openai-chat", "openai-responses", "gemini")
PIXEL = {"type": "media", "media_type": "image/png", "data": "iVBORw0KGgo="}
REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "SEALED"}
PAY = {"id": "call_1", "type": "function", "function": {"name": "pay", "arguments": "{}"}}
FUNCTION = {"type": "function_call", "call_id": "call_1", "name": "pay", "arguments": "{}"}
CODE = {"type": "server_tool_use", "id": "srv_1", "name": "code_execution", "input": {"code": "x"}}
CODE_RESULT = {"type": "code_execution_tool_result", "tool_use_id": "srv_1", "content": {}}
CALLER = {"type": "code_execution_20260120", "tool_id": "srv_1"}
EXPIRED = {"id": "box_1", "expires_at": "2020-01-01T00:00:00.5Z"}
DONE = {"type": "text", "text": "Done."}


def chat(*calls, **message):
    return {"choices": [{"message": {"content": "Well.", "tool_calls": calls, **message}}]}


def output(*items, **more):
    return {"status": "completed", "output": items, **more}


def content(*blocks, stop="tool_use", **more):
    return {"stop_reason": stop, "content": blocks, **more}


def use(id, **more):
    return {"type": "tool_use", "id": id, "name": "pay", "input": {}, **more}


def item(type, **more):
    return {"type": type, "id": "item_1", "call_id": "call_1", "status": "completed", **more}


class ProviderCase(SharedCase):
    def begin(self, format, *tools):
        self.r += "+"
        self.format = format
        self.configure(*tools)
        self.append(user("Pay."))

    def append(self, *events):
        return self.server.append(self.r, *events)

    def configure(self, *tools):
        self.append(event("run.configured", agent={"tools": [{"name": "pay"}, *tools]}))

    def respond(self, response, **more):
        data = {"format": self.format, "response": response, **more}
        batch = (event("model.request"), event("model.response", **data))
        reply = self.append(*batch)
        self.assertEqual(self.append(*batch)["version"], reply["version"])
        self.next = reply["cursor"]["next"]
        return reply["calls"]

    def finish(self, call, outcome="done", **result):
        data = {"call": call["call"], "attempt": 1, "outcome": outcome}
        self.append(attempt(call["call"]), event("tool.result", **data, **result))

    def turn(self, response, **result):
        calls = self.respond(response)
        for call in calls:
            self.finish(call, **(result or {"content": "ok"}))
        return calls

    def body(self, **query):
        return self.server.get(f"/v1/runs/{self.r}/transcript", **{"format": self.format} | query)

    def messages(self):
        body = self.body()
        return body.get("messages") or body["input"]

    def stored(self, type):
        return [stored["data"] for stored in self.server.events(self.r, type=type)]

    def assert_lasts(self, word):
        """It goes to no other provider. It outlives new tools and a fork, but not drop_opaque."""
        before = self.messages()
        self.assertIn(word, json.dumps(before))
        for other in set(FORMATS) - {self.format}:
            self.assertNotIn(word, json.dumps(self.body(format=other)))
        self.configure({"name": "ship"})
        self.assertEqual(self.messages(), before)
        self.fork()
        self.assertEqual(self.messages(), before)
        self.append(event("run.configured", drop_opaque=True))
        self.configure({"name": "refund"})
        self.assertNotIn(word, json.dumps(self.messages()))
        self.fork()
        self.assertNotIn(word, json.dumps(self.messages()))

    def fork(self):
        self.server.post(f"/v1/runs/{self.r}/fork", run=self.r + "f")
        self.r += "f"


class ChatTest(ProviderCase):
    def test_what_compatible_servers_add_to_a_message(self):
        for calls in ((PAY,), ()):
            for extra in (
                {"reasoning_content": "WANTED"},
                {"reasoning_details": [{"type": "reasoning.encrypted", "data": "WANTED"}]},
                {"reasoning_details": [], "reasoning_content": "WANTED"},
                {"extra_content": {"google": {"thought_signature": "WANTED"}}},
            ):
                self.begin("openai-chat")
                self.turn(chat(*calls, **extra))
                message = self.messages()[1]
                self.assertEqual({name: message[name] for name in extra}, extra)
                self.assert_lasts("WANTED")

    def test_a_calls_signature_and_a_custom_call(self):
        signed = PAY | {"extra_content": {"google": {"thought_signature": "WANTED"}}}
        custom = {"id": "call_2", "type": "custom", "custom": {"name": "sql", "input": "SELECT 1"}}
        self.begin("openai-chat")
        self.assertEqual(
            [call["input"] for call in self.turn(chat(signed, custom))], [{}, "SELECT 1"]
        )
        self.assertEqual(self.messages()[1]["tool_calls"], [signed, custom])
        self.assert_lasts("WANTED")

    def test_claudes_thinking_holds_only_while_the_tools_do(self):
        details = [{"type": "reasoning.text", "format": "anthropic-claude-v1", "signature": "S"}]
        self.begin("openai-chat")
        self.turn(chat(PAY, reasoning_details=details))
        self.assertEqual(self.messages()[1]["reasoning_details"], details)
        self.configure({"name": "ship"})
        self.assertNotIn("reasoning_details", self.messages()[1])

    def test_openrouters_cost(self):
        own_key = {"cost": 0.25, "is_byok": True}
        upstream = {"cost_details": {"upstream_inference_cost": 1}}
        for usage, given, cost in (
            ({"cost": 0.25} | upstream, {}, 0.25),
            ({"cost": 0}, {"cost_usd": None}, 0),
            ({"cost": 0.25}, {"cost_usd": 2}, 2),
            (own_key | upstream, {}, 1.25),
            (own_key, {}, None),
            ({"cost": -1}, {}, None),
        ):
            self.begin("openai-chat")
            self.respond(chat() | {"usage": usage}, **given)
            self.assertEqual(self.stored("model.done")[0].get("cost_usd"), cost, usage)

    def test_the_rest_of_the_response_is_kept(self):
        notes = [{"type": "url_citation"}]
        response = chat(annotations=notes) | {"id": "gen_1", "model": "answered"}
        response["choices"].append({"message": {"content": "Or else."}})
        self.begin("openai-chat")
        self.respond(response, model="asked")
        (done,) = self.stored("model.done")
        response["choices"][0] = {"message": {"annotations": notes}}
        self.assertEqual((done["model"], done["response"]), ("answered", response))


class ResponsesTest(ProviderCase):
    def test_each_kind_of_call_is_an_intent_with_an_output_of_its_kind(self):
        patch, tools = {"type": "delete_file", "path": "a"}, [{"type": "function", "name": "f"}]
        shell = {"commands": ["ls", "sleep 9"], "max_output_length": 80}
        ran = [{"stdout": "a", "exit_code": 2}, {"stderr": "b", "outcome": {"type": "timeout"}}]
        shown = [
            {"stdout": "a", "stderr": "", "outcome": {"type": "exit", "exit_code": 2}},
            {"stdout": "", "stderr": "b", "outcome": {"type": "timeout"}},
        ]
        custom = {"type": "custom_tool_call", "id": "ctc_1", "call_id": "call_1", "name": "sql"}
        screen = {"type": "computer_screenshot", "image_url": "data:image/png;base64,iVBORw0KGgo="}
        click = [{"type": "click", "x": 1, "y": 2}]
        for call, tool, input, result, answer in (
            (custom | {"input": "x"}, "sql", "x", {}, {"output": "ok"}),
            (
                item("apply_patch_call", operation=patch),
                "apply_patch",
                patch,
                {},
                {"status": "completed", "output": "ok"},
            ),
            (
                item("apply_patch_call", operation=patch),
                "apply_patch",
                patch,
                {"outcome": "failed", "content": "No."},
                {"status": "failed", "output": "Error: No."},
            ),
            (
                item("shell_call", action=shell, environment={"type": "local"}),
                "shell",
                shell,
                {"value": ran},
                {"max_output_length": 80, "output": shown},
            ),
            (
                item("shell_call", action={}),
                "shell",
                {},
                {"outcome": "failed", "content": "No."},
                {
                    "output": [
                        {"stdout": "", "stderr": "No.", "outcome": {"type": "exit", "exit_code": 1}}
                    ]
                },
            ),
            (item("local_shell_call", action=shell), "local_shell", shell, {}, {"output": "ok"}),
            (
                item("computer_call", actions=click, pending_safety_checks=[]),
                "computer",
                {"actions": click},
                {"content": [PIXEL]},
                {"output": screen},
            ),
            (
                item("tool_search_call", arguments={"q": 1}, execution="client"),
                "tool_search",
                {"q": 1},
                {"value": tools},
                {
                    "type": "tool_search_output",
                    "execution": "client",
                    "status": "completed",
                    "tools": tools,
                },
            ),
        ):
            with self.subTest(tool):
                self.begin("openai-responses")
                (intent,) = self.turn(output(REASONING, call), **result)
                self.assertEqual((intent["tool"], intent["input"]), (tool, input))
                answer = {"type": call["type"] + "_output", "call_id": "call_1"} | answer
                self.assertEqual(self.messages()[1:], [REASONING, call, answer])
                self.configure({"name": "ship"})
                whole = tool in ("computer", "local_shell")
                bare = {name: value for name, value in call.items() if name != "id"}
                self.assertEqual(
                    self.messages()[1:], [*([REASONING, call] if whole else [bare]), answer]
                )

    def test_such_a_tool_has_its_rules_and_its_own_definition(self):
        def native(name, definition, **rules):
            return {
                "name": name,
                "native": {"format": "openai-responses", "definition": definition},
            } | rules

        space = {"type": "namespace", "name": "crm", "description": "", "tools": []}
        shell = native("shell", {"type": "shell"}, approval=True)
        self.begin("openai-responses", shell, native("crm.a", space), native("crm.b", space))
        self.assertEqual(self.body()["tools"][1:], [{"type": "shell"}, space])
        self.assertEqual(len(self.body(format="anthropic")["tools"]), 4)
        (call,) = self.respond(output(item("shell_call", action={"commands": ["ls"]})))
        self.assertEqual(call["state"], "awaiting_approval")

    def test_what_the_provider_ran_is_no_intent(self):
        hosted = item("shell_call", action={}, environment={"type": "container_reference"})
        for items in (
            [hosted],
            [item("tool_search_call", arguments={}, execution="server")],
            [FUNCTION, {"type": "function_call_output", "call_id": "call_1", "output": "ok"}],
        ):
            self.begin("openai-responses")
            self.assertEqual((self.respond(output(*items)), self.messages()[1:]), ([], items))

    def test_a_computers_failure_is_told_beside_its_screenshot(self):
        self.begin("openai-responses")
        self.turn(output(item("computer_call", action={})), outcome="failed", content="No screen.")
        answer, aside = self.messages()[2:]
        self.assertTrue(answer["output"]["image_url"].startswith("data:image/png;base64,"))
        self.assertEqual(aside["content"][-1]["text"], "Error: No screen.")

    def test_safety_checks_are_acknowledged_only_after_a_person_approved(self):
        checks = [{"id": "sc_1", "code": "malicious_instructions"}]
        for decision in ("approve", "refuse"):
            self.begin("openai-responses")
            asked = item("computer_call", action={}, pending_safety_checks=checks)
            (call,) = self.respond(output(REASONING, asked))
            self.assertEqual(call["state"], "awaiting_approval")
            self.append(event("tool.approval", call=call["call"], decision=decision))
            if decision == "approve":
                self.finish(call, content=[PIXEL])
                self.assertEqual(self.messages()[-1]["acknowledged_safety_checks"], checks)
            else:
                types = [message["type"] for message in self.messages()[1:]]
                self.assertEqual(types, ["function_call", "function_call_output"])

    def test_a_hosted_mcp_call_is_approved_only_by_true_and_never_twice(self):
        named = {"name": "pay", "arguments": "{}", "server_label": "bank"}
        asked = {"type": "mcp_approval_request", "id": "mcpr_1"} | named
        for result, approve in (({"content": "true"}, False), ({"value": True}, True)):
            self.begin("openai-responses")
            self.assertEqual(self.turn(output(asked), **result)[0]["tool"], "mcp.bank.pay")
            request, answer = self.messages()[1:]
            self.assertEqual((request, answer["approval_request_id"]), (asked, "mcpr_1"))
            self.assertIs(answer["approve"], approve)
        made = {"type": "mcp_call", "id": "mcp_1", "approval_request_id": "mcpr_1"} | named
        self.turn(output(made))
        self.assertEqual(self.messages()[-1], made)
        self.assert_lasts("approval_request_id")

    def test_a_namespace_is_no_way_round_an_approval(self):
        self.begin("openai-responses", {"name": "refund", "approval": True})
        (call,) = self.respond(output(FUNCTION | {"name": "refund", "namespace": "bank"}))
        self.assertEqual((call["tool"], call["state"]), ("bank.refund", "awaiting_approval"))

    def test_tools_of_one_name_in_two_namespaces_stay_apart(self):
        spaces = ("crm", "bank", "pay", "functions")
        calls = [FUNCTION | {"call_id": space, "namespace": space} for space in spaces]
        self.begin("openai-responses", {"name": "bank.pay", "repeat": "safe"})
        self.assertEqual(
            [(call["tool"], call["repeat"]) for call in self.turn(output(*calls))],
            [("crm.pay", "unsafe"), ("bank.pay", "safe"), ("pay", "unsafe"), ("pay", "unsafe")],
        )
        self.assertEqual(self.messages()[1:5], calls)
        names = {block["name"] for block in self.body(format="anthropic")["messages"][1]["content"]}
        self.assertEqual(len(names), 3)
        self.assert_lasts("namespace")

    def test_each_message_keeps_its_phase(self):
        def said(phase):
            parts = [{"type": "output_text", "text": phase}]
            return {"type": "message", "id": f"msg_{phase}", "phase": phase, "content": parts}

        self.begin("openai-responses")
        self.turn(output(REASONING, said("commentary"), said("final_answer")))
        self.configure({"name": "ship"})
        self.assertEqual(
            self.messages()[1:],
            [
                {"role": "assistant", "content": word, "phase": word}
                for word in ("commentary", "final_answer")
            ],
        )

    def test_a_program_goes_on_until_its_answer(self):
        program = {
            "type": "program",
            "id": "p_1",
            "call_id": "prog",
            "code": "x",
            "fingerprint": "F",
        }
        caller = {"caller": {"type": "program", "caller_id": "prog"}}
        ended = item("program_output", call_id="prog", result="1")
        self.begin("openai-responses")
        self.turn(output(REASONING, program, FUNCTION | caller))
        self.turn(output(ended))
        self.assertEqual(self.next, "call_model")
        answer = {"type": "function_call_output", "call_id": "call_1", "output": "ok"} | caller
        self.assertEqual(
            self.messages()[1:], [REASONING, program, FUNCTION | caller, answer, ended]
        )
        self.assert_lasts("caller_id")

    def test_the_requests_echo_is_not_kept(self):
        self.begin("openai-responses")
        self.respond(output(id="resp_1", tools=[{"authorization": "KEY"}], instructions="Long."))
        self.assertEqual(
            self.stored("model.done")[0]["response"], {"status": "completed", "id": "resp_1"}
        )


class AnthropicTest(ProviderCase):
    def begin_program(self, **result):
        self.begin("anthropic")
        self.turn(content(CODE, use("a", caller=CALLER), container=EXPIRED), **result)

    def test_a_program_that_waits_gets_its_container_and_only_text(self):
        self.begin_program(content=[PIXEL])
        self.assertEqual(self.messages()[1]["content"], [CODE, use("a", caller=CALLER)])
        self.assertIn("is left out", self.messages()[2]["content"][0]["content"])
        self.configure({"name": "ship"})
        self.fork()
        self.assertEqual(self.body()["container"], "box_1")
        self.assert_lasts("srv_1")
        self.assertNotIn("container", self.body())

    def test_otherwise_a_container_is_named_until_it_expires(self):
        for end, named in (("2020-01-01T00:00:00Z", None), ("2200-01-01T00:00:00Z", "box_1")):
            self.begin_program()
            container = {"id": "box_1", "expires_at": end}
            self.turn(content(CODE_RESULT, DONE, stop="end_turn", container=container))
            self.append(user("Again."))
            self.assertEqual(self.body().get("container"), named)
            self.assertEqual(self.messages()[3]["content"], [CODE_RESULT, DONE])
            self.assertNotIn("container", self.body(keep_tokens=0))

    def test_a_users_message_or_another_providers_turn_ends_a_program(self):
        other = event("model.response", format="openai-chat", response=chat())
        for between in ([user("Stop.")], [event("model.request"), other]):
            self.begin_program()
            self.append(*between)
            self.assertEqual(self.messages()[1]["content"], [use("a")])
            self.assertNotIn("container", self.body())

    def test_a_cut_keeps_a_program_whole_and_a_compaction_through_it_leaves_no_orphan(self):
        self.begin_program()
        self.turn(content(use("b", caller=CALLER)))
        first, begun = (message["seq"] for message in self.body(format="neutral")["messages"][:2])
        self.assertEqual(self.body(keep_tokens=0)["through"], first)
        self.turn(content(CODE_RESULT, DONE, stop="end_turn"))
        self.assertGreater(self.body(keep_tokens=0)["through"], begun)
        self.append(event("compaction", through=begun, summary="So far."))
        self.assertEqual([m["content"] for m in self.messages()[1::2]], [[use("b")], [DONE]])

    def test_a_toolset_is_a_namespace(self):
        self.begin("anthropic")
        member = use("a", toolset_name="browser")
        self.assertEqual(self.turn(content(member))[0]["tool"], "browser.pay")
        call, result = (message["content"][0] for message in self.messages()[1:])
        self.assertEqual((call, result["toolset_name"]), (member, "browser"))

    def test_its_compaction_is_a_pause_and_lasts(self):
        block = {"type": "compaction", "content": "So far.", "encrypted_content": "WANTED"}
        self.begin("anthropic")
        self.respond(content(block, stop="compaction"))
        self.assertEqual((self.next, self.messages()[-1]["content"]), ("call_model", [block]))
        self.assert_lasts("WANTED")

    def test_tokens_beside_the_turn_count_under_their_models(self):
        def spent(type, tokens, **more):
            return {"type": type, "input_tokens": tokens, "output_tokens": 1} | more

        iterations = [
            spent("compaction", 1000),
            spent("message", 7, model="unbilled", output_tokens=0),
            spent("message", 200, model="declined"),
            spent("advisor_message", 30, model="wise"),
            spent("fallback_message", 4, model="answered"),
        ]
        usage = {"input_tokens": 4, "output_tokens": 1, "iterations": iterations}
        self.begin("anthropic")
        self.respond(content(DONE, stop="end_turn", model="asked", usage=usage))
        self.assertEqual(
            [
                (side["for"], side["model"], side["usage"]["input"])
                for side in self.stored("model.usage")
            ],
            [
                ("compaction", "answered", 1000),
                ("fallback", "declined", 200),
                ("advisor", "wise", 30),
            ],
        )
        self.assertEqual(self.stored("model.done")[0]["model"], "answered")
        self.assertEqual(self.server.get(f"/v1/runs/{self.r}")["usage"]["input"], 1234)


class UsageTest(ProviderCase):
    def test_what_changes_a_price_is_kept(self):
        claude = {
            "cache_creation_input_tokens": 9,
            "cache_creation": {"ephemeral_1h_input_tokens": 5},
            "server_tool_use": {"web_search_requests": 2},
            "speed": "fast",
            "service_tier": "standard",
        }
        audio = {"prompt_tokens": 9, "prompt_tokens_details": {"audio_tokens": 4}}
        gemini = {
            "promptTokenCount": 9,
            "cachedContentTokenCount": 3,
            "promptTokensDetails": [{"modality": "AUDIO", "tokenCount": 5}],
            "cacheTokensDetails": [{"modality": "AUDIO", "tokenCount": 1}],
        }
        for format, response, usage in (
            (
                "anthropic",
                content(usage=claude),
                {"cache_write": 9, "cache_write_1h": 5, "web_searches": 2, "speed": "fast"},
            ),
            (
                "openai-chat",
                chat() | {"usage": audio, "service_tier": "flex"},
                {"input": 9, "input_audio": 4, "service_tier": "flex"},
            ),
            (
                "openai-chat",
                chat() | {"usage": {"prompt_tokens": 9, "prompt_cache_hit_tokens": 7}},
                {"input": 2, "cache_read": 7},
            ),
            (
                "openai-responses",
                output(item("web_search_call", action={"type": "search"})),
                {"web_searches": 1},
            ),
            (
                "gemini",
                {"candidates": [{"finishReason": "STOP"}], "usageMetadata": gemini},
                {"input": 6, "cache_read": 3, "input_audio": 4, "cache_read_audio": 1},
            ),
        ):
            self.begin(format)
            self.respond(response)
            kept = self.stored("model.done")[0]["usage"]
            self.assertEqual({name: value for name, value in kept.items() if value}, usage)


class FirstReleaseTest(ProviderCase):
    """The events here are those that version 0.1.0 made of each response."""

    def test_what_it_stored_is_a_duplicate_and_renders_as_it_did(self):
        def opaque(format, block):
            block = {"type": "opaque", "format": format, "block": block}
            return "r.output1", "model.output", {"content": [block]}

        def call(format, id):
            data = {"tool": "pay", "input": {}, "provider_id": id, "native": {"format": format}}
            return "r.call1", "tool.intent", data

        details = {"reasoning_details": [{"type": "reasoning.encrypted", "data": "UNSENT"}]}
        patch = item("apply_patch_call", operation={})
        usage = {"cost": 1, "speed": "fast", "iterations": [{"type": "compaction"}]}
        signed = PAY | {"extra_content": {"google": "UNSENT"}}
        for format, response, parts in (
            (
                "openai-chat",
                chat(signed, content=None, **details) | {"usage": usage},
                [opaque("openai-chat", details), call("openai-chat", "call_1")],
            ),
            (
                "openai-responses",
                output(patch | {"call_id": "p"}, FUNCTION | {"namespace": "UNSENT"}),
                [
                    opaque("openai-responses", patch | {"call_id": "p"}),
                    call("openai-responses", "call_1"),
                ],
            ),
            (
                "anthropic",
                content(
                    CODE,
                    use("a", caller={"tool_id": "UNSENT"}),
                    container={"id": "UNSENT"},
                    usage=usage,
                ),
                [opaque("anthropic", CODE), call("anthropic", "a")],
            ),
        ):
            self.begin(format)
            counts = {"input": 0, "output": 0, "cache_read": 0, "cache_write": 0}
            done = {"stop": "tools", "usage": counts, "outputs": 1, "calls": 1, "format": format}
            old = [
                {"id": i, "type": t, "data": d} for i, t, d in (*parts, ("r", "model.done", done))
            ]
            version = self.append(event("model.request"), *old)["version"]
            sent = {
                "id": "r",
                "type": "model.response",
                "data": {"format": format, "response": response},
            }
            self.assertEqual(self.append(sent)["version"], version)
            self.assertNotIn("UNSENT", json.dumps(self.body()))
            sent["data"]["response"] = response | {"model": "another"}
            reply = self.server.request("POST", f"/v1/runs/{self.r}/events", {"events": [sent]})
            self.assertEqual(reply.status, 409)
