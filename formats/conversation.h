#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "base/json.h"
#include "projector/transcript/transcript.h"

// The repairs that all providers need, made once. What a message becomes depends only on it and on
// those before it, so one request's body stays a prefix of the next.
namespace oncelog::formats {

// All text is valid UTF-8. JSON is without lone surrogates.
struct Piece {
  using Kind = projector::Block::Kind;
  Kind kind = Kind::kText;
  std::string text = {};        // Not blank, unless the piece has a `native`.
  std::string media_type = {};  // With `text` as its base64.
  std::string block = {};       // An opaque block of this provider's own.
  std::string native = {};      // This provider's own, while its signatures hold; or empty.
  // What lasts when they do not, or empty: members of `native`, or true or false for a block.
  std::string lasting = {};

  // For a call.
  std::string id = {};  // Valid and unique.
  bool own_id = false;  // This provider issued it.
  std::string name = {};
  std::string input = {};      // An object.
  std::string arguments = {};  // The same, as this provider's model spelled it, if it did.
};

// A model may have seen these words: never reword them.
inline constexpr std::string_view kMediaOnly = "(See the attached media.)";

struct Outcome {
  bool done = false;
  bool error = false;  // With neither, the call is open or in doubt.
  std::string text;    // Never blank.
  std::string value;   // As JSON, if its call has a `lasting`; or empty.
  std::vector<Piece> media;
};

// Never empty. The first is the user's, and no two in a row are the assistant's.
struct Entry {
  bool assistant = false;
  std::vector<Piece> pieces = {};
  std::vector<Outcome> outcomes = {};  // One for each call, in order.

  // Visits each call with its outcome.
  void ForEachCall(const std::function<void(const Piece&, const Outcome&)>& visit) const;
};

struct ToolDefinition {
  std::string name;
  std::string description;
  std::string schema;  // Of type object.
  std::string native;  // A definition in this provider's words, to send instead; or empty.
};

struct Conversation {
  std::string system;  // Empty for none.
  std::vector<ToolDefinition> tools;
  std::vector<Entry> entries;
  std::string container;  // The id of the provider's sandbox to go on in, or empty.
  // Signed thinking was left out of the tool loop in progress.
  bool thinking_dropped = false;
};

using UsedIds = std::unordered_set<std::string>;

// For dialects: 1 to `size_max` letters, digits, '_', '-' and any of `extra`.
bool IsPlainWord(std::string_view word, std::size_t size_max, std::string_view extra = "");
bool IsCommonImage(std::string_view media_type);
inline constexpr std::string_view kPdf = "application/pdf";
void DropBlankText(std::vector<Piece>& pieces);

// What sets one provider's repairs apart. The defaults are OpenAI's.
struct Dialect {
  std::string_view format;
  bool (*valid_name)(std::string_view name) = [](std::string_view name) {
    return IsPlainWord(name, 64);
  };
  // An id is printable ASCII, or with `plain_ids` a plain word.
  std::size_t id_bytes_max = 64;
  bool plain_ids = false;
  enum Place : std::uint8_t { kUser, kAssistant, kResult, kResultForProgram };
  bool (*takes_media)(std::string_view type, Place place) = [](std::string_view type, Place place) {
    return place != kAssistant && (IsCommonImage(type) || type == kPdf);
  };
  // The types of its own opaque blocks that a user message may hold.
  std::vector<std::string_view> user_blocks = {};
  // Takes out of a turn what the provider would refuse of its own blocks, blank text included.
  void (*prune)(Entry& turn, UsedIds& item_ids);
  // A turn that paused on one of its own blocks is continued as it is, with no user message.
  bool resumes_pauses = false;
  // While the provider's own work waits, a user's message is refused.
  bool programs_take_only_results = false;
  // For a provider that ties a turn's items together: whether this opaque block, or this call's
  // `native`, must go back, and with it the whole turn.
  bool (*holds_turn)(json::Value tag) = nullptr;
};

Conversation Repair(const projector::Transcript& transcript, const Dialect& dialect);

// The name that a tool goes by with a provider that would refuse its own.
std::string Alias(std::string_view tool);
bool LooksLikeAlias(std::string_view name);

}  // namespace oncelog::formats
