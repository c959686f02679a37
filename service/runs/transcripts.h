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
  bool full = false;               // With what compactions and rewinds have taken away.
  std::uint64_t above_tokens = 0;  // Up to so many, there is no older part.
};

// Writes the transcript as one value. A header of the reply says if signed thinking was left out.
Result<void> WriteTranscript(json::Writer& out, Exchange& exchange, const History& history,
                             const State& state, const TranscriptQuery& query);
// Writes the member `transcript`, less the first messages if they are those that came with `mark`,
// and the members that say so.
Result<void> WriteTranscriptAfter(json::Writer& out, Exchange& exchange,
                                  const Transaction& transaction, const std::string& format,
                                  std::string_view mark);
Async<std::string> GetTranscript(Exchange& exchange);

}  // namespace oncelog::service
