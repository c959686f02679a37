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

// A trigger's alert is shown under the run that it feeds.
const std::string& ShownUnder(const recovery::Alert& alert) {
  return alert.kind == fb::AlertKind::trigger ? alert.call : alert.run;
}

// The narrowest index that has all the runs that match.
std::string CandidatesOf(const RunQuery& query) {
  if (!query.labels.empty()) return index::LabelPrefix(query.labels.front());
  return query.status.empty() ? Key(index::kRuns) : Key(index::kByStatus, query.status);
}

Result<std::string> ListRuns(const log::Reader& log, const RunQuery& query) {
  json::Writer out;
  out.BeginObject();
  if (query.count) {
    const Result<std::uint64_t> total = CountRuns(log, query);
    if (!total) return Fail(total);
    out.Field("total", *total);
  }
  const auto begin = [&](std::string_view run) { return BeginIfMatching(log, query, run, out); };
  return FinishObject(out, WriteRunsById(out, log, query, begin));
}

}  // namespace

Result<std::optional<std::string>> SummaryIfMatching(const log::Reader& log, const RunQuery& query,
                                                     std::string_view run) {
  if (!IsWithin(query.within, run) || (IsServers(run) && !IsServers(query.prefix)))
    return std::nullopt;
  auto entry = log.GetEntry(Key(index::kRuns, run));
  if (!entry) return entry;
  const std::optional<std::string>& text = *entry;
  return text && Matches(query, json::Object(json::Value(*text))) ? text : std::nullopt;
}

Result<bool> BeginIfMatching(const log::Reader& log, const RunQuery& query, std::string_view run,
                             json::Writer& out) {
  const auto entry = SummaryIfMatching(log, query, run);
  if (!entry) return Fail(entry);
  const std::optional<std::string>& text = *entry;
  if (!text) return false;
  const json::Object summary{json::Value(*text)};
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
  const std::string index = CandidatesOf(query);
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

Result<std::uint64_t> CountRuns(const log::Reader& log, const RunQuery& query) {
  const auto prefix = BothPrefixes(query.prefix, query.within);
  if (!prefix) return 0;
  const std::string index = CandidatesOf(query);
  std::uint64_t total = 0;
  Result<std::optional<std::string>> summary;
  const auto scanned = log.Scan(index + *prefix, "", [&](std::string_view key, std::string_view) {
    summary = SummaryIfMatching(log, query, index::RunOf(key, index));
    if (summary && summary->has_value()) ++total;
    return summary.has_value();
  });
  if (!scanned) return Fail(scanned);
  return summary ? Result<std::uint64_t>(total) : Fail(summary);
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
                      query.Word("order", {"id", "recent", "started", "cost", "calls", "failures"}),
                      query.Flag("count")};
  const bool needs_index =
      query.Flag("details") || !runs.by_id() ||
      std::ranges::any_of(std::array{"since", "until", "outcome"},
                          [&](const char* name) { return !query.All(name).empty(); });
  const auto* indexed = exchange.engine.parts().Find<IndexedRuns>();
  if (needs_index && indexed != nullptr) return (*indexed)(exchange, runs);
  return Answer(exchange, Engine::kRequests,
                [&exchange, runs] { return ListRuns(exchange.engine.log(), runs); });
}

std::vector<recovery::Alert> AllAlerts(Engine& engine) {
  std::vector<recovery::Alert> alerts = engine.watchdog().Alerts();
  if (const std::optional<Millis> since = RecentJump(engine.clock()))
    alerts.insert(alerts.begin(), {fb::AlertKind::clock, "", "", *since});
  return alerts;
}

Result<std::vector<recovery::Alert>> AlertsFor(const Exchange& exchange) {
  if (auto reviewed = exchange.engine.peers().Review(); !reviewed) return Fail(reviewed);
  std::vector<recovery::Alert> alerts = AllAlerts(exchange.engine);
  std::erase_if(alerts, [&](const recovery::Alert& alert) {
    return !ShownUnder(alert).empty() && !exchange.caller.Sees(ShownUnder(alert));
  });
  return alerts;
}

Async<std::string> GetAlerts(Exchange& exchange) {
  return Answer(exchange, Engine::kRequests, [&exchange]() -> Result<std::string> {
    const auto alerts = AlertsFor(exchange);
    if (!alerts) return Fail(alerts);
    json::Writer out;
    out.BeginObject().BeginArray("alerts");
    for (const recovery::Alert& alert : *alerts) {
      const bool of_trigger = alert.kind == fb::AlertKind::trigger;
      out.BeginObject()
          .Field("kind", EnumNameAlertKind(alert.kind))
          .Field("run", ShownUnder(alert));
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
