#include <ranges>

#include "projector/transcript/transcript.h"
#include "tools/client/pages.h"
#include "tools/sinks/spans.h"

namespace oncelog::sinks {
namespace {

// The turn's events and those since the request before it, the latest first.
Result<std::vector<std::string>> EventsOfTurn(client::Api& api, const json::Object& row) {
  std::vector<std::string> events;
  int requests_left = row["continues"].is_true() ? 1 : 2;
  const std::string run = row["run"].String();
  const std::int64_t end = row["seq"].Integer().value_or(0);
  const auto read = FindEvent(api, {.run = run, .before = end, .first_page = 32, .masked = true},
                              [&](auto event) {
                                if (event["type"].is("model.request") && --requests_left == 0)
                                  return true;
                                events.emplace_back(event.text());
                                return false;
                              });
  if (!read) return Fail(read);
  return events;
}

void AddTexts(json::Writer& out, json::Value content) {
  for (const projector::Block& block : projector::BlocksOf(content)) {
    if (block.kind == projector::Block::Kind::kText)
      out.Flat("type", "text", "content", block.text);
  }
}

Result<Attributes> TurnContent(client::Api& api, const json::Object& row) {
  const auto events = EventsOfTurn(api, row);
  if (!events) return Fail(events);
  json::Writer input, output;
  input.BeginArray();
  output.BeginArray().BeginObject().Field("role", "assistant").BeginArray("parts");
  for (const std::string& text : *events | std::views::reverse) {
    const json::Object event{json::Value(text)};
    const json::Object data(event["data"]);
    if (event["seq"].Integer() < row["turn"].Integer()) {
      if (!event["type"].is("user.message")) continue;
      AddTexts(input.BeginObject().Field("role", "user").BeginArray("parts"), data["content"]);
      input.EndArray().EndObject();
    } else if (event["type"].is("model.output")) {
      AddTexts(output, data["content"]);
    } else if (event["type"].is("tool.intent")) {
      output.BeginObject().Field("type", "tool_call").Field("id", event["id"]);
      output.Field("name", data["tool"]).Field("arguments", data["input"]).EndObject();
    }
  }
  output.EndArray().Field("finish_reason", FinishReason(row["stop"])).EndObject();
  return Attributes{{"gen_ai.input.messages", input.EndArray().Finish()},
                    {"gen_ai.output.messages", output.EndArray().Finish()}};
}

Result<Attributes> CallContent(client::Api& api, const json::Object& row) {
  const auto view =
      api.Get(fmt::format("{}/calls/{}?mask=true", client::RunPath(row["run"].String()),
                          PercentEncoded(row["call"].String())));
  if (!view) return Fail(view);
  const json::Object call{json::Value(*view)};
  Attributes attributes = {{"gen_ai.tool.call.arguments", std::string(call["input"].text())}};
  if (const json::Value result = call["content"] ? call["content"] : call["value"])
    attributes.emplace_back("gen_ai.tool.call.result", result.text());
  if (row["target"]) attributes.emplace_back("oncelog.target", row["target"].String());
  return attributes;
}

}  // namespace

Result<Attributes> ContentOf(client::Api& api, const json::Object& row) {
  if (row["table"].is("runs") || (row["table"].is("turns") && !row["turn"])) return Attributes();
  Result<Attributes> content =
      row["table"].is("turns") ? TurnContent(api, row) : CallContent(api, row);
  return !content && content.error().code == Code::kErased ? Attributes() : content;
}

}  // namespace oncelog::sinks
