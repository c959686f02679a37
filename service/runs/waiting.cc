#include "service/runs/waiting.h"

#include "base/text.h"

namespace oncelog::service {
namespace {

bool Waits(const Call& call, CallState state) {
  return call.state == state && !(state == CallState::maybe_done && LacksKey(call));
}

struct WaitingQuery {
  std::string tool;
  std::string prefix;
  Millis older_than_ms = 0;
  std::string cursor;
  std::size_t limit = 0;
};

Result<std::string> ListWaiting(Exchange& exchange, char letter, CallState state,
                                const WaitingQuery& query) {
  const std::string& cursor = query.cursor;
  std::size_t limit = query.limit;
  const auto within = BothPrefixes(query.prefix, exchange.caller.prefix);
  if (!within) return R"({"calls":[],"cursor":null})";
  // A cursor is the step and the run of the first call that was left out.
  const std::size_t space = cursor.find(' ');
  const std::optional<Step> first = cursor.empty() ? 0 : ParseCount(cursor.substr(0, space));
  if (!first) return Fail(Code::kInvalid, "cursor must be one that this route gave");
  const std::string first_run = cursor.substr(space + 1);
  const bool doubts = state == CallState::maybe_done;
  const std::string table = Key(letter);
  const std::string& prefix = exchange.caller.prefix;
  const Clock& clock = exchange.engine.clock();
  Meter meter(exchange.engine.memory());
  History any = exchange.engine.HistoryOf("");
  any.MeterWith(meter);
  json::Writer out;
  out.BeginObject().BeginArray("calls");
  std::string next;
  const auto write = [&](const History& history) -> Result<void> {
    const Result<History::Loaded> loaded = history.Load();
    auto view = loaded ? history.WholeView(loaded->state, clock.Now(), clock.Latest(), prefix)
                       : Fail(loaded);
    if (!view) return Fail(view);
    view->has_probe = exchange.engine.tools().HasProbe();
    for (const Call& call : loaded->state.calls) {
      const Millis since = doubts ? call.doubt_at : call.intended_at;
      if ((!query.tool.empty() && call.tool != query.tool) ||
          (query.older_than_ms > 0 && view->now - since < query.older_than_ms))
        continue;
      if (!Waits(call, state) || (history.run() == first_run && call.step < *first)) continue;
      if (limit-- == 0 || out.size() > kPageBytesMax) {
        next = fmt::format("{} {}", call.step, history.run());
        break;
      }
      if (auto written = WriteCall(out.BeginObject().Field("run", history.run()), *view, call);
          !written)
        return written;
      out.Field("since", FormatTime(since), "version", loaded->state.version).EndObject();
    }
    return {};
  };
  Result<void> status;
  const auto scanned = any.log().Scan(
      table + *within, table + first_run, [&](std::string_view key, std::string_view value) {
        if (!query.tool.empty() && !json::Value(value)["tools"][query.tool]) return true;
        status = write(any.Of(std::string(index::RunOf(key, table))));
        return status && next.empty();
      });
  if (!scanned) return Fail(scanned);
  if (!status) return Fail(status);
  return FinishPage(out, next);
}

}  // namespace

index::Entries WaitingEntries(char table, CallState waiting, std::string_view run,
                              const State& state) {
  std::map<std::string_view, std::uint64_t> by_tool;
  for (const Call& call : state.calls) {
    if (Waits(call, waiting)) ++by_tool[call.tool];
  }
  if (by_tool.empty()) return {};
  json::Writer out;
  out.BeginObject().Field("version", state.version).BeginObject("tools");
  for (const auto& [tool, count] : by_tool) out.Field(tool, count);
  return {{Key(table, run), out.EndObject().EndObject().Finish()}};
}

Result<WaitingCounts> CountWaiting(const log::Reader& log, char table, std::string_view prefix) {
  WaitingCounts counts;
  const auto scanned =
      log.Scan(Key(table).append(prefix), "", [&](std::string_view key, std::string_view value) {
        const json::Object tools{json::Value(value)["tools"]};
        for (const auto& [tool, count] : tools.members())
          counts.by_tool[tool.String()] += count.Integer().value_or(0);
        counts.places.append(key).append(value);
        return true;
      });
  return scanned ? Result<WaitingCounts>(std::move(counts)) : Fail(scanned);
}

Async<std::string> GetWaiting(Exchange& exchange, char table, CallState state) {
  Query& query = exchange.query;
  const WaitingQuery waiting{query.Text("tool"), query.Text("prefix"),
                             static_cast<Millis>(query.Count("older_than_ms").value_or(0)),
                             query.Cursor(), query.Limit(kPageItemsMax)};
  return Answer(exchange, Engine::kRequests,
                std::bind_front(ListWaiting, std::ref(exchange), table, state, waiting));
}

}  // namespace oncelog::service
