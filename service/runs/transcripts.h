#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_writer.h"
#include "service/engine/exchange.h"

namespace oncelog::service {

// "neutral", and the providers'.
const std::vector<std::string_view>& TranscriptFormats();

struct TranscriptQuery {
  std::string format;                             // Empty is neutral.
  std::optional<std::uint64_t> keep_tokens = {};  // Only the older part, and where to compact.
  std::optional<std::uint64_t> limit = {};  // Only so many messages: from `offset`, or the last.
  std::optional<std::uint64_t> offset = {};
  bool full = false;  // With what compactions and rewinds have taken away.
};

// Writes the transcript as one value. A header of the reply says if signed thinking was left out.
Result<void> WriteTranscript(json::Writer& out, Exchange& exchange, const History& history,
                             const State& state, const TranscriptQuery& query);
Async<std::string> GetTranscript(Exchange& exchange);

}  // namespace oncelog::service
