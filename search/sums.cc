// Statistics, and the list of runs with their sums.
#include <fmt/format.h>

#include "base/text.h"
#include "search/queries.h"
#include "search/words.h"

namespace oncelog::search {
namespace {

constexpr Millis kDayMs = 86'400'000;

// Over tallies `t`, in the order of WriteSums. Unlike sum(), total() does not overflow.
std::string SumsInSql() {
  return fmt::format(
      "total(t.turns), total(t.input), total(t.output), total(t.cache_read), total(t.cache_write), "
      "total(t.cost_usd), total(t.pricing = {}), total(t.pricing IN ({}, {})), count(t.tool), "
      "total(t.state = {}), total(t.doubts), max(t.pricing) = {}",
      int(fb::Pricing::estimated), int(fb::Pricing::untold), int(fb::Pricing::unpriced),
      int(fb::CallState::failed), int(fb::Pricing::none));
}

// Ends the object too.
void WriteSums(json::Writer& out, const Database::Columns& row, int first) {
  const auto count = [&](int column) -> std::uint64_t { return row.Integer(first + column); };
  const bool only_failed_turns = count(11) != 0;
  projector::WriteUsage(
      out.Field("turns", count(0)),
      {count(1), count(2), count(3), count(4), row.Real(first + 5), count(6), count(7)},
      only_failed_turns);
  out.Field("calls", count(8), "failures", count(9), "doubts", count(10)).EndObject();
}

// The parts of a GROUP BY.
struct Grouping {
  std::vector<std::string_view> names;
  std::vector<std::string> keys;    // What is shown,
  std::vector<std::string> groups;  // and the number that stands for it.
  std::string join;
  std::string condition;
  Database::Values values;  // Of the join.
  std::string label;        // "NAME:", where only one label counts.
};

Result<Grouping> GroupingOf(const std::vector<std::string>& words) {
  Grouping by;
  for (const std::string_view word : words) {
    const std::string_view name = word.starts_with("label:") ? "label" : word;
    const bool named = name == "model" || name == "tool" || name == "label";
    if ((!named && name != "day" && name != "run") || std::ranges::count(by.names, name) > 0) {
      return Fail(Code::kInvalid,
                  "by takes day, model, tool, run, and label or label:NAME, each once; not '{}'",
                  Printable(word, 100));
    }
    std::string group = fmt::format("{}.{}", name == "label" ? "l" : "t", name);
    if (name == "day") group = "day_of(t.at)";
    by.names.push_back(name);
    by.keys.push_back(named           ? fmt::format("(SELECT text FROM names WHERE id = {})", group)
                      : name == "run" ? "r.name"
                                      : group);
    by.groups.push_back(group);
    if (name == "tool") by.condition = "AND t.tool IS NOT NULL";
    if (name == "label") by.join = "LEFT JOIN labels l ON l.run = r.id";
    if (name == word) continue;
    const std::string_view label = word.substr(name.size() + 1);
    by.label = fmt::format("{}:", label);
    by.join += fmt::format(" AND {}", kLabelIsNamed);
    by.values = {Signed(label.size()), label, label};
  }
  return by;
}

// Of runs `r`. The highest comes first.
std::string SortKeyOf(std::string_view order) {
  const auto summed = [](std::string_view sum) {
    return fmt::format("(SELECT CAST({} AS INT) FROM tallies WHERE run = r.id)", sum);
  };
  // In billionths of a dollar, so that a cursor can hold it.
  if (order == "cost") return summed("1e9 * total(cost_usd)");
  if (order == "calls") return summed("count(tool)");
  if (order == "failures")
    return summed(fmt::format("total(state = {})", int(fb::CallState::failed)));
  return order == "started" ? "min(coalesce(r.began, r.at), r.at)" : "r.at";
}

}  // namespace

Result<void> WriteStats(json::Writer& out, Database& database, const StatsQuery& query) {
  Conditions where(query.filter);
  where.AddNamed("t.tool", query.tools);
  database.Define("day_of", [zone = query.zone](Millis at) { return DayIn(zone, at); });
  const Result<Grouping> grouping = GroupingOf(query.by);
  if (!grouping) return Fail(grouping);
  const std::string sums = SumsInSql();
  const std::string source = "FROM tallies t JOIN runs r ON r.id = t.run";
  Database::Values values = grouping->values;
  values.insert(values.end(), where.values.begin(), where.values.end());
  const int keys = std::ssize(grouping->names);
  std::size_t count = 0;
  const auto add = [&](const Database::Columns& row) {
    if (++count > kStatsRowsMax) return false;
    out.BeginObject();
    for (int i = 0; i < keys; ++i) {
      const std::string_view name = grouping->names[i];
      std::string key(row.Text(i));
      if (name == "day") key = FormatTime(row.Integer(i) * kDayMs).substr(0, 10);
      if (name == "label") key.erase(0, grouping->label.size());
      row.IsNull(i) ? out.Field(name, json::Value()) : out.Field(name, key);
    }
    WriteSums(out, row, keys);
    return true;
  };
  out.BeginArray("rows");
  database.Run(fmt::format("SELECT {0}, {1} {2} {3} WHERE {4} {5} GROUP BY {6} ORDER BY {0}",
                           fmt::join(grouping->keys, ", "), sums, source, grouping->join, where.sql,
                           grouping->condition, fmt::join(grouping->groups, ", ")),
               values, add);
  out.EndArray().Field("more", count > kStatsRowsMax);
  database.Run(fmt::format("SELECT {} {} WHERE {}", sums, source, where.sql), where.values,
               [&](const Database::Columns& row) {
                 WriteSums(out.BeginObject("total"), row, 0);
                 return false;
               });
  return database.status();
}

Result<void> ForEachRun(Database& database, const RunsQuery& query,
                        const std::function<bool(const KnownRun&)>& visit) {
  const Result<Place> from = PlaceOf(query.cursor, 2);
  if (!from) return Fail(from);
  Conditions where(query.filter, "coalesce(r.began, r.at)", "r.at");
  if (query.outcome != fb::Outcome::none)
    where.Add("r.outcome = ?", {static_cast<std::int64_t>(query.outcome)});
  const std::string key = SortKeyOf(query.order);
  if (!from->empty()) where.Add("(key, r.id) <= (?, ?)", {from->at(0), from->at(1)});
  database.Run(
      fmt::format("SELECT name, id, coalesce(began, at), at, iif(title != 0, title, task), "
                  "outcome, {} AS key FROM runs r "
                  "WHERE {} ORDER BY key DESC, id DESC",
                  key, where.sql),
      where.values, [&](const Database::Columns& row) {
        return visit({std::string(row.Text(0)), row.Integer(1), row.Integer(2), row.Integer(3),
                      static_cast<Seq>(row.Integer(4)), static_cast<fb::Outcome>(row.Integer(5)),
                      CursorOf({row.Integer(6), row.Integer(1)})});
      });
  return database.status();
}

void WriteDetails(json::Writer& out, Database& database, const log::Log& log, const KnownRun& run) {
  const std::optional<Event> first = log.Get(run.name, run.title).value_or(std::nullopt);
  out.Field("title", first ? std::optional(Snippet(TextOf(*first), {})) : std::nullopt);
  out.Field("started_at", FormatTime(std::min(run.began, run.at)), "active_at", FormatTime(run.at));
  out.Optional("outcome", run.outcome != fb::Outcome::none ? EnumNameOutcome(run.outcome) : "");
  database.Run(fmt::format("SELECT {} FROM tallies t WHERE run = ?", SumsInSql()), {run.id},
               [&](const Database::Columns& row) {
                 WriteSums(out.BeginObject("sums"), row, 0);
                 return false;
               });
}

}  // namespace oncelog::search
