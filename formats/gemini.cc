// Google's Gemini API.
#include "base/text.h"
#include "formats/provider.h"

namespace oncelog::formats {
namespace {

using Kind = Piece::Kind;
constexpr std::string_view kGemini = "gemini";
constexpr std::string_view kSignature = "thoughtSignature";

std::string SignatureOf(const Piece& piece) {
  return json::Value(piece.kind == Kind::kOpaque ? piece.block : piece.native)[kSignature].String();
}

// Blank text stays only where it carries a signature.
void PruneGemini(Entry& turn, UsedIds& /*item_ids*/) {
  std::erase_if(turn.pieces, [](const Piece& piece) {
    if (piece.kind == Kind::kText) return IsBlank(piece.text) && SignatureOf(piece).empty();
    if (piece.kind != Kind::kOpaque) return false;
    const json::Value text = json::Value(piece.block)["text"];
    return piece.block == "{}" || (text && IsBlank(text.String()) && SignatureOf(piece).empty());
  });
}

bool IsGeminiName(std::string_view name) {
  return IsPlainWord(name, 128, ".:") &&
         (std::isalpha(static_cast<unsigned char>(name[0])) != 0 || name[0] == '_');
}

bool GeminiTakesMedia(std::string_view type, Dialect::Place place) {
  if (type == kPdf || (IsCommonImage(type) && type != "image/gif")) return true;
  return place != Dialect::kResult && (type.starts_with("image/hei") ||
                                       type.starts_with("audio/") || type.starts_with("video/"));
}

json::Writer& WriteInlineData(json::Writer& out, const Piece& media) {
  return out.Name("inlineData").Flat("mimeType", media.media_type, "data", media.text);
}

void WriteParts(json::Writer& out, const Entry& entry) {
  bool first_call = true;
  for (const Piece& piece : entry.pieces) {
    std::string signature = SignatureOf(piece);
    out.BeginObject();
    if (piece.kind == Kind::kText) out.Field("text", piece.text);
    if (piece.kind == Kind::kMedia) WriteInlineData(out, piece);
    if (piece.kind == Kind::kOpaque) {
      const json::Object part{json::Value(piece.block)};
      for (const auto& [name, value] : part.members()) {
        if (!name.is(kSignature)) out.Optional(name.String(), value);
      }
    }
    if (piece.kind == Kind::kCall) {
      out.BeginObject("functionCall");
      if (piece.own_id) out.Field("id", piece.id);
      out.Field("name", piece.name).Field("args", json::Value(piece.input)).EndObject();
      // Google's documented stand-in, for a call that Gemini did not sign.
      if (std::exchange(first_call, false) && signature.empty())
        signature = "skip_thought_signature_validator";
    }
    out.Optional(kSignature, signature).EndObject();
  }
}

void WriteFunctionResponse(json::Writer& out, const Piece& call, const Outcome& outcome) {
  out.BeginObject().BeginObject("functionResponse");
  if (call.own_id) out.Field("id", call.id);
  // As a string, since a "$ref" key in an object would be read as a reference to media.
  out.Field("name", call.name)
      .Name("response")
      .Flat(outcome.error ? "error" : "output", outcome.text);
  if (!outcome.media.empty()) {
    out.BeginArray("parts");
    for (const Piece& media : outcome.media) WriteInlineData(out.BeginObject(), media).EndObject();
    out.EndArray();
  }
  out.EndObject().EndObject();
}

void WriteGemini(json::Writer& out, const Conversation& conversation) {
  if (!conversation.system.empty()) {
    out.BeginObject("systemInstruction").BeginArray("parts");
    out.BeginObject().Field("text", conversation.system).EndObject().EndArray().EndObject();
  }
  if (!conversation.tools.empty()) {
    out.BeginArray("tools").BeginObject().BeginArray("functionDeclarations");
    WriteTools(out, conversation,
               [&](const ToolDefinition& tool) { WriteTool(out, tool, "parametersJsonSchema"); });
    out.EndArray().EndObject().EndArray();
  }
  out.BeginArray("contents");
  for (const Entry& entry : conversation.entries) {
    out.BeginObject().Field("role", entry.assistant ? "model" : "user").BeginArray("parts");
    WriteParts(out, entry);
    out.EndArray().EndObject();
    if (entry.outcomes.empty()) continue;
    out.BeginObject().Field("role", "user").BeginArray("parts");
    entry.ForEachCall(std::bind_front(WriteFunctionResponse, std::ref(out)));
    out.EndArray().EndObject();
  }
  out.EndArray();
}

void ReadGeminiPart(json::Value value, Reply& reply) {
  const json::Object part(value);
  const json::Object call(part["functionCall"]);
  const json::Object media(part["inlineData"]);
  const bool thought = part["thought"].is_true();
  const std::string native =
      part[kSignature] ? json::ObjectOf("format", kGemini, kSignature, part[kSignature]) : "";
  if (part["functionCall"]) {
    reply.Add({.name = call["name"],
               .provider_id = call["id"],
               .input = call["args"],
               .format = kGemini,
               .native = {{kSignature, part[kSignature]}},
               .cut_off = call["willContinue"].is_true()});
  } else if (part["text"].is_string() && !thought) {
    reply.Add(TextBlock(part["text"], native));
  } else if (media["mimeType"].is_string() && media["data"].is_string() && !thought) {
    reply.Add(MediaBlock(media["mimeType"], media["data"], native));
  } else if (!native.empty() && part.members().size() == 1) {
    reply.Add(TextBlock(json::Value(R"("")"), native));  // A part must have a payload.
  } else if (value) {
    reply.Add(OpaqueBlock(kGemini, value));
  }
}

// For any reason but STOP. With none, the model had not stopped yet.
fb::Stop GeminiStop(const std::string& reason) {
  if (reason == "MAX_TOKENS") return fb::Stop::length;
  if (reason == "CONTINUATION") return fb::Stop::pause;
  for (const char* word :
       {"SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII"}) {
    if (reason.ends_with(word)) return fb::Stop::refusal;
  }
  return fb::Stop::error;
}

std::int64_t ModalityTokens(json::Value details, std::string_view modality) {
  for (const json::Object& detail : details.Objects()) {
    if (detail["modality"].is(modality)) return Tokens(detail["tokenCount"]);
  }
  return 0;
}

void ReadGeminiUsage(const json::Object& counts, Reply& reply) {
  Reply::Usage& usage = reply.usage;
  usage.cache_read = Tokens(counts["cachedContentTokenCount"]);
  usage.input = std::max<std::int64_t>(Tokens(counts["promptTokenCount"]) - usage.cache_read, 0) +
                Tokens(counts["toolUsePromptTokenCount"]);
  usage.output = Tokens(counts["candidatesTokenCount"]) + Tokens(counts["thoughtsTokenCount"]);
  usage.cache_read_audio = ModalityTokens(counts["cacheTokensDetails"], "AUDIO");
  usage.input_audio =
      ModalityTokens(counts["promptTokensDetails"], "AUDIO") - usage.cache_read_audio;
  usage.output_audio = ModalityTokens(counts["candidatesTokensDetails"], "AUDIO");
  usage.output_image = ModalityTokens(counts["candidatesTokensDetails"], "IMAGE");
  reply.AddTerm("service_tier", counts[counts["serviceTier"] ? "serviceTier" : "trafficType"]);
}

void ReadGemini(Fields& response, Reply& reply) {
  const std::vector<json::Value> candidates = response.Array("candidates").Items();
  if (!candidates.empty()) {
    Fields candidate(response, candidates.front(), "candidates[0]");
    for (const json::Value part : candidate.Object("content")["parts"].Items())
      ReadGeminiPart(part, reply);
    if (const json::Value reason = candidate.String("finishReason"); !reason.is("STOP"))
      reply.Unfinished(GeminiStop(reason.String()), reason, candidate.Any("finishMessage"));
    // Read as it is, such a dump would lose its calls and its signatures without a word.
    if (candidate.Any("finish_reason"))
      candidate.Refuse("finish_reason", "must be in camelCase, as on the wire");
  } else if (const json::Value feedback = response.Object("promptFeedback");
             feedback["blockReason"]) {
    reply.Unfinished(fb::Stop::refusal, feedback["blockReason"], feedback["blockReasonMessage"]);
  } else {
    response.Refuse("candidates", "is required, unless promptFeedback has a blockReason");
  }
  ReadGeminiUsage(json::Object(response.Object("usageMetadata")), reply);
  reply.model = response.String("modelVersion");
  std::vector<std::string> rest;
  rest.reserve(candidates.size());
  for (const json::Value candidate : candidates)
    rest.push_back(rest.empty() ? Without(candidate, {"content"}) : std::string(candidate.text()));
  // The last two are an SDK's own: the reply's headers, and a copy of the conversation.
  reply.envelope = Envelope(response.all(), "candidates", ListOf(rest),
                            {"sdkHttpResponse", "automaticFunctionCallingHistory"});
}

}  // namespace

const Provider kGeminiProvider = {{.format = kGemini,
                                   .valid_name = IsGeminiName,
                                   .id_bytes_max = 256,
                                   .takes_media = GeminiTakesMedia,
                                   .prune = PruneGemini},
                                  WriteGemini,
                                  ReadGemini};

}  // namespace oncelog::formats
