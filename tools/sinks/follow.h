#pragma once

#include <deque>
#include <functional>

#include "base/json.h"
#include "tools/sinks/sinks.h"

namespace oncelog::sinks {

// A stretch of the feed, which may hold no event that this token sees.
struct Batch {
  std::vector<json::Value> events;
  std::vector<json::Value> rows;
  std::string cursor;             // Where it ends.
  std::deque<std::string> pages;  // What the values point into.
};

struct Destination {
  // Returns once the batch is safe there. An error ends the sink.
  std::function<Result<void>(const Batch&)> deliver;
  bool wants_rows = false;
  // How long pages are gathered into one batch.
  Millis gather_ms = 0;
  // Its place, if it keeps that itself. Then a consumer only reports it.
  std::optional<std::string> place = {};
};

// Hands the feed to the destination, in order, and saves the place after each batch.
Result<int> Follow(cli::Session& session, const FeedOptions& options,
                   const Destination& destination);

// Tries until it works, with back-off, for as long as the error is one that may pass: one whose
// status would be 5xx, but for damage.
Result<void> Patiently(const std::function<Result<void>()>& attempt);
Result<std::string> GetPatiently(cli::Api& api, const std::string& target);

}  // namespace oncelog::sinks
