#include "formats/conversation.h"

#include <algorithm>
#include <span>

#include "base/clock.h"
#include "base/json_writer.h"
#include "base/text.h"
#include "formats/programs.h"
#include "formats/reply.h"

namespace oncelog::formats {
namespace {

using projector::Block;
using projector::CallState;
using projector::Message;
using projector::Role;
using Kind = Piece::Kind;

// A model may have seen these words, and what it has seen must not change: never reword them.
constexpr std::string_view kOpening = "(The conversation begins.)";
constexpr std::string_view kGoOn = "(Continue.)";
constexpr std::string_view kEmptyMessage = "(An empty message.)";
constexpr std::string_view kNoOutput = "(No output.)";

constexpr std::size_t kAliasDigits = 8;

std::string CleanText(json::Value text) { return json::WithoutSurrogates(text.String()); }
std::string CleanJson(json::Value value) { return json::WithoutSurrogateEscapes(value.text()); }

// Providers take only objects as inputs, so any other goes inside one, and its schema likewise.
std::string InputObject(json::Value input) {
  return input.is_object() ? CleanJson(input)
                           : json::ObjectOf("input", json::Value(CleanJson(input)));
}

std::string ObjectSchema(json::Value schema) {
  if (!schema || schema.text() == "{}") return R"({"type":"object","properties":{}})";
  const json::Object members(schema);
  if (members["type"].is("object")) return CleanJson(schema);
  json::Writer out;
  out.BeginObject().Field("type", "object");
  if (members["type"].is_string()) {
    out.BeginObject("properties").Field("input", schema).EndObject();
    out.BeginArray("required").Add("input").EndArray();
  } else {
    for (const auto& [name, value] : members.members()) {
      if (!name.is("type")) out.Add(name).Add(value);
    }
  }
  return CleanJson(json::Value(out.EndObject().Finish()));
}

class Repairer {
 public:
  Repairer(const projector::Transcript& transcript, const Dialect& dialect)
      : transcript_(transcript), dialect_(dialect), broken_(BrokenPrograms(transcript, dialect)) {}

  Conversation Run() {
    for (const Block& block : projector::BlocksOf(transcript_.system)) {
      const std::string text = block.kind == Kind::kText ? CleanText(block.text) : "";
      if (!IsBlank(text)) out_.system += (out_.system.empty() ? "" : "\n\n") + text;
    }
    AddTools();
    const std::vector<Message>& messages = transcript_.messages;
    bool models_turn = false;
    for (auto message = messages.begin(); message != messages.end();) {
      const auto next = std::find_if(message + 1, messages.end(),
                                     [](const Message& one) { return one.role != Role::kTool; });
      const std::size_t entries = out_.entries.size();
      message->role == Role::kAssistant ? AddAssistant(*message, {message + 1, next})
                                        : AddUser(*message);
      // After an answer that leaves nothing to send, the words that prompted it stay.
      models_turn =
          !std::prev(next)->final_answer || (models_turn && out_.entries.size() == entries);
      message = next;
    }
    ChooseContainer();
    if (models_turn) PromptTheModel();
    return std::move(out_);
  }

 private:
  std::string Name(json::Value tool) const {
    const std::string name = tool.String();
    return dialect_.valid_name(name) ? name : Alias(name);
  }

  bool IsValidId(std::string_view id) const {
    if (dialect_.plain_ids) return IsPlainWord(id, dialect_.id_bytes_max);
    return !id.empty() && id.size() <= dialect_.id_bytes_max &&
           std::ranges::all_of(id, [](char byte) { return byte >= ' ' && byte <= '~'; });
  }

  void AddTools() {
    UsedIds names;
    UsedIds natives;
    for (const json::Value value : transcript_.tools.Items()) {
      const json::Object tool(value);
      std::string name = Name(tool["name"]);
      if (!names.insert(name).second) continue;
      std::string native;
      if (IsOwn(tool["native"])) {
        // One definition can stand for several tools, as a namespace's does.
        const json::Value definition = tool["native"]["definition"];
        if (!definition.is_object() || !natives.insert(Canonical(definition)).second) continue;
        native = CleanJson(definition);
      }
      out_.tools.push_back({std::move(name), CleanText(tool["description"]),
                            ObjectSchema(tool["input_schema"]), std::move(native)});
    }
  }

  bool IsOwn(json::Value tagged) const { return tagged["format"].is(dialect_.format); }

  // Text and media. Media that the provider would refuse becomes words.
  Piece Plain(const Block& block, Dialect::Place place) const {
    if (block.kind == Kind::kText) return {.text = CleanText(block.text)};
    const json::Object media(block.source);
    Piece piece{Kind::kMedia, CleanText(media["data"]), CleanText(media["media_type"])};
    if (!piece.text.empty() && dialect_.takes_media(piece.media_type, place)) return piece;
    return {.text =
                fmt::format("(Media of type {} is left out.)", Printable(piece.media_type, 100))};
  }

  Piece CallPiece(const Block& block, projector::Place turn) {
    const json::Object intent(block.source);
    const bool own = IsOwn(intent["native"]);
    Piece call{.kind = Kind::kCall, .id = intent["provider_id"].String(), .own_id = own};
    if (!IsValidId(call.id) || !call_ids_.insert(call.id).second) {
      call.own_id = false;
      call.id = fmt::format("call_{}_{}", turn, ++calls_in_turn_);
      while (!call_ids_.insert(call.id).second)
        call.id = "call_" + Hex(Sha256(call.id)).substr(0, 24);
    }
    call.name = Name(intent["tool"]);
    call.arguments = call.input = InputObject(intent["input"]);
    const std::string spelled = own ? intent["native"]["arguments"].String() : "";
    if (!spelled.empty() && json::Parse(spelled).value_or("") == call.input)
      call.arguments = spelled;
    return call;
  }

  void AddUser(const Message& message) {
    Entry entry;
    for (const Block& block : message.content) {
      if (block.kind != Kind::kOpaque) {
        entry.pieces.push_back(Plain(block, Dialect::kUser));
        continue;
      }
      const json::Value inner = block.source["block"];
      if (IsOwn(block.source) &&
          std::ranges::count(dialect_.user_blocks, inner["type"].String()) > 0) {
        entry.pieces.push_back({.kind = Kind::kOpaque, .block = CleanJson(inner)});
      }
    }
    DropBlankText(entry.pieces);
    if (entry.pieces.empty()) entry.pieces.push_back({.text = std::string(kEmptyMessage)});
    out_.entries.push_back(std::move(entry));
  }

  // What says whose the block is: itself if it is opaque, or else its `native`.
  static json::Value TagOf(const Block& block) {
    return block.kind == Kind::kOpaque ? block.source : block.source["native"];
  }

  // Whether the block is part of work that cannot go on. What it began cannot either.
  bool IsBroken(const Block& block) {
    if (broken_.empty()) return false;
    const Link link = LinkOf(block);
    if (!broken_.contains(link.opens) && !broken_.contains(link.closes) &&
        !broken_.contains(link.caller)) {
      return false;
    }
    if (!link.opens.empty()) broken_.insert(link.opens);
    return true;
  }

  bool SignaturesHold(const Message& turn) {
    const bool unchanged = turn.seq > transcript_.signed_from;
    if (dialect_.holds_turn == nullptr) return unchanged;
    if (std::ranges::any_of(turn.content, [&](const Block& block) { return IsBroken(block); }))
      return false;
    const auto holds = [&](const Block& block) {
      const json::Value tag = TagOf(block);
      return IsOwn(tag) && dialect_.holds_turn(tag);
    };
    return unchanged ||
           (turn.seq > transcript_.opaque_from && std::ranges::any_of(turn.content, holds));
  }

  // Adds one block of a turn. False if it is left out, or has lost its signature, because of a
  // change.
  bool AddBlock(const Block& block, const Message& turn, bool signatures_hold, Entry& entry) {
    const json::Value source = TagOf(block);
    const json::Object tag(source);
    const bool own = tag["format"].is(dialect_.format);
    const bool broken = own && IsBroken(block);
    const bool lasts = own && turn.seq > transcript_.opaque_from;
    const json::Value lasting = lasts ? tag["lasting"] : json::Value();
    if (broken) container_ = {};
    if (block.kind == Kind::kOpaque) {
      if (own && !signatures_hold && !lasting.is_true()) return false;
      if (!own || broken || !tag["block"].is_object()) return true;
      if (lasting.is_true() && tag["block"]["type"].is("container")) {
        container_ = tag["block"];
      } else {
        entry.pieces.push_back({.kind = Kind::kOpaque,
                                .block = CleanJson(tag["block"]),
                                .lasting = lasting.is_bool() ? CleanJson(lasting) : ""});
      }
      return true;
    }
    Piece piece = block.kind == Kind::kCall ? CallPiece(block, turn.seq - turn.shift)
                                            : Plain(block, Dialect::kAssistant);
    if (own && signatures_hold && piece.kind == block.kind) piece.native = CleanJson(source);
    if (lasting.is_object()) SetLasting(piece, lasting, broken);
    Append(entry.pieces, std::move(piece));
    return !own || signatures_hold || !tag["thoughtSignature"];
  }

  // The call of a program that is left out goes back as the model's own.
  void SetLasting(Piece& piece, json::Value lasting, bool broken) const {
    if (broken && !lasting["caller"]) return;
    piece.lasting = CleanJson(broken ? json::Value(Without(lasting, {"caller"})) : lasting);
    if (lasting["name"].is_string()) piece.name = Name(lasting["name"]);
  }

  void AddAssistant(const Message& turn, std::span<const Message> results) {
    const bool signatures_hold = SignaturesHold(turn);
    bool dropped = false;
    calls_in_turn_ = 0;
    Entry entry{.assistant = true};
    for (const Block& block : turn.content)
      dropped |= !AddBlock(block, turn, signatures_hold, entry);
    out_.thinking_dropped = !results.empty() && (out_.thinking_dropped || dropped);
    program_waits_ = std::ranges::any_of(entry.pieces, [](const Piece& piece) {
      return static_cast<bool>(json::Value(piece.lasting)["caller"]);
    });
    auto result = results.begin();
    for (const Piece& piece : entry.pieces) {
      if (piece.kind == Kind::kCall) entry.outcomes.push_back(OutcomeOf(*result++, piece));
    }
    dialect_.prune(entry, item_ids_);
    if (entry.pieces.empty()) return;
    PromptTheModel();
    out_.entries.push_back(std::move(entry));
    paused_ = !turn.final_answer;
  }

  // A program that waits needs its container. Otherwise one that has expired would be refused.
  void ChooseContainer() {
    const Millis end = ParseTime(container_["expires_at"].String()).value_or(transcript_.at + 1);
    if (!transcript_.older_part && (program_waits_ || transcript_.at < end))
      out_.container = CleanText(container_["id"]);
  }

  // A streamed answer has blank blocks between its words, which must not be lost.
  static void Append(std::vector<Piece>& pieces, Piece piece) {
    const auto plain = [](const Piece& any) {
      return any.kind == Kind::kText && any.native.empty() && any.lasting.empty();
    };
    if (plain(piece) && !pieces.empty() && plain(pieces.back()) &&
        (IsBlank(piece.text) || IsBlank(pieces.back().text))) {
      pieces.back().text += piece.text;
    } else {
      pieces.push_back(std::move(piece));
    }
  }

  Outcome OutcomeOf(const Message& message, const Piece& call) const {
    Outcome outcome;
    outcome.done = message.state == CallState::done;
    if (!call.lasting.empty()) outcome.value = CleanJson(message.value);
    outcome.error = message.state == CallState::failed || message.state == CallState::cancelled;
    for (const Block& block : message.content) {
      if (block.kind == Kind::kOpaque) continue;
      Piece piece = Plain(block, program_waits_ ? Dialect::kResultForProgram : Dialect::kResult);
      if (piece.kind == Kind::kMedia) {
        outcome.media.push_back(std::move(piece));
      } else if (!IsBlank(piece.text)) {
        outcome.text += (outcome.text.empty() ? "" : "\n") + piece.text;
      }
    }
    if (outcome.text.empty()) outcome.text = outcome.media.empty() ? kNoOutput : kMediaOnly;
    return outcome;
  }

  // Sees to it that the model has something to answer.
  void PromptTheModel() {
    if (!out_.entries.empty()) {
      const Entry& last = out_.entries.back();
      if (!last.assistant || !last.outcomes.empty()) return;
      if (paused_ && dialect_.resumes_pauses && last.pieces.back().kind == Kind::kOpaque) return;
    }
    const std::string_view words = out_.entries.empty() ? kOpening : kGoOn;
    out_.entries.push_back({.pieces = {{.text = std::string(words)}}});
  }

  const projector::Transcript& transcript_;
  const Dialect& dialect_;
  UsedIds broken_;
  Conversation out_;
  json::Value container_;
  bool program_waits_ = false;
  UsedIds call_ids_;
  UsedIds item_ids_;
  std::size_t calls_in_turn_ = 0;
  bool paused_ = false;
};

}  // namespace

void Entry::ForEachCall(const std::function<void(const Piece&, const Outcome&)>& visit) const {
  auto outcome = outcomes.begin();
  for (const Piece& piece : pieces) {
    if (piece.kind == Kind::kCall) visit(piece, *outcome++);
  }
}

Conversation Repair(const projector::Transcript& transcript, const Dialect& dialect) {
  return Repairer(transcript, dialect).Run();
}

std::string Alias(std::string_view tool) {
  std::string alias(tool.substr(0, 54));
  for (char& byte : alias) byte = IsPlainWord({&byte, 1}, 1) ? byte : '_';
  if (std::isalpha(static_cast<unsigned char>(alias[0])) == 0 && alias[0] != '_')
    alias.insert(0, "_");
  return alias + '_' + Hex(Sha256(tool)).substr(0, kAliasDigits);
}

bool LooksLikeAlias(std::string_view name) {
  const std::size_t last = name.find_last_not_of("0123456789abcdef");
  return last != std::string_view::npos && name[last] == '_' &&
         name.size() - last - 1 == kAliasDigits;
}

bool IsPlainWord(std::string_view word, std::size_t size_max, std::string_view extra) {
  return !word.empty() && word.size() <= size_max && std::ranges::all_of(word, [&](char byte) {
    return std::isalnum(static_cast<unsigned char>(byte)) != 0 || byte == '_' || byte == '-' ||
           extra.find(byte) != std::string_view::npos;
  });
}

bool IsCommonImage(std::string_view media_type) {
  return media_type == "image/png" || media_type == "image/jpeg" || media_type == "image/gif" ||
         media_type == "image/webp";
}

void DropBlankText(std::vector<Piece>& pieces) {
  std::erase_if(
      pieces, [](const Piece& piece) { return piece.kind == Kind::kText && IsBlank(piece.text); });
}

}  // namespace oncelog::formats
