#include "tools/cli/read/viewing.h"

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

std::string ContentInWords(json::Value content) {
  std::string text =
      content.is_string() ? Printable(content.String(), std::string::npos, true) : "";
  for (const json::Value block : content.Items())
    text += (text.empty() ? "" : "\n") + BlockInWords(block);
  return text;
}

// Indented, so that no text can pass for the heading of another message.
void PrintIndented(std::string_view heading, std::string_view text) {
  fmt::print("{}\n", heading);
  for (std::size_t from = 0; from < text.size();) {
    const std::size_t end = std::min(text.find('\n', from), text.size());
    fmt::print("    {}\n", text.substr(from, end - from));
    from = end + 1;
  }
  fmt::print("\n");
}

// More backticks than `text` has in a row, so that nothing in it ends the code that they open.
std::string Backticks(std::string_view text, std::size_t at_least) {
  std::size_t row = 0;
  for (const char byte : text) {
    row = byte == '`' ? row + 1 : 0;
    at_least = std::max(at_least, row + 1);
  }
  std::string backticks(at_least, '`');
  return backticks;
}

void PrintFenced(std::string_view heading, std::string_view text) {
  fmt::print("## {0}\n\n{1}text\n{2}\n{1}\n\n", heading, Backticks(text, 3), text);
}

void PrintMessages(const json::Object& transcript, bool markdown) {
  const auto print = markdown ? PrintFenced : PrintIndented;
  if (transcript["system"]) print("system", ContentInWords(transcript["system"]));
  const std::vector<json::Object> messages = transcript["messages"].Objects();
  if (messages.empty()) fmt::print("The run has no messages.\n");
  for (const json::Object& message : messages) {
    std::string call = Shown(message["call"]);
    if (markdown) call = fmt::format("{0} {1} {0}", Backticks(call, 1), call);
    std::string notes = message["summary"] ? ", a summary" : message["silent"] ? ", silent" : "";
    if (message["call"]) notes += fmt::format(", call {}, {}", call, Shown(message["state"]));
    if (message["gone"]) notes += ", " + Shown(message["gone"]);
    print(fmt::format("{} (seq {}{})", Shown(message["role"]), Shown(message["seq"]), notes),
          ContentInWords(message["content"]));
  }
}

struct Transcript : Viewing {
  const std::string& format = Text(
      "--format", "As a provider's request body, as JSON in our words, or as Markdown",
      {OneOf({"anthropic", "openai-chat", "openai-responses", "gemini", "neutral", "markdown"})});
  const bool& full = Flag("--full", "With what compactions and rewinds have taken away");

  Result<int> Run() {
    const bool markdown = format == "markdown";
    const auto reply = api.Get(Target("/transcript") + Parameter("format", markdown ? "" : format) +
                               Parameter("full", full ? "true" : ""));
    if (!reply) return Fail(reply);
    if (!markdown && (as_json || !format.empty())) return PrintJson(*reply);
    PrintMessages(json::Object(json::Value(*reply)), markdown);
    return 0;
  }
};
const Listed<Transcript> kTranscript(Group::kRead, "transcript", "Print a run's messages",
                                     {"transcript order-42", "transcript order-42 --at 17 --json",
                                      "transcript order-42 --full",
                                      "transcript order-42 --format anthropic"});

}  // namespace
}  // namespace oncelog::cli
