// `transcript`.
#include "base/text.h"
#include "tools/cli/output.h"

namespace oncelog::cli {
namespace {

std::string BlockInWords(json::Value value) {
  const json::Object block(value);
  if (block["type"].is("text")) return Printable(block["text"].String(), std::string::npos, true);
  if (block["type"].is("media")) return fmt::format("[{}]", Shown(block["media_type"]));
  if (block["type"].is("opaque"))
    return fmt::format("[a block for {} alone]", Shown(block["format"]));
  return fmt::format("[call {}] {} {}", Shown(block["call"]), Shown(block["tool"]),
                     Printable(block["input"].text()));
}

// Indented, so that no text can pass for the heading of another message.
void PrintContent(json::Value content) {
  std::string text =
      content.is_string() ? Printable(content.String(), std::string::npos, true) : "";
  for (const json::Value block : content.Items())
    text += (text.empty() ? "" : "\n") + BlockInWords(block);
  for (std::size_t from = 0; from < text.size();) {
    const std::size_t end = std::min(text.find('\n', from), text.size());
    fmt::print("    {}\n", std::string_view(text).substr(from, end - from));
    from = end + 1;
  }
  fmt::print("\n");
}

}  // namespace

Result<int> Transcript(Session& session, const ViewOptions& options) {
  const auto reply =
      session.api.Get(RunPath(options.run) + "/transcript?" + Parameter("at", options.at));
  if (!reply) return Fail(reply);
  if (session.json) return PrintJson(*reply);
  const json::Object transcript{json::Value(*reply)};
  if (transcript["system"]) {
    fmt::print("system\n");
    PrintContent(transcript["system"]);
  }
  const std::vector<json::Value> messages = transcript["messages"].Items();
  if (messages.empty()) fmt::print("The run has no messages.\n");
  for (const json::Value value : messages) {
    const json::Object message(value);
    fmt::print("{} (seq {}{}{})\n", Shown(message["role"]), Shown(message["seq"]),
               message["summary"] ? ", a summary" : "",
               message["call"]
                   ? fmt::format(", call {}, {}", Shown(message["call"]), Shown(message["state"]))
                   : "");
    PrintContent(message["content"]);
  }
  return 0;
}

}  // namespace oncelog::cli
