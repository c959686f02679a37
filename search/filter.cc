#include "search/filter.h"

#include <fmt/format.h>

#include <charconv>

namespace oncelog::search {

Conditions::Conditions(const Filter& filter, std::string_view first_time,
                       std::string_view last_time) {
  if (!filter.run.empty()) Add("r.name = ?", {filter.run});
  for (const std::string& prefix : filter.prefixes) {
    // No id holds the byte FF.
    if (!prefix.empty()) Add("r.name >= ? AND r.name < ? || x'ff'", {prefix, prefix});
  }
  for (const std::string& label : filter.labels) {
    Add("EXISTS (SELECT 1 FROM labels WHERE run = r.id AND label = (SELECT id FROM names WHERE "
        "text = ?))",
        {label});
  }
  AddNamed("t.model", filter.models);
  for (const std::string_view lacking : filter.without) {
    if (lacking == "model") {
      Add("t.model IS NULL");
    } else if (lacking == "label") {
      Add("NOT EXISTS (SELECT 1 FROM labels WHERE run = r.id)");
    } else {
      const std::string_view name = lacking.substr(lacking.find(':') + 1);
      Add(fmt::format("NOT EXISTS (SELECT 1 FROM labels l WHERE l.run = r.id AND {})",
                      kLabelIsNamed),
          {Signed(name.size()), name, name});
    }
  }
  if (filter.since) Add(fmt::format("{} >= ?", last_time), {*filter.since});
  if (filter.until) Add(fmt::format("{} < ?", first_time), {*filter.until});
}

void Conditions::Add(std::string_view condition, const Database::Values& more) {
  sql.append(" AND ").append(condition);
  values.insert(values.end(), more.begin(), more.end());
}

void Conditions::AddNamed(std::string_view column, const std::vector<std::string>& texts) {
  if (texts.empty()) return;
  Add(fmt::format("{} IN (SELECT id FROM names WHERE text IN ({}))", column,
                  fmt::join(std::string(texts.size(), '?'), ", ")),
      Database::Values(texts.begin(), texts.end()));
}

std::string CursorOf(const Place& place) { return fmt::to_string(fmt::join(place, "_")); }

Result<Place> PlaceOf(std::string_view cursor, std::size_t numbers) {
  Place place;
  for (std::size_t from = 0; from < cursor.size();) {
    const std::size_t end = std::min(cursor.find('_', from), cursor.size());
    std::from_chars(cursor.data() + from, cursor.data() + end, place.emplace_back());
    from = end + 1;
  }
  if (cursor.empty() || (place.size() == numbers && CursorOf(place) == cursor)) return place;
  return Fail(Code::kInvalid, "cursor must be one that this order gave");
}

}  // namespace oncelog::search
