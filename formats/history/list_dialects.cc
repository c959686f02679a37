#include "formats/history/list_dialects.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

namespace oncelog::history {
namespace {

Prompt AllTyped(std::string_view text) { return {.typed = text}; }

Prompt SplitClineSdk(std::string_view text) {
  return TypedIn("user_input", text).value_or(Prompt{.typed = text});
}

// The editor's extension writes all that is not inside one of these.
Prompt SplitCline(std::string_view text) {
  for (const char* tag : {"task", "user_message", "feedback", "answer", "user_input"}) {
    if (const auto prompt = TypedIn(tag, text)) return *prompt;
  }
  return {.before = text};
}

std::string PathOfUri(std::string_view uri) {
  constexpr std::string_view kScheme = "file://";
  if (uri.starts_with(kScheme)) uri.remove_prefix(kScheme.size());
  std::string path;
  for (std::uint8_t byte = 0; !uri.empty();) {
    const bool escaped = uri.front() == '%' && uri.size() > 2 &&
                         std::from_chars(&uri[1], uri.data() + 3, byte, 16).ptr == uri.data() + 3;
    path += escaped ? static_cast<char>(byte) : uri.front();
    uri.remove_prefix(escaped ? 3 : 1);
  }
  return Printable(path);
}

}  // namespace

Dialect DialectOf(const json::Object& document, const std::vector<json::Value>& messages,
                  Files& files) {
  const auto any = [&](const char* name) {
    return std::ranges::any_of(messages, [&](json::Value message) { return !!message[name]; });
  };
  if (document["id"].String().starts_with("T-") && document["created"]) {
    return {{"amp", AllTyped},
            PathOfUri(document["env"].At("/initial/trees/0/uri").String()),
            document["usageLedger"] ? "Amp's ledger of credits and side requests is not read" : ""};
  }
  const std::string first = messages.empty() ? "" : PlainText(messages.front()["content"]);
  if (files.path().filename() == "api_conversation_history.json" ||
      (first.starts_with("<task>") && first.find("<environment_details>") != std::string::npos)) {
    const bool calls = std::ranges::any_of(messages, [](json::Value message) {
      return message["content"].text().find(R"("tool_use")") != std::string_view::npos;
    });
    std::vector<std::string_view> lost;
    if (!any("ts")) lost.emplace_back("no times");
    if (!any("metrics")) lost.emplace_back("no usage");
    if (!calls) lost.emplace_back("any calls only as text");
    return {{"cline", SplitCline},
            std::string(Enclosed(first, "# Current Working Directory (", ") Files")),
            lost.empty() ? "" : fmt::format("Cline's file has {}", fmt::join(lost, ", and "))};
  }
  if (any("modelInfo") || (document["sessionId"] && document["updated_at"])) {
    const Files::Path about = files.path().parent_path() / (StemOf(files.path()) + ".json");
    return {{"cline", SplitClineSdk}, about == files.path() ? "" : files.Member(about, "cwd")};
  }
  return {{"messages", AllTyped}};
}

json::Value ListedTime(const json::Object& message) {
  for (const json::Value time : {message["timestamp"], message["ts"], message["meta"]["sentAt"],
                                 message["usage"]["timestamp"]}) {
    if (time) return time;
  }
  return {};
}

json::Value ListedModel(const json::Object& message) {
  for (const json::Value model : {message["modelInfo"]["modelId"], message["modelInfo"]["id"],
                                  message["usage"]["model"], message["model"]}) {
    if (model.is_string()) return model;
  }
  return {};
}

Usage ListedUsage(const json::Object& message) {
  const json::Object counts(message[message["metrics"] ? "metrics" : "usage"]);
  if (const json::Object tokens(counts["tokens"]); counts["tokens"]) {
    // Cline's extension adds the cache's reads and writes together.
    return {TokensOf(tokens["prompt"]), TokensOf(tokens["completion"]), TokensOf(tokens["cached"])};
  }
  if (message["metrics"]) {
    return LessCached({TokensOf(counts["inputTokens"]), TokensOf(counts["outputTokens"]),
                       TokensOf(counts["cacheReadTokens"]), TokensOf(counts["cacheWriteTokens"])});
  }
  if (counts["outputTokens"]) {
    return {TokensOf(counts["inputTokens"]), TokensOf(counts["outputTokens"]),
            TokensOf(counts["cacheReadInputTokens"]), TokensOf(counts["cacheCreationInputTokens"])};
  }
  if (counts["completion_tokens"]) {
    return LessCached({TokensOf(counts["prompt_tokens"]), TokensOf(counts["completion_tokens"]),
                       TokensOf(counts["prompt_tokens_details"]["cached_tokens"])});
  }
  return formats::ReadAnthropicUsage(message["usage"], TokensOf);
}

bool ReadAmpResult(json::Value block, Recorder& run) {
  const json::Object fields(block);
  if (!fields["type"].is("tool_result") || !fields["toolUseID"]) return false;
  const json::Object ran(fields["run"]);
  const json::Value status = ran["status"];
  if (!IsOneOf(status, {"done", "error", "cancelled", "rejected-by-user"})) return true;
  const json::Value result = ran["result"];
  json::Value words = result["output"].is_string() ? result["output"] : result;
  if (!words) words = ran["error"]["message"] ? ran["error"]["message"] : fields["run"];
  run.Answer(fields["toolUseID"], json::Value(ContentOf(words, "amp")),
             status.is("cancelled")
                 ? fb::Outcome::unknown
                 : FailedIf(!status.is("done") || result["exitCode"].Integer().value_or(0) != 0),
             block);
  return true;
}

}  // namespace oncelog::history
