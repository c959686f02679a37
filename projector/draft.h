#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>

#include "base/fields.h"
#include "base/json.h"
#include "base/result.h"
#include "projector/state.h"
#include "schemas/event.h"

namespace oncelog::projector {

// Who may write a type of event. While no lease is open, anyone may record a worker's.
enum class OpenTo : std::uint8_t { kAnyone, kWorker, kServer };

// An event whose shape has been checked, before it has a place in a run.
struct Draft {
  fb::EventT event;
  OpenTo open_to = OpenTo::kAnyone;
  Hash payload_digest{};   // For whoever salts the event to fill in.
  std::size_t masked = 0;  // How many secrets have been taken out of it.
  // For a tool.intent.
  RepeatPolicy stated;
  Hash input_digest{};
};

// Checks `data` against its type, and copies what projections read into typed fields.
// kInvalid names the field; kTooLarge is for data or meta past kDataBytesMax.
Result<Draft> MakeDraft(std::string id, std::string type, json::Value data, json::Value meta = {});

// The same, into a new draft that has its id and type. A draft is dear to move.
Result<void> FillDraft(Draft& draft, json::Value data, json::Value meta);

// Reads `agent`, `env`, `labels`, `policy` and `drop_opaque`.
void ReadConfigured(Fields& data, Draft& draft);
Labels ReadLabels(Fields& parent);
// Whether an event can have that type.
bool IsType(std::string_view type);

// Checks a field that holds content: a string or a list of blocks.
json::Value ReadContent(Fields& fields, std::string_view name, Fields::Need need);

// Reads a field that holds one of `allowed`, spelled as in the schema.
template <class Enum>
Enum ReadWord(Fields& fields, std::string_view name, Fields::Need need, const char* (*spell)(Enum),
              std::initializer_list<Enum> allowed) {
  std::vector<std::string_view> words(allowed.size());
  std::ranges::transform(allowed, words.begin(), spell);
  const std::optional<std::size_t> index = fields.Word(name, need, words);
  return index ? allowed.begin()[*index] : Enum::none;
}

}  // namespace oncelog::projector
