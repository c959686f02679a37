// OpenAI's and Anthropic's lists of messages. Each message shows which of the two it is.
#include <algorithm>

#include "formats/history/list_dialects.h"

namespace oncelog::history {
namespace {

constexpr std::string_view kChatApi = "openai-chat";
constexpr std::string_view kAnthropicApi = "anthropic";

std::vector<json::Value> MessagesOf(json::Value document) {
  return (document.is_array() ? document : document["messages"]).Items();
}

// Whether these blocks can only be OpenAI's.
bool HasChatParts(json::Value content) {
  return std::ranges::any_of(content.Items(), [](json::Value block) {
    return IsOneOf(block["type"], {"image_url", "file", "input_audio", "refusal", "output_text"});
  });
}

// As Claude Code words it, perhaps after the command's exit code.
bool SaysInterrupted(std::string_view result) {
  if (result.starts_with("Exit code ")) result.remove_prefix(result.find('\n') + 1);
  return BeginsWithAny(result, {"[Request interrupted by user", "[Tool call interrupted",
                                "Interrupted by user"}) ||
         Trimmed(result).ends_with("<error>Command was aborted before completion</error>");
}

// The tools of a request body, in our words.
std::string ToolsOf(json::Value tools) {
  std::vector<std::string> ours;
  for (const json::Value value : tools.Items()) {
    const json::Object tool(value["function"] ? value["function"] : value);
    const json::Value schema = tool[tool["parameters"] ? "parameters" : "input_schema"];
    // One with no schema and no description is the provider's own.
    if (!IsId(tool["name"].String()) || (!schema && !tool["description"])) continue;
    json::Writer out;
    out.BeginObject().Field("name", tool["name"]);
    if (tool["description"].is_string()) out.Field("description", tool["description"]);
    if (schema.is_object()) out.Field("input_schema", schema);
    ours.push_back(out.EndObject().Finish());
  }
  return ours.empty() ? "" : ListOf(ours);
}

void ReadListedMessage(json::Value value, const Voice& voice, Recorder& run) {
  const json::Object message(value);
  const json::Value role = message["role"];
  const json::Value content = message["content"];
  if (role.is("assistant")) {
    run.Request(ListedModel(message));
    formats::Reply reply;
    if (!content.is_array() || message["tool_calls"] || message["function_call"] ||
        HasChatParts(content)) {
      formats::ReadChatMessage(value, reply);
    } else {
      reply = ReadAnthropicAssistant(content, run);
    }
    reply.usage = ListedUsage(message);
    // Without a time, two lists may well say the same and be no copies.
    const json::Value at = ListedTime(message);
    run.Respond(reply, {.id = at ? SourceId(at.text(), json::Canonical(content),
                                            json::Canonical(message["tool_calls"]))
                                 : "",
                        .cost_usd = message["metrics"]["cost"].Number().value_or(0),
                        .never_ran = IsOneOf(message["state"]["type"], {"cancelled", "error"})});
    return run.Close();
  }
  const std::string ours = role.is("user") && !HasChatParts(content)
                               ? ReadAnthropicResults(content, run)
                               : ContentOf(content, kChatApi);
  if (role.is("user")) {
    if (!ours.empty()) Say(run, json::Value(ours), voice);
  } else if (const json::Value summary = content.At("/0/summary/summary"); summary.is_string()) {
    run.Compact(summary);  // Amp's.
  } else if (role.is("system") || role.is("developer")) {
    run.Instruct(json::Value(ours), role.String());
  } else if (role.is("tool") || role.is("function")) {
    std::vector<json::Value> ids = message["tool_call_ids"].Items();
    if (ids.empty()) ids.push_back(message["tool_call_id"]);
    for (const json::Value id : ids) run.Answer(id, json::Value(ours), fb::Outcome::done, value);
  } else {
    run.Warn(fmt::format("a message with {} is kept as an x.record, out of the transcript",
                         role ? "the role " + Printable(role.text(), 40) : "no role"));
    run.Keep("x.record", value);
  }
}

}  // namespace

std::string ReadAnthropicResults(json::Value content, Recorder& run, bool interrupted) {
  if (!content.is_array()) return ContentOf(content, kAnthropicApi);
  std::vector<std::string> said;
  for (const json::Value value : content.Items()) {
    const json::Object block(value);
    if (!block["type"].is("tool_result")) {
      said.push_back(BlockOf(value, kAnthropicApi));
    } else if (!ReadAmpResult(value, run)) {
      const bool failed = block["is_error"].is_true();
      const bool cut_off = interrupted || (failed && SaysInterrupted(PlainText(block["content"])));
      run.Answer(block["tool_use_id"], json::Value(ContentOf(block["content"], kAnthropicApi)),
                 cut_off ? fb::Outcome::unknown : FailedIf(failed), value);
    }
  }
  return said.empty() ? "" : ListOf(said);
}

formats::Reply ReadAnthropicAssistant(json::Value content, Recorder& run) {
  formats::Reply reply;
  if (content.is_string()) reply.Add(formats::TextBlock(content));
  for (const json::Value block : content.Items()) {
    const std::string type = block["type"].String();
    if (type == "text" || type == "tool_use" || type.ends_with("thinking")) {
      formats::ReadAnthropicBlock(block, reply);
    } else {
      run.Keep("x.block", block);
    }
  }
  return reply;
}

bool IsMessageList(json::Value document) {
  return std::ranges::any_of(MessagesOf(document), [](json::Value value) {
    const json::Object message(value);
    return IsOneOf(message["role"], {"user", "assistant", "system", "developer", "tool"}) &&
           (message["content"] || message["tool_calls"]);
  });
}

std::string MessageListRun(json::Value document, std::string_view role) {
  Hasher hasher;
  for (const json::Value message : MessagesOf(document)) {
    hasher.Text(json::Canonical(message));
    if (message["role"].is(role)) break;
  }
  const Hash hash = hasher.Finish();
  return "messages-" + Hex(std::span(hash).first(8));
}

// Lists are saved again as a whole, so how their JSON is spelled must not matter.
void ReadMessageList(json::Value document, Runs& runs, Files& files) {
  const json::Object body(document);
  const std::vector<json::Value> messages = MessagesOf(document);
  const Dialect dialect = DialectOf(body, messages, files);
  json::Value at = body["created"];
  for (auto message = messages.begin(); !IsTime(at) && message != messages.end(); ++message)
    at = ListedTime(json::Object(*message));
  Recorder& run = runs.Open({.run = MessageListRun(document, "user"),
                             .source = dialect.voice.agent,
                             .directory = dialect.directory,
                             .at = at});
  if (!dialect.lost.empty()) run.Warn(dialect.lost);
  if (const std::string tools = ToolsOf(body["tools"]); !tools.empty()) {
    run.Begin(Sha256(json::Canonical(json::Value(tools))), {});
    run.Configure(body["model"], json::Value(tools));
  }
  if (const json::Value system = body[body["system"] ? "system" : "system_prompt"]) {
    run.Begin(Sha256(json::Canonical(system)), {});
    run.Instruct(json::Value(ContentOf(system, kAnthropicApi)), "system");
  }
  for (const json::Value message : messages) {
    if (run.fit() != Recorder::Fit::kFits) return;
    run.Begin(Sha256(json::Canonical(message)), ListedTime(json::Object(message)));
    ReadListedMessage(message, dialect.voice, run);
  }
}

}  // namespace oncelog::history
