#include "tests/support/random_history.h"

#include <fmt/format.h>

#include "base/json_writer.h"
#include "base/text.h"
#include "tests/support/provider_rules.h"

namespace oncelog::test {

using json::ObjectOf;
using json::Value;

RandomHistory::RandomHistory(Rig& rig, unsigned seed) : rig_(rig), random_(seed) {
  Append({EventJson("run.configured", Agent())});
}

std::string RandomHistory::Content() {
  return OneOf(
      {R"("Some words.")", R"("More words, and more.")", R"("")", R"(" \n\u00a0")",
       R"("cut \ud83d")", R"("a\u0000b")", "[]",
       R"([{"type":"text","text":" "},{"type":"text","text":"two"}])",
       R"([{"type":"media","media_type":"image/png","data":"iVBORw0KGgo="}])",
       R"([{"type":"media","media_type":"application/pdf","data":"JVBERg=="},{"type":"text","text":"see"}])",
       R"([{"type":"media","media_type":"image/bmp","data":"Qk0="}])",
       R"([{"type":"opaque","format":"anthropic","block":{"type":"thinking","thinking":"hm"}}])"});
}

std::string RandomHistory::Agent() {
  return OneOf({R"({"labels":{"team":"a"}})", R"({"env":{"cwd":"x"},"labels":{"team":"b"}})",
                R"({"drop_opaque":true})", R"({"agent":{"system":" ","tools":[]}})",
                (R"({"agent":{"system":"Be brief \udc00.","tools":[{"name":"pay"},{"name":"pay"},)"
                 R"({"name":"files.read/v2","repeat":"safe","input_schema":{"type":"string"}},)"
                 R"({"name":"9 lives","input_schema":{"properties":{"\ud83d":{}}}}]}})")});
}

std::string RandomHistory::Intent() {
  const std::string data = ObjectOf(
      "tool", OneOf({"pay", "pay", "files.read/v2", "9 lives", std::string(200, 'n')}), "input",
      Value(OneOf({"{}", R"({"b":1.0,"a":"\ud83d"})", R"("text")", "null", "[1e999]"})),
      "provider_id",
      OneOf({"call_0", "call_0", "", "x\ny", std::string(50, 'i'), fmt::format("id{}", count_)}),
      "repeat", Value(OneOf({"null", "null", R"("safe")", R"("keyed")"})), "key_ttl_ms",
      Value(OneOf({"null", "40000"})), "approval", Below(6) == 0, "approval_ttl_ms",
      Value(OneOf({"null", "20000"})), "once",
      Value(Below(5) == 0 ? json::Quoted(fmt::format("o{}", count_ / 30)) : "null"), "adopt",
      Below(8) == 0);
  return EventJson("tool.intent", data, fmt::format("c{}", ++count_));
}

std::string RandomHistory::ClientCall(const std::string& n) {
  const std::string fields = OneOf(
      {R"("type":"function_call","name":"pay","namespace":"crm","arguments":"{}")",
       R"("type":"custom_tool_call","name":"sql","input":"x")",
       R"("type":"apply_patch_call","operation":{"type":"delete_file","path":"a"})",
       R"("type":"shell_call","action":{"commands":["ls"]})",
       R"("type":"local_shell_call","action":{"command":["ls"]})",
       R"("type":"computer_call","action":{"type":"wait"})",
       R"("type":"computer_call","action":{"type":"wait"},"pending_safety_checks":[{"id":"s"}])",
       R"("type":"tool_search_call","execution":"client","arguments":{})"});
  return fmt::format(R"({{{},"id":"item_{}","call_id":"call_{}"}})", fields, n, n);
}

// As a provider would: goes on with the program that the request leaves waiting, or may begin one.
std::vector<std::string> RandomHistory::ProgramParts(const std::string& format) {
  const bool claude = format == "anthropic";
  if (!claude && format != "openai-responses") return {};
  const Answer request = rig_.Get(fmt::format("{}/transcript?format={}", kPath, format));
  std::string id = WaitingProgram(Value(request.body));
  std::vector<std::string> parts;
  const std::string n = std::to_string(++count_);
  if (id.empty()) {
    if (Below(2) == 0) return {};
    id = "program_" + n;
    parts.push_back(claude ? ObjectOf("type", "server_tool_use", "id", id, "name", "code_execution")
                           : ObjectOf("type", "program", "id", "p_" + n, "call_id", id));
  } else if (Below(2) == 0) {
    return {claude ? ObjectOf("type", "code_execution_tool_result", "tool_use_id", id)
                   : ObjectOf("type", "program_output", "id", "p_" + n, "call_id", id)};
  }
  const std::string caller = ObjectOf(claude ? "tool_id" : "caller_id", id);
  parts.push_back(ObjectOf("type", claude ? "tool_use" : "function_call", claude ? "id" : "call_id",
                           "call_" + n, "name", "pay", "caller", Value(caller)));
  return parts;
}

std::string RandomHistory::ResponsePart(const std::string& format) {
  const std::string n = std::to_string(Below(4) == 0 ? 0 : ++count_);
  const std::string text = OneOf({R"("Fine.")", R"("Well.")", R"(" ")"});
  const std::string arguments =
      OneOf({R"("{\"a\": 1}")", R"("")", R"("{\"a\": \"cu")", R"("[1]")"});
  if (format == "anthropic") {
    return OneOf(
        {R"({"type":"thinking","thinking":"","signature":"SIG"})",
         R"({"type":"redacted_thinking","data":"SIG"})",
         R"({"type":"compaction","content":"So far."})",
         R"({"type":"tool_use","name":"click","toolset_name":"browser","input":{},"id":"t"})",
         R"({"type":"text","citations":null,"text":)" + text + "}",
         R"({"type":"tool_use","name":"pay","input":{},"id":"toolu_)" + n + R"("})"});
  }
  if (format == "openai-chat") {
    if (Below(4) == 0)
      return R"({"type":"custom","custom":{"name":"sql","input":"x"},"id":"call_)" + n + R"("})";
    return R"({"type":"function","id":"call_)" + n + R"(","function":{"name":"pay","arguments":)" +
           arguments +
           OneOf({"}}", R"(},"extra_content":{"google":{"thought_signature":"SIG"}}})"});
  }
  if (format == "openai-responses") {
    if (Below(3) == 0) return ClientCall(n);
    return OneOf(
        {R"({"type":"reasoning","summary":[],"status":null,"encrypted_content":"SIG","id":"rs_)" +
             n + R"("})",
         R"({"type":"reasoning","summary":[],"id":"rs_)" + n + R"("})",
         R"({"type":"message","id":"msg_)" + n +
             R"(","phase":"commentary","content":[{"type":"output_text","text":)" + text + "}]}",
         R"({"type":"function_call","name":"pay","call_id":"call_0","id":"fc_)" + n +
             R"(","arguments":)" + arguments + "}"});
  }
  return OneOf({R"({"text":)" + text + "}", R"({"text":"","thoughtSignature":"SIG"})",
                R"({"text":"Hm.","thought":true})",
                R"({"functionCall":{"name":"pay"},"thoughtSignature":"SIG"})",
                R"({"functionCall":{"name":"pay","args":{"a":1},"id":"g)" + n + R"("}})"});
}

std::string RandomHistory::Response() {
  const std::string format = OneOf({"anthropic", "openai-chat", "openai-responses", "gemini"});
  std::vector<std::string> parts(Below(4));
  for (std::string& part : parts) part = ResponsePart(format);
  const std::vector<std::string> program = ProgramParts(format);
  parts.insert(parts.end(), program.begin(), program.end());
  const std::string list = fmt::format("[{}]", fmt::join(parts, ","));
  std::string response = ObjectOf(
      "content", Value(list), "stop_reason",
      OneOf({"end_turn", "max_tokens", "tool_use", "pause_turn"}), "container",
      Value(R"({"id":"box"})"), "usage",
      Value(OneOf({"null", R"({"iterations":[{"type":"compaction","input_tokens":9}]})"})));
  if (format == "openai-chat") {
    response = R"({"choices":[{"message":{"content":"Yes.",)" +
               OneOf({"", R"("reasoning_content":"Hm.",)",
                      R"("reasoning_details":[{"signature":"SIG"}],)"}) +
               R"("tool_calls":)" + list + "}}]}";
  }
  if (format == "openai-responses") response = ObjectOf("output", Value(list));
  if (format == "gemini")
    response = R"({"candidates":[{"finishReason":"STOP","content":{"parts":)" + list + "}}]}";
  return EventJson("model.response",
                   ObjectOf("format", format, "response", Value(response), "cost_usd", 0.1),
                   fmt::format("r{}", ++count_));
}

Answer RandomHistory::Append(const std::vector<std::string>& events, std::optional<Epoch> epoch) {
  const std::string body = BatchJson(events, epoch.value_or(epoch_));
  Answer answer = rig_.Post(std::string(kPath) + "/events", body);
  ONCELOG_ASSERT(answer.status == 200 || answer.status == 409 || answer.status == 404);
  if (Below(8) == 0) rig_.Post(std::string(kPath) + "/events", body);  // As if the reply was lost.
  return answer;
}

void RandomHistory::Turn() {
  const std::string request = EventJson("model.request", ObjectOf("proceed", Below(3) > 0));
  const std::string stop = OneOf({"end", "end", "tools", "length", "pause", "refusal", "error"});
  const std::string done =
      EventJson("model.done", ObjectOf("stop", stop, "usage", Value(R"({"output":3})")));
  const std::string output = EventJson("model.output", ObjectOf("content", Value(Content())));
  const std::vector<std::vector<std::string>> batches = {
      {request},
      {output},
      {Intent()},
      {done},
      {done},
      {request, Response()},
      {request, Response()},
      {request, output, Intent(), Intent(), done}};
  Append(batches[Below(batches.size())]);
}

void RandomHistory::Permit(Value call) {
  const std::string id = call["call"].String();
  if (call["state"].is("awaiting_approval") && Below(5) > 0) return Decide(call);
  if (spawns && epoch_ != 0 && Below(8) == 0) {
    rig_.Post(fmt::format("{}/calls/{}/child", kPath, id),
              ObjectOf("epoch", epoch_, "content", "Do it."));
    return;
  }
  const std::int64_t attempt = call["attempt"].Integer().value_or(0) + 1;
  std::vector<std::string> events = {
      EventJson("tool.call", ObjectOf("call", id, "probe", Below(3) == 0))};
  if (epoch_ == 0) {
    events.push_back(EventJson("tool.result", ObjectOf("call", id, "attempt", attempt, "outcome",
                                                       OneOf({"done", "unknown"}))));
  }
  if (Append(events).status == 200) permissions_.push_back({id, attempt, epoch_});
}

void RandomHistory::Report() {
  if (permissions_.empty()) return;
  const std::size_t recent = std::min<std::size_t>(permissions_.size(), Below(4) == 0 ? 20 : 2);
  const Permission& permission = permissions_[permissions_.size() - 1 - Below(recent)];
  const std::string outcome = OneOf({"done", "done", "failed", "not_done", "unknown"});
  const std::string retry =
      OneOf({"null", "null", R"("auto")", R"({"first_ms":20000,"for_ms":50000})"});
  Append({EventJson("tool.result",
                    ObjectOf("retry", Value(retry), "retry_after_ms",
                             Value(OneOf({"null", "null", "1000"})), "call", permission.call,
                             "attempt", permission.attempt, "outcome", outcome, "content",
                             Value(Content()), "value", Value(OneOf({"null", R"({"$ref":1})"}))))},
         permission.epoch);
}

void RandomHistory::Conclude(Value call) {
  if (Below(2) == 0) {
    const std::string outcome = OneOf({"done", "failed", "not_done", "abandoned", "cancelled"});
    Append({EventJson("tool.settled", ObjectOf("call", call["call"], "attempt", call["attempt"],
                                               "outcome", outcome))},
           0);
    return;
  }
  const std::string answer = OneOf({"done", "failed", "absent", "absent", "running"});
  rig_.Post(std::string(kPath) + "/recover",
            R"({"answers":[)" +
                ObjectOf("call", call["call"], "attempt", call["attempt"], "answer", answer,
                         "sealed", Below(2) == 0, "probe", Below(4) == 0) +
                "]}");
}

void RandomHistory::Compact() {
  const Answer transcript = rig_.Get(std::string(kPath) + "/transcript");
  const std::vector<Value> messages = transcript["messages"].Items();
  const Value through =
      messages.empty() || Below(8) == 0 ? Value("0") : messages[Below(messages.size())]["seq"];
  Append({EventJson("compaction", ObjectOf("through", through, "summary", "So far."))});
}

void RandomHistory::Disturb() {
  const std::size_t choice = Below(10);
  if (choice < 4) {
    const Answer resumed =
        rig_.Post(std::string(kPath) + "/resume", R"({"worker":"w","take_over":true})");
    epoch_ = resumed["epoch"].Integer().value_or(0);
  } else if (choice == 4) {
    rig_.Post(std::string(kPath) + "/lease",
              ObjectOf("epoch", std::exchange(epoch_, 0), "release", true));
  } else if (choice == 5) {
    rig_.Wait(31'000);
    epoch_ = 0;
  } else if (choice == 6) {
    rig_.clock->Jump(Below(2) == 0 ? -20'000 : 30'000);
  } else if (choice == 7) {
    rig_.Restart();
  } else if (choice == 8) {
    Append({EventJson("run.configured", Agent())}, 0);
  } else if (Below(20) == 0 && !permissions_.empty()) {
    Append({EventJson("run.ended", R"({"outcome":"cancelled"})")}, 0);
  } else {
    Append({EventJson("model.request", R"({"continues":true})")}, 0).status == 200 ? void()
                                                                                   : Compact();
  }
}

void RandomHistory::Decide(Value call) {
  const std::string decision = OneOf({"approve", "approve", "change", "refuse"});
  const std::string input = decision == "change" ? OneOf({"{}", ObjectOf("n", ++count_)}) : "";
  Append({EventJson("tool.approval",
                    ObjectOf("call", call["call"], "decision", decision, "input", Value(input)))},
         0);
}

void RandomHistory::Orchestrate(const Answer& view) {
  for (const Value call : view["calls"].Items()) {
    if (!call["child"] || Below(2) == 0) continue;
    rig_.Post(fmt::format("/v1/runs/{}/events", call["child"].String()),
              BatchJson({EventJson("run.ended", ObjectOf("outcome", OneOf({"completed", "failed"}),
                                                         "content", "Over."))}));
  }
  const std::int64_t version = view["version"].Integer().value_or(0);
  const std::int64_t back =
      std::min<std::int64_t>(version, static_cast<std::int64_t>(Below(Below(4) == 0 ? 200 : 20)));
  const std::string task = fmt::format("t{}", Below(12));
  const std::string rewound = EventJson("run.rewound", ObjectOf("to", version - back));
  const std::string added =
      EventJson("task.added", ObjectOf("task", task, "title", fmt::format("Do {}", Below(12))));
  Append({OneOf(
      {rewound, rewound, added, added, EventJson("checkpoint", "{}"),
       EventJson("task.closed", ObjectOf("task", task, "outcome", OneOf({"done", "dropped"}))),
       EventJson("fact.recorded", ObjectOf("name", OneOf({"a", "b"}), "source", OneOf({"x", "y"}),
                                           "value", Below(2), "ttl_ms", 20'000)),
       EventJson("tool.delivered",
                 ObjectOf("call", fmt::format("c{}", count_ - static_cast<int>(Below(4))))),
       EventJson("run.configured",
                 OneOf({R"({"policy":{"on_unhealthy":"rewind","unhealthy_after":1}})",
                        R"({"policy":{"max_steps":40}})", R"({"policy":{}})"}))})});
}

void RandomHistory::Program(const Answer& view) {
  const std::vector<Value> calls = view["calls"].Items();
  const Value call = calls.empty() ? Value() : calls[Below(calls.size())];
  const std::string signal = OneOf({"a", "b"});
  const std::size_t choice = Below(16);
  if (choice < 5 && epoch_ != 0) {
    const std::string wait = ObjectOf("signal", json::OnlyIf(choice > 0, signal), "ms",
                                      OneOf({"0", "1"}) == "0" ? 0 : 40'000);
    rig_.Post(
        std::string(kPath) + "/calls",
        ObjectOf("epoch", epoch_, "id", fmt::format("c{}", ++count_), "tool", "oncelog:wait",
                 "input", signal, "repeat", "safe", "inner", Below(8) == 0, "wait", Value(wait)));
  } else if (choice < 10) {
    Append({EventJson("signal.sent", ObjectOf("signal", signal, "value", ++count_))}, 0);
  } else if (choice < 14) {
    Append({EventJson("stream.text",
                      ObjectOf("text", "Wo", "call", call["call"], "attempt",
                               std::max<std::int64_t>(call["attempt"].Integer().value_or(0), 1)))});
  } else if (choice == 14 && call) {
    Append(
        {EventJson("tool.unfit", ObjectOf("call", call["call"], "content", "It does not fit."))});
  } else if (Below(2) == 0) {
    Append({EventJson("cancel.requested", "{}")}, 0);
  }
}

void RandomHistory::Step() {
  const Answer view = rig_.Get(kPath);
  const std::vector<Value> calls = view["calls"].Items();
  const std::size_t choice = Below(28);
  if (choice >= 24) {
    Program(view);
  } else if (choice >= 20) {
    Orchestrate(view);
  } else if (choice < 2) {
    Append({EventJson("user.message", ObjectOf("content", Value(Content())))}, 0);
  } else if (choice < 7) {
    Turn();
  } else if (choice < 11 && !calls.empty()) {
    Permit(calls[Below(calls.size())]);
  } else if (choice < 14) {
    Report();
  } else if (choice < 16 && !calls.empty()) {
    Conclude(calls[Below(calls.size())]);
  } else if (choice == 16 && Below(2) == 0) {
    Compact();
  } else {
    Disturb();
  }
}

unsigned SeedCount() {
  const char* given = std::getenv("ONCELOG_SEEDS");  // NOLINT(concurrency-mt-unsafe)
  return ParseCount(given != nullptr ? given : "").value_or(12);
}

}  // namespace oncelog::test
