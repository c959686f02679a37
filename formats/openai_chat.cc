// OpenAI's Chat Completions API, and the servers that copy it.
#include <array>

#include "formats/openai.h"

namespace oncelog::formats {
namespace {

using Kind = Piece::Kind;
constexpr std::string_view kChat = "openai-chat";

// What compatible servers add to a message, and need back. Each is kept as an opaque block.
constexpr std::array kMessageExtras = {"reasoning_content", "reasoning_details", "extra_content"};

// They go back only beside words or calls. Of the blocks that do not say whether they last, only
// DeepSeek's reasoning does, and only beside calls.
void PruneChat(Entry& turn, UsedIds& /*item_ids*/) {
  DropBlankText(turn.pieces);
  const bool says = std::ranges::any_of(
      turn.pieces, [](const Piece& piece) { return piece.kind != Kind::kOpaque; });
  std::erase_if(turn.pieces, [&](const Piece& piece) {
    if (piece.kind != Kind::kOpaque) return false;
    if (!piece.lasting.empty()) return !says;
    return turn.outcomes.empty() || !json::Value(piece.block)["reasoning_content"].is_string();
  });
}

void WriteChatCall(json::Writer& out, const Piece& call) {
  const json::Object lasting{json::Value(call.lasting)};
  const json::Value text =
      lasting["type"].is("custom") ? json::Value(call.input)["input"] : json::Value();
  out.BeginObject().Field("id", call.id);
  if (text.is_string()) {
    out.Field("type", "custom").Name("custom").Flat("name", call.name, "input", text);
  } else {
    out.Field("type", "function").Name("function");
    out.Flat("name", call.name, "arguments", call.arguments);
  }
  out.Optional("extra_content", lasting["extra_content"]).EndObject();
}

void WriteChatUser(json::Writer& out, const std::vector<Piece>& pieces) {
  out.BeginObject().Field("role", "user").Name("content");
  if (pieces.size() == 1 && pieces.front().kind == Kind::kText) {
    out.Add(pieces.front().text).EndObject();
    return;
  }
  out.BeginArray();
  for (const Piece& piece : pieces) {
    if (piece.kind == Kind::kOpaque) {
      out.Add(json::Value(piece.block));
    } else if (piece.kind == Kind::kText) {
      out.Flat("type", "text", "text", piece.text);
    } else if (piece.media_type == kPdf) {
      out.BeginObject().Field("type", "file").BeginObject("file").Field("filename", "document.pdf");
      out.Field("file_data", openai::DataUrl(piece)).EndObject().EndObject();
    } else {
      out.BeginObject().Field("type", "image_url").BeginObject("image_url");
      out.Field("url", openai::DataUrl(piece)).EndObject().EndObject();
    }
  }
  out.EndArray().EndObject();
}

void WriteChatAssistant(json::Writer& out, const Entry& entry) {
  std::string text;
  bool after_text = false;
  for (const Piece& piece : entry.pieces) {
    if (piece.kind == Kind::kText) text += (after_text || text.empty() ? "" : "\n\n") + piece.text;
    after_text = piece.kind == Kind::kText;
  }
  out.BeginObject().Field("role", "assistant");
  text.empty() ? out.Field("content", json::Value()) : out.Field("content", text);
  for (const char* name : kMessageExtras) {
    json::Value last;
    for (const Piece& piece : entry.pieces) {
      if (const json::Value extra = json::Value(piece.block)[name]) last = extra;
    }
    out.Optional(name, last);
  }
  if (!entry.outcomes.empty()) {
    out.BeginArray("tool_calls");
    entry.ForEachCall([&](const Piece& call, const Outcome&) { WriteChatCall(out, call); });
    out.EndArray();
  }
  out.EndObject();

  // Only a user message holds media, so that of the results follows the last of them.
  std::vector<Piece> media;
  entry.ForEachCall([&](const Piece& call, const Outcome& outcome) {
    out.Flat("role", "tool", "tool_call_id", call.id, "content", openai::OutcomeText(outcome));
    if (outcome.media.empty()) return;
    media.push_back({.text = fmt::format("(Attached to the result of {}:)", call.id)});
    media.insert(media.end(), outcome.media.begin(), outcome.media.end());
  });
  if (!media.empty()) WriteChatUser(out, media);
}

void WriteChat(json::Writer& out, const Conversation& conversation) {
  if (!conversation.tools.empty()) {
    out.BeginArray("tools");
    WriteTools(out, conversation, [&](const ToolDefinition& tool) {
      out.Field("type", "function").BeginObject("function");
      WriteTool(out, tool, "parameters").EndObject();
    });
    out.EndArray();
  }
  out.BeginArray("messages");
  if (!conversation.system.empty()) out.Flat("role", "system", "content", conversation.system);
  for (const Entry& entry : conversation.entries) {
    entry.assistant ? WriteChatAssistant(out, entry) : WriteChatUser(out, entry.pieces);
  }
  out.EndArray();
}

// OpenAI's words, and those that compatible servers have for the same.
fb::Stop ChatStop(json::Value reason) {
  if (!reason || IsOneOf(reason, {"", "stop", "tool_calls", "function_call", "eos", "eos_token",
                                  "stop_sequence", "end_turn", "tool_use", "tool_call"})) {
    return fb::Stop::end;
  }
  if (IsOneOf(reason, {"length", "model_length", "max_tokens"})) return fb::Stop::length;
  return IsOneOf(reason, {"content_filter", "refusal"}) ? fb::Stop::refusal : fb::Stop::error;
}

void ReadChat(Fields& response, Reply& reply) {
  const std::vector<json::Value> choices = response.Array("choices", Fields::kRequired).Items();
  if (choices.empty()) return response.Refuse("choices", "must not be empty");
  Fields choice(response, choices.front(), "choices[0]");
  const json::Value message = choice.Object("message", Fields::kRequired);
  const json::Value reason = choice.String("finish_reason");
  // Some servers never give a reason. A null one with no usage may also be a stream that broke off.
  const bool maybe_cut = choice.all()["finish_reason"].text() == "null" && !response.Any("usage");
  ReadChatMessage(message, reply, maybe_cut);
  if (const json::Value error = choice.Any("error") ? choice.Any("error") : response.Any("error")) {
    reply.Unfinished(fb::Stop::error, reason, error);
  } else if (const fb::Stop stop = ChatStop(reason); stop != fb::Stop::end) {
    reply.Unfinished(stop, reason);
  }
  openai::ReadUsage(response, "prompt_tokens", "completion_tokens", reply);
  std::vector<std::string> rest = {
      Envelope(choice.all(), "message",
               Without(message, {"content", "refusal", "tool_calls", "function_call", "audio",
                                 "reasoning_content", "reasoning_details", "extra_content"}))};
  for (std::size_t i = 1; i < choices.size(); ++i) rest.emplace_back(choices[i].text());
  reply.envelope = Envelope(response.all(), "choices", ListOf(rest));
}

// Claude's signed thinking holds only after the messages and tools that preceded it.
bool IsClaudesThinking(json::Value detail) {
  const json::Value format = detail["format"];
  return format ? format.String().starts_with("anthropic") : static_cast<bool>(detail["signature"]);
}

void ReadMessageExtras(const json::Object& message, Reply& reply) {
  for (const std::string_view name : kMessageExtras) {
    if (!message[name] || (reply.portable && name == "extra_content")) continue;
    reply.AddOpaque(kChat, json::Value(json::ObjectOf(name, message[name])),
                    std::ranges::none_of(message[name].Items(), IsClaudesThinking));
  }
  if (message["audio"])
    reply.Add(OpaqueBlock(kChat, json::Value(json::ObjectOf("audio", message["audio"]))));
}

}  // namespace

void ReadChatMessage(json::Value message, Reply& reply, bool cut_off) {
  const json::Object fields(message);
  const auto says = [](json::Value text) { return text.is_string() && !text.is(""); };
  ReadMessageExtras(fields, reply);
  if (says(fields["content"])) reply.Add(TextBlock(fields["content"]));
  for (const json::Value part : fields["content"].Items()) {
    const json::Value text = part[part["type"].is("refusal") ? "refusal" : "text"];
    if (part) reply.Add(text.is_string() ? TextBlock(text) : OpaqueBlock(kChat, part));
  }
  if (says(fields["refusal"])) {
    reply.Add(TextBlock(fields["refusal"]));
    reply.stop = fb::Stop::refusal;
  }
  const auto add_call = [&](const json::Object& outer, json::Value function, bool last) {
    const json::Object call(function);
    // Arguments that parse are whole, but none at all may be a cut.
    reply.Add({.name = call["name"],
               .provider_id = outer["id"],
               .input = call["input"],
               .arguments = call["arguments"],
               .format = kChat,
               .cut_off = cut_off && last && !says(call["arguments"]),
               .lasting = {{"type", outer["type"].is("custom") ? outer["type"] : json::Value()},
                           {"extra_content", outer["extra_content"]}}});
  };
  const std::vector<json::Value> calls = fields["tool_calls"].Items();
  for (const json::Value& call : calls) {
    add_call(json::Object(call), call[call["type"].is("custom") ? "custom" : "function"],
             &call == &calls.back());
  }
  if (calls.empty() && fields["function_call"])
    add_call(json::Object(json::Value()), fields["function_call"], true);
}

const Provider kChatProvider = {{.format = kChat,
                                 .id_bytes_max = 40,
                                 .user_blocks = {"image_url", "file", "input_audio"},
                                 .prune = PruneChat},
                                WriteChat,
                                ReadChat};

}  // namespace oncelog::formats
