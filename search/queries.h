#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/json_writer.h"
#include "log/log.h"
#include "search/database.h"

// What is asked of the index. Each writes members into an object that the caller has begun.
namespace oncelog::search {

// What is empty does not filter.
struct Filter {
  std::string run;
  std::vector<std::string> prefixes;  // The one asked for, and the caller's own.
  std::vector<std::string> labels;
  std::optional<Millis> since;
  std::optional<Millis> until;
};

struct SearchQuery {
  Filter filter;
  std::string text;
  std::string type;
  std::string tool;
  std::optional<std::uint64_t> cursor;
  std::size_t limit = kPageItemsDefault;
};
Result<void> WriteHits(json::Writer& out, Database& database, const log::Log& log,
                       const SearchQuery& query);

struct StatsQuery {
  Filter filter;
  std::vector<std::string> by;
};
Result<void> WriteStats(json::Writer& out, Database& database, const StatsQuery& query);

struct RecentRun {
  std::string_view run;
  Millis at = 0;
  Seq title = 0;       // Its first user message, or 0.
  std::string cursor;  // To go on from this one.
};
// Visits runs from the cursor on, the latest first, until `visit` returns false.
Result<void> ForEachRecent(Database& database, const Filter& filter, std::string_view cursor,
                           const std::function<bool(const RecentRun&)>& visit);

}  // namespace oncelog::search
