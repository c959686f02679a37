#include "service/feed/questions.h"

#include <fmt/format.h>
#include <boost/algorithm/string.hpp>

#include "search/queries.h"
#include "service/feed/indexer.h"

namespace oncelog::service {
namespace {

Async<std::string> AskIndex(Exchange& exchange, Indexer::Question question,
                            Engine::Lane lane = Engine::kSearches) {
  constexpr Millis kCatchUpMs = 2'000;
  auto* indexer = exchange.engine.parts().Find<Indexer>();
  return Answer(
      exchange, lane,
      [indexer, lane, deadline = After(kCatchUpMs),
       question = std::move(question)]() -> Result<std::string> {
        if (indexer != nullptr) return indexer->Answer(deadline, question, lane == Engine::kLists);
        return Fail(
            Code::kSearchOff,
            "this needs the search index, which `search = false` or --no-search has turned off");
      });
}

Zone ReadZone(Query& query) {
  std::string text = query.Text("tz");
  std::ranges::replace(text, ' ', '+');  // A plus sign that was not encoded.
  const std::optional<Zone> zone = text.empty() ? Zone() : ParseZone(text);
  if (!zone)
    query.Refuse("tz",
                 "is no time zone that this server knows; give one such as Europe/Paris or +02:00");
  return zone.value_or(Zone());
}

search::Filter ReadFilter(Exchange& exchange) {
  Query& query = exchange.query;
  const Zone zone = ReadZone(query);
  const auto time = [&](std::string_view name) {
    const std::optional<Millis> given = query.Time(name);
    const bool date = query.Text(name).size() == std::strlen("2027-01-31");
    return given && date ? std::optional(StartOfDay(zone, DayIn(Zone(), *given))) : given;
  };
  return {query.Text("run"),
          {query.Text("prefix"), exchange.caller.prefix},
          ReadLabelFilters(query),
          time("since"),
          time("until")};
}

// A parameter that may be repeated, and matches any of its values.
std::vector<std::string> ReadAny(Query& query, std::string_view name) {
  constexpr std::size_t kValuesMax = 100;
  std::vector<std::string> values = query.All(name);
  if (values.size() > kValuesMax)
    query.Refuse(name, fmt::format("may be given at most {} times", kValuesMax));
  return values;
}

// The same, where commas may join them too.
std::vector<std::string> ReadListed(Query& query, std::string_view name) {
  const std::string all = fmt::to_string(fmt::join(query.All(name), ","));
  std::vector<std::string> values;
  if (!all.empty()) boost::split(values, all, boost::is_any_of(","));
  return values;
}

// The places of its values among `words`.
std::vector<int> ReadChoices(Query& query, std::string_view name,
                             const std::vector<std::string_view>& words) {
  const std::vector<std::string> values = ReadListed(query, name);
  std::vector<int> places;
  std::size_t known = 0;
  for (int place = 0; place < std::ssize(words); ++place) {
    const std::size_t times = std::ranges::count(values, words[place]);
    if (times > 0) places.push_back(place);
    known += times;
  }
  if (known < values.size())
    query.Refuse(name, fmt::format("may hold only: {}", fmt::join(words, ", ")));
  return places;
}

// With what only turns and calls have.
search::Filter ReadTallyFilter(Exchange& exchange) {
  search::Filter filter = ReadFilter(exchange);
  filter.models = ReadAny(exchange.query, "model");
  filter.without = ReadAny(exchange.query, "without");
  for (const std::string& lacking : filter.without) {
    if (lacking != "model" && lacking != "label" && !lacking.starts_with("label:"))
      exchange.query.Refuse("without", "takes model, label or label:NAME");
  }
  return filter;
}

bool FiltersByIndex(const search::RunsQuery& asked) {
  return asked.filter.since || asked.filter.until || asked.outcome != fb::Outcome::none;
}

Result<std::uint64_t> CountKnownRuns(search::Database& database, const log::Log& log,
                                     const RunQuery& query, search::RunsQuery asked) {
  if (query.by_id() && !FiltersByIndex(asked)) return CountRuns(log, query);
  asked.cursor = asked.order = "";
  std::uint64_t total = 0;
  Result<std::optional<std::string>> summary;
  const auto listed = ForEachRun(database, asked, [&](const search::KnownRun& run) {
    summary = SummaryIfMatching(log, query, run.name);
    if (summary && summary->has_value()) ++total;
    return summary.has_value();
  });
  if (!listed) return Fail(listed);
  return summary ? Result<std::uint64_t>(total) : Fail(summary);
}

// In the order of the log's own list, so that no run is missed while the index lags.
Result<void> WriteRunsWithDetails(json::Writer& out, search::Database& database,
                                  const log::Log& log, const RunQuery& query,
                                  search::RunsQuery asked) {
  const bool filters = FiltersByIndex(asked);
  asked.cursor.clear();
  return WriteRunsById(out, log, query, [&](std::string_view run) {
    asked.filter.run = run;
    std::optional<search::KnownRun> known;
    const Result<void> found = ForEachRun(database, asked, [&](const search::KnownRun& one) {
      known = one;
      return false;
    });
    Result<bool> begun = found ? Result<bool>(false) : Fail(found);
    if (found && (known || !filters)) begun = BeginIfMatching(log, query, run, out);
    if (known && begun.value_or(false)) WriteDetails(out, database, log, *known);
    return begun;
  });
}

Result<void> WriteSortedRuns(json::Writer& out, search::Database& database, const log::Log& log,
                             const RunQuery& query, const search::RunsQuery& asked) {
  std::size_t count = 0;
  std::optional<std::string> next;
  Result<bool> begun = false;
  out.BeginArray("runs");
  const auto listed = ForEachRun(database, asked, [&](const search::KnownRun& run) {
    if (count == query.limit || out.size() > kPageBytesMax) {
      next = run.cursor;
      return false;
    }
    begun = BeginIfMatching(log, query, run.name, out);
    if (!begun.value_or(false)) return begun.has_value();
    ++count;
    WriteDetails(out, database, log, run);
    out.EndObject();
    return true;
  });
  out.EndArray().Field("cursor", next);
  return listed ? StatusOf(begun) : listed;
}

}  // namespace

Async<std::string> GetSearch(Exchange& exchange) {
  using search::SearchQuery;
  Query& query = exchange.query;
  SearchQuery asked{ReadFilter(exchange),   fmt::to_string(fmt::join(query.All("q"), " ")),
                    ReadAny(query, "type"), ReadAny(query, "tool"),
                    SearchQuery::kAppended, query.Text("cursor"),
                    query.Limit()};
  const std::string order = query.Word("order", {"appended", "latest", "earliest"});
  if (order == "latest") asked.order = SearchQuery::kLatest;
  if (order == "earliest") asked.order = SearchQuery::kEarliest;
  return AskIndex(exchange, [&exchange, asked](json::Writer& out, search::Database& database) {
    return WriteHits(out, database, exchange.engine.log(), asked);
  });
}

Async<std::string> GetStats(Exchange& exchange) {
  search::StatsQuery asked{ReadTallyFilter(exchange), ReadListed(exchange.query, "by"),
                           ReadZone(exchange.query), ReadAny(exchange.query, "tool")};
  if (asked.by.empty()) asked.by = {"day"};
  return AskIndex(exchange, [asked](json::Writer& out, search::Database& database) {
    return WriteStats(out, database, asked);
  });
}

Async<std::string> GetAllCalls(Exchange& exchange) {
  Query& query = exchange.query;
  const auto* states = fb::EnumNamesCallState();
  search::CallsQuery asked{
      ReadTallyFilter(exchange),
      ReadAny(query, "tool"),
      ReadChoices(
          query, "state",
          std::vector<std::string_view>(states, states + std::size(fb::EnumValuesCallState()))),
      ReadChoices(query, "kind", {formats::kDeedKinds.begin(), formats::kDeedKinds.end()}),
      query.Text("target"),
      query.Count("min_duration_ms"),
      query.Count("max_duration_ms"),
      search::CallsQuery::kLatest,
      query.Text("cursor"),
      query.Limit(),
      query.Flag("doubted"),
      query.Flag("count")};
  const std::string order = query.Word("order", {"latest", "earliest", "slowest"});
  if (order == "earliest") asked.order = search::CallsQuery::kEarliest;
  if (order == "slowest") asked.order = search::CallsQuery::kSlowest;
  if (asked.count && !asked.target.empty()) query.Refuse("count", "cannot go with target");
  return AskIndex(exchange, [&exchange, asked](json::Writer& out, search::Database& database) {
    return search::WriteCalls(out, database, exchange.engine.log(), asked);
  });
}

Async<std::string> GetIndexedRuns(Exchange& exchange, const RunQuery& query) {
  using enum fb::Outcome;
  search::RunsQuery asked{ReadFilter(exchange), none, query.order, query.cursor};
  const std::string word = exchange.query.Word("outcome", {"completed", "failed", "cancelled"});
  for (const fb::Outcome outcome : {completed, failed, cancelled}) {
    if (word == EnumNameOutcome(outcome)) asked.outcome = outcome;
  }
  return AskIndex(
      exchange,
      [&exchange, query, asked](json::Writer& out, search::Database& database) -> Result<void> {
        const log::Log& log = exchange.engine.log();
        if (query.count) {
          const Result<std::uint64_t> total = CountKnownRuns(database, log, query, asked);
          if (!total) return Fail(total);
          out.Field("total", *total);
        }
        return query.by_id() ? WriteRunsWithDetails(out, database, log, query, asked)
                             : WriteSortedRuns(out, database, log, query, asked);
      },
      Engine::kLists);
}

}  // namespace oncelog::service
