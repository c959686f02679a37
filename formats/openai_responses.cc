// OpenAI's Responses API.
#include "base/text.h"
#include "formats/openai_calls.h"
#include "formats/programs.h"

namespace oncelog::formats {
namespace {

using Kind = Piece::Kind;
using openai::kResponses;

bool IsReasoning(const Piece& piece) { return json::Value(piece.block)["type"].is("reasoning"); }

std::string ItemId(const Piece& piece) {
  return json::Value(piece.kind == Kind::kOpaque ? piece.block : piece.native)["id"].String();
}

// Whether the piece is a further part of the message item that `before` is in.
bool SameItem(const Piece& before, const Piece& piece) {
  return before.kind == Kind::kText && piece.kind == Kind::kText &&
         ItemId(before) == ItemId(piece) && before.lasting == piece.lasting;
}

// Reasoning goes back only with its encrypted content, and with the very item that followed it.
bool CanGoBackWhole(const std::vector<Piece>& turn, const UsedIds& used) {
  UsedIds own;
  for (std::size_t i = 0; i < turn.size(); ++i) {
    const Piece& piece = turn[i];
    const std::string id = ItemId(piece);
    const bool blank = piece.kind == Kind::kText && IsBlank(piece.text);
    if (i > 0 && IsReasoning(turn[i - 1]) && (id.empty() || blank)) return false;
    if (IsReasoning(piece) &&
        (id.empty() || json::Value(piece.block)["encrypted_content"].String().empty())) {
      return false;
    }
    if (id.empty() || (i > 0 && SameItem(turn[i - 1], piece))) continue;
    std::string_view prefix = IsReasoning(piece) ? "rs" : "";
    if (piece.kind != Kind::kOpaque && !json::Value(piece.lasting)["type"])
      prefix = piece.kind == Kind::kCall ? "fc" : "msg";
    if (!id.starts_with(prefix) || !IsPlainWord(id, 256) || used.contains(id) ||
        !own.insert(id).second) {
      return false;
    }
  }
  return true;
}

void PruneResponses(Entry& entry, UsedIds& item_ids) {
  std::vector<Piece>& turn = entry.pieces;
  auto outcome = entry.outcomes.begin();
  for (Piece& piece : turn) {
    if (piece.kind == Kind::kCall && !openai::FitsItsKind(piece, *outcome++)) piece.lasting.clear();
  }
  while (!turn.empty() && IsReasoning(turn.back())) turn.pop_back();
  if (!CanGoBackWhole(turn, item_ids)) {
    // An item's id would have the provider look for the reasoning that came before it.
    std::erase_if(turn, [](const Piece& piece) {
      return piece.kind == Kind::kOpaque && piece.lasting != "true";
    });
    for (Piece& piece : turn) {
      piece.native.clear();
      const json::Value item(piece.block);
      if (item && !IsOneOf(item["type"], {"program", "program_output", "mcp_call"}))
        piece.block = Without(item, {"id"});
    }
  }
  DropBlankText(turn);
  for (const Piece& piece : turn) item_ids.insert(ItemId(piece));
}

// OpenAI's reasoning outlives a change of prompt, so it can stay with the items that need it.
bool HoldsTurn(json::Value tag) {
  const json::Value lasting = tag["lasting"];
  return lasting.is_true() || openai::NeedsItsId(lasting["type"]);
}

// The text pieces of one message item.
void WriteMessageItem(json::Writer& out, std::span<const Piece> parts) {
  const json::Object first{json::Value(parts.front().native)};
  if (ItemId(parts.front()).empty()) {
    std::string text;
    for (const Piece& part : parts) text += part.text;
    out.Field("role", "assistant").Field("content", text);
    out.Optional("phase", json::Value(parts.front().lasting)["phase"]);
    return;
  }
  out.Field("type", "message").Field("id", first["id"]).Field("role", "assistant");
  out.Field("status", "completed").Optional("phase", first["phase"]).BeginArray("content");
  for (const Piece& part : parts) {
    const json::Object native{json::Value(part.native)};
    const json::Value notes =
        native["annotations"].is_array() ? native["annotations"] : json::Value("[]");
    native["refusal"].is_true()
        ? out.Flat("type", "refusal", "refusal", part.text)
        : out.Flat("type", "output_text", "text", part.text, "annotations", notes);
  }
  out.EndArray();
}

void WriteOwnItem(json::Writer& out, const Piece& piece) {
  const json::Object item{json::Value(piece.block)};
  if (!IsReasoning(piece)) {
    for (const auto& [name, value] : item.members()) {
      // Only an output has that field.
      if (piece.lasting.empty() || !name.is("created_by")) out.Optional(name.String(), value);
    }
    return;
  }
  out.Field("type", "reasoning").Field("id", item["id"]);
  out.Field("summary", item["summary"].is_array() ? item["summary"] : json::Value("[]"));
  if (item["content"].is_array()) out.Field("content", item["content"]);
  out.Field("encrypted_content", item["encrypted_content"]);
}

void WriteUserItem(json::Writer& out, const std::vector<Piece>& pieces) {
  out.BeginObject().Field("role", "user").BeginArray("content");
  for (const Piece& piece : pieces) openai::WriteInputPart(out, piece);
  out.EndArray().EndObject();
}

void WriteTurnItems(json::Writer& out, const Entry& entry) {
  for (auto piece = entry.pieces.begin(); piece != entry.pieces.end();) {
    auto end = std::next(piece);
    while (end != entry.pieces.end() && SameItem(*piece, *end)) ++end;
    out.BeginObject();
    if (piece->kind == Kind::kCall) {
      openai::WriteCall(out, *piece);
    } else if (piece->kind == Kind::kOpaque) {
      WriteOwnItem(out, *piece);
    } else {
      WriteMessageItem(out, {piece, end});
    }
    out.EndObject();
    piece = end;
  }
  std::vector<Piece> aside;
  entry.ForEachCall([&](const Piece& call, const Outcome& outcome) {
    openai::WriteOutput(out.BeginObject(), call, outcome, aside);
    out.EndObject();
  });
  if (!aside.empty()) WriteUserItem(out, aside);
}

void WriteResponses(json::Writer& out, const Conversation& conversation) {
  out.Optional("instructions", conversation.system);
  if (!conversation.tools.empty()) {
    out.BeginArray("tools");
    WriteTools(out, conversation, [&](const ToolDefinition& tool) {
      WriteTool(out.Field("type", "function"), tool, "parameters");
      // Without this field, optional parameters may become required.
      out.Field("strict", false);
    });
    out.EndArray();
  }
  out.BeginArray("input");
  for (const Entry& entry : conversation.entries) {
    entry.assistant ? WriteTurnItems(out, entry) : WriteUserItem(out, entry.pieces);
  }
  out.EndArray();
}

void ReadMessagePart(const json::Object& item, json::Value value, Reply& reply) {
  const json::Object part(value);
  const bool refusal = part["type"].is("refusal");
  const json::Value text = part[refusal ? "refusal" : "text"];
  if (!text.is_string()) return;
  json::Writer native;
  native.BeginObject().Field("format", kResponses);
  native.Optional("id", item["id"]).Optional("phase", item["phase"]);
  if (item["phase"] && !reply.portable) native.Name("lasting").Flat("phase", item["phase"]);
  if (!part["annotations"].Items().empty()) native.Field("annotations", part["annotations"]);
  if (refusal) {
    native.Field("refusal", true);
    reply.stop = fb::Stop::refusal;
  }
  reply.Add(TextBlock(text, native.EndObject().Finish()));
}

void AddOpaqueItem(json::Value item, Reply& reply) {
  const json::Object fields(item);
  if (fields["type"].is("reasoning")) return reply.Add(OpaqueBlock(kResponses, item));
  // Without an approved call's record, the provider would make that call again.
  const bool lasting =
      IsOneOf(fields["type"], {"compaction", "program", "program_output", "tool_search_call",
                               "tool_search_output", "additional_tools"}) ||
      fields["approval_request_id"] || !ProgramOf(fields["caller"]).empty();
  reply.AddOpaque(kResponses, item, lasting);
}

void ReadOutputItems(const std::vector<json::Value>& items, Reply& reply) {
  // A call whose output came with it has been run.
  UsedIds answered;
  for (const json::Value item : reply.portable ? std::vector<json::Value>() : items) {
    const json::Object fields(item);
    if (fields["type"].String().ends_with("_call_output") && fields["call_id"].is_string())
      answered.insert(fields["call_id"].String());
    if (fields["type"].is("web_search_call") && fields["action"]["type"].is("search"))
      ++reply.usage.web_searches;
  }
  for (const json::Value item : items) {
    const bool ran = !answered.empty() && answered.contains(item["call_id"].String());
    ran ? AddOpaqueItem(item, reply) : ReadResponsesItem(item, reply);
  }
}

// After a program's end, or a compaction alone, the answer is still to come.
bool IsPause(const std::vector<json::Value>& items) {
  const auto is_message = [](json::Value item) { return item["type"].is("message"); };
  const json::Value last = items.empty() ? json::Value() : items.back()["type"];
  return last.is("program_output") ||
         (last.is("compaction") && std::ranges::none_of(items, is_message));
}

void ReadResponses(Fields& response, Reply& reply) {
  const json::Value status = response.String("status");
  if (status.is("queued") || status.is("in_progress")) {
    return response.Refuse("status",
                           "says that the response is not finished; append it once it is");
  }
  const std::vector<json::Value> items = response.Array("output", Fields::kRequired).Items();
  ReadOutputItems(items, reply);
  const json::Value error = response.Any("error");
  const json::Value why = response.Object("incomplete_details")["reason"];
  if (status.is("incomplete") && IsOneOf(why, {"max_output_tokens", "content_filter"})) {
    reply.Unfinished(why.is("content_filter") ? fb::Stop::refusal : fb::Stop::length, why, error);
  } else if (error || (status && !status.is("completed"))) {
    reply.Unfinished(fb::Stop::error, why ? why : status, error);
  } else if (!reply.portable && reply.stop == fb::Stop::end && !reply.HasCalls() &&
             IsPause(items)) {
    reply.stop = fb::Stop::pause;
  }
  openai::ReadUsage(response, "input_tokens", "output_tokens", reply);
  // These two repeat the request, and a tool's definition can hold a credential.
  reply.envelope = Envelope(response.all(), "output", "", {"instructions", "tools"});
}

}  // namespace

void ReadResponsesItem(json::Value item, Reply& reply) {
  const json::Object fields(item);
  const std::vector<json::Value> parts = fields["content"].Items();
  const auto is_text = [](json::Value part) {
    return part["text"].is_string() || part["refusal"].is_string();
  };
  if (fields["type"].is("message") && std::ranges::all_of(parts, is_text)) {
    if (fields["content"].is_string()) {
      const bool phased = fields["phase"] && !reply.portable;
      const std::string phase = json::ObjectOf("phase", fields["phase"]);
      reply.Add(TextBlock(
          fields["content"],
          phased ? json::ObjectOf("format", kResponses, "lasting", json::Value(phase)) : ""));
    }
    for (const json::Value part : parts) ReadMessagePart(fields, part, reply);
  } else if (item && !openai::ReadCall(fields, reply)) {
    AddOpaqueItem(item, reply);
  }
}

const Provider kResponsesProvider = {{.format = kResponses,
                                      .user_blocks = {"input_image", "input_file"},
                                      .prune = PruneResponses,
                                      .resumes_pauses = true,
                                      .holds_turn = HoldsTurn},
                                     WriteResponses,
                                     ReadResponses};

}  // namespace oncelog::formats
