#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "search/database.h"

// What the questions to the index share: their filters, and their cursors.
namespace oncelog::search {

// What is empty does not filter.
struct Filter {
  std::string run;
  std::vector<std::string> prefixes;  // The one asked for, and the caller's own.
  std::vector<std::string> labels;
  std::optional<Millis> since;
  std::optional<Millis> until;
  // Of turns and calls alone.
  std::vector<std::string> models = {};
  std::vector<std::string> without = {};  // Each is `model`, `label` or `label:NAME`.
};

// A page ends early once it has taken so much reading from the log.
inline constexpr std::size_t kPageReadBytesMax = 64 * kMiB;

// Of labels `l`. Its values are the name's length, and then the name twice.
inline constexpr std::string_view kLabelIsNamed =
    "l.name_bytes = ? AND l.label IN (SELECT id FROM names WHERE text >= ? || ':' AND text < ? || "
    "';')";

// A WHERE clause, with the runs as `r`. Users' text is only ever a value, and must outlive it.
struct Conditions {
  // What is filtered lasts from `first_time` to `last_time`.
  explicit Conditions(const Filter& filter, std::string_view first_time = "t.at",
                      std::string_view last_time = "t.at");

  void Add(std::string_view condition, const Database::Values& more = {});
  // The column stands for one of those texts of the table `names`.
  void AddNamed(std::string_view column, const std::vector<std::string>& texts);

  std::string sql = "1";
  Database::Values values;
};

// Where a row stands in an order: the numbers that it is sorted by.
using Place = std::vector<std::int64_t>;
std::string CursorOf(const Place& place);
// Empty for the empty cursor.
Result<Place> PlaceOf(std::string_view cursor, std::size_t numbers);

}  // namespace oncelog::search
