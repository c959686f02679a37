// Anthropic's Messages API.
#include "formats/provider.h"

namespace oncelog::formats {
namespace {

using Kind = Piece::Kind;
constexpr std::string_view kAnthropic = "anthropic";

bool IsThinking(const Piece& piece) {
  return piece.kind == Kind::kOpaque &&
         json::Value(piece.block)["type"].String().ends_with("thinking");
}

void PruneAnthropic(std::vector<Piece>& turn, UsedIds& /*item_ids*/) {
  DropBlankText(turn);
  std::erase_if(turn, [](const Piece& piece) {
    const json::Object block{json::Value(piece.block)};
    return IsThinking(piece) &&
           block[block["type"].is("thinking") ? "signature" : "data"].String().empty();
  });
  // A reply that was cut off while thinking.
  while (!turn.empty() && IsThinking(turn.back())) turn.pop_back();
}

// An SDK's dump of a block has nulls and fields of its own, which the API refuses.
void WriteOwnBlock(json::Writer& out, const Piece& piece) {
  const json::Object block{json::Value(piece.block)};
  if (block["type"].is("thinking")) {
    out.Field("type", "thinking").Field("thinking", block["thinking"].String());
    out.Field("signature", block["signature"]);
  } else if (block["type"].is("redacted_thinking")) {
    out.Field("type", "redacted_thinking").Field("data", block["data"]);
  } else {
    for (const auto& [name, value] : block.members()) out.Optional(name.String(), value);
  }
}

void WriteAnthropicBlock(json::Writer& out, const Piece& piece) {
  out.BeginObject();
  switch (piece.kind) {
    case Kind::kText:
      out.Field("type", "text").Field("text", piece.text);
      out.Optional("citations", json::Value(piece.native)["citations"]);
      break;
    case Kind::kMedia:
      out.Field("type", piece.media_type == kPdf ? "document" : "image").BeginObject("source");
      out.Field("type", "base64")
          .Field("media_type", piece.media_type)
          .Field("data", piece.text)
          .EndObject();
      break;
    case Kind::kOpaque:
      WriteOwnBlock(out, piece);
      break;
    case Kind::kCall:
      out.Field("type", "tool_use").Field("id", piece.id).Field("name", piece.name);
      out.Field("input", json::Value(piece.input));
  }
  out.EndObject();
}

void WriteAnthropicResults(json::Writer& out, const Entry& entry) {
  out.BeginObject().Field("role", "user").BeginArray("content");
  entry.ForEachCall([&](const Piece& call, const Outcome& outcome) {
    out.BeginObject().Field("type", "tool_result").Field("tool_use_id", call.id).Name("content");
    if (outcome.error || outcome.media.empty()) {
      out.Add(outcome.text);
    } else {
      WriteAnthropicBlock(out.BeginArray(), {.text = outcome.text});
      for (const Piece& media : outcome.media) WriteAnthropicBlock(out, media);
      out.EndArray();
    }
    if (outcome.error) out.Field("is_error", true);
    out.EndObject();
  });
  // An error holds only text, so its media follow the last result.
  for (const Outcome& outcome : entry.outcomes) {
    if (!outcome.error) continue;
    for (const Piece& media : outcome.media) WriteAnthropicBlock(out, media);
  }
  out.EndArray().EndObject();
}

void WriteAnthropic(json::Writer& out, const Conversation& conversation) {
  if (!conversation.system.empty()) out.Field("system", conversation.system);
  if (!conversation.tools.empty()) {
    out.BeginArray("tools");
    for (const ToolDefinition& tool : conversation.tools) {
      out.BeginObject().Field("name", tool.name);
      if (!tool.description.empty()) out.Field("description", tool.description);
      out.Field("input_schema", json::Value(tool.schema)).EndObject();
    }
    out.EndArray();
  }
  out.BeginArray("messages");
  for (const Entry& entry : conversation.entries) {
    out.BeginObject().Field("role", entry.assistant ? "assistant" : "user").BeginArray("content");
    for (const Piece& piece : entry.pieces) WriteAnthropicBlock(out, piece);
    out.EndArray().EndObject();
    if (!entry.outcomes.empty()) WriteAnthropicResults(out, entry);
  }
  out.EndArray();
}

void ReadAnthropic(Fields& response, Reply& reply) {
  const std::string reason = response.String("stop_reason").String();
  const bool cut = reason == "max_tokens" || reason == "model_context_window_exceeded";
  const std::vector<json::Value> blocks = response.Array("content", Fields::kRequired).Items();
  for (const json::Value& block : blocks) {
    ReadAnthropicBlock(block, reply, (cut || reason == "refusal") && &block == &blocks.back());
  }
  if (cut) reply.stop = fb::Stop::length;
  if (reason == "pause_turn") reply.stop = fb::Stop::pause;
  if (reason == "refusal") reply.stop = fb::Stop::refusal;
  if (reason == "schema_enforcement_failed") reply.stop = fb::Stop::error;
  reply.usage = ReadAnthropicUsage(response.Object("usage"));
  reply.model = response.String("model");
}

}  // namespace

void ReadAnthropicBlock(json::Value block, Reply& reply, bool cut_off) {
  const json::Object fields(block);
  const json::Object source(fields["source"]);
  if (fields["type"].is("text") && fields["text"].is_string()) {
    const json::Value citations = fields["citations"];
    reply.Add(TextBlock(fields["text"],
                        citations.Items().empty()
                            ? ""
                            : json::ObjectOf("format", kAnthropic, "citations", citations)));
  } else if (fields["type"].is("tool_use")) {
    reply.Add({.name = fields["name"],
               .provider_id = fields["id"],
               .input = fields["input"],
               .format = kAnthropic,
               .cut_off = cut_off});
  } else if (source["type"].is("base64") && source["media_type"].is_string() &&
             source["data"].is_string()) {
    reply.Add(MediaBlock(source["media_type"], source["data"]));
  } else if (block) {
    reply.Add(OpaqueBlock(kAnthropic, block));
  }
}

Reply::Usage ReadAnthropicUsage(json::Value usage) {
  const json::Object counts(usage);
  return {Tokens(counts["input_tokens"]), Tokens(counts["output_tokens"]),
          Tokens(counts["cache_read_input_tokens"]), Tokens(counts["cache_creation_input_tokens"])};
}

const Provider& Anthropic() {
  static const Provider kProvider = {
      {.format = kAnthropic,
       .valid_name = [](std::string_view name) { return IsPlainWord(name, 128); },
       .valid_id = [](std::string_view id) { return IsPlainWord(id, 64); },
       .takes_media =
           [](std::string_view type, Dialect::Place place) {
             return place != Dialect::kAssistant && (IsCommonImage(type) || type == kPdf);
           },
       .user_blocks = {"image", "document", "search_result"},
       .prune = PruneAnthropic,
       .resumes_pauses = true},
      WriteAnthropic,
      ReadAnthropic};
  return kProvider;
}

}  // namespace oncelog::formats
