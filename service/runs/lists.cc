#include "service/runs/lists.h"

#include "base/text.h"
#include "service/engine/timed/clock_jumps.h"

namespace oncelog::service {
namespace {

bool Matches(const RunQuery& query, const json::Object& summary) {
  if (!query.status.empty() && !summary["status"].is(query.status)) return false;
  if (query.restored && !summary["restored"]) return false;
  const json::Object labels(summary["labels"]);
  return std::ranges::all_of(query.labels, [&](const std::string& wanted) {
    return std::ranges::any_of(labels.members(), [&](const json::Object::Member& label) {
      return label.name.String() + ':' + label.value.String() == wanted;
    });
  });
}

// Nothing if no run can have both.
std::optional<std::string> BothPrefixes(const std::string& one, const std::string& other) {
  const auto& [shorter, longer] = std::minmax(one, other);
  return longer.starts_with(shorter) ? std::optional(longer) : std::nullopt;
}

Result<std::string> ListRuns(const log::Reader& log, const RunQuery& query) {
  json::Writer out;
  const auto begin = [&](std::string_view run) { return BeginIfMatching(log, query, run, out); };
  return FinishObject(out, WriteRunsById(out.BeginObject(), log, query, begin));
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
      if (call.state != state || (doubts && LacksKey(call)) ||
          (history.run() == first_run && call.step < *first))
        continue;
      if (limit-- == 0 || out.size() > kPageBytesMax) {
        next = fmt::format("{} {}", call.step, history.run());
        break;
      }
      if (auto written = WriteCall(out.BeginObject().Field("run", history.run()), *view, call);
          !written)
        return written;
      out.Field("since", FormatTime(since)).EndObject();
    }
    return {};
  };
  Result<void> status;
  const auto scanned = any.log().Scan(
      table + *within, table + first_run, [&](std::string_view key, std::string_view) {
        status = write(any.Of(std::string(index::RunOf(key, table))));
        return status && next.empty();
      });
  if (!scanned) return Fail(scanned);
  if (!status) return Fail(status);
  return FinishPage(out, next);
}

}  // namespace

Result<bool> BeginIfMatching(const log::Reader& log, const RunQuery& query, std::string_view run,
                             json::Writer& out) {
  if (!IsWithin(query.within, run) || (IsServers(run) && !IsServers(query.prefix))) return false;
  const auto entry = log.GetEntry(Key(index::kRuns, run));
  if (!entry) return Fail(entry);
  const std::string text = entry->value_or("");
  const json::Object summary{json::Value(text)};
  if (text.empty() || !Matches(query, summary)) return false;
  const Result<Event> last = LastEvent(log, std::string(run));
  if (!last) return last.error().code == Code::kErased ? Result<bool>(false) : Fail(last);
  out.BeginObject().Field("run", run).Field("version", (*last)->seq());
  out.Field("status", summary["status"]).Field("labels", summary["labels"]);
  out.Field("project", summary["labels"]["project"], "updated_at", FormatTime((*last)->at()));
  return true;
}

Result<void> WriteRunsById(json::Writer& out, const log::Reader& log, const RunQuery& query,
                           const std::function<Result<bool>(std::string_view run)>& begin) {
  const auto prefix = BothPrefixes(query.prefix, query.within);
  out.BeginArray("runs");
  if (!prefix) {
    out.EndArray().Field("cursor", json::Value());
    return {};
  }
  // The narrowest index supplies the candidates.
  std::string index =
      query.status.empty() ? Key(index::kRuns) : Key(index::kByStatus, query.status);
  if (!query.labels.empty()) index = index::LabelPrefix(query.labels.front());

  std::size_t count = 0;
  std::optional<std::string> next;  // The cursor is the first candidate that was not looked at.
  Result<bool> written = false;
  const auto scanned =
      log.Scan(index + *prefix, index + query.cursor, [&](std::string_view key, std::string_view) {
        const std::string_view run = index::RunOf(key, index);
        if (!IsWithin(query.within, run)) return true;
        if (count == query.limit || out.size() > kPageBytesMax) {
          next = run;
          return false;
        }
        written = begin(run);
        if (written.value_or(false)) {
          out.EndObject();
          ++count;
        }
        return written.has_value();
      });
  out.EndArray().Field("cursor", next);
  return scanned ? StatusOf(written) : scanned;
}

std::vector<std::string> ReadLabelFilters(Query& query) {
  std::vector<std::string> labels = query.Labels();
  const std::vector<std::string> projects = query.All("project");
  if (projects.size() > 1) query.Refuse("project", "is given twice");
  if (!projects.empty()) labels.push_back("project:" + projects.front());
  return labels;
}

Async<std::string> GetRuns(Exchange& exchange) {
  Query& query = exchange.query;
  const RunQuery runs{query.Word("status", {"running", "interrupted", "ended", "idle"}),
                      ReadLabelFilters(query),
                      query.Text("prefix"),
                      query.Text("cursor"),
                      query.Limit(),
                      exchange.caller.prefix,
                      query.Flag("restored"),
                      query.Word("order", {"id", "recent", "cost"})};
  const bool needs_index =
      query.Flag("details") || !runs.by_id() ||
      std::ranges::any_of(std::array{"since", "until", "outcome"},
                          [&](const char* name) { return !query.All(name).empty(); });
  const auto* indexed = exchange.engine.parts().Find<IndexedRuns>();
  if (needs_index && indexed != nullptr) return (*indexed)(exchange, runs);
  return Answer(exchange, Engine::kRequests,
                [&exchange, runs] { return ListRuns(exchange.engine.log(), runs); });
}

Async<std::string> GetWaiting(Exchange& exchange, char table, CallState state) {
  Query& query = exchange.query;
  const WaitingQuery waiting{query.Text("tool"), query.Text("prefix"),
                             static_cast<Millis>(query.Count("older_than_ms").value_or(0)),
                             query.Cursor(), query.Limit(kPageItemsMax)};
  return Answer(exchange, Engine::kRequests,
                std::bind_front(ListWaiting, std::ref(exchange), table, state, waiting));
}

std::vector<recovery::Alert> AllAlerts(Engine& engine) {
  std::vector<recovery::Alert> alerts = engine.watchdog().Alerts();
  if (const std::optional<Millis> since = RecentJump(engine.clock()))
    alerts.insert(alerts.begin(), {fb::AlertKind::clock, "", "", *since});
  return alerts;
}

Async<std::string> GetAlerts(Exchange& exchange) {
  return Answer(exchange, Engine::kRequests, [&exchange]() -> Result<std::string> {
    if (auto reviewed = exchange.engine.peers().Review(); !reviewed) return Fail(reviewed);
    json::Writer out;
    out.BeginObject().BeginArray("alerts");
    for (const recovery::Alert& alert : AllAlerts(exchange.engine)) {
      // A trigger's alert is shown under the run that it feeds.
      const bool of_trigger = alert.kind == fb::AlertKind::trigger;
      const std::string& run = of_trigger ? alert.call : alert.run;
      if (!run.empty() && !exchange.caller.Sees(run)) continue;
      out.BeginObject().Field("kind", EnumNameAlertKind(alert.kind)).Field("run", run);
      if (of_trigger) out.Field("trigger", TriggerName(alert.run));
      if (!of_trigger && !alert.call.empty()) out.Field("call", alert.call);
      if (alert.kind == fb::AlertKind::unhealthy)
        alert.rewind_to != 0 ? out.Field("rewind_to", alert.rewind_to)
                             : out.Field("rewind_to", json::Value());
      out.Field("since", FormatTime(alert.since)).EndObject();
    }
    return out.EndArray().EndObject().Finish();
  });
}

}  // namespace oncelog::service
