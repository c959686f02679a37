#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/json_writer.h"
#include "base/zone.h"
#include "formats/rows.h"
#include "log/log.h"
#include "search/filter.h"

// What is asked of the index. Each writes members into an object that the caller has begun.
namespace oncelog::search {

struct SearchQuery {
  enum Order : std::uint8_t { kAppended, kLatest, kEarliest };

  Filter filter;
  std::string text;
  std::vector<std::string> types;
  std::vector<std::string> tools;
  Order order = kAppended;
  std::string cursor;
  std::size_t limit = kPageItemsDefault;
};
Result<void> WriteHits(json::Writer& out, Database& database, const log::Log& log,
                       const SearchQuery& query);

struct StatsQuery {
  Filter filter;
  std::vector<std::string> by;
  Zone zone;
  std::vector<std::string> tools = {};  // With any, turns do not count.
};
Result<void> WriteStats(json::Writer& out, Database& database, const StatsQuery& query);

struct CallsQuery {
  enum Order : std::uint8_t { kLatest, kEarliest, kSlowest };

  Filter filter;
  std::vector<std::string> tools;
  std::vector<int> states;  // As in fb::CallState,
  std::vector<int> kinds;   // and in formats::Deed.
  std::string target;       // A part of it.
  std::optional<std::uint64_t> min_duration_ms;
  std::optional<std::uint64_t> max_duration_ms;
  Order order = kLatest;
  std::string cursor;
  std::size_t limit = kPageItemsDefault;
  bool doubted = false;  // Only those that were ever in doubt.
  bool count = false;
};
Result<void> WriteCalls(json::Writer& out, Database& database, const log::Log& log,
                        const CallsQuery& query);

struct RunsQuery {
  Filter filter;  // A run matches if it was under way at some time between its two.
  fb::Outcome outcome = fb::Outcome::none;
  std::string order;  // As the route names it.
  std::string cursor;
};
struct KnownRun {
  std::string name;
  std::int64_t id = 0;
  Millis began = 0;
  Millis at = 0;
  Seq title = 0;  // Its first message from a person, or else from another agent, or 0.
  fb::Outcome outcome = fb::Outcome::none;
  std::string cursor;  // To go on from this one.
};
// Visits runs from the cursor on, in that order, until `visit` returns false.
Result<void> ForEachRun(Database& database, const RunsQuery& query,
                        const std::function<bool(const KnownRun&)>& visit);
// Its title, times, outcome and usage.
void WriteDetails(json::Writer& out, Database& database, const log::Log& log, const KnownRun& run);

}  // namespace oncelog::search
