// Anthropic's Messages API.
#include "formats/programs.h"
#include "formats/provider.h"

namespace oncelog::formats {
namespace {

using Kind = Piece::Kind;
constexpr std::string_view kAnthropic = "anthropic";

bool IsThinking(const Piece& piece) {
  return piece.kind == Kind::kOpaque &&
         json::Value(piece.block)["type"].String().ends_with("thinking");
}

// Of what a model wrote before another took over, the API takes back only the text, the fallback
// blocks, and those of its own tools' calls that have a result.
void DropDeclined(std::vector<Piece>& turn) {
  const auto is_fallback = [](const Piece& piece) {
    return json::Value(piece.block)["type"].is("fallback");
  };
  const auto served = std::find_if(turn.rbegin(), turn.rend(), is_fallback).base();
  if (served == turn.begin()) return;
  UsedIds answered;
  for (const Piece& piece : turn) answered.insert(json::Value(piece.block)["tool_use_id"].String());
  const auto declined = [&](const Piece& piece) {
    const json::Object block{json::Value(piece.block)};
    return IsThinking(piece) || IsOneOf(block["type"], {"tool_use", "connector_text"}) ||
           (block["type"].is("server_tool_use") && !answered.contains(block["id"].String()));
  };
  turn.erase(std::remove_if(turn.begin(), served, declined), served);
}

void PruneAnthropic(Entry& entry, UsedIds& /*item_ids*/) {
  std::vector<Piece>& turn = entry.pieces;
  DropDeclined(turn);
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
      out.Field("type", piece.media_type == kPdf ? "document" : "image").Name("source");
      out.Flat("type", "base64", "media_type", piece.media_type, "data", piece.text);
      break;
    case Kind::kOpaque:
      WriteOwnBlock(out, piece);
      break;
    case Kind::kCall:
      out.Field("type", "tool_use").Field("id", piece.id).Field("name", piece.name);
      out.Field("input", json::Value(piece.input));
      for (const char* name : {"caller", "toolset_name"})
        out.Optional(name, json::Value(piece.lasting)[name]);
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
    out.Optional("toolset_name", json::Value(call.lasting)["toolset_name"]).EndObject();
  });
  // An error holds only text, so its media follow the last result.
  for (const Outcome& outcome : entry.outcomes) {
    if (!outcome.error) continue;
    for (const Piece& media : outcome.media) WriteAnthropicBlock(out, media);
  }
  out.EndArray().EndObject();
}

void WriteAnthropic(json::Writer& out, const Conversation& conversation) {
  out.Optional("system", conversation.system).Optional("container", conversation.container);
  if (!conversation.tools.empty()) {
    out.BeginArray("tools");
    WriteTools(out, conversation,
               [&](const ToolDefinition& tool) { WriteTool(out, tool, "input_schema"); });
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

void ReadAnthropicStop(Fields& response, Reply& reply) {
  const json::Value reason = response.String("stop_reason");
  if (IsOneOf(reason, {"end_turn", "tool_use", "stop_sequence"})) return;
  if (IsOneOf(reason, {"pause_turn", "compaction"})) {
    reply.stop = fb::Stop::pause;
  } else if (IsOneOf(reason, {"max_tokens", "model_context_window_exceeded"})) {
    reply.Unfinished(fb::Stop::length, reason);
  } else {
    // Only a stream that broke off leaves no reason.
    reply.Unfinished(reason.is("refusal") ? fb::Stop::refusal : fb::Stop::error, reason,
                     response.Any("stop_details"));
  }
}

// The response's own counts leave out compactions, advisors, and models that declined.
void ReadIterations(json::Value usage, Reply& reply) {
  const std::vector<json::Value> iterations = usage["iterations"].Items();
  bool fell_back = false;
  for (const json::Value iteration : iterations) {
    if (!iteration["type"].is("fallback_message") || !iteration["model"].is_string()) continue;
    fell_back = true;
    reply.model = iteration["model"];
  }
  for (const json::Value iteration : iterations) {
    const json::Value type = iteration["type"];
    const json::Value model = iteration["model"].is_string() ? iteration["model"] : json::Value();
    const Reply::Usage counts = ReadAnthropicUsage(iteration);
    if (type.is("compaction")) reply.side_usage.push_back({"compaction", model, counts});
    if (type.is("advisor_message")) reply.side_usage.push_back({"advisor", model, counts});
    // A model that declines before any output is, as a rule, not billed.
    if (type.is("message") && fell_back && model && !Equal(model, reply.model) && counts.output > 0)
      reply.side_usage.push_back({"fallback", model, counts});
  }
}

// Compactions, programs and what programs call are not signed, and what follows depends on them.
bool IsLastingBlock(const json::Object& block) {
  const std::string kind = block[block["type"].is("server_tool_use") ? "name" : "type"].String();
  return kind == "compaction" || kind.find("code_execution") != std::string::npos ||
         !ProgramOf(block["caller"]).empty();
}

void ReadAnthropic(Fields& response, Reply& reply) {
  if (const json::Value container = response.Any("container");
      !reply.portable && container["id"].is_string()) {
    const std::string block = json::ObjectOf("type", "container", "id", container["id"],
                                             "expires_at", container["expires_at"]);
    reply.AddOpaque(kAnthropic, json::Value(block), true);
  }
  const std::vector<json::Value> blocks = response.Array("content", Fields::kRequired).Items();
  const auto is_fallback = [](json::Value block) { return block["type"].is("fallback"); };
  const auto served = std::find_if(blocks.rbegin(), blocks.rend(), is_fallback).base();
  for (auto block = blocks.begin(); block != blocks.end(); ++block) {
    // The call of a model that then declined is kept for the record, and is no call.
    if (block < served && (*block)["type"].is("tool_use")) {
      reply.Add(OpaqueBlock(kAnthropic, *block));
    } else {
      ReadAnthropicBlock(*block, reply);
    }
  }
  ReadAnthropicStop(response, reply);
  const json::Value usage = response.Object("usage");
  reply.usage = ReadAnthropicUsage(usage);
  reply.model = response.String("model");
  if (reply.portable) return;
  // A stream names the model that was asked, before it is known which one answers.
  if (served != blocks.begin() && (*std::prev(served))["to"]["model"].is_string())
    reply.model = (*std::prev(served))["to"]["model"];
  ReadIterations(usage, reply);
  for (const char* name : {"service_tier", "speed", "inference_geo"})
    reply.AddTerm(name, usage[name]);
  reply.cost_usd = ReportedCost(usage);
  reply.envelope = Envelope(response.all(), "content");
}

}  // namespace

void ReadAnthropicBlock(json::Value block, Reply& reply) {
  const json::Object fields(block);
  const json::Object source(fields["source"]);
  if (fields["type"].is("text") && fields["text"].is_string()) {
    const json::Value citations = fields["citations"];
    reply.Add(TextBlock(fields["text"],
                        citations.Items().empty()
                            ? ""
                            : json::ObjectOf("format", kAnthropic, "citations", citations)));
  } else if (fields["type"].is("tool_use")) {
    const json::Value caller = fields["caller"];
    reply.Add({.name = fields["name"],
               .provider_id = fields["id"],
               .input = fields["input"],
               .format = kAnthropic,
               .prefix = fields["toolset_name"].String(),
               .lasting = {{"caller", ProgramOf(caller).empty() ? json::Value() : caller},
                           {"toolset_name", fields["toolset_name"]}}});
  } else if (source["type"].is("base64") && source["media_type"].is_string() &&
             source["data"].is_string()) {
    reply.Add(MediaBlock(source["media_type"], source["data"]));
  } else if (fields["type"].String().ends_with("thinking")) {
    reply.Add(OpaqueBlock(kAnthropic, block));
  } else if (block) {
    reply.AddOpaque(kAnthropic, block, IsLastingBlock(fields));
  }
}

Reply::Usage ReadAnthropicUsage(json::Value usage, std::int64_t (*tokens)(json::Value)) {
  const json::Object counts(usage);
  return {.input = tokens(counts["input_tokens"]),
          .output = tokens(counts["output_tokens"]),
          .cache_read = tokens(counts["cache_read_input_tokens"]),
          .cache_write = tokens(counts["cache_creation_input_tokens"]),
          .cache_write_1h = tokens(counts["cache_creation"]["ephemeral_1h_input_tokens"]),
          .web_searches = tokens(counts["server_tool_use"]["web_search_requests"])};
}

const Provider kAnthropicProvider = {
    {.format = kAnthropic,
     .valid_name = [](std::string_view name) { return IsPlainWord(name, 128); },
     .plain_ids = true,
     .takes_media =
         [](std::string_view type, Dialect::Place place) {
           return (place == Dialect::kUser || place == Dialect::kResult) &&
                  (IsCommonImage(type) || type == kPdf);
         },
     .user_blocks = {"image", "document", "search_result"},
     .prune = PruneAnthropic,
     .resumes_pauses = true,
     .programs_take_only_results = true},
    WriteAnthropic,
    ReadAnthropic};

}  // namespace oncelog::formats
